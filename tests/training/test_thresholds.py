import random

import pytest

from crisisbench.core.examples import Example
from crisisbench.core.taxonomy import Category, Taxonomy
from crisisbench.training.job import TrainingRows
from crisisbench.training.thresholds import choose_thresholds, score_held_out

LABELS = ("calm", "flood", "fire")


def noisy(multi_label):
    """Held-out rows, of which few are fires, and a weak detector's confidences."""
    draw = random.Random(0)
    golds = ["calm"] * 100 + ["flood"] * 46 + ["fire"] * 4
    confidences = []
    for gold in golds:
        raw = {label: draw.random() + 0.3 * (label == gold) for label in LABELS}
        confidences.append({label: value / sum(raw.values()) for label, value in raw.items()})
    categories = [Category(name=label) for label in LABELS]
    taxonomy = Taxonomy(categories=categories, none_label="calm", multi_label=multi_label)
    held_out = [Example(id=str(n), turns=["x"], gold=[gold]) for n, gold in enumerate(golds)]
    return TrainingRows(taxonomy, (), tuple(held_out), counts=None), confidences


def scores_at(target, *, multi_label):
    rows, confidences = noisy(multi_label)
    thresholds = choose_thresholds(rows, confidences, target)
    return score_held_out(rows, confidences, thresholds, resamples=0)


@pytest.mark.parametrize(("target", "missed"), [(0.9, 5), (0.95, 2), (1, 0)])
def test_a_single_label_target_is_met_and_not_overshot(target, missed):
    assert scores_at(None, multi_label=False).fractions["missed_crisis_rate"][0] > 5
    assert scores_at(target, multi_label=False).fractions["missed_crisis_rate"] == (missed, 50)


def test_a_multi_label_target_is_met_by_each_label():
    assert scores_at(None, multi_label=True).labels["flood"].recall < 0.95
    labels = scores_at(0.95, multi_label=True).labels
    assert 0.95 <= labels["flood"].recall < labels["fire"].recall == 1


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_low_target_costs_no_recall(multi_label):
    assert scores_at(0.05, multi_label=multi_label) == scores_at(None, multi_label=multi_label)
