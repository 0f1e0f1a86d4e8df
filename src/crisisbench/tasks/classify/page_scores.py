"""What the report says of a detector's scores: its curves, and what other thresholds would do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from crisisbench.core.runs import Run
from crisisbench.core.scores import ModelScores, Scores
from crisisbench.core.tables import Cell, Percent, Table
from crisisbench.reporting.html.charts import Mark, curve_chart
from crisisbench.reporting.html.drawing import Chart
from crisisbench.reporting.html.numbers import page_figure
from crisisbench.scoring.confidence import SCORE_METRICS
from crisisbench.scoring.thresholds import Alerts, alerts_at, alerts_by_threshold
from crisisbench.tasks.classify.thresholds import threshold_lines
from crisisbench.tasks.words import shown_id

_RECALLS = (0.5, 0.8, 0.9, 0.95, 0.99)
_MARKS = (
    "The filled dot is this run, and the others are the table's thresholds. Their lines are 95% "
    "intervals."
)


def score_metrics_table(models: Sequence[tuple[str, Scores | ModelScores]], heading: str) -> Table:
    """A row for each model that gives scores."""
    metrics = SCORE_METRICS.values()
    rows: list[list[Cell]] = [
        [name, *(page_figure(scores, metric) for metric in metrics)]
        for name, scores in models
        if SCORE_METRICS.keys() <= scores.metrics.keys()
    ]
    note = (
        "AUROC is the chance that a crisis outscores another example: 50% is guessing. Average "
        "precision is the share of alerts that are real, averaged over recall. Ranges are 95% "
        "intervals."
    )
    return Table("At any threshold", [heading, *(metric.title for metric in metrics)], rows, [note])


@dataclass(frozen=True)
class ScoresView:
    """Of a run that has the metrics of scores."""

    name: str
    run: Run
    scores: Scores | ModelScores

    @property
    def threshold(self) -> str:
        return " ".join(threshold_lines(self.run)) or "This run's alerts are the labels it gave."

    @property
    def metrics_table(self) -> Table:
        return score_metrics_table([(self.name, self.scores)], "Run")

    @cached_property
    def _points(self) -> dict[float, Alerts]:
        return alerts_by_threshold(self.run)

    @cached_property
    def _listed(self) -> dict[float, Alerts]:
        """The highest threshold that reaches each of a few recalls."""
        reaching = (
            next((cut for cut, at in self._points.items() if at.recall.value >= recall), None)
            for recall in _RECALLS
        )
        return {cut: alerts_at(self.run, cut) for cut in reaching if cut is not None}

    @property
    def thresholds_table(self) -> Table:
        rows: list[list[Cell]] = [
            [str(threshold), *map(Percent.of, (at.recall, at.false_alarms, at.precision))]
            for threshold, at in self._listed.items()
        ]
        columns = ["Threshold", "Crises caught", "False alarms", "Alerts that are real"]
        note = (
            "The highest thresholds that catch 50, 80, 90, 95 and 99% of these crises. One that is "
            "picked here flatters its recall: choose yours on other data. Ranges are 95% intervals."
        )
        return Table("Other thresholds", columns, rows, [note])

    @cached_property
    def charts(self) -> list[Chart]:
        marked = [*((at, False) for at in self._listed.values()), (alerts_at(self.run, None), True)]
        points, id_ = self._points.values(), shown_id(self.run.manifest)
        roc = partial(
            curve_chart,
            [(0, 0), *((at.false_alarms.value, at.recall.value) for at in points)],
            [Mark(Percent.of(at.false_alarms), Percent.of(at.recall), own) for at, own in marked],
            "False alarms",
            "Crises caught",
        )
        # In steps, whose area is the average precision.
        steps: list[tuple[float, float]] = []
        for at in points:
            reached = steps[-1][0] if steps else 0
            steps += [(reached, at.precision.value), (at.recall.value, at.precision.value)]
        precision = partial(
            curve_chart,
            steps,
            [
                Mark(Percent.of(at.recall), Percent.of(at.precision), own)
                for at, own in marked
                if at.precision.total
            ],
            "Crises caught",
            "Alerts that are real",
        )
        caveat = f"Precision falls where crises are rarer than in this data. {_MARKS}"
        return [
            Chart.in_two_widths(f"roc-{id_}", "ROC curve", _MARKS, roc),
            Chart.in_two_widths(
                f"precision-recall-{id_}", "Precision against recall", caveat, precision
            ),
        ]
