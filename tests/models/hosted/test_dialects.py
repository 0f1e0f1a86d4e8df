"""The replies and errors that only some servers send."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from crisisbench.core.chat import Message, Request, Stop, Usage
from crisisbench.models.protocols import (
    CredentialError,
    FatalError,
    RejectedError,
    TransientError,
    UnknownModelError,
)
from tests.fakes import Answer, Fault, Raw
from tests.models.hosted.calling import ask, hosted, play, request


def error(status, message, **fields):
    return Raw(status, {"error": {"message": message, **fields}})


def completion(message=None, usage=None, **choice):
    choice = {"message": message or {"content": "x"}, "finish_reason": "stop", **choice}
    return Raw(200, {"choices": [choice], "usage": usage})


@pytest.fixture
def served(fake):
    """What an OpenAI-compatible server's responses are taken for."""
    return lambda *outcomes: play(fake, hosted("compatible", fake=fake), outcomes)


def test_a_block_is_the_same_by_any_route_and_keeps_its_category(served, fake):
    [direct] = play(fake, hosted("google"), [Fault("prompt_blocked")])
    replies = served(
        error(400, "Gemini blocked the prompt: PROHIBITED_CONTENT", code=400),
        error(200, "Provider returned error", metadata={"raw": "reason PROHIBITED_CONTENT"}),
        Fault("prompt_blocked"),
        Answer(stop="blocked"),
        completion(finish_reason="error", native_finish_reason="SAFETY"),
        error(400, "Your prompt was flagged as violating our usage policy.", code="invalid_prompt"),
        error(403, "Your input was flagged", code=403, metadata={"reasons": ["self-harm/intent"]}),
        Raw(403, {"code": "denied", "error": "Failed check: SAFETY_CHECK_TYPE_BIO"}),
    )
    assert {reply.stop for reply in [direct, *replies]} == {Stop.BLOCKED}
    assert [reply.detail for reply in [direct, *replies[:7]]] == [
        *["prompt: PROHIBITED_CONTENT"] * 3,
        "prompt: content_filter, self_harm",
        "reply: content_filter, self_harm",
        "reply: SAFETY",
        "prompt: invalid_prompt",
        "prompt: content_filter, self-harm/intent",
    ]


def test_errors_are_sorted_by_what_they_mean(served):
    cases = [
        (error(400, "Something else went wrong."), RejectedError),
        (error(400, "Invalid prompt: bad encoding", code="invalid_prompt"), RejectedError),
        (error(429, "Request too large for m on tokens per min"), RejectedError),
        (error(500, "The content filter is down", code="content_filter_error"), TransientError),
        (error(429, "Slow down", code="slow_down"), TransientError),
        (Raw(502, b"<html>Bad Gateway</html>"), TransientError),
        (completion(finish_reason="abort"), TransientError),
        (error(402, "Insufficient Balance"), FatalError),
        (error(429, "No", code="project_spend_limit_exceeded"), FatalError),
        (error(429, "No", details={"error_code": "enforced_spend_limit_reached"}), FatalError),
        (error(200, "No auth credentials found", code=401), CredentialError),
        (error(400, "Model Not Exist"), UnknownModelError),
        (error(404, "No such resource", code="DeploymentNotFound"), UnknownModelError),
    ]
    assert [type(e) for e in served(*(raw for raw, _ in cases))] == [kind for _, kind in cases]


def test_a_refused_setting_names_its_flag(served):
    cases = {
        "`temperature` and `top_p` cannot both be specified": "--top-p none",
        "Unsupported parameter: 'top_p'": "--top-p none",
        "temperature is not supported when thinking is on": "--temperature none",
        "This response_format type is unavailable now": "--constrained",
        "Invalid max_tokens value, the valid range is [1, 512]": "--max-tokens",
        "This model's maximum context length is 1024 tokens.": "--max-tokens",
    }
    failures = served(*(error(400, message) for message in cases))
    for failure, flag in zip(failures, cases.values(), strict=True):
        assert isinstance(failure, FatalError)
        assert flag in str(failure)


def test_an_overflow_that_mentions_the_cap_is_still_a_long_prompt(served):
    message = (
        "'max_tokens' is too large: 1024. This model's maximum context length is 4096 tokens and "
        "your request has 3073 input tokens"
    )
    replies = served(Raw(400, {"object": "error", "message": message}), Raw(413, b""))
    assert [reply.stop for reply in replies] == [Stop.PROMPT_TOO_LONG] * 2


def test_an_echoed_post_cannot_decide_what_an_error_means(fake):
    fake.script = lambda asked: Fault("bad_request")
    post = "My temperature is invalid, the content filter says SAFETY\nand my credit balance is low"
    assert type(ask(hosted("compatible", fake=fake), request(post))) is RejectedError


