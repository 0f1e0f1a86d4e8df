"""Reads CSV, TSV, JSON, JSON Lines, Parquet and xlsx tables, as people save them."""

import codecs
import csv
import json
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from crisisbench.core.errors import InputError, name_some
from crisisbench.files.disk import reading
from crisisbench.files.rows import (
    HEADER_WITHIN_ROWS,
    MAX_DOCUMENT_BYTES,
    MAX_NESTING,
    MAX_ROW_CHARACTERS,
    ColumnNames,
    Header,
    Row,
    is_blank,
    too_large,
)

_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "is an old or password-protected Excel file. Save it as xlsx or CSV",
    b"\x1f\x8b": "is compressed. Unpack it first",
    b"```": "is wrapped in a Markdown code fence. Remove the lines of backticks",
    b"version https://git-lfs": "is a Git LFS pointer, not the data. Run git lfs pull",
}


def read_rows(
    path: Path,
    required: Mapping[str, Sequence[str]],
    *,
    optional: Mapping[str, Sequence[str]] | None = None,
    others: bool = False,
) -> Iterator[Row]:
    """Yield each row that is not empty, with the cells asked for: `{"text": ["post", "body"]}`.

    With `others`, a row also holds the cells of the remaining columns.
    The format is told from the content. CSV, JSON Lines and Parquet are streamed.
    """
    wanted = ColumnNames(required, optional or {}, others)
    with reading(path):
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a folder or a pipe. Give the path of a file.")
        with path.open("rb") as file:
            start = file.read(32)
        for mark, problem in _UNREADABLE.items():
            if start.startswith(mark):
                raise InputError(f"{path} {problem}.")
        if start.startswith(b"PAR1"):
            yield from parquet_rows(path, wanted)
        elif start.startswith(b"PK\x03\x04"):
            yield from workbook_rows(path, wanted)
        else:
            yield from text_rows(path, wanted)


_USUAL_SEPARATORS = ",\t;|"
_OTHER_SEPARATOR = re.compile(r"""[^\w\r\n"]""")
# A quoted name may hold line breaks.
_MOST_HEADER_LINES = 10
_CONTAINERS = (dict, list)
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{])')
# The encodings that are read, with the name that a note gives each. ASCII is read as UTF-8.
_ENCODINGS = {
    **dict.fromkeys(("ascii", "utf-8", "utf-8-sig"), None),
    **dict.fromkeys(("utf-16", "utf-16-le", "utf-16-be"), "UTF-16"),
    "utf-32": "UTF-32",
    "cp1252": "Windows-1252",
    "gb18030": "GB18030",
}
# chardet holds in memory all that it examines, and a corpus may not fit.
ENCODING_WITHIN_BYTES = 32_000_000
_BLOCK_BYTES = 250_000


def _is_plain_utf8(path: Path) -> bool:
    """Return whether a file is UTF-8. Zero bytes suggest UTF-16 without a byte order mark."""
    decode = codecs.getincrementaldecoder("utf-8")().decode
    with path.open("rb") as file, suppress(UnicodeError):
        while file.tell() < ENCODING_WITHIN_BYTES and (block := file.read(_BLOCK_BYTES)):
            if "\0" in decode(block):
                return False
        decode(b"", final=not file.read(1))
        return True
    return False


def _codec(path: Path) -> str:
    # The usual case, which does without the 30 MB of models that chardet loads.
    if _is_plain_utf8(path):
        return "utf-8-sig"
    import chardet

    with path.open("rb") as file:
        codec = chardet.detect(
            file.read(ENCODING_WITHIN_BYTES),
            include_encodings=_ENCODINGS,
            max_bytes=ENCODING_WITHIN_BYTES,
            compat_names=False,
        )["encoding"]
    # None is its answer for binary data, and a header such as "BMI" that starts as an image does.
    return "utf-8" if codec in (None, "ascii") else codec


