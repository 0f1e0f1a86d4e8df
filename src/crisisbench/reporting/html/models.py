"""What every page says about models side by side: tables, charts and a paragraph of methods."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from crisisbench import __version__
from crisisbench.core.details import (
    SMALL_SUPPORT,
    DotRow,
    MetricValue,
    PageTable,
    estimate_text,
    metric_plot,
)
from crisisbench.core.examples import DataOrigin
from crisisbench.core.manifest import Manifest, run_key
from crisisbench.core.notices import Notice, facts_of
from crisisbench.core.scores import BaseScores, Breakdown, Metric, Metrics
from crisisbench.core.tables import Cell, Table, Tally
from crisisbench.reporting.html.drawing import FRONTIER, Chart, chart_of, cost_chart
from crisisbench.reporting.html.page import named_warnings
from crisisbench.reporting.ranking_table import value_of
from crisisbench.results.models import ModelResult, ScoredRun, judge_notices
from crisisbench.results.ranking import Ranking, in_sentence, verdict
from crisisbench.tasks.registry import task_of
from crisisbench.tasks.words import cost_in_words, counted, redact_locations


@dataclass(frozen=True, kw_only=True)
class Shaded(MetricValue):
    """A share whose cell is darker the higher it is."""

    highest: bool


def page_verdict(ranking: Ranking) -> list[str]:
    return verdict(ranking, lambda metric, value: estimate_text(MetricValue(value, metric=metric)))


def breakdown_tables(ranking: Ranking, most: int | None = None) -> list[Table]:
    """Return tables with a column for each of the first `most` models.

    The task's breakdowns come first, then the metrics that the ranking's own table lacks. All but
    the first table are folded.
    """
    models, metrics = ranking.models[:most], ranking.metrics
    tables = [_breakdown_table(one, models, metrics) for one in metrics.breakdowns]
    rows: list[list[Cell]] = [
        [metric.title, *values]
        for metric in metrics.overall
        if metric not in ranking.columns
        and any(values := [value_of(model, metric) for model in models])
    ]
    tables.append(Table("Other measures", ["Measure", *(model.name for model in models)], rows))
    return [
        PageTable(
            "" if n else one.title,
            one.columns,
            one.rows,
            one.notes,
            folded_as=one.title if n else "",
        )
        for n, one in enumerate(table for table in tables if table.rows)
    ]


def _breakdown_table(shown: Breakdown, models: Sequence[ModelResult], metrics: Metrics) -> Table:
    rows: list[list[Cell]] = []
    sizes = {metric: models[0].runs[0].scores.support(metric) for _, metric in shown.rows}
    for name, metric in shown.rows:
        if (size := sizes[metric]) is None:
            continue
        values = [value_of(model, metrics[metric]) for model in models]
        small = "\N{NO-BREAK SPACE}†" if size < SMALL_SUPPORT else ""
        rows.append([name + small, size, *(_inverted(values) if shown.inverted else values)])
    note = shown.note
    if shown.inverted:
        note += " Darker is worse" + (", and ▲ marks the most in a row." if models[1:] else ".")
        if any(len(model.runs) > 1 for model in models):
            note += " A count is the mean over a model's repeats."
    if any(size is not None and size < SMALL_SUPPORT for size in sizes.values()):
        note += (
            f" † marks fewer than {SMALL_SUPPORT} {shown.columns[1].lower()}: too few to rely on."
        )
    return Table(shown.title, [*shown.columns, *(model.name for model in models)], rows, [note])


def _inverted(shares: Sequence[MetricValue | None]) -> list[MetricValue | None]:
    # Equal means over repeats can differ in their last bits.
    values = {round(share.value, 9) for share in shares if share}
    return [
        share
        and Shaded(
            1 - share.value,
            share.interval and (1 - share.interval[1], 1 - share.interval[0]),
            metric=share.metric,
            count=share.count and Tally(share.count.total - share.count.hits, share.count.total),
            highest=len(values) > 1 and round(share.value, 9) == min(values),
        )
        for share in shares
    ]


def metric_charts(
    prefix: str, models: Sequence[ModelResult], metrics: Sequence[Metric | None]
) -> list[Chart]:
    """Draw each of these metrics that some model has."""
    charts = []
    for metric in dict.fromkeys(filter(None, metrics)):
        rows = [
            DotRow(model.name, [value]) for model in models if (value := value_of(model, metric))
        ]
        name = f"{prefix}-{metric.name}".replace(":", "-").replace("_", "-")
        if rows:
            charts.append(chart_of(metric_plot(name, metric, rows)))
    return charts


def cost_charts(prefix: str, models: Sequence[ModelResult], metric: Metric) -> list[Chart]:
    """Draw a metric against cost, if at least two costs are known."""
    points = [
        (model.name, model.cost, value)
        for model in models
        if model.cost is not None and (value := value_of(model, metric))
    ]
    if len(points) < 2 or not any(model.cost for model in models) or metric.name == "cost":
        return []
    caption = f"The cost is that of asking afresh. {FRONTIER}"
    if unpriced := len(models) - len(points):
        caption += f" Not drawn, for lack of a full cost: {counted(unpriced, 'model')}."
    draw = partial(cost_chart, points, metric.title, lower_is_better=metric.lower_is_better)
    return [Chart.in_two_widths(f"{prefix}-cost", "Quality against cost", caption, draw)]


def judge_facts(runs: Sequence[ScoredRun]) -> list[str]:
    return facts_of(judge_notices(runs), "note")


def data_title(data: DataOrigin) -> str:
    view = f", {data.view.name} view" if data.view else ""
    view += f", {data.perturbation.kind} copy" if data.perturbation else ""
    if data.custom:
        return f"Own data in the format of {data.title}{view}"
    return f"{data.title}, {data.split} split{view}"


def gold_sentence(manifest: Manifest) -> str:
    # The stored words for a user's own gold name a flag, which means nothing to a reader.
    data, unknown = manifest.data, "supplied with the data, of unverified origin"
    return f"{task_of(manifest).terms.gold}: {unknown if data.gold == 'custom' else data.gold_by}."


def ranking_methods(ranking: Ranking, citation: str, background: Sequence[str]) -> str:
    """Write a paragraph on how models were ranked, ready to paste into a paper."""
    models, manifest = ranking.models, ranking.manifest
    runs = [run for model in models for run in model.runs]
    sentences = [
        f"We compared {counted(len(models), 'model')} by {in_sentence(ranking.metric)} on "
        f"{_data_phrase(manifest.data, citation)}, with crisisbench {__version__}.",
        *background,
        _intervals_sentence(runs[0].scores),
    ]
    if len(runs) > len(models):
        sentences.append(
            "A model's figures are the mean of its repeats, and their intervals also cover the "
            "variation between repeats."
        )
    if any(model.p is not None for model in models):
        where = ", where their answers and repeats allowed," if ranking.untested_because else ""
        sentences.append(
            f"Models were compared with the best{where} by a paired test on the same "
            "examples, at 5% after Holm's correction."
        )
    sentences += judge_facts(runs)
    if departures := named_warnings((m.name, facts_of(m.notices, "departure")) for m in models):
        sentences += ["Departures from the protocol:", *departures]
    sentences.append(
        f"Signature: data:{manifest.data_signature}|scoring:{manifest.scoring_signature}"
    )
    return _paragraph(sentences, citation)


def run_methods(
    name: str, run: ScoredRun, scoring: Sequence[str], notices: Sequence[Notice], citation: str
) -> str:
    """Write a paragraph on how a run was made. `scoring` are the task's own sentences."""
    manifest, rows = run.manifest, len(run.run.gold)
    part = "" if run.run.whole_split else f", using {rows:,} of its {manifest.data.rows:,} rows"
    sentences = [
        f"We evaluated {name} on {_data_phrase(manifest.data, citation)}{part}, with crisisbench "
        f"{manifest.crisisbench}.",
        gold_sentence(manifest),
        *_who_answered(manifest),
        *scoring,
        _intervals_sentence(run.scores),
        *judge_facts([run]),
    ]
    if departures := facts_of(notices, "departure"):
        sentences += ["Departures from the protocol:", *departures]
    elif manifest.method.decoding:
        sentences.append("The settings did not depart from crisisbench's default protocol.")
    sentences += [*facts_of(notices, "note"), *facts_of(notices, "warning")]
    return _paragraph([*sentences, f"Signature: {manifest.signature}"], citation)


