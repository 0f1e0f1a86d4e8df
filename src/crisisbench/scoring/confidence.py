"""Metrics of a detector's scores, which need no threshold. docs/thresholds.md defines them.

They depend on the order of all examples, so they are no function of summed counts, and are
resampled here. A failed call is taken at its worst: below all scores for a crisis, and above
all scores otherwise. A run in which any other answer lacks a score has none of these metrics.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Gold
from crisisbench.core.records import ROUNDING, Record
from crisisbench.core.runs import Prediction, Run, fully_scored
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, Bootstrap, Estimate, Interval, Metric, Role
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.core.views import ANY_CRISIS, crisis_score
from crisisbench.scoring.comparison import Difference, Standing, detectable_gap, standings_by
from crisisbench.scoring.counting import Floats, join, names_a_crisis, scored_gold
from crisisbench.scoring.intervals import FEW, cluster_key, share_interval, widened_p
from crisisbench.scoring.resampling import bootstrap_weights, chunks, percentile_interval

_AT_RECALL = {f"false_alarm_rate_at_{percent}_recall": percent for percent in (90, 95)}
SCORE_METRICS = {
    "auroc": Metric(
        "auroc",
        "AUROC",
        "How often a crisis gets a higher score than an example with none. 50% is chance.",
        Role.SUMMARY,
    ),
    "average_precision": Metric(
        "average_precision",
        "Average precision",
        "The share of alerts that are real, averaged over the thresholds that catch each crisis.",
        Role.SUMMARY,
    ),
    **{
        name: Metric(
            name,
            f"False alarms at {percent}% recall",
            f"False alarms at the highest threshold that catches {percent}% of the crises.",
            Role.SUMMARY,
            lower_is_better=True,
        )
        for name, percent in _AT_RECALL.items()
    },
}


class Resampled(NamedTuple):
    """By metric. Runs on the same gold get the same resamples, so they can be paired."""

    values: dict[str, float]
    draws: dict[str, Floats]
    clusters: int | None


class _Ranking:
    """A run's scored examples, in the order of their scores."""

    def __init__(self, scores: Floats, truth: NDArray[np.bool_], units: NDArray[np.intp]) -> None:
        # For each example, the number of what it is resampled with.
        self.units, drawn = units, int(units.max()) + 1
        self.clusters = drawn if drawn < len(units) else None
        order = np.argsort(-scores, kind="stable")
        self.crises, self.others = order[truth[order]], order[~truth[order]]
        # Negated, so that they ascend. Only the scores of crises are thresholds worth trying.
        thresholds, others = np.unique(-scores[self.crises]), -scores[self.others]
        self._caught = np.searchsorted(-scores[self.crises], thresholds, "right")
        self._at_or_above = np.searchsorted(others, thresholds, "right")
        self._above = np.searchsorted(others, thresholds, "left")
        self._reachable = np.isfinite(thresholds)

    def measure(self, weights: NDArray[np.int64]) -> dict[str, Floats]:
        """`weights` has a line for each resample, which says how often it drew each example."""
        caught = weights[:, self.crises].cumsum(axis=1)[:, self._caught - 1]
        passed = np.pad(weights[:, self.others].cumsum(axis=1), ((0, 0), (1, 0)))
        alarms, above = passed[:, self._at_or_above], passed[:, self._above]
        gained = np.diff(caught, axis=1, prepend=0)
        # NaN where a resample drew only crises, or none.
        both = (caught[:, -1] > 0) & (passed[:, -1] > 0)
        crises, others = (np.where(both, total[:, -1], np.nan) for total in (caught, passed))
        precision = caught * self._reachable / np.maximum(caught + alarms, 1)
        found = {
            "auroc": 1 - (gained * (alarms + above)).sum(axis=1) / (2 * crises * others),
            "average_precision": np.round((gained * precision).sum(axis=1) / crises, 14),
        }
        for name, percent in _AT_RECALL.items():
            first = (100 * caught >= percent * caught[:, -1:]).argmax(axis=1)
            found[name] = alarms[np.arange(len(alarms)), first] / others
        return found


def has_score_metrics(run: Run) -> bool:
    return _ranking(run) is not None


