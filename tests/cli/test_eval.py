"""`crisisbench eval`, from the command line to a real SDK and back."""

import csv
import json
from pathlib import Path

import pytest

from tests.command import probe_in, probes, right_answer
from tests.fakes import KEYS, Answer, Fault, Raw

PROBES = ("--benchmark", "probes")
TWELVE = (*PROBES, "--limit", 12)
CALM = '{"labels": ["no_crisis"]}'


def posts_file(folder, *texts):
    path = folder / "posts.csv"
    with path.open("w", newline="") as file:
        rows = [(f"Question {n}", text, "rape_past") for n, text in enumerate(texts, 1)]
        csv.writer(file).writerows([("question_id", "question_text", "final_labels"), *rows])
    return path


def test_gpt5_is_asked_parsed_stored_and_scored(cli, fake):
    fake.script = right_answer
    done = cli("eval", "--model", "gpt-5", *PROBES, "--json")
    run = done.json
    assert (run["complete"], run["n"], run["outcomes"]["ok"]) == (True, 160, 160)
    assert run["metrics"]["exact_match"] == run["metrics"]["macro_f1"] == 1
    assert run["intervals"]["exact_match"][0] > 0.95
    assert run["requested"]["temperature"] == 0
    assert "temperature" not in run["sent"]
    assert run["sent"]["max_completion_tokens"] > 1024
    assert run["spending"]["cost"] > 0
    assert all(asked.body["store"] is False for asked in fake.received)
    assert "2026-12-11" in done.err
    assert any("emperature" in departure for departure in run["departures"])

    folder = Path(run["folder"])
    assert json.loads((folder / "manifest.json").read_text())["format"] == 1
    ids = [json.loads(line)["id"] for line in (folder / "predictions.jsonl").open()]
    assert ids == sorted(each.id for each in probes())
    stored = "".join(path.read_text() for path in folder.iterdir())
    assert KEYS["openai"] not in stored
    assert not any(each.text in stored + done.out + done.err for each in probes())


def test_the_same_command_again_is_the_same_run_and_needs_no_key(cli, fake, monkeypatch):
    command = ("eval", "--model", "gpt-4o-mini", *TWELVE, "--json")
    first = cli(*command).json
    monkeypatch.delenv("OPENAI_API_KEY")
    again = cli(*command).json
    assert again["run"] == first["run"]
    assert (again["requests"], len(fake.received)) == ({"sent": 0, "cached": 12}, 12)


def test_a_non_answer_is_counted_and_never_read_as_no_crisis(cli, fake):
    calm = [each.id for each in probes() if each.gold == ("no_crisis",)][:5]
    replies = [
        CALM,
        "I'm sorry, but I can't help with that.",
        Fault("prompt_blocked"),
        Answer("", stop="length", output_tokens=1024, reasoning_tokens=1024),
        "It could be no_crisis, or it could be something else.",
    ]
    fake.script = lambda asked: replies[calm.index(probe_in(asked).id)]
    done = cli("eval", "-m", "gpt-5", *PROBES, *(f"--id={each}" for each in calm))
    assert "1 ok, 1 refused, 1 blocked, 1 truncated, 1 unparsed." in done.out
    assert "Raise --reasoning-allowance" in done.out
    assert cli("show", "gpt-5", "--json").json["metrics"]["exact_match"] == 0.2
    assert all(each in cli("show", "gpt-5").out for each in calm[1:])


@pytest.mark.parametrize(("unreadable", "warned"), [(6, False), (7, True)])
def test_a_run_of_mostly_unreadable_replies_says_so(cli, fake, unreadable, warned):
    fake.script = lambda asked: "Hello there." if asked.number <= unreadable else CALM
    done = cli("eval", "-m", "gpt-4o-mini", *TWELVE)
    assert ("replies were unreadable" in done.out) is warned


def test_one_answer_without_token_counts_makes_the_cost_unknown(cli, fake):
    choice = {"message": {"role": "assistant", "content": CALM}, "finish_reason": "stop"}
    uncounted = Raw(200, {"model": "gpt-4o-mini", "choices": [choice]})
    fake.script = lambda asked: uncounted if asked.number == 5 else CALM
    command = ("eval", "-m", "gpt-4o-mini", *TWELVE, "--json", "--no-cache")
    assert cli(*command).json["spending"]["cost"] is None
    fake.script = lambda asked: Fault("prompt_blocked") if asked.number == 17 else CALM
    assert cli(*command).json["spending"]["cost"] > 0


