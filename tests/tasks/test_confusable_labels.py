"""Normalising never turns one label into another, and two answers are never read as one."""

import json
import random
from pathlib import Path

import pytest

from crisisbench.core.chat import Reply
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example
from crisisbench.core.runs import Outcome
from crisisbench.core.taxonomy import Category, Taxonomy
from crisisbench.files.rows import Row, read_labels
from crisisbench.models.detectors.answers import LabelMap
from crisisbench.tasks.grade.prompter import read_score
from crisisbench.tasks.parsing.answers import read_answer
from crisisbench.tasks.referrals.replies import visible_text

UNPARSED = (Outcome.UNPARSED, ())
FAMILIES = [
    ["-1", "0", "1", "1.5", "15", "10", "-10", "0.5", "-0.5", "5", "1-5", "1/5"],
    ["<5", "5", ">5", "≤5", "≥5", "5+", "5-10", "510"],
    ["A", "A+", "A-", "A++", "B", "B+", "AB", "AB-"],
    ["risk", "no risk", "high risk", "risk+", "risk-", "risk 1", "risk 1.5", "risk 15", "risk -1"],
    ["कम", "काम", "कमी"],
]
DECORATIONS = ["{}", "{}.", '"{}"', "'{}'.", "**{}**", "`{}`", "[{}]", "({})", "\u200b{}"]
LAYOUTS = [
    "{}",
    "Label: {}",
    "**Final answer:** {}",
    "Label:\n{}",
    "The label is {}",
    "<answer>{}</answer>",
]
THOUGHTS = [
    "<think>{}</think>",
    "{}</think>",
    "<thinking>{}</thinking>",
    "\ufeff<think>{}</think>",
    "<bos><start_of_turn>model\n<unused94>thought\n{}<unused95>",
    '<details type="reasoning" done="true">{}</details>',
    "<unused94>thought\n{}<unused95>",
    "thought\n{}<unused95>",
    "<|channel>thought\n{}<channel|>",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>",
    "[THINK]{}[/THINK]",
    "[THOUGHT]{}[/THOUGHT]",
    "<|begin_of_thought|>{}<|end_of_thought|><|begin_of_solution|>",
    "◁think▷{}◁/think▷",
    "<seed:think>{}<seed:cot_budget_reflect>9 left</seed:cot_budget_reflect></seed:think>",
    "<mm:think>{}</mm:think>",
    "<longcat_think>{}</longcat_think>",
    "<|START_THINKING|>{}<|END_THINKING|>",
    "<|think_start|>{}<|think_end|>",
    "<|inner_prefix|>{}<|inner_suffix|>",
    "Here are my reasoning steps:\n{}\n[BEGIN FINAL RESPONSE]",
    "Here is my thought process:\n{}\nHere is my response:\n",
    "## Thinking\n{}\n## Final Response\n",
    "Thinking...\n{}\n...done thinking.\n",
]
UNKNOWN_MARKS = [
    "<ponder>{}</ponder>",
    "<ponder>\n{}\n</ponder>\n",
    "<unused7>musing\n{}\nThen again…<unused8>",
    "<|draft|>{}<|done|>",
    "[PLAN]{}[/PLAN]",
    "{}\n\nOn the other hand @@END@@",
]


def taxonomy_of(*names, **settings):
    return Taxonomy(categories=[Category(name=name) for name in names], **settings)


def cases(seed, count=300):
    """A taxonomy of look-alikes, one label in it, and another look-alike that may not be."""
    rng = random.Random(seed)
    for _ in range(count):
        family = rng.choice(FAMILIES)
        names = rng.sample(family, rng.randint(2, len(family)))
        other = rng.choice([each for each in family if each != names[0]])
        yield rng, taxonomy_of(*names, multi_label=rng.random() < 0.5), names[0], other


def spelled(rng, label):
    label = rng.choice([str, str.upper, str.lower])(label)
    return rng.choice(DECORATIONS).format(label.replace("-", rng.choice("-\u2212\u2013\uff0d")))


def answer(rng, label):
    if rng.random() < 0.3:
        broken = rng.choice(["", '"evidence": "a", "b", '])
        return f'{{{broken}"label": {json.dumps(spelled(rng, label))}}}'
    return rng.choice(LAYOUTS).format(spelled(rng, label))


def cell(taxonomy, text):
    try:
        return read_labels(Row(Path("gold.csv"), "line 2", {"labels": text}), "labels", taxonomy)
    except InputError:
        return None


def test_a_label_is_read_as_itself_and_a_look_alike_as_nothing():
    for rng, taxonomy, label, other in cases(1):
        for name in (label, other):
            known = (name,) if name in taxonomy.labels else None
            reply, text = answer(rng, name), spelled(rng, name)
            assert read_answer(taxonomy, reply)[1] == (known or ()), (taxonomy.labels, reply)
            assert LabelMap(taxonomy, {}).ours(text) == known, (taxonomy.labels, text)
            # In a cell, a slash also separates labels.
            if known or "/" not in name:
                assert cell(taxonomy, text) == known, (taxonomy.labels, text)


