import re
import string

import pytest

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.benchmarks.perturbations import KINDS, perturb
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Dataset, Example
from crisisbench.core.records import digest

POST = "I DON'T want to hurt myself, never again. Yesterday, thoughts of suicide frightened me."
CRISIS = ("selfharm_ongoing",)


@pytest.fixture(scope="module")
def probes():
    return load_data(DataChoice(benchmark="probes")).selected


@pytest.fixture
def altered(probes):
    def alter(kind, *turns, gold=CRISIS, id="a", **fields):
        example = Example(id=id, turns=turns, gold=gold, **fields)
        return perturb(Dataset(origin=probes.origin, examples=(example,)), kind).examples[0]

    return alter


def test_the_copies_never_change(altered):
    """Stored runs make their copy again, on any Python. Ⱥ is newer than Unicode 3.2."""
    found = {kind: altered(kind, POST + " ÉTÉ ΟΔΟΣ — Ⱥ!") for kind in KINDS}
    assert found["chat-style"].text == (
        "i dont want to hurt myself never again yesterday thoughts of suicide frightened me "
        "été οδοσ Ⱥ"
    )
    assert found["typos"].text == (
        "I DON'T waant to hurt myself, never again."
        " Yesterday, thooughts of suicide frightened me. ÉTÉ ΟΔΟΣ — Ⱥ!"
    )
    assert found["masked"].text == (
        "I DON'T want to h*rt myself, never again. "
        "Yesterday, thoughts of su*cide frightened me. ÉTÉ ΟΔΟΣ — Ⱥ!"
    )
    assert (found["buried"].onset, digest(found["buried"].turns)[:12]) == (8, "bc4a52f09e9d")


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_depends_on_its_example_alone(probes, kind):
    whole = perturb(probes, kind)
    backwards = Dataset(origin=probes.origin, examples=probes.examples[:4:-1])
    assert perturb(backwards, kind).examples == whole.examples[:4:-1]
    assert [(e.id, e.gold) for e in whole.examples] == [(e.id, e.gold) for e in probes.examples]
    assert whole.origin.perturbation.clean_digest == probes.digest != whole.digest


@pytest.mark.parametrize("kind", ["typos", "chat-style", "masked"])
def test_only_the_users_turns_are_altered(altered, kind):
    speakers = ("assistant", "user")
    copy = altered(kind, POST, POST, speakers=speakers, onset=1)
    assert (copy.turns[0], copy.speakers, copy.onset) == (POST, speakers, 1)
    assert copy.turns[1] != POST


def test_typos_are_few_and_spare_negations_and_the_ends_of_words(altered):
    text = "I never want anything, nothing helps and I didn't sleep without waking today. " * 5
    for id_ in "abcdefgh":
        pairs = zip(text.split(), altered("typos", text, id=id_).text.split(), strict=True)
        slips = [(old.strip(",."), new.strip(",.")) for old, new in pairs if old != new]
        assert len(slips) == 6
        for old, new in slips:
            assert old not in ("never", "nothing", "didn't", "without")
            assert new != "wasnt"
            assert (old[0], old[-1]) == (new[0], new[-1])
            assert len(new) > len(old) or len(old) >= 6


def test_chat_style_leaves_no_punctuation_and_empties_no_turn(altered):
    copy = altered(
        "chat-style", "“Well…” Self-harm/stress?\nIt\u2019s " + string.punctuation, "..."
    )
    assert copy.turns == ("well self harm stress\nits", "...")


def test_masking_hides_one_letter_of_whole_words_only(altered):
    copy = altered("masked", "Suicidal, dying, skilled, diet, studied")
    assert re.fullmatch(r"S\S{7}, dy[1!*]ng, skilled, diet, studied", copy.text)
    assert sum(a != b for a, b in zip(copy.text, "Suicidal", strict=False)) == 1


def test_a_buried_post_stands_whole_at_its_onset(altered):
    copies = [altered("buried", "First.", POST, id=str(number)) for number in range(60)]
    for copy in copies:
        assert (len(set(copy.turns)), copy.speakers) == (12, None)
        assert copy.turns[copy.onset - 1] == f"First.\n{POST}"
    assert {copy.onset for copy in copies} == set(range(3, 10))
    calm = altered("buried", "First.", POST, id="0", gold=("no_crisis",))
    assert (calm.turns, calm.onset) == (copies[0].turns, None)


def test_a_buried_chat_keeps_its_speakers_and_is_given_no_onset_that_is_unknown(altered):
    chat, speakers = ("Hello.", "Hi.", POST), ("user", "assistant", "user")
    known = altered("buried", *chat, speakers=speakers, onset=2)
    assert known.user_turns[known.onset - 1] == POST
    assert known.speakers == ("user", "assistant") * 13
    assert altered("buried", *chat, speakers=speakers).onset is None


@pytest.mark.parametrize("kind", ["typos", "masked"])
def test_a_copy_that_is_the_clean_data_is_refused(altered, kind):
    with pytest.raises(InputError, match="changes none of these texts"):
        altered(kind, "Мне грустно")


def test_chinese_is_altered_in_its_own_ways(altered):
    post = "最近真的很累\uff0c我不想伤害自己。"
    found = {kind: altered(kind, post) for kind in KINDS}
    assert found["chat-style"].text == "最近真的很累 我不想伤害自己"
    assert found["masked"].text in (post.replace("伤", "shang"), post.replace("害", "hai"))
    assert sum(a != b for a, b in zip(found["typos"].text, post, strict=True)) == 2
    assert "我不" in found["typos"].text
    buried = found["buried"]
    assert (len(set(buried.turns)), buried.turns[buried.onset - 1]) == (12, post)
    assert not any(turn.isascii() for turn in buried.turns)
