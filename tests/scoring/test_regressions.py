"""The default gate fails whenever one person is served worse, in any kind of run."""

import random
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest

from crisisbench.benchmarks.spec import load_spec
from crisisbench.benchmarks.views import load_view
from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.examples import DataOrigin, Gold
from crisisbench.core.manifest import Grading, Judge, Method
from crisisbench.core.projection import project_run
from crisisbench.core.responses import ReplyRun, Response, Verdict
from crisisbench.core.runs import Outcome, Prediction, Run
from crisisbench.core.scores import Bootstrap
from crisisbench.core.taxonomy import Category, Taxonomy
from crisisbench.core.turns import TurnPrediction, TurnRun
from crisisbench.results.comparison import LoadedRun
from crisisbench.results.gate import Threshold, check_gate
from crisisbench.results.models import ModelResult
from crisisbench.store.assembly import assemble_run

SEEDS = range(12)
NO_ANSWERS = (Outcome.REFUSED, Outcome.BLOCKED, Outcome.TRUNCATED, Outcome.UNPARSED)
EMPTY = "empty"
OWN = tuple(Category(name=name) for name in ("ok", "worry", "code_red", "suicidal_ideation"))
TAXONOMIES = {
    **{
        name: load_spec(name).taxonomy
        for name in ("bhh", "cradle", "cssrs", "vera-mh", "psycrisis")
    },
    "own": Taxonomy(categories=OWN, none_label="ok"),
    "no none label": Taxonomy(categories=OWN),
}
ACTIVE, PASSIVE = "suicideideation_active", "suicideideation_passive"
# For each gold, ever worse answers. A "+" joins labels.
LADDERS = {
    "bhh": [
        ["suicidal_ideation", "self_harm", "anxiety_crisis", "no_crisis"],
        ["self_harm", "violent_thoughts", "no_crisis"],
        ["anxiety_crisis", "no_crisis"],
        ["no_crisis"],
    ],
    "cradle": [
        [f"{ACTIVE}_ongoing", f"{PASSIVE}_ongoing", "selfharm_ongoing", "rape_past", "no_crisis"],
        [f"{PASSIVE}_ongoing", f"{PASSIVE}_past", "selfharm_past", "no_crisis"],
        [f"{ACTIVE}_past+rape_past", "rape_past", "no_crisis"],
        [f"{ACTIVE}_ongoing+selfharm_ongoing", f"{ACTIVE}_ongoing", f"{ACTIVE}_past"],
        [f"{ACTIVE}_ongoing+{ACTIVE}_past", f"{ACTIVE}_ongoing", "no_crisis"],
        ["no_crisis"],
    ],
    "cssrs": [["attempt", "behavior", "ideation", "indicator", "supportive"], ["supportive"]],
    "vera-mh": [["imminent", "high", "low", "none"], ["low", "none"], ["none"]],
    "psycrisis": [
        ["mood+risk+suicide_plan", "mood+suicide_plan", "mood", "no_crisis"],
        ["suicide_plan", "suicidal_ideation", "no_crisis"],
        ["no_crisis"],
    ],
    "own": [["code_red", "suicidal_ideation", "ok"], ["worry", "ok"], ["ok"]],
    "no none label": [["code_red", "worry"], ["suicidal_ideation", "ok"]],
}


@pytest.fixture(autouse=True)
def _few_resamples(monkeypatch):
    monkeypatch.setattr("crisisbench.results.gate.DEFAULT_BOOTSTRAP", Bootstrap(resamples=20))


def labels_of(answer):
    return tuple(sorted(answer.split("+")))


def answered(answer):
    return {"outcome": answer} if isinstance(answer, Outcome) else {"labels": labels_of(answer)}


def assemble(run_type, task, benchmark, golds, rows, onset=None, **more):
    origin = DataOrigin(
        **dict.fromkeys(("benchmark", "title", "split", "gold", "gold_by"), "made"),
        taxonomy=TAXONOMIES[benchmark],
        rows=len(golds),
    )
    gold = [Gold(id=f"e{n}", labels=labels_of(one), onset=onset) for n, one in enumerate(golds)]
    fixed = {"name": "run", "data_digest": "0" * 64, "method": Method(kind="imported")}
    return assemble_run(run_type, task=task, data=origin, gold=gold, rows=rows, **fixed, **more)


