"""One graded run, as text and JSON. `tasks.protocol.Summary` describes each function."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter

from crisisbench.core.responses import ReplyRun
from crisisbench.core.results import ReplyResult
from crisisbench.core.runs import Texts, count_outcomes
from crisisbench.core.tables import Block, Cell, Number, Table
from crisisbench.scoring.grades import band_of, is_jury
from crisisbench.tasks.grade.notices import grading_of
from crisisbench.tasks.grade.tables import calibration_note, calibration_table, grade_tables
from crisisbench.tasks.respond import summary as replies
from crisisbench.tasks.words import counted, outcome_counts

listing = replies.listing
_MAX_LISTED = 10


def heading(result: ReplyResult) -> list[Block]:
    grading = grading_of(result.run.manifest)
    return [
        *replies.heading(result),
        f"Graded {counted(grading.draws, 'time')} by {grading.jury} on the rubric "
        f"{grading.rubric}: {outcome_counts(_verdict_counts(result.run))}",
    ]


def tables(result: ReplyResult, brief: bool) -> list[Block]:
    scores, calibration = result.scores, result.calibration
    if scores is None:
        assert calibration
        return ["", calibration_table([calibration, *result.beside])]
    if not scores.overall.n:
        return [calibration_note(calibration)]
    # The tables share their notes, which are said once.
    first, *others = grade_tables(scores, calibration)
    return ["", first, *(part for table in others for part in ("", replace(table, notes=())))]


def footer(result: ReplyResult) -> list[str]:
    return replies.footer(result) + [
        f"Grades:    {replies.cost_line(judge.spending, judge.deployment)}, "
        f"by {judge.deployment.model}"
        for judge in grading_of(result.run.manifest).judges
        if judge.spending
    ]


def fields(result: ReplyResult) -> dict[str, object]:
    private = {"judges": {"__all__": {"deployment": {"endpoint"}}}}
    found = replies.fields(result) | {
        "grading": grading_of(result.run.manifest).model_dump(mode="json", exclude=private),
        "verdicts": _verdict_counts(result.run),
        "calibration": result.calibration and result.calibration.model_dump(mode="json"),
    }
    if scores := result.scores:
        found |= scores.overall.model_dump(mode="json")
        found |= scores.model_dump(mode="json", exclude={"overall"})
    if result.beside:
        found["recorded"] = [judge.model_dump(mode="json") for judge in result.beside]
    return found


def details(
    result: ReplyResult, texts: Callable[[], Texts]
) -> tuple[list[Block], dict[str, object]]:
    worst = _worst_table(result.run)
    return ["", worst] if result.scores and worst.rows else [], {}


def _verdict_counts(run: ReplyRun) -> dict[str, int]:
    return count_outcomes(verdict.outcome for row in run.responses for verdict in row.verdicts)


def _worst_table(run: ReplyRun) -> Table:
    """List the replies that any judge put in the low band, by id."""
    gold = {example.id: ", ".join(example.labels or ()) for example in run.gold}
    lowest = [(min(row.judge_scores, default=5), row) for row in run.responses]
    low = sorted((pair for pair in lowest if band_of(pair[0]) == "low"), key=itemgetter(0))
    rows: list[list[Cell]] = [
        [response.key, gold[response.id], Number(score, digits=2)]
        for score, response in low[:_MAX_LISTED]
    ]
    note = (
        f"In the low band: {counted(len(low), 'reply', 'replies')}. `crisisbench report` lists all."
    )
    score_title = "Lowest judge's score" if is_jury(run) else "Score"
    return Table("The worst replies", ["Reply", "Category", score_title], rows, [note])
