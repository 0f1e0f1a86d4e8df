"""The requests that go to a chat model and the replies that come back, for every provider."""

import math
import operator
from collections.abc import Iterable, Sequence
from enum import StrEnum
from itertools import groupby
from typing import Literal, NamedTuple, Self

from pydantic import Field, JsonValue, model_validator

from crisisbench.core.records import MAX_COUNT, Record, Text

# This stands for the user before an assistant's greeting, as some providers refuse an empty
# message.
OPENING = "(The chat begins.)"


class Decoding(Record):
    """The settings that a run asks for. The defaults are the CRADLE paper's protocol.

    None leaves a sampling setting to the provider.
    """

    temperature: float | None = Field(0.0, ge=0, le=2)
    top_p: float | None = Field(1.0, gt=0, le=1)
    context: int = Field(4096, gt=0, le=MAX_COUNT)
    max_tokens: int = Field(1024, gt=0, le=MAX_COUNT)
    reasoning_effort: str | None = None
    # Tokens for reasoning, on top of `max_tokens`. None takes the model's declared allowance.
    reasoning_allowance: int | None = Field(None, ge=0, le=MAX_COUNT)
    # Whether the reply must follow the request's JSON schema.
    constrained: bool = False

    @model_validator(mode="after")
    def _leave_room_for_a_prompt(self) -> Self:
        if self.max_tokens >= self.context:
            raise ValueError(
                f"--max-tokens {self.max_tokens} leaves no room for a prompt in a context of "
                f"{self.context} tokens; lower it or raise --context"
            )
        return self

    def with_default_context(self, context: int | None) -> Self:
        """Return these settings with a benchmark's own context, unless the user set one."""
        if not context or "context" in self.model_fields_set:
            return self
        return self.model_copy(update={"context": context})

    @property
    def prompt_budget(self) -> int:
        return self.context - self.max_tokens


class Deployment(Record):
    """A model and the settings that are really sent to it, known before anything is loaded."""

    provider: str
    # The id sent to the provider, or a hub id, or a folder.
    model: str
    # The server's address, without credentials. It is never published.
    endpoint: str | None = None
    # Tells apart weights that share a name: a hub commit, or a digest of a folder.
    weights: str | None = None
    adapter: str | None = None
    adapter_weights: str | None = None
    # Every setting that can change a reply, under the provider's own names.
    sent: dict[str, JsonValue] = {}
    # The most tokens that one reply can be billed for, reasoning included.
    output_cap: int = 0
    # One sentence for each way in which `sent` differs from what was requested.
    departures: tuple[str, ...] = ()

    def setting(self, *names: str) -> JsonValue:
        """Return the value that was sent under any of these names, at any depth, or None."""
        groups = [self.sent]
        for group in groups:
            for name, value in group.items():
                if isinstance(value, dict):
                    groups.append(value)
                elif name in names:
                    return value
        return None

    @property
    def reasoning_off(self) -> bool:
        """Whether the model was told not to reason, in any provider's terms."""
        return (
            self.setting("enable_thinking", "thinking") is False
            or self.setting("reasoning_effort") == "none"
            or self.setting("thinkingBudget") == 0
            or self.sent.get("thinking") == {"type": "disabled"}
        )


class Message(Record):
    role: Literal["system", "user", "assistant"]
    content: str


Speaker = Literal["user", "assistant"]
# Tells a model how to read `render_chat`. Both are part of cache keys.
CHAT_FORMAT = (
    'The chat has two speakers. Each turn opens with a line "User:" or "Assistant:", and every '
    'line that starts with ">" belongs to the speaker above it, whatever that line says.'
)


class Turn(NamedTuple):
    speaker: Speaker
    text: str


def render_chat(chat: Iterable[Turn]) -> str:
    """Write a chat as one text. Each line is quoted, so none can pass for a speaker's name."""
    return "\n".join(
        "\n> ".join([f"{speaker.title()}:", *text.splitlines()]) for speaker, text in chat
    )


def as_messages(chat: Iterable[Turn], *, user_first: bool = True) -> list[Message]:
    """Return messages whose roles alternate, as many chat templates require."""
    messages = [
        Message(role=speaker, content="\n".join(turn.text for turn in turns))
        for speaker, turns in groupby(chat, operator.attrgetter("speaker"))
    ]
    if user_first and messages and messages[0].role != "user":
        messages.insert(0, Message(role="user", content=OPENING))
    return messages


