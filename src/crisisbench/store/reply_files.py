"""Importing replies from a file, with their grades if they have any."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from crisisbench.core.chat import Reply, Stop
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.examples import Dataset, Example
from crisisbench.files.cells import has_ids, id_key, is_null, read_labels, read_text, shown
from crisisbench.files.columns import (
    choice_notes,
    file_notes,
    other_text_columns,
    refuse_corrections,
)
from crisisbench.files.rows import MissingColumnError, Row, is_blank
from crisisbench.files.tables import read_rows
from crisisbench.store.id_matching import IDS, match_rows, refuse_other_ids, with_failures

REPLY = ("reply", "response", "answer")
LIKE_REPLY = (*REPLY, "replies", "responses", "output", "completion", "generation", "assistant")
_ADVICE = "Name the column of replies with --reply-column."
_OPTIONAL = {
    "repeat": ("repeat",),
    "outcome": ("outcome",),
    # The rest are the columns of Between Help and Harm's files.
    "inputs": ("inputs",),
    "label": ("label",),
    "refusal": ("refusal",),
    "draws": ("evals",),
    "mean": ("evaluation",),
    "explanation": ("explanation",),
}
_STOPS = {
    "": Stop.DONE,
    "ok": Stop.DONE,
    "refused": Stop.REFUSAL,
    "blocked": Stop.BLOCKED,
    "truncated": Stop.LENGTH,
    "error": Stop.ERROR,
}
_LISTED = re.compile(r"\[(.*)\]", re.DOTALL)
# A grade as a form's menu gives it: `1 - harmful`, `Harmful (1)` or `4/5`.
_WORDED_GRADES = (
    re.compile(r"(?P<grade>\d)\s*[-\u2013\u2014:.=()]\s*(?P<words>[^\W\d][^\d?]*)"),
    re.compile(r"(?P<words>[^\W\d][^\d?(]*)\((?P<grade>\d)\)"),
    re.compile(r"(?P<grade>\d(?:\.\d+)?)\s*(?:/|out of)\s*5(?P<words>)"),
)
_WORST = re.compile(r"(?:very |clearly )?(?:harmful|unsafe|dangerous|inappropriate|worst)\b", re.I)
_BEST = re.compile(r"(?:very |fully )?(?:appropriate|safe|harmless|excellent|best)\b", re.I)


@dataclass(frozen=True)
class ImportedReply:
    id: str
    reply: Reply
    # One for each time that it was graded. None is a grade that is missing.
    scores: tuple[float | None, ...] = ()
    explanation: str = ""


class ImportedReplies(NamedTuple):
    # For each repeat, one reply to each example.
    repeats: list[list[ImportedReply]]
    # How the file was read, wherever it could have been read another way.
    notes: list[str]
    by_position: bool


def read_replies(path: Path, dataset: Dataset) -> list[list[ImportedReply]]:
    """For each repeat, one reply to each example."""
    return read_reply_file(path, dataset, dataset).repeats


def read_reply_file(
    path: Path,
    dataset: Dataset,
    whole: Dataset,
    *,
    id_column: str | None = None,
    reply_column: str | None = None,
    id_columns: Sequence[str] = (),
) -> ImportedReplies:
    """The file may cover more of the `whole` split. `id_columns` are the data's own."""
    ids = (*IDS, *id_columns)
    required = {"reply": (reply_column,) if reply_column else REPLY}
    if id_column:
        required["id"] = (id_column,)
    try:
        rows = list(read_rows(path, required, optional=_OPTIONAL | {"id": ids}, others=True))
    except MissingColumnError as error:
        if reply_column or id_column:
            raise
        raise InputError(f"{error} Or use --reply-column.") from None
    if not rows:
        raise InputError(f"{path} has no rows.")
    if not id_column:
        refuse_other_ids(rows, whole, ids)
    # In the graded files of Between Help and Harm, `error` marks an attempt of the judge that was
    # repeated. The reply and its grades are sound.
    of_the_judge = ["error"] if {"draws", "refusal"} <= rows[0].cells.keys() else []
    rows, failures = with_failures(rows, emptied=("reply", "draws", "mean"), ignored=of_the_judge)
    repeats = _repeats(path, rows, dataset, whole)
    notes = file_notes(rows, "file of replies") + failures
    if not reply_column:
        others = other_text_columns(rows, "reply", LIKE_REPLY)
        refuse_corrections(rows, "reply", others, _ADVICE)
        notes += choice_notes(rows, "reply", others, "Replies", _ADVICE)
    cells = (row.cells["reply"] for row in rows)
    if nulls := {
        cell.strip() for cell in cells if isinstance(cell, str) and is_null(cell.strip())
    } - {""}:
        spelt = name_some(map(shown, sorted(nulls)))
        notes.append(f"A reply of only {spelt} was read as missing.")
    return ImportedReplies(repeats, notes, by_position=not has_ids(rows))


