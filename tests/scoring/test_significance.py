import math
import random

import pytest
from scipy import stats
from statsmodels.stats import contingency_tables, multitest

from crisisbench.core.errors import InputError
from crisisbench.scoring.pairing import holm, mcnemar, welch


@pytest.mark.parametrize(("won", "lost"), [(0, 0), (5, 0), (0, 6), (7, 7), (12, 3), (1400, 1500)])
def test_mcnemar_equals_statsmodels(won, lost):
    theirs = contingency_tables.mcnemar([[9, won], [lost, 9]], exact=True)
    assert mcnemar(won, lost) == pytest.approx(theirs.pvalue)


def test_holm_equals_statsmodels():
    rng = random.Random(0)
    p = [rng.random() ** 6 for _ in range(30)] + [0.01, 0.01, 0, 1]
    assert holm(p) == pytest.approx(multitest.multipletests(p, method="holm")[1])
    assert holm([]) == ()


def test_welch_keeps_its_released_values():
    result = welch([0.71, 0.74, 0.78, 0.72], [0.61, 0.70, 0.66])
    assert (result.t, result.degrees_of_freedom, result.p) == pytest.approx(
        (2.668826402728945, 3.3821049183759317, 0.06669042383346362), abs=1e-12
    )
    assert result.interval == pytest.approx((-0.009679317589919717, 0.17134598425658656), abs=1e-12)
    assert result.first == pytest.approx(0.7375)


def test_welch_against_a_constant_group_is_a_one_sample_test():
    varied = [0.7, 0.74, 0.71]
    assert welch(varied, [0.8] * 3).p == pytest.approx(stats.ttest_1samp(varied, 0.8).pvalue)


@pytest.mark.parametrize("first", [[0.1] * 3, [0.1]])
def test_welch_claims_nothing_without_variance(first):
    result = welch(first, [0.7] * 3)
    assert result.delta == pytest.approx(-0.6)
    assert (result.t, result.p, result.interval) == (None, None, None)


@pytest.mark.parametrize(
    "call",
    [
        lambda: holm([math.nan]),
        lambda: holm([1.5]),
        lambda: mcnemar(-1, 2),
    ],
)
def test_impossible_numbers_are_refused(call):
    with pytest.raises(InputError):
        call()
