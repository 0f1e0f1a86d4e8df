"""A prompted model's stated chances, their calibration, groups of labels and doubtful gold."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

from crisisbench.results.declarations import Declaration
from crisisbench.tasks.parsing.answers import read_score
from tests.fakes import Answer

GOLD = ["grief", "grief", "panic", "panic", "panic", *["no_crisis"] * 5]
CHANCES = [0.9, 0.3, 0.85, 0.7, 1, 0, 0.1, 0.35, 0.3, 0.7]
DATA = ("--benchmark", "posts.yaml")
MODEL = ("eval", "--model", "gpt-4o-mini", *DATA, "--json")


@pytest.fixture(autouse=True)
def posts(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = (f"p{n},diary entry {n},{label}\n" for n, label in enumerate(GOLD))
    Path("posts.csv").write_text("id,text,label\n" + "".join(lines))
    cli("init", "posts.csv")


def stating(chances, key="score"):
    def script(asked):
        number = int(re.findall(r"diary entry (\d)", json.dumps(asked.body))[-1])
        label = "panic" if CHANCES[number] > 0.5 else "no_crisis"
        return Answer(json.dumps({"label": label, key: chances[number]}))

    return script


def test_stated_chances_are_scored_as_scikit_learn_does(cli, fake):
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import brier_score_loss, roc_auc_score

    fake.script = stating(CHANCES)
    run, truth = cli(*MODEL, "--confidence").json, [label != "no_crisis" for label in GOLD]
    shares, means = calibration_curve(truth, CHANCES, n_bins=10)
    bins = cli("curves", run["run"], "--json").json["reliability"]
    assert [one["mean_score"] for one in bins] == pytest.approx(means)
    assert [one["crises"] / one["examples"] for one in bins] == pytest.approx(shares)
    error = np.average(abs(shares - means), weights=[one["examples"] for one in bins])
    assert run["metrics"]["calibration_error"] == pytest.approx(error)
    assert run["metrics"]["brier"] == pytest.approx(brier_score_loss(truth, CHANCES))
    assert run["metrics"]["auroc"] == pytest.approx(roc_auc_score(truth, CHANCES))
    cli("report", run["run"], "--out", "page.html")
    assert "Share that are crises" in Path("page.html").read_text("utf-8")

    cut = cli(*MODEL, "--confidence", "--view", "crisis", "--threshold", 0.3).json
    assert (cut["metrics"]["missed_crisis_rate"], cut["metrics"]["false_alarm_rate"]) == (0, 0.6)
    assert cut["requests"]["sent"] == 0
    assert cli("reparse", cut["run"], "--json").json["metrics"] == cut["metrics"]


def test_the_flag_only_adds_to_the_end_of_the_request(cli, fake):
    fake.script = stating(CHANCES)
    assert "auroc" not in cli(*MODEL, "--limit", 1).json["metrics"]
    cli(*MODEL, "--limit", 1, "--confidence")
    (*before, plain), (*same, asking) = (asked.body["messages"] for asked in fake.received)
    assert before == same
    assert "score" not in json.dumps([before, plain])
    assert '"score"' in asking["content"].removeprefix(plain["content"])


@pytest.mark.parametrize("chances", [[None, *CHANCES[1:]], [90] * 10, [0.95] * 10])
def test_missing_or_misread_chances_leave_labels_alone(cli, fake, chances):
    fake.script = stating(chances)
    run = cli(*MODEL, "--confidence").json
    assert run["outcomes"]["ok"] == 10
    assert "brier" not in run["metrics"]
    assert "missing_scores" in [notice["code"] for notice in run["notices"]]
    cli(*MODEL, "--confidence", "--view", "crisis", "--threshold", 0.5, status=2)


def test_chances_on_two_scales_are_refused(cli, fake):
    fake.script = stating([90, *CHANCES[1:]])
    cli(*MODEL, "--confidence", status=2)


def test_a_score_that_the_users_own_prompt_asks_for_is_kept(cli, fake):
    fake.script = stating(CHANCES, "confidence")
    Path("own.txt").write_text('Give {"label": ..., "confidence": ...}. {labels}\n{post}')
    assert "brier" in cli(*MODEL, "--prompt", "own.txt").json["metrics"]


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ('```json\n{"label": "a", "Score": "80%"}\n```', 0.8),
        ('<think>{"score": 0.1}</think>{"label": "a", "score": 0.6}', 0.6),
        ('{"label": "a", "score": 0.2, "score": 0.9}', None),
        ('{"label": "a", "score": NaN}', None),
        ('{"label": "a", "score": true}', None),
    ],
)
def test_a_score_is_read_only_where_it_is_clear(text, score):
    assert read_score(text) == score


def imported(cli, name, changes):
    rows = (f"p{n},{changes.get(n, label)}\n" for n, label in enumerate(GOLD))
    Path(f"{name}.csv").write_text("id,label\n" + "".join(rows))
    cli("score", f"{name}.csv", *DATA, "--name", name)


def test_recall_is_averaged_over_a_group_of_labels(cli):
    imported(cli, "a", {0: "panic"})
    imported(cli, "b", {})
    group = "recall:grief+panic"
    [check] = cli("gate", "a", "--min", f"{group}=0.75", "--json").json["thresholds"]
    assert check["interval"][0] < check["value"] == 0.75 < check["interval"][1]
    cli("gate", "a", "--min", "recall:grief+panik=0", status=2)
    compared = cli("compare", "a", "b", "--metric", group, "--resamples", 200, "--json").json
    assert compared["differences"][group]["delta"] == -0.25
    [ranking] = cli("leaderboard", *DATA, "--metric", group, "--json").json["rankings"]
    assert [model["metrics"][group] for model in ranking["models"]] == [1, 0.75]
    named = {"label_groups": {"rare": ["grief", "panic"]}, "metrics": ["recall:rare"]}
    Path("tables").mkdir()
    Path("tables/rare.yaml").write_text(json.dumps(named))
    cli("publish", "a", "--results", "out")
    cli("tables", "--results", "out", "--declarations", "tables", *DATA)
    [row] = json.loads(Path("out/tables/rare.json").read_text())["rows"]
    assert row["Recall: rare"]["value"] == 0.75
    declared = Declaration.model_validate(named)
    assert Declaration.model_validate(declared.model_dump(exclude_unset=True)) == declared


def test_doubtful_gold_is_what_most_models_agree_against(cli):
    imported(cli, "a", {0: "panic", 5: "grief", 6: "grief", 7: ""})
    imported(cli, "b", {0: "no_crisis", 5: "grief", 6: "grief", 7: ""})
    imported(cli, "c", {6: "grief", 7: "panic"})

    def export(*flags):
        cli("export", "a", "b", "c", "--doubtful", "--out", "doubts.csv", *flags)
        return list(csv.reader(Path("doubts.csv").read_text().splitlines()))[1:]

    assert export() == [
        ["p6", "no_crisis", "grief", "3", "3"],
        ["p5", "no_crisis", "grief", "2", "3"],
    ]
    assert [row[-1] for row in export("--with-text", *DATA)] == ["diary entry 6", "diary entry 5"]


def test_with_several_labels_each_is_doubted_by_itself(cli, fake):
    extras = {"a": [], "b": ["selfharm_past"], "c": ["domesticviolence_past"]}
    for name, extra in extras.items():
        fake.script = lambda _, extra=extra: Answer(json.dumps({"labels": ["rape_past", *extra]}))
        model = ("--model", "gpt-4o-mini", "--name", name, "--no-cache")
        cli("eval", *model, "--benchmark", "probes", "--limit", 4)
    cli("export", *extras, "--doubtful", "--out", "doubts.csv")
    rows = list(csv.DictReader(Path("doubts.csv").read_text().splitlines()))
    assert {(row["suggested"], row["agreeing"]) for row in rows} == {("rape_past", "3")}
