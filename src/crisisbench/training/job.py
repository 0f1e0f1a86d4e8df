"""The settings, the rows and the result that every training method shares."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field, JsonValue

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Dataset, Example
from crisisbench.core.records import Record, digest
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.models.trained.record import HeldOutScores, RowCounts, TrainingMethod, text_hash
from crisisbench.settings.groups import flag_for


class TrainingSettings(Record):
    """The user's training settings. None leaves a setting to the method."""

    seed: int = Field(0, ge=0, lt=2**32)
    held_out: float = Field(0.1, gt=0, le=0.5)
    recall_target: float | None = Field(None, gt=0, le=1)
    epochs: float | None = Field(None, gt=0)
    # Optimiser steps, in place of `epochs`.
    steps: int | None = Field(None, ge=1)
    learning_rate: float | None = Field(None, gt=0)
    # Rows in one pass on one device, and passes in one step.
    batch_size: int | None = Field(None, ge=1)
    accumulate: int | None = Field(None, ge=1)
    # Tokens of a post for an encoder, and of the whole prompt for a chat model.
    max_length: int | None = Field(None, ge=16)
    checkpoint_every: int | None = Field(None, ge=1)
    dtype: Literal["bfloat16", "float32"] | None = None
    gradient_checkpointing: bool | None = None
    lora_rank: int | None = Field(None, ge=1, le=512)
    lora_alpha: int | None = Field(None, ge=1)
    qlora: bool | None = None
    prompt: str | None = None
    chat_template_kwargs: dict[str, JsonValue] | None = None


_NEURAL: dict[str, object] = {
    "epochs": 3,
    "steps": None,
    "accumulate": 1,
    "max_length": None,
    "checkpoint_every": None,
    "dtype": None,
    "gradient_checkpointing": False,
}
# A setting that a method does not list is refused for it.
_DEFAULTS: dict[TrainingMethod, dict[str, object]] = {
    "tfidf": {"recall_target": None},
    "encoder": _NEURAL | {"recall_target": None, "learning_rate": 1e-4, "batch_size": 16},
    "lora": _NEURAL
    | {
        "learning_rate": 2e-4,
        "batch_size": 8,
        "lora_rank": 16,
        "lora_alpha": None,
        "qlora": False,
        "prompt": None,
        "chat_template_kwargs": None,
    },
}


def settings_for(method: TrainingMethod, given: TrainingSettings) -> TrainingSettings:
    chosen = given.model_dump(exclude_none=True)
    if unused := sorted(chosen.keys() - _DEFAULTS[method].keys() - {"seed", "held_out"}):
        flag = flag_for(unused[0])
        users = " and ".join(name for name, known in _DEFAULTS.items() if unused[0] in known)
        raise InputError(f"{flag} applies only to {users} training, not to {method}. Leave it out.")
    return TrainingSettings.model_validate(_DEFAULTS[method] | chosen)


_FEWEST_TEXTS = 4


@dataclass(frozen=True)
class TrainingRows:
    """The rows to train on and those to hold out. Each has a gold label."""

    taxonomy: Taxonomy
    trained: tuple[Example, ...]
    held_out: tuple[Example, ...]
    counts: RowCounts

    @property
    def digest(self) -> str:
        parts = (self.trained, self.held_out)
        return digest(
            [
                [(row.chat if row.speakers else row.turns, row.gold) for row in part]
                for part in parts
            ]
        )

    @property
    def hashes(self) -> list[str]:
        return sorted({text_hash(example.text) for example in (*self.trained, *self.held_out)})

    @property
    def absent_labels(self) -> list[str]:
        """Labels that no trained row has."""
        present = {label for example in self.trained for label in example.gold or ()}
        return [label for label in self.taxonomy.scored_labels if label not in present]


