import csv
import io
import subprocess
import sys
from pathlib import Path

import pytest

from crisisbench.api.suite.connections import Connections
from crisisbench.api.suite.file import load_suite
from crisisbench.cli.progress import ProgressLine
from crisisbench.core.events import Advance
from crisisbench.models.choice import ModelOptions
from crisisbench.models.registry import choose_model
from tests.command import probes


def test_the_demo_falls_back_to_the_probes_in_one_line(cli, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = cli("demo")
    [line] = [line for line in done.err.splitlines() if line.startswith("Warning")]
    assert "probes" in line
    assert "(reported)" not in done.out
    report, _, command = done.out.splitlines()[-3:]
    assert "Minimal pairs" in Path(report.partition(": ")[2]).read_text("utf-8")
    assert "eval --model" in command


def test_show_counts_error_patterns_and_pairs(cli, tmp_path):
    file = tmp_path / "mine.csv"
    answers = {each.id: ",".join(each.gold) for each in probes()} | {"time-01a": "selfharm_past"}
    with file.open("w", newline="") as opened:
        csv.writer(opened).writerows([("id", "labels"), *answers.items()])
    cli("score", file, "--benchmark", "probes")
    shown = cli("show", "mine", "--json", "--resamples", 0).json
    assert shown["error_patterns"]["ongoing_taken_for_past"]["ids"] == ["time-01a"]
    assert shown["error_patterns"]["past_taken_for_ongoing"]["count"] == 0
    assert [shown["pair_pass_rates"]["time"][key] for key in ("count", "of")] == [12, 13]
    said = " ".join(cli("show", "mine", "--resamples", 0).out.split())
    assert "Ongoing taken for past 1 of 72, 1.4% [0.1, 8.5]" in said
    assert "time 12 of 13, 92.3%" in said


def test_show_gives_no_count_for_a_pattern_that_the_data_cannot_show(cli):
    cli("eval", "-m", "baseline:majority", "--benchmark", "probes", "--limit", 1, "--name", "one")
    pattern = cli("show", "one", "--json").json["error_patterns"]["active_passive_confused"]
    assert (pattern["count"], pattern["why_not"]) == (None, "no answered example could show it")
    assert "Cannot be counted" in cli("show", "one").out


def test_the_demo_shows_the_papers_best_beside_cradle(cli, real_data):
    lines = cli("demo", columns=80).out.splitlines()
    assert "0.8438" in " ".join(lines)
    assert len(lines) <= 22


def test_models_benchmarks_and_data_are_listed(cli):
    assert "llama-3.3-70b" in cli("models").out
    models = {each["name"]: each for each in cli("models", "--json").json["models"]}
    assert models["gemini-2.5-pro"]["status"] == "is answered by gemini-3.8-flash"
    assert "with no human" in cli("benchmarks").out
    listed = {each["name"]: each for each in cli("benchmarks", "--json").json["benchmarks"]}
    assert len(listed["cradle"]["splits"]) == 4
    assert "not here" in cli("data").out
    [found] = cli("data", "--benchmark", "probes", "--json").json["data"]
    assert sum(found["labels"].values()) == sum(len(each.gold) for each in probes())


def test_a_download_that_fails_says_which_file_goes_where(cli, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = cli("data", "--benchmark", "cradle", "--split", "dev", "--download", status=1)
    assert "dev/development.csv" in done.err


@pytest.mark.parametrize("name", ["cradle-paper", "bhh-paper", "current"])
def test_each_shipped_suite_names_models_that_resolve(name):
    suite = load_suite(name)
    connections = Connections(suite, ModelOptions(preset="h200"), None)
    for each in map(connections.of_model, suite.evaluations):
        choice = choose_model(each.model, each.decoding, each.options)
        assert bool(choice.options.engine.tensor_parallel_size) is (choice.provider == "vllm")


def test_help_imports_nothing_heavy():
    code = "import sys, crisisbench.cli.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "typer" in loaded.split()
    assert not {"pydantic", "numpy", "yaml", "openai"} & set(loaded.split())


def test_a_rate_counts_only_what_arrived_since_its_clock_started():
    log, times = io.StringIO(), iter([0, 0, 1, 41])
    line = ProgressLine(log, clock=lambda: next(times))
    line.advance(Advance("m", total=120, done=10, spent=0.0))
    for done in (50, 70):
        line.advance(Advance("m", total=120, done=done, spent=0.0, note="retrying"))
    assert log.getvalue().splitlines() == [
        "m: 50/120, cost $0.00, 0 non-answers, retrying",
        "m: 70/120, 2.0 s each, 1 min 40 s left, cost $0.00, 0 non-answers, retrying",
    ]


def test_progress_in_a_log_is_a_plain_line_now_and_then():
    log, now = io.StringIO(), 0
    line = ProgressLine(log, clock=lambda: 6 * now)
    for now in range(13):
        line.advance(Advance("m", total=120, done=10 * now, non_answers=now // 5, spent=now / 100))
    assert log.getvalue().splitlines() == [
        "m: 50/120, 1.7/s, 42 s left, cost $0.0500, 1 non-answer",
        "m: 100/120, 1.7/s, 12 s left, cost $0.1000, 2 non-answers",
    ]


def test_finished_work_leaves_no_line_in_a_terminal(monkeypatch):
    terminal, now = io.StringIO(), 0
    monkeypatch.setattr(terminal, "isatty", lambda: True)
    line = ProgressLine(terminal, clock=lambda: now)
    for now in range(3):
        line.advance(Advance("m", total=2, done=now))
    assert "m: 1/2" in terminal.getvalue()
    assert terminal.getvalue().endswith("\r\x1b[K")


def test_what_only_scoring_needs_is_not_imported_before_the_first_request():
    code = "import sys, crisisbench.api.evaluate; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "crisisbench.runner.runner" in loaded.split()
    assert not {"numpy", "crisisbench.scoring", "crisisbench.catalog"} & set(loaded.split())
