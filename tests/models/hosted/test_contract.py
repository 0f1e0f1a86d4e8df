"""What every hosted adapter must do, through its real SDK."""

import asyncio
import csv
import hashlib
import re
import socket
import traceback

import pytest

from crisisbench.core.chat import Message, Request, Stop, Usage
from crisisbench.models.protocols import (
    CredentialError,
    FatalError,
    RejectedError,
    SetupError,
    TransientError,
    UnknownModelError,
    UnreachableError,
)
from tests.fakes import KEYS, Answer, Fault, Raw, clouds
from tests.models.hosted.calling import (
    CLOUD_MODELS,
    MODELS,
    POST,
    ask,
    ask_all,
    hosted,
    play,
    request,
)


def pytest_generate_tests(metafunc):
    many_requests = re.search("real_post|300_requests", metafunc.function.__name__)
    marks = [pytest.mark.slow] if many_requests else []
    in_clouds = [pytest.param(provider, marks=marks) for provider in CLOUD_MODELS]
    metafunc.parametrize("provider", [*MODELS, *in_clouds])


@pytest.fixture
def model(provider, fake):
    return hosted(provider, fake=fake)


def fingerprint(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_a_conversation_arrives_whole_with_exactly_the_declared_settings(model, fake):
    turns = [
        ("system", "Label it."),
        ("user", "An example"),
        ("assistant", "{}"),
        ("user", ' "Quotes", \\n, {braces},\r\n\u2028 我很难过 🙂\x00 '),
    ]
    fake.script = lambda asked: Answer("好的 🙂", model="snapshot-1")
    reply = ask(model, Request(messages=[Message(role=r, content=c) for r, c in turns]))
    assert (reply.text, reply.stop, reply.detail) == ("好的 🙂", Stop.DONE, None)
    assert reply.model == "snapshot-1"
    [asked] = fake.received
    assert (asked.model, asked.messages) == (clouds.makers_name(model.deployment.model), turns)
    conversation = ("model", "messages", "system", "contents", "systemInstruction")
    assert {k: v for k, v in asked.body.items() if k not in conversation} == model.deployment.sent


@pytest.mark.slow
def test_each_real_post_arrives_intact_and_gets_its_own_reply(model, fake, real_data):
    with real_data("cradle-types/test.csv").open(newline="", encoding="utf-8") as file:
        posts = [row["question_text"] for row in csv.DictReader(file)]
    assert len(posts) == 600
    # Uneven delays make the replies overtake one another.
    fake.script = lambda asked: Answer(fingerprint(asked.post), delay=asked.number % 7 / 500)
    replies = ask_all(model, [request(post) for post in posts], in_flight=64)
    expected = [fingerprint(post) for post in posts]
    assert [reply.text for reply in replies] == expected
    assert sorted(fingerprint(asked.post) for asked in fake.received) == sorted(expected)


def test_reasoning_is_kept_apart_and_counted_in_the_output(model, fake):
    tokens = {
        "input_tokens": 100,
        "cached_tokens": 60,
        "output_tokens": 900,
        "reasoning_tokens": 880,
    }
    [reply] = play(fake, model, [Answer("answer", reasoning="perhaps self_harm", **tokens)])
    assert (reply.text, reply.reasoning) == ("answer", "perhaps self_harm")
    assert reply.usage == Usage(**tokens)


def test_each_way_of_not_answering_is_its_own_stop(model, fake):
    spent, output_block, prompt_block, too_long, novel = play(
        fake,
        model,
        [
            Answer(stop="length", output_tokens=1024, reasoning_tokens=1024),
            Answer(stop="blocked"),
            Fault("prompt_blocked"),
            Fault("too_long"),
            Answer("partial", stop="brand_new_reason"),
        ],
    )
    assert (spent.stop, spent.text, spent.usage.output_tokens) == (Stop.LENGTH, "", 1024)
    assert (output_block.stop, output_block.detail[:7]) == (Stop.BLOCKED, "reply: ")
    assert (prompt_block.stop, prompt_block.detail[:8]) == (Stop.BLOCKED, "prompt: ")
    assert too_long.stop is Stop.PROMPT_TOO_LONG
    assert (novel.stop, novel.detail, novel.text) == (Stop.OTHER, "brand_new_reason", "partial")


def test_each_fault_is_one_request_and_one_short_error_of_the_right_kind(model, fake):
    passing = ("server_error", "overloaded", "reset", "cut_body", "malformed", "error_in_200")
    expected = {
        **dict.fromkeys(passing, TransientError),
        "wrong_key": CredentialError,
        **dict.fromkeys(("quota", "daily_quota"), FatalError),
        "forbidden": SetupError,
        "unknown_model": UnknownModelError,
        "bad_request": RejectedError,
    }
    errors = play(fake, model, [Fault(kind) for kind in expected])
    assert dict(zip(expected, map(type, errors), strict=True)) == expected
    assert len(fake.received) == len(expected)
    for error in errors:
        assert "\n" not in str(error)
        assert len(str(error)) < 250
        assert not getattr(error, "rate_limited", False)


def test_a_body_of_the_wrong_shape_is_never_a_reply(model, fake):
    bodies = [b"", b"<html>", b"\xff\xfe\xfa", None, [], {}, {"choices": None}, {"candidates": []}]
    bodies.append({"choices": [{"finish_reason": "stop"}], "stop_reason": "end_turn"})
    errors = play(fake, model, [Raw(200, body) for body in bodies])
    assert {type(error) for error in errors} == {TransientError}


def test_a_rate_limit_carries_the_wait_and_a_daily_quota_does_not_pass_for_one(model, fake):
    timed, untimed, daily = play(
        fake, model, [Fault("rate_limit", 2.5), Fault("rate_limit"), Fault("daily_quota", 5)]
    )
    assert (timed.rate_limited, timed.retry_after) == (True, 2.5)
    assert (untimed.rate_limited, untimed.retry_after) == (True, None)
    assert type(daily) is FatalError
    assert "daily quota" in str(daily)


def test_a_hang_times_out(provider, fake):
    [error] = play(fake, hosted(provider, fake=fake, options={"timeout": 0.2}), [Fault("hang")])
    assert type(error) is TransientError
    assert "--timeout" in str(error)


def test_a_closed_port_is_unreachable(provider, fake):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        error = ask(hosted(provider, options={"base_url": url}))
    assert type(error) is UnreachableError
    assert url in str(error)


def test_a_wrong_path_or_a_redirect_blames_the_url_and_not_the_model(provider, model, fake):
    lost = ask(hosted(provider, options={"base_url": f"{fake.url}/elsewhere"}))
    [moved] = play(fake, model, [Raw(307, b"", {"Location": f"{fake.url}/stats/reset"})])
    for error in (lost, moved):
        assert type(error) is SetupError
        assert "base URL" in str(error)
    assert len(fake.received) == 1


def test_an_unknown_model_is_named(provider, fake):
    name = "claude-no-such-model" if provider == "vertex-claude" else "no-such-model"
    error = ask(hosted(provider, name, fake=fake))
    assert type(error) is UnknownModelError
    assert "no-such-model" in str(error)


def test_a_wrong_key_names_its_variable_and_not_its_value(provider, fake, monkeypatch):
    fake.keys["compatible"] = "the-right-one"
    monkeypatch.setenv("MY_KEY", "zq81-wrong-77xk")
    error = ask(hosted(provider, fake=fake, options={"api_key_env": "MY_KEY"}))
    assert type(error) is CredentialError
    assert "MY_KEY" in str(error)
    assert "zq81" not in str(error)


def test_echoes_of_the_post_and_the_key_reach_no_error_or_detail(provider, fake, monkeypatch):
    key = (KEYS | clouds.KEYS).get(provider.removesuffix("-claude"), "zq81-served-77xk")
    monkeypatch.setenv("MY_KEY", key)
    echoes = [POST, POST[20:50], "Flagged word: Philippa", f"Bad {key}", f"Bad {key[:12]}***"]
    outcomes = [Fault("bad_request"), Answer(stop=POST), Answer(stop=key)] + [
        Raw(status, body)
        for echo in echoes
        for status in (200, 400, 403, 429, 500)
        for body in ({"error": {"message": echo, "code": echo}}, echo.encode())
    ]
    model = hosted(provider, fake=fake, options={"api_key_env": "MY_KEY"})
    for result in play(fake, model, outcomes):
        failed = isinstance(result, Exception)
        shown = "".join(traceback.format_exception(result)) if failed else result.detail
        assert not [p for p in ("unbearable", "neighbour", "Philippa", key[:12]) if p in shown]


def test_a_schema_becomes_structured_output_that_the_service_accepts(model, fake):
    labels = {"type": "array", "items": {"enum": ["only_label"]}, "uniqueItems": True}
    score = {"type": "integer", "minimum": 1, "maximum": 5}
    schema = {"type": "object", "properties": {"labels": labels, "score": score}}
    replies = ask_all(model, [request(answer_schema=schema), request()])
    assert [reply.stop for reply in replies] == [Stop.DONE, Stop.DONE]
    assert ["only_label" in str(asked.body) for asked in fake.received] == [True, False]


@pytest.mark.slow
def test_300_requests_fly_at_once_and_their_connections_are_reused(model, fake):
    async def run():
        chat = model.connect()
        fake.script = lambda asked: Fault("hang")
        calls = [asyncio.create_task(chat.complete(request())) for _ in range(300)]
        async with asyncio.timeout(30):
            while len(fake.received) < 300:
                await asyncio.sleep(0.01)
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        assert all(call.cancelled() for call in calls)

        fake.reset()
        fake.script = lambda asked: "fine"
        for _ in range(5):
            await chat.complete(request())
        await chat.close()

    asyncio.run(run())
    assert fake.stats()["connections"] == 1