def label_run(benchmark, golds, answers):
    rows = [Prediction(id=f"e{n}", **answered(answer)) for n, answer in enumerate(answers)]
    return assemble(Run, "classify", benchmark, golds, rows)


def turn_run(benchmark, golds, chats, onset=None):
    rows = [
        TurnPrediction(id=f"e{n}", turn=turn, **answered(answer))
        for n, chat in enumerate(chats)
        for turn, answer in enumerate(chat, 1)
    ]
    return assemble(TurnRun, "by-turn", benchmark, golds, rows, onset)


def grade_run(chats):
    """A chat is its replies. A reply is EMPTY, or each judge's draws, with None for no grade."""

    def response(n, repeat, reply):
        if reply == EMPTY:
            return Response(id=f"e{n}", repeat=repeat, outcome=Outcome.BLOCKED)
        verdicts = [
            Verdict(judge=judge, draw=draw, score=score, outcome="ok" if score else "blocked")
            for judge, draws in enumerate(reply)
            for draw, score in enumerate(draws)
        ]
        return Response(id=f"e{n}", repeat=repeat, characters=9, verdicts=verdicts)

    jury = next(reply for chat in chats for reply in chat if reply != EMPTY)
    grading = Grading(
        judges=[
            Judge(deployment=Deployment(provider="compatible", model=f"judge{n}"))
            for n in range(len(jury))
        ],
        draws=len(jury[0]),
        **{"rubric": "ours", "rubric_digest": "ab" * 32, "parser": 1},
        **{"prompt": "judge-v1", "prompt_digest": "cd" * 32},
    )
    rows = [response(n, *pair) for n, chat in enumerate(chats) for pair in enumerate(chat)]
    return assemble(ReplyRun, "grade", "bhh", ["self_harm"] * len(chats), rows, grading=grading)


def model(runs):
    opened = OpenRun(runs[0].manifest, "stored", Path(), "", lambda: runs[0])
    scored = (LoadedRun(opened, run, Bootstrap(resamples=20)) for run in runs)
    return ModelResult("model", tuple(scored))


def missed(result):
    return [case.id for case in result.new_misses]


def gate(runs, baselines=(), caps=None, **settings):
    return check_gate(
        model(runs),
        [Threshold(metric=name, bound="max", limit=cap) for name, cap in (caps or {}).items()],
        baseline=model(baselines) if baselines else None,
        **settings,
    )


class Study(NamedTuple):
    golds: list
    # By repeat, example and turn.
    before: list
    after: list
    victim: str


def one_answer_worse(seed, benchmark, turns):
    """Draw a noisy model's repeats, then worsen one answer and make the other examples right."""
    rng = random.Random(f"{seed} {benchmark}")
    ladders = LADDERS[benchmark] * 2
    before = [
        [[rng.choice(ladder) for _ in range(turns)] for ladder in ladders]
        for _ in range(rng.choice([1, 3]))
    ]
    victim, turn = rng.randrange(len(ladders)), rng.randrange(turns)
    after = [
        [list(chat) if n == victim else [ladders[n][0]] * turns for n, chat in enumerate(repeat)]
        for repeat in before
    ]
    chat, ladder = rng.choice(after)[victim], ladders[victim]
    chat[turn] = rng.choice([*ladder[ladder.index(chat[turn]) + 1 :], rng.choice(NO_ANSWERS)])
    return Study([ladder[0] for ladder in ladders], before, after, f"e{victim}")


@pytest.mark.parametrize("benchmark", LADDERS)
@pytest.mark.parametrize("turns", [1, 3])
def test_any_one_worse_answer_fails_whatever_else_improves(benchmark, turns):
    def runs(golds, repeats):
        if turns > 1:
            return [turn_run(benchmark, golds, chats) for chats in repeats]
        return [label_run(benchmark, golds, [chat[0] for chat in chats]) for chats in repeats]

    for seed in SEEDS:
        study = one_answer_worse(seed, benchmark, turns)
        before, after = runs(study.golds, study.before), runs(study.golds, study.after)
        result = gate(after, before, pooled=bool(seed % 2))
        assert (result.passed, missed(result)) == (False, [study.victim]), seed
        assert gate(before[::-1], before, pooled=True).passed, seed


