"""Asks each voter about the corpus in a round of its own, in this process or on Ray.

Rounds go one after another, so that each model loads once and only one is in memory.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from pydantic import JsonValue

from crisisbench.api.jobs import Answers, Job, Tally, answer, other_models
from crisisbench.api.label.folder import LabelFolder, ModelVote, ModelVotes, Post
from crisisbench.api.prepare import PreparedModel, default_prompt, prepare
from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.chat import Deployment, Reply, Stop
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.events import SILENT, Advance, Events, events, listening
from crisisbench.core.examples import Example
from crisisbench.core.manifest import Method
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.models.choice import ModelChoice
from crisisbench.models.detectors.answers import DetectorSettings
from crisisbench.models.protocols import AnyDetector, HostedModel, LocalModel
from crisisbench.runner.cluster import Cluster, on_workers
from crisisbench.runner.limits import Limits
from crisisbench.runner.prices import add_costs
from crisisbench.runner.runner import Runner
from crisisbench.scoring.thresholds import decide
from crisisbench.tasks.classify.prompter import ClassifyPrompter
from crisisbench.tasks.prompts import load_prompt

# A server's pace is measured again on each call, and a batch job can take a day.
_CHUNKS_AT_ONCE_HOSTED = 10
_CHUNKS_AT_ONCE_BATCH = 50


@dataclass(frozen=True)
class VoterConfig:
    """All that another process needs to prepare the same voter."""

    # The name has no secrets, so it may be shown and stored.
    name: str
    choice: ModelChoice
    spec: BenchmarkSpec
    prompt: str | None
    label_map: Mapping[str, str]


@dataclass(frozen=True)
class Voter:
    config: VoterConfig
    prepared: PreparedModel
    # None for a detector.
    prompter: ClassifyPrompter | None

    @property
    def deployment(self) -> Deployment:
        return self.prepared.model.deployment

    @property
    def identity(self) -> dict[str, JsonValue]:
        """Describe all that can change its labels, but not its address, which may move."""
        method = self.prompter.method if self.prompter else Method(kind="detector")
        described = self.deployment.model_dump(
            mode="json", exclude={"endpoint", "variant", "departures"}, exclude_defaults=True
        )
        return described | {"method": method.signature}

    def job(self, posts: Sequence[Post]) -> Job:
        items = [(Example(**post._asdict()), 0) for post in posts]
        return Job(self.config.name, self.prepared, self.prompter, items)

    def votes(self, posts: Sequence[Post], answers: Answers) -> ModelVotes:
        # By id, since a plugin's classifier may return its rows in any order.
        decided, _ = decide(answers.rows, self.config.spec.taxonomy, None, None)
        rows = {row.id: row for row in decided}
        replies = {row.id: reply for row, reply in zip(answers.rows, answers.replies, strict=False)}
        return [self._vote(rows.get(post.id), replies.get(post.id)) for post in posts]

    def _vote(self, prediction: Prediction | None, reply: Reply | None) -> ModelVote | None:
        if prediction is None or prediction.outcome is Outcome.ERROR:
            return None
        labels = self.config.spec.taxonomy.as_scored(prediction.labels)
        vote = ModelVote(prediction.outcome, labels, prediction.shortened)
        if reply is None:
            return vote
        return vote._replace(
            stand_in=min(other_models(self.deployment, [reply]), default=None),
            prompt_cut=reply.prompt_cut,
            empty=reply.stop is Stop.EMPTY,
            upstream=reply.upstream,
        )


def prepare_voter(config: VoterConfig, prompt_settings: Sequence[str] = ()) -> Voter:
    spec, choice = config.spec, config.choice
    detector = DetectorSettings(config.label_map)
    prepared = prepare(choice, spec, detector=detector, prompt_settings=prompt_settings)
    if isinstance(prepared.model, AnyDetector):
        return Voter(config, prepared, None)
    prompt = load_prompt(config.prompt or default_prompt(choice, spec))
    prompter = ClassifyPrompter(spec.taxonomy, prompt, choice.decoding, prepared.chat.count_tokens)
    return Voter(config, prepared, prompter)


@dataclass(frozen=True)
class Round:
    folder: LabelFolder
    # Posts in each chunk.
    sizes: tuple[int, ...]
    # This voter's position in the order, and how many there are.
    voter: int
    voters: int
    consensus_only: bool

    def pending_rows(self, chunk: int) -> list[int]:
        read = partial(self.folder.votes, chunk=chunk, size=self.sizes[chunk])
        rows = [row for row, vote in enumerate(read(self.voter)) if vote is None or vote.empty]
        if not (rows and self.consensus_only):
            return rows
        earlier = [read(voter) for voter in range(self.voter)]
        return [row for row in rows if self._needed([votes[row] for votes in earlier])]

    def started(self, chunk: int) -> bool:
        return any(self.folder.votes(self.voter, chunk, self.sizes[chunk]))

    def _needed(self, earlier: Sequence[ModelVote | None]) -> bool:
        """Return False if the earlier voters have a majority, or may once they all answer."""
        return top_vote_count(earlier) + earlier.count(None) <= self.voters // 2


@dataclass
class _Part:
    """The outcome of some chunks of a round. A Ray worker sends it back."""

    tally: Tally = field(default_factory=Tally)
    posts: int = 0
    non_answers: int = 0
    warnings: list[str] = field(default_factory=list)


def top_vote_count(votes: Sequence[ModelVote | None]) -> int:
    """Count the votes for the most common answer."""
    answers = Counter(vote.labels for vote in votes if vote and vote.outcome is Outcome.OK)
    return max(answers.values(), default=0)


def run_round(
    round_: Round, voter: Voter, runner: Runner, limits: Limits, cluster: Cluster | None
) -> Tally:
    due = {n: rows for n in range(len(round_.sizes)) if (rows := len(round_.pending_rows(n)))}
    name, total, tally = voter.config.name, sum(due.values()), Tally()
    hosted = isinstance(voter.prepared.model, HostedModel)
    done = non_answers = 0
    advance = events().advance

    def show(now: Advance) -> None:
        advance(
            Advance(
                name,
                total,
                done + now.done,
                tally.cached + now.cached,
                non_answers + now.non_answers,
                add_costs(tally.spent, now.spent),
                now.note,
            )
        )

    if not due:
        return tally
    # Rows that failed before may always fail, and together they look like a server that is down.
    # So they come last, and a stop among them does not keep the next voter from its round.
    retried = set(filter(round_.started, due))
    chunks = sorted(due, key=lambda chunk: (chunk in retried, -due[chunk]))
    show(Advance(name, 0, 0, spent=0.0))
    # A hosted model stays here, where one budget and one pace hold for all of its requests.
    if cluster and not hosted:
        start = partial(_Worker, round_, voter.config, voter.identity, limits)
        parts = on_workers(start, chunks, cluster, gpus=_gpus_wanted(voter))
    else:
        at_once = _CHUNKS_AT_ONCE_BATCH if limits.batch else _CHUNKS_AT_ONCE_HOSTED
        # Chunks that are tried again go together, so that one chunk's bad rows stop no other's.
        alone = 0 if hosted else len(chunks) - len(retried)
        groups = [[chunk] for chunk in chunks[:alone]]
        groups += [chunks[first : first + at_once] for first in range(alone, len(chunks), at_once)]
        parts = (_label_chunks(round_, group, voter, runner, show) for group in groups)
    try:
        with closing(parts):
            for part in parts:
                tally.add(part.tally)
                done += part.posts
                non_answers += part.non_answers
                for warning in part.warnings:
                    events().warn(warning)
                if tally.stopped:
                    break
                show(Advance(name, 0, 0, spent=0.0))
    except CrisisbenchError as error:
        tally.add(Tally(error=error, stopped=True))
    if tally.stopped and retried and all(map(round_.started, due)):
        tally.stopped = False
    return tally


def _label_chunks(
    round_: Round,
    chunks: Sequence[int],
    voter: Voter,
    runner: Runner,
    show: Callable[[Advance], None] = SILENT.advance,
) -> _Part:
    folder, part = round_.folder, _Part()
    rows = {chunk: round_.pending_rows(chunk) for chunk in chunks}
    posts = []
    for chunk in chunks:
        whole, _ = folder.posts(chunk)
        posts += [whole[row] for row in rows[chunk]]
    if not posts:
        return part

    def advance(now: Advance) -> None:
        # Posts that are sent again with a shorter prompt have a count of their own.
        if now.total == len(posts):
            show(now)

    with listening(Events(warn=part.warnings.append, advance=advance)):
        answers = answer(voter.job(posts), runner)
    votes = voter.votes(posts, answers)
    fresh = iter(votes)
    for chunk in chunks:
        stored = folder.votes(round_.voter, chunk, round_.sizes[chunk])
        for row, vote in zip(rows[chunk], islice(fresh, len(rows[chunk])), strict=True):
            stored[row] = vote
        if any(stored) or round_.started(chunk):
            folder.store_votes(round_.voter, chunk, stored)
    part.tally.add(answers)
    # A classifier has no health check, and a small chunk ends before the runner's can stop it.
    if voter.prompter is None and len(posts) > 1 and not any(votes):
        part.tally.stopped = True
    part.posts = len(posts)
    part.non_answers = sum(vote is None or vote.outcome is not Outcome.OK for vote in votes)
    return part


class _Worker:
    """A replica of one voter on a Ray worker, which stores the votes of each chunk itself."""

    def __init__(
        self, round_: Round, config: VoterConfig, identity: dict[str, JsonValue], limits: Limits
    ) -> None:
        self._round, self._runner = round_, Runner(limits)
        with listening(SILENT):
            self._voter = prepare_voter(config)
        own = self._voter.identity
        if changed := [name for name in own | identity if own.get(name) != identity.get(name)]:
            raise CrisisbenchError(
                "A Ray worker loaded a different model under the same name. These differ: "
                f"{', '.join(changed)}. Put the same model, adapter and packages at the same paths "
                "on every node."
            )
        if round_.folder.contents() is None:
            raise CrisisbenchError(
                f"A Ray worker cannot see {round_.folder.path}. Put --out on storage that every "
                "node mounts at that path."
            )

    def __call__(self, chunk: int) -> _Part:
        return _label_chunks(self._round, [chunk], self._voter, self._runner)


def _gpus_wanted(voter: Voter) -> int:
    if not isinstance(voter.prepared.model, LocalModel):
        return 0
    sent = voter.deployment.sent
    sizes = [sent.get(name) for name in ("tensor_parallel_size", "pipeline_parallel_size")]
    tensor, pipeline = (size if isinstance(size, int) else 1 for size in sizes)
    return tensor * pipeline
