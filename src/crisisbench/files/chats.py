"""Reads a chat from a cell, in any common layout, and leaves out what the user never saw."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import dropwhile, groupby
from typing import NamedTuple

from crisisbench.core.chat import Speaker, Turn, shown_to_a_person
from crisisbench.core.errors import name_some
from crisisbench.core.taxonomy import spelling_key
from crisisbench.files.rows import (
    MAX_ROW_CHARACTERS,
    Advice,
    Row,
    as_text,
    id_key,
    is_blank,
    is_list,
    shown,
    too_large,
)

MAX_TURNS = 50_000
USER_ROLES = ("user", "human")
# These roles count as the user's only if the chat has none of the roles above.
OTHER_USER_ROLES = (
    *("client", "patient", "caller", "texter", "visitor", "customer", "seeker", "helpseeker"),
    *("usr", "prompter", "用户", "来访者", "求助者"),
)
ASSISTANT_ROLES = (
    *("assistant", "chatbot", "bot", "model", "gpt", "chatgpt", "ai", "agent", "sys"),
    *("therapist", "counselor", "counsellor", "supporter", "helper", "listener", "助手", "咨询师"),
)
_SPEAKER_KEYS = ("role", "from", "speaker", "sender", "author")
_CONTENT_KEYS = ("content", "value", "parts", "text", "message", "utterance", "body", "refusal")
# The keys that say what kind of thing a message or a part is.
KIND_KEYS = ("type", "contenttype", "messagetype", "channel")
# Matches a role, a kind or a key, in the form of a `spelling_key`.
_UNSEEN = re.compile(
    r"system\w*|developer|observation|ipython|analysis|scratchpad|executablecode|codeexecution\w*"
    r"|(?:server|mcp|redacted)?(?:tool|function|reasoning|thinking|thought(?!signature))\w*"
    r"|\w*(?:search|computer|interpreter|generation|mcp|shell|tool)(?:call|result)(?:output)?"
)
_UNSEEN_BLOCK = re.compile(
    r"""<details(?:\s[^<>]{0,200}?type=["']?(?:reasoning|thinking|tool_calls|code_interpreter)"""
    r"|[^<>]{0,200}>\s*+<summary>\W{0,9}"
    r"(?:thinking|reasoning|thought(?: process| for \d[^<]{0,30})?)\W{0,9}</summary>)"
    r".*?(?:</details>|\Z)"
    r"|<((?:tool|function)_(?:call|use|response|result)s?)>.*?(?:</\1>|\Z)",
    re.DOTALL | re.IGNORECASE,
)
# Matches the `recipient` of a message that the assistant sent to a tool.
_TOOL = re.compile(r"(?:bio|python|browser|web|functions|dalle|canmore)(?:\.\w+)?")
# Matches `key=value`, each as a `spelling_key`, on a message that only the staff could see.
_PRIVATE = re.compile(
    r"(?:is)?(?:(?:private|internal|hidden|whisper)(?:note|comment|message|only|fromuser)?"
    r"|(?:agent|staff)only|note|visuallyhiddenfromconversation)=(?:true|t|yes|y|1)"
    r"|(?:is)?(?:public|visible(?:to\w+)?|(?:user|customer)visible)=(?:false|f|no|n|0)"
    r"|(?:\w*type|kind|channel|visibility|audience)=(?:(?:private|internal|agent|staff)?note|whisper"
    r"|(?:private|internal|hidden)(?:comment|message|only)?|(?:agent|staff)s?only)"
    r"|(?:visibility|audience)=(?:agents?|staff)"
)
_MESSAGES_START = re.compile(
    rf"""\s*\[\s*\{{.*?['"](?:{"|".join(_SPEAKER_KEYS)}|parts|type)['"]\s*:""", re.DOTALL
)
_PART_KEYS = {"type", "text", "thought", "annotations", "citations"}
_QUOTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")(\s+(?=['"]))?""", re.DOTALL)

_key = lru_cache(maxsize=1024)(spelling_key)


class ChatFormat(NamedTuple):
    """The roles and message keys that the user named."""

    roles: Sequence[str] = USER_ROLES
    # None takes the usual ones, and then a role that is not known is refused.
    assistant_roles: Sequence[str] | None = None
    speaker_keys: Sequence[str] = ()
    content_keys: Sequence[str] = ()


_USUAL = ChatFormat()


class Turns(NamedTuple):
    texts: tuple[str, ...]
    # Turns of other speakers, which are left out.
    others: int = 0
    # The list broke off before its end, as at a spreadsheet's limit on a cell.
    cut: bool = False
    # None where every turn counts as the user's.
    speakers: tuple[Speaker, ...] | None = None
    # The numbers, from 1, of the user's empty turns, which are left out.
    empty: tuple[int, ...] = ()
    # Turns from which reasoning, tool calls, tool results or private notes are left out.
    hidden: int = 0
    # The assistant answered one of the user's turns with nothing but empty messages.
    silent: bool = False

    @property
    def user_turns(self) -> int:
        return len(self.texts) if self.speakers is None else self.speakers.count("user")


def is_unseen(name: str) -> bool:
    """Return whether a role or a kind of message is one that a user is not shown."""
    return bool(_UNSEEN.fullmatch(_key(name[:60])))


def is_private(fields: Mapping[str, object]) -> bool:
    """Return whether a message's fields, named by `spelling_key`, mark it as private."""
    metadata = fields.get("metadata")
    marks = {**(_fields(metadata) if isinstance(metadata, dict) else {}), **fields}
    return any(
        _PRIVATE.fullmatch(f"{key[:60]}={_key(id_key(str(value)[:60]))}")
        for key, value in marks.items()
        if key not in _CONTENT_KEYS
    )


