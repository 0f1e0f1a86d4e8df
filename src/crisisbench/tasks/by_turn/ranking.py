"""A ranking of by-turn runs, in words. `tasks.ranking.RankingReporter` describes each function."""

from collections.abc import Sequence

from crisisbench.core.scores import Metric
from crisisbench.core.tables import Cell, Table
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.core.turns import TURN_METRICS, TurnScores
from crisisbench.tasks.classify import ranking as of_labels
from crisisbench.tasks.ranking import (
    FragileLead,
    NamedScores,
    examples_to_undo,
)

EXAMPLE = "chat"
WORST_ERROR = of_labels.WORST_ERROR
TRADE_OFF = of_labels.TRADE_OFF
heading = of_labels.heading
errors = of_labels.errors


def metric_names(scores: TurnScores) -> list[str]:
    return list(scores.metrics)


def fragile_lead(
    taxonomy: Taxonomy,
    first: Sequence[TurnScores],
    second: Sequence[TurnScores],
    metric: Metric,
    lead: float,
) -> FragileLead | None:
    """None for a mean of turns, which one chat can move by any amount."""
    counts = first[0].by_turn
    if metric.name in first[0].fractions:
        step = 1 / first[0].fractions[metric.name][1]
    elif metric.name == "balanced_accuracy":
        sizes = [size for size in (counts.crises, counts.harmless) if size]
        step = 1 / (len(sizes) * min(sizes))
    else:
        return None
    chats = examples_to_undo(lead, step)
    return FragileLead(examples=chats, labels={}) if chats else None


def label_table(taxonomy: Taxonomy, models: NamedScores, first: TurnScores) -> Table:
    """An alert has no label, so the rows are the metrics."""
    from crisisbench.reporting.html.numbers import page_figure

    rows: list[list[Cell]] = [
        [
            metric.title,
            first.fractions[name][1] if name in first.fractions and len(models) == 1 else None,
            *(page_figure(scores, metric) for _, scores in models),
        ]
        for name, metric in TURN_METRICS.items()
        if any(scores.estimate(name) for _, scores in models)
    ]
    return Table("When each model alerts", ["Measure", "Of", *(name for name, _ in models)], rows)
