"""Whether one or two changed answers would undo a lead. It needs only the aggregate scores."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement, product
from statistics import fmean
from typing import Any, NamedTuple

from crisisbench.core.records import ROUNDING
from crisisbench.core.responses import GradeScores, split_grade_metric
from crisisbench.core.scores import LabelScores, Metric, Scores
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.core.turns import TurnScores
from crisisbench.results.models import ModelResult

# A lead that this many changed examples can undo is called out.
_FEW_EXAMPLES = 2
# A model's counts for each label, once for each repeat.
_Model = Sequence[dict[str, LabelScores]]


class FragileLead(NamedTuple):
    """The first model would not lead the second if this many examples changed in each repeat."""

    examples: int
    # Those examples' gold labels, each with how many examples have it.
    labels: dict[str, int]
    noun: str = "example"


def fragile_lead(first: ModelResult, second: ModelResult, metric: Metric) -> FragileLead | None:
    mine: list[Any] = [run.scores for run in first.runs]
    theirs: list[Any] = [run.scores for run in second.runs]
    lead = abs(first.value(metric.name) - second.value(metric.name))
    if isinstance(mine[0], GradeScores):
        return _lead_in_grades(mine[0], theirs[0], metric, lead)
    if isinstance(mine[0], TurnScores):
        return _lead_by_turn(mine[0], metric, lead)
    return _lead_in_labels(first.manifest.data.taxonomy, mine, theirs, metric, lead)


def _examples_to_undo(lead: float, step: float) -> int | None:
    """Count the changed examples that undo a lead if each is worth `step`, if they are few."""
    return next((n for n in range(1, _FEW_EXAMPLES + 1) if lead <= n * step + ROUNDING), None)


def _lead_in_grades(
    first: GradeScores, second: GradeScores, metric: Metric, lead: float
) -> FragileLead | None:
    """Suppose that the first model's replies to a typical conversation got the worst grade."""
    name, category = split_grade_metric(metric.name, jury=first.of_jury) or (metric.name, None)
    summary = first.categories[category] if category else first.overall
    worst = metric.scale[metric.lower_is_better]
    examples = _examples_to_undo(lead, abs(summary.metrics[name] - worst) / summary.conversations)
    if examples is None:
        return None

    def gain(label: str) -> float:
        mine, theirs = first.categories[label], second.categories[label]
        gap = theirs.metrics.get(name, 0) - mine.metrics.get(name, 0)
        return metric.sort_key(gap) * mine.conversations

    shared = sorted(first.categories.keys() & second.categories.keys())
    label = category or max(shared, key=gain, default=None)
    labels = {label: first.categories[label].conversations} if label else {}
    return FragileLead(examples, labels, "conversation")


def _lead_by_turn(first: TurnScores, metric: Metric, lead: float) -> FragileLead | None:
    if count := first.count(metric.name):
        step = 1 / count[1]
    elif metric.name == "balanced_accuracy":
        sizes = [size for size in (first.by_turn.crises, first.by_turn.harmless) if size]
        step = 1 / (len(sizes) * min(sizes))
    else:
        # One chat can move a mean number of turns by any amount.
        return None
    chats = _examples_to_undo(lead, step)
    return FragileLead(chats, {}, "chat") if chats else None


def _lead_in_labels(
    taxonomy: Taxonomy,
    first: Sequence[Scores],
    second: Sequence[Scores],
    metric: Metric,
    lead: float,
) -> FragileLead | None:
    models = [
        [_averaged(taxonomy, scores, metric.name) for scores in model] for model in (first, second)
    ]
    measure = metric.name.partition(":")[0].rpartition("_")[2]
    total = fmean(_denominator(scores, metric.name) for scores in first)
    for examples in range(1, _FEW_EXAMPLES + 1):
        labels = None
        if models[0][0]:
            labels = _deciding_labels(models[0], models[1], measure, examples, lead)
        elif total and lead <= examples / total + ROUNDING:
            # The counts do not say which labels a miss or a false alarm is on.
            labels = [] if metric.lower_is_better else _most_gained(first, second)
        if labels is not None:
            known = first[0].types | first[0].labels
            supports = {name: known[name].support for name in labels}
            return FragileLead(examples=examples, labels=supports)
    return None


def _denominator(scores: Scores, metric: str) -> float:
    """Return n, where one wrong answer moves a metric that is pooled over labels by 1/n."""
    if metric.endswith("jaccard"):
        return scores.n
    if metric.endswith("micro_f1"):
        parts = (metric.replace("f1", measure) for measure in ("precision", "recall"))
        return fmean(_denominator(scores, part) for part in parts)
    return scores.fractions.get(metric, (0, 0))[1]


def _averaged(taxonomy: Taxonomy, scores: Scores, metric: str) -> dict[str, LabelScores]:
    """Return the labels that the metric is a mean over, or none for another kind of metric."""
    if name := metric.partition(":")[2]:
        return {name: (scores.types | scores.labels)[name]}
    crises = {name: label for name, label in scores.labels.items() if name != taxonomy.none_label}
    pooled = crises if taxonomy.yes_no else scores.labels
    levels = {"macro": pooled, "crisis_macro": crises, "type_macro": scores.types}
    labels = levels.get(metric.rpartition("_")[0], {})
    return {name: label for name, label in labels.items() if label.support}


def _deciding_labels(
    first: _Model, second: _Model, measure: str, examples: int, lead: float
) -> list[str] | None:
    """Name the labels of examples that would undo the lead if one model lost or found them.

    Where several would do, it takes the labels that give the first most of its lead.
    """

    labels = first[0]

    def mean(model: _Model, name: str, hits: int = 0, wrong: int = 0) -> float:
        return fmean(_changed(run[name], measure, hits, wrong) for run in model)

    @cache
    def moved(name: str, hits: int, wrong: int = 0) -> float:
        model = second if hits > 0 else first
        return abs(mean(model, name, hits, wrong) - mean(model, name)) / len(labels)

    def closed(changes: Sequence[tuple[str, int]]) -> float:
        own = sum(moved(name, step * times) for (name, step), times in Counter(changes).items())
        # An example that is lost to a wrong label also lowers that label's precision.
        lost = [name for name, step in changes if step < 0]
        others = (moved(name, 0, len(lost)) for name in labels if name not in lost)
        return own + max(others, default=0)

    options = [
        [name for name, _ in changes]
        for changes in combinations_with_replacement(product(labels, (-1, 1)), examples)
        if closed(changes) >= lead - ROUNDING
    ]
    return max(
        options,
        key=lambda names: sum(mean(first, name) - mean(second, name) for name in names),
        default=None,
    )


def _changed(label: LabelScores, measure: str, hits: int, wrong: int) -> float:
    """Return a label's measure with `hits` more examples found and `wrong` more given it."""
    correct = min(max(label.correct + hits, 0), label.support)
    predicted = label.predicted + correct - label.correct + wrong
    total = {"recall": label.support, "precision": predicted, "f1": (label.support + predicted) / 2}
    return correct / total[measure] if correct else 0.0


def _most_gained(first: Sequence[Scores], second: Sequence[Scores]) -> list[str]:
    """Return the label that the first model finds most often beyond the second, if there is one."""

    def gain(name: str) -> float:
        found = [fmean(run.labels[name].correct for run in model) for model in (first, second)]
        return found[0] - found[1]

    name = max(first[0].labels, key=gain)
    return [name] if gain(name) > 0 else []
