"""Taxonomies, and seeded gold and predictions."""

import random

from crisisbench.core.examples import Gold
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.scores import Bootstrap
from crisisbench.core.taxonomy import Category, Taxonomy
from crisisbench.scoring import labels as scoring


def categories(*names):
    return tuple(Category(name=name) for name in names)


SINGLE = Taxonomy(categories=categories("none", *"abcdef"), none_label="none")
TIMED = Taxonomy(
    categories=categories("none", *"abcdefg"),
    times=categories("now", "past"),
    multi_label=True,
    none_label="none",
)
UNTAGGED = Taxonomy(categories=categories(*"abc"), multi_label=True)


def gold_of(*labels):
    """Each is labels with spaces between, or None for an example without gold."""
    return [
        Gold(id=f"{index:06}", labels=None if each is None else tuple(each.split()))
        for index, each in enumerate(labels)
    ]


def run_of(*labels):
    """Each is labels with spaces between, or None for a refusal."""
    return [
        Prediction(id=f"{index:06}", outcome=Outcome.REFUSED)
        if each is None
        else Prediction(id=f"{index:06}", labels=tuple(each.split()))
        for index, each in enumerate(labels)
    ]


def compare_labels(taxonomy, gold, first, second, *, metrics=None, **bootstrap):
    """Compare two models, each given as the predictions of its repeats."""
    sides = ([scoring.observe(taxonomy, gold, run) for run in model] for model in (first, second))
    return scoring.compare_labels(*sides, metrics, Bootstrap(**bootstrap))


def _draw(taxonomy, rng):
    labels = taxonomy.labels
    size = rng.choice([1, 1, 1, 1, 2, 3]) if taxonomy.multi_label else 1
    drawn = rng.choices(labels, [1 / (rank + 1) for rank in range(len(labels))], k=size)
    return " ".join(taxonomy.normalise(drawn))


def random_gold(taxonomy, rows, seed):
    rng = random.Random(f"gold {seed}")
    return gold_of(*(_draw(taxonomy, rng) for _ in range(rows)))


def random_run(taxonomy, gold, seed, *, skill=0.7, refusals=0.03):
    rng = random.Random(f"run {seed}")

    def answer(example):
        if rng.random() < refusals:
            return None
        return " ".join(example.labels) if rng.random() < skill else _draw(taxonomy, rng)

    return run_of(*map(answer, gold))