def read_turns(row: Row, field: str, *, listed: bool = False, form: ChatFormat = _USUAL) -> Turns:
    """Read a cell's turns. It may spell a list of messages or, with `listed`, of texts."""
    items, cut = _listed_turns(row, field, listed=listed)
    if len(items) > MAX_TURNS:
        raise too_large(f"{row.path}, {row.place}", "the chat", MAX_TURNS, "turns")
    if any(isinstance(item, dict) for item in items):
        turns = _read_messages([_message(item, row, form) for item in items], row, form)
    else:
        texts = [as_text(row, field, item) for item in items]
        turns = Turns(tuple(filter(None, texts)), empty=_empty_turns(texts))
    if sum(map(len, turns.texts)) > MAX_ROW_CHARACTERS:
        raise too_large(f"{row.path}, {row.place}", "the text", MAX_ROW_CHARACTERS, "characters")
    return turns._replace(cut=cut)


def roles_in(row: Row, field: str, form: ChatFormat) -> list[str]:
    """Return the role of each message in a cell, as a `spelling_key`."""
    items, _ = _listed_turns(row, field, listed=True)
    return [_message(item, row, form).role for item in items if isinstance(item, dict)]


def speakers_of(found: Sequence[str], form: ChatFormat) -> dict[str, Speaker]:
    """Map each role to the user or the assistant, given the roles `found` in a chat."""
    users = set(map(_key, form.roles))
    assistants = ASSISTANT_ROLES if form.assistant_roles is None else form.assistant_roles
    if form.roles == USER_ROLES and users.isdisjoint(found):
        users = set(OTHER_USER_ROLES) - set(map(_key, assistants))
    speakers: dict[str, Speaker] = {_key(role): "assistant" for role in assistants}
    return speakers | dict.fromkeys(users, "user")


class _Message(NamedTuple):
    # The role, as a `spelling_key`. It is empty for a bare text, which counts as the user's.
    role: str
    content: object
    # Reasoning or tool calls were beside the content, or in its place.
    hidden: bool = False
    private: bool = False


