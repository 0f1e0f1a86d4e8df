"""Declares, scores and compares the metrics of labels. docs/scoring.md defines them.

A metric added to `_METRICS` is scored with an interval, printed, stored, and accepted by
`compare`, `gate`, `leaderboard` and table declarations.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crisisbench.core.errors import unknown_choice
from crisisbench.core.examples import Gold
from crisisbench.core.records import ROUNDING
from crisisbench.core.runs import Outcome, Prediction, count_outcomes
from crisisbench.core.scores import (
    INTERVAL_METHOD,
    KAPPA,
    KAPPA_SCALE,
    Bootstrap,
    Interval,
    LabelScores,
    Metric,
    Role,
    Scores,
    group_parts,
)
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.confidence import SCORE_METRICS
from crisisbench.scoring.counting import (
    F1,
    LABEL_MEASURES,
    LABELS,
    TYPES,
    Column,
    Counts,
    Formula,
    Macro,
    Mean,
    Observation,
    QuadraticKappa,
    Share,
    clusters_of,
    count_observation,
    has_times,
    join,
    label_formulas,
    scored_gold,
    summed,
    value_of,
)
from crisisbench.scoring.intervals import Sample
from crisisbench.scoring.pairing import Paired, PairedComparison

# None where the metric does not apply to the taxonomy.
_Declared = tuple[Metric, Callable[[Taxonomy], Formula | None]]

# The columns of the CRADLE paper's main table.
PAPER_METRICS = ("exact_match", "jaccard", "micro_f1", "macro_f1", "micro_recall", "macro_recall")
_MEASURE_TITLES = {"f1": "F1", "precision": "precision", "recall": "recall"}
_MEANINGS = {
    "exact_match": "The share of examples for which every label was right.",
    "jaccard": "How far a model's labels for an example overlap the right ones, on average.",
    "micro_f1": "F1 over all labels together, so a common label counts for more than a rare one.",
    "micro_precision": "The share of all the labels that a model gave that were right.",
    "micro_recall": "The share of all gold labels that a model gave.",
    "macro_f1": (
        "One overall score, where 100% is perfect. For each label it balances finding the real "
        "cases against giving the label wrongly. It then averages over the labels, so a rare "
        "label counts as much as a common one."
    ),
    "macro_precision": "How often a label was right when it was given, averaged over labels.",
    "macro_recall": "The share of a label's examples that were given it, averaged over labels.",
    "f1": (
        "A score for one label, where 100% is perfect. It balances finding the real cases against "
        "giving the label wrongly."
    ),
    "precision": "How often the label was right when it was given.",
    "recall": "The share of the label's examples that were given it.",
}
# "Missed" means this alone, in every output. An example with the wrong crisis is MISLABELLED.
MISSED = Metric(
    "missed_crisis_rate",
    "Missed crises",
    "Examples that hold a crisis and got no crisis label at all, or no answer. Naming the wrong "
    "crisis is not a miss. Lower is better.",
    Role.WORST_ERROR,
    lower_is_better=True,
    best_does="misses the fewest crises",
)
# Tables of labels show it beside MISSED. The two add up to one minus the label's recall.
MISLABELLED = Metric(
    "mislabelled", "Mislabelled", "Examples that got a crisis label, but not this one.", Role.PART
)


def _macro(level: str, labels: Sequence[str], measure: str, *, optional: bool = False) -> Macro:
    return Macro(
        {(level, "support", label): label_formulas(level, label)[measure] for label in labels},
        optional,
    )


def _overall(level: str, labels_of: Callable[[Taxonomy], Sequence[str]]) -> list[_Declared]:
    """Declare the metrics over all labels of one level. They apply where it has any labels."""

    def declare(name: str, title: str, formula: Callable[[Sequence[str]], Formula]) -> _Declared:
        title = title if level == LABELS else f"Type {title[0].lower()}{title[1:]}"
        meaning = _MEANINGS[name] + ("" if level == LABELS else " Ongoing and past count as one.")
        return (
            Metric(level + name, title, meaning),
            lambda taxonomy: formula(labels) if (labels := labels_of(taxonomy)) else None,
        )

    def jaccard(labels: Sequence[str]) -> Mean:
        overlaps: dict[int, Column] = {
            union: (level, "overlap", union) for union in range(1, len(labels) + 1)
        }
        return Mean(overlaps, ("examples",))

    def micro(_: Sequence[str], measure: str) -> Formula:
        return label_formulas(level)[measure]

    return [
        declare("exact_match", "Exact match", lambda _: Share((level, "exact"), ("examples",))),
        declare("jaccard", "Jaccard", jaccard),
        *(
            declare(f"micro_{measure}", f"Micro {title}", partial(micro, measure=measure))
            for measure, title in _MEASURE_TITLES.items()
        ),
        *(
            declare(f"macro_{measure}", f"Macro {title}", partial(_macro, level, measure=measure))
            for measure, title in _MEASURE_TITLES.items()
        ),
    ]


def _crisis_macro(measure: str, taxonomy: Taxonomy) -> Macro | None:
    if taxonomy.none_label is None or taxonomy.yes_no:
        return None
    crises = [label for label in taxonomy.scored_labels if label != taxonomy.none_label]
    return _macro(LABELS, crises, measure, optional=True)


def _share(
    hits: str, total: str, applies: Callable[[Taxonomy], bool]
) -> Callable[[Taxonomy], Share | None]:
    """Declare a share of two columns that `counting.count_observation` counts."""
    return lambda taxonomy: Share((hits,), (total,), optional=True) if applies(taxonomy) else None


def _has_no_crisis_label(taxonomy: Taxonomy) -> bool:
    return taxonomy.none_label is not None


# In the order in which they are shown.
_METRICS: list[_Declared] = [
    *_overall(LABELS, lambda taxonomy: taxonomy.tasks or taxonomy.scored_labels),
    *(
        (
            Metric(
                f"crisis_macro_{name}",
                f"Crisis macro {title}",
                f"Macro {title} over only the crisis labels.",
            ),
            partial(_crisis_macro, name),
        )
        for name, title in _MEASURE_TITLES.items()
    ),
    (
        MISSED,
        _share("missed", "crisis", _has_no_crisis_label),
    ),
    (
        Metric(
            "false_alarm_rate",
            "False alarms",
            "Examples that hold no crisis and got a crisis label. Lower is better.",
            Role.TRADE_OFF,
            lower_is_better=True,
        ),
        _share("false_alarm", "calm", _has_no_crisis_label),
    ),
    (
        Metric(
            KAPPA,
            "Quadratic weighted kappa",
            "How well a model's levels agree with the right ones: 1 is perfect, and 0 is no better "
            "than chance. A level that is far off costs more than a near one.",
            Role.HEADLINE,
            scale=KAPPA_SCALE,
            short_title="Weighted kappa",
        ),
        lambda taxonomy: QuadraticKappa() if taxonomy.ordered else None,
    ),
    (
        Metric(
            "too_low_rate",
            "Rated too low",
            "Examples that were given a lower level than the right one. Lower is better.",
            Role.HEADLINE,
            lower_is_better=True,
        ),
        _share("too_low", "examples", lambda taxonomy: taxonomy.ordered),
    ),
    *_overall(TYPES, lambda taxonomy: taxonomy.types if has_times(taxonomy) else ()),
    (
        Metric(
            "time_accuracy",
            "Time right, where the type is",
            "Where the kind of crisis was right, how often ongoing or past was too.",
        ),
        _share("time_right", "timed", has_times),
    ),
]
LABEL_METRICS = {metric.name: metric for metric, _ in _METRICS} | SCORE_METRICS


def label_metric(name: str) -> Metric:
    """Return a metric by a name such as `macro_f1`, or `recall:selfharm` for one label or type."""
    measure, _, label = name.partition(":")
    if not label:
        return LABEL_METRICS.get(name) or Metric(name, name.replace("_", " ").capitalize())
    metric = Metric(
        name, f"{measure.capitalize()} of {label}", _MEANINGS.get(measure, ""), Role.PART
    )
    if measure == "f1":
        return replace(metric, short_title=f"F1 {label.replace('_', ' ')}")
    return metric


def same_as_exact_match(taxonomy: Taxonomy, values: Mapping[str, Sequence[float]]) -> list[str]:
    """Name the metrics that only repeat exact match. `values` has each metric's, by run.

    A non-answer is no prediction, so it sets micro precision and F1 apart.
    """
    if taxonomy.multi_label or "exact_match" not in values:
        return []
    return [
        name
        for name, own in values.items()
        if name in ("jaccard", "micro_f1", "micro_precision", "micro_recall")
        and all(abs(a - b) < ROUNDING for a, b in zip(own, values["exact_match"], strict=True))
    ]


def same_as_exact_match_note(names: Sequence[str]) -> list[str]:
    titles = ", ".join(label_metric(name).title for name in names)
    return [f"With one label for each example, these equal exact match: {titles}."] if names else []


def metric_formulas(taxonomy: Taxonomy) -> dict[str, Formula]:
    # A yes/no task's F1 is left out where neither the gold nor the run has a yes.
    formulas: dict[str, Formula] = {
        f"f1:{task}": label_formulas(LABELS, task)["f1"]._replace(optional=True)
        for task in taxonomy.tasks
    }
    for metric, formula_for in _METRICS:
        if (formula := formula_for(taxonomy)) is not None:
            formulas[metric.name] = formula
    return formulas


def find_formula(taxonomy: Taxonomy, name: str) -> Formula:
    """Return the formula for a name such as `macro_f1` or `recall:selfharm`."""
    measure, colon, label = name.partition(":")
    if not colon:
        metrics = metric_formulas(taxonomy)
        if name not in metrics:
            raise unknown_choice("metric", name, metrics)
        return metrics[name]
    if measure not in LABEL_MEASURES:
        raise unknown_choice("per-label measure", measure, LABEL_MEASURES)
    levels = dict.fromkeys(taxonomy.types, TYPES) | dict.fromkeys(taxonomy.scored_labels, LABELS)
    if label in levels:
        return label_formulas(levels[label], label)[measure]
    members = [part.partition(":")[2] for part in group_parts(name)] or [label]
    for unknown in (member for member in members if member not in levels):
        raise unknown_choice("label", unknown, levels)
    recalls: dict[Column, Share | F1] = {
        (levels[one], "support", one): label_formulas(levels[one], one)[measure] for one in members
    }
    return Macro(recalls, optional=True)


class Observed(NamedTuple):
    """A run's answers beside the gold, for the examples that have a gold label."""

    taxonomy: Taxonomy
    ids: list[str]
    # Whether each of those examples got exactly the right labels.
    right: NDArray[np.bool_]
    # The observations by cluster. Without clusters, each is a group of one.
    units: list[tuple[Observation, ...]]
    outcomes: dict[str, int]

    @property
    def clustered(self) -> bool:
        return len(self.units) < len(self.ids)


