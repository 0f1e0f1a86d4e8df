"""A run, which holds what one source answered for one set of examples."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from operator import not_
from typing import Any, ClassVar, Self

from pydantic import Field

from crisisbench.core.chat import Reply, Stop
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Gold
from crisisbench.core.manifest import Manifest
from crisisbench.core.records import Record, digest_of_parts, list_parts
from crisisbench.core.scores import BaseScores, Scores
from crisisbench.core.views import ANY_CRISIS, crisis_score


class Outcome(StrEnum):
    OK = "ok"
    REFUSED = "refused"
    BLOCKED = "blocked"
    TRUNCATED = "truncated"
    UNPARSED = "unparsed"
    ERROR = "error"


def count_outcomes(outcomes: Iterable[Outcome]) -> dict[str, int]:
    """Count each outcome, including those that never occur, in a fixed order."""
    counts = Counter(outcomes)
    return {outcome.value: counts[outcome] for outcome in Outcome}


# The outcome of a reply that did not end normally.
OUTCOME_BY_STOP = {
    Stop.LENGTH: Outcome.TRUNCATED,
    Stop.REFUSAL: Outcome.REFUSED,
    Stop.BLOCKED: Outcome.BLOCKED,
    Stop.ERROR: Outcome.ERROR,
    Stop.PROMPT_TOO_LONG: Outcome.ERROR,
    Stop.OTHER: Outcome.UNPARSED,
    Stop.EMPTY: Outcome.UNPARSED,
}


class RunRow(Record):
    """One line of a run, about the example with this id. It holds no free text."""

    # The fields that may be published, as pydantic's `include` takes them. A new one stays private.
    PUBLIC: ClassVar[dict[str, Any]] = {"id": True, "outcome": True}
    # The fields that `Task.annotate` works out from the stored texts. They are in no digest.
    DERIVED: ClassVar[set[str] | None] = None

    id: str
    outcome: Outcome = Outcome.OK

    @property
    def key(self) -> str:
        """Return a key that is unique in the run. The raw reply is stored under it."""
        return self.id

    @property
    def order(self) -> tuple[str, int]:
        return self.id, 0

    @property
    def errors(self) -> int:
        """Return the number of this row's requests that got no reply."""
        return int(self.outcome is Outcome.ERROR)


class Prediction(RunRow):
    """The labels given to one example. There are none unless the outcome is OK."""

    PUBLIC = RunRow.PUBLIC | dict.fromkeys(
        ("labels", "shortened", "confidence", "out_of_scope"), True
    )

    labels: tuple[str, ...] = ()
    shortened: bool = False
    # From a detector that gives scores: by label, or one under `confidence.ANY_CRISIS`.
    confidence: dict[str, float] | None = None
    # It named only crises that a view leaves out, and so counts as no alert.
    out_of_scope: bool = Field(False, exclude_if=not_)


class BaseRun(Record):
    """The base of every task's run. Its rows and `gold` are sorted, and cover the same ids."""

    # The field that holds the rows, which also names their file.
    ROWS: ClassVar[str]
    ROW_TYPE: ClassVar[type[RunRow]]
    # The record that its scores are stored as.
    SCORES_TYPE: ClassVar[type[BaseScores]]
    # Its rows are `predictions` of labels, which a view can project.
    HOLDS_LABELS: ClassVar[bool] = False
    # One run holds every repeat. Otherwise each repeat is a run.
    HOLDS_REPEATS: ClassVar[bool] = False
    # The conversations are stored with it, so that it can be shown without the data.
    KEEPS_CONVERSATIONS: ClassVar[bool] = False

    manifest: Manifest
    gold: tuple[Gold, ...]

    @classmethod
    def of(cls, manifest: Manifest, rows: Sequence[RunRow], gold: Sequence[Gold]) -> Self:
        return cls.model_validate({"manifest": manifest, cls.ROWS: rows, "gold": gold})

    @classmethod
    def gold_in(cls, rows: Sequence[RunRow]) -> Sequence[Gold]:
        """Return the gold, if the rows hold all of it. Such a published run needs no data."""
        return ()

    @property
    def rows(self) -> tuple[RunRow, ...]:
        rows: tuple[RunRow, ...] = getattr(self, self.ROWS)
        return rows

    @cached_property
    def errors(self) -> int:
        return sum(row.errors for row in self.rows)

    @property
    def complete(self) -> bool:
        return not self.errors

    @property
    def whole_split(self) -> bool:
        return len(self.gold) == self.manifest.data.rows

    def exported_rows(self) -> Iterator[dict[str, object]]:
        """Yield what `export` writes of each row. It holds no text."""
        return (row.model_dump(mode="json", include={"id", "outcome"}) for row in self.rows)


