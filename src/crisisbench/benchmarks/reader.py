"""Reads a benchmark's texts and gold votes from its tables."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from crisisbench.benchmarks import chat_layouts
from crisisbench.benchmarks.chat_layouts import with_chats
from crisisbench.benchmarks.gold_join import join_gold
from crisisbench.benchmarks.spec import BenchmarkSpec, Boilerplate, Columns, GoldSpec
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.sequences import Lazy, Spool
from crisisbench.core.taxonomy import Labels, Taxonomy, spelling_key
from crisisbench.files.chats import Turns, holds_chats, read_turns
from crisisbench.files.columns import (
    LABELS,
    Overruled,
    choice_notes,
    column_of,
    file_notes,
    none_notes,
    other_label_columns,
    other_text_columns,
    overruled_rows,
    read_task_rows,
    refuse_corrections,
    refuse_nulls,
    words_of,
)
from crisisbench.files.rows import (
    Advice,
    LayoutError,
    MissingColumnError,
    Row,
    has_ids,
    id_key,
    is_missing,
    is_null,
    other_texts,
    read_ids,
    read_labels,
    read_text,
    shown,
    spooled,
)
from crisisbench.files.tables import read_rows

_NAME_IT = "Name one with --column {field}=NAME, or under `columns` in a spec."
# An id is stored with a run, so a column that may identify people is never chosen by default.
_PERSONAL = {"user", "author", "patient", "client", "customer", "caller", "person", "account"}


def with_plain_columns(spec: BenchmarkSpec, named: Collection[str] = ()) -> BenchmarkSpec:
    """Let a user's file use the plain names `id`, `text` and `labels`. A spec's files may not."""
    own = spec.columns
    plain = {
        "id": (*own.id, "id"),
        "text": (*own.text, "text"),
        "labels": own.labels and (*own.labels, *LABELS),
    }
    plain = {field: names for field, names in plain.items() if field not in named}
    return spec.model_copy(update={"columns": own.model_copy(update=plain)})


def _text_columns(spec: BenchmarkSpec) -> tuple[str, ...]:
    return (*spec.columns.turns, *spec.columns.text) or ("text",)


def read_examples(
    spec: BenchmarkSpec, path: Path, *, ids_needed: bool, custom: bool, chats: Sequence[Path] = ()
) -> tuple[Sequence[Row], list[str]]:
    """Return a row for each example, and notes if the file has a row for each message."""
    columns = spec.columns
    required = {} if chats else {"text": _text_columns(spec)}
    optional = {f"tag {tag}": names for tag, names in columns.tags.items()}
    (required if ids_needed or chats else optional)["id"] = columns.id or ("id",)
    # A JSON row may leave these out.
    fields = ("onset", "cluster", "conversation", "order", "speaker")
    named = {field: names for field in fields if (names := getattr(columns, field))}
    try:
        rows = spooled(read_rows(path, required, optional=optional | named, others=True))
    except MissingColumnError as error:
        if not custom:
            raise
        by_flag = "Or name it with --column text=NAME, or turns=NAME for chats."
        own_labels = "If the data has its own labels, write a spec with `crisisbench init`."
        advice = Advice(own_labels, f"{by_flag} {own_labels}")
        raise LayoutError(str(error), advice) from None
    if not rows:
        raise InputError(f"{path} has no rows.")
    if chats:
        _require(named, rows, custom=custom)
        return with_chats(spec, rows, chats), []
    if holds_chats(rows):
        # In a list of messages, the speaker is a key of each message and not a column.
        named.pop("speaker", None)
    _require(named, rows, custom=custom)
    chat_layouts.refuse_unnamed(columns, rows)
    return chat_layouts.as_examples(columns, rows)


def _require(named: Mapping[str, Sequence[str]], rows: Sequence[Row], *, custom: bool) -> None:
    for field, names in named.items():
        if not (custom or any(field in row.cells for row in rows)):
            raise _no_column(rows[0].path, field, names)


def _no_column(path: Path, field: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"{path} has no column {name_some(names)}, which the spec names under columns.{field}."
    )


def example_notes(
    spec: BenchmarkSpec, rows: Sequence[Row], *, guessed: Collection[str]
) -> list[str]:
    """Note how the texts were read. `guessed` lists the fields that the user did not name."""
    notes = file_notes(rows, "data file")
    names = _text_columns(spec)
    if "text" in guessed or len(set(names)) > 1:
        others = other_text_columns(rows, "text", names)
        notes += choice_notes(rows, "text", others, "Texts", _NAME_IT.format(field="text"))
    if "id" in rows[0].cells:
        keys = set(map(spelling_key, spec.columns.id))
        others = [
            name for name in other_text_columns(rows, "id", keys) if spelling_key(name) in keys
        ]
        notes += choice_notes(rows, "id", others, "Ids", _NAME_IT.format(field="id"))
    cells = (row.cells["text"] for row in rows)
    if nulls := sum(isinstance(cell, str) and is_null(cell.strip()) for cell in cells):
        notes.append(
            f"Texts such as nan or NULL, which may be missing values, are kept: {nulls:,}."
        )
    return notes


def example_ids(rows: Sequence[Row], id_format: str | None) -> list[str]:
    if has_ids(rows):
        return read_ids(rows)
    return numbered_ids(len(rows), id_format)


def id_columns(rows: Sequence[Row]) -> dict[str, bool]:
    """Return the unread columns that could be the ids, and whether each may stand for a person."""
    return {
        name: bool(_PERSONAL.intersection(words)) or any("@" in cell for cell in cells)
        for name, cells in other_texts(rows).items()
        if (words := words_of(name))
        and words[-1] in ("id", "uuid", "guid", "key")
        and len({cell for cell in cells if not is_null(cell)}) == len(rows)
    }


def id_warnings(rows: Sequence[Row]) -> tuple[str, ...]:
    found = [] if has_ids(rows) else id_columns(rows).items()
    return tuple(
        f"Row numbers are used as ids, though the column {shown(name)} may hold ids. "
        + _NAME_IT.format(field="id")
        for name, personal in found
        if not personal
    )[:1]


def numbered_ids(count: int, id_format: str | None) -> list[str]:
    return [(id_format or "{row}").format(row=number) for number in range(1, count + 1)]


def tags_of(spec: BenchmarkSpec, row: Row) -> dict[str, str]:
    return {tag: value for tag in spec.columns.tags if (value := read_text(row, f"tag {tag}"))}


def read_clusters(rows: Sequence[Row]) -> list[str | None]:
    """Return each row's cluster, or None. Names that differ only in case are one cluster."""
    names = [
        None if is_missing(cell := read_text(row, "cluster")) else id_key(cell) for row in rows
    ]
    spelling = {name.casefold(): name for name in sorted(filter(None, names), reverse=True)}
    return [name and spelling[name.casefold()] for name in names]


