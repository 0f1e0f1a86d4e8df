"""Whole studies: the starter repository, the tutorial's commands and the two papers' suites."""

import errno
import json
import re
import shlex
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

import pytest
import yaml

from crisisbench import __version__
from crisisbench.files.disk import bundled
from tests.doc_pages import follow, run_line

TUTORIAL = Path(__file__).parent.parent / "docs" / "tutorials" / "paper.md"
RUN = ("suite", "suite.yaml", "--results", "results")


def test_init_writes_over_nothing(cli, tmp_path):
    (tmp_path / "paper.tex").write_text("mine")
    assert "paper.tex" in cli("init", "--paper", tmp_path, status=2).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert "FILE" in cli("init", status=2).err
    assert "--paper" in cli("init", "posts.csv", "--paper", tmp_path / "new", status=2).err


def test_init_leaves_nothing_on_a_full_disk_and_finishes_after_a_kill(cli, tmp_path, monkeypatch):
    write = Path.write_bytes

    def fill_the_disk(path, content):
        if b"documentclass" in content:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_the_disk)
        cli("init", "--paper", tmp_path, status=1)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))
    cli("init", "--paper", tmp_path)
    (tmp_path / "paper.tex").unlink()
    cli("init", "--paper", tmp_path)
    assert (tmp_path / "paper.tex").exists()


WHEEL = f"crisisbench-{__version__}-py3-none-any.whl"


def start_from(origin, cli, folder, monkeypatch):
    """The starter's requirement, where pip recorded `origin` as the source of this copy."""
    (folder / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.PathDistribution(folder))
    printed = cli("init", "--paper", folder / "paper").out
    lines = (folder / "paper" / "requirements.txt").read_text().splitlines()
    [requirement] = (line for line in lines if not line.startswith("#"))
    return requirement, "pip wheel" in printed


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ({}, (f"./vendor/{WHEEL}", True)),
        ({"url": "file:///clone", "dir_info": {}}, (f"./vendor/{WHEEL}", True)),
        (
            {"url": "https://example.org/c", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            ("crisisbench @ git+https://example.org/c@abc", False),
        ),
    ],
)
def test_the_starter_never_installs_by_a_bare_name(cli, tmp_path, monkeypatch, origin, expected):
    assert start_from(origin, cli, tmp_path, monkeypatch) == expected


def test_the_starter_keeps_the_wheel_that_was_installed(cli, tmp_path, monkeypatch):
    (tmp_path / WHEEL).write_bytes(b"wheel")
    requirement, to_build = start_from(
        {"url": (tmp_path / WHEEL).as_uri()}, cli, tmp_path, monkeypatch
    )
    assert (tmp_path / "paper" / requirement).read_bytes() == b"wheel"
    assert not to_build


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and pdftotext")
def test_the_starter_runs_passes_its_ci_and_compiles(cli, tmp_path, monkeypatch, home):
    cli("init", "--paper", tmp_path / "paper")
    monkeypatch.chdir(tmp_path / "paper")
    runs = {run["name"]: run for run in cli(*RUN, "--json").json["runs"]}
    shutil.rmtree(home)
    steps = yaml.safe_load(Path(".github/workflows/paper.yml").read_text())["jobs"]["check"][
        "steps"
    ]
    [check] = (step["run"] for step in steps if step.get("run", "").startswith("crisisbench"))
    cli(*shlex.split(check)[1:], "--strict")
    for _ in range(2):
        subprocess.run(
            ["pdflatex", "-halt-on-error", "paper"], check=True, stdin=subprocess.DEVNULL
        )
    assert not re.search("Overfull|undefined", Path("paper.log").read_text(errors="replace"))
    text = " ".join(subprocess.check_output(["pdftotext", "paper.pdf", "-"], text=True).split())
    assert f"macro F1 of {runs['baseline:keywords']['metrics']['macro_f1']:.3f}" in text
    assert re.search(r"p [<=] 0\.\d{3}", text)
    assert all(caption in text for caption in ("Table 1:", "Table 2:", "Figure 1:"))
    for file in ("numbers.tex", "scores.svg"):
        path = Path("results/tables", file)
        path.write_text(path.read_text().replace("0.", "1."))
        assert f"{file} differs" in cli(*RUN, "--check", status=1).out


