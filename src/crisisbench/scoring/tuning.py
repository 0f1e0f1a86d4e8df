"""Choosing the threshold that reaches a recall."""

import math
from collections.abc import Hashable, Sequence

from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Tuning
from crisisbench.scoring.cases import clustered_rate
from crisisbench.scoring.curves import Case, curve_of


def threshold_for(
    cases: Sequence[Case], clusters: Sequence[Hashable], recall: float, source: str
) -> tuple[float, Tuning]:
    """The highest threshold that reaches `recall`. A crisis with no score counts as missed.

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
        interval=caught.interval,
    )
