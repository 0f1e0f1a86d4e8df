"""How many requests may be in flight, and when the next may go. Time is always passed in."""

import math
import sys

from crisisbench.runner.limits import Limits
from crisisbench.runner.rate_limit import RateFinder, Ticket

# Until one is answered, a wrong key must cost no more requests than this.
_INITIAL_CONCURRENCY = 2
# A refusal comes quickly, so requests that take this long have been let in, or hang.
_SILENCE_SECONDS = 5.0
_FIRST_WINDOW = 16
_DEFAULT_MAX_CONCURRENCY = 256
_BASELINE_REPLIES = 8
_SMOOTHING = 0.05
# About the CPU time of a request. Those sent closer together come back together, and then each
# waits for the others to be read, in every round.
_TURNAROUND_SECONDS = 0.002


def _default_max_concurrency() -> int:
    if sys.platform == "win32":
        return _DEFAULT_MAX_CONCURRENCY
    import resource

    # Each request holds a socket, and macOS allows a process 256 open files.
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return min(_DEFAULT_MAX_CONCURRENCY, files // 2) if files > 1 else _DEFAULT_MAX_CONCURRENCY


class Pacer:
    def __init__(self, limits: Limits, now: float) -> None:
        self.max_concurrency = limits.concurrency or _default_max_concurrency()
        self._limits = limits
        self._rate = RateFinder(now)
        self._window = float(limits.concurrency or min(_FIRST_WINDOW, self.max_concurrency))
        self._heard_at = now
        self._narrowed_at = -math.inf
        self._failing = 0.0
        self._was_full = True
        self._first_latencies: list[float] = []
        self._latency: float | None = None
        self._request_slot = self._token_slot = self._ramp_slot = now

    def next_send(self, in_flight: int) -> float:
        """When one more request may go. Infinite if a reply must come first."""
        if in_flight >= int(self._window):
            self._was_full = True
            return math.inf
        slot = max(self._request_slot, self._token_slot, self._ramp_slot)
        slot = max(slot, self._rate.next_send())
        return slot if self._latency is not None else max(slot, self._initial_slot(in_flight))

    def sent(self, now: float, tokens: float) -> Ticket:
        if self._limits.requests_per_minute:
            self._request_slot = now + 60 / self._limits.requests_per_minute
        self._token_slot = now
        self.charge(tokens)
        if self._latency is not None:
            # Spread out, so that the first refusal of a rate limit is seen before many more.
            gap = self._latency / (2 * self._window)
            catch_up = 4 * gap
            if self._limits.concurrency:
                gap = min(gap, _TURNAROUND_SECONDS)
                # Time that a busy machine lost is made up, but not time spent waiting for replies.
                catch_up = 0 if self._was_full else self._window * gap
                self._was_full = False
            self._ramp_slot = max(self._ramp_slot, now - catch_up) + gap
        return self._rate.sent(now)

    def charge(self, tokens: float) -> None:
        """Count tokens against --tpm. A negative number gives back an overestimate."""
        if self._limits.tokens_per_minute:
            self._token_slot += tokens * 60 / self._limits.tokens_per_minute

    def answered(self, sent_at: float, now: float) -> None:
        seconds = now - sent_at
        self._failing *= 1 - _SMOOTHING
        if self._latency is None or len(self._first_latencies) < _BASELINE_REPLIES:
            self._first_latencies.append(seconds)
            self._latency = sum(self._first_latencies) / len(self._first_latencies)
        self._latency += _SMOOTHING * (seconds - self._latency)
        baseline = sum(self._first_latencies) / len(self._first_latencies)
        # A server that only queues what it is sent gets slower, until requests time out.
        if self._latency <= max(3 * baseline, _SILENCE_SECONDS):
            self._window = min(self._window + 1, self.max_concurrency)

    def refused(self, ticket: Ticket, now: float, retry_after: float | None) -> None:
        self._heard_at = now
        self._rate.refused(ticket, now, retry_after)

    def failed(self, sent_at: float, now: float) -> None:
        self._heard_at = now
        self._failing += _SMOOTHING * (1 - self._failing)
        # Scattered failures say nothing about load; a large share of them does.
        if self._failing > 0.4 and sent_at > self._narrowed_at:
            self._narrowed_at = now
            self._window = max(self._window / 2, min(_INITIAL_CONCURRENCY, self.max_concurrency))

    def _initial_slot(self, in_flight: int) -> float:
        # Under a budget, the first reply shows which model is billed before more are sent.
        careful = self._limits.max_cost is not None
        if in_flight < (1 if careful else _INITIAL_CONCURRENCY):
            return -math.inf
        if in_flight >= (_INITIAL_CONCURRENCY if careful else _FIRST_WINDOW):
            return math.inf
        return self._heard_at + _SILENCE_SECONDS
