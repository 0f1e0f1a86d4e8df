"""What a ranking says about a task's models. It reads aggregate scores alone, so needs no data."""

from collections.abc import Sequence
from typing import Any, Protocol

from crisisbench.core.records import ROUNDING, Record
from crisisbench.core.scores import BaseScores, Metric, ModelScores
from crisisbench.core.tables import Table
from crisisbench.core.taxonomy import Taxonomy

# A lead that this many changed examples can undo is called out.
FEW_EXAMPLES = 2

NamedScores = Sequence[tuple[str, BaseScores | ModelScores]]


class FragileLead(Record):
    """The first model would not lead the second if this many examples changed in each repeat."""

    examples: int
    # Those examples' gold labels, each with how many examples have it.
    labels: dict[str, int]


class RankingReporter(Protocol):
    """A task's `ranking` module. `repeats` are the scores of one model's runs."""

    @property
    def EXAMPLE(self) -> str:
        """The noun for one of what is scored."""

    @property
    def WORST_ERROR(self) -> tuple[str, str]:
        """Its metric, and the words for having the least of it."""

    @property
    def TRADE_OFF(self) -> str | None:
        """The metric that rises when a model avoids the worst error at any cost."""

    def metric_names(self, scores: Any) -> Sequence[str]:
        """Those that a ranking holds for each model, the label table's included."""

    def heading(self, taxonomy: Taxonomy, metric: Metric) -> str:
        """The metric's name for a reader outside the field."""

    def errors(self, repeats: Sequence[Any]) -> str:
        """A model's worst errors and their cost, as counts. It follows the model's name."""

    def fragile_lead(
        self,
        taxonomy: Taxonomy,
        first: Sequence[Any],
        second: Sequence[Any],
        metric: Metric,
        lead: float,
    ) -> FragileLead | None: ...

    def label_table(self, taxonomy: Taxonomy, models: NamedScores, first: Any) -> Table:
        """Labels by models, for a page. `first` are any one run's scores."""


def mean_count(counts: Sequence[float]) -> str:
    return f"{sum(counts) / len(counts):,.1f}".removesuffix(".0")


def examples_to_undo(lead: float, step: float) -> int | None:
    """How many changed examples undo a lead, if each is worth `step`. None for more than a few."""
    return next((n for n in range(1, FEW_EXAMPLES + 1) if lead <= n * step + ROUNDING), None)
