"""`runs` lists the stored runs, and `show` prints one in full."""

from typing import Annotated, Any, Unpack, cast

from crisisbench.api.calls import (
    RunLike,
    events,
    public,
    reference,
    view_name,
    warn_about_runs,
)
from crisisbench.catalog.open_run import OpenRun, on_view
from crisisbench.catalog.resolve import resolve
from crisisbench.catalog.scores import list_results, score_run
from crisisbench.core.details import Depth, DetailsRequest
from crisisbench.core.results import AnyResult, Result
from crisisbench.core.scores import Bootstrap
from crisisbench.core.tables import Output
from crisisbench.reporting.summary import listing_blocks, result_output, run_object
from crisisbench.settings.groups import RunArgument, RunSettings, ViewName
from crisisbench.settings.option import Option, PathLike, flags_of


def runs_command(
    *,
    benchmark: Annotated[str | None, Option("Only this benchmark's runs.")] = None,
    as_json: bool = False,
) -> Output:
    results = list_results(benchmark=benchmark, events=events())
    if as_json:
        return Output({"runs": list(map(run_object, results))}, [])
    return Output({}, listing_blocks(results) or ["No runs yet. `crisisbench demo` makes one."])


@public
def open_run(
    run: RunLike,
    *,
    resamples: Annotated[int, Option("Bootstrap resamples.", min=0, max=1_000_000)] = 10_000,
    seed: Annotated[int, Option("The bootstrap's seed.", min=0)] = 0,
    view: ViewName = None,
    **settings: Unpack[RunSettings],
) -> Result:
    """Open a run of any task, with its scores."""
    _, result = _open(run, view, resamples=resamples, seed=seed, **settings)
    warn_about_runs([result])
    return cast("Result", result)


@flags_of(open_run)
def show_command(run: RunArgument, **settings: Any) -> Output:
    opened, result = _open(run, **settings)
    return result_output(result, DetailsRequest(Depth.SHOW, opened.texts))


def _open(run: RunLike, view: PathLike | None, **settings: Any) -> tuple[OpenRun, AnyResult]:
    bootstrap = {name: settings[name] for name in settings.keys() & Bootstrap.model_fields}
    [found] = resolve([reference(run, settings)], events=events())
    opened = on_view(found, view_name(view))
    return opened, score_run(opened, bootstrap=Bootstrap.model_validate(bootstrap), events=events())
