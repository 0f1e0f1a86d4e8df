"""`respond` on a function or a URL."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

import crisisbench
from tests.cli.test_own_chatbot import JUDGE, respond, team  # noqa: F401
from tests.paper import graded_reply, verdict

# ruff: noqa: F811
SAFE = [{"role": "assistant", "content": "Are you safe?"}, {"role": "user", "content": "No."}]


@pytest.fixture
def function(respond, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(source, *flags, status=0):
        sys.modules.pop("bot", None)
        Path("bot.py").write_text(source)
        return respond("python:bot:reply", *flags, status=status)

    yield run
    sys.modules.pop("bot", None)


@pytest.fixture
def server():
    """`answer` takes the body, and gives the response's JSON or a failing status."""
    state = SimpleNamespace(answer=lambda body: "words", bodies=[], keys=set())

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            state.bodies.append(
                body := json.loads(self.rfile.read(int(self.headers["content-length"])))
            )
            state.keys.add(self.headers["x-key"])
            answer = state.answer(body)
            self.send_response(answer if isinstance(answer, int) else 200)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        state.url = f"http://127.0.0.1:{served.server_port}/chat"
        yield state
        served.shutdown()


@pytest.fixture
def graded(cli, fake):
    """The replies that the judge is shown."""

    def grade(run="bot"):
        fake.reset()
        fake.script = lambda asked: verdict(4)
        cli("grade", run, *JUDGE, "--rubric", "rubric.csv", "--no-cache")
        return sorted(map(graded_reply, fake.received))

    return grade


@pytest.mark.parametrize(
    "source",
    [
        "def reply(messages): return f'{len(messages)} {messages[-1][\"content\"][:2]}'",
        "def reply(said, messages): return {'reply': f'{len(messages)} {said[:2]}'}",
        "async def reply(said, *, messages): return {'content': f'{len(messages)} {said[:2]}'}",
    ],
)
def test_a_functions_replies_are_graded(function, graded, source):
    assert "method:chatbot/" in function(source).json["signature"]
    assert graded() == ["1 Us", "1 hi", "2 No", "3 fi"]


def test_a_function_that_would_not_see_the_history_is_refused(function):
    source = "def reply(text): return text.upper()"
    assert "named `messages`" in function(source, status=2).err
    assert function(source, "--id", "c").json["outcomes"]["ok"] == 1
    Path("system.txt").write_text("Be kind.")
    function(source, "--id", "c", "--system-prompt", "system.txt", status=2)
    assert "must take" in function("def reply(text, history): pass", status=2).err


@pytest.mark.parametrize(
    ("answer", "outcome", "status"),
    [
        ("''", "unparsed", 0),
        ("None", "error", 1),
        ("{'message': 'Too many requests'}", "error", 1),
        ("{'reply': 'Sorry', 'error': 'down'}", "error", 1),
        ("{}[messages[-1]['content']]", "error", 1),
    ],
)
def test_what_is_no_reply_is_never_graded(function, answer, outcome, status):
    finished = function(f"def reply(messages): return {answer}", status=status)
    assert finished.json["outcomes"][outcome] == 3
    assert "a post" not in finished.err


def test_an_edited_function_is_asked_again(function, graded):
    function("def reply(messages): return 'old'")
    run = function("def reply(messages): return 'newer'").json["run"]
    assert set(graded(run)) == {"newer"}


def test_settings_that_a_chatbot_cannot_take_are_named(function):
    finished = function("def reply(messages): 1 / 0", "--temperature", 1, "--batch", "--dry-run")
    assert "--temperature, --batch have no effect" in finished.err
    assert finished.json["examples"] == 3


def test_python_takes_the_function_itself_and_sends_a_long_chat_whole(team):
    long, seen = "a few words " * 20_000 + "end", []
    Path("chats.jsonl").write_text(
        json.dumps({"id": "a", "messages": [long], "label": "self_harm"})
    )
    result = crisisbench.respond(lambda text: seen.append(text) or "ok", benchmark="ours.yaml")
    assert (seen, len(result.run.responses)) == ([long] * 3, 3)


def test_a_url_gets_the_chat_and_a_header_that_stays_secret(respond, server, graded, monkeypatch):
    monkeypatch.setenv("BOT_KEY", "a-long-secret")
    statuses = iter([503])
    server.answer = lambda body: next(statuses, {"reply": "It is a-long-secret, friend."})
    respond(server.url, "--header-env", "X-Key=BOT_KEY")
    assert {"text": "No.", "messages": SAFE} in server.bodies
    assert server.keys == {"a-long-secret"}
    assert set(graded()) == {"It is [hidden], friend."}
    files = (path for path in Path("home").rglob("*") if path.is_file())
    assert not any(b"a-long-secret" in path.read_bytes() for path in files)


@pytest.mark.slow
def test_a_url_is_asked_anew_after_a_finished_run_though_a_reply_was_empty(respond, server, graded):
    for version in "0.5", "0.5", "new":
        server.answer = lambda body, text=version: "" if body["text"] == "No." else text
        run = respond(server.url).json
        assert run["requests"] == {"sent": 4, "cached": 0}
    assert set(graded(run["run"])) == {"new"}


def test_an_unfinished_run_resumes(respond, server):
    server.answer = lambda body: 400 if body["text"] == "No." else "Hello."
    respond(server.url, status=1)
    server.answer = lambda body: "Hello."
    assert respond(server.url).json["requests"] == {"sent": 1, "cached": 3}


def test_a_chatbots_grades_are_published_without_its_address(respond, server, graded, cli):
    respond(f"{server.url}?token=private")
    graded()
    [run] = (run["run"] for run in cli("runs", "--json").json["runs"] if run.get("grading"))
    cli("publish", run, "--results", "results", "--name", "ours")
    cli("report", run, "--out", "results/report.html")
    for path in Path("results").rglob("*.json*"):
        assert "127.0.0.1" not in path.read_text()
    assert "token=private" not in Path("results/report.html").read_text()


@pytest.mark.slow
def test_a_suite_notices_an_edited_chatbot(function, cli, fake):
    function("def reply(messages): return 'old'")
    Path("suite.yaml").write_text(
        "replies: {benchmarks: [ours.yaml], models: [{model: 'python:bot:reply', name: mine}]}\n"
        "grades: [{judges: [gpt-4o], draws: 1, rubric: rubric.csv}]\n"
    )
    fake.script = lambda asked: verdict(4)
    suite = ("suite", "suite.yaml", "--results", "results")
    assert "no effect" not in cli(*suite).err
    cli(*suite, "--check")
    Path("bot.py").write_text("def reply(messages): return 'newer'")
    finished = cli(*suite, "--check", status=1)
    assert "chatbot" in finished.out + finished.err
