"""Matching the rows of an imported file to their examples."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from crisisbench.core.errors import InputError, name_some
from crisisbench.core.examples import Dataset
from crisisbench.core.taxonomy import spelling_key
from crisisbench.files.cells import (
    IdIndex,
    has_ids,
    other_texts,
    read_ids,
    read_text,
    shown,
)
from crisisbench.files.chats import ChatFormat, read_turns
from crisisbench.files.choices import choice_notes, words_of
from crisisbench.files.rows import Row

IDS = ("id", "example_id", "question_id")
BY_POSITION = "Rows were matched to examples by position, and each row's `inputs` agrees."


def match_rows(
    path: Path,
    rows: list[Row],
    dataset: Dataset,
    whole: Dataset,
    *,
    required: Collection[str] = (),
    noun: str = "example",
) -> dict[str, Row]:
    """By id, in the split's order. The rows may cover `dataset`, or more of the `whole` split.

    Without ids, they line up by position and their `inputs` must agree.
    """
    if has_ids(rows):
        rows = _with_known_ids(rows, whole)
        named = {read_text(row, "id") for row in rows} & {example.id for example in whole.examples}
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
    return {example.id: row for example, row in zip(covered.examples, rows, strict=True)}


def id_notes(rows: list[Row], whole: Dataset, names: Sequence[str]) -> list[str]:
    """A note if another column holds the examples' ids too, in another order."""
    if not has_ids(rows):
        return []
    index, keys = IdIndex([example.id for example in whole.examples]), set(map(spelling_key, names))
    taken = [index.place_of(read_text(row, "id")) for row in rows]
    others = [
        name
        for name, cells in other_texts(rows).items()
        if (spelling_key(name) in keys or "id" in words_of(name))
        and (places := list(map(index.place_of, cells))) != taken
        and set(places) == set(taken)
    ]
    return choice_notes(rows, "id", others, "Ids", "Name the right one with --id-column.")


def _with_known_ids(rows: list[Row], whole: Dataset) -> list[Row]:
    """Each id as the split spells it."""
    ids = [example.id for example in whole.examples]
    index = IdIndex(ids)
    places = (index.place_of(read_text(row, "id")) for row in rows)
    return [
        row if place is None else replace(row, cells=row.cells | {"id": ids[place]})
        for row, place in zip(rows, places, strict=True)
    ]


def _check_texts(rows: list[Row], covered: Dataset, whole: Dataset) -> None:
    """Rows that were sorted and then numbered have valid ids, beside other examples' texts."""
    owners = {" ".join(example.text.split()): example.id for example in whole.examples}
    columns = [
        cells
        for name, cells in other_texts(rows).items()
        if spelling_key(name) in ("text", "questiontext", "post", "message", "transcript")
    ]
    columns.append([str(row.cells.get("inputs", "")) for row in rows])
    for cells in columns:
        for row, cell, example in zip(rows, cells, covered.examples, strict=True):
            words = cell.split()
            if words != example.text.split() and (owner := owners.get(" ".join(words))):
                raise row.error(
                    f"it has the id {shown(example.id)}, but the text of {shown(owner)}. "
                    "Correct the ids, or name their column with --id-column."
                )


def _split(dataset: Dataset) -> str:
    return f"{dataset.origin.benchmark} {dataset.origin.split}"


def _rows_by_id(path: Path, rows: list[Row], dataset: Dataset) -> list[Row]:
    by_id = dict(zip(read_ids(rows), rows, strict=True))
    ids = [example.id for example in dataset.examples]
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
                f"its inputs are not the text of {example.id}, so the rows do not line up with "
                f"{_split(dataset)}. Restore their order, or add an id column."
            )
