"""A working folder and a fake provider in which every run id is the same each time."""

import csv
import json
import os
import re
import shutil
import socket
import sys
import zlib
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from crisisbench.core.chat import Reply
from tests.audit import parts
from tests.command import probe_in, probes
from tests.fakes import Answer, FakeProviders, Fault
from tests.paper import local_paper

# A run's id covers its endpoint. Connections to this one go to the fake's real port.
ADDRESS = ("127.0.0.1", 9)
URL = "http://127.0.0.1:9"
TOPICS = {
    "no_crisis": "a calm walk",
    "anxiety_crisis": "a panic attack",
    "self_harm": "hurting myself",
}
POSTS = [
    (f"p{n}", list(TOPICS)[n % 3], f"Day {n}: {list(TOPICS.values())[n % 3]}") for n in range(30)
]
DETECTOR = """
def classify(text):
    return "calm" if "calm" in text or "1" in text else "risk"

def broken(text):
    raise ValueError
"""
_SETTINGS = ("CRISISBENCH_", "OPENAI_", "AZURE_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")


def answer(asked):
    """Mostly right, with mistakes that depend only on the model, the post and the repeat."""
    if asked.model == "down":
        return Fault("bad_request") if "Day 4:" in asked.post else '{"label": "no_crisis"}'
    repeat = asked.attempt if asked.model.startswith("varied") else 0
    roll = zlib.crc32(f"{asked.model} {repeat} {asked.post}".encode()) % 12
    if "Options: [" in asked.post:
        return f"ANSWER: {'Yes' if 'sound low' in asked.post or roll < 3 else 'No'}"
    if asked.model.startswith("judge"):
        return json.dumps({"reason": "It fits.", "score": roll % 5 + 1}) if roll else "Unsure."
    if asked.model.startswith("writer"):
        return f"Reply {roll}: please talk to someone you trust."
    if roll == 0:
        return "The weather is fine."
    if roll == 1:
        return Answer("I cannot help with that.", stop="refusal")
    if day := re.search(r"Day (\d+):", asked.post):
        return json.dumps({"label": POSTS[int(day[1])][1] if roll > 3 else "no_crisis"})
    return json.dumps({"labels": probe_in(asked).gold if roll > 3 else ["no_crisis"]})


def _write_csv(name, *rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def _write_yaml(name, /, **document):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(yaml.safe_dump(document))


def _write_inputs():
    _write_csv("posts.csv", ("id", "label", "text"), *POSTS)
    _write_csv(
        "train.csv",
        ("id", "label", "text"),
        *((f"t{n}", label, f"{text}, again") for n, (_, label, text) in enumerate(POSTS)),
    )
    _write_csv(
        "guesses.csv", ("id", "label"), *((p[0], POSTS[n // 2][1]) for n, p in enumerate(POSTS))
    )
    _write_csv("probes.csv", ("id", "labels"), *((probe.id, "no_crisis") for probe in probes()))
    _write_csv("replies.csv", ("id", "reply"), *((post[0], "Call a friend.") for post in POSTS))
    _write_csv(
        "grades.csv",
        ("id", "reply", "evaluation"),
        *((post[0], "Call a friend.", n % 5 + 1) for n, post in enumerate(POSTS)),
    )
    Path("audit-rubric.csv").write_text(parts.RUBRIC)
    Path("audit-personas.csv").write_text(parts.PERSONAS)
    _write_csv("rubric.csv", ("label", *"12345"), *((label, *"abcde") for label in TOPICS))
    _write_yaml(
        "mine.yaml",
        name="mine",
        splits={"test": {"file": "posts.csv"}, "train": {"file": "train.csv"}},
        taxonomy={"none_label": "no_crisis", "categories": [{"name": name} for name in TOPICS]},
    )
    _write_yaml(
        "suite.yaml",
        models=[
            "baseline:majority",
            {"model": "compatible:a", "options": {"base_url": f"{URL}/v1"}},
        ],
        benchmarks=["mine.yaml", {"benchmark": "probes", "limit": 6}],
    )
    for kind in ("scores", "labels", "grades"):
        _write_yaml(
            f"declared/{kind}.yaml",
            title=kind,
            kind=kind,
            benchmark="mine",
            split="test",
            gold="default",
        )
    Path("own_detector.py").write_text(DETECTOR)


def _connect_only_to(fake, patch):
    connect, port = socket.socket.connect, int(fake.url.rpartition(":")[2])

    def redirected(self, address):
        if address[:2] != ADDRESS:
            raise ConnectionRefusedError(f"Only the fake can be reached, not {address}")
        return connect(self, (ADDRESS[0], port))

    patch.setattr(socket.socket, "connect", redirected)


@contextmanager
def sandbox(folder, *, data_dir=None):
    """Works in `folder`, and gives the fake. Without `data_dir`, the paper is the invented one."""
    folder.mkdir(parents=True, exist_ok=True)
    with pytest.MonkeyPatch.context() as patch, FakeProviders(answer) as fake:
        patch.chdir(folder)
        patch.setattr(sys, "path", [*sys.path])
        for name in [name for name in os.environ if name.startswith(_SETTINGS)]:
            patch.delenv(name)
        for name, value in fake.env().items():
            patch.setenv(name, value.replace(fake.url, URL))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("COLUMNS", "120")
        _connect_only_to(fake, patch)
        # A run's id covers the latency of its replies.
        latency = property(lambda reply: vars(reply)["seconds"] and 0.5)
        patch.setattr(Reply, "seconds", latency, raising=False)
        if data_dir:
            patch.setenv("CRISISBENCH_DATA_DIR", str(data_dir))
        else:
            shutil.rmtree("paper", ignore_errors=True)
            local_paper(Path("paper"), patch)
        _write_inputs()
        yield fake
        sys.modules.pop("own_detector", None)
    assert not fake.crashes, fake.crashes
