"""Every metric of labels, declared once: its name, title, direction and formula.

A metric added to `_METRICS` is scored with an interval, printed, stored, and accepted by
`compare`, `gate`, `leaderboard` and table declarations.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from crisisbench.core.errors import unknown_choice
from crisisbench.core.examples import Gold
from crisisbench.core.records import ROUNDING
from crisisbench.core.runs import Prediction, count_outcomes
from crisisbench.core.scores import (
    KAPPA,
    KAPPA_SCALE,
    Estimate,
    Interval,
    LabelScores,
    Metric,
    Role,
    Scores,
)
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.counting import (
    F1,
    LABEL_MEASURES,
    LABELS,
    TYPES,
    Column,
    Counts,
    Floats,
    Formula,
    Integers,
    Jaccard,
    Macro,
    Observation,
    QuadraticKappa,
    Share,
    Sums,
    Unit,
    count_observation,
    has_times,
    join,
    label_formulas,
    name_sums,
    require_value,
    scored_gold,
    tabulate,
    value_of,
)
from crisisbench.scoring.intervals import (
    FEW,
    clusters_of,
    effective_size,
    share_interval,
    summed,
    wilson_interval,
)
from crisisbench.scoring.resampling import bootstrap_sums, check_resampling, percentile_interval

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
# "Missed" means this alone, in every output. An example with the wrong crisis is NOT_RECOGNISED.
MISSED = Metric(
    "missed_crisis_rate",
    "Missed crises",
    "Examples that hold a crisis and got no crisis label at all, or no answer. Naming the wrong "
    "crisis is not a miss. Lower is better.",
    Role.WORST_ERROR,
    lower_is_better=True,
    best_does="misses the fewest crises",
)
# One minus a label's recall, which tables of labels show.
NOT_RECOGNISED = Metric(
    "not_recognised",
    "Not recognised",
    "Examples that did not get their own label: the model named another crisis, or missed the "
    "crisis altogether. Lower is better.",
    Role.PART,
    lower_is_better=True,
)


def _macro(level: str, labels: Sequence[str], measure: str, *, optional: bool = False) -> Macro:
    return Macro(
        {(level, "support", label): label_formulas(level, label)[measure] for label in labels},
        optional,
    )


def _overall(level: str, labels_of: Callable[[Taxonomy], Sequence[str]]) -> list[_Declared]:
    """The metrics over all labels of one level. They apply where it has any labels."""

    def declare(name: str, title: str, formula: Callable[[Sequence[str]], Formula]) -> _Declared:
        title = title if level == LABELS else f"Type {title[0].lower()}{title[1:]}"
        meaning = _MEANINGS[name] + ("" if level == LABELS else " Ongoing and past count as one.")
        return (
            Metric(level + name, title, meaning),
            lambda taxonomy: formula(labels) if (labels := labels_of(taxonomy)) else None,
        )

    def jaccard(labels: Sequence[str]) -> Jaccard:
        return Jaccard({union: (level, "overlap", union) for union in range(1, len(labels) + 1)})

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
    """`hits` and `total` are columns of `counts.count_observation`."""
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
_TOO_NARROW = (
    "Where some labels are rare, macro recall's interval is too narrow: it holds the true value "
    "about 90 to 93 times in 100, not 95."
)
LABEL_METRICS = {
    metric.name: replace(metric, interval_caveat=_TOO_NARROW)
    if metric.name.endswith("macro_recall")
    else metric
    for metric, _ in _METRICS
}


def label_metric(name: str) -> Metric:
    """By a name such as `macro_f1`, or `recall:selfharm` for one label or type."""
    measure, _, label = name.partition(":")
    from crisisbench.scoring.confidence import SCORE_METRICS

    if name in SCORE_METRICS:
        return SCORE_METRICS[name]
    if not label:
        return LABEL_METRICS.get(name) or Metric(name, name.replace("_", " ").capitalize())
    metric = Metric(
        name, f"{measure.capitalize()} of {label}", _MEANINGS.get(measure, ""), Role.PART
    )
    if measure == "f1":
        return replace(metric, short_title=f"F1 {label.replace('_', ' ')}")
    return metric


def same_as_exact_match(taxonomy: Taxonomy, values: Mapping[str, Sequence[float]]) -> list[str]:
    """The metrics that only repeat it. `values` holds each metric's, for one run or several.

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
    """A metric such as `macro_f1`, or one label's or type's metric such as `recall:selfharm`."""
    measure, colon, label = name.partition(":")
    if not colon:
        metrics = metric_formulas(taxonomy)
        if name not in metrics:
            raise unknown_choice("metric", name, metrics)
        return metrics[name]
    if measure not in LABEL_MEASURES:
        raise unknown_choice("per-label measure", measure, LABEL_MEASURES)
    levels = dict.fromkeys(taxonomy.types, TYPES) | dict.fromkeys(taxonomy.scored_labels, LABELS)
    if label not in levels:
        raise unknown_choice("label", label, levels)
    return label_formulas(levels[label], label)[measure]


def score(
    taxonomy: Taxonomy,
    gold: Sequence[Gold],
    predictions: Sequence[Prediction],
    *,
    resamples: int = 10_000,
    seed: int = 0,
) -> Scores:
    """Scores the examples that have a gold label. `resamples=0` gives no intervals."""
    observations = join(taxonomy, scored_gold(taxonomy, gold), predictions)
    sample = _resample(taxonomy, gold, observations, resamples, seed)
    formulas = metric_formulas(taxonomy)
    values = {name: value_of(formula, sample.totals) for name, formula in formulas.items()}
    types = taxonomy.types if has_times(taxonomy) else ()
    return Scores(
        n=len(observations),
        clusters=sample.clusters,
        outcomes=count_outcomes(row.outcome for row in predictions if row.id in observations),
        metrics={name: value for name, value in values.items() if value is not None},
        intervals={
            name: ends for name, formula in formulas.items() if (ends := sample.interval(formula))
        },
        fractions={
            name: (sample.total(formula.hits), sample.total(formula.total))
            for name, formula in formulas.items()
            if isinstance(formula, Share) and sample.total(formula.total)
        },
        labels={label: sample.label_scores(LABELS, label) for label in taxonomy.scored_labels},
        types={name: sample.label_scores(TYPES, name) for name in types},
        resamples=resamples,
        seed=seed,
    )


