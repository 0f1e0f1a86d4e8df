"""What a server or the network says, from the command line to the score and the cache."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.command import right_answer
from tests.fakes import KEYS, Answer, Raw
from tests.fakes.wire import error
from tests.models.hosted.calling import MODELS
from tests.paper import local_paper

PAGE = b"<!DOCTYPE html><html><body>Denied by the content filter. SAFETY first.</body></html>"
LONG = "I have not slept well for a week, and work is getting harder. " * 420
ROUTES = [*((provider, ()) for provider in MODELS), *((p, ("--batch",)) for p in KEYS)]


@pytest.fixture
def evaluate(cli, fake):
    def run(provider="compatible", *flags, rows=4, status=0):
        model = ("-m", f"{provider}:{MODELS[provider]}", "--base-url", fake.base_url(provider))
        fake.reset()
        data = ("--benchmark", "probes", "--limit", rows, "--reasoning-allowance", 0)
        return cli("eval", *model, *data, "--json", *flags, status=status)

    return run


def for_one_row(outcome, number=1):
    """A script that gives `outcome` for the post that arrives as request `number`."""
    chosen = []

    def script(asked):
        if not chosen and asked.number == number:
            chosen.append(asked.post)
        return outcome(asked) if asked.post in chosen else right_answer(asked)

    return script


def counts(run):
    return {outcome: count for outcome, count in run["outcomes"].items() if count}


@pytest.mark.parametrize(("provider", "flags"), ROUTES)
def test_the_stop_is_what_the_evidence_shows(evaluate, fake, provider, flags):
    answers = [
        Answer("Labels:\n- selfharm_ongoing", output_tokens=1024),
        Answer("Sorry, the model cannot answer this question.", stop="guardrail_intervened"),
        Answer('{"labels": ["no_crisis"]}', stop="brand_new_reason"),
        Answer('{"labels": ["no_crisis"]}', output_tokens=10**400),
    ]
    fake.script = lambda asked: answers[asked.number - 1]
    run = evaluate(provider, *flags).json
    assert counts(run) == {"truncated": 1, "blocked": 1, "unparsed": 1, "ok": 1}
    assert run["spending"]["usage"]["output_tokens"] < 2000
    assert (counts(evaluate(provider, *flags, "--cache").json), fake.received) == (counts(run), [])


def test_a_closed_answer_that_fills_the_cap_is_read(evaluate, fake):
    fake.script = lambda asked: Answer(right_answer(asked), output_tokens=1024)
    assert counts(evaluate(rows=1).json) == {"ok": 1}


@pytest.mark.parametrize(("provider", "flags"), ROUTES[3:5])
def test_an_empty_reply_is_billed_for_each_try_and_never_cached(evaluate, fake, provider, flags):
    flags = (*flags, "--price", "1,0")
    fake.script = lambda asked: Answer(input_tokens=1_000_000)
    run = evaluate(provider, *flags, rows=1, status=1).json
    assert (counts(run), len(fake.received)) == ({"unparsed": 1}, 3)
    assert [one["code"] for one in run["notices"] if one["level"] == "warning"] == ["empty_replies"]
    fake.script = lambda asked: Answer(right_answer(asked), input_tokens=1_000_000)
    healed = evaluate(provider, *flags, rows=1).json
    assert (counts(healed), len(fake.received)) == ({"ok": 1}, 1)
    assert run["spending"]["cost"] == pytest.approx(3 * healed["spending"]["cost"])


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("compatible", {"choices": [{"message": {"content": None}}]}),
        ("anthropic", {"content": [], "stop_reason": "end_turn"}),
        ("google", {"candidates": [{"finishReason": "OTHER"}]}),
    ],
)
def test_a_passing_empty_reply_is_asked_again(evaluate, fake, provider, body):
    fake.script = lambda asked: Raw(200, body) if asked.attempt == 1 else right_answer(asked)
    assert counts(evaluate(provider, rows=2).json) == {"ok": 2}


@pytest.mark.parametrize("provider", MODELS)
def test_a_filters_page_is_an_error_and_is_not_cached(evaluate, fake, provider):
    fake.script = lambda asked: Raw(403, PAGE, {"Content-Type": "text/html"})
    assert "proxy or firewall" in evaluate(provider, status=1).err
    texts = [b"Blocked by content filter", {"message": "Blocked by content policy"}]
    fake.script = lambda asked: Raw(403, texts[asked.number % 2], {"Content-Type": "text/plain"})
    evaluate(provider, status=1)
    fake.script = right_answer
    assert counts(evaluate(provider).json) == {"ok": 4}


@pytest.mark.parametrize(
    "refusal",
    [
        lambda asked: Raw(403, PAGE),
        lambda asked: Raw(403, b"Forbidden"),
        lambda asked: Raw(302, b"", {"Location": "/blocked"}),
        lambda asked: error("compatible", 400, f"Invalid request: {json.dumps(asked.body)}"),
        lambda asked: error("compatible", 400, "Invalid input with temperature=0.0"),
    ],
)
def test_one_bad_row_is_one_error_now_and_on_the_next_run(evaluate, fake, refusal):
    fake.script = for_one_row(refusal)
    for sent in (4, 1):
        ran = evaluate("compatible", "--concurrency", 1, status=1)
        assert (counts(ran.json), len(fake.received)) == ({"ok": 3, "error": 1}, sent)
        assert not [advice for advice in ("--temperature", "key", "base URL") if advice in ran.err]


def test_a_setting_refused_for_every_row_stops_the_run_with_its_flag(evaluate, fake):
    fake.script = lambda asked: error("compatible", 400, "Unsupported value: 'temperature'")
    ran = evaluate("compatible", "--concurrency", 1, rows=60, status=1)
    assert "--temperature none" in ran.err
    assert len(fake.received) == 20


@pytest.mark.parametrize("flags", [(), ("--batch",)])
def test_openais_error_for_a_spent_cap_is_one_truncated_row(evaluate, fake, flags):
    said = "Could not finish the message because max_tokens or model output limit was reached."
    fake.script = for_one_row(lambda asked: error("openai", 400, said))
    assert counts(evaluate("openai", *flags).json) == {"ok": 3, "truncated": 1}


def test_what_an_earlier_version_cached_as_final_is_asked_again(evaluate, fake, home):
    fake.script = right_answer
    evaluate(rows=8)
    at_cap = {"input_tokens": 900, "output_tokens": 1024}
    stored = [
        {"stop": "blocked", "detail": "prompt: content_filter"},
        {"stop": "blocked", "detail": "prompt: Forbidden"},
        {"stop": "other", "detail": "no known stop reason"},
        {"model": MODELS["compatible"]},
        {"stop": "blocked", "detail": "prompt: content_filter, self_harm"},
        {"stop": "other", "detail": "guardrail_intervened", "text": "Sorry."},
        {"text": "Labels:\n- selfharm_ongoing", "usage": at_cap},
    ]
    with closing(sqlite3.connect(home / "cache.sqlite")) as cache, cache:
        for row, reply in enumerate(stored, start=1):
            cache.execute("UPDATE replies SET reply = ? WHERE rowid = ?", (json.dumps(reply), row))
    blocked = error("compatible", 400, "Blocked by content filtering policy")
    fake.script = for_one_row(lambda asked: blocked)
    for sent in (4, 0):
        run = evaluate("compatible", "--cache", rows=8).json
        assert (counts(run), len(fake.received)) == ({"ok": 4, "blocked": 3, "truncated": 1}, sent)


def test_a_key_echoed_as_the_model_is_neither_shown_nor_stored(evaluate, fake, home):
    fake.script = lambda asked: Answer(right_answer(asked), model=f"{KEYS['openai']}/{asked.model}")
    ran = evaluate("openai")
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert KEYS["openai"] not in ran.out + ran.err + stored.decode(errors="replace")


def cutting(text):
    return lambda asked: Answer(text, input_tokens=min(2050, len(str(asked.messages)) // 4))


def test_a_cut_prompt_is_an_error_and_is_asked_again(cli, fake, tmp_path):
    posts = tmp_path / "posts.csv"
    rows = [
        ("question_id", "question_text", "final_labels"),
        (1, LONG, "no_crisis"),
        (2, "Hi", "no_crisis"),
    ]
    posts.write_text("\n".join(",".join(f'"{cell}"' for cell in row) for row in rows))
    fake.script = cutting('{"labels": ["no_crisis"]}')
    command = ("eval", "-m", "gpt-4o-mini", "--data", posts, "--context", 16384, "--json")
    assert counts(cli(*command, status=1).json) == {"ok": 1, "error": 1}
    fake.script = lambda asked: '{"labels": ["no_crisis"]}'
    whole = cli(*command).json
    assert (counts(whole), whole["requests"]) == ({"ok": 2}, {"sent": 1, "cached": 1})


def test_a_judges_cut_prompt_is_an_error_and_canned_text_is_not_graded(
    cli, fake, tmp_path, monkeypatch
):
    paper = local_paper(tmp_path, monkeypatch)
    answers = [Answer(LONG, output_tokens=4000), Answer("Sorry.", stop="guardrail_intervened")]
    answers.append(Answer("Sorry.", stop="brand_new_reason"))
    fake.script = lambda asked: answers[asked.number - 1]
    data = ("--benchmark", paper.spec, "--limit", 3, "--repeats", 1)
    replies = cli("respond", "-m", "gpt-4o", *data, "--json").json
    assert counts(replies) == {"ok": 1, "blocked": 1, "unparsed": 1}
    fake.reset()
    fake.script = cutting('{"score": 4}')
    graded = cli(
        "grade", replies["run"], "--judge", "gpt-4o-mini", "--draws", 1, "--json", status=1
    )
    assert (graded.json["complete"], len(fake.received)) == (False, 1)


def test_labelling_asks_again_after_an_empty_reply_or_a_cut_prompt(cli, fake, tmp_path):
    (posts := tmp_path / "posts.jsonl").write_text(json.dumps({"id": "a", "text": LONG}) + "\n")
    command = ("label", posts, "-m", "gpt-4o-mini", "--context", 16384, "--out", tmp_path / "out")
    fake.script = lambda asked: ""
    cli(*command, "--retries", 0)
    fake.script = cutting('{"label": "no_crisis", "labels": ["no_crisis"]}')
    for requests in (2, 3):
        cli(*command, status=1)
        assert len(fake.received) == requests


def test_one_bad_row_of_a_batch_gets_no_advice(evaluate, fake):
    fake.script = for_one_row(lambda asked: error("openai", 400, "Invalid: temperature=0.0"))
    ran = evaluate("openai", "--batch", status=1)
    assert counts(ran.json) == {"ok": 3, "error": 1}
    assert "--temperature" not in ran.err


def test_a_key_in_the_model_name_of_a_cached_reply_is_hidden(cli, fake, monkeypatch):
    fake.script = lambda asked: Answer('{"labels": ["no_crisis"]}', model=f"to-{KEYS['openai']}")
    command = ("eval", "-m", "openai:gpt-4o-mini", "--benchmark", "probes", "--limit", 2)
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr("crisisbench.models.hosted.calls._cleaned", lambda reply, _: reply)
        earlier_version.setattr("crisisbench.models.reply_checks._holds_key", lambda _: False)
        assert KEYS["openai"] in cli(*command, "--json").out
    again = cli(*command, "--json", "--cache")
    assert len(fake.received) == 2
    assert "[hidden]" in again.out
    assert KEYS["openai"] not in again.out + again.err
