"""Runs as one table, for pandas, Parquet or a spreadsheet. It holds no text."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from crisisbench.catalog.open_run import on_view
from crisisbench.catalog.resolve import refuse_repeated, resolve
from crisisbench.core.errors import InputError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.runs import BaseRun
from crisisbench.files.disk import staged
from crisisbench.reporting.formats import escape_formulas
from crisisbench.tasks.registry import reporter_of, shared_scorer

if TYPE_CHECKING:
    import pandas

# Control characters, and those that reorder or break a line.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Beside a null, pandas would make these objects or floats.
_NULLABLE = {"correct": "boolean", "alert": "boolean", "onset": "Int64"}


def runs_frame(
    references: Sequence[str], *, view: str | None = None, events: Events = SILENT
) -> "pandas.DataFrame":
    """A row for each example or graded reply. With no gold label, `correct` is null."""
    if not references:
        raise InputError("Give at least one run to export.")
    runs = [on_view(opened, view).run for opened in resolve(references, events=events)]
    shared_scorer(runs)
    refuse_repeated(runs)
    for run in runs:
        if not run.complete:
            events.warn(f"{run.manifest.id} is incomplete: some rows have the outcome error.")

    import pandas

    frame = pandas.DataFrame(
        [_about(run) | row for run in runs for row in reporter_of(run.manifest).export_rows(run)]
    )
    return frame.astype({name: kind for name, kind in _NULLABLE.items() if name in frame})


def export_runs(
    references: Sequence[str], out: Path, *, view: str | None = None, events: Events = SILENT
) -> int:
    """Writes `runs_frame` as Parquet or CSV, and returns the number of rows."""
    kind = out.suffix.casefold()
    if kind not in (".parquet", ".csv") or out.is_dir():
        raise InputError(
            f"Cannot export to {out}. Give --out a file that ends in .parquet or .csv, or for "
            "scores in .json or .jsonl."
        )
    frame = runs_frame(references, view=view, events=events)
    with staged(out) as draft:
        if kind == ".parquet":
            frame.to_parquet(draft, index=False)
        else:
            cells = frame.astype(object).map(_csv_cell)
            cells.to_csv(draft, index=False, lineterminator="\r\n")
    return len(frame)


def _about(run: BaseRun) -> dict[str, object]:
    manifest = run.manifest
    return {
        "run": manifest.id,
        "name": manifest.name,
        "benchmark": manifest.data.benchmark,
        "split": manifest.data.split,
        "signature": manifest.signature,
    }


def _csv_cell(cell: object) -> object:
    if isinstance(cell, list):
        cell = ",".join(cell)
    return escape_formulas(_escape_controls(cell)) if isinstance(cell, str) else cell


def _escape_controls(text: str) -> str:
    """As `\\x1b`, so that ids stay distinct and a terminal that prints the file obeys nothing."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
