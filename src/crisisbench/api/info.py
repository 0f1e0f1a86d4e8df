"""What is on this machine: runs, models, benchmarks, data and cached replies."""

from typing import TYPE_CHECKING, Annotated, Any, Unpack, cast

from crisisbench.api.calls import (
    RunLike,
    events,
    public,
    reference,
    view_name,
    warn_about_runs,
)
from crisisbench.settings.groups import RunSettings, ViewName
from crisisbench.settings.option import Option, PathLike

if TYPE_CHECKING:
    from crisisbench.catalog.open_run import OpenRun
    from crisisbench.core.results import AnyResult, Result
    from crisisbench.core.tables import Block


def runs(
    *, benchmark: Annotated[str | None, Option("Only this benchmark's runs.")] = None
) -> "list[AnyResult]":
    from crisisbench.catalog.scores import list_results

    return list_results(benchmark=benchmark, events=events())


@public
def open_run(
    run: RunLike,
    *,
    resamples: Annotated[int, Option("Bootstrap resamples.", min=0, max=1_000_000)] = 10_000,
    seed: Annotated[int, Option("The bootstrap's seed.", min=0)] = 0,
    view: ViewName = None,
    **settings: Unpack[RunSettings],
) -> "Result":
    """A run of any task, with its scores."""
    _, result = _open(run, view, resamples=resamples, seed=seed, **settings)
    warn_about_runs([result])
    return cast("Result", result)


def open_with_details(
    run: RunLike, view: PathLike | None = None, **settings: Any
) -> "tuple[AnyResult, list[Block], dict[str, Any]]":
    """`open_run`, with the run's errors or worst replies as text and as JSON fields."""
    opened, result = _open(run, view, **settings)
    blocks, fields = opened.task.summary.details(result, opened.texts)
    return result, list(blocks), dict(fields)


def _open(run: RunLike, view: PathLike | None, **settings: Any) -> "tuple[OpenRun, AnyResult]":
    from crisisbench.catalog.open_run import on_view
    from crisisbench.catalog.resolve import resolve
    from crisisbench.catalog.scores import score_run
    from crisisbench.core.scores import Bootstrap

    bootstrap = {name: settings[name] for name in settings.keys() & Bootstrap.model_fields}
    [found] = resolve([reference(run, settings)], events=events())
    opened = on_view(found, view_name(view))
    return opened, score_run(opened, bootstrap=Bootstrap.model_validate(bootstrap), events=events())
