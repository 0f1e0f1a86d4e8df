"""A paper's caption: how to read the numbers, then every caveat in one sentence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from crisisbench.core.errors import InputError
from crisisbench.core.tables import TIE_MARK, Number, Table
from crisisbench.store.published import PublishedRun
from crisisbench.tasks.declarations import NO_RUN, Declaration
from crisisbench.tasks.table_rows import ModelRow
from crisisbench.tasks.words import and_list

_MAX_NAMES = 3


def captioned(
    table: Table,
    declared: Declaration,
    rows: Sequence[ModelRow],
    caveats: Sequence[str] = (),
    *,
    best: str = "best",
) -> Table:
    """`caveats` are clauses. The declaration's title and notes are added."""
    if len(set(table.columns)) < len(table.columns):
        twice = next(title for title in table.columns if table.columns.count(title) > 1)
        raise InputError(f"Two columns are titled {twice!r}. Give one another title.")
    clauses = list(dict.fromkeys([*_data_caveats(rows), *_model_caveats(rows), *caveats]))
    sentences = [
        *([] if table.rows else [NO_RUN]),
        *table.caption,
        _legend([c for row in table.rows for c in row if isinstance(c, Number) and c.runs], best),
        f"Note: {'; '.join(clauses)}." if clauses else "",
        *declared.notes,
    ]
    return replace(
        table,
        title=declared.title or table.title,
        caption=list(filter(None, sentences)),
        notes=list(dict.fromkeys([*_details(rows), *table.notes])),
    )


def table_title(rows: Sequence[ModelRow], subject: str) -> str:
    """For a declaration that has no title."""
    if not rows:
        return subject
    data = rows[0].manifest.data
    return f"{subject} on {data.title}, {data.split} split"


def rows_where(rows: Sequence[ModelRow], applies: Callable[[PublishedRun[Any]], object]) -> str:
    """Their names as a phrase, which is empty if there are none."""
    titles = list(dict.fromkeys(row.title for row in rows if any(map(applies, row.runs))))
    if len(titles) > _MAX_NAMES:
        everyone = len(titles) == len({row.title for row in rows})
        return "every model" if everyone else f"{len(titles)} of the models"
    return and_list(titles, _separator(titles))


def _legend(scores: Sequence[Number], best: str) -> str:
    repeats = sorted({score.runs for score in scores} - {1})
    parts = []
    if repeats:
        count = f"{repeats[0]} to {repeats[-1]}" if repeats[1:] else str(repeats[0])
        some = " where repeated" if any(score.runs == 1 for score in scores) else ""
        sd = " ± sd" if any(score.shown_sd for score in scores) else ""
        parts.append(f"mean{sd} of {count} runs{some}")
    if any(score.shown_interval for score in scores):
        parts.append("95% intervals in brackets")
    if any(score.standing == "best" for score in scores):
        parts.append(f"{best} in bold")
    if any(score.standing == "tied" for score in scores):
        parts.append(f"{TIE_MARK} marks a tie (the 95% interval overlaps the best's)")
    text = "; ".join(parts)
    return text and f"{text[0].upper()}{text[1:]}."


def _data_caveats(rows: Sequence[ModelRow]) -> Iterator[str]:
    for row in rows:
        data, examples = row.manifest.data, row.runs[0].publication.examples
        split = f"the {data.split} split of {data.title}"
        if examples != data.rows:
            yield f"runs cover only {examples:,} of the {data.rows:,} rows in {split}"
        if data.view:
            yield f"labels of {data.title} are merged into those of the {data.view.name} view"
        if data.diagnostic:
            yield f"{split} is a diagnostic, not meant for ranking"
        if data.identity == "rebuilt":
            yield f"{split} is a rebuilt copy"
        if data.identity == "differs":
            yield f"this copy of {split} differs from the benchmark's own"


def _model_caveats(rows: Sequence[ModelRow]) -> Iterator[str]:
    if names := rows_where(rows, lambda run: run.publication.made_gold):
        yield f"{names} helped to make the gold labels, which flatters the score"
    if names := rows_where(rows, lambda run: run.manifest.mismatched):
        yield f"another model gave some answers for {names}"
    if names := rows_where(rows, lambda run: run.manifest.cut_prompts):
        yield f"the server cut some prompts of {names}"
    if names := rows_where(rows, _departs):
        yield f"settings or inputs depart from the protocol for {names}"


def _departs(run: PublishedRun[Any]) -> bool:
    """A vote's rule, and that settings were withheld, are stored as departures but are none."""
    codes = {notice.code for notice in run.publication.notices if notice.level == "departure"}
    return bool(codes - {"settings_withheld", "vote"})


def _separator(titles: Iterable[str]) -> str:
    """The names of a grid's arms hold commas."""
    return " / " if any("," in title for title in titles) else ", "


def _details(rows: Sequence[ModelRow]) -> Iterator[str]:
    """Everything that was published about the runs, each sentence once."""
    for row in rows:
        data = row.manifest.data
        yield f"Gold labels of {data.benchmark} {data.split}: {data.gold_by}."
    about: dict[str, dict[str, None]] = {}
    for row in rows:
        for run in row.runs:
            for text in (*run.publication.warnings, *run.publication.departures):
                about.setdefault(text, {})[row.title] = None
    yield from (f"{_separator(titles).join(titles)}: {text}" for text, titles in about.items())
    yield from sorted({run.publication.credit or "" for row in rows for run in row.runs} - {""})
