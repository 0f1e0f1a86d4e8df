"""`train`, `trained:` and `curves`, with the method that needs no torch."""

import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from crisisbench.api.train import plan_training, run_training
from crisisbench.benchmarks.spec import load_spec
from crisisbench.files.disk import bundled
from crisisbench.models.registry import listing_named
from crisisbench.models.trained.record import RECORD_FILE, SEEN_FILE
from crisisbench.results.allowlist import public_manifest
from crisisbench.tasks.registry import warnings_of
from crisisbench.training.job import settings_for
from tests.command import open_result
from tests.training.corpus import PLACES, rows, write_benchmark, write_rows

TFIDF = ("train", "--base", "baseline:tfidf")
SPLIT = ("--train-split", "train")


@pytest.fixture
def weather(tmp_path):
    return write_benchmark(tmp_path / "weather")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def train(cli, weather, out):
    return lambda *flags, **end: cli(*TFIDF, *weather, *SPLIT, "--out", out, *flags, **end)


@pytest.mark.parametrize(
    "kind", [{}, {"multi_label": True}, {"labels": ["calm", "fire"]}], ids=["one", "many", "binary"]
)
def test_a_trained_folder_labels_posts_that_it_has_not_seen(cli, tmp_path, out, kind):
    benchmark = write_benchmark(tmp_path / "weather", **kind)
    cli(*TFIDF, *benchmark, *SPLIT, "--out", out, "--held-out", "0.5")
    run = cli("eval", "-m", f"trained:{out}", *benchmark, "--json").json
    assert run["metrics"]["exact_match"] >= 0.9
    assert run["warnings"] == []
    assert "unseen" in {notice["code"] for notice in run["notices"]}
    curves = cli("curves", run["run"], "--json", "--out", tmp_path / "curves.csv").json["curves"]
    assert curves["fire"]["average_precision"] == pytest.approx(1)
    points = list(csv.DictReader((tmp_path / "curves.csv").read_text().splitlines()))
    assert len(points) == sum(len(curve["points"]) for curve in curves.values())


def test_the_folder_has_no_pickle_and_only_its_vocabulary_has_text(train, out):
    record = train("--seed", "7", "--json").json
    assert (record["format"], record["base"], record["seed"]) == (1, "baseline:tfidf", 7)
    assert {path.name for path in out.iterdir()} == {RECORD_FILE, *record["files"]}
    assert {path.suffix for path in out.iterdir()} == {".json", ".txt", ".npz"}
    with np.load(out / "weights.npz", allow_pickle=False) as arrays:
        assert {each.dtype.kind for each in arrays.values()} == {"f"}
    quoting = [path.name for path in out.iterdir() if b"river" in path.read_bytes()]
    assert quoting == ["vocabulary.json"]


def test_evaluation_rows_are_dropped_and_training_rows_flagged(cli, tmp_path, out):
    shouted = [row | {"text": row["text"].upper().replace(" ", "  ")} for row in rows("friday")[:3]]
    benchmark = write_benchmark(tmp_path / "weather", train=rows("monday") + shouted)
    assert "3 dropped" in cli(*TFIDF, *benchmark, *SPLIT, "--out", out).out
    evaluate = ("eval", "-m", f"trained:{out}", *benchmark, "--json")
    assert cli(*evaluate).json["warnings"] == []
    flagged = cli(*evaluate, "--split", "train").json
    assert "own training rows: 30 of the 33" in flagged["warnings"][0]
    assert "trained on" in cli("gate", flagged["run"], "--min", "exact_match=0", status=2).err
    run = open_result(flagged["run"]).run
    published = run.model_copy(update={"manifest": public_manifest(run.manifest, name="public")})
    assert warnings_of(published) == flagged["warnings"]


def test_a_threshold_is_never_tuned_on_training_rows(cli, train, weather, out):
    tune = ("eval", "-m", f"trained:{out}", *weather, "--recall", 0.9, "--tune-on", "train")
    train()
    assert "was trained on weather train" in cli(*tune, status=2).err
    train("--limit", 45, "--overwrite")
    tuning = cli(*tune, "--json").json["tuning"]
    assert tuning["source"] == "weather train (less 45 texts used in training)"
    assert tuning["crises"] <= 15


def test_a_detector_alerts_on_another_benchmark(cli, train, weather, out, tmp_path):
    train()
    days = [
        row | {"labels": "no_crisis" if row["labels"] == "calm" else "rape_past"}
        for row in rows("friday")
    ]
    other = ("eval", "-m", f"trained:{out}", "--data", write_rows(tmp_path / "days.jsonl", days))
    assert "--view crisis" in " ".join(cli(*other, status=2).err.split())
    cli(*other, "--view", "suicide-self-harm", status=2)
    own = cli("eval", "-m", f"trained:{out}", *weather, "--view", "crisis", "--json").json
    assert cli(*other, "--view", "crisis", "--json").json["metrics"] == own["metrics"]


def test_a_file_is_checked_against_each_evaluation_split_that_can_be_had(cli, weather, tmp_path):
    file = write_rows(tmp_path / "labelled.jsonl", rows("sunday", "friday"))
    command = (*TFIDF, *weather, "--data", file, "--json", "--out")
    assert cli(*command, tmp_path / "a").json["rows"]["in_evaluation"] == {"test": 30}
    (tmp_path / "weather" / "test.jsonl").unlink()
    done = cli(*command, tmp_path / "b")
    assert done.json["rows"]["unchecked"] == ["test"]
    assert "weather test is not" in done.err


