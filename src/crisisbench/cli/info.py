"""The Look around panel: runs, show, models, benchmarks, data and cache."""

from typing import Annotated

import typer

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
    print_either,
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


def models_command(as_json: AsJson = False) -> None:
    """List the models that have a short name. Any other works as provider:model."""
    from crisisbench.reporting.listings import listing_object, models_blocks

    listed = call(api.models)
    print_either(listing_object("models", listed), models_blocks(listed), as_json=as_json)


def benchmarks_command(as_json: AsJson = False) -> None:
    """List the benchmarks, their splits, and who made each gold."""
    from crisisbench.reporting.listings import benchmarks_blocks, listing_object

    listed = call(api.benchmarks)
    print_either(listing_object("benchmarks", listed), benchmarks_blocks(listed), as_json=as_json)


@with_flags_of(api.data)
def data_command(settings: Settings, as_json: AsJson = False) -> None:
    """Show which data is on this machine and count its labels, or download it."""
    from crisisbench.reporting.listings import data_blocks, listing_object

    splits = call(api.data, **settings)
    blocks = data_blocks(splits, with_labels=bool(settings["benchmark"]))
    print_either(listing_object("data", splits), blocks, as_json=as_json)
    if settings["download"] and any(split.problem for split in splits):
        raise typer.Exit(1)


@with_flags_of(api.cache)
def cache_command(
    settings: Settings,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the replies. Runs stay.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what the reply cache holds, or clear it."""
    from crisisbench.reporting.listings import cache_blocks, cache_object
    from crisisbench.tasks.words import counted

    if clear:
        removed = call(api.clear_cache, **settings)
        line = f"Removed {counted(removed, 'reply', 'replies')} from the cache."
        print_either({"removed": removed}, [line], as_json=as_json)
    else:
        cached = call(api.cache, **settings)
        print_either(cache_object(cached), cache_blocks(cached), as_json=as_json)
