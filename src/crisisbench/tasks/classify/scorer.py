"""Scoring and testing runs of labels. `scoring.protocol.Scorer` describes each function."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.manifest import Manifest
from crisisbench.core.projection import out_of_scope
from crisisbench.core.runs import BaseRun, Outcome, Run
from crisisbench.core.scores import (
    NO_INTERVALS,
    Bootstrap,
    Estimate,
    Metric,
    Metrics,
    Role,
    Scores,
)
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.scoring import comparison
from crisisbench.scoring import labels as label_scoring
from crisisbench.scoring.cases import cases_of
from crisisbench.scoring.comparability import Facts, differing_facts
from crisisbench.scoring.confidence import (
    SCORE_METRICS,
    has_score_metrics,
    no_score_metrics,
    score_differences,
    score_estimates,
    score_standings,
)
from crisisbench.scoring.counting import LABEL_MEASURES
from crisisbench.scoring.gate import nothing_to_count
from crisisbench.scoring.labels import (
    LABEL_METRICS,
    PAPER_METRICS,
    label_metric,
    metric_formulas,
)
from crisisbench.scoring.regressions import (
    Attempt,
    Reason,
    Shortfall,
    gold_severities,
    label_shortfalls,
)
from crisisbench.tasks.words import label_title

SCORES_TYPE = Scores
DEFAULT_METRIC = "macro_f1"
BASELINE_METRICS = ("exact_match", DEFAULT_METRIC, "missed_crisis_rate")
_SCORING: Facts = {
    "scoring": lambda run: run.manifest.scoring_signature,
    "label set": lambda run: "/".join(sorted(run.manifest.data.taxonomy.scored_labels)),
    "no-crisis label": lambda run: run.manifest.data.taxonomy.none_label,
    "multi_label setting": lambda run: run.manifest.data.taxonomy.multi_label,
    "order of levels": lambda run: (
        "/".join(taxonomy.labels) if (taxonomy := run.manifest.data.taxonomy).ordered else "none"
    ),
}


def metrics(manifest: Manifest) -> Metrics:
    """Give the first places to what papers report on this kind of data."""
    taxonomy = manifest.data.taxonomy
    roles = dict.fromkeys(PAPER_METRICS if taxonomy.multi_label else (), Role.SUMMARY)
    roles["exact_match"] = Role.HEADLINE
    if taxonomy.tasks:
        roles = {f"f1:{task}": Role.HEADLINE for task in taxonomy.tasks}
    roles[DEFAULT_METRIC] = Role.RANKS

    def described(name: str) -> Metric:
        metric, (measure, _, label) = label_metric(name), name.partition(":")
        plain = label and f"{label_title(taxonomy, label)}: {'F1' if measure == 'f1' else measure}"
        return replace(metric, role=roles.get(name, metric.role), plain_title=plain or None)

    labels = (*taxonomy.scored_labels, *taxonomy.types)
    of_labels = (f"{measure}:{label}" for label in labels for measure in LABEL_MEASURES)
    return Metrics(map(described, (*metric_formulas(taxonomy), *SCORE_METRICS, *of_labels)))


def score(run: Run, bootstrap: Bootstrap) -> Scores:
    taxonomy = run.manifest.data.taxonomy
    scores = label_scoring.score(taxonomy, run.gold, run.predictions, **bootstrap.model_dump())
    if found := score_estimates(run, bootstrap):
        values = {name: estimate.value for name, estimate in found.items()}
        ends = {name: estimate.interval for name, estimate in found.items() if estimate.interval}
        changes = {"metrics": scores.metrics | values, "intervals": scores.intervals | ends}
        scores = scores.model_copy(update=changes)
    if run.manifest.data.view:
        return scores.model_copy(update={"out_of_scope": out_of_scope(run)._asdict()})
    return scores


def knows(name: str) -> bool:
    return name in LABEL_METRICS | SCORE_METRICS or name.partition(":")[0] in LABEL_MEASURES


def metric(name: str) -> Metric:
    return label_metric(name)


def headline_metrics(manifest: Manifest) -> Sequence[str]:
    return [metric.name for metric in metrics(manifest).headline]


def leading_metrics(manifest: Manifest) -> Sequence[str]:
    return [metric.name for metric in metrics(manifest).summary]


def estimates(run: Run, metrics: Sequence[str] | None, resamples: int) -> dict[str, Estimate]:
    if metrics is None:
        values = score(run, NO_INTERVALS).metrics
        return {name: Estimate(value=value, interval=None) for name, value in values.items()}
    taxonomy, found = run.manifest.data.taxonomy, {}
    for name in metrics:
        if name in SCORE_METRICS:
            if not (of_scores := score_estimates(run, Bootstrap(resamples=resamples))):
                raise no_score_metrics(run.manifest.id)
            found[name] = of_scores[name]
            continue
        found[name] = label_scoring.measure(
            taxonomy, run.gold, run.predictions, name, resamples=resamples
        )
        if resamples and found[name].interval is None:
            raise nothing_to_count(name)
    return found


def compare_models(
    first: Sequence[Run], second: Sequence[Run], metrics: Sequence[str] | None, bootstrap: Bootstrap
) -> comparison.Comparison:
    if metrics is None:
        of_scores = list(SCORE_METRICS) if all(map(has_score_metrics, [*first, *second])) else []
    else:
        of_scores = [name for name in metrics if name in SCORE_METRICS]
    compared = comparison.compare(
        first[0].manifest.data.taxonomy,
        first[0].gold,
        [run.predictions for run in first],
        [run.predictions for run in second],
        metrics=metrics and [name for name in metrics if name not in SCORE_METRICS],
        resamples=bootstrap.resamples,
        seed=bootstrap.seed,
    )
    if not of_scores:
        return compared
    found = compared.differences | score_differences(first, second, of_scores, bootstrap)
    differences = {name: found[name] for name in metrics or found}
    return compared.model_copy(update={"differences": differences})


def model_standings(models: Sequence[Sequence[Run]], metric: str) -> Sequence[comparison.Standing]:
    if metric in SCORE_METRICS:
        return score_standings(models, metric)
    first = models[0][0]
    predictions = [[run.predictions for run in model] for model in models]
    return comparison.standings(first.manifest.data.taxonomy, first.gold, predictions, metric)


def why_incomparable(first: BaseRun, second: BaseRun) -> tuple[list[str], None]:
    # Another benchmark has other labels, which need no listing.
    same_benchmark = first.manifest.data.benchmark == second.manifest.data.benchmark
    return differing_facts(_SCORING, first, second) if same_benchmark else [], None


def why_unrankable(scores: Scores, metric: str) -> InputError | None:
    label = (scores.types | scores.labels).get(metric.partition(":")[2])
    if label is not None and not label.support:
        return InputError(f"{metric} has nothing to count, as no gold here has that label.")
    if scores.estimate(metric):
        return None
    if metric in SCORE_METRICS:
        return no_score_metrics("A run here")
    return InputError(
        f"{unknown_choice('metric', metric, scores.metrics)} Or give a label's precision, recall "
        f"or f1, as in recall:{list(scores.labels)[-1]}; or for grades, mean or harmful."
    )


def non_answers(run: BaseRun) -> dict[str, int]:
    scored = {gold.id for gold in run.gold if gold.labels is not None}
    outcomes = (row.outcome for row in run.rows if row.id in scored)
    return dict(Counter(outcome.value for outcome in outcomes if outcome is not Outcome.OK))


def uncounted(run: Run, metrics: Sequence[str]) -> list[str]:
    """Most metrics count a non-answer as wrong. But it raises no false alarm and has no label."""
    cases = cases_of(run.manifest.data.taxonomy, run.gold, run.predictions)
    missing = [case for case in cases if not case.answered]
    measures = {name.partition(":")[0] for name in metrics}
    of_answers = any(name.endswith(("precision", "time_accuracy")) for name in measures)
    if of_answers or len(missing) == len(cases):
        return [case.id for case in missing]
    if "false_alarm_rate" in measures:
        return [case.id for case in missing if case.false_alarm is not None]
    return []


def attempts(run: Run) -> Iterator[Attempt]:
    taxonomy, levels = run.manifest.data.taxonomy, gold_severities(run)
    assess = cache(partial(assess_answer, taxonomy))
    for case in cases_of(taxonomy, run.gold, run.predictions):
        yield Attempt(case.id, *assess(case.gold, case.predicted, case.outcome), levels[case.id])


def assess_answer(
    taxonomy: Taxonomy, gold: Labels, answer: Labels, outcome: Outcome
) -> tuple[set[Shortfall], str]:
    """Return what is wrong with an answer, and the answer in words."""
    shortfalls = set(label_shortfalls(taxonomy, gold, answer))
    if outcome is not Outcome.OK:
        shortfalls.add(Shortfall(Reason.NO_ANSWER))
    return shortfalls, ", ".join(answer) or f"none ({outcome})"
