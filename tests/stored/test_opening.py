"""What earlier versions stored must open whole. Mend the code, never the stored files."""

import json
import shutil
from operator import attrgetter
from pathlib import Path

import pytest

from crisisbench.core.manifest import RUN_FORMAT
from crisisbench.models.trained.record import TRAINED_FORMAT
from crisisbench.runner.cache import CACHE_FORMAT
from crisisbench.store.published import PUBLISHED_FORMAT
from tests.stored.record import GRADE, LABEL, PROMPTED, RESPOND, SERVER, SUITE, UNFINISHED, WEATHER

FORMATS = sorted(Path(__file__).parent.glob("format-?"))
STUDIES = sorted(Path(__file__).parent.glob("*-study"))


def enter_a_copy(request, home, tmp_path, monkeypatch):
    """Move into a copy of one stored folder, and return what `show` printed, by the run's name."""
    copy = shutil.copytree(request.param, tmp_path / "stored")
    monkeypatch.chdir(copy)
    monkeypatch.setenv("CRISISBENCH_HOME", str(copy / "home"))
    return json.loads((copy / "expected.json").read_text())


expected = pytest.fixture(enter_a_copy, name="expected", params=FORMATS, ids=attrgetter("name"))
study = pytest.fixture(enter_a_copy, name="study", params=STUDIES, ids=attrgetter("name"))


def assert_holds(found, kept, where):
    """Later versions may add keys."""
    if isinstance(kept, dict):
        for key, value in kept.items():
            assert_holds(found[key], value, f"{where}.{key}")
    else:
        assert found == pytest.approx(kept), where


def test_the_newest_format_has_a_stored_folder():
    newest = max(RUN_FORMAT, CACHE_FORMAT, TRAINED_FORMAT, PUBLISHED_FORMAT)
    names = {folder.name for folder in FORMATS + STUDIES}
    assert {f"format-{newest}", f"format-{newest}-study"} <= names


def test_each_kind_of_run_opens_with_its_scores(cli, expected):
    assert {"prompted", "by-tfidf", "imported", "voted", "replies", "grades"} <= expected.keys()
    assert {each["name"] for each in cli("runs", "--json").json["runs"]} == expected.keys()
    for name, kept in expected.items():
        assert_holds(cli("show", kept["run"], "--json").json, kept, name)


def test_stored_replies_can_be_read_again_and_reported(cli, expected):
    child = cli("reparse", expected["prompted"]["run"], "--json").json
    assert_holds(child["outcomes"], expected["prompted"]["outcomes"], "reparsed")
    cli("report", "grades", "--with-text", "--out", "grades.html")
    assert "Go somewhere safe." in Path("grades.html").read_text("utf-8")


@pytest.mark.parametrize("command", [PROMPTED, RESPOND, GRADE], ids=lambda words: words[0])
def test_cached_replies_are_not_bought_again(cli, expected, command):
    # With no key set, a reply that is not found fails before anything is sent.
    requests = cli(*command, "--json").json["requests"]
    assert requests["sent"] == 0 < requests["cached"]


@pytest.mark.parametrize("name", ["tfidf", pytest.param("encoder", marks=pytest.mark.local_model)])
def test_a_trained_detector_answers_as_it_did(cli, expected, name):
    run = cli("eval", "-m", f"trained:{name}", *WEATHER, "--json").json
    assert_holds(run["metrics"], expected[f"by-{name}"]["metrics"], name)


def test_a_labelling_folder_resumes(cli, expected):
    def votes():
        return {path: path.stat().st_mtime_ns for path in Path().glob("labelled/work/votes/*/*")}

    before, subset = votes(), Path("labelled/consensus.jsonl").read_text()
    cli(*LABEL)
    assert votes() == before != {}
    assert Path("labelled/consensus.jsonl").read_text() == subset


def test_a_published_run_opens_without_the_private_one(cli, expected):
    shutil.rmtree("home")
    kept = expected["by-tfidf"]
    (board,) = cli("leaderboard", *WEATHER, "--results", "results", "--json").json["rankings"]
    (entry,) = board["models"]
    assert_holds(entry, {"runs": [kept["run"]], "metrics": kept["metrics"]}, "published")


def test_each_run_of_a_study_opens_with_its_scores(cli, study):
    listed = cli("runs", "--json").json["runs"]
    assert {each["task"] for each in listed} >= {"classify", "respond", "grade", "audit"}
    assert {each["name"] for each in listed} == study.keys()
    for name, kept in study.items():
        assert_holds(cli("show", kept["run"], "--resamples", 100, "--json").json, kept, name)


def test_a_study_passes_its_check_without_the_private_runs(cli, study):
    shutil.rmtree("home")
    checked = cli(*SUITE, "--check", "--json").json
    assert set(checked["recomputed"]) == {path.name for path in Path("results/published").iterdir()}
    assert checked["unchecked"] == {}


def test_a_study_is_not_made_again(cli, study):
    def files():
        return {path: path.read_bytes() for path in Path("results/published").rglob("*.*")}

    before = files()
    assert cli(*SUITE, *SERVER, "--cache", "--json").json["requests"] == {"sent": 0, "cached": 0}
    assert files() == before


@pytest.mark.parametrize("name", ["sure", "replies", "replies-graded-by-grades", "audited"])
def test_a_run_of_a_study_is_rerun_from_its_recipe_and_the_cache(cli, study, name):
    again = cli("rerun", study[name]["run"], "--cache", "--json").json
    assert again["requests"]["sent"] == 0 < again["requests"]["cached"]
    assert again["rerun"]["changed_rows"] == []
    assert_holds(again["metrics"], study[name]["metrics"], name)
    assert_holds(again["spending"]["cost"], study[name]["spending"]["cost"], name)


def test_a_cascade_is_rerun_with_its_rule_and_its_voters_prices(cli, study):
    again = cli("rerun", "cascade", "--json").json
    assert again["rerun"]["changed_rows"] == []
    assert again["spending"]["cost"] == pytest.approx(study["cascade"]["spending"]["cost"])


def test_an_unfinished_command_asks_only_for_what_it_lacks(cli, study):
    def to_send():
        return cli(*UNFINISHED, "--dry-run", "--json").json["estimate"]["requests"]

    assert to_send() == study["unfinished"]["outcomes"]["error"] == 1
    shutil.rmtree("home/unfinished")
    assert to_send() == study["unfinished"]["n"]
