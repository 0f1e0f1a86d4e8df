"""`publish` copies runs into a results folder, and `tables` writes or checks its tables."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import unified_diff
from pathlib import Path
from typing import Annotated, Unpack

from crisisbench import __version__
from crisisbench.api.calls import optional_path, references, scope, view_name
from crisisbench.benchmarks.loader import DataChoice
from crisisbench.catalog.lookup import stored_runs
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import PublishedRuns, own_data, published_rows, read_published
from crisisbench.core.errors import CrisisbenchError, InputError, name_some
from crisisbench.core.events import events
from crisisbench.core.tables import Output
from crisisbench.files.disk import cannot_read, staged, write_text
from crisisbench.papers.recorded import PREFIX
from crisisbench.reporting.formats import as_markdown, changed_numbers
from crisisbench.reporting.leaderboard import readme_table
from crisisbench.reporting.paper_files import files_of
from crisisbench.reporting.publishing import (
    TableChanges,
    changes_blocks,
    changes_object,
    check_blocks,
    check_object,
    published_blocks,
    published_object,
)
from crisisbench.results.checks import TablesCheck, recompute, rescore
from crisisbench.results.declarations import Declarations, find_declarations, kept_path
from crisisbench.results.leaderboard import check_tests, lend_rows, published_rankings, write_tests
from crisisbench.results.paired_tests import PairedTests
from crisisbench.results.publish import publish, publish_recorded
from crisisbench.results.table_rows import ResultsFolder
from crisisbench.settings.groups import (
    CheckSettings,
    NameSettings,
    ResultsOption,
    RunArguments,
    ViewName,
    flag_for,
)
from crisisbench.settings.option import Option, PathLike
from crisisbench.store.published import (
    DEFAULT_RESULTS,
    AnyPublished,
    check_no_other_files,
    command_on,
    keep_line_endings,
    published_folders,
    writable_results,
    writing_results,
)
from crisisbench.tasks.registry import task_of

_MAX_DIFF_LINES = 40
_START, _END = "<!-- ranking -->", "<!-- /ranking -->"
# Raise the last number whenever the same runs would give other bytes.
_WRITER = f"crisisbench {__version__}, table writer 6\n"


def tables_command(
    *,
    check: Annotated[
        bool, Option("Write nothing, and fail if a table is out of date or a run was edited.")
    ] = False,
    new_intervals: Annotated[
        bool, Option("First recompute the intervals of runs that an older release published.")
    ] = False,
    download: Annotated[
        bool | None, Option("With --check, fetch data that is missing.", default="download")
    ] = None,
    strict: Annotated[
        bool | None,
        Option("With --check, fail unless every score is recomputed.", default="strict"),
    ] = None,
    declarations: Annotated[
        PathLike | None,
        Option(
            "A folder of your own table declarations, to use instead of the bundled ones.",
            metavar="DIR",
        ),
    ] = None,
    readme: Annotated[
        PathLike | None,
        Option(
            "Also update the ranking between the markers in this Markdown file.", metavar="FILE"
        ),
    ] = None,
    results: ResultsOption = None,
    **settings: Unpack[CheckSettings],
) -> Output:
    """With --check, it compares the tables with the published runs instead of writing them."""
    results, declarations = optional_path(results), optional_path(declarations)
    if check and new_intervals:
        raise InputError("--check writes nothing, so it cannot be used with --new-intervals.")
    if check:
        checked = check_tables(
            results=results,
            declarations=declarations,
            readme=optional_path(readme),
            download=download is not False,
            strict=strict is not False,
            own=own_data(scope(settings)),
        )
        for warning in checked.not_recomputed if strict is False else ():
            events().warn(warning)
        return Output(
            check_object(checked), check_blocks(checked), status=1 if checked.problems else 0
        )
    switches = {"download": download, "strict": strict}
    if given := [name for name, value in switches.items() if value is not None]:
        flag = flag_for(given[0])
        raise InputError(f"{flag} needs --check.")
    with writing_results(results):
        if new_intervals:
            root, data = writable_results(results), PublishedRuns(own=own_data(scope(settings)))
            for warning in rescore(root, _read_runs(root)[0], data):
                events().warn(warning)
        written = write_tables(
            results=results,
            declarations=declarations,
            readme=optional_path(readme),
            own=own_data(scope(settings)),
        )
    for path in written.stale:
        events().warn(
            f"{path} does not belong to any declared table. Remove it, or `tables --check` will "
            "fail."
        )
    return Output(changes_object(written), changes_blocks(written))


def write_tables(
    *,
    results: Path | None = None,
    declarations: Declarations = None,
    readme: Path | None = None,
    own: Sequence[DataChoice] = (),
) -> TableChanges:
    """Write the tables and their paired tests. `own` is the user's data, which tests may need."""
    root = writable_results(results)
    runs, problems = _read_runs(root)
    if problems:
        raise CrisisbenchError("\n".join(["No table was written.", *problems]))
    opened, tests = _opened(runs, PublishedRuns(own=own)), PairedTests(root, recompute=True)
    files = _render(root, opened, tests, declarations, readme)
    write_tests(root, opened, tests)
    keep_line_endings(root)
    changes = TableChanges(stale=_stale(root, files))
    for path, text in files.items():
        if _stored(path) == text.encode():
            changes.unchanged.append(path)
        else:
            with staged(path) as draft:
                draft.write_bytes(text.encode())
            changes.changed.append(path)
    if _stored(_writer_path(root)) != _WRITER.encode():
        write_text(_writer_path(root), _WRITER)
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
) -> TablesCheck:
    """Check a results folder, and write nothing. With `strict`, a skipped result is a problem."""
    root = results or DEFAULT_RESULTS
    if not root.is_dir():
        raise InputError(
            f"{root} is not a folder, so there is nothing to check. Give --results a folder of "
            "published runs."
        )
    runs, problems = _read_runs(root)
    published = PublishedRuns(download=download, own=own)
    check = recompute(root, runs, published)
    check.problems += [
        f"{given} is not the data of any published run: its ids, texts or gold differ."
        for given in published.own.unmatched
    ]
    check.problems[:0] = problems
    if strict:
        check.problems += [
            f"Could not recompute {name_some(skipped)}: {reason}. To check only the rest, add "
            "--no-strict."
            for reason, skipped in check.unchecked.items()
        ]
        if not (check.recomputed or check.problems):
            check.problems.append(f"{root} has no published run, so no score was checked.")
    if problems:
        check.skip("the tables", "a published run cannot be read")
        return check
    if only_runs:
        return check
    opened = _opened(runs, published)
    check.files, differences = _compare_tables(root, opened, declarations, readme)
    check.problems += differences
    return check


