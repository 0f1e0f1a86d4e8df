"""Gets a reply to each request: from the cache, a batch job, a server or a local engine."""

import gc
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

from crisisbench.core.chat import Deployment, Reply, Request, Usage
from crisisbench.core.errors import CrisisbenchError, InputError, UnsavedRepliesInterrupt
from crisisbench.core.examples import Example
from crisisbench.core.runs import Prediction
from crisisbench.core.sequences import HELD_CHARACTERS
from crisisbench.files.disk import writable_home, writing
from crisisbench.models.protocols import (
    BulkEngine,
    CallableModel,
    Detector,
    HostedModel,
    LocalModel,
    ReplyingModel,
)
from crisisbench.runner.cache import BatchJobStore, ReplyCache, deployment_key
from crisisbench.runner.ledger import Billing, Collected, Ledger, Progress
from crisisbench.runner.limits import Budget, Limits
from crisisbench.runner.prices import Pricing, add_costs, expected_to_answer
from crisisbench.runner.reuse import Session

if TYPE_CHECKING:
    from filelock import FileLock

_TYPICAL_ANSWER_TOKENS = 50


@dataclass(frozen=True)
class CostEstimate:
    # Distinct requests that would be sent. The tokens and costs are theirs alone.
    requests: int
    # Positions that the cache, or a batch job already paid for, would answer.
    cached: int
    input_tokens: int
    # US dollars. None where the price is unknown.
    likely_cost: float | None
    most_cost: float | None

    def __add__(self, other: "CostEstimate") -> "CostEstimate":
        return CostEstimate(
            self.requests + other.requests,
            self.cached + other.cached,
            self.input_tokens + other.input_tokens,
            add_costs(self.likely_cost, other.likely_cost),
            add_costs(self.most_cost, other.most_cost),
        )


