"""Tables of the figures that a paper reports."""

from collections.abc import Sequence

from crisisbench.core.runs import Run
from crisisbench.core.scores import Scores
from crisisbench.core.tables import Cell, Table, optional_figure
from crisisbench.scoring.labels import PAPER_METRICS, label_metric
from crisisbench.store.published import Reported, ReportedRow


def beside_reported(run: Run, scores: Scores, reported: Reported) -> Table:
    named = [(f"{row.name} (reported)", row.metrics) for row in reported.rows]
    named.append((f"{run.manifest.name} (this run)", scores.metrics))
    rows: list[list[Cell]] = [
        [
            name,
            *(optional_figure(metrics.get(metric)) for metric in PAPER_METRICS),
        ]
        for name, metrics in named
    ]
    return Table(
        "Beside the paper",
        ["Model", *(label_metric(name).title for name in PAPER_METRICS)],
        rows,
        [f"Reported: {reported.source}.", f"{reported.caveat} An empty cell is unknown."],
    )


def reported_figures(reported: Reported, row: ReportedRow, metrics: Sequence[str]) -> list[Cell]:
    return [optional_figure(row.metrics.get(name), digits=reported.digits) for name in metrics]


def reported_note(reported: Reported) -> str:
    return f"Reported: {reported.source}. {reported.caveat} An empty cell is unknown."
