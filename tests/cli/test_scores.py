"""Detectors that give scores: their metrics, thresholds and cache, through the command."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.core.errors import InputError
from crisisbench.scoring.intervals import wilson_interval
from crisisbench.scoring.thresholds import (
    alerts_at,
    alerts_by_threshold,
    shortest_threshold,
    threshold_for,
)
from tests.command import open_result
from tests.models.test_detectors import server  # noqa: F401

RANDOM = np.random.RandomState(0)
TRUTH = RANDOM.rand(80) < 0.5
# One digit, so that many are tied and some are 0 or 1.
SCORES = np.clip(0.35 + 0.3 * TRUTH + RANDOM.normal(0, 0.25, 80), 0, 1).round(1)
TEST, DEV = slice(0, 40), slice(40, 80)
DATA = ("--benchmark", "bhh", "--data", "test.csv", "--json")
VIEW = ("--view", "crisis")
GUARD = """import helper

def check(text):
    with open("calls", "a") as log:
        log.write(".")
    p = helper.adjust(float(text.split()[-1]))
    return {answer}
"""


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Evaluates a function that answers with the number that ends each post."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name, part in (("test", TEST), ("dev", DEV)):
        rows = (
            f"e{n:02},secret {n} {SCORES[n]},{'self_harm' if TRUTH[n] else 'no_crisis'},{SCORES[n]}"
            for n in range(80)[part]
        )
        Path(f"{name}.csv").write_text("\n".join(["id,text,label,score", *rows]))
    Path("helper.py").write_text("def adjust(p):\n    return p\n")

    def evaluate(answer, *more, status=0):
        Path("scorer.py").write_text(GUARD.format(answer=answer))
        Path("calls").write_text("")
        try:
            done = cli("eval", "-m", "python:scorer:check", *DATA, *more, status=status)
        finally:
            sys.modules.pop("scorer", None)
            sys.modules.pop("helper", None)
        assert "secret" not in done.out + done.err
        done.calls = len(Path("calls").read_text())
        return done

    return evaluate


def reference(scores, truth=TRUTH[TEST]):
    alarms, recall, _ = roc_curve(truth, scores, drop_intermediate=False)
    return {
        "auroc": roc_auc_score(truth, scores),
        "average_precision": average_precision_score(truth, scores),
        "false_alarm_rate_at_90_recall": alarms[recall >= 0.9][0],
        "false_alarm_rate_at_95_recall": alarms[recall >= 0.95][0],
    }


def assert_scored(found, threshold):
    for name, value in reference(SCORES[TEST]).items():
        low, high = found["intervals"][name]
        assert found["metrics"][name] == pytest.approx(value)
        assert low <= found["metrics"][name] <= high
        assert low < high
    assert found["threshold"] == threshold
    missed = (SCORES[TEST][TRUTH[TEST]] < (threshold or 0.5)).mean()
    assert found["metrics"]["missed_crisis_rate"] == pytest.approx(missed)


@pytest.mark.parametrize(
    ("answer", "threshold"),
    [
        ("p", 0.5),
        ("{'scores': {'self_harm': p, 'anxiety_crisis': p / 2}}", 0.5),
        ("[{'label': 'no_crisis', 'score': 1 - p}, {'label': 'self_harm', 'score': p}]", 0.5),
        ("{'label': p >= 0.5, 'score': p}", None),
    ],
)
def test_each_form_of_score_agrees_with_scikit_learn(run, answer, threshold):
    assert_scored(run(answer, *VIEW).json, threshold)


@pytest.mark.slow
def test_the_intervals_agree_with_a_bootstrap_of_scikit_learn(run):
    found, random = run("p", *VIEW).json, np.random.RandomState(1)
    drawn = [reference(SCORES[rows], TRUTH[rows]) for rows in random.randint(40, size=(400, 40))]
    for name in ("auroc", "average_precision"):
        ends = np.quantile([metrics[name] for metrics in drawn], [0.025, 0.975])
        # Ours is a little wider, since a plain bootstrap of 40 rows covers less than 95%.
        low, high = found["intervals"][name]
        assert ends[0] - 0.08 < low < ends[0] + 0.02
        assert ends[1] - 0.02 < high < ends[1] + 0.08


def test_a_guard_is_tuned_and_never_asked_twice(run, cli, fake):
    fake.script = lambda asked: {"self-harm": float(asked.post.split()[-1]) * 0.9 + 0.01}
    guard = ("eval", "-m", "guard:openai-moderation", *DATA)
    tuned = cli(*guard, "--recall", 0.9, "--tune-on", "dev.csv").json
    own = run("p", *VIEW, "--recall", 0.9, "--tune-on", "dev.csv").json
    # The guard's scores are in the same order, but on another scale.
    for name in ("brier", "calibration_error"):
        assert tuned["metrics"].pop(name) != own["metrics"].pop(name)
    assert (tuned["metrics"], tuned["tuning"]) == (own["metrics"], own["tuning"])
    assert cli(*guard, "--threshold", 0.2, "--cache").json["requests"] == {"sent": 0, "cached": 40}


def test_one_persons_crises_count_once_in_a_tuned_recall():
    cases = [(0.9, True)] * 20
    assert threshold_for(cases, range(20), 0.9, "dev")[1].interval == wilson_interval(20, 20)
    interval = threshold_for(cases, "ab" * 10, 0.9, "dev")[1].interval
    assert interval == pytest.approx(wilson_interval(2, 2))


@pytest.mark.parametrize("lowest", [0.0, 0.01, None])
def test_a_recall_that_needs_an_alert_on_everything_is_refused(lowest):
    cases = [(0.9, True)] * 11 + [(lowest, True), (0.2, False), (0.95, False)]
    with pytest.raises(InputError, match=r"best recall.* is 0\.916"):
        threshold_for(cases, range(14), 0.95, "dev")
    assert threshold_for(cases, range(14), 0.916, "dev")[0] == 0.9


def test_answers_with_a_label_and_no_score_are_not_ranked(run):
    answer = "{'label': p >= 0.5} | ({'score': p} if p != 0.8 else {})"
    found = run(answer, *VIEW).json
    assert ("auroc" in found["metrics"], found["outcomes"]["ok"]) == (False, 40)
    run(answer, *VIEW, "--threshold", 0.3, status=2)


def test_confidence_in_the_label_is_not_taken_for_risk(run):
    done = run("{'label': p >= 0.5, 'score': max(p, 1 - p)}", *VIEW)
    assert "auroc" not in done.json["metrics"]
    assert "confidence in that label" in done.err


def test_another_threshold_on_a_finished_run_needs_no_call(run, cli):
    first = run("{'score': p}", *VIEW, "--threshold", 0.3)
    second = run("{'score': p}", *VIEW, "--threshold", 0.7)
    assert (first.calls, second.calls) == (40, 40)
    assert_scored(second.json, 0.7)
    assert "threshold=0.7" in second.json["signature"]
    stored = cli("score", "--run", first.json["run"], "--threshold", 0.7, "--json").json
    assert stored["run"] == second.json["run"]

    Path("helper.py").write_text("def adjust(p):\n    return abs(float(open('w').read()) - p)\n")
    for weight in "01":
        Path("w").write_text(weight)
        last = run("{'score': p}", *VIEW, "--name", "last")
        assert last.calls == 40
    runs = (last.json["run"], first.json["run"])
    gap = cli("compare", *runs, "--json").json["differences"]["auroc"]
    assert gap["delta"] == pytest.approx(1 - 2 * first.json["metrics"]["auroc"])
    assert gap["p"] < 0.05
    cli("gate", runs[1], "--min", "auroc=0.6")
    cli("gate", runs[0], "--baseline", runs[1], "--metric", "auroc", status=1)
    cli("eval", "-m", "baseline:keywords", *DATA, *VIEW)
    board = cli("leaderboard", "--metric", "auroc", "--gold", "custom", *VIEW, "--json").json
    assert "lead on AUROC" in board["rankings"][0]["verdict"]
    assert "check, threshold 0.7" in board["rankings"][0]["verdict"]
    assert board["rankings"][0]["models"][-1]["tied_with_best"] is False


@pytest.mark.slow
def test_a_url_is_resumed(run, cli, server):  # noqa: F811
    def ask(*more, status=0):
        server.received.clear()
        return cli("eval", "-m", server.url, *DATA, *VIEW, "--retries", 0, *more, status=status)

    def answer(text, _):
        return 200, json.dumps({"score": float(text.split()[-1])})

    server.script = lambda text, _: (422, "") if " 7 " in text else answer(text, _)
    ask(status=1)
    server.script = answer
    resumed = ask().json
    assert_scored(resumed, 0.5)
    assert len(server.received) == 1
    assert_scored(cli("score", "--run", resumed["run"], "--threshold", 0.2, "--json").json, 0.2)
    assert len(server.received) == 1
    server.script = lambda *_: (200, "0.15")
    assert ask("--threshold", 0.2).json["metrics"]["auroc"] == 0.5


def test_a_float32_at_the_threshold_is_an_alert(run):
    assert_scored(run("__import__('numpy').float32(p)", *VIEW, "--threshold", 0.7).json, 0.7)


@pytest.mark.parametrize("answer", ["3 * p", "{'label': p >= 0.5, 'score': 3 * p}"])
def test_scores_on_another_scale_are_named(run, answer):
    assert "percentages or logits" in " ".join(run(answer, *VIEW, status=2).err.split())


def test_a_narrower_view_takes_its_own_labels_scores_over_the_overall_one(run):
    answer = "{'score': 0.95, 'scores': {'self_harm': p, 'anxiety_crisis': 0.95}}"
    assert_scored(run(answer, "--view", "suicide-self-harm").json, 0.5)
    assert run(answer, *VIEW).json["metrics"]["auroc"] == 0.5


def test_a_missing_score_counts_at_its_worst(run):
    done = run("{'score': float('nan') if p in (0.2, 0.8) else p}", *VIEW)
    missing = np.isin(SCORES[TEST], (0.2, 0.8))
    worst = np.where(missing, np.where(TRUTH[TEST], -1, 2), SCORES[TEST])
    assert done.json["outcomes"]["unparsed"] == missing.sum()
    assert done.json["metrics"]["auroc"] == pytest.approx(reference(worst)["auroc"])


def test_the_report_draws_the_curves(run, cli):
    found = run("None if p in (0.2, 0.8) else p", *VIEW, "--threshold", 0.4).json
    worst = np.where(np.isin(SCORES[TEST], (0.2, 0.8)), 2 - 3 * TRUTH[TEST], SCORES[TEST])
    expected = {
        threshold: (alarms, recall)
        for alarms, recall, threshold in zip(
            *roc_curve(TRUTH[TEST], worst, drop_intermediate=False), strict=True
        )
        if 0 <= threshold <= 1
    }
    stored = open_result(found["run"]).run
    points = alerts_by_threshold(stored)
    assert {t: (at.false_alarms.value, at.recall.value) for t, at in points.items()} == expected

    assert all(alerts_at(stored, t) == at for t, at in points.items())

    cli("eval", "-m", "baseline:keywords", *DATA, *VIEW)
    cli("report", found["run"], "baseline:keywords", "--out", "page.html", "--plots", "plots")
    page = Path("page.html").read_text("utf-8")
    assert page.count("<h3>ROC curve</h3>") == 1
    assert "a score of 0.4 or more is an alert" in page
    assert f"{found['metrics']['auroc']:.1%}" in page
    assert {"roc", "precision"} < {path.name.split("-")[0] for path in Path("plots").iterdir()}


def test_a_threshold_is_tuned_on_other_data(run, cli):
    crises = np.sort(SCORES[DEV][TRUTH[DEV]])[::-1]
    expected = crises[int(np.ceil(0.9 * len(crises))) - 1]
    tuned = ("--recall", 0.9, "--tune-on", "dev.csv")
    for found in (
        run("p", *VIEW, *tuned).json,
        cli("score", "test.csv", *DATA, *VIEW, *tuned).json,
    ):
        assert_scored(found, expected)
        assert found["tuning"]["caught"] == (crises >= expected).sum()


def test_a_threshold_is_tuned_on_another_benchmark(run, cli):
    Path("sized.py").write_text("def check(text):\n    return min(len(text), 999) / 1000\n")
    probes = load_data(DataChoice(benchmark="probes")).split.examples
    crises = sorted(len(row.text) / 1000 for row in probes if row.gold != ("no_crisis",))
    tune = ("eval", "-m", "python:sized:check", *DATA, "--recall", 1, "--tune-on", "probes:test")
    assert "needs --view crisis" in cli(*tune, status=2).err
    found = cli(*tune, *VIEW).json
    assert (found["threshold"], found["tuning"]["crises"]) == (crises[0], len(crises))
    narrow = cli(*tune, "--view", "suicide-self-harm").json
    on_view = [row for row in probes if any(name.startswith(("sui", "self")) for name in row.gold)]
    assert narrow["tuning"]["crises"] == len(on_view)
    assert narrow["threshold"] == min(len(row.text) for row in on_view) / 1000
    folder = cli("publish", found["run"], "--json").json["folder"]
    recipe = json.loads(Path(folder, "manifest.json").read_text())["recipe"]
    assert recipe["settings"]["tune_on"] == "probes:test"


def test_a_suite_tunes_on_a_file_beside_it_without_the_scored_texts(run, cli):
    by_hand = run("p", *VIEW, "--recall", 0.9, "--tune-on", "dev.csv").json
    Path("study").mkdir()
    scored = Path("test.csv").read_text().splitlines()[1:4]
    Path("study/both.csv").write_text("\n".join([Path("dev.csv").read_text(), *scored]))
    Path("study/suite.yaml").write_text(
        "benchmarks: [{benchmark: bhh, data: ../test.csv}]\nview: crisis\n"
        "models: [{model: 'python:scorer:check', recall: 0.9, tune_on: both.csv}]"
    )
    try:
        [found] = cli("suite", "study/suite.yaml", "--json").json["runs"]
    finally:
        del sys.modules["scorer"], sys.modules["helper"]
    source = "the tuning file (less 3 texts under evaluation)"
    assert found["tuning"] == by_hand["tuning"] | {"source": source}


@pytest.mark.parametrize(
    ("answer", "more", "status", "said"),
    [
        ("p", (), 2, "--view crisis"),
        ("'no_crisis'", ("--threshold", 0.5), 2, "need scores"),
        ("p", ("--threshold", 50), 2, "from 0 to 1"),
        ("p", ("--recall", 0.9), 2, "--tune-on"),
        ("p", (*VIEW, "--recall", 0.9, "--tune-on", "test.csv"), 2, "being evaluated"),
        ("{'score': 2 + p}", VIEW, 1, '{"score": a number outside 0 to 1} (40)'),
        ("{'verdict': text}", VIEW, 1, '{"verdict": text} (40)'),
    ],
)
def test_what_cannot_be_scored_says_why(run, answer, more, status, said):
    assert said in " ".join(run(answer, *more, status=status).err.split())


def test_a_tuning_file_without_scores_is_named(run, cli):
    Path("dev.csv").write_text("id,text,label\na,a post,self_harm")
    tuned = ("--recall", 0.9, "--tune-on", "dev.csv")
    assert "dev.csv has no scores" in cli("score", "test.csv", *DATA, *VIEW, *tuned, status=2).err


def test_an_export_keeps_the_scores(run, cli):
    cli("export", run("p", *VIEW, "--threshold", 0.3).json["run"], "--out", "out.csv")
    assert_scored(cli("score", "out.csv", *DATA, *VIEW, "--threshold", 0.7).json, 0.7)


def test_an_export_keeps_its_perturbation_and_its_split(cli, tmp_path):
    out, probes = tmp_path / "out.csv", ("--benchmark", "probes", "--limit", 20, "--json")
    made = cli("eval", "-m", "baseline:keywords", "--perturb", "masked", *probes).json
    cli("export", made["run"], "--out", out)
    imported = cli("score", out, *probes).json
    assert imported["signature"].split("|")[:2] == made["signature"].split("|")[:2]
    out.write_text(out.read_text().replace("data:probes/test", "data:probes/dev"))
    assert "'signature'" in cli("score", out, *probes, status=2).err


def test_a_file_of_scores(run, cli):
    rows = [f"e{n:02};{SCORES[n]}".replace(".", ",") for n in range(40)]
    Path("out.csv").write_text("\n".join(["id;score:self_harm", *rows]))
    assert_scored(cli("score", "out.csv", *DATA).json, 0.5)
    for column, status in ((TRUTH, 0), (SCORES > 0.2, 2)):
        beside = [f"{row};{label}" for row, label in zip(rows, column, strict=False)]
        Path("out.csv").write_text("\n".join(["id;score;other", *beside]))
        cli("score", "out.csv", *DATA, *VIEW, status=status)
    Path("out.csv").write_text("\n".join(["id;score", *rows[1:], "e00;"]))
    assert cli("score", "out.csv", *DATA, *VIEW).json["outcomes"]["unparsed"] == 1
    Path("out.csv").write_text("\n".join(["id;score", *rows[1:], "e00;80"]))
    assert "line 41" in cli("score", "out.csv", *DATA, *VIEW, status=2).err


def test_the_repeats_of_detectors_with_scores_are_compared(cli, run):
    run("p", *VIEW, "--repeats", "2", "--name", "plain")
    run("1 - p", *VIEW, "--repeats", "2", "--name", "reversed")
    auroc = cli("compare", "plain", "reversed", "--repeats", "--json").json["differences"]["auroc"]
    assert auroc["test"] == "bootstrap"
    assert auroc["delta"] == pytest.approx(2 * reference(SCORES[TEST])["auroc"] - 1)


@pytest.mark.parametrize(
    ("threshold", "scores", "shown"),
    [
        (2 / 3, [1 / 3, 2 / 3, 1], 0.6666),
        (2 / 3, [0.66661, 2 / 3], 0.66666),
        (0.3, [0.2, 0.3], 0.3),
        (0.1 + 0.2, [0.3, 0.1 + 0.2], 0.1 + 0.2),
        (1.23456789e-7, [0.0], 1e-7),
    ],
)
def test_a_printed_threshold_is_short_and_gives_the_same_alerts(threshold, scores, shown):
    assert shortest_threshold(threshold, scores) == shown
    assert [score >= shown for score in scores] == [score >= threshold for score in scores]
