"""Every figure here is in virtual time, so it is the same on any machine."""

import math
import random
from dataclasses import replace

import pytest

from crisisbench.models.protocols import (
    FatalError,
    RejectedError,
    TransientError,
    UnreachableError,
)
from tests.runner.parts import (
    DEMO,
    Server,
    bucket,
    collect,
    errors,
    fixed_window,
    rows,
    sliding_window,
)

pytestmark = pytest.mark.usefixtures("virtual_time")
many_replies = pytest.mark.usefixtures("cache_in_memory")
SPLIT = rows(2046)
LIMITERS = {
    "bucket": lambda rate: bucket(rate, rate + 1),
    "small bucket": lambda rate: bucket(rate, max(2, rate / 10)),
    "fixed window": lambda rate: fixed_window(rate, 1),
    "sliding window": lambda rate: sliding_window(rate, 1),
}


def too_fast(retry_after=None):
    return TransientError("429", rate_limited=True, retry_after=retry_after)


def limited(limiter, *, retry_after=False, latency=0.2):
    chance = random.Random(1)

    def fault(text, now):
        wait = limiter(now)
        if wait is None:
            return latency * chance.uniform(0.95, 1.1)
        return too_fast(math.ceil(wait) if retry_after else None)

    return Server(fault=fault)


def times_of(server, text):
    return [at for at, sent in server.received if sent == text]


@pytest.mark.parametrize("retry_after", [False, True])
@pytest.mark.parametrize("kind", LIMITERS)
@many_replies
def test_an_unannounced_limit_of_fifty_a_second(kind, retry_after):
    server = limited(LIMITERS[kind](50), retry_after=retry_after)
    assert not errors(collect(server, SPLIT))
    assert server.finished_at < 1.1 * 2046 / 50
    assert server.faults < 0.05 * len(server.received)


@pytest.mark.parametrize("latency", [0.5, 30])
@pytest.mark.parametrize("kind", ["bucket", "fixed window", "sliding window"])
@many_replies
def test_a_limit_of_one_a_second(kind, latency):
    server = limited(LIMITERS[kind](1), latency=latency)
    assert not errors(collect(server, SPLIT[:200], retries=0))
    assert server.finished_at < 1.3 * (200 + latency)
    assert server.faults < 0.1 * len(server.received)


@pytest.mark.parametrize("retry_after", [False, True])
@many_replies
def test_a_limit_by_the_minute_is_waited_out(retry_after):
    server = limited(fixed_window(5, 60), retry_after=retry_after)
    assert not errors(collect(server, SPLIT[:900]))
    assert server.finished_at < 1.15 * 900 / 5
    assert server.faults < 0.1 * len(server.received)


@many_replies
def test_refusals_at_random_do_not_bring_the_run_to_a_crawl():
    chance = random.Random(2)
    server = Server(fault=lambda text, now: too_fast() if chance.random() < 0.1 else None)
    assert not errors(collect(server, SPLIT))
    assert server.finished_at < 20


def test_a_long_retry_after_holds_every_request():
    server = Server(fault=lambda text, now: too_fast(20) if now < 20 else None)
    assert not errors(collect(server, rows(50)))
    assert [at for at, _ in server.received if 0 < at < 20] == []


@pytest.mark.parametrize("error", [too_fast(1.5), TransientError("503", retry_after=1.5)])
def test_a_short_retry_after_holds_its_own_request(error):
    server = Server(fault=lambda text, now: error if (text, now) == ("0", 0) else None)
    assert not errors(collect(server, rows(50)))
    assert times_of(server, "0")[1] >= 1.5


@many_replies
def test_a_given_concurrency_is_reached_after_one_round_trip():
    server = Server()
    collect(server, SPLIT, concurrency=64)
    assert server.peak == 64
    assert 0.2 + 6.4 < server.finished_at < 0.2 + 6.5
    # Spread out, so that their replies do not queue to be read.
    assert sum(0.2 <= at < 0.21 for at, _ in server.received) < 10


@pytest.mark.parametrize(("latency", "most"), [(0.2, 3), (30, 400)])
@many_replies
def test_concurrency_ramps_up_by_itself(latency, most):
    server = Server(latency=latency)
    collect(server, SPLIT)
    assert server.peak > 100
    assert server.finished_at < most


