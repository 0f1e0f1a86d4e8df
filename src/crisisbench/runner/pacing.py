"""Decides when to send the next request, and when to give up on a server.

The time is always passed in, so nothing here reads a clock.
"""

import math
import sys
from collections import deque
from dataclasses import dataclass
from itertools import pairwise

from crisisbench.core.errors import CrisisbenchError
from crisisbench.models.protocols import FunctionError, SetupError, TransientError, UnreachableError
from crisisbench.runner.limits import Limits

# A measurement covers at least this long, and looks back over at least this many requests.
_SPAN_SECONDS = 1.0
_SPAN_REQUESTS = 20
# Before any limit is known, scattered refusals are let pass: this share, and this many more.
_TOLERATED_SHARE = 0.06
_TOLERATED_EXCESS = 8
# Growth each second while the limit is far from known. Each measurement damps it.
_FIRST_SEARCH = 0.6
_SEARCH_DAMPING = 4
# After this many requests in a row get through, the rate has crept up to double.
_DOUBLING_REQUESTS = 400
# A wait this short is a server's way of saying "soon": only the refused request waits.
_SHORT_WAIT_SECONDS = 2.0
_MAX_PAUSE_SECONDS = 10.0
_FIRST_PAUSE_SECONDS = 0.5
_BLOCKED_RUN = 3
_BLOCKED_SECONDS = 0.25
# With no refusal for longer than any limit's window, the limit may have been raised.
_STALE_SECONDS = 65.0
_SLOWEST_RATE = 0.05
# A timer is late by up to this much, which at a high rate must be made up.
_CATCH_UP_SECONDS = 0.02


@dataclass(frozen=True, slots=True)
class Ticket:
    """A request's place in the order of sending."""

    number: int
    sent_at: float


@dataclass(frozen=True)
class _Mark:
    """A moment when the limiter had nothing left."""

    ticket: Ticket
    refusals: int


