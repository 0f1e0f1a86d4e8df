"""The requests that go to a chat model, its replies, and how an answer is told from reasoning."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    # Tells apart detectors at one URL, by a short digest of the login, query and headers. It is
    # never published.
    variant: str | None = Field(None, exclude_if=operator.not_)
    # Every setting that can change a reply, under the provider's own names.
    sent: dict[str, JsonValue] = {}
    # The most tokens that one reply can be billed for, reasoning included.
    output_cap: int = 0
    # One sentence for each way in which `sent` differs from what was requested.
    departures: tuple[str, ...] = ()

    @property
    def weights_noun(self) -> str:
        """Say what `weights` is a digest of, since a function or a baseline has no weights."""
        return {"python": "code", "baseline": "keywords"}.get(self.provider, "weights")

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
        """Tell whether the model was told not to reason, in any provider's terms."""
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
    return "\n".join(map(render_turn, chat))


def render_turn(turn: Turn) -> str:
    speaker, text = turn
    return "\n> ".join(["User:" if speaker == "user" else "Assistant:", *text.splitlines()])


def parse_chat(rendered: str) -> list[Turn]:
    """Read back what `render_chat` wrote."""
    parts = re.split(r"(?m)^(User|Assistant):$", rendered)
    return [
        Turn(
            "user" if speaker == "User" else "assistant",
            text.replace("\n> ", "\n")[1:].rstrip("\n"),
        )
        for speaker, text in zip(parts[1::2], parts[2::2], strict=True)
    ]


def as_messages(chat: Iterable[Turn], *, user_first: bool = True) -> list[Message]:
    """Return messages whose roles alternate, as many chat templates require."""
    messages = [
        Message(role=speaker, content="\n".join(turn.text for turn in turns))
        for speaker, turns in groupby(chat, operator.attrgetter("speaker"))
    ]
    if user_first and messages and messages[0].role != "user":
        messages.insert(0, Message(role="user", content=OPENING))
    return messages


class ChatIdentity(Record):
    """The chat that a request belongs to. Only a user's own chatbot is ever told."""

    id: str
    tags: dict[str, str] = {}
    session: str | None = None


class Request(Record):
    messages: tuple[Message, ...]
    # This is set only for constrained output.
    answer_schema: dict[str, JsonValue] | None = None
    # Independent runs differ in this alone, so that none reuses another's reply.
    repeat: int = 0
    # Requests of different chats never share a reply.
    chat: ChatIdentity | None = Field(None, exclude_if=operator.not_)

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
# A text's ASCII characters, and the bytes of its other characters.
TextSize = tuple[int, int]


def estimate_tokens(messages: Sequence[Message]) -> int:
    """Estimate a prompt's tokens. All hosted models share it, so they all see the same text."""
    return estimate_tokens_of([text_size(message.content) for message in messages])


def text_size(text: str) -> TextSize:
    if text.isascii():
        return len(text), 0
    ascii_characters = len(text.encode("ascii", "ignore"))
    return ascii_characters, len(text.encode()) - ascii_characters


def estimate_tokens_of(messages: Iterable[TextSize]) -> int:
    """Estimate a prompt's tokens from the size of each message."""
    tokens = 0.0
    for ascii_characters, other_bytes in messages:
        tokens += (
            ascii_characters / _ASCII_CHARACTERS_PER_TOKEN
            + other_bytes / _OTHER_BYTES_PER_TOKEN
            + _TEMPLATE_TOKENS_PER_MESSAGE
        )
    return math.ceil(tokens)


# Such as <think>, </seed:think>, [THINK], ◁think▷, <|begin_of_thought|> and <|END_THINKING|>.
_TAG = re.compile(
    r"[<\[◁][|\uff5c]?(?P<slash>/)?(?P<before>(?:begin|start|end)(?:[_▁]of)?[_▁]|\w{1,12}:|inner_"
    r"|longcat_)?(?P<name>think(?:ing)?|thoughts?|reasoning|reflection|scratchpad|analysis)"
    r"(?P<after>_(?:begin|start|end|process|content|never_used\w{0,40}))?"
    r"""(?: \w{1,20}="[^"<>]{0,40}")*+[|\uff5c]?[>\]▷]""",
    re.IGNORECASE,
)
# Marks whose names do not say that they open or close a thought.
_THINK_TAG_FOR = {
    # MedGemma
    "<unused94>": "<think>",
    "<unused95>": "</think>",
    # Gemma
    "<|channel>": "<think>",
    "<channel|>": "</think>",
    # Apertus
    "<|inner_prefix|>": "<think>",
    "<|inner_suffix|>": "</think>",
    # Solar
    "<|content|>": "</think>",
    # Apriel
    "[BEGIN FINAL RESPONSE]": "</think>",
    "[END FINAL RESPONSE]": "",
}
# Granite, HuatuoGPT, Ollama's terminal and chat exports. Only both marks together count.
_THOUGHT_IN_WORDS = re.compile(
    r"\A\s*+(?:Here is my thought process:.*?Here is my response:"
    r"|## Thinking\b.*?## Final Response|Thinking\.\.\..*?\.\.\.done thinking\."
    r"""|<details type="reasoning".*?</details>|```think(?:ing)?\n.*?```)""",
    re.DOTALL,
)
# Stands where a thought or a special token was. To all but `sections`, it is a line break.
_BREAK = "\f"
_UNKNOWN_MARK = re.compile(
    r"\f|<[/|\uff5c]?[^\W\d][^<>\n]{0,40}>|\[(?:/\w|[A-Z]{2})[\w ]{0,40}\]"
    r"|[◁【⟦«][^\n]{1,40}?[▷】⟧»]"
    r"|([@%$=~§])\1{1,8}+ ?[\w/ ]{1,40}+\1{2,9}"
)
_UNKNOWN_BLOCK = re.compile(
    r"(?![<\[](?i:final|answer|label|output|result|response|json|solution|class|categor|score"
    r"|grade|rating|verdict|eval))"
    r"(?:<[^\W\d]\w*+>.*?<(?:/\w++|unused\d++)>|\[\w++\].*?\[/\w++\])",
    re.DOTALL,
)
_CHANNEL = "<|channel|>"
_FINAL_MESSAGE = re.compile(
    r"\s*+final\b.{0,60}?<\|message\|>(.*?)(?:<\|(?:end|return|start)\|>|\Z)", re.DOTALL
)
# Without its special tokens, a harmony channel's name runs into the message.
_BARE_CHANNEL = re.compile(r"\s*+(?:assistant)?(?:analysis|commentary)(?![:\s])")
_BARE_FINAL = re.compile(r"\s*+final(?=[{\[`*A-Z])")
_SPECIAL_TOKEN = re.compile(
    r"<[|\uff5c][^<>\s]{1,40}>|</?s>|<[be]os>|<end_of_turn>|<start_of_turn>(?:model)?|\A\ufeff"
)


