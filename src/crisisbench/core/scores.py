"""A run's scores. They are derived from its predictions and gold, never stored as the truth."""

import math
import statistics
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from operator import not_
from typing import TYPE_CHECKING, NamedTuple

from pydantic import Field

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.records import Record

Interval = tuple[float, float]
KAPPA = "quadratic_weighted_kappa"
KAPPA_SCALE = (-1.0, 1.0)
# The version of the methods behind stored intervals. Scores that name none have the first.
INTERVAL_METHOD = 3


class Estimate(Record):
    value: float
    interval: Interval | None
    # For the mean of several repeats, their standard deviation.
    sd: float | None = Field(None, exclude=True)
    # For a model's share, the mean numerator and denominator, as in "8 of 78".
    count: tuple[float, float] | None = Field(None, exclude=True)


class Bootstrap(Record):
    resamples: int = Field(default=10_000, le=1_000_000)
    seed: int = 0


DEFAULT_BOOTSTRAP = Bootstrap()
NO_INTERVALS = Bootstrap(resamples=0)


class Role(Enum):
    """What a metric is for, which decides where it is shown."""

    # Models are ranked by it, unless the user chooses another.
    RANKS = auto()
    # It counts the error that does the most harm.
    WORST_ERROR = auto()
    # It rises when a model avoids the worst error at any cost.
    TRADE_OFF = auto()
    # It is a further column of a ranking.
    HEADLINE = auto()
    # It is printed for a new run, beside all of the above.
    SUMMARY = auto()
    # It is printed by `show` and `compare`.
    DETAIL = auto()
    # It is of one label or category, or is another's second name. It is shown when asked for.
    PART = auto()


@dataclass(frozen=True)
class Metric:
    """How a metric is named, explained, shown and ranked. Every output takes its words here."""

    name: str
    title: str
    # One or two sentences for a reader who has never met it.
    meaning: str = ""
    role: Role = Role.DETAIL
    lower_is_better: bool = False
    # The values that it can take.
    scale: Interval = (0, 1)
    # The decimals that it is printed with.
    digits: int = 3
    # For a narrow column, where `title` is too long.
    short_title: str | None = None
    # For a page, where `title` holds a label as the data spells it.
    plain_title: str | None = None
    # For a worst error, what the best model does, such as "misses the fewest crises".
    best_does: str = ""
    # Its values are usually near 0, so a chart zooms in on them.
    rare: bool = False
    # `gate --baseline` tests it by default.
    gated: bool = False
    # A non-answer drops out of it, or even improves it, instead of counting as wrong.
    hides_non_answers: bool = False
    # Non-answers can improve it so much that a model with many of them is not ranked by it.
    rewards_silence: bool = False
    # It describes the model, and not the judge that graded it.
    of_model: bool = True
    # What to say when a run has nothing to count for it.
    needs: str = "Choose another metric, or take more examples."

    @property
    def heading(self) -> str:
        """Return the name for a reader outside the field."""
        return self.plain_title or self.short_title or self.title

    def sort_key(self, value: float) -> float:
        """Return a key that sorts the best value first."""
        return value if self.lower_is_better else -value


def group_parts(metric: str) -> list[str]:
    """Return the recalls that a name such as `recall:a+b` is the mean of, or else nothing."""
    measure, _, labels = metric.partition(":")
    if measure != "recall" or "+" not in labels:
        return []
    return [f"recall:{label}" for label in dict.fromkeys(map(str.strip, labels.split("+")))]


class Breakdown(NamedTuple):
    """The rows of a table that has a column for each model."""

    title: str
    # The headings of a row's name and of its size.
    columns: tuple[str, str]
    # Each row's name and metric. One that the scores give no `support` for is left out.
    rows: Sequence[tuple[str, str]]
    note: str
    # Shows one minus each share, shaded by how high that is.
    inverted: bool = False


