"""How a command names a run, and the scored run that most commands return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from crisisbench.core.responses import Calibration, GradeScores, ReplyRun, ReplyScores
from crisisbench.core.runs import BaseRun, Run
from crisisbench.core.scores import BaseScores, Scores

# In the user's home; in a results folder; or in the files that a paper's authors released.
Source = Literal["stored", "published", "recorded"]

RunT = TypeVar("RunT", bound=BaseRun, default=Run, covariant=True)
ScoresT = TypeVar("ScoresT", bound=BaseScores | None, default=Scores, covariant=True)


@dataclass(frozen=True)
class Scope:
    """What a command was told about its runs, besides their names."""

    # Bundled names, or the user's own specs, by path or by the name that their runs show.
    benchmarks: tuple[str, ...] = ()
    split: str | None = None
    gold: str | None = None
    # The user's own files, which hold the gold that a published run leaves out.
    data: tuple[Path, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    results: Path | None = None
    # If False, a name that fits no run of these benchmarks can still mean another.
    strict: bool = True


ANYWHERE = Scope()


@dataclass(frozen=True)
class RunRef:
    """All that is needed to open a run."""

    # As the user types it: an id, a name, a folder or `recorded:NAME`.
    name: str
    scope: Scope = ANYWHERE
    # The view that the run is projected onto when it is opened.
    view: str | None = None

    @classmethod
    def of(cls, run: "RunRef | str") -> "RunRef":
        return run if isinstance(run, RunRef) else cls(run)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Result(Generic[RunT, ScoresT]):
    run: RunT
    # None for a task that has no scores, such as replies that are not graded yet.
    scores: ScoresT
    # For a recorded run, the authors' file.
    folder: Path
    # The calibration of the run's judge, if it has one.
    calibration: Calibration | None = None
    # Other judges' calibrations, for comparison.
    beside: tuple[Calibration, ...] = ()
    source: Source = "stored"
    # Opens it again.
    reference: RunRef = field(default=RunRef(""), compare=False)


AnyResult = Result[BaseRun, Any]
ReplyResult = Result[ReplyRun, GradeScores | None]
UngradedResult = Result[ReplyRun, ReplyScores]
