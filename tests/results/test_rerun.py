"""An author's runs, as a co-author meets them on another machine."""

import csv
import json
import shutil
import uuid
from pathlib import Path

import jsonschema
import pytest

from crisisbench.benchmarks.spec import load_spec
from tests.command import probes, right_answer
from tests.fakes import Answer
from tests.publishing import PLANTED, everything_in

KEYWORDS = ("--model", "baseline:keywords")
OWN = ("--benchmark", "probes", "--data", "mine.csv")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_posts("mine.csv", probes()[:8])
    write_posts(
        "shots.csv",
        [row.model_copy(update={"turns": (row.text[::-1],)}) for row in probes()[20:30]],
    )


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    return lambda: monkeypatch.setenv("CRISISBENCH_HOME", str(tmp_path / "other"))


@pytest.fixture
def server(fake):
    fake.script = right_answer
    return "--base-url", fake.base_url("compatible")


def write_posts(name, examples):
    rows = [(f"{PLANTED}-{row.id}", row.text, ",".join(row.gold)) for row in examples]
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "text", "labels"), *rows])


def evaluate(cli, *flags):
    return cli("eval", "--benchmark", "probes", "--limit", 4, *flags, "--json").json


@pytest.mark.slow
def test_a_published_repeat_sends_the_same_prompts_once_given_what_is_private(
    cli, fake, server, elsewhere, tmp_path
):
    Path("mine.txt").write_text(f"{PLANTED} {{labels}} {{answer_format}} {{post}}")
    private = ("--prompt", "mine.txt", "--shots-from", "shots.csv", *server)
    shots = ("--shots", 2, "--shots-seed", 7, "--temperature", 0.5, "--repeats", 2)
    evaluate(cli, "--model", "compatible:a", *shots, *private)
    sent = {asked.post for asked in fake.received}
    run = cli("publish", "compatible:a#2", "--json").json["run"]
    published = everything_in(Path("results"))
    assert not any(text in published for text in (PLANTED, "mine", "shots.csv", str(tmp_path)))
    elsewhere()
    needs = cli("rerun", run, status=2).err
    assert all(flag in needs for flag in ("--prompt", "--shots-from", "--base-url"))
    again = cli("rerun", run, *private, "--json").json
    assert (again["name"], again["requests"]) == ("compatible:a#2", {"sent": 4, "cached": 0})
    assert {asked.post for asked in fake.received} == sent
    assert (again["rerun"]["differences"], again["rerun"]["changed_rows"]) == ([], [])


@pytest.mark.slow
def test_a_rerun_says_what_differs_and_needs_no_prompt_file(cli, fake, server):
    Path("mine.txt").write_text("{labels} {answer_format} {post}")
    run = evaluate(cli, "--model", "compatible:a", "--prompt", "mine.txt", *server)["run"]
    Path("mine.txt").unlink()
    assert "came from this machine's cache" in " ".join(cli("rerun", run, "--cache").out.split())
    fake.script = lambda _: '{"labels": ["no_crisis"]}'
    found = cli("rerun", run, "--temperature", 1, "--json").json["rerun"]
    assert len(found["changed_rows"]) == 4
    assert found["metrics"]["exact_match"] == {"before": 1, "after": 0, "delta": -1}
    assert {"what": "temperature", "before": "0.0", "after": "1.0"} in found["differences"]


@pytest.mark.slow
def test_a_prompt_is_published_on_request_unless_it_quotes_a_post(cli, server, elsewhere):
    longest = max(probes(), key=lambda probe: len(probe.text)).text
    for name, text in (("plain", "Be brief."), ("quoting", longest)):
        Path("mine.txt").write_text(text + " {answer_format} {post}", encoding="utf-8")
        evaluate(cli, "--model", "compatible:a", "--prompt", "mine.txt", "--name", name, *server)
    assert "quotes a post" in cli("publish", "plain", "quoting", "--with-prompt", status=2).err
    assert not Path("results").exists()
    cli("publish", "plain", "--with-prompt")
    elsewhere()
    assert cli("rerun", "plain", *server, "--json").json["rerun"]["differences"] == []


@pytest.mark.slow
def test_a_run_without_a_recipe_is_rerun_from_its_manifest(cli, server):
    shots = ("--shots-from", "shots.csv", "--shots-seed", 3)
    made = evaluate(cli, "--model", "compatible:a", "--shots", 2, *shots, *server)
    Path(made["folder"], "recipe.json").unlink()
    assert "--shots-seed" in cli("rerun", made["run"], *shots[:2], status=2).err
    assert cli("rerun", made["run"], *shots, "--json").json["signature"] == made["signature"]


@pytest.mark.slow
def test_a_vote_reruns_its_voters_and_an_import_is_refused(cli, server, elsewhere):
    evaluate(cli, *KEYWORDS)
    evaluate(cli, "--model", "compatible:a", *server)
    voters = ("baseline:keywords", "compatible:a")
    vote = cli("vote", *voters, "--by", "label", "--name", "both", "--json").json
    assert len(cli("publish", "both", *voters, "--results", "out", "--json").json["runs"]) == 3
    cli(
        "score",
        "shots.csv",
        "--benchmark",
        "probes",
        "--data",
        "shots.csv",
        "--name",
        "file",
        "--label-column",
        "labels",
    )
    assert "imported" in cli("rerun", "file", status=2).err
    elsewhere()
    again = cli("rerun", "both", "--results", "out", *server, "--json").json
    assert (again["metrics"], again["notes"]) == (vote["metrics"], vote["notes"])
    assert (
        "--top-p" in cli("rerun", "both", "--results", "out", *server, "--top-p", 1, status=2).err
    )