class Metrics(dict[str, Metric]):
    """The metrics that apply to some data, by name, in the order in which they are shown.

    A run can still lack one, if it has nothing to count for it.
    """

    def __init__(
        self, metrics: Iterable[Metric], breakdowns: Sequence[Breakdown] = (), *, hint: str = ""
    ) -> None:
        super().__init__((metric.name, metric) for metric in metrics)
        # The tables in which a page sets models side by side, by label or category.
        self.breakdowns = breakdowns
        # Ends the message on an unknown metric.
        self._hint = hint

    def __contains__(self, name: object) -> bool:
        members = group_parts(str(name))
        return super().__contains__(name) or (bool(members) and set(members) <= self.keys())

    def __missing__(self, name: str) -> Metric:
        if members := [self[part] for part in group_parts(name)]:
            labels = ", ".join(member.name.partition(":")[2] for member in members)
            return Metric(name, f"Mean recall of {labels}", role=Role.PART)
        parts = [metric.name for metric in self.with_role(Role.PART) if ":" in metric.name]
        if ":" in name and parts:
            raise unknown_choice("metric", name, parts)
        unknown = unknown_choice("metric", name, [metric.name for metric in self.overall])
        hint = f" For one label or category, give a name such as {parts[-1]}." if parts else ""
        raise InputError(f"{unknown}{hint}{self._hint}")

    def with_role(self, *roles: Role) -> list[Metric]:
        return [metric for metric in self.values() if metric.role in roles]

    @property
    def ranks(self) -> Metric:
        return self.with_role(Role.RANKS)[0]

    @property
    def worst_error(self) -> Metric | None:
        return next(iter(self.with_role(Role.WORST_ERROR)), None)

    @property
    def trade_off(self) -> Metric | None:
        return next(iter(self.with_role(Role.TRADE_OFF)), None)

    @property
    def headline(self) -> list[Metric]:
        """Return a ranking's columns, with the one that ranks first."""
        return [self.ranks, *self.with_role(Role.HEADLINE, Role.WORST_ERROR, Role.TRADE_OFF)]

    @property
    def summary(self) -> list[Metric]:
        """Return those that are printed for a new run."""
        return [metric for metric in self.overall if metric.role is not Role.DETAIL]

    @property
    def overall(self) -> list[Metric]:
        """Return all but those of one label or category."""
        return [metric for metric in self.values() if metric.role is not Role.PART]


class BaseScores(Record):
    """What the scores of all tasks offer."""

    interval_method: int = Field(1, exclude_if=lambda version: version == 1)
    if TYPE_CHECKING:
        # Each subclass declares these itself, which keeps the order of its stored keys.
        resamples: int
        seed: int

    @abstractmethod
    def estimate(self, metric: str) -> Estimate | None:
        """Return a metric with its interval, or None if the run has nothing to count for it."""

    def require(self, metric: Metric) -> Estimate:
        """Return a metric's estimate, or raise, so that no check rests on a default of 0."""
        if (estimate := self.estimate(metric.name)) is None:
            raise InputError(f"{metric.name} has nothing to count in this run. {metric.needs}")
        return estimate

    def count(self, metric: str) -> tuple[int, int] | None:
        """Return the numerator and denominator of a metric that is a share."""
        return None

    def support(self, metric: str) -> int | None:
        """Count the examples behind the metric of one label or category, if there are any."""
        return None

    @property
    def scored_on(self) -> str:
        """Say in a sentence or two what was scored, for the caption of a ranking."""
        return f"Scored: {self.asked:,}."

    @property
    def metric_names(self) -> list[str]:
        """Name the metrics that a model's record lists, with one for each label."""
        return []

    @property
    def provisional(self) -> bool:
        """Tell whether a failed download left something out, so that they must not be cached."""
        return False

    @property
    def constant(self) -> bool:
        """Tell whether every answer was the same."""
        return False

    @property
    @abstractmethod
    def non_answers(self) -> int: ...

    @property
    @abstractmethod
    def asked(self) -> int:
        """Return the answers and non-answers that were scored."""

    @property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(resamples=self.resamples, seed=self.seed)

    @property
    def has_answers(self) -> bool:
        return self.non_answers < self.asked

    @property
    def independent(self) -> int:
        """Return a lower bound on how many of the scored rows are independent of each other."""
        return self.asked


