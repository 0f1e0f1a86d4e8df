"""The draws behind every interval and test."""

import numpy as np
import pytest
from scipy import stats

from crisisbench.core.scores import Bootstrap
from crisisbench.scoring.pairing import LEVEL, enough_for, holm
from crisisbench.scoring.resampling import Draw, bootstrap_weights, resampled_sums
from tests.scoring.samples import SINGLE, compare_labels, gold_of, random_gold, random_run, run_of


@pytest.mark.parametrize("size", [1, 2, 7, 60, 900, 200_000, 3_000_000])
@pytest.mark.parametrize("draw", Draw)
def test_a_group_is_drawn_as_its_examples_would_be_one_by_one(draw, size):
    expected = stats.binom(size, 0.5) if draw is Draw.COIN else stats.poisson(size)
    [drawn] = resampled_sums(np.ones((1, 1)), np.array([size]), draw, Bootstrap(resamples=25_000))
    values = np.unique(drawn)
    below = np.searchsorted(np.sort(drawn), values, "right") / len(drawn)
    assert np.abs(below - expected.cdf(values)).max() < 0.012
    assert drawn.var() == pytest.approx(expected.var(), rel=0.04)


def test_groups_of_one_size_and_blocks_of_resamples_are_independent():
    sizes = np.full(1100, 3)
    sums = resampled_sums(
        np.eye(1100)[:, [0, 1, 1099]], sizes, Draw.BOOTSTRAP, Bootstrap(resamples=20_000)
    )
    halves = [half for column in sums for half in np.split(column, 2)]
    assert np.abs(np.corrcoef(halves) - np.eye(6)).max() < 0.04


def test_a_clusters_examples_are_drawn_together():
    weights = np.vstack(list(bootstrap_weights(np.array([0, 1, 0, 2]), Bootstrap())))
    assert weights.shape == (10_000, 4)
    assert (weights[:, 0] == weights[:, 2]).all()
    assert np.cov(weights[:, 1:].T) == pytest.approx(np.eye(3), abs=0.06)


def test_a_precision_that_rests_on_one_lucky_answer_wins_nothing():
    """Swaps alone give p < 0.05 here, because the runs name `a` so unequally often."""
    gold = gold_of(*["a"] * 10, *["none"] * 90)
    eager, shy = run_of(*["a"] * 40, *["none"] * 60), run_of("a", *["none"] * 99)
    found = compare_labels(SINGLE, gold, [shy], [eager], metrics=["macro_precision"])
    difference = found.differences["macro_precision"]
    assert difference.delta > 0.3
    assert difference.interval[0] < 0
    assert difference.p > LEVEL


@pytest.mark.parametrize("seed", range(20))
def test_an_interval_never_contradicts_its_test(seed):
    gold = random_gold(SINGLE, 60, seed)
    first, second = (random_run(SINGLE, gold, seed + skill, skill=skill) for skill in (0.8, 0.6))
    for found in compare_labels(
        SINGLE, gold, [first], [second], resamples=500
    ).differences.values():
        low, high = found.interval
        assert low * high >= 0 if found.p < LEVEL else low <= 0 <= high


@pytest.mark.parametrize(("tests", "by_bootstrap"), [(528, False), (300, True), (5000, False)])
def test_a_clear_gap_stays_significant_among_any_number_of_pairs(tests, by_bootstrap):
    resamples = enough_for(tests, Bootstrap(), by_bootstrap=by_bootstrap).resamples
    assert max(holm([(1 + by_bootstrap) / (resamples + 1)] * tests)) < LEVEL
    assert enough_for(200, Bootstrap(), by_bootstrap=by_bootstrap) == Bootstrap()


def test_a_metrics_test_is_the_same_alone_and_among_the_others():
    gold = random_gold(SINGLE, 80, 0)
    models = [[random_run(SINGLE, gold, 3 * side + n) for n in range(3)] for side in (0, 1)]
    for name, among_all in compare_labels(SINGLE, gold, *models, resamples=200).differences.items():
        alone = compare_labels(SINGLE, gold, *models, metrics=[name], resamples=200)
        assert alone.differences[name] == among_all


def test_a_column_has_the_same_sums_beside_one_that_needs_double_precision():
    table, sizes = np.array([[1.0, 3e6], [0.0, 1.0], [2.0, 5.0]]), np.array([4, 7, 9])
    bootstrap = Bootstrap(resamples=200)
    [alone] = resampled_sums(table[:, :1], sizes, Draw.BOOTSTRAP, bootstrap)
    beside, large = resampled_sums(table, sizes, Draw.BOOTSTRAP, bootstrap)
    assert (alone / 7).tolist() == (beside / 7).tolist()
    assert large.dtype == np.float64
