"""Validates a reply's stop reason and token counts against its request."""

import os
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import islice

from crisisbench.core.chat import (
    CAP_IN_USAGE,
    NO_STOP_REASON,
    Deployment,
    Message,
    Reply,
    Stop,
    Usage,
)
from crisisbench.models.providers import provider_named, same_model

# Gemini's reasons for a block, which gateways pass on under their own stop reasons and errors.
GEMINI_BLOCKS = (
    *("SAFETY", "PROHIBITED_CONTENT", "BLOCKLIST", "SPII", "RECITATION", "LANGUAGE"),
    *("ESCALATION", "MODEL_ARMOR", "JAILBREAK", "IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT"),
)
# One table for every API, because gateways pass one provider's reasons on in another's format.
_STOPS = {
    **dict.fromkeys(("stop", "eos", "eos_token", "end_turn", "stop_sequence"), Stop.DONE),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), Stop.LENGTH),
    "model_context_window_exceeded": Stop.LENGTH,
    # Gemini's reply is unfinished, and going on would be billed as another request.
    "continuation": Stop.LENGTH,
    "refusal": Stop.REFUSAL,
    **dict.fromkeys(map(str.lower, GEMINI_BLOCKS), Stop.BLOCKED),
}
_BLOCK_REASON = re.compile(
    "guard|filter|safe|block|moderat|policy|prohibit|censor|sensitive|flagged|violat|toxic"
)
# Ten times the longest context on offer.
_MOST_TOKENS = 100_000_000
# A count under this is a placeholder: no server has so short a context.
_FEWEST_COUNTED = 64
# Under this, a server may be counting only what its prefix cache did not hold.
_SHORTEST_USUAL_CONTEXT = 1024
# No server cuts prompts shorter than this.
_LOWEST_CEILING = 256
# A chat template can move the count of a cut prompt by this many tokens.
_CEILING_SLACK = 8
# How many prompts are measured to tell a ceiling from odd counts.
_SAMPLE = 50
_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
# A shorter key is a placeholder, such as "ollama", and may well be part of a model's name.
SHORTEST_KEY = 8
_UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
_LONG_WORD = re.compile("[A-Za-z]{20,}")


def stop_for(reason: object) -> Stop:
    """Translate a provider's stop reason into ours."""
    if not isinstance(reason, str):
        return Stop.OTHER
    name = reason.lower()
    return _STOPS.get(name, Stop.BLOCKED if _BLOCK_REASON.search(name) else Stop.OTHER)


def plausible(usage: Usage | None) -> Usage | None:
    """Return the token counts, or None if one of them is impossible."""
    return usage if usage and max(vars(usage).values()) <= _MOST_TOKENS else None


def checked(reply: Reply, deployment: Deployment, sent: Sequence[Message] = ()) -> Reply:
    """Correct a reply's stop reason and counts. Cached replies pass through here too."""
    # In this process the stop is observed, and an empty reply would only repeat.
    if provider_named(deployment.provider).in_process:
        return reply
    changes = _corrected_stop(reply, deployment.output_cap)
    if reply.model and not same_model(deployment.model, reply.model) and _holds_key(reply.model):
        # A server can echo a key as the model's name, and a plugin may pass that on.
        changes["model"] = "[hidden]"
    if reply.usage and not plausible(reply.usage):
        changes |= {"usage": None, "cost": None}
    elif reply.usage and sent and _prompt_was_cut(reply.usage, sent):
        changes["prompt_cut"] = True
    return reply.model_copy(update=changes) if changes else reply


def _holds_key(text: str) -> bool:
    keys = (os.environ[name].strip() for name in os.environ if _SECRET_VARIABLE.search(name))
    return any(len(key) >= SHORTEST_KEY and key in text for key in keys)


def _corrected_stop(reply: Reply, cap: int) -> dict[str, object]:
    if reply.stop not in (Stop.DONE, Stop.OTHER):
        return {}
    usage = plausible(reply.usage)
    # Some providers do not count reasoning against the cap, so their total can pass it.
    at_cap = (
        usage
        and cap
        and (usage.output_tokens == cap or usage.output_tokens - usage.reasoning_tokens >= cap)
    )
    if at_cap and (reply.stop is Stop.DONE or reply.detail == NO_STOP_REASON):
        return {"stop": Stop.LENGTH, "detail": CAP_IN_USAGE}
    if not reply.text.strip():
        reason = f" ({reply.detail})" if reply.detail else ""
        return {"stop": Stop.EMPTY, "detail": f"empty reply{reason}"}
    return {}


