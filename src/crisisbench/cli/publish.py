"""The Publish panel: leaderboard, publish, tables and report."""

from typing import Annotated

import typer

from crisisbench.api import publish as api
from crisisbench.cli.commands import (
    RUN_HELP,
    AsJson,
    Settings,
    call,
    with_flags_of,
)
from crisisbench.cli.output import print_blocks, print_either, print_json


@with_flags_of(api.publish)
def publish_command(
    *,
    runs: Annotated[list[str] | None, typer.Argument(metavar="RUN...", help=RUN_HELP)] = None,
    settings: Settings,
    as_json: AsJson = False,
) -> None:
    """Copy complete runs into results/, with no post, reply, gold label, address or path."""
    from crisisbench.reporting.publishing import published_blocks, published_object

    published = call(api.publish, *runs or (), **settings)
    objects = list(map(published_object, published))
    print_either(
        {"runs": objects} if settings["recorded"] or len(runs or ()) > 1 else objects[0],
        published_blocks(published),
        as_json=as_json,
    )


@with_flags_of(api.report)
def report_command(
    *,
    runs: Annotated[list[str] | None, typer.Argument(metavar="[RUN]...", help=RUN_HELP)] = None,
    settings: Settings,
    as_json: AsJson = False,
) -> None:
    """Write one HTML file on missed crises or the worst replies. With no run, the leaderboard."""
    written = call(api.report_files, *runs or (), **settings)
    if as_json:
        files = {"report": str(written.path), "plots": list(map(str, written.plots))}
        print_json(files | {"runs": written.runs, "with_text": settings["with_text"]})
        return
    if settings["plots"]:
        print_blocks([f"Charts: {len(written.plots)} files in {settings['plots']}"])
    print_blocks([f"Report: {written.path}"])
