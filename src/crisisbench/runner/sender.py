"""Sends requests one by one to a hosted model or a detector, with pacing and retries."""

import asyncio
import heapq
import math
import random
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any

from crisisbench.core.chat import Reply, Request, Stop
from crisisbench.core.errors import CrisisbenchError
from crisisbench.models.protocols import (
    CallableModel,
    ChatModel,
    FatalError,
    HostedModel,
    RejectedError,
    SetupError,
    TransientError,
)
from crisisbench.models.providers import cloud_of
from crisisbench.runner.interrupts import run_in_thread, run_to_end
from crisisbench.runner.ledger import Billing, Ledger
from crisisbench.runner.limits import Budget, Limits
from crisisbench.runner.pacing import CircuitBreaker, Pacer, Ticket, backoff
from crisisbench.runner.prices import Price, Pricing

# Idle work blocks the event loop, so it pauses between its steps for a reply to be read.
_PAUSE_SECONDS = 0.002
# The first requests must go out before it starts. One long pause would not do, since the SDK's
# own imports block the loop and would use it up.
_PAUSES_FOR_SENDING = 10


@dataclass(order=True, slots=True)
class _PendingRequest:
    due: float
    key: str
    failures: int = field(default=0, compare=False)
    refusals: int = field(default=0, compare=False)
    prompt_tokens: int = field(default=0, compare=False)
    charged_tokens: float = field(default=0.0, compare=False)


async def send_all(
    model: HostedModel,
    billing: Billing,
    limits: Limits,
    idle_work: Iterable[Callable[[], object]] = (),
) -> None:
    chat = model.connect()
    idling = asyncio.create_task(_until_first_reply(billing.ledger, idle_work))
    try:
        await _Sender(model, chat, billing, limits).run()
    finally:
        idling.cancel()
        await asyncio.gather(idling, return_exceptions=True)
        await chat.close()


async def _until_first_reply(ledger: Ledger, steps: Iterable[Callable[[], object]]) -> None:
    """Use the wait for the first reply. A later step would add to the latency of many replies."""
    for _ in range(_PAUSES_FOR_SENDING):
        await asyncio.sleep(_PAUSE_SECONDS)
    for step in steps:
        if ledger.proven or ledger.got_reply:
            return
        step()
        await asyncio.sleep(_PAUSE_SECONDS)


