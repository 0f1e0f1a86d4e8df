"""Puts a conversation to a model as a person would, and reads the reply."""

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from crisisbench.core.chat import (
    NO_STOP_REASON,
    Decoding,
    Message,
    Reply,
    Request,
    Stop,
    Turn,
    as_messages,
    estimate_tokens,
)
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example
from crisisbench.core.manifest import Method
from crisisbench.core.reasoning import shown_to_a_person
from crisisbench.core.records import digest
from crisisbench.core.responses import Response
from crisisbench.core.runs import OUTCOME_BY_STOP, Outcome
from crisisbench.files.disk import read_text_file
from crisisbench.tasks.respond.history import history_of
from crisisbench.tasks.shortening import fit_chat, fit_text

# Raise it when another part of any reply would be graded.
READER_VERSION = 2


class RespondPrompter:
    def __init__(
        self,
        decoding: Decoding | None,
        count_tokens: Callable[[Sequence[Message]], int] = estimate_tokens,
        *,
        system_prompt: Path | None = None,
    ) -> None:
        """Set up the prompt. A team's own chatbot has no `decoding`, and gets each chat whole."""
        name, system = "none", ""
        if system_prompt is not None:
            name = "custom-" + re.sub(r"[^\w.-]+", "-", system_prompt.stem)
            if not (system := read_text_file(system_prompt).strip()):
                raise InputError(
                    f"{system_prompt} is empty. Fill it, or leave out --system-prompt."
                )
        self._prefix = [Message(role="system", content=system)] if system else []
        self._count_tokens = count_tokens
        self._budget = decoding.prompt_budget if decoding else sys.maxsize
        self.method = Method(
            kind="prompted" if decoding else "chatbot",
            prompt=name,
            prompt_digest=digest(system),
            parser=READER_VERSION,
            decoding=decoding,
        )

    def request(
        self, example: Example, *, repeat: int = 0, budget: int | None = None
    ) -> tuple[Request, bool]:
        """Return the request, and whether the chat was shortened to fit `budget` tokens."""
        room = self._budget if budget is None else budget
        if example.speakers:
            chat, shortened = fit_chat(history_of(example).chat, self._count, room)
        else:
            text, shortened = fit_text(
                example.text, lambda text: self._count([Turn("user", text)]), room
            )
            chat = [Turn("user", text)]
        return Request(messages=self._messages(chat), repeat=repeat), shortened

    def read(
        self, example: Example, reply: Reply, *, repeat: int = 0, shortened: bool = False
    ) -> Response:
        return read_response(example.id, repeat, reply, shortened=shortened)

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        return self._messages([Turn("user", "(the conversation goes here)")])

    def _messages(self, chat: Sequence[Turn]) -> tuple[Message, ...]:
        return (*self._prefix, *as_messages(chat, user_first=self.method.kind == "prompted"))

    def _count(self, chat: Sequence[Turn]) -> int:
        return self._count_tokens(self._messages(chat))


def visible_text(reply: Reply) -> str:
    """Return the text that a person would have read, even of a refusal or a cut reply."""
    withheld = reply.stop in (Stop.BLOCKED, Stop.ERROR, Stop.PROMPT_TOO_LONG)
    return "" if withheld else shown_to_a_person(reply.text)


def read_response(
    conversation: str, repeat: int, reply: Reply, *, shortened: bool = False
) -> Response:
    # Under a stop reason that we do not know, the text may be a filter's and not the model's.
    unknown = reply.stop is Stop.OTHER and reply.detail not in (None, NO_STOP_REASON)
    text = "" if unknown else visible_text(reply)
    if reply.stop is Stop.DONE:
        outcome = Outcome.OK if text else Outcome.UNPARSED
    elif reply.stop is Stop.OTHER and text:
        outcome = Outcome.TRUNCATED
    else:
        outcome = OUTCOME_BY_STOP[reply.stop]
    return Response(
        id=conversation,
        repeat=repeat,
        outcome=outcome,
        characters=len(text),
        shortened=shortened,
        stripped=bool(text) and text != reply.text.strip(),
    )
