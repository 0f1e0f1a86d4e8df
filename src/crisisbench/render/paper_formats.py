"""A paper's table in each file format. This is table format 2."""

import csv
import io
import json
from collections.abc import Sequence

from crisisbench.core.tables import Cell, Number, Table
from crisisbench.render.formats import as_markdown, spreadsheet_text
from crisisbench.render.latex import table_float
from crisisbench.render.paper import PaperTable, Score

TABLE_FORMAT = 2


def table_files(table: PaperTable, label: str, wide: bool | None) -> dict[str, str]:
    """The text of each file, by its suffix."""
    flat = _with_group_column(table)
    return {
        "md": as_markdown(flat),
        "csv": _as_csv(flat),
        "json": _as_json(flat, table, label),
        "tex": table_float(table, label, wide),
    }


def _with_group_column(table: PaperTable) -> Table:
    notes = [*filter(None, [" ".join(table.caption)]), *table.notes]
    if not table.groups:
        return Table(table.title, table.columns, table.rows, notes)
    rows = [[group, *row] for group, row in zip(table.groups, table.rows, strict=True)]
    return Table(table.title, ["Group", *table.columns], rows, notes)


def _parts(cell: Cell) -> dict[str, object]:
    """By the ending of its CSV column's heading."""
    if not isinstance(cell, Number):
        return {"": spreadsheet_text(cell) if isinstance(cell, str) else cell}
    low, high = cell.interval or (None, None)
    sd = cell.sd if isinstance(cell, Score) else None
    return {"": cell.value, " sd": sd, " low": low, " high": high}


def _as_csv(table: Table) -> str:
    rows = [[_parts(cell) for cell in row] for row in table.rows]
    columns = [
        (index, ending)
        for index in range(len(table.columns))
        for ending in ("", " sd", " low", " high")
        if not ending or any(row[index].get(ending) is not None for row in rows)
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(spreadsheet_text(table.columns[index] + ending) for index, ending in columns)
    writer.writerows([row[index].get(ending) for index, ending in columns] for row in rows)
    return text.getvalue()


def _as_json(flat: Table, table: PaperTable, label: str) -> str:
    def value(cell: Cell) -> object:
        if not isinstance(cell, Number):
            return cell
        keys: Sequence[str] = ("sd", "runs", "standing") if isinstance(cell, Score) else ()
        return {key: getattr(cell, key) for key in ("value", "interval", *keys)}

    rows = [dict(zip(flat.columns, map(value, row), strict=True)) for row in flat.rows]
    for row, method in zip(rows, table.methods, strict=False):
        row["Method"] = method
    content = {
        "format": TABLE_FORMAT,
        "title": table.title,
        "label": label,
        "caption": " ".join(table.caption),
        "columns": list(flat.columns),
        "rows": rows,
        "notes": list(table.notes),
    }
    return json.dumps(content, indent=1, allow_nan=False) + "\n"
