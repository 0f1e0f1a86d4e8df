import numpy as np
import pytest
from scipy import stats

from crisisbench.core.errors import InputError
from crisisbench.scoring.labels import score
from crisisbench.scoring.pairing import mcnemar
from tests.scoring.samples import (
    SINGLE,
    TIMED,
    compare_labels,
    gold_of,
    random_gold,
    random_run,
    run_of,
)

GOLD = random_gold(TIMED, 150, 0)
STRONG, WEAK = random_run(TIMED, GOLD, 1, skill=0.75), random_run(TIMED, GOLD, 2, skill=0.65)


def compare(taxonomy, gold, first, second, **options):
    return compare_labels(taxonomy, gold, [first], [second], **options)


def test_deltas_are_first_minus_second_and_the_order_of_runs_changes_only_signs():
    forward = compare(TIMED, GOLD, STRONG, WEAK, resamples=500)
    backward = compare(TIMED, GOLD[::-1], WEAK, STRONG[::-1], resamples=500)
    first, second = (score(TIMED, GOLD, run, resamples=0).metrics for run in (STRONG, WEAK))
    assert list(forward.differences) == list(first)
    assert (forward.won, forward.lost) == (backward.lost, backward.won)
    for name, ahead in forward.differences.items():
        behind = backward.differences[name]
        assert ahead.delta == first[name] - second[name] == -behind.delta
        assert (ahead.p, ahead.detectable) == (behind.p, behind.detectable)
        assert ahead.interval == (-behind.interval[1], -behind.interval[0])


def test_exact_match_and_recall_of_a_label_get_mcnemar():
    gold = gold_of(*"aaaaaaab", None)
    result = compare(
        SINGLE,
        gold,
        run_of(*"aaaaaaaaa"),
        run_of(*"accccccbb"),
        metrics=["exact_match", "recall:a"],
    )
    assert result.won == tuple(each.id for each in gold[1:7])
    assert result.lost == (gold[7].id,)
    assert [(each.test, each.p) for each in result.differences.values()] == [
        ("mcnemar", mcnemar(6, 1)),
        ("mcnemar", mcnemar(6, 0)),
    ]


def test_permutation_p_and_interval_equal_scipy():
    true, *runs = (
        np.array([[label in each.labels for label in TIMED.labels] for each in rows])
        for rows in (GOLD, STRONG, WEAK)
    )
    true, predicted = np.vstack([true, true]), np.vstack(runs)

    def macro_f1(drawn):
        t, p = true[drawn], predicted[drawn]
        each = 2 * (t & p).sum(-2) / (t.sum(-2) + p.sum(-2)).clip(1)
        return each.sum(-1) / t.any(-2).sum(-1)

    def delta(first, second, axis):
        return macro_f1(first) - macro_f1(second)

    places = np.split(np.arange(len(true)), 2)
    options = {"n_resamples": 4000, "batch": 500, "random_state": 0}
    p = stats.permutation_test(places, delta, permutation_type="samples", **options).pvalue
    boot = stats.bootstrap(places, delta, paired=True, method="percentile", **options)
    ours = compare(TIMED, GOLD, STRONG, WEAK, metrics=["macro_f1"]).differences["macro_f1"]
    assert ours.test == "permutation"
    assert ours.p == pytest.approx(p, abs=0.03)
    (low, high), (least, most) = ours.interval, boot.confidence_interval
    assert least - 0.03 < low < least + 0.005 < most - 0.005 < high < most + 0.03
    assert ours.detectable == pytest.approx(2.8 * boot.standard_error, rel=0.05)


def test_identical_runs_do_not_differ():
    differences = compare(TIMED, GOLD, WEAK, WEAK, resamples=100).differences
    assert {(each.delta, each.p) for each in differences.values()} == {(0, 1)}
    assert differences["exact_match"].detectable == 6 / 150
    assert differences["macro_f1"].detectable is None


def test_a_run_that_never_answers_can_be_compared():
    differences = compare(TIMED, GOLD, WEAK, run_of(*[None] * 150), resamples=100).differences
    assert "time_accuracy" not in differences
    assert differences["micro_precision"].interval is None
    assert differences["macro_f1"].p == 1 / 101


@pytest.mark.slow
def test_p_values_hold_their_level_when_the_runs_are_equally_good():
    metrics, trials = ["exact_match", "macro_f1", "precision:a"], 400
    gold = random_gold(SINGLE, 60, 0)
    rejected = dict.fromkeys(metrics, 0)
    for trial in range(trials):
        first, second = (random_run(SINGLE, gold, f"{trial} {side}") for side in "ab")
        result = compare(SINGLE, gold, first, second, metrics=metrics, resamples=199, seed=trial)
        for name, each in result.differences.items():
            rejected[name] += each.p <= 0.05
    assert max(rejected.values()) <= stats.binom.ppf(0.995, trials, 0.05)
    assert rejected["macro_f1"] >= stats.binom.ppf(0.005, trials, 0.05)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="Missing from the predictions"):
        compare(TIMED, GOLD, STRONG, WEAK[1:])
    with pytest.raises(InputError, match="at least 1"):
        compare(TIMED, GOLD, STRONG, WEAK, resamples=0)
    with pytest.raises(InputError, match="nothing to count"):
        compare(SINGLE, gold_of("a"), run_of("a"), run_of("b"), metrics=["recall:b"])
