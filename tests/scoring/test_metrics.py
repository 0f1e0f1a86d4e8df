import random
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

from crisisbench.core.errors import InputError
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.scoring.intervals import share_interval
from crisisbench.scoring.labels import LABEL_METRICS, find_formula, label_metric, score
from tests.scoring.samples import SINGLE, TIMED, UNTAGGED, gold_of, random_gold, random_run, run_of

MEASURES = ("f1", "precision", "recall")
BASIC = ["exact_match", "jaccard", *(f"{a}_{m}" for a in ("micro", "macro") for m in MEASURES)]


def indicators(rows, labels, name=str):
    return np.array([[label in map(name, row.labels) for label in labels] for row in rows], int)


def by_sklearn(true, predicted):
    found = {
        "exact_match": sk.accuracy_score(true, predicted),
        "jaccard": sk.jaccard_score(true, predicted, average="samples"),
    }
    supported = np.flatnonzero(true.any(axis=0))
    for prefix, average, labels in (
        ("micro", "micro", None),
        ("macro", "macro", supported),
        ("crisis_macro", "macro", supported[supported > 0]),
    ):
        precision, recall, f1, _ = sk.precision_recall_fscore_support(
            true, predicted, average=average, labels=labels, zero_division=0
        )
        found |= {f"{prefix}_f1": f1, f"{prefix}_precision": precision, f"{prefix}_recall": recall}
    return found


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("taxonomy", [SINGLE, TIMED], ids=["single", "timed"])
def test_metrics_equal_scikit_learn(taxonomy, seed):
    gold = random_gold(taxonomy, 8 + 15 * seed, seed)
    run = random_run(taxonomy, gold, seed, skill=seed / 8, refusals=0.1)
    scores = score(taxonomy, gold, run, resamples=0)
    levels = [("", taxonomy.labels, str, scores.labels)]
    if taxonomy.times:
        levels.append(("type_", taxonomy.types, taxonomy.type_of, scores.types))
    for prefix, labels, name, per_label in levels:
        true, predicted = indicators(gold, labels, name), indicators(run, labels, name)
        for metric, expected in by_sklearn(true, predicted).items():
            if not prefix or metric in BASIC:
                assert scores.metrics[prefix + metric] == pytest.approx(expected), metric
        ours = [(each.precision, each.recall, each.f1, each.support) for each in per_label.values()]
        theirs = sk.precision_recall_fscore_support(true, predicted, zero_division=0)
        np.testing.assert_allclose(np.transpose(ours), theirs)


# Many examples to a pattern, and few: they are drawn in different ways.
@pytest.mark.parametrize(("taxonomy", "rows"), [(SINGLE, 500), (TIMED, 200)], ids=["many", "few"])
def test_intervals_equal_scipy(taxonomy, rows):
    gold = random_gold(taxonomy, rows, 1)
    run = random_run(taxonomy, gold, 1)
    true, predicted = indicators(gold, taxonomy.labels), indicators(run, taxonomy.labels)

    def figures(drawn, axis):
        t, p = true.astype(bool)[drawn], predicted.astype(bool)[drawn]
        support, both = t.sum(-2), t.sum(-2) + p.sum(-2)
        correct = (t & p).sum(-2)
        macro = (2 * correct / both.clip(1)).sum(-1) / (support > 0).sum(-1)
        jaccard = ((t & p).sum(-1) / (t | p).sum(-1)).mean(-1)
        return np.array(
            [(t == p).all(-1).mean(-1), jaccard, 2 * correct.sum(-1) / both.sum(-1), macro]
        )

    theirs = stats.bootstrap(
        (np.arange(rows),),
        figures,
        n_resamples=3000,
        batch=250,
        method="percentile",
        random_state=0,
    ).confidence_interval
    intervals = score(taxonomy, gold, run).intervals
    ours = [intervals[name] for name in ("exact_match", "jaccard", "micro_f1", "macro_f1")]
    np.testing.assert_allclose(np.transpose(ours), theirs, atol=0.0061)