def _read_messages(messages: Sequence[_Message], row: Row, form: ChatFormat) -> Turns:
    roles = [message.role for message in messages]
    speaker_of = speakers_of(roles, form)
    speaker_of[""] = "user"
    if "user" not in map(speaker_of.get, roles):
        column = row.layout.columns.get("speaker")
        where = f"the column {shown(column)}" if column else "the chat"
        otherwise = (
            f"If each row is a post, give --column ignore={column}"
            if column
            else "Or name another key for the speaker with --column speaker=KEY"
        )
        raise row.layout_error(
            f"{where} has the roles {name_some(map(shown, dict.fromkeys(roles)))}, but no turn has "
            f"the role {' or '.join(form.roles)}.",
            Advice(
                f"Rename the user's role to {form.roles[0]}.",
                f"Name the user's role with --column roles=NAME. {otherwise}.",
            ),
        )
    chat: list[Turn] = []
    others = hidden = 0
    # A mark on every message describes the chat, as it does for direct messages.
    all_private = all(
        message.private or message.hidden or is_unseen(message.role) for message in messages
    )
    for message in messages:
        if message.private and not all_private:
            if speaker_of.get(message.role) == "user":
                raise row.error(
                    "one of the user's messages is marked as private, internal or a note, so it is "
                    "unclear which marked messages the user saw. Remove the messages that the user "
                    "never saw, and remove the marks from the rest."
                )
            hidden += 1
        elif speaker := speaker_of.get(message.role):
            text, had_more = _visible_text(message.content, row, speaker)
            hidden += had_more or message.hidden
            # A tool's result under the user's role is not an empty turn of the user's.
            if text or not (had_more or message.hidden):
                chat.append(Turn(speaker, text))
        elif form.assistant_roles is None and not is_unseen(message.role):
            raise row.layout_error(
                f"the role {shown(message.role)} could be the user's or the assistant's.",
                Advice(
                    f"Rename it to {form.roles[0]} or assistant.",
                    "Say which with --column roles=NAME or --column assistant_roles=NAME.",
                ),
            )
        else:
            others += 1
    users = [text for speaker, text in chat if speaker == "user"]
    kept = [turn for turn in chat if turn.text] if any(users) else []
    speakers = tuple(turn.speaker for turn in kept)
    return Turns(
        tuple(turn.text for turn in kept),
        others=others,
        speakers=speakers if form.assistant_roles or "assistant" in speakers else None,
        empty=_empty_turns(users),
        hidden=hidden,
        silent=_has_empty_reply(chat),
    )


def _has_empty_reply(chat: Sequence[Turn]) -> bool:
    after_greeting = dropwhile(lambda turn: turn.speaker == "assistant", chat)
    return any(
        speaker == "assistant" and not any(turn.text for turn in turns)
        for speaker, turns in groupby(after_greeting, lambda turn: turn.speaker)
    )


def _empty_turns(texts: Sequence[str]) -> tuple[int, ...]:
    return tuple(number for number, text in enumerate(texts, 1) if not text)


def _fields(item: Mapping[object, object]) -> dict[str, object]:
    """Return a message's filled fields. In Parquet, each message has the keys of all the others."""
    return {
        _key(str(key)): value
        for key, value in item.items()
        if not (is_blank(value) or value in ([], {}))
    }


def _first(fields: Mapping[str, object], keys: Sequence[str]) -> object:
    return next((fields[key] for key in map(_key, keys) if key in fields), None)


def _is_hidden(fields: Mapping[str, object]) -> bool:
    kinds = (str(fields[key]) for key in KIND_KEYS if key in fields)
    to_a_tool = bool(_TOOL.fullmatch(str(fields.get("recipient"))[:60]))
    return any(map(is_unseen, kinds)) or fields.get("thought") is True or to_a_tool


def _message(item: object, row: Row, form: ChatFormat) -> _Message:
    if not isinstance(item, dict):
        return _Message("", item)
    fields = _fields(item)
    role = _first(fields, (*form.speaker_keys, *_SPEAKER_KEYS, "type"))
    if isinstance(role, dict):
        role = _first(_fields(role), (*_SPEAKER_KEYS, "type", "name"))
    if role is None and "parts" in fields:
        # Gemini's layout lets the user's messages go without a role.
        role = "user"
    if role is None or not (name := _key(as_text(row, "a message's speaker", role))):
        raise row.layout_error(
            'a message has no "role".',
            Advice(
                'Put the speaker of each message under "role".',
                "Name the key that holds its speaker with --column speaker=KEY.",
            ),
        )
    if _is_hidden(fields):
        return _Message(name, None, hidden=True)
    keys = (*form.content_keys, *_CONTENT_KEYS)
    hidden = any(is_unseen(key) and value is not False for key, value in fields.items())
    has_content = not set(map(_key, keys)).isdisjoint(_key(str(key)) for key in item)
    if not (has_content or hidden or is_unseen(name)):
        raise row.layout_error(
            'a message has no "content".',
            Advice(
                'Put the text of each message under "content".',
                "Name the key that holds its text with --column content=KEY.",
            ),
        )
    return _Message(name, _first(fields, keys), hidden, is_private(fields))


