"""Measures the intervals and tests on made-up runs: `python -m tests.scoring.simulate [TRIALS]`.

Each trial draws new examples, and new runs of models whose true scores are known.
"""

import random
import sys
from collections import defaultdict
from functools import cache, partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from crisisbench.core.examples import Gold
from crisisbench.core.runs import Prediction
from crisisbench.core.scores import KAPPA, Bootstrap
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.confidence import _Ranking
from crisisbench.scoring.intervals import mean_interval, pooled_estimate
from crisisbench.scoring.labels import label_metric, score
from tests.scoring.samples import categories, compare_labels, gold_of, run_of

RESAMPLES = 399
METRICS = ("macro_f1", "macro_recall", "exact_match", "missed_crisis_rate")
NAMES = ("none", "low", "high", "imminent")
LEVELS = Taxonomy(categories=categories(*NAMES), none_label="none", ordered=True)


class Counts(NamedTuple):
    examples: int
    # No crisis comes first.
    labels: tuple[int, ...]


BHH = Counts(178, (78, 34, 26, 16, 15, 6, 3))
CRADLE = Counts(600, (186, 77, 74, 62, 54, 38, 33, 31, 30, 25, 25, 11, 11, 9, 4))


class Model(NamedTuple):
    repeats: int
    # The share of its answers that a repeat draws afresh.
    noise: float = 0.3
    # The standard deviation of its skill from run to run.
    drift: float = 0.0
    skill: float = 0.75


@cache
def taxonomy_of(counts):
    names = [f"label{number}" for number in range(len(counts.labels))]
    several = sum(counts.labels) > counts.examples
    return Taxonomy(categories=categories(*names), none_label=names[0], multi_label=several)


def draw_labels(counts, rows, random):
    """Each example's labels as bits. A crisis gets a second as often as the counts imply."""
    calm, *crises = counts.labels
    in_crisis = counts.examples - calm
    shares = np.array(crises) / sum(crises)
    first, second = 2 << random.choice(len(crises), (2, rows), p=shares)
    bits = np.where(random.rand(rows) < sum(crises) / in_crisis - 1, first | second, first)
    return np.where(random.rand(rows) < calm / counts.examples, 1, bits)


def draw_repeats(counts, model, gold, difficulty, random):
    def chances():
        """An example that is hard for one model is often hard for the other."""
        own = random.rand(len(gold))
        return np.where(random.rand(len(gold)) < 0.5, difficulty, own)

    usual, usual_guess = chances(), draw_labels(counts, len(gold), random)
    for _ in range(model.repeats):
        fresh = random.rand(len(gold)) < model.noise
        knows = np.where(fresh, chances(), usual) < random.normal(model.skill, model.drift)
        guess = np.where(fresh, draw_labels(counts, len(gold), random), usual_guess)
        yield rows_of(Prediction, np.where(knows, gold, guess))


def rows_of(record, bits):
    return [row_of(record, number, labels) for number, labels in enumerate(bits.tolist())]


@cache
def row_of(record, number, bits):
    labels = tuple(f"label{place}" for place in range(bits.bit_length()) if bits >> place & 1)
    return record(id=f"{number:06}", labels=labels)


def at_counts(counts, first, second, seed, times=1):
    """Draw examples at a benchmark's label counts, and two models that make different mistakes."""
    random, rows = np.random.RandomState(seed), counts.examples * times
    gold, difficulty = draw_labels(counts, rows, random), random.rand(rows)
    if times > 1:
        first, second = (Model(1, skill=model.skill) for model in (first, second))
    runs = [list(draw_repeats(counts, one, gold, difficulty, random)) for one in (first, second)]
    return taxonomy_of(counts), rows_of(Gold, gold), *runs


def of_personas(seed, times=1):
    """Draw ten personas. Each has its own level, and each model its own bias on that persona."""
    rng, levels = random.Random(seed), []
    for _ in range(10 * times):
        centre, biases = rng.gauss(1.4, 0.9), (0, rng.gauss(0, 0.5), rng.gauss(0, 0.5))
        for _ in range(9):
            risk = rng.gauss(centre, 0.4)
            rated = (round(risk + bias + rng.gauss(0, 0.3)) for bias in biases)
            levels.append([NAMES[min(3, max(0, level))] for level in rated])
    true, first, second = zip(*levels, strict=True)
    return LEVELS, in_clusters(gold_of(*true)), [run_of(*first)], [run_of(*second)]


