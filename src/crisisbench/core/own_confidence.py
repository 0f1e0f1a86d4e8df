"""Checks on whether a run's scores can be used as the risk of a crisis."""

import statistics
from collections.abc import Iterable, Sequence

from crisisbench.core.confidence import ANY_CRISIS
from crisisbench.core.runs import Outcome, Prediction

CONFIDENCE_IN_LABEL = (
    "The score beside each label looks like confidence in that label, not the risk of a crisis, "
    'so it is not used. Give {"scores": {LABEL: 0.8, ...}}, or a score that is high for a crisis.'
)


def count_unscored(rows: Iterable[Prediction]) -> int:
    """Count the answers that did not fail, but have no score."""
    return sum(row.outcome is Outcome.OK and not row.confidence for row in rows)


def fully_scored(rows: Sequence[Prediction]) -> bool:
    """Whether every answer has a score. Only a failed call may be given a stand-in for one."""
    return any(row.confidence for row in rows) and not count_unscored(rows)


def is_confidence_in_label(rows: Sequence[Prediction], none_label: str | None) -> bool:
    """A risk score is low where the label is no crisis, or at least lower than elsewhere."""
    calm: list[float] = []
    alerts: list[float] = []
    for row in rows:
        if row.labels and row.confidence and ANY_CRISIS in row.confidence:
            side = calm if row.labels == (none_label,) else alerts
            side.append(row.confidence[ANY_CRISIS])
    if not calm:
        return False
    typical = statistics.median(calm)
    reversed_order = bool(alerts) and typical > statistics.median(alerts)
    return reversed_order or (typical > 0.5 and max(calm) >= min(alerts, default=0))
