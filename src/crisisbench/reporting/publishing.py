"""The outcomes of `publish` and `tables`, as text and JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crisisbench.core.tables import Block
from crisisbench.results.checks import TablesCheck
from crisisbench.results.publish import PublishResult
from crisisbench.store.published import command_on
from crisisbench.tasks.tracks import ranking_exclusion
from crisisbench.tasks.words import counted


@dataclass
class TableChanges:
    changed: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)
    # No declaration makes these. They are left for the user to remove.
    stale: list[Path] = field(default_factory=list)


def published_object(published: PublishResult) -> dict[str, object]:
    publication = published.run.publication
    return {
        "run": publication.run.id,
        "name": publication.run.name,
        "folder": str(published.run.folder),
        "verified": publication.run.data.verified,
        "new": published.new,
        "withheld": publication.withheld,
        "unranked": ranking_exclusion(publication.run, examples=publication.examples),
    }


def published_blocks(published: Sequence[PublishResult], results: Path | None) -> list[Block]:
    runs = [published_object(run) for run in published]
    blocks: list[Block] = [
        f"{'Published' if run['new'] else 'Already published'}: {run['name']}, in {run['folder']}"
        for run in runs
    ]
    notes = dict.fromkeys(note for result in published for note in _notes(result))
    return [
        *blocks,
        *notes,
        f"To bring the tables up to date, run `{command_on(results, 'tables')}`.",
    ]


def _notes(result: PublishResult) -> Iterator[str]:
    publication = result.run.publication
    if publication.masked_digest:
        yield (
            "The data is your own, so the rows were copied without their ids. Someone with the "
            "same file can check and compare them, given --data or --benchmark."
        )
    elif publication.withheld:
        yield f"Only aggregate scores were copied. {publication.withheld}"
    if unranked := ranking_exclusion(publication.run, examples=publication.examples):
        yield f"No leaderboard or bundled table will show it, because {unranked}."
    elif publication.run.data.verified is False:
        yield "No bundled table will show it, because its data differs from the benchmark's own."


def changes_object(changes: TableChanges) -> dict[str, object]:
    return {kind: list(map(str, paths)) for kind, paths in vars(changes).items()}


def changes_blocks(changes: TableChanges) -> list[Block]:
    summary = f"{len(changes.changed)} changed, {len(changes.unchanged)} unchanged."
    return [*(f"Wrote {path}" for path in changes.changed), f"Table files: {summary}"]


def check_object(check: TablesCheck) -> dict[str, object]:
    return {"ok": not check.problems, **vars(check)}


def check_blocks(check: TablesCheck) -> list[Block]:
    compared = f"compared {counted(check.files, 'table file')}"
    done = f"{compared}, and recomputed {counted(len(check.recomputed), 'stored result')}"
    skipped_count = sum(map(len, check.unchecked.values()))
    if check.problems:
        summary = f"Failed, with {counted(len(check.problems), 'problem')}: {done} from the data."
    elif not check.recomputed:
        summary = f"No score was checked: {compared}, which match, but recomputed nothing."
    else:
        summary = f"Passed{' in part' if skipped_count else ''}: {done} from the data."
    if skipped_count:
        summary += f" {counted(skipped_count, 'result')} could not be recomputed."
    return [*(f"{problem}\n" for problem in check.problems), summary]