def _paragraph(sentences: Sequence[str], citation: str) -> str:
    return " ".join(map(redact_locations, sentences)) + (f"\n\n[1] {citation}" if citation else "")


def _data_phrase(data: DataOrigin, citation: str) -> str:
    source = "our own data in the format" if data.custom else f"the {data.split} split"
    if data.verified is False or data.perturbation:
        source = f"an altered copy of {source}"
    view = f", in the view {data.view.name}" if data.view else ""
    return f"{source} of {data.title}{' [1]' if citation else ''}{view}"


def _intervals_sentence(scores: BaseScores) -> str:
    bootstrap = scores.bootstrap
    return (
        "Intervals are 95%: Wilson's with continuity correction for a share, Student's t for a "
        "mean, and otherwise from resampling "
        f"({bootstrap.resamples:,} resamples, seed {bootstrap.seed})."
    )


def _who_answered(manifest: Manifest) -> list[str]:
    deployment, sentences = manifest.deployment, []
    if manifest.parents:
        sentences.append(f"It derives from the runs {', '.join(map(run_key, manifest.parents))}.")
    if deployment:
        asked = f"{deployment.provider}:{deployment.model}"
        if manifest.model_name not in (asked, deployment.model):
            sentences.append(f"The model was {asked}.")
    if deployment and deployment.adapter:
        sentences.append(f"It ran with the adapter {deployment.adapter}.")
    if deployment and deployment.sent:
        sent = (f"{name}={json.dumps(value)}" for name, value in deployment.sent.items())
        sentences.append(f"The settings were {', '.join(sent)} ({deployment.provider}).")
    if deployment and deployment.weights:
        sentences.append(f"The model's version was {deployment.weights}.")
    if manifest.answered_by:
        sentences.append(f"Replies came from {', '.join(manifest.answered_by)}.")
    if manifest.spending and manifest.spending.cost is not None:
        cost = cost_in_words(manifest.spending.cost, manifest.spending.unconfirmed_cost)
        sentences.append(f"They cost {cost}.")
    return sentences
