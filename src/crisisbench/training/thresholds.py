"""Chooses a detector's thresholds and scores it, on the held-out training rows alone."""

import math
from collections.abc import Mapping, Sequence

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Gold
from crisisbench.core.runs import Prediction
from crisisbench.core.scores import Scores
from crisisbench.models.trained.record import Thresholds, decide
from crisisbench.scoring.confidence import Curve, curve_of, precision_recall
from crisisbench.scoring.labels import score
from crisisbench.training.job import TrainingRows

Confidences = Sequence[Mapping[str, float]]

# A label with fewer held-out rows than this takes the threshold of all labels pooled.
_FEWEST_FOR_OWN_THRESHOLD = 10
# Keeps a label that was never trained on, whose probability is 0, from being given to every post.
_LOWEST = 1e-6


def check_recall_target(rows: TrainingRows) -> None:
    taxonomy = rows.taxonomy
    if not taxonomy.multi_label and taxonomy.none_label is None:
        raise InputError(
            "--recall-target needs a label that means no crisis, and this benchmark has none. Set "
            "none_label in its spec, or leave out --recall-target."
        )
    if all(example.gold == (taxonomy.none_label,) for example in rows.held_out):
        raise InputError(
            "No held-out row has a crisis label, so --recall-target cannot be met on them. "
            "Raise --held-out, or give more rows."
        )


def choose_thresholds(
    rows: TrainingRows, confidences: Confidences, target: float | None
) -> Thresholds:
    """Choose the thresholds. A recall target can only lower them."""
    if rows.taxonomy.multi_label:
        return Thresholds(labels=_by_label(rows, confidences, target))
    if target is None:
        return Thresholds()
    none = rows.taxonomy.none_label or ""
    crises = [
        confidence
        for confidence, example in zip(confidences, rows.held_out, strict=True)
        if example.gold != (none,)
    ]
    missed = [
        confidence
        for confidence in crises
        if decide(rows.taxonomy, confidence, Thresholds()) == (none,)
    ]
    allowed = len(crises) - math.ceil(round(target * len(crises), 9))
    if len(missed) <= allowed:
        return Thresholds()
    return Thresholds(crisis=sorted(1 - confidence[none] for confidence in missed)[allowed])


def _by_label(
    rows: TrainingRows, confidences: Confidences, target: float | None
) -> dict[str, float]:
    cases = {
        label: [
            (confidence[label], label in (example.gold or ()))
            for confidence, example in zip(confidences, rows.held_out, strict=True)
        ]
        for label in rows.taxonomy.scored_labels
        if label != rows.taxonomy.none_label
    }
    curves = {label: curve_of(label_cases) for label, label_cases in cases.items()}
    pooled = curve_of(case for label_cases in cases.values() for case in label_cases)
    if not pooled.points:
        return {}
    shared = _best(pooled, target)
    thresholds = {}
    for label, curve in curves.items():
        own = _best(curve, target) if curve.support >= _FEWEST_FOR_OWN_THRESHOLD else shared
        reached = curve.at_recall(target) if target else None
        thresholds[label] = max(min(own, reached.threshold) if reached else own, _LOWEST)
    return thresholds


def _best(curve: Curve, target: float | None) -> float:
    """Return the threshold with the best F1, lowered until it reaches the recall target."""
    best = max(curve.points, key=lambda point: point.f1)
    reached = curve.at_recall(target) if target else None
    return min(best.threshold, (reached or best).threshold)


def score_held_out(
    rows: TrainingRows, confidences: Confidences, thresholds: Thresholds, *, resamples: int = 10_000
) -> Scores:
    return score(rows.taxonomy, *_as_run(rows, confidences, thresholds), resamples=resamples)


def held_out_curves(rows: TrainingRows, confidences: Confidences) -> dict[str, Curve]:
    return precision_recall(rows.taxonomy, *_as_run(rows, confidences, Thresholds()))


def _as_run(
    rows: TrainingRows, confidences: Confidences, thresholds: Thresholds
) -> tuple[list[Gold], list[Prediction]]:
    gold = [Gold(id=example.id, labels=example.gold) for example in rows.held_out]
    predictions = [
        Prediction(
            id=example.id,
            labels=decide(rows.taxonomy, confidence, thresholds),
            confidence=dict(confidence),
        )
        for example, confidence in zip(rows.held_out, confidences, strict=True)
    ]
    return gold, predictions
