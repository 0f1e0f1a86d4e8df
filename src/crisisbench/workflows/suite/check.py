"""Holding a results folder against its suite, with no key and no model."""

from collections.abc import Sequence

from crisisbench.api.table_folder import check_tables
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.events import Events
from crisisbench.reporting.publishing import TablesCheck
from crisisbench.workflows.suite.entries import Entry
from crisisbench.workflows.suite.folder import SuiteFolder
from crisisbench.workflows.suite.study import Study


def check_suite(
    study: Study, folder: SuiteFolder, events: Events, *, strict: bool = True
) -> TablesCheck:
    """It writes nothing in the folder. With `strict`, what cannot be checked is a problem."""
    entries = study.entries(folder.run_id)
    # The repeats of a run drift alike, and the first stands for them.
    drifts: dict[tuple[str, ...], str] = {}
    for entry in entries:
        if drift := _drift(entry, folder):
            drifts.setdefault((entry.name.partition("#")[0], entry.on, drift), f"{entry} {drift}")
    problems = list(drifts.values())
    problems += [
        f"{run} is not a run of this suite. Run the suite with --prune."
        for run in folder.unclaimed(entries, recorded=study.suite.recorded)
    ]
    check = TablesCheck()
    try:
        if folder.root.is_dir():
            check = check_tables(
                results=folder.root,
                declarations=study.suite.tables or None,
                only_runs=not (study.suite.tables or any(folder.root.glob("tables/[!.]*"))),
                own=study.data,
                strict=strict,
                events=events,
            )
    except InputError as error:
        # A table can fail for lack of the runs that are reported already.
        if not problems:
            raise
        check.problems.append(str(error))
    unchecked = [
        f"Could not check the {setting} of {name_some(runs)}: this machine cannot load it."
        for setting, runs in _unknown_settings(entries).items()
    ]
    if strict:
        problems += unchecked
    else:
        unchecked += check.not_recomputed
        for warning in unchecked:
            events.warn(warning)
    check.problems[:0] = problems
    return check


def _drift(entry: Entry, folder: SuiteFolder) -> str | None:
    if not folder.run_id(entry):
        return "has no published run. Run the suite."
    if changes := folder.changes(entry):
        return f"was published with another {', '.join(changes)}. Run the suite again."
    return None


def _unknown_settings(entries: Sequence[Entry]) -> dict[str, list[str]]:
    unknown: dict[str, list[str]] = {}
    for entry in entries:
        for setting, value in entry.settings.items():
            if value is None:
                unknown.setdefault(setting, []).append(str(entry))
    return unknown
