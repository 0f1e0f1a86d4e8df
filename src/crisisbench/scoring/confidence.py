"""Metrics and curves of a detector's scores, which need no threshold. See docs/thresholds.md.

They depend on the order of all examples, so they are no function of summed counts, and are
resampled here. A failed call is taken at its worst: below all scores for a crisis, and above
all scores otherwise. A run in which any other answer lacks a score has none of these metrics.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Gold
from crisisbench.core.records import Record
from crisisbench.core.runs import Prediction, Run, fully_scored
from crisisbench.core.scores import Bootstrap, Estimate, Interval, Metric, Role
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.core.views import ANY_CRISIS, crisis_score
from crisisbench.scoring.cases import Rate, clustered_rate
from crisisbench.scoring.counting import Floats, cluster_key, join, names_a_crisis, scored_gold
from crisisbench.scoring.intervals import bootstrap_interval
from crisisbench.scoring.pairing import Difference, Repeats, bootstrap_p, paired_difference
from crisisbench.scoring.resampling import bootstrap_weights

_AT_RECALL = {f"false_alarm_rate_at_{percent}_recall": percent for percent in (90, 95)}
_NEEDS_SCORES = (
    "It takes a detector that scores every answer, and gold with both crises and other examples."
)
SCORE_METRICS = {
    "auroc": Metric(
        "auroc",
        "AUROC",
        "How often a crisis gets a higher score than an example with none. 50% is chance.",
        Role.SUMMARY,
        needs=_NEEDS_SCORES,
    ),
    "average_precision": Metric(
        "average_precision",
        "Average precision",
        "The share of alerts that are real, averaged over the thresholds that catch each crisis.",
        Role.SUMMARY,
        needs=_NEEDS_SCORES,
    ),
    **{
        name: Metric(
            name,
            f"False alarms at {percent}% recall",
            f"False alarms at the highest threshold that catches {percent}% of the crises.",
            Role.SUMMARY,
            needs=_NEEDS_SCORES,
            lower_is_better=True,
        )
        for name, percent in _AT_RECALL.items()
    },
    "brier": Metric(
        "brier",
        "Brier score",
        "The mean squared gap between a score and the truth, which is 0 or 1. Lower is better.",
        Role.SUMMARY,
        needs=_NEEDS_SCORES,
        lower_is_better=True,
    ),
    "calibration_error": Metric(
        "calibration_error",
        "Calibration error",
        "How far the scores are from the share of crises among examples with like scores, on "
        "average. Lower is better.",
        Role.SUMMARY,
        needs=_NEEDS_SCORES,
        lower_is_better=True,
    ),
}
_BIN_EDGES = np.linspace(0, 1, 11)
# A resample's distance from the data in each bin's gap, which bounds the calibration error's.
_DRIFT = "drift"


def _bins(chances: Floats) -> NDArray[np.intp]:
    """Number each score's tenth of the scale. A score on an edge goes below, as in scikit-learn."""
    return np.searchsorted(_BIN_EDGES[1:-1], chances)


