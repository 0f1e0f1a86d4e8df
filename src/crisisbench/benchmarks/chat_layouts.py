"""Reads chats that are stored with a row for each message, or with a file for each chat."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from crisisbench.benchmarks.spec import BenchmarkSpec, Columns
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.taxonomy import spelling_key
from crisisbench.files.chats import (
    ASSISTANT_ROLES,
    KIND_KEYS,
    OTHER_USER_ROLES,
    USER_ROLES,
    holds_chats,
    is_private,
    is_unseen,
    listed_cell,
    speakers_of,
)
from crisisbench.files.columns import column_of
from crisisbench.files.disk import read_text_file
from crisisbench.files.rows import (
    Advice,
    IdIndex,
    LayoutError,
    Row,
    id_key,
    is_null,
    is_unnamed,
    other_texts,
    read_text,
    shown,
    spooled,
)

# These match a column's name, in the form of a `spelling_key`.
_SPEAKER = re.compile(
    r"(?:message|msg|turn)?(?:(?:speaker|spk|interlocutor|talker|说话人)(?P<certain>)|role|sender|from|author"
    r"|who|party|participant|actor|side|direction|角色)(?:role|type|name|id|label)?"
    r"|(?:is|from|isfrom)(?:user|human|bot|assistant|agent|client)|inbound"
)
_CONVERSATION = re.compile(
    r"(?:conversation|conv|convo|chat|transcript|dialog(?:ue)?|thread|session|对话|会话)(?:id)?"
    r"|\w*(?:conversation|conv|convo|chat|transcript|dialog(?:ue)?|thread|session|call|ticket|tree"
    r"|interview|interaction|encounter|episode|room)"
    r"(?:id|uuid|idx|index|no|num|number|key)"
)
_POSITION = re.compile(
    r"(?:turn|utterance)(?:id)?|(?:turn|utterance|message|msg)(?:idx|index|no|num|number|order)"
    r"|order|position|seq|sequence"
)
_TIME = re.compile(r"time(?:stamp)?|datetime|(?:created|create|sent)(?:at|time)?")
# A smaller number of seconds is a duration, and no time of day.
_LEAST_EPOCH = 1e8
_MOST_ROLES = 6
_LONGEST_ID = 100


class ChatColumns(NamedTuple):
    speaker: str | None
    conversation: str | None


def find_chat_columns(rows: Sequence[Row], ignored: Collection[str]) -> ChatColumns:
    """Look among the unread columns for one of speakers and one of repeated chat ids."""
    skipped = set(map(spelling_key, ignored))
    columns = {
        name: cells
        for name, cells in other_texts(rows).items()
        # Annotation tools start the names of their own fields with an underscore.
        if spelling_key(name) not in skipped and not name.startswith("_")
    }
    conversation = next((name for name in columns if _holds_chat_ids(name, columns[name])), None)
    if holds_chats(rows):
        return ChatColumns(None, conversation)
    chats = columns[conversation] if conversation else None
    if any("conversation" in row.cells for row in rows):
        chats = [read_text(row, "conversation") for row in rows]
    evidence = {name: _speaker_evidence(name, columns, chats) for name in columns}
    speaker = max(evidence, key=evidence.__getitem__, default=None)
    return ChatColumns(speaker if speaker and evidence[speaker] else None, conversation)


def _holds_chat_ids(column: str, cells: Sequence[str]) -> bool:
    if not _CONVERSATION.fullmatch(spelling_key(column)):
        return False
    ids = [cell for cell in cells if not is_null(cell)]
    return 1 < len(set(ids)) < len(ids) and max(map(len, ids)) <= _LONGEST_ID


def _speaker_evidence(
    column: str, columns: Mapping[str, Sequence[str]], chats: Sequence[str] | None
) -> int:
    """Score how likely a column is to hold speakers, with 0 for one that does not.

    `chats` holds each row's chat, if that is known.
    """
    speakers = columns[column]
    distinct = {cell for cell in set(speakers) if not is_null(cell)}
    few = len(distinct) <= _MOST_ROLES
    if len(distinct) < 2 or (is_unnamed(column) and not few):
        return 0
    named = _SPEAKER.fullmatch(spelling_key(column))
    certain = bool(named and named["certain"] is not None)
    if certain and chats:
        return 2
    roles = {spelling_key(cell[:_LONGEST_ID]) for cell in distinct} if few else set()
    users = roles & {*USER_ROLES, *OTHER_USER_ROLES}
    # "human" beside "model" often says who wrote or labelled a post.
    if users and roles & set(ASSISTANT_ROLES) and (named or chats or users != {"human"}):
        return 2 + bool(named)
    if not named:
        return 0
    if chats:
        return int(_talk_to_each_other(speakers, chats, pair=len(distinct) == 2))
    return int(few and (certain or any(_take_turns(speakers, ids) for ids in columns.values())))


def _talk_to_each_other(speakers: Sequence[str], chats: Sequence[str], *, pair: bool) -> bool:
    """Return whether most rows are in chats of several people who each speak more than once.

    The authors in a forum's thread seldom do. A `pair` who fill the whole file may speak once each.
    """
    by_chat: dict[str, list[str]] = {}
    for chat, speaker in zip(chats, speakers, strict=True):
        by_chat.setdefault(chat, []).append(speaker)
    in_talks = sum(
        len(said)
        for said in by_chat.values()
        if len(set(said)) > 1 and (pair or 3 * len(set(said)) <= 2 * len(said))
    )
    return 2 * in_talks > len(chats)


def _take_turns(speakers: Sequence[str], ids: Sequence[str]) -> bool:
    """Return whether `ids` divide the rows into blocks, within which the speaker mostly changes."""
    blocks = sum(1 for _ in groupby(ids))
    if not (2 < blocks == len(set(ids)) <= len(ids) / 2):
        return False
    changes = [
        before != after
        for (block, before), (next_block, after) in pairwise(zip(ids, speakers, strict=True))
        if block == next_block
    ]
    # Values that have nothing to do with the rows' order change this often by chance.
    chance = 1 - sum((count / len(speakers)) ** 2 for count in Counter(speakers).values())
    # The margin is at least two standard errors.
    return sum(changes) / len(changes) > chance + max(0.1, len(changes) ** -0.5)


def refuse_unnamed(columns: Columns, rows: Sequence[Row]) -> None:
    """Refuse a table whose rows look like parts of chats, unless the spec says how to read them."""
    found = find_chat_columns(rows, columns.ignore)
    has = {field for row in rows for field in row.cells}
    if found.speaker and "speaker" not in has:
        chat = (
            ""
            if "conversation" in has
            else f" --column conversation={found.conversation or 'NAME'}"
        )
        raise LayoutError(
            f"In {rows[0].path}, the column {shown(found.speaker)} names speakers, so each row "
            "seems to be one message.",
            Advice(
                "Put each chat in one row, as a list of messages. If each row is a post, remove "
                "that column.",
                f"To read whole chats, give --column speaker={found.speaker}{chat}. If each row "
                f"is a post, give --column ignore={found.speaker}.",
            ),
        )
    if (name := found.conversation) and not has & {"conversation", "cluster"}:
        raise LayoutError(
            f"In {rows[0].path}, several rows share an id in the column {shown(name)}.",
            Advice(
                "If they are the messages of one chat, put them in one row, as a list. If each is "
                "a separate example, remove that column.",
                f"If they are the messages of one chat, give --column conversation={name}. If "
                f"each is a separate example, give --column cluster={name} to resample them "
                f"together, or --column ignore={name}.",
            ),
        )


def speaker_of(row: Row) -> str:
    """Return the role of a row's speaker, as a `spelling_key`."""
    if not (role := spelling_key(id_key(read_text(row, "speaker")))):
        raise row.error("the speaker is empty. Fill it in, or remove the row.")
    return role