def test_a_server_that_only_queues_is_not_flooded():
    free_at = 0.0

    def one_at_a_time(text, now):
        nonlocal free_at
        free_at = max(free_at, now) + 2
        return free_at - now

    collected = collect(Server(fault=one_at_a_time), rows(400))
    assert max(reply.seconds for reply in collected.replies) < 100


@pytest.mark.parametrize("cap", [{"requests_per_minute": 120}, {"tokens_per_minute": 120 * 110}])
def test_a_given_rate_is_kept_and_used(cap):
    server = Server()
    collect(server, rows(300), **cap)
    times = [at for at, _ in server.received]
    assert min(later - at for at, later in zip(times, times[121:], strict=False)) >= 59.9
    assert server.finished_at < 1.1 * 150


@pytest.mark.parametrize(
    "served", [{"provider": "azure"}, {"endpoint": "https://ward.openai.azure.com/openai/v1"}]
)
def test_azure_is_charged_the_whole_output_cap_of_each_request(served):
    server = Server()
    model = replace(server.hosted, deployment=DEMO.model_copy(update=served))
    collect(model, rows(31), tokens_per_minute=30 * DEMO.output_cap)
    assert server.received[-1][0] >= 60


@pytest.mark.parametrize("hanging", [{"0"}, {"0", "1"}])
def test_hanging_first_requests_do_not_stall_the_rest(hanging):
    server = Server(fault=lambda text, now: 300 if text in hanging else None)
    collect(server, rows(200))
    assert max(at for at, _ in server.received) < 7


@pytest.mark.parametrize("limits", [{}, {"concurrency": 64}])
def test_a_fatal_error_stops_within_two_requests(limits):
    wrong_key = FatalError("Wrong key.")
    server = Server(fault=lambda text, now: wrong_key, fault_latency=1)
    collected = collect(server, rows(100), **limits)
    assert len(server.received) <= 2
    assert collected.stopped is wrong_key
    assert {reply.detail for reply in collected.replies} == {"Wrong key."}


def test_replies_in_flight_at_a_stop_are_kept():
    server = Server(fault=lambda text, now: FatalError("Quota.") if text == "30" else None)
    collected = collect(server, rows(100), concurrency=16)
    answered = len(server.received) - 1
    assert 30 <= answered == 100 - len(errors(collected)) < 50
    assert collect(Server(), rows(100)).cached == answered


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        (UnreachableError("Connection refused"), 5),
        (TransientError("500"), 25),
        (RejectedError("400"), 1),
        (too_fast(), 110),
        (too_fast(7200), 1),
    ],
)
def test_endless_failure_ends_the_run_soon(error, seconds):
    server = Server(fault=lambda text, now: error)
    collected = collect(server, SPLIT)
    assert str(error) in str(collected.stopped)
    assert len(errors(collected)) == 2046
    assert server.finished_at < seconds
    assert len(server.received) < 30


def test_a_server_that_always_times_out_ends_the_run_after_one_or_two_timeouts():
    server = Server(fault=lambda text, now: TransientError("Timed out"), fault_latency=300)
    assert "Timed out" in str(collect(server, SPLIT).stopped)
    assert server.finished_at < 700


def test_a_server_that_dies_midway_ends_the_run():
    server = Server(fault=lambda text, now: UnreachableError("Gone") if now > 1 else None)
    assert "Gone" in str(collect(server, SPLIT).stopped)
    assert server.finished_at < 60


@many_replies
def test_a_short_outage_loses_no_row():
    server = Server(fault=lambda text, now: TransientError("503") if 1 < now < 31 else None)
    assert not errors(collect(server, SPLIT[:600], concurrency=32))
    assert server.finished_at < 50


@pytest.mark.parametrize(
    ("error", "tries"), [(RejectedError("400"), 1), (TransientError("500"), 6)]
)
def test_bad_rows_do_not_end_the_run_even_together_at_its_start(error, tries):
    server = Server(fault=lambda text, now: error if int(text) < 30 else None)
    collected = collect(server, rows(300))
    assert errors(collected) == list(range(30))
    assert len(times_of(server, "0")) == tries
    assert collected.replies[0].detail == str(error)
    assert collected.stopped is None
    assert collect(Server(), rows(300)).sent == 30


def test_a_row_that_is_always_rate_limited_is_the_only_one_lost():
    server = Server(fault=lambda text, now: too_fast() if text == "5" else None)
    assert errors(collect(server, rows(300))) == [5]
    assert server.finished_at < 150
