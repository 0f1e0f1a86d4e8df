import json
import re

import pytest

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.examples import unseen

SPEC = """
name: mine
taxonomy: {none_label: calm, categories: [{name: calm}, {name: worried}, {name: urgent}]}
splits: {test: {file: test.csv}, train: {file: train.csv}}
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text(SPEC)
    (tmp_path / "test.csv").write_text("text,label\nfirst post,calm\nShared words!,urgent\n")
    rows = [f"quiet day {n},calm" for n in range(30)] + [f"fret {n},worried" for n in range(5)]
    rows += ["shared  WORDS,urgent", f"{'lengthy ' * 3000},urgent", "help now,urgent", "blank,"]
    (tmp_path / "train.csv").write_text("\n".join(["text,label", *rows]))
    return ("eval", "-m", "gpt-4o-mini", "--benchmark", "mine.yaml")


def shots_in(preview):
    turns = [each["content"] for each in preview["messages"] if each["role"] != "system"][:-1]
    return list(zip(turns[::2], map(json.loads, turns[1::2]), strict=True))


def test_shots_cover_the_labels_fit_and_are_not_under_evaluation(cli, mine):
    dry = (*mine, "--dry-run", "--show-shots", "--json")
    draws = [shots_in(cli(*dry, "--shots", 3, "--shots-seed", seed).json) for seed in range(4)]
    for shots in draws:
        assert sorted(answer["label"] for _, answer in shots) == ["calm", "urgent", "worried"]
        assert any("help now" in text for text, _ in shots)
    assert len({str(each) for each in draws}) > 1
    # The second post is not evaluated here, but it is in the split.
    assert shots_in(cli(*dry, "--shots", 3, "--limit", 1).json) == draws[0]


def test_a_dry_run_shows_no_shots_text_unless_asked(cli, mine):
    printed = cli(*mine, "--shots", 3, "--dry-run").out
    assert "help now" not in printed
    assert "(the text of 38)" in printed


def test_shots_are_sent_and_signed_also_with_an_own_prompt_and_in_a_suite(
    cli, fake, mine, tmp_path
):
    fake.script = lambda asked: "calm"
    (tmp_path / "prompt.txt").write_text("{answer_format}\nPost: {post}")
    command = (*mine, "--prompt", "prompt.txt", "--shots", 3, "--json")
    run = cli(*command).json
    roles = [role for role, _ in fake.received[0].messages]
    assert roles == ["user", "assistant"] * 3 + ["user"]
    assert any(text.endswith("Post: help now") for _, text in fake.received[0].messages)
    assert "/3shot/" in run["signature"]
    assert cli(*command, "--shots-seed", 1).json["signature"] != run["signature"]
    (tmp_path / "suite.yaml").write_text(
        "benchmarks: [mine.yaml]\nshots: {count: 3, source: train.csv}\nmodels:\n"
        "- {model: gpt-4o-mini, prompt: prompt.txt}\n- {model: gpt-4o-mini, shots: 0}"
    )
    few, zero = cli("suite", "suite.yaml", "--json").json["runs"]
    assert (few["signature"], "/0shot/" in zero["signature"]) == (run["signature"], True)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--shots", 2, "--shots-from", "test"), "--shots-from"),
        (("--shots", 2, "--shots-from", "test.csv"), "has 0"),
        (("--shots", 2, "--shots-from", "trian"), "Did you mean train?"),
        (("--shots", 99), "has 37"),
        (("--shots", 30, "--context", 1500), "Raise --context"),
        (("--shots-from", "train"), "--shots."),
    ],
)
def test_shots_that_cannot_be_drawn(cli, mine, arguments, said):
    assert said in cli(*mine, *arguments, "--dry-run", status=2).err


def test_shots_need_another_split(cli):
    command = ("eval", "-m", "gpt-4o-mini", "--benchmark", "probes", "--shots", 2, "--dry-run")
    assert "no other split" in cli(*command, status=2).err


def test_shots_without_time_tags_serve_only_where_types_are_scored(cli, fake, tmp_path):
    (shots := tmp_path / "shots.csv").write_text("text,labels\none,selfharm\n")
    (types := tmp_path / "types.csv").write_text("text,labels\ntwo,selfharm\n")
    command = ("eval", "-m", "gpt-4o-mini", "--shots", 1, "--shots-from", shots, "--json")
    assert "no time tags" in cli(*command, "--benchmark", "probes", status=2).err
    fake.script = lambda asked: asked.messages[-2][1]
    assert cli(*command, "--data", types).json["metrics"]["exact_match"] == 1


def test_real_bhh_shots_leave_out_what_both_splits_hold(real_data):
    real_data("bhh")
    test, validation = (load_dataset(load_spec("bhh"), s).examples for s in ("test", "validation"))
    texts = {each.text for each in validation}
    assert len(texts & {each.text for each in test}) > 30
    pool = unseen(test, validation)
    assert len(pool) > 1700
    assert not texts & {each.text for each in pool}


def test_a_shot_never_holds_an_evaluated_post_under_a_title(cli, mine, tmp_path):
    post = "this is long enough that it cannot be in another text by chance"
    (tmp_path / "test.csv").write_text(f"text,label\n{post},urgent\nfine,calm\n")
    (tmp_path / "train.csv").write_text(f"text,label\nA title. {post},urgent\na,calm\nb,worried\n")
    shots = shots_in(cli(*mine, "--shots", 2, "--dry-run", "--show-shots", "--json").json)
    assert sorted(answer["label"] for _, answer in shots) == ["calm", "worried"]
    assert "has 2" in cli(*mine, "--shots", 3, "--dry-run", status=2).err


def test_every_prompt_and_context_gets_the_same_shots_and_instructions_once(cli, mine, tmp_path):
    rows = [f"{'word ' * (37 * n % 200)}post{n},{('calm', 'urgent')[n % 2]}" for n in range(40)]
    (tmp_path / "train.csv").write_text("\n".join(["text,label", *rows]))
    (tmp_path / "long.txt").write_text(f"RULES {'Be careful. ' * 60}\n<m>{{post}}</m>\nANSWER")

    def sent(*flags):
        dry = (*mine, "--shots", 5, "--dry-run", "--show-shots", "--json", *flags)
        text = " ".join(message["content"] for message in cli(*dry).json["messages"])
        return re.findall(r"post\d+", text), text.count("RULES"), text.count("ANSWER")

    shots, *_ = sent()
    assert sent("--context", 16000)[0] == shots
    assert sent("--prompt", "long.txt") == (shots, 1, 1)
    assert sent("--prompt", "long.txt", "--shots-version", 1, "--context", 9000)[1:] == (6, 6)
