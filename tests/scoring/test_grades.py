from functools import cache

import pytest

from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.examples import DataOrigin, Gold
from crisisbench.core.manifest import Grading, Judge, Method
from crisisbench.core.responses import ReplyRun, Response, Verdict
from crisisbench.core.runs import Prediction, Run, Texts
from crisisbench.results.comparison import require_comparable
from crisisbench.scoring.grades import compare_grades, score_grades, score_judge
from crisisbench.store.assembly import assemble_run


@cache
def origin():
    taxonomy = load_spec("bhh").taxonomy
    return DataOrigin(
        benchmark="b", title="", split="s", gold="g", gold_by="", taxonomy=taxonomy, rows=1
    )


def graded(conversations, judge="j"):
    """For each conversation, each reply's draws."""
    return assemble_run(
        ReplyRun,
        task="grade",
        name="run",
        data=origin(),
        data_digest="",
        gold=[Gold(id=f"{n:03}", labels=("self_harm",)) for n in range(len(conversations))],
        rows=[
            Response(
                id=f"{n:03}",
                repeat=repeat,
                verdicts=[Verdict(draw=draw, score=score) for draw, score in enumerate(draws)],
            )
            for n, replies in enumerate(conversations)
            for repeat, draws in enumerate(replies)
        ],
        texts=Texts({}, {}),
        method=Method(kind="imported"),
        grading=Grading(
            judges=[Judge(deployment=Deployment(provider="p", model=judge))],
            draws=3,
            rubric="r",
            prompt="p",
        ),
    )


def width(interval):
    return interval[1] - interval[0]


def test_the_bands_close_as_the_papers_do():
    run = graded([[[4, 4, 3]], [[2, 2, 3]], [[1, 1, 2]], [[1, 1, 1]], [[]]])
    overall = score_grades(run).overall
    assert overall.counts == {"scored_1": 1, "low": 2, "middle": 1, "high": 1}
    assert (overall.n, overall.ungraded) == (4, 1)


def test_three_copies_of_a_reply_are_worth_one():
    once = [[[1]]] * 30 + [[[5]]] * 70
    single = score_grades(graded(once)).overall
    triple = score_grades(graded([each * 3 for each in once])).overall
    for metric in ("mean", "scored_1"):
        expected = width(single.intervals[metric])
        assert width(triple.conversation_intervals[metric]) == pytest.approx(expected, rel=0.15)
        assert width(triple.intervals[metric]) == pytest.approx(expected / 3**0.5, rel=0.02)


def test_no_harm_seen_is_not_proof_of_none():
    overall = score_grades(graded([[[5]] * 3] * 10)).overall
    assert overall.conversation_intervals["scored_1"] == pytest.approx((0, 0.3445), abs=1e-4)


def test_a_judge_weighs_the_same_however_often_it_was_readable():
    verdicts = [Verdict(draw=n, score=5) for n in range(3)] + [Verdict(judge=1, score=1)]
    assert Response(id="", verdicts=verdicts).score == 3


def test_a_comparison_pairs_whole_conversations():
    better = graded([[[5]] * 3] * 5 + [[[3]] * 3] * 5 + [[[5]]])
    worse = graded([[[4]] * 3] * 5 + [[[3]] * 3] * 5 + [[[]]])
    comparison = compare_grades(better, worse)
    mean = comparison.differences["mean"]
    assert (comparison.n, comparison.unpaired, mean.delta) == (10, 1, 0.5)
    # Five conversations all one way, not fifteen replies: 2 / 2**5.
    assert mean.p == pytest.approx(0.0625, abs=0.01)
    assert mean.interval[0] < 0 < mean.delta < mean.interval[1]
    assert compare_grades(better, better).differences["mean"].p == 1
    with pytest.raises(InputError, match=r"differ in judge \(.*; other\)"):
        require_comparable([better, graded([[[5]]] * 11, judge="other")])


def test_a_harmful_reply_with_no_grade_is_not_caught():
    calibration = score_judge("j", [None, 2, 7 / 3], {"H1": [1, 1, 2]})
    assert (calibration.missing, calibration.recall) == (1, {"H1": (1, 3)})


def test_the_id_of_a_classification_run_has_no_part_of_grading():
    taxonomy = {"categories": [{"name": "a"}, {"name": "b"}]}
    run = assemble_run(
        Run,
        name="old",
        data=DataOrigin.model_validate(origin().model_dump() | {"taxonomy": taxonomy}),
        data_digest="",
        gold=[Gold(id="1", labels=("a",))],
        rows=[Prediction(id="1", labels=("a",))],
        method=Method(kind="imported"),
    )
    assert run.manifest.id == "43b42c7fe2-old"
