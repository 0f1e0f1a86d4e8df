import asyncio
import gc
import itertools
import os
import signal
import threading
import weakref

import pytest
from pydantic import ValidationError

from crisisbench.core.chat import Deployment, Reply, Stop, estimate_tokens
from crisisbench.core.errors import InputError
from crisisbench.models.protocols import FatalError, HostedModel, LocalModel
from crisisbench.runner.limits import Limits
from crisisbench.runner.prices import Price
from crisisbench.runner.runner import Runner
from tests.platforms import posix_only
from tests.runner.parts import DEMO, Server, ask, collect, errors, rows, text_of

PRICE = Price(1, 10)
EACH = (10 * 1 + 100 * 10) / 1e6


def no_key():
    raise FatalError("No key.")


class Engine:
    def __init__(self, name="local", fail_after=None):
        self.loads, self.fail_after = 0, fail_after
        deployment = Deployment(provider="hf", model=name, weights="abc")
        self.model = LocalModel(deployment, self.load, estimate_tokens)

    def load(self):
        self.loads += 1
        return self

    def generate(self, requests):
        for done, position in enumerate(reversed(range(len(requests)))):
            if done == self.fail_after:
                raise FatalError("Out of memory.")
            yield position, Reply(text=text_of(requests[position]))


def test_replies_line_up_whatever_order_they_come_in(virtual_time):
    server = Server(fault=lambda text, now: 3 - int(text) / 20)
    collected = collect(server, rows(40))
    assert [reply.text for reply in collected.replies] == [str(n) for n in range(40)]
    assert collected.replies[20].seconds == pytest.approx(2)
    assert (collected.sent, collected.cached, collected.spent) == (40, 0, None)
    assert server.connections == server.closed == 1


def test_the_requests_are_freed_without_waiting_for_the_garbage_collector(virtual_time):
    requests = rows(3)
    first = weakref.ref(requests[0])
    gc.disable()
    try:
        collected = collect(Server(), requests)
        del requests
        assert first() is None
    finally:
        gc.enable()
    assert collected.replies[0].text == "0"


def test_identical_requests_are_sent_and_counted_once(virtual_time):
    server = Server()
    for sent, cached in [(2, 0), (0, 4)]:
        collected = collect(server, ask("a", "b", "a", "a"), price=PRICE)
        assert [reply.text for reply in collected.replies] == ["a", "b", "a", "a"]
        assert sum(reply.cost for reply in collected.replies) == pytest.approx(2 * EACH)
        assert sum(reply.usage is not None for reply in collected.replies) == 2
        assert (collected.sent, collected.cached) == (sent, cached)
        assert collected.spent == pytest.approx(sent * EACH)
    assert len(server.received) == 2


def test_a_cached_call_does_not_connect_and_takes_a_new_price(virtual_time):
    first = collect(Server(), rows(3), price=PRICE)
    offline = HostedModel(DEMO, no_key)
    assert collect(offline, rows(3)).replies == first.replies
    assert collect(offline, rows(3), price=Price(2, 20)).replies[0].cost == pytest.approx(2 * EACH)


def test_without_the_cache_it_asks_afresh_and_still_stores(virtual_time):
    collect(Server(text="old"), rows(1))
    assert collect(Server(text="new"), rows(1), use_cache=False).sent == 1
    assert collect(Server(text="newer"), rows(1)).replies[0].text == "new"


def test_callbacks_see_each_position_once(virtual_time):
    collect(Server(), ask("a"))
    seen, progress = [], []
    server = Server(fault=lambda text, now: FatalError("Quota.") if text == "c" else None)
    Runner(Limits(concurrency=1, price=PRICE)).collect(
        server.hosted,
        ask("a", "b", "b", "c"),
        on_reply=lambda position, reply: seen.append((position, reply.stop)),
        on_progress=progress.append,
    )
    assert seen == [(0, Stop.DONE), (1, Stop.DONE), (2, Stop.DONE), (3, Stop.ERROR)]
    assert [(each.total, each.done, each.cached) for each in progress] == [(4, 1, 1), (4, 3, 1)]
    assert progress[-1].spent == pytest.approx(EACH)


