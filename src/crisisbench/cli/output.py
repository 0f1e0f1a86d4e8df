"""Results go to stdout. Progress, warnings and errors go to stderr. Either may be closed."""

import errno
import io
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from crisisbench.core.tables import Block, Output


_WRITE_FAILURES = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def say(message: str, style: str = "") -> None:
    """Print a message on stderr. It is not wrapped, so that a log can be searched for it."""
    from crisisbench.core.tables import Line
    from crisisbench.reporting.terminal import write_blocks

    write_blocks([Line(message, style, verbatim=True)], sys.stderr)


class Printer:
    """Prints one command's warnings and output. Nothing that stderr has had is printed again."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def warn(self, message: str) -> None:
        from crisisbench.core.tables import warning_line

        self._write([warning_line(message)], sys.stderr)

    def print(self, output: "Output", *, as_json: bool) -> None:
        if as_json:
            self._write(output.json_notes, sys.stderr)
            if output.json:
                print(json.dumps(output.json, indent=2, allow_nan=False))
        else:
            self._write(output.blocks, sys.stdout)
        self._write(output.messages, sys.stderr)

    def _write(self, blocks: "Sequence[Block]", stream: TextIO) -> None:
        from crisisbench.core.tables import Line
        from crisisbench.reporting.terminal import write_blocks

        new = []
        for block in blocks:
            text = block.text if isinstance(block, Line) else block
            if text and isinstance(text, str):
                if (message := text.removeprefix("Warning: ")) in self._said:
                    continue
                if stream is sys.stderr:
                    self._said.add(message)
            new.append(block)
        write_blocks(new, stream)


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Escape what stdout cannot encode, and end with status 1 if a write fails."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, io.StringIO())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in _WRITE_FAILURES:
            raise
        # A reader such as `head` closes its pipe on purpose.
        if error.errno != errno.EPIPE:
            with suppress(OSError):
                target = error.filename or "the output"
                print(f"Error: Cannot write {target}: {error.strerror}.", file=sys.stderr)
        # Python flushes both again at exit.
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        sys.exit(1)
