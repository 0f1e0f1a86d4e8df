"""A run with its scores: what most commands return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from crisisbench.core.responses import Calibration, GradeScores, ReplyRun
from crisisbench.core.runs import BaseRun, Run
from crisisbench.core.scores import BaseScores, Scores

# In the user's home; in a results folder; or in the files that a paper's authors released.
Source = Literal["stored", "published", "recorded"]

RunT = TypeVar("RunT", bound=BaseRun, default=Run, covariant=True)
ScoresT = TypeVar("ScoresT", bound=BaseScores | None, default=Scores, covariant=True)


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
    # A RUN that opens it again.
    reference: str = field(default="", compare=False)


AnyResult = Result[BaseRun, Any]
ReplyResult = Result[ReplyRun, GradeScores | None]