class _Sender:
    def __init__(
        self, model: HostedModel, chat: ChatModel, billing: Billing, limits: Limits
    ) -> None:
        self._model, self._chat, self._billing, self._limits = model, chat, billing, limits
        self._ledger = ledger = billing.ledger
        self._now = asyncio.get_running_loop().time
        self._pacer = Pacer(limits, self._now(), proven=self._ledger.proven)
        self._breaker = CircuitBreaker(limits.retries, has_cached=ledger.cached > 0)
        self._random = random.Random(0)
        self._unsent = list(reversed(ledger.waiting))
        self._retry_heap: list[_PendingRequest] = []
        self._queue: asyncio.Queue[tuple[_PendingRequest, Ticket]] = asyncio.Queue()
        self._changed = asyncio.Event()
        self._in_flight = 0
        # What a request uses beyond its estimated prompt, for --tpm.
        self._extra_tokens = float(model.deployment.output_cap)
        cloud = cloud_of(model.deployment)
        self._refunds_cap = not (cloud and cloud.service.counts_output_cap)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        size = min(self._pacer.max_concurrency, len(self._unsent))
        tasks = [loop.create_task(self._work()) for _ in range(size)]
        tasks.append(loop.create_task(self._dispatch()))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
            self._stop_for(self._breaker.setup_error)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._billing.abandon()

    async def _dispatch(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            wake_at = self._start_due()
            if not self._in_flight and (self._ledger.stopped or not self._ledger.waiting):
                return
            timer = None if wake_at == math.inf else loop.call_at(wake_at, self._changed.set)
            await self._changed.wait()
            self._changed.clear()
            if timer is not None:
                timer.cancel()

    def _start_due(self) -> float:
        """Start each request that is due, and return when to check again."""
        while (self._unsent or self._retry_heap) and not self._ledger.stopped:
            if not self._unsent:
                self._breaker.all_tried()
            if self._breaker.suspect and self._in_flight:
                break
            now = self._now()
            slot = max(self._pacer.next_send(self._in_flight), self._breaker.resume_at)
            if not self._unsent:
                slot = max(slot, self._retry_heap[0].due)
            # A timer may fire a little early.
            if slot > now + 1e-6:
                return slot
            pending = self._next_request(now)
            if not self._answered_meanwhile(pending.key) and not self._start(pending, now):
                heapq.heappush(self._retry_heap, pending)
                break
        return math.inf

    def _next_request(self, now: float) -> _PendingRequest:
        unsent = self._unsent
        if unsent and self._breaker.doubtful:
            # Bad rows may sit together, so a row from elsewhere says more about the server.
            other = self._random.randrange(len(unsent))
            unsent[other], unsent[-1] = unsent[-1], unsent[other]
        elif not unsent or (self._retry_heap and self._retry_heap[0].due <= now):
            return heapq.heappop(self._retry_heap)
        return _PendingRequest(now, unsent.pop())

    def _answered_meanwhile(self, key: str) -> bool:
        """Another process that shares the home may have cached this reply since the start."""
        try:
            found = self._ledger.load_from_cache(key)
        except CrisisbenchError as error:
            self._ledger.stop(error)
            return True
        if found:
            self._ledger.report()
        return found

    def _start(self, pending: _PendingRequest, now: float) -> bool:
        request = self._ledger.request(pending.key)
        if not self._billing.reserve(pending.key):
            # Replies in flight will cost less than was reserved, which may make room.
            if not self._in_flight:
                self._ledger.stop(self._billing.exhausted(pending.key))
            return False
        if self._limits.tokens_per_minute:
            pending.prompt_tokens = self._model.count_tokens(request.messages)
            pending.charged_tokens = pending.prompt_tokens + self._extra_tokens
        ticket = self._pacer.sent(now, pending.charged_tokens)
        self._in_flight += 1
        self._queue.put_nowait((pending, ticket))
        return True

    async def _work(self) -> None:
        while True:
            pending, ticket = await self._queue.get()
            if self._ledger.stopped:
                self._billing.release(pending.key)
            else:
                await self._attempt(pending, ticket)
            self._in_flight -= 1
            self._changed.set()

    async def _attempt(self, pending: _PendingRequest, ticket: Ticket) -> None:
        """Send once, and deal with the outcome."""
        self._ledger.count_as_sent(pending.key)
        sent_at = self._now()
        try:
            reply = await self._chat.complete(self._ledger.request(pending.key))
        except (RejectedError, SetupError) as error:
            self._billing.raised(pending.key, error)
            cause = error.failure if isinstance(error, SetupError) else str(error)
            self._ledger.fail(pending.key, cause)
            self._stop_for(self._breaker.rejected(error, alone=self._in_flight == 1))
        except FatalError as error:
            self._billing.raised(pending.key, error)
            self._ledger.stop(error)
        except TransientError as error:
            self._billing.raised(pending.key, error)
            self._retry(pending, ticket, error)
        else:
            if reply.stop is Stop.ERROR:
                self._billing.failed(pending.key, reply)
                self._retry(pending, ticket, TransientError(reply.detail or "The reply failed."))
            else:
                self._keep(pending, reply, sent_at)

    def _keep(self, pending: _PendingRequest, reply: Reply, sent_at: float) -> None:
        now = self._now()
        reply = reply.model_copy(update={"seconds": now - sent_at})
        reply = self._billing.answered(pending.key, reply)
        self._ledger.record(pending.key, reply)
        if pending.key in self._ledger.waiting:
            # It was empty, and is asked again.
            pending.due = now + backoff(0)
            heapq.heappush(self._retry_heap, pending)
        self._breaker.answered()
        self._pacer.answered(sent_at, now)
        if reply.usage is not None and self._limits.tokens_per_minute and self._refunds_cap:
            used = reply.usage.input_tokens + reply.usage.output_tokens
            self._pacer.charge(used - pending.charged_tokens)
            self._extra_tokens += (used - pending.prompt_tokens - self._extra_tokens) / 4

    def _retry(self, pending: _PendingRequest, ticket: Ticket, error: TransientError) -> None:
        sent_at, now = ticket.sent_at, self._now()
        alone = self._in_flight == 1
        self._stop_for(self._breaker.failed(pending.key, error, sent_at, now, alone=alone))
        if error.rate_limited:
            pending.refusals += 1
            self._pacer.refused(ticket, now, error.retry_after)
            self._pacer.charge(-pending.charged_tokens)
            # At the end of a run the others do not wait long for a request that was unlucky.
            wait = backoff(pending.refusals - 1)
        else:
            pending.failures += 1
            self._pacer.failed(sent_at, now)
            if pending.failures > self._limits.retries:
                self._ledger.fail(pending.key, str(error))
                return
            wait = backoff(pending.failures)
        pending.due = now + max(wait * self._random.uniform(0.75, 1.25), error.retry_after or 0)
        heapq.heappush(self._retry_heap, pending)
        if self._breaker.suspect:
            self._ledger.report("the server is failing; trying again")
        elif error.rate_limited and alone:
            self._ledger.report("waiting for the rate limit")

    def _stop_for(self, cause: CrisisbenchError | None) -> None:
        if cause is not None:
            self._ledger.stop(cause)


def call_all(detector: CallableModel, ledger: Ledger, limits: Limits, budget: Budget) -> None:
    budget = budget if limits.price else Budget(None)
    unlimited = not limits.requests_per_minute and budget.limit is None
    if not detector.retried and limits.concurrency == 1 and unlimited:
        _call_sequentially(detector, ledger, limits.price.per_call if limits.price else None)
        return
    executor = (
        _CallingThread() if limits.concurrency == 1 else ThreadPoolExecutor(limits.concurrency)
    )
    pricing = Pricing(detector.deployment, limits.price or Price(0, 0))
    with detector.connect() as call:
        model = HostedModel(detector.deployment, partial(_ExecutorChat, call, executor))
        sending = send_all(model, Billing(ledger, budget, pricing), limits)
        if isinstance(executor, _CallingThread):
            run_in_thread(sending, wait=executor.serve_until)
        else:
            run_to_end(sending)


def _call_sequentially(detector: CallableModel, ledger: Ledger, cost: float | None) -> None:
    """Call a function for each request in turn. The sender would be slower than a fast one."""
    with detector.connect() as call:
        for key in list(ledger.waiting):
            # An empty reply leaves its request waiting, until it has had its retries.
            while key in ledger.waiting and not ledger.stopped:
                ledger.count_as_sent(key)
                try:
                    request, start = ledger.request(key), time.perf_counter()
                    reply = call(request)
                    spent = {"seconds": time.perf_counter() - start, "cost": cost}
                    ledger.record(key, reply.model_copy(update=spent))
                except RejectedError as error:
                    ledger.fail(key, str(error))


@dataclass(frozen=True)
class _ExecutorChat:
    call: Callable[[Request], Reply]
    executor: Executor

    async def complete(self, request: Request) -> Reply:
        return await asyncio.get_running_loop().run_in_executor(self.executor, self.call, request)

    async def close(self) -> None:
        self.executor.shutdown(wait=False, cancel_futures=True)


class _CallingThread(Executor):
    """Runs calls on the caller's thread, for code that is not thread-safe or has its own loop."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._calls.put((future, partial(function, *args, **kwargs)))
        return future

    def serve_until(self, finished: Future[None]) -> None:
        finished.add_done_callback(lambda _: self._calls.put(None))
        for future, call in iter(self._calls.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except Exception as error:
                    future.set_exception(error)
        finished.result()
