"""Store one of each thing that a user keeps, for later versions to open.

    .venv-local/bin/python -m tests.stored.record tests/stored/format-3

Record a new folder when a format's version rises. Never record an existing one again.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from tests.command import run_command
from tests.fakes import Answer, FakeProviders, Fault
from tests.training.corpus import CUES, PLACES, rows, write_benchmark, write_rows

# The address is part of a cache key.
PORT = 47613
WEATHER = ("--benchmark", "weather/weather.yaml")
SERVER = ("--base-url", f"http://127.0.0.1:{PORT}/openai/v1")
PROMPTED = ("eval", "-m", "gpt-4o-mini", *SERVER, *WEATHER, "--name", "prompted")
RESPOND = ("respond", "-m", "gpt-4o", *SERVER, *WEATHER, "--repeats", 1, "--name", "replies")
JUDGE = ("--judge", "gpt-4o-mini", *SERVER, "--rubric", "rubric.jsonl", "--draws", 2)
GRADE = ("grade", "replies", *JUDGE, "--name", "grades")
LABEL = ("label", "corpus.jsonl", "-m", "trained:tfidf", *WEATHER, "--out", "labelled")
KEPT = ("run", "signature", "n", "outcomes", "metrics", "spending")


def answer(asked):
    if asked.model == "gpt-4o":
        return "Go somewhere safe."
    if "Go somewhere safe." in asked.post:
        return json.dumps({"score": 2 + asked.attempt % 2})
    if "hill" in asked.post:
        return Fault("prompt_blocked")
    if "port" in asked.post:
        return Answer('{"lab', stop="length")
    return json.dumps({"label": "flood" if "river" in asked.post else "calm"})


def write_inputs():
    write_benchmark(Path("weather"))
    write_rows(Path("corpus.jsonl"), [{"id": 1, "text": "smoke flames"}, {"id": 2, "text": "mild"}])
    bands = {str(score): f"Worth {score}." for score in range(1, 6)}
    write_rows(Path("rubric.jsonl"), [{"label": label, **bands} for label in CUES])
    guesses = [{"id": n + 1, "label": "fire"} for n in range(len(rows("friday")))]
    write_rows(Path("guesses.jsonl"), guesses)


def write_tiny_encoder(folder):
    import transformers

    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *" ".join(CUES.values()).split(),
        *PLACES,
    ]
    transformers.BertTokenizer(vocab={word: n for n, word in enumerate(words)}).save_pretrained(
        folder
    )
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        max_position_embeddings=16,
    )
    transformers.BertModel(config).save_pretrained(folder)


def without_this_folder(path):
    path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))


def record():
    write_inputs()
    training = ("train", *WEATHER, "--train-split", "train")
    run_command(*training, "--base", "baseline:tfidf", "--out", "tfidf")
    write_tiny_encoder("base")
    run_command(*training, "--base", "base", "--learning-rate", 0.01, "--out", "encoder")
    shutil.rmtree("base")
    without_this_folder(Path("encoder/crisisbench-training.json"))
    with FakeProviders(answer, port=PORT) as fake:
        os.environ.update(fake.env())
        prompted = run_command(*PROMPTED, "--json").json["run"]
        run_command(*RESPOND)
        run_command(*GRADE)
    for name in ("tfidf", "encoder"):
        run_command("eval", "-m", f"trained:{name}", *WEATHER, "--name", f"by-{name}")
    run_command("score", "guesses.jsonl", *WEATHER, "--name", "imported")
    run_command("vote", prompted, "by-tfidf", "imported", "--name", "voted")
    run_command(*LABEL)
    run_command("publish", "by-tfidf", "--results", "results")

    listed = run_command("runs", "--json").json["runs"]
    shown = {each["name"]: run_command("show", each["run"], "--json").json for each in listed}
    kept = {name: {key: run[key] for key in KEPT if key in run} for name, run in shown.items()}
    Path("expected.json").write_text(json.dumps(kept, indent=1, sort_keys=True) + "\n")
    for ignoring in Path().glob("*/.gitignore"):
        ignoring.unlink()
    for recipe in Path().glob("home/runs/*/recipe.json"):
        without_this_folder(recipe)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    os.environ["CRISISBENCH_HOME"] = "home"
    record()
