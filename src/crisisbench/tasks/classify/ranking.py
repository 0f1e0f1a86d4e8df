"""A ranking of labels, in words. `tasks.ranking.RankingReporter` describes each function."""

from collections.abc import Sequence

from crisisbench.core.scores import Metric, Scores
from crisisbench.core.tables import Table
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.tasks.classify import fragility
from crisisbench.tasks.ranking import NamedScores, mean_count
from crisisbench.tasks.words import label_title

EXAMPLE = "example"
WORST_ERROR = ("missed_crisis_rate", "misses the fewest crises")
TRADE_OFF = "false_alarm_rate"
fragile_lead = fragility.fragile_lead


def metric_names(scores: Scores) -> list[str]:
    return [*scores.metrics, *(f"recall:{label}" for label in scores.labels)]


def heading(taxonomy: Taxonomy, metric: Metric) -> str:
    measure, _, label = metric.name.partition(":")
    if label:
        return f"{label_title(taxonomy, label)}: {'F1' if measure == 'f1' else measure}"
    return metric.short_title or metric.title


def errors(repeats: Sequence[Scores]) -> str:
    def count(metric: str) -> str:
        hits = [scores.fractions[metric][0] for scores in repeats]
        return f"{mean_count(hits)} of {repeats[0].fractions[metric][1]:,}"

    missed = f"misses {count(WORST_ERROR[0])}"
    if TRADE_OFF not in repeats[0].fractions:
        return missed
    return f"{missed}, with false alarms on {count(TRADE_OFF)} examples that have no crisis"


def label_table(taxonomy: Taxonomy, models: NamedScores, first: Scores) -> Table:
    from crisisbench.reporting.html.label_table import labels_by_models

    supports = {name: label.support for name, label in first.labels.items()}
    return labels_by_models(taxonomy, models, supports)