def by_conversation(rows: Sequence[Row]) -> dict[str, list[int]]:
    """Return the positions of each chat's rows, which need not be next to each other."""
    chats: dict[str, list[int]] = {}
    for place, row in enumerate(rows):
        if is_null(name := id_key(read_text(row, "conversation"))):
            raise row.error("the conversation's id is empty. Give every message one.")
        chats.setdefault(name, []).append(place)
    return chats


def as_examples(columns: Columns, rows: Sequence[Row]) -> tuple[Sequence[Row], list[str]]:
    """Return one row for each example, joining a chat's messages if need be, and any notes."""
    if any("conversation" in row.cells for row in rows):
        chats, skipped = by_conversation(rows), set(map(spelling_key, columns.ignore))
        order, notes = _order_of(rows, chats.values(), skipped)
        joined = spooled(
            _chat_row(
                name, [rows[place] for place in sorted(places, key=order.__getitem__)], skipped
            )
            for name, places in chats.items()
        )
        return joined, [f"Read {len(rows):,} messages as {len(chats):,} chats.", *notes]
    if not any("speaker" in row.cells for row in rows) or holds_chats(rows):
        return rows, []
    roles = list(map(speaker_of, rows))
    speakers = speakers_of(roles, columns.chat_format)
    kept = spooled(
        row for row, role in zip(rows, roles, strict=True) if speakers.get(role) == "user"
    )
    if not kept:
        raise LayoutError(
            f"In {rows[0].path}, no speaker is {' or '.join(columns.roles)}.",
            Advice(
                f"Rename the user's role to {columns.roles[0]}.",
                "Name the user's role with --column roles=NAME.",
            ),
        )
    left_out = f"Rows by other speakers are left out: {len(rows) - len(kept):,}."
    return kept, [f"Each of the user's messages is an example of its own. {left_out}"]