def _compare_tables(
    root: Path, runs: Sequence[OpenRun], declarations: Declarations, readme: Path | None
) -> tuple[int, list[str]]:
    """Return how many files were compared with what the runs give, and what is wrong with them."""
    tests = PairedTests(root, recompute=True, only_stored=True)
    files = _render(root, runs, tests, declarations, readme)
    if declarations == {} and not kept_path(root).exists():
        # A suite that declares no table writes nothing there.
        files.pop(kept_path(root), None)
    same_writer = (_stored(_writer_path(root)) or b"").split() == _WRITER.encode().split()
    if not same_writer and any(root.glob("tables/[!.]*")):
        events().warn(
            f"Another version of crisisbench wrote the tables in {root}, so only their numbers are "
            f"compared. Run `{command_on(root, 'tables')}` to update them."
        )
        if declarations is None and not kept_path(root).exists():
            # That version may have bundled fewer tables.
            written = {path.stem for path in root.glob("tables/*")}
            files = {p: text for p, text in files.items() if p.stem in written or p == readme}
    problems = check_tests(root, runs, tests) if same_writer or tests.stored else tests.problems
    for path, text in files.items():
        flags = ["--readme", str(path)] if path == readme else []
        command = f"`{command_on(root, 'tables', *flags)}`"
        if (stored := _stored(path)) is None:
            problems.append(f"{path} is missing. Run {command}.")
        elif lines := _drift(path, stored.decode(errors="replace"), text, by_bytes=same_writer):
            heading = f"{path} differs from what the published runs give. Run {command}."
            problems.append("\n".join([heading, *lines]))
    problems += [
        f"{path} does not belong to any declared table. Remove it." for path in _stale(root, files)
    ]
    return len(files), problems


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


def _opened(runs: Sequence[AnyPublished], data: PublishedRuns) -> list[OpenRun]:
    # Tables must be the same with and without the data, so they show the stored intervals.
    opened = [replace(data.open(run.folder), as_published=True) for run in runs]
    lend_rows(list(stored_runs()), opened, data)
    return opened


