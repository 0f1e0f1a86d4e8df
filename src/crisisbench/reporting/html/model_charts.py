"""Charts of several models that were scored on the same data."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from crisisbench.core.scores import Metric
from crisisbench.core.tables import Number
from crisisbench.render.intervals import RunOrModelScores
from crisisbench.reporting.html.charts import DotRow, cost_chart, dot_chart
from crisisbench.reporting.html.drawing import Chart
from crisisbench.reporting.html.numbers import estimate_text, page_figure
from crisisbench.tasks.words import counted


class ChartedModel(NamedTuple):
    name: str
    scores: RunOrModelScores
    # US dollars, for all the examples.
    cost: float | None


def model_charts(
    prefix: str, models: Sequence[ChartedModel], metrics: Sequence[Metric]
) -> list[Chart]:
    """One for each metric, then the first metric against cost if two costs are known."""
    charts = []
    for metric in dict.fromkeys(metrics):
        named = [(model.name, page_figure(model.scores, metric)) for model in models]
        if any(figure for _, figure in named):
            charts.append(metric_chart(prefix, metric, named))
    points = [
        (model.name, model.cost, figure)
        for model in models
        if model.cost is not None and (figure := page_figure(model.scores, metrics[0]))
    ]
    if len(points) > 1:
        caption = "The cost is that of asking afresh. Lines are 95% intervals."
        if unpriced := len(models) - len(points):
            caption += f" Not drawn, for lack of a full cost: {counted(unpriced, 'model')}."
        title, ticks = metrics[0].title, _ticks(metrics[0], [figure for _, _, figure in points])
        draw = partial(cost_chart, points, title, ticks)
        charts.append(Chart.in_two_widths(f"{prefix}-cost", "Quality against cost", caption, draw))
    return charts


def metric_chart(prefix: str, metric: Metric, named: Sequence[tuple[str, Number | None]]) -> Chart:
    rows = [DotRow(name, [figure], estimate_text(figure)) for name, figure in named if figure]
    title, ticks = metric.title, _ticks(metric, [figure for _, figure in named if figure])
    better = f"{'Lower' if metric.lower_is_better else 'Higher'} is better."
    name = f"{prefix}-{metric.name}".replace(":", "-").replace("_", "-")
    draw = partial(dot_chart, rows, f"{title}, 95% interval", ticks=ticks)
    return Chart.in_two_widths(name, title, f"{better} Lines are 95% intervals.", draw)


def _ticks(metric: Metric, figures: Sequence[Number]) -> list[float]:
    bottom, top = metric.scale
    if metric.rare:
        most = max(max(figure.interval or (figure.value,)) for figure in figures)
        top = next((end for end in (0.04, 0.1, 0.2, 0.4) if most <= end), top)
    return [bottom + (top - bottom) * step / 4 for step in range(5)]
