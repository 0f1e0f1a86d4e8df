"""Works out what a reply cost, and the most that a request can cost."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import Field

from crisisbench.core.chat import Deployment, Reply, Request, Stop, Usage
from crisisbench.core.records import Record
from crisisbench.models.providers import cloud_of, provider_named, same_model
from crisisbench.models.registry import listing_of

_MILLION = 1_000_000
# These requests were rejected before any token was read.
_UNBILLED = (Stop.BLOCKED, Stop.PROMPT_TOO_LONG)
# Room for what a provider adds: a chat template, and its instructions for a schema.
_TEMPLATE_TOKENS_PER_MESSAGE = 32
_SCHEMA_INSTRUCTION_TOKENS = 1024
# Some list prices depend on the date or the time of day.
_FRESH_SECONDS = 60
_MAX_BATCH_HOURS = 48


class Price(Record):
    """US dollars per million tokens. Cached input costs the same as input unless it is given."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(default=None, ge=0)
    # For a function, a URL or a guard service, which counts no tokens: US dollars for each call.
    per_call: float | None = Field(default=None, ge=0, exclude_if=lambda value: value is None)

    def __init__(self, *rates: float | None, **named: float | None) -> None:
        names = list(type(self).model_fields)[: len(rates)]
        super().__init__(**dict(zip(names, rates, strict=True)), **named)


@dataclass(frozen=True)
class _Rates:
    """The rates for a prompt of more than `above` tokens."""

    input: float
    cached: float
    cache_write: float
    output: float
    reasoning: float
    per_request: float = 0.0
    above: int = -1

    def cost(self, usage: Usage) -> float:
        fresh = max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens)
        visible = max(0, usage.output_tokens - usage.reasoning_tokens)
        return (
            self.per_request
            + (
                fresh * self.input
                + usage.cached_tokens * self.cached
                + usage.cache_write_tokens * self.cache_write
                + visible * self.output
                + usage.reasoning_tokens * self.reasoning
            )
            / _MILLION
        )

    def ceiling(self, input_tokens: int, output_tokens: int) -> float:
        return (
            self.per_request
            + (
                input_tokens * max(self.input, self.cached, self.cache_write)
                + output_tokens * max(self.output, self.reasoning)
            )
            / _MILLION
        )


@dataclass(frozen=True)
class _PriceList:
    now: tuple[_Rates, ...]
    # Every rate that may be in force before the reply comes.
    possible: frozenset[_Rates]


class Pricing:
    """The prices of one deployment, and of any other model that answers in its place."""

    def __init__(self, deployment: Deployment, price: Price | None, *, batch: bool = False) -> None:
        self._deployment = deployment
        self._batch = batch
        self._given = None if price is None else _given_listing(price)
        self.per_call = price.per_call if price else None
        # A guard service takes a longer text in parts, with a call and a line of reply for each.
        limit = deployment.sent.get("max_characters") if deployment.provider == "guard" else None
        self._longest_part = limit if isinstance(limit, int) else None
        self._listings: dict[str, _PriceList | None] = {}
        self._looked_up = time.monotonic()
        self._answering = _known_to_answer(deployment)
        self._overrun = 1.0

    def is_known(self) -> bool:
        return self._listing(self._deployment.model) is not None

    def cost(self, reply: Reply) -> float | None:
        if self.per_call is not None:
            calls = 1 + reply.text.count("\n") if self._longest_part else 1
            return None if reply.stop is Stop.ERROR else self.per_call * calls
        listing = self._listing(reply.model or self._deployment.model)
        if listing is None:
            return None
        if reply.usage is None:
            return 0.0 if reply.stop in _UNBILLED else None
        if reply.text and not is_fully_counted(reply):
            return None
        tokens = reply.usage.input_tokens
        tier = next(rates for rates in reversed(listing.now) if tokens > rates.above)
        return tier.cost(reply.usage)

    def ceiling(self, request: Request) -> float | None:
        """Return the most that one attempt can cost, at the dearest model that may answer."""
        return self.ceiling_for(self.most_billed_units(request))

    def most_billed_units(self, request: Request) -> int:
        """Return the most input tokens in a request, or its calls if it is priced by the call."""
        if self.per_call is None:
            return _most_input_tokens(request)
        if self._longest_part is None:
            return 1
        from crisisbench.models.guards import split_text

        return sum(1 for _ in split_text(request.messages[0].content, self._longest_part))

    def ceiling_for(self, units: int) -> float | None:
        if self.per_call is not None:
            return self.per_call * units
        most = 0.0
        for model in self._answering:
            listing = self._listing(model)
            if listing is None:
                return None
            for rates in listing.possible:
                if units > rates.above:
                    most = max(most, rates.ceiling(units, self._deployment.output_cap))
        return most * self._overrun

    def expect(self, models: Iterable[str]) -> None:
        """Let ceilings allow for models that have answered in this one's place before."""
        self._answering.update(models)

    def learn(self, request: Request, reply: Reply) -> None:
        """Raise later ceilings if another model answered, or the server billed past its cap."""
        if reply.model:
            self._answering.add(reply.model)
        ceiling = self.ceiling(request)
        if ceiling and reply.cost and reply.cost > ceiling:
            self._overrun *= reply.cost / ceiling

    def unpriced_models(self) -> list[str]:
        return sorted(model for model in self._answering if self._listing(model) is None)

    def _listing(self, model: str) -> _PriceList | None:
        if self._given is not None:
            return self._given
        if time.monotonic() - self._looked_up > _FRESH_SECONDS:
            self._listings, self._looked_up = {}, time.monotonic()
        if model not in self._listings:
            asked = self._deployment.model
            found = _look_up(self._deployment, model, self._batch)
            if found is None and _is_snapshot(model, asked):
                found = _look_up(self._deployment, asked, self._batch)
            self._listings[model] = found
        return self._listings[model]


