"""Text and tables for a terminal or a log. Nothing that is shown is read as markup."""

import os
import re
from collections.abc import Sequence
from textwrap import TextWrapper
from typing import TYPE_CHECKING, TextIO

from crisisbench.core.events import Advance
from crisisbench.core.tables import Block, Line, Table, cell_text
from crisisbench.tasks.words import counted, dollars

# rich is imported on first use, so that a run's first request does not wait for it.
if TYPE_CHECKING:
    from rich.table import Table as RichTable

# Escape sequences and direction overrides could repaint or reorder what is on the screen.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A pipe has no width. Its prose is wrapped, but a table's rows stay whole so that grep finds them.
_LOG_PROSE_WIDTH, _LOG_TABLE_WIDTH = 100, 1000
# An indented line, a span in backticks, or a command that follows a colon.
_COPIED = re.compile(r"^ .*|`[^`]*`|(?<=: ) *crisisbench .*")


def progress_text(now: Advance, seconds: float, untimed: int = 0) -> str:
    """Describe the progress. `untimed` answers had arrived before the `seconds` began."""
    parts = [f"{now.name}: {now.done:,}/{now.total:,}"]
    if now.cached:
        parts.append(f"{now.cached:,} cached")
    if (fresh := now.done - now.cached) > untimed and seconds > 0:
        rate = (fresh - untimed) / seconds
        parts.append(f"{rate:,.1f}/s" if rate >= 1 else f"{1 / rate:,.1f} s each")
        if now.done < now.total:
            parts.append(f"{_duration((now.total - now.done) / rate)} left")
    if fresh > 0:
        parts.append(f"cost {dollars(now.spent)}")
    parts.append(counted(now.non_answers, "non-answer"))
    return ", ".join([*parts, now.note] if now.note else parts)


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def printable(text: str) -> str:
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def write_blocks(blocks: Sequence[Block], stream: TextIO) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, width=None if stream.isatty() else _LOG_TABLE_WIDTH)
    columns = os.environ.get("COLUMNS", "")
    log_width = int(columns) if columns.isdecimal() and int(columns) else _LOG_PROSE_WIDTH
    width = console.width if stream.isatty() else log_width

    def write(line: Line) -> None:
        text = printable(line.text) if line.verbatim else wrap(printable(line.text), width)
        console.print(Text(text, style=line.style), soft_wrap=True)

    for block in blocks:
        if not isinstance(block, Table):
            write(Line(block) if isinstance(block, str) else block)
            continue
        if block.title:
            write(Line(block.title, "bold"))
        for segments in console.render_lines(_drawn(block), pad=False):
            row = Text.assemble(*((part.text, part.style or "") for part in segments))
            row.rstrip()
            console.print(row, soft_wrap=True)
        for note in block.notes:
            write(Line(note, "dim"))


def wrap(text: str, width: int) -> str:
    """Break long lines between words. A command or an indented line stays whole, to be copied."""

    def glued(command: re.Match[str]) -> str:
        return command[0].replace(" ", "\0")

    wrapper = TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    wrapper.subsequent_indent = "  " if text.startswith("- ") else ""
    return "\n".join(
        wrapper.fill(_COPIED.sub(glued, line)).replace("\0", " ") if len(line) > width else line
        for line in text.split("\n")
    )


def _drawn(table: Table) -> "RichTable":
    from rich import box
    from rich.table import Table as RichTable
    from rich.text import Text

    # A rule is needed only to show where a heading of several lines ends.
    ruled = any("\n" in title for title in table.columns)
    drawn = RichTable(
        box=box.SIMPLE_HEAD if ruled else None,
        show_edge=False,
        pad_edge=False,
        collapse_padding=ruled,
    )
    for position, title in enumerate(table.columns):
        drawn.add_column(
            Text(printable(title)),
            justify="right" if table.is_numeric(position) else "left",
            overflow="fold",
        )
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell_text(cell))) for cell in row))
    return drawn
