"""The Look around panel: runs, show, models, benchmarks, data and cache."""

from crisisbench.api import info as api
from crisisbench.cli.commands import (
    AsJson,
    RunArgument,
    Settings,
    call,
    with_flags_of,
)
from crisisbench.cli.output import (
    print_blocks,
    print_json,
    print_result,
    result_object,
)


@with_flags_of(api.runs)
def runs_command(settings: Settings, as_json: AsJson = False) -> None:
    """List the stored runs, oldest first."""
    from crisisbench.reporting.summary import listing_blocks, run_object

    results = call(api.runs, **settings)
    if as_json:
        print_json({"runs": list(map(run_object, results))})
    else:
        print_blocks(listing_blocks(results) or ["No runs yet. `crisisbench demo` makes one."])


@with_flags_of(api.open_run)
def show_command(run: RunArgument, settings: Settings, as_json: AsJson = False) -> None:
    """Show a run's scores, settings, and its errors or worst replies."""
    from crisisbench.reporting.summary import settings_blocks

    result, blocks, fields = call(api.open_with_details, run, **settings)
    if as_json:
        print_json({**result_object(result), **fields})
    else:
        print_result(result, as_json=False, brief=False)
        print_blocks([*settings_blocks(result.run.manifest), *blocks])
