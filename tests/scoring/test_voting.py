from itertools import product

import pytest

from crisisbench.core.errors import InputError
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.scoring.agreement import vote
from tests.scoring.samples import SINGLE, TIMED, UNTAGGED, run_of

MULTI = TIMED.scored_by_type()


def elected(answers, taxonomy=MULTI, **rule):
    result = vote(taxonomy, [run_of(each) for each in answers], **rule)
    (winner,) = result.predictions
    return " ".join(winner.labels) if winner.outcome is Outcome.OK else None, bool(result.tied)


@pytest.mark.parametrize(
    ("by", "answers", "winner", "tie"),
    [
        ("set", ["a b", "c", "b a"], "a b", False),
        ("set", ["a", "none", "none"], "none", False),
        ("set", [None, None, "a"], "a", False),
        ("set", ["none", "b", "a"], "b", True),
        ("set", ["c", "none", "none", "a", "a"], "a", True),
        ("set", ["none", ""], None, True),
        ("label", ["a b", "b c", "a c"], "a b c", False),
        ("label", ["a b", "a", "none"], "a", False),
        ("label", ["a", "none", "none"], "none", False),
        ("label", ["none", "a", None], "a", True),
        ("label", ["a b", "a"], "a b", True),
        ("label", ["none", "none", "c", "b", "a"], "c", True),
    ],
)
def test_the_rules(by, answers, winner, tie):
    assert elected(answers, by=by) == (winner, tie)
    assert elected(answers, by=by, ties="abstain") == (None if tie else winner, tie)


@pytest.mark.parametrize("by", ["set", "label"])
def test_no_tie_ever_ends_in_no_crisis(by):
    ballots = list(product(["none", "a", "b", "a b", None], repeat=4))
    result = vote(MULTI, [run_of(*voter) for voter in zip(*ballots, strict=True)], by=by)
    settled = [each for each in result.predictions if each.id in result.tied]
    assert settled
    assert all(each.labels not in ((), ("none",)) for each in settled)


def test_a_majority_for_no_labels_is_an_answer():
    assert elected(["", "", "a"], UNTAGGED, by="label") == ("", False)


def test_unanimous_needs_every_voter():
    runs = [run_of(*"aaaa", None), run_of(*"aaab", None), run_of("a", None, "b", "c", None)]
    result = vote(SINGLE, runs)
    assert list(result.consensus.values()) == ["unanimous", "partial", "partial", "split", "split"]
    assert result.agreement == {"unanimous": 1, "partial": 2, "split": 2}
    assert result.predictions[-1].outcome is Outcome.REFUSED
    assert "earliest-listed" in result.rule


def test_a_failure_that_leaves_no_vote_and_a_shortened_post_carry_over():
    failed = [Prediction(id="000000", outcome=Outcome.ERROR, shortened=True)]
    assert vote(SINGLE, [run_of(None), failed]).predictions == tuple(failed)


@pytest.mark.parametrize(
    ("runs", "rule", "message"),
    [
        ([], {}, "at least two runs"),
        ([[], []], {}, "no predictions"),
        ([run_of("a", "a"), run_of("a")], {}, "Missing from run 2: 000001"),
        ([run_of("a")] * 2, {"by": "label"}, "allows one"),
        ([run_of("a")] * 2, {"by": "sets"}, "Did you mean set"),
        ([run_of("a")] * 2, {"ties": "first"}, "Unknown tie rule"),
    ],
)
def test_bad_input_is_named(runs, rule, message):
    with pytest.raises(InputError, match=message):
        vote(SINGLE, runs, **rule)
