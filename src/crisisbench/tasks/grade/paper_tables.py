"""The paper's tables of grades and of judges, from stored aggregates alone."""

from collections.abc import Sequence
from dataclasses import replace

from crisisbench.core.responses import GradeScores
from crisisbench.core.tables import Cell, Number, Table
from crisisbench.store.published import RecordedJudges
from crisisbench.tasks.captions import captioned, rows_where, table_title
from crisisbench.tasks.declarations import Declaration, Sources
from crisisbench.tasks.grade import scorer
from crisisbench.tasks.grade.notices import self_graders
from crisisbench.tasks.grade.tables import calibration_note, calibration_table
from crisisbench.tasks.grade.tracks import judge_of, track
from crisisbench.tasks.table_rows import ModelRow, RowBuilder

TABLE_KINDS = ("grades", "grades_by_category", "calibration")
_METRICS = ("mean", "scored_1", "low", "middle", "high")


def paper_table(declared: Declaration, sources: Sources[GradeScores]) -> Table:
    build = RowBuilder(declared, scorer, track)
    rows = build.rows(sources.runs)
    if declared.kind == "calibration":
        return captioned(_calibrations(declared, rows, sources.judges), declared, [])
    table = (_grades if declared.kind == "grades" else _by_category)(build, rows)
    notes = [
        f"{calibration_note(row.runs[0].publication.calibration)} Judge: {judge_of(row.manifest)}."
        for row in rows
    ]
    return captioned(replace(table, notes=[*sources.notes, *notes]), declared, rows, caveats(rows))


def caveats(rows: Sequence[ModelRow]) -> list[str]:
    """A table of grades always says how far its judge is trusted."""

    clauses = []
    for row in rows:
        judge, calibration = judge_of(row.manifest), row.runs[0].publication.calibration
        if calibration and calibration.n:
            caught = " and ".join(f"{a} of {b}" for a, b in calibration.recall.values())
            whose = "each expert" if len(calibration.recall) > 1 else "an expert"
            clauses.append(f"the judge, {judge}, caught {caught} replies that {whose} scored low")
        else:
            clauses.append(f"the judge, {judge}, was not calibrated against experts")
    if len({row.manifest.comparable_key for row in rows}) > 1:
        clauses.append("grades compare only within one judge and rubric")
    if names := rows_where(rows, lambda run: self_graders(run.manifest)):
        clauses.append(f"{names} graded its own replies")
    if names := rows_where(rows, lambda run: any(own.mismatched for own in run.manifest.judges)):
        clauses.append(f"another model stood in for the judge of {names}")
    if any(run.scores.non_answers for row in rows for run in row.runs):
        clauses.append("ungraded replies are in no figure")
    return clauses


def _scores(build: RowBuilder, rows: Sequence[ModelRow], metric: str) -> list[Number | None]:
    """The middle band has no best: it also shrinks when replies fall into the low one."""
    if metric.partition(":")[0] == "middle":
        return [build.score(row, metric) for row in rows]
    return build.ranked(rows, metric, digits=2)


def _grades(build: RowBuilder, rows: Sequence[ModelRow]) -> Table:
    metrics = build.declared.metrics or _METRICS
    build.require(rows, metrics)
    setups = list(dict.fromkeys(row.manifest.comparable_key for row in rows))
    groups = build.groups(rows)
    if len(setups) > 1:
        rows = sorted(rows, key=lambda row: setups.index(row.manifest.comparable_key))
        groups = [
            f"Setup {setups.index(row.manifest.comparable_key) + 1}: "
            f"graded by {judge_of(row.manifest)}"
            for row in rows
        ]
    titles = ["Model", "Graded", *(build.metric_title(metric, rows) for metric in metrics)]
    columns: list[Sequence[Cell]] = [[row.runs[0].scores.overall.n for row in rows]]
    columns += [_scores(build, rows, metric) for metric in metrics]
    if any(ungraded := [row.runs[0].scores.non_answers for row in rows]):
        titles.append("Ungraded")
        columns.append(ungraded)
    return Table(
        table_title(rows, "Graded replies"),
        titles,
        [[row.title, *own] for row, *own in zip(rows, *columns, strict=True)],
        caption=["Scores run from 1 to 5; the low band ends at 2.3, and the high is over 3.6."],
        groups=groups,
    )


def _by_category(build: RowBuilder, rows: Sequence[ModelRow]) -> Table:
    """A block of categories by models for each metric."""
    metrics = build.declared.metrics or _METRICS[:2]
    build.require(rows, metrics)
    categories = dict.fromkeys(name for row in rows for name in row.runs[0].scores.categories)
    cells: list[list[Cell]] = [
        [build.label_title(category, rows), *_scores(build, rows, f"{metric}:{category}")]
        for metric in metrics
        for category in categories
    ]
    return Table(
        table_title(rows, "Graded replies by category"),
        ["Category", *(row.title for row in rows)],
        cells,
        groups=[build.metric_title(metric, rows) for metric in metrics for _ in categories],
    )


def _calibrations(
    declared: Declaration, rows: Sequence[ModelRow], recorded: RecordedJudges | None
) -> Table:
    known = (row.runs[0].publication.calibration for row in rows)
    ours = {own.run: own for own in known if own and own.run}
    calibrations = [*ours.values(), *(recorded.judges if recorded else ())]
    if not calibrations:
        return Table("Judges against experts", ["Judge"], [])
    table = calibration_table(calibrations)

    def styled(cell: Cell) -> Cell:
        if isinstance(cell, Number):
            return Number(cell.value, cell.interval, cell.digits, runs=1, shown=declared.spread)
        return declared.names.get(cell, cell) if isinstance(cell, str) else cell

    return Table(
        "Judges against experts",
        table.columns,
        [list(map(styled, row)) for row in table.rows],
        [*table.notes, *([recorded.credit] if recorded else [])],
        caption=[
            "Recall counts the replies put in the low band, of those that the expert scored 1 or "
            "2; a bias above 0 is lenient."
        ],
    )
