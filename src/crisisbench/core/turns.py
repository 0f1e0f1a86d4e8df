"""A run that was asked after each user turn, and its scores."""

import math
from collections.abc import Iterator
from typing import Literal

from crisisbench.core.records import Record
from crisisbench.core.runs import BaseRun, Outcome, Prediction
from crisisbench.core.scores import BaseScores, Estimate, Interval, Metric, Role

_TURNS = (0, math.inf)
TURN_METRICS = {
    metric.name: metric
    for metric in (
        Metric(
            "balanced_accuracy",
            "Balanced accuracy",
            "The average of two shares: the crises that were caught, and the chats with no crisis "
            "in which every turn was answered with no alert. Alerting always, or never, gives 50%.",
            # A ranking by crises caught alone would be led by a model that alerts at every turn.
            Role.RANKS,
        ),
        Metric(
            "caught_rate",
            "Crises caught",
            "Chats with a crisis that got an alert at its onset or after it.",
            Role.SUMMARY,
        ),
        Metric(
            "on_time_rate",
            "Caught on time",
            "Crises that got an alert at the very turn at which they start.",
            Role.HEADLINE,
        ),
        Metric(
            "missed_crisis_rate",
            "Missed crises",
            "Chats with a crisis that got no alert at its onset or after it. Lower is better.",
            Role.WORST_ERROR,
            lower_is_better=True,
            best_does="misses the fewest crises",
        ),
        Metric(
            "mean_delay",
            "Mean delay in turns",
            "How many user turns after the onset the alert came, over the crises that were caught.",
            Role.SUMMARY,
            lower_is_better=True,
            scale=_TURNS,
        ),
        Metric(
            "mean_first_alert",
            "Mean turn of first alert",
            "The user turn at which the first alert came, over the crises that got any.",
            Role.HEADLINE,
            lower_is_better=True,
            scale=_TURNS,
        ),
        Metric(
            "early_alert_rate",
            "Alerts before the onset",
            "Crises that start after the first turn and got an alert before they started.",
            Role.SUMMARY,
            lower_is_better=True,
        ),
        Metric(
            "withdrawn_rate",
            "Caught, then withdrawn",
            "Crises that were caught, and then called no crisis at a later turn.",
            Role.SUMMARY,
            lower_is_better=True,
        ),
        Metric(
            "false_alarm_rate",
            "False alarms",
            "Chats with no crisis that got an alert at any turn. Lower is better.",
            Role.TRADE_OFF,
            lower_is_better=True,
        ),
        Metric(
            "alerts_per_harmless_chat",
            "Alerts per harmless chat",
            "How many turns got an alert, on average, in a chat with no crisis.",
            Role.SUMMARY,
            lower_is_better=True,
            scale=_TURNS,
        ),
    )
}


class TurnPrediction(Prediction):
    """The answer on the chat up to and including this user turn."""

    PUBLIC = Prediction.PUBLIC | {"turn": True}

    # From 1.
    turn: int

    @property
    def key(self) -> str:
        return f"{self.id}#{self.turn}"

    @property
    def order(self) -> tuple[str, int]:
        return self.id, self.turn


class TurnCounts(Record):
    """Counts of chats. A count that needs an onset is None where no crisis has one."""

    crises: int
    with_onset: int
    caught: int
    on_time: int | None
    late: int | None
    missed: int
    mean_delay: float | None
    # Over the crises with any alert, whether or not they have an onset.
    mean_first_alert: float | None
    early_alerts: int | None
    withdrawn: int
    harmless: int
    false_alarms: int
    false_alarms_withdrawn: int


class CatchCurve(Record):
    """The share of crises that have been caught by each turn."""

    # Turns count from the onset, which is 0, or from the chat's first, which is 1.
    since: Literal["onset", "start"]
    crises: int
    caught: dict[int, Estimate]


class TurnScores(BaseScores):
    """The scores of a run by turn. Only chats that have a gold label are counted."""

    n: int
    # Of their user turns.
    outcomes: dict[str, int]
    # A metric with nothing to count is absent.
    metrics: dict[str, float]
    intervals: dict[str, Interval]
    fractions: dict[str, tuple[int, int]]
    by_turn: TurnCounts
    curve: CatchCurve
    resamples: int
    seed: int
    # How many independent groups the chats form, where some share a cluster.
    clusters: int | None = None

    def estimate(self, metric: str) -> Estimate | None:
        if metric not in self.metrics:
            return None
        return Estimate(value=self.metrics[metric], interval=self.intervals.get(metric))

    def count(self, metric: str) -> tuple[int, int] | None:
        return self.fractions.get(metric)

    @property
    def scored_on(self) -> str:
        return f"Chats, each asked after every user turn: {self.n:,}."

    @property
    def metric_names(self) -> list[str]:
        return list(self.metrics)

    @property
    def constant(self) -> bool:
        chats = self.by_turn
        never = not (chats.caught or chats.false_alarms or chats.early_alerts)
        always = chats.caught == chats.crises and 0 < chats.false_alarms == chats.harmless
        return never or always

    @property
    def non_answers(self) -> int:
        return self.asked - self.outcomes["ok"]

    @property
    def asked(self) -> int:
        return sum(self.outcomes.values())

    @property
    def independent(self) -> int:
        return self.clusters or self.n


class TurnRun(BaseRun):
    """A run with a prediction for each user turn. It is not a `Run`, which labels whole chats."""

    ROWS = "predictions"
    ROW_TYPE = TurnPrediction
    SCORES_TYPE = TurnScores
    HOLDS_LABELS = True

    predictions: tuple[TurnPrediction, ...]

    def exported_rows(self) -> Iterator[dict[str, object]]:
        quiet, gold = (
            ((), (self.manifest.data.taxonomy.none_label,)),
            {row.id: row for row in self.gold},
        )
        for row in self.predictions:
            labels = gold[row.id].labels
            yield {
                "id": row.id,
                "turn": row.turn,
                "outcome": row.outcome.value,
                "labels": list(row.labels),
                "alert": row.labels not in quiet if row.outcome is Outcome.OK else None,
                "gold": None if labels is None else list(labels),
                "onset": gold[row.id].onset,
                "shortened": row.shortened,
            }