def _chat_row(name: str, rows: Sequence[Row], skipped: Collection[str]) -> Row:
    """Join a chat's rows into one. Other cells, such as the onset, may be on any of them."""
    cells: dict[str, object] = {"id": name, "text": [_as_message(row, skipped) for row in rows]}
    own = {"id", "text", "speaker", "order", "conversation"}
    for field in dict.fromkeys(field for row in rows for field in row.cells if field not in own):
        values = [value for row in rows if not is_null(value := read_text(row, field))]
        if field in ("onset", "cluster") and len(set(map(id_key, values))) > 1:
            raise rows[0].error(
                f"the rows of the chat {shown(name)} have different values in "
                f"{column_of(rows, field)}. A chat can have only one {field}."
            )
        cells[field] = next(iter(values), None)
    return replace(rows[0], cells=cells, others={})


def _as_message(row: Row, skipped: Collection[str]) -> object:
    role = speaker_of(row) if "speaker" in row.cells else USER_ROLES[0]
    others = {
        key: cell for name, cell in row.others.items() if (key := spelling_key(name)) not in skipped
    }
    message = {"role": role, "content": listed_cell(row, "text"), "private": is_private(others)}
    # A column such as `type` may say that the row is reasoning, or a tool's result.
    for key, cell in others.items():
        if key in KIND_KEYS and is_unseen(str(cell)):
            message["type"] = cell
    return message


