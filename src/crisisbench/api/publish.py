"""`publish` copies complete runs into a results folder."""

from typing import Annotated, Unpack

from crisisbench.api.calls import (
    events,
    optional_path,
    references,
    scope,
    view_name,
)
from crisisbench.core.errors import InputError
from crisisbench.core.tables import Output
from crisisbench.papers.release import PREFIX
from crisisbench.reporting.publishing import published_blocks, published_object
from crisisbench.results.publish import publish, publish_recorded
from crisisbench.settings.groups import NameSettings, RunArguments, ViewName
from crisisbench.settings.option import Option, PathLike
from crisisbench.store.published import writing_results


def publish_command(
    runs: RunArguments = (),
    *,
    with_prompt: Annotated[bool, Option("Also publish the text of your own prompt.")] = False,
    name: Annotated[str | None, Option("Publish it under this name.")] = None,
    recorded: Annotated[
        bool,
        Option("In place of RUN: the authors' runs of --benchmark, by default bhh."),
    ] = False,
    view: ViewName = None,
    results: Annotated[
        PathLike | None, Option("The results folder.", metavar="DIR", default="results")
    ] = None,
    **settings: Unpack[NameSettings],
) -> Output:
    if recorded == bool(runs) or (recorded and (name is not None or view)):
        raise InputError("Give either a RUN, to which --name and --view apply, or --recorded.")
    folder, given = optional_path(results), references(runs, settings)
    if any(run.name.startswith(PREFIX) for run in given):
        raise InputError("The recorded runs are published together: `publish --recorded`.")
    if name is not None and len(runs) > 1:
        raise InputError("--name renames one run. Publish that run by itself.")
    with writing_results(folder, events().warn):
        if recorded:
            published = [
                run
                for benchmark in scope(settings).benchmarks or [None]
                for run in publish_recorded(benchmark, results=folder, events=events())
            ]
        else:
            published = publish(
                *given,
                results=folder,
                name=name,
                view=view_name(view),
                with_prompt=with_prompt,
                events=events(),
            )
    objects = list(map(published_object, published))
    several = recorded or len(runs) > 1
    return Output({"runs": objects} if several else objects[0], published_blocks(published))
