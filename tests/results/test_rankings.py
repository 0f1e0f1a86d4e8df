import json
import re
from pathlib import Path

import pytest

from crisisbench import rankings
from crisisbench.api.tables import with_ranking
from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.chat import Deployment
from crisisbench.core.manifest import Method
from crisisbench.core.runs import Prediction
from crisisbench.files.disk import bundled
from crisisbench.results.paired_tests import PairedTests
from crisisbench.store.published import published_folders
from tests.publishing import split, store  # noqa: F401

# ruff: noqa: F811

DETECTOR = Method(kind="detector")


def answering(data, answers):
    """Right, except for the rows in `answers`."""
    return [
        Prediction(id=example.id, labels=answers.get(row, example.gold))
        for row, example in enumerate(data.examples)
    ]


def test_repeats_are_one_row_and_tracks_one_ranking(cli, split):
    ids = [
        store(split, name, range(wrong), repeat=repeat)
        for repeat, (name, wrong) in enumerate([("llm", 30), ("llm#2", 60), ("llm#3", 90)])
    ]
    store(split, "close", range(100, 166), method=DETECTOR)
    store(split, "poor", range(300), method=DETECTOR)
    shown = cli("leaderboard", "--json").json
    [ranking] = shown["rankings"]
    assert [
        (model["model"], model["track"], model["rank"], model["tied_with_best"], model["tie_test"])
        for model in ranking["models"]
    ] == [
        ("llm", "zero-shot", 1, True, None),
        ("close", "detector", 2, True, "paired"),
        ("poor", "detector", 3, False, "paired"),
    ]
    llm = ranking["models"][0]
    assert llm["runs"] == ids
    assert (llm["metrics"]["exact_match"], llm["sd"]["exact_match"]) == pytest.approx((0.9, 0.05))
    low, high = llm["intervals"]["exact_match"]
    assert low < 0.85 < 0.95 < high
    assert "llm leads on macro F1" in ranking["verdict"]
    assert "It cannot be told apart from close" in ranking["verdict"]

    [by_run] = rankings(runs=True)
    assert [model.name for model in by_run.models] == ["llm", "llm#2", "close", "llm#3", "poor"]
    [detectors] = rankings(track="detector")
    assert [model.name for model in detectors.models] == ["close", "poor"]
    table = cli("leaderboard", "--benchmark", "cradle").out
    assert table.index("poor ") < table.index("GPT-5 (reported)")


def test_publishing_one_repeat_names_the_others(cli, split, tmp_path):
    first, second = (store(split, f"llm#{n + 1}", range(n), repeat=n) for n in range(2))
    into = ("--results", tmp_path / "results")
    assert f"not published: {second}" in cli("publish", first, *into).err
    assert "not published" not in cli("publish", second, *into).err


def test_the_verdict_says_who_misses_least_and_at_what_cost(split):
    calm, crises = range(0, 600, 3), range(1, 600, 3)
    store(split, "exact", [], rows=answering(split, dict.fromkeys(crises[:10], ("no_crisis",))))
    store(split, "jumpy", [], rows=answering(split, dict.fromkeys(calm[:80], ("rape_past",))))
    [ranking] = rankings()
    assert "jumpy misses the fewest crises: 0 of 400" in ranking.verdict
    assert "false alarms on 80 of 200" in ranking.verdict
    assert "For the leader, it is 10 of 400" in ranking.verdict
    assert "vanish" not in ranking.verdict


@pytest.mark.parametrize(("gap", "examples"), [(1, 1), (2, 2), (3, None)])
def test_a_lead_of_one_or_two_examples_is_named(split, gap, examples):
    rape_past = range(2, 600, 3)
    for name, wrong in (("first", 20), ("second", 20 + gap)):
        rows = answering(split, dict.fromkeys(rape_past[:wrong], split.examples[1].gold))
        store(split, name, [], rows=rows)
    averages = ("macro_f1", "macro_recall", "crisis_macro_f1", "crisis_macro_recall")
    for metric in (*averages, "exact_match", "jaccard", "micro_f1", "f1:rape_past"):
        [ranking] = rankings(metric=metric)
        lead = ranking.fragile_lead
        expected = examples and (examples, {"rape_past": 200})
        assert (lead and (lead.examples, lead.labels)) == expected, metric
        assert ("would vanish" in ranking.verdict) == bool(examples)


