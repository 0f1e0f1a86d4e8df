import random

import pytest
from sklearn.metrics import average_precision_score, precision_recall_curve

from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Gold
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.scoring.confidence import ANY_CRISIS, curve_of, precision_recall


def test_a_curve_with_ties_is_scikit_learns():
    draw = random.Random(0)
    truths = [draw.random() < 0.3 for _ in range(200)]
    values = [round(draw.random() + 0.3 * truth, 1) for truth in truths]
    curve = curve_of(zip(values, truths, strict=True))
    precisions, recalls, thresholds = precision_recall_curve(truths, values)
    assert curve.average_precision == pytest.approx(average_precision_score(truths, values))
    assert [(each.precision, each.recall, each.threshold) for each in curve.points[::-1]] == list(
        zip(precisions, recalls, thresholds, strict=False)
    )


def test_types_take_their_likeliest_label_and_a_non_answer_stays_missed():
    taxonomy = load_spec("cradle").taxonomy.scored_by_type()
    gold = [Gold(id="a", labels=["rape"]), Gold(id="b", labels=["rape"]), Gold(id="c")]
    confidence = {"no_crisis": 0.9, "rape_past": 0.7, "rape_ongoing": 0.2}
    predictions = [
        Prediction(id="a", labels=["rape_past"], confidence=confidence),
        Prediction(id="b", outcome=Outcome.ERROR),
        Prediction(id="c", labels=["rape_past"], confidence=confidence),
    ]
    curves = precision_recall(taxonomy, gold, predictions)
    assert list(curves) == [ANY_CRISIS, "rape"]
    for curve in curves.values():
        assert [(each.threshold, each.precision, each.recall) for each in curve.points] == [
            (0.7, 1, 0.5)
        ]
    with pytest.raises(InputError, match="no confidences"):
        precision_recall(taxonomy, gold[1:2], predictions[1:2])
