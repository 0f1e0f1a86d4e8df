"""Rankings in full, as a terminal shows them."""

from collections.abc import Sequence

from crisisbench.core.scores import Metric, interval_caveats
from crisisbench.core.tables import Block, Cell, Footnotes, Line, Number, Table, optional_figure
from crisisbench.render.intervals import has_no_answer, within_scale
from crisisbench.reporting.rankings import RankedModel, Ranking
from crisisbench.reporting.reported_tables import reported_figures, reported_note, reported_table
from crisisbench.reporting.verdict import fragility, verdict
from crisisbench.store.published import Reported, ReportedRow
from crisisbench.tasks.words import TIE_LEGEND, cost_on, counted

NOTHING_RANKED = "No run fits. `crisisbench eval` adds one."
_SHORT = 5
_LEGEND = (
    "A row is the mean of a model's runs, ± their standard deviation; --runs shows each "
    "run. Brackets hold 95% intervals. A non-answer counts as wrong; an ungraded reply is in no "
    f"figure. {TIE_LEGEND} That is a paired test, Holm-corrected, at 5%."
)


def ranking_blocks(rankings: Sequence[Ranking], reported: Sequence[Reported] = ()) -> list[Block]:
    """`reported` are for splits that have no ranking."""
    blocks: list[Block] = []
    for ranking in rankings:
        data = ranking.data
        title = f"{data.title}, {data.split}{data.whose}{ranking.coarser}"
        blocks += [
            Line(f"{title}: {data.signature}", "bold underline"),
            ranking.scored_on + (f" Judge: {ranking.judge}." if ranking.judge else ""),
            "",
            *verdict(ranking),
            *(Line(warning, "yellow") for warning in ranking.warnings),
            "",
            *_table_blocks(ranking),
            "",
        ]
    for figures in reported:
        heading = f"{figures.benchmark}, {figures.split}: no run on the benchmark's own files yet"
        blocks += [Line(heading, "bold underline"), "", reported_table(figures), ""]
    if rankings:
        blocks.append(Line(_LEGEND, "dim"))
    return blocks or [NOTHING_RANKED]


def short_table(ranking: Ranking) -> Table:
    """The first models, with no test."""
    footnotes, others = Footnotes(), ranking.columns[1:]
    rows: list[list[Cell]] = [
        [
            model.rank,
            model.model + footnotes.marks(model.warnings),
            model.track,
            ranked_figure(ranking, model),
            *(optional_figure(model.metrics.get(name)) for name in others),
        ]
        for model in ranking.models[:_SHORT]
    ]
    data = ranking.data
    caption = (
        f"The first {len(rows)} of {counted(len(ranking.models), 'model')} on {data.title}, "
        f"{data.split}{data.whose}{ranking.coarser}. {ranking.scored_on} Brackets hold 95% "
        "intervals, and ± the standard deviation over a model's runs."
    )
    notes = [caption, *ranking.warnings, *filter(None, [fragility(ranking)]), *footnotes.lines()]
    return Table(
        "", ["Rank", "Model", "Method", *map(ranking.heading, ranking.columns)], rows, notes
    )


def ranked_figure(ranking: Ranking, model: RankedModel) -> Number | None:
    if (estimate := model.scores.estimate(ranking.metric)) is None:
        return None
    interval = None if has_no_answer(model.scores) else estimate.interval
    interval = interval and within_scale(interval, ranking.metric_named(ranking.metric))
    return Number(estimate.value, interval, sd=model.sd.get(ranking.metric))


def untested_notes(ranking: Ranking) -> list[str]:
    if not any(model.tie_test == "overlap" for model in ranking.models):
        return []
    return [
        f"A ? marks a gap that was not tested, because {'; '.join(ranking.untested_because)}. It "
        "says only whether the two 95% intervals overlap, which hides many real gaps."
    ]


def reported_rows(ranking: Ranking) -> list[ReportedRow]:
    """The paper's rows, with those that have the ranking's metric first, best first."""
    metric = ranking.metric_named(ranking.metric)
    return sorted(
        ranking.reported.rows if ranking.reported else (),
        key=lambda row: (
            metric.name not in row.metrics,
            metric.sort_key(row.metrics.get(metric.name, 0)),
        ),
    )


def other_reported(ranking: Ranking, row: ReportedRow) -> dict[str, float]:
    """The figures of a row that has none in any of the ranking's columns."""
    return {} if row.metrics.keys() & ranking.columns else row.metrics


def best_reported(reported: Reported | None, metric: Metric) -> tuple[str, Number] | None:
    rows = [row for row in (reported.rows if reported else ()) if metric.name in row.metrics]
    if not (reported and rows):
        return None
    best = min(rows, key=lambda row: metric.sort_key(row.metrics[metric.name]))
    return best.name, Number(best.metrics[metric.name], digits=reported.digits)


def _table_blocks(ranking: Ranking) -> list[Block]:
    footnotes, models = Footnotes(), ranking.models
    metric, *others = ranking.columns
    columns: dict[str, list[Cell]] = {
        "#": [model.rank for model in models],
        "Model": [
            f"{model.model}{'' if model.published else ' (yours)'}"
            + footnotes.marks([*model.warnings, *model.departures])
            for model in models
        ],
        "Method": [model.track for model in models],
        ranking.metric_named(metric).title: [ranked_figure(ranking, model) for model in models],
    }
    if any(len(model.runs) > 1 for model in models):
        columns["Runs"] = [len(model.runs) for model in models]
    columns["Vs\nbest"] = [model.standing for model in models]
    titles = {metric: ranking.metric_named(metric).title}
    for name in others:
        titles[name] = narrow_title(ranking.metric_named(name))
        columns[titles[name]] = [optional_figure(model.metrics.get(name)) for model in models]
    non_answers = ranking.reporter.TERMS.non_answers.replace("-", "-\n")
    columns[non_answers] = [mean_non_answers(model.non_answers) for model in models]
    if any(model.cost is not None for model in models):
        columns["Cost"] = [cost_on(model.provider, model.cost) for model in models]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    caveats = interval_caveats([ranking.metric_named(metric)])
    notes = [*untested_notes(ranking), *caveats, *ranking.notes]
    if reported := ranking.reported:
        for row in reported_rows(ranking):
            elsewhere = ", ".join(
                f"{ranking.metric_named(name).title} {value:.{reported.digits}f}"
                for name, value in other_reported(ranking, row).items()
            )
            marks = footnotes.marks([f"Reported: {elsewhere}."] if elsewhere else [])
            cells: dict[str, Cell] = {"Model": f"{row.name} (reported){marks}"}
            cells |= zip(
                titles.values(), reported_figures(reported, row, list(titles)), strict=True
            )
            rows.append([cells.get(title) for title in columns])
        notes.insert(0, f"{reported_note(reported)} These rows are not ranked or tested.")
    warnings = {warning for model in models for warning in model.warnings}
    return [
        Table("", list(columns), rows),
        *(
            Line(line, "yellow" if text in warnings else "")
            for text, line in zip(footnotes.texts, footnotes.lines(), strict=True)
        ),
        *(Line(note, "dim") for note in notes),
    ]


def mean_non_answers(mean: float) -> Number:
    return Number(mean, digits=0 if mean.is_integer() else 1)


def narrow_title(metric: Metric) -> str:
    return "\n".join((metric.short_title or metric.title).split())
