"""Coverage and level with ten clusters of nine: `python -m tests.scoring.simulate_clusters`."""

import random
from statistics import mean

from crisisbench.core.scores import KAPPA
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.comparison import compare
from crisisbench.scoring.labels import score
from tests.scoring.samples import categories, gold_of, run_of

NAMES = ("none", "low", "high", "imminent")
LEVELS = Taxonomy(categories=categories(*NAMES), none_label="none", ordered=True)
METRICS = ["exact_match", "macro_f1", "missed_crisis_rate", KAPPA, "too_low_rate"]
TRIALS, RESAMPLES = 1000, 999


def draw(seed, clusters=10):
    """A persona has its own level, and each of two equal models its own bias on that persona."""
    rng, levels = random.Random(seed), []
    for _ in range(clusters):
        centre, biases = rng.gauss(1.4, 0.9), (0, rng.gauss(0, 0.5), rng.gauss(0, 0.5))
        for _ in range(9):
            risk = rng.gauss(centre, 0.4)
            rated = (round(risk + bias + rng.gauss(0, 0.3)) for bias in biases)
            levels.append([NAMES[min(3, max(0, level))] for level in rated])
    true, first, second = zip(*levels, strict=True)
    return gold_of(*true), run_of(*first), run_of(*second)


def in_clusters(gold, size=9):
    return [row.model_copy(update={"cluster": f"p{n // size}"}) for n, row in enumerate(gold)]


def main():
    truth = score(LEVELS, *draw("population", 10_000)[:2], resamples=0).metrics
    for title, marked in (("clustered", in_clusters), ("ignored", list)):
        covered, significant = ({name: [] for name in METRICS} for _ in range(2))
        for seed in range(TRIALS):
            gold, first, second = draw(seed)
            gold, options = marked(gold), {"resamples": RESAMPLES, "seed": seed}
            intervals = score(LEVELS, gold, first, **options).intervals
            tested = compare(LEVELS, gold, [first], [second], metrics=METRICS, **options)
            for name in METRICS:
                covered[name].append(intervals[name][0] <= truth[name] <= intervals[name][1])
                significant[name].append(tested.differences[name].p < 0.05)
        for name in METRICS:
            coverage, level = mean(covered[name]), mean(significant[name])
            print(f"{title}, {name}: coverage {coverage:.3f}, level {level:.3f}")


if __name__ == "__main__":
    main()
