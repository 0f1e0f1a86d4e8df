"""Precision-recall curves, for predictions that carry a confidence in each label."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Gold
from crisisbench.core.records import Record
from crisisbench.core.runs import Prediction, fully_scored
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.core.views import ANY_CRISIS, crisis_score
from crisisbench.scoring.observations import join, names_a_crisis, scored_gold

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
