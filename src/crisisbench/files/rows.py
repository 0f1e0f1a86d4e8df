"""A table's rows, how its columns are found by name, and how a cell is read."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from crisisbench.core.errors import InputError, did_you_mean, name_some
from crisisbench.core.records import without_lone_surrogates
from crisisbench.core.sequences import Spool
from crisisbench.core.taxonomy import Taxonomy, spelling_key

MAX_ROW_CHARACTERS = 10_000_000
# This limits the formats that cannot be streamed: JSON, and a workbook once unpacked.
MAX_DOCUMENT_BYTES = 500_000_000
MAX_YAML_BYTES = 10_000_000
MAX_YAML_VALUES = 100_000
MAX_NESTING = 50
HEADER_WITHIN_ROWS = 50

# Stands for the name of a column that has none, or that repeats another's.
_UNNAMED = "unnamed column "

_key = lru_cache(maxsize=1024)(spelling_key)


class MissingColumnError(InputError):
    pass


class UnknownLabelError(InputError):
    pass


class Advice(NamedTuple):
    """How to make a file readable: by editing it or, where the command has it, with --column."""

    by_editing: str
    by_flag: str = ""


class LayoutError(InputError):
    """It is unclear what a file's columns or roles mean."""

    def __init__(self, problem: str, advice: Advice) -> None:
        by_flag = (
            advice.by_flag and f"{advice.by_flag} A spec takes these settings under `columns`."
        )
        super().__init__(f"{problem} {by_flag or advice.by_editing}")
        self.without_flag = f"{problem} {advice.by_editing}".rstrip()


@contextmanager
def without_column_flag() -> Iterator[None]:
    """Read a file that --column cannot describe, so that no error suggests that flag."""
    try:
        yield
    except LayoutError as error:
        raise InputError(error.without_flag) from None


@dataclass(frozen=True, slots=True)
class Layout:
    """The columns, encoding and sheet that a file was read with."""

    # The columns that were taken, by the caller's names for them.
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # None for UTF-8, and for a file that is not text.
    encoding: str | None = None
    # This is set only where another sheet has the required columns too.
    sheet: str | None = None


@dataclass(frozen=True, slots=True)
class Row:
    path: Path
    # The place as the file's own editor counts it, such as "line 7" or "row 7".
    place: str
    # The cells, by the caller's names for them. An optional column that the file lacks is absent.
    cells: dict[str, object]
    # The remaining cells by column name, if the caller asked for them.
    others: Mapping[str, object] = dataclasses.field(default_factory=dict)
    layout: Layout = dataclasses.field(default_factory=Layout)

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.path}, {self.place}: {cause}")

    def layout_error(self, cause: str, advice: Advice) -> LayoutError:
        return LayoutError(f"{self.path}, {self.place}: {cause}", advice)


@dataclass(frozen=True, slots=True)
class ColumnNames:
    """The names that the column of each wanted field may have, the best first."""

    required: Mapping[str, Sequence[str]]
    optional: Mapping[str, Sequence[str]]
    others: bool = False

    def matches(self, header: Iterable[object]) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for index, name in enumerate(header):
            if isinstance(name, str) and len(name) < 200:
                places.setdefault(_key(name), []).append(index)
        found = {}
        for field, names in {**self.optional, **self.required}.items():
            if known := [places[_key(name)] for name in names if _key(name) in places]:
                found[field] = known[0]
        return found

    def fit(self, header: Iterable[object]) -> tuple[int, int]:
        """Score how well a row would serve as the header. Higher is better."""
        names = list(header)
        found = self.matches(names)
        if not self.required and len(found) < 2:
            # With no name to go by, a header has two cells or more, where a title has one.
            return 0, int(sum(not is_blank(name) for name in names) > 1)
        return len(found.keys() & self.required.keys()), len(found)

    def locate(
        self,
        header: Sequence[object],
        where: object,
        *,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> "Header":
        found = self.matches(header)
        for field, names in self.required.items():
            if field not in found:
                # The columns that it does have are not listed: with no header, they are a post.
                raise MissingColumnError(
                    f"{where} has no column named {' or '.join(dict.fromkeys(names))}. Rename the "
                    "column, or add a header row."
                )
        for indexes in found.values():
            if len(indexes) > 1:
                raise InputError(
                    f"{where} has {len(indexes)} columns named {header[indexes[0]]!r}. Keep one."
                )
        columns = {field: indexes[0] for field, indexes in found.items()}
        others: dict[str, int] = {}
        for index, cell in enumerate(header if self.others else ()):
            if index not in columns.values():
                name = "" if is_blank(cell) else str(cell).strip()
                others[name if name and name not in others else f"{_UNNAMED}{index + 1}"] = index
        taken = {field: str(header[index]).strip() for field, index in columns.items()}
        return Header(columns, others, Layout(taken, encoding, sheet))


@dataclass(frozen=True, slots=True)
class Header:
    """The position of each of a `Row`'s cells in a file's rows."""

    columns: dict[str, int]
    others: dict[str, int]
    layout: Layout

    def row(self, path: Path, place: str, cells: Sequence[object]) -> Row:
        size = len(cells)
        taken = {name: cells[at] if at < size else None for name, at in self.columns.items()}
        others = {name: cells[at] if at < size else None for name, at in self.others.items()}
        return Row(path, place, taken, others, self.layout)


def spooled(rows: Iterable[Row]) -> Sequence[Row]:
    """Collect rows so that they can be read many times without all being in memory."""
    sources: list[tuple[Path, Layout]] = []

    def pack(row: Row) -> tuple[object, ...]:
        if not sources or sources[-1] != (row.path, row.layout):
            sources.append((row.path, row.layout))
        return len(sources) - 1, row.place, row.cells, row.others

    def unpack(packed: Any) -> Row:
        source, place, cells, others = packed
        return Row(sources[source][0], place, cells, others, sources[source][1])

    return Spool(rows, pack=pack, unpack=unpack)


def is_unnamed(column: str) -> bool:
    return column.startswith(_UNNAMED)


def is_blank(cell: object) -> bool:
    # Only NaN differs from itself.
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())


