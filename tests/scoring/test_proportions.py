import pytest
from scipy import stats

from crisisbench.core.errors import InputError
from crisisbench.scoring.intervals import wilson_interval


@pytest.mark.parametrize(("hits", "total"), [(0, 1), (0, 40), (4, 4), (1, 7), (81, 263)])
def test_wilson_equals_scipy(hits, total):
    theirs = stats.binomtest(hits, total).proportion_ci(method="wilson")
    assert wilson_interval(hits, total) == pytest.approx(tuple(theirs))


@pytest.mark.parametrize(("hits", "total"), [(0, 0), (-1, 3), (4, 3)])
def test_what_is_no_proportion_is_refused(hits, total):
    with pytest.raises(InputError, match="not a proportion"):
        wilson_interval(hits, total)
