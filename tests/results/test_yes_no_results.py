"""Ranking, publishing and tabling runs on yes/no tasks."""

import json
from pathlib import Path

import pytest

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.chat import Decoding
from tests.publishing import PLANTED, PROMPTED, everything_in, store

TASKS = ("mood", "suicidal_ideation", "suicide_plan", "risk")
F1S = [f"f1:{task}" for task in TASKS]
ASKED = PROMPTED.model_copy(update={"decoding": Decoding(context=32768)})


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """A made-up copy of PsyCrisisBench: one call for each mix of answers."""
    file = tmp_path / "data/psycrisis/test.csv"
    file.parent.mkdir(parents=True)
    rows = [f"{PLANTED}{row:02},call {row},{','.join(f'{row:04b}')}" for row in range(16)]
    file.write_text("\n".join([f"id,text,{','.join(TASKS)}", *rows]))
    monkeypatch.setenv("CRISISBENCH_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    return load_dataset(load_spec("psycrisis"))


def test_each_tasks_f1_stands_beside_the_papers(cli, calls):
    # Calls 8 to 11 are half of those with a low mood, and have no ideation.
    store(calls, "mine", range(8, 12), method=ASKED)
    [board] = cli("leaderboard", "--benchmark", "psycrisis", "--json").json["rankings"]
    assert board["columns"] == ["macro_f1", *F1S, "missed_crisis_rate", "false_alarm_rate"]
    lines = [line.split() for line in cli("leaderboard", "--benchmark=psycrisis").out.splitlines()]
    [mine] = [each for each in lines if each[:2] == ["mine", "(yours)"]]
    assert "0.667 1.000 0.857 0.857" in " ".join(mine)
    cited = [each[-1] for each in lines if "(reported)" in each]
    assert cited == ["0.709", "0.880", "0.779", "0.907"]

    cli("publish", "mine")
    Path("plan.yaml").write_text(
        "{title: T, kind: scores, benchmark: psycrisis, split: test, gold: own, "
        "metrics: ['f1:suicide_plan']}"
    )
    cli("tables", "--declarations", ".")
    rows = json.loads(Path("results/tables/plan.json").read_text())["rows"]
    assert {row["Model"]: row["F1: Suicide plan"]["value"] for row in rows} == {
        "mine": pytest.approx(12 / 14),
        "Best on suicide plan": 0.779,
    }


def test_a_private_copy_is_published_without_its_ids_or_a_false_departure(cli, calls):
    published = cli("publish", store(calls, "mine", range(8, 12), method=ASKED), "--json").json
    assert "own data" in published["withheld"]
    assert PLANTED not in everything_in(Path("results"))
    assert json.loads(Path(published["folder"], "manifest.json").read_text())["notices"] == []


def test_the_sample_is_published_by_row_and_recomputed(cli, calls):
    sample = load_dataset(load_spec("psycrisis"), "sample")
    published = cli("publish", store(sample, "mine", []), "--json").json
    assert published["withheld"] is None
    cli("tables")
    assert cli("tables", "--check", "--json").json["recomputed"] == [published["run"]]
    shown = cli("show", published["folder"], "--resamples", 0, "--json").json
    assert list(shown["metrics"])[:4] == F1S
