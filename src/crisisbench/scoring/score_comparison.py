"""Paired comparison of models on the metrics of their scores.

Two detectors' scores are on different scales, so they cannot be swapped as labels are. The
p-value comes from the paired bootstrap.
"""

from collections.abc import Sequence

import numpy as np

from crisisbench.core.records import ROUNDING
from crisisbench.core.runs import Run
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, Bootstrap
from crisisbench.scoring.clusters import widened_p
from crisisbench.scoring.comparison import Difference, Standing, detectable_gap, standings_by
from crisisbench.scoring.resampling import percentile_interval
from crisisbench.scoring.score_metrics import SCORE_METRICS, Resampled, resampled_mean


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
