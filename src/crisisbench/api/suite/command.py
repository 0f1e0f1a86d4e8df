"""`suite` runs a whole study from one file, or checks a results folder against it."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Unpack

from crisisbench.api import records
from crisisbench.api.calls import optional_path, public, translate_flags
from crisisbench.api.execute import did_not_finish, failure_lines
from crisisbench.api.suite.connections import Connections
from crisisbench.api.suite.entries import Entry, SuiteFolder
from crisisbench.api.suite.file import load_suite
from crisisbench.api.suite.run import SuiteRun, stale_cost
from crisisbench.api.suite.schema import keys_by_flag
from crisisbench.api.suite.study import Study, plan_suite
from crisisbench.api.tables import check_tables
from crisisbench.core.errors import InputError, name_some, resume_advice
from crisisbench.core.events import events, listening
from crisisbench.core.tables import Block, Output
from crisisbench.models.choice import ModelOptions
from crisisbench.reporting.publishing import check_blocks, check_object
from crisisbench.reporting.suite import SuiteResult, suite_blocks, suite_caveats, suite_object
from crisisbench.results.checks import TablesCheck
from crisisbench.settings.groups import ByRun, DryRun, SuiteSettings
from crisisbench.settings.option import Option, PathLike, flags_of, settings_of
from crisisbench.store.published import writable_results, writing_results

_RESULTS = "Results"


@public
def suite(
    file: Annotated[
        PathLike,
        Option(
            "A YAML file, or a bundled suite: cradle-paper, bhh-paper or current.", argument="SUITE"
        ),
    ],
    *,
    results: Annotated[
        PathLike | None,
        Option(
            "Publish the runs and write the tables in this folder. Runs that it already has are "
            "not made again.",
            _RESULTS,
            metavar="DIR",
        ),
    ] = None,
    check: Annotated[
        bool,
        Option(
            "Fail if the folder differs from what the suite describes. No model is called.",
            _RESULTS,
        ),
    ] = False,
    strict: Annotated[
        bool | None,
        Option("With --check, fail unless every score is recomputed.", _RESULTS, default="strict"),
    ] = None,
    prune: Annotated[
        bool,
        Option("Move aside the folder's runs and tables that the suite does not make.", _RESULTS),
    ] = False,
    dry_run: DryRun = False,
    **settings: Unpack[SuiteSettings],
) -> SuiteResult:
    """Run a suite. A run that fails is in `failures`, and drift is in `check.problems`."""
    root = optional_path(results)
    if root is None and (check or prune):
        raise InputError(f"--{'check' if check else 'prune'} needs --results DIR.")
    if check + prune + dry_run > 1:
        raise InputError("Give only one of --check, --prune and --dry-run.")
    if strict is not None and not check:
        raise InputError("--strict and --no-strict need --check.")
    if root and root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Give --results a folder.")
    # Many runs share a warning, which is given once.
    listener = replace(events(), warn=cache(events().warn))
    loaded = load_suite(str(file), limit=settings.get("limit"), published=root is not None)
    writes = root and not (check or dry_run)
    with listening(listener), writing_results(root) if writes else nullcontext():
        folder = SuiteFolder(root if check else writable_results(root)) if root else None
        study = plan_suite(loaded, folder, dry_run=dry_run)
        if check and folder:
            checked = _check(study, folder, strict=strict is not False)
            return SuiteResult(folder=root, check=checked)
        options = records.build(ModelOptions, settings)
        connections = Connections(loaded, options, settings.get("open_url"))
        run = SuiteRun(study, connections, folder, dry_run=dry_run)
        result = run.run(records.limits(settings), prune=prune)
    for caveat in suite_caveats(result):
        events().warn(caveat)
    return result


@flags_of(suite)
def suite_command(by_run: ByRun = False, **settings: Any) -> Output:
    """--base-url and --api-key-env apply to the hosted models that have no address in the suite.
    If you give --open-url and no --base-url, --api-key-env applies to that server alone.

    \b
    Examples:
      crisisbench suite cradle-paper --dry-run
      crisisbench suite suite.yaml --results results
    """
    try:
        result = suite(**settings)
    except InputError as error:
        raise InputError("\n".join([str(error), *_keys_for_flags([error])])) from None
    if check := result.check:
        fields = suite_object(result) | check_object(check)
        return Output(fields, check_blocks(check), status=1 if check.problems else 0)
    failures, status = result.failures, 1 if result.failures else 0
    messages: list[Block] = [*failure_lines((subject, error) for subject, error, _ in failures)]
    messages += _keys_for_flags([failure.error for failure in failures])
    if failures and not result.dry_run:
        status = min(failure.error.exit_status for failure in failures)
        messages.append(did_not_finish(failure.subject for failure in failures))
        if resumable := [failure.error for failure in failures if failure.resumable]:
            messages.append(resume_advice(use_cache=settings.get("use_cache"), after=resumable[0]))
    blocks = suite_blocks(result, by_run=by_run)
    return Output(suite_object(result), blocks, messages=messages, status=status)


def _keys_for_flags(errors: Sequence[Exception]) -> list[str]:
    """Say which key of the file stands for each flag that the errors name and `suite` lacks."""
    own = {flag for setting in settings_of(suite) for flag in setting.flags}
    keys = {flag: key for flag, key in keys_by_flag().items() if flag not in own}
    sentence = translate_flags(" ".join(map(str, errors)), keys, "In a suite file")
    return [sentence] if sentence else []


def _check(study: Study, folder: SuiteFolder, *, strict: bool = True) -> TablesCheck:
    """Compare the folder with the suite. With `strict`, what cannot be checked is a problem."""
    entries = study.entries(folder.run_id)
    # All repeats of a run differ from the suite in the same way, so only the first is reported.
    drifts: dict[tuple[str, ...], str] = {}
    for entry in entries:
        if drift := _drift(entry, folder):
            drifts.setdefault((entry.name.partition("#")[0], entry.on, drift), f"{entry} {drift}")
    problems = list(drifts.values())
    problems += [
        f"{run} is not part of this suite. To move it aside, run the suite with --prune."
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
            events().warn(warning)
    check.problems[:0] = problems
    return check


def _drift(entry: Entry, folder: SuiteFolder) -> str | None:
    if not folder.run_id(entry):
        return "has no published run. Run the suite."
    if changes := folder.changes(entry):
        return f"was published with a different {', '.join(changes)}. Run the suite again."
    return stale_cost(entry, folder)


def _unknown_settings(entries: Sequence[Entry]) -> dict[str, list[str]]:
    unknown: dict[str, list[str]] = {}
    for entry in entries:
        for setting, value in entry.settings.items():
            if value is None:
                unknown.setdefault(setting, []).append(str(entry))
    return unknown
