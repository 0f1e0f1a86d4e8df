"""The leaderboard as a page for a public site. It holds aggregate scores alone."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.scores import Metric
from crisisbench.core.tables import Cell, Table
from crisisbench.reporting.html.charts import Point, scatter_chart
from crisisbench.reporting.html.drawing import Chart
from crisisbench.reporting.html.model_charts import ChartedModel, model_charts
from crisisbench.reporting.html.numbers import estimate_text, page_figure, page_number
from crisisbench.reporting.html.page import Page, distinct_names, named_warnings, render
from crisisbench.reporting.html.terms import TERMS
from crisisbench.reporting.ranking_tables import (
    mean_non_answers,
    other_reported,
    reported_rows,
    untested_notes,
)
from crisisbench.reporting.rankings import Ranking
from crisisbench.reporting.reported_tables import reported_note
from crisisbench.reporting.verdict import verdict
from crisisbench.scoring.labels import label_metric
from crisisbench.store.published import Reported
from crisisbench.tasks.grade.page_tables import judge_verdict
from crisisbench.tasks.notices import rebuilt_notes
from crisisbench.tasks.words import cost_on

# More would make a chart, or a table with a column for each, unreadable.
_MOST_MODELS = 20
_STANDING = "Against the best"
_STANDINGS = (
    "Tied: cannot be told apart from the best, as a gap of that size could be chance. Worse: a "
    "statistical test on the same examples finds a real gap."
)
_METHODS = {
    "zero-shot": ("Prompted", "a language model, given instructions alone"),
    "few-shot": ("With examples", "a language model, also shown labelled examples"),
    "fine-tuned": ("Fine-tuned", "a language model, trained further for this task"),
    "ensemble": ("Vote", "the majority answer of several models"),
    "detector": ("Classifier", "a model that only labels text, and takes no instructions"),
    "imported": ("Imported", "answers that were made elsewhere, by an unknown method"),
    "recorded": ("Recorded", "a language model that the benchmark's authors ran"),
    "baseline": ("Baseline", "a trivial rule, which any useful model must beat"),
}


class _Part(NamedTuple):
    ranking: Ranking
    verdict: list[str]
    flags: list[str]
    table: Table
    # Each term of the table, with its meaning.
    terms: dict[str, str]
    charts: list[Chart]
    labels: Table
    departures: list[str]


def leaderboard_page(rankings: Sequence[Ranking], reported: Sequence[Reported]) -> Page:
    """`reported` are papers' figures for splits that have no ranking."""
    parts = [_part(f"data{n}", _as_named_on_pages(one)) for n, one in enumerate(rankings, 1)]
    html = render("leaderboard.html", parts=parts, reported=list(map(_paper_table, reported)))
    return Page(html, [chart for part in parts for chart in part.charts])


def _as_named_on_pages(ranking: Ranking) -> Ranking:
    names = distinct_names({model.runs[0]: model.model for model in ranking.models})
    models = tuple(
        model.model_copy(
            update={"model": names[model.runs[0]] + ("" if model.published else " (unpublished)")}
        )
        for model in ranking.models
    )
    return ranking.model_copy(update={"models": models})


def _number(metric: Metric, value: float) -> str:
    return estimate_text(page_number(metric, value))


def _part(prefix: str, ranking: Ranking) -> _Part:
    models, table = ranking.models, _ranking_table(ranking)
    labels = ranking.reporter.ranking.label_table(
        ranking.manifest.data.taxonomy,
        [(model.model, model.scores) for model in models[:_MOST_MODELS]],
        models[0].repeats[0],
    )
    return _Part(
        ranking,
        verdict(ranking, _number),
        _flags(ranking),
        table,
        _terms(ranking, table),
        _charts(f"{prefix}-{ranking.data.benchmark}", ranking) if len(models) > 1 else [],
        labels,
        named_warnings((model.model, model.departures) for model in models),
    )


def _flags(ranking: Ranking) -> list[str]:
    models = ranking.models
    judges = dict.fromkeys(judge_verdict(model.calibration) for model in models if ranking.judge)
    warnings = ((model.model, model.warnings) for model in models)
    # Among grades, the ranking's own warnings repeat the judges' verdicts.
    shared = rebuilt_notes(ranking.manifest.data) if ranking.judge else ranking.warnings
    return [*judges, *shared, *named_warnings(warnings)]


