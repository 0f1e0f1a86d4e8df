"""A small ranking of the published runs, kept between two markers in a Markdown file."""

from collections.abc import Sequence
from pathlib import Path

from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.errors import InputError
from crisisbench.files.locations import cannot_read
from crisisbench.reporting.formats import as_markdown
from crisisbench.reporting.ranking_tables import short_table
from crisisbench.store.published import AnyPublished
from crisisbench.tasks.tracks import why_unranked
from crisisbench.workflows.leaderboard.rankings import rankings_of
from crisisbench.workflows.leaderboard.selection import group_runs

_START, _END = "<!-- ranking -->", "<!-- /ranking -->"


def with_ranking(path: Path, runs: Sequence[AnyPublished]) -> str:
    """The file's text with the first ranking. It reads no data, so every machine gives the same."""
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
    published = PublishedRuns()
    ranked = [
        published.open(run.folder)
        for run in runs
        if not why_unranked(run.manifest, examples=run.publication.examples)
    ]
    rankings = rankings_of(group_runs(ranked))
    table = as_markdown(short_table(rankings[0])) if rankings else ""
    block = f"{_START}\n\n{table}\n{_END}"
    return before + (block.replace("\n", "\r\n") if "\r\n" in text else block) + after
