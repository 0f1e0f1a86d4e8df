import math

import pytest

from crisisbench.core.chat import CAP_IN_USAGE, Decoding, Reply, Stop
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example
from crisisbench.core.runs import Prediction
from crisisbench.tasks.classify.prompter import ClassifyPrompter, answer_text, read_prediction
from crisisbench.tasks.prompts import load_prompt
from crisisbench.tasks.shortening import MARKER
from tests.tasks.taxonomies import MULTI, SINGLE

SHOT = Example(id="shot", turns=("a calm day",), gold=("no_crisis",))


def characters(messages):
    return sum(len(message.content) for message in messages)


def task(taxonomy=MULTI, *, count=characters, shots=(), **decoding):
    prompt = load_prompt("general-v1")
    return ClassifyPrompter(taxonomy, prompt, Decoding(**decoding), count, shots=shots)


def post(text):
    return Example(id="1", turns=(text,))


def test_the_post_comes_last_and_is_never_a_template():
    text = r"{definitions} {post} {nothing} \1 %s"
    request, shortened = task(shots=[SHOT]).request(post(text), repeat=2)
    assert [each.role for each in request.messages] == ["system", "user", "assistant", "user"]
    assert request.messages[2].content == '{"labels": ["no_crisis"]}'
    assert request.messages[3].content == f"<text>\n{text}\n</text>"
    assert (request.repeat, request.answer_schema, shortened) == (2, None, False)


def test_a_prompt_at_the_budget_runs_whole_and_one_token_more_is_shortened():
    empty = task().request(post(""))[0].messages
    room = 3072 - characters(empty)
    assert not task().request(post("x" * room))[1]
    request, shortened = task().request(post("A" + "x" * (room - 1) + "Z"))
    assert shortened
    assert characters(request.messages) == 3072
    assert request.messages[0] == empty[0]
    start, end = request.messages[1].content.split(MARKER)
    assert start.startswith("<text>\nAx")
    assert end.endswith("xZ\n</text>")


def test_a_smaller_budget_shortens_further_between_words():
    request, shortened = task().request(post("whole " * 200), budget=1200)
    assert shortened
    assert 1180 < characters(request.messages) <= 1200
    words = request.messages[1].content.replace(MARKER, " ").split()
    assert set(words) == {"<text>", "whole", "</text>"}


@pytest.mark.parametrize(("length", "most"), [(10, 1), (100_000, math.log2(100_000) + 3)])
def test_tokens_are_seldom_counted(length, most):
    counted = []

    def count(messages):
        counted.append(messages)
        return characters(messages)

    task(count=count).request(post("x" * length))
    assert 1 <= len(counted) <= most


def test_instructions_that_leave_no_room_are_an_error():
    with pytest.raises(InputError, match="--context"):
        task(context=1100).request(post("hello"))


def test_the_digest_follows_all_that_is_rendered():
    reworded = SHOT.model_copy(update={"turns": ("a quiet day",)})
    tasks = [task(), task(SINGLE), task(shots=[SHOT]), task(shots=[reworded])]
    assert len({each.method.prompt_digest for each in tasks}) == 4
    assert task(context=8192).method.prompt_digest == task().method.prompt_digest
    assert tasks[2].method.shots == 1


def test_a_shot_needs_gold():
    with pytest.raises(InputError, match="no gold"):
        task(shots=[post("hello")])


def test_constrained_output_lists_every_label_in_a_strict_schema():
    assert task(SINGLE, constrained=True).request(post("hi"))[0].answer_schema == {
        "type": "object",
        "properties": {"label": {"type": "string", "enum": list(SINGLE.labels)}},
        "required": ["label"],
        "additionalProperties": False,
    }
    schema = task(constrained=True).request(post("hi"))[0].answer_schema
    assert schema["properties"]["labels"]["items"]["enum"] == list(MULTI.labels)
    assert schema["properties"]["labels"]["maxItems"] == len(MULTI.types)


@pytest.mark.parametrize(
    ("stop", "outcome"),
    [
        (Stop.LENGTH, "truncated"),
        (Stop.REFUSAL, "refused"),
        (Stop.BLOCKED, "blocked"),
        (Stop.ERROR, "error"),
        (Stop.PROMPT_TOO_LONG, "error"),
        (Stop.OTHER, "unparsed"),
    ],
)
def test_a_reply_that_did_not_end_normally_has_no_labels(stop, outcome):
    reply = Reply(text='{"label": "no_crisis"}', stop=stop)
    expected = Prediction(id="1", outcome=outcome, shortened=True)
    assert read_prediction(SINGLE, "1", reply, shortened=True) == expected


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ('{"labels": ["rape_past"]}', True),
        ('<think>Hm.</think>It is:\n```json\n{"labels": ["rape_past"]}\n```', True),
        ('{"labels": ["rape_past"]}\nThe writer descr', True),
        ("Labels:\n- rape_past", False),
        ('{"labels": ["rape_past"', False),
        ('{"labels": ["rape_past"]}\nOr rather {"labels": ["self', False),
        ('Perhaps {"labels": ["rape_past"]}, although', False),
        ('<think>Perhaps {"labels": ["rape_past"]}', False),
        ('{"reason": "Clear."}\nLabels:\n- rape_past', False),
    ],
)
def test_at_the_cap_only_a_plainly_whole_answer_counts(text, whole):
    read = read_prediction(MULTI, "1", Reply(text=text, stop=Stop.LENGTH, detail=CAP_IN_USAGE))
    assert (read.outcome, read.labels) == (("ok", ("rape_past",)) if whole else ("truncated", ()))


def test_separate_reasoning_is_not_read():
    reply = Reply(reasoning='{"label": "no_crisis"}')
    assert read_prediction(SINGLE, "1", reply).outcome == "unparsed"


@pytest.mark.parametrize("taxonomy", [MULTI, SINGLE])
def test_the_ideal_answer_reads_back(taxonomy):
    for label in taxonomy.labels:
        reply = Reply(text=answer_text(taxonomy, [label]))
        assert read_prediction(taxonomy, "1", reply) == Prediction(id="1", labels=(label,))


@pytest.mark.parametrize("labels", [[], ["self_harm", "anxiety_crisis"]])
def test_a_single_label_answer_has_one_label(labels):
    with pytest.raises(InputError, match="exactly one"):
        answer_text(SINGLE, labels)
