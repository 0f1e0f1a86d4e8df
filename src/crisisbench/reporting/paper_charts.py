"""A figure for a paper: each model's scores with their intervals."""

import math

from crisisbench.core.errors import InputError
from crisisbench.core.tables import Number, Table
from crisisbench.reporting.html.charts import DotRow, dot_chart
from crisisbench.reporting.html.drawing import Drawing, Text
from crisisbench.reporting.latex import figure_float
from crisisbench.reporting.paper_grids import Selection
from crisisbench.tasks.captions import captioned, table_title
from crisisbench.tasks.declarations import NO_RUN, Declaration

_AXIS_ENDS = (0.2, 0.4, 1, 2, 4, 8, 20, 40, 100)


def figure_files(declared: Declaration, selection: Selection, label: str) -> dict[str, str]:
    from crisisbench.reporting.html.page import svg_of

    build, rows, metrics = selection.build, selection.rows, selection.metrics
    scales = {(metric.scale, metric.rare) for metric in map(build.scorer.metric, metrics)}
    if len(metrics) > 2 or len(scales) > 1:
        raise InputError("A figure shows one metric, or two on one scale. Declare another.")
    titles = [build.metric_title(metric, rows) for metric in metrics]
    scores = [[build.score(row, metric) for metric in metrics] for row in rows]
    points = [[score and Number(score.value, score.interval) for score in own] for own in scores]
    drawing = Drawing(356, 30, [Text(0, 20, NO_RUN)])
    if ends := [max(p.interval or [p.value]) for own in points for p in own if p]:
        drawing = dot_chart(
            [DotRow(row.title, own, "") for row, own in zip(rows, points, strict=True)],
            "Score" if titles[1:] else titles[0],
            series=titles if titles[1:] else (),
            narrow=not declared.wide,
            ticks=_ticks(max(ends), build.scorer.metric(metrics[0]).scale),
        )
    repeated = any(row.runs[1:] for row in rows)
    legend = f"Lines are 95% intervals{' around the mean over repeats' if repeated else ''}."
    title = table_title(rows, titles[0] if len(titles) == 1 else "Scores")
    described = Table(title, ["Model"], [[row.title] for row in rows], caption=[legend])
    described = captioned(described, declared, rows, selection.caveats())
    return {
        "tex": figure_float(drawing, described.title, described.caption, label, declared.wide),
        "svg": f"{svg_of(drawing, described.title)}\n",
    }


def _ticks(most: float, scale: tuple[float, float]) -> list[float]:
    low, high = scale
    if low == 0:
        high = next((end for end in _AXIS_ENDS if most <= end), math.ceil(most))
    return [low + (high - low) * step / 4 for step in range(5)]
