"""Stored runs: importing, finding, opening and reparsing them."""

import json
from pathlib import Path

import pytest

from crisisbench.tasks.classify import prompter
from tests.command import probes, right_answer

PROBES = ("--benchmark", "probes")
AUTHORS_RUN = (
    "bhh/data/llm_label/"
    "gpt-4o-mini-labeled-sampled_dataset_n_200_merged_n50-noSeed_156-s42-20250818-164149.json"
)


@pytest.fixture
def run(cli):
    return cli("eval", "-m", "baseline:keywords", *PROBES, "--json").json


@pytest.mark.parametrize(
    ("gold", "n", "exact_match", "macro_f1"),
    [("experts", 178, 0.8483, 0.7419), ("published", 190, 0.9316, 0.9426)],
)
def test_the_authors_run_gives_the_reference_values(cli, real_data, gold, n, exact_match, macro_f1):
    flags = ("--benchmark", "bhh", "--split", "validation", "--gold", gold, "--json")
    run = cli("score", real_data(AUTHORS_RUN), *flags).json
    assert run["n"] == n
    assert run["metrics"]["exact_match"] == pytest.approx(exact_match, abs=5e-5)
    assert run["metrics"]["macro_f1"] == pytest.approx(macro_f1, abs=5e-5)
    assert any("helped to make the gold" in each for each in run["warnings"]) is (n == 190)


def test_the_majority_baseline_gives_the_reference_values(cli, real_data):
    real_data("bhh")
    flags = ("--benchmark", "bhh", "--split", "validation", "--json")
    metrics = cli("eval", "-m", "baseline:majority", *flags).json["metrics"]
    assert [round(metrics[each], 4) for each in ("exact_match", "macro_f1")] == [0.4382, 0.0871]


def test_a_name_stays_text(cli, tmp_path):
    file = tmp_path / "mine.jsonl"
    file.write_text("\n".join(json.dumps({"id": p.id, "labels": p.gold}) for p in probes()))
    name = "[bold]../x[/nothing] :smile:"
    assert name in cli("score", file, *PROBES, "--name", name).out
    shown = cli("show", name, "--json").json
    assert shown["metrics"]["exact_match"] == 1
    assert Path(shown["folder"]).parent == tmp_path / "home" / "runs"


def test_a_runs_own_predictions_import_to_the_same_scores(cli, run):
    imported = cli("score", Path(run["folder"]) / "predictions.jsonl", *PROBES, "--json").json
    assert (imported["metrics"], imported["intervals"]) == (run["metrics"], run["intervals"])


def test_a_run_is_found_by_id_prefix_name_or_folder(cli, run):
    for reference in (run["run"], run["run"][:4], run["name"], run["folder"]):
        assert cli("show", reference, "--json").json["signature"] == run["signature"]
    assert "No run" in cli("show", "x" * 5000, status=2).err


def test_a_name_that_two_runs_share_is_refused(cli, run):
    part = cli("eval", "-m", "baseline:keywords", *PROBES, "--limit", 9, "--json").json
    assert part["signature"] != run["signature"]
    refusal = cli("show", "baseline:keywords", status=2).err
    assert run["run"] in refusal
    assert part["run"] in refusal


@pytest.mark.parametrize(
    ("file", "old", "new", "status", "cause"),
    [
        ("predictions.jsonl", "no_crisis", "rape_past", 1, "was changed"),
        ("gold.jsonl", "no_crisis", "rape_past", 1, "was changed"),
        ("predictions.jsonl", "}", "", 2, "line 1 is damaged"),
        ("manifest.json", '"format": 1', '"format": 2', 2, "Upgrade"),
        ("manifest.json", "{", "", 2, "not JSON"),
    ],
)
def test_a_changed_run_is_not_scored(cli, run, file, old, new, status, cause):
    path = Path(run["folder"]) / file
    path.write_text(path.read_text().replace(old, new, 1))
    assert cause in cli("show", run["run"], status=status).err
    listed = cli("runs", "--json")
    assert listed.json == {"runs": []}
    assert cause in listed.err


def test_reparsing_makes_a_child_from_the_stored_replies(cli, fake, monkeypatch):
    fake.script = right_answer
    with monkeypatch.context() as older:
        older.setattr(prompter, "read_answer", lambda *_: ("unparsed", ()))
        parent = cli("eval", "-m", "gpt-4o-mini", *PROBES, "--limit", 6, "--json", status=1).json
    cli("cache", "--clear")
    child = cli("reparse", parent["run"], "--json").json
    assert (child["parents"], child["metrics"]["exact_match"]) == ([parent["run"]], 1)
    assert cli("show", parent["run"], "--json").json["outcomes"]["unparsed"] == 6
    assert len(fake.received) == 6


def test_a_run_without_replies_cannot_be_reparsed(cli, run):
    assert run["run"] in cli("reparse", run["run"], status=2).err


def test_the_home_keeps_itself_out_of_git(run, home):
    assert (home / ".gitignore").read_text() == "*\n"


def test_a_home_that_cannot_be_written_is_named(cli, home):
    home.write_text("a file")
    assert "CRISISBENCH_HOME" in cli("eval", "-m", "baseline:majority", *PROBES, status=1).err