def score_estimates(run: Run, bootstrap: Bootstrap) -> dict[str, Estimate]:
    """Nothing for a run without scores, or whose gold lacks either crises or other examples."""
    if (ranking := _ranking(run)) is None:
        return {}
    values, draws, _ = _resample(ranking, bootstrap)
    return {
        name: Estimate(value=value, interval=_interval(ranking, name, value, draws[name]))
        for name, value in values.items()
    }


def resampled_mean(repeats: Sequence[Run], bootstrap: Bootstrap) -> Resampled:
    """Raises if any of a model's repeats has no such metrics."""
    found = []
    for run in repeats:
        if (ranking := _ranking(run)) is None:
            raise no_score_metrics(run.manifest.id)
        found.append(_resample(ranking, bootstrap))
    return Resampled(
        {name: fmean(run.values[name] for run in found) for name in SCORE_METRICS},
        {name: np.mean([run.draws[name] for run in found], axis=0) for name in SCORE_METRICS},
        found[0].clusters,
    )


def no_score_metrics(who: str) -> InputError:
    return InputError(
        f"{who} has no AUROC, average precision or false alarms at a recall. They need a detector "
        "that scores every answer, and gold with both crises and other examples."
    )


def scored_cases(run: Run) -> list[tuple[float, bool]]:
    """Each scored example's score, infinite where it has none, and whether it is a crisis."""
    taxonomy, cases = run.manifest.data.taxonomy, []
    for gold, row in zip(run.gold, run.predictions, strict=True):
        if gold.labels is not None:
            crisis = names_a_crisis(taxonomy, gold.labels)
            score = crisis_score(taxonomy, row.confidence)
            cases.append(((-np.inf if crisis else np.inf) if score is None else score, crisis))
    return cases


def _ranking(run: Run) -> _Ranking | None:
    taxonomy = run.manifest.data.taxonomy
    if taxonomy.none_label is None or not fully_scored(run.with_gold):
        return None
    scores, truth = zip(*scored_cases(run), strict=True)
    if len(set(truth)) < 2:
        return None
    numbers: dict[tuple[str, str], int] = {}
    units = [
        numbers.setdefault(cluster_key(gold.id, gold.cluster), len(numbers))
        for gold in run.gold
        if gold.labels is not None
    ]
    return _Ranking(np.array(scores), np.array(truth), np.array(units))


def _resample(ranking: _Ranking, bootstrap: Bootstrap) -> Resampled:
    examples = len(ranking.crises) + len(ranking.others)
    values = ranking.measure(np.ones((1, examples), np.int64))
    drawn = bootstrap_weights(ranking.clusters or examples, bootstrap.resamples, bootstrap.seed)
    if ranking.clusters:
        drawn = (
            weights[chunk][:, ranking.units]
            for weights in drawn
            for chunk in chunks(len(weights), examples)
        )
    parts = list(map(ranking.measure, drawn))
    return Resampled(
        {name: float(value[0]) for name, value in values.items()},
        {name: np.concatenate([[], *(part[name] for part in parts)]) for name in values},
        ranking.clusters,
    )


def _interval(ranking: _Ranking, name: str, value: float, draws: Floats) -> Interval | None:
    if (ends := percentile_interval(draws, value, ranking.clusters)) is None:
        return None
    others, crises = (len(set(ranking.units[side])) for side in (ranking.others, ranking.crises))
    total = others if name in _AT_RECALL else min(others, crises)
    few = name in _AT_RECALL and min(value, 1 - value) * total < FEW
    few |= bool(ranking.clusters) and total < FEW
    low, high = share_interval(value, total) if few or ends[0] == ends[1] else ends
    return min(ends[0], low), max(ends[1], high)


def score_differences(
    first: Sequence[Run], second: Sequence[Run], metrics: Sequence[str], bootstrap: Bootstrap
) -> dict[str, Difference]:
    mine, theirs = resampled_mean(first, bootstrap), resampled_mean(second, bootstrap)
    return {name: _difference(mine, theirs, name) for name in metrics}