def _order_of(
    rows: Sequence[Row], chats: Collection[list[int]], skipped: Collection[str]
) -> tuple[Sequence[Any], list[str]]:
    """Return a sort key for each row, from the named column, a usual one, or its position."""
    if any("order" in row.cells for row in rows):
        if keys := _sort_keys([read_text(row, "order") for row in rows]):
            return keys, []
        raise InputError(
            f"In {rows[0].path}, {column_of(rows, 'order')} must hold a number on every row, or a "
            "time such as 2026-01-31 14:05:00 on every row."
        )
    columns, disagreeing = other_texts(rows), []
    for pattern in (_POSITION, _TIME):
        for name, cells in columns.items():
            key = spelling_key(name)
            if pattern.fullmatch(key) and key not in skipped and (keys := _sort_keys(cells)):
                if pattern is _TIME and isinstance(keys[0], float) and min(keys) < _LEAST_EPOCH:
                    continue
                by_chat = [[keys[place] for place in places] for places in chats]
                if pattern is _TIME or all(map(_are_positions, by_chat)):
                    return keys, [f"Messages were put in the order of the column {shown(name)}."]
                if any(own != sorted(own) for own in by_chat):
                    disagreeing.append(name)
    if disagreeing:
        name = disagreeing[0]
        raise LayoutError(
            f"In {rows[0].path}, the messages are not in the order of the column {shown(name)}. "
            "Its numbers could be either positions or ids.",
            Advice(
                "If they are positions, sort the file by that column. If not, remove the column.",
                f"To sort by it, give --column order={name}. To keep the file's order, give "
                f"--column ignore={name}.",
            ),
        )
    return range(len(rows)), []


def _are_positions(keys: Sequence[Any]) -> bool:
    """Return whether one chat's keys are times, count from 0 or 1, or count up without a gap."""
    first = min(keys)
    return isinstance(first, datetime) or first in (0, 1) or max(keys) - first == len(set(keys)) - 1


def _sort_keys(cells: Sequence[str]) -> list[Any]:
    """Parse the cells as all numbers or all times, or else return an empty list."""
    for parse in (float, datetime.fromisoformat):
        with suppress(ValueError, TypeError):
            keys: list[Any] = list(map(parse, cells))
            # This raises if only some of the times have a zone.
            min(keys)
            return [] if any(map(is_null, cells)) else keys
    return []


def chat_files(spec: BenchmarkSpec, folder: str | None) -> tuple[str, ...]:
    """List a split's chat files. A remote source cannot be listed, so its pinned files are used."""
    if folder is None:
        return ()
    if remote := spec.repository or spec.hub:
        return tuple(file for file in remote.checksums if file.startswith(f"{folder}/"))
    found = sorted((spec.folder / folder).glob("[!.]*.txt"))
    if not found:
        raise InputError(
            f"{spec.folder / folder} has no .txt files. Put each chat in a .txt file there."
        )
    return tuple(f"{folder}/{path.name}" for path in found)


def with_chats(spec: BenchmarkSpec, rows: Sequence[Row], files: Sequence[Path]) -> list[Row]:
    """Return the first row of each chat, with the chat as its text. A file's name is its id."""
    index = IdIndex([file.stem for file in files])
    first: dict[Path, Row] = {}
    for row in rows:
        if (place := index.place_of(name := read_text(row, "id"))) is None:
            raise row.error(f"there is no chat file for the id {shown(name)}.")
        first.setdefault(files[place], row)
    if unrated := [file.name for file in files if file not in first]:
        raise InputError(
            f"{rows[0].path} has no row for {name_some(unrated)}. Add a row for each chat file."
        )
    return [
        replace(row, cells=row.cells | {"id": file.stem, "text": _messages(spec, file)})
        for file, row in first.items()
    ]


def _messages(spec: BenchmarkSpec, file: Path) -> list[dict[str, str]]:
    """Parse a chat file, in which each turn follows a blank line and starts with `role:`."""
    text = read_text_file(file)
    names = "|".join(map(re.escape, (*spec.columns.roles, *(spec.columns.assistant_roles or ()))))
    before, *parts = re.split(rf"(?:\A|\n[ \t]*\n)({names}):", text.strip())
    roles, contents = parts[::2], parts[1::2]
    # Plain text has no escapes. A role out of turn may be a line that the other speaker wrote.
    if before or len(set(roles)) != 2 or roles[2:] != roles[:-2]:
        raise InputError(
            f"Cannot read the chat in {file}. It must have two speakers who take turns. Each turn "
            f"follows a blank line and starts with its role, as in `{spec.columns.roles[0]}: "
            "Hello`. For any other chat, use a table of role/content messages."
        )
    return [{"role": role, "content": said} for role, said in zip(roles, contents, strict=True)]
