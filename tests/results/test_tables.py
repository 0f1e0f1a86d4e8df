import json
from pathlib import Path

import pytest

from crisisbench.core.chat import Deployment
from crisisbench.files.disk import bundled
from crisisbench.store.published import Publication, read_sealed, write_sealed
from tests.publishing import (  # noqa: F401
    PLANTED,
    everything_in,
    forge_scores,
    forget_everything,
    split,
    store,
)

# ruff: noqa: F811


@pytest.fixture
def folder(cli, split):
    published = cli("publish", store(split, "mine", range(60)), "--json").json
    cli("tables")
    return Path(published["folder"])


def rows_of(table):
    return json.loads(Path(f"results/tables/{table}.json").read_text())["rows"]


@pytest.mark.slow
def test_the_tables_hold_the_runs_with_or_without_the_data(cli, split, monkeypatch):
    base = Deployment(provider="hf", model="org/base")
    runs = [
        store(split, "base", range(120), deployment=base),
        store(split, "tuned", range(60), deployment=base.model_copy(update={"adapter": "o/lora"})),
        store(split, "other", range(30, 90)),
    ]
    runs.append(cli("vote", *runs, "--name", "three", "--json").json["run"])
    for run in runs:
        cli("publish", run)
    cli("tables")
    main = {row["Model"]: row for row in rows_of("cradle-main")}
    assert main["tuned"]["Exact match"]["value"] == 0.9
    assert main["GPT-5"]["Exact match"] is None
    tuning = [row["Model"] for row in rows_of("cradle-tuning") if row["Method"] != "reported"]
    assert tuning == ["base", "tuned"]
    assert rows_of("cradle-ensembles")[0]["Unanimous"] == 480
    assert rows_of("cradle-labels")[0]["base"]["value"] == pytest.approx(16 / 18)
    assert "a tie goes to the crisis" in Path("results/tables/cradle-main.md").read_text()
    assert len(cli("tables", "--check", "--json").json["recomputed"]) == 4

    before = everything_in(Path("results"))
    forget_everything(monkeypatch)
    assert cli("tables", "--json").json["changed"] == []
    checked = cli("tables", "--check", "--no-strict", "--no-download")
    assert all(run[:10] in checked.err for run in runs)
    assert "not on this machine" in checked.err
    assert everything_in(Path("results")) == before


def test_drift_and_stale_and_missing_files_fail(cli, folder):
    table = Path("results/tables/cradle-main.md")
    table.write_text(table.read_text().replace("0.900", "0.990"))
    Path("results/tables/cradle-main.tex").unlink()
    Path("results/tables/old.csv").write_text("mine")
    report = cli("tables", "--check", status=1).out
    for words in (
        "| mine | 0.990",
        "| mine | 0.900",
        "cradle-main.tex is missing",
        "old.csv",
    ):
        assert words in report
    assert "old.csv" in cli("tables").err
    Path("results/tables/old.csv").unlink()
    cli("tables", "--check")


def test_an_edited_run_fails_with_no_data(cli, folder, monkeypatch):
    forget_everything(monkeypatch)
    for file, old, new, cause in [
        ("predictions.jsonl", "refused", "blocked", "was edited"),
        ("scores.json", "0.9,", "0.99,", "was edited"),
        ("manifest.json", '"shots": 0', '"shots": 1', "was edited"),
        ("manifest.json", '"published_format": 2', '"published_format": 3', "Upgrade"),
        ("scores.json", "{", "", "damaged"),
    ]:
        text = (folder / file).read_text()
        (folder / file).write_text(text.replace(old, new, 1))
        [problem] = cli("tables", "--check", "--no-strict", "--json", status=1).json["problems"]
        assert file in problem
        assert cause in problem
        cli("tables", status=1)
        (folder / file).write_text(text)
    (folder / "replies.jsonl").touch()
    assert "may be private" in cli("tables", "--check", status=1).out


def test_forged_scores_fail_against_the_data(cli, folder):
    forge_scores(folder, lambda scores: scores["metrics"].update(exact_match=0.99))
    cli("tables")
    assert "exact_match: stored 0.99, recomputed 0.9" in cli("tables", "--check", status=1).out


