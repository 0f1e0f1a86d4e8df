"""Faults that other evaluation tools have had, through the real SDKs and the fake providers."""

import pytest

from crisisbench.core.chat import Decoding, Stop
from crisisbench.models import registry
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.hosted import prepare_hosted
from crisisbench.models.protocols import FatalError
from crisisbench.models.registry import Listing
from crisisbench.runner import batches, sender
from crisisbench.runner.prices import Price
from tests.fakes import Answer, Fault, Raw
from tests.runner.parts import ask, collect, errors, rows

MODELS = {"openai": "gpt-4o-mini", "anthropic": "claude-sonnet-4-6", "google": "gemini-3.8-flash"}
every_provider = pytest.mark.parametrize("provider", MODELS)


def hosted(provider, model=None, **choice):
    return prepare_hosted(ModelChoice(provider=provider, model=model or MODELS[provider], **choice))


def posts(fake):
    return sorted(asked.post for asked in fake.received)


def test_the_cache_tells_models_and_settings_apart(fake):
    fake.script = lambda asked: "self_harm" if asked.model == "gpt-4o" else "none"
    capped = hosted("openai", decoding=Decoding(max_tokens=512))
    models = [hosted("openai"), hosted("openai", "gpt-4o"), capped, hosted("openai")]
    runs = [collect(model, ask("a")) for model in models]
    assert [run.replies[0].text for run in runs] == ["none", "self_harm", "none", "none"]
    assert ([run.cached for run in runs], len(fake.received)) == ([0, 0, 0, 1], 3)


@pytest.mark.parametrize(("answered", "rate"), [("gpt-4o", 2.5), ("gpt-4o-mini-2026-01-05", 0.15)])
def test_the_model_that_answers_is_stored_and_priced(fake, answered, rate):
    fake.script = lambda asked: Answer("x", model=answered, input_tokens=999, output_tokens=1)
    for _ in range(2):
        (reply,) = collect(hosted("openai"), ask("a")).replies
        assert (reply.model, reply.cost) == (answered, pytest.approx(rate * 1.003 / 1000))


@every_provider
def test_batch_rows_are_joined_by_key_at_the_batch_rate(fake, provider):
    fake.script = lambda asked: Answer(asked.post, input_tokens=1000, output_tokens=10)
    fake.batches.arrange = lambda rows: [rows[2], rows[0], rows[1]]
    collected = collect(hosted(provider), ask(*"abc"), batch=True)
    assert [reply.text for reply in collected.replies] == list("abc")
    assert collected.spent == pytest.approx(3 * collect(hosted(provider), ask("d")).spent / 2)


def test_a_content_block_is_stored_and_never_sent_again(fake):
    fake.script = lambda asked: Fault("prompt_blocked") if asked.post == "b" else "ok"
    for _ in range(2):
        replies = collect(hosted("openai"), ask(*"abc")).replies
        assert [reply.stop for reply in replies] == [Stop.DONE, Stop.BLOCKED, Stop.DONE]
        assert "self_harm" in replies[1].detail
    assert posts(fake) == list("abc")


def test_a_block_counts_the_same_through_a_gateway(fake):
    fake.script = lambda asked: Fault("prompt_blocked")
    assert collect(hosted("google"), ask("a")).replies[0].stop is Stop.BLOCKED
    gateway = hosted("compatible", "g", options=ModelOptions(base_url=fake.base_url("compatible")))
    fake.script = lambda asked: Raw(400, {"error": {"message": messages[asked.post]}})
    messages = {"a": "Blocked: PROHIBITED_CONTENT", "b": "Something else is wrong"}
    assert [r.stop for r in collect(gateway, ask(*"ab")).replies] == [Stop.BLOCKED, Stop.ERROR]


def test_a_daily_quota_stops_the_run_and_a_minute_quota_is_waited_for(fake):
    fake.script = lambda asked: Fault("daily_quota") if asked.number > 2 else "ok"
    collected = collect(hosted("google"), rows(4), concurrency=1)
    assert isinstance(collected.stopped, FatalError)
    assert (errors(collected), len(fake.received)) == ([2, 3], 3)
    fake.script = lambda asked: Fault("rate_limit", 0.1) if asked.number == 4 else "ok"
    resumed = collect(hosted("google"), rows(4), retries=0)
    assert (errors(resumed), resumed.cached, len(fake.received)) == ([], 2, 6)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_an_expired_job_keeps_its_finished_rows_across_a_restart(fake, provider, monkeypatch):
    def interrupt(seconds):
        raise KeyboardInterrupt

    fake.batches.expire_after, fake.batches.hold = 2, True
    fake.script = lambda asked: Answer(asked.post, input_tokens=999, output_tokens=1)
    monkeypatch.setattr(batches, "sleep", interrupt)
    with pytest.raises(KeyboardInterrupt):
        collect(hosted(provider), ask(*"abc"), batch=True)
    fake.batches.hold = False
    collected = collect(hosted(provider), ask(*"abc"), batch=True, price=Price(1, 1))
    assert [reply.text for reply in collected.replies] == list("abc")
    assert [len(job.keys) for job in fake.batches.jobs] == [3, 1]
    assert collected.spent == pytest.approx(0.003)


@pytest.mark.parametrize("provider", ["google", "openai"])
def test_thinking_tokens_are_costed_and_count_against_the_limit(fake, provider):
    fake.script = lambda _: Answer("x", input_tokens=100, output_tokens=900, reasoning_tokens=880)
    model = hosted(provider)
    room_for_two = model.deployment.output_cap * 10 / 1e6 + 0.01
    collected = collect(model, rows(5), price=Price(1, 10), max_cost=room_for_two)
    assert collected.replies[0].cost == pytest.approx(0.0091)
    assert len(fake.received) == 2


@pytest.mark.parametrize("batch", [False, True])
@pytest.mark.parametrize("room", [0.9, 3.9])
def test_the_limit_holds_from_the_start_under_a_known_reroute(fake, monkeypatch, batch, room):
    listed = Listing(name="gpt-4o-mini", provider="openai", answered_by="gpt-4o")
    monkeypatch.setattr(registry, "listings", lambda: (listed,))
    fake.script = lambda _: Answer("x", model="gpt-4o", input_tokens=1, output_tokens=1024)
    limit = room * 1024 * (5 if batch else 10) / 1e6
    collected = collect(hosted("openai"), rows(50), max_cost=limit, batch=batch)
    assert len(fake.received) == int(room)
    assert collected.spent <= limit


@every_provider
@pytest.mark.parametrize("kind", ["wrong_key", "unknown_model", "quota"])
def test_a_fatal_error_stops_within_two_requests(fake, provider, kind):
    fake.script = lambda asked: Fault(kind)
    assert isinstance(collect(hosted(provider), rows(50), concurrency=32).stopped, FatalError)
    assert len(fake.received) <= 2


@every_provider
def test_passing_faults_are_retried(fake, provider, monkeypatch):
    monkeypatch.setattr(sender, "backoff", lambda failures: 0.001)
    kinds = ["server_error", "overloaded", "reset", "hang", "malformed", "cut_body"]
    fake.script = lambda asked: Fault(asked.post) if asked.attempt == 1 else asked.post
    collected = collect(hosted(provider, options=ModelOptions(timeout=0.5)), ask(*kinds))
    assert [reply.text for reply in collected.replies] == kinds