class Runner:
    """Gets models' answers, under one budget for all of its calls."""

    def __init__(
        self, limits: Limits | None = None, *, idle_work: Iterable[Callable[[], object]] = ()
    ) -> None:
        """`idle_work` has optional steps to take while a server's first reply is awaited."""
        self._idle_work = iter(idle_work)
        self._limits = limits or Limits()
        self._budget = Budget(self._limits.max_cost)
        # The session of the current work. A command that can be resumed sets its own.
        self.session = Session()
        # When each model last answered, so that its pace carries over from one call to the next.
        self._answered_at: dict[str, float] = {}
        self._engines: dict[str, BulkEngine] = {}
        self._pricings: dict[tuple[str, bool], Pricing] = {}

    @property
    def limits(self) -> Limits:
        return self._limits

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release_engine()

    def collect(
        self,
        model: ReplyingModel,
        requests: Sequence[Request],
        *,
        on_progress: Callable[[Progress], None] | None = None,
        on_reply: Callable[[int, Reply], None] | None = None,
    ) -> Collected:
        """Return a reply to each request.

        Bad input or an unreadable cache raises. Any later failure is returned in `stopped`.
        """
        deployment, limits = self._settings_for(model)
        if self._limits.use_cache is not False:
            self.session.look_up()
        with closing(ReplyCache()) as cache:
            ledger = Ledger(
                deployment,
                requests,
                cache,
                limits,
                session=self.session,
                on_progress=on_progress,
                on_reply=on_reply,
            )
            ledger.load_cached()
            try:
                if ledger.waiting:
                    ledger.proven = deployment_key(deployment) in self._answered_at
                    self._keep_pace(deployment, limits)
                    self._send(model, ledger, cache, limits)
                if ledger.got_reply:
                    self._answered_at[deployment_key(deployment)] = time.monotonic()
            except InputError:
                raise
            except CrisisbenchError as error:
                ledger.stop(error)
            except KeyboardInterrupt:
                if ledger.unsaved:
                    raise UnsavedRepliesInterrupt from None
                raise
            return ledger.close()

    def _keep_pace(self, deployment: Deployment, limits: Limits) -> None:
        last = self._answered_at.get(deployment_key(deployment))
        if last is not None and limits.requests_per_minute:
            time.sleep(max(0.0, last + 60 / limits.requests_per_minute - time.monotonic()))

    def classify(
        self, detector: Detector, examples: Iterable[Example], on_progress: Callable[[int], None]
    ) -> list[Prediction]:
        """Return an in-process classifier's predictions, which are free and are never cached."""
        predictions: list[Prediction] = []
        on_progress(0)
        for chunk in _chunks(examples):
            done: dict[int, Prediction] = {}
            for batch in detector.classify(chunk):
                done |= batch
                on_progress(len(predictions) + len(done))
            predictions += [done[position] for position in sorted(done)]
        return predictions

    def estimate(self, model: ReplyingModel, requests: Sequence[Request]) -> CostEstimate:
        """Work out what `collect` would send and cost, without sending or writing anything.

        It raises where `collect` would refuse, and warns where the budget may stop it.
        """
        deployment, limits = self._settings_for(model)
        self.session.look_up()
        # Each request is measured as the ledger reads it, since building it again may be slow.
        counts: list[int] = []
        sizes: list[int] = []
        sizing = Pricing(deployment, limits.price)

        def measure(request: Request) -> None:
            if not isinstance(model, CallableModel):
                counts.append(model.count_tokens(request.messages))
            sizes.append(sizing.most_billed_units(request))

        with closing(ReplyCache()) as cache:
            ledger = Ledger(
                deployment, requests, cache, limits, session=self.session, on_request=measure
            )
            ledger.load_cached()
        submitted = {
            key for job in BatchJobStore(deployment).pending() if job.id for key in job.keys
        }
        unsent = [places[0] for key, places in ledger.waiting.items() if key not in submitted]
        cached = ledger.cached + sum(len(ledger.waiting.get(key, ())) for key in submitted)
        if isinstance(model, CallableModel):
            pricing = self._pricing(ledger, batch=False)
            cost = add_costs(*(pricing.ceiling_for(sizes[place]) for place in unsent))
            self._budget.foresee(cost, 0.0)
            return CostEstimate(len(unsent), cached, 0, cost, cost)
        tokens = [counts[place] for place in unsent]
        likely = most = None
        if model.BILLED:
            pricing = self._pricing(ledger, batch=self._limits.batch)
            if unsent:
                self._budget.require_price(deployment, pricing)
            # A cap far above an answer's length is there for reasoning, which uses part of it.
            cap = deployment.output_cap
            output = min(cap, _TYPICAL_ANSWER_TOKENS + max(0, cap - 1024) // 8)
            usages = (Usage(input_tokens=count, output_tokens=output) for count in tokens)
            answering_model = expected_to_answer(deployment)
            likely = add_costs(
                *(pricing.cost(Reply(usage=usage, model=answering_model)) for usage in usages)
            )
            ceilings = [pricing.ceiling_for(sizes[at]) if cap else None for at in unsent]
            most = add_costs(*ceilings)
            self._budget.foresee(likely, max(filter(None, ceilings), default=0.0))
        return CostEstimate(len(unsent), cached, sum(tokens), likely, most)

    def check_limits(self, model: HostedModel | LocalModel) -> None:
        """Raise if the model cannot be run under these limits."""
        self._settings_for(model)

    def _settings_for(self, model: ReplyingModel) -> tuple[Deployment, Limits]:
        """Return the deployment that keys the model's cache, and the limits that apply to it."""
        deployment, limits = model.deployment, self._limits
        if isinstance(model, CallableModel):
            sent = deployment.sent | {"identity": model.identity}
            return deployment.model_copy(update={"sent": sent}), Limits(
                concurrency=limits.concurrency or model.concurrency,
                requests_per_minute=limits.requests_per_minute,
                retries=limits.retries,
                use_cache=limits.use_cache,
                price=limits.price_of(deployment),
            )
        if limits.batch and model.open_batches is None:
            name = f"{deployment.provider}:{deployment.model}"
            raise InputError(f"{name} has no batch service. Run it without --batch.")
        price = limits.price_of(deployment) if model.BILLED else None
        return deployment, limits.model_copy(update={"price": price})

    def _pricing(self, ledger: Ledger, *, batch: bool) -> Pricing:
        """Return the model's pricing, which remembers between calls who really answers."""
        pricing = self._pricings.setdefault(
            (deployment_key(ledger.deployment), batch),
            Pricing(ledger.deployment, self._limits.price_of(ledger.deployment), batch=batch),
        )
        pricing.expect(ledger.answered_by)
        return pricing

    def _send(
        self, model: ReplyingModel, ledger: Ledger, cache: ReplyCache, limits: Limits
    ) -> None:
        # These bring in asyncio, which a fully cached run does not wait for.
        from crisisbench.runner.interrupts import terminate_as_interrupt
        from crisisbench.runner.sender import call_all

        if model.BILLED:
            self._budget.require_price(model.deployment, self._pricing(ledger, batch=False))
        cache.prepare_to_write()
        if ledger.needs_session:
            self.session.begin(resume=self._limits.use_cache is not False)
        with terminate_as_interrupt(), _claimed(ledger):
            if not ledger.waiting:
                return
            match model:
                case CallableModel():
                    call_all(model, ledger, limits, self._budget)
                case LocalModel():
                    self._generate(model, ledger)
                case HostedModel():
                    self._send_hosted(model, ledger)

    def _send_hosted(self, model: HostedModel, ledger: Ledger) -> None:
        from crisisbench.runner.batches import Batches
        from crisisbench.runner.interrupts import run_to_end
        from crisisbench.runner.sender import send_all

        limits, budget = self._limits, self._budget
        if model.open_batches and (limits.batch or _awaits_a_job(ledger)):
            billing = Billing(ledger, budget, self._pricing(ledger, batch=True))
            Batches(model.open_batches(), billing, limits).run()
        if ledger.waiting and not ledger.stopped and not limits.batch:
            billing = Billing(ledger, budget, self._pricing(ledger, batch=False))
            # The first step loads the price list.
            idle_work = chain([billing.pricing.is_known], self._idle_work)
            run_to_end(send_all(model, billing, limits, idle_work))

    def _generate(self, model: LocalModel, ledger: Ledger) -> None:
        identity = deployment_key(model.deployment)
        if identity not in self._engines:
            self._release_engine()
            ledger.report(f"loading {model.deployment.model}")
            self._engines[identity] = model.load()
            ledger.report()
        keys = list(ledger.waiting)
        for position, reply in self._engines[identity].generate(ledger.requests(keys)):
            ledger.count_as_sent(keys[position])
            if not ledger.record(keys[position], reply):
                return

    def _release_engine(self) -> None:
        if self._engines:
            self._engines.clear()
            # Weights sit in reference cycles, and the next model needs their memory.
            gc.collect()


def _chunks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """Split the examples into chunks that fit in memory, since a classifier holds all its texts."""
    chunk: list[Example] = []
    characters = 0
    for example in examples:
        if characters > HELD_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
        chunk.append(example)
        characters += sum(map(len, example.turns))
    if chunk:
        yield chunk


def _awaits_a_job(ledger: Ledger) -> bool:
    jobs = BatchJobStore(ledger.deployment).pending()
    return any(key in ledger.waiting for job in jobs for key in job.keys)


@contextmanager
def _claimed(ledger: Ledger) -> Iterator[None]:
    """Wait for any command that is sending the same requests, then claim those that are left.

    This keeps two commands that share a home from paying for the same reply. A claim is a file of
    request keys with a lock beside it. The system drops the lock when its process ends, so a
    killed command blocks nobody. Nobody waits while holding a claim, so nobody deadlocks.
    """
    from filelock import FileLock

    folder = writable_home("claims")
    path = folder / f"{os.getpid()}-{uuid.uuid4().hex}.lock"
    lock, waited = FileLock(path), False
    try:
        with writing(folder):
            while other_claim := _try_to_claim(ledger, lock):
                process = other_claim.name.partition("-")[0]
                ledger.report(f"waiting for process {process}, which is sending the same requests")
                with FileLock(other_claim):
                    waited = True
        # Another command may have ended since the cache was first read.
        for key in list(ledger.waiting):
            ledger.load_from_cache(key)
        if waited or not ledger.waiting:
            ledger.report()
        yield
    finally:
        lock.release()
        _remove(path)


def _try_to_claim(ledger: Ledger, lock: "FileLock") -> Path | None:
    """Claim the waiting requests, or return the lock of a claim that is in the way."""
    from filelock import FileLock

    path = Path(lock.lock_file)
    with FileLock(path.with_name("guard")):
        for other in list(path.parent.glob("*.lock")):
            if not _is_held(other):
                _remove(other)
                continue
            # Its holder may have just finished.
            with suppress(FileNotFoundError):
                keys = other.with_suffix(".keys").read_text("ascii", "replace").split()
                if not ledger.waiting.keys().isdisjoint(keys):
                    return other
        lock.acquire()
        path.with_suffix(".keys").write_text("\n".join(ledger.waiting), "ascii")
    return None


def _is_held(path: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


def _remove(lock: Path) -> None:
    for path in (lock.with_suffix(".keys"), lock):
        with suppress(OSError):
            path.unlink()
