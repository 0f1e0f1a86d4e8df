"""Works out what a table's columns mean, and notes or refuses whatever is ambiguous.

It covers rival columns, columns that mark a row as failed or rejected, and columns of labels.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from crisisbench.core.errors import InputError, name_some
from crisisbench.core.sequences import Lazy
from crisisbench.core.taxonomy import Taxonomy, spelling_key
from crisisbench.files.rows import (
    Advice,
    LayoutError,
    Row,
    id_key,
    is_null,
    other_texts,
    read_labels,
    read_text,
    shown,
    spooled,
)
from crisisbench.files.tables import read_rows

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
    """Return whether any cell has words, as opposed to a number, a date or a code."""
    return any(map(_PROSE.search, cells))


def file_notes(rows: Sequence[Row], what: str) -> list[str]:
    """Note the encoding if it is not UTF-8, and the sheet if another could be meant."""
    layout, notes = rows[0].layout, []
    if layout.encoding:
        notes.append(f"The {what} was read as {layout.encoding}.")
    if layout.sheet:
        notes.append(f"The {what} has several tables. The sheet {shown(layout.sheet)} was read.")
    return notes


def choice_notes(
    rows: Sequence[Row], field: str, others: Iterable[str], what: str, advice: str
) -> list[str]:
    """Note that `field` could also have been read from the `others`, if there are any."""
    if not (passed_over := name_some(map(shown, others))):
        return []
    return [f"{what} were read from {column_of(rows, field)}, not {passed_over}. {advice}"]


def refuse_corrections(rows: Sequence[Row], field: str, others: Iterable[str], advice: str) -> None:
    """Refuse a file in which one of the `others` is named as a correction of `field`'s column."""
    taken = rows[0].layout.columns.get(field, "")
    for name in others:
        if _CORRECTED & set(words_of(name)) - set(words_of(taken)):
            raise InputError(
                f"In {rows[0].path}, the column {shown(name)} may hold corrections to "
                f"{column_of(rows, field)}. {advice}"
            )


def column_of(rows: Sequence[Row], field: str) -> str:
    """Name a field's column for a message. Labels with no column came from the yes/no tasks."""
    names = (row.layout.columns[field] for row in rows if field in row.layout.columns)
    name = next(names, None)
    return "the tasks' columns" if name is None else f"the column {shown(name)}"


def other_text_columns(rows: Sequence[Row], field: str, names: Iterable[str]) -> list[str]:
    """Find other columns of text whose name is or includes one of `names`."""
    keys = set(map(spelling_key, names))
    return [
        column
        for column, cells in other_texts(rows).items()
        if (spelling_key(column) in keys or (keys & set(words_of(column)) and is_prose(cells)))
        and any(cells)
        and any(row.others.get(column) != row.cells.get(field) for row in rows)
    ]


def label_column(rows: Sequence[Row], taxonomy: Taxonomy, other: str | None = None) -> LabelColumn:
    """Return each row's labels, from its own column or an `other`. None marks a cell with none."""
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
    """Find other columns that mostly hold labels, and differ from the one that was read."""
    taken, found = label_column(rows, taxonomy), {}
    for name, cells in other_texts(rows).items():
        filled = Lazy(rows.__getitem__, [place for place, cell in enumerate(cells) if cell])
        # A sample is enough, and spares parsing every post as a list of labels.
        sample = label_column(filled[:: len(filled) // 20 + 1], taxonomy, name)
        holds_labels = 2 * sample.count(None) <= len(sample) and any(sample)
        if holds_labels and (column := label_column(rows, taxonomy, name)) != taken:
            found[name] = column
    return found


Kind = Literal["error", "rejection"]


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()))


