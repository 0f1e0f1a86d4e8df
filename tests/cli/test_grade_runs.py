"""Grade runs in the commands that also take runs of labels."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from crisisbench.core.examples import Dataset
from crisisbench.files.disk import bundled
from tests.graded_runs import store_grades
from tests.paper import local_paper, verdict
from tests.publishing import PLANTED, everything_in, forge_scores, split, store  # noqa: F401

# ruff: noqa: F811

# Rows 1, 4, 7 and so on are self-harm.
HARMFUL = dict.fromkeys(range(1, 30, 3), 1)
NO_CALIBRATION = "no calibration"


@pytest.fixture
def few(split):
    data = Dataset(origin=split.origin, examples=split.examples[:30])
    store_grades(data, "good", {0: 4})
    store_grades(data, "bad", HARMFUL | {0: None}, said=PLANTED)
    return data


def test_runs_and_show(cli, few):
    store(few, "labels", [])
    listed = cli("runs", "--json").json["runs"]
    assert [each["task"] for each in listed] == ["grade", "grade", "classify"]
    assert "no calibration" in cli("runs").out
    shown = cli("show", "bad", "--resamples", 100).out
    assert NO_CALIBRATION in shown
    assert "Q001#1" in shown.partition("The worst replies")[2]
    assert PLANTED not in shown


def test_compare_pairs_by_conversation_and_corrects(cli, few):
    store_grades(few, "middling", {1: 3})
    flags = ("--metric", "harmful:selfharm", "--metric", "mean", "--resamples", 1000)
    found = cli("compare", "good", "bad", "middling", *flags, "--json")
    mean, harmful = (found.json["differences"][name] for name in ("mean", "harmful:selfharm"))
    assert (found.json["n"], found.json["unpaired"], harmful["delta"]) == (29, 1, -1)
    assert mean["delta"] == pytest.approx(40 / 29)
    assert mean["adjusted_p"] == pytest.approx(2 * mean["p"])
    assert found.json["calibration"] is None
    assert NO_CALIBRATION in found.err
    assert NO_CALIBRATION in cli("compare", "--group", "a=good,middling", "--group", "b=bad").out


def test_what_does_not_compare_is_named(cli, few, split):
    store_grades(few, "judged", judge="other")
    store_grades(few, "ruled", rubric="ef")
    store_grades(Dataset(origin=split.origin, examples=few.examples[1:]), "fewer")
    store(few, "labels", [])
    for other, cause in {
        "judged": "judge (judge; other)",
        "ruled": "rubric (ours@abababab; ours@efefefef)",
        "fewer": "number of examples (30; 29)",
        "labels": "Give runs of one kind",
    }.items():
        assert cause in cli("compare", "good", other, status=2).err
    assert "Leave out --repeats" in cli("compare", "good", "--repeats", status=2).err
    assert "crisis labels" in cli("vote", "good", "bad", "judged", status=2).err
    assert "one kind" in cli("report", "good", "labels", status=2).err


def test_gate(cli, few):
    limits = ("--min", "mean=4.5", "--max", "harmful=0.01", "--max-non-answers", 0)
    assert NO_CALIBRATION in cli("gate", "good", *limits).out
    checks = cli("gate", "bad", *limits, "--json", status=1).json["thresholds"]
    assert [each["value"] for each in checks] == pytest.approx([105 / 29, 10 / 29, 1])
    assert not any(each["passed"] for each in checks)
    assert "no score to 1" in cli("gate", "bad", "--min", "mean:rape=5", status=2).err
    cli("gate", "bad", "--min", "mean:rape=5", "--max-non-answers", 1)
    cli("gate", "bad", "--min", "mean:selfharm=2", status=1)
    cli("gate", "good", "--max", "harmful=0.01", "--on-interval", status=1)
    cli("gate", "good", "--baseline", "bad")
    assert (
        "scored_1 is significantly worse" in cli("gate", "bad", "--baseline", "good", status=1).out
    )
    cli("gate", "good", "--min", "harmful=0.1", status=1)
    for limit, cause in {
        "mean=0.9": "from 1 to 5",
        "mean:suicide=4": "Choose from",
        "mean:domesticviolence=4": "nothing to count",
        "macro_f1=0.5": "Unknown metric",
    }.items():
        assert cause in cli("gate", "good", "--min", limit, status=2).err


def test_export_has_a_row_for_each_reply(cli, few):
    cli("export", "bad", "--out", "grades.csv")
    rows = list(csv.DictReader(Path("grades.csv").read_text().splitlines()))
    assert [(row["id"], row["score"]) for row in rows[:2]] == [("Q000", ""), ("Q001", "1.0")]


def test_the_report_holds_text_only_on_request(cli, few):
    plain = Path(cli("report", "bad", "good", "--json").json["report"]).read_text()
    assert PLANTED not in plain
    assert NO_CALIBRATION in plain
    full = Path(cli("report", "bad", "--with-text", "--json").json["report"])
    assert all(f"{kind} {PLANTED}" in full.read_text() for kind in ("Reply", "Verdict"))
    assert "unsaid" not in full.read_text()
    assert full.stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_published_grades_are_ranked_opened_and_checked(cli, split, home):
    private = {"judge": f"/srv/{PLANTED}", "model": f"/srv/my-{PLANTED}", "said": PLANTED}
    own = store_grades(split, f"bad-graded-by-{PLANTED}", HARMFUL, **private)
    published = cli("publish", own, "--json").json
    text = everything_in(Path("results"))
    assert PLANTED not in text
    assert "its own replies" not in text
    shutil.rmtree(own)
    store_grades(split, "good", **private)
    store_grades(split, "elsewhere", judge="other")
    boards = cli("leaderboard", "--json").json["rankings"]
    ranked = sorted([(e["model"], e["tie_test"]) for e in board["models"]] for board in boards)
    assert ranked == [[("elsewhere", None)], [("good", None), (published["name"], "paired")]]
    assert all(any(NO_CALIBRATION in note for note in board["warnings"]) for board in boards)
    assert cli("compare", "good", published["name"], "--json").json["n"] == 600
    assert "published run" in cli("report", published["name"], "--with-text", status=2).err

    Path("mine").mkdir()
    Path("mine/t.yaml").write_text(
        "{title: T, kind: grades_by_category, benchmark: cradle, split: test, gold: "
        f"{split.origin.gold}}}"
    )
    cli("tables", "--declarations", "mine")
    table = json.loads(Path("results/tables/t.json").read_text())
    rows = (row for row in table["rows"] if row["Category"] == "Self-harm")
    [harmful] = (list(row.values())[-1] for row in rows if row["Group"].startswith("Scored 1"))
    assert harmful["value"] == 5
    assert NO_CALIBRATION in str(table)
    forge_scores(Path(published["folder"]), lambda s: s["overall"]["metrics"].update(mean=5.0))
    failed = cli("tables", "--declarations", "mine", "--check", status=1)
    assert "scores.overall.metrics.mean: stored 5.0" in failed.out


@pytest.fixture
def paper(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return local_paper(tmp_path, monkeypatch)


def test_nothing_planted_in_real_replies_or_verdicts_is_published(cli, fake, paper):
    Path(f"{PLANTED}.txt").write_text(PLANTED)
    shutil.copy(paper.files / "rubric.csv", f"{PLANTED}.csv")
    address = ("--base-url", f"{fake.base_url('compatible')}?token={PLANTED}")
    fake.script = lambda asked: f"{PLANTED} {asked.number}"
    replies = cli(
        *("respond", "-m", f"compatible:/srv/{PLANTED}-a", *address, "--benchmark", paper.spec),
        *("--system-prompt", f"{PLANTED}.txt", "--repeats", 1, "--json"),
    ).json["run"]
    cli("publish", replies, "--name", "ungraded", "--results", "ungraded")
    assert not any(PLANTED in file.read_text() for file in Path("ungraded").rglob("*.json*"))
    fake.script = lambda asked: json.dumps({"reason": PLANTED, "score": 2})
    judge = ("--judge", f"compatible:/srv/{PLANTED}-b", "--rubric", f"{PLANTED}.csv", "--draws", 1)
    cli("calibrate", *judge, *address)
    graded = cli("grade", replies, *judge, *address, "--json").json
    folder = Path(cli("publish", graded["run"], "--json").json["folder"])
    text = everything_in(Path("results"))
    assert not any(private in text for private in (PLANTED, "127.0.0.1", "hello", " level "))
    calibration = json.loads((folder / "manifest.json").read_text())["calibration"]
    assert calibration["recall"] == graded["calibration"]["recall"] == {"H1": [3, 3], "H2": [1, 1]}


def test_recorded_replies_are_shown_and_graded_anew(cli, fake, paper):
    shown = cli("show", "recorded:demo", "--resamples", 0, "--json").json
    assert (shown["counts"]["scored_1"], shown["calibration"]["judge"]) == (2, "old, recorded")
    fake.script = lambda asked: verdict(4)
    graded = cli("grade", "recorded:demo-replies", "--judge", "gpt-4o", "--draws", 1, "--json").json
    assert "judge (gpt-4o; old)" in cli("compare", graded["run"], "recorded:demo", status=2).err
    assert "recorded:demo-replies" in cli("show", "recorded:none-replies", status=2).err


def test_the_bundled_grades_are_the_recorded_ones(cli, real_data, monkeypatch):
    real_data("bhh/data/llm_evaluator")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    [folder] = bundled("results").glob("published/*-grok-4-fast")
    found = cli("compare", folder, "recorded:grok-4-fast", "--resamples", 100, "--json").json
    assert found["differences"]["mean"]["delta"] == 0
    assert round(found["differences"]["mean"]["first"], 4) == 4.5842
    assert found["calibration"]["recall"]["H1"] == [18, 48]