def too_large(where: object, what: str, limit: int, unit: str) -> InputError:
    return InputError(f"{where}: {what} is over the limit of {limit:,} {unit}.")


# How pandas, R, SQL and spreadsheets write a missing value.
_MISSING = {"nan", "null", "na", "n/a", "#n/a", "<na>", "\\n", "-", "#name?", "#ref!", "#value!"}
_BRACKETED = re.compile(r"(?:c|array)?\((.*)\)|\[(.*)\]|\{(.*)\}", re.DOTALL)
_BETWEEN_LABELS = re.compile(r"""[,;|\n\t\u3001\uff0c\uff1b]|['"]\s+['"]|(?<=\d) +(?=\d)""")
# These may also be inside one label, so they split a text only where each part is a label.
LOOSELY_BETWEEN_LABELS = (
    re.compile(r"[#~^\u00b7\u2022]|::"),
    re.compile(r"[/&]|\b\+\b|\s(?:and|\+)\s"),
    re.compile(r"\s"),
)
_WHOLE_NUMBER = re.compile(r"-?\d+\.0+")
_LIST_START = re.compile(r"""\[\s*(['"{]|\]\Z)""")
_QUOTES = "'\"\u2018\u2019\u201c\u201d \t\n"
_SHOWN = re.compile(r"[^\s]{1,48}|[^\s]{1,20}( [^\s]{1,20}){1,2}")


def shown(value: str) -> str:
    """Quote a cell for a message. Anything longer than a label may be a post, so it is hidden."""
    # Chinese fits a sentence into a few characters, and needs no spaces.
    short = _SHOWN.fullmatch(value) and len(value.encode()) <= 48
    return repr(value) if short else f"(a text of {len(value):,} characters)"


def is_missing(text: str) -> bool:
    return not text or text.casefold() in _MISSING


def is_null(text: str) -> bool:
    """Return whether a cell is missing or says `None`. That can be a label too, so check first."""
    return is_missing(text) or text == "None"


def id_key(text: str) -> str:
    """Drop the `.0` that spreadsheets add to whole numbers."""
    return text.partition(".")[0] if _WHOLE_NUMBER.fullmatch(text) else text


class IdIndex:
    """Finds the position of each id. `7.0` finds `7` and the reverse, unless both are ids.

    So does `#7`, as people write it to keep a spreadsheet from reading an id as a number.
    """

    def __init__(self, ids: Sequence[str]) -> None:
        places = {name: place for place, name in enumerate(ids)}
        self._places = {id_key(name): place for name, place in places.items()} | places

    def place_of(self, name: str) -> int | None:
        spellings = (name, id_key(name), name.removeprefix("#"))
        return next((self._places[key] for key in spellings if key in self._places), None)


