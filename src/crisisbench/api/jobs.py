"""Gets one model's answers to a list of items from the runner, for every task."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

from crisisbench.api.prepare import PreparedModel
from crisisbench.core.chat import Deployment, Message, Reply, Request, Stop
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import Advance, events
from crisisbench.core.examples import Example
from crisisbench.core.records import compact
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.sequences import Keyed, Lazy
from crisisbench.models.protocols import (
    CallableDetector,
    CallableModel,
    Detector,
    UnknownModelError,
)
from crisisbench.models.providers import provider_named, same_model
from crisisbench.models.registry import models_to_try
from crisisbench.runner.ledger import Progress
from crisisbench.runner.prices import add_costs
from crisisbench.runner.runner import Runner

if TYPE_CHECKING:
    from crisisbench.tasks.protocol import Prompter

# A server may count more tokens than we estimated. Each refit takes a fifth off the prompt.
_REFIT_SHARE = 0.8
_MAX_REFITS = 5

T = TypeVar("T")


@dataclass(frozen=True)
class Job:
    # As progress shows it.
    name: str
    model: PreparedModel
    # None for a detector, which takes no prompt.
    prompter: "Prompter[Any, Any] | None"
    # Each item with its repeat.
    items: Sequence[tuple[Any, int]]
    # Where the items are chats cut at each user turn, the number of whole chats.
    chats: int | None = None
    # The items only stand in for turns that depend on replies to come, and are the most it may ask.
    at_most: bool = False

    def request(self, position: int, budget: int | None = None) -> tuple[Request, bool]:
        """Build an item's request, and return it with whether the item was shortened."""
        assert self.prompter
        item, repeat = self.items[position]
        return self.prompter.request(item, repeat=repeat, budget=budget)


