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
from crisisbench.cli.output import print_either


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
