"""One run of labels, as text and JSON. `tasks.protocol.Summary` describes each function."""

from collections.abc import Sequence

from crisisbench.core.results import AnyResult, Result
from crisisbench.core.scores import LabelScores, Scores, interval_caveats
from crisisbench.core.tables import Block, Cell, Number, Table, figure_of
from crisisbench.render.intervals import has_no_answer, with_shown_intervals
from crisisbench.scoring.labels import (
    label_metric,
    same_as_exact_match,
    same_as_exact_match_note,
)
from crisisbench.tasks.classify.details import error_details
from crisisbench.tasks.classify.scorer import leading_metrics
from crisisbench.tasks.classify.thresholds import threshold_fields, threshold_lines
from crisisbench.tasks.classify.views import view_fields, view_lines
from crisisbench.tasks.words import (
    NO_TOKEN_COUNTS,
    cost_in_words,
    counted,
    data_marks,
    outcome_counts,
)

details = error_details
_FEW_CLUSTERS = 20


def heading(result: Result) -> list[Block]:
    data, scores = result.run.manifest.data, result.scores
    lines: list[Block] = [
        f"Gold labels: {data.gold_by}",
        f"Scored {counted(scores.n, 'example')}: {outcome_counts(scores.outcomes)}",
    ]
    if scores.clusters:
        clusters = counted(scores.clusters, "cluster")
        few = " With so few, those of macro averages and kappa are a little too narrow."
        lines.append(
            f"They form {clusters}, which intervals resample whole."
            + (few if scores.clusters < _FEW_CLUSTERS else "")
        )
    lines += view_lines(result.run) + threshold_lines(result.run)
    if data.taxonomy.types_only:
        lines.append("Scored on crisis types alone, as this gold has no ongoing or past tags.")
    return lines


def tables(result: Result, brief: bool) -> list[Block]:
    scores = with_shown_intervals(result.scores) if has_no_answer(result.scores) else result.scores
    if scores.outcomes["error"] == scores.n:
        return []
    manifest = result.run.manifest
    blocks: list[Block] = []
    if tasks := manifest.data.taxonomy.tasks:
        blocks += ["", _tasks_table({task: scores.labels[task] for task in tasks})]
    if brief:
        leading = [name for name in leading_metrics(manifest) if name in scores.metrics]
        return [*blocks, "", _metrics_table(scores, leading)]
    values = {name: [value] for name, value in scores.metrics.items()}
    same = same_as_exact_match(manifest.data.taxonomy, values)
    shown = [name for name in scores.metrics if name not in same]
    blocks += ["", _metrics_table(scores, shown, by_type=bool(scores.types))]
    blocks += same_as_exact_match_note(same)
    if not tasks:
        blocks += ["", _labels_table("Label", scores.labels)]
    if scores.types:
        blocks += ["", _labels_table("Type", scores.types)]
    return blocks


def fields(result: Result) -> dict[str, object]:
    run = result.run
    return {
        "types_only": run.manifest.data.taxonomy.types_only,
        **view_fields(run),
        **threshold_fields(run),
        **result.scores.model_dump(mode="json"),
        "shortened": sum(prediction.shortened for prediction in run.predictions),
    }


def listing(results: Sequence[Result]) -> Table:
    rows: list[list[Cell]] = [
        [
            result.run.manifest.id,
            data_marks(result.run),
            result.scores.n,
            result.scores.non_answers,
            *(figure_of(result.scores, metric) for metric in ("exact_match", "macro_f1")),
        ]
        for result in results
    ]
    return Table("", ["Run", "Data", "Scored", "Non-answers", "Exact match", "Macro F1"], rows)


def _metrics_table(scores: Scores, metrics: Sequence[str], *, by_type: bool = False) -> Table:
    shown = [label_metric(name) for name in metrics if not name.startswith(("type_", "f1:"))]
    rows: list[list[Cell]] = []
    for metric in shown:
        fraction = scores.fractions.get(metric.name)
        count = fraction and f"{fraction[0]:,} of {fraction[1]:,}"
        types = [figure_of(scores, f"type_{metric.name}")] if by_type else []
        rows.append([metric.title, figure_of(scores, metric.name), count, *types])
    columns = ["Metric", "Score [95% interval]", "Count", *(["By type alone"] if by_type else [])]
    caveats = interval_caveats(metric for metric in shown if metric.name in scores.intervals)
    return Table("", columns, rows, caveats)


def _tasks_table(tasks: dict[str, LabelScores]) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            Number(task.f1, task.intervals.get("f1")) if task.support or task.predicted else None,
            Number(task.precision, digits=2) if task.predicted else None,
            Number(task.recall, digits=2) if task.support else None,
            task.support,
        ]
        for name, task in tasks.items()
    ]
    columns = ["Task", "F1 of yes [95% interval]", "Precision", "Recall", "Yes in gold"]
    return Table("", columns, rows)


def _labels_table(title: str, labels: dict[str, LabelScores]) -> Table:
    rows: list[list[Cell]] = [
        [
            name,
            label.support,
            Number(label.precision, label.intervals.get("precision"), 2)
            if label.predicted
            else None,
            Number(label.recall, label.intervals.get("recall"), 2) if label.support else None,
            Number(label.f1, label.intervals.get("f1"), 2),
        ]
        for name, label in labels.items()
        if label.support or label.predicted
    ]
    return Table("", [title, "Gold", "Precision", "Recall", "F1"], rows)


def footer(result: AnyResult) -> list[str]:
    manifest = result.run.manifest
    lines = []
    if manifest.deployment and manifest.answered_by:
        adapter = manifest.deployment.adapter
        tuned = f", with the adapter {adapter}" if adapter else ""
        lines.append(f"Answered:  {', '.join(manifest.answered_by)}{tuned}")
    if spending := manifest.spending:
        usage = spending.usage
        tokens = (
            f"for {usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached) and "
            f"{usage.output_tokens:,} out ({usage.reasoning_tokens:,} reasoning)"
            if usage.input_tokens
            else NO_TOKEN_COUNTS
        )
        cost = cost_in_words(spending.cost, spending.unconfirmed_cost, manifest.provider)
        lines.append(f"Cost:      {cost}, {tokens}")
        if spending.median_seconds is not None:
            lines.append(
                f"Latency:   median {spending.median_seconds:.2f} s, "
                f"95th percentile {spending.p95_seconds:.2f} s"
            )
    return lines
