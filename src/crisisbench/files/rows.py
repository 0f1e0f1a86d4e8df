"""A table's rows, and how its columns are found by name."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from crisisbench.core.errors import InputError
from crisisbench.core.sequences import Spool
from crisisbench.core.taxonomy import spelling_key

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
                    f"{where} has no column named {' or '.join(dict.fromkeys(names))}. "
                    "Add a header with that name, or rename the column."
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