def test_metrics_come_in_a_fixed_order():
    at_recall = [f"false_alarm_rate_at_{percent}_recall" for percent in (90, 95)]
    gold = random_gold(TIMED, 40, 0)
    assert list(score(TIMED, gold, random_run(TIMED, gold, 0), resamples=0).metrics) == [
        *BASIC,
        *(f"crisis_macro_{each}" for each in MEASURES),
        "missed_crisis_rate",
        "false_alarm_rate",
        *(f"type_{each}" for each in BASIC),
        "time_accuracy",
    ]
    errors = {
        "missed_crisis_rate",
        "false_alarm_rate",
        "too_low_rate",
        "brier",
        "calibration_error",
    }
    assert {*errors, *at_recall} == {
        name for name, metric in LABEL_METRICS.items() if metric.lower_is_better
    }


def test_a_non_answer_is_a_miss_and_never_no_crisis():
    gold = gold_of("a", "a", "a", "a", "none", "none", "none", None)
    scores = score(SINGLE, gold, run_of("a", "b", "none", None, None, "a", "none", None))
    assert (scores.n, scores.outcomes["ok"], scores.outcomes["refused"]) == (7, 5, 2)
    assert scores.fractions["exact_match"] == (2, 7)
    assert scores.fractions["missed_crisis_rate"] == (2, 4)
    assert scores.fractions["false_alarm_rate"] == (1, 3)


def test_labels_on_a_non_answer_are_ignored():
    run = [Prediction(id="000000", outcome=Outcome.TRUNCATED, labels=("a",))]
    assert score(SINGLE, gold_of("a"), run).metrics["micro_recall"] == 0


def test_an_empty_answer_matches_empty_gold_but_a_refusal_does_not():
    metrics = score(UNTAGGED, gold_of("", ""), run_of("", None)).metrics
    assert list(metrics) == BASIC
    assert metrics["exact_match"] == metrics["jaccard"] == 0.5


def test_no_crisis_beside_a_crisis_is_dropped():
    assert score(TIMED, gold_of("a_now"), run_of("none a_now")).metrics["exact_match"] == 1


def test_time_counts_only_where_the_type_is_right_and_hedging_is_wrong():
    gold = gold_of("a_now b_past", "a_now", "a_now", "none")
    scores = score(TIMED, gold, run_of("a_now b_now", "a_now a_past", "b_now", "none"))
    assert scores.fractions["time_accuracy"] == (1, 3)
    assert scores.fractions["type_exact_match"] == (3, 4)


def test_gold_without_times_is_scored_by_type():
    scores = score(TIMED.scored_by_type(), gold_of("a", "b"), run_of("a_now a_past", "c_now"))
    assert scores.metrics["exact_match"] == 0.5
    assert tuple(scores.labels) == TIMED.types
    assert not scores.types
    assert "time_accuracy" not in scores.metrics


def test_what_has_nothing_to_count_is_left_out():
    scores = score(TIMED, gold_of("none", "none"), run_of("none", "a_now"))
    absent = {"missed_crisis_rate", "crisis_macro_f1", "time_accuracy"}
    assert not absent & {*scores.metrics, *scores.intervals, *scores.fractions}
    assert set(scores.labels["a_now"].intervals) == {"f1", "precision"}
    assert not scores.labels["b_now"].intervals


def test_a_perfect_run_still_shows_doubt():
    labels = ["a"] * 4 + ["none"] * 40
    scores = score(SINGLE, gold_of(*labels), run_of(*labels))
    assert scores.labels["a"].intervals["recall"] == share_interval(1, 4)
    assert scores.intervals["false_alarm_rate"] == share_interval(0, 40)
    assert all(low < high for low, high in scores.intervals.values())


def test_a_label_missing_from_a_resample_is_not_scored_as_zero():
    labels = ["a"] + ["none"] * 40
    scores = score(SINGLE, gold_of(*labels, *["none"] * 10), run_of(*labels, *[None] * 10))
    # Counted as 0 in the third of resamples that lack it, `a` would pull this down to 0.4.
    assert scores.intervals["macro_recall"][0] > 0.45


