"""Reads a text, an id or labels from a table's cell."""

import re
from collections.abc import Iterable, Sequence

from crisisbench.core.errors import did_you_mean, name_some
from crisisbench.core.records import without_lone_surrogates
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.files.rows import Row, is_blank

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

    names = dict.fromkeys(name for row in rows for name in row.others)
    return {name: [text(row, name) for row in rows] for name in names}


def has_ids(rows: Iterable[Row]) -> bool:
    return any("id" in row.cells for row in rows)


def read_ids(rows: Iterable[Row]) -> list[str]:
    """Return the rows' ids, and refuse any that is empty or repeated."""
    places: dict[str, str] = {}
    for row in rows:
        if not (name := read_text(row, "id")):
            raise row.error("the id is empty. Give every row one.")
        if name in places:
            raise row.error(f"the id {shown(name)} is also on {places[name]}. Keep one of them.")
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
        raise row.error(f"it has the labels {name_some(labels)}, but this benchmark takes one.")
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
    return row.error(f"unknown label {shown(text)}.{hint} The labels are: {', '.join(choices)}.")