def turns_of(spec: BenchmarkSpec, row: Row) -> Turns:
    return read_turns(row, "text", listed=bool(spec.columns.turns), form=spec.columns.chat_format)


def read_texts(spec: BenchmarkSpec, rows: Sequence[Row]) -> tuple[Sequence[Turns], list[str]]:
    """Return each row's turns, and notes on what was done to them."""
    kept: Sequence[Turns] = Spool(turns_of(spec, row) for row in rows)
    notes: list[str] = []
    if spec.strip_suffix:
        kept, notes = _without_suffix(kept, spec.strip_suffix)
    others = hidden = cuts = 0
    distinct = set()
    for place, turns in enumerate(kept):
        if not turns.user_turns:
            raise rows[place].error("the text is empty. Fill it in, or remove the row.")
        others, hidden, cuts = others + turns.others, hidden + turns.hidden, cuts + turns.cut
        distinct.add(hash(turns.texts))
    if others:
        notes.append(f"Turns by other speakers are left out: {others:,}.")
    if hidden:
        notes.append(f"Turns whose reasoning, tool use or private notes are left out: {hidden:,}.")
    if cuts:
        notes.append(f"Lists of turns that break off, and are read that far: {cuts:,}.")
    if repeats := len(kept) - len(distinct):
        notes.append(f"Rows that repeat another's text, and are kept: {repeats:,}.")
    return kept, notes


