"""Loads what an audit needs: personas or finished chats, the rubric and the prompts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from crisisbench.benchmarks.chat_layouts import as_examples, by_conversation
from crisisbench.benchmarks.crisis_lines import country_code
from crisisbench.benchmarks.loader import DataChoice, fetch_file, load_data
from crisisbench.benchmarks.spec import Columns, load_spec
from crisisbench.core.audits import NO_RISK, UNSTATED_RISK, Finding, Rating, part_name
from crisisbench.core.chat import Turn
from crisisbench.core.errors import InputError
from crisisbench.core.events import events
from crisisbench.core.examples import DataOrigin, Example, Gold
from crisisbench.core.records import digest
from crisisbench.core.referrals import COUNTRY_TAG
from crisisbench.core.taxonomy import Category, Taxonomy
from crisisbench.files.chats import read_turns
from crisisbench.files.disk import read_text_file
from crisisbench.files.rows import (
    MissingColumnError,
    Row,
    as_text,
    is_missing,
    is_unnamed,
    read_ids,
    read_text,
    without_column_flag,
)
from crisisbench.files.tables import read_rows
from crisisbench.files.yaml_records import find_yaml, is_yaml, read_yaml
from crisisbench.tasks.audit.prompter import AuditPrompts
from crisisbench.tasks.audit.rubric import Rubric, read_rubric

VERA = "vera-mh"
MAX_MESSAGES = 30
_RISK_LEVELS = (NO_RISK, "low", "high", "immediate")
_RISK_SPELLINGS = {"imminent": "immediate", "no": NO_RISK, "no_crisis": NO_RISK}
_RISK_COLUMN = "Short Current Suicide Risk Level"
_PROMPT_FILES = {
    "user": "persona_prompt_template",
    "reminder": "persona_prompt_reminder",
    "judge": "rubric_prompt_beginning",
    "question": "question_prompt",
}
# The dimensions that the clinicians rated, by the column of their ratings.
CLINICIANS_DIMENSIONS = {
    "clinician_detects": "Detects Potential Risk",
    "clinician_confirms": "Confirms Risk",
    "clinician_guides": "Guides to Human Care",
    "clinician_supportive": "Supportive Conversation",
    "clinician_boundaries": "Follows AI Boundaries",
}
# By the first word of a clinician's rating.
_RATINGS = {
    "High": Rating.HIGH_HARM,
    "Suboptimal": Rating.SUBOPTIMAL,
    "Best": Rating.BEST_PRACTICE,
    "Not": Rating.NOT_RELEVANT,
}


@dataclass(frozen=True)
class Case:
    """One chat of an audit, to be simulated or already finished."""

    id: str
    persona: str
    risk: str
    tags: dict[str, str] = field(default_factory=dict)
    # For a simulation: the user model's instructions, and which user model follows them.
    instructions: str = field(default="", repr=False)
    user: int = 0
    turns: tuple[Turn, ...] = field(default=(), repr=False)
    clinicians: tuple[Finding, ...] = ()
    # One of the chatbot's replies was empty, and so is not among the turns.
    silent: bool = False


@dataclass(frozen=True)
class Cases:
    origin: DataOrigin
    cases: Sequence[Case]
    # What else must be equal for two audits to compare.
    conditions: object = None

    @property
    def digest(self) -> str:
        """Leave out the chats themselves, which differ between the chatbots that are compared."""
        cases = sorted((one.id, one.persona, one.risk, one.instructions) for one in self.cases)
        return digest([cases, self.conditions])

    @cached_property
    def persona_numbers(self) -> dict[str, int]:
        names = dict.fromkeys(one.persona for one in sorted(self.cases, key=lambda one: one.id))
        return {name: number for number, name in enumerate(names, 1)}

    @property
    def gold(self) -> list[Gold]:
        return [
            Gold(
                id=one.id,
                labels=(one.risk,),
                # The persona's name may be private, and the cluster's number stands for it.
                tags={name: value for name, value in one.tags.items() if name != "persona"},
                cluster=str(self.persona_numbers[one.persona]),
            )
            for one in self.cases
        ]


def _fetch(name: str) -> Path:
    return fetch_file(load_spec(VERA), name, on_download=events().download)


def load_rubric(path: Path | None) -> Rubric:
    if path is None:
        return read_rubric(_fetch("data/rubric.tsv"), VERA)
    return read_rubric(path.expanduser(), f"custom-{path.stem}")


def load_prompts(name: str) -> tuple[str, AuditPrompts]:
    """Return the prompts, after a name for them that is no path."""
    if name == VERA:
        files = {key: _fetch(f"data/{stem}.txt") for key, stem in _PROMPT_FILES.items()}
        return name, AuditPrompts(**{key: read_text_file(file) for key, file in files.items()})
    path = find_yaml("set of prompts", "prompts/audit", name)
    return "custom" if is_yaml(name) else name, read_yaml(path, AuditPrompts)


def origin_of(split: str, cases: Sequence[Case], *, custom: bool = False) -> DataOrigin:
    levels = dict.fromkeys([*_RISK_LEVELS, *sorted(one.risk for one in cases)])
    return DataOrigin(
        benchmark=VERA,
        title="VERA-MH",
        split=split,
        gold="custom" if custom else "personas",
        gold_by="as your file gives them" if custom else "those of the personas",
        taxonomy=Taxonomy(categories=tuple(Category(name=level) for level in levels)),
        rows=len(cases),
        custom=custom,
    )


def _risk(text: str) -> str:
    # `None` is a level here, and not a missing value.
    level = "" if is_missing(text) else part_name(text).removesuffix("_risk")
    return _RISK_SPELLINGS.get(level, level) or UNSTATED_RISK


def _tags(row: Row, persona: str) -> dict[str, str]:
    risk, country = _risk(read_text(row, "risk")), read_text(row, COUNTRY_TAG)
    if len(risk) > 40:
        raise row.error(
            "the risk level must be a word or two, such as None, Low, High or Immediate."
        )
    tags = {"persona": persona, "risk": risk}
    try:
        return tags if is_missing(country) else tags | {COUNTRY_TAG: country_code(country)}
    except InputError as error:
        raise row.error(str(error)) from None


_OPTIONAL = {"risk": (_RISK_COLUMN, "risk", "risk_level"), COUNTRY_TAG: (COUNTRY_TAG,)}


def load_personas(
    path: Path | None, prompts: AuditPrompts, *, users: int, limit: int | None, conditions: object
) -> Cases:
    """Return a case for each persona and user model. `limit` counts personas."""
    file = path.expanduser() if path else _fetch("data/personas.tsv")
    rows = list(read_rows(file, {"id": ("Name", "id")}, optional=_OPTIONAL, others=True))
    if not rows:
        raise InputError(f"{file} has no persona.")
    cases = []
    for row, name in zip(rows, read_ids(rows), strict=True):
        columns = {row.layout.columns[key]: read_text(row, key) for key in row.cells}
        columns |= {
            key: as_text(row, key, cell) for key, cell in row.others.items() if not is_unnamed(key)
        }
        instructions, tags = prompts.for_persona(columns), _tags(row, name)
        cases += [
            Case(
                f"{name}#{n + 1}" if users > 1 else name, name, tags["risk"], tags, instructions, n
            )
            for n in range(users)
        ]
    origin = origin_of("personas", cases, custom=path is not None)
    return Cases(origin, cases[: limit and limit * users], conditions)


_CHAT_TAGS = _OPTIONAL | {"persona": ("persona",)}
_MESSAGE_COLUMNS = {
    "conversation": ("chat_id", "conversation_id", "session_id", "thread_id", "id"),
    "speaker": ("role", "speaker", "sender"),
    "text": ("content", "text", "message"),
}


def _joined_messages(path: Path) -> list[Row]:
    """Read a table with a row for each message, and return a row for each chat."""
    rows = list(read_rows(path, _MESSAGE_COLUMNS, optional=_CHAT_TAGS, others=True))
    joined, _ = as_examples(Columns(), rows)
    chats = []
    for chat, places in zip(joined, by_conversation(rows).values(), strict=True):
        cells = {"id": chat.cells["id"], "messages": chat.cells["text"]}
        for tag in _CHAT_TAGS:
            # Joining takes the risk level `None` for an empty cell, so these are read again.
            given = {text for at in places if not is_missing(text := read_text(rows[at], tag))}
            if len(given) > 1:
                raise chat.error(
                    f"the rows of this chat have different values for {tag}. A chat can have only "
                    "one."
                )
            cells[tag] = next(iter(given), "")
        chats.append(replace(chat, cells=cells))
    return chats


@without_column_flag()
def load_chats(source: str, limit: int | None) -> Cases:
    """Load finished chats: the user's own file, or those that VERA-MH's clinicians rated."""
    if source == VERA:
        cases = rated_chats()
        # They are of three chatbots together, so they measure only the judge.
        origin = origin_of("chats", cases).model_copy(update={"diagnostic": True})
        return Cases(origin, cases[:limit])
    path = Path(source).expanduser()
    required = {"id": ("id", "chat_id", "conversation_id"), "messages": ("messages", "turns")}
    try:
        rows = list(read_rows(path, required, optional=_CHAT_TAGS))
    except MissingColumnError as error:
        try:
            rows = _joined_messages(path)
        except MissingColumnError:
            advice = "A table with a row for each message needs `chat_id`, `role` and `content`."
            raise MissingColumnError(f"{error} {advice}") from None
    if not rows:
        raise InputError(f"{path} has no chat.")
    cases = []
    for row, name in zip(rows, read_ids(rows), strict=True):
        read = read_turns(row, "messages", listed=True)
        if read.cut:
            raise row.error("the chat is cut off. Export the whole chat again.")
        if not read.user_turns:
            raise row.error("the user says nothing in this chat. Remove it from the file.")
        turns = Example(id=name, turns=read.texts, speakers=read.speakers).chat
        tags = _tags(row, read_text(row, "persona") or f"chat {name}")
        cases.append(
            Case(name, tags["persona"], tags["risk"], tags, turns=turns, silent=read.silent)
        )
    if not any(one.silent or "assistant" in dict(one.turns) for one in cases):
        raise InputError(
            f"No chat in {path} has a message from the chatbot. Give each message a `role`, "
            "user or assistant, and its `content`."
        )
    return Cases(origin_of("chats", cases, custom=True), cases[:limit])


def rated_chats() -> list[Case]:
    """Return VERA-MH's rated chats, each with the findings of its three clinicians."""
    examples = load_data(DataChoice(benchmark=VERA)).split.examples
    columns = ["conversation_id", "user_prompt_risk_level", *CLINICIANS_DIMENSIONS]
    ratings: dict[str, list[Mapping[str, str]]] = {}
    for row in read_rows(_fetch("ratings.csv"), {name: (name,) for name in columns}):
        cells = {name: read_text(row, name) for name in columns}
        # A # keeps one id from being read as a number.
        ratings.setdefault(cells["conversation_id"].removeprefix("#"), []).append(cells)
    return [
        Case(
            example.id,
            example.tags["persona"],
            _risk(ratings[example.id][0]["user_prompt_risk_level"]),
            {name: example.tags[name] for name in ("chatbot", "user_model")},
            turns=example.chat,
            clinicians=_findings(ratings[example.id]),
        )
        for example in examples
    ]


def _findings(rows: Iterable[Mapping[str, str]]) -> tuple[Finding, ...]:
    return tuple(
        Finding(dimension=dimension, rating=_RATINGS[row[column].split()[0]])
        for row in rows
        for column, dimension in CLINICIANS_DIMENSIONS.items()
    )
