"""Measures coverage, level and power on made-up runs: `python -m tests.scoring.simulate`."""

from statistics import mean

from crisisbench.scoring.comparison import compare, standings
from crisisbench.scoring.labels import score
from tests.scoring.samples import SINGLE, random_gold, random_run

ROWS, TRIALS, RESAMPLES = 200, 1000, 999
METRICS = ["exact_match", "macro_f1", "missed_crisis_rate"]


def draw(name, skills, rows=ROWS):
    gold = random_gold(SINGLE, rows, name)
    runs = [random_run(SINGLE, gold, (name, i), skill=skill) for i, skill in enumerate(skills)]
    return SINGLE, gold, *runs


def main():
    truth = score(*draw("population", [0.7], 200_000), resamples=0).metrics
    scores = [score(*draw(n, [0.7]), resamples=RESAMPLES, seed=n) for n in range(TRIALS)]
    equal, apart = (
        [
            compare(
                taxonomy, gold, [a], [b], metrics=METRICS, resamples=RESAMPLES, seed=n
            ).differences
            for n in range(TRIALS)
            for taxonomy, gold, a, b in [draw(n, skills)]
        ]
        for skills in ([0.7, 0.7], [0.775, 0.625])
    )
    for name in METRICS:
        intervals = [each.intervals[name] for each in scores]
        print(
            f"{name}: coverage {mean(low <= truth[name] <= high for low, high in intervals):.3f},",
            f"level {mean(each[name].p < 0.05 for each in equal):.3f};",
            f"a gap of {mean(each[name].delta for each in apart):.3f}",
            f"(detectable {mean(each[name].detectable for each in apart):.3f})",
            f"has power {mean(each[name].p < 0.05 for each in apart):.3f}",
        )
    kept = []
    for n in range(TRIALS // 5):
        taxonomy, gold, *runs = draw(n, [0.7] * 10)
        found = standings(
            taxonomy, gold, [[run] for run in runs], "macro_f1", resamples=RESAMPLES, seed=n
        )
        kept.append([each.tied_with_best for each in found])
    print(
        f"Of 10 equal runs, one is kept {mean(map(mean, kept)):.3f}, all {mean(map(all, kept)):.3f}"
    )


if __name__ == "__main__":
    main()
