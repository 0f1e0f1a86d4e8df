"""Small models, rate limiters and a clock that jumps, for testing the runner in process."""

import asyncio
import selectors
from collections import deque

from crisisbench.core.chat import Deployment, Message, Reply, Request, Stop, Usage
from crisisbench.models.protocols import HostedModel
from crisisbench.runner.limits import Limits
from crisisbench.runner.runner import Runner

# With no endpoint it is at its maker's own service, so its replies are reused.
DEMO = Deployment(provider="openai", model="demo-1", output_cap=1000)
USAGE = Usage(input_tokens=10, output_tokens=100)


def ask(*texts, repeat=0):
    return [Request(messages=(Message(role="user", content=t),), repeat=repeat) for t in texts]


def rows(count):
    return ask(*map(str, range(count)))


def text_of(request):
    return request.messages[-1].content


def errors(collected):
    return [at for at, reply in enumerate(collected.replies) if reply.stop is Stop.ERROR]


def collect(model, requests, **limits):
    with Runner(Limits(**limits)) as runner:
        return runner.collect(getattr(model, "hosted", model), requests)


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "the run waits for nothing, for ever"
        self.now += timeout
        return []


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """It jumps to the next timer in place of waiting for it."""

    def __init__(self):
        self._clock = _JumpingSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


class CacheInMemory(dict):
    """For tests of pace alone, whose thousands of commits would take half of their time."""

    unreadable = frozenset()

    def put(self, key, deployment, reply):
        if reply.stop is not Stop.ERROR:
            self[key] = reply

    def prepare_to_write(self):
        pass

    def close(self):
        pass


class Server:
    """Echoes each request. `fault(text, now)` may return an error, or a latency of its own."""

    def __init__(self, *, latency=0.2, fault=None, fault_latency=0.002, deployment=DEMO, **reply):
        self.latency, self.fault, self.fault_latency = latency, fault, fault_latency
        self.reply = {"usage": USAGE, **reply}
        self.hosted = HostedModel(deployment, self._connect)
        self.received = []
        self.connections = self.closed = self.in_flight = self.peak = self.faults = 0
        self.finished_at = 0.0

    def _connect(self):
        self.connections += 1
        return self

    async def complete(self, request):
        now = asyncio.get_running_loop().time
        self.received.append((now(), text_of(request)))
        outcome = self.fault(text_of(request), now()) if self.fault else None
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            if isinstance(outcome, BaseException):
                self.faults += 1
                await asyncio.sleep(self.fault_latency)
                raise outcome
            await asyncio.sleep(outcome or self.latency)
            return Reply(**{"text": text_of(request), **self.reply})
        finally:
            self.in_flight -= 1
            self.finished_at = now()

    async def close(self):
        self.closed += 1


def bucket(rate, burst):
    """Like the other limiters, it returns the wait until there is room, or None to let one in."""
    tokens, last = burst, 0.0

    def admit(now):
        nonlocal tokens, last
        tokens, last = min(burst, tokens + (now - last) * rate), now
        if tokens < 1 - 1e-9:
            return (1 - tokens) / rate
        tokens -= 1
        return None

    return admit


def fixed_window(rate, seconds, offset=0.3):
    window, used = None, 0

    def admit(now):
        nonlocal window, used
        if (now + offset) // seconds != window:
            window, used = (now + offset) // seconds, 0
        if used >= rate * seconds:
            return seconds - (now + offset) % seconds
        used += 1
        return None

    return admit


def sliding_window(rate, seconds):
    admitted = deque()

    def admit(now):
        while admitted and admitted[0] <= now - seconds + 1e-9:
            admitted.popleft()
        if len(admitted) >= rate * seconds:
            return admitted[0] + seconds - now
        admitted.append(now)
        return None

    return admit
