"""The metrics, scores, paired test and attempts of runs of labels."""

import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import combinations_with_replacement, product
from statistics import fmean

from crisisbench.core.manifest import Manifest
from crisisbench.core.projection import out_of_scope
from crisisbench.core.records import ROUNDING
from crisisbench.core.runs import Outcome, Run
from crisisbench.core.scores import (
    Bootstrap,
    Breakdown,
    LabelScores,
    Metric,
    Metrics,
    Role,
    Scores,
    group_parts,
)
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.scoring.cases import cases_of
from crisisbench.scoring.confidence import (
    SCORE_METRICS,
    has_score_metrics,
    score_differences,
    score_estimates,
)
from crisisbench.scoring.counting import LABEL_MEASURES, has_times
from crisisbench.scoring.labels import (
    LABEL_METRICS,
    PAPER_METRICS,
    Observed,
    compare_labels,
    label_metric,
    metric_formulas,
    observe,
    score_observed,
)
from crisisbench.scoring.pairing import PairedComparison
from crisisbench.scoring.regressions import (
    Attempt,
    Reason,
    Shortfall,
    gold_severities,
    label_shortfalls,
)
from crisisbench.tasks.protocol import FEW_EXAMPLES, FragileLead
from crisisbench.tasks.words import label_title

_GATED = ("exact_match", "macro_f1", "missed_crisis_rate")
# A non-answer raises no false alarm and has no label, so it drops out of the metrics that end so.
_OF_ANSWERS = ("precision", "time_accuracy", "false_alarm_rate")
# A model's counts for each label, once for each repeat.
_Model = Sequence[dict[str, LabelScores]]


def metrics(manifest: Manifest | None) -> Metrics:
    """Give the first places to what papers report on this kind of data."""
    if manifest is None:
        measures = (Metric(name, name.capitalize(), role=Role.PART) for name in LABEL_MEASURES)
        ranks = replace(LABEL_METRICS["macro_f1"], role=Role.RANKS)
        return Metrics((*LABEL_METRICS.values(), ranks, *measures))
    return _metrics_of(manifest.data.taxonomy)


# A listing or a ranking asks for these with each run, and most runs have one taxonomy.
@lru_cache(maxsize=32)
def _metrics_of(taxonomy: Taxonomy) -> Metrics:
    roles = dict.fromkeys(PAPER_METRICS if taxonomy.multi_label else (), Role.SUMMARY)
    roles["exact_match"] = Role.HEADLINE
    if taxonomy.tasks:
        roles = {f"f1:{task}": Role.HEADLINE for task in taxonomy.tasks}
    roles["macro_f1"] = Role.RANKS

    def described(name: str) -> Metric:
        metric, (measure, _, label) = label_metric(name), name.partition(":")
        plain = label and f"{label_title(taxonomy, label)}: {'F1' if measure == 'f1' else measure}"
        return replace(
            metric,
            role=roles.get(name, metric.role),
            plain_title=plain or None,
            gated=name in _GATED,
            hides_non_answers=measure.endswith(_OF_ANSWERS),
            rewards_silence=measure.endswith(_OF_ANSWERS),
        )

    labels = (*taxonomy.scored_labels, *taxonomy.types)
    of_labels = (f"{measure}:{label}" for label in labels for measure in LABEL_MEASURES)
    names = (*metric_formulas(taxonomy), *SCORE_METRICS, *of_labels)
    return Metrics(map(described, names), _breakdowns(taxonomy))


def _breakdowns(taxonomy: Taxonomy) -> list[Breakdown]:
    """Break the errors down by label, and by type where labels also say ongoing or past."""
    note = (
        "Each cell counts that row's examples to which the model did not give that label. It "
        "missed the crisis, by naming none or giving no answer, or mislabelled it as another. "
        "Lower is better."
    )
    types = taxonomy.types if has_times(taxonomy) else ()
    tables = (("crisis", taxonomy.scored_labels), ("crisis type, whether ongoing or past", types))
    return [
        Breakdown(
            f"Missed or mislabelled, by {kind}",
            ("Crisis", "Examples"),
            [
                (label_title(taxonomy, name), f"recall:{name}")
                for name in labels
                if name != taxonomy.none_label
            ],
            note,
            inverted=True,
        )
        for kind, labels in tables
        if labels
    ]


_observed_by_run: dict[int, Observed] = {}


def _observed(run: Run) -> Observed:
    """Line a run up with its gold only once, since a ranking tests it against many others."""
    if id(run) not in _observed_by_run:
        _observed_by_run[id(run)] = observe(run.manifest.data.taxonomy, run.gold, run.predictions)
        weakref.finalize(run, _observed_by_run.pop, id(run))
    return _observed_by_run[id(run)]


def score(run: Run, bootstrap: Bootstrap) -> Scores:
    scores = score_observed(_observed(run), bootstrap)
    if found := score_estimates(run, bootstrap):
        values = {name: estimate.value for name, estimate in found.items()}
        ends = {name: estimate.interval for name, estimate in found.items() if estimate.interval}
        changes = {"metrics": scores.metrics | values, "intervals": scores.intervals | ends}
        scores = scores.model_copy(update=changes)
    if run.manifest.data.view:
        return scores.model_copy(update={"out_of_scope": out_of_scope(run)._asdict()})
    return scores


def compare(
    first: Sequence[Run], second: Sequence[Run], metrics: Sequence[str] | None, bootstrap: Bootstrap
) -> PairedComparison:
    if metrics is None:
        of_scores = list(SCORE_METRICS) if all(map(has_score_metrics, [*first, *second])) else []
    else:
        of_scores = [name for name in metrics if name in SCORE_METRICS]
    compared = compare_labels(
        list(map(_observed, first)),
        list(map(_observed, second)),
        metrics and [name for name in metrics if name not in SCORE_METRICS],
        bootstrap,
    )
    if not of_scores:
        return compared
    found = compared.differences | score_differences(first, second, of_scores, bootstrap)
    differences = {name: found[name] for name in metrics or found}
    return compared.model_copy(update={"differences": differences})


def attempts(run: Run) -> Iterator[Attempt]:
    taxonomy, levels = run.manifest.data.taxonomy, gold_severities(run)
    assess = cache(partial(assess_answer, taxonomy))
    for case in cases_of(taxonomy, run.gold, run.predictions):
        shortfalls, answer = assess(case.gold, case.predicted, case.outcome)
        missing = "" if case.answered else case.outcome.value
        yield Attempt(case.id, shortfalls, answer, levels[case.id], missing=missing)


def assess_answer(
    taxonomy: Taxonomy, gold: Labels, answer: Labels, outcome: Outcome
) -> tuple[set[Shortfall], str]:
    """Return what is wrong with an answer, and the answer in words."""
    shortfalls = set(label_shortfalls(taxonomy, gold, answer))
    if outcome is not Outcome.OK:
        shortfalls.add(Shortfall(Reason.NO_ANSWER))
    return shortfalls, ", ".join(answer) or f"none ({outcome})"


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
        known = scores.types | scores.labels
        if name in known:
            return {name: known[name]}
        members = (part.partition(":")[2] for part in group_parts(metric))
        return {member: known[member] for member in members if known[member].support}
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
