"""Shows progress on stderr, as one redrawn line in a terminal or as occasional lines in a log."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TextIO

from crisisbench.cli.output import say
from crisisbench.core.events import Advance, Events, listening
from crisisbench.reporting.terminal import printable, progress_text

_SECONDS_BETWEEN_REDRAWS = 0.1
_SECONDS_BETWEEN_LOG_LINES = 30.0
_ERASE_LINE = "\r\x1b[K"


class ProgressLine:
    """Shows work that is under way. Finished work leaves no line, since its result follows."""

    def __init__(self, stream: TextIO, clock: Callable[[], float] = time.monotonic) -> None:
        self._stream = stream
        self._clock = clock
        self._in_terminal = stream.isatty()
        self._pause = _SECONDS_BETWEEN_REDRAWS if self._in_terminal else _SECONDS_BETWEEN_LOG_LINES
        self._subject: object = None
        self._started = self._shown = clock()
        self._drawn = False
        # The answers that had arrived when the clock was last started, as each new note does.
        self._untimed = 0

    def advance(self, now: Advance) -> None:
        time_now, subject = self._clock(), (now.name, now.total, now.note)
        is_new = subject != self._subject
        if is_new:
            self._subject, self._started, self._untimed = subject, time_now, now.done - now.cached
        if now.done == now.total:
            self._subject = None
            self.erase()
        # A new note, such as the reason for a wait, is shown at once.
        elif (is_new and now.note) or time_now - self._shown >= self._pause:
            self._show(progress_text(now, time_now - self._started, self._untimed), time_now)

    def download(self, name: str, received: int, size: int | None) -> None:
        if received == size:
            self.erase()
        elif (time_now := self._clock()) - self._shown >= self._pause:
            whole = f" of {size / 1e6:.1f}" if size else ""
            self._show(f"Downloading {name}: {received / 1e6:.1f}{whole} MB", time_now)

    def erase(self) -> None:
        if self._drawn:
            self._stream.write(_ERASE_LINE)
            self._stream.flush()
        self._drawn = False

    def _show(self, text: str, time_now: float) -> None:
        text, self._shown = printable(text), time_now
        if self._in_terminal:
            # A line that wraps cannot be erased. Its end holds the figures.
            self._stream.write(_ERASE_LINE + text[-(shutil.get_terminal_size().columns - 1) :])
            self._drawn = True
        else:
            self._stream.write(text + "\n")
        self._stream.flush()


@contextmanager
def show_progress(warn: Callable[[str], None]) -> Iterator[ProgressLine]:
    line = ProgressLine(sys.stderr)

    def on_own_line(write: Callable[[str], None], message: str) -> None:
        line.erase()
        write(message)

    listener = Events(
        partial(on_own_line, warn),
        line.download,
        line.advance,
        partial(on_own_line, say),
        command_line=True,
    )
    try:
        with listening(listener):
            yield line
    finally:
        line.erase()
