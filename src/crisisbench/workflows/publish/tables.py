"""Regenerating the tables of a results folder, and checking them."""

from collections.abc import Sequence
from difflib import unified_diff
from pathlib import Path

from crisisbench.benchmarks.loader import DataChoice
from crisisbench.catalog.published import PublishedRuns, published_rows, read_published
from crisisbench.core.errors import CrisisbenchError, InputError, name_some
from crisisbench.core.events import SILENT, Events
from crisisbench.files.atomic import staged
from crisisbench.files.locations import cannot_read
from crisisbench.reporting.publishing import TableChanges, TablesCheck
from crisisbench.store.published import (
    DEFAULT_RESULTS,
    AnyPublished,
    check_no_other_files,
    published_folders,
    writable_results,
)
from crisisbench.tasks.declarations import Declaration
from crisisbench.tasks.registry import task_of
from crisisbench.workflows.publish.check import recompute
from crisisbench.workflows.publish.declarations import Declarations, find_declarations, kept_path
from crisisbench.workflows.publish.git_attributes import keep_line_endings
from crisisbench.workflows.publish.readme import with_ranking
from crisisbench.workflows.publish.sources import ResultsFolder
from crisisbench.workflows.publish.table_files import PlannedRun, check_declaration, files_of

_MAX_DIFF_LINES = 40


def write_tables(
    *, results: Path | None = None, declarations: Declarations = None, readme: Path | None = None
) -> TableChanges:
    root = writable_results(results)
    runs, problems = _read_runs(root)
    if problems:
        raise CrisisbenchError("\n".join(["No table was written.", *problems]))
    files = _render(root, runs, declarations, readme)
    keep_line_endings(root)
    changes = TableChanges(stale=_stale(root, files))
    for path, text in files.items():
        if _stored(path) == text.encode():
            changes.unchanged.append(path)
        else:
            with staged(path) as draft:
                draft.write_bytes(text.encode())
            changes.changed.append(path)
    return changes


def check_tables(
    *,
    results: Path | None = None,
    declarations: Declarations = None,
    readme: Path | None = None,
    download: bool = True,
    strict: bool = True,
    own: Sequence[DataChoice] = (),
    only_runs: bool = False,
    events: Events = SILENT,
) -> TablesCheck:
    """It writes nothing in the results folder. With `strict`, a skipped result is a problem."""
    root = results or DEFAULT_RESULTS
    if not root.is_dir():
        raise InputError(f"{root} is not a folder, so there is nothing to check. Give --results.")
    runs, problems = _read_runs(root)
    published = PublishedRuns(download=download, own=own, events=events)
    check = recompute(root, runs, published)
    check.problems += [
        f"{given} is not the data of any published run: its ids, texts or gold differ."
        for given in published.own.unmatched
    ]
    check.problems[:0] = problems
    if strict:
        check.problems += [
            f"Could not recompute {name_some(skipped)}: {reason}. --no-strict checks the rest."
            for reason, skipped in check.unchecked.items()
        ]
        if not (check.recomputed or check.problems):
            check.problems.append(f"{root} has no published run, so no score was checked.")
    if problems:
        check.skip("the tables", "a published run cannot be read")
        return check
    if only_runs:
        return check
    files = _render(root, runs, declarations, readme)
    if declarations == {} and not kept_path(root).exists():
        # A suite that declares no table writes nothing there.
        files.pop(kept_path(root), None)
    for path, text in files.items():
        if (stored := _stored(path)) is None:
            check.problems.append(f"{path} is missing. Run `crisisbench tables`.")
        elif stored != text.encode():
            flags = f" --readme {path}" if path == readme else ""
            check.problems.append(_drift(path, stored.decode(errors="replace"), text, flags))
    check.problems += [
        f"{path} is stale: no declaration makes it. Remove it." for path in _stale(root, files)
    ]
    check.files = len(files)
    return check


def check_declarations(declarations: dict[str, Declaration], planned: Sequence[PlannedRun]) -> None:
    """Finds the mistakes that show before any run is published."""
    found = find_declarations(DEFAULT_RESULTS, declarations)
    for name, declared in found.by_name.items():
        try:
            check_declaration(declared, planned)
        except InputError as error:
            raise InputError(f"{found.place(name)}: {error}") from error


def _read_runs(root: Path) -> tuple[list[AnyPublished], list[str]]:
    runs, problems = [], []
    for folder in published_folders(root):
        try:
            run = read_published(folder)
            published_rows(run)
            check_no_other_files(run, task_of(run.manifest).run_type)
            runs.append(run)
        except CrisisbenchError as error:
            problems.append(str(error))
    return runs, problems


def _render(
    root: Path, runs: Sequence[AnyPublished], declarations: Declarations, readme: Path | None
) -> dict[Path, str]:
    found = find_declarations(root, declarations)
    results = ResultsFolder(root, runs, unranked=found.kept is not None)
    files = {} if found.kept is None else {kept_path(root): found.kept}
    for name, declared in found.by_name.items():
        try:
            texts = files_of(name, declared, results)
        except InputError as error:
            raise InputError(f"{found.place(name)}: {error}") from error
        files |= {root / "tables" / f"{name}.{suffix}": text for suffix, text in texts.items()}
    return files | ({readme: with_ranking(readme, runs)} if readme else {})


def _stored(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise cannot_read(path, error) from error


def _stale(root: Path, files: dict[Path, str]) -> list[Path]:
    return sorted(set(root.glob("tables/[!.]*")) - files.keys())


def _drift(path: Path, stored: str, expected: str, flags: str) -> str:
    old, new = stored.splitlines(), expected.splitlines()
    lines = list(unified_diff(old, new, str(path), "regenerated", n=1, lineterm=""))
    if (more := len(lines) - _MAX_DIFF_LINES) > 0:
        lines[_MAX_DIFF_LINES:] = [f"... and {more:,} more lines"]
    heading = f"{path} differs from what the published runs give. Run `crisisbench tables{flags}`."
    return "\n".join([heading, *(lines or ["Only its line endings differ."])])