@pytest.mark.slow
def test_published_grades_are_written_and_graded_again(cli, fake, server, elsewhere):
    labels = load_spec("probes").taxonomy.types
    rubric = [("label", 1, 2, 3, 4, 5), *((label, *"abcde") for label in labels)]
    with Path("rubric.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rubric)
    verdict = json.dumps({"reason": "It is kind.", "score": 4})
    fake.script = lambda asked: verdict if asked.model == "j" else "I am here with you."
    for model in ("compatible:a", "compatible:b"):
        cli("respond", "-m", model, "--benchmark", "probes", "--limit", 2, "--repeats", 2, *server)
    private = ("--rubric", "rubric.csv", *server)
    replies = ("compatible:a-replies", "compatible:b-replies")
    graded = cli("grade", *replies, "-j", "compatible:j", "--draws", 1, *private, "--json").json
    first, _ = (run["run"] for run in graded["runs"])
    assert cli("rerun", first, "--json").json["signature"] == graded["runs"][0]["signature"]
    cli("publish", first)
    elsewhere()
    again = cli("rerun", first, *private, "--json").json
    assert (again["requests"]["sent"], again["rerun"]["changed_rows"]) == (8, [])


@pytest.mark.slow
def test_a_co_author_checks_and_compares_runs_on_a_shared_file(cli, elsewhere):
    for model in ("keywords", "majority"):
        cli("eval", "--model", f"baseline:{model}", *OWN)
    names = ("baseline:keywords", "baseline:majority")
    compare = ("compare", *names, "--resamples", 100, "--json", "--benchmark", "probes")
    expected = cli(*compare).json["differences"]
    folder = cli("publish", *names, "--results", "first", "--json").json["runs"][0]["folder"]
    cli("publish", folder, *Path("first/published").glob("*majority"))
    cli("tables")
    assert PLANTED not in everything_in(Path("results"))
    elsewhere()
    shutil.move("mine.csv", "theirs.csv")
    assert "--data" in cli("tables", "--check", "--strict", status=1).out
    checked = cli("tables", "--check", "--data", "theirs.csv", "--json").json
    assert (checked["unchecked"], len(checked["recomputed"])) == ({}, 2)
    assert cli(*compare, "--data", "theirs.csv").json["differences"] == expected
    assert "is not the data" in cli("tables", "--check", "--data", "shots.csv", status=1).out
    again = cli("rerun", folder, "--data", "theirs.csv", "--json").json
    assert again["rerun"]["changed_rows"] == []


def test_a_name_is_settled_by_flags_or_by_the_runs_beside_it(cli):
    Path("own.yaml").write_text("name: own\ntaxonomy: cradle\nsplits: {test: {file: mine.csv}}\n")
    on_probes = evaluate(cli, *KEYWORDS, "--name", "a")["run"]
    on_own = cli("eval", *KEYWORDS, "--benchmark", "own.yaml", "--name", "a", "--json").json["run"]
    evaluate(cli, "--model", "baseline:majority", "--name", "b")
    refusal = cli("show", "a", status=2).err
    assert all(text in refusal for text in (on_probes, on_own, "add --benchmark"))
    assert cli("show", "a", "--benchmark", "own.yaml", "--json").json["run"] == on_own
    assert on_probes in cli("compare", "a", "b", "--resamples", 100, "--json").out
    assert (
        "No run 'b' on own.yaml" in cli("agree", "a", "b", "--benchmark", "own.yaml", status=2).err
    )


@pytest.mark.slow
def test_exported_scores_fit_the_every_eval_ever_schema(cli, real_data):
    schema = json.loads(real_data("every-eval-ever/eval.schema.json").read_text())
    made = evaluate(cli, *KEYWORDS)
    cli("export", made["run"], "--out", "one.json")
    cli("export", "recorded:gpt-4o-mini-replies", "--out", "more.json")
    records = [json.loads(Path(name).read_text()) for name in ("one.json", "more.json")]
    for record in records:
        jsonschema.validate(record, schema)
    scores = {
        result["metric_config"]["metric_id"]: result["score_details"]["score"]
        for result in records[0]["evaluation_results"]
    }
    assert scores == {f"crisisbench.{name}": value for name, value in made["metrics"].items()}


def test_an_export_states_what_was_sent_and_who_answered(cli, fake):
    rerouted = {"gemini-2.5-pro": "gemini-3.8-flash"}
    fake.script = lambda asked: Answer(right_answer(asked), model=rerouted.get(asked.model))
    runs = [evaluate(cli, "-m", model, *OWN)["run"] for model in ("gpt-5", "gemini-2.5-pro")]
    cli("export", *runs, "--out", "runs.jsonl", status=2)
    for _ in range(2):
        assert cli("export", *runs, "--out", "database", "--json").json["rows"] == 2
    files = sorted(path for path in Path("database").rglob("*") if path.is_file())
    assert [path.parent.as_posix() for path in files] == [
        "database/data/probes/google/gemini-3.8-flash",
        "database/data/probes/openai/gpt-5",
    ]
    assert [uuid.UUID(path.stem).version for path in files] == [4, 4]
    records = [json.loads(path.read_text()) for path in files]
    assert records[0]["model_info"]["additional_details"]["requested_model"] == "gemini-2.5-pro"
    assert [
        r["evaluation_results"][0]["generation_config"]["generation_args"] for r in records
    ] == [
        {"temperature": 0, "top_p": 1, "max_tokens": 9216},
        {"temperature": None, "top_p": None, "max_tokens": 9216},
    ]
