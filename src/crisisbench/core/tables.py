"""The one table model that every output format draws from."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, NamedTuple

from crisisbench.core.scores import Interval

MEAN_OF_REPEATS = "Mean ± sd over repeats [95% interval]"
TIE_MARK = "†"
# The best of a column, or a model that the paired test cannot tell apart from it.
Mark = Literal["best", "tied"]


class Tally(NamedTuple):
    """So many out of so many. Each can be a mean over repeats."""

    hits: float
    total: float

    def __str__(self) -> str:
        return " of ".join(f"{side:,.1f}".removesuffix(".0") for side in self)


@dataclass(frozen=True)
class Number:
    """A measured number, with its 95% interval where it has one."""

    value: float
    interval: Interval | None = None
    digits: int = 3
    _: KW_ONLY
    # The standard deviation over repeats, where the value is their mean.
    sd: float | None = None
    # In a paper's table, how many runs it is the mean of. None for a cited figure.
    runs: int | None = None
    standing: Mark | None = None
    # The count behind a share. A page prints it before the value.
    count: Tally | None = None
    # Which spread is printed. CSV and JSON always hold both.
    shown: Literal["both", "sd", "interval", "none"] = "both"

    def rounded(self, value: float) -> str:
        # Equal means can differ in their last bits, which without `z` would print as -0.000.
        return f"{value:z.{self.digits}f}"

    @property
    def shown_sd(self) -> str:
        wanted = self.shown in ("both", "sd")
        return self.rounded(self.sd) if wanted and self.sd is not None else ""

    @property
    def shown_interval(self) -> str:
        """Return the interval as printed. It also stands in for the sd, which one run lacks."""
        if self.interval is None or self.shown == "none" or (self.shown == "sd" and self.shown_sd):
            return ""
        return f"[{self.rounded(self.interval[0])}, {self.rounded(self.interval[1])}]"

    def __str__(self) -> str:
        value = self.rounded(self.value) + (TIE_MARK if self.standing == "tied" else "")
        sd = self.shown_sd and f"± {self.shown_sd}"
        return " ".join(filter(None, [value, sd, self.shown_interval]))


@dataclass(frozen=True)
class Percent(Number):
    """A fraction shown in per cent, with the count behind it where there is one."""

    digits: int = 1

    def __str__(self) -> str:
        ends = self.interval and (100 * self.interval[0], 100 * self.interval[1])
        value, _, interval = str(Number(100 * self.value, ends, self.digits)).partition(" ")
        share = f"{value}% {interval}".rstrip()
        return f"{self.count}, {share}" if self.count else share


@dataclass(frozen=True)
class Probability(Number):
    """A p-value. One that is too small for the digits is shown as a bound."""

    def rounded(self, value: float) -> str:
        least = 10.0**-self.digits
        return "<" + super().rounded(least) if value < least else super().rounded(value)


# None is a cell that is unknown or does not apply, and stays empty.
Cell = str | int | Number | None


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()
    _: KW_ONLY
    # The rest is for a paper's tables. These sentences follow the title.
    caption: Sequence[str] = ()
    # The heading that each row stands under. Empty for a table without groups.
    groups: Sequence[str] = ()
    # Each row's track, or "reported". Only JSON has it, for scripts that tell rows apart.
    methods: Sequence[str] = ()
    # Sets the headings of numbers sideways, so that many columns fit.
    sideways: bool = False

    def is_numeric(self, column: int) -> bool:
        return any(isinstance(row[column], int | Number) for row in self.rows)


@dataclass(frozen=True)
class Line:
    text: str
    style: str = ""
    # A terminal prints it exactly as it is, however long.
    verbatim: bool = False


# A plain string is a line, and an empty one a blank line.
Block = str | Line | Table


@dataclass(frozen=True)
class Output:
    """What a command prints on stdout, with and without `--json`, and how it ends."""

    json: Mapping[str, object]
    blocks: Sequence[Block]
    # Warnings that the blocks hold. With `--json` they go to stderr, where a person sees them.
    json_notes: Sequence[Block] = ()
    # Errors and advice, which go to stderr at the end.
    messages: Sequence[Block] = ()
    status: int = 0

    def plus(self, fields: Mapping[str, object], blocks: Sequence[Block] = ()) -> "Output":
        return replace(self, json={**self.json, **fields}, blocks=[*self.blocks, *blocks])


def warning_line(text: str) -> Line:
    return Line(f"Warning: {text}", "yellow")


def error_line(text: object) -> Line:
    return Line(f"Error: {text}", "red", verbatim=True)


def cell_text(cell: Cell) -> str:
    if cell is None:
        return ""
    return f"{cell:,}" if isinstance(cell, int) else str(cell)


def optional_figure(value: float | None, *, digits: int = 3) -> Number | None:
    return None if value is None else Number(value, digits=digits)


class Footnotes:
    """Numbers each distinct note once, however many rows it applies to."""

    def __init__(self) -> None:
        self.texts: list[str] = []

    def marks(self, notes: Sequence[str]) -> str:
        self.texts = list(dict.fromkeys([*self.texts, *notes]))
        numbers = sorted({self.texts.index(note) + 1 for note in notes})
        return f" ({','.join(map(str, numbers))})" if numbers else ""

    def lines(self) -> list[str]:
        return [f"({number}) {text}" for number, text in enumerate(self.texts, 1)]