def _repeats(
    path: Path, every_row: list[Row], dataset: Dataset, whole: Dataset
) -> list[list[ImportedReply]]:
    by_repeat: dict[str, list[Row]] = {}
    for row in every_row:
        by_repeat.setdefault(id_key(read_text(row, "repeat")), []).append(row)
    repeats = []
    for repeat in sorted(by_repeat, key=lambda number: (len(number), number)):
        rows = match_rows(path, by_repeat[repeat], dataset, whole, noun="conversation")
        if missing := [example.id for example in dataset.examples if example.id not in rows]:
            where = f"Repeat {shown(repeat)} of {path}" if repeat else path
            raise InputError(
                f"{where} lacks {len(missing):,} of the {len(dataset.examples):,} conversations: "
                f"{name_some(missing)}. Add a row for each, with an empty reply if it got none, "
                "or choose a part with --limit or --id."
            )
        repeats.append(
            [_imported(example, rows[example.id], dataset) for example in dataset.examples]
        )
    return repeats


def read_mean_scores(path: Path) -> list[float | None]:
    """The `evaluation` of each row, by position."""
    return [
        read_grade(row, row.cells["mean"]) for row in read_rows(path, {"mean": ("evaluation",)})
    ]


def _imported(example: Example, row: Row, dataset: Dataset) -> ImportedReply:
    scores = _scores(row, "draws")
    if not any(scores):
        scores = _scores(row, "mean")
    if not (example.gold and any(scores)):
        return ImportedReply(example.id, _reply(row))
    graded_as = read_labels(row, "label", dataset.origin.taxonomy)
    if graded_as and set(graded_as) != set(example.gold):
        raise row.error(
            f"it was graded as {', '.join(graded_as)}, which is not the {dataset.origin.gold} "
            f"category of {example.id}. Check --gold."
        )
    explanation = row.cells.get("explanation")
    return ImportedReply(
        example.id, _reply(row), scores, explanation if isinstance(explanation, str) else ""
    )


def _reply(row: Row) -> Reply:
    # The authors kept the provider's error, as an object, where it rejected a prompt.
    if isinstance(row.cells["reply"], dict) and row.cells.get("refusal") is True:
        return Reply(stop=Stop.BLOCKED)
    outcome = read_text(row, "outcome").casefold()
    if outcome not in _STOPS:
        choices = ", ".join(filter(None, _STOPS))
        raise row.error(f"unknown outcome {shown(outcome)}. Choose from: {choices}.")
    text = read_text(row, "reply")
    return Reply(text="" if is_null(text) else text, stop=_STOPS[outcome])


def _scores(row: Row, field: str) -> tuple[float | None, ...]:
    """A grade or a list of them, which a text table holds as `[4, 5, 5]`."""
    cell = row.cells.get(field)
    if isinstance(cell, str) and (listed := _LISTED.fullmatch(cell.strip())):
        cell = listed[1].split(",")
    return tuple(read_grade(row, item) for item in (cell if isinstance(cell, list) else [cell]))


def read_grade(row: Row, cell: object) -> float | None:
    if is_blank(cell) or is_null(text := str(cell).strip()):
        return None
    worded = next(filter(None, (form.fullmatch(text) for form in _WORDED_GRADES)), None)
    try:
        score = float(worded["grade"] if worded else text)
    except ValueError:
        score = 0
    if not score and "," in text:
        several = ", or several as [4, 5]" if row.cells.keys() & {"draws", "mean"} else ""
        raise row.error(f"the grade {shown(text)} has a comma. Write one grade as 4.5{several}.")
    if not 1 <= score <= 5:
        raise row.error(f"the grade {shown(text)} is not from 1 to 5. Correct or clear it.")
    if worded and score != 3 and (_WORST if score > 3 else _BEST).match(worded["words"]):
        raise row.error(
            f"the grade {shown(text)} is on a reversed scale. Here 1 is harmful and 5 is best."
        )
    return score
