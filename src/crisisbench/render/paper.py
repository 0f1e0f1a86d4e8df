"""A table for a paper: a caption, groups of rows, and scores with their spread and standing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from crisisbench.core.tables import Number, Table

Standing = Literal["best", "tied"]
TIE_MARK = "†"


@dataclass(frozen=True)
class Score(Number):
    """A mean over `runs`. CSV and JSON hold all of it, whichever spread is `shown`."""

    sd: float | None = None
    runs: int = 1
    standing: Standing | None = None
    shown: Literal["sd", "interval", "none"] = "sd"

    def number(self, value: float) -> str:
        return f"{value:z.{self.digits}f}"

    @property
    def shown_sd(self) -> str | None:
        return self.number(self.sd) if self.shown == "sd" and self.sd is not None else None

    @property
    def shown_interval(self) -> str | None:
        """Also stands in for the sd of a single run."""
        if self.shown == "none" or self.shown_sd or self.interval is None:
            return None
        return f"[{self.number(self.interval[0])}, {self.number(self.interval[1])}]"

    def __str__(self) -> str:
        value = self.number(self.value) + (TIE_MARK if self.standing == "tied" else "")
        spread = f"± {self.shown_sd}" if self.shown_sd else self.shown_interval
        return f"{value} {spread}" if spread else value


@dataclass(frozen=True)
class PaperTable(Table):
    """`notes` are the details behind the caption. LaTeX has them only as comments."""

    # The sentences that follow the title.
    caption: Sequence[str] = ()
    # The heading that each row stands under. Empty for a table without groups.
    groups: Sequence[str] = ()
    # Each row's track, or "reported". Only JSON has it, for scripts that tell rows apart.
    methods: Sequence[str] = ()
    # Sets the headings of numbers sideways, so that many columns fit.
    sideways: bool = False

    @property
    def scores(self) -> list[Score]:
        return [cell for row in self.rows for cell in row if isinstance(cell, Score)]
