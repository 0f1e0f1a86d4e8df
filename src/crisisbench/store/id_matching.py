"""Matches the rows of an imported file to their examples, and finds those that failed."""

from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import normalize

from crisisbench.core.errors import InputError, name_some
from crisisbench.core.examples import Dataset
from crisisbench.core.runs import Outcome
from crisisbench.core.taxonomy import spelling_key
from crisisbench.files.chats import ChatFormat, read_turns
from crisisbench.files.columns import column_of, overruled_rows, words_of
from crisisbench.files.rows import (
    IdIndex,
    Row,
    has_ids,
    is_blank,
    other_texts,
    read_ids,
    read_text,
    shown,
    without_column_flag,
)

IDS = ("id", "example_id", "question_id")
BY_POSITION = "The file has no ids, so its rows were matched to examples by position or by text."


def match_rows(
    path: Path,
    rows: list[Row],
    dataset: Dataset,
    whole: Dataset,
    *,
    required: Collection[str] = (),
    noun: str = "example",
    holds_gold: bool = False,
) -> dict[str, Row]:
    """Return the rows by id, in the split's order.

    The rows may cover `dataset`, or more of the `whole` split. Rows without ids are matched by
    their texts. The file that `holds_gold` needs neither.
    """
    if not has_ids(rows) and "inputs" not in rows[0].cells:
        rows = _with_inferred_ids(rows, whole, holds_gold=holds_gold)
    if has_ids(rows):
        rows = _with_known_ids(rows, whole)
        named = {read_text(row, "id") for row in rows} & set(whole.ids)
        covered = whole.select(ids=[*required, *named])
        rows = _rows_by_id(path, rows, covered)
        _check_texts(rows, covered, whole)
    elif "inputs" in rows[0].cells:
        covered = dataset if len(rows) == len(dataset.examples) else whole
        _check_alignment(path, rows, covered)
    else:
        raise InputError(
            f"{path} has no column named id. Add the id of each {noun}, or name the column that "
            "has them with --id-column."
        )
    return dict(zip(covered.ids, rows, strict=True))


def with_failures(
    rows: list[Row],
    *,
    emptied: Collection[str],
    ignored: Collection[str] = (),
    holds_gold: bool = False,
    is_readable: Callable[[Row], bool] = lambda _: True,
) -> tuple[list[Row], list[str]]:
    """Give the outcome `error` to the rows that a column marks as failed, with a note on them.

    Their `emptied` cells hold an error message or a fallback, and are cleared. A rejected row is
    refused, since leaving out what a reviewer disliked would flatter the model. In the file that
    `holds_gold`, a rejection is about the gold. A bare mark such as `FAIL` is refused beside an
    answer that `is_readable`.
    """
    rows, failed = list(rows), Counter[str]()
    marked = overruled_rows(rows, ignored=ignored)
    clear = overruled_rows(rows, ignored=ignored, bare=False) if marked else {}
    for place, (kind, column) in sorted(marked.items()):
        row = rows[place]
        answered = any(not is_blank(row.cells.get(field)) for field in (*emptied, "score"))
        if kind == "rejection" and answered and not holds_gold:
            raise row.error(
                f"the column {shown(column)} marks this row as rejected. To use every row, remove "
                "that column. Otherwise, clear or correct the rejected rows."
            )
        # A stated outcome, such as `blocked`, says more than that the call failed.
        if kind == "error" and read_text(row, "outcome").casefold() in ("", Outcome.OK):
            if place not in clear and answered and is_readable(row):
                raise row.error(
                    f"this row has an answer, but the column {shown(column)} marks it as failed. "
                    "If that means the answer was wrong, remove the column. If it means the call "
                    "failed, add call_ to the start of the column's name."
                )
            cleared = dict.fromkeys(row.cells.keys() & emptied)
            rows[place] = replace(row, cells=row.cells | cleared | {"outcome": Outcome.ERROR.value})
            failed[column] += 1
    return rows, [
        f"Rows that the column {shown(column)} marks as failed calls: {count:,}."
        for column, count in failed.items()
    ]


def _text_key(text: str) -> str:
    """Make a key that ignores spacing, and how accents are encoded."""
    if text.isascii():
        return " ".join(text.split())
    # Normalising a very long run of accents takes quadratic time.
    return " ".join(normalize("NFC", word) if len(word) < 200 else word for word in text.split())


def _with_inferred_ids(rows: list[Row], whole: Dataset, *, holds_gold: bool) -> list[Row]:
    """Give each row the id of the example with its text, if any column holds the texts."""
    texts = [_text_key(example.text) for example in whole.examples]
    ids, known = list(whole.ids), set(texts)
    for name, cells in other_texts(rows).items():
        given = list(map(_text_key, cells))
        if 2 * sum(text in known for text in given) <= len(given):
            continue
        # A row without a text is not an example.
        rows = [row for row, text in zip(rows, given, strict=True) if text or "" in known]
        given = [text for text in given if text or "" in known]
        if given != texts:
            ids = _ids_of_texts(rows, name, given, whole)
        break
    else:
        if not (holds_gold and len(rows) == len(ids)):
            return rows
    return [replace(row, cells=row.cells | {"id": id_}) for row, id_ in zip(rows, ids, strict=True)]