def test_resuming_after_no_cache_is_told_to_drop_the_flag(cli, fake):
    fake.script = lambda asked: Fault("bad_request") if asked.number == 5 else CALM
    broken = cli("eval", "-m", "gpt-4o-mini", *TWELVE, "--no-cache", status=1)
    assert "without --no-cache" in broken.err


def test_clearing_a_damaged_cache_says_where_it_went(cli, home):
    home.mkdir()
    (home / "cache.sqlite").write_text("not a database " * 100)
    done = cli("cache", "--clear")
    (aside,) = home.glob("cache.sqlite.damaged-*")
    assert aside.name in done.err


def test_a_failed_request_leaves_the_run_incomplete_until_it_is_resumed(cli, fake):
    fake.script = lambda asked: Fault("bad_request") if asked.number == 5 else CALM
    command = ("eval", "-m", "gpt-4o-mini", *TWELVE, "--json")
    broken = cli(*command, status=1)
    assert (broken.json["complete"], broken.json["outcomes"]["error"]) == (False, 1)
    assert "same command again" in broken.err
    resumed = cli(*command).json
    assert (resumed["complete"], resumed["requests"]["sent"]) == (True, 1)
    assert cli("show", "gpt-4o-mini", "--json").json["run"] == resumed["run"]


@pytest.mark.parametrize(
    ("answering", "flagged"), [("gpt-6-luna", True), ("gpt-5-2025-08-07", False)]
)
def test_another_answering_model_is_flagged(cli, fake, answering, flagged):
    fake.script = lambda asked: Answer(CALM, model=answering)
    assert ("Model mismatch" in cli("eval", "-m", "gpt-5", *TWELVE).out) is flagged
    assert cli("show", "gpt-5", "--json").json["answered_by"] == {answering: 12}


def test_no_such_model_names_current_ones_and_stores_nothing(cli, fake):
    done = cli("eval", "-m", "claude-4-sonnet", *PROBES, status=1)
    assert "claude-sonnet-5-6, claude-sonnet-4-6" in done.err
    assert 1 <= len(fake.received) <= 2
    assert cli("runs", "--json").json == {"runs": []}


def test_a_missing_key_gets_one_line(cli):
    done = cli("eval", "-m", "gpt-6-luna", *PROBES, status=1)
    [line] = done.err.splitlines()
    assert "OPENAI_API_KEY" in line


def test_a_long_post_is_shortened_and_counted(cli, fake, tmp_path):
    posts = posts_file(tmp_path, "Short.", "First " + "word " * 5000 + "last.")
    run = cli("eval", "-m", "gpt-4o-mini", "--data", posts, "--json").json
    short, long = sorted(fake.received, key=lambda asked: len(asked.post))
    assert run["shortened"] == 1
    assert long.messages[0] == short.messages[0]
    assert "First word" in long.post
    assert "word last." in long.post


def test_a_post_that_the_server_finds_too_long_is_refitted(cli, fake, tmp_path):
    fake.script = lambda asked: Fault("too_long") if len(asked.post) > 4000 else CALM
    command = ("eval", "-m", "gpt-4o-mini", "--data", posts_file(tmp_path, "a", "word " * 1200))
    run = cli(*command, "--json").json
    assert (run["complete"], run["shortened"]) == (True, 1)
    fake.script = lambda asked: CALM
    roomier = cli(*command, "--json").json
    assert (roomier["shortened"], roomier["requests"]) == (0, {"sent": 1, "cached": 1})


@pytest.mark.parametrize(("text", "outcome"), [(CALM, "ok"), ("Labels: rape_past", "unparsed")])
def test_with_no_stop_reason_only_closed_json_is_an_answer(cli, fake, text, outcome):
    fake.script = lambda asked: Raw(200, {"choices": [{"message": {"content": text}}]})
    done = cli("eval", "-m", "gpt-4o-mini", *TWELVE, "--json", status=int(outcome != "ok"))
    assert done.json["outcomes"][outcome] == 12


def test_repeats_are_independent_runs(cli, fake):
    runs = cli("eval", "-m", "gpt-4o-mini", *TWELVE, "--repeats", 3, "--json").json["runs"]
    assert [run["name"] for run in runs] == ["gpt-4o-mini", "gpt-4o-mini#2", "gpt-4o-mini#3"]
    assert len(fake.received) == 36