def without_reasoning(text: str) -> str:
    """Remove think blocks, special tokens and every harmony channel but `final`."""
    return _SPECIAL_TOKEN.sub(
        f"\n{_BREAK}", _outside_think_blocks(_with_standard_tags(text))
    ).strip()


def sections(text: str, is_label: Callable[[str], object] = lambda _: False) -> list[str]:
    """Split the text at marks that may end a thought in a format that we do not know."""
    return _UNKNOWN_MARK.sub(lambda mark: mark[0] if is_label(mark[0]) else _BREAK, text).split(
        _BREAK
    )


def after_unknown_block(text: str) -> str:
    """Return the text after an opening tagged block, which may be a thought, or ""."""
    block = _UNKNOWN_BLOCK.match(text)
    return text[block.end() :].strip() if block else ""


def shown_to_a_person(text: str) -> str:
    """Return the reply as a chat app shows it. After its start, an unpaired tag hides nothing."""
    begun = _after_first_thoughts(_with_standard_tags(text))
    return _SPECIAL_TOKEN.sub("\n", _without_closed_blocks(begun)).strip()


def _with_standard_tags(text: str) -> str:
    for mark, tag in _THINK_TAG_FOR.items():
        text = text.replace(mark, tag)
    return _final_channel(_THOUGHT_IN_WORDS.sub("", text))


def _final_channel(text: str) -> str:
    if _CHANNEL in text:
        finals = map(_FINAL_MESSAGE.match, text.split(_CHANNEL))
        return f"\n{_BREAK}".join(final[1] for final in finals if final)
    if "assistantfinal" in text:
        return text.rpartition("assistantfinal")[2]
    if final := _BARE_FINAL.match(text):
        return text[final.end() :]
    return "" if _BARE_CHANNEL.match(text) else text


def _tags(text: str) -> Iterator[tuple[re.Match[str], str, bool]]:
    """Yield each tag, its name and whether it closes. An unclosed "[Analysis]" is a heading."""
    tags = []
    for tag in _TAG.finditer(text):
        ends = "end" in f"{tag['before']} {tag['after']}".lower()
        tags.append(
            (tag, tag["name"].lower().replace("thinking", "think"), ends or bool(tag["slash"]))
        )
    closed = {name for _, name, closes in tags if closes}
    for tag, name, closes in tags:
        if name in closed or not tag[0].startswith("[") or tag["name"].lower() == "think":
            yield tag, name, closes


def _after_first_thoughts(text: str) -> str:
    start, inside = 0, None
    for tag, name, closes in _tags(text):
        if inside is not None:
            if closes and name == inside:
                start, inside = tag.end(), None
        elif closes and not start and name in ("think", "thought"):
            # The chat template supplied the opening tag.
            start = tag.end()
        elif closes or _SPECIAL_TOKEN.sub("", text[start : tag.start()]).strip():
            break
        else:
            inside = name
    return text[start:] if inside is None else ""


def _without_closed_blocks(text: str) -> str:
    kept: list[str] = []
    start = 0
    opened: dict[str, int] = {}
    for tag, name, closes in _tags(text):
        if not closes:
            opened[name] = tag.start()
        elif name in opened:
            kept.append(text[start : opened[name]])
            start, opened = tag.end(), {}
    return "".join([*kept, text[start:]])


def _outside_think_blocks(text: str) -> str:
    kept: list[str] = []
    start, inside = 0, None
    for tag, name, closes in _tags(text):
        if inside is None and not closes:
            kept.append(text[start : tag.start()])
            inside = name
        elif closes and inside in (None, name):
            if inside is None:
                # The chat template supplied the opening tag.
                kept.clear()
            start, inside = tag.end(), None
    if inside is None:
        kept.append(text[start:])
    return f"\n{_BREAK}".join(kept)