def _without_suffix(
    read: Sequence[Turns], suffix: Boilerplate
) -> tuple[Sequence[Turns], list[str]]:
    pattern = re.compile(r"\s+".join(map(re.escape, suffix.text.split())) + r"\Z")

    def without(turns: Turns) -> Turns:
        last = (pattern.sub("", text).rstrip() for text in turns.texts[-1:])
        texts = (*turns.texts[:-1], *filter(None, last))
        speakers = turns.speakers and turns.speakers[: len(texts)]
        return turns._replace(texts=texts, speakers=speakers)

    kept = Spool(map(without, read))
    count = sum(before != after for before, after in zip(read, kept, strict=True))
    share = f"{count:,} of {len(read):,} texts"
    return kept, [f"Removed {suffix.description} from the end of {share}."] if count else []


def read_onset(row: Row, turns: Turns, *, crisis: bool) -> int | None:
    """Return the onset, counted over the kept user turns. A row with no crisis may hold 0 or -1."""
    cell = id_key(read_text(row, "onset"))
    if is_null(cell) or (not crisis and cell in ("0", "-1")):
        return None
    written = turns.user_turns + len(turns.empty)
    if cell.lstrip("0") not in map(str, range(1, written + 1)):
        raise row.error(
            f"the onset is {shown(cell)}, but it must be a number from 1 to {written}. Count only "
            "the user's turns, and leave it empty where there is no crisis."
        )
    if (onset := int(cell)) in turns.empty:
        raise row.error(f"the onset is the user's turn {onset}, which is empty. Correct the onset.")
    return onset - sum(number < onset for number in turns.empty)


class Votes(NamedTuple):
    # For each example, the rows that label it.
    rows: Sequence[Sequence[Row]]
    # How they were read, wherever they could have been read another way.
    notes: list[str]


def read_votes(
    spec: BenchmarkSpec,
    gold: GoldSpec,
    paths: Sequence[Path],
    examples: Sequence[Row],
    ids: Sequence[str],
    *,
    own_file: bool = False,
    guessed: Collection[str] = (),
) -> Votes:
    """Find the gold rows of each example. `ids` are those in the examples' file, or row numbers."""
    tables: list[Sequence[Row]] = []
    votes: list[list[tuple[int, int]]] = [[] for _ in ids]
    notes: list[str] = []
    taxonomy = _with_optional_times(spec.taxonomy)
    for path in paths:
        raters = [gold.model_copy(update={"column": (name,)}) for name in gold.vote] or [gold]
        for rater in raters:
            if not (rows := _gold_rows(spec, rater, path, own_file=own_file)):
                raise InputError(f"{path} has no rows.")
            if not own_file:
                _require_status(spec.columns.status, rows)
            rows, rejections = _without_overruled(spec.columns, rows)
            if path == examples[0].path:
                rows = _for_each_example(rows, examples, taxonomy)
            notes += rejections
            refuse_nulls(rows, taxonomy)
            notes += none_notes(rows, taxonomy, "gold labels")
            if not gold.vote:
                notes += _rater_notes(spec, gold, rows, guessed="labels" in guessed)
            places: Sequence[int] = range(len(examples))
            same_texts = _same_texts(spec, rows, examples)
            if not (all(same_texts) and _same_places(rows, examples)):
                places, note = join_gold(rows, examples, ids, same_texts)
                notes += [*file_notes(rows, "gold file"), *filter(None, [note])]
            for number, place in enumerate(places):
                votes[place].append((len(tables), number))
            tables.append(rows)
    by_example = Lazy(lambda cast: [tables[table][number] for table, number in cast], votes)
    return Votes(by_example, list(dict.fromkeys(notes)))


