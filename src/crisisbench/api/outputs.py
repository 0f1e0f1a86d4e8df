"""What `eval`, `respond`, `grade` and `calibrate` print, as each of their models ends."""

from collections.abc import Iterable, Iterator, Sequence

from crisisbench.api.execute import Execution
from crisisbench.api.leaderboard import placement
from crisisbench.api.records import Settings
from crisisbench.core.errors import resume_advice
from crisisbench.core.results import AnyResult
from crisisbench.core.tables import Block, Line, Output, error_line
from crisisbench.reporting.previews import Subject, preview_blocks, preview_object
from crisisbench.reporting.repeats import model_blocks, model_object, models_blocks
from crisisbench.reporting.summary import listing_blocks, result_output
from crisisbench.results.models import group_repeats


def execution_outputs(
    executions: Iterable[Execution],
    settings: Settings,
    *,
    dry_run: bool,
    as_list: bool = False,
    repeated: bool = False,
    by_run: bool = False,
) -> Iterator[Output]:
    """Yield the output in parts. `as_list` is for several models, or several runs to grade."""
    if dry_run:
        yield _previews_output(list(executions), as_list=as_list)
        return
    ended: list[Execution] = []
    said: set[str] = set()
    for execution in executions:
        ended.append(execution)
        for model in group_repeats(execution.results):
            rank = [] if execution.error else _rank_line(model.runs[0].result)
            gap = [""] if as_list or repeated else []
            yield Output({}, [*model_blocks(model, said, by_run=by_run), *rank, *gap], rank)
        if error := execution.error:
            subject = execution.subject
            which = f"{subject.model} on {subject.benchmark}: " if as_list else ""
            messages: list[Block] = [error_line(f"{which}{error}")]
            if execution.resumable:
                messages.append(resume_advice(use_cache=settings.get("use_cache"), after=error))
            yield Output({}, [], messages=messages)
    yield _final_output(ended, as_list=as_list, repeated=repeated, by_run=by_run)


def did_not_finish(subjects: Iterable[Subject]) -> Line:
    models = dict.fromkeys(subject.model for subject in subjects)
    return Line(f"Did not finish: {', '.join(models)}.", "red")


def _rank_line(result: AnyResult) -> list[str]:
    """Say where a new run stands on its leaderboard, if it has one."""
    try:
        line = placement(result)
    except Exception:  # The run is stored and scored, whatever is wrong with the others.
        line = "Leaderboard: the run could not be placed. `crisisbench leaderboard` says why."
    return [line] if line else []


def _previews_output(executions: Sequence[Execution], *, as_list: bool) -> Output:
    errors = []
    for execution in executions:
        if execution.error and not as_list:
            raise execution.error
        if execution.error:
            errors.append(error_line(f"{execution.subject.model}: {execution.error}"))
    previews = [preview for execution in executions for preview in execution.previews]
    objects = [preview_object(preview) for preview in previews]
    listed = {"previews": objects, "failures": _failures(executions)}
    return Output(
        listed if as_list or len(previews) > 1 else objects[0],
        preview_blocks(previews),
        messages=errors,
        status=1 if errors else 0,
    )


def _final_output(
    ended: Sequence[Execution], *, as_list: bool, repeated: bool, by_run: bool
) -> Output:
    results = [result for execution in ended for result in execution.results]
    runs = [result_output(result) for result in results]
    fields: dict[str, object] = dict(runs[0].json) if runs and not as_list else {}
    blocks: list[Block] = []
    messages: list[Block] = []
    if as_list or repeated:
        models = group_repeats(results)
        fields |= {"runs": [run.json for run in runs], "models": list(map(model_object, models))}
        blocks += listing_blocks(results) if by_run else models_blocks(models)
        if failed := [execution.subject for execution in ended if execution.error]:
            messages.append(did_not_finish(failed))
    if as_list:
        fields["failures"] = _failures(ended)
    fields["requests"] = {
        "sent": sum(execution.sent for execution in ended),
        "cached": sum(execution.cached for execution in ended),
    }
    return Output(
        fields if runs or as_list else {},
        blocks,
        json_notes=[note for run in runs for note in run.json_notes],
        messages=messages,
        status=min((done.error.exit_status for done in ended if done.error), default=0),
    )


def _failures(executions: Sequence[Execution]) -> list[dict[str, str]]:
    return [
        execution.subject._asdict() | {"error": str(execution.error)}
        for execution in executions
        if execution.error
    ]
