"""Comparing, combining and checking stored runs."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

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
    warn_about_runs,
)
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.settings import parsers
from crisisbench.settings.groups import RunName, RunSettings, ViewName
from crisisbench.settings.option import Option, PathLike

if TYPE_CHECKING:
    from crisisbench.core.results import Result
    from crisisbench.papers.reproduce import Reproduction
    from crisisbench.scoring.contrasts import GroupContrasts, RunContrasts
    from crisisbench.scoring.gate import GateResult
    from crisisbench.workflows.agree import AgreementResult
    from crisisbench.workflows.vote import Ensemble

RESAMPLES = 10_000
_Thresholds = Mapping[str, float] | Sequence[tuple[str, float]] | None


class GateError(CrisisbenchError):
    """A run did not pass `gate`. `verdict` holds each check."""

    def __init__(self, message: str, verdict: "GateResult") -> None:
        super().__init__(message)
        self.verdict = verdict


@public
def compare(
    *runs: RunLike,
    metrics: Annotated[
        Sequence[str] | None,
        Option(
            "Only this metric, such as macro_f1, recall:LABEL or mean. Repeatable.",
            flags="--metric",
        ),
    ] = None,
    all_pairs: Annotated[bool, Option("Every pair, not only those with the first.")] = False,
    resamples: Annotated[
        int, Option("Resamples for paired intervals and tests.", min=100, max=1_000_000)
    ] = RESAMPLES,
    seed: Annotated[int, Option("The resampling's seed.", min=0)] = 0,
    view: ViewName = None,
    **settings: Unpack[RunSettings],
) -> "RunContrasts":
    """The first run minus each of the others, paired by example."""
    from crisisbench.workflows.compare import compare_runs

    contrasts = compare_runs(
        references(runs, settings),
        metrics=metrics and as_list(metrics),
        all_pairs=all_pairs,
        resamples=resamples,
        seed=seed,
        view=view_name(view),
        events=events(),
    )
    _warn_about_contrasts(contrasts)
    return contrasts


@public
def compare_repeats(
    *runs: RunLike,
    metrics: Sequence[str] | None = None,
    all_pairs: bool = False,
    view: PathLike | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    **settings: Unpack[RunSettings],
) -> "GroupContrasts":
    """`compare`, in which each run stands for the mean of its model's repeats."""
    from crisisbench.workflows.compare import compare_repeats

    contrasts = compare_repeats(
        references(runs, settings),
        metrics=metrics and as_list(metrics),
        all_pairs=all_pairs,
        view=view_name(view),
        resamples=resamples,
        seed=seed,
        events=events(),
    )
    _warn_about_contrasts(contrasts)
    return contrasts


@public
def compare_groups(
    groups: Mapping[str, Sequence[RunLike]],
    *,
    repeats: bool = False,
    metrics: Sequence[str] | None = None,
    all_pairs: bool = False,
    view: PathLike | None = None,
    **settings: Unpack[RunSettings],
) -> "GroupContrasts":
    """Welch's test between named groups of runs."""
    from crisisbench.workflows.compare import compare_groups

    contrasts = compare_groups(
        {name: references(as_list(runs), settings) for name, runs in groups.items()},
        repeats=repeats,
        metrics=metrics and as_list(metrics),
        all_pairs=all_pairs,
        view=view_name(view),
        events=events(),
    )
    _warn_about_contrasts(contrasts)
    return contrasts


def _warn_about_contrasts(contrasts: "RunContrasts | GroupContrasts") -> None:
    from crisisbench.reporting.comparison import run_warnings

    warn_about_result(run_warnings(contrasts.runs))


@public
def vote(
    *runs: RunLike,
    by: Annotated[
        Literal["set", "label"], Option("Vote on whole label sets, or on each label.")
    ] = "set",
    ties: Annotated[
        Literal["crisis", "abstain"],
        Option("A tie goes to the earliest voter who names a crisis, or to no answer."),
    ] = "crisis",
    name: RunName = None,
    view: ViewName = None,
    **settings: Unpack[RunSettings],
) -> "Result":
    """Store an ensemble of the runs."""
    result = vote_with_counts(*runs, by=by, ties=ties, name=name, view=view, **settings).result
    warn_about_runs([result])
    return result


def vote_with_counts(*runs: RunLike, view: PathLike | None = None, **settings: Any) -> "Ensemble":
    """`vote`, with how often the voters agreed and tied."""
    from crisisbench.workflows.vote import vote_runs

    which = {name: settings.pop(name) for name in settings.keys() & RunSettings.__annotations__}
    return vote_runs(references(runs, which), view=view_name(view), events=events(), **settings)


@public
def agree(
    *runs: RunLike, view: ViewName = None, **settings: Unpack[RunSettings]
) -> "AgreementResult":
    """How far the runs agree with each other."""
    from crisisbench.workflows.agree import agree_runs

    return agree_runs(references(runs, settings), view=view_name(view), events=events())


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
        "RunLike | None",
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
    level: Annotated[float, Option("The baseline test's significance level.")] = 0.05,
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
) -> "GateResult":
    """Raises GateError if the run misses a threshold, or serves anyone worse than `baseline`.

    `no_new_misses=True` is another way to write `allow_new_misses=False`.
    """
    from crisisbench.reporting.gate import gate_line, gate_warnings
    from crisisbench.reporting.gate_files import write_gate_error, write_gate_files
    from crisisbench.scoring.gate import Threshold
    from crisisbench.workflows.compare import gate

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
        verdict = gate(
            reference(run, settings),
            thresholds,
            on_interval=on_interval,
            baseline=None if baseline is None else reference(baseline, settings),
            metrics=metrics and as_list(metrics),
            level=level,
            view=view_name(view),
            repeats=repeats,
            allow_new_misses=bool(allow_new_misses) and not no_new_misses,
            events=events(),
        )
    except CrisisbenchError as error:
        write_gate_error(error, *files)
        raise
    write_gate_files(verdict, *files)
    warn_about_result(gate_warnings(verdict))
    if not verdict.passed:
        raise GateError(gate_line(verdict), verdict)
    return verdict


def _pairs(thresholds: _Thresholds) -> list[tuple[str, float]]:
    return list(thresholds.items() if isinstance(thresholds, Mapping) else thresholds or ())


def reproduce(paper: str) -> "Reproduction":
    from crisisbench.papers.reproduce import reproduce

    return reproduce(paper, events=events())