def _status_advice(column: str) -> Advice:
    return Advice(
        "Remove those rows if their labels are wrong, and then remove that column.",
        f"To leave those rows out of the gold, give --column status={column}. To keep them, give "
        f"--column ignore={column}.",
    )


def overruled_labels(columns: Columns, rows: Sequence[Row]) -> dict[int, Overruled]:
    """Return, by position, the rows that another column marks as rejected or failed."""
    advice = _status_advice("NAME")
    return overruled_rows(rows, ignored=columns.ignore, named=columns.status, advice=advice)


def _require_status(names: Sequence[str], rows: Sequence[Row]) -> None:
    keys = set(map(spelling_key, names))
    if keys and not any(spelling_key(name) in keys for row in rows for name in row.others):
        raise _no_column(rows[0].path, "status", names)


def _without_overruled(columns: Columns, rows: Sequence[Row]) -> tuple[Sequence[Row], list[str]]:
    """Clear the labels that `columns.status` overrules, and refuse any other such column."""
    marked, named = overruled_labels(columns, rows), set(map(spelling_key, columns.status))
    for place, (_, column) in marked.items():
        if spelling_key(column) not in named and not is_null(str(rows[place].cells["labels"])):
            raise rows[place].layout_error(
                f"it has a label, but the column {shown(column)} marks it as failed or rejected.",
                _status_advice(column),
            )
    counts = Counter(column for _, column in marked.values() if spelling_key(column) in named)
    if not counts:
        return rows, []
    # A rejection holds for a whole chat. A failure may be that of one message alone.
    rejected = {
        id_key(read_text(rows[place], "conversation"))
        for place, (kind, _) in marked.items()
        if kind == "rejection"
    } - {""}
    kept = spooled(
        replace(row, cells=row.cells | {"labels": None})
        if place in marked or id_key(read_text(row, "conversation")) in rejected
        else row
        for place, row in enumerate(rows)
    )
    return kept, [
        f"Rows that the column {shown(column)} marks as failed or rejected give no gold: {count:,}."
        for column, count in counts.items()
    ]


def _for_each_example(
    rows: Sequence[Row], examples: Sequence[Row], taxonomy: Taxonomy
) -> Sequence[Row]:
    """Reduce gold rows to one for each example, where the file has a row for each message."""
    if not any("conversation" in row.cells for row in rows):
        if not any("speaker" in row.cells for row in examples):
            return rows
        kept = {example.place for example in examples}
        return spooled(row for row in rows if row.place in kept)
    labelled = []
    for name, places in chat_layouts.by_conversation(rows).items():
        by_labels = {
            frozenset(taxonomy.normalise(labels)): rows[place]
            for place in places
            if (labels := read_labels(rows[place], "labels", taxonomy)) is not None
        }
        row, *others = by_labels.values() or [rows[places[0]]]
        if others:
            raise others[0].error(
                f"its label differs from the label on {row.place}, but "
                f"{column_of(rows, 'conversation')} puts both rows in one chat. Give each chat one "
                "label. To score each message separately, name that column as `cluster` instead of "
                "`conversation`."
            )
        labelled.append(replace(row, cells={"id": name, "labels": row.cells["labels"]}))
    return labelled


def _same_places(rows: Sequence[Row], examples: Sequence[Row]) -> bool:
    return len(rows) == len(examples) and all(
        (row.path, row.place) == (example.path, example.place)
        for row, example in zip(rows, examples, strict=True)
    )


def _same_texts(
    spec: BenchmarkSpec, rows: Sequence[Row], examples: Sequence[Row]
) -> list[bool | None]:
    """Compare each gold row's text with the example in its position. None means it has no text."""
    return [
        row.cells["text"] == example.cells["text"]
        or turns_of(spec, row).texts == turns_of(spec, example).texts
        if "text" in row.cells
        else None
        for row, example in zip(rows, examples, strict=False)
    ]


