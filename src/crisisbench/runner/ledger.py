"""Tracks one `Runner.collect` call: its replies, their cost, and why sending stopped."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from crisisbench.core.chat import Deployment, Reply, Request, Stop
from crisisbench.core.errors import CrisisbenchError, UnsavedRepliesError
from crisisbench.core.sequences import HELD_CHARACTERS, Lazy, Spool
from crisisbench.models.protocols import AttemptError, may_be_billed
from crisisbench.models.providers import same_model
from crisisbench.models.reply_checks import ContextCheck, checked
from crisisbench.runner.cache import ReplyCache, request_keys
from crisisbench.runner.limits import Budget, Limits
from crisisbench.runner.prices import Pricing, is_fully_counted
from crisisbench.runner.reuse import Session, is_pinned
from crisisbench.store.upgrade import upgrade_cached_reply

# Each attempt is billed, and after three empty replies a fourth is unlikely to have text.
_MAX_EMPTY_RETRIES = 2
_RECENT_REQUESTS = 512


@dataclass(frozen=True)
class Progress:
    total: int
    # Positions with a reply or an error, the cached ones included.
    done: int
    cached: int
    # US dollars in this call. None once the cost of a reply is unknown.
    spent: float | None
    note: str | None = None


@dataclass(frozen=True)
class Collected:
    replies: Sequence[Reply]
    # Distinct requests that went to the model, however many attempts each took.
    sent: int
    # Positions answered from the cache.
    cached: int
    spent: float | None
    warnings: tuple[str, ...] = ()
    stopped: CrisisbenchError | None = None
    # Of `cached`, those that a model that can change gave earlier: with --cache, and without.
    reused: int = 0
    resumed: int = 0


class Ledger:
    def __init__(
        self,
        deployment: Deployment,
        requests: Sequence[Request],
        cache: ReplyCache,
        limits: Limits,
        *,
        session: Session | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        on_request: Callable[[Request], None] | None = None,
        on_reply: Callable[[int, Reply], None] | None = None,
    ) -> None:
        self.deployment = deployment
        self._cache, self._session = cache, session or Session()
        self._pinned = is_pinned(deployment)
        # At a custom address, any reply may show that another model stands behind the name.
        self.needs_session = not self._pinned or deployment.endpoint is not None
        # The positions of each distinct request that has no reply yet.
        self.waiting: dict[str, list[int]] = {}
        self._longest, self._on_request = 1, on_request
        for position, key in enumerate(request_keys(deployment, map(self._measured, requests))):
            self.waiting.setdefault(key, []).append(position)
        # A key is dropped once it has its reply, so that a long run does not keep them all.
        self._sent_and_waiting: set[str] = set()
        self._sent = 0
        # Whether the model answered an earlier call of the same command, and this one.
        self.proven = self.got_reply = False
        self.cached = self._from_earlier = 0
        self.answered_by: set[str] = set()
        self.warnings: list[str] = []
        self.stopped: CrisisbenchError | None = None
        # Asking for a request may build it again, and one in flight is asked for several times.
        recent = min(_RECENT_REQUESTS, HELD_CHARACTERS // self._longest)
        self._request_at = request_at = lru_cache(recent)(requests.__getitem__)
        self._use_cache = limits.use_cache
        self._repricing = None if limits.price is None else Pricing(deployment, limits.price)
        self._on_progress = on_progress
        self._on_reply = on_reply
        # The replies are kept in the order of arrival, and `_places` maps each position to one.
        self._replies = Spool[Reply]()
        self._places = array("q", [-1]) * len(requests)
        self._empty_retries = min(limits.retries, _MAX_EMPTY_RETRIES)
        self._empties: Counter[str] = Counter()
        self._spent: float | None = 0.0
        # These are US dollars by request key. `Reply` explains both costs.
        self._retry_costs: defaultdict[str, float] = defaultdict(float)
        self._unconfirmed_costs: defaultdict[str, float] = defaultdict(float)
        self.unsaved = 0
        # A reference to `self` would make a cycle, which keeps the requests in memory afterwards.
        self._context = ContextCheck(lambda position: request_at(position).messages)

    def _measured(self, request: Request) -> Request:
        self._longest = max(self._longest, request.characters())
        if self._on_request is not None:
            self._on_request(request)
        return request

    def request(self, key: str) -> Request:
        return self._request_at(self.waiting[key][0])

    def requests(self, keys: Iterable[str]) -> Sequence[Request]:
        """Return these requests as a sequence that stays readable after they are answered."""
        return Lazy(self._request_at, [self.waiting[key][0] for key in keys], Request.characters)

    def count_as_sent(self, key: str) -> None:
        """Count a request that goes to the model, once however many attempts it takes."""
        self._sent += key not in self._sent_and_waiting
        self._sent_and_waiting.add(key)

    def load_cached(self) -> None:
        for key in list(self.waiting):
            self.load_from_cache(key)
        if self._cache.unreadable:
            self.warnings.append(
                f"{len(self._cache.unreadable):,} cached replies could not be read, so their "
                "requests are sent again."
            )
        self.report()

    def load_from_cache(self, key: str) -> bool:
        """Answer a request from the cache, and return whether that was possible."""
        if self._use_cache is False:
            return False
        reply = self._cache.get(key)
        reply = reply and upgrade_cached_reply(reply, self.deployment)
        if reply is None:
            return False
        if self._can_change(reply):
            own = reply.session == self._session.token
            if not (own or self._use_cache):
                return False
            if self._session.resumed or not own:
                self._from_earlier += len(self.waiting[key])
        if reply.session:
            reply = reply.model_copy(update={"session": None})
        if self._repricing is not None:
            reply = reply.model_copy(update={"cost": self._repricing.cost(reply)})
        self.cached += len(self.waiting[key])
        self._resolve(key, reply)
        return True

    def _can_change(self, reply: Reply) -> bool:
        """Return whether the reply came from something that can change behind its name."""
        if not (self._pinned and self.needs_session):
            return self.needs_session
        return bool(reply.model and not same_model(self.deployment.model, reply.model))

    def charge(self, key: str, retry_cost: float, unconfirmed_cost: float) -> None:
        """Add to what a request has cost besides its reply."""
        if not (retry_cost or unconfirmed_cost):
            return
        self._retry_costs[key] += retry_cost
        self._unconfirmed_costs[key] += unconfirmed_cost
        if self._spent is not None:
            self._spent += retry_cost

    def record(self, key: str, reply: Reply, *, recoverable: bool = False) -> bool:
        """Record a new reply. Return False if it could not be written to the cache.

        A reply is `recoverable` if it can be fetched again without paying. An empty one leaves
        its request `waiting`, until it has had its retries.
        """
        reply = checked(reply, self.deployment)
        if reply.stop is Stop.EMPTY and key in self.waiting:
            self._empties[key] += 1
            if self._empties[key] <= self._empty_retries:
                self.charge(key, reply.cost or 0.0, 0.0)
                return True
        reply, stored = self._with_charges(key, reply), True
        self.got_reply |= reply.stop is not Stop.ERROR
        try:
            token = {"session": self._session.token}
            cached = reply.model_copy(update=token) if self._can_change(reply) else reply
            self._cache.put(key, self.deployment, cached)
        except CrisisbenchError as error:
            self.stop(error)
            stored = False
            self.unsaved += not recoverable
        if key in self.waiting:
            if self._spent is not None and reply.cost is not None:
                self._spent += reply.cost
            elif reply.stop is not Stop.ERROR:
                self._spent = None
            self._resolve(key, reply)
            self.report()
        return stored

    def fail(self, key: str, cause: str) -> None:
        self.record(key, Reply(stop=Stop.ERROR, detail=cause))

    def stop(self, cause: CrisisbenchError) -> None:
        self.stopped = self.stopped or cause

    def report(self, note: str | None = None) -> None:
        if self._on_progress is not None:
            total, done = len(self._places), len(self._replies)
            self._on_progress(Progress(total, done, self.cached, self._spent, note))

    def close(self) -> Collected:
        cause = str(self.stopped or "The model returned no reply to this request.")
        unanswered = Reply(stop=Stop.ERROR, detail=cause)
        for key in list(self.waiting):
            self._resolve(key, self._with_charges(key, unanswered))
        self._fail_cut_prompts()
        self._report_losses()
        replies = self._replies
        return Collected(
            replies=Lazy(lambda place: unanswered if place < 0 else replies[place], self._places),
            sent=self._sent,
            cached=self.cached,
            spent=self._spent,
            warnings=tuple(self.warnings),
            stopped=self.stopped,
            reused=self._from_earlier if self._use_cache else 0,
            resumed=0 if self._use_cache else self._from_earlier,
        )

    def _fail_cut_prompts(self) -> None:
        """Turn the answers to prompts that the server cut into errors, and uncache them."""
        ceiling, positions = self._context.find_ceiling()
        if not positions:
            return
        cause = (
            f"The server read only {ceiling:,} tokens of a longer prompt. Raise its context (in "
            "Ollama, OLLAMA_CONTEXT_LENGTH), or lower --context."
        )
        for position in positions:
            cut = self._replies[self._places[position]]
            error = Reply(
                stop=Stop.ERROR,
                detail=cause,
                retry_cost=cut.retry_cost + (cut.cost or 0.0),
                unconfirmed_cost=cut.unconfirmed_cost,
            )
            self._set_reply(position, error)
        try:
            self._cache.forget(request_keys(self.deployment, map(self._request_at, positions)))
        except CrisisbenchError as error:
            self.stop(error)

    def _with_charges(self, key: str, reply: Reply) -> Reply:
        charges = {
            "retry_cost": self._retry_costs.get(key, 0.0),
            "unconfirmed_cost": self._unconfirmed_costs.get(key, 0.0),
        }
        return reply.model_copy(update=charges) if any(charges.values()) else reply

    def _report_losses(self) -> None:
        if unconfirmed := [cost for cost in self._unconfirmed_costs.values() if cost]:
            self.warnings.append(
                f"{self.deployment.model}: up to ${max(sum(unconfirmed), 0.0001):,.4f} more may "
                "have been billed for unreported tokens."
            )
        if self.unsaved:
            replies = "1 reply" if self.unsaved == 1 else f"{self.unsaved:,} replies"
            # This is a warning too, since a failure to store the run may take the error's place.
            self.warnings.append(f"{replies} could not be cached, and will be asked for again.")
            self.stopped = UnsavedRepliesError(str(self.stopped))

    def _resolve(self, key: str, reply: Reply) -> None:
        reply = checked(reply, self.deployment, self.request(key).messages)
        if reply.model:
            self.answered_by.add(reply.model)
        self._context.add(self.waiting[key], reply)
        self._sent_and_waiting.discard(key)
        for index, position in enumerate(self.waiting.pop(key)):
            if index == 1:
                # It was paid for once, so sums over the positions must count it once.
                cost = None if reply.cost is None else 0.0
                free = {"cost": cost, "retry_cost": 0.0, "unconfirmed_cost": 0.0}
                reply = reply.model_copy(update={"usage": None, "seconds": None, **free})
            self._set_reply(position, reply)

    def _set_reply(self, position: int, reply: Reply) -> None:
        self._replies.append(reply)
        self._places[position] = len(self._replies) - 1
        if self._on_reply is not None:
            self._on_reply(position, reply)


class Billing:
    """Charges each attempt to the budget. It starts with `reserve`, and ends with one outcome."""

    def __init__(self, ledger: Ledger, budget: Budget, pricing: Pricing) -> None:
        self.ledger, self._budget, self.pricing = ledger, budget, pricing
        self.reserved: dict[str, float] = {}

    def reserve(self, key: str, *, regardless: bool = False) -> bool:
        """Reserve the request's maximum cost, if it fits or was already submitted."""
        request = self.ledger.request(key)
        amount = self._budget.reserve(self.pricing, request, regardless=regardless)
        if amount is None and not regardless:
            return False
        self.reserved[key] = amount or 0.0
        return True

    def exhausted(self, key: str) -> CrisisbenchError:
        return self._budget.exhausted(self.pricing, self.ledger.request(key))

    def release(self, key: str) -> None:
        """End an attempt that was not billed."""
        self._budget.settle(self.reserved.pop(key), 0.0, 0.0)

    def failed(self, key: str, reported: Reply | None = None) -> None:
        """End an attempt that gave no answer but may be billed. `reported` has any token counts."""
        cost, unconfirmed = self._charge(key, reported or Reply(stop=Stop.ERROR))
        self.ledger.charge(key, cost or 0.0, unconfirmed)

    def raised(self, key: str, error: AttemptError) -> None:
        if may_be_billed(error):
            self.failed(key, error.billed)
        else:
            self.release(key)

    def answered(self, key: str, reply: Reply) -> Reply:
        """End an attempt that gave a reply, and return that reply with its cost."""
        if key not in self.reserved:
            # A row of an earlier command's job, which this command did not ask for.
            return reply.model_copy(update={"cost": self.pricing.cost(reply)})
        cost, unconfirmed = self._charge(key, reply)
        self.ledger.charge(key, 0.0, unconfirmed)
        return reply.model_copy(update={"cost": cost})

    def abandon(self) -> None:
        """Charge for the attempts in flight, which are billed even if nobody waits for them."""
        for key in list(self.reserved):
            self.failed(key)

    def _charge(self, key: str, reply: Reply) -> tuple[float | None, float]:
        request, reserved = self.ledger.request(key), self.reserved.pop(key)
        cost, unconfirmed = self.pricing.cost(reply), 0.0
        counted = is_fully_counted(reply)
        if self._budget.limit is not None or not counted:
            self.pricing.learn(request, reply.model_copy(update={"cost": cost}))
        if cost is None or not counted:
            worst = max(reserved, self.pricing.ceiling(request) or 0.0)
            unconfirmed = max(worst - (cost or 0.0), 0.0)
        self._budget.settle(reserved, cost or 0.0, unconfirmed)
        return cost, unconfirmed