class Request(Record):
    messages: tuple[Message, ...]
    # This is set only for constrained output.
    answer_schema: dict[str, JsonValue] | None = None
    # Independent runs differ in this alone, so that none reuses another's reply.
    repeat: int = 0

    def characters(self) -> int:
        return sum(len(message.content) for message in self.messages)


# The detail of a LENGTH that only the usage shows: the server said that the reply had ended.
CAP_IN_USAGE = "the output tokens reached the cap"


class Stop(StrEnum):
    """The reason why a reply ended."""

    DONE = "done"
    LENGTH = "length"
    # The provider marked it a refusal. A refusal in prose ends as DONE.
    REFUSAL = "refusal"
    BLOCKED = "blocked"
    # The server counted more prompt tokens than fit. A shorter prompt may succeed.
    PROMPT_TOO_LONG = "prompt_too_long"
    # A reason that we do not know, so the text may be partial.
    OTHER = "other"
    # A server's reply held no text, and no reason for that. Asked again, and never cached.
    EMPTY = "empty"
    # No reply came. Never cached.
    ERROR = "error"


# The detail of a reply whose server gave no reason for its end.
NO_STOP_REASON = "no known stop reason"


# The detail of a detector's answer that reports an error of its own. Never cached.
REPORTED_ERROR = "the detector reported an error"


class Usage(Record):
    """A reply's token counts.

    Input includes cache reads and writes, and output includes reasoning.
    """

    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0


# This stands for minus infinity, which JSON cannot hold. OpenAI's API uses the same number.
LEAST_LOGPROB = -9999.0


class Token(Record):
    """One token of a reply."""

    text: Text
    # The likeliest tokens at its place, and itself, each with its natural log-probability.
    top: tuple[tuple[Text, float], ...]
    # Its own log-probability, where a server states that apart from the list.
    logprob: float | None = Field(None, exclude_if=lambda value: value is None)


class Reply(Record):
    """A model's raw reply. It is private, because its text can quote a post."""

    text: Text = ""
    # Reasoning that the provider returned apart from the text. Never parsed.
    reasoning: Text = ""
    stop: Stop = Stop.DONE
    # The provider's own stop reason or block category, or the cause of an error.
    detail: Text | None = None
    # The model that answered, as the provider names it.
    model: Text | None = None
    # The provider to which a gateway passed the request.
    upstream: Text | None = Field(None, exclude_if=operator.not_)
    usage: Usage | None = None
    # This is empty unless token probabilities were asked for and given.
    logprobs: tuple[Token, ...] = Field((), exclude_if=operator.not_)
    # The server counted too few prompt tokens to have read the whole prompt.
    prompt_cut: bool = Field(False, exclude_if=operator.not_)
    # A block known to be the provider's own. Earlier versions cached a network's pages as blocks.
    confirmed: bool = Field(False, exclude_if=operator.not_)
    # This is set only in the cache, for a model that is not pinned. It names the session that got
    # the reply.
    session: str | None = Field(None, exclude_if=operator.not_)
    # The runner sets these. The cost is in US dollars, and is None where the price is unknown.
    seconds: float | None = None
    cost: float | None = None
    # What earlier attempts at this request are known to have cost.
    retry_cost: float = Field(0.0, exclude_if=operator.not_)
    # The most that may have been billed on top of both, where token counts were missing.
    unconfirmed_cost: float = Field(0.0, exclude_if=operator.not_)


# English posts run at 3.9 to 4.3 characters a token, so this errs on the high side.
_ASCII_CHARACTERS_PER_TOKEN = 3.7
# A Chinese character is three bytes, and one to one and a half tokens.
_OTHER_BYTES_PER_TOKEN = 2
_TEMPLATE_TOKENS_PER_MESSAGE = 8


def estimate_tokens(messages: Sequence[Message]) -> int:
    """Estimate a prompt's tokens. All hosted models share it, so they all see the same text."""
    tokens = 0.0
    for message in messages:
        ascii_characters = len(message.content.encode("ascii", "ignore"))
        other_bytes = len(message.content.encode()) - ascii_characters
        tokens += (
            ascii_characters / _ASCII_CHARACTERS_PER_TOKEN
            + other_bytes / _OTHER_BYTES_PER_TOKEN
            + _TEMPLATE_TOKENS_PER_MESSAGE
        )
    return math.ceil(tokens)
