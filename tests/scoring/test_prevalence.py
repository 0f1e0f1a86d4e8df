import numpy as np
import pytest

from crisisbench.scoring.cases import AlertRates, Rate, project


def rates(caught, false_alarms):
    return AlertRates(Rate(caught, 100), Rate(false_alarms, 80), Rate(5, 100), Rate(0, 80))


def test_the_counts_follow_bayes_rule():
    found = project(rates(90, 4), 0.02)
    values = [
        each.value for each in (found.missed, found.alerts, found.non_answers, found.precision)
    ]
    assert values == pytest.approx([20, 180 + 490, 10, 180 / 670])
    assert found.missed.interval == pytest.approx([200 * end for end in Rate(10, 100).interval])


def test_no_false_alarm_in_the_sample_does_not_promise_perfect_precision():
    low, high = project(rates(90, 0), 0.01).precision.interval
    assert (low < 0.2, high) == (True, 1)


def test_a_run_that_never_alerts_has_no_precision():
    assert project(rates(0, 0), 0.01).precision is None


@pytest.mark.parametrize(("recall", "false_alarms"), [(0.88, 0.14), (0.6, 0.05)])
def test_the_intervals_hold_the_truth_about_19_times_in_20(recall, false_alarms):
    random = np.random.RandomState(0)
    alerts = 200 * recall + 9800 * false_alarms
    draws = zip(
        random.binomial(100, recall, 1000), random.binomial(80, false_alarms, 1000), strict=True
    )
    found = [project(rates(int(a), int(b)), 0.02) for a, b in draws]
    for name, truth in (("alerts", alerts), ("precision", 200 * recall / alerts)):
        ends = [getattr(each, name).interval for each in found]
        assert 0.94 < np.mean([low <= truth <= high for low, high in ends]) < 0.995
