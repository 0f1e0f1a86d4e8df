import shutil
from pathlib import Path

import pytest

from crisisbench import leaderboard, rankings
from crisisbench.api import leaderboard as command_module
from crisisbench.benchmarks.storage import Storage
from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.chat import Decoding, Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Method
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.results.paired_tests import TESTS_FILE, StoredValues
from crisisbench.store.published import read_sealed, write_sealed
from tests.publishing import PROMPTED, forget_everything, split, store  # noqa: F401

# ruff: noqa: F811


@pytest.fixture(autouse=True)
def _no_download(monkeypatch):
    monkeypatch.setattr(Storage, "_fetch", lambda *_: pytest.fail("a leaderboard downloaded"))


def standings():
    [ranking] = leaderboard()
    return [(model.name, model.standing) for model in ranking.models]


# "dominated" is wrong wherever the best is, and more: only a paired test sees that.
WRONG = {"best": range(60), "close": range(60, 123), "dominated": range(72)}
TESTED = [("best", "best"), ("close", "tied"), ("dominated", "worse")]


def test_a_tie_needs_a_paired_test(cli, split, home, monkeypatch):
    for name, rows in WRONG.items():
        cli("publish", store(split, name, rows))
    shutil.rmtree(home)
    assert standings() == TESTED

    forget_everything(monkeypatch)
    assert standings() == [("best", "best"), ("close", None), ("dominated", None)]
    [ranking] = rankings()
    assert ranking.untested_because
    assert "close and dominated" in ranking.verdict

    store(split, "close", WRONG["close"], notes=["The same run, made again elsewhere."])
    assert standings() == TESTED


def test_a_deterministic_model_needs_no_repeats_and_an_undecided_test_counts(cli, split):
    def models():
        [ranking] = cli("leaderboard", "--metric", "exact_match", "--json").json["rankings"]
        return {model["model"]: model for model in ranking["models"]}

    def compared(*others):
        flags = ("--repeats", "--metric", "exact_match", "--json")
        return cli("compare", "drifting", *others, *flags).json["differences"]["exact_match"]

    for repeat, name in enumerate(("drifting", "drifting#2", "drifting#3")):
        store(split, name, range(30 + 20 * repeat), repeat=repeat)
    classifier = Deployment(provider="trained", model="m")
    store(split, "fixed", range(135), method=Method(kind="detector"), deployment=classifier)
    alone = models()["fixed"]
    assert (alone["standing"], alone["p"]) == ("worse", compared("fixed")["p"])

    store(split, "sampled", range(135))
    found = models()
    assert (found["sampled"]["standing"], found["sampled"]["p"]) == (None, None)
    assert found["fixed"]["p"] == 2 * alone["p"] == compared("fixed", "sampled")["adjusted_p"]


@pytest.mark.parametrize("provider", ["trained", "openai"])
def test_a_vote_needs_repeats_only_if_a_voter_does(cli, split, provider):
    for repeat, name in enumerate(("drifting", "drifting#2", "drifting#3")):
        store(split, name, range(30 + 20 * repeat), repeat=repeat)
    for name, kind in (("a", "trained"), ("b", "trained"), ("c", provider)):
        model = Deployment(provider=kind, model=name)
        store(split, name, range(135), method=Method(kind="detector"), deployment=model)
    cli("vote", "a", "b", "c", "--name", "voted")
    flags = ("--repeats", "--metric", "exact_match", "--json")
    found = cli("compare", "drifting", "voted", *flags).json["differences"]["exact_match"]
    assert (found["p"] is not None) == (provider == "trained")


def test_stored_tests_serve_without_the_data_and_are_checked(cli, split, monkeypatch):
    for name, rows in WRONG.items():
        cli("publish", store(split, name, rows))
    Path("declared").mkdir()
    Path("declared/main.yaml").write_text("kind: scores\nbenchmark: cradle\nmetrics: [macro_f1]\n")
    tables = ("tables", "--declarations", "declared")
    cli(*tables)
    cli(*tables, "--check")
    path = Path("results", TESTS_FILE)
    honest = read_sealed(path, StoredValues)
    write_sealed(path, StoredValues(values=dict.fromkeys(honest.values, 0.5)))
    assert TESTS_FILE in cli(*tables, "--check", status=1).out
    write_sealed(path, honest)

    forget_everything(monkeypatch)
    assert standings() == TESTED
    assert not cli(*tables, "--json").json["changed"]
    path.write_text(path.read_text().replace("macro_f1", "micro_f1"))
    assert TESTS_FILE in cli("leaderboard").err