def add_costs(*costs: float | None) -> float | None:
    """Add costs, or return None if any is unknown."""
    return None if None in costs else sum((cost or 0.0 for cost in costs), 0.0)


def is_fully_counted(reply: Reply) -> bool:
    """Return whether a reply shows all that it was billed for. A count of 0 is a missing one."""
    usage = reply.usage
    if usage is None:
        # A provider may bill for a prompt that it blocks, but not for one that does not fit.
        return reply.stop is Stop.PROMPT_TOO_LONG
    if usage.cached_tokens + usage.cache_write_tokens > usage.input_tokens:
        return False
    return usage.output_tokens > (usage.reasoning_tokens if reply.text else 0)


def expected_to_answer(deployment: Deployment) -> str:
    """Return the model whose price an estimate should use."""
    listed = listing_of(deployment.provider, deployment.model)
    return (listed and listed.answered_by) or deployment.model


def _known_to_answer(deployment: Deployment) -> set[str]:
    """Return the model, and every model that the provider is known to put in its place."""
    models = set()
    model: str | None = deployment.model
    while model is not None and model not in models:
        models.add(model)
        listed = listing_of(deployment.provider, model)
        model = listed.answered_by if listed else None
    return models


def _is_snapshot(answered: str, asked: str) -> bool:
    date = answered.removeprefix(f"{asked}-").replace("-", "")
    return date.isdigit() and len(date) >= 3


def _most_input_tokens(request: Request) -> int:
    # No tokenizer makes more than one token of a byte.
    tokens = sum(
        len(message.content.encode("utf-8", "surrogatepass")) + _TEMPLATE_TOKENS_PER_MESSAGE
        for message in request.messages
    )
    if request.answer_schema is not None:
        tokens += len(json.dumps(request.answer_schema)) + _SCHEMA_INSTRUCTION_TOKENS
    return tokens


def _given_listing(price: Price) -> _PriceList:
    cached = price.input if price.cached_input is None else price.cached_input
    rates = _Rates(price.input, cached, price.input, price.output, price.output)
    return _PriceList((rates,), frozenset([rates]))


def _look_up(deployment: Deployment, model: str, batch: bool) -> _PriceList | None:
    ours = provider_named(deployment.provider)
    if ours.cloud_ids:
        asked = ours.model_id(deployment.model)
        if asked is None:
            return None
        # A cloud's price depends on the region in the id, which replies leave out.
        model = asked if same_model(asked, model) else model
    # The host comes first: a gateway has its own prices, whichever SDK talks to it.
    sellers: list[tuple[str | None, str | None]] = []
    if deployment.endpoint and deployment.endpoint.startswith("https://"):
        sellers.append((None, deployment.endpoint))
    if source := ours.price_source:
        sellers.append((source, None))
    for provider_id, url in sellers:
        from genai_prices.data_snapshot import get_snapshot

        try:
            provider = get_snapshot().find_provider(None, provider_id, url)
        except LookupError:
            continue
        found = provider.find_model(model, all_providers=get_snapshot().providers)
        if found is None:
            return None
        # A reseller that borrows another's list prices does not share its batch discount.
        discounted = batch and any(found is listed for listed in provider.models)
        context = {"processing": "batch"} if discounted else None
        now = _before_rerouting(deployment, provider.id, found.id) or datetime.now(UTC)
        by_hour = [
            _tiers(found.get_prices(now + timedelta(hours=hour), context))
            for hour in range(1 + (_MAX_BATCH_HOURS if batch else 1))
        ]
        possible = frozenset(rates for tiers in by_hour for rates in tiers)
        return _PriceList(by_hour[0], possible) if by_hour[0] else None
    return None


def _before_rerouting(deployment: Deployment, maker: str, model: str) -> datetime | None:
    """Return a time at which a model still had its own price, if a cloud still serves it.

    Once the maker answers with another model, the list has that one's price under the old name.
    """
    listed = listing_of(maker, model)
    if not (listed and listed.answered_by and listed.shutdown and cloud_of(deployment)):
        return None
    rerouted = datetime.combine(listed.shutdown, datetime.min.time(), UTC)
    return min(rerouted - timedelta(days=1), datetime.now(UTC))


def _tiers(prices: object) -> tuple[_Rates, ...]:
    """Convert the price library's rates to floats, because its own arithmetic is slow."""
    listed: dict[str, Any] = {unit: rate for unit, rate in vars(prices).items() if rate is not None}
    if "input_mtok" not in listed or "output_mtok" not in listed:
        return ()

    def rate(unit: str, above: int, otherwise: float = 0.0) -> float:
        price = listed.get(unit, otherwise)
        passed = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= above]
        return float(passed[-1] if passed else getattr(price, "base", price))

    starts = {tier.start for price in listed.values() for tier in getattr(price, "tiers", ())}
    return tuple(
        _Rates(
            input=rate("input_mtok", above),
            cached=rate("cache_read_mtok", above, rate("input_mtok", above)),
            cache_write=rate("cache_write_mtok", above, rate("input_mtok", above)),
            output=rate("output_mtok", above),
            reasoning=rate("output_reasoning_mtok", above, rate("output_mtok", above)),
            per_request=rate("requests_kcount", above) / 1000,
            above=above,
        )
        for above in sorted({-1, *starts})
    )
