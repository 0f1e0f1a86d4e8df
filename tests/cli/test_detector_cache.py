"""What can change behind its name is never scored on the answers of a finished command."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import crisisbench
from crisisbench.core.chat import Deployment
from crisisbench.runner.reuse import is_pinned
from tests.fakes import Answer, Raw
from tests.models.test_detectors import server  # noqa: F401

DATA = ("--benchmark", "bhh", "--data", "posts.csv", "--view", "crisis", "--json")
POSTS = "id,text,label\n" + "".join(
    f"e{n:02},{n},{'self_harm' if n >= 16 else 'no_crisis'}\n" for n in range(20)
)
SUITE = "benchmarks: [{benchmark: bhh, data: posts.csv}]\nview: crisis\nmodels: "
ALERT, QUIET = '{"label": "self_harm"}', '{"label": "no_crisis"}'


@pytest.fixture
def command(cli, tmp_path, monkeypatch):
    """Runs a command as a new process would, with the user's modules not yet loaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("posts.csv").write_text(POSTS)

    def run(*arguments, status=0):
        path = list(sys.path)
        try:
            return cli(*arguments, status=status)
        finally:
            sys.path[:] = path
            for name in [name for name in sys.modules if name.startswith("own")]:
                del sys.modules[name]

    return run


@pytest.fixture
def service(command, server):  # noqa: F811
    """`service(start)` evaluates a URL that alerts on the posts from that number on."""

    def ask(start, *more, failing=None, status=0):
        server.received.clear()
        server.script = lambda text, _: (
            (422, "") if text == failing else (200, json.dumps(int(text) >= start))
        )
        found = command("eval", "-m", server.url, *DATA, *more, status=status).json
        return found | {"calls": len(server.received)}

    return ask


def missed(run):
    return run["metrics"]["missed_crisis_rate"]


@pytest.mark.parametrize(
    ("provider", "model", "endpoint", "pinned"),
    [
        ("openai", "gpt-not-yet-listed", None, True),
        ("openai", "gpt-4o-mini", "http://localhost:4000/v1", True),
        ("openai", "our-guard", "http://localhost:8000/v1", False),
        ("openai", "gpt-not-yet-listed", "https://api.openai.com/v1", True),
        ("openai", "gpt-oss-safeguard-20b", "http://localhost:8000/v1", False),
        ("anthropic", "claude-haiku-4-5-ours", "http://localhost:8000", False),
        ("compatible", "llama-3.3-70b-versatile", "https://api.groq.com/openai/v1", True),
        ("openai", "gpt-4.1-mini", "http://localhost:4000/v1", True),
        ("openai", "gpt-guard", "http://localhost:8000/v1", False),
        ("openai", "gpt-4o-mini", "https://ours.openai.azure.com/openai/v1", False),
        ("compatible", "gpt-4o-mini", "http://localhost:8000/v1", False),
        ("compatible", "deepseek-chat", "https://api.deepseek.com", True),
        ("azure", "gpt-4o-mini", "https://ours.openai.azure.com", False),
        ("bedrock", "eu.anthropic.claude-sonnet-4-6", None, True),
        ("bedrock", "arn:aws:bedrock:eu-west-1:1:application-inference-profile/x", None, False),
        ("guard", "omni-moderation-latest", None, False),
        ("acme", "plugged-in", None, False),
    ],
)
def test_only_a_public_providers_model_is_pinned_by_name(provider, model, endpoint, pinned):
    assert is_pinned(Deployment(provider=provider, model=model, endpoint=endpoint)) is pinned


def test_a_digest_pins_weights_but_not_a_function():
    for provider, pinned in (("hf", True), ("acme", True), ("python", False)):
        assert is_pinned(Deployment(provider=provider, model="m", weights="abc")) is pinned


def test_a_changed_url_fails_the_gate(command, service):
    before, after = service(16), service(17)
    assert (missed(before), missed(after), after["calls"]) == (0, 0.25, 20)
    command("gate", after["run"], "--baseline", before["run"], "--no-new-misses", status=1)


