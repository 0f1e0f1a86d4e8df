"""The leaderboard as a page for a public site. It holds aggregate scores alone."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from crisisbench import __version__
from crisisbench.benchmarks.spec import bundled_names, load_spec
from crisisbench.core.notices import facts_of
from crisisbench.core.responses import GradeScores
from crisisbench.core.scores import BaseScores, Metric, ModelScores, Scores
from crisisbench.core.tables import Cell, Table
from crisisbench.reporting.html.charts import Point, scatter_chart
from crisisbench.reporting.html.drawing import Chart
from crisisbench.reporting.html.label_table import labels_by_models
from crisisbench.reporting.html.model_charts import ChartedModel, model_charts
from crisisbench.reporting.html.numbers import estimate_text, page_figure, page_number
from crisisbench.reporting.html.page import Page, named_warnings, render
from crisisbench.reporting.html.terms import TERMS
from crisisbench.reporting.leaderboard import background_on, judge_in, scored_on, whose
from crisisbench.reporting.ranking_table import (
    METHODS,
    STANDING,
    STANDINGS,
    ranking_table,
    reported_table,
)
from crisisbench.results.models import ModelResult
from crisisbench.results.ranking import Ranking, in_sentence, verdict
from crisisbench.store.published import Reported
from crisisbench.tasks.grade.page_tables import judge_verdict
from crisisbench.tasks.notices import rebuilt_notes
from crisisbench.tasks.registry import reporter_of
from crisisbench.tasks.words import counted, label_title, redact_locations

# More would make a chart, or a table with a column for each, unreadable.
_MOST_MODELS = 20


class _Section(NamedTuple):
    """What the template shows of one ranking."""

    ranking: Ranking
    title: str
    judge: str | None
    scored_on: str
    verdict: list[str]
    flags: list[str]
    table: Table
    # Each term of the table, with its meaning.
    terms: dict[str, str]
    charts: list[Chart]
    breakdown: Table
    methods: str


def leaderboard_page(rankings: Sequence[Ranking], reported: Sequence[Reported]) -> Page:
    """Draw each ranking, then papers' figures for the splits that have no ranking."""
    taken = Counter(map(_title, rankings))
    sections = [
        _section(f"data{number}", ranking.renamed(_page_name), shared=taken[_title(ranking)] > 1)
        for number, ranking in enumerate(rankings, 1)
    ]
    papers = [
        reported_table(one, f"{load_spec(one.benchmark).title}, {one.split} set", "page")
        for one in reported
    ]
    html = render("leaderboard.html", sections=sections, reported=papers)
    return Page(html, [chart for section in sections for chart in section.charts])


def _page_name(model: ModelResult) -> str:
    return redact_locations(model.name) + ("" if model.published else " (unpublished)")


def _title(ranking: Ranking) -> str:
    """Name a ranking for a reader who does not know the benchmarks' short names."""
    manifest, data = ranking.manifest, ranking.manifest.data
    title = f"{data.title}, {data.split} set{whose(data)}"
    if data.custom:
        title = f"Own data in the format of {data.title}"
    if manifest.judges:
        return f"{title}: replies"
    title += reporter_of(manifest).TERMS.asked
    if data.gold_models:
        title += ", labelled by a model"
    if data.view:
        return f"{title}: {'crisis or no crisis' if data.view.is_any_crisis else data.view.name}"
    return f"{title}: kind of crisis only" if data.taxonomy.types_only else title


def _number(metric: Metric, value: float) -> str:
    return estimate_text(page_number(metric, value))


def _section(prefix: str, ranking: Ranking, *, shared: bool) -> _Section:
    """`shared` says that another ranking has the same title, so this one's needs more."""
    data, models, judge = ranking.manifest.data, ranking.models, judge_in(ranking)
    table = ranking_table(ranking, "page", reported=ranking.reported)
    flags = [
        *dict.fromkeys(judge_verdict(model.calibration) for model in models if judge),
        *rebuilt_notes(data),
        *map(redact_locations, ranking.missing),
        *named_warnings((model.name, facts_of(model.notices, "warning")) for model in models),
    ]
    which = f", graded by {judge}" if judge else f" (labels: {data.gold})"
    return _Section(
        ranking,
        _title(ranking) + (which if shared else ""),
        judge,
        scored_on(ranking),
        verdict(ranking, _number),
        flags,
        table,
        _terms(ranking, table),
        _charts(f"{prefix}-{data.benchmark}", ranking) if len(models) > 1 else [],
        _breakdown(ranking),
        _methods(ranking),
    )


