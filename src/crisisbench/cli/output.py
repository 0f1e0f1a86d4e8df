"""Results go to stdout. Progress, warnings and errors go to stderr. Either may be closed."""

import errno
import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crisisbench.core.tables import Output


_WRITE_FAILURES = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def say(message: str, style: str = "") -> None:
    from crisisbench.core.tables import Line
    from crisisbench.reporting.terminal import write_blocks

    write_blocks([Line(message, style)], sys.stderr)


def warn(message: str) -> None:
    say(f"Warning: {message}", "yellow")


def print_output(output: "Output", *, as_json: bool) -> None:
    from crisisbench.reporting.terminal import write_blocks

    if as_json:
        write_blocks(output.json_notes, sys.stderr)
        if output.json:
            print(json.dumps(output.json, indent=2, allow_nan=False))
    else:
        write_blocks(output.blocks, sys.stdout)
    write_blocks(output.messages, sys.stderr)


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
