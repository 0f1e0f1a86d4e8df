"""Stored and published runs that were damaged, edited or left half written."""

import json
import shutil
from pathlib import Path

import pytest

from crisisbench import leaderboard
from crisisbench.files.disk import remove_abandoned_drafts, staged
from tests.command import right_answer
from tests.publishing import everything_in, split, store  # noqa: F401

# ruff: noqa: F811

NESTED = "[" * 5000


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_repeating_a_command_rebuilds_its_run_from_the_cache(cli, fake):
    fake.script = right_answer
    command = ("eval", "-m", "gpt-4o-mini", "--benchmark", "probes", "--limit", 3, "--json")
    folder = Path(cli(*command).json["folder"])
    (folder / "notes.txt").write_text("mine")
    before = everything_in(folder)
    cli(*command)
    assert everything_in(folder) == before

    rows = {path: path.read_bytes() for path in folder.glob("*.jsonl")}
    for name, content in [
        ("manifest.json", None),
        ("manifest.json", ""),
        ("predictions.jsonl", NESTED),
        ("replies.jsonl", None),
    ]:
        (folder / name).unlink()
        if content is not None:
            (folder / name).write_text(content)
        assert cli(*command).json["requests"]["sent"] == 0
        assert {path: path.read_bytes() for path in rows} == rows
        assert [run["run"] for run in cli("runs", "--json").json["runs"]] == [folder.name]
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "manifest.json").write_text(NESTED),
        lambda folder: (folder / "manifest.json").unlink(),
        lambda folder: (folder / "gold.jsonl").write_text(NESTED),
        lambda folder: edit_manifest(folder, lambda m: m.update(created="2026-01-01T00:00:00")),
        lambda folder: edit_manifest(folder, lambda m: m["data"]["taxonomy"].update(times=[])),
    ],
)
def test_a_damaged_run_hides_no_other_even_of_its_name(cli, split, home, damage):
    few = split.select(limit=6)
    whole = few.origin.model_copy(update={"rows": 6})
    bad, good = (store(few, "same", [row], data=whole) for row in (0, 1))
    damage(home / "runs" / bad)
    listed = cli("runs", "--json")
    assert [run["run"] for run in listed.json["runs"]] == [good]
    assert bad in listed.err
    assert cli("show", "same", "--json").json["run"] == good
    assert bad in cli("show", bad, status=2).err
    with pytest.warns(UserWarning, match=bad):
        assert [len(ranking.models) for ranking in leaderboard()] == [1]


@pytest.mark.slow
@pytest.mark.parametrize("file", ["manifest.json", "scores.json", "predictions.jsonl"])
def test_a_deeply_nested_published_file_hides_no_other_run(cli, split, home, file):
    for name, wrong in (("good", 60), ("bad", 90)):
        folder = Path(cli("publish", store(split, name, range(wrong)), "--json").json["folder"])
    shutil.rmtree(home)
    (folder / file).write_text(NESTED)
    with pytest.warns(UserWarning, match="damaged"):
        assert [model.name for ranking in leaderboard() for model in ranking.models] == ["good"]
    assert "damaged" in cli("tables", "--check", status=1).out


def test_edited_or_swapped_cached_scores_are_not_trusted(split, home):
    store(split, "better", range(60))
    store(split, "worse", range(300))

    def exact_matches():
        return [model.value("exact_match") for model in leaderboard()[0].models]

    assert exact_matches() == [0.9, 0.5]
    better, worse = sorted(
        (home / "scores").iterdir(), key=lambda path: '"exact_match":0.5,' in path.read_text()
    )
    shutil.copy(better, worse)
    better.write_text(better.read_text().replace('"exact_match":0.9,', '"exact_match":0.99,'))
    assert exact_matches() == [0.9, 0.5]


def test_the_drafts_of_killed_commands_are_removed(cli, split, home):
    for folder in (home / "runs", Path("results/published")):
        (folder / f".{'a' * 32}.partial").mkdir(parents=True)
        (folder / f".{'a' * 32}.partial/manifest.json").touch()
        (folder / f".{'b' * 32}.partial-lock").touch()
    run = store(split, "mine", range(60))
    cli("publish", run)
    for folder in (home / "runs", Path("results/published")):
        assert [path.name for path in folder.iterdir()] == [run]


def test_a_draft_that_is_being_written_is_kept(tmp_path):
    with staged(tmp_path / "target") as draft:
        draft.write_text("whole")
        remove_abandoned_drafts(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"target": "whole"}