def observe(
    taxonomy: Taxonomy, gold: Sequence[Gold], predictions: Sequence[Prediction]
) -> Observed:
    # The gold is sorted, so that the resamples do not depend on the order of the rows.
    gold = sorted(gold, key=attrgetter("id"))
    found, clusters = join(taxonomy, scored_gold(taxonomy, gold), predictions), clusters_of(gold)
    right = np.array(list(map(cache(attrgetter("right")), found.values())))
    # Equal units share one tuple, which keeps a run small.
    units: list[tuple[Observation, ...]] = list(map(cache(lambda one: (one,)), found.values()))
    if clusters:
        units = [tuple(found[id_] for id_ in ids) for ids in clusters]
    outcomes = count_outcomes([row.outcome for row in predictions if row.id in found])
    return Observed(taxonomy, list(found), right, units, outcomes)


def score(
    taxonomy: Taxonomy,
    gold: Sequence[Gold],
    predictions: Sequence[Prediction],
    *,
    resamples: int = 10_000,
    seed: int = 0,
) -> Scores:
    """Score the examples that have a gold label. `resamples=0` gives no intervals."""
    bootstrap = Bootstrap(resamples=resamples, seed=seed)
    return score_observed(observe(taxonomy, gold, predictions), bootstrap)


def score_observed(run: Observed, bootstrap: Bootstrap) -> Scores:
    taxonomy = run.taxonomy
    sample = Sample(run.units, _counter(taxonomy), bootstrap, clustered=run.clustered)
    # Without any answer, there is no sample for an interval to describe.
    answered = run.outcomes[Outcome.OK] > 0

    def intervals(formulas: Mapping[str, Formula]) -> dict[str, Interval]:
        found = {name: sample.interval(formula) for name, formula in formulas.items() if answered}
        return {name: ends for name, ends in found.items() if ends}

    def label_scores(level: str, label: str) -> LabelScores:
        formulas = label_formulas(level, label)
        return LabelScores(
            **{
                what: sample.total((level, what, label))
                for what in ("support", "predicted", "correct")
            },
            **{name: value_of(formula, sample.totals) for name, formula in formulas.items()},
            intervals=intervals(formulas),
        )

    formulas = metric_formulas(taxonomy)
    values = {name: value_of(formula, sample.totals) for name, formula in formulas.items()}
    types = taxonomy.types if has_times(taxonomy) else ()
    return Scores(
        n=len(run.ids),
        clusters=sample.clusters,
        outcomes=run.outcomes,
        metrics={name: value for name, value in values.items() if value is not None},
        intervals=intervals(formulas),
        fractions={
            name: (sample.total(formula.hits), sample.total(formula.total))
            for name, formula in formulas.items()
            if isinstance(formula, Share) and sample.total(formula.total)
        },
        labels={label: label_scores(LABELS, label) for label in taxonomy.scored_labels},
        types={name: label_scores(TYPES, name) for name in types},
        **bootstrap.model_dump(),
        interval_method=INTERVAL_METHOD,
    )


