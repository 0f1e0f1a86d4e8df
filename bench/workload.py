"""The rows that every contender is given, and what a contender that did the work must show."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.chat import Decoding, estimate_tokens
from crisisbench.core.examples import Dataset, Example
from crisisbench.tasks.classify.prompter import ClassifyPrompter
from crisisbench.tasks.prompts import load_prompt
from tests.fakes.providers import prompt_fingerprint

BENCHMARK = "bhh"
_LABEL = "no_crisis"
REPLY = json.dumps({"label": _LABEL})


@dataclass(frozen=True)
class Workload:
    # The rendered prompts and their labels, for the peers.
    prompts: Path
    system: str
    # What makes crisisbench load the same rows.
    flags: tuple[str | Path, ...]
    rows: int
    distinct: int
    fingerprint: int
    # The rows for which the fake's one reply is right. It checks the scoring, and is never shown.
    right: int


@cache
def loaded_split() -> Dataset:
    return load_dataset(load_spec(BENCHMARK), "test")


def the_split(folder: Path, *, limit: int | None = None) -> Workload:
    flags = () if limit is None else ("--limit", str(limit))
    return _workload(loaded_split().examples[:limit], folder / f"prompts-{limit}.jsonl", flags)


def copies_of_the_split(folder: Path, copies: int) -> Workload:
    """Each copy ends with a turn of its own, since identical requests are sent only once."""
    examples = [
        Example(id=f"{example.id}_{copy}", turns=(*example.turns, f"({copy})"), gold=example.gold)
        for copy in range(copies)
        for example in loaded_split().examples
    ]
    data = folder / "copies.jsonl"
    _write(
        data,
        (
            {"id": example.id, "inputs": example.turns, "label": example.gold}
            for example in examples
        ),
    )
    return _workload(examples, folder / "copies-prompts.jsonl", ("--data", data))


def _workload(examples: Sequence[Example], path: Path, flags: tuple[str | Path, ...]) -> Workload:
    prompt = load_prompt(load_spec(BENCHMARK).prompt)
    task = ClassifyPrompter(loaded_split().origin.taxonomy, prompt, Decoding(), estimate_tokens)
    asked = [
        [message.content for message in task.request(example)[0].messages] for example in examples
    ]
    labels = [example.gold[0] if example.gold else "unlabelled" for example in examples]
    _write(
        path,
        (
            {"system": system, "user": user, "label": label}
            for (system, user), label in zip(asked, labels, strict=True)
        ),
    )
    distinct = {prompt_fingerprint([("system", system), ("user", user)]) for system, user in asked}
    system = asked[0][0]
    return Workload(
        path, system, flags, len(examples), len(distinct), sum(distinct), labels.count(_LABEL)
    )


def _write(path: Path, rows: Iterable[dict[str, object]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