class RateLimitEstimator:
    """Estimates a rate limit that the server does not announce, from its refusals alone.

    A limiter that refuses has nothing left, so what got through between two refusals shows its
    rate, whatever burst it allows. Sending drops to that rate, and then creeps up with each
    request. That keeps refusals as rare at a low rate as at a high one.
    """

    def __init__(self, now: float) -> None:
        self._rate = math.inf
        self._slot = self._paused_until = now
        self._recent: deque[Ticket] = deque()
        self._sent = self._refused = self._streak = 0
        self._tolerated, self._excess = _TOLERATED_SHARE, 0.0
        self._search = _FIRST_SEARCH
        self._runs: dict[int, Ticket] = {}
        self._last_refused = Ticket(0, now)
        self._mark = self._blocked = _Mark(self._last_refused, 0)
        self._measured: deque[tuple[float, _Mark]] = deque(maxlen=6)
        self._probe_seconds = 0.0

    def next_send(self) -> float:
        return max(self._slot, self._paused_until)

    def sent(self, now: float) -> Ticket:
        self._sent += 1
        self._streak += 1
        self._excess = max(0.0, self._excess - self._tolerated)
        ticket = Ticket(self._sent, now)
        recent = self._recent
        recent.append(ticket)
        while len(recent) > _SPAN_REQUESTS and recent[0].sent_at < now - _SPAN_SECONDS:
            recent.popleft()
        if self._rate < math.inf:
            gap = 1 / self._rate
            # If something else holds sending back, a higher rate would go untested.
            if now < self.next_send() + gap + _CATCH_UP_SECONDS:
                if now - self._last_refused.sent_at > _STALE_SECONDS:
                    self._search = max(self._search, _FIRST_SEARCH / _SEARCH_DAMPING)
                creep = 2 * math.log(2) * self._streak / _DOUBLING_REQUESTS**2
                self._rate *= 1 + creep + self._search * min(gap, 0.25)
            self._slot = max(self._slot, now - _CATCH_UP_SECONDS) + gap
            self._slot, self._probe_seconds = max(self._slot, now + self._probe_seconds), 0.0
        return ticket

    def refused(self, ticket: Ticket, now: float, retry_after: float | None) -> None:
        wait = retry_after or 0.0
        self._refused += 1
        self._excess += 1
        self._streak = 0
        mark, first = _Mark(ticket, self._refused), self._start_of_run(ticket)
        if self._rate == math.inf:
            in_a_row = ticket.number - first.number >= 2 and self._tolerated == _TOLERATED_SHARE
            if in_a_row or self._excess > _TOLERATED_EXCESS or wait > _SHORT_WAIT_SECONDS:
                self._begin(mark, now, wait)
        elif ticket.sent_at < self._paused_until - _CATCH_UP_SECONDS:
            # It was on its way before the pause began.
            if wait > _SHORT_WAIT_SECONDS:
                self._pause(now + wait)
        elif wait > _SHORT_WAIT_SECONDS or _is_blocked(first, ticket):
            self._wait_out(mark, first, now, wait)
        elif ticket.sent_at - first.sent_at < _SPAN_SECONDS:
            self._measure(mark)
        self._last_refused = ticket

    def _start_of_run(self, ticket: Ticket) -> Ticket:
        """Return the first of the requests up to this one that were all refused."""
        first = ticket
        while first.number - 1 in self._runs:
            first = self._runs[first.number - 1]
        self._runs[ticket.number] = first
        return first

    def _pause(self, until: float) -> None:
        self._paused_until = max(self._paused_until, until)

    def _begin(self, mark: _Mark, now: float, wait: float) -> None:
        last = mark.ticket
        let_in = sum(
            last.sent_at - _SPAN_SECONDS < ticket.sent_at and ticket.number not in self._runs
            for ticket in self._recent
            if ticket.number < last.number
        )
        self._rate = max(let_in, 1) / _SPAN_SECONDS
        self._mark, self._blocked, self._search = mark, mark, _FIRST_SEARCH
        self._tolerated = _TOLERATED_SHARE
        self._measured.clear()
        self._pause(max(now + wait, last.sent_at + _FIRST_PAUSE_SECONDS))

    def _wait_out(self, mark: _Mark, first: Ticket, now: float, wait: float) -> None:
        """Pause while nothing gets through, as when a limit by the minute is used up."""
        lasted = mark.ticket.sent_at - first.sent_at
        if lasted > _SPAN_SECONDS or wait > _SHORT_WAIT_SECONDS:
            if first.sent_at - self._blocked.ticket.sent_at > _MAX_PAUSE_SECONDS:
                self._rate = min(self._rate, _rate_between(self._blocked, mark))
                self._search, self._blocked = 0.0, mark
            self._pause(now + max(wait, min(lasted, _MAX_PAUSE_SECONDS)))
        else:
            self._measure(mark)
            self._pause(now + max(lasted, _BLOCKED_SECONDS) / 2)
        # The first request after the pause goes alone.
        self._probe_seconds = 1.1 * min(now - mark.ticket.sent_at, _SPAN_SECONDS)

    def _measure(self, mark: _Mark) -> None:
        since, last, oldest = self._mark, mark.ticket, self._recent[0]
        if last.sent_at - since.ticket.sent_at < _SPAN_SECONDS - _CATCH_UP_SECONDS:
            return
        through = _rate_between(since, mark)
        if self._last_refused.number < oldest.number < last.number:
            # After a long climb, the latest stretch is nearer to the limit than the average.
            latest = _rate_between(_Mark(oldest, mark.refusals - 1), mark)
            through = (max(through, latest) + latest) / 2
        self._rate = min(self._rate, max(through, self._rate / 8))
        self._mark = mark
        self._search /= _SEARCH_DAMPING
        self._measured.append((through, mark))
        self._detect_random_refusals()

    def _detect_random_refusals(self) -> None:
        """Stop slowing down if the server refuses a share of requests at any rate.

        Under a real limit the same amount keeps getting through. Here it falls as we slow down.
        """
        rates = [rate for rate, _ in self._measured]
        falls = sum(later < 0.98 * earlier for earlier, later in pairwise(rates))
        if falls >= 3 and rates[-1] < 0.8 * sorted(rates)[-2]:
            first, last = self._measured[0][1], self._measured[-1][1]
            sent = max(1, last.ticket.number - first.ticket.number)
            share = (last.refusals - first.refusals) / sent
            self._tolerated = min(0.8, 1.5 * share + _TOLERATED_SHARE)
            self._rate, self._excess = math.inf, 0.0


def _is_blocked(first: Ticket, last: Ticket) -> bool:
    """Return whether a run of refusals is long enough for every request to wait."""
    length, lasted = last.number - first.number, last.sent_at - first.sent_at
    return length >= _SPAN_REQUESTS or (length >= _BLOCKED_RUN and lasted > _BLOCKED_SECONDS)


def _rate_between(earlier: _Mark, later: _Mark) -> float:
    let_in = later.ticket.number - earlier.ticket.number - (later.refusals - earlier.refusals)
    seconds = max(later.ticket.sent_at - earlier.ticket.sent_at, _CATCH_UP_SECONDS)
    return max(let_in / seconds, _SLOWEST_RATE)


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
    """Decides how many requests may be in flight, and when the next one may go."""

    def __init__(self, limits: Limits, now: float, *, proven: bool = False) -> None:
        """A `proven` model has just answered this command, so it gets no cautious start."""
        self._proven = proven
        self.max_concurrency = limits.concurrency or _default_max_concurrency()
        self._limits = limits
        self._rate = RateLimitEstimator(now)
        self._window = float(limits.concurrency or min(_FIRST_WINDOW, self.max_concurrency))
        self._heard_at = now
        self._narrowed_at = -math.inf
        self._failing = 0.0
        self._was_full = True
        self._first_latencies: list[float] = []
        self._latency: float | None = None
        self._request_slot = self._token_slot = self._ramp_slot = now

    def next_send(self, in_flight: int) -> float:
        """Return when one more request may go, or infinity if a reply must come first."""
        if in_flight >= int(self._window):
            self._was_full = True
            return math.inf
        slot = max(self._request_slot, self._token_slot, self._ramp_slot)
        slot = max(slot, self._rate.next_send())
        started = self._proven or self._latency is not None
        return slot if started else max(slot, self._initial_slot(in_flight))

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