def test_a_wrong_declaration_is_named(cli, folder):
    Path("mine.yaml").write_text(
        "{title: T, kind: scores, benchmark: cradle, split: test, gold: clinicians, metrics: [f2]}"
    )
    assert "mine.yaml: Unknown metric 'f2'" in cli("tables", "--declarations", ".", status=2).err


def test_the_committed_agreement_table_has_the_papers_figures():
    rows = json.loads(bundled("results", "tables", "bhh-agreement.json").read_text())["rows"]
    kappas = [[round(each["value"], 3) for each in list(row.values())[3:5]] for row in rows[:5]]
    assert [among for among, _ in kappas] == [0.549, 0.944, 0.866, 0.902, 0.805]
    assert [against for _, against in kappas[1:4]] == [0.645, 0.631, 0.581]


def test_no_recorded_run_is_committed_row_by_row():
    for path in bundled("results", "published").glob("*/predictions.jsonl"):
        manifest = json.loads(path.with_name("manifest.json").read_text())["run"]
        assert (manifest["data"]["benchmark"], manifest["method"]["kind"]) != ("bhh", "imported")


def test_a_hosted_tuned_model_stands_beside_its_base(cli, split):
    few = split.select(limit=6)
    whole = few.origin.model_copy(update={"rows": 6})
    models = {
        "base": "gpt-4o-mini",
        "tuned": "ft:gpt-4o-mini-2024-07-18:org::a1",
        "other": "gpt-4o",
    }
    for name, model in models.items():
        used = Deployment(provider="openai", model=model)
        cli("publish", store(few, name, [0], data=whole, deployment=used))
    cli("tables")
    tuning = [row["Model"] for row in rows_of("cradle-tuning") if row["Method"] != "reported"]
    assert tuning == ["base", "tuned"]


def test_a_check_passes_only_if_it_recomputed_every_score(cli, split, folder, monkeypatch):
    assert cli("tables", "--check", "--strict").out.startswith("Passed: ")
    withheld = cli("publish", store(split, "perfect", []), "--json").json["run"]
    cli("tables")
    assert cli("tables", "--check", "--no-strict").out.startswith("Passed in part")
    strict = cli("tables", "--check", "--json", status=1).json
    assert not strict["ok"]
    assert [withheld in problem for problem in strict["problems"]] == [True]

    forget_everything(monkeypatch)
    assert cli("tables", "--check", "--json", status=1).json["recomputed"] == []
    assert cli("tables", "--check", "--no-strict").out.startswith("No score was checked")
    assert "needs --check" in cli("tables", "--strict", status=2).err


def test_git_is_told_to_keep_the_line_endings_of_results_alone(cli, folder):
    committed = bundled("results", ".gitattributes").read_text()
    assert Path("results/.gitattributes").read_text() == committed
    cli("tables", "--results", ".")
    assert Path("tables/.gitattributes").read_text() == committed
    assert not Path(".gitattributes").exists()


def test_a_published_run_is_copied_without_its_data(cli, folder, monkeypatch):
    forget_everything(monkeypatch)
    assert "Already published" in cli("publish", folder).out
    copy = cli("publish", folder, "--results", "other", "--json").json
    assert everything_in(Path(copy["folder"])) == everything_in(folder)
    assert "is a published run" in cli("reparse", folder, status=2).err

    path = folder / "manifest.json"
    publication = read_sealed(path, Publication)
    private = {
        "run": publication.run.model_copy(update={"notes": (PLANTED,)}),
        "warnings": (f"Read from /home/{PLANTED}/posts.csv",),
    }
    write_sealed(path, publication.model_copy(update=private))
    (folder / "replies.jsonl").write_text(PLANTED)
    assert cli("publish", folder, "--results", "third", "--name", "new", "--json").json["new"]
    assert PLANTED not in everything_in(Path("third"))


def test_a_bundled_table_is_written_only_if_it_shows_one_of_the_folders_runs(cli, folder):
    def written():
        return {path.stem for path in Path("results/tables").glob("[!.]*")}

    assert written() == {"cradle-main", "cradle-labels"}
    cli("tables", "--check")
    # One that is already there stays up to date, although it has only a paper's figures.
    Path("results/tables/cradle-ensembles.md").touch()
    assert cli("tables", "--json").json["stale"] == []
    assert {row["Group"] for row in rows_of("cradle-ensembles")} == {"Reported"}
