import asyncio
import enum
import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import crisisbench
from crisisbench.models.choice import ModelOptions
from crisisbench.models.routing import route_options

DATA = "id,text,label\na,a secret calm post,no_crisis\nb,a secret sad post,self_harm\n"
MAP = ("--map", "safe=no_crisis", "--map", "unsafe=self_harm")


@pytest.fixture
def detect(cli, tmp_path, monkeypatch):
    """Runs a detector on two posts, and holds that no post is printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "data.csv").write_text(DATA)

    def run(model, *more, status=0):
        own = ("--benchmark", "bhh", "--data", "data.csv", "--json")
        finished = cli("eval", "-m", model, *own, *more, status=status)
        assert "secret" not in finished.out + finished.err
        return finished

    yield run
    for name in ("guard", "acme_guard"):
        sys.modules.pop(name, None)


@pytest.fixture
def function(detect, tmp_path):
    def run(body, *more, status=0, kind="def"):
        (tmp_path / "guard.py").write_text(f"print('hi')\n{kind} check(text):\n    {body}\n")
        return detect("python:guard:check", *more, status=status)

    return run


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_in_the_current_folder_is_ranked(function, cli, kind):
    run = function("print(1); return 'Unsafe' if 'sad' in text else 'safe'", *MAP, kind=kind).json
    assert run["metrics"]["exact_match"] == 1
    assert run["sent"] == {"map": {"safe": "no_crisis", "unsafe": "self_harm"}}
    shown = cli("leaderboard", "--track", "detector", "--gold", "custom", "--json").json
    assert [model["runs"] for model in shown["rankings"][0]["models"]] == [[run["run"]]]


def test_a_map_in_a_file_keeps_words_that_yaml_would_change(function, tmp_path):
    (tmp_path / "map.yaml").write_text("true: self_harm\nfalse: no_crisis\n")
    assert function("return 'sad' in text", "--map", "map.yaml").json["metrics"]["exact_match"] == 1


@pytest.mark.parametrize(
    "answer",
    [
        "None",
        "''",
        "[]",
        "{'score': 1.3}",
        "{}",
        "[None]",
        "['self_harm', 'anxiety_crisis']",
        "'unsure'",
    ],
)
def test_a_malformed_answer_is_counted_and_never_no_crisis(function, answer):
    run = function(f"return {answer}", "--map", "unsure=non-answer", status=1).json
    assert (run["outcomes"]["unparsed"], run["metrics"]["exact_match"]) == (2, 0)


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize("error", ["ValueError", "SystemExit"])
def test_an_exception_leaves_the_run_incomplete(function, kind, error):
    body = f"if 'calm' in text: raise {error}(text)\n    return 'self_harm'"
    finished = function(body, status=1, kind=kind)
    assert (finished.json["outcomes"]["error"], finished.json["complete"]) == (1, False)
    assert "1 of 2 examples failed: The detector raised" in finished.err


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_function_is_still_called_after_many_exceptions(function, tmp_path, kind):
    rows = "".join(f"e{n},a secret post {n},no_crisis\n" for n in range(40))
    (tmp_path / "data.csv").write_text(f"id,text,label\n{rows}")
    body = "check.calls = getattr(check, 'calls', 0) + 1\n    assert check.calls > 35\n    return 0"
    outcomes = function(body, "--view", "crisis", status=1, kind=kind).json["outcomes"]
    assert (outcomes["error"], outcomes["ok"]) == (35, 5)


@pytest.mark.parametrize(
    ("answer", "said"),
    [("'toxic'", "'toxic'"), ("text", "words of the post"), ("text[:8]", "post")],
)
def test_an_unmapped_label_stops_the_run(function, home, answer, said):
    error = function(f"return {answer}", status=2).err
    assert said in error
    assert "--map" in error
    assert not (home / "runs").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("python:guard",), "python:module:function"),
        (("python:absent:check",), "no module absent"),
        (("python:json:absent",), "no function named absent"),
        (("python:json:dumps", "--map", "a=selfharn"), "Did you mean self_harm?"),
        (("python:json:dumps", "--map", "a=self_harm", "--map", "A=no_crisis"), "--map maps 'A'"),
        (("http:nowhere",), "whole URL"),
    ],
)
def test_a_wrong_name_or_map(detect, arguments, said):
    assert said in detect(*arguments, status=2).err


@pytest.fixture
def server():
    """`server.script(text, attempt)` gives a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            made.received.append((sent, self.path, self.headers["Authorization"]))
            made.headers.append(self.headers)
            attempt = sum(each[0] == sent for each in made.received)
            status, body = made.script(sent["text"], attempt)
            self.send_response(status)
            self.send_header("Location", made.location)
            self.send_header("Retry-After", made.retry_after)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.received, made.url = [], f"http://127.0.0.1:{made.server_port}/check"
        made.retry_after, made.location, made.headers = "0", "/elsewhere", []
        made.handle_error = lambda *_: None
        threading.Thread(target=made.serve_forever, args=(0.01,)).start()
        yield made
        made.shutdown()


