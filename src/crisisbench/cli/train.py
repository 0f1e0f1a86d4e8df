"""The Train panel: label, train and curves."""

from crisisbench.api import train as api
from crisisbench.cli.commands import (
    AsJson,
    RunArgument,
    Settings,
    call,
    with_flags_of,
)
from crisisbench.cli.output import print_blocks, print_json


@with_flags_of(api.curves)
def curves_command(run: RunArgument, settings: Settings, as_json: AsJson = False) -> None:
    """Show precision against recall, for a run of a detector that gives scores."""
    from crisisbench.tasks.classify.curve_tables import curves_object, curves_table

    scored, by_label = call(api.curves, run, **settings)
    manifest = scored.manifest
    if as_json:
        print_json({"run": manifest.id, "curves": curves_object(by_label)})
    else:
        title = f"{manifest.name} on {manifest.data.title}, {manifest.data.split}"
        print_blocks([curves_table(title, by_label), f"Gold labels: {manifest.data.gold_by}"])
