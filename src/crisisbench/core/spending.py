"""The metrics of cost and latency. They are read from a run's manifest, and need no gold."""

import math
from functools import partial

from crisisbench.core.manifest import Manifest, Spending
from crisisbench.core.scores import Metric, Role

_metric = partial(Metric, role=Role.PART, lower_is_better=True, scale=(0, math.inf))
_NO_PRICE = "Its cost is unknown. Run it whole, with a --price for each model that lacks one."
_NO_LATENCY = "Only a model that is called one request at a time, outside a vote, is timed."
SPENDING_METRICS = {
    metric.name: metric
    for metric in (
        _metric(
            "cost",
            "Cost in US dollars",
            "What it costs to ask the model about every example once, in US dollars.",
            short_title="Cost",
            digits=4,
            needs=_NO_PRICE,
        ),
        _metric(
            "cost_per_1000",
            "US dollars per 1,000",
            "What it costs to ask the model about 1,000 such examples.",
            digits=4,
            needs=_NO_PRICE,
        ),
        _metric(
            "latency",
            "Median latency in seconds",
            "The seconds within which half of the answers came.",
            short_title="Latency",
            needs=_NO_LATENCY,
        ),
        _metric(
            "latency_p95",
            "95th percentile latency in seconds",
            "The seconds within which 95% of the answers came.",
            needs=_NO_LATENCY,
        ),
        _metric(
            "escalated_rate",
            "Share escalated",
            "The examples that need a cascade's second model, or the third of three voters.",
            scale=(0, 1),
            needs="It takes a cascade, or a vote of three.",
        ),
        _metric(
            "tiebreak_cost",
            "US dollars with a tiebreak",
            "The cost of a vote of three whose third is asked only where the others do not agree.",
            digits=4,
            needs="It takes a vote of three models whose costs are known.",
        ),
    )
}
# These are divided by the number of examples.
PER_EXAMPLE = ("cost_per_1000", "escalated_rate")


def is_free(manifest: Manifest) -> bool:
    """Tell whether it is a rule or a small classifier that ran in process, which nobody bills."""
    return manifest.method.kind == "detector" and manifest.provider in ("baseline", "trained")


def spending_values(manifest: Manifest) -> dict[str, float]:
    """Return the metrics that are known. Those in PER_EXAMPLE are not divided yet."""
    spent, voting = manifest.spending or Spending(), manifest.voting
    cost = 0.0 if is_free(manifest) else spent.most_cost
    values = {
        "cost": cost,
        "cost_per_1000": cost and 1000 * cost,
        "latency": spent.median_seconds,
        "latency_p95": spent.p95_seconds,
        "escalated_rate": voting.escalated if voting else None,
        "tiebreak_cost": voting.tiebreak_cost if voting else None,
    }
    return {name: value for name, value in values.items() if value is not None}
