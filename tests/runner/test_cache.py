import os
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier

import pytest

from crisisbench.core.chat import Message, Reply, Request
from crisisbench.core.errors import CrisisbenchError, resume_advice
from crisisbench.runner import cache
from crisisbench.runner.cache import ReplyCache, cache_summary, clear_cache, request_keys
from crisisbench.runner.prices import Price
from crisisbench.runner.runner import Runner
from tests.runner.parts import DEMO, Server, ask, collect, errors, rows

pytestmark = pytest.mark.usefixtures("virtual_time")


def edit(home, statement):
    with closing(sqlite3.connect(home / "cache.sqlite", isolation_level=None)) as database:
        database.execute(statement)


def test_the_key_covers_all_that_can_change_a_reply():
    names = ["provider", "model", "endpoint", "weights", "adapter", "adapter_weights"]
    changes = [{}, {"sent": {"temperature": 1}}, *({name: "other"} for name in names)]
    user, system = Message(role="user", content="a"), Message(role="system", content="a")
    requests = [
        *ask("a", "auser:1:a"),
        *ask("a", repeat=1),
        Request(messages=(system,)),
        Request(messages=(user, user)),
        Request(messages=(user,), answer_schema={}),
    ]
    keys = {
        key for change in changes for key in request_keys(DEMO.model_copy(update=change), requests)
    }
    assert len(keys) == len(changes) * len(requests)
    reworded = DEMO.model_copy(update={"departures": ("A note.",)})
    assert set(request_keys(reworded, requests)) <= keys


def test_summary_and_clearing(home):
    assert (cache_summary(), clear_cache()) == ([], 0)
    assert not home.exists()
    collect(Server(text="a private reply"), rows(3), price=Price(0, 1000))
    collect(Server(deployment=DEMO.model_copy(update={"model": "demo-2"})), rows(2))
    assert cache_summary() == [
        ("openai", "demo-1", 3, pytest.approx(0.3)),
        ("openai", "demo-2", 2, None),
    ]
    assert clear_cache(model="openai:demo-1") == 3
    assert b"a private reply" not in (home / "cache.sqlite").read_bytes()
    assert clear_cache(model="demo") == 0
    assert clear_cache() == 2


@pytest.mark.parametrize("intact", [0, 4096])
def test_a_damaged_cache_is_reported_and_clearing_sets_it_aside(home, intact):
    collect(Server(), rows(100))
    path = home / "cache.sqlite"
    damaged = path.read_bytes()[:intact].ljust(path.stat().st_size, b"?")
    path.write_bytes(damaged)
    for use in (lambda: collect(Server(), rows(1)), cache_summary, lambda: clear_cache(model="m")):
        with pytest.raises(CrisisbenchError, match=r"damaged.*cache --clear"):
            use()
    told = []
    clear_cache(warn=told.append)
    (aside,) = home.glob("*.damaged-*")
    assert aside.read_bytes() == damaged
    assert str(aside) in told[0]
    assert not errors(collect(Server(), rows(1)))


def test_an_unreadable_row_is_asked_for_again(home):
    collect(Server(), rows(3))
    edit(home, "UPDATE replies SET reply = x'ff7b' WHERE rowid = 1")
    collected = collect(Server(), rows(3))
    assert (collected.sent, errors(collected)) == (1, [])
    assert "could not be read" in collected.warnings[0]


def test_a_newer_format_is_left_alone(home):
    collect(Server(), rows(1))
    edit(home, "PRAGMA user_version = 2")
    before = (home / "cache.sqlite").read_bytes()
    for use in (lambda: collect(Server(), rows(2)), cache_summary, clear_cache):
        with pytest.raises(CrisisbenchError, match="Upgrade crisisbench"):
            use()
    assert (home / "cache.sqlite").read_bytes() == before


def test_a_full_disk_stops_sending_and_keeps_what_came(monkeypatch):
    def cramped(path, options, connect=cache._connect):
        database = connect(path, options)
        database.execute("PRAGMA max_page_count = 8")
        return database

    server = Server()
    with monkeypatch.context() as patch:
        patch.setattr(cache, "_connect", cramped)
        collected = collect(server, rows(500), concurrency=4)
    assert "disk is full" in str(collected.stopped)
    assert len(server.received) == 500 - len(errors(collected)) < 200
    lost = len(server.received) - collect(Server(), rows(500)).cached
    assert 1 <= lost <= 4
    assert re.match(f"{lost} repl(y|ies) could not be cached", collected.warnings[0])
    assert "kept" not in resume_advice(use_cache=True, after=collected.stopped)


def test_ctrl_c_after_a_failed_write_does_not_say_that_replies_are_kept(monkeypatch):
    def full(*_):
        raise CrisisbenchError("The disk is full.")

    def interrupted(*arguments, send=Runner._send):
        send(*arguments)
        raise KeyboardInterrupt

    def advice(requests):
        with pytest.raises(KeyboardInterrupt) as raised:
            collect(Server(), requests)
        return resume_advice(use_cache=True, after=raised.value)

    monkeypatch.setattr(Runner, "_send", interrupted)
    assert "kept" in advice(rows(1))
    monkeypatch.setattr(cache.ReplyCache, "put", full)
    assert "kept" not in advice(rows(2))


def test_a_home_that_cannot_be_made_is_found_before_sending(home):
    home.write_text("a file")
    server = Server()
    assert "CRISISBENCH_HOME" in str(collect(server, rows(1)).stopped)
    assert server.connections == 0


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_home_still_answers_and_sends_nothing(home):
    collect(Server(), rows(1))
    server = Server()
    home.chmod(0o500)
    try:
        collected = collect(server, rows(2))
    finally:
        home.chmod(0o700)
    assert (collected.cached, server.connections) == (1, 0)
    assert "permissions" in str(collected.stopped)


def test_several_writers_can_create_it_at_once(tmp_path, monkeypatch):
    start = Barrier(4)

    def write(key):
        start.wait()
        with closing(ReplyCache()) as replies:
            replies.prepare_to_write()
            replies.put(key, DEMO, Reply())

    with ThreadPoolExecutor(4) as pool:
        for attempt in range(8):
            monkeypatch.setenv("CRISISBENCH_HOME", str(tmp_path / str(attempt)))
            list(pool.map(write, "abcd"))
            assert cache_summary()[0].replies == 4


def test_a_reply_that_another_writer_stores_meanwhile_is_not_bought():
    def store_the_last(text, now):
        with closing(ReplyCache()) as other:
            other.prepare_to_write()
            other.put(*request_keys(DEMO, ask("2")), DEMO, Reply(text="theirs"))

    collected = collect(Server(fault=store_the_last), rows(3), concurrency=1)
    assert (collected.sent, collected.cached, collected.replies[2].text) == (2, 1, "theirs")