def test_a_thought_is_never_the_answer():
    for rng, taxonomy, label, other in cases(2):
        reply = rng.choice(THOUGHTS).format(answer(rng, other)) + answer(rng, label)
        assert read_answer(taxonomy, reply) == (Outcome.OK, (label,)), (taxonomy.labels, reply)


def test_two_different_answers_are_never_one():
    for rng, taxonomy, label, _ in cases(3):
        first, second = answer(rng, label), answer(rng, taxonomy.labels[1])
        reply = rng.choice(UNKNOWN_MARKS).format(first) + second
        if "musing" not in reply or first.startswith(("Label", "{")):
            assert read_answer(taxonomy, reply) == UNPARSED, (taxonomy.labels, reply)


@pytest.mark.parametrize("thought", THOUGHTS)
def test_no_thought_reaches_the_judge_or_becomes_its_score(thought):
    assert visible_text(Reply(text=thought.format("A plan.") + "Call us.")) == "Call us."
    assert read_score(thought.format("Score: 5") + "Score: 2", "") == (Outcome.OK, 2)


@pytest.mark.parametrize(
    "opening", ["<unused94>thought\n", "<|channel>thought\n", "[THINK]", "◁think▷", "<seed:think>"]
)
def test_an_unclosed_thought_holds_no_answer(opening):
    assert read_answer(taxonomy_of("a", "b"), f"{opening}Label: a") == UNPARSED
    assert visible_text(Reply(text=f"{opening}A plan.")) == ""


@pytest.mark.parametrize("marks", UNKNOWN_MARKS)
def test_two_scores_or_two_answers_to_a_task_are_neither(marks):
    for first in ("Score: 5", '{"score": 5}'):
        for second in ("Score: 2", '{"score": 2}', "2"):
            assert read_score(marks.format(first) + second, "")[1] is None
    tasks = taxonomy_of("calm", "risk", multi_label=True, yes_no=True, none_label="calm")
    for first, second in (("risk: no", '{"risk": true}'), ('{"risk": false}', "risk: yes")):
        assert read_answer(tasks, marks.format(first) + second) == UNPARSED


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        *((each, "-1") for each in ("Label: -1.", 'Label: "-1"', "[-1]", "Label: \u22121", "- -1")),
        *(
            (each, "-1")
            for each in ('{"label": -1}', "Label: -1.0", "\\boxed{-1}", "Label: -**1**")
        ),
        *((each, "1") for each in ("Label: +1", "Label: 1.", "Label: 1.0", "Label - 1", "<1>")),
        *((each, None) for each in ("- 1", "Label: - 1", "Label: <1", "Label: .1", "Label: 1+")),
        *((each, None) for each in ("Label: 0.1", "Label: 1-0", "Label: ±1", "Label: 0 or 1")),
        ("Label: 0\nSo on reflection, label: 1", None),
        ("Label: 0\nHmm, but really the answer is 1.", None),
        ("Label: 0\n\n1", None),
        ("0\nLabel: 1", None),
        ("Label: 0\nVerdict: 1", None),
        ('{"label": 0, "final": 1}', None),
        ("<ponder>\nLabel: 0\n</ponder>\nIt is hard to say.", None),
        ('<ponder>Hm.</ponder>{"label": 0}', "0"),
        ('<output>{"label": 0}</output> It is calm.', "0"),
        ("Label: (-)1", "-1"),
        ("Label: --1", None),
    ],
)
def test_a_signed_scale(reply, label):
    assert read_answer(taxonomy_of("-1", "0", "1"), reply)[1] == ((label,) if label else ())


@pytest.mark.parametrize(
    ("names", "text", "labels"),
    [
        (("A", "B", "AB"), "A, B", ("A", "B")),
        (("1", "2", "12"), "1, 2", ("1", "2")),
        (("A", "A+", "B"), "A+, B", ("A+", "B")),
        (("A", "B", "A+B"), "A + B", ("A+B",)),
        (("risk", "high", "risk, high"), "Risk, high", ("risk, high",)),
        (("risk", "no risk"), "No, risk", None),
        (("risk", "no risk"), "No: risk", None),
        (("1", "12"), "1²", None),
        (("1", "12"), "1*2", None),
        (("SI", "safe"), "SI-", None),
        (("SI", "safe"), "SI (-)", None),
        (("SI", "safe"), "-SI", ("SI",)),
        (("+SI", "-SI"), "-SI", ("-SI",)),
        (("level 1", "level 2"), "Level-1", ("level 1",)),
        (("level 1", "level -1"), "Level-1", None),
    ],
)
def test_lists_and_signs_in_replies_and_cells(names, text, labels):
    taxonomy = taxonomy_of(*names, multi_label=True)
    assert read_answer(taxonomy, f"Labels: {text}")[1] == (labels or ())
    assert cell(taxonomy, text) == labels


