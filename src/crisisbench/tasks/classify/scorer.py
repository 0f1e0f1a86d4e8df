"""The metrics, scores, paired test and attempts of runs of labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from crisisbench.core.manifest import Manifest
from crisisbench.core.projection import out_of_scope
from crisisbench.core.runs import Outcome, Run
from crisisbench.core.scores import Bootstrap, Metric, Metrics, Role, Scores
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.scoring import labels as label_scoring
from crisisbench.scoring.cases import cases_of
from crisisbench.scoring.confidence import (
    SCORE_METRICS,
    has_score_metrics,
    score_differences,
    score_estimates,
)
from crisisbench.scoring.counting import LABEL_MEASURES
from crisisbench.scoring.labels import (
    LABEL_METRICS,
    PAPER_METRICS,
    compare_labels,
    label_metric,
    metric_formulas,
)
from crisisbench.scoring.pairing import PairedComparison
from crisisbench.scoring.regressions import (
    Attempt,
    Reason,
    Shortfall,
    gold_severities,
    label_shortfalls,
)
from crisisbench.tasks.words import label_title

_GATED = ("exact_match", "macro_f1", "missed_crisis_rate")
# A non-answer raises no false alarm and has no label, so it drops out of the metrics that end so.
_OF_ANSWERS = ("precision", "time_accuracy", "false_alarm_rate")


def metrics(manifest: Manifest | None) -> Metrics:
    """Give the first places to what papers report on this kind of data."""
    if manifest is None:
        measures = (Metric(name, name.capitalize(), role=Role.PART) for name in LABEL_MEASURES)
        ranks = replace(LABEL_METRICS["macro_f1"], role=Role.RANKS)
        return Metrics((*LABEL_METRICS.values(), ranks, *measures))
    taxonomy = manifest.data.taxonomy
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
        )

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


def compare(
    first: Sequence[Run], second: Sequence[Run], metrics: Sequence[str] | None, bootstrap: Bootstrap
) -> PairedComparison:
    if metrics is None:
        of_scores = list(SCORE_METRICS) if all(map(has_score_metrics, [*first, *second])) else []
    else:
        of_scores = [name for name in metrics if name in SCORE_METRICS]
    compared = compare_labels(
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