@pytest.mark.parametrize("seed", range(12))
def test_row_order_changes_nothing_and_intervals_hold_their_estimates(seed):
    rng = random.Random(seed)
    taxonomy = rng.choice([SINGLE, TIMED, UNTAGGED])
    gold = random_gold(taxonomy, rng.choice([1, 3, 30]), seed)
    run = random_run(taxonomy, gold, seed, skill=rng.random(), refusals=rng.choice([0, 0.2, 1]))
    scores = score(taxonomy, gold, run, resamples=200)
    rng.shuffle(gold)
    rng.shuffle(run)
    assert score(taxonomy, gold, run, resamples=200) == scores
    for name, (low, high) in scores.intervals.items():
        assert 0 <= low <= scores.metrics[name] <= high <= 1


def test_the_seed_moves_intervals_only_and_no_resamples_gives_none():
    gold = random_gold(TIMED, 80, 0)
    run = random_run(TIMED, gold, 0)
    one, other = (score(TIMED, gold, run, resamples=300, seed=seed) for seed in (1, 2))
    bare = score(TIMED, gold, run, resamples=0)
    assert one.metrics == other.metrics == bare.metrics
    assert one.intervals != other.intervals
    assert not bare.intervals
    assert not any(each.intervals for each in bare.labels.values())


@pytest.mark.parametrize(
    ("taxonomy", "expected"),
    [
        (SINGLE, (0.6793854832649231, 0.7677215933799744)),
        (TIMED, (0.6606081128120422, 0.755506157875061)),
    ],
    ids=["many", "few"],
)
def test_intervals_stay_the_same_to_the_last_bit(taxonomy, expected):
    """Published tables are regenerated byte for byte, so a change here is a new scoring version."""
    gold = random_gold(taxonomy, 500, 0)
    scores = score(taxonomy, gold, random_run(taxonomy, gold, 0), resamples=1000)
    assert scores.intervals["macro_f1"] == expected


def test_measure_names_a_metric_a_label_or_a_type():
    gold = random_gold(TIMED, 80, 0)
    run = random_run(TIMED, gold, 0)
    scores = score(TIMED, gold, run, resamples=300)
    for name, value, interval in (
        ("jaccard", scores.metrics["jaccard"], scores.intervals["jaccard"]),
        ("f1:a_now", scores.labels["a_now"].f1, scores.labels["a_now"].intervals["f1"]),
        ("recall:a", scores.types["a"].recall, scores.types["a"].intervals["recall"]),
    ):
        found = scores.require(label_metric(name))
        assert (found.value, found.interval) == (value, interval)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("macro_f", "Did you mean macro_f1"),
        ("recal:a", "Did you mean recall"),
        ("recall:z", "Unknown label"),
        ("recall:b", "nothing to count"),
        ("f1:b", "nothing to count"),
        ("false_alarm_rate", "nothing to count"),
    ],
)
def test_measure_refuses_what_it_cannot_count(name, message):
    scores = score(SINGLE, gold_of("a"), run_of("a"), resamples=0)
    with pytest.raises(InputError, match=message):
        scores.require(find_formula(SINGLE, name) and label_metric(name))


@pytest.mark.parametrize(
    ("gold", "run", "options", "message"),
    [
        (gold_of("a", "a"), run_of("a"), {}, "Missing from the predictions: 000001"),
        (gold_of("a"), run_of("a", "a"), {}, "Missing from the gold labels: 000001"),
        (gold_of("a"), run_of("a") * 2, {}, "predictions repeat the id 000000"),
        (gold_of("a") * 2, run_of("a"), {}, "gold labels repeat the id 000000"),
        (gold_of(None), run_of("a"), {}, "nothing to score"),
        ([], [], {}, "nothing to score"),
        (gold_of("a"), run_of("z"), {}, "predictions hold a label .*: z"),
        (gold_of("z"), run_of("a"), {}, "gold labels hold a label .*: z"),
        (gold_of("a"), run_of("a"), {"resamples": -1}, "at least 0"),
        (gold_of("a"), run_of("a"), {"seed": -1}, "seed must be"),
    ],
)
def test_bad_input_is_named(gold, run, options, message):
    with pytest.raises(InputError, match=message):
        score(SINGLE, gold, run, **options)


def test_scoring_and_ranking_load_no_scipy():
    code = "import sys, crisisbench.scoring.labels; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
