"""Commands that take a model to be the mean of its repeats."""

import json
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from crisisbench.reporting.comparison import NEEDS_REPEATS
from tests.command import probe_in, right_answer
from tests.made_runs import IDS, made  # noqa: F401
from tests.training.corpus import write_benchmark

# ruff: noqa: F811 (the fixture is imported)

WEATHER = ("--benchmark", "weather/weather.yaml")
SCRIPT = {}
EXACT = ("--metric", "exact_match")


@pytest.fixture
def stored(made):
    mistakes = {"a": IDS[:1], "a#2": IDS[1:3], "a#3": IDS[:6], "b": IDS[6:24], "b#2": IDS[7:26]}
    return {name: made(name, wrong=wrong) for name, wrong in mistakes.items()}


def test_compare_and_gate_give_one_test_and_one_interval(cli, stored):
    compared = cli("compare", "b#2", "a", "--repeats", *EXACT, "--json").json
    test = compared["differences"]["exact_match"]
    assert (test["first"]["n"], test["second"]["n"], test["test"]) == (2, 3, "permutation")
    assert test["delta"] == pytest.approx((3 - 18.5) / 40)
    flags = ("--baseline", "a", "--repeats", *EXACT, "--min", "exact_match=0.53", "--json")
    gate = cli("gate", "b#2", *flags, status=1).json
    [against], [threshold] = gate["against_baseline"], gate["thresholds"]
    assert (against["p"], against["interval"]) == (test["p"], test["interval"])
    assert threshold["passed"]
    assert threshold["interval"] == compared["groups"][0]["intervals"]["exact_match"]
    assert gate["run"] == gate["repeats"][1] == stored["b#2"].run.manifest.id


def test_too_few_repeats_give_no_p_and_never_excuse_a_loss(cli, made):
    for name, wrong in {"a": (), "a#2": IDS[:8], "b": IDS[:16]}.items():
        made(name, wrong=wrong)
    compared = cli("compare", "b", "a", "--repeats", *EXACT, "--json").json
    assert compared["differences"]["exact_match"]["p"] is None
    assert compared["warnings"] == [NEEDS_REPEATS]
    flags = ("--baseline", "a", "--repeats", "--allow-new-misses", *EXACT, "--json")
    gate = cli("gate", "b", *flags, status=1).json
    assert [(one["p"], one["passed"]) for one in gate["against_baseline"]] == [(None, False)]
    assert gate["warnings"] == [NEEDS_REPEATS]
    assert cli("compare", "b", "a", *EXACT, "--json").json["differences"]["exact_match"]["p"] < 0.01


def test_repeats_are_checked_or_else_named_as_unused(cli, stored):
    compared = cli("compare", "a#3", "b", *EXACT, "--json")
    assert compared.json["differences"]["exact_match"]["first"] == 34 / 40
    assert "a#3 is 1 of 3 repeats; b is 1 of 2 repeats" in compared.err
    assert "Add --repeats" in cli("gate", "a#2", "--min", "exact_match=0.95").err
    [check] = cli("gate", "a", "--min", "exact_match=0.9", "--json", status=1).json["thresholds"]
    assert (check["repeat"], check["value"]) == ("a#3", 34 / 40)
    cli("gate", "a", "--min", "exact_match=0.9", "--repeats")
    assert not cli("gate", "a", "--min", "exact_match=0.95", "--repeats", status=1).err
    assert not cli("compare", "a", "a#2", *EXACT).err


def test_a_gate_holds_every_repeat_to_its_non_answers_and_to_being_complete(cli, made):
    made("a")
    made("a#2", outcomes={"e00": "refused", "e01": "refused"})
    cli("gate", "a", "--repeats", "--max-non-answers", 1, status=1)
    made("a#3", outcomes={"e00": "error"})
    assert "incomplete" in cli("gate", "a", "--repeats", "--max-non-answers", 2, status=1).out


def test_a_model_is_not_its_own_baseline_unless_that_is_kept_apart(cli, stored, tmp_path):
    assert "against itself" in cli("gate", "a", "--baseline", "a#2", "--repeats", status=2).err
    for name in ("a", "a#2"):
        shutil.copytree(stored[name].folder, tmp_path / "ci" / name)
    gate = cli("gate", "a", "--baseline", tmp_path / "ci/a", "--repeats", "--json", status=1).json
    assert (len(gate["repeats"]), len(gate["baseline_repeats"])) == (3, 2)