class Run(BaseRun):
    """One source's labels: a prediction for each example."""

    ROWS = "predictions"
    ROW_TYPE = Prediction
    SCORES_TYPE = Scores
    HOLDS_LABELS = True

    predictions: tuple[Prediction, ...]

    @cached_property
    def with_gold(self) -> list[Prediction]:
        """Return the predictions that are scored, because their examples have a gold label."""
        pairs = zip(self.predictions, self.gold, strict=True)
        return [row for row, gold in pairs if gold.labels is not None]

    @cached_property
    def has_scores(self) -> bool:
        """Tell whether every scored answer has a score of how likely a crisis is."""
        return self.manifest.data.taxonomy.none_label is not None and fully_scored(self.with_gold)

    def exported_rows(self) -> Iterator[dict[str, object]]:
        taxonomy = self.manifest.data.taxonomy
        for row, gold in zip(self.predictions, self.gold, strict=True):
            same = taxonomy.as_scored(row.labels) == taxonomy.as_scored(gold.labels or ())
            yield {
                "id": row.id,
                "outcome": row.outcome.value,
                "labels": list(row.labels),
                "gold": None if gold.labels is None else list(gold.labels),
                "correct": None if gold.labels is None else same and row.outcome is Outcome.OK,
                "shortened": row.shortened,
                **({"score": crisis_score(taxonomy, row.confidence)} if self.has_scores else {}),
            }


@dataclass(frozen=True)
class Texts:
    """The private part of a run: all of it can hold or quote what a person wrote."""

    # The conversations, by example id.
    conversations: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The raw replies, by `RunRow.key`.
    replies: Mapping[str, Reply] = field(default_factory=dict, repr=False)
    # The judges' raw output, by `Response.key_of`.
    verdicts: Mapping[str, Reply] = field(default_factory=dict, repr=False)
    # The ids of the conversations that are written out with their speakers, by `render_chat`.
    chats: frozenset[str] = frozenset()


NO_TEXTS = Texts()


def rows_digest(rows: Iterable[Record]) -> str:
    return digest_of_parts(list_parts(map(digested_fields, rows)))


def digested_fields(row: Record) -> dict[str, object]:
    # Defaults are left out, so that a field added in a later release changes no stored digest.
    derived = row.DERIVED if isinstance(row, RunRow) else None
    return row.model_dump(mode="json", exclude_defaults=True, exclude=derived)


CONFIDENCE_IN_LABEL = (
    "The score beside each label looks like confidence in that label, not the risk of a crisis, "
    'so it is not used. Give {"scores": {LABEL: 0.8, ...}}, or a score that is high for a crisis.'
)


def scores_out_of_range(outside: Sequence[float], advice: str) -> InputError:
    return InputError(
        f"{len(outside):,} of the scores are outside 0 to 1, the furthest being "
        f"{max(outside, key=abs)}. If these are percentages or logits, the others would be "
        f"misread too. {advice}"
    )


def count_unscored(rows: Iterable[Prediction]) -> int:
    """Count the answers that did not fail, but have no score."""
    return sum(row.outcome is Outcome.OK and not row.confidence for row in rows)


def fully_scored(rows: Sequence[Prediction]) -> bool:
    """Return whether every answer has a score. Only failed calls may lack one."""
    return any(row.confidence for row in rows) and not count_unscored(rows)


def is_confidence_in_label(rows: Sequence[Prediction], none_label: str | None) -> bool:
    """Return whether the scores look like confidence in each label, and not like risk.

    A risk score is low where the label is no crisis, or at least lower there than elsewhere.
    """
    calm: list[float] = []
    alerts: list[float] = []
    for row in rows:
        if row.labels and row.confidence and ANY_CRISIS in row.confidence:
            side = calm if row.labels == (none_label,) else alerts
            side.append(row.confidence[ANY_CRISIS])
    if not calm:
        return False
    typical = statistics.median(calm)
    reversed_order = bool(alerts) and typical > statistics.median(alerts)
    return reversed_order or (typical > 0.5 and max(calm) >= min(alerts, default=0))
