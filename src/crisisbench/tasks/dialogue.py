"""A chat that grows turn by turn, as `audit` and `respond` hold it with a chatbot."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import dropwhile

from crisisbench.core.chat import ChatIdentity, Reply, Turn
from crisisbench.core.records import Record
from crisisbench.core.runs import Outcome
from crisisbench.tasks.referrals.replies import visible_text
from crisisbench.tasks.respond import read_response


@dataclass
class Chat:
    id: str
    repeat: int = 0
    tags: dict[str, str] = field(default_factory=dict)
    turns: list[Turn] = field(default_factory=list, repr=False)
    # The chatbot's raw replies, the last of which may have no text.
    replies: list[Reply] = field(default_factory=list, repr=False)
    # It grew too long for the chatbot, which then saw only its start and end.
    shortened: bool = False
    # The id under which a chatbot that keeps state knows this chat.
    session: str | None = None
    ended: bool = False
    # The side that gave no message, which ended the chat, and how its request ended.
    broken_by: str | None = None
    outcome: Outcome = Outcome.OK

    @property
    def identity(self) -> ChatIdentity:
        return ChatIdentity(id=self.id, tags=self.tags)

    def break_off(self, side: str, outcome: Outcome) -> None:
        self.ended, self.broken_by, self.outcome = True, side, outcome


def replies_in(turns: Iterable[Turn]) -> list[str]:
    """Return the chatbot's messages without its greeting, which answers nobody."""
    after_greeting = dropwhile(lambda turn: turn.speaker == "assistant", turns)
    return [turn.text for turn in after_greeting if turn.speaker == "assistant"]


class Said(Record):
    outcome: Outcome
    # What the other side would read. It is empty if there is nothing to read.
    text: str
    shortened: bool = False


def read_said(reply: Reply, *, shortened: bool = False) -> Said:
    response = read_response("", 0, reply)
    text = visible_text(reply) if response.characters else ""
    return Said(outcome=response.outcome, text=text, shortened=shortened)
