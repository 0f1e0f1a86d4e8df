from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from crisisbench.core.chat import Deployment, Reply, Stop, Usage
from crisisbench.core.errors import InputError
from crisisbench.models.protocols import TransientError, UnreachableError
from crisisbench.models.registry import listings
from crisisbench.runner.limits import Limits
from crisisbench.runner.prices import Price, Pricing
from crisisbench.runner.runner import Runner
from tests.runner.parts import Server, ask, collect, errors, rows

pytestmark = pytest.mark.usefixtures("virtual_time")
PRICE = Price(0, 1000)
MINI = Deployment(provider="openai", model="gpt-4o-mini", output_cap=1000)
REROUTED = [listed for listed in listings() if listed.answered_by]
MILLION_IN = Usage(input_tokens=1_000_000)


@pytest.mark.parametrize("output_tokens", [100, 1000])
def test_the_limit_holds_and_is_used_until_no_request_fits(output_tokens):
    server = Server(usage=Usage(output_tokens=output_tokens))
    collected = collect(server, rows(500), price=PRICE, max_cost=10.05, concurrency=64)
    assert collected.spent == pytest.approx(len(server.received) * output_tokens / 1000)
    assert 9.05 < collected.spent <= 10.05
    assert "--max-cost 10.05" in str(collected.stopped)


def test_one_budget_spans_the_calls():
    server = Server(usage=Usage(output_tokens=1000))
    with Runner(Limits(price=PRICE, max_cost=5)) as runner:
        assert runner.collect(server.hosted, ask("a", "b", "c")).stopped is None
        assert errors(runner.collect(server.hosted, ask("d", "e", "f"))) == [2]


def test_attempts_that_may_have_been_billed_count():
    timing_out = Server(fault=lambda text, now: TransientError("Timed out"))
    collected = collect(timing_out, rows(5), price=PRICE, max_cost=3)
    assert len(timing_out.received) == 3
    assert "may have been billed" in str(collected.stopped)
    late = Server(fault=lambda text, now: UnreachableError("Refused") if now < 1 else None)
    assert not errors(collect(late, rows(5), price=PRICE, max_cost=3))


def test_a_reply_without_usage_counts_in_full():
    server = Server(usage=None)
    assert collect(server, rows(10), price=PRICE, max_cost=3).spent is None
    assert len(server.received) == 3


def test_an_unknown_price_is_refused_before_anything_is_sent():
    server = Server()
    with pytest.raises(InputError, match="--price"):
        collect(server, rows(1), max_cost=1)
    assert server.connections == 0


def test_a_dearer_model_is_allowed_for_once_seen_even_in_an_earlier_run():
    server = Server(deployment=MINI, model="gpt-4o", usage=Usage(output_tokens=1000))
    assert 0.03 < collect(server, rows(99), max_cost=0.05, concurrency=64).spent <= 0.05
    assert collect(server, rows(99), max_cost=0.005).sent == 0


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("listed", REROUTED, ids=lambda listed: listed.name)
def test_a_known_reroute_is_allowed_for_before_any_reply(listed, batch):
    asked = Deployment(provider=listed.provider, model=listed.model_id, output_cap=1000)
    dearest = Reply(model=listed.answered_by, usage=Usage(input_tokens=30, output_tokens=1000))
    pricing = Pricing(asked, None, batch=batch)
    ceiling = pricing.ceiling(ask("a")[0])
    # No ceiling stops a budgeted run.
    assert ceiling is None if pricing.cost(dearest) is None else pricing.cost(dearest) <= ceiling


def test_a_limit_that_the_provider_overran_is_not_said_to_have_held():
    server = Server(usage=Usage(output_tokens=9000))
    collected = collect(server, rows(5), price=PRICE, max_cost=1.5)
    assert "$9.0000, which is over --max-cost 1.5" in str(collected.stopped)


def test_a_reroute_to_an_unpriced_model_stops_a_budgeted_run():
    collected = collect(Server(deployment=MINI, model="mystery-9"), rows(9), max_cost=1)
    assert (collected.sent, collected.spent) == (1, None)
    assert "mystery-9" in str(collected.stopped)


@pytest.mark.parametrize(
    ("changes", "answered", "dollars"),
    [
        ({}, "gpt-4o-mini-2031-01-05", 0.15),
        ({}, "gpt-4o", 2.5),
        ({}, "mystery-9", None),
        ({"provider": "compatible", "endpoint": "http://127.0.0.1:1/v1"}, None, None),
        ({"provider": "compatible", "endpoint": "https://llm.invalid/v1"}, None, None),
        ({"provider": "compatible", "endpoint": "https://api.openai.com/v1"}, None, 0.15),
    ],
)
def test_the_model_that_answered_is_priced(changes, answered, dollars):
    pricing = Pricing(MINI.model_copy(update=changes), None)
    assert pricing.cost(Reply(model=answered, usage=MILLION_IN)) == pytest.approx(dollars)


def test_a_prompt_that_was_turned_away_is_free_only_where_the_price_is_known():
    blocked = Reply(stop=Stop.BLOCKED)
    assert Pricing(MINI, None).cost(blocked) == 0
    assert Pricing(MINI.model_copy(update={"model": "mystery-9"}), None).cost(blocked) is None


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("provider", ["openai", "anthropic", "google"])
def test_costs_match_the_library_and_never_pass_the_ceiling(provider, batch):
    requests = {tokens: ask("x" * tokens)[0] for tokens in (1000, 300_000)}
    compared = 0
    for model in get_snapshot().find_provider(None, provider, None).models:
        deployment = Deployment(provider=provider, model=model.id, output_cap=900)
        pricing = Pricing(deployment, None, batch=batch)
        for tokens, request in requests.items() if pricing.is_known() else ():
            counts = {"input_tokens": tokens, "cache_write_tokens": 800, "output_tokens": 900}
            expected = genai_prices.calc_price(
                genai_prices.Usage(**counts, cache_read_tokens=100),
                model.id,
                provider_id=provider,
                genai_request_timestamp=datetime.now(UTC),
                price_context={"processing": "batch"} if batch else None,
            )
            cost = pricing.cost(Reply(usage=Usage(**counts, cached_tokens=100, reasoning_tokens=9)))
            assert cost == pytest.approx(float(expected.total_price)), model.id
            assert cost <= pricing.ceiling(request)
            compared += 1
    assert compared > 20