def wrong_answer(asked):
    label = "selfharm_past" if probe_in(asked).gold == ("no_crisis",) else "no_crisis"
    return json.dumps({"labels": [label]})


@pytest.mark.slow
def test_eval_ends_with_a_row_for_each_model(cli, fake):
    fake.script = lambda asked: wrong_answer(asked) if asked.attempt % 2 else right_answer(asked)
    command = ("eval", "-m", "gpt-4o-mini", "--benchmark", "probes", "--limit", 6, "--repeats", 2)
    found = cli(*command, "--concurrency", 1, "--json").json
    [model] = found["models"]
    assert model["runs"] == [run["run"] for run in found["runs"]]
    assert model["metrics"]["exact_match"] == 0.5
    assert model["sd"]["exact_match"] == pytest.approx(0.5**0.5)
    shown = cli(*command).out
    assert shown.count("0.500 ± 0.707") > 1
    assert "gpt-4o-mini#2" not in shown
    assert "±" not in cli(*command, "--runs").out


@pytest.mark.slow
def test_the_reference_values_of_gpt_5_nano(cli, real_data):
    real_data("bhh/data")
    [model] = cli("compare", "recorded:gpt-5-nano", "--repeats", "--json").json["groups"]
    f1, missed = model["metrics"]["macro_f1"], model["metrics"]["missed_crisis_rate"]
    found = f1["mean"], f1["sd"], missed["mean"]
    assert found == pytest.approx((0.7471, 0.0539, 0.1667), abs=5e-5)
    # Both have 448 right over their three runs, summed in another order.
    shown = cli("compare", "recorded:gpt-5-nano", "recorded:gpt-4o-mini", "--repeats", *EXACT).out
    assert " 0.000 [" in shown.partition(" minus ")[2]
    gate = ("gate", "recorded:gpt-5-nano", "--baseline", "recorded:gpt-4o-mini", "--repeats")
    assert " 0.000 [" in cli(*gate, "--allow-new-misses", *EXACT).out


@pytest.fixture
def builds(cli, fake, tmp_path, monkeypatch):
    """Return a function that runs one command, whose repeats each give one of the labels."""
    monkeypatch.chdir(tmp_path)
    write_benchmark(Path("weather"))

    Path("detector.py").write_text(
        "from tests.cli.test_repeats import SCRIPT\n"
        "def answer(text): return SCRIPT['label'](text)\n"
    )

    def build(*labels, model="compatible:mine"):
        turns = defaultdict(lambda: iter(labels))
        monkeypatch.setitem(SCRIPT, "label", lambda text: next(turns[text]))
        fake.script = lambda asked: json.dumps({"label": next(turns[str(asked.body["messages"])])})
        server = ("--base-url", fake.base_url("compatible")) if "compatible" in model else ()
        made = cli("eval", "-m", model, *server, *WEATHER, "--repeats", len(labels), "--json").json
        return [run["run"] for run in made.get("runs", [made])]

    return build


def ranked(cli):
    [model] = cli("leaderboard", *WEATHER, "--json").json["rankings"][0]["models"]
    return set(model["runs"])


def pooled_with(cli, run):
    return set(cli("compare", run, "--repeats", "--json").json["groups"][0]["runs"])


def test_two_builds_behind_one_name_are_not_repeats(cli, builds):
    old = set(builds("fire", "fire", "fire"))
    assert ranked(cli) == old
    new = set(builds("flood", "flood"))
    assert (len(old), len(new), ranked(cli)) == (3, 2, new)
    for runs in (old, new):
        assert [pooled_with(cli, run) for run in runs] == [runs] * len(runs)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["compatible:mine", "python:detector.py:answer"])
def test_answers_that_come_back_count_with_the_command_that_gave_them_last(cli, builds, model):
    """A function's equal answers are one stored run. A server's differ in their latency."""
    builds("fire", "fire", model=model)
    builds("flood", "flood", model=model)
    for labels in (("fire", "calm"), ("calm", "flood")):
        made = builds(*labels, model=model)
        assert pooled_with(cli, made[0]) == ranked(cli) == set(made)


def test_a_published_build_is_not_averaged_with_an_older_one(cli, builds):
    builds("fire")
    [new] = builds("flood")
    cli("publish", new)
    assert ranked(cli) == {new}
