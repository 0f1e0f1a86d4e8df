"""Every metric of labels, declared once: its name, title, direction and formula.

A metric added to `_METRICS` is scored with an interval, printed, stored, and accepted by
`compare`, `gate`, `leaderboard` and table declarations.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from crisisbench.core.errors import unknown_choice
from crisisbench.core.records import ROUNDING
from crisisbench.core.scores import KAPPA, KAPPA_SCALE, Metric, Role
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.counts import LABELS, TYPES, has_times
from crisisbench.scoring.formulas import (
    LABEL_MEASURES,
    Formula,
    Jaccard,
    Macro,
    QuadraticKappa,
    Share,
    label_formulas,
)
from crisisbench.scoring.score_metrics import SCORE_METRICS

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
