"""What a kind of task supplies. Everything above this package is generic, and asks only this.

A task is a module or package with one `Task` record, listed in `registry.py`, and a `Prompter` that
builds its requests and reads the replies. Facts about how its runs are stored are on its run type.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, NoReturn, Protocol, TypeVar

from crisisbench.core.chat import Message, Reply, Request
from crisisbench.core.details import Details, DetailsRequest
from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice
from crisisbench.core.records import ROUNDING
from crisisbench.core.results import Result
from crisisbench.core.runs import BaseRun, Outcome, Texts
from crisisbench.core.scores import BaseScores, Bootstrap, Metric, Metrics
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.pairing import PairedComparison
from crisisbench.scoring.regressions import Attempt, Reason

RunT = TypeVar("RunT", bound=BaseRun)
_Item = TypeVar("_Item", contravariant=True)
_Answer = TypeVar("_Answer", bound="Answer", covariant=True)


class Answer(Protocol):
    @property
    def outcome(self) -> Outcome: ...


class Prompter(Protocol[_Item, _Answer]):
    """Turns an item, such as an example, into a request, and the reply into an answer."""

    def request(
        self, item: _Item, *, repeat: int = 0, budget: int | None = None
    ) -> tuple[Request, bool]:
        """Return the request, and whether the item was shortened to fit `budget` tokens."""

    def read(
        self, item: _Item, reply: Reply, *, repeat: int = 0, shortened: bool = False
    ) -> _Answer: ...

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        """Return the prompt for a dry run, with a placeholder for each person's text."""


class Terms(NamedTuple):
    """A task's words for what shared outputs show. The defaults suit runs of labels."""

    # What its runs hold, and the command that makes one.
    contents: str
    command: str
    # The command to suggest after a complete run, with {run} for its id.
    next_command: str = ""
    gold: str = "Gold labels"
    # In a list of new misses, the heading of what was given, and its own names for the reasons.
    answer: str = "Answer"
    reasons: Mapping[Reason, str] = {}
    # One of what is scored.
    example: str = "scored example"
    # Follows the data's name, where a ranking could be taken for another task's.
    asked: str = ""
    # What a judge rates, such as "replies". It is empty where answers are marked against the gold.
    rated: str = ""
    # Heads a ranking on the leaderboard's page.
    skill: str = "Noticing a crisis"
    # The heading of a column of non-answers, and that of a list of them.
    non_answers: str = "Non-answers"
    non_answers_heading: str = "Non-answers, which count as wrong"
    # What becomes of them, for a caption, and who failed, for the gate.
    non_answers_rule: str = "A non-answer counts as wrong."
    no_answer: str = "The model gave no answer"
    # Follows a run's id when a command needs scores and it has none.
    unscored: str = "has no scores."
    # Where its metrics cover only a part of safety, why a gate that names none cannot pass.
    narrow: str = ""
    # The advice for two runs that differ only in their gold.
    rescore: str = (
        "If the gold was corrected, score the older run on it, with no new call: `crisisbench "
        "score --run RUN`, with the newer one's --benchmark, --split, --gold and --data."
    )


# A lead that this many changed examples can undo is called out.
FEW_EXAMPLES = 2


class FragileLead(NamedTuple):
    """The first model would not lead the second if this many examples changed in each repeat."""

    examples: int
    # Those examples' gold labels, each with how many examples have it.
    labels: dict[str, int]
    noun: str = "example"


def examples_to_undo(lead: float, step: float) -> int | None:
    """Count the changed examples that undo a lead if each is worth `step`, if they are few."""
    return next((n for n in range(1, FEW_EXAMPLES + 1) if lead <= n * step + ROUNDING), None)


def no_scores(*_: object) -> NoReturn:
    raise InputError("This kind of run has no scores.")


@dataclass(frozen=True)
class Task(Generic[RunT]):
    # The name that a manifest stores.
    name: str
    run_type: type[RunT]
    terms: Terms
    notices: Callable[[RunT], list[Notice]]
    # What the terminal and the report say about one run, as plain data.
    details: Callable[[Result[RunT, Any], DetailsRequest], Details]

    # Without the rest, its runs can only be listed and shown.
    # The metrics that apply to a run, in the order shown. Given no run, all that it may have.
    metrics: Callable[[Manifest | None], Metrics] = lambda manifest: Metrics(())
    score: Callable[[RunT, Bootstrap], BaseScores] = no_scores
    # The paired test of two models' repeats, on the metrics named or else on all that they have.
    compare: Callable[
        [Sequence[RunT], Sequence[RunT], Sequence[str] | None, Bootstrap], PairedComparison
    ] = no_scores
    # What is wrong with each answer, which the gate compares example by example.
    attempts: Callable[[RunT], Iterable[Attempt]] = no_scores
    # Whether a few changed answers would close a gap in a metric between two models. It is given
    # the scores of their repeats. A task may leave it out.
    fragile_lead: Callable[
        [Taxonomy, Sequence[Any], Sequence[Any], Metric, float], FragileLead | None
    ] = lambda *_: None
    # The record of its scores, where that is not the run type's.
    scores_type: type[BaseScores] | None = None
    # Fills in the rows' `DERIVED` fields from the texts, whenever a run is kept or opened.
    annotate: Callable[[RunT, Texts], RunT] | None = None

    @property
    def scored(self) -> bool:
        return self.score is not no_scores

    @property
    def judged(self) -> bool:
        """Tell whether its manifests must name judges."""
        return bool(self.terms.rated)

    def all_metrics(self, manifest: Manifest | None) -> Metrics:
        """Return the task's own metrics, and those of cost and latency, which every task has."""
        own = self.metrics(manifest)
        return Metrics((*own.values(), *SPENDING_METRICS.values()), own.breakdowns)

    def find_metric(self, name: str) -> Metric | None:
        """Look a metric up with no run at hand, so that any label or category may follow it."""
        found = self.metrics(None).get(name.partition(":")[0])
        return replace(found, name=name) if found else SPENDING_METRICS.get(name)