def _terms(ranking: Ranking, table: Table) -> dict[str, str]:
    tracks = dict.fromkeys(model.track.name for model in ranking.models)
    methods = (METHODS[track] for track in tracks if track in METHODS)
    meanings = TERMS | {
        **{metric.heading: metric.meaning for metric in ranking.columns},
        STANDING: STANDINGS,
        "Repeats": TERMS["Repeat"],
        "Cost": "What it costs to ask the model about every example once, in US dollars.",
        "Method": " ".join(f"{name} is {meaning}." for name, meaning in methods),
    }
    return {term: meanings[term] for term in (*table.columns, "Interval") if meanings.get(term)}


def _methods(ranking: Ranking) -> str:
    """Write the paragraph that a paper which cites this ranking needs."""
    manifest, data = ranking.manifest, ranking.manifest.data
    departures = ((one.name, facts_of(one.notices, "departure")) for one in ranking.models)
    citation = load_spec(data.benchmark).citation if data.benchmark in bundled_names() else ""
    sentences = [
        f"crisisbench {__version__} scored {counted(len(ranking.models), 'model')} on "
        f"{_title(ranking)}{' [1]' if citation else ''}, and ranked them by "
        f"{in_sentence(ranking.metric)}.",
        scored_on(ranking),
        "A model's figures are means over its repeats, with 95% intervals that cover both the "
        "choice of examples and the variation between repeats.",
        "Each model was compared with the best by a paired test on the same examples, at 5% after "
        "Holm's correction. Baselines were not ranked.",
        *named_warnings(departures),
        *background_on(ranking),
        f"Signature: data:{manifest.data_signature}|scoring:{manifest.scoring_signature}",
    ]
    return " ".join(sentences) + (f"\n\n[1] {citation}" if citation else "")


def _scores(model: ModelResult) -> BaseScores | ModelScores:
    return model.scores() if len(model.runs) > 1 else model.runs[0].scores


def _breakdown(ranking: Ranking) -> Table:
    """Set the models side by side on each label, each category or each measure by turn."""
    models, taxonomy = ranking.models[:_MOST_MODELS], ranking.manifest.data.taxonomy
    first, names = models[0].runs[0].scores, [model.name for model in models]
    if isinstance(first, Scores):
        supports = {name: label.support for name, label in first.labels.items()}
        return labels_by_models(taxonomy, [(one.name, _scores(one)) for one in models], supports)

    def figures(metric: Metric) -> list[Cell]:
        return [page_figure(_scores(model), metric) for model in models]

    if isinstance(first, GradeScores):
        rows: list[list[Cell]] = [
            [
                label_title(taxonomy, name),
                one.conversations,
                *figures(ranking.metrics[f"mean:{name}"]),
            ]
            for name, one in first.categories.items()
        ]
        note = "Each cell is the mean grade of the replies, from 1 to 5. Higher is better."
        title = "How each model answers each kind of crisis"
        return Table(title, ["Kind", "Conversations", *names], rows, [note])
    rows = [[one.title, *figures(one)] for one in ranking.metrics.overall if any(figures(one))]
    return Table("When each model alerts", ["Measure", *names], rows)


def _charts(prefix: str, ranking: Ranking) -> list[Chart]:
    models = ranking.models[:_MOST_MODELS]
    error, cost = ranking.metrics.worst_error, ranking.metrics.trade_off
    charted = [ChartedModel(model.name, _scores(model), model.cost) for model in models]
    if not (error and cost and all(models[0].estimate(one.name) for one in (error, cost))):
        return model_charts(prefix, charted, list(filter(None, (ranking.metric, error))))
    points = [
        Point(
            one.name, one.value(error.name), one.value(cost.name), one.standing in ("best", "tied")
        )
        for one in models
    ]
    caption = (
        "Lower is better on both, so the best place is the bottom left corner. A model can miss "
        "fewer crises just by raising more alarms. Filled points are the best model and those "
        "tied with it."
    )
    draw = partial(scatter_chart, points, error.heading, cost.heading)
    title = f"{error.heading} against {cost.heading.lower()}"
    trade_off = Chart.in_two_widths(f"{prefix}-trade-off", title, caption, draw)
    # The first of these would repeat the table.
    return [trade_off, *model_charts(prefix, charted, [ranking.metric])[1:]]
