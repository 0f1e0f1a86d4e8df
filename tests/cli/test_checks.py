import shutil

import pytest

from crisisbench.benchmarks.loader import LocalData
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.papers.release import Release
from crisisbench.papers.reproduce import PublishedTable, check_figures
from tests.made_runs import IDS, made  # noqa: F401

# ruff: noqa: F811 (the fixture is imported)


@pytest.mark.parametrize(
    ("status", "conditions"),
    [
        (0, "--min recall:risk=0.9 --max missed_crisis_rate=0.1 --max-non-answers 1"),
        (1, "--min recall:risk=0.91 --max missed_crisis_rate=0.1"),
        (1, "--min recall:risk=0.9 --max missed_crisis_rate=0.09"),
        (1, "--max-non-answers 0"),
        (1, "--max non_answer_rate=0.02"),
        (1, "--min recall:risk=0.9 --on-interval"),
        (1, "--max missed_crisis_rate=0.1 --on-interval"),
        (0, "--min recall:risk=0.6 --max missed_crisis_rate=0.35 --on-interval"),
    ],
)
def test_thresholds(cli, made, status, conditions):
    made("a", wrong=["e00"], outcomes={"e01": "refused"})
    found = cli("gate", "a", *conditions.split(), "--json", status=status)
    assert found.json["passed"] is (status == 0)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ("", "no condition"),
        ("--on-interval", "no condition"),
        ("--min recall:unseen=0", "nothing to count"),
        ("--min precision:unseen=0", "nothing to count"),
        ("--baseline a --metric precision:unseen", "nothing to count"),
        ("--min macro_f=0.5", "Did you mean macro_f1"),
        ("--max missed_crisis_rate=5", "fraction from 0 to 1"),
        ("--min macro_f1=nan", "METRIC=NUMBER"),
        ("--min macro_f1=0.5 --metric macro_f1", "needs --baseline"),
        ("--baseline a --level 0", "between 0 and 1"),
    ],
)
def test_a_gate_that_checks_nothing_is_a_usage_error(cli, made, conditions, message):
    made("a")
    assert message in cli("gate", "a", *conditions.split(), status=2).err


def test_an_incomplete_run_fails_though_it_meets_the_thresholds(cli, made):
    made("a", outcomes={"e39": "error"})
    shown = cli("gate", "a", "--min", "recall:risk=1", status=1).out
    assert "The gate failed: the run is incomplete." in shown


def test_a_backwards_threshold_cannot_pass_unless_it_closes_a_range(cli, made):
    made("a")
    assert "--max" in cli("gate", "a", "--min", "missed_crisis_rate=0", status=2).err
    cli("gate", "a", "--min", "missed_crisis_rate=0", "--max", "missed_crisis_rate=0.1")


def test_with_new_misses_allowed_only_a_significant_loss_fails(cli, made, tmp_path):
    allow = "--allow-new-misses"
    baseline = shutil.move(made("baseline", wrong=IDS[:7]).folder, tmp_path / "kept")
    for name, mistakes, status in (("better", 0, 0), ("close", 12, 0), ("worse", 13, 1)):
        made(name, wrong=IDS[:mistakes])
        for metric in ("exact_match", "missed_crisis_rate"):
            cli("gate", name, "--baseline", baseline, "--metric", metric, allow, status=status)
    shown = cli("gate", "worse", "--baseline", baseline, status=1).out
    assert "missed_crisis_rate is significantly worse" in shown
    cli("gate", "worse", "--baseline", baseline, "--level", "0.01", allow)


@pytest.mark.parametrize(
    ("computed", "matches"), [(0.5494, True), (0.5486, True), (0.5496, False), (None, False)]
)
def test_a_figure_matches_only_if_it_rounds_to_what_was_printed(computed, matches):
    table = PublishedTable(title="", source="", columns={"kappa": 3}, rows={"all": (0.549,)})
    found = {("t", "all", "kappa"): computed} if computed else {}
    assert [each.matches for each in check_figures({"t": table}, found)] == [matches]


def test_reproduce_knows_only_bhh(cli):
    assert "Choose from: bhh" in cli("reproduce", "cradle", status=2).err


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.mark.slow
def test_reproduce_bhh(cli, real_data, offline):
    real_data("bhh")
    found = cli("reproduce", "bhh", "--json").json
    assert [each["matches"] for each in found["figures"]] == [True] * (189 + 7 + 32)
    assert found["unchecked"]["test_responses"]["figures"] == 430
    shifts = {e["model"]: e["shift"] for e in found["gold_effects"] if e["metric"] == "macro_f1"}
    assert max(shifts, key=shifts.get) == "gpt-4o-mini"


@pytest.mark.slow
def test_reproduce_fails_when_one_label_changes(cli, real_data, offline, monkeypatch):
    real_data("bhh")
    first, *others = Release(LocalData()).experts
    lost = Prediction(id=first.predictions[0].id, outcome=Outcome.UNPARSED)
    changed = first.model_copy(update={"predictions": (lost, *first.predictions[1:])})
    monkeypatch.setattr(Release, "experts", [changed, *others])
    shown = cli("reproduce", "bhh", status=1).out
    assert "could not be reproduced" in shown
    assert shown.count("Not checked: graded replies on the test split (430 figures)") == 1
    assert any("H1 and gpt-5-nano#2" in row and "NO" in row for row in shown.splitlines())


def test_a_percentage_is_a_share_and_never_a_count(cli, made):
    made("a")
    flags = ("--max", "missed_crisis_rate=10%", "--baseline", "a", "--level", "1%", "--json")
    gate = cli("gate", "a", *flags).json
    assert (gate["thresholds"][0]["limit"], gate["level"]) == (0.1, 0.01)
    assert "percentage" in cli("gate", "a", "--max", "non_answers=10%", status=2).err