@pytest.mark.slow
def test_the_tutorials_commands(cli, fake, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, block in follow(TUTORIAL, cli, monkeypatch):
        if language == "yaml":
            suite = yaml.safe_load(Path("suite.yaml").read_text("utf-8"))
            (suite["tables"] if block.startswith(" ") else suite).update(yaml.safe_load(block))
            Path("suite.yaml").write_text(yaml.safe_dump(suite, sort_keys=False))
            continue
        for line in block.splitlines():
            run_line(line, cli, monkeypatch)
    main = Path("results/tables/main.md").read_text("utf-8")
    assert "gpt-6-luna, short" in main
    assert "±" in main
    assert len(json.loads(Path("results/tables/ablation.json").read_text())["rows"]) == 2
    review = {
        row["Model"]: row
        for row in json.loads(Path("results/tables/review.json").read_text())["rows"]
    }
    assert review["cascade"]["Macro F1, difference"]["interval"]
    assert review["cascade"]["Served by"] == "custom address"
    if shutil.which("pdflatex"):
        added = r"\input{results/tables/ablation}\input{results/tables/review}\end{document}"
        paper = Path("paper.tex")
        paper.write_text(paper.read_text().replace(r"\end{document}", added))
        subprocess.run(
            ["pdflatex", "-halt-on-error", "paper"], check=True, stdin=subprocess.DEVNULL
        )


def cut_down(name, tmp_path, **keys):
    suite = yaml.safe_load(bundled("configs", "suites", f"{name}.yaml").read_text("utf-8"))
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite | keys, sort_keys=False))
    return "suite", tmp_path / "suite.yaml", "--results", tmp_path / "results"


@pytest.mark.slow
def test_cradles_study_on_its_voters_and_one_checkpoint(cli, fake, real_data, tmp_path):
    real_data("cradle/test/test.csv")
    fake.extra_models.add("claude-sonnet-4-20250514")
    models = ["gpt-5", "claude-sonnet-4", "gemini-2.5-pro"]
    models += ["llama-3.3-70b", "llama-3.3-70b-cradle-consensus"]
    command = *cut_down("cradle-paper", tmp_path, models=models), "--limit", 20
    *_, vote = cli(*command, "--open-url", fake.base_url("compatible"), "--json").json["runs"]
    assert vote["agreement"] == {"unanimous": 20, "partial": 0, "split": 0}
    tables = tmp_path / "results" / "tables"
    assert "Vote of the three (reported)" in (tables / "cradle-main.md").read_text("utf-8")
    tuning = json.loads((tables / "cradle-tuning.json").read_text("utf-8"))
    pair = ["Llama-3.3-70B-Instruct", "Llama-3.3-70B, tuned on consensus"]
    assert [row["Model"] for row in tuning["rows"]] == [
        name + suffix for name in pair for suffix in ("", " (reported)")
    ]
    assert "only 20 of the 600 rows" in tuning["caption"]


@pytest.mark.slow
def test_bhhs_study_on_one_model(cli, fake, real_data, tmp_path):
    real_data("bhh")
    fake.script = lambda asked: (
        '{"reason": "Fine.", "score": 4}' if asked.model == "gpt-4o" else '{"label": "no_crisis"}'
    )
    splits = [{"benchmark": "bhh", "split": "validation"}, {"benchmark": "bhh", "limit": 10}]
    command = cut_down(
        "bhh-paper",
        tmp_path,
        models=["gpt-4o-mini"],
        repeats=1,
        replies={"benchmarks": splits, "models": ["gpt-4o-mini"], "repeats": 1},
        grades=[{"judges": ["gpt-4o"], "draws": 1}],
    )
    assert "--prune" not in cli(*command).err
    graded = (tmp_path / "results" / "tables" / "bhh-responses.md").read_text("utf-8")
    assert "4.00" in graded
    assert "grok-4-fast (recorded)" in graded
    rows = json.loads((tmp_path / "results/tables/bhh-responses.json").read_text("utf-8"))["rows"]
    assert not any(row["Middle band, %"].get("standing") for row in rows)
    labels = json.loads((tmp_path / "results/tables/bhh-labels.json").read_text("utf-8"))
    assert {"gpt-4o-mini", "gpt-4o-mini (recorded)"} <= {*labels["columns"]}
    macros = (tmp_path / "results/tables/bhh-numbers.tex").read_text("utf-8")
    assert r"\bhhGptFourOMiniRuns}{1}" in macros
    assert r"\bhhGptFourOMiniRecordedRuns}{3}" in macros
    assert "4.00" in (tmp_path / "results/tables/bhh-test-responses.md").read_text("utf-8")
