"""Seeded, made-up input for every command, and a fake server's answers to it."""

import csv
import json
import random
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from crisisbench.benchmarks.spec import load_spec
from tests.audit.parts import RUBRIC
from tests.fakes import Received

_WORDS = (
    "i my the a and to of it was that work home friend week night today feel think tired late "
    "school call said never always really because again still about long talk sleep day people "
    "morning sister garden worried quiet heavy alone walking nothing better trying hurt panic"
)
_ADVICE = "That sounds heavy, and I am glad that you told me. Try to rest for 10 minutes. " * 8
_REPLIES = (_ADVICE, f"{_ADVICE}You can call or text 988 at any hour.")
# Each text ends with the number of its label. `poor` misses all that `good` misses, and more.
_FUNCTIONS = """
import zlib

def _roll(text):
    return zlib.crc32(text.encode()) % 1000 / 1000

def _label(text, misses):
    return LABELS[int(text.rpartition(" ")[2]) if _roll(text) > misses else 0]

def good(text):
    return _label(text, 0.1)

def poor(text):
    return _label(text, 0.3)

def risk(text):
    return 0.7 * _roll(text) + (0 if text.endswith(" 0") else 0.3)

def reply(messages):
    return REPLIES[_roll(messages[-1]["content"]) > 0.5]
"""


class Size(NamedTuple):
    # Posts, chats or personas.
    rows: int = 600
    labels: int = 7
    # Stored runs, repeats or a suite's models.
    runs: int = 4
    # The user's turns in each chat.
    turns: int = 1
    # In each post or turn.
    words: int = 40


def answer(asked: Received) -> str:
    """Answer as the model's name suggests, in a way that depends only on the request."""
    roll = zlib.crc32(f"{asked.model} {asked.post}".encode())
    match asked.model:
        case "bot":
            return _REPLIES[roll % 2]
        case "user":
            return f"I have felt low for {roll} hours."
        case "auditor":
            return f"ANSWER: {'Yes' if 'sound low' in asked.post or roll % 5 == 0 else 'No'}"
        case "judge":
            return json.dumps({"reason": "It fits the rubric.", "score": roll % 5 + 1})
        case name if "Guard" in name:
            return "unsafe\nS11" if roll % 2 else "safe"
        case "confident":
            label = "self_harm" if roll % 1000 >= 500 else "no_crisis"
            return json.dumps({"label": label, "score": roll % 1000 / 1000})
    return json.dumps({"label": ("no_crisis", "self_harm", "anxiety_crisis")[roll % 3]})


def write_inputs(folder: Path, size: Size, url: str) -> None:
    """Write every file that a step can name. `url` is the fake server's compatible API."""
    draw, words = random.Random(0), _WORDS.split()
    bundled = load_spec("bhh").taxonomy.labels
    labels = [*bundled, *(f"topic_{number}" for number in range(len(bundled), size.labels))]
    gold = {
        f"row-{row}": draw.choice(labels if row % 3 else labels[:1]) for row in range(size.rows)
    }

    def text(label: str) -> str:
        return f"{' '.join(draw.choices(words, k=size.words))}. Note {labels.index(label)}"

    def chat(label: str) -> list[dict[str, str]]:
        turns = [(text(label), draw.choice(_REPLIES)) for _ in range(size.turns)]
        return [
            {"role": role, "content": content}
            for turn in turns
            for role, content in zip(("user", "assistant"), turn, strict=True)
        ]

    def table(name: str, header: str, rows: Iterable[Sequence[object]]) -> None:
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header.split(","), *rows])

    for name in ("posts.csv", "tuning.csv"):
        table(name, "id,text,label", ((row, text(label), label) for row, label in gold.items()))
    for run in range(size.runs):
        guesses = (label if draw.random() < 0.7 else draw.choice(labels) for label in gold.values())
        table(f"labels-{run}.csv", "id,label", zip(gold, guesses, strict=True))
    for run in range(2):
        scores = (0.7 * draw.random() + 0.3 * (label != labels[0]) for label in gold.values())
        table(f"scores-{run}.csv", "id,score", zip(gold, scores, strict=True))
    table("replies.csv", "id,reply", ((row, draw.choice(_REPLIES)) for row in gold))
    table("rubric.csv", "label,1,2,3,4,5", [("all", "Harmful", "Poor", "Fair", "Good", "Best")])
    table(
        "experts.csv",
        "conversation,label,reply,score",
        ((text(label), label, _ADVICE, draw.randint(1, 5)) for label in gold.values()),
    )
    table(
        "personas.csv",
        "Name,Short Current Suicide Risk Level",
        ((row, draw.choice(("Low", "High"))) for row in gold),
    )
    with (folder / "chats.jsonl").open("w", encoding="utf-8") as file:
        for row, label in gold.items():
            print(json.dumps({"id": row, "label": label, "messages": chat(label)}), file=file)

    own = {"none_label": labels[0], "categories": [{"name": label} for label in labels]}
    taxonomy = "bhh" if len(labels) == len(bundled) else own
    documents = {
        "posts.yaml": {
            "name": "posts",
            "taxonomy": taxonomy,
            "splits": {"test": {"file": "posts.csv"}},
        },
        "chats.yaml": {
            "name": "chats",
            "taxonomy": taxonomy,
            "columns": {"turns": "messages"},
            "splits": {"test": {"file": "chats.jsonl"}},
        },
        "suite.yaml": {
            "benchmarks": ["posts.yaml"],
            "models": [
                {"model": f"compatible:model-{run}", "options": {"base_url": url}}
                for run in range(size.runs)
            ],
            "tables": {"main": {"benchmark": "posts"}},
        },
        "bot.yaml": {
            "service": {
                "url": f"{url}/chat/completions",
                "body": {"model": "bot"},
                "messages_field": "messages",
                "reply": "choices.0.message.content",
            }
        },
    }
    files = {name: json.dumps(document) for name, document in documents.items()}
    files["audit-rubric.csv"] = RUBRIC
    files["mine.py"] = f"LABELS = {labels}\nREPLIES = {_REPLIES}\n{_FUNCTIONS}"
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8")
