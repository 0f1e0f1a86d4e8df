"""`publish` copies complete runs into a results folder."""

from typing import TYPE_CHECKING, Annotated, Unpack

from crisisbench.api.calls import (
    RunLike,
    events,
    optional_path,
    references,
    scope,
    view_name,
)
from crisisbench.core.errors import InputError
from crisisbench.settings.groups import NameSettings, ViewName
from crisisbench.settings.option import Option, PathLike

if TYPE_CHECKING:
    from crisisbench.results.publish import PublishResult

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
