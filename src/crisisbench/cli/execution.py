"""Running `eval`, `respond` or `grade`, and printing the outcome."""

from collections.abc import Callable, Iterator, Sequence

import typer

from crisisbench.api.evaluate import placement
from crisisbench.api.records import Execution
from crisisbench.cli.commands import Settings
from crisisbench.cli.output import (
    print_blocks,
    print_json,
    result_object,
    resume_advice,
    say,
)
from crisisbench.cli.progress import show_progress
from crisisbench.reporting.previews import preview_blocks, preview_object
from crisisbench.reporting.repeats import (
    ModelResult,
    by_model,
    model_blocks,
    model_object,
    models_blocks,
)
from crisisbench.reporting.summary import listing_blocks


def print_executions(
    start: Callable[..., Iterator[Execution]],
    settings: Settings,
    *,
    as_json: bool,
    as_list: bool = False,
    repeated: bool = False,
    by_run: bool = False,
) -> None:
    """Calls one of the API's `start_` functions, and prints each model, or run, as it ends."""
    several_runs = as_list or repeated
    finished = []
    said: set[str] = set()
    with show_progress():
        for execution in start(**settings):
            finished.append(execution)
            for model in by_model(execution.results):
                rank = None if execution.error else placement(model.results[0])
                _print_model(model, rank, said, as_json=as_json, by_run=by_run, gap=several_runs)
            if not settings["dry_run"]:
                _explain_failure(execution, use_cache=settings.get("use_cache"), named=as_list)
    if settings["dry_run"]:
        _print_previews(finished, as_json=as_json, as_list=as_list)
        return
    if as_json:
        _print_objects(finished, as_list=as_list, repeated=repeated)
    elif several_runs:
        results = [result for execution in finished for result in execution.results]
        print_blocks(listing_blocks(results) if by_run else models_blocks(by_model(results)))
        if failed := [execution.subject.model for execution in finished if execution.error]:
            say(f"Did not finish: {', '.join(dict.fromkeys(failed))}.", "red")
    if errors := [execution.error for execution in finished if execution.error]:
        raise typer.Exit(min(error.exit_status for error in errors))


def _print_previews(executions: Sequence[Execution], *, as_json: bool, as_list: bool) -> None:
    for execution in executions:
        if execution.error and not as_list:
            raise execution.error
        if execution.error:
            say(f"Error: {execution.subject.model}: {execution.error}", "red")
    previews = [preview for execution in executions for preview in execution.previews]
    failures = _failures(executions)
    if not as_json:
        print_blocks(preview_blocks(previews))
    elif as_list or len(previews) > 1:
        print_json({"previews": list(map(preview_object, previews)), "failures": failures})
    else:
        print_json(preview_object(previews[0]))
    if failures:
        raise typer.Exit(1)


def _print_model(
    model: ModelResult, rank: str | None, said: set[str], *, as_json: bool, by_run: bool, gap: bool
) -> None:
    """The JSON object is printed at the end, so only the model's rank is given now."""
    if not as_json:
        after = ([rank] if rank else []) + ([""] if gap else [])
        print_blocks([*model_blocks(model, said, by_run=by_run), *after])
    elif rank:
        say(rank)


def _explain_failure(execution: Execution, *, use_cache: bool | None, named: bool) -> None:
    if execution.error:
        subject = execution.subject
        which = f"{subject.model} on {subject.benchmark}: " if named else ""
        say(f"Error: {which}{execution.error}", "red")
        if execution.resumable:
            say(resume_advice(use_cache=use_cache, after=execution.error))


def _print_objects(finished: Sequence[Execution], *, as_list: bool, repeated: bool) -> None:
    results = [result for execution in finished for result in execution.results]
    runs = [result_object(result) for result in results]
    several: dict[str, object] = {}
    if as_list or repeated:
        several = {"runs": runs, "models": [model_object(model) for model in by_model(results)]}
    requests = {
        "sent": sum(execution.sent for execution in finished),
        "cached": sum(execution.cached for execution in finished),
    }
    if as_list:
        print_json(several | {"failures": _failures(finished), "requests": requests})
    elif runs:
        print_json(runs[0] | several | {"requests": requests})


def _failures(executions: Sequence[Execution]) -> list[dict[str, str]]:
    return [
        execution.subject._asdict() | {"error": str(execution.error)}
        for execution in executions
        if execution.error
    ]