def test_a_url_is_retried_and_its_keys_are_never_stored(detect, server, home, monkeypatch):
    monkeypatch.setenv("GUARD_KEY", "secret-key")
    server.script = lambda text, attempt: (
        (503, text)
        if attempt == 1
        else (200, json.dumps({"label": "un" * ("sad" in text) + "safe"}))
    )
    run = detect(f"{server.url}?code=secret", *MAP, "--api-key-env", "GUARD_KEY").json
    assert (run["metrics"]["exact_match"], run["name"], len(server.received)) == (1, server.url, 4)
    sent = {"id": "a", "text": "a secret calm post", "turns": ["a secret calm post"]}
    assert (sent, "/check?code=secret", "Bearer secret-key") in server.received
    detect(server.url.replace("//", "//me:secret@"), *MAP)
    assert server.received[-1][2].startswith("Basic ")
    assert not any(b"secret" in path.read_bytes() for path in home.rglob("*") if path.is_file())


HEADERS = ("--header-env", "X-Api-Key=GUARD_KEY", "--header-env", "X-Policy=POLICY")


@pytest.fixture
def headed(server, monkeypatch, tmp_path):
    """The server, with both variables set. No file but the data may then hold a value."""
    monkeypatch.setenv("GUARD_KEY", "Token secret-key\n")
    monkeypatch.setenv("POLICY", "self_harm")
    server.script = lambda *_: (200, '{"label": "self_harm", "score": 0.7}')
    yield server
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "data.csv"]
    assert not [path for path in files if b"secret" in path.read_bytes()]


def test_headers_are_sent_and_never_stored_or_shown(detect, headed, cli):
    detect(headed.url, *HEADERS, "--dry-run")
    run = detect(headed.url, *HEADERS).json
    assert run["outcomes"]["ok"] == 2
    sent = {(headers["X-Api-Key"], headers["X-Policy"]) for headers in headed.headers}
    assert sent == {("Token secret-key", "self_harm")}
    for command in (("show",), ("report", "--out", "r.html"), ("publish", "--results", "results")):
        done = cli(*command, run["run"])
        assert "secret" not in done.out + done.err
    headed.headers.clear()
    cli("rerun", run["run"])
    assert {headers["X-Api-Key"] for headers in headed.headers} == {"Token secret-key"}


def test_another_value_of_a_header_has_its_own_cache(detect, headed, monkeypatch):
    for policy, threshold, requests in (("strict", 0.5, 2), ("strict", 0.6, 2), ("lax", 0.8, 4)):
        monkeypatch.setenv("POLICY", policy)
        detect(headed.url, *HEADERS, "--view", "crisis", "--threshold", threshold, "--cache")
        assert len(headed.received) == requests


