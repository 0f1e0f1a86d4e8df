"""Stored runs with known mistakes, on a small benchmark of 40 made-up examples."""

import csv

import pytest

from crisisbench.api.score import score
from crisisbench.core.events import SILENT, listening
from crisisbench.store.prediction_files import PredictionColumns, read_prediction_file

GOLD = {f"e{number:02d}": "calm" if number >= 20 else "risk" for number in range(40)}
IDS = list(GOLD)
SPEC = """
name: tiny
taxonomy:
  none_label: calm
  multi_label: true
  categories: [{name: calm}, {name: risk}, {name: unseen}]
splits:
  test:
    file: tiny.csv
    golds:
      people: {by: people}
      model: {by: a model, column: other, models: [maker]}
"""


def write_csv(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_predictions(path, dataset):
    return read_prediction_file(path, dataset, dataset, PredictionColumns()).predictions


@pytest.fixture
def made(tmp_path):
    """`made("a", wrong=IDS[:3])` stores a run that flips those labels. It returns the Result."""
    spec = tmp_path / "tiny.yaml"
    spec.write_text(SPEC, encoding="utf-8")
    rows = [(id_, f"planted words {id_}", label, "risk") for id_, label in GOLD.items()]
    write_csv(tmp_path / "tiny.csv", ["id", "text", "labels", "other"], rows)

    def make(name, *, wrong=(), answers=None, outcomes=None, **data):
        labels = GOLD | {id_: "calm" if GOLD[id_] == "risk" else "risk" for id_ in wrong}
        labels |= (answers or {}) | dict.fromkeys(outcomes or (), "")
        rows = [(id_, label, (outcomes or {}).get(id_)) for id_, label in labels.items()]
        header = ["id", "labels", "outcome"]
        file = write_csv(tmp_path / "answers.csv", header, rows[: data.get("limit")])
        with listening(SILENT):
            return score(file, benchmark=spec, name=name, **data)

    return make
