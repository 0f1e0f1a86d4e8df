"""Shows progress on stderr, as one redrawn line in a terminal or as occasional lines in a log."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from crisisbench.cli.output import say, warn
from crisisbench.core.events import Advance, Events, listening
from crisisbench.reporting.terminal import printable, progress_text

_SECONDS_BETWEEN_REDRAWS = 0.1
_SECONDS_BETWEEN_LOG_LINES = 5.0
_ERASE_LINE = "\r\x1b[K"


class ProgressLine:
    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream = stream
        self._clock = clock
        self._in_terminal = stream.isatty()
        self._pause = _SECONDS_BETWEEN_REDRAWS if self._in_terminal else _SECONDS_BETWEEN_LOG_LINES
        self._subject: object = None
        self._started = self._shown = 0.0
        self._finished = self._drawn = False
        # The answers that had arrived when the clock was last started, as each new note does.
        self._untimed: int | None = None

    def advance(self, now: Advance) -> None:
        due = self._due((now.name, now.total, now.note), finished=now.done == now.total)
        if self._untimed is None:
            self._untimed = now.done - now.cached
        # A run that fails at once should leave only its error.
        if due and (now.done or now.note or self._shown > self._started):
            self._show(progress_text(now, self._clock() - self._started, self._untimed))

    def download(self, name: str, received: int, size: int | None) -> None:
        if self._due(name, finished=received == size):
            whole = f" of {size / 1e6:.1f}" if size else ""
            self._show(f"Downloading {name}: {received / 1e6:.1f}{whole} MB")

    def warn(self, message: str) -> None:
        self.end_line()
        warn(message)

    def end_line(self) -> None:
        if self._drawn:
            self._stream.write("\n")
        self._drawn = False

    def _due(self, subject: object, *, finished: bool) -> bool:
        now = self._clock()
        if subject != self._subject or (self._finished and not finished):
            self._subject, self._started, self._untimed = subject, now, None
        elif self._finished or (not finished and now - self._shown < self._pause):
            return False
        self._shown, self._finished = now, finished
        return True

    def _show(self, text: str) -> None:
        text = printable(text)
        if self._in_terminal:
            # A line that wraps cannot be erased. Its end holds the figures.
            self._stream.write(_ERASE_LINE + text[-(shutil.get_terminal_size().columns - 1) :])
            self._drawn = True
            if self._finished:
                self.end_line()
        else:
            self._stream.write(text + "\n")
        self._stream.flush()


@contextmanager
def show_progress() -> Iterator[ProgressLine]:
    line = ProgressLine(sys.stderr)
    listener = Events(line.warn, line.download, line.advance, say, command_line=True)
    try:
        with listening(listener):
            yield line
    finally:
        line.end_line()