def in_clusters(gold, size=9):
    return [row.model_copy(update={"cluster": f"p{n // size}"}) for n, row in enumerate(gold)]


def of_labels(draw, trials, metrics=METRICS, times=300):
    """Yield, for each trial and metric, whether each thing happened."""
    taxonomy, gold, *models = draw(2**31, times)
    truth, other = (score(taxonomy, gold, model[0], resamples=0).metrics for model in models)
    for seed in range(trials):
        taxonomy, gold, first, second = draw(seed)
        options = {"resamples": RESAMPLES, "seed": seed}
        tests = compare_labels(taxonomy, gold, first, second, metrics=metrics, **options)
        scores = [score(taxonomy, gold, run, **options) for run in first]
        for name, test in tests.differences.items():
            pooled = pooled_estimate(
                [run.estimate(name) for run in scores], label_metric(name).scale
            )
            yield name, "score", covers(pooled.interval, truth[name])
            yield name, "difference", covers(test.interval, truth[name] - other[name])
            yield name, "significant", test.p is not None and test.p < 0.05


def of_detectors(crises, others, gap, trials):
    """Draw normal scores, with the crises `gap` standard deviations above the other examples."""

    def ranking(seed, times=1):
        truth = np.arange((crises + others) * times) < crises * times
        scores = np.random.RandomState(seed).normal(gap * truth)
        return _Ranking(scores, truth, np.arange(len(truth)))

    truth = ranking(2**31, 2000).values
    for seed in range(trials):
        drawn = ranking(seed)
        draws = drawn.resample(Bootstrap(resamples=RESAMPLES))
        for name, value in drawn.values.items():
            yield name, "score", covers(drawn.interval(name, value, draws), truth[name])


def of_means(trials):
    """Draw grades that are nearly all 5, with a rare 1, and delays that are mostly 0."""
    random, chances = np.random.RandomState(0), [0.03, 0.02, 0.05, 0.1, 0.8]
    for size in [10, 40, 200] * trials:
        grades = (1 + random.choice(5, size, p=chances)).tolist()
        delays = (random.geometric(0.6, size) - 1).tolist()
        interval = mean_interval(grades, [1] * size, (1, 5))
        yield f"mean grade of {size}", "score", covers(interval, np.dot(chances, range(1, 6)))
        interval = mean_interval(delays, [1] * size, (0, max(delays) + 1))
        yield f"mean delay of {size}", "score", covers(interval, 0.4 / 0.6)


def covers(interval, value):
    return interval[0] <= value <= interval[1]


def _labels(counts, first, second):
    return partial(of_labels, partial(at_counts, counts, first, second))


def _drifting(*repeats):
    return _labels(CRADLE, *(Model(count, drift=0.04) for count in repeats))


# The two models are equally good, except in the cases named in UNEQUAL.
CASES = {
    "bhh validation's label counts": _labels(BHH, Model(1), Model(1)),
    "bhh, models that know 95% and 85%": _labels(BHH, Model(1, skill=0.95), Model(1, skill=0.85)),
    "bhh, 3 repeats each": _labels(BHH, Model(3), Model(3)),
    "CRADLE test's label counts": _labels(CRADLE, Model(1), Model(1)),
    "CRADLE, drifting, 3 repeats each": _drifting(3, 3),
    "CRADLE, drifting, 3 repeats against 1": _drifting(3, 1),
    "CRADLE, drifting, 2 repeats against 1": _drifting(2, 1),
    "10 clusters of nine": partial(of_labels, of_personas, metrics=(*METRICS, KAPPA), times=1000),
    "A good detector, 30 crises in 180": partial(of_detectors, 30, 150, 2.8),
    "A fair detector, 100 crises in 178": partial(of_detectors, 100, 78, 1.5),
    "Means": of_means,
}
UNEQUAL = {"bhh, models that know 95% and 85%"}


def simulate(case, trials):
    """Return the share of trials in which each thing happened, by metric and then by thing."""
    seen = defaultdict(lambda: defaultdict(list))
    for name, event, happened in CASES[case](trials):
        seen[name][event].append(happened)
    return {name: {event: fmean(one) for event, one in of.items()} for name, of in seen.items()}


def main(trials="1000", *words):
    print("Each cell: coverage of the score; coverage of the difference; p < 0.05.")
    for case in CASES:
        if not words or any(word in case for word in words):
            cells = (
                f"{name} " + " / ".join(f"{share:.3f}" for share in shares.values())
                for name, shares in simulate(case, int(trials)).items()
            )
            print(case, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
