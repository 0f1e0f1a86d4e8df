"""The callbacks through which a command reports warnings and progress to its caller."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent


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
    # Whether the listener is the command line, which prints results and errors itself.
    command_line: bool = False


SILENT = Events()
_listener: ContextVar[Events | None] = ContextVar("listener", default=None)


def events() -> Events:
    """Return the current listener. With none, warnings go through Python's `warnings`.

    Another thread does not inherit the listener, so take a callback from it before starting one.
    """
    return _listener.get() or Events(warn=_warn)


@contextmanager
def listening(listener: Events) -> Iterator[None]:
    """Send progress and warnings to this listener. With `SILENT`, they are dropped."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _warn(message: str) -> None:
    """Warn from the caller's line, since Python shows a warning only once for each line."""
    frame, level = inspect.currentframe(), 1
    while frame and Path(frame.f_code.co_filename).is_relative_to(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