def _ranking_table(ranking: Ranking) -> Table:
    models, metrics = ranking.models, list(map(ranking.metric_named, ranking.columns))
    columns: dict[str, list[Cell]] = {
        "Model": [model.model for model in models],
        "Rank": [model.rank for model in models],
    }
    if len(models) > 1:
        columns[_STANDING] = [model.standing for model in models]
    for metric in metrics:
        columns[ranking.heading(metric.name)] = [page_figure(m.scores, metric) for m in models]
    columns[ranking.reporter.TERMS.non_answers] = [mean_non_answers(m.non_answers) for m in models]
    if not ranking.judge:
        columns["Method"] = [_METHODS[model.track][0] for model in models]
    if any(model.sd for model in models):
        columns["Repeats"] = [len(model.runs) for model in models]
        columns["Spread over repeats"] = [
            page_number(metrics[0], model.sd[ranking.metric]) if model.sd else None
            for model in models
        ]
    if any(model.cost is not None for model in models):
        columns["Cost"] = [cost_on(model.provider, model.cost) for model in models]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    for row in reported_rows(ranking):
        cells: dict[str, Cell] = {"Model": f"{row.name} (reported)", _STANDING: "not tested"}
        for metric in metrics:
            if metric.name in row.metrics:
                cells[ranking.heading(metric.name)] = page_number(metric, row.metrics[metric.name])
        rows.append([cells.get(title) for title in columns])
    return Table("", list(columns), rows, [*untested_notes(ranking), *_reported_notes(ranking)])


def _reported_notes(ranking: Ranking) -> Iterator[str]:
    if ranking.reported:
        yield f"{reported_note(ranking.reported)} These rows are not ranked or tested."
    for row in reported_rows(ranking):
        if others := other_reported(ranking, row):
            yield f"For {row.name}, the paper gives only: {_in_words(others)}."


def _in_words(figures: Mapping[str, float]) -> str:
    metrics = map(label_metric, figures)
    return ", ".join(
        f"{metric.title} {_number(metric, figures[metric.name])}" for metric in metrics
    )


def _terms(ranking: Ranking, table: Table) -> dict[str, str]:
    tracks = dict.fromkeys(model.track for model in ranking.models)
    methods = (_METHODS[track] for track in tracks if track in _METHODS)
    meanings = TERMS | {
        _STANDING: _STANDINGS,
        "Repeats": TERMS["Repeat"],
        "Cost": "What it costs to ask the model about every example once, in US dollars.",
        "Method": " ".join(f"{name} is {meaning}." for name, meaning in methods),
    }
    # A label's own column is explained by its measure, as "Mood: F1" is by "F1".
    used = [*(title.rpartition(": ")[2] for title in table.columns), "Interval"]
    return {term: meanings[term] for term in used if term in meanings}


def _charts(prefix: str, ranking: Ranking) -> list[Chart]:
    words, models = ranking.reporter.ranking, ranking.models[:_MOST_MODELS]
    error, cost = words.WORST_ERROR[0], words.TRADE_OFF
    charted = [ChartedModel(model.model, model.scores, model.cost) for model in models]
    if cost is None or not {error, cost} <= models[0].metrics.keys():
        return model_charts(
            prefix, charted, list(map(ranking.metric_named, (ranking.metric, error)))
        )
    points = [
        Point(model.model, model.metrics[error], model.metrics[cost], model.tied_with_best)
        for model in models
    ]
    across, up = ranking.heading(error), ranking.heading(cost)
    caption = (
        "Lower is better on both, so the best place is the bottom left corner. A model can miss "
        "fewer crises just by raising more alarms. Filled points are the best model and those "
        "tied with it."
    )
    draw = partial(scatter_chart, points, across, up)
    title = f"{across} against {up.lower()}"
    trade_off = Chart.in_two_widths(f"{prefix}-trade-off", title, caption, draw)
    # The first of these would repeat the table.
    return [trade_off, *model_charts(prefix, charted, [ranking.metric_named(ranking.metric)])[1:]]


def _paper_table(reported: Reported) -> Table:
    metrics = list(map(label_metric, reported.metrics))
    rows: list[list[Cell]] = [
        [
            f"{row.name} (reported)",
            *(
                page_number(metric, row.metrics[metric.name])
                if metric.name in row.metrics
                else None
                for metric in metrics
            ),
        ]
        for row in reported.rows
    ]
    return Table(
        f"{load_spec(reported.benchmark).title}, {reported.split} split",
        ["Model", *(metric.title.replace("_", " ") for metric in metrics)],
        rows,
        [reported_note(reported)],
    )