class ContextCheck:
    """Finds a server that cuts long prompts at a fixed number of tokens, from all its counts."""

    def __init__(self, prompt_at: Callable[[int], Sequence[Message]]) -> None:
        self._prompt_at = prompt_at
        self._positions: defaultdict[int, array[int]] = defaultdict(lambda: array("q"))
        # How often each count was too low for its prompt.
        self._too_low: Counter[int] = Counter()

    def add(self, positions: Sequence[int], reply: Reply) -> None:
        # A prefix cache does not move `input_tokens`, which includes what it held.
        if reply.usage and (count := reply.usage.input_tokens):
            self._positions[count].extend(positions)
            if reply.prompt_cut:
                self._too_low[count] += 1

    def find_ceiling(self) -> tuple[int, list[int]]:
        """Return the count at which prompts were cut, and their positions. Odd counts give none."""
        top = max(self._positions, default=0)
        ceiling = max(self._too_low, key=lambda count: (self._too_low[count], count), default=top)
        near = {count for count in self._too_low if abs(count - ceiling) <= _CEILING_SLACK}
        cut = [position for count in near | {ceiling} for position in self._positions[count]]
        if ceiling < _LOWEST_CEILING or not (self._too_low or len(cut) > 2):
            return 0, []
        sizes = [self._least(position) for position in cut[:: 1 + len(cut) // _SAMPLE]]
        if min(sizes) * 3 < ceiling:
            # A short prompt got the same count, which is therefore a placeholder.
            return 0, []
        others = (
            (count, self._positions[count][0])
            for count in sorted(self._positions.keys() - near - {ceiling}, reverse=True)
        )
        enough = [count >= self._least(position) for count, position in islice(others, _SAMPLE)]
        others_are_right = bool(enough) and sum(enough) >= 0.8 * len(enough)
        lengths_differ = max(sizes) > 1.1 * min(sizes)
        is_usual_context = any(abs(ceiling - 2**power) <= _CEILING_SLACK for power in range(9, 21))
        if not self._too_low:
            # Each count is possible, but a tie at the top may be a ceiling that cut less.
            shown = lengths_differ and others_are_right and is_usual_context
        elif others_are_right:
            shown = lengths_differ or is_usual_context or ceiling >= top - _CEILING_SLACK
        else:
            shown = is_usual_context and (lengths_differ or not enough)
        return (ceiling, cut) if shown else (0, [])

    def _least(self, position: int) -> float:
        return sum(fewest_tokens(message.content) for message in self._prompt_at(position))


def _prompt_was_cut(usage: Usage, sent: Sequence[Message]) -> bool:
    # Some gateways leave cached tokens out of the prompt's count.
    counted = usage.input_tokens + usage.cached_tokens + usage.cache_write_tokens
    if counted < _FEWEST_COUNTED:
        return False
    if counted < _SHORTEST_USUAL_CONTEXT:
        texts, margin = [sent[-1].content], 2
    else:
        texts, margin = [message.content for message in sent], 1
    # Most prompts are settled by their length alone, which costs nothing to find.
    if counted * margin >= sum(len(text) / (4 if text.isascii() else 2) for text in texts):
        return False
    return counted * margin < sum(map(fewest_tokens, texts))


def fewest_tokens(text: str) -> float:
    """Return a lower bound on the tokens that any tokenizer, or a proxy's estimate, gives a text.

    On CRADLE's test posts, SmolLM2's and XLM-R's count at least 1.17 times this, and about 1.4
    times at the median.
    """
    spaced, characters = _UNSPACED.subn("", text)
    pieces = spaced.split()
    # Searching the whole text for long words would take most of this function's time.
    long_words = _LONG_WORD.findall(" ".join([piece for piece in pieces if len(piece) >= 20]))
    words = len(pieces) + sum(len(word) // 10 - 1 for word in long_words)
    return min(0.95 * words, len(spaced) / 4) + 0.4 * characters
