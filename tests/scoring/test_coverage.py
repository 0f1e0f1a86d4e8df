"""The first trials of each simulation that docs/statistics.md reports."""

import pytest
from scipy import stats

from tests.scoring.simulate import CASES, UNEQUAL, simulate

TRIALS = 150
# With so few trials, a method that is right 95% of the time fails this often once in a thousand.
MOST_FAILURES = stats.binom.ppf(0.999, TRIALS, 0.05) / TRIALS


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_intervals_cover_and_tests_hold_their_level(case):
    for metric, shares in simulate(case, TRIALS).items():
        significant = shares.pop("significant", 0)
        assert min(shares.values()) >= 1 - MOST_FAILURES, metric
        assert case in UNEQUAL or significant <= MOST_FAILURES, metric