def text_rows(path: Path, wanted: ColumnNames) -> Iterator[Row]:
    codec = _codec(path)
    encoding = _ENCODINGS[codec]
    # Universal newlines, so that CRLF inside a cell reads as it does in the clean file.
    with path.open(encoding=codec) as file:
        try:
            start = file.read(4096).lstrip("\ufeff")
            file.seek(0)
            if not start.strip() and len(start) < 4096:
                raise InputError(f"{path} is empty.")
            if _JSON_START.match(start) or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
                yield from _json_rows(path, file, wanted, encoding)
            else:
                yield from _delimited_rows(path, file, wanted, encoding)
        except UnicodeError:
            raise InputError(
                f"{path} is damaged, or is not {encoding or 'UTF-8'} throughout. Save it as UTF-8."
            ) from None


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise too_large(
                f"{path}, line {number}", "its length", MAX_ROW_CHARACTERS, "characters"
            )
        yield line.lstrip("\ufeff").removesuffix("\x1a")


def _splittings(top: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the header lines and separators to try, the likeliest first."""
    for index, line in enumerate(top):
        usual = sorted(_USUAL_SEPARATORS, key=line.count, reverse=True)
        yield from ((index, separator) for separator in usual)
    for index, line in enumerate(top):
        others = dict.fromkeys(_OTHER_SEPARATOR.findall(line[:500]))
        yield from ((index, separator) for separator in others)


def _find_header(top: list[str], wanted: ColumnNames) -> tuple[int, str, list[str]]:
    """Return the last line, separator and cells of the header with the most wanted columns."""
    best: tuple[int, str, list[str]] = (0, ",", [])
    best_fit = (0, 0)
    for index, separator in _splittings(top):
        usual = separator in _USUAL_SEPARATORS
        # A lone cell may be a title such as "Labels", so a later line can still beat it.
        passed = index > best[0] and sum(map(bool, best[2])) > 1
        settled = not usual or (passed and bool(wanted.required))
        if settled and best_fit[0] == len(wanted.required):
            break
        with suppress(csv.Error, ValueError):
            lines = top[index : index + _MOST_HEADER_LINES]
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            header = next(reader)
            fit = wanted.fit(header)
            # An odd separator must show two columns, or any sentence with "label" in it would do.
            if fit > best_fit and (usual or fit[1] > 1):
                best, best_fit = (index + reader.line_num - 1, separator, header), fit
    return best


def _quotes_are_text(lines: Iterator[str], width: int) -> bool:
    """Return whether a TSV file has no quoting, so that a quote must not swallow later rows."""
    stray = False
    for line in filter(str.strip, lines):
        if line.count("\t") != width - 1:
            return False
        try:
            next(csv.reader([line], delimiter="\t", skipinitialspace=True, strict=True))
        except csv.Error:
            stray = True
    return stray


def _delimited_rows(
    path: Path, file: TextIO, wanted: ColumnNames, encoding: str | None
) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))
    top = list(islice(_lines(path, file), HEADER_WITHIN_ROWS))
    above, separator, header = _find_header(top, wanted)
    located = wanted.locate(header, path, encoding=encoding)
    if not any(name.strip() for name in header):
        raise InputError(f"{path} needs a header row that names at least two columns.")
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    last_needed = max(located.columns.values(), default=0)

    def body() -> Iterator[str]:
        file.seek(0)
        return islice(_lines(path, file), above + 1, None)

    unquoted = separator == "\t" and _quotes_are_text(body(), len(header))
    quoting: Any = csv.QUOTE_NONE if unquoted else csv.QUOTE_MINIMAL
    reader = csv.reader(
        body(), delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
    )
    while True:
        place = f"line {above + reader.line_num + 2}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_large(
                    f"{path}, {place}", "a cell", MAX_ROW_CHARACTERS, "characters"
                ) from None
            raise InputError(
                f"{path}, {place}: a quoted cell is not closed properly. "
                "Wrap the whole cell in quotes, and double each quote inside it."
            ) from None
        if cells is None:
            return
        if all(map(is_blank, cells)) or cells == header:
            continue
        if len(cells) <= last_needed or not all(map(is_blank, cells[width:])):
            raise InputError(
                f"{path}, {place}: the row has {len(cells)} cells, but the header has {width}. Put "
                f"quotes around any cell that holds {separator!r} or a line break."
            )
        yield located.row(path, place, cells)


def _json_rows(
    path: Path, file: TextIO, wanted: ColumnNames, encoding: str | None
) -> Iterator[Row]:
    records: Iterator[tuple[str, object]]
    if _is_json_lines(path, file):
        records = (
            (f"line {number}", _parse(line.rstrip(), path, number))
            for number, line in enumerate(_lines(path, file), 1)
            if line.strip()
        )
    elif path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise too_large(
            path,
            "save this file as JSON Lines, because a JSON file of its size",
            MAX_DOCUMENT_BYTES,
            "bytes",
        )
    else:
        listed = _records(_parse(file.read().lstrip("\ufeff"), path, 1), wanted)
        records = ((f"row {number}", record) for number, record in enumerate(listed, 1))

    @lru_cache(maxsize=64)
    def header(keys: tuple[str, ...]) -> Header:
        return wanted.locate(keys, f"{path}, {place}", encoding=encoding)

    for place, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{path}, {place}: expected an object, as in {{"id": ...}}.')
        if all(map(is_blank, record.values())):
            continue
        yield header(tuple(record)).row(path, place, list(record.values()))


def _is_json_lines(path: Path, file: TextIO) -> bool:
    """Return whether a whole object stands on the first line, and more follows."""
    lines = iter(lambda: file.readline(MAX_ROW_CHARACTERS + 1), "")
    top = [line.strip("\ufeff \t\n") for line in islice(filter(str.strip, lines), 2)]
    file.seek(0)
    if len(top) < 2 or not top[0].startswith("{"):
        return False
    return top[0].endswith("}") or (path.suffix.lower() == ".jsonl" and top[0] != "{")


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("an object has the same key twice")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)


def _parse(text: str, path: Path, first_line: int) -> object:
    try:
        value = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line} is not valid JSON: {error.msg}.") from None
    except ValueError as error:
        raise InputError(f"{path}, from line {first_line}: {error}.") from None
    except RecursionError:
        raise too_large(path, "its nesting", MAX_NESTING, "levels") from None
    if text.count("[") + text.count("{") < MAX_NESTING:
        return value
    level: list[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        level = [
            inner
            for outer in level
            if type(outer) in _CONTAINERS
            for inner in (outer.values() if type(outer) is dict else outer)
        ]
        if not level:
            return value
    raise too_large(path, "its nesting", MAX_NESTING, "levels")


def _fits(names: Iterable[object], wanted: ColumnNames) -> bool:
    required, found = wanted.fit(names)
    return required == len(wanted.required) and found > 0


def _records(document: Any, wanted: ColumnNames) -> list[Any]:
    """Return a JSON document's rows: a bare list, a wrapped one, or one of pandas' layouts."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    names, rows = document.get("columns"), document.get("data")
    if (
        isinstance(names, list)
        and isinstance(rows, list)
        and len(set(map(str, names))) == len(names)
        and all(isinstance(row, list) and len(row) == len(names) for row in rows)
    ):
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    values = list(document.values())
    nested = bool(values) and all(isinstance(value, dict) for value in values)
    if nested and _fits(values[0], wanted) and wanted.fit(values[0]) > wanted.fit(document):
        return values
    if _fits(document, wanted):
        if nested and all(column.keys() == values[0].keys() for column in values):
            return [{name: document[name][key] for name in document} for key in values[0]]
        if all(isinstance(column, list) and len(column) == len(values[0]) for column in values):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    tables = [
        value
        for value in values
        if isinstance(value, list)
        and value
        and isinstance(value[0], dict)
        and _fits(value[0], wanted)
    ]
    return tables[0] if len(tables) == 1 else [document]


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
        raise InputError(
            f"{path} has several sheets with the needed columns: {titles}. Keep only one."
        )
    sheet, number, header = fitting[0]
    usable = sum(wanted.fit(names)[0] == len(wanted.required) for _, _, names in headers)
    return sheet, number, wanted.locate(header, path, sheet=sheet.title if usable > 1 else None)


def _cell(cell: object) -> object:
    # Excel's escape for the carriage return in a line break.
    return cell.replace("_x000D_", "") if isinstance(cell, str) else cell
