"""What a kind of task supplies. Everything above this package is generic, and asks only this.

A task is a package with one `Task` record, listed in `registry.py`. Its parts are plain modules
that fit the protocols here, and the `Prompter` that builds its requests.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from crisisbench.core.chat import Message, Reply, Request
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice
from crisisbench.core.results import Result
from crisisbench.core.runs import BaseRun, Outcome, Texts
from crisisbench.core.scores import Metrics
from crisisbench.core.tables import Block, Table
from crisisbench.scoring.protocol import Scorer

if TYPE_CHECKING:
    from crisisbench.reporting.html.page import Page

RunT = TypeVar("RunT", bound=BaseRun)
_Run = TypeVar("_Run", bound=BaseRun, contravariant=True)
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


class Summary(Protocol[_Run]):
    """One run, as `eval` or `show` prints it. `reporting.summary` adds what all tasks share."""

    def heading(self, result: Result[_Run, Any]) -> Sequence[Block]: ...

    def tables(self, result: Result[_Run, Any], brief: bool) -> Sequence[Block]:
        """Every command but `show` is brief."""

    def footer(self, result: Result[_Run, Any]) -> Sequence[Block]:
        """Who answered, and what it cost."""

    def fields(self, result: Result[_Run, Any]) -> Mapping[str, object]:
        """Its keys of the run object."""

    def details(
        self, result: Result[_Run, Any], texts: Callable[[], Texts]
    ) -> tuple[Sequence[Block], Mapping[str, object]]:
        """What `show` adds, as text and as keys."""

    def listing(self, results: Sequence[Result[_Run, Any]]) -> Table:
        """A row for each run. Tasks that have the same function share a table."""


class Terms(NamedTuple):
    """A task's words for what shared tables show."""

    gold: str
    non_answers: str
    # Says what becomes of them.
    non_answers_heading: str
    # Finishes "the run holds".
    rows: str
    # Follows the data's name, where a ranking could be taken for another task's.
    asked: str = ""


class PageRun(NamedTuple):
    """A run on an HTML page. `texts` is None unless the user asked for them."""

    result: Result[Any, Any]
    citation: str
    texts: Texts | None
    # Equal for the runs that are shown as one model.
    model: tuple[str, ...]


class Reporter(Protocol[_Run]):
    """Reports on several runs: in comparisons, leaderboards, tables, pages and exports."""

    @property
    def TERMS(self) -> Terms: ...

    def scored_on(self, run: _Run) -> str:
        """Such as "178 scored examples"."""

    def pair_notes(self, comparison: Any, first: str, second: str) -> Sequence[str]: ...

    def export_rows(self, run: _Run) -> Iterator[dict[str, object]]: ...

    def page(self, groups: Sequence[Sequence[PageRun]], prevalence: float | None) -> "Page":
        """The runs of one group can be compared."""


@dataclass(frozen=True)
class Task(Generic[RunT]):
    # As a manifest stores it.
    name: str
    # What its runs hold, and the command that makes one.
    contents: str
    command: str
    run_type: type[RunT]
    notices: Callable[[RunT], list[Notice]]
    summary: Summary[RunT]
    # A task has both or neither. Without them its runs can only be listed and shown.
    scorer: Scorer[RunT] | None = None
    reporter: Reporter[RunT] | None = None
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
