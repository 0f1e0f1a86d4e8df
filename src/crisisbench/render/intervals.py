"""The interval that a page shows: one for one count, and never beyond the scale.

Bootstrap intervals differ a little for equal counts, and from the intervals of a page's slices and
error patterns, which are not resampled. The terminal, JSON and tables all keep the stored ones.
"""

from crisisbench.core.responses import GradeScores
from crisisbench.core.scores import BaseScores, Interval, LabelScores, Metric, ModelScores, Scores
from crisisbench.core.tables import Number
from crisisbench.scoring.cases import Rate

RunOrModelScores = BaseScores | ModelScores
# With one label to an example, each of these can be the exact match under another name.
_LIKE_EXACT_MATCH = ("jaccard", "micro_f1")


def shown_figure(scores: RunOrModelScores, metric: Metric, *, digits: int = 3) -> Number | None:
    estimate = scores.estimate(metric.name)
    if estimate is None:
        return None
    interval = estimate.interval and _shown(scores, metric.name, estimate.interval)
    return Number(estimate.value, interval and within_scale(interval, metric), digits)


def with_shown_intervals(scores: Scores) -> Scores:
    """A copy to show, or to pool with other repeats for showing."""

    def shown(intervals: dict[str, Interval], suffix: str = "") -> dict[str, Interval]:
        found = {name: _shown(scores, name + suffix, ends) for name, ends in intervals.items()}
        return {name: ends for name, ends in found.items() if ends}

    def by_label(labels: dict[str, LabelScores]) -> dict[str, LabelScores]:
        return {
            name: label.model_copy(update={"intervals": shown(label.intervals, f":{name}")})
            for name, label in labels.items()
        }

    labels = {"labels": by_label(scores.labels), "types": by_label(scores.types)}
    return scores.model_copy(update={"intervals": shown(scores.intervals), **labels})


def _shown(scores: RunOrModelScores, metric: str, stored: Interval) -> Interval | None:
    if has_no_answer(scores):
        return None
    if isinstance(scores, Scores) and scores.clusters:
        return stored
    count = example_count(scores, metric)
    return count.interval if count else stored


def has_no_answer(scores: RunOrModelScores) -> bool:
    """There is then no sample of answers for an interval to describe."""
    return isinstance(scores, BaseScores) and scores.non_answers == scores.asked


def within_scale(interval: Interval, metric: Metric) -> Interval:
    return max(interval[0], metric.scale[0]), min(interval[1], metric.scale[1])


def example_count(scores: RunOrModelScores, metric: str) -> Rate | None:
    """The count behind a metric that is a share of one run's examples."""
    measure, _, name = metric.partition(":")
    if isinstance(scores, GradeScores):
        summary = scores.categories.get(name, scores.overall)
        # Several replies to one conversation are not independent.
        if measure in summary.counts and summary.n == summary.conversations:
            return Rate(summary.counts[measure], summary.n)
    if not isinstance(scores, Scores):
        return None
    if label := scores.labels.get(name) or scores.types.get(name):
        total = {"recall": label.support, "precision": label.predicted}.get(measure)
        return Rate(label.correct, total) if total else None
    plain = metric.removeprefix("type_")
    if plain.startswith(("micro_", "jaccard", "time_")) and _has_several_labels(scores):
        # Labels of one example are not independent, so only resampling gives their interval.
        return None
    exact_match = metric.removesuffix(plain) + "exact_match"
    if plain in _LIKE_EXACT_MATCH and scores.metrics.get(metric) == scores.metrics.get(exact_match):
        metric = exact_match
    return Rate(*scores.fractions[metric]) if metric in scores.fractions else None


def _has_several_labels(scores: Scores) -> bool:
    labels = scores.labels.values()
    in_gold = sum(label.support for label in labels)
    return in_gold != scores.n or sum(label.predicted for label in labels) > scores.outcomes["ok"]