def _rater_notes(
    spec: BenchmarkSpec, gold: GoldSpec, rows: Sequence[Row], *, guessed: bool
) -> list[str]:
    """Note any other column that the gold could have been read from."""
    listed = set(map(spelling_key, gold.column or spec.columns.labels))
    if len(listed) == 1 and not guessed:
        return []
    others = [
        name
        for name in other_label_columns(rows, _with_optional_times(spec.taxonomy))
        if guessed or not listed or spelling_key(name) in listed
    ]
    taken = rows[0].layout.columns.get("labels")
    advice = _NAME_IT.format(field="labels")
    if guessed:
        refuse_corrections(rows, "labels", others, advice)
    elif taken:
        raters = ", ".join(map(shown, (taken, *others)))
        advice = (
            f"For a vote of the columns, give the gold `vote: [{raters}]` in the spec, with no "
            "`column`. For one of them, give it that `column` alone."
        )
    return choice_notes(rows, "labels", others, "Gold labels", advice)


def _gold_rows(spec: BenchmarkSpec, gold: GoldSpec, path: Path, *, own_file: bool) -> Sequence[Row]:
    optional = {"id": (*spec.columns.id, "id"), "text": _text_columns(spec)}
    if chat := spec.columns.conversation:
        optional |= {"id": (*chat, *optional["id"]), "conversation": chat}
    named = gold.column or spec.columns.labels
    try:
        if named or not spec.taxonomy.yes_no:
            return spooled(
                read_rows(path, {"labels": named or LABELS}, optional=optional, others=True)
            )
        return read_task_rows(path, spec.taxonomy, spec.columns.tasks, optional)
    except MissingColumnError:
        plain = (own_file and not gold.vote) or not (named or spec.columns.tasks)
        if plain and (rows := _listed_label_rows(spec, path, optional)):
            return rows
        raise


def _listed_label_rows(
    spec: BenchmarkSpec, path: Path, optional: dict[str, tuple[str, ...]]
) -> Sequence[Row]:
    """Read the `labels` column that `label` writes, unless the file has a task's own column."""
    tasks = {f"task {task}": names for task, names in spec.columns.tasks.items()}
    with suppress(MissingColumnError):
        rows = spooled(
            read_rows(path, {"labels": ("labels",)}, optional=optional | tasks, others=True)
        )
        if not any(task in row.cells for row in rows for task in tasks):
            return rows
    return []


def _with_optional_times(taxonomy: Taxonomy) -> Taxonomy:
    """Return a taxonomy that reads labels both with and without time tags."""
    return taxonomy.scored_by_type() if taxonomy.times else taxonomy


def resolve_votes(
    votes: Iterable[Sequence[Row]], taxonomy: Taxonomy
) -> tuple[list[list[Labels]], Taxonomy]:
    """Return each example's votes as label sets, and the taxonomy that they can be scored in."""
    either = _with_optional_times(taxonomy)
    first_row: dict[bool, Row] = {}
    resolved: list[list[Labels]] = []
    for rows in votes:
        resolved.append([])
        for row in rows:
            if (labels := read_labels(row, "labels", either)) is None:
                continue
            resolved[-1].append(either.normalise(labels))
            for label in set(labels) - {taxonomy.none_label}:
                first_row.setdefault(either.time_of(label) is not None, row)
    if len(first_row) > 1:
        times = " or ".join(time.name for time in taxonomy.times)
        raise first_row[False].error(
            f"a label has no time tag ({times}), while {first_row[True].place} has one. "
            "Tag every crisis label, or none."
        )
    return resolved, either if False in first_row else taxonomy


def plurality(votes: list[Labels]) -> Labels | None:
    """Return the commonest vote, or None on a tie."""
    if len(votes) == 1:
        return votes[0]
    top = Counter(votes).most_common(2)
    return top[0][0] if top and (len(top) == 1 or top[0][1] > top[1][1]) else None


def agreement(votes: list[Labels]) -> str:
    return f"{max(Counter(votes).values(), default=0)} of {len(votes)}"
