"""Notes on which encoding, sheet and columns were read, where others could have been."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from crisisbench.core.errors import InputError, name_some
from crisisbench.core.sequences import Lazy
from crisisbench.core.taxonomy import Taxonomy, spelling_key
from crisisbench.files.cells import other_texts, read_labels, shown
from crisisbench.files.rows import Row

LabelColumn = list[frozenset[str] | None]
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+")
_PROSE = re.compile(r"[^\W\d_]\W*\s|[^\x00-\x7f]")
_CORRECTED = {
    *("corrected", "correction", "revised", "edited", "updated", "fixed", "final"),
    *("reviewed", "adjudicated", "override", "overridden"),
}


def words_of(column: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(column)]


def is_prose(cells: Iterable[str]) -> bool:
    """Whether any cell has words, as opposed to a number, a date or a code."""
    return any(map(_PROSE.search, cells))


def file_notes(rows: Sequence[Row], what: str) -> list[str]:
    """The encoding if it is not UTF-8, and the sheet if another could be meant."""
    layout, notes = rows[0].layout, []
    if layout.encoding:
        notes.append(f"The {what} was read as {layout.encoding}.")
    if layout.sheet:
        notes.append(f"The {what} has several tables. The sheet {shown(layout.sheet)} was read.")
    return notes


def choice_notes(
    rows: Sequence[Row], field: str, others: Iterable[str], what: str, advice: str
) -> list[str]:
    """A note if there are `others`, the columns that `field` could also have been read from."""
    if not (passed_over := name_some(map(shown, others))):
        return []
    return [f"{what} were read from {column_of(rows, field)}, not {passed_over}. {advice}"]


def refuse_corrections(rows: Sequence[Row], field: str, others: Iterable[str], advice: str) -> None:
    """Refuse a file in which one of the `others` is named as a correction of `field`'s column."""
    taken = rows[0].layout.columns.get(field, "")
    for name in others:
        if _CORRECTED & set(words_of(name)) - set(words_of(taken)):
            raise InputError(
                f"In {rows[0].path}, the column {shown(name)} may overrule "
                f"{column_of(rows, field)}. {advice}"
            )


def column_of(rows: Sequence[Row], field: str) -> str:
    """For a message. Labels that have no column were made from those of yes/no tasks."""
    names = (row.layout.columns[field] for row in rows if field in row.layout.columns)
    name = next(names, None)
    return "the tasks' columns" if name is None else f"the column {shown(name)}"


def other_text_columns(rows: Sequence[Row], field: str, names: Iterable[str]) -> list[str]:
    """Columns of other texts than `field`'s, whose name is or includes one of `names`."""
    keys = set(map(spelling_key, names))
    return [
        column
        for column, cells in other_texts(rows).items()
        if (spelling_key(column) in keys or (keys & set(words_of(column)) and is_prose(cells)))
        and any(cells)
        and any(row.others.get(column) != row.cells.get(field) for row in rows)
    ]


def label_column(rows: Sequence[Row], taxonomy: Taxonomy, other: str | None = None) -> LabelColumn:
    """Each row's labels, or those in an `other` column. None for a cell that holds none."""
    known: dict[str, frozenset[str] | None] = {}
    column = []
    for row in rows:
        cell = row.cells["labels"] if other is None else row.others.get(other)
        if (text := repr(cell)) not in known:
            known[text] = _labels_or_none(replace(row, cells={"labels": cell}), taxonomy)
        column.append(known[text])
    return column


def _labels_or_none(row: Row, taxonomy: Taxonomy) -> frozenset[str] | None:
    try:
        labels = read_labels(row, "labels", taxonomy)
    except InputError:
        return None
    return None if labels is None else frozenset(taxonomy.normalise(labels))


def other_label_columns(rows: Sequence[Row], taxonomy: Taxonomy) -> dict[str, LabelColumn]:
    """Columns of any name in which most filled cells are labels, and not the same labels."""
    taken, found = label_column(rows, taxonomy), {}
    for name, cells in other_texts(rows).items():
        filled = Lazy(rows.__getitem__, [place for place, cell in enumerate(cells) if cell])
        # A sample is enough, and spares parsing every post as a list of labels.
        sample = label_column(filled[:: len(filled) // 20 + 1], taxonomy, name)
        holds_labels = 2 * sample.count(None) <= len(sample) and any(sample)
        if holds_labels and (column := label_column(rows, taxonomy, name)) != taken:
            found[name] = column
    return found