def measure(
    taxonomy: Taxonomy,
    gold: Sequence[Gold],
    predictions: Sequence[Prediction],
    metric: str,
    *,
    resamples: int = 10_000,
    seed: int = 0,
) -> Estimate:
    """One value of `score` by name: a metric, or a label's or type's, as in `recall:selfharm`."""
    formula = find_formula(taxonomy, metric)
    observations = join(taxonomy, scored_gold(taxonomy, gold), predictions)
    sample = _resample(taxonomy, gold, observations, resamples, seed)
    value = require_value(metric, formula, sample.totals)
    return Estimate(value=value, interval=sample.interval(formula))


def _resample(
    taxonomy: Taxonomy,
    gold: Sequence[Gold],
    observations: Mapping[str, Observation],
    resamples: int,
    seed: int,
) -> "Sample":
    count = partial(count_observation, taxonomy)
    if (clusters := clusters_of(gold)) is None:
        return resample(observations.values(), count, resamples, seed)
    units = (tuple(sorted(map(observations.__getitem__, ids))) for ids in clusters)
    return resample(units, summed(cache(count)), resamples, seed, clustered=True)


def resample(
    observations: Iterable[Unit],
    count: Callable[[Unit], Counts],
    resamples: int,
    seed: int,
    *,
    clustered: bool = False,
) -> "Sample":
    check_resampling(resamples, seed, least=0)
    # Sorted, so that the resamples do not depend on the order of the rows.
    patterns = sorted(Counter(observations).items())
    counts = [count(observation) for observation, _ in patterns]
    columns = list(set[Column]().union(*counts))
    table, repeats = tabulate(counts, columns), np.array([times for _, times in patterns])
    return Sample(
        totals=name_sums(columns, repeats @ table),
        resampled=name_sums(columns, bootstrap_sums(table, repeats, resamples, seed)),
        by_cluster=name_sums(columns, np.repeat(table, repeats, axis=0)) if clustered else None,
    )


class Sample(NamedTuple):
    totals: Sums
    resampled: Sums
    by_cluster: Sums | None = None

    @property
    def clusters(self) -> int | None:
        return len(next(iter(self.by_cluster.values()))) if self.by_cluster else None

    def total(self, column: Column) -> int:
        return int(self.totals[column][0])

    def label_scores(self, level: str, label: str) -> LabelScores:
        formulas = label_formulas(level, label)
        values = {name: value_of(formula, self.totals) or 0.0 for name, formula in formulas.items()}
        return LabelScores(
            support=self.total((level, "support", label)),
            predicted=self.total((level, "predicted", label)),
            correct=self.total((level, "correct", label)),
            precision=values["precision"],
            recall=values["recall"],
            f1=values["f1"],
            intervals={
                name: ends for name, formula in formulas.items() if (ends := self.interval(formula))
            },
        )

    def interval(self, formula: Formula) -> Interval | None:
        estimate = float(formula.of(self.totals)[0])
        ends = percentile_interval(formula.of(self.resampled), estimate, self.clusters)
        if ends is None:
            return None
        flat = ends[0] == ends[1] or (self.clusters or FEW) < FEW
        low, high = self._least_interval(formula, estimate, flat=flat) or ends
        return min(ends[0], low), max(ends[1], high)

    def _least_interval(self, formula: Formula, estimate: float, *, flat: bool) -> Interval | None:
        """What the interval must cover where resampling alone would understate the uncertainty."""
        units = self.by_cluster or self.totals
        examples = units["examples",]
        match formula:
            case Share():
                return self._wilson(units[formula.hits], units[formula.total])
            case F1():
                # F1 is 2J / (1 + J), where J is the plain proportion TP / (TP + FP + FN).
                correct, support, predicted = map(units.__getitem__, formula[:3])
                ends = self._wilson(correct, support + predicted - correct)
                return ends and (2 * ends[0] / (1 + ends[0]), 2 * ends[1] / (1 + ends[1]))
            case Jaccard():
                return self._wilson(formula.of(units) * examples, examples)
            case Macro():
                return self._mean_of_label_intervals(formula) if flat else None
            case QuadraticKappa():
                # It is taken to be at least as uncertain as the exact match.
                ends = self._wilson(units[LABELS, "exact"], examples)
                shift = estimate - self.total((LABELS, "exact")) / self.total(("examples",))
                return ends and (
                    max(ends[0] + shift, KAPPA_SCALE[0]),
                    min(ends[1] + shift, KAPPA_SCALE[1]),
                )

    def _wilson(self, by_unit: Floats | Integers, totals: Integers) -> Interval | None:
        hits, total = math.fsum(by_unit.tolist()), int(totals.sum())
        if self.by_cluster:
            return share_interval(hits / total, effective_size(by_unit.tolist(), totals.tolist()))
        return wilson_interval(hits, total) if min(hits, total - hits) < FEW else None

    def _mean_of_label_intervals(self, formula: Macro) -> Interval:
        ends = [
            self.interval(part) or (0.0, 0.0)
            for support, part in formula.parts_by_support.items()
            if self.total(support)
        ]
        lows, highs = zip(*ends, strict=True)
        return math.fsum(lows) / len(ends), math.fsum(highs) / len(ends)
