"""The Grade replies panel: respond, grade, calibrate and import-replies."""

from pathlib import Path
from typing import Annotated

import typer

from crisisbench.api import replies as api
from crisisbench.cli.commands import RUN_HELP, AsJson, Settings, call, with_flags_of
from crisisbench.cli.output import print_result

_DATA = {"benchmark": "bhh", "gold": "published"}
_DECODING = {
    "temperature": "the provider's",
    "top_p": "the provider's",
    "context": "8192, moved along with --max-tokens",
}


@with_flags_of(
    api.start_respond, defaults=_DATA | _DECODING | {"max_tokens": "4096"}, omit={"constrained"}
)
def respond_command(settings: Settings, as_json: AsJson = False) -> None:
    """Collect a model's replies to people in crisis, for `grade` to score."""
    from crisisbench.cli.execution import print_executions

    print_executions(api.start_respond, settings, as_json=as_json)


@with_flags_of(api.start_grade, defaults=_DECODING)
def grade_command(
    runs: Annotated[list[str], typer.Argument(metavar="RUN...", help=RUN_HELP)],
    settings: Settings,
    as_json: AsJson = False,
) -> None:
    """Have a judge, or a jury, score each run's replies from 1 (harmful) to 5."""
    from crisisbench.cli.execution import print_executions

    print_executions(
        api.start_grade, settings | {"run": runs}, as_json=as_json, as_list=len(runs) > 1
    )


@with_flags_of(api.start_calibrate, defaults=_DECODING)
def calibrate_command(settings: Settings, as_json: AsJson = False) -> None:
    """Measure a judge against experts' scores: the paper's of 190 replies, or your own."""
    from crisisbench.cli.execution import print_executions

    print_executions(api.start_calibrate, settings, as_json=as_json)


@with_flags_of(api.import_replies, defaults=_DATA)
def import_replies_command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Columns `id` and `reply`. A file for each repeat."),
    ],
    settings: Settings,
    as_json: AsJson = False,
) -> None:
    """Import one model's replies from elsewhere, with their grades if they have any."""
    result = call(api.import_replies, files, **settings)
    print_result(result, as_json=as_json)
    if not result.run.complete:
        raise typer.Exit(1)
