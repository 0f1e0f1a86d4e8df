"""What a kind of task supplies. Everything above this package is generic, and asks only this.

A task is a package with one `Task` record, listed in `registry.py`. Its parts are plain modules
that fit the protocols here, and the `Prompter` that builds its requests.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from crisisbench.core.chat import Message, Reply, Request
from crisisbench.core.details import Breakdown, Details, DetailsRequest
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice
from crisisbench.core.results import Result
from crisisbench.core.runs import BaseRun, Outcome
from crisisbench.core.scores import Metrics
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.protocol import Scorer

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
        """Also whether the item was shortened to fit `budget` tokens, by default its own."""

    def read(
        self, item: _Item, reply: Reply, *, repeat: int = 0, shortened: bool = False
    ) -> _Answer: ...

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        """The prompt for a dry run, with a placeholder for each person's text."""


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


@dataclass(frozen=True)
class Task(Generic[RunT]):
    # As a manifest stores it.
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
    # Without one, its runs can only be listed and shown.
    scorer: Scorer[RunT] | None = None
    # What to say when such a run is given to a command that needs scores.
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

    def metrics(self, manifest: Manifest) -> Metrics:
        """Return the metrics that apply to a run, in the order in which they are shown."""
        return self.scorer.metrics(manifest) if self.scorer else Metrics(())
