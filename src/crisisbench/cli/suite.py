"""`suite`, and how its outcome is printed."""

from typing import Annotated

import typer

from crisisbench.api import suite as api
from crisisbench.cli.commands import AsJson, ByRun, Settings, call, with_flags_of
from crisisbench.cli.output import print_either, resume_advice, say, warn


@with_flags_of(api.suite)
def suite_command(
    name: Annotated[
        str,
        typer.Argument(metavar="SUITE", help="cradle-paper, bhh-paper, current or a YAML file."),
    ],
    settings: Settings,
    by_run: ByRun = False,
    as_json: AsJson = False,
) -> None:
    """Run a study: a suite's models, votes and grades, and with --results its tables.

    --base-url and --api-key-env go to the hosted models that have no address in the suite.
    """
    from crisisbench.reporting.publishing import check_blocks, check_object
    from crisisbench.reporting.suite import suite_blocks, suite_caveats, suite_object

    result = call(api.suite, name, **settings)
    if check := result.check:
        print_either(
            suite_object(result) | check_object(check),
            check_blocks(check),
            as_json=as_json,
        )
        raise typer.Exit(1 if check.problems else 0)
    for caveat in suite_caveats(result):
        warn(caveat)
    failures = result.failures
    for subject, error, _ in failures:
        say(f"Error: {subject.model} on {subject.benchmark}: {error}", "red")
    print_either(suite_object(result), suite_blocks(result, by_run=by_run), as_json=as_json)
    if not failures:
        return
    if result.dry_run:
        raise typer.Exit(1)
    say(f"Did not finish: {', '.join(dict.fromkeys(f.subject.model for f in failures))}.", "red")
    if resumable := [failure.error for failure in failures if failure.resumable]:
        say(resume_advice(use_cache=settings.get("use_cache"), after=resumable[0]))
    raise typer.Exit(min(failure.error.exit_status for failure in failures))
