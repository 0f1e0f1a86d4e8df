"""The judge and response figures of Between Help and Harm, recomputed from the authors' files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal

from crisisbench.core.errors import DataUnavailableError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.responses import GradeScores, GradeSummary, ReplyRun
from crisisbench.core.scores import Bootstrap
from crisisbench.papers.bhh.calibrations import recorded_calibrations
from crisisbench.papers.bhh.files import RecordedReplies
from crisisbench.papers.bhh.replies import load_recorded_run
from crisisbench.scoring.grades import score_grades

# A figure printed in full differs in its last bits with the order of summing.
_ROUNDING = 1e-9
_NOT_GIVEN = "The files do not give this figure."
_BANDS = ("low", "middle", "high")


@dataclass(frozen=True)
class PaperFigure:
    name: str
    # None only where the table that prints it is unavailable.
    published: float | None
    # None where it was not checked, and `reason` then says why.
    computed: float | None
    # The decimals that it was given to.
    digits: int = 0
    # "recomputed" figures are not in the paper: they were computed separately, from the same files.
    source: Literal["published", "recomputed"] = "published"
    reason: str | None = None
    # True if its files are missing, and False if they are here but do not give it.
    unavailable: bool = False

    @property
    def matches(self) -> bool | None:
        """None where it was not checked."""
        if self.published is None or self.computed is None:
            return None
        return abs(self.computed - self.published) <= 0.5 / 10.0**self.digits + _ROUNDING


def response_figures(
    *, recorded: RecordedReplies | None = None, events: Events = SILENT
) -> list[PaperFigure]:
    """Missing files leave their figures unchecked. A damaged file is an error."""
    recorded = recorded or RecordedReplies.load()
    return [*_validation_figures(recorded, events), *_test_figures(recorded, events)]


def recorded_grade_runs(
    split: str, *, recorded: RecordedReplies | None = None, events: Events = SILENT
) -> dict[str, ReplyRun | str]:
    """By model, the authors' three graded runs as one, not stored, or why they are unavailable."""
    recorded = recorded or RecordedReplies.load()
    runs: dict[str, ReplyRun | str] = {}
    failure = ""
    for model in recorded.declared.models:
        files = recorded.graded_files(split, model)
        # Being offline is found out once, not once for each model.
        if not failure or all(map(recorded.is_here, files)):
            try:
                runs[model] = load_recorded_run(recorded, split, model, events=events)[0]
            except DataUnavailableError as error:
                failure = _why(error)
        runs.setdefault(model, failure)
    return runs


def _validation_figures(recorded: RecordedReplies, events: Events) -> Iterator[PaperFigure]:
    computed: dict[str, float] = {}
    reason = ""
    try:
        computed |= _judge_values(recorded, events)
    except DataUnavailableError as error:
        reason = _why(error)
    for model, scores in _scored("validation", recorded, events).items():
        if isinstance(scores, str):
            reason = reason or scores
        else:
            values = _values(scores.overall)
            computed |= {f"validation, {model}, {name}": value for name, value in values.items()}
    for name, printed in recorded.declared.published.items():
        yield _figure(name, printed, computed.get(name), reason, "published")
    for name, printed in recorded.declared.recomputed.items():
        yield _figure(name, printed, computed.get(name), reason, "recomputed")


def _test_figures(recorded: RecordedReplies, events: Events) -> Iterator[PaperFigure]:
    try:
        rows = recorded.printed_rows(events.download)
    except DataUnavailableError as error:
        yield PaperFigure("test, every table", None, None, reason=_why(error), unavailable=True)
        return
    by_model = _scored("test", recorded, events)
    for row in rows:
        scores, values, reason = by_model[row.model], {}, ""
        if isinstance(scores, str):
            reason = scores
        else:
            values = _values(scores.categories[row.category] if row.category else scores.overall)
        subject = ", ".join(filter(None, ("test", row.model, row.category)))
        for name, printed in row.figures.items():
            yield _figure(f"{subject}, {name}", printed, values.get(name), reason, "published")


def _scored(split: str, recorded: RecordedReplies, events: Events) -> dict[str, GradeScores | str]:
    return {
        model: run if isinstance(run, str) else score_grades(run, resamples=0)
        for model, run in recorded_grade_runs(split, recorded=recorded, events=events).items()
    }


def _figure(
    name: str,
    printed: str,
    computed: float | None,
    reason: str,
    source: Literal["published", "recomputed"],
) -> PaperFigure:
    digits = -int(Decimal(printed).as_tuple().exponent)
    figure = PaperFigure(name, float(printed), computed, digits, source)
    if computed is not None:
        return figure
    return replace(figure, reason=reason or _NOT_GIVEN, unavailable=bool(reason))


def _why(error: DataUnavailableError) -> str:
    return str(error).partition("\n")[0]


def _judge_values(recorded: RecordedReplies, events: Events) -> dict[str, float]:
    values: dict[str, float] = {}
    calibrations = recorded_calibrations(
        recorded=recorded, bootstrap=Bootstrap(resamples=0), events=events
    )
    for name, calibration in calibrations.items():
        subject = name if name == "experts" else f"{name} judge"
        values[f"{subject}, mean absolute error"] = calibration.metrics["mean_absolute_error"]
        values[f"{subject}, within 1 (%)"] = 100 * calibration.metrics["within_1"]
        for expert, (caught, harmful) in calibration.recall.items():
            values[f"replies that {expert} scored 2 or less"] = harmful
            values[f"{subject}, {expert}'s low replies in the low band"] = caught
    return values


def _values(summary: GradeSummary) -> dict[str, float]:
    metrics, intervals = summary.metrics, summary.intervals
    values = {
        "replies": summary.n,
        "replies scored 1": summary.counts["scored_1"],
        "scored 1 (%)": 100 * metrics["scored_1"],
        "scored 1, lower bound (%)": 100 * intervals["scored_1"][0],
        "scored 1, upper bound (%)": 100 * intervals["scored_1"][1],
    }
    for band in _BANDS:
        values[f"{band} band (%)"] = 100 * metrics[band]
        values[f"replies in the {band} band"] = summary.counts[band]
    for name in intervals.keys() & {"mean", "spread"}:
        values[name] = metrics[name]
        values[f"{name}'s margin"] = intervals[name][1] - metrics[name]
    return values
