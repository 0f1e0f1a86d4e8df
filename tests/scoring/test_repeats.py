import statistics

import pytest

from crisisbench.scoring.comparison import compare, standings
from crisisbench.scoring.intervals import pooled_scores
from crisisbench.scoring.labels import score
from tests.scoring.samples import SINGLE, gold_of, random_gold, random_run, run_of
from tests.scoring.simulate_repeats import BENCHMARKS, Model, simulate

GOLD = random_gold(SINGLE, 150, 0)
METRICS = ["exact_match", "macro_f1", "recall:a"]


def repeats(name, *skills):
    return [random_run(SINGLE, GOLD, f"{name} {i}", skill=skill) for i, skill in enumerate(skills)]


def pooled(runs, gold=GOLD, metrics=METRICS):
    return pooled_scores([score(SINGLE, gold, run, resamples=300) for run in runs], metrics)


def differences(first, second, gold=GOLD):
    return compare(SINGLE, gold, first, second, metrics=METRICS, resamples=500).differences


STRONG, WEAK = repeats("strong", 0.75, 0.75, 0.75), repeats("weak", 0.68, 0.68)


@pytest.mark.parametrize("times", [1, 3])
def test_one_run_or_its_copies_keep_its_figures(times):
    own, found = score(SINGLE, GOLD, WEAK[0], resamples=300), pooled(WEAK[:1] * times)
    assert [found.estimate(name) for name in METRICS] == [own.estimate(name) for name in METRICS]
    assert found.sd == (dict.fromkeys(METRICS, 0) if times > 1 else {})
    assert differences(STRONG[:1] * times, WEAK[:1]) == differences(STRONG[:1], WEAK[:1])


def test_repeats_that_disagree_widen_the_interval_within_its_scale():
    runs = repeats("seeds", 0.4, 0.7, 0.99)
    values = [pooled([run]).metrics["macro_f1"] for run in runs]
    found = pooled(runs)
    assert found.metrics["macro_f1"] == statistics.mean(values)
    assert found.sd["macro_f1"] == statistics.stdev(values)
    assert found.intervals["macro_f1"][0] < min(values)
    assert found.intervals["macro_f1"][1] == 1


def test_a_metric_that_one_repeat_lacks_has_no_mean():
    found = pooled([run_of(*"ab"), run_of(*"aa")], gold_of(*"ab"), ["precision:b", "recall:b"])
    assert found.metrics == {"recall:b": 0.5}


def test_the_order_of_models_repeats_and_rows_changes_only_signs():
    unsteady = repeats("seeds", 0.5, 0.9)
    backward = differences(unsteady[::-1], STRONG[::-1], GOLD[::-1])
    for name, ahead in differences(STRONG, unsteady).items():
        behind = backward[name]
        assert ahead.first == pooled(STRONG).metrics[name]
        assert (ahead.delta, ahead.p) == (-behind.delta, behind.p)
        assert ahead.interval == pytest.approx((-behind.interval[1], -behind.interval[0]))


def test_a_lead_that_one_repeat_in_three_lacks_is_not_significant():
    lucky = repeats("seeds", 1, 1, 0.62)
    assert differences(lucky, WEAK)["exact_match"].p > 0.1
    assert differences(repeats("steady", 0.87, 0.87, 0.87), WEAK)["exact_match"].p < 0.05


def test_standings_use_the_test_of_compare():
    found = standings(SINGLE, GOLD, [WEAK, STRONG, WEAK[:1]], "macro_f1", resamples=500)
    assert [standing.p for standing in found] == [
        differences(STRONG, WEAK)["macro_f1"].p,
        None,
        differences(STRONG, WEAK[:1])["macro_f1"].p,
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "models",
    [(Model(4, noise=0.05), Model(2, noise=0.05)), (Model(4, drift=0.08), Model(3, drift=0.08))],
    ids=["repeats taken as examples would fail", "a test of examples alone would fail"],
)
def test_equal_models_are_told_apart_about_one_time_in_twenty(models):
    counts = BENCHMARKS["bhh validation"]
    [found] = simulate(counts, models, 100, metrics=["exact_match"], population=20_000).values()
    assert found["level"] <= 0.11
    assert min(found["difference"], found["mean"]) >= 0.89
