"""Runs a detector's blocking calls through the sender, which is asynchronous."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any

from crisisbench.core.chat import Reply, Request
from crisisbench.models.protocols import CallableModel, HostedModel, RejectedError
from crisisbench.runner.budget import Budget
from crisisbench.runner.interrupts import run_in_thread, run_to_end
from crisisbench.runner.ledger import Ledger
from crisisbench.runner.limits import Limits
from crisisbench.runner.prices import Price, Pricing
from crisisbench.runner.sender import send_all


def call_all(detector: CallableModel, ledger: Ledger, limits: Limits) -> None:
    if not detector.retried and limits.concurrency == 1 and not limits.requests_per_minute:
        _call_in_turn(detector, ledger)
        return
    executor = (
        _CallingThread() if limits.concurrency == 1 else ThreadPoolExecutor(limits.concurrency)
    )
    free = Pricing(detector.deployment, Price(0, 0))
    with detector.connect() as call:
        model = HostedModel(detector.deployment, partial(_ExecutorChat, call, executor))
        sending = send_all(model, ledger, limits, Budget(None), free)
        if isinstance(executor, _CallingThread):
            run_in_thread(sending, wait=executor.serve_until)
        else:
            run_to_end(sending)


def _call_in_turn(detector: CallableModel, ledger: Ledger) -> None:
    """The sender would cost more than a fast function does."""
    with detector.connect() as call:
        for key in list(ledger.waiting):
            # An empty reply leaves its request waiting, until it has had its retries.
            while key in ledger.waiting and not ledger.stopped:
                ledger.sent.add(key)
                try:
                    ledger.record(key, call(ledger.request(key)))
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
    """For code that is not safe on another thread, or that starts an event loop of its own."""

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
