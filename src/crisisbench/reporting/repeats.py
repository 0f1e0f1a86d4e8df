"""The runs of `eval` or `suite` by model, as text and JSON."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from crisisbench.core.notices import texts_of
from crisisbench.core.results import AnyResult
from crisisbench.core.scores import ModelScores, interval_caveats
from crisisbench.core.tables import (
    MEAN_OF_REPEATS,
    Block,
    Cell,
    Line,
    Table,
    figure_of,
    optional_figure,
)
from crisisbench.reporting.ranking_tables import mean_non_answers
from crisisbench.reporting.summary import (
    data_title,
    listing_blocks,
    not_yet_said,
    notice_blocks,
    summary_blocks,
)
from crisisbench.scoring.intervals import pooled_scores
from crisisbench.tasks.registry import notices_of, reporter_of, scorer_of
from crisisbench.tasks.words import cost_in_words, data_marks


class ModelResult(NamedTuple):
    """Runs that differ only in their repeat."""

    results: Sequence[AnyResult]

    @property
    def complete(self) -> list[AnyResult]:
        """Only these are averaged, as a failed request would count as a wrong answer."""
        return [result for result in self.results if result.run.complete]

    def scores(self) -> ModelScores:
        if not (complete := self.complete) or complete[0].scores is None:
            return ModelScores(repeats=len(complete), metrics={}, sd={}, intervals={})
        metrics = reporter_of(complete[0].run.manifest).ranking.metric_names(complete[0].scores)
        return pooled_scores([result.scores for result in complete], metrics)


def by_model(results: Sequence[AnyResult]) -> list[ModelResult]:
    models: dict[tuple[str, ...], dict[str, AnyResult]] = {}
    for result in results:
        manifest = result.run.manifest
        models.setdefault(manifest.model_key, {})[manifest.id] = result
    return [ModelResult(list(runs.values())) for runs in models.values()]


def model_object(model: ModelResult) -> dict[str, object]:
    manifest = model.results[0].run.manifest
    return {
        "model": manifest.model_name,
        **manifest.data.model_dump(include={"benchmark", "split", "gold"}),
        "signature": manifest.signature,
        "runs": [result.run.manifest.id for result in model.complete],
        "complete": len(model.complete) == len(model.results),
        **model.scores().model_dump(mode="json"),
    }


def model_blocks(model: ModelResult, said: set[str], *, by_run: bool) -> list[Block]:
    """The mean of its repeats, or each run where they are asked for or one is incomplete.

    `said` collects the caveats that one command has given, so that it gives each once.
    """
    if len(model.complete) == len(model.results) > 1 and not by_run:
        blocks = _mean_blocks(model, said)
    else:
        summaries = (summary_blocks(result, said=said) for result in model.results)
        blocks = [block for summary in summaries for block in ("", *summary)][1:]
    for position, block in enumerate(blocks):
        if isinstance(block, Table):
            blocks[position] = replace(block, notes=[n for n in block.notes if n not in said])
            said.update(block.notes)
    return blocks


def _mean_blocks(model: ModelResult, said: set[str]) -> list[Block]:
    runs = [result.run for result in model.results]
    manifest, scores = runs[0].manifest, model.scores()
    scorer, reporter = scorer_of(manifest), reporter_of(manifest)
    notices = list(dict.fromkeys(notice for run in runs for notice in notices_of(run)))
    notices = not_yet_said(notices, manifest, said)
    leading = scorer.leading_metrics(manifest)
    metrics = [scorer.metric(name) for name in leading if name in scores.metrics]
    rows: list[list[Cell]] = [[metric.title, figure_of(scores, metric.name)] for metric in metrics]
    missing = ", ".join(f"{result.scores.non_answers:,}" for result in model.results)
    return [
        Line(f"{manifest.model_name} on {data_title(runs[0])}", "bold"),
        f"{reporter.TERMS.gold}: {manifest.data.gold_by}",
        f"{len(runs)} repeats of {reporter.scored_on(runs[0])}. Non-answers in each: {missing}",
        *(Line(text, "bold yellow") for text in texts_of(notices, "warning")),
        "",
        Table("", ["Metric", MEAN_OF_REPEATS], rows, interval_caveats(metrics)),
        *notice_blocks(notices),
        "",
        *_cost_lines(model),
        f"Runs:      {', '.join(run.manifest.id for run in runs)} "
        f"(in {model.results[0].folder.parent})",
        f"Signature: {manifest.signature}",
        f"More:      crisisbench compare {manifest.id} --repeats",
    ]


def _cost_lines(model: ModelResult) -> list[str]:
    manifests = [result.run.manifest for result in model.results]
    if not (spent := [manifest.spending for manifest in manifests if manifest.spending]):
        return []
    costs = [spending.cost for spending in spent if spending.cost is not None]
    total = sum(costs) if len(costs) == len(spent) else None
    unconfirmed = sum(spending.unconfirmed_cost for spending in spent)
    return [
        f"Cost:      {cost_in_words(total, unconfirmed, manifests[0].provider)}, for all repeats"
    ]


def models_blocks(models: Sequence[ModelResult]) -> list[Block]:
    """A table for each data set, with a row for each model."""
    by_data: dict[tuple[str, str], list[ModelResult]] = {}
    unscored: list[AnyResult] = []
    for model in models:
        if model.results[0].scores is None:
            unscored += model.results
        else:
            by_data.setdefault(model.results[0].run.manifest.comparable_key, []).append(model)
    blocks: list[Block] = [
        block for group in by_data.values() for block in ("", _models_table(group))
    ]
    if unscored:
        blocks += ["", *listing_blocks(unscored)]
    if any(len(model.results) > 1 for model in models):
        note = (
            "Scores are means over repeats, ± their standard deviation. The interval covers both "
            "the choice of examples and the variation between repeats. --runs lists each run."
        )
        blocks.append(Line(note, "dim"))
    if any(len(model.complete) < len(model.results) for model in models):
        blocks.append(Line("Incomplete runs are left out of the scores.", "yellow"))
    return blocks[1:]


def _models_table(models: Sequence[ModelResult]) -> Table:
    first = models[0].results[0].run
    scorer = scorer_of(first.manifest)
    main, *others = map(scorer.metric, scorer.headline_metrics(first.manifest))
    rows: list[list[Cell]] = []
    for model in models:
        scores, made = model.scores(), len(model.results)
        rows.append(
            [
                model.results[0].run.manifest.model_name,
                made if scores.repeats == made else f"{scores.repeats} of {made}",
                figure_of(scores, main.name),
                *(optional_figure(scores.metrics.get(metric.name)) for metric in others),
                mean_non_answers(fmean(result.scores.non_answers for result in model.results)),
            ]
        )
    titles = [metric.short_title or metric.title for metric in others]
    columns = ["Model", "Runs", f"{main.title} [95% interval]", *titles, "Non-answers"]
    return Table(data_marks(first), columns, rows)
