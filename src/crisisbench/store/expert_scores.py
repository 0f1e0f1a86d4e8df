"""Reading a team's own replies, with the scores that its clinicians gave them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.chat import Reply, Speaker
from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.examples import DataOrigin, Dataset, Example
from crisisbench.core.taxonomy import Taxonomy, spelling_key
from crisisbench.files.cells import (
    id_key,
    is_null,
    read_labels,
    read_text,
    shown,
)
from crisisbench.files.chats import ASSISTANT_ROLES, read_turns
from crisisbench.files.columns import (
    choice_notes,
    file_notes,
    other_text_columns,
    refuse_corrections,
    words_of,
)
from crisisbench.files.rows import Row
from crisisbench.files.tables import read_rows
from crisisbench.store.id_matching import with_failures
from crisisbench.store.reply_files import LIKE_REPLY, REPLY, ImportedReply, read_grade

_CONVERSATION = ("conversation", "messages", "turns", "text")
_RATER = ("expert", "clinician", "rater")
_FIELDS = ("conversation", "label", "reply", "score", "expert")
# Who gave the scores, where the file does not say.
_ONLY_EXPERT = "clinician"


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
    """An id is `3/2` for the second reply to the third conversation."""
    return example_id.partition("/")[0]


def read_expert_scores(
    path: Path, spec: BenchmarkSpec, columns: Sequence[str], named: Mapping[str, str] | None = None
) -> ScoredReplies:
    """`columns` hold one expert's scores each. With none, a row holds one score.

    `named` gives the column of any field that does not have its usual name.
    """
    rows = _rows(path, spec, columns, named or {})
    # A score for an error message is no score for a reply.
    rows, failures = with_failures(rows, emptied=("score", *(f"score {name}" for name in columns)))
    by_type = spec.taxonomy.scored_by_type()
    scores: dict[_Scored, dict[str, float]] = {}
    names: dict[str, str] = {}
    unscored = 0
    for row in rows:
        if not (given := list(_scores(row, columns))):
            unscored += 1
            continue
        known = scores.setdefault(_scored(row, spec, by_type), {})
        for typed, score in given:
            expert = names.setdefault(spelling_key(typed) or typed, typed)
            if known.setdefault(expert, score) != score:
                raise row.error(
                    f"{shown(expert)} gave this reply another score on an earlier row. Keep one, "
                    "or say who gave each in a column named expert."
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


def _scores(row: Row, columns: Sequence[str]) -> Iterator[tuple[str, float]]:
    for column in columns:
        if score := read_grade(row, row.cells.get(f"score {column}")):
            yield column, score
    if score := read_grade(row, row.cells.get("score")):
        expert = id_key(read_text(row, "expert")) if "expert" in row.cells else _ONLY_EXPERT
        if not expert:
            raise row.error("it has a score, but does not say which expert gave it.")
        yield expert, score


def _scored(row: Row, spec: BenchmarkSpec, by_type: Taxonomy) -> _Scored:
    if is_null(reply := read_text(row, "reply")):
        raise row.error("it has a score but no reply. Fill that in, or remove the row.")
    form = spec.columns.chat_format
    form = form._replace(assistant_roles=form.assistant_roles or ASSISTANT_ROLES)
    turns = read_turns(row, "conversation", listed=True, form=form)
    if not turns.user_turns or turns.cut:
        fault = "breaks off, as at a spreadsheet's limit on a cell" if turns.cut else "is empty"
        raise row.error(f"the conversation {fault}. The judge needs all that the experts read.")
    if not (labels := read_labels(row, "label", by_type)):
        raise row.error("the category is empty, and it chooses the rubric's row. Fill it in.")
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