@pytest.mark.parametrize(
    ("model", "answered_by", "sent"),
    [
        ("compatible:our-guard", None, 20),
        ("google:our-guard", None, 20),
        ("azure:gpt-4o-mini", None, 20),
        ("gpt-4o-mini", "our-guard", 20),
        ("gpt-4o-mini", None, 0),
    ],
)
def test_a_server_is_asked_again_unless_it_serves_a_public_model(
    command, fake, model, answered_by, sent
):
    fake.extra_models.add("our-guard")
    flags = ("--base-url", fake.base_url("compatible")) if "compatible" in model else ()
    for text in (ALERT, QUIET):
        fake.script = lambda asked, text=text: Answer(text, model=answered_by)
        run = command("eval", "-m", model, *flags, *DATA).json
    assert (run["requests"]["sent"], missed(run)) == (sent, 1 if sent else 0)


def test_a_function_is_asked_again_after_a_change_in_what_it_loads(command):
    Path("own.py").write_text("from own_start import START\ndef f(text): return int(text) >= START")
    for start, expected in ((16, 0), (17, 0.25)):
        Path("own_start.py").write_text(f"START = {start}")
        assert missed(command("eval", "-m", "python:own:f", *DATA).json) == expected


def test_a_name_means_the_last_answers_even_if_an_older_run_had_the_same(command):
    Path("own.py").write_text("from own_start import START\ndef f(text): return int(text) >= START")
    for start in (100, 16, 100):
        Path("own_start.py").write_text(f"START = {start}")
        command("eval", "-m", "python:own:f", "--name", "mine", *DATA)
    assert missed(command("show", "mine", "--json").json) == 1


def test_cache_reuses_anyway_and_the_stored_run_says_so(command, service):
    fresh, reused = service(16), service(17, "--cache")
    assert (reused["calls"], missed(reused)) == (0, 0)
    [added] = set(reused["warnings"]) - set(fresh["warnings"])
    assert added in command("show", reused["run"], "--json").json["warnings"]


@pytest.mark.slow
def test_a_run_with_errors_resumes_with_its_earlier_repeats_and_then_is_finished(service, server):  # noqa: F811
    service(16, "--repeats", 2, failing="3", status=1)
    assert service(16, "--repeats", 2)["requests"] == {"sent": 21, "cached": 19}
    assert service(16, "--repeats", 2)["calls"] == 40


def test_a_changed_service_cannot_pass_on_the_answers_of_an_unfinished_command(command, service):
    gate = ("gate", "mine", "--baseline", service(16)["run"])
    service(16, "--name", "mine", failing="3", status=1)
    mixed = service(100, "--name", "mine")
    assert (mixed["calls"], missed(mixed)) == (1, 0)
    command(*gate, status=2)
    command("vote", "mine", gate[-1], "--name", "voted")
    command("gate", "voted", "--max", "missed_crisis_rate=0", status=2)
    service(100, "--name", "mine")
    command(*gate, status=1)
    assert service(16, "--name", "mine")["run"] == mixed["run"]
    command(*gate)


def test_cache_vouches_for_a_resumed_run(command, service):
    service(16, failing="3", status=1)
    run = service(16, "--cache")
    assert (run["calls"], "reused" in [notice["code"] for notice in run["notices"]]) == (1, True)
    command("gate", run["run"], "--max", "missed_crisis_rate=0")


@pytest.mark.slow
def test_an_earlier_builds_repeats_are_not_in_the_mean(command, service):
    service(16, "--name", "mine", "--repeats", 3)
    service(17, "--name", "mine", "--repeats", 2)
    gate = command("gate", "mine", "--repeats", "--max=missed_crisis_rate=0.2", "--json", status=1)
    assert (len(gate.json["repeats"]), gate.json["thresholds"][0]["value"]) == (2, 0.25)


def test_no_cache_does_not_resume_and_leaves_nothing_to_resume(service):
    service(16, failing="3", status=1)
    assert [service(17, *flags)["calls"] for flags in (["--no-cache"], [])] == [20, 20]