class _Ranking:
    """A run's scored examples, in the order of their scores."""

    def __init__(self, scores: Floats, truth: NDArray[np.bool_], units: NDArray[np.intp]) -> None:
        # For each example, the number of what it is resampled with.
        self.units, drawn = units, int(units.max()) + 1
        self.clusters = drawn if drawn < len(units) else None
        order = np.lexsort((-scores, ~truth))
        # From here on, the crises come first, and each side is in falling order of score.
        scores, truth, self._order = scores[order], truth[order], order
        self.crises, self.others = order[truth], order[~truth]
        # Negated, so that they ascend. Only the scores of crises are thresholds worth trying.
        thresholds, others = np.unique(-scores[truth]), -scores[~truth]
        # Each of these is the number of examples, in that order, up to a threshold.
        self._caught = np.searchsorted(-scores[truth], thresholds, "right")
        self._at_or_above = len(self.crises) + np.searchsorted(others, thresholds, "right")
        self._above = len(self.crises) + np.searchsorted(others, thresholds, "left")
        self._reachable = np.isfinite(thresholds)
        chances = np.clip(scores, 0, 1)
        self._errors, bins = chances - truth, _bins(chances)
        self._starts = np.flatnonzero(np.diff(bins, prepend=-1))
        self._parts = [np.flatnonzero(bins[self._starts] == number) for number in np.unique(bins)]
        once = np.ones((1, len(units)), np.uint8)
        self._whole_gaps = self._gaps(once * self._errors) / len(units)
        whole = self._measure(once)
        self.values = {name: float(whole[name][0]) for name in SCORE_METRICS}

    def resample(self, bootstrap: Bootstrap) -> dict[str, Floats]:
        """Return each metric's draws. Runs on one gold get the same, so they can be paired."""
        parts = list(map(self._measure, bootstrap_weights(self.units[self._order], bootstrap)))
        names = (*self.values, _DRIFT)
        return {name: np.concatenate([[], *(part[name] for part in parts)]) for name in names}

    def interval(self, name: str, value: float, drawn: Mapping[str, Floats]) -> Interval | None:
        draws = drawn[name]
        others, crises = (len(set(self.units[side])) for side in (self.others, self.crises))
        # AUROC compares pairs, so it is worth more examples than the smaller side has.
        most = min(others, crises) * (2 if name == "auroc" else 1)
        if name in ("brier", "calibration_error"):
            most = self.clusters or len(self.units)
        ends = bootstrap_interval(draws, value, self.clusters, most)
        if ends and name == "calibration_error":
            # Resampling inflates this error, so its own draws would exclude a true 0.
            reach = float(np.nanquantile(drawn[_DRIFT], 0.95))
            return max(0.0, min(ends[0], value - reach)), min(1.0, max(ends[1], value + reach))
        return ends

    def _gaps(self, errors: Floats) -> Floats:
        """Return each bin's scores less its crises. A bin has up to two stretches of examples."""
        stretches = np.add.reduceat(errors, self._starts, axis=1)
        return np.stack([stretches[:, own].sum(axis=1) for own in self._parts], axis=1)

    def _measure(self, weights: NDArray[np.uint8]) -> dict[str, Floats]:
        """Compute each metric for each line of `weights`, which counts a resample's draws."""
        drawn = weights.cumsum(axis=1, dtype=np.int32).astype(np.float64)
        caught = drawn.take(self._caught - 1, axis=1)
        all_crises, everyone = caught[:, -1:], drawn[:, -1:]
        alarms, above = (
            drawn.take(ends - 1, axis=1) - all_crises for ends in (self._at_or_above, self._above)
        )
        gained = np.diff(caught, axis=1, prepend=0)
        # NaN where a resample drew only crises, or none.
        both = (all_crises > 0) & (all_crises < everyone)
        crises, others = (
            np.where(both, side, np.nan)[:, 0] for side in (all_crises, everyone - all_crises)
        )
        precision = caught * self._reachable / np.maximum(caught + alarms, 1)
        found = {
            "auroc": 1 - (gained * (alarms + above)).sum(axis=1) / (2 * crises * others),
            "average_precision": np.round((gained * precision).sum(axis=1) / crises, 14),
        }
        for name, percent in _AT_RECALL.items():
            first = (caught >= percent * all_crises / 100).argmax(axis=1)
            found[name] = alarms[np.arange(len(alarms)), first] / others
        errors, everyone = weights * self._errors, np.where(everyone, everyone, np.nan)
        gaps = self._gaps(errors) / everyone
        calibration = {
            "brier": (errors * self._errors).sum(axis=1) / everyone[:, 0],
            "calibration_error": np.abs(gaps).sum(axis=1),
            _DRIFT: np.abs(gaps - self._whole_gaps).sum(axis=1),
        }
        return found | {name: np.round(values, 12) for name, values in calibration.items()}


