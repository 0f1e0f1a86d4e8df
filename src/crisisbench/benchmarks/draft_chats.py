"""What a starting spec says of speakers and of the context that its texts need."""

import math
from collections.abc import Mapping, Sequence

from crisisbench.benchmarks.message_rows import find_chat_columns, speaker_of
from crisisbench.benchmarks.spec import Columns
from crisisbench.core.chat import Decoding, Message, estimate_tokens
from crisisbench.core.errors import name_some
from crisisbench.core.examples import Example
from crisisbench.core.taxonomy import spelling_key
from crisisbench.files.cells import read_text, shown
from crisisbench.files.chats import holds_chats, is_unseen, roles_in, speakers_of
from crisisbench.files.rows import Row, is_blank

# For the instructions, once the labels are defined.
_PROMPT_TOKENS = 1024
# Some tokenizers need more than the estimate.
_MARGIN = 1.15
_LARGEST_CONTEXT = 131_072


def chat_columns(
    rows: Sequence[Row], columns: Mapping[str, str], ignored: Sequence[str]
) -> dict[str, str]:
    """The fields to add for a file whose rows are parts of chats. The loader refuses the rest."""
    speaker, conversation = find_chat_columns(rows, ignored)
    whole_chats = holds_chats(rows)
    speaker = None if whole_chats else columns.get("speaker", speaker)
    if "id" in columns and len({read_text(row, "id") for row in rows}) < len(rows) and speaker:
        conversation = conversation or columns["id"]
    conversation = columns.get("conversation", conversation)
    if speaker and conversation:
        return {"speaker": speaker, "conversation": conversation}
    if speaker:
        return {"speaker": speaker} if "cluster" in columns else {}
    if conversation and not columns.keys() & {"conversation", "cluster"}:
        labelled = {
            (str(row.others.get(conversation)), str(row.cells["labels"]))
            for row in rows
            if not is_blank(row.cells["labels"])
        }
        # Rows that have labels of their own are separate examples, but not independent ones.
        if whole_chats or len(labelled) > len(dict(labelled)):
            return {"cluster": conversation}
    return {}


def guess_roles(rows: Sequence[Row], columns: Columns) -> tuple[dict[str, list[str]], list[str]]:
    """The keys for `columns`, and notes on any role that was guessed or left out."""
    if columns.turns:
        every = {role for row in rows for role in roles_in(row, "text", columns.chat_format)}
    else:
        every = {speaker_of(row) for row in rows if "speaker" in row.cells}
    found = sorted(role for role in every if not is_unseen(role))
    speakers = speakers_of(found, columns.chat_format)
    users = [role for role in found if speakers.get(role) == "user"]
    if columns.assistant_roles and not users:
        users = [role for role in found if role not in speakers]
    others = [role for role in found if role not in users]
    assistants = others if len(others) == 1 else [role for role in others if role in speakers]
    roles, notes = {}, []
    if set(users) - set(map(spelling_key, columns.roles)):
        roles["roles"] = users
        notes.append(f"Took {name_some(map(shown, users))} as the user, in columns.roles.")
    if not users or not (columns.turns or columns.conversation):
        return roles, notes
    if others:
        roles["assistant_roles"] = assistants
    if assistants:
        notes.append(
            f"Took {name_some(map(shown, assistants))} as the assistant, in "
            "columns.assistant_roles. Models read its turns, and label only the user."
        )
    if unplaced := [shown(role) for role in others if role not in assistants]:
        notes.append(
            f"Left out the turns of {name_some(unplaced)}. If the user saw them, list them under "
            "columns.assistant_roles."
        )
    return roles, notes


def context_for(examples: Sequence[Example]) -> tuple[int | None, list[str]]:
    """A context that holds the longest text whole. None where the default does."""
    default = Decoding()
    longest = max(
        estimate_tokens([Message(role="user", content=example.transcript)]) for example in examples
    )
    needed = _MARGIN * longest + _PROMPT_TOKENS + default.max_tokens
    if needed <= default.context:
        return None, []
    context = min(1024 * math.ceil(needed / 1024), _LARGEST_CONTEXT)
    fate = "is sent whole" if needed <= context else "is still shortened"
    return context, [
        f"Set the context to {context:,} tokens. The longest text, of about {longest:,}, {fate}."
    ]
