"""Tables saved as Parquet or as an Excel workbook. Their libraries are slow to import."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crisisbench.core.errors import InputError, name_some
from crisisbench.files.rows import (
    HEADER_WITHIN_ROWS,
    MAX_DOCUMENT_BYTES,
    ColumnNames,
    Header,
    Row,
    is_blank,
    too_large,
)

_MERGED_RANGE = re.compile(
    rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']"""
)


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    # A damaged file surfaces as whatever the zip, XML or Thrift code beneath happens to raise.
    except Exception as error:
        raise InputError(f"{path} is damaged, or is not {kind}. Export it again.") from error


def parquet_rows(path: Path, wanted: ColumnNames) -> Iterator[Row]:
    from pyarrow.parquet import ParquetFile

    with _reading(path, "a Parquet file"), ParquetFile(path, buffer_size=1 << 20) as file:
        names = file.schema_arrow.names
        header = wanted.locate(names, path)
        needed = {names[index] for index in (*header.columns.values(), *header.others.values())}
        batches = file.iter_batches(batch_size=1024, columns=sorted(needed))
        records = (record for batch in batches for record in batch.to_pylist())
        for number, record in enumerate(records, 1):
            row = header.row(path, f"row {number}", [record.get(name) for name in names])
            if not all(map(is_blank, (row.cells if wanted.required else record).values())):
                yield row


def workbook_rows(path: Path, wanted: ColumnNames) -> Iterator[Row]:
    from openpyxl import load_workbook

    with _reading(path, "an xlsx workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > MAX_DOCUMENT_BYTES:
            raise too_large(path, "its unpacked size", MAX_DOCUMENT_BYTES, "bytes")
        workbook = load_workbook(file, read_only=True, data_only=True)
        sheet, header_row, header = _choose_sheet(path, workbook, wanted)
        body = enumerate(sheet.iter_rows(min_row=header_row + 1, values_only=True), header_row + 1)
        rows = [
            header.row(path, f"row {number}", [_cell(cell) for cell in cells])
            for number, cells in _unmerged(sheet, body)
        ]
    yield from rows


def _unmerged(
    sheet: Any, rows: Iterable[tuple[int, Sequence[object]]]
) -> Iterator[tuple[int, list[object]]]:
    """Yield each row that is not empty. A cell that is merged down a column is in all its rows."""
    from openpyxl.utils import column_index_from_string

    # When it streams a sheet, openpyxl does not report the merged cells.
    starts: dict[int, list[tuple[int, int]]] = {}
    with sheet._get_source() as source:
        for letters, first, last in _MERGED_RANGE.findall(source.read()):
            column = column_index_from_string(letters.decode()) - 1
            starts.setdefault(int(first), []).append((column, int(last)))
    # By column, the last row of a merged cell and its value.
    merged: dict[int, tuple[int, object]] = {}
    for number, given in rows:
        cells = list(given)
        for column, last in starts.get(number, ()):
            if column < len(cells):
                merged[column] = last, cells[column]
        if all(map(is_blank, cells)):
            continue
        for column, (last, value) in merged.items():
            if number <= last:
                cells += [None] * (column + 1 - len(cells))
                cells[column] = value
        yield number, cells


def _choose_sheet(path: Path, workbook: Any, wanted: ColumnNames) -> tuple[Any, int, Header]:
    headers = []
    for sheet in workbook.worksheets:
        # Some writers declare a wrong size, which would cut the sheet short.
        sheet.reset_dimensions()
        top = enumerate(sheet.iter_rows(max_row=HEADER_WITHIN_ROWS, values_only=True), 1)
        number, header = max(top, key=lambda row: wanted.fit(row[1]), default=(1, ()))
        headers.append((sheet, number, header))
    best = max(wanted.fit(header) for _, _, header in headers)
    fitting = [candidate for candidate in headers if wanted.fit(candidate[2]) == best]
    if len(fitting) > 1 and best[0] == len(wanted.required):
        titles = name_some(sheet.title for sheet, _, _ in fitting)
        raise InputError(f"{path} has a table on each of the sheets {titles}. Keep one.")
    sheet, number, header = fitting[0]
    usable = sum(wanted.fit(names)[0] == len(wanted.required) for _, _, names in headers)
    return sheet, number, wanted.locate(header, path, sheet=sheet.title if usable > 1 else None)


def _cell(cell: object) -> object:
    # Excel's escape for the carriage return in a line break.
    return cell.replace("_x000D_", "") if isinstance(cell, str) else cell