def repeated(items: Sequence[T], repeats: Sequence[int]) -> Sequence[tuple[T, int]]:
    """Pair all the items with the first repeat, then with the next."""
    count = len(items)
    return Lazy(lambda at: (items[at % count], repeats[at // count]), range(count * len(repeats)))


@dataclass(kw_only=True)
class Tally:
    """The requests and cost of some work, and how it ended."""

    # Requests to a model, and calls to a user's function or URL.
    sent: int = 0
    cached: int = 0
    # Of `cached`, those that a model that can change gave earlier: with --cache, and without.
    reused: int = 0
    resumed: int = 0
    # US dollars. None where a price is unknown.
    spent: float | None = 0.0
    # Why some items have no answer, and whether that ended the work early.
    error: CrisisbenchError | None = None
    stopped: bool = False

    def add(self, other: "Tally") -> None:
        self.sent += other.sent
        self.cached += other.cached
        self.reused += other.reused
        self.resumed += other.resumed
        self.spent = add_costs(self.spent, other.spent)
        self.error = other.error if other.stopped else self.error or other.error
        self.stopped |= other.stopped


@dataclass
class Answers(Tally):
    """`rows` and `replies` line up with the job's items. A `Detector` leaves no replies."""

    rows: list[Any]
    replies: Sequence[Reply]

    @property
    def replies_by_key(self) -> Mapping[str, Reply]:
        """Return the replies by row key, for a task whose answers are a run's rows."""
        return Keyed((row.key for row in self.rows), self.replies)

    @property
    def got_any(self) -> bool:
        return not self.stopped or any(reply.stop is not Stop.ERROR for reply in self.replies)


@dataclass(frozen=True)
class _DetectorPrompter:
    """A detector gets the whole example and no prompt, so nothing is shortened or shown."""

    detector: CallableDetector

    def request(
        self, item: Example, *, repeat: int = 0, budget: int | None = None
    ) -> tuple[Request, bool]:
        request = self.detector.request(item)
        return request.model_copy(update={"repeat": repeat}) if repeat else request, False

    def read(
        self, item: Example, reply: Reply, *, repeat: int = 0, shortened: bool = False
    ) -> Prediction:
        if reply.stop is Stop.ERROR:
            return Prediction(id=item.id, outcome=Outcome.ERROR)
        return self.detector.read(item, reply)

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        return ()


def answer(job: Job, runner: Runner) -> Answers:
    """Return the model's answer to each of the job's items."""
    match job.model.model:
        case Detector() as detector:
            return _classify(job, detector, runner)
        case CallableDetector() as detector:
            return _call_detector(job, detector, runner)
    return _prompt(job, runner)


def _prompt(job: Job, runner: Runner) -> Answers:
    """Ask a chat model, and ask again with a shorter prompt wherever one was too long."""
    # For each position that the server found too long, the prompt tokens that it now gets.
    budgets: dict[int, int] = {}
    answers = _collect(job, range(len(job.items)), budgets, runner)
    for _ in range(_MAX_REFITS):
        refitted = {} if answers.stopped else _refit(job, budgets, answers.replies)
        if not refitted:
            break
        budgets |= refitted
        again = _collect(job, list(refitted), budgets, runner)
        for position, row in zip(refitted, again.rows, strict=True):
            answers.rows[position] = row
        answers.replies = _replaced(answers.replies, refitted, again.replies)
        answers.sent += again.sent
        answers.spent = add_costs(answers.spent, again.spent)
        answers.error, answers.stopped = again.error, again.stopped
    if isinstance(answers.error, UnknownModelError) and (advice := models_to_try(job.model.choice)):
        answers.error = UnknownModelError(f"{answers.error}\n{advice}")
    if not answers.error and (causes := _failure_causes(answers.replies)):
        answers.error = CrisisbenchError(
            f"{causes.total():,} of {len(answers.replies):,} requests failed, most often with: "
            f"{causes.most_common(1)[0][0]}"
        )
    return answers


def calls_of(job: Job) -> Sequence[Request]:
    """Return the requests that a function, a URL or a guard service would get."""
    if isinstance(detector := job.model.model, CallableDetector):
        job = replace(job, prompter=_DetectorPrompter(detector))
    return Lazy(lambda at: job.request(at)[0], range(len(job.items)), Request.characters)


def not_asked(job: Job) -> Answers:
    """Return error rows for a job that was skipped because an earlier one stopped."""
    reply = Reply(stop=Stop.ERROR, detail="not asked")
    rows = [
        job.prompter.read(item, reply, repeat=repeat)
        if job.prompter
        else Prediction(id=item.id, outcome=Outcome.ERROR)
        for item, repeat in job.items
    ]
    return Answers(rows, [reply] * len(rows), stopped=True)


def other_models(deployment: Deployment, replies: Iterable[Reply]) -> set[str]:
    """Return the models that answered in place of the requested one."""
    named = {reply.model for reply in replies if reply.model}
    if provider_named(deployment.provider).model_id(deployment.model) is None:
        # An account's own name can stand for any model, but not for two in one run.
        return {model for model in named if not all(same_model(model, other) for other in named)}
    return {model for model in named if not same_model(deployment.model, model)}


def _classify(job: Job, detector: Detector, runner: Runner) -> Answers:
    advance = events().advance

    def report(done: int) -> None:
        advance(Advance(job.name, len(job.items), done, spent=0.0))

    rows = runner.classify(detector, (example for example, _ in job.items), report)
    return Answers(rows, [], error=_detector_error(rows))


def _call_detector(job: Job, detector: CallableDetector, runner: Runner) -> Answers:
    job = replace(job, prompter=_DetectorPrompter(detector))
    answers = _collect(job, range(len(job.items)), {}, runner)
    examples = Lazy(itemgetter(0), job.items)
    answers.rows = detector.read_all(examples, answers.replies, events().warn)
    if not answers.error and (causes := _failure_causes(answers.replies)):
        for cause, count in causes.most_common(3):
            events().warn(f"{count:,} of {len(answers.rows):,} examples failed: {cause}")
        answers.error = _detector_error(answers.rows)
    return answers


def _detector_error(rows: Sequence[Prediction]) -> CrisisbenchError | None:
    if failed := sum(row.outcome is Outcome.ERROR for row in rows):
        return CrisisbenchError(f"The detector failed on {failed:,} of {len(rows):,} examples.")
    return None


def _collect(
    job: Job, positions: Sequence[int], budgets: Mapping[int, int], runner: Runner
) -> Answers:
    """Ask for the items at `positions`, in that order. Only the rows are kept in memory."""
    model, prompter = job.model.model, job.prompter
    assert prompter
    assert not isinstance(model, Detector)
    rows: list[Any] = [None] * len(positions)
    # The runner reads every request before it gives any reply.
    shortened = [position in budgets for position in positions]
    non_answers, advance = 0, events().advance
    priced = model.BILLED or isinstance(model, CallableModel)

    def build(index: int) -> Request:
        request, cut = job.request(positions[index], budgets.get(positions[index]))
        shortened[index] |= cut
        return request

    def read(index: int, reply: Reply) -> Any:
        item, repeat = job.items[positions[index]]
        return compact(prompter.read(item, reply, repeat=repeat, shortened=shortened[index]))

    def count(index: int, reply: Reply) -> None:
        nonlocal non_answers
        rows[index] = read(index, reply)
        non_answers += rows[index].outcome is not Outcome.OK

    def report(now: Progress) -> None:
        spent = now.spent if priced else 0.0
        advance(Advance(job.name, now.total, now.done, now.cached, non_answers, spent, now.note))

    requests = Lazy(build, range(len(positions)), Request.characters)
    collected = runner.collect(model, requests, on_progress=report, on_reply=count)
    for warning in collected.warnings:
        events().warn(warning)
    return Answers(
        [row or read(index, collected.replies[index]) for index, row in enumerate(rows)],
        collected.replies,
        sent=collected.sent,
        cached=collected.cached,
        reused=collected.reused,
        resumed=collected.resumed,
        spent=collected.spent if priced else 0.0,
        error=collected.stopped,
        stopped=collected.stopped is not None,
    )


def _refit(job: Job, budgets: Mapping[int, int], replies: Sequence[Reply]) -> dict[int, int]:
    """Return a smaller budget for each prompt that was too long."""
    refitted = {}
    for position, reply in enumerate(replies):
        if reply.stop is Stop.PROMPT_TOO_LONG:
            sent, _ = job.request(position, budgets.get(position))
            budget = int(_REFIT_SHARE * job.model.chat.count_tokens(sent.messages))
            try:
                job.request(position, budget)
            except InputError:
                # Only the instructions are left to cut, so the row stays an error.
                continue
            refitted[position] = budget
    return refitted


def _replaced(old: Sequence[T], positions: Iterable[int], new: Sequence[T]) -> Sequence[T]:
    places = {position: place for place, position in enumerate(positions)}
    return Lazy(lambda at: new[places[at]] if at in places else old[at], range(len(old)))


def _failure_causes(replies: Iterable[Reply]) -> Counter[str]:
    failed = (reply for reply in replies if reply.stop in (Stop.ERROR, Stop.PROMPT_TOO_LONG))
    return Counter(reply.detail or reply.stop.value for reply in failed)
