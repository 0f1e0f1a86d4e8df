"""The figures that a paper reports, as table cells."""

from collections.abc import Sequence

from crisisbench.core.tables import Cell, optional_figure
from crisisbench.store.published import Reported, ReportedRow


def reported_figures(reported: Reported, row: ReportedRow, metrics: Sequence[str]) -> list[Cell]:
    return [optional_figure(row.metrics.get(name), digits=reported.digits) for name in metrics]


def reported_note(reported: Reported) -> str:
    return f"Reported: {reported.source}. {reported.caveat} An empty cell is unknown."