# The words that name a column, as in `api_error`, `was_cancelled` or `review_status`.
_ERROR = _any_of("err errors? exceptions? traceback failed failures? timeout timedout")
_REJECTED = _any_of(
    "reject(ed)? skip(ped)? exclude[d]? ignored? discard(ed)? cancell?ed invalid mislabell?ed"
)
_SUCCEEDED = _any_of("ok success(ful)? succeeded")
_ACCEPTED = _any_of("accept(ed)? approved keep include[d]? valid usable")
# Alone, these may be about a prediction or an account. They count only as in `label_correct`.
_CONFIRMED = _any_of("correct verified confirmed validated")
_STATUS = _any_of("status state answer decision review(ed)? result outcome finish stop qa qc")
# The other words of such a name. `error_rate` and `rejected_response` mean something else.
_QUALIFIER = _any_of(
    "is was has had api http call request response model llm run job task parse parsing row label "
    "annotation annotator reviewer review by message msg text code type reason details? info "
    "generation inference prediction provider server status last responses"
)
# What the cells of a status column hold.
_FAILURE = _any_of(
    r"\w*error\w* \w*exception fail(ed|ure)?\w* timeout timedout expired ratelimit\w* [45]\d\d"
)
_REJECTION = _any_of(
    r"reject(ed\w*)? ignored? skip(ped\w*)? discard(ed\w*)? exclude(d\w*)? cancell?ed "
    "declined invalid incorrect wrong disagree drop(ped)? not(accepted|approved|valid|correct)"
)
# These are also said of an account, a policy or a patient.
_EVERYDAY = _any_of("cancell?ed expired declined drop(ped)?")
_APPROVAL = _any_of(
    r"accept(ed)? approved? ok success(ful)? succeeded completed? done valid keep agree 2\d\d"
)
# These say how a prediction compares with the gold, and not that its call failed.
_MISTAKE = _any_of("[ft][pn] (false|true)(positive|negative|alarm) miss(ed)? correct")
_SENTENCE = re.compile(r"\S++\s++\S++(?:(?<=[.?!])|\s++\S++(?:(?<=[.?!])|\s))")
_RENAME_IT = Advice(
    "If so, write error in those rows, in a column named status. If not, remove the column."
)
_ANYTHING = re.compile(".+")
_TRUE = _any_of("true t yes y 1 x")
_FALSE = _any_of("false f no n 0")
# Such a mark may be a verdict on the answer, unless its column is named for the call.
_BARE_MARK = _any_of(f"fail(s|ed|ure)? {_TRUE.pattern} {_FALSE.pattern}")
_CALL = _any_of(
    "api http call request job provider server parse parsing generation inference finish stop "
    "exceptions? traceback timeout timedout"
)
# Beside a word for the call, these say whether it worked.
_ENDED = _any_of("status state result outcome completed? finished done")


class Overruled(NamedTuple):
    kind: Kind
    column: str


def overruled_rows(
    rows: Sequence[Row],
    *,
    ignored: Collection[str] = (),
    named: Collection[str] = (),
    bare: bool = True,
    advice: Advice = _RENAME_IT,
) -> dict[int, Overruled]:
    """Find the rows that another column marks as failed or rejected, by their place in `rows`.

    The rows must have been read with `others=True`. A column whose cells look like such marks,
    but whose name does not say so, is refused with the `advice`, unless the user `named` it as
    such a column. The `ignored` columns are not looked at. Without `bare`, nor are marks such as
    `FAIL`, which do not say whether the call failed or the answer was wrong.
    """
    found: dict[int, Overruled] = {}
    skipped, statuses = set(map(spelling_key, ignored)), set(map(spelling_key, named))
    for column, cells in other_texts(rows).items():
        if spelling_key(column) in skipped:
            continue
        kinds = _marks(column, set(cells), rows[0], advice, named=spelling_key(column) in statuses)
        if not (bare or any(map(_CALL.fullmatch, words_of(column)))):
            kinds = {
                cell: kind
                for cell, kind in kinds.items()
                if not _BARE_MARK.fullmatch(spelling_key(id_key(cell[:60])))
            }
        for place, cell in enumerate(cells):
            if kind := kinds.get(cell):
                found.setdefault(place, Overruled(kind, column))
    return found


def _marks(
    column: str, cells: set[str], first: Row, advice: Advice, *, named: bool
) -> dict[str, Kind]:
    """Return the cell values in this column that mark their row as failed or rejected."""
    # The start of a cell is enough, and most columns of long texts are posts.
    keys = {cell: spelling_key(id_key(cell[:60])) for cell in cells if not is_null(cell)}
    words = words_of(column)
    is_named = partial(_is_named, words)

    def holding(pattern: re.Pattern[str], kind: Kind) -> dict[str, Kind]:
        return {cell: kind for cell, key in keys.items() if pattern.fullmatch(key)}

    rejected = holding(_REJECTION, "rejection")
    if is_named(_ERROR):
        return {
            cell: "error"
            for cell, key in keys.items()
            if key not in ("", "none", "noerror")
            and not any(pattern.fullmatch(key) for pattern in (_FALSE, _APPROVAL, _MISTAKE))
        }
    if is_named(_REJECTED):
        return holding(_ANYTHING if "reason" in words else _TRUE, "rejection") | rejected
    if is_named(_SUCCEEDED):
        return holding(_FALSE, "error")
    if is_named(_ACCEPTED) or (is_named(_CONFIRMED) and {"label", "annotation"} & set(words)):
        return holding(_FALSE, "rejection") | rejected
    marks, falses = holding(_FAILURE, "error") | rejected, holding(_FALSE, "error")
    of_the_call = any(map(_CALL.fullmatch, words))
    of_ending = is_named(_ENDED) and (of_the_call or "status" in words)
    # A false `status` may be a verdict, and an exit status of 0 means success.
    if falses and of_ending and of_the_call and "0" not in keys.values():
        return marks | falses
    if not (falses and (named or of_ending)) and (is_named(_STATUS) or "status" in words):
        other_data = "status" not in words and _holds_other_data(keys, marks)
        # A column such as `account_status` is about something other than the row.
        of_the_row = named or is_named(_STATUS) or any(map(_APPROVAL.fullmatch, keys.values()))
        everyday = all(_EVERYDAY.fullmatch(keys[cell]) for cell in marks)
        return {} if other_data or (everyday and not of_the_row) else marks
    if named:
        return _named_marks(column, keys, holding(_FALSE, "rejection") | marks, first)
    worded = [cell for cell in marks if not keys[cell].isdecimal()]
    only_marks = all(cell in marks or _APPROVAL.fullmatch(key) for cell, key in keys.items())
    if doubtful := (of_ending and falses) or (only_marks and worded):
        raise LayoutError(
            f"In {first.path}, the column {shown(column)} holds {shown(min(doubtful))}, which may "
            "mean that those rows failed or were rejected.",
            advice,
        )
    return {}


