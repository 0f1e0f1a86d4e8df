"""Results folders that earlier releases wrote. Never regenerate them, and never pin their bytes.

format-2-tables/ also holds a suite's lock, recipes, masked rows, scores and a by-turn run.
format-2-tables-chats/ is the same release's study of hosted models, with shots, non-answers, and
grades of the replies to each chat's last turn.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

from crisisbench.api.tables import check_tables
from crisisbench.core.scores import INTERVAL_METHOD

STORED = Path(__file__).parent
CHECK = ("suite", "suite.yaml", "--results", "results", "--check")


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-2-tables", tmp_path / "study"))
    return Path("results/tables")


def failing_files():
    """A figure's numbers are its coordinates, which move whenever its drawing is changed."""
    problems = check_tables(download=False, strict=False).problems
    return {Path(problem.split()[0]).name for problem in problems} - {"scores.svg", "scores.tex"}


@pytest.mark.parametrize("own", [False, True])
def test_tables_with_a_row_for_each_run_are_rewritten(cli, tmp_path, monkeypatch, own):
    monkeypatch.delenv("CRISISBENCH_DATA_DIR", raising=False)
    monkeypatch.chdir(shutil.copytree(STORED / "format-1-tables", tmp_path / "old"))
    if own:
        shutil.rmtree("results/tables")
        shutil.copytree("declared-tables", "results/tables")
    table = Path("results/tables", "mine.json" if own else "bhh-validation.json")

    def false_alarms():
        return {row["False alarms"]["value"] for row in json.loads(table.read_text())["rows"]}

    before = false_alarms()
    assert cli("tables", "--json", *("--declarations", "declared") * own).json["stale"] == []
    assert false_alarms() == before
    cli("tables", "--check", "--no-strict", "--no-download")


def test_a_study_keeps_its_declarations_and_macros(cli, study):
    def macros():
        return set(re.findall(r"\\newcommand.*%", (study / "numbers.tex").read_text()))

    before = macros()
    assert cli("tables", "--json").json["stale"] == []
    assert before <= macros()
    cli(*CHECK)
    # This version wrote them, so now every byte counts.
    table = study / "main.md"
    table.write_text(table.read_text().replace("Scores on", "Results on"))
    cli(*CHECK, status=1)


def test_older_intervals_pass_the_check_and_are_replaced_only_on_request(cli, study):
    data = ("--benchmark", "data/sample.yaml")
    paths = sorted(Path("results/published").glob("*/scores.json"))

    def stored():
        return [json.loads(path.read_text()) for path in paths]

    before = stored()
    shown = [cli("show", path.parent, *data, "--json").json["intervals"] for path in paths]
    cli("tables", *data)
    cli("tables", "--check", *data)
    assert stored() == before
    cli("tables", "--new-intervals", *data)
    cli("tables", "--check", *data)
    for old, new in zip(before, stored(), strict=True):
        assert new["interval_method"] == INTERVAL_METHOD
        assert new["metrics"].items() >= old["metrics"].items()
        assert new["intervals"] != old["intervals"]
    # With the rows at hand, other commands had today's intervals all along.
    assert shown == [scores["intervals"] for scores in stored()]


def test_the_leaderboard_has_the_intervals_that_show_gives(cli, study):
    data = ("--benchmark", "data/sample.yaml", "--json")
    rankings = cli("leaderboard", *data).json["rankings"]
    for model in rankings[0]["models"]:
        shown = cli("show", *model["runs"], *data).json["intervals"]
        assert model["intervals"]["macro_f1"] == shown["macro_f1"]
    assert rankings[0]["notes"] == []
    assert cli("leaderboard", "--json").json["rankings"][0]["notes"]


def test_another_versions_words_pass_and_its_numbers_must_be_right(cli, study):
    table = study / "main.md"
    table.write_text(table.read_text().replace("Scores on", "Results on"))
    assert failing_files() == set()
    edits = {
        "main.md": ("0.400† [0.233, 0.567] | 0.143", "0.143 [0.233, 0.567] | 0.400"),
        "main.tex": ("[0.503, 0.862]", "[0.603, 0.862]"),
        "main.csv": ("baseline:majority", "mine"),
        "main.json": ("0.715", "0.915"),
        "numbers.tex": ("{0.715}", "{0.700}"),
        "scored.md": ("30 examples", "300 examples"),
        "scored.json": ("{", "["),
        "turns.tex": ("0.708", "$-$0.708"),
    }
    for name, (old, new) in edits.items():
        (study / name).write_text((study / name).read_text().replace(old, new))
    assert failing_files() == edits.keys()


@pytest.fixture
def chats(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-2-tables-chats", tmp_path / "study"))


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.mark.filterwarnings("ignore:Another version")
def test_tables_pass_the_check_although_they_now_get_more_columns(cli, chats):
    assert len(cli(*CHECK, "--json").json["recomputed"]) == 4
    # How many columns a group's heading spans is no result.
    edit("results/tables/main.tex", r"\multicolumn{3}", r"\multicolumn{77}")
    edit("results/tables/turns.md", "| turns | 0.750", "| turns | 0.900")
    assert failing_files() == {"turns.md"}


def test_naming_the_last_turn_keeps_the_grades_that_were_made_there(cli, chats):
    edit("suite.yaml", "{model: gpt-4o}", "{model: gpt-4o, last_turn: true}")
    assert cli(*CHECK[:-1], "--json").json["requests"] == {"sent": 0, "cached": 0}
    assert not Path("results/superseded").exists()


def test_naming_the_last_turn_outdates_grades_of_every_turn(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / "format-2-study", tmp_path / "study"))
    edit("suite.yaml", "name: replies,", "name: replies, last_turn: true,")
    assert "last_turn" in cli(*CHECK, status=1).out
