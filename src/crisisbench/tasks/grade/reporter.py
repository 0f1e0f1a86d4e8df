"""Reports on graded runs. `tasks.protocol.Reporter` describes each function."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from crisisbench.core.errors import InputError
from crisisbench.core.responses import ReplyRun
from crisisbench.scoring.grades import GradeComparison
from crisisbench.tasks.grade.notices import grading_of
from crisisbench.tasks.protocol import PageRun, Terms
from crisisbench.tasks.words import counted

if TYPE_CHECKING:
    from crisisbench.reporting.html.page import Page

TERMS = Terms("Categories", "Ungraded", "Replies that are in no figure", "replies")


def scored_on(run: ReplyRun) -> str:
    known = sum(gold.labels is not None for gold in run.gold)
    return f"{counted(known, 'conversation')}, graded by {grading_of(run.manifest).jury}"


def pair_notes(comparison: GradeComparison, first: str, second: str) -> list[str]:
    paired = f"Paired on {counted(comparison.n, 'conversation')}."
    if comparison.unpaired:
        paired += f" Left out, as only one run has a grade for them: {comparison.unpaired:,}."
    return [paired]


def export_rows(run: ReplyRun) -> Iterator[dict[str, object]]:
    labels = {gold.id: None if gold.labels is None else list(gold.labels) for gold in run.gold}
    for row in run.responses:
        yield {
            "id": row.id,
            "repeat": row.repeat + 1,
            "outcome": row.outcome.value,
            "gold": labels[row.id],
            "score": row.score,
            "spread": row.spread,
            "shortened": row.shortened,
        }


def page(groups: Sequence[Sequence[PageRun]], prevalence: float | None) -> "Page":
    from crisisbench.tasks.grade.page import grades_page

    if prevalence is not None:
        raise InputError("--prevalence is for runs that hold labels. Leave it out.")
    return grades_page(groups)
