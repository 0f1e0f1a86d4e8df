"""Reports on graded runs. `tasks.protocol.Reporter` describes each function."""

from crisisbench.core.responses import ReplyRun
from crisisbench.scoring.grades import GradeComparison
from crisisbench.tasks.grade.notices import grading_of
from crisisbench.tasks.protocol import Terms
from crisisbench.tasks.words import counted

TERMS = Terms("Categories", "Ungraded", "Replies that are in no figure", "replies")


def scored_on(run: ReplyRun) -> str:
    known = sum(gold.labels is not None for gold in run.gold)
    return f"{counted(known, 'conversation')}, graded by {grading_of(run.manifest).jury}"


def pair_notes(comparison: GradeComparison, first: str, second: str) -> list[str]:
    paired = f"Paired on {counted(comparison.n, 'conversation')}."
    if comparison.unpaired:
        paired += f" Left out, as only one run has a grade for them: {comparison.unpaired:,}."
    return [paired]