# Distinct requests that fail, with no answer between them, before the server is suspected.
_SUSPECT_FAILURES = 8
_SUSPECT_REJECTIONS = 20
_MAX_BACKOFF = 30.0
MAX_RETRY_AFTER = 300.0
# With the default retries this outlasts a limit that is counted by the minute.
_RATE_LIMIT_SECONDS_PER_TRY = 15.0


def backoff(failures: int) -> float:
    return min(0.25 * 2.0 ** min(failures, 16), _MAX_BACKOFF)


class CircuitBreaker:
    """Tells an outage from a few bad rows, and decides when to give up on a server."""

    def __init__(self, retries: int, *, has_cached: bool = False) -> None:
        self._retries = retries
        # Cached replies show that the settings work, as fresh ones do.
        self._settings_work = has_cached
        # What stops the run if it ends with no answer.
        self.setup_error: SetupError | None = None
        self._ever_answered = self._only_retries_left = False
        self._failed: set[str] = set()
        self._rejected = self._refused = self._probes = 0
        self._since = math.inf
        self.resume_at = -math.inf

    @property
    def doubtful(self) -> bool:
        return len(self._failed) + self._rejected >= 3

    @property
    def suspect(self) -> bool:
        """Whether the server may be down. If so, it is probed with one request at a time."""
        if self._only_retries_left:
            return False
        return len(self._failed) >= _SUSPECT_FAILURES or self._rejected >= _SUSPECT_REJECTIONS

    def all_tried(self) -> None:
        """Note that only failing rows remain, so their failures no longer suggest an outage."""
        self._only_retries_left = self._ever_answered

    def answered(self) -> None:
        self._ever_answered = self._settings_work = True
        self.setup_error = None
        self._failed.clear()
        self._rejected = self._refused = self._probes = 0
        self._since, self.resume_at = math.inf, -math.inf

    def rejected(self, error: CrisisbenchError, *, alone: bool) -> CrisisbenchError | None:
        """Record a rejection, and return any reason to stop.

        `alone` means no other is in flight.
        """
        if isinstance(error, FunctionError):
            return None
        self._rejected += 1
        cause = error.failure if isinstance(error, SetupError) else error
        if isinstance(error, SetupError) and not self._settings_work:
            self.setup_error = error
        if alone and self.suspect and self._rejected >= _SUSPECT_REJECTIONS:
            return self.setup_error or CrisisbenchError(
                f"Stopped after {self._rejected} requests in a row were rejected. "
                f"The last error: {cause}"
            )
        return None

    def failed(
        self, key: str, error: TransientError, sent_at: float, now: float, *, alone: bool
    ) -> CrisisbenchError | None:
        if (error.retry_after or 0) > MAX_RETRY_AFTER:
            return CrisisbenchError(
                f"Stopped because the server asks for a wait of {error.retry_after:,.0f} s: {error}"
            )
        self._since = min(self._since, sent_at)
        lasted = now - self._since
        if error.rate_limited:
            self._refused += 1
            patience = _RATE_LIMIT_SECONDS_PER_TRY * (self._retries + 1)
            if alone and lasted > patience and self._refused > _SUSPECT_FAILURES // 2:
                return CrisisbenchError(
                    f"Stopped because every request for {lasted:.0f} s hit a rate limit. {error}"
                )
            return None
        self._failed.add(key)
        if not (alone and self.suspect and len(self._failed) >= _SUSPECT_FAILURES):
            return None
        if lasted >= self._outage_seconds(error):
            return CrisisbenchError(
                f"Stopped after {len(self._failed)} requests in a row failed, over "
                f"{lasted:.0f} s. The last error: {error}"
            )
        self._probes += 1
        self.resume_at = now + max(min(backoff(self._probes), 8.0), error.retry_after or 0)
        return None

    def _outage_seconds(self, error: TransientError) -> float:
        seconds = sum(backoff(failures + 1) for failures in range(min(self._retries, 1000)))
        if self._ever_answered:
            return 3 * seconds
        # A server that was never reached is more likely a wrong address than an outage.
        return seconds / 5 if isinstance(error, UnreachableError) else seconds
