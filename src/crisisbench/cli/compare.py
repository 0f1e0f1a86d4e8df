"""The Compare panel: compare, vote, agree, gate, reproduce and export."""

from typing import Annotated

import typer

from crisisbench.api import compare as api
from crisisbench.cli.commands import (
    RUN_HELP,
    AsJson,
    RunArgument,
    Settings,
    call,
    with_flags_of,
)
from crisisbench.cli.output import (
    print_blocks,
    print_either,
    print_json,
    print_result,
    result_object,
    say,
    warn,
)
from crisisbench.core.errors import InputError
from crisisbench.settings.parsers import run_groups

_RUNS = typer.Argument(
    metavar="RUN...", help=f"{RUN_HELP} Or one of bhh's own, such as recorded:gpt-4o-mini."
)


@with_flags_of(api.compare)
def compare_command(
    *,
    runs: Annotated[list[str] | None, _RUNS] = None,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Each run stands for all of its model's repeats.")
    ] = False,
    group: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=RUN,RUN", help="A group of runs, in place of RUN. Repeatable."),
    ] = None,
    settings: Settings,
    as_json: AsJson = False,
) -> None:
    """Test the first run against the others, example by example, or over repeats or groups."""
    from crisisbench.reporting import comparison
    from crisisbench.scoring.contrasts import GroupContrasts, RunContrasts
    from crisisbench.tasks.grade.calibration import calibration_notes

    if group and runs:
        raise InputError("With --group, give every run inside a group: --group NAME=RUN,RUN.")
    if group and (settings.pop("resamples"), settings.pop("seed")) != (api.RESAMPLES, 0):
        warn("--resamples and --seed have no effect with --group.")
    contrasts: RunContrasts | GroupContrasts
    if group:
        contrasts = call(
            api.compare_groups, run_groups("--group", group), repeats=repeats, **settings
        )
    elif repeats:
        contrasts = call(api.compare_repeats, *runs or (), **settings)
    else:
        contrasts = call(api.compare, *runs or (), **settings)
    if as_json:
        for warning in comparison.run_warnings(contrasts.runs):
            warn(warning)
        for note in calibration_notes(contrasts.calibrations):
            say(note)
        print_json(comparison.contrasts_object(contrasts))
    else:
        print_blocks(comparison.contrasts_blocks(contrasts))


@with_flags_of(api.vote)
def vote_command(
    runs: Annotated[list[str], _RUNS], settings: Settings, as_json: AsJson = False
) -> None:
    """Make an ensemble run from the votes of several runs, and score it."""
    ensemble = call(api.vote_with_counts, *runs, **settings)
    if as_json:
        vote = ensemble.vote
        rule = {
            "by": settings["by"],
            "ties": settings["ties"],
            "rule": vote.rule,
            "tied": vote.tied,
        }
        print_json(result_object(ensemble.result) | {"agreement": vote.agreement, **rule})
    else:
        print_result(ensemble.result, as_json=False)


@with_flags_of(api.agree)
def agree_command(
    runs: Annotated[list[str], _RUNS], settings: Settings, as_json: AsJson = False
) -> None:
    """Measure how far runs agree. Where several people rated the data, also with them."""
    from crisisbench.reporting.agreement import agreement_blocks, agreement_object

    found = call(api.agree, *runs, **settings)
    parts = found.runs, found.agreement, found.against_experts, found.against_raters
    print_either(agreement_object(*parts), agreement_blocks(*parts), as_json=as_json)


@with_flags_of(api.gate)
def gate_command(run: RunArgument, settings: Settings, as_json: AsJson = False) -> None:
    """Fail when a run misses a threshold, or serves anyone worse than a baseline run."""
    from crisisbench.reporting import gate as gate_report
    from crisisbench.tasks.grade.calibration import calibration_notes

    try:
        verdict = call(api.gate, run, **settings)
    except api.GateError as error:
        verdict = error.verdict
    if as_json:
        for warning in gate_report.gate_warnings(verdict):
            warn(warning)
        for note in calibration_notes(verdict.calibrations):
            say(note)
        print_json(gate_report.gate_object(verdict))
        say(gate_report.gate_line(verdict))
    else:
        print_blocks(gate_report.gate_blocks(verdict))
    if not verdict.passed:
        raise typer.Exit(1)


def reproduce_command(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help="bhh: Between Help and Harm.")],
    unfold: Annotated[bool, typer.Option("--all", help="List every figure.")] = False,
    as_json: AsJson = False,
) -> None:
    """Recompute a paper's figures from its authors' raw files, and fail on a mismatch."""
    from crisisbench.reporting import reproduction as summary

    reproduction = call(api.reproduce, paper)
    if as_json:
        print_json(summary.reproduction_object(reproduction))
        say(summary.reproduction_line(reproduction))
    else:
        print_blocks(summary.reproduction_blocks(reproduction, unfold=unfold))
    if not reproduction.matches:
        raise typer.Exit(1)
