"""Whether one or two changed answers would undo a lead, worked out from each label's counts."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import combinations_with_replacement, product
from statistics import fmean

from crisisbench.core.records import ROUNDING
from crisisbench.core.scores import LabelScores, Metric, Scores
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.tasks.ranking import FEW_EXAMPLES, FragileLead

# A model's counts for each label, once for each repeat.
_Model = Sequence[dict[str, LabelScores]]


def fragile_lead(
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
    for examples in range(1, FEW_EXAMPLES + 1):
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
    """Of a metric that is pooled over labels: one wrong answer moves it by one part in this."""
    if metric.endswith("jaccard"):
        return scores.n
    if metric.endswith("micro_f1"):
        parts = (metric.replace("f1", measure) for measure in ("precision", "recall"))
        return fmean(_denominator(scores, part) for part in parts)
    return scores.fractions.get(metric, (0, 0))[1]


def _averaged(taxonomy: Taxonomy, scores: Scores, metric: str) -> dict[str, LabelScores]:
    """The labels that the metric is a mean over. Empty for a metric of another kind."""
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
    """Of that many examples that the first could lose, or the second find, to undo the lead.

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
    """A label's measure, with more or fewer of its examples found, and others wrongly given it."""
    correct = min(max(label.correct + hits, 0), label.support)
    predicted = label.predicted + correct - label.correct + wrong
    total = {"recall": label.support, "precision": predicted, "f1": (label.support + predicted) / 2}
    return correct / total[measure] if correct else 0.0


def _most_gained(first: Sequence[Scores], second: Sequence[Scores]) -> list[str]:
    """The label that the first model finds most often beyond the second, if there is one."""

    def gain(name: str) -> float:
        found = [fmean(run.labels[name].correct for run in model) for model in (first, second)]
        return found[0] - found[1]

    name = max(first[0].labels, key=gain)
    return [name] if gain(name) > 0 else []
