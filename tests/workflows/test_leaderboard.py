import shutil
from pathlib import Path

import pytest

from crisisbench import leaderboard, rankings
from crisisbench.api import leaderboard as placement
from crisisbench.benchmarks.storage import Storage
from crisisbench.core.chat import Decoding, Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.runs import Outcome, Prediction
from tests.publishing import PROMPTED, forget_everything, split, store  # noqa: F401

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def _no_download(monkeypatch):
    monkeypatch.setattr(Storage, "_fetch", lambda *_: pytest.fail("a leaderboard downloaded"))


def ties(board):
    return [(each.name, each.tied_with_best, each.tie_test) for each in board.entries]


def test_ties_are_tested_wherever_there_is_gold(cli, split, home, monkeypatch):
    # "dominated" is wrong wherever the best is, and more: only a paired test sees that.
    wrong = {"best": range(60), "close": range(60, 123), "dominated": range(72)}
    for name, rows in wrong.items():
        cli("publish", store(split, name, rows))
    paired = [("best", True, None), ("close", True, "paired"), ("dominated", False, "paired")]
    shutil.rmtree(home)
    assert [ties(board) for board in leaderboard()] == [paired]

    forget_everything(monkeypatch)
    [board] = leaderboard()
    assert ties(board)[1:] == [("close", True, "overlap"), ("dominated", True, "overlap")]
    assert "Not tested" in board.notes[0]
    assert "tied?" in cli("leaderboard", "--split", "test").out
    [ranking] = rankings()
    assert "The gaps were not tested" in ranking.verdict
    assert "close and dominated may be as good" in ranking.verdict

    store(split, "close", wrong["close"], notes=["The same run, made again elsewhere."])
    assert [ties(board) for board in leaderboard()] == [paired]


def test_only_like_is_ranked_with_like(cli, split):
    warm = PROMPTED.model_copy(update={"decoding": Decoding(temperature=1)})
    maker = split.origin.model_copy(update={"gold_models": ("some-model",)})
    store(split, "plain", range(30))
    store(split, "warm", range(90), method=warm, data=maker)
    store(split, "few", range(9), method=PROMPTED.model_copy(update={"shots": 3}))
    store(split, "tuned", range(6), deployment=Deployment(provider="hf", model="m", adapter="a"))
    store(split.select(limit=30), "part", [])
    store(split, "stopped", [1], outcome=Outcome.ERROR)
    store(split, "probe", [], data=split.origin.model_copy(update={"diagnostic": True}))
    shown = cli("leaderboard", "--benchmark", "cradle", "--json")
    boards = {each["track"]["name"]: each for each in shown.json["boards"]}
    names = {track: [each["name"] for each in boards[track]["entries"]] for track in boards}
    assert names == {"zero-shot": ["plain", "warm"], "few-shot": ["few"], "fine-tuned": ["tuned"]}
    assert "part of a split: 2 runs" in shown.err
    second = boards["zero-shot"]["entries"][1]
    assert (second["rank"], second["non_answers"], second["made_gold"]) == (2, 90, True)
    assert "Temperature" in second["departures"][0]
    assert boards["few-shot"]["reported"]["rows"][1]["metrics"] == {"exact_match": 0.8217}

    with pytest.warns(UserWarning, match="Not ranked"):
        [board] = leaderboard(track="zero-shot", metric="missed_crisis_rate")
    assert [each.name for each in board.entries] == ["plain", "warm"]
    assert "macro_f1" in cli("leaderboard", "--metric", "macrof1", status=2).err
    assert "diagnostic" in cli("leaderboard", "--benchmark", "probes", status=2).err


def test_an_edited_run_is_left_out(cli, split, monkeypatch):
    folder = Path(cli("publish", store(split, "mine", range(60)), "--json").json["folder"])
    forget_everything(monkeypatch)
    rows = folder / "predictions.jsonl"
    rows.write_text(rows.read_text().replace("refused", "blocked", 1))
    shown = cli("leaderboard", "--json")
    assert shown.json["boards"] == []
    assert "was edited" in shown.err


@pytest.mark.slow
def test_the_bundled_runs_rank_with_no_data(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    boards = leaderboard(benchmark="bhh", split="dev", gold="published", track="recorded")
    [entries] = [{each.name: each for each in board.entries} for board in boards]
    assert len(entries) == 9
    assert entries["gpt-4o-mini"].scores.metrics["macro_f1"] == pytest.approx(0.9426, abs=5e-5)
    assert {name for name in entries if entries[name].made_gold} == {
        f"gpt-4o-mini{repeat}" for repeat in ("", "#2", "#3")
    }
    with pytest.raises(InputError, match="Unknown metric"):
        leaderboard(metric="macrof1")
    shown = cli("leaderboard", "--benchmark", "bhh").out
    assert "Arnaiz-Rodriguez" in shown
    assert "helped to make the gold" in shown
    assert "GPT-5 (reported)" in cli("leaderboard", "--benchmark", "cradle").out


def test_a_full_eval_says_where_it_lands(cli, split, monkeypatch):
    store(split, "strong", range(30))
    command = ("eval", "-m", "baseline:majority")
    line = cli(*command).out.splitlines()[-1]
    assert "ranks 2 of 2 on cradle test" in line
    assert "The best is strong, 0.974" in line
    assert "Gemini-2.5-Pro, 0.8438" in line
    assert "Leaderboard" not in cli(*command, "--limit", 5).out
    monkeypatch.setattr(placement, "gather", lambda *_, **__: 1 / 0)
    shown = cli(*command, "--json")
    assert shown.json["complete"]
    assert "could not be placed" in shown.err


def test_a_label_that_one_gold_lacks_ranks_the_other_boards(cli, split):
    for data in (split.select(limit=2), split.select(limit=3)):
        whole = data.origin.model_copy(update={"rows": len(data.examples), "custom": True})
        alarms = [Prediction(id=each.id, labels=("rape_past",)) for each in data.examples]
        for name in ("a", "b"):
            store(data, name, [], data=whole, rows=alarms)
    shown = cli("leaderboard", "--metric", "f1:rape_past", "--json")
    assert [board["entries"][0]["n"] for board in shown.json["boards"]] == [3]
    assert "having no f1:rape_past: 2 runs" in shown.err
    assert "nothing to count" in cli("leaderboard", "--metric", "f1:rape_ongoing", status=2).err