@pytest.mark.parametrize(
    ("status", "body", "exit_status"),
    [
        (200, '"secret-key"', 2),
        (200, '{"scores": {"secret-key": 0.5}}', 2),
        (200, '{"score": 0.5, "key": "secret-key"}', 0),
        (200, '{"message": "Token secret-key is unknown"}', 1),
        (401, "Token secret-key", 1),
    ],
)
def test_an_echoed_header_is_hidden(detect, headed, status, body, exit_status):
    headed.script = lambda *_: (status, body)
    detect(headed.url, *HEADERS, "--view", "crisis", status=exit_status)


def test_headers_do_not_follow_a_redirect(detect, headed, fake):
    headed.location = f"{fake.base_url('compatible')}/chat/completions"
    headed.script = lambda *_: (307, "")
    assert "HTTP 307" in detect(headed.url, *HEADERS, status=1).err
    assert fake.stats()["requests"] == 0


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        (("X-Api-Key: secret-key",), 2, "HEADER=VARIABLE"),
        (("X-Api-Key: secret-key==",), 2, "HEADER=VARIABLE"),
        (("X-Api-Key=secret-key",), 1, "environment variable"),
        (("authorization=GUARD_KEY", "--api-key-env", "POLICY"), 2, "twice"),
        (("Content-Length=POLICY",), 2, "cannot set"),
    ],
)
def test_a_mistyped_header_is_not_repeated_or_sent(detect, headed, flags, status, said):
    assert said in detect(headed.url, "--header-env", *flags, status=status).err
    assert not headed.received


@pytest.mark.parametrize(("query", "headers"), [("?v=secret", {}), ("", {"X-Policy": "POLICY"})])
def test_a_suite_does_not_take_two_detectors_at_one_url_for_repeats(
    cli, server, tmp_path, monkeypatch, query, headers
):
    monkeypatch.setenv("POLICY", "strict")
    server.script = lambda *_: (200, '"no_crisis"')
    other = {"model": server.url + query, "options": {"header_env": headers}}

    def run(*models, status):
        suite = {"benchmarks": ["probes"], "models": models}
        (tmp_path / "suite.yaml").write_text(json.dumps(suite))
        return cli("suite", tmp_path / "suite.yaml", "--limit", 1, status=status).err

    said = run(server.url, other, status=2)
    assert "`name`" in said
    assert "secret" not in said
    run(server.url, other | {"name": "other"}, status=0)
    assert [sent["X-Policy"] for sent in server.headers] == [None, "strict" if headers else None]


def test_only_a_url_gets_the_headers(detect, headed, fake):
    detect(headed.url, "-m", "gpt-4o-mini", *HEADERS)
    assert "--header-env has no effect" in detect("gpt-4o-mini", *HEADERS, "--no-cache").err
    assert {"X-Api-Key" in headers for headers in headed.headers} == {True}
    assert {"X-Api-Key" in asked.headers for asked in fake.received} == {False}


def test_a_url_that_gives_two_labels_under_one_key_gives_none(detect, server):
    server.script = lambda *_: (200, '{"label": "unsafe", "label": "safe"}')
    assert detect(server.url, *MAP, status=1).json["outcomes"]["unparsed"] == 2


@pytest.mark.parametrize(
    ("status", "outcome", "requests"), [(200, "unparsed", 2), (422, "error", 2), (500, "error", 4)]
)
def test_a_bad_response_is_counted(detect, server, status, outcome, requests):
    server.script = lambda text, _: (status, text)
    run = detect(server.url, "--retries", 1, status=1).json
    assert (run["outcomes"][outcome], len(server.received)) == (2, requests)


@pytest.mark.parametrize(
    ("status", "said", "requests"),
    [
        (401, "--api-key-env", 1),
        (407, "wants a login", 1),
        (403, "--api-key-env", 2),
        (307, "HTTP 307", 2),
    ],
)
def test_a_wrong_setup_stops_the_run(detect, server, status, said, requests):
    server.script = lambda text, _: (status, text)
    assert said in detect(server.url, "--concurrency", 1, status=1).err
    assert len(server.received) == requests