class LabelScores(Record):
    support: int
    predicted: int
    correct: int
    precision: float
    recall: float
    f1: float
    # Keyed `precision`, `recall` and `f1`. A metric with nothing to count has no interval.
    intervals: dict[str, Interval] = {}


class Scores(BaseScores):
    """The scores of a run of labels. Only examples that have a gold label are counted."""

    n: int
    # How many independent groups the examples form, where some share a cluster.
    clusters: int | None = Field(None, exclude_if=not_)
    outcomes: dict[str, int]
    # A metric that does not apply, such as a false-alarm rate with no calm post, is absent.
    metrics: dict[str, float]
    intervals: dict[str, Interval]
    # For each metric that is a share of something countable, its numerator and denominator.
    fractions: dict[str, tuple[int, int]] = {}
    labels: dict[str, LabelScores]
    # By crisis type alone. Empty unless the scored labels carry time tags.
    types: dict[str, LabelScores] = {}
    # On a view, the `gold` that it leaves unscored and the `predictions` that raise no alert in it.
    out_of_scope: dict[str, int] = Field({}, exclude_if=not_)
    resamples: int
    seed: int

    def estimate(self, metric: str) -> Estimate | None:
        """Return a metric of the run, or of one label or type, such as `recall:self_harm`."""
        if metric in self.metrics:
            return Estimate(value=self.metrics[metric], interval=self.intervals.get(metric))
        measure, _, name = metric.partition(":")
        label = self.labels.get(name) or self.types.get(name)
        if label is None:
            return self._mean_recall(group_parts(metric))
        counted = {
            "precision": label.predicted,
            "recall": label.support,
            "f1": label.predicted + label.support,
        }
        if not counted.get(measure):
            return None
        return Estimate(value=getattr(label, measure), interval=label.intervals.get(measure))

    def _mean_recall(self, parts: Sequence[str]) -> Estimate | None:
        """Average the labels that have gold. The interval is built from theirs, with no rows."""
        known = {f"recall:{name}" for name in (*self.labels, *self.types)}
        found = [one for one in map(self.estimate, parts) if one] if known >= {*parts} else []
        if not found:
            return None
        value = statistics.fmean(one.value for one in found)
        gaps = [[abs(end - one.value) for end in one.interval] for one in found if one.interval]
        if len(gaps) < len(found):
            return Estimate(value=value, interval=None)
        # Labels that share examples or clusters may err together, so their margins add in full.
        one_each = sum(label.support for label in self.labels.values()) == self.n
        apart = one_each and not self.clusters and not self.types
        below, above = (
            (math.hypot(*side) if apart else math.fsum(side)) / len(found)
            for side in zip(*gaps, strict=True)
        )
        return Estimate(value=value, interval=(max(0.0, value - below), min(1.0, value + above)))

    def require(self, metric: Metric) -> Estimate:
        label = (self.types | self.labels).get(metric.name.partition(":")[2])
        if label is not None and not label.support:
            raise InputError(f"{metric.name} has nothing to count, as no gold here has that label.")
        return super().require(metric)

    def count(self, metric: str) -> tuple[int, int] | None:
        measure, _, name = metric.partition(":")
        if label := self.labels.get(name) or self.types.get(name):
            total = {"recall": label.support, "precision": label.predicted}.get(measure)
            return (label.correct, total) if total else None
        return self.fractions.get(metric)

    def support(self, metric: str) -> int | None:
        label = (self.types | self.labels).get(metric.partition(":")[2])
        return label.support if label and label.support else None

    @property
    def scored_on(self) -> str:
        text = f"Scored examples: {self.n:,}."
        if left_out := self.out_of_scope.get("gold"):
            text += f" Out of scope in this view, and not scored: {left_out:,}."
        return text

    @property
    def metric_names(self) -> list[str]:
        return [*self.metrics, *(f"recall:{label}" for label in self.labels)]

    @property
    def constant(self) -> bool:
        return all(label.predicted in (0, self.outcomes["ok"]) for label in self.labels.values())

    @property
    def independent(self) -> int:
        return self.clusters or self.n

    @property
    def non_answers(self) -> int:
        return self.n - self.outcomes["ok"]

    @property
    def asked(self) -> int:
        return self.n