def _is_named(words: Sequence[str], pattern: re.Pattern[str]) -> bool:
    rest = [word for word in words if not pattern.fullmatch(word)]
    return len(rest) < len(words) and all(map(_QUALIFIER.fullmatch, rest))


def _holds_other_data(keys: Mapping[str, str], marks: Collection[str]) -> bool:
    """Return whether a column holds sentences or numbers, of which some only look like marks."""
    others = [cell for cell in keys if cell not in marks]
    numbers = [cell for cell in others if keys[cell].isdecimal() and keys[cell][0] != "2"]
    return len(numbers) > 2 or any(map(_SENTENCE.match, others))


def _named_marks(
    column: str, keys: Mapping[str, str], marks: dict[str, Kind], first: Row
) -> dict[str, Kind]:
    """Check a status column that the user named, which must be clear on every row."""
    for cell, key in sorted(keys.items()):
        if not (cell in marks or _TRUE.fullmatch(key) or _APPROVAL.fullmatch(key)):
            raise InputError(
                f"In {first.path}, the column {shown(column)} holds {shown(cell)}, which neither "
                "accepts nor rejects a row. Write accept or reject."
            )
    return marks


LABELS = ("labels", "label")
_Columns = Mapping[str, Sequence[str]]


def read_task_rows(
    path: Path, taxonomy: Taxonomy, named: _Columns, optional: _Columns
) -> Sequence[Row]:
    """Read a table with a column for each yes/no task, and give each row a `labels` cell."""
    by_task = {
        f"task {category.name}": named.get(category.name, category.spellings)
        for category in taxonomy.categories
        if category.name in taxonomy.tasks
    }
    return spooled(
        replace(row, cells=row.cells | {"labels": _task_labels(row, taxonomy)})
        for row in read_rows(path, by_task, optional=optional, others=True)
    )


def _task_labels(row: Row, taxonomy: Taxonomy) -> list[str] | None:
    """Return a row's labels, or None if no task is answered. An empty cell never means no."""
    cells = {task: read_text(row, f"task {task}") for task in taxonomy.tasks}
    if all(map(is_null, cells.values())):
        return None
    answers = {}
    for task, cell in cells.items():
        if (answer := taxonomy.answer_to(task, cell)) is None:
            raise row.error(
                f"{task} is {shown(cell) if cell else 'empty'}. Write 1 or 0, yes or no, 是 or 否, "
                "or leave every task empty for a row without an answer."
            )
        answers[task] = answer
    return list(taxonomy.labels_of_answers(answers))


def _rows_with_python_none(rows: Sequence[Row], taxonomy: Taxonomy) -> tuple[Sequence[Row], int]:
    """Find the rows whose `None` is read as the none label, and count all rows with that label."""
    none = taxonomy.none_label
    if none is None or spelling_key(none) == "none" or taxonomy.resolve("None") != none:
        return [], 0
    nulls = [
        place
        for place, row in enumerate(rows)
        if str(row.cells.get("labels")).strip("[]'\" ") == "None"
        and read_labels(row, "labels", taxonomy) == (none,)
    ]
    if not nulls:
        return [], 0
    said_none = sum(read_labels(row, "labels", taxonomy) == (none,) for row in rows)
    return Lazy(rows.__getitem__, nulls), said_none


def refuse_nulls(rows: Sequence[Row], taxonomy: Taxonomy) -> None:
    """Refuse `None` beside another spelling of the none label, where it may be Python's null."""
    nulls, said_none = _rows_with_python_none(rows, taxonomy)
    if 0 < len(nulls) < said_none:
        raise nulls[0].error(
            f"None could mean {taxonomy.none_label} or no answer. "
            f"Write {taxonomy.none_label}, or leave the cell empty."
        )


def none_notes(rows: Sequence[Row], taxonomy: Taxonomy, what: str) -> list[str]:
    if not (nulls := _rows_with_python_none(rows, taxonomy)[0]):
        return []
    return [
        f"Among the {what}, None was read as {taxonomy.none_label}, not as missing: {len(nulls):,}."
    ]
