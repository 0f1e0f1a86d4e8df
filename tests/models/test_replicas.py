import asyncio
from contextlib import ExitStack

import pytest
from pydantic import ValidationError

from crisisbench.core.chat import Message, Reply, Request
from crisisbench.models.choice import ModelOptions
from crisisbench.models.protocols import UnreachableError
from crisisbench.models.replicas import _LoadBalancer
from crisisbench.models.routing import route_options
from tests.fakes import FakeProviders, Fault


@pytest.fixture
def other(fake):
    with FakeProviders() as server:
        yield server


@pytest.fixture
def evaluate(cli):
    def run(*servers, rows=12, more=(), status=0):
        urls = [part for each in servers for part in ("--base-url", each.base_url("compatible"))]
        chosen = ("-m", "compatible:demo", "--benchmark", "probes", "--limit", rows, "--json")
        return cli("eval", *chosen, *urls, "--cache", *more, status=status)

    return run


def test_requests_are_spread_and_no_order_or_subset_pays_again(evaluate, fake, other):
    evaluate(fake, other)
    assert len(fake.received) + len(other.received) == 12
    assert min(len(fake.received), len(other.received)) >= 3
    for servers in ((other, fake), (fake,), (other,)):
        assert evaluate(*servers).json["requests"] == {"sent": 0, "cached": 12}


def test_adding_a_replica_keeps_the_replies_of_the_first(evaluate, fake, other):
    low, high = sorted((fake, other), key=lambda each: each.base_url("compatible"))
    evaluate(high, rows=4)
    assert evaluate(low, high, rows=6).json["requests"] == {"sent": 2, "cached": 4}


@pytest.mark.slow
@pytest.mark.parametrize("reverse", [False, True])
def test_servers_that_are_then_used_apart_share_no_new_reply(evaluate, fake, other, reverse):
    first, second = sorted((fake, other), key=lambda each: each.url, reverse=reverse)
    evaluate(first, second, rows=2)
    assert evaluate(first, rows=4).json["requests"] == {"sent": 2, "cached": 2}
    assert evaluate(second, rows=4).json["requests"] == {"sent": 4, "cached": 0}
    assert evaluate(first, rows=4).json["requests"] == {"sent": 0, "cached": 4}


def test_a_replica_that_is_down_costs_no_retry(evaluate, fake):
    with ExitStack() as stack:
        stopped = stack.enter_context(FakeProviders())
    assert evaluate(stopped, fake, more=("--retries", 0)).json["complete"]
    assert len(fake.received) == 12


def test_a_replica_that_dies_midway_loses_no_request(evaluate, fake, other):
    answer = other.script
    other.script = lambda asked: answer(asked) if asked.number <= 2 else Fault("reset")
    assert evaluate(other, fake, rows=20, more=("--retries", 1)).json["complete"]
    assert len(other.received) > 2
    assert len(fake.received) == 18


def test_a_replica_that_comes_back_is_used_again():
    class Server:
        def __init__(self, name):
            self.name, self.up = name, True

        async def complete(self, _):
            if not self.up:
                raise UnreachableError("down")
            return Reply(text=self.name)

    def answerers():
        request = Request(messages=(Message(role="user", content="?"),))
        return {asyncio.run(spread.complete(request)).text for _ in range(4)}

    now, a, b = 0.0, Server("a"), Server("b")
    spread = _LoadBalancer([a, b], clock=lambda: now)
    a.up = False
    assert answerers() == {"b"}
    a.up = True
    assert answerers() == {"b"}
    now += 2
    assert "a" in answerers()
    a.up = b.up = False
    with pytest.raises(UnreachableError):
        answerers()


def test_replicas_go_wherever_the_base_url_goes():
    options = ModelOptions(base_url=["http://127.0.0.1:1", "http://127.0.0.1:2"])
    assert options.base_url == "http://127.0.0.1:1"
    assert ModelOptions.model_validate(options.model_dump()).base_urls == options.base_urls
    assert route_options(["gpt-5", "compatible:demo"], options, print)["gpt-5"].base_urls == ()
    with pytest.raises(ValidationError, match="list in base_url"):
        ModelOptions(base_url="http://127.0.0.1:1", replicas=["http://127.0.0.1:2"])
