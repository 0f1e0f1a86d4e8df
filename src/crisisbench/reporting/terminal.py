"""Text and tables for a terminal or a log. Nothing that is shown is read as markup."""

import re
from collections.abc import Sequence
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from crisisbench.core.events import Advance
from crisisbench.core.tables import Block, Line, Table, cell_text
from crisisbench.tasks.words import counted, dollars

# Escape sequences and direction overrides could repaint or reorder what is on the screen.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# A pipe has no width, and a wrapped row cannot be searched.
_LOG_WIDTH = 1000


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
    console = Console(file=stream, width=None if stream.isatty() else _LOG_WIDTH)
    for block in blocks:
        if isinstance(block, Table):
            _write_table(console, block)
        else:
            line = Line(block) if isinstance(block, str) else block
            console.print(Text(printable(line.text), style=line.style), soft_wrap=True)


def _write_table(console: Console, table: Table) -> None:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, title in enumerate(table.columns):
        drawn.add_column(
            Text(printable(title)),
            justify="right" if table.is_numeric(position) else "left",
            overflow="fold",
        )
    for row in table.rows:
        drawn.add_row(*(Text(printable(cell_text(cell))) for cell in row))
    if table.title:
        console.print(Text(printable(table.title), style="bold"), soft_wrap=True)
    console.print(drawn)
    for note in table.notes:
        console.print(Text(printable(note), style="dim"), soft_wrap=True)
