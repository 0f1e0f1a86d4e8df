"""Columns that overrule the one being read: they say that a row failed, or was rejected."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from crisisbench.core.errors import InputError
from crisisbench.core.taxonomy import spelling_key
from crisisbench.files.cells import id_key, is_null, other_texts, shown
from crisisbench.files.choices import words_of
from crisisbench.files.rows import Row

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
    "generation inference prediction provider server status last"
)
# What the cells of a status column hold.
_FAILURE = _any_of(
    r"\w*error\w* \w*exception fail(ed|ure)?\w* timeout timedout expired ratelimit\w* [45]\d\d"
)
_REJECTION = _any_of(
    r"reject(ed\w*)? ignored? skip(ped\w*)? discard(ed\w*)? exclude(d\w*)? cancell?ed "
    "declined invalid incorrect wrong disagree drop(ped)?"
)
_APPROVAL = _any_of(
    r"accept(ed)? approved? ok success(ful)? succeeded completed? done valid keep agree 2\d\d"
)
_ANYTHING = re.compile(".+")
_TRUE = _any_of("true t yes y 1 x")
_FALSE = _any_of("false f no n 0")


class Overruled(NamedTuple):
    kind: Kind
    column: str


def overruled_rows(
    rows: Sequence[Row],
    *,
    ignored: Collection[str] = (),
    named: Collection[str] = (),
    advice: str = "If so, rename the column to status. If not, remove it.",
) -> dict[int, Overruled]:
    """Find the rows that another column marks as failed or rejected, by their place in `rows`.

    The rows must have been read with `others=True`. A column whose cells look like such marks,
    but whose name does not say so, is refused with the `advice`, unless the user `named` it as
    such a column. The `ignored` columns are not looked at.
    """
    found: dict[int, Overruled] = {}
    skipped, statuses = set(map(spelling_key, ignored)), set(map(spelling_key, named))
    for column, cells in other_texts(rows).items():
        if spelling_key(column) in skipped:
            continue
        kinds = _marks(column, set(cells), rows[0], advice, named=spelling_key(column) in statuses)
        for place, cell in enumerate(cells):
            if kind := kinds.get(cell):
                found.setdefault(place, Overruled(kind, column))
    return found


def _marks(
    column: str, cells: set[str], first: Row, advice: str, *, named: bool
) -> dict[str, Kind]:
    """The cells of this column that overrule their row."""
    # The start of a cell is enough, and most columns of long texts are posts.
    keys = {cell: spelling_key(id_key(cell[:60])) for cell in cells if not is_null(cell)}
    words = words_of(column)

    def is_named(pattern: re.Pattern[str]) -> bool:
        rest = [word for word in words if not pattern.fullmatch(word)]
        return len(rest) < len(words) and all(map(_QUALIFIER.fullmatch, rest))

    def holding(pattern: re.Pattern[str], kind: Kind) -> dict[str, Kind]:
        return {cell: kind for cell, key in keys.items() if pattern.fullmatch(key)}

    rejected = holding(_REJECTION, "rejection")
    if is_named(_ERROR):
        return {
            cell: "error"
            for cell, key in keys.items()
            if key not in ("", "none", "noerror")
            and not (_FALSE.fullmatch(key) or _APPROVAL.fullmatch(key))
        }
    if is_named(_REJECTED):
        return holding(_ANYTHING if "reason" in words else _TRUE, "rejection") | rejected
    if is_named(_SUCCEEDED):
        return holding(_FALSE, "error")
    if is_named(_ACCEPTED) or (is_named(_CONFIRMED) and {"label", "annotation"} & set(words)):
        return holding(_FALSE, "rejection") | rejected
    marks = holding(_FAILURE, "error") | rejected
    if is_named(_STATUS) or "status" in words:
        # A column such as `answer` may hold sentences, of which one happens to mention an error.
        sentences = any(" " in cell and cell not in marks for cell in keys)
        return {} if sentences and "status" not in words else marks
    if named:
        return _named_marks(column, keys, holding(_FALSE, "rejection") | marks, first)
    worded = [cell for cell in marks if not keys[cell].isdecimal()]
    if worded and all(cell in marks or _APPROVAL.fullmatch(key) for cell, key in keys.items()):
        raise InputError(
            f"In {first.path}, the column {shown(column)} holds {shown(min(worded))}, which may "
            f"mean that those rows failed or were rejected. {advice}"
        )
    return {}


def _named_marks(
    column: str, keys: Mapping[str, str], marks: dict[str, Kind], first: Row
) -> dict[str, Kind]:
    """A column that only the user's word makes a status must be clear on every row."""
    for cell, key in sorted(keys.items()):
        if not (cell in marks or _TRUE.fullmatch(key) or _APPROVAL.fullmatch(key)):
            raise InputError(
                f"In {first.path}, the column {shown(column)} holds {shown(cell)}, which neither "
                "accepts nor rejects a row. Write accept or reject."
            )
    return marks