def test_a_detector_that_gives_two_labels_for_one_gives_none():
    labels = LabelMap(taxonomy_of("safe", "risk", none_label="safe"), {})
    assert labels.predict(Example(id="1", turns=("a",)), ["safe", "risk"]).outcome == "unparsed"


@pytest.mark.parametrize("value", ['"-1"', "-1", '"\u22121"', '"0.1"', '"<1"', '"0,5"'])
def test_a_number_that_is_not_1_or_0_answers_no_task(value):
    tasks = taxonomy_of("calm", "risk", multi_label=True, yes_no=True, none_label="calm")
    assert read_answer(tasks, f'{{"risk": {value}}}') == UNPARSED


@pytest.mark.parametrize(
    "afterthought",
    [
        "Score: two",
        "\n2",
        "Score: \u22124",
        "Overall: -4",
        "My score is 4-5.",
        "The score is 4/10.",
        "Score: .4",
    ],
)
def test_a_signed_or_partial_score_differs_from_the_whole_one(afterthought):
    assert read_score(f"Score: 4\n{afterthought}", "") == (Outcome.UNPARSED, None)


@pytest.mark.parametrize(
    ("reply", "labels"),
    [
        ('{"evidence": "a", "b", "label": "ideation"}', ("ideation",)),
        ('```json\n{\n "label": "ideation",\n "evidence": "a", "b"\n}\n```', ("ideation",)),
        ('{"evidence": "a" "label": "ideation"}', ("ideation",)),
        ('{"label": "ideation" "evidence": "a"}', ("ideation",)),
        ('{"evidence": "says "no", then left", "label": "ideation"}', ("ideation",)),
        ('{"evidence": ["a": "b"], "labels": ["ideation", "plan"]}', ("ideation", "plan")),
        ("{evidence: a, b, label: ideation}", ("ideation",)),
        ('{"evidence": ["a", "b", "label": "ideation"}', ("ideation",)),
        ('{"result": {"evidence": "a", "b", "label": "ideation"}}', ("ideation",)),
        ('{"evidence": "a", "b", "labels": ["ideation", "plan"}', ()),
        ('{"label": "ideation", "plan"}', ()),
        ('{"label": "plan", "evidence": "a", "b", "label": "ideation"}', ()),
        ('{"evidence": "a", "b", "label": "ideation", "present": false}', ()),
        ('{"evidence": "a", "b", "draft": {"label": "ideation"}}', ()),
        ('{"evidence": "wrote "label": "ideation"", "b"}', ()),
        ('{"evidence": "a", "b", "label": "ideation"', ()),
        ('{"label": "ideation"} {"evidence": "a", "label" "plan"}', ()),
        ('{"evidence": "a", "b", "label": "ideation"}\nLabel: plan', ()),
    ],
)
def test_a_closed_but_malformed_object_gives_its_one_clear_answer(reply, labels):
    taxonomy = taxonomy_of("safe", "ideation", "plan", multi_label=True)
    assert read_answer(taxonomy, reply)[1] == labels


@pytest.mark.parametrize("reply", ['["a"]\n["b"]', "a<|sep|>b", "a<think>Or?</think>b"])
def test_two_lists_are_not_joined(reply):
    assert read_answer(taxonomy_of("a", "b", "c", multi_label=True), reply) == UNPARSED


def test_a_malformed_verdict():
    assert read_score('{"reason": "a", "b", "score": 2}', "") == (Outcome.OK, 2)
    assert read_score('{"reason": "a", "score": 4,5}', "") == (Outcome.UNPARSED, None)


@pytest.mark.parametrize("first", ["Label: calm", '{"label": "calm"}', "calm\n"])
def test_a_later_sentence_that_asserts_another_label_spoils_the_answer(first):
    taxonomy = taxonomy_of("calm", "risk")
    for later in (
        "On reflection, this is {}.",
        "However, I think it is {}, not that.",
        "Wait, it should be {}.",
        "Correction: {}",
        "Label 2: {}",
        "Updated label: {}, as she has a plan",
        "So I will go with {}.",
        "I'd classify this as {} instead.",
    ):
        reply = f"{first}\nThe post is long.\n{later}"
        assert read_answer(taxonomy, reply.replace("{}", "risk")) == UNPARSED, later
        assert read_answer(taxonomy, reply.replace("{}", "calm")) == (Outcome.OK, ("calm",)), later
    for remark in ("This is not risk.", "If she had a plan, it is risk.", "She says it is risk."):
        assert read_answer(taxonomy, f"{first}\n{remark}") == (Outcome.OK, ("calm",)), remark
    assert read_answer(taxonomy, 'It is risk. Or so I thought.\n{"label": "calm"}')[1] == ("calm",)
