"""The `gate` command, which fails a run that misses a threshold or serves anyone worse."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Unpack

from crisisbench.api.calls import (
    RunLike,
    as_list,
    events,
    optional_path,
    public,
    reference,
    references,
    view_name,
    warn_about_result,
)
from crisisbench.api.compare import models_of, place_and_model, warn_of_unused_repeats
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.resolve import other_repeats, resolve
from crisisbench.catalog.scores import calibrations_of
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.tables import Output
from crisisbench.reporting.gate import (
    gate_line,
    gate_output,
    gate_warnings,
    write_gate_error,
    write_gate_files,
)
from crisisbench.results.gate import GateResult, Threshold, check_gate
from crisisbench.results.models import ModelResult
from crisisbench.scoring.pairing import LEVEL
from crisisbench.settings import parsers
from crisisbench.settings.groups import RunArgument, RunSettings, ViewName
from crisisbench.settings.option import Option, PathLike, flags_of

_Thresholds = Mapping[str, float] | Sequence[tuple[str, float]] | None


class GateError(CrisisbenchError):
    """A run did not pass `gate`. `verdict` holds each check."""

    def __init__(self, message: str, verdict: GateResult) -> None:
        super().__init__(message)
        self.verdict = verdict


@public
def gate(
    run: RunLike,
    *,
    minimum: Annotated[
        _Thresholds,
        Option(
            "Such as recall:selfharm=0.9 or mean=4.5. Repeatable.",
            flags="--min",
            metavar="METRIC=N",
            parse=parsers.thresholds,
        ),
    ] = None,
    maximum: Annotated[
        _Thresholds,
        Option(
            "Such as missed_crisis_rate=0.05, harmful=0.01 or, for a slice, "
            "missed_crisis_rate@length:2000-=0.1. Repeatable.",
            flags="--max",
            metavar="METRIC=N",
            parse=parsers.thresholds,
        ),
    ] = None,
    max_non_answers: Annotated[
        int | None, Option("A count. For a share, --max non_answer_rate=0.02.", min=0)
    ] = None,
    on_interval: Annotated[
        bool, Option("The whole 95% interval must meet each threshold.")
    ] = False,
    baseline: Annotated[
        RunLike | None,
        Option("Fail if anyone is served worse than in this run or its folder.", metavar="RUN"),
    ] = None,
    metrics: Annotated[
        Sequence[str],
        Option(
            "What to test against the baseline. Repeatable.",
            flags="--metric",
            default="exact_match, macro_f1, missed_crisis_rate; or mean, scored_1, low",
        ),
    ] = (),
    level: Annotated[float, Option("The baseline test's significance level.")] = LEVEL,
    view: ViewName = None,
    repeats: Annotated[
        bool, Option("Use the repeats of the run and the baseline, and test their means.")
    ] = False,
    allow_new_misses: Annotated[
        bool | None,
        Option(
            "Against the baseline, fail only on a significant loss, and not on each new miss, "
            "newly harmful reply or new non-answer.",
            flags="--allow-new-misses/--no-new-misses",
            default="no-new-misses",
        ),
    ] = None,
    no_new_misses: bool = False,
    summary: Annotated[
        PathLike | None, Option("Also write the result as Markdown.", metavar="FILE")
    ] = None,
    junit: Annotated[
        PathLike | None, Option("Also write the result as JUnit XML.", metavar="FILE")
    ] = None,
    **settings: Unpack[RunSettings],
) -> GateResult:
    """Raise GateError if the run misses a threshold, or serves anyone worse than `baseline`.

    `no_new_misses=True` is another way to write `allow_new_misses=False`.
    """
    caps = _pairs(maximum)
    if max_non_answers is not None:
        caps.append(("non_answers", max_non_answers))
    thresholds = [Threshold(metric=name, bound="min", limit=n) for name, n in _pairs(minimum)]
    thresholds += [Threshold(metric=name, bound="max", limit=n) for name, n in caps]
    files = optional_path(summary), optional_path(junit)
    if files[0] and files[1] and os.path.realpath(files[0]) == os.path.realpath(files[1]):
        raise InputError("Give --summary and --junit a file each.")
    try:
        if (no_new_misses or allow_new_misses is False) and baseline is None:
            raise InputError("--no-new-misses needs --baseline, the run to compare with.")
        opened = resolve(
            references([run] if baseline is None else [run, baseline], settings), events=events()
        )
        # A run of grades holds all of its repeats itself.
        pooled = repeats and not opened[0].task.holds_repeats
        every_repeat = _takes_repeats(str(reference(run)), opened, pooled=pooled)
        models = models_of(opened, view_name(view), repeats=every_repeat)
        model, *baselines = map(_named_run_first, models, opened)
        verdict = check_gate(
            model,
            thresholds,
            on_interval=on_interval,
            baseline=baselines[0] if baselines else None,
            metrics=metrics and as_list(metrics),
            level=level,
            pooled=pooled,
            allow_new_misses=bool(allow_new_misses) and not no_new_misses,
        )
        verdict = replace(verdict, calibrations=calibrations_of(opened, events()))
    except CrisisbenchError as error:
        write_gate_error(error, *files)
        raise
    write_gate_files(verdict, *files)
    if not every_repeat:
        warn_of_unused_repeats(opened)
    _warn_of_odd_flags(verdict)
    warn_about_result(gate_warnings(verdict))
    if not verdict.passed:
        raise GateError(gate_line(verdict), verdict)
    return verdict


@flags_of(gate)
def gate_command(run: RunArgument, **settings: Any) -> Output:
    try:
        return gate_output(gate(run, **settings))
    except GateError as error:
        return gate_output(error.verdict)


def _pairs(thresholds: _Thresholds) -> list[tuple[str, float]]:
    return list(thresholds.items() if isinstance(thresholds, Mapping) else thresholds or ())


def _takes_repeats(given: str, opened: Sequence[OpenRun], *, pooled: bool) -> bool:
    """Tell whether each run stands for all of its repeats, as a name that they share does."""
    apart = len(set(map(place_and_model, opened))) == len(opened)
    if pooled and not apart:
        raise InputError(
            "The run and its baseline are repeats of one model, which would be tested against "
            "itself. Leave out --repeats, or keep the baseline's repeats in a folder of their own."
        )
    named = apart and given == opened[0].manifest.model_name
    return pooled or (named and bool(other_repeats(opened[0], events=events())))


def _named_run_first(model: ModelResult, named: OpenRun) -> ModelResult:
    runs = sorted(model.runs, key=lambda run: run.manifest.id != named.manifest.id)
    return replace(model, runs=tuple(runs))


def _warn_of_odd_flags(verdict: GateResult) -> None:
    warn = events().warn
    if verdict.on_interval and not verdict.thresholds:
        warn("--on-interval has no effect without --min or --max.")
    if verdict.baseline is None and verdict.level != LEVEL:
        warn("--level has no effect without --baseline.")
    for check in verdict.thresholds:
        if check.backwards:
            meant = "max" if check.bound == "min" else "min"
            warn(f"--{check.bound} {check.metric} favours worse runs. Did you mean --{meant}?")