def is_list(cell: object) -> bool:
    """Return whether a cell is a list, or a text that spells a list of texts or messages."""
    return isinstance(cell, list) or (
        isinstance(cell, str) and bool(_LIST_START.match(cell.lstrip()))
    )


def as_text(row: Row, field: str, cell: object) -> str:
    if isinstance(cell, str):
        return without_lone_surrogates(cell.replace("\r\n", "\n").strip())
    if isinstance(cell, dict | list | bytes):
        raise row.error(f"expected text or a number for {field}, not a {type(cell).__name__}.")
    if is_blank(cell):
        return ""
    return as_text(
        row, field, str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    )


def read_text(row: Row, field: str) -> str:
    """Return a cell as text, which is empty if the cell is blank or its column is absent."""
    return as_text(row, field, row.cells.get(field))


def other_texts(rows: Sequence[Row]) -> dict[str, list[str]]:
    """Return the cells of each column that was not asked for, as text."""

    def text(row: Row, name: str) -> str:
        cell = row.others.get(name)
        return as_text(row, name, str(cell) if isinstance(cell, dict | list | bytes) else cell)

    # The rows may be on disk, so they are read once, however many columns they have.
    columns: dict[str, list[str]] = defaultdict(lambda: [""] * len(rows))
    for place, row in enumerate(rows):
        for name in row.others:
            columns[name][place] = text(row, name)
    return dict(columns)


def has_ids(rows: Iterable[Row]) -> bool:
    return any("id" in row.cells for row in rows)


def read_ids(rows: Iterable[Row]) -> list[str]:
    """Return the rows' ids, and refuse any that is empty or repeated."""
    places: dict[str, str] = {}
    for row in rows:
        if not (name := read_text(row, "id")):
            raise row.error("the id is empty. Give every row one.")
        if name in places:
            raise row.error(
                f"the id {shown(name)} is also on {places[name]}. Give each row a different id."
            )
        places[name] = row.place
    return list(places)


def read_labels(row: Row, field: str, taxonomy: Taxonomy) -> tuple[str, ...] | None:
    """Return a cell's labels in the taxonomy's spelling, or None if it gives no answer."""
    cell = row.cells.get(field)
    texts = [as_text(row, field, item) for item in (cell if isinstance(cell, list) else [cell])]
    labels = [label for text in texts for label in _labels_in(text, row, taxonomy)]
    if not labels:
        # Without a none label, an empty list is the only way to say that no label applies.
        can_be_empty = taxonomy.multi_label and taxonomy.none_label is None
        return () if can_be_empty and cell in ([], "[]") else None
    if len(set(labels)) > 1 and not taxonomy.multi_label:
        raise row.error(
            f"it has the labels {name_some(labels)}, but this benchmark takes one label per row."
        )
    return tuple(dict.fromkeys(labels))


def _labels_in(text: str, row: Row, taxonomy: Taxonomy) -> list[str]:
    # A label may itself hold a comma.
    if whole := taxonomy.resolve(_unbracketed(text)):
        return [whole]
    labels = []
    for part in split_labels(text):
        if found := _resolve_loosely(part, taxonomy):
            labels += found
        elif not is_null(part):
            raise _unknown_label(part, row, taxonomy)
    return labels


def split_labels(text: str) -> list[str]:
    """Split a list of labels into its items, however it is written."""
    return parts_of(_unbracketed(text), _BETWEEN_LABELS)


def _unbracketed(text: str) -> str:
    bracketed = _BRACKETED.fullmatch(text)
    return "".join(bracketed.groups("")) if bracketed else text


def parts_of(text: str, between: re.Pattern[str]) -> list[str]:
    return [part for piece in between.split(text) if (part := piece.strip(_QUOTES))]


def _resolve_loosely(text: str, taxonomy: Taxonomy) -> list[str]:
    if label := taxonomy.resolve(text):
        return [label]
    for between in LOOSELY_BETWEEN_LABELS:
        parts = parts_of(text, between)
        labels = [label for part in parts if (label := taxonomy.resolve(part))]
        # "no rape" is not two labels.
        if len(labels) == len(parts) and taxonomy.none_label not in labels:
            return labels
    return []


def _unknown_label(text: str, row: Row, taxonomy: Taxonomy) -> Exception:
    choices = taxonomy.choices(taxonomy.labels)
    hint = did_you_mean(text[:100].casefold(), choices)
    cause = f"unknown label {shown(text)}.{hint} The labels are: {', '.join(choices)}."
    return UnknownLabelError(row.error(cause))
