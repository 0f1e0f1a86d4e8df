import statistics

import pytest

from crisisbench.scoring.intervals import pooled_estimate
from crisisbench.scoring.labels import score
from crisisbench.scoring.pairing import PValue, holm_by_key
from tests.scoring.samples import SINGLE, compare_labels, random_gold, random_run

GOLD = random_gold(SINGLE, 150, 0)
METRICS = ["exact_match", "macro_f1", "recall:a"]


def repeats(name, *skills):
    return [random_run(SINGLE, GOLD, f"{name} {i}", skill=skill) for i, skill in enumerate(skills)]


def pooled(runs, name):
    scores = [score(SINGLE, GOLD, run, resamples=300) for run in runs]
    return pooled_estimate([run.estimate(name) for run in scores], (0, 1))


def differences(first, second, gold=GOLD):
    return compare_labels(SINGLE, gold, first, second, metrics=METRICS, resamples=500).differences


STRONG, WEAK = repeats("strong", 0.75, 0.75, 0.75), repeats("weak", 0.68, 0.68)


@pytest.mark.parametrize("times", [1, 3])
def test_one_run_or_its_copies_keep_its_figures(times):
    own = score(SINGLE, GOLD, WEAK[0], resamples=300)
    assert [pooled(WEAK[:1] * times, name) for name in METRICS] == list(map(own.estimate, METRICS))
    assert differences(STRONG[:1] * times, WEAK[:1]) == differences(STRONG[:1], WEAK[:1])


def test_repeats_that_disagree_widen_the_interval_within_its_scale():
    runs = repeats("seeds", 0.4, 0.7, 0.99)
    values = [pooled([run], "macro_f1").value for run in runs]
    found = pooled(runs, "macro_f1")
    assert found.value == statistics.mean(values)
    assert found.interval[0] < min(values)
    assert found.interval[1] == 1


def test_the_order_of_models_repeats_and_rows_changes_only_signs():
    unsteady = repeats("seeds", 0.5, 0.9)
    backward = differences(unsteady[::-1], STRONG[::-1], GOLD[::-1])
    for name, ahead in differences(STRONG, unsteady).items():
        behind = backward[name]
        assert ahead.first == pooled(STRONG, name).value
        assert (ahead.delta, ahead.p) == (-behind.delta, behind.p)
        assert ahead.interval == pytest.approx((-behind.interval[1], -behind.interval[0]))


def test_a_lead_that_one_repeat_in_three_lacks_is_not_significant():
    lucky = repeats("seeds", 1, 1, 0.62)
    assert differences(lucky, STRONG)["exact_match"].p > 0.1
    assert differences(repeats("steady", 0.87, 0.87, 0.87), WEAK)["exact_match"].p < 0.05


def test_too_few_repeats_give_no_p_where_the_verdict_depends_on_how_they_vary():
    found = differences(repeats("seeds", 0.99, 0.85), WEAK[:1])["exact_match"]
    assert found.p is None
    assert found.lowest_p < 0.05
    assert found.interval[0] < 0
    assert differences(repeats("seeds", 0.99), WEAK[:1])["exact_match"].p < 0.05


def test_a_gap_that_only_too_few_repeats_hide_is_no_tie_after_holms_correction():
    tests = {"few": PValue(0.02, 0.001), "enough": PValue(0.02, 0.02), "none": PValue(None, 0.01)}
    assert holm_by_key(tests) == {"enough": pytest.approx(0.06)}
