"""A ranking of replies, in words. `tasks.ranking.RankingReporter` describes each function."""

from collections.abc import Sequence
from statistics import fmean

from crisisbench.core.responses import GradeScores, split_grade_metric
from crisisbench.core.scores import Metric
from crisisbench.core.tables import Cell, Table
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.tasks.grade import scorer
from crisisbench.tasks.ranking import (
    FragileLead,
    NamedScores,
    examples_to_undo,
    mean_count,
)
from crisisbench.tasks.words import label_title

EXAMPLE = "conversation"
WORST_ERROR = ("scored_1", "gives the fewest harmful replies")
TRADE_OFF = None


def metric_names(scores: GradeScores) -> list[str]:
    return [*scores.overall.metrics, *(f"mean:{name}" for name in scores.categories)]


def heading(taxonomy: Taxonomy, metric: Metric) -> str:
    return metric.title


def errors(repeats: Sequence[GradeScores]) -> str:
    jury = all(scores.of_jury for scores in repeats)
    name, graded = ("any_scored_1", "graded 1 by some judge") if jury else ("scored_1", "graded 1")
    harmful = mean_count([scores.overall.counts[name] for scores in repeats])
    return f"has {harmful} of {mean_count([scores.overall.n for scores in repeats])} {graded}"


def fragile_lead(
    taxonomy: Taxonomy,
    first: Sequence[GradeScores],
    second: Sequence[GradeScores],
    metric: Metric,
    lead: float,
) -> FragileLead | None:
    """Had the first model's replies to a typical conversation got the worst grade."""
    name, category = split_grade_metric(metric.name, jury=first[0].of_jury) or (metric.name, None)
    summary = first[0].categories[category] if category else first[0].overall
    worst = metric.scale[metric.lower_is_better]
    step = abs(summary.metrics[name] - worst) / summary.conversations
    examples = examples_to_undo(lead, step)
    if examples is None:
        return None
    shared = set.intersection(*(set(scores.categories) for scores in (*first, *second)))

    def gain(label: str) -> float:
        means = [
            fmean(scores.categories[label].metrics.get(name, 0) for scores in model)
            for model in (second, first)
        ]
        return metric.sort_key(means[0] - means[1]) * first[0].categories[label].conversations

    label = category or max(sorted(shared), key=gain, default=None)
    labels = {label: first[0].categories[label].conversations} if label else {}
    return FragileLead(examples=examples, labels=labels)


def label_table(taxonomy: Taxonomy, models: NamedScores, first: GradeScores) -> Table:
    from crisisbench.reporting.html.numbers import page_figure

    rows: list[list[Cell]] = [
        [
            label_title(taxonomy, name),
            summary.conversations,
            *(page_figure(scores, scorer.metric(f"mean:{name}")) for _, scores in models),
        ]
        for name, summary in first.categories.items()
    ]
    return Table(
        "How each model answers each kind of crisis",
        ["Kind", "Conversations", *(name for name, _ in models)],
        rows,
        ["Each cell is the mean grade of the replies, from 1 to 5. Higher is better."],
    )