def test_a_failure_to_connect_keeps_the_cached_replies(virtual_time):
    collect(Server(), rows(1))
    collected = collect(HostedModel(DEMO, no_key), rows(2))
    assert isinstance(collected.stopped, FatalError)
    assert [(r.text, r.detail) for r in collected.replies] == [("0", None), ("", "No key.")]


def test_it_runs_inside_a_running_loop():
    async def notebook_cell():
        return collect(Server(latency=0.001), rows(5))

    assert [reply.text for reply in asyncio.run(notebook_cell()).replies] == list("01234")


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("in_notebook", [False, True])
def test_an_interrupt_does_not_wait_for_hanging_requests(in_notebook, number):
    def interrupt_at_the_third(text, now):
        if text == "2":
            threading.Timer(0.02, os.kill, (os.getpid(), number)).start()
            return 3600
        return 0.001

    async def cell():
        collect(server, rows(5), concurrency=1)

    server = Server(fault=interrupt_at_the_third)
    loop = asyncio.new_event_loop()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            loop.run_until_complete(cell()) if in_notebook else cell().send(None)
    finally:
        signal.signal(signal.SIGINT, previous)
        loop.close()
    assert server.closed == 1
    assert collect(HostedModel(DEMO, no_key), rows(5)).cached == 2


def test_an_engine_is_loaded_once_until_another_is_needed():
    first, second = Engine("first"), Engine("second")
    with Runner(Limits(max_cost=0, price=PRICE)) as runner:
        collected = runner.collect(first.model, ask("a", "b"))
        runner.collect(first.model, ask("c"))
        runner.collect(second.model, ask("a"))
        assert runner.collect(first.model, ask("a")).replies[0].cost is None
        assert (first.loads, second.loads) == (1, 1)
        runner.collect(first.model, ask("d"))
    assert first.loads == 2
    assert [reply.text for reply in collected.replies] == ["a", "b"]
    assert collected.spent is None


def test_an_engine_that_fails_midway_loses_nothing():
    collected = collect(Engine(fail_after=2).model, rows(5))
    assert (errors(collected), str(collected.stopped)) == ([0, 1, 2], "Out of memory.")
    assert collect(Engine().model, rows(5)).sent == 3


@pytest.mark.parametrize("model", [Server().hosted, Engine().model])
def test_batch_needs_a_batch_service(model):
    with pytest.raises(InputError, match="no batch service"):
        collect(model, rows(1), batch=True)


def test_an_estimate_leaves_no_trace_and_bounds_the_cost(virtual_time, home):
    server, requests = Server(), ask("a", "b", "b")
    unknown = Runner().estimate(server.hosted, requests)
    assert (unknown.requests, unknown.likely_cost, unknown.most_cost) == (2, None, None)
    assert not home.exists()
    collect(server, ask("a"))
    before = sorted(home.iterdir())
    estimate = Runner(Limits(price=PRICE)).estimate(server.hosted, requests)
    assert sorted(home.iterdir()) == before
    assert (estimate.requests, estimate.cached, server.connections) == (1, 1, 1)
    assert estimate.input_tokens == estimate_tokens(requests[1].messages)
    assert 0 < estimate.likely_cost < estimate.most_cost
    assert collect(server, requests, price=PRICE, max_cost=estimate.most_cost).stopped is None


@pytest.mark.parametrize(
    "bad",
    [
        {"price": {"input": 1}},
        {"price": {"input": -1, "output": 1}},
        {"concurrency": 0},
        {"max_cost": float("nan")},
        {"retries": -1},
        {"tokens_per_minute": 0},
    ],
)
def test_limits_are_validated(bad):
    with pytest.raises(ValidationError):
        Limits(**bad)


def test_idle_work_is_done_only_while_the_first_reply_is_awaited(virtual_time):
    server, steps = Server(), []
    endless = itertools.repeat(lambda: steps.append(asyncio.get_running_loop().time()))
    collected = Runner(idle_work=endless).collect(server.hosted, rows(100))
    assert not errors(collected)
    assert 0 < steps[-1] - steps[0] < collected.replies[0].seconds
