"""`export` writes runs' rows as one table with no text, or their scores as Every Eval Ever."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from crisisbench.api.calls import RunLike, events, public, references, view_name
from crisisbench.api.every_eval_ever import export_aggregates
from crisisbench.catalog.open_run import on_view
from crisisbench.catalog.resolve import refuse_repeated, resolve
from crisisbench.core.errors import InputError
from crisisbench.core.runs import BaseRun
from crisisbench.core.tables import Output
from crisisbench.files.disk import output_file, staged
from crisisbench.reporting.formats import escape_formulas
from crisisbench.settings.groups import RunArguments, RunSettings, ViewName
from crisisbench.settings.option import Option, PathLike
from crisisbench.tasks.registry import shared_task
from crisisbench.tasks.words import counted

if TYPE_CHECKING:
    import pandas

# Control characters, and those that reorder or break a line.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Beside a null, pandas would make these objects or floats.
_NULLABLE = {"correct": "boolean", "alert": "boolean", "onset": "Int64"}


@public
def to_frame(
    *runs: RunLike, view: PathLike | None = None, **settings: Unpack[RunSettings]
) -> "pandas.DataFrame":
    """Return a row for each example, turn or graded reply of each run, with no text."""
    if not runs:
        raise InputError("Give at least one run to export.")
    found = resolve(references(runs, settings), events=events())
    chosen = [on_view(opened, view_name(view)).run for opened in found]
    shared_task(chosen)
    refuse_repeated(chosen)
    for run in chosen:
        if not run.complete:
            events().warn(f"{run.manifest.id} is incomplete: some rows have the outcome error.")

    import pandas

    frame = pandas.DataFrame([_about(run) | row for run in chosen for row in run.exported_rows()])
    return frame.astype({name: kind for name, kind in _NULLABLE.items() if name in frame})


def export_command(
    runs: RunArguments,
    *,
    out: Annotated[
        PathLike,
        Option(
            "Rows: a .parquet or .csv file. Scores, as Every Eval Ever: a folder or a .json file.",
            metavar="PATH",
        ),
    ],
    organization: Annotated[str | None, Option("For Every Eval Ever: who ran the models.")] = None,
    view: ViewName = None,
    **settings: Unpack[RunSettings],
) -> Output:
    path = Path(out).expanduser()
    folder = str(out).endswith(("/", os.sep)) or path.is_dir() or not path.suffix
    suffix = path.suffix.casefold()
    if suffix in (".json", ".jsonl") or (folder and suffix not in (".csv", ".parquet")):
        rows = export_aggregates(
            references(runs, settings),
            path,
            one_file=not folder,
            view=view_name(view),
            organization=organization,
            events=events(),
        )
    elif organization:
        raise InputError(
            "--organization is for Every Eval Ever. Give --out a folder or a .json file."
        )
    else:
        rows = _write_rows(runs, output_file(out), view=view, **settings)
    return Output({"out": str(path), "rows": rows}, [f"Wrote {counted(rows, 'row')} to {path}."])


def _write_rows(runs: Sequence[RunLike], out: Path, **settings: Any) -> int:
    """Write the table of `to_frame` as Parquet or CSV, and return its number of rows."""
    kind = out.suffix.casefold()
    if kind not in (".parquet", ".csv") or out.is_dir():
        raise InputError(
            f"Cannot export to {out}. Give --out a file that ends in .parquet or .csv, or for "
            "scores in .json or .jsonl."
        )
    frame = to_frame(*runs, **settings)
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
    """Write control characters out, so that ids stay distinct and a terminal obeys none."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)