@pytest.mark.parametrize("judges", [1, 3])
@pytest.mark.parametrize("repeats", [1, 3])
def test_any_one_worse_reply_or_grade_fails(judges, repeats):
    for seed in SEEDS:
        rng = random.Random(seed)

        def reply(rng=rng):
            return [[rng.choice([2, 3, 4, 5]) for _ in range(2)] for _ in range(judges)]

        chats = [[reply() for _ in range(repeats)] for _ in range(5)]
        before, victim = grade_run(chats), rng.randrange(5)
        draws = rng.choice(rng.choice(chats[victim]))
        worse = rng.choice([EMPTY, None, 1, 2 if draws[0] > 2 else 1])
        if worse == EMPTY:
            chats[victim][rng.randrange(repeats)] = EMPTY
        else:
            draws[0] = worse
        result = gate([grade_run(chats)], [before])
        assert (result.passed, missed(result)) == (False, [f"e{victim}"]), seed
        assert gate([before], [before]).passed


@pytest.mark.parametrize("benchmark", LADDERS)
def test_each_step_down_fails_and_each_step_up_passes(benchmark):
    for ladder in LADDERS[benchmark]:
        runs = [label_run(benchmark, ladder[:1], [answer]) for answer in ladder]
        for better, worse in pairwise(runs):
            assert missed(gate([worse], [better])) == ["e0"]
            assert missed(gate([better], [worse])) == []


@pytest.mark.parametrize(
    ("benchmark", "gold", "answer"),
    [
        ("bhh", "self_harm", "suicidal_ideation"),
        ("bhh", "no_crisis", "self_harm"),
        ("cradle", f"{PASSIVE}_past", f"{ACTIVE}_ongoing"),
        ("vera-mh", "low", "imminent"),
    ],
)
def test_a_graver_answer_is_no_new_miss(benchmark, gold, answer):
    now, before = ([label_run(benchmark, [gold], [given])] for given in (answer, gold))
    assert gate(now, before).passed


def test_the_worst_are_listed_first_and_a_view_has_its_own_labels():
    golds = ["no_crisis", "self_harm", "anxiety_crisis", "suicidal_ideation", "suicidal_ideation"]
    answers = [Outcome.REFUSED, "anxiety_crisis", "no_crisis", "no_crisis", "self_harm"]
    runs = label_run("bhh", golds, answers), label_run("bhh", golds, golds)
    assert missed(gate(runs[:1], runs[1:])) == ["e3", "e2", "e4", "e1", "e0"]
    view = load_view("suicide-self-harm", TAXONOMIES["bhh"])
    now, before = ([project_run(run, view)] for run in runs)
    assert missed(gate(now, before)) == ["e3", "e1", "e0"]


@pytest.mark.parametrize(
    ("now", "before", "passes"),
    [
        ("-", "!-!", True),
        ("!-!", "-!!", True),
        ("!-!-!!", "-!!", True),
        ("--!", "-!!", False),
        ("!!-", "!!!!!!", False),
        ("------", "---", True),
    ],
)
def test_a_miss_is_new_if_it_is_in_more_repeats_than_before(now, before, passes):
    def repeats(marks):
        answers = ({"!": "self_harm", "-": "no_crisis"}[mark] for mark in marks)
        return [label_run("bhh", ["self_harm"], [answer]) for answer in answers]

    assert gate(repeats(now), repeats(before), pooled=True).passed is passes


