"""Shortens a text or a chat that is too long for a prompt."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate

from crisisbench.core.chat import (
    Message,
    TextSize,
    Turn,
    estimate_tokens,
    estimate_tokens_of,
    render_chat,
    render_turn,
    text_size,
)
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example

MARKER = "\n[... middle left out ...]\n"
# With less of a text than this, a score would say nothing about the model.
_MIN_TOKENS = 64
# Enough to keep the question that ends a reply, which the user's next turn may answer.
_MIN_REPLY_CHARACTERS = 240
# The match is bounded, because some languages put no spaces between words.
_PART_WORD = re.compile(r"\S{0,24}\s+")
# More than `--by-turn` takes forward together, at the usual concurrency.
_REMEMBERED_CHATS = 128


def fit_text(text: str, prompt_tokens: Callable[[str], int], budget: int) -> tuple[str, bool]:
    """Return as much of `text` as fits, and whether it was shortened.

    `prompt_tokens` counts the whole prompt around a text. It is called once if the text fits,
    and about log2(len(text)) times if not.
    """
    if prompt_tokens(text) <= budget:
        return text, False
    _check_room(prompt_tokens(MARKER), budget)
    kept = _largest_fitting(
        len(text), lambda kept: prompt_tokens(_without_middle(text, kept)) <= budget
    )
    return _without_middle(text, kept), True


def _brief_turn(turn: Turn) -> Turn:
    return _with_short_replies([turn], _MIN_REPLY_CHARACTERS)[0]


def fit_chat(
    chat: Sequence[Turn],
    prompt_tokens: Callable[[Sequence[Turn]], int],
    budget: int,
    brief_turn: Callable[[Turn], Turn] = _brief_turn,
) -> tuple[Sequence[Turn], bool]:
    """Shorten a chat like `fit_text`. The assistant's turns are cut before any of the user's."""
    if prompt_tokens(chat) <= budget:
        return chat, False
    _check_room(prompt_tokens([Turn("user", MARKER)]), budget)
    brief = list(map(brief_turn, chat))
    if prompt_tokens(brief) <= budget:
        shorten = partial(_with_short_replies, chat)
        size = sum(len(turn.text) for turn in chat)
    else:
        starts = [0, *accumulate([len(turn.text) for turn in brief])]
        shorten, size = partial(_without_middle_turns, brief, starts), starts[-1]
    kept = _largest_fitting(size, lambda kept: prompt_tokens(shorten(kept)) <= budget)
    return shorten(kept), True


class _TurnSizes(dict[Turn, TextSize]):
    """The rendered size of any turn, with its line break. Those of one long chat are kept."""

    def __missing__(self, turn: Turn) -> TextSize:
        return text_size(render_turn(turn) + "\n")

    def brief_turn(self, turn: Turn) -> Turn:
        brief = _brief_turn(turn)
        # Looking a size up does not store it, since most cuts of a turn are tried only once.
        self[turn], self[brief] = self[turn], self[brief]
        return brief


class ExampleFitter:
    """Shortens transcripts like `fit_text`.

    `--by-turn` sends a chat again after each turn, so the work on its turns is remembered.
    """

    def __init__(self, count_tokens: Callable[[Sequence[Message]], int]) -> None:
        self._count_tokens = count_tokens
        self._memory_of = lru_cache(_REMEMBERED_CHATS)(
            lambda _id: (sizes := _TurnSizes(), cache(sizes.brief_turn))
        )

    def fit(
        self, example: Example, prompt: Callable[[str], Sequence[Message]], budget: int
    ) -> tuple[str, bool]:
        """`prompt` returns the messages, with a transcript inside the last one."""
        if not example.speakers:
            return fit_text(example.text, lambda text: self._count_tokens(prompt(text)), budget)
        sizes, brief_turn = self._memory_of(example.id)
        *earlier, frame = (text_size(message.content) for message in prompt(""))

        def prompt_tokens(chat: Sequence[Turn]) -> int:
            if self._count_tokens is not estimate_tokens:
                return self._count_tokens(prompt(render_chat(chat)))
            # The estimate needs only sizes, which add up, so the many cuts are not written out.
            ascii_counts, other_counts = zip(frame, *map(sizes.__getitem__, chat), strict=True)
            # No line break follows the last turn.
            return estimate_tokens_of([*earlier, (sum(ascii_counts) - 1, sum(other_counts))])

        chat, shortened = fit_chat(example.chat, prompt_tokens, budget, brief_turn)
        return render_chat(chat), shortened


def _check_room(fixed: int, budget: int) -> None:
    if fixed + _MIN_TOKENS > budget:
        raise InputError(
            f"The instructions and any shots take {fixed:,} of the {budget:,} tokens that a prompt "
            f"may have, which leaves no room for the post. Raise --context by at least "
            f"{fixed + _MIN_TOKENS - budget:,}, or lower --max-tokens or the number of shots."
        )


def _largest_fitting(too_many: int, fits: Callable[[int], bool]) -> int:
    fitting = 0
    while too_many - fitting > 1:
        kept = (fitting + too_many) // 2
        if fits(kept):
            fitting = kept
        else:
            too_many = kept
    return fitting


def _without_middle(text: str, kept: int) -> str:
    return _joined(text[: kept - kept // 2], text[len(text) - kept // 2 :])


def _with_short_replies(chat: Sequence[Turn], kept: int) -> list[Turn]:
    longest = kept + len(MARKER)
    return [
        Turn("assistant", _without_middle(turn.text, kept))
        if turn.speaker == "assistant" and len(turn.text) > longest
        else turn
        for turn in chat
    ]


def _without_middle_turns(chat: Sequence[Turn], starts: Sequence[int], kept: int) -> list[Turn]:
    """Drop the middle of a chat. Whatever is left of a turn keeps its speaker.

    `starts` holds the number of characters before each turn, and then the chat's total.
    """
    cut_from, cut_to = kept - kept // 2, starts[-1] - kept // 2
    first, last = bisect_right(starts, cut_from) - 1, bisect_right(starts, cut_to - 1) - 1
    head, tail = (
        chat[first].text[: cut_from - starts[first]],
        chat[last].text[cut_to - starts[last] :],
    )
    if first == last or not tail:
        cut = [Turn(chat[first].speaker, _joined(head, tail).strip())]
    else:
        cut = [
            Turn(chat[first].speaker, _joined(head, "").strip()),
            Turn(chat[last].speaker, _joined("", tail).strip()),
        ]
    return [*chat[:first], *cut, *chat[last + 1 :]]


def _joined(head: str, tail: str) -> str:
    """Put the marker between two parts of a text, without the broken words beside it."""
    end, start = _PART_WORD.match(head[::-1]), _PART_WORD.match(tail)
    return (head[: -end.end()] if end else head) + MARKER + (tail[start.end() :] if start else tail)
