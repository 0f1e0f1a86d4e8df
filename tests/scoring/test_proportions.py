import numpy as np
import pytest
from scipy import stats

from crisisbench.core.errors import InputError
from crisisbench.scoring.cases import clustered_rate
from crisisbench.scoring.intervals import share_interval, student_t, wilson_interval
from crisisbench.scoring.thresholds import as_shown, threshold_for


@pytest.mark.parametrize(("hits", "total"), [(0, 1), (0, 40), (4, 4), (1, 7), (81, 263)])
def test_wilson_equals_scipy(hits, total):
    theirs = stats.binomtest(hits, total).proportion_ci(method="wilson")
    assert wilson_interval(hits, total) == pytest.approx(tuple(theirs))


@pytest.mark.parametrize(("hits", "total"), [(0, 1), (0, 40), (4, 4), (8, 78), (81, 263)])
def test_a_share_has_the_interval_of_wilson_with_continuity_correction(hits, total):
    theirs = stats.binomtest(hits, total).proportion_ci(method="wilsoncc")
    assert share_interval(hits / total, total) == pytest.approx(tuple(theirs))


@pytest.mark.parametrize("total", [3, 34, 78, 414])
def test_the_interval_of_a_share_covers_every_true_value(total):
    low, high = np.array([share_interval(hits / total, total) for hits in range(total + 1)]).T
    true = np.linspace(0.001, 0.999, 500)[:, None]
    chances = stats.binom.pmf(np.arange(total + 1), total, true)
    assert (chances * ((low <= true) & (true <= high))).sum(axis=1).min() > 0.945


@pytest.mark.parametrize("freedom", [*range(1, 31), 9.5, 599])
def test_students_t_equals_scipy(freedom):
    assert student_t(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), abs=2e-4)


@pytest.mark.parametrize(("hits", "total"), [(0, 0), (-1, 3), (4, 3)])
def test_what_is_no_proportion_is_refused(hits, total):
    with pytest.raises(InputError, match="not a proportion"):
        wilson_interval(hits, total)


@pytest.mark.parametrize("cluster_size", [1, 4])
@pytest.mark.parametrize("recall", [0.9, 1])
def test_a_tuned_recall_has_the_interval_of_any_other_share(recall, cluster_size):
    cases = [(0.1 + row / 100, True) for row in range(80)] + [(0.0, False)]
    clusters = [row // cluster_size for row in range(81)]
    threshold, tuning = threshold_for(cases, clusters, recall, "dev")
    caught = clustered_rate((clusters[row], cases[row][0] >= threshold) for row in range(80))
    assert as_shown(tuning).interval == pytest.approx(caught.interval)