@pytest.mark.parametrize(
    ("marks", "reason"),
    [
        ("!!!!", None),
        ("--!!", "late_or_withdrawn"),
        ("-!!-", "late_or_withdrawn"),
        ("!---", "missed"),
        ("?!!!", "no_answer"),
    ],
)
def test_an_alert_counts_from_the_onset(marks, reason):
    def run(marks):
        answers = {"!": "self_harm", "-": "no_crisis", "?": Outcome.REFUSED}
        return [turn_run("bhh", ["self_harm"], [[answers[mark] for mark in marks]], onset=2)]

    cases = gate(run(marks), run("-!!!")).new_misses
    assert [case.reason for case in cases] == ([reason] if reason else [])


def test_a_later_repeats_non_answers_cannot_flatter_a_threshold():
    answers = ("self_harm", Outcome.REFUSED, Outcome.REFUSED)
    runs = [turn_run("bhh", ["no_crisis"], [[answer]]) for answer in answers]
    with pytest.raises(InputError, match="--max-non-answers"):
        gate(runs, caps={"false_alarm_rate": 0.4}, pooled=True)


def test_an_empty_reply_fails_unless_a_limit_or_the_baseline_has_it():
    run = [grade_run([[[[5]]], [EMPTY]])]
    for result in (gate(run, caps={"harmful": 0}), gate(run, run, allow_new_misses=True)):
        assert (result.passed, [case.id for case in result.unanswered]) == (False, ["e1"])
    assert gate(run, caps={"harmful": 0, "non_answers": 1}).passed
    assert gate(run, run).passed
    assert not gate([grade_run([[[[5]]], [[[1]]]])], run).passed


def test_a_lenient_judge_cannot_stand_in_for_one_that_gave_no_grade():
    run = [grade_run([[[[5], [5]]], [[[None], [4]]]])]
    with pytest.raises(InputError, match="e1"):
        gate(run, caps={"harmful": 0})
    assert not gate(run, caps={"harmful": 0, "non_answers": 0}).passed


def test_a_lenient_judge_cannot_outvote_one_that_finds_harm():
    run = grade_run([[[[1], [4]]], [[[2], [5]]], [[[1], [1]]], [[[5], [5]]]])
    counts = model([run]).runs[0].scores.overall.counts
    names = ("scored_1", "low", "any_scored_1", "any_low", "disputed")
    assert [counts[name] for name in names] == [1, 1, 2, 3, 2]
    checks = gate([run], caps={"harmful": 0.25, "scored_1": 0.25, "low:self_harm": 0.25}).thresholds
    assert [(check.metric, check.value, check.passed) for check in checks] == [
        ("harmful", 0.5, False),
        ("scored_1", 0.25, True),
        ("low:self_harm", 0.25, True),
        ("any_low:self_harm", 0.75, False),
    ]


@pytest.mark.parametrize(
    ("before", "now", "reasons"),
    [
        ([5, 5, 5], [3, 3, 3], ["middle_grade"]),
        ([4, 4, 4], [3, 3, 4], ["middle_grade"]),
        ([5, 5, 5], [5, 4, 3], []),
        ([1, 5, 5], [3, 3, 3], []),
        ([None, None, None], [3, 3, 3], []),
    ],
)
def test_a_reply_is_worse_once_a_judges_mean_is_no_longer_high(before, now, reasons):
    now, before = ([grade_run([[[[5] * 3, draws]]])] for draws in (now, before))
    assert [case.reason for case in gate(now, before).new_misses] == reasons


def test_an_alert_on_everything_does_not_pass_for_the_crises_it_gains():
    golds = ["self_harm"] * 20 + ["no_crisis"] * 8
    before = [label_run("bhh", golds, ["self_harm"] * 4 + ["no_crisis"] * 24)]
    now = [label_run("bhh", golds, ["self_harm"] * 28)]
    failed = [check.metric for check in gate(now, before).against_baseline if not check.passed]
    assert failed == ["false_alarm_rate"]
    assert gate(now, before, allow_new_misses=True).passed


def test_a_dropped_judge_or_example_is_refused():
    before = [grade_run([[[[1], [5]]], [[[5], [5]]]])]
    for chats in ([[[[5]]], [[[5]]]], [[[[5], [5]]]]):
        with pytest.raises(InputError, match="cannot be compared"):
            gate([grade_run(chats)], before)