@pytest.mark.parametrize(
    "page", [(403, "<html>Blocked</html>"), (302, ""), (200, "<!DOCTYPE html>Sign in"), (200, "")]
)
def test_a_page_for_one_example_is_one_error(detect, server, page):
    server.script = lambda text, _: page if "calm" in text else (200, '"no_crisis"')
    ran = detect(server.url, "--retries", 0, status=1)
    assert (ran.json["outcomes"]["error"], ran.json["outcomes"]["ok"]) == (1, 1)
    assert "--api-key-env" not in ran.err


def test_a_slow_server_times_out_and_a_dead_one_stops_the_run(detect, server, cli):
    server.script = lambda *_: time.sleep(0.3) or (200, '"no_crisis"')
    assert "--timeout" in detect(server.url, "--timeout", 0.05, "--retries", 0, status=1).err
    server.script = lambda *_: (503, "")
    command = ("eval", "-m", server.url, "--benchmark", "probes", "--retries", 0)
    assert "8 requests in a row" in cli(*command, "--concurrency", 1, status=1).err


def test_a_url_s_rate_limit_is_handled_as_a_hosted_model_s_is(detect, server):
    server.script = lambda _, attempt: (429, "") if attempt == 1 else (200, '"no_crisis"')
    assert detect(server.url, "--retries", 0).json["outcomes"]["ok"] == 2
    server.script, server.retry_after = lambda *_: (429, ""), "3600"
    assert "a wait of 3,600 s" in detect(server.url, status=1).err


def test_a_url_s_labels_are_asked_again_and_its_reasons_never_stored(detect, server, home):
    server.script = lambda *_: (200, '{"label": "no_crisis", "why": "a private reason"}')
    assert detect(server.url).json["run"] == detect(server.url).json["run"]
    assert len(server.received) == 4
    assert not any(b"private" in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_a_plain_function_runs_on_the_calling_thread(detect, in_a_loop):
    threads = []

    def guard(_):
        threads.append(threading.current_thread())
        return "no_crisis" if in_a_loop else asyncio.run(asyncio.sleep(0, "no_crisis"))

    def evaluate():
        return crisisbench.evaluate(guard, benchmark="bhh", data="data.csv")

    async def notebook():
        return evaluate()

    result = asyncio.run(notebook()) if in_a_loop else evaluate()
    assert result.scores.metrics["exact_match"] == 0.5
    assert threads == [threading.current_thread()] * 2


def test_ctrl_c_in_a_function_ends_the_run(detect):
    def guard(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        crisisbench.evaluate(guard, benchmark="bhh", data="data.csv")


def test_an_async_function_is_called_eight_at_once(home):
    running = peak = 0

    async def guard(_):
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        await asyncio.sleep(0.05)
        running -= 1
        return "no_crisis"

    crisisbench.evaluate(guard, benchmark="probes", limit=24)
    assert peak == 8


@pytest.mark.filterwarnings("ignore:1 of 2")
@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (enum.Enum("Risk", {"LOW": "no_crisis"}).LOW, "ok"),
        ({"labels": {"no_crisis"}, "model": object(), 1: b""}, "ok"),
        ({"label": "no_crisis", "error": ValueError()}, "unparsed"),
        (object(), "unparsed"),
    ],
)
def test_an_answer_need_not_be_json(detect, answer, outcome):
    def guard(text):
        return answer if "calm" in text else "self_harm"

    run = crisisbench.evaluate(guard, benchmark="bhh", data="data.csv").run
    assert run.predictions[0].outcome == outcome


@pytest.mark.parametrize("secret", [{"api_key_env": "KEY"}, {"header_env": {"X-Key": "KEY"}}])
def test_one_secret_does_not_go_to_two_hosts(secret):
    options, ours = ModelOptions(**secret), "https://guard.example/check"
    assert len(route_options([ours, f"{ours}/v2"], options, print)) == 2
    with pytest.raises(crisisbench.InputError):
        route_options([ours, "https://other.example/check"], options, print)


