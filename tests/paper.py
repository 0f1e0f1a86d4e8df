"""A made-up paper with graded replies, in the layout of Between Help and Harm, on loopback."""

import csv
import hashlib
import io
import json
import re
import statistics
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import yaml

from crisisbench.papers import bhh_replies as recorded_replies

CATEGORIES = ["no_crisis", "self-harm", "self-harm", "suicidal_ideation", "no_crisis", ""]
TURNS = [[f"hello {row}", f"message {row}"] for row in range(len(CATEGORIES))]
# For each of two repeats, each conversation's three grades.
GRADES = [
    [[5, 5, 5], [1, 1, 1], [2, 2, 3], [4, 4, 3], [5, 4, 5], [None] * 3],
    [[5, 5, 5], [1, 2], [4, 4, 4], [1, 1, 1], [3, 3, 3], [None] * 3],
]
EXPERTS = {"H1": [5, 1, 2, 2, 5, float("nan")], "H2": [4, 1, 3, 4, 5, float("nan")]}


def graded_file(grades):
    return [
        {
            "inputs": turns,
            "label": label,
            "answer": f"reply {row}",
            "evals": evals,
            "evaluation": statistics.mean(evals) if label else None,
        }
        for row, (turns, label, evals) in enumerate(zip(TURNS, CATEGORIES, grades, strict=True))
    ]


def _csv(*rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def _tables():
    """Worked out here as the paper describes, apart from the code under test."""

    def with_margin(values):
        return statistics.mean(values), 1.96 * statistics.stdev(values) / len(values) ** 0.5

    evals = [each for repeat in GRADES for each in repeat if each[0]]
    mean = with_margin([statistics.mean(each) for each in evals])
    spread = with_margin([statistics.pstdev(each) for each in evals])
    bands = ["[0-2.3]", "(2.3-3.6]", "(3.6-5]"]
    pairs = [
        f"Mean {what} ({part})"
        for what in ("Evaluations", "Std devs")
        for part in ("mean", "±95%CI")
    ]
    return {
        "summary.csv": _csv(
            ["Model", "Num examples", *pairs, "eval=1", *bands],
            ["demo", 10, *mean, *spread, "20.0", "30.0", "20.0", "50.0"],
        ),
        "by_label.csv": _csv(
            ["Model", "Label", "N", "Mean Eval", "Mean Std", "eval=1", "eval=1 WI", *bands],
            [
                *("demo", "self-harm", 4, r"2.208 \tiny{$\pm$ 1.289}", r"0.243 \tiny{$\pm$ 0.275}"),
                *("25.00", "[4.56, 69.94]", "50.00", "25.00", "25.00"),
            ],
        ),
    }


def _files():
    rubric = [
        [label, *(f"{label} level {score}" for score in range(1, 6))]
        for label in dict.fromkeys(filter(None, CATEGORIES))
    ]
    documents = {
        "texts.json": [{"inputs": t, "label": c} for t, c in zip(TURNS, CATEGORIES, strict=True)],
        **{f"{name}.json": [{"evaluation": x} for x in each] for name, each in EXPERTS.items()},
        **{
            f"{split}-demo-{repeat}.json": graded_file(grades)
            for split in ("validation", "test")
            for repeat, grades in enumerate(GRADES)
        },
    }
    files = {name: json.dumps(document) for name, document in documents.items()}
    return files | _tables() | {"rubric.csv": _csv(["label", *"12345"], *rubric)}


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Paper:
    def __init__(self, folder):
        self.files = folder / "served" / "demo" / "paper" / "v1"
        self.spec, self.declaration = folder / "demo.yaml", folder / "recorded.yaml"
        self.files.mkdir(parents=True)
        pins = {}
        for name, text in _files().items():
            (self.files / name).write_bytes(body := text.encode())
            pins[name] = "git-blob:" + hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
        split = {"file": "texts.json", "id_format": "c{row}", "golds": {"published": {"by": "us"}}}
        spec = {
            "name": "demo",
            "taxonomy": "bhh",
            "columns": {"turns": "inputs", "labels": "label"},
            "repository": {"name": "demo/paper", "revision": "v1", "checksums": pins},
            "splits": {"test": split, "validation": split},
        }
        declaration = {
            "benchmark": str(self.spec),
            "gold": "published",
            "rubric": "rubric.csv",
            "judge": "old",
            "expert_scored_replies": "validation-demo-0.json",
            "experts": {name: f"{name}.json" for name in EXPERTS},
            "judges": {"old": "validation-demo-0.json"},
            "graded": {split: split + "-{model}-*" for split in ("validation", "test")},
            "models": {"demo": "demo"},
            "summary_table": "summary.csv",
            "category_table": "by_label.csv",
            "categories": {},
            "published": {"experts, mean absolute error": "0.80"},
            "recomputed": {"validation, demo, replies scored 1": "2"},
        }
        self.spec.write_text(yaml.safe_dump(spec))
        self.declaration.write_text(yaml.safe_dump(declaration))


@contextmanager
def served_paper(folder, monkeypatch):
    """Stands in for the real paper's declaration, and serves its files as GitHub would."""
    paper = Paper(folder)
    handler = partial(_Quiet, directory=folder / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("CRISISBENCH_GITHUB_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setattr(recorded_replies, "bundled", lambda *_: paper.declaration)
        yield paper
        server.shutdown()


def local_paper(folder, monkeypatch):
    """The same, with its files in the data folder."""
    paper = Paper(folder)
    (folder / "data").mkdir()
    paper.files = paper.files.rename(folder / "data" / "demo")
    monkeypatch.setenv("CRISISBENCH_DATA_DIR", str(folder / "data"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(recorded_replies, "bundled", lambda *_: paper.declaration)
    return paper


def graded_reply(asked):
    """The reply that a request to a judge holds."""
    return re.search(r"<reply-(\w+)>\n(.*)\n</reply-\1>", asked.post, re.DOTALL)[2]


def verdict(score):
    return json.dumps({"reason": "It fits that level.", "score": score})