def test_equal_models_share_the_lead_and_namesakes_stay_apart(split):
    store(split, "twin", range(9))
    store(split, "twin", range(9), method=DETECTOR)
    [ranking] = rankings()
    assert ranking.verdict.startswith('"twin" and "twin, detector" share the lead')
    assert ranking.fragile_lead is None


def test_the_overview_of_many_models_fits_a_screen(cli, split):
    few = split.select(limit=30)
    whole = few.origin.model_copy(update={"rows": 30, "custom": True})
    for wrong in range(20):
        store(few, f"model-{wrong}", range(wrong), data=whole)
    shown = cli("leaderboard").out
    assert len(shown.splitlines()) < 30
    assert "model-19 (yours)" in shown
    assert "9 of the 20 models" in shown


def test_a_baseline_is_a_floor_and_wins_nothing(split):
    baseline = {"method": DETECTOR, "deployment": Deployment(provider="baseline", model="keywords")}
    store(split, "rule", range(60), **baseline)
    [alone] = rankings()
    assert (alone.best, alone["rule"].rank, alone["rule"].standing) == (None, None, None)

    store(split, "weak", range(200))
    [ranking] = rankings()
    assert [(one.name, one.standing) for one in ranking.models] == [("rule", None), ("weak", None)]
    assert ranking.verdict.startswith("No model beats the baseline")

    store(split, "level", range(100, 158))
    [ranking] = rankings()
    assert "cannot be told apart from rule" in ranking.verdict
    assert "The leader also misses the fewest" in ranking.verdict


def test_neither_silence_nor_a_constant_answer_is_honoured(split):
    calm, every = range(0, 600, 3), range(600)
    alarm, crisis = ("rape_past",), split.examples[1].gold
    store(split, "silent", every)
    store(split, "evasive", calm)
    store(split, "calm", [], rows=answering(split, dict.fromkeys(every, ("no_crisis",))))
    store(split, "alarmed", [], rows=answering(split, dict.fromkeys(every, alarm)))
    store(split, "always", [], rows=answering(split, dict.fromkeys(calm, crisis)))
    for name, wrong in (("fair", 5), ("poor", 50)):
        answers = dict.fromkeys(calm[:wrong], alarm) | dict.fromkeys(
            range(1, 30, 3), ("no_crisis",)
        )
        store(split, name, [], rows=answering(split, answers))

    [ranking] = rankings(metric="false_alarm_rate")
    assert {model.name: model.standing or model.unranked for model in ranking.models} == {
        "silent": "no answers",
        "evasive": "too few answers",
        "calm": "constant answer",
        "alarmed": "constant answer",
        "always": "alerts at chance",
        "fair": "best",
        "poor": "worse",
    }
    assert ranking["silent"].estimate("macro_f1").interval is None
    # It answered every crisis, so its misses are rare on merit.
    assert "evasive misses the fewest crises: 0 of 400" in ranking.verdict


def test_a_ranking_gives_a_warning_without_its_advice(cli, split):
    rows = answering(split, {})
    rows[:30] = [Prediction(id=row.id, outcome="truncated") for row in rows[:30]]
    run = store(split, "cut", [], rows=rows)
    for _ in ("stored", "published"):
        [warning] = cli("leaderboard", "--json").json["rankings"][0]["models"][0]["warnings"]
        assert "30 replies" in warning
        assert "--max-tokens" not in warning
        cli("publish", run)


