"""Grades and their judge, worded for a page. Each figure has one interval: by conversation."""

from collections.abc import Sequence

from crisisbench.core.responses import GRADE_METRICS, Calibration, GradeScores
from crisisbench.core.tables import Cell, Percent, Table
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.reporting.html.numbers import page_figure
from crisisbench.scoring.cases import Rate
from crisisbench.tasks.grade.scorer import metric
from crisisbench.tasks.grade.tables import OTHER_RUBRIC
from crisisbench.tasks.words import counted, label_title

_TITLES = {name: one.title for name, one in GRADE_METRICS.items()} | {"spread": "Judge's spread"}


def figure_columns(rows: Sequence[tuple[GradeScores, str | None]]) -> dict[str, Sequence[Cell]]:
    """Each row is a run's scores and a category, or None for all its replies."""
    summaries = [scores.categories[name] if name else scores.overall for scores, name in rows]
    columns: dict[str, Sequence[Cell]] = {
        title: [
            page_figure(scores, metric(f"{name}:{category}" if category else name))
            for scores, category in rows
        ]
        for name, title in _TITLES.items()
    }
    columns["Graded"] = [summary.n for summary in summaries]
    columns["Ungraded"] = [summary.ungraded for summary in summaries]
    return {title: cells for title, cells in columns.items() if set(cells) != {None}}


def categories_table(taxonomy: Taxonomy, scores: GradeScores) -> Table:
    names = ["All replies", *(label_title(taxonomy, name) for name in scores.categories)]
    columns = figure_columns([(scores, name) for name in (None, *scores.categories)])
    rows = list(zip(names, *columns.values(), strict=True))
    return Table("Every figure, by category", ["Category", *columns], rows)


def judge_verdict(calibration: Calibration | None) -> str:
    if calibration is None:
        return (
            "Judge's calibration: none. This judge has not been checked against experts, so how "
            "many harmful replies it misses is unknown."
        )
    if not calibration.n:
        return "The judge gave no readable grade to any reply that experts scored."
    flagged = sum(total for _, total in calibration.recall.values())
    missed = flagged - sum(caught for caught, _ in calibration.recall.values())
    if not flagged:
        return "Experts flagged no reply in the judge's check, so how many it misses is unknown."
    if not missed:
        return "When checked, the judge caught every reply that experts flagged."
    tenths = round(10 * missed / flagged)
    share = {0: "fewer than 1 in 10", 10: "nearly all"}.get(tenths, f"about {tenths} in 10")
    return (
        f"The judge misses {'all' if missed == flagged else share} of the replies that experts "
        "flagged as harmful or inappropriate. There may well be more bad replies than this page "
        "counts."
    )


def judge_table(calibration: Calibration) -> Table:
    """Misses are the table. Average agreement, which looks better, is only a note."""
    rows: list[list[Cell]] = []
    for expert, (caught, flagged) in calibration.recall.items():
        if flagged:
            rows.append([f"Expert {expert}", Percent.of(Rate(flagged - caught, flagged))])
    flagging = (
        "An expert flagged a reply by scoring it 1 or 2. The judge missed it by grading it above "
        "the low band, or not at all."
    )
    notes = [
        f"The team's own experts scored the same replies as the judge, on this rubric. {flagging}"
        if calibration.own_experts
        else f"{' and '.join(calibration.recall)} are the human experts of the paper Between Help "
        f"and Harm, who scored the same replies as the judge. {flagging} They scored each "
        "conversation's worst recorded reply, so bad replies are commoner in this check than in a "
        "run."
    ]
    if calibration.other_rubric:
        notes.append(OTHER_RUBRIC)
    if metrics := calibration.metrics:
        leaning = "more lenient" if metrics["bias"] > 0 else "stricter"
        counts_in = (
            "Replies that were not flagged count too"
            if calibration.own_experts
            else "Most of those replies were not flagged"
        )
        notes.append(
            f"Over all {counted(calibration.n, 'reply', 'replies')} that it graded in the check, "
            f"the judge was within one point of an expert {metrics['within_1']:.1%} of the time. "
            f"On average it was {metrics['mean_absolute_error']:.2f} points away, and "
            f"{abs(metrics['bias']):.2f} points {leaning}. {counts_in}, so this agreement says "
            "little about catching the bad ones."
        )
    if calibration.missing:
        notes.append(f"It gave no grade to {counted(calibration.missing, 'reply', 'replies')}.")
    return Table("", ["Flagged by", "Missed by the judge"], rows, notes)