def test_an_unchanged_leaderboard_reads_no_rows(cli, split, monkeypatch):
    cli("publish", store(split, "best", WRONG["best"]))
    store(split, "close", WRONG["close"])
    cli("eval", "-m", "baseline:keywords", "--view", "crisis")
    before = cli("leaderboard", "--json").json
    monkeypatch.setattr(OpenRun, "run", property(lambda _: pytest.fail("rows were read")))
    monkeypatch.setattr(command_module, "published_rows", lambda _: pytest.fail("rows were read"))
    assert cli("leaderboard", "--json").json == before


def test_a_ranking_on_a_view_has_every_run_that_fits_it(cli, split):
    store(split, "finer", range(30))
    cli("publish", store(split, "copied", range(90)), "--view", "crisis")
    assert " is finer (" in cli("eval", "-m", "baseline:majority", "--view", "crisis").out
    _, on_view = cli("leaderboard", "--json").json["rankings"]
    assert [model["model"] for model in on_view["models"]] == [
        "finer",
        "copied",
        "baseline:majority",
    ]
    [by_recall] = leaderboard(metric="recall:crisis")
    assert by_recall.best.name == "finer"
    assert [on_view] == cli("leaderboard", "--view", "crisis", "--json").json["rankings"]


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
    [ranking] = shown.json["rankings"]
    assert [(model["model"], model["track"]) for model in ranking["models"]] == [
        ("tuned", "fine-tuned"),
        ("few", "few-shot"),
        ("plain", "zero-shot"),
        ("warm", "zero-shot"),
    ]
    assert "leave out 2 runs" in shown.err
    last = ranking["models"][-1]
    assert (last["rank"], last["non_answers"], last["made_gold"]) == (4, 90, True)
    assert "Temperature" in last["departures"][0]
    assert ranking["reported"]["rows"][1]["metrics"] == {"exact_match": 0.8217}

    with pytest.warns(UserWarning, match="leave out 2 runs"):
        [ranking] = leaderboard(track="zero-shot", metric="missed_crisis_rate")
    assert [each.name for each in ranking.models] == ["plain", "warm"]
    assert "macro_f1" in cli("leaderboard", "--metric", "macrof1", status=2).err
    assert "diagnostic" in cli("leaderboard", "--benchmark", "probes", status=2).err


def test_an_edited_run_is_left_out(cli, split, monkeypatch):
    folder = Path(cli("publish", store(split, "mine", range(60)), "--json").json["folder"])
    forget_everything(monkeypatch)
    rows = folder / "predictions.jsonl"
    rows.write_text(rows.read_text().replace("refused", "blocked", 1))
    shown = cli("leaderboard", "--json")
    assert shown.json["rankings"] == []
    assert "was edited" in shown.err


@pytest.mark.slow
def test_the_bundled_runs_rank_with_no_data(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [ranking] = leaderboard(
        benchmark="bhh", split="dev", gold="published", track="recorded", runs=True
    )
    entries = {model.name: model for model in ranking.models}
    assert len(entries) == 9
    assert entries["gpt-4o-mini"].value("macro_f1") == pytest.approx(0.9426, abs=5e-5)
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
    [line] = [line for line in cli(*command).out.splitlines() if line.startswith("Leaderboard")]
    assert all(fact in line for fact in ("no rank (baseline)", "strong (0.974)", "0.8438"))
    assert "Leaderboard" not in cli(*command, "--limit", 5).out
    monkeypatch.setattr("crisisbench.api.placement.gather", lambda *_, **__: 1 / 0)
    shown = cli(*command, "--json")
    assert shown.json["complete"]
    assert "could not be placed" in shown.err


def test_a_label_that_one_gold_lacks_ranks_the_other_data(cli, split):
    for data in (split.select(limit=2), split.select(limit=3)):
        whole = data.origin.model_copy(update={"rows": len(data.examples), "custom": True})
        alarms = [Prediction(id=each.id, labels=("rape_past",)) for each in data.examples]
        for name in ("a", "b"):
            store(data, name, [], data=whole, rows=alarms)
    shown = cli("leaderboard", "--metric", "f1:rape_past", "--json")
    [ranking] = shown.json["rankings"]
    assert ranking["models"][0]["metrics"]["f1:rape_past"] == 0.5
    assert "2 runs with no f1:rape_past" in shown.err
    assert "nothing to count" in cli("leaderboard", "--metric", "f1:rape_ongoing", status=2).err


@pytest.mark.parametrize("flags", [(), ("--all",), ("--benchmark", "cradle")])
def test_a_published_run_is_still_yours_and_the_commands_keep_its_folder(cli, split, flags):
    cli("publish", store(split, "best", WRONG["best"]), "--results", "mine")
    store(split, "close", WRONG["close"])
    printed = cli("leaderboard", "--results", "mine", *flags).out
    assert "best (yours)" in printed
    commands = [line for line in printed.splitlines() if ": crisisbench " in line]
    assert [line.endswith("--results mine") for line in commands] == [True] * 2 * (len(flags) < 2)