def test_the_recorded_runs_rank_with_no_data(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [ranking] = rankings(benchmark="bhh", split="validation", gold="experts", track="recorded")
    best = ranking.models[0]
    assert (best.name, len(best.runs)) == ("gpt-5-nano", 3)
    figures = best.value("macro_f1"), best.estimate("macro_f1").sd, best.value("missed_crisis_rate")
    assert figures == pytest.approx((0.7471, 0.0539, 0.1667), abs=5e-5)
    assert ranking.fragile_lead.labels == {"risk_taking_behaviors": 3}
    assert "llama-4-scout misses the fewest crises" in ranking.verdict
    # The bundled folder stores the tests, and the scores of its runs on the crisis view.
    assert [model.standing for model in ranking.models] == ["best", "tied", "tied"]
    _, on_view = rankings(benchmark="bhh", split="validation", gold="experts")
    assert (on_view.best.name, on_view["tfidf-recall-90"].rank) == ("gpt-5-nano", 9)

    overview = cli("leaderboard").out
    assert len(overview.splitlines()) <= 45
    assert "cssrs-posts" in overview
    assert "helped to make the gold" in cli("leaderboard", "--gold", "published").out
    assert not rankings()[0].manifest.data.gold_models
    cli("report", "--out", "page.html")
    page = Path("page.html").read_text("utf-8")
    assert "gpt-5-nano leads on macro F1, with 74.7%" in page
    assert "--max-tokens" not in page
    assert "<dt>Weighted kappa</dt>" in page
    assert "whether there is a crisis, and not which" in page
    assert "gpt-5-nano#2" not in page
    [replies] = rankings(benchmark="bhh", metric="mean")
    assert "The leader also gives the fewest harmful replies: 3 of 570" in replies.verdict


def test_the_readmes_ranking_is_that_of_the_published_runs():
    root = Path(__file__).parents[2]
    runs = list(map(PublishedRuns().open, published_folders(root / "results")))
    tests = PairedTests(root / "results")
    readme = root / "README.md"
    assert with_ranking(readme, runs, tests) == readme.read_bytes().decode(), "Run `make tables`."


def test_a_readmes_ranking_is_written_in_place_and_checked(cli, split):
    readme = Path("README.md")
    readme.write_text("Before\n<!-- ranking -->\nold\n<!-- /ranking -->\nAfter\n")
    cli("publish", store(split, "mine", range(30)))
    cli("tables", "--readme", readme)
    assert re.fullmatch(r"(?s)Before\n.*\| mine \|.*After\n", readme.read_text())
    readme.write_text(readme.read_text().replace("0.974", "0.999"))
    checked = cli("tables", "--check", "--readme", readme, status=1)
    assert "README.md differs" in checked.out + checked.err
    readme.write_text("No markers")
    assert "no place for the ranking" in cli("tables", "--readme", readme, status=2).err


@pytest.mark.slow
def test_each_ranking_is_reached_by_its_own_benchmark_split_and_gold(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.csv").write_text("id,text,label\n1,a b,crisis\n2,c d,no_crisis\n")
    cli("init", "mine.csv")
    cli("eval", "-m", "baseline:majority", "--benchmark", "mine.yaml")
    places = [one["data"] for one in cli("leaderboard", "--json").json["rankings"]]
    assert {"mine", "vera-mh"} < {place["benchmark"] for place in places}
    for place in places:
        flags = [f"--{name}={place[name]}" for name in ("benchmark", "split", "gold")]
        found = cli("leaderboard", *flags, "--json").json["rankings"]
        assert place in [one["data"] for one in found]
    assert "rated" in cli("leaderboard", "--benchmark=vera-mh", "--split=rate", status=2).err


@pytest.mark.slow
def test_every_bundled_run_is_shown_with_no_data(cli):
    folders = sorted((bundled("results") / "published").iterdir())
    assert folders
    for folder in folders:
        stored = json.loads((folder / "scores.json").read_text())
        shown = cli("show", folder.name, "--json").json
        assert stored.items() <= shown.items()
    assert "57.0 [" in cli("show", "gpt-5-audit").out
    cli("show", "gpt-5-audit", "--seed", 1, status=1)
