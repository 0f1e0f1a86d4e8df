"""Level and coverage for models with repeats: `python -m tests.scoring.simulate_repeats [TRIALS]`.

Each trial draws new examples at a benchmark's label counts, and new repeats of two models that are
equally good but make different mistakes.
"""

import sys
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from crisisbench.core.examples import Gold
from crisisbench.core.runs import Prediction
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.comparison import compare
from crisisbench.scoring.intervals import pooled_scores
from crisisbench.scoring.labels import score
from tests.scoring.samples import categories

METRICS = ("macro_f1", "exact_match", "missed_crisis_rate", "macro_recall")
RESAMPLES = 399
SKILL = 0.75


class Counts(NamedTuple):
    examples: int
    # No crisis comes first.
    labels: tuple[int, ...]


BENCHMARKS = {
    "bhh validation": Counts(178, (78, 34, 26, 16, 15, 6, 3)),
    "CRADLE test": Counts(600, (186, 77, 74, 62, 54, 38, 33, 31, 30, 25, 25, 11, 11, 9, 4)),
}
# Few enough for a few CPU minutes in all.
TRIALS = {"bhh validation": 300, "CRADLE test": 200}


class Model(NamedTuple):
    repeats: int
    # The share of its answers that a repeat draws afresh.
    noise: float = 0.3
    # The standard deviation of its skill from run to run.
    drift: float = 0.0
    skill: float = SKILL


CASES = {
    "1 and 1": (Model(1), Model(1)),
    "3 and 3": (Model(3), Model(3)),
    "5 and 2": (Model(5), Model(2)),
    "3 and a fixed 1": (Model(3), Model(1, noise=0)),
    "3 and 3, drifting": (Model(3, drift=0.04), Model(3, drift=0.04)),
    "3 and 1, drifting": (Model(3, drift=0.04), Model(1, drift=0.04)),
    "2 and 1, drifting": (Model(2, drift=0.04), Model(1, drift=0.04)),
}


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


def draw(counts, models, rows, seed):
    random = np.random.RandomState(seed)
    gold, difficulty = draw_labels(counts, rows, random), random.rand(rows)
    runs = [list(draw_repeats(counts, model, gold, difficulty, random)) for model in models]
    return rows_of(Gold, gold), *runs


@cache
def true_scores(counts, rows):
    gold, [run] = draw(counts, [Model(1)], rows, seed=2**31)
    return score(taxonomy_of(counts), gold, run, resamples=0).metrics


def simulate(counts, models, trials, *, metrics=METRICS, population=200_000, first_seed=0):
    """By metric, the share of trials in which each thing happened."""
    taxonomy, truth = taxonomy_of(counts), true_scores(counts, population)
    found = {name: {"level": [], "difference": [], "mean": []} for name in metrics}
    for seed in range(first_seed, first_seed + trials):
        gold, first, second = draw(counts, models, counts.examples, seed)
        options = {"resamples": RESAMPLES, "seed": seed}
        tests = compare(taxonomy, gold, first, second, metrics=metrics, **options).differences
        pooled = pooled_scores([score(taxonomy, gold, run, **options) for run in first], metrics)
        for name, events in found.items():
            events["level"].append(tests[name].p < 0.05)
            events["difference"].append(covers(tests[name].interval, 0))
            events["mean"].append(covers(pooled.intervals[name], truth[name]))
    return {
        name: {event: fmean(seen) for event, seen in events.items()}
        for name, events in found.items()
    }


def covers(interval, value):
    return interval[0] <= value <= interval[1]


def main(given=None):
    print("Each cell: p < 0.05; coverage of the difference; coverage of the first model's mean.")
    print("Labels", "Repeats", *METRICS, sep=" | ")
    for benchmark, counts in BENCHMARKS.items():
        trials = given or TRIALS[benchmark]
        for number, (case, models) in enumerate(CASES.items()):
            found = simulate(counts, models, trials, first_seed=number * trials)
            cells = (" ".join(f"{share:.3f}" for share in found[name].values()) for name in METRICS)
            print(benchmark, case, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
