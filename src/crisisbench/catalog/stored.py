"""The runs in the user's home."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from crisisbench.catalog.lookup import look_up, narrowed, only
from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import Events
from crisisbench.core.results import RunRef
from crisisbench.files.locations import home
from crisisbench.store.runs import MANIFEST, REBUILD, load_run, read_manifest, run_folders
from crisisbench.tasks.registry import task_of


def open_stored(folder: Path) -> OpenRun:
    manifest = read_manifest(folder)
    task = task_of(manifest)
    if bool(manifest.judges) != task.judged:
        raise InputError(
            f"{folder / MANIFEST} is damaged: its judges do not fit its task. {REBUILD}"
        )
    load = partial(load_run, folder, manifest, task.run_type)
    return OpenRun(manifest, "stored", folder, RunRef(str(folder)), load)


def stored_runs(events: Events) -> Iterator[OpenRun]:
    """A damaged one is left out, with a warning."""
    for folder in run_folders():
        try:
            yield open_stored(folder)
        except CrisisbenchError as error:
            events.warn(f"Left out: {error}")


def stored_matches(reference: RunRef) -> list[OpenRun]:
    """By id, folder, name or start of an id, in that order."""
    folders, name = run_folders(), reference.name
    is_id = any(folder.name == name for folder in folders)
    # Path.is_file raises on a name too long to be a path.
    if name and not is_id and os.path.isfile(Path(name, MANIFEST)):  # noqa: PTH113
        return [open_stored(Path(name))]
    return narrowed(look_up(reference, folders, open_stored), _is_complete)


def find_stored(reference: RunRef | str) -> OpenRun | None:
    return only(str(reference), stored_matches(RunRef.of(reference)))


def _is_complete(opened: OpenRun) -> bool:
    """A run that was stopped and then resumed leaves an incomplete one of the same name."""
    try:
        return opened.run.complete
    except CrisisbenchError:
        return False


def require_stored(reference: RunRef | str) -> OpenRun:
    if (opened := find_stored(reference)) is None:
        raise no_such_run(RunRef.of(reference))
    return opened


def no_such_run(reference: RunRef) -> InputError:
    name, scope = reference.name, reference.scope
    if os.path.isdir(name):  # noqa: PTH112 (it never raises)
        return InputError(
            f"{name} is not the folder of one run. Give each run's own, "
            "such as results/published/*."
        )
    wanted = " ".join(filter(None, [" or ".join(scope.benchmarks), scope.split, scope.gold]))
    on = f" on {wanted}" if wanted and scope.strict else ""
    return InputError(f"No run {name!r}{on} in {home()}. `crisisbench runs` lists them.")