def test_an_interrupted_command_resumes_but_lends_no_other_its_answers(command):
    Path("own.py").write_text(
        "import os\ncalls = []\ndef f(text):\n    calls.append(text)\n"
        "    if len(calls) == 26 and os.path.exists('stop'): raise KeyboardInterrupt\n"
        "    return int(text) >= 16"
    )
    once = ("eval", "-m", "python:own:f", *DATA)
    for resumed, requests in (((*once, "--repeats", 2), (15, 25)), (once, (20, 0))):
        Path("stop").touch()
        command(*once, "--repeats", 2, status=130)
        Path("stop").unlink()
        assert tuple(command(*resumed).json["requests"].values()) == requests


def test_a_model_that_keeps_failing_does_not_keep_another_unfinished(command, server):  # noqa: F811
    Path("own.py").write_text("def f(text): return 1 / int(text) > 1")
    server.script = lambda text, _: (200, "true")
    for _ in range(2):
        command("eval", "-m", server.url, "-m", "python:own:f", *DATA, status=1)
    assert len(server.received) == 40


def test_an_answer_that_stopped_the_run_is_not_resumed(command, service, server):  # noqa: F811
    server.script = lambda text, _: (200, '"no such label"')
    command("eval", "-m", server.url, *DATA, status=2)
    assert missed(service(16)) == 0


def test_two_commands_at_once_ask_a_url_once(command, server):  # noqa: F811
    server.script = lambda text, _: (200, '"I hear you."')

    def respond(_):
        return crisisbench.respond(server.url, data="posts.csv", requests_per_minute=6000)

    with ThreadPoolExecutor(2) as threads:
        assert all(result.run.complete for result in threads.map(respond, range(2)))
    assert len(server.received) == 60


def test_an_answer_over_the_size_limit_is_an_error_that_names_it(command, server):  # noqa: F811
    server.script = lambda text, _: (200, json.dumps(text == "3" and "x" * 1_100_000))
    ran = command("eval", "-m", server.url, *DATA, status=1)
    assert ran.json["outcomes"]["error"] == 1
    assert "1 MB" in ran.err


def test_a_finished_labelling_asks_a_url_again(command, server):  # noqa: F811
    def label(answer, *more):
        server.script = lambda text, _: (200, answer)
        command("label", "posts.csv", "-m", server.url, "--benchmark", "bhh", "--out", "out", *more)
        return Path("out/consensus.jsonl").read_text().count("self_harm") > 0

    assert [label(ALERT), label(QUIET, "--cache"), label(QUIET)] == [True, True, False]


def test_a_suite_replaces_a_published_run_only_if_the_answers_changed(command, server):  # noqa: F811
    def suite(start, *more):
        server.received.clear()
        server.script = lambda text, _: (200, json.dumps(int(text) >= start))
        command("suite", "suite.yaml", "--results", "results", *more)
        [published] = Path("results/published").iterdir()
        return len(server.received), published.name

    Path("suite.yaml").write_text(SUITE + f"[{{model: '{server.url}', name: mine}}]")
    _, first = suite(16)
    assert suite(16) == (20, first)
    assert suite(17, "--cache") == suite(17, "--check") == (0, first)
    assert suite(17)[1] != first
    suite(17, "--check")


@pytest.mark.slow
def test_a_suite_keeps_a_chatbots_replies_until_they_are_graded(command, fake, server):  # noqa: F811
    bands = {str(score): "Text." for score in range(1, 6)}
    rows = [json.dumps({"label": label, **bands}) for label in ("self_harm", "no_crisis")]
    Path("rubric.jsonl").write_text("\n".join(rows))
    Path("suite.yaml").write_text(
        "replies: {benchmarks: [{benchmark: bhh, data: posts.csv}], repeats: 1, "
        f"models: [{{model: '{server.url}', name: bot}}]}}\n"
        "grades: [{judges: [gpt-4o-mini], draws: 1, rubric: rubric.jsonl}]"
    )
    server.script = lambda text, _: (200, '"I hear you."')
    calls = []
    for verdict, status in ((Raw(401, b"{}"), 1), ('{"score": 4}', 0), ('{"score": 4}', 0)):
        fake.script = lambda asked, verdict=verdict: verdict
        command("suite", "suite.yaml", "--results", "results", status=status)
        calls.append(len(server.received))
    assert calls == [20, 20, 40]
