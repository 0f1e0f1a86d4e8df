"""Table format 1, kept so that folders written in it pass their check. Its bytes never change."""

from collections.abc import Sequence
from dataclasses import replace

from crisisbench.core.responses import GradeScores
from crisisbench.core.tables import Footnotes, Table, figure_of
from crisisbench.store.published import PublishedRun, RecordedJudges
from crisisbench.tasks.declarations import NO_RUN, Declaration, Sources, marked_names
from crisisbench.tasks.grade.scorer import DEFAULT_METRIC, metric
from crisisbench.tasks.grade.tables import calibration_note, calibration_table, numeric_table
from crisisbench.tasks.grade.tracks import judge_of

_GradeRun = PublishedRun[GradeScores]


def format_1_table(declared: Declaration, sources: Sources[GradeScores]) -> Table:
    chosen = _chosen(declared, sources.runs)
    if declared.kind == "calibration":
        table = _calibrations(chosen, sources.judges)
    else:
        table = _grades(chosen, by_category=declared.kind == "grades_by_category")
    notes = [*([] if table.rows else [NO_RUN]), *declared.notes, *sources.notes, *table.notes]
    return replace(table, title=declared.title, notes=list(dict.fromkeys(notes)))


def _chosen(declared: Declaration, runs: Sequence[_GradeRun]) -> list[_GradeRun]:
    sort_by = metric(declared.sort_by or DEFAULT_METRIC)

    def order(run: _GradeRun) -> tuple[object, ...]:
        figure = figure_of(run.scores, sort_by.name)
        value = (0, sort_by.sort_key(figure.value)) if figure else (1, 0)
        return run.manifest.comparable_key, value, run.manifest.name, run.manifest.id

    def wanted(run: _GradeRun) -> bool:
        used = run.manifest.deployment
        return not declared.models or declared.matches(
            run.manifest.name, used.model if used else ""
        )

    return sorted(filter(wanted, runs), key=order)


def _grades(runs: Sequence[_GradeRun], *, by_category: bool) -> Table:
    footnotes, judges = Footnotes(), _judges(runs)
    named = list(zip(marked_names(runs, footnotes), judges, runs, strict=True))
    if by_category:
        categories = dict.fromkeys(category for run in runs for category in run.scores.categories)
        summaries = [
            ([category, name, judge], run.scores.categories[category])
            for category in categories
            for name, judge, run in named
            if category in run.scores.categories
        ]
    else:
        summaries = [([name, judge], run.scores.overall) for name, judge, run in named]
    headings = ["Category", "Model", "Judge"] if by_category else ["Model", "Judge"]
    table = numeric_table(headings, summaries)
    notes = [
        *(
            f"Categories: {run.manifest.data.gold_by}. Data: {run.manifest.data_signature}."
            for run in runs
        ),
        *table.notes,
        *(["Grades compare only within one judge."] if len(set(judges)) > 1 else []),
        *(f"Scoring by {judge}: {run.manifest.scoring_signature}." for _, judge, run in named),
        *(
            f"{calibration_note(run.publication.calibration)} Judge: {judge}."
            for _, judge, run in named
        ),
        *footnotes.lines(),
        *sorted({run.publication.credit for run in runs if run.publication.credit}),
    ]
    return replace(table, notes=notes)


def _judges(runs: Sequence[_GradeRun]) -> list[str]:
    """A number tells apart the rubrics or settings of one judge."""
    keys = list(dict.fromkeys(run.manifest.comparable_key for run in runs))
    if len(keys) == 1:
        return [judge_of(run.manifest) for run in runs]
    return [
        f"{judge_of(run.manifest)}, setup {keys.index(run.manifest.comparable_key) + 1}"
        for run in runs
    ]


def _calibrations(runs: Sequence[_GradeRun], recorded: RecordedJudges | None) -> Table:
    known = (run.publication.calibration for run in runs)
    ours = {
        calibration.run: calibration for calibration in known if calibration and calibration.run
    }
    calibrations = [
        *(
            calibration.model_copy(update={"judge": f"{calibration.judge} ({run})"})
            for run, calibration in ours.items()
        ),
        *(recorded.judges if recorded else ()),
    ]
    if not calibrations:
        return Table("", ["Judge"], [])
    table = calibration_table(calibrations)
    return replace(table, notes=[*table.notes, *([recorded.credit] if recorded else [])])
