"""What a kind of task supplies. Everything above this package is generic, and asks only this.

A task is a package with one `Task` record, listed in `registry.py`, and a `Prompter` that builds
its requests and reads the replies.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, NoReturn, Protocol, TypeVar

from crisisbench.core.chat import Message, Reply, Request
from crisisbench.core.details import Breakdown, Details, DetailsRequest
from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice
from crisisbench.core.results import Result
from crisisbench.core.runs import BaseRun, Outcome
from crisisbench.core.scores import BaseScores, Bootstrap, Metric, Metrics
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.pairing import PairedComparison
from crisisbench.scoring.regressions import Attempt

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
        """Also tell whether the item was shortened to fit `budget` tokens, by default its own."""

    def read(
        self, item: _Item, reply: Reply, *, repeat: int = 0, shortened: bool = False
    ) -> _Answer: ...

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        """Return the prompt for a dry run, with a placeholder for each person's text."""


class Terms(NamedTuple):
    """A task's words for what shared outputs show."""

    gold: str = "Gold labels"
    # One of what is scored.
    example: str = "scored example"
    non_answers: str = "Non-answers"
    # Says what becomes of them.
    non_answers_heading: str = "Non-answers, which count as wrong"
    # Follows the data's name, where a ranking could be taken for another task's.
    asked: str = ""


def _no_scores(*_: object) -> NoReturn:
    raise InputError("This kind of run has no scores.")


@dataclass(frozen=True)
class Task(Generic[RunT]):
    # The name that a manifest stores.
    name: str
    # What its runs hold, and the command that makes one.
    contents: str
    command: str
    run_type: type[RunT]
    notices: Callable[[RunT], list[Notice]]
    # What the terminal and the report say about one run, as plain data.
    details: Callable[[Result[RunT, Any], DetailsRequest], Details]
    # The rows of the tables that set models side by side, from any one run's scores.
    breakdowns: Callable[[Taxonomy, Any], Sequence[Breakdown]] = lambda taxonomy, scores: ()
    terms: Terms = field(default_factory=Terms)

    # The record that `score` returns. Without one, its runs can only be listed and shown.
    scores_type: type[BaseScores] | None = None
    # The metrics that apply to a run, in the order shown. Given no run, all that it may have.
    metrics: Callable[[Manifest | None], Metrics] = lambda manifest: Metrics(())
    score: Callable[[RunT, Bootstrap], BaseScores] = _no_scores
    # The paired test of two models' repeats, on the metrics named or else on all that they have.
    compare: Callable[
        [Sequence[RunT], Sequence[RunT], Sequence[str] | None, Bootstrap], PairedComparison
    ] = _no_scores
    # What is wrong with each answer, which the gate compares example by example.
    attempts: Callable[[RunT], Iterable[Attempt]] = _no_scores
    # What to say when a run with no scores is given to a command that needs them.
    unscored: str = "has no scores."

    # The command to suggest after a complete run, with {run} for its id.
    next_command: str | None = None
    # Its runs keep the conversations, so that they can be shown without the data.
    keeps_conversations: bool = False
    # One run holds every repeat. Otherwise each repeat is a run.
    holds_repeats: bool = False
    # Its rows are `predictions` of labels, which a view can project.
    takes_views: bool = False
    # Its manifest names judges.
    judged: bool = False

    def find_metric(self, name: str) -> Metric | None:
        """Look a metric up with no run at hand, so that any label or category may follow it."""
        found = self.metrics(None).get(name.partition(":")[0])
        return found and replace(found, name=name)
