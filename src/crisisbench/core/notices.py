"""What a reader must know about a run. Code tests a notice's `code`, never its words."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

# A warning: the scores may not mean what they seem to. A departure: the model was not asked as the
# protocol says. A note: background.
Level = Literal["warning", "departure", "note"]


@dataclass(frozen=True)
class Notice:
    level: Level
    code: str
    # What is true of the run. Pages, captions and published runs show only this.
    fact: str
    # What the run's maker can do about it. Only the terminal shows this.
    advice: str = ""

    @property
    def text(self) -> str:
        return f"{self.fact} {self.advice}" if self.advice else self.fact


class KeyNote(Notice):
    """A note or a departure that is no warning, but that a run's summary must still give."""


def warning(code: str, fact: str, advice: str = "") -> Notice:
    return Notice("warning", code, fact, advice)


def departure(code: str, fact: str, advice: str = "") -> Notice:
    return Notice("departure", code, fact, advice)


def note(code: str, fact: str, advice: str = "") -> Notice:
    return Notice("note", code, fact, advice)


def key_note(code: str, fact: str, advice: str = "") -> Notice:
    return KeyNote("note", code, fact, advice)


def shortened_departure(fact: str, share: float) -> Notice:
    """A summary gives this too, if enough of the examples were cut to move a score by a point."""
    return (KeyNote if share >= 0.01 else Notice)("departure", "shortened", fact)


def texts_of(notices: Iterable[Notice], level: Level) -> list[str]:
    """Return each fact of this level with its advice, for the person who made the run."""
    return [notice.text for notice in notices if notice.level == level]


def facts_of(notices: Iterable[Notice], level: Level) -> list[str]:
    """Return each fact of this level once, for a reader who did not make the run."""
    return list(dict.fromkeys(notice.fact for notice in notices if notice.level == level))
