"""Leaderboards, published runs, versioned tables and HTML reports."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from crisisbench.api.calls import (
    RunLike,
    as_list,
    as_path,
    events,
    optional_output,
    optional_path,
    public,
    reference,
    references,
    scope,
    view_name,
)
from crisisbench.core.errors import InputError
from crisisbench.settings import parsers
from crisisbench.settings.groups import NameSettings, ReportSettings, ViewName, flag_for
from crisisbench.settings.option import Option, PathLike

if TYPE_CHECKING:
    from crisisbench.results.publish import PublishResult
    from crisisbench.workflows.report import ReportFiles

_Results = Annotated[
    PathLike | None, Option("The results folder.", metavar="DIR", default="results")
]


def publish(
    *runs: RunLike,
    with_prompt: Annotated[bool, Option("Also publish the text of your own prompt.")] = False,
    name: Annotated[str | None, Option("Publish it under this name.")] = None,
    recorded: Annotated[
        bool,
        Option("In place of RUN: the authors' runs of --benchmark, by default bhh."),
    ] = False,
    view: ViewName = None,
    results: _Results = None,
    **settings: Unpack[NameSettings],
) -> "list[PublishResult]":
    from crisisbench.papers.release import PREFIX
    from crisisbench.results import publish as publishing
    from crisisbench.store.published import writing_results

    if recorded == bool(runs) or (recorded and (name is not None or view)):
        raise InputError("Give either a RUN, to which --name and --view apply, or --recorded.")
    folder, given = optional_path(results), references(runs, settings)
    if any(run.name.startswith(PREFIX) for run in given):
        raise InputError("The recorded runs are published together: `publish --recorded`.")
    if name is not None and len(runs) > 1:
        raise InputError("--name renames one run. Publish that run by itself.")
    with writing_results(folder, events().warn):
        if recorded:
            return [
                published
                for benchmark in scope(settings).benchmarks or [None]
                for published in publishing.publish_recorded(
                    benchmark, results=folder, events=events()
                )
            ]
        return publishing.publish(
            *given,
            results=folder,
            name=name,
            view=view_name(view),
            with_prompt=with_prompt,
            events=events(),
        )


@public
def report(
    *runs: RunLike,
    out: Annotated[
        PathLike | None, Option("The file to write.", metavar="FILE", default="under the home")
    ] = None,
    prevalence: Annotated[
        float | None,
        Option(
            "The share of your messages that hold a crisis: 0.02 or 2%.", parse=parsers.fraction
        ),
    ] = None,
    plots: Annotated[
        PathLike | None,
        Option("Also write each chart to this folder, as SVG and PDF.", metavar="DIR"),
    ] = None,
    with_text: Annotated[bool, Option("Add posts and replies, behind a content warning.")] = False,
    single_runs: Annotated[
        bool, Option("Show each repeat as a row, not each model.", flags="--runs")
    ] = False,
    data: Annotated[
        Sequence[PathLike],
        Option("The --data that a run was made from. Repeatable.", metavar="PATH"),
    ] = (),
    benchmarks: Annotated[
        Sequence[PathLike],
        Option("The benchmark or spec that a run was made from. Repeatable.", flags="--benchmark"),
    ] = (),
    results: Annotated[
        PathLike | None, Option("The folder of published runs.", metavar="DIR")
    ] = None,
    view: ViewName = None,
    **settings: Unpack[ReportSettings],
) -> Path:
    """Write one HTML file on the runs or, given none, the leaderboard."""
    return report_files(
        *runs,
        out=out,
        prevalence=prevalence,
        plots=plots,
        with_text=with_text,
        single_runs=single_runs,
        data=data,
        benchmarks=benchmarks,
        results=results,
        view=view,
        **settings,
    ).path


def report_files(
    *runs: RunLike,
    out: PathLike | None,
    plots: PathLike | None,
    results: PathLike | None,
    data: Sequence[PathLike],
    benchmarks: Sequence[PathLike],
    view: PathLike | None,
    **settings: Any,
) -> "ReportFiles":
    """`report`, with the files of its charts."""
    from crisisbench.workflows.report import write_leaderboard, write_report

    path, plots = optional_output(out), optional_path(plots)
    which = {name: settings.pop(name) for name in settings.keys() & ReportSettings.__annotations__}
    if not runs:
        if which:
            raise InputError(f"{flag_for(min(which))} is for a RUN. Name one, or leave it out.")
        if data or benchmarks or settings["with_text"] or settings["prevalence"] is not None:
            raise InputError(
                "The leaderboard takes no --with-text, --data, --benchmark or --prevalence. "
                "Name a run: `crisisbench runs` lists them."
            )
        return write_leaderboard(
            out=path,
            results=optional_path(results),
            plots=plots,
            view=view_name(view),
            single_runs=settings["single_runs"],
            events=events(),
        )
    # The runs of one report can be of several benchmarks, of which only some need a spec.
    strict = bool(which.get("split") or which.get("gold"))
    which |= {"benchmark": benchmarks, "data": data, "results": results}
    specs: list[PathLike] = as_list(benchmarks)
    files: list[PathLike] = as_list(data)
    written = write_report(
        [reference(run, which, strict=strict) for run in runs],
        out=path,
        view=view_name(view),
        specs=[str(spec) for spec in specs],
        data=[as_path(file) for file in files],
        plots=plots,
        events=events(),
        **settings,
    )
    if settings["with_text"]:
        events().warn("The report holds posts and replies. Do not publish or commit it.")
    return written