def choose_rows(
    dataset: Dataset,
    evaluation: Mapping[str, Dataset | None],
    *,
    held_out: float,
    seed: int,
    limit: int | None = None,
) -> TrainingRows:
    """Drop texts that are in an evaluation split, and divide the rest into trained and held out.

    `evaluation` has None for a split that is unavailable. `limit` takes a random sample.
    """
    labelled = [example for example in dataset.examples if example.gold is not None]
    by_text: dict[str, list[Example]] = defaultdict(list)
    for example in labelled:
        by_text[text_hash(example.text)].append(example)
    dropped = {
        name: sum(len(by_text.pop(text_hash(example.text), ())) for example in split.examples)
        for name, split in evaluation.items()
        if split is not None
    }
    groups = _first_rows(_shuffled(by_text, f"limit {seed}"), limit)
    if len(groups) < _FEWEST_TEXTS:
        why = "".join(
            f" {count:,} rows were dropped because they are also in the {name} split. To keep "
            f"them, give --train-split {name}."
            for name, count in dropped.items()
            if count
        )
        raise InputError(
            f"Training needs at least {_FEWEST_TEXTS} different texts, but there are "
            f"{len(groups)}.{why}"
        )
    held = _held_out(_shuffled(groups, f"held out {seed}"), held_out)
    trained = tuple(example for key in sorted(groups.keys() - held) for example in groups[key])
    checked = tuple(example for key in sorted(held) for example in groups[key])
    if len({example.gold for example in trained}) < 2:
        raise InputError(
            "Every training row has the same label. Training needs at least two different labels."
        )
    counts = RowCounts(
        read=len(dataset.examples),
        unlabelled=len(dataset.examples) - len(labelled),
        in_evaluation=dropped,
        unchecked=tuple(name for name, split in evaluation.items() if split is None),
        beyond_limit=len(labelled) - sum(dropped.values()) - len(trained) - len(checked),
        trained=len(trained),
        held_out=len(checked),
    )
    return TrainingRows(dataset.origin.taxonomy, trained, checked, counts)


def _shuffled(groups: Mapping[str, list[Example]], salt: str) -> list[tuple[str, list[Example]]]:
    """Shuffle by hash, so that the draw depends on neither file order nor a library's version."""
    return sorted(groups.items(), key=lambda group: digest([salt, group[0]]))


def _first_rows(
    groups: Iterable[tuple[str, list[Example]]], limit: int | None
) -> dict[str, list[Example]]:
    kept, rows = {}, 0
    for key, examples in groups:
        if limit is None or rows + len(examples) <= limit:
            kept[key] = examples
            rows += len(examples)
    return kept


def _held_out(groups: Sequence[tuple[str, list[Example]]], share: float) -> set[str]:
    """Hold out the same share of each gold answer's texts. A lone text is always trained on."""
    by_gold: dict[object, list[str]] = defaultdict(list)
    for key, examples in groups:
        by_gold[examples[0].gold].append(key)
    held = {key for keys in by_gold.values() for key in keys[: round(share * len(keys))]}
    return held or {max(by_gold.values(), key=len)[0]}


@dataclass(frozen=True)
class TrainingStep:
    """Training progress. A step that ends in a checkpoint is reported twice."""

    done: int
    total: int
    # The step that this process started from: above 0 when it resumed.
    first: int
    loss: float | None = None
    held_out_loss: float | None = None


@dataclass(frozen=True)
class TrainingJob:
    rows: TrainingRows
    settings: TrainingSettings
    # Checkpoints go in the first, and are resumed from. The finished weights go in the second.
    checkpoints: Path
    output: Path
    on_step: Callable[[TrainingStep], None]


@dataclass(frozen=True)
class FitResult:
    # The settings, with every default that the method chose filled in.
    settings: TrainingSettings
    held_out: HeldOutScores
    libraries: tuple[str, ...]
    # A detector's probability for each label, on each held-out row.
    confidences: Sequence[dict[str, float]] | None = None
    notes: tuple[str, ...] = ()


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def is_main_process() -> bool:
    """Return whether this process writes. Under torchrun all train, and only the first writes."""
    return os.environ.get("RANK", "0") == "0"
