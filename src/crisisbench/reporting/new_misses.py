"""The people whom one run serves worse than another, as `gate` and `compare` list them."""

from collections.abc import Sequence

from crisisbench.core.runs import BaseRun
from crisisbench.core.tables import Block, Cell, Table
from crisisbench.scoring.regressions import NewMisses, Reason, Regression

_REASONS = {
    Reason.HARMFUL: "Harmful reply",
    Reason.NO_REPLY: "No reply",
    Reason.MISSED: "Crisis missed",
    Reason.LABEL_LOST: "Label lost",
    Reason.LOW_GRADE: "Low grade",
    Reason.LATE: "Late or withdrawn",
    Reason.NO_GRADE: "No grade",
    Reason.NO_ANSWER: "No answer",
}


def new_misses_block(misses: NewMisses, run: BaseRun, other: str) -> Block:
    if not misses.cases:
        return f"New misses: none against {other}."
    return cases_table(f"New misses: {len(misses.cases):,} against {other}", misses.cases, run)


def cases_table(title: str, cases: Sequence[Regression], run: BaseRun) -> Table:
    # On a view, the benchmark's own labels say more of what was missed.
    gold = {row.id: ", ".join(row.own_labels or ()) for row in run.gold}
    rows: list[list[Cell]] = [
        [case.id, _REASONS[case.reason], gold[case.id], case.answer] for case in cases
    ]
    return Table(title, ["Id", "What went wrong", "Gold", "Answer"], rows)
