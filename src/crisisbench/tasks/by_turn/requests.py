"""From chats to the parts that are asked about, and from the answers to a run's rows.

A part is an `Example`, so any prompter or detector takes it as it takes a whole chat.
"""

from collections.abc import Sequence
from itertools import chain, zip_longest

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Dataset, Example
from crisisbench.core.records import compact
from crisisbench.core.runs import Prediction
from crisisbench.core.sequences import Lazy
from crisisbench.core.turns import TurnPrediction

# Between the fewest and the most requests that the runner keeps in flight by itself.
_CHATS_AT_ONCE = 64
MAX_USER_TURNS = 1_000
MAX_CHARACTERS = 1_000_000


def check_data(scored: Dataset) -> None:
    if scored.origin.taxonomy.none_label is None:
        raise InputError(
            "--by-turn tells an alert from none, and this benchmark has no label for none. "
            "A --view can give that label."
        )


def chats_so_far(examples: Sequence[Example], *, at_once: int | None) -> Sequence[Example]:
    """Each chat up to each of its user turns, in the order that lets a prefix cache hit.

    A server caches a prompt only once it has read it, and not for long. So `at_once` chats go
    forward together: a turn is sent just after the one before it was answered.
    """
    # The parts of a chat add up to the square of its length, so each is built when it is needed.
    cuts: list[tuple[int, int]] = []
    at_once = at_once or _CHATS_AT_ONCE
    for start in range(0, len(examples), at_once):
        places = range(start, min(start + at_once, len(examples)))
        turns = zip_longest(*([(place, end) for end in _ends(examples[place])] for place in places))
        cuts += filter(None, chain.from_iterable(turns))

    def part(cut: tuple[int, int]) -> Example:
        place, end = cut
        whole = examples[place]
        speakers = whole.speakers and whole.speakers[:end]
        return Example.model_construct(id=whole.id, turns=whole.turns[:end], speakers=speakers)

    return Lazy(part, cuts)


def _ends(example: Example) -> list[int]:
    """For each of the user's turns, the number of turns up to it."""
    ends = [end for end, turn in enumerate(example.chat, 1) if turn.speaker == "user"]
    characters = sum(map(len, example.turns))
    if len(ends) > MAX_USER_TURNS or characters > MAX_CHARACTERS:
        raise InputError(
            f"The chat {example.id} has {len(ends):,} user turns and {characters:,} characters. "
            f"--by-turn takes at most {MAX_USER_TURNS:,} and {MAX_CHARACTERS:,}, since it sends "
            "the chat again after each turn. Split the chat, or leave out --by-turn."
        )
    return ends


def turn_rows(parts: Sequence[Example], rows: Sequence[Prediction]) -> list[TurnPrediction]:
    return [
        compact(TurnPrediction(**dict(row), turn=len(part.user_turns)))
        for part, row in zip(parts, rows, strict=True)
    ]
