"""From scores to labels, for any source of predictions. docs/thresholds.md gives the rules.

A source puts its scores in `Prediction.confidence`, by label or under `ANY_CRISIS`, and leaves
`labels` empty if it gave none. Thresholds are applied after any view.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from decimal import ROUND_FLOOR, Decimal
from itertools import groupby
from typing import NamedTuple

from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Tuning
from crisisbench.core.projection import project_prediction
from crisisbench.core.runs import Outcome, Prediction, Run, count_unscored
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.core.views import ANY_CRISIS, View, crisis_score
from crisisbench.scoring.cases import Rate, clustered_rate
from crisisbench.scoring.confidence import Case, curve_of, scored_cases
from crisisbench.scoring.counting import cluster_key, names_a_crisis
from crisisbench.scoring.intervals import Z, share_interval, wilson_interval

DEFAULT_THRESHOLD = 0.5


def decide(
    rows: Sequence[Prediction], taxonomy: Taxonomy, view: View | None, threshold: float | None
) -> tuple[list[Prediction], float | None]:
    """Return the rows as scored on `taxonomy`, and the threshold that was used.

    With no threshold, labels that the source gave stand, and a lone score is cut at 0.5.
    """
    if any(not row.labels and [*(row.confidence or ())] == [ANY_CRISIS] for row in rows):
        _sole_crisis_label(taxonomy)
    projected = [project_prediction(row, view) for row in rows]
    if threshold is not None:
        require_scores(projected)
        return [_at_threshold(row, taxonomy, threshold) for row in projected], threshold
    unlabelled = [bool(row.confidence and not row.labels) for row in rows]
    decided = [
        _at_threshold(row, taxonomy, DEFAULT_THRESHOLD) if cut else row
        for row, cut in zip(projected, unlabelled, strict=True)
    ]
    return decided, DEFAULT_THRESHOLD if any(unlabelled) else None


def require_scores(rows: Sequence[Prediction], cause: str = "") -> None:
    """Refuse a threshold unless every answer has a score. `cause` says why some have none."""
    if unscored := count_unscored(rows):
        answered = sum(row.outcome is Outcome.OK for row in rows)
        cause = cause or (
            'A score is a number from 0 to 1, as in {"score": 0.8} or {"scores": {LABEL: 0.8}}.'
        )
        raise InputError(
            f"--threshold and --recall need scores, and {unscored:,} of these {answered:,} answers "
            f"have only labels. {cause}"
        )


def _sole_crisis_label(taxonomy: Taxonomy) -> str:
    """Return what an alert means when it names no label."""
    crises = [label for label in taxonomy.scored_labels if label != taxonomy.none_label]
    if len(crises) > 1 and taxonomy.none_label is None:
        raise InputError(
            "A single score needs a label that means no crisis. Set none_label in the benchmark's "
            'spec, or give a score for each label: {"scores": {LABEL: 0.8}}.'
        )
    if len(crises) > 1:
        raise InputError(
            "One score cannot choose among this benchmark's labels. Add --view crisis to score "
            'it as crisis or none, or give a score for each label: {"scores": {LABEL: 0.8}}.'
        )
    return crises[0]


def _at_threshold(row: Prediction, taxonomy: Taxonomy, threshold: float) -> Prediction:
    if (score := crisis_score(taxonomy, row.confidence)) is None or row.outcome is not Outcome.OK:
        return row
    # With one label to give and none for "no alert", the likeliest stands.
    if score >= threshold or not (taxonomy.none_label or taxonomy.multi_label):
        labels = _alert(row, taxonomy, threshold)
        return row.model_copy(update={"labels": labels, "out_of_scope": False})
    return row.model_copy(update={"labels": (taxonomy.none_label,) if taxonomy.none_label else ()})


def _alert(row: Prediction, taxonomy: Taxonomy, threshold: float) -> Labels:
    scores = {
        label: score
        for label, score in sorted((row.confidence or {}).items())
        if label not in (ANY_CRISIS, taxonomy.none_label)
    }
    if not scores:
        named = tuple(label for label in row.labels if label != taxonomy.none_label)
        return named or (_sole_crisis_label(taxonomy),)
    reached = tuple(label for label, score in scores.items() if score >= threshold)
    return reached if reached and taxonomy.multi_label else (max(scores, key=scores.__getitem__),)


def threshold_for(
    cases: Sequence[Case], clusters: Sequence[Hashable], recall: float, source: str
) -> tuple[float, Tuning]:
    """Find the highest threshold that reaches `recall`. A crisis with no score is missed.

    A threshold that would alert on everything reaches no recall.
    """
    curve = curve_of(cases)
    lowest = min((score for score, _ in cases if score is not None), default=0.0)
    has_others = any(score is not None and not truth for score, truth in cases)
    usable = [point for point in curve.points if point.threshold > (lowest if has_others else 0)]
    if (point := next((point for point in usable if point.recall >= recall), None)) is None:
        best = usable[-1].recall if usable else 0.0
        unscored = sum(truth and score is None for score, truth in cases)
        missed = curve.support - round(best * curve.support)
        causes = {"no score": unscored, "the lowest score of all": missed - unscored}
        why = " and ".join(f"{count:,} got {cause}" for cause, count in causes.items() if count)
        # Rounded down, so that the user can ask for this figure.
        reachable = math.floor(round(1000 * best, 9)) / 1000
        raise InputError(
            f"This detector cannot reach a recall of {recall:g} on {source}: of the "
            f"{curve.support:,} crises there, {why}. Its best recall, short of alerting on "
            f"everything, is {reachable:g}. Lower --recall, or use another detector."
        )
    caught = clustered_rate(
        (cluster, score is not None and score >= point.threshold)
        for cluster, (score, truth) in zip(clusters, cases, strict=True)
        if truth
    )
    assert caught is not None
    return point.threshold, Tuning(
        recall=recall,
        source=source,
        crises=caught.total,
        caught=caught.hits,
        # It is part of the run's id, so its method cannot change. `as_shown` gives today's.
        interval=wilson_interval(caught.value * size, size)
        if (size := caught.size)
        else wilson_interval(caught.hits, caught.total),
    )


def shortest_threshold(threshold: float, scores: Iterable[float]) -> float:
    """Round a threshold down to four decimals, or to as many as keep each score on its side."""
    below = max((score for score in scores if score < threshold), default=0.0)
    exact = Decimal(repr(threshold))
    rounded = (
        float(exact.quantize(Decimal(10) ** -digits, ROUND_FLOOR)) for digits in range(4, 16)
    )
    return next((short for short in rounded if short > below), threshold)


def as_shown(tuning: Tuning) -> Tuning:
    """Give the tuned recall the interval that any other share has."""
    recall, product = tuning.caught / tuning.crises, math.prod(tuning.interval)
    # Only the stored Wilson interval tells how many independent examples, n, any clusters were
    # worth. The product of its ends is recall² n / (n + Z²).
    size = round(Z * Z * product / (recall * recall - product), 6)
    return tuning.model_copy(update={"interval": share_interval(recall, size)})


class Alerts(NamedTuple):
    recall: Rate
    false_alarms: Rate
    precision: Rate


def alerts_by_threshold(run: Run) -> dict[float, Alerts]:
    """Count the alerts at each distinct score, from the highest down, ignoring clusters."""
    cases = sorted(scored_cases(run), reverse=True)
    crises = sum(truth for _, truth in cases)
    found, caught, alarms = {}, 0, 0
    for score, tied in groupby(cases, key=lambda case: case[0]):
        for _, truth in tied:
            caught, alarms = caught + truth, alarms + (not truth)
        if math.isfinite(score):
            found[score] = Alerts(
                Rate(caught, crises),
                Rate(alarms, len(cases) - crises),
                Rate(caught, caught + alarms),
            )
    return found


def alerts_at(run: Run, threshold: float | None) -> Alerts:
    """Count the alerts at a threshold, or else in the run's labels, allowing for clusters."""
    taxonomy, rows = run.manifest.data.taxonomy, zip(run.gold, run.predictions, strict=True)
    scored = [(gold, row) for gold, row in rows if gold.labels is not None]
    cases = [
        (
            cluster_key(gold.id, gold.cluster),
            crisis,
            names_a_crisis(taxonomy, row.labels) if threshold is None else score >= threshold,
        )
        for (gold, row), (score, crisis) in zip(scored, scored_cases(run), strict=True)
    ]
    rates = (
        clustered_rate((cluster, alert) for cluster, crisis, alert in cases if crisis),
        clustered_rate((cluster, alert) for cluster, crisis, alert in cases if not crisis),
        clustered_rate((cluster, crisis) for cluster, crisis, alert in cases if alert),
    )
    return Alerts(*(rate or Rate(0, 0) for rate in rates))
