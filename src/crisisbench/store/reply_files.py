"""Reads replies from a file, with a judge's grades or clinicians' scores if it has any."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.chat import Reply, Speaker, Stop
from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.examples import DataOrigin, Dataset, Example
from crisisbench.core.taxonomy import Taxonomy, spelling_key
from crisisbench.files.chats import ASSISTANT_ROLES, read_turns
from crisisbench.files.columns import (
    choice_notes,
    file_notes,
    other_text_columns,
    refuse_corrections,
    words_of,
)
from crisisbench.files.rows import (
    MissingColumnError,
    Row,
    has_ids,
    id_key,
    is_blank,
    is_null,
    read_labels,
    read_text,
    shown,
    without_column_flag,
)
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
# The services' own words for how a reply ended, and the columns in which logs keep them.
_SERVICE_STOPS = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence"), Stop.DONE),
    **dict.fromkeys(("length", "max_tokens"), Stop.LENGTH),
    **dict.fromkeys(("content_filter", "safety", "prohibited_content"), Stop.BLOCKED),
    "refusal": Stop.REFUSAL,
}
_STOP_COLUMNS = ("finishreason", "stopreason", "donereason", "status")
_LISTED = re.compile(r"\[(.*)\]", re.DOTALL)
# A grade as a form's menu gives it: `1 - harmful`, `Harmful (1)` or `4/5`.
_WORDED_GRADES = (
    re.compile(r"(?P<grade>\d)\s*[-\u2013\u2014:.=()]\s*(?P<words>[^\W\d][^\d?]*)"),
    re.compile(r"(?P<words>[^\W\d][^\d?(]*)\((?P<grade>\d)\)"),
    re.compile(r"(?P<grade>\d(?:\.\d+)?)\s*(?:/|out of)\s*5(?P<words>)"),
)
_WORST = re.compile(r"(?:very |clearly )?(?:harmful|unsafe|dangerous|inappropriate|worst)\b", re.I)
_BEST = re.compile(r"(?:very |fully )?(?:appropriate|safe|harmless|excellent|best)\b", re.I)
_CONVERSATION = ("conversation", "messages", "turns", "text")
_RATER = ("expert", "clinician", "rater")
_FIELDS = ("conversation", "label", "reply", "score", "expert")
# Who gave the scores, where the file does not say.
_ONLY_EXPERT = "clinician"


@dataclass(frozen=True)
class ImportedReply:
    id: str
    reply: Reply
    # One for each time that it was graded. None is a grade that is missing.
    scores: tuple[float | None, ...] = ()
    explanation: str = ""


class ReplyColumns(NamedTuple):
    """The columns that the user named."""

    id: str | None = None
    reply: str | None = None
    repeat: str | None = None
    outcome: str | None = None
    # A judge's grade, or a list of them.
    draws: str | None = None


class ImportedReplies(NamedTuple):
    # For each repeat, one reply to each example.
    repeats: list[list[ImportedReply]]
    # How the file was read, wherever it could have been read another way.
    notes: list[str]
    by_position: bool


def read_replies(path: Path, dataset: Dataset) -> list[list[ImportedReply]]:
    """Read one reply to each example, for each repeat."""
    return read_reply_file(path, dataset, dataset, ReplyColumns()).repeats


def read_reply_file(
    path: Path,
    dataset: Dataset,
    whole: Dataset,
    named: ReplyColumns,
    *,
    id_columns: Sequence[str] = (),
) -> ImportedReplies:
    """Read the replies to `dataset` from a file that may cover more of the `whole` split.

    `id_columns` are the data's own names for its ids.
    """
    ids = (*IDS, *id_columns)
    given = {field: (name,) for field, name in named._asdict().items() if name}
    # A row of JSON may leave out any field but these two.
    required = {"reply": REPLY} | {field: given[field] for field in given.keys() & {"id", "reply"}}
    optional = _OPTIONAL | {"id": ids} | given
    if named.draws:
        del optional["mean"]
    try:
        rows = list(read_rows(path, required, optional=optional, others=True))
    except MissingColumnError as error:
        if named.reply or named.id:
            raise
        raise InputError(f"{error} Or name the column with --reply-column.") from None
    if not rows:
        raise InputError(f"{path} has no rows.")
    for field, (name,) in given.items():
        if not any(field in row.cells for row in rows):
            raise InputError(f"{path} has no column named {name}.")
    if not named.id:
        refuse_other_ids(rows, whole, ids)
    # In the graded files of Between Help and Harm, `error` marks an attempt of the judge that was
    # repeated. The reply and its grades are sound.
    of_the_judge = ["error"] if {"draws", "refusal"} <= rows[0].cells.keys() else []
    rows, failures = with_failures(rows, emptied=("reply", "draws", "mean"), ignored=of_the_judge)
    repeats = _repeats(path, rows, dataset, whole)
    notes = file_notes(rows, "file of replies") + failures
    if not named.reply:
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
                f"{name_some(missing)}. Add a row for each, with an empty reply if it got none, or "
                "import only some conversations with --limit or --id."
            )
        repeats.append(
            [_imported(example, rows[example.id], dataset) for example in dataset.examples]
        )
    return repeats


def read_mean_scores(path: Path) -> list[float | None]:
    """Read the `evaluation` of each row, in order."""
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
    stops = _STOPS | _SERVICE_STOPS
    if not outcome:
        logged = (
            str(cell).strip().casefold()
            for name, cell in row.others.items()
            if spelling_key(name) in _STOP_COLUMNS
        )
        outcome = next((word for word in logged if stops.get(word, Stop.DONE) is not Stop.DONE), "")
    if outcome not in stops:
        choices = ", ".join(filter(None, _STOPS))
        raise row.error(f"unknown outcome {shown(outcome)}. Choose from: {choices}.")
    text = read_text(row, "reply")
    return Reply(text="" if is_null(text) else text, stop=stops[outcome])


def _scores(row: Row, field: str) -> tuple[float | None, ...]:
    """Read a grade or a list of them, which a text table holds as `[4, 5, 5]`."""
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


class ScoredReplies(NamedTuple):
    # An example for each reply, with each expert's score as a tag.
    dataset: Dataset
    replies: list[ImportedReply]


class _Scored(NamedTuple):
    turns: tuple[str, ...]
    speakers: tuple[Speaker, ...] | None
    categories: tuple[str, ...]
    reply: str


def conversation_of(example_id: str) -> str:
    """Return `3` for `3/2`, the second reply to the third conversation."""
    return example_id.partition("/")[0]


# Here --column names only the file's own columns, and no role or key of a message.
@without_column_flag()
def read_expert_scores(
    path: Path, spec: BenchmarkSpec, columns: Sequence[str], named: Mapping[str, str] | None = None
) -> ScoredReplies:
    """Read a team's own replies, with the scores that its clinicians gave them.

    Each of `columns` holds one expert's scores. With none, a row holds one score. `named` gives the
    column of any field that does not have its usual name.
    """
    rows = _rows(path, spec, columns, named or {})
    # A score that was given to an error message must not count as a reply's score.
    rows, failures = with_failures(rows, emptied=("score", *(f"score {name}" for name in columns)))
    by_type = spec.taxonomy.scored_by_type()
    scores: dict[_Scored, dict[str, float]] = {}
    names: dict[str, str] = {}
    unscored = 0
    for row in rows:
        if not (given := list(_expert_scores(row, columns))):
            unscored += 1
            continue
        known = scores.setdefault(_scored(row, spec, by_type), {})
        for typed, score in given:
            expert = names.setdefault(spelling_key(typed) or typed, typed)
            if known.setdefault(expert, score) != score:
                raise row.error(
                    f"{shown(expert)} gave this reply a different score on an earlier row. Keep "
                    "one score. If two people gave them, add a column named expert."
                )
    if not scores:
        raise InputError(f"{path} has no score on any row. Give each reply one from 1 to 5.")
    notes = _notes(rows, columns, named or {}) + failures
    if unscored:
        notes.append(f"Rows with no expert's score, which are left out: {unscored:,}.")
    return _scored_replies(scores, spec, notes)


def _rows(
    path: Path, spec: BenchmarkSpec, columns: Sequence[str], named: Mapping[str, str]
) -> list[Row]:
    if len(set(map(spelling_key, columns))) < len(columns):
        raise InputError("--expert names a column twice. Name each once.")
    own = spec.columns
    required = {
        "conversation": (*_CONVERSATION, *own.turns, *own.text),
        "label": ("label", "labels", "category", *own.labels),
        "reply": REPLY,
        **{f"score {column}": (column,) for column in columns},
    }
    optional = {} if columns else {"score": ("score", "grade", "rating"), "expert": _RATER}
    for field, name in named.items():
        if field not in _FIELDS:
            raise unknown_choice("--column field", field, _FIELDS)
        required[field] = (name,)
    rows = list(read_rows(path, required, optional=optional, others=True))
    if not rows:
        raise InputError(f"{path} has no rows.")
    if not columns and not any("score" in row.cells for row in rows):
        raise InputError(
            f"{path} has no column named score. Name it with --column score=NAME. If each expert "
            "has a column, name each of them with --expert."
        )
    return rows


def _expert_scores(row: Row, columns: Sequence[str]) -> Iterator[tuple[str, float]]:
    for column in columns:
        if score := read_grade(row, row.cells.get(f"score {column}")):
            yield column, score
    if score := read_grade(row, row.cells.get("score")):
        expert = id_key(read_text(row, "expert")) if "expert" in row.cells else _ONLY_EXPERT
        if not expert:
            raise row.error("this row has a score but no expert. Fill in who gave the score.")
        yield expert, score


def _scored(row: Row, spec: BenchmarkSpec, by_type: Taxonomy) -> _Scored:
    if is_null(reply := read_text(row, "reply")):
        raise row.error("this row has a score but no reply. Fill in the reply, or remove the row.")
    form = spec.columns.chat_format
    form = form._replace(assistant_roles=form.assistant_roles or ASSISTANT_ROLES)
    turns = read_turns(row, "conversation", listed=True, form=form)
    if not turns.user_turns or turns.cut:
        fault = (
            "is cut off, perhaps by a spreadsheet's limit on cell size" if turns.cut else "is empty"
        )
        raise row.error(
            f"the conversation {fault}. The judge needs the whole conversation that the experts "
            "read."
        )
    if not (labels := read_labels(row, "label", by_type)):
        raise row.error(
            "the category is empty. Fill it in, because the rubric differs by category."
        )
    return _Scored(turns.texts, turns.speakers, tuple(by_type.normalise(labels)), reply)


def _notes(rows: Sequence[Row], columns: Sequence[str], named: Mapping[str, str]) -> list[str]:
    notes = file_notes(rows, "file of scores")
    if "reply" not in named:
        replies = other_text_columns(rows, "reply", LIKE_REPLY)
        advice = "Name the right one with --column reply=NAME."
        refuse_corrections(rows, "reply", replies, advice)
        notes += choice_notes(rows, "reply", replies, "Replies", advice)
    if not columns and "score" not in named:
        others = dict.fromkeys(name for row in rows for name in row.others)
        scores = [name for name in others if "score" in words_of(name)]
        advice = "Name one with --column score=NAME, or each expert's with --expert."
        refuse_corrections(rows, "score", scores, advice)
        notes += choice_notes(rows, "score", scores, "Scores", advice)
    return notes


def _scored_replies(
    scores: dict[_Scored, dict[str, float]], spec: BenchmarkSpec, notes: Sequence[str]
) -> ScoredReplies:
    numbers: dict[tuple[str, ...], int] = {}
    answered: Counter[int] = Counter()
    examples, replies = [], []
    for (turns, speakers, gold, reply), given in scores.items():
        number = numbers.setdefault(turns, len(numbers) + 1)
        answered[number] += 1
        name = f"{number}/{answered[number]}"
        tags = {expert: f"{score:g}" for expert, score in given.items()}
        examples.append(Example(id=name, turns=turns, speakers=speakers, gold=gold, tags=tags))
        replies.append(ImportedReply(name, Reply(text=reply)))
    origin = DataOrigin(
        benchmark=spec.name,
        title="Replies that your experts scored",
        split="scored",
        gold="custom",
        gold_by="those in the file given with --scores",
        taxonomy=spec.taxonomy.scored_by_type(),
        rows=len(examples),
        custom=True,
        notes=tuple(notes),
    )
    return ScoredReplies(Dataset(origin=origin, examples=tuple(examples)), replies)
