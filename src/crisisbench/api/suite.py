"""A whole study from one file."""

from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Annotated, Unpack

from crisisbench.api.calls import events, optional_path, public, warn_about_result
from crisisbench.core.errors import InputError
from crisisbench.settings.groups import DryRun, SuiteSettings
from crisisbench.settings.option import Option, PathLike

if TYPE_CHECKING:
    from crisisbench.reporting.suite import SuiteResult

_RESULTS = "Results"


@public
def suite(
    file: PathLike,
    *,
    results: Annotated[
        PathLike | None,
        Option("Run what this folder lacks, and write the tables there.", _RESULTS, metavar="DIR"),
    ] = None,
    check: Annotated[
        bool, Option("Fail if the folder differs from the suite. Calls no model.", _RESULTS)
    ] = False,
    strict: Annotated[
        bool | None,
        Option("With --check, fail unless every score is recomputed.", _RESULTS, default="strict"),
    ] = None,
    prune: Annotated[
        bool, Option("Move aside runs and tables that the suite does not make.", _RESULTS)
    ] = False,
    dry_run: DryRun = False,
    **settings: Unpack[SuiteSettings],
) -> "SuiteResult":
    """Run a suite. A run that fails is in `failures`, and drift is in `check.problems`."""
    from crisisbench.api import records
    from crisisbench.models.choice import ModelOptions
    from crisisbench.reporting.suite import SuiteResult, suite_caveats
    from crisisbench.store.published import writable_results, writing_results
    from crisisbench.workflows.suite.check import check_suite
    from crisisbench.workflows.suite.connections import Connections
    from crisisbench.workflows.suite.folder import SuiteFolder
    from crisisbench.workflows.suite.load import load_suite
    from crisisbench.workflows.suite.run import SuiteRun
    from crisisbench.workflows.suite.study import lay_out

    root = optional_path(results)
    if root is None and (check or prune):
        raise InputError(f"--{'check' if check else 'prune'} needs --results DIR.")
    if check + prune + dry_run > 1:
        raise InputError("Give only one of --check, --prune and --dry-run.")
    if strict is not None and not check:
        raise InputError("--strict is for --check.")
    if root and root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Give --results a folder.")
    # Many runs share a warning, which is given once.
    listener = replace(events(), warn=cache(events().warn))
    loaded = load_suite(str(file), limit=settings.get("limit"), published=root is not None)
    writes = root and not (check or dry_run)
    with writing_results(root, listener.warn) if writes else nullcontext():
        folder = SuiteFolder(root if check else writable_results(root)) if root else None
        study = lay_out(loaded, listener, folder, dry_run=dry_run)
        if check and folder:
            checked = check_suite(study, folder, listener, strict=strict is not False)
            return SuiteResult(folder=root, check=checked)
        options = records.build(ModelOptions, settings)
        connections = Connections(loaded, options, settings.get("open_url"), listener)
        run = SuiteRun(study, connections, folder, listener, dry_run=dry_run)
        result = run.run(records.limits(settings), prune=prune)
    warn_about_result(suite_caveats(result))
    return result