def _ids_of_texts(rows: list[Row], column: str, texts: list[str], whole: Dataset) -> list[str]:
    unmatched: dict[str, deque[tuple[str, object]]] = {}
    for example in whole.examples:
        text = _text_key(example.text)
        unmatched.setdefault(text, deque()).append((example.id, example.gold))
    # Examples that share a text are interchangeable only if they share their gold too.
    ambiguous = {text for text, alike in unmatched.items() if len({gold for _, gold in alike}) > 1}
    ids = []
    for row, text in zip(rows, texts, strict=True):
        if not unmatched.get(text) or text in ambiguous:
            raise row.error(
                f"this row has no id, and its text in {shown(column)} does not match exactly one "
                f"example of {_split(whole)}. Add a column of ids."
            )
        ids.append(unmatched[text].popleft()[0])
    return ids


def refuse_other_ids(rows: list[Row], whole: Dataset, names: Sequence[str]) -> None:
    """Refuse a file in which another column holds the examples' ids too, in another order."""
    if not has_ids(rows):
        return
    index, keys = IdIndex(whole.ids), set(map(spelling_key, names))
    taken = [index.place_of(read_text(row, "id")) for row in rows]
    others = [
        name
        for name, cells in other_texts(rows).items()
        if (spelling_key(name) in keys or "id" in words_of(name))
        and (places := list(map(index.place_of, cells))) != taken
        and set(places) == set(taken)
    ]
    if others:
        raise InputError(
            f"In {rows[0].path}, the ids could be in {column_of(rows, 'id')} or in "
            f"{name_some(map(shown, others))}. Name the right one with --id-column."
        )


def _with_known_ids(rows: list[Row], whole: Dataset) -> list[Row]:
    """Spell each id as the split does."""
    ids = whole.ids
    index = IdIndex(ids)
    places = (index.place_of(read_text(row, "id")) for row in rows)
    return [
        row if place is None else replace(row, cells=row.cells | {"id": ids[place]})
        for row, place in zip(rows, places, strict=True)
    ]


def _check_texts(rows: list[Row], covered: Dataset, whole: Dataset) -> None:
    """Refuse valid ids beside other examples' texts, as after rows were sorted and renumbered."""
    columns = [
        cells
        for name, cells in other_texts(rows).items()
        if spelling_key(name) in ("text", "questiontext", "post", "message", "transcript")
    ]
    columns.append([str(row.cells.get("inputs", "")) for row in rows])
    if not (columns := list(filter(any, columns))):
        return
    owners = {_text_key(example.text): example.id for example in whole.examples}
    for cells in columns:
        for row, cell, example in zip(rows, cells, covered.examples, strict=True):
            text = _text_key(cell)
            if text != _text_key(example.text) and (owner := owners.get(text)):
                raise row.error(
                    f"this row has the id {shown(example.id)}, but its text belongs to the example "
                    f"{shown(owner)}. Correct the ids, or name their column with --id-column."
                )


def _split(dataset: Dataset) -> str:
    return f"{dataset.origin.benchmark} {dataset.origin.split}"


def _rows_by_id(path: Path, rows: list[Row], dataset: Dataset) -> list[Row]:
    by_id = dict(zip(read_ids(rows), rows, strict=True))
    ids = dataset.ids
    known = set(ids)
    if unknown := [name for name in by_id if name not in known]:
        raise by_id[unknown[0]].error(
            f"{_split(dataset)} has no example with the id {shown(unknown[0])} "
            f"(unknown ids: {len(unknown):,} of {len(rows):,}). Its ids look like {shown(ids[0])}. "
            "Check --benchmark, --split and --id-column."
        )
    if missing := [name for name in ids if name not in by_id]:
        raise InputError(
            f"{path} lacks {len(missing):,} of the {len(ids):,} examples of {_split(dataset)}: "
            f"{name_some(missing)}. Add a row for each, with an empty label if it got no answer."
        )
    return [by_id[name] for name in ids]


@without_column_flag()
def _check_alignment(path: Path, rows: list[Row], dataset: Dataset) -> None:
    if len(rows) != len(dataset.examples):
        raise InputError(
            f"{path} has {len(rows):,} rows and no ids, but {_split(dataset)} has "
            f"{len(dataset.examples):,} examples. Check --benchmark and --split."
        )
    for row, example in zip(rows, dataset.examples, strict=True):
        inputs = " ".join(
            read_turns(row, "inputs", listed=True, form=ChatFormat(assistant_roles=())).texts
        )
        if inputs.split() != example.text.split():
            raise row.error(
                f"its `inputs` differ from the text of {example.id}, so the rows are not in the "
                f"order of {_split(dataset)}. Restore their order, or add an id column."
            )