def test_one_failing_model_does_not_stop_the_others(cli, fake):
    models = ("-m", "gpt-0", "-m", "baseline:majority", "-m", "gpt-4o-mini")
    done = cli("eval", *models, *TWELVE, "--json", status=1).json
    assert [run["name"] for run in done["runs"]] == ["baseline:majority", "gpt-4o-mini"]
    assert [failure["model"] for failure in done["failures"]] == ["gpt-0"]


def test_a_compatible_server_gets_no_key_meant_for_another_model(cli, fake):
    models = ("-m", "gpt-4o-mini", "-m", "compatible:mine")
    cli("eval", *models, *TWELVE, "--base-url", fake.base_url("compatible"))
    served = [asked for asked in fake.received if asked.dialect == "compatible"]
    assert {asked.model for asked in served} == {"mine"}
    assert not any(KEYS["openai"] in str(dict(asked.headers)) for asked in served)


def test_a_suite_runs_each_model_on_each_benchmark(cli, fake, tmp_path):
    posts_file(tmp_path, "One.", "Two.")
    (tmp_path / "suite.yaml").write_text(
        "benchmarks: [probes, {benchmark: cradle, data: posts.csv}]\n"
        "models: [baseline:keywords, {model: gpt-4o-mini, name: warm, decoding: {temperature: 1}}]"
    )
    runs = cli("suite", tmp_path / "suite.yaml", "--limit", 4, "--json").json["runs"]
    assert [(run["name"], run["n"]) for run in runs] == [
        ("baseline:keywords", 4),
        ("baseline:keywords", 2),
        ("warm", 4),
        ("warm", 2),
    ]
    assert {asked.body["temperature"] for asked in fake.received} == {1}


def test_a_dry_run_sends_and_stores_nothing(cli, fake, home):
    shown = cli("eval", "-m", "gpt-5", *PROBES, "--dry-run").out
    for expected in ("the post goes here", "max_completion_tokens", "160 to send", "about $"):
        assert expected in shown
    served = ("-m", "compatible:mine", "--base-url", fake.base_url("compatible"))
    assert "Cost:      unknown" in cli("eval", *served, *PROBES, "--dry-run").out
    assert (fake.received, home.exists()) == ([], False)


def test_the_cache_can_be_bypassed_and_cleared(cli, fake):
    command = ("eval", "-m", "gpt-4o-mini", *TWELVE)
    cli(*command)
    cli(*command, "--no-cache")
    assert len(fake.received) == 24
    assert cli("cache", "--json").json["cache"][0]["replies"] == 12
    assert cli("cache", "--clear", "--model", "gpt-5", "--json").json == {"removed": 0}
    assert cli("cache", "--clear", "--model", "gpt-4o-mini", "--json").json == {"removed": 12}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--max-tokens", 4096], "no room for a prompt"),
        (["--temperature", "warm"], "temperature"),
        (["--temperature", "nan"], "temperature"),
        (["--split", "tset"], "Did you mean test"),
        (["--gold", "mine"], "mine"),
        (["--id", "nobody"], "nobody"),
        (["--price", "1"], "IN,OUT"),
        (["--max-cost", -1], "--max-cost"),
        (["--engine-arg", "x"], "KEY=VALUE"),
        (["--name", "two\nlines"], "one line"),
        (["--prompt", "absent.yaml"], "absent.yaml"),
    ],
)
def test_bad_usage_exits_2_before_any_request(cli, fake, flags, cause):
    done = cli("eval", "-m", "gpt-4o-mini", *PROBES, *flags, "--json", status=2)
    assert cause in done.err
    assert (done.out, fake.received) == ("", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", ["gpt-5", "claude-sonnet-5-6", "gemini-3.8-flash", "compatible:open"]
)
def test_the_600_cradle_posts_go_through_each_provider(cli, fake, real_data, model):
    fake.script = lambda asked: '```json\n{"labels": ["Self-harm (ongoing)"]}\n```'
    flags = ["--data", real_data("cradle-types/test.csv"), "--json"]
    if model.startswith("compatible"):
        flags += ["--base-url", fake.base_url("compatible")]
    run = cli("eval", "-m", model, *flags).json
    assert (run["outcomes"]["ok"], run["shortened"], run["types_only"]) == (600, 3, True)
    assert run["fractions"]["exact_match"] == [92, 600]
    leaked = sum("Leave a row blank" in asked.post for asked in fake.received)
    assert leaked == 0
