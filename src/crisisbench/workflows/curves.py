"""The precision-recall curves of a stored run."""

from pathlib import Path

from crisisbench.catalog.resolve import resolve
from crisisbench.core.errors import InputError
from crisisbench.core.runs import Run
from crisisbench.files.disk import write_text
from crisisbench.reporting.formats import as_csv
from crisisbench.scoring.confidence import Curve, precision_recall
from crisisbench.tasks.classify.curve_tables import points_table
from crisisbench.tasks.classify.task import CLASSIFY


def run_curves(reference: str, *, out: Path | None = None) -> tuple[Run, dict[str, Curve]]:
    """`out` gets every point of each curve, as CSV."""
    if out is not None and out.suffix.lower() != ".csv":
        raise InputError("The curves are written as CSV. Give --out a name ending in .csv.")
    run = resolve([reference])[0].run_of(CLASSIFY)
    curves = precision_recall(run.manifest.data.taxonomy, run.gold, run.predictions)
    if out is not None:
        write_text(out, as_csv(points_table(curves)))
    return run, curves
