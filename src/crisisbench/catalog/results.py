"""Storing and scoring a run of any task."""

from typing import Any, TypeVar, cast

from crisisbench.catalog.calibrations import calibration_of
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.score_cache import remember
from crisisbench.catalog.stored import stored_runs
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.results import AnyResult, Result, RunRef
from crisisbench.core.runs import NO_TEXTS, BaseRun, Texts
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, NO_INTERVALS, Bootstrap
from crisisbench.store.runs import save_run
from crisisbench.tasks.tracks import is_rankable

RunT = TypeVar("RunT", bound=BaseRun)


def score_run(
    opened: OpenRun, *, bootstrap: Bootstrap = DEFAULT_BOOTSTRAP, events: Events = SILENT
) -> AnyResult:
    scorer = opened.task.scorer
    return Result(
        opened.run,
        scorer.score(opened.run, bootstrap) if scorer else None,
        opened.folder,
        calibration=calibration_of(opened, bootstrap=bootstrap, events=events),
        source=opened.source,
        reference=opened.reference,
    )


def keep(run: RunT, texts: Texts = NO_TEXTS, *, events: Events = SILENT) -> Result[RunT, Any]:
    """Stores a run and scores it."""
    folder = save_run(run, texts)
    opened = OpenRun(run.manifest, "stored", folder, RunRef(str(folder)), lambda: run)
    result = score_run(opened, events=events)
    if result.scores and is_rankable(run):
        remember(run.manifest, result.scores)
    return cast("Result[RunT, Any]", result)


def list_results(*, benchmark: str | None = None, events: Events = SILENT) -> list[AnyResult]:
    """Every run in the home, oldest first, with nothing resampled."""
    results = []
    for opened in stored_runs(events):
        try:
            if benchmark in (None, opened.manifest.data.benchmark):
                results.append(score_run(opened, bootstrap=NO_INTERVALS, events=events))
        except CrisisbenchError as error:
            events.warn(f"Left out: {error}")
    return sorted(results, key=lambda result: result.run.manifest.created)