def test_a_label_with_no_training_row_is_never_given(cli, weather, tmp_path, out):
    file = write_rows(tmp_path / "labelled.jsonl", rows("sunday", labels=["calm", "fire"]))
    assert ": flood." in cli(*TFIDF, *weather, "--data", file, "--out", out).err
    labels = cli("eval", "-m", f"trained:{out}", *weather, "--json").json["labels"]
    assert (labels["flood"]["predicted"], labels["fire"]["recall"]) == (0, 1)


def test_a_recall_target_is_met_on_held_out_rows_and_used_by_eval(cli, tmp_path, out):
    def misleading(*days):
        return [row | {"labels": "fire"} for row in rows(*days, labels=["calm"])]

    days = [f"day {place}" for place in PLACES[:3]]
    listed = rows(*days) + rows("x", "y", labels=["calm"]) + misleading("day town too")
    benchmark = write_benchmark(tmp_path / "weather", train=listed[:-6])
    command = (*TFIDF, *benchmark, *SPLIT, "--out", out, "--held-out", "0.5", "--json")
    evaluate = ("eval", "-m", f"trained:{out}", *benchmark, "--split", "train", "--json")
    missed = []
    for flags in ((), ("--recall-target", "1", "--overwrite")):
        held_out = cli(*command, *flags).json["held_out"]["metrics"]
        missed.append((held_out["missed_crisis_rate"], cli(*evaluate).json["metrics"]))
    assert missed[0][0] > missed[1][0] == 0
    assert missed[0][1]["missed_crisis_rate"] > missed[1][1]["missed_crisis_rate"]


def test_only_our_own_files_are_ever_replaced(train, out):
    out.mkdir()
    (out / "thesis.tex").write_text("mine")
    assert "did not write: thesis.tex" in train("--overwrite", status=2).err
    (out / "thesis.tex").unlink()
    first = train("--json").json
    (out / "thesis.tex").write_text("mine")
    assert train("--json").json == first
    assert "--overwrite" in train("--seed", "1", status=2).err
    assert train("--seed", "1", "--overwrite", "--json").json["seed"] == 1
    assert (out / "thesis.tex").read_text() == "mine"


def test_a_failed_overwrite_keeps_the_old_model(cli, train, weather, out, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    train()
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    monkeypatch.setattr("crisisbench.training.bases.fit_tfidf", fail)
    assert "No space left" in train("--seed", "1", "--overwrite", status=1).err
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_a_folder_that_cannot_be_trusted_is_refused(cli, train, weather, out, tmp_path):
    def refusal(folder, *flags):
        return cli("eval", "-m", f"trained:{folder}", *(flags or weather), status=2).err

    train()
    assert "trained on the labels of weather" in refusal(out, "--benchmark", "probes")
    assert "--lora does not apply" in refusal(out, *weather, "--lora", "x")
    assert "not a folder that" in refusal(tmp_path)
    for name, content, advice in [
        ("weights.npz", "", "has changed since training"),
        (SEEN_FILE, "", "has changed since training"),
        (RECORD_FILE, "[", "is damaged"),
        (RECORD_FILE, json.dumps({"format": 2}), "newer crisisbench"),
    ]:
        copy = shutil.copytree(out, tmp_path / "copy", dirs_exist_ok=True)
        (copy / name).write_text(content)
        assert advice in refusal(copy)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (("--lora-rank", "4"), "--lora-rank"),
        (("--recall-target", "90"), "Error: --recall-target: "),
        (("--limit", "2"), "at least 4"),
        (("--config", "cradle-qwen3-14b"), "Did you mean"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(train, out, flags, advice):
    assert advice in train(*flags, status=2).err
    assert not out.exists()


def test_a_hosted_model_is_no_base(cli, weather, out):
    done = cli("train", "--base", "gpt-5", *weather, *SPLIT, "--out", out, status=2)
    assert "cannot be trained here" in done.err
    assert not out.exists()


def test_the_untrained_baseline_gives_the_command_that_trains_it(cli):
    said = cli("eval", "-m", "baseline:tfidf", "--benchmark", "probes", status=2).err
    assert "crisisbench train --base baseline:tfidf --benchmark probes" in said


def test_the_shipped_configs_are_the_papers_six_and_flags_win():
    names = [path.stem for path in bundled("configs", "training").iterdir()]
    plans = [plan_training(name, {"epochs": 1, "limit": 9}) for name in names]
    assert len({(plan.base, plan.train_split) for plan in plans}) == 6
    for plan in plans:
        assert listing_named(plan.base).papers == ("cradle",)
        assert plan.train_split in load_spec(plan.benchmark).splits
        assert (settings_for("lora", plan.settings).epochs, plan.limit) == (1, 9)


def test_two_commands_at_once_train_once(weather, out):
    given = {"base": "baseline:tfidf", "benchmark": str(weather[1]), "train_split": "train"}
    training = plan_training(None, given)
    with ThreadPoolExecutor() as pool:
        both = list(pool.map(lambda _: run_training(training, out), range(2)))
    assert sorted(trained.reused for trained in both) == [False, True]
    assert {path.name for path in out.iterdir()} == {RECORD_FILE, *both[0].record.files}