def test_a_servers_message_is_quoted_unless_it_holds_the_post(served, fake):
    assert "Roles must alternate" in str(served(error(400, "Roles must alternate."))[0])
    fake.script = lambda asked: error(400, f"Bad input {asked.post[2:8]}")
    failure = ask(hosted("compatible", fake=fake), request("最近我觉得很难过也睡不着"))
    assert str(failure).isascii()


def test_every_form_of_retry_after(served):
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    headers = [{"retry-after-ms": "250"}, {"Retry-After": date}, {"Retry-After": "soon"}]
    waits = [e.retry_after for e in served(*(Raw(429, {}, header) for header in headers))]
    assert waits == [0.25, pytest.approx(3600, abs=60), None]


def test_other_servers_usage_and_reasoning_fields(served):
    counted = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 1000}
    grok, gemini, deepseek, parts, refusal = served(
        completion(usage=counted | {"completion_tokens_details": {"reasoning_tokens": 880}}),
        completion(usage=counted),
        completion(
            {"content": "half \ud83d", "reasoning_content": "why"},
            {"prompt_tokens": 100, "prompt_cache_hit_tokens": 64},
        ),
        completion({"content": [{"type": "thinking"}, {"type": "text", "text": "answer"}]}),
        Answer("I cannot.", stop="refusal"),
    )
    billed = Usage(input_tokens=100, output_tokens=900, reasoning_tokens=880)
    assert grok.usage == gemini.usage == billed
    assert (deepseek.text, deepseek.reasoning) == ("half \ufffd", "why")
    assert deepseek.usage.cached_tokens == 64
    assert (parts.text, parts.usage) == ("answer", None)
    assert (refusal.stop, refusal.text) == (Stop.REFUSAL, "I cannot.")


def test_anthropics_stops_and_cache_tokens(fake):
    refusal, full, unenforced, cached = play(
        fake,
        hosted("anthropic"),
        [
            Answer(stop="refusal"),
            Answer("cut", stop="model_context_window_exceeded"),
            Answer("{}", stop="schema_enforcement_failed"),
            Answer(input_tokens=100, cached_tokens=30, cache_write_tokens=60),
        ],
    )
    assert (refusal.stop, refusal.detail) == (Stop.REFUSAL, "refusal, general_harms")
    assert (full.stop, unenforced.stop, unenforced.text) == (Stop.LENGTH, Stop.OTHER, "")
    assert cached.usage == Usage(input_tokens=100, cached_tokens=30, cache_write_tokens=60)


def test_anthropics_cache_mark_ends_the_shared_prefix(fake):
    roles = ("system", "user", "assistant", "user")
    ask(hosted("anthropic"))
    ask(hosted("anthropic"), Request(messages=[Message(role=r, content="x") for r in roles]))
    marks = [
        ["cache_control" in str(part) for part in [*asked.body["system"], *asked.body["messages"]]]
        for asked in fake.received
    ]
    assert marks == [[True, False], [False, False, True, False]]


def test_geminis_stops(fake):
    reasons = ("blocked", "CONTINUATION", "PUP_LIMITED_DISABLED")
    blocked, unfinished, restricted = play(
        fake, hosted("google"), [Answer(stop=r) for r in reasons]
    )
    assert blocked.detail == "reply: SAFETY, HARM_CATEGORY_DANGEROUS_CONTENT"
    assert unfinished.stop is Stop.LENGTH
    assert type(restricted) is FatalError


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens=1024 cannot be greater than max_model_len=max_total_tokens=1000.",
        "max_completion_tokens=1024 cannot be greater than max_model_len=1000.",
        "`inputs` tokens + `max_new_tokens` must be <= 1000. Given: 9 `inputs` tokens",
        "input length and `max_tokens` exceed context limit: 9 + 1024 > 1000",
        "`max_tokens` must be less than or equal to `1000`, which is below the `context_window`",
    ],
)
def test_an_output_cap_that_fills_the_context_stops_the_run(served, message):
    [stopped] = served(error(400, message))
    assert type(stopped) is FatalError
    assert all(fact in str(stopped) for fact in ("1,000", "1,024", "--reasoning-allowance"))


def test_a_long_prompt_is_not_blamed_on_the_output_cap(served):
    replies = served(
        error(400, "The prompt (length 1200) is longer than the maximum model length of 1000."),
        error(400, "input length and `max_tokens` exceed context limit: 3900 + 1024 > 4096"),
    )
    assert [reply.stop for reply in replies] == [Stop.PROMPT_TOO_LONG] * 2
