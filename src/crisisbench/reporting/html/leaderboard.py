"""The leaderboard as a page for a public site. It holds aggregate scores alone."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from crisisbench.benchmarks.spec import bundled_names, load_spec
from crisisbench.core.notices import facts_of
from crisisbench.core.tables import Table
from crisisbench.reporting.html.drawing import Chart, Point, scatter_chart
from crisisbench.reporting.html.models import (
    breakdown_tables,
    cost_charts,
    judge_facts,
    metric_charts,
    page_verdict,
    ranking_methods,
)
from crisisbench.reporting.html.page import Page, named_warnings, render
from crisisbench.reporting.leaderboard import background_on, scored_on, whose
from crisisbench.reporting.ranking_table import (
    ranking_table,
    reported_table,
)
from crisisbench.results.models import ModelResult
from crisisbench.results.ranking import Ranking
from crisisbench.store.published import Reported
from crisisbench.tasks.judges import judge_of
from crisisbench.tasks.notices import rebuilt_notes
from crisisbench.tasks.registry import task_of
from crisisbench.tasks.words import redact_locations

# More would make a chart, or a table with a column for each, unreadable.
_MOST_MODELS = 20


class _Section(NamedTuple):
    """What the template shows of one ranking."""

    ranking: Ranking
    title: str
    skill: str
    judge: str
    scored_on: str
    verdict: list[str]
    flags: list[str]
    table: Table
    charts: list[Chart]
    breakdowns: list[Table]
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
    html = render("leaderboard.html", sections=sections, reported=papers, most=_MOST_MODELS)
    return Page(html, [chart for section in sections for chart in section.charts])


def _page_name(model: ModelResult) -> str:
    return redact_locations(model.name) + ("" if model.published else " (unpublished)")


def _title(ranking: Ranking) -> str:
    """Name a ranking for a reader who does not know the benchmarks' short names."""
    terms, data = task_of(ranking.manifest).terms, ranking.manifest.data
    title = f"{data.title}, {data.split} set{whose(data)}"
    if data.custom:
        title = f"Own data in the format of {data.title}"
    if terms.rated:
        return f"{title}: {terms.rated}"
    title += terms.asked
    if data.gold_models:
        title += ", labelled by a model"
    if data.view:
        return f"{title}: {'crisis or no crisis' if data.view.is_any_crisis else data.view.name}"
    return f"{title}: kind of crisis only" if data.taxonomy.types_only else title


def _section(prefix: str, ranking: Ranking, *, shared: bool) -> _Section:
    """Collect what is shown of a ranking. If its title is `shared`, add its gold or judge."""
    data, models, judge = ranking.manifest.data, ranking.models, judge_of(ranking.manifest)
    table = ranking_table(ranking, "page", reported=ranking.reported)
    flags = [
        *judge_facts([run for model in models for run in model.runs]),
        *rebuilt_notes(data),
        *map(redact_locations, ranking.missing),
        *named_warnings((model.name, facts_of(model.notices, "warning")) for model in models),
    ]
    which = f", graded by {judge}" if judge else f" (labels: {data.gold})"
    citation = load_spec(data.benchmark).citation if data.benchmark in bundled_names() else ""
    return _Section(
        ranking,
        _title(ranking) + (which if shared else ""),
        task_of(ranking.manifest).terms.skill,
        judge,
        scored_on(ranking),
        page_verdict(ranking),
        flags,
        table,
        _charts(f"{prefix}-{data.benchmark}", ranking) if len(models) > 1 else [],
        breakdown_tables(ranking, _MOST_MODELS),
        ranking_methods(
            ranking, citation, [scored_on(ranking), *background_on(ranking, advise=False)]
        ),
    )


def _charts(prefix: str, ranking: Ranking) -> list[Chart]:
    models = ranking.models[:_MOST_MODELS]
    error, cost = ranking.metrics.worst_error, ranking.metrics.trade_off
    costs = cost_charts(prefix, models, ranking.metric)
    if not (error and cost and all(models[0].estimate(one.name) for one in (error, cost))):
        return [*metric_charts(prefix, models, [ranking.metric, error]), *costs]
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
    return [trade_off, *costs]