def _render(
    root: Path,
    runs: Sequence[OpenRun],
    tests: PairedTests,
    declarations: Declarations,
    readme: Path | None,
) -> dict[Path, str]:
    found = find_declarations(root, declarations)
    results = ResultsFolder(root, runs, tests, unranked=found.kept is not None)
    files = {} if found.kept is None else {kept_path(root): found.kept}
    written = {path.stem for path in root.glob("tables/*")}
    for name, declared in found.by_name.items():
        # A bundled table is started only for the folder's own runs. Once there, it is kept up.
        optional = found.kept is None and name not in written
        try:
            texts = files_of(name, declared, results, optional=optional)
        except InputError as error:
            raise InputError(f"{found.place(name)}: {error}") from error
        files |= {root / "tables" / f"{name}.{suffix}": text for suffix, text in texts.items()}
    return files | ({readme: with_ranking(readme, runs, tests)} if readme else {})


def _stored(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise cannot_read(path, error) from error


def _stale(root: Path, files: dict[Path, str]) -> list[Path]:
    return sorted(set(root.glob("tables/[!.]*")) - files.keys())


def _writer_path(root: Path) -> Path:
    return root / "tables" / ".written-by"


def _drift(path: Path, stored: str, expected: str, *, by_bytes: bool) -> list[str]:
    """Return the lines that say how a stored file differs, which are none if it passes."""
    if stored == expected:
        return []
    if by_bytes:
        old, new = stored.splitlines(), expected.splitlines()
        lines = list(unified_diff(old, new, str(path), "regenerated", n=1, lineterm=""))
        lines = lines or ["Only its line endings differ."]
    else:
        lines = changed_numbers(stored, expected, path.suffix)
    if (more := len(lines) - _MAX_DIFF_LINES) > 0:
        lines[_MAX_DIFF_LINES:] = [f"... and {more:,} more lines"]
    return lines


def with_ranking(path: Path, runs: Sequence[OpenRun], tests: PairedTests) -> str:
    """Return the file's text with the first ranking between its markers."""
    try:
        text = path.read_bytes().decode()
    except OSError as error:
        raise cannot_read(path, error) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Give a Markdown file.") from error
    before, _, rest = text.partition(_START)
    _, found, after = rest.partition(_END)
    if not found:
        raise InputError(f"{path} has no place for the ranking. Add the lines {_START} and {_END}.")
    rankings = published_rankings(runs, tests)
    table = as_markdown(readme_table(rankings[0])) if rankings else ""
    block = f"{_START}\n\n{table}\n{_END}"
    return before + (block.replace("\n", "\r\n") if "\r\n" in text else block) + after


def publish_command(
    runs: RunArguments = (),
    *,
    with_prompt: Annotated[bool, Option("Also publish the text of your own prompt.")] = False,
    name: Annotated[str | None, Option("Publish the run under this name.")] = None,
    recorded: Annotated[
        bool,
        Option(
            "Instead of a RUN, publish the runs that the authors of --benchmark released (by "
            "default, bhh's)."
        ),
    ] = False,
    view: ViewName = None,
    results: ResultsOption = None,
    **settings: Unpack[NameSettings],
) -> Output:
    """\b
    Examples:
      crisisbench publish gpt-6-luna --results results
    """
    if recorded == bool(runs) or (recorded and (name is not None or view)):
        raise InputError(
            "Give either a RUN to publish, or --recorded. --name and --view apply only to a RUN."
        )
    folder, given = optional_path(results), references(runs, settings)
    if any(run.name.startswith(PREFIX) for run in given):
        raise InputError(
            "Recorded runs cannot be published one by one. Run `crisisbench publish --recorded`."
        )
    if name is not None and len(runs) > 1:
        raise InputError("--name renames one run. Publish that run by itself.")
    with writing_results(folder):
        if recorded:
            published = [
                run
                for benchmark in scope(settings).benchmarks or [None]
                for run in publish_recorded(benchmark, results=folder)
            ]
        else:
            published = publish(
                *given, results=folder, name=name, view=view_name(view), with_prompt=with_prompt
            )
    objects = list(map(published_object, published))
    several = recorded or len(runs) > 1
    return Output({"runs": objects} if several else objects[0], published_blocks(published, folder))
