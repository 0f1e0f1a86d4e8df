"""The callbacks through which a command reports warnings and progress to its caller."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Advance:
    """The progress of one run."""

    name: str
    total: int
    done: int
    cached: int = 0
    non_answers: int = 0
    # US dollars spent by this run so far. None where the price is unknown.
    spent: float | None = None
    note: str | None = None


def _ignore(*_: object) -> None:
    return None


@dataclass(frozen=True)
class Events:
    warn: Callable[[str], None] = _ignore
    # A file's name, the bytes received, and its size if known.
    download: Callable[[str, int, int | None], None] = _ignore
    advance: Callable[[Advance], None] = _ignore
    # A line on the progress of work that `advance` cannot count.
    say: Callable[[str], None] = _ignore


SILENT = Events()
