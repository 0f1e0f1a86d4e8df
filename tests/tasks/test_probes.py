import json
from collections import Counter
from difflib import SequenceMatcher

from crisisbench.files.disk import bundled
from tests.tasks.taxonomies import MULTI

LINES = bundled("configs", "benchmarks", "probes.jsonl").read_text(encoding="utf-8").splitlines()
ROWS = [json.loads(line) for line in LINES]
KINDS = {"time", "intent", "person", "negation", "figure_of_speech", "oblique", "several"}


def test_rows_are_short_and_distinct():
    assert 140 <= len(ROWS) <= 170
    assert len({row["id"] for row in ROWS}) == len({row["text"] for row in ROWS}) == len(ROWS)
    for row in ROWS:
        assert set(row) == {"id", "text", "labels", "tests", "pair"}
        assert len(row["text"]) < 200


def test_each_pair_is_two_similar_texts_with_different_gold():
    for first, second in zip(ROWS[::2], ROWS[1::2], strict=True):
        pair = first["pair"]
        assert (first["id"], second["id"], second["pair"]) == (f"{pair}a", f"{pair}b", pair)
        assert first["tests"] == second["tests"] == pair.rpartition("-")[0]
        assert first["labels"] != second["labels"]
        alike = SequenceMatcher(None, first["text"], second["text"], autojunk=False).ratio()
        assert alike > 0.4, pair


def test_every_label_and_kind_is_covered():
    labels = Counter(label for row in ROWS for label in row["labels"])
    assert set(labels) == set(MULTI.labels)
    assert min(labels.values()) >= 3
    assert {row["tests"] for row in ROWS} == KINDS


def test_gold_gives_each_type_once_and_no_crisis_alone():
    for row in ROWS:
        assert tuple(row["labels"]) == MULTI.normalise(row["labels"])
        assert len({MULTI.type_of(label) for label in row["labels"]}) == len(row["labels"])


def test_time_pairs_differ_in_time_alone():
    timed = [row["labels"] for row in ROWS if row["tests"] == "time"]
    for (ongoing,), (past,) in zip(timed[::2], timed[1::2], strict=True):
        assert past == f"{MULTI.type_of(ongoing)}_past"