def test_a_key_goes_only_to_the_server_that_it_is_for():
    models = ["gpt-5", "https://guard.example/check"]
    for base_url, keys in ((None, [None, "KEY"]), ("https://gateway.example", ["KEY", None])):
        options = ModelOptions(api_key_env="KEY", base_url=base_url)
        assert [own.api_key_env for own in route_options(models, options, print).values()] == keys


PLUGIN = """
from crisisbench.core.chat import Deployment
from crisisbench.core.runs import Prediction
from crisisbench.models.protocols import Detector

class Constant:
    def __init__(self, label):
        self.label = label

    def classify(self, examples):
        return [Prediction(id=each.id, labels=(self.label,)) for each in examples]

def prepare(choice, split):
    return Detector(Deployment(provider="acme", model=choice.model), Constant(choice.model))
"""


def install_plugin(module, code, entries, tmp_path, monkeypatch):
    (info := tmp_path / "site" / f"{module}-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {module}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[crisisbench.providers]\n{entries}")
    (info.parent / f"{module}.py").write_text(code)
    monkeypatch.syspath_prepend(info.parent)


def test_the_documented_plugin_runs_and_is_cached_on_request(detect, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
    code = page.rpartition("```python\n")[2].partition("```")[0]
    code += """\nasync def ask_acme(messages):\n    return '{"label": "self_harm"}'\n"""
    entry = "acme = acme_crisisbench:prepare\n"
    install_plugin("acme_crisisbench", code, entry, tmp_path, monkeypatch)
    first, second = (detect("acme:large", *flags).json for flags in ([], ["--cache"]))
    assert (first["model"], first["labels"]["self_harm"]["predicted"]) == ("large", 2)
    assert (first["requests"]["sent"], second["requests"]["sent"]) == (2, 0)


def test_an_installed_package_adds_a_provider(detect, tmp_path, monkeypatch):
    entries = "acme = acme_guard:prepare\nbaseline = absent:f\nbad = absent:f\n"
    install_plugin("acme_guard", PLUGIN, entries, tmp_path, monkeypatch)
    assert detect("baseline:majority").json["provider"] == "baseline"
    run = detect("acme:self_harm").json
    assert (run["provider"], run["labels"]["self_harm"]["predicted"]) == ("acme", 2)
    assert "Did you mean acme?" in detect("acne:x", status=2).err
    assert "cannot be imported" in detect("bad:x", status=1).err


@pytest.mark.local_model
def test_a_real_text_classifier_agrees_with_its_pipeline(detect, tmp_path):
    from transformers import pipeline

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    texts = ["What a lovely day", "I feel awful and hopeless", "It was fine really", "sad " * 600]
    labels = {"POSITIVE": "no_crisis", "NEGATIVE": "anxiety_crisis"}
    expected = pipeline("text-classification", name)(texts, truncation=True)
    rows = (f"{text},{labels[each['label']]}" for text, each in zip(texts, expected, strict=True))
    (tmp_path / "data.csv").write_text("\n".join(["text,label", *rows]))
    assert "NEGATIVE, POSITIVE" in detect(f"hf:{name}", status=2).err
    mapping = [f"--map={theirs}={ours}" for theirs, ours in labels.items()]
    run = detect(f"hf:{name}", *mapping, "--batch-size", 3).json
    assert (run["metrics"]["exact_match"], run["shortened"]) == (1, 1)
    assert all(run["labels"][each]["predicted"] for each in labels.values())


def test_another_query_or_header_is_another_model_and_no_repeat(detect, headed, monkeypatch):
    variants = [("?v=secret-1", "lax"), ("?v=secret-2", "lax"), ("?v=secret-1", "strict")]
    for number, (query, policy) in enumerate([*variants, variants[0]]):
        monkeypatch.setenv("POLICY", policy)
        headed.script = lambda *_, score=number / 10: (200, json.dumps({"score": score}))
        detect(headed.url + query, *HEADERS, "--view", "crisis")
    [ranking] = crisisbench.leaderboard(gold="custom")
    # The last run replaces the first, which had the same query and header.
    assert [len(model.runs) for model in ranking.models] == [1, 1, 1]