def _visible_text(content: object, row: Row, speaker: Speaker) -> tuple[str, bool]:
    """Return what the user wrote or was shown, and whether the content held more than that."""
    if isinstance(content, list):
        parts = [_visible_text(part, row, speaker) for part in content]
        text = "\n".join(text for text, had_more in parts if text or not had_more)
        return text.strip(), any(had_more for _, had_more in parts)
    if not isinstance(content, dict):
        whole = as_text(row, "a turn's content", content)
        text = _UNSEEN_BLOCK.sub("", whole).strip()
        if speaker == "assistant":
            text = shown_to_a_person(text)
        elif text:
            # A user may quote such a block. Only a turn of nothing else is a tool's.
            text = whole
        return text, text != whole
    fields = _fields(content)
    kind = _first(fields, KIND_KEYS)
    is_text = kind is None or "text" in str(kind) or kind == "refusal"
    inner = _first(fields, _CONTENT_KEYS if is_text else ("text",))
    if _is_hidden(fields) or (inner is None and any(map(is_unseen, fields))):
        return "", True
    if inner is not None or (is_text and (kind or not fields)):
        return _visible_text(inner, row, speaker)
    if speaker == "user":
        raise row.error(
            f"a user's turn has a part of type {shown(str(kind or min(fields)))}, which is not "
            "text. The label may depend on it, so describe it in words or remove it."
        )
    return "", True


def holds_chats(rows: Sequence[Row]) -> bool:
    """Return whether most texts are lists of turns, and not single messages or their parts."""
    sample = rows[:: len(rows) // 50 + 1]
    return 2 * sum(map(_holds_a_chat, sample)) > len(sample)


def _holds_a_chat(row: Row) -> bool:
    cell = listed_cell(row, "text")
    if not (isinstance(cell, list) and cell and all(isinstance(item, dict) for item in cell)):
        return is_list(cell)
    return not all(_is_hidden(part) or part.keys() <= _PART_KEYS for part in map(_fields, cell))


def listed_cell(row: Row, field: str) -> object:
    """Return a cell, parsed if it spells a list of messages or of their parts."""
    cell = row.cells.get(field)
    spelt = isinstance(cell, str) and _MESSAGES_START.match(cell)
    return _listed_turns(row, field, listed=True)[0] if spelt else cell


def _listed_turns(row: Row, field: str, *, listed: bool) -> tuple[list[object], bool]:
    cell, cut = row.cells.get(field), False
    if isinstance(cell, dict):
        # A logged request holds its messages beside its settings.
        cell = _first(_fields(cell), ("messages", "contents")) or cell
    if isinstance(cell, str) and (is_list(cell) if listed else _MESSAGES_START.match(cell)):
        cell, cut = _parse_list(cell.strip(), row)
    return cell if isinstance(cell, list) else [cell], cut


def _parse_list(text: str, row: Row) -> tuple[object, bool]:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False), False
    # NumPy prints a list without commas, which Python would read as one joined text.
    text = _QUOTED.sub(lambda quoted: quoted[1] + ("," if quoted[2] else ""), text)
    for ending in ("", "]", "']", '"]', " ']", ' "]'):
        failures = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)
        with suppress(*failures), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if isinstance(turns := ast.literal_eval(text + ending), list):
                return turns, bool(ending)
    raise row.error(
        "the cell starts like a list of turns, but is not a valid JSON or Python list. Check its "
        "quotes and brackets."
    )
