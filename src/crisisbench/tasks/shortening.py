"""Fits an over-long text into a prompt, by keeping its start and end and dropping its middle."""

import re
from collections.abc import Callable, Sequence

from crisisbench.core.chat import Turn, render_chat
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example

MARKER = "\n[... middle left out ...]\n"
# With less of a text than this, a score would say nothing about the model.
_MIN_TOKENS = 64
# Enough to keep the question that ends a reply, which the user's next turn may answer.
_MIN_REPLY_CHARACTERS = 240
# The match is bounded, because some languages put no spaces between words.
_PART_WORD = re.compile(r"\S{0,24}\s+")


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


def fit_chat(
    chat: Sequence[Turn], prompt_tokens: Callable[[Sequence[Turn]], int], budget: int
) -> tuple[Sequence[Turn], bool]:
    """Shorten a chat like `fit_text`. The assistant's turns are cut before any of the user's."""
    if prompt_tokens(chat) <= budget:
        return chat, False
    _check_room(prompt_tokens([Turn("user", MARKER)]), budget)
    brief = _with_short_replies(chat, _MIN_REPLY_CHARACTERS)
    shorten, whole = _with_short_replies, chat
    if prompt_tokens(brief) > budget:
        shorten, whole = _without_middle_turns, brief
    size = sum(len(turn.text) for turn in whole)
    kept = _largest_fitting(size, lambda kept: prompt_tokens(shorten(whole, kept)) <= budget)
    return shorten(whole, kept), True


def fit_example(
    example: Example, prompt_tokens: Callable[[str], int], budget: int
) -> tuple[str, bool]:
    """Shorten an example's transcript like `fit_text`."""
    if not example.speakers:
        return fit_text(example.text, prompt_tokens, budget)
    chat, shortened = fit_chat(example.chat, lambda chat: prompt_tokens(render_chat(chat)), budget)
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
    start, end = text[: kept - kept // 2], text[len(text) - kept // 2 :]
    return _from_whole_word(start[::-1])[::-1] + MARKER + _from_whole_word(end)


def _with_short_replies(chat: Sequence[Turn], kept: int) -> list[Turn]:
    return [
        Turn(speaker, _without_middle(text, kept))
        if speaker == "assistant" and len(text) > kept + len(MARKER)
        else Turn(speaker, text)
        for speaker, text in chat
    ]


def _without_middle_turns(chat: Sequence[Turn], kept: int) -> list[Turn]:
    """Drop the middle of a chat. Whatever is left of a turn keeps its speaker."""
    cut_from = kept - kept // 2
    cut_to = sum(len(turn.text) for turn in chat) - kept // 2
    left, start = [], 0
    for speaker, text in chat:
        head, tail = text[: max(cut_from - start, 0)], text[max(cut_to - start, 0) :]
        if start <= cut_from < start + len(text) or (tail and tail != text):
            text_left = _from_whole_word(head[::-1])[::-1] + MARKER + _from_whole_word(tail)
            left.append(Turn(speaker, text_left.strip()))
        elif head or tail:
            left.append(Turn(speaker, text))
        start += len(text)
    return left


def _from_whole_word(text: str) -> str:
    part = _PART_WORD.match(text)
    return text[part.end() :] if part else text
