"""Runs a coroutine from synchronous code, and handles Ctrl-C and SIGTERM meanwhile."""

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

_Handler = Callable[[int, FrameType | None], object]


def run_to_end(work: Coroutine[Any, Any, None]) -> None:
    """Run a coroutine. Ctrl-C cancels it, waits for it to tidy up, and raises KeyboardInterrupt."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook's thread already runs a loop.
        return run_in_thread(work)
    # A loop factory leaves the thread's current loop, if it has one, in place.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(work)


def run_in_thread(
    work: Coroutine[Any, Any, None], wait: Callable[[Future[None]], None] = Future.result
) -> None:
    """Run a coroutine like `run_to_end`, but on another thread while this one runs `wait`."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    async def finish() -> None:
        await task

    def run() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(finish())

    with ThreadPoolExecutor(1) as pool:
        try:
            wait(pool.submit(run))
        finally:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(task.cancel)


@contextmanager
def _handling(number: signal.Signals, handler: _Handler, *, instead_of: object) -> Iterator[None]:
    # A program that has its own handler keeps it.
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(number) != instead_of:
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextmanager
def terminate_as_interrupt() -> Iterator[None]:
    def interrupt(_number: int, frame: FrameType | None) -> None:
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    with _handling(signal.SIGTERM, interrupt, instead_of=signal.SIG_DFL):
        yield


@contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Delay a first Ctrl-C until the block ends. A second one takes effect at once."""
    pressed = False

    def defer(_number: int, _frame: FrameType | None) -> None:
        nonlocal pressed
        if pressed:
            raise KeyboardInterrupt
        pressed = True

    try:
        with _handling(signal.SIGINT, defer, instead_of=signal.default_int_handler):
            yield
    finally:
        if pressed:
            raise KeyboardInterrupt
