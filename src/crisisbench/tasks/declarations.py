"""A versioned table's declaration, and what a results folder holds for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Generic, Literal, Self

from pydantic import Field, model_validator

from crisisbench.core.manifest import run_key
from crisisbench.core.records import Record
from crisisbench.core.tables import Footnotes
from crisisbench.store.published import (
    AnyPublished,
    PublishedRun,
    RecordedAgreement,
    RecordedJudges,
    ScoresT,
)
from crisisbench.store.reported import Reported

NO_RUN = "No run has been published for this table yet."
_FORMAT_1_REQUIRED = {"title", "kind", "benchmark", "split", "gold"}
_FORMAT_1_KEYS = _FORMAT_1_REQUIRED | {"metrics", "sort_by", "measure", "models", "notes"}
_FORMAT_1_KINDS = (
    *("scores", "tuning", "labels", "ensembles", "agreement"),
    *("grades", "grades_by_category", "calibration"),
)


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

    # None is the newest.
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

    @model_validator(mode="after")
    def _check_format(self) -> Self:
        if self.format == 1 and not self.fits_format_1:
            raise ValueError(
                "format 1 needs a title, kind, benchmark, split and gold, and has none of the "
                "newer keys or kinds; remove `format`"
            )
        return self

    @property
    def fits_format_1(self) -> bool:
        given = self.model_fields_set - {"format"}
        return _FORMAT_1_REQUIRED <= given <= _FORMAT_1_KEYS and self.kind in _FORMAT_1_KINDS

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


def marked_names(runs: Sequence[AnyPublished], footnotes: Footnotes) -> list[str]:
    """For format 1: each run's name, made unique, with the numbers of its footnotes."""
    names = [run.manifest.name for run in runs]
    return [
        (name if names.count(name) == 1 else f"{name} {run_key(run.manifest.id)}")
        + footnotes.marks([*run.publication.warnings, *run.publication.departures])
        for run, name in zip(runs, names, strict=True)
    ]
