"""Joins the rows of a gold file to their examples."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from crisisbench.core.errors import InputError, name_some
from crisisbench.files.columns import column_of, words_of
from crisisbench.files.rows import IdIndex, Row, has_ids, id_key, other_texts, read_text, shown

_ADD_IDS = "Give both files an `id` column, or list their id columns under `columns.id`."


class Join(NamedTuple):
    # The position of each gold row's example.
    places: Sequence[int]
    # None where both files have an id column.
    note: str | None = None


def join_gold(
    rows: Sequence[Row],
    examples: Sequence[Row],
    ids: Sequence[str],
    same_texts: Sequence[bool | None],
) -> Join:
    """Match gold rows to examples by their ids, their texts or a column that the files share.

    `same_texts` says whether each row has the text of the example in its position, if any.
    """
    if has_ids(rows) and has_ids(examples):
        return Join(_by_id(rows, examples, ids))
    if len(rows) == len(examples) and all(same_texts):
        note = "Gold labels were joined by position, and each row's text agrees."
        return Join(range(len(examples)), note)
    if join := _by_shared_column(rows, examples, ids):
        return join
    if len(rows) != len(examples):
        raise InputError(
            f"{rows[0].path} has {len(rows):,} rows and no ids, so it cannot be matched to the "
            f"{len(examples):,} rows of {examples[0].path}. {_ADD_IDS}"
        )
    for row, example, same in zip(rows, examples, same_texts, strict=True):
        if same is False:
            raise row.error(
                f"its text differs from the text in {example.path}, {example.place}. Put both "
                "files in the same order, or give both an `id` column."
            )
    raise InputError(
        f"{rows[0].path} shares no ids or texts with {examples[0].path}, so nothing shows which "
        f"label belongs to which text. {_ADD_IDS}"
    )


def _by_id(rows: Sequence[Row], examples: Sequence[Row], ids: Sequence[str]) -> list[int]:
    index, places = IdIndex(ids), []
    texts = [hash(str(example.cells["text"])) for example in examples]
    known = set(texts)
    for row in rows:
        if (place := index.place_of(name := read_text(row, "id"))) is None:
            raise row.error(f"no example has the id {shown(name)}.")
        if (
            "text" in row.cells
            and (text := hash(str(row.cells["text"]))) in known
            and text != texts[place]
        ):
            raise row.error(f"it has the id {shown(name)}, but the text of another example.")
        places.append(place)
    return places


def _by_shared_column(
    rows: Sequence[Row], examples: Sequence[Row], ids: Sequence[str]
) -> Join | None:
    keys = {
        f"the column {shown(name)}": cells
        for name, cells in other_texts(examples).items()
        if _is_key(cells) and not _only_counts_rows(name, cells)
    }
    if has_ids(examples):
        keys = {column_of(examples, "id"): list(ids)} | keys
    if _is_key(texts := [str(row.cells["text"]).strip() for row in examples]):
        keys["the texts"] = texts
    columns = {
        f"the column {shown(name)}": cells
        for name, cells in other_texts(rows).items()
        # An example with several votes has its id on several rows.
        if (_is_key(cells) or _is_named_id(name)) and not _only_counts_rows(name, cells)
    }
    if has_ids(rows):
        columns = {column_of(rows, "id"): [read_text(row, "id") for row in rows]} | columns
    matches = _matching(columns, keys)
    if not matches and not has_ids(examples):
        own = {name: cells for name, cells in columns.items() if name == column_of(rows, "id")}
        numbered = _matching(own, {"the rows' numbers": list(ids)})
        # Ids that count from 0 are not these numbers, though nearly all of them match.
        matches = {name: places for name, places in numbered.items() if None not in places}
    if not matches:
        return None
    joins: dict[tuple[int | None, ...], str] = {}
    for description, places in matches.items():
        if None not in places:
            joins.setdefault(places, description)
    if len(joins) > 1:
        raise InputError(
            f"{rows[0].path} can be joined to the texts in several ways: "
            f"{name_some(joins.values())}. {_ADD_IDS}"
        )
    if not joins:
        description, places = next(iter(matches.items()))
        raise rows[places.index(None)].error(
            f"it matches no example. The other rows were joined by matching {description}. "
            f"{_ADD_IDS}"
        )
    [(places, description)] = joins.items()
    found = [place for place in places if place is not None]
    return Join(found, f"Gold labels were joined by matching {description}.")


def _matching(
    columns: Mapping[str, list[str]], keys: Mapping[str, list[str]]
) -> dict[str, tuple[int | None, ...]]:
    """Return the rows' positions for each pair of columns that share half of their values."""
    matches = {}
    for key, values in keys.items():
        index = IdIndex(values)
        for column, cells in columns.items():
            places = tuple(map(index.place_of, cells))
            if 2 * len(set(places) - {None}) >= min(len(cells), len(values)):
                matches[f"{column} to {key}"] = places
    return matches


def _is_key(cells: Sequence[str]) -> bool:
    return len(set(cells) - {""}) == len(cells)


def _is_named_id(column: str) -> bool:
    return "id" in words_of(column)


def _only_counts_rows(column: str, cells: Sequence[str]) -> bool:
    """Return whether a column is a saved index, which says no more than the position does."""
    numbers = list(map(id_key, cells))
    counts = (list(map(str, range(start, start + len(cells)))) for start in (0, 1))
    return not _is_named_id(column) and numbers in counts