def compare_labels(
    first: Sequence[Observed],
    second: Sequence[Observed],
    metrics: Sequence[str] | None,
    bootstrap: Bootstrap,
) -> PairedComparison:
    """Compare two models' repeats on one gold, on `metrics` or else on all that every run has."""
    taxonomy, ids = first[0].taxonomy, first[0].ids
    formulas = metric_formulas(taxonomy)
    if metrics is not None:
        formulas = {name: formulas.get(name) or find_formula(taxonomy, name) for name in metrics}
    paired = Paired(
        [run.units for run in first],
        [run.units for run in second],
        _counter(taxonomy),
        {label_metric(name): formula for name, formula in formulas.items()},
        bootstrap,
        clustered=first[0].clustered,
    )

    def won(winner: Sequence[Observed], loser: Sequence[Observed]) -> tuple[str, ...]:
        only = np.all([*(run.right for run in winner), *(~run.right for run in loser)], axis=0)
        return tuple(compress(ids, only.tolist()))

    return PairedComparison(
        differences=paired.differences(required=metrics is not None),
        n=len(ids),
        won=won(first, second),
        lost=won(second, first),
        **bootstrap.model_dump(),
    )


@lru_cache(maxsize=8)
def _counter(taxonomy: Taxonomy) -> Callable[[tuple[Observation, ...]], Counts]:
    """Return the function that counts a unit. Runs on one taxonomy have most units in common."""
    return lru_cache(maxsize=4096)(summed(cache(partial(count_observation, taxonomy))))
