"""A versioned table's declaration, and what a results folder holds for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Generic, Literal

from pydantic import Field

from crisisbench.core.records import Record
from crisisbench.store.published import (
    PublishedRun,
    RecordedAgreement,
    RecordedJudges,
    Reported,
    ScoresT,
)

NO_RUN = "No run has been published for this table yet."


class DataSelection(Record):
    """Whose runs a table shows. By default, the benchmark's own split and gold."""

    benchmark: str | None = None
    split: str | None = None
    gold: str | None = None
    # The name of the view that they were published on.
    view: str | None = None


class BenchmarkColumn(DataSelection):
    metric: str | None = None
    title: str | None = None


class MacroValue(Record):
    """One model's score, or its lead over the model `minus`."""

    model: str
    metric: str
    minus: str | None = None


class Declaration(DataSelection):
    """A table, a figure or a file of macros. docs/tables.md describes each key."""

    # Earlier releases had two layouts of table. The key is accepted and has no effect.
    format: Literal[1, 2] | None = None
    title: str = ""
    kind: str = "scores"
    # By default, those that suit the kind.
    metrics: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    # By default macro F1, or among grades the mean.
    sort_by: str | None = None
    measure: Literal["precision", "recall", "f1"] = "f1"
    models: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # What to print in place of a model's, an arm's, a label's or a metric's name.
    names: dict[str, str] = {}
    # Patterns of models, by the heading that they stand under.
    groups: dict[str, tuple[str, ...]] = {}
    repeats: Literal["pooled", "separate"] = "pooled"
    spread: Literal["sd", "interval", "none"] = "sd"
    digits: int | None = Field(None, ge=0, le=6)
    reported: bool = True
    label: str | None = Field(None, pattern=r"^[A-Za-z0-9:._-]+$")
    wide: bool | None = None
    columns: tuple[BenchmarkColumn, ...] = ()
    across: str | None = None
    prefix: str | None = Field(None, pattern=r"^[A-Za-z]+$")
    values: dict[Annotated[str, Field(pattern=r"^[A-Za-z]+$")], MacroValue] = {}

    def matches(self, *names: str) -> bool:
        """Whether `models` matches any of these."""
        return any_match(self.models, names)


def any_match(patterns: Sequence[str], names: Sequence[str]) -> bool:
    """In any case. A name such as `gpt-5 [short]` also matches itself."""
    return any(
        name.casefold() == pattern.casefold() or fnmatchcase(name.casefold(), pattern.casefold())
        for name in names
        for pattern in patterns
    )


@dataclass(frozen=True)
class Sources(Generic[ScoresT]):
    """What a results folder holds for one declaration's data."""

    runs: Sequence[PublishedRun[ScoresT]]
    reported: Reported | None
    agreement: RecordedAgreement | None
    judges: RecordedJudges | None
    # About runs that were left out.
    notes: Sequence[str] = ()