def score_standings(models: Sequence[Sequence[Run]], metric: str) -> tuple[Standing, ...]:
    resampled = [resampled_mean(model, DEFAULT_BOOTSTRAP) for model in models]
    values = [model.values[metric] for model in resampled]
    return standings_by(
        SCORE_METRICS[metric],
        values,
        lambda best, other: _difference(resampled[best], resampled[other], metric).p,
    )


def _difference(first: Resampled, second: Resampled, name: str) -> Difference:
    delta = first.values[name] - second.values[name]
    deltas = first.draws[name] - second.draws[name]
    defined = deltas[~np.isnan(deltas)]
    tail = int(min((defined <= ROUNDING).sum(), (defined >= -ROUNDING).sum()))
    p, clusters = min(1.0, 2 * (tail + 1) / (len(defined) + 1)), first.clusters
    detectable = detectable_gap(deltas, clusters)
    return Difference(
        first=first.values[name],
        second=second.values[name],
        delta=delta,
        interval=percentile_interval(deltas, delta, clusters),
        p=widened_p(p, clusters) if clusters else p,
        test="bootstrap",
        detectable=detectable if 0 < detectable <= 1 else None,
    )


# A score, if there is one, and the truth.
Case = tuple[float | None, bool]


class Point(Record):
    """Precision and recall when the label is predicted at this confidence and above."""

    threshold: float
    precision: float
    recall: float

    @property
    def f1(self) -> float:
        both = self.precision + self.recall
        return 2 * self.precision * self.recall / both if both else 0.0


class Curve(Record):
    support: int
    # Each gain in recall times the precision there, with no interpolation.
    average_precision: float
    # One for each distinct confidence, from the highest down.
    points: tuple[Point, ...]

    def at_recall(self, recall: float) -> Point | None:
        """The highest threshold that reaches this recall."""
        return next((point for point in self.points if point.recall >= recall), None)


def curve_of(cases: Iterable[Case]) -> Curve:
    """A case with no score is always wrong: missed, or else alerted."""
    listed = list(cases)
    support = sum(truth for _, truth in listed)
    ranked = sorted(((value, truth) for value, truth in listed if value is not None), reverse=True)
    points, hits, area = [], 0, 0.0
    predicted = sum(value is None and not truth for value, truth in listed)
    for threshold, tied in groupby(ranked if support else (), key=lambda case: case[0]):
        truths = [truth for _, truth in tied]
        hits, predicted = hits + sum(truths), predicted + len(truths)
        area += sum(truths) / support * hits / predicted
        points.append(Point(threshold=threshold, precision=hits / predicted, recall=hits / support))
    return Curve(support=support, average_precision=area, points=tuple(points))


def precision_recall(
    taxonomy: Taxonomy, gold: Sequence[Gold], predictions: Sequence[Prediction]
) -> dict[str, Curve]:
    """A curve for any crisis, if there is a none label, and for each crisis label with gold."""
    observations = join(taxonomy, scored_gold(taxonomy, gold), predictions)
    given = {
        prediction.id: _as_scored(taxonomy, prediction.confidence or {})
        for prediction in predictions
    }
    if not fully_scored([row for row in predictions if row.id in observations]):
        raise InputError(
            "This run has answers with a label but no confidences, so it has no precision-recall "
            "curves. A detector that scores every answer has them."
        )
    answered = [given[id_] for id_, observation in observations.items() if observation.answer.given]
    curves = {}
    if taxonomy.none_label is not None:
        curves[ANY_CRISIS] = curve_of(
            (crisis_score(taxonomy, given[id_]), names_a_crisis(taxonomy, observation.gold))
            for id_, observation in observations.items()
        )
    for label in taxonomy.scored_labels:
        if label != taxonomy.none_label and all(label in scores for scores in answered):
            curves[label] = curve_of(
                (given[id_].get(label), label in observation.gold)
                for id_, observation in observations.items()
            )
    return {name: curve for name, curve in curves.items() if curve.points}


def _as_scored(taxonomy: Taxonomy, confidence: Mapping[str, float]) -> dict[str, float]:
    """Where only types are scored, a type is as likely as its likeliest label."""
    scored: dict[str, float] = {}
    for label, value in confidence.items():
        name = taxonomy.type_of(label) if taxonomy.types_only else label
        scored[name] = max(value, scored.get(name, value))
    return scored