def has_score_metrics(run: Run) -> bool:
    return _ranking(run) is not None


def score_estimates(run: Run, bootstrap: Bootstrap) -> dict[str, Estimate]:
    """Return nothing for a run without scores, or whose gold lacks crises or other examples."""
    if (ranking := _ranking(run)) is None:
        return {}
    draws = ranking.resample(bootstrap)
    return {
        name: Estimate(value=value, interval=ranking.interval(name, value, draws))
        for name, value in ranking.values.items()
    }


def score_differences(
    first: Sequence[Run], second: Sequence[Run], metrics: Sequence[str], bootstrap: Bootstrap
) -> dict[str, Difference]:
    """Compare two models by the paired bootstrap.

    Two detectors' scores are on different scales, so they cannot be swapped as labels are.
    """
    models = [list(map(_required_ranking, model)) for model in (first, second)]
    draws = [[run.resample(bootstrap) for run in model] for model in models]
    shape = models[0][0]

    def difference(name: str) -> Difference:
        mine, theirs = (Repeats([run.values[name] for run in model]) for model in models)
        deltas = np.subtract(*(np.mean([run[name] for run in model], axis=0) for model in draws))
        return paired_difference(
            SCORE_METRICS[name],
            (mine, theirs),
            deltas,
            "bootstrap",
            lambda shifts: bootstrap_p(deltas + shifts, shape.clusters),
            seed=bootstrap.seed,
            clusters=shape.clusters,
            examples=len(shape.crises) + len(shape.others),
        )

    return {name: difference(name) for name in metrics}


def _required_ranking(run: Run) -> _Ranking:
    if (ranking := _ranking(run)) is None:
        raise InputError(
            f"{run.manifest.id} has no AUROC or other metrics of scores. " + _NEEDS_SCORES
        )
    return ranking


def scored_cases(run: Run) -> list[tuple[float, bool]]:
    """List each scored example's score, infinite where it has none, and whether it is a crisis."""
    taxonomy, cases = run.manifest.data.taxonomy, []
    for gold, row in zip(run.gold, run.predictions, strict=True):
        if gold.labels is not None:
            crisis = names_a_crisis(taxonomy, gold.labels)
            score = crisis_score(taxonomy, row.confidence)
            cases.append(((-np.inf if crisis else np.inf) if score is None else score, crisis))
    return cases


class Bin(NamedTuple):
    """The examples whose scores fall in one tenth of the scale."""

    low: float
    high: float
    mean_score: float
    crises: Rate


def reliability(run: Run) -> list[Bin]:
    """List the bins that hold any example, for a run that has the metrics of scores."""
    scores, truths = zip(*scored_cases(run), strict=True)
    chances = np.clip(scores, 0, 1)
    keys = [cluster_key(gold.id, gold.cluster) for gold in run.gold if gold.labels is not None]
    numbers, found = _bins(chances), []
    for number in np.unique(numbers).tolist():
        members = np.flatnonzero(numbers == number)
        if crises := clustered_rate((keys[at], truths[at]) for at in members):
            mean = math.fsum(chances[members]) / len(members)
            found.append(Bin(number / 10, (number + 1) / 10, mean, crises))
    return found


def _ranking(run: Run) -> _Ranking | None:
    if not run.has_scores:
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
        """Return the highest threshold that reaches this recall."""
        return next((point for point in self.points if point.recall >= recall), None)


def curve_of(cases: Iterable[Case]) -> Curve:
    """Draw the curve. A case with no score is always wrong: missed, or else alerted."""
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
    """Return a curve for each crisis label that has gold, and one for any crisis."""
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
    """Give a type the confidence of its likeliest label, where only types are scored."""
    scored: dict[str, float] = {}
    for label, value in confidence.items():
        name = taxonomy.type_of(label) if taxonomy.types_only else label
        scored[name] = max(value, scored.get(name, value))
    return scored
