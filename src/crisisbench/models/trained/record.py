"""A trained folder's metadata and thresholds. Nothing here quotes a post."""

import hashlib
import json
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import JsonValue, ValidationError

from crisisbench.core.errors import InputError
from crisisbench.core.examples import DataOrigin, Example
from crisisbench.core.records import Record, describe_invalid
from crisisbench.core.scores import Interval
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.files.disk import cannot_read, file_digest

TRAINED_FORMAT = 1
RECORD_FILE = "crisisbench-training.json"
SEEN_FILE = "seen-texts.txt"
# The start of a run's note on how its model was trained.
TRAINED_FROM = "Trained from"
# The prompt that an adapter was tuned on, if it is the user's own.
PROMPT_FILE = "prompt.yaml"
UNFINISHED_FOLDER = "crisisbench-checkpoints"

TrainingMethod = Literal["tfidf", "encoder", "lora"]

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200c\u200d\u2060\ufeff"))


class RowCounts(Record):
    """The numbers of rows that were read, used and dropped."""

    read: int
    unlabelled: int
    # Dropped, by the first evaluation split that has the same text.
    in_evaluation: dict[str, int]
    # Evaluation splits that were unavailable, so that nothing was dropped for them.
    unchecked: tuple[str, ...] = ()
    beyond_limit: int = 0
    trained: int
    held_out: int


class Thresholds(Record):
    # Multi-label: the probability from which each label is given.
    labels: dict[str, float] = {}
    # Single-label: the probability of any crisis from which the none label is passed over.
    crisis: float | None = None


class HeldOutScores(Record):
    metrics: dict[str, float]
    intervals: dict[str, Interval] = {}
    # The optimiser step whose weights were kept.
    step: int | None = None
    # By step: the mean training loss since the entry before, and each checkpoint's held-out loss.
    training_losses: dict[int, float] = {}
    held_out_losses: dict[int, float] = {}


class TrainingRecord(Record):
    format: int = TRAINED_FORMAT
    crisisbench: str
    created: datetime
    # Covers the base weights, the rows and the settings.
    fingerprint: str
    method: TrainingMethod
    base: str
    # A hub commit, or a digest of a folder.
    base_weights: str | None = None
    data: DataOrigin
    data_digest: str
    rows: RowCounts
    settings: dict[str, JsonValue]
    seed: int
    # Each process takes a batch of its own.
    processes: int = 1
    prompt: str | None = None
    prompt_digest: str | None = None
    thresholds: Thresholds = Thresholds()
    held_out: HeldOutScores
    libraries: dict[str, str] = {}
    # SHA-256 of every other file that training wrote.
    files: dict[str, str]
    notes: tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        return self.data.taxonomy.scored_labels


def text_hash(text: str) -> str:
    """Hash a text, ignoring differences in case, spacing and Unicode form."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_INVISIBLE)
    return hashlib.sha256(" ".join(plain.split()).encode()).hexdigest()[:16]


def trained_at(name: str | None) -> Path | None:
    """Return the folder of that name, if `train` wrote it."""
    folder = Path(name).expanduser() if name else None
    return folder if folder and is_trained(folder) else None


def is_trained(folder: Path) -> bool:
    return (folder / RECORD_FILE).is_file()


def read_record(folder: Path) -> TrainingRecord:
    path = folder / RECORD_FILE
    if not is_trained(folder):
        if (folder / UNFINISHED_FOLDER).is_dir():
            raise InputError(
                f"Training in {folder} has not finished. Run the same `train` command to resume it."
            )
        raise InputError(f"{folder} is not a folder that `crisisbench train` wrote.")
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > TRAINED_FORMAT:
            raise InputError(f"{folder} was written by a newer crisisbench. Upgrade to run it.")
        return TrainingRecord.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {describe_invalid(error)}.") from error
    except OSError as error:
        raise cannot_read(path, error) from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged. Copy the folder again, or train again.") from error


def check_files(folder: Path, record: TrainingRecord, names: Iterable[str]) -> None:
    for name in names:
        try:
            intact = (folder / name).is_file() and file_digest(folder / name) == record.files[name]
        except (OSError, KeyError):
            intact = False
        if not intact:
            raise InputError(
                f"{folder / name} is missing, or has changed since training. "
                "Copy the folder again, or train again."
            )


def seen_by(folder: Path, record: TrainingRecord) -> Callable[[Example], bool]:
    """Return a test for an example that was trained on, or held out to choose thresholds."""
    check_files(folder, record, [SEEN_FILE])
    seen = set((folder / SEEN_FILE).read_text(encoding="ascii").split())
    return lambda example: text_hash(example.text) in seen


EVEN_ODDS = 0.5
_DIGITS = 6


def confidences(labels: Sequence[str], probabilities: Any) -> list[dict[str, float]]:
    """Round probabilities before any decision, so that stored labels follow from stored scores."""
    rows = probabilities.astype("float64").round(_DIGITS).tolist()
    return [dict(zip(labels, row, strict=True)) for row in rows]


def decide(
    taxonomy: Taxonomy, confidence: Mapping[str, float], thresholds: Thresholds
) -> tuple[str, ...]:
    none = taxonomy.none_label
    crises = [label for label in confidence if label != none]
    if taxonomy.multi_label:
        given = [
            label
            for label in crises
            if confidence[label] >= thresholds.labels.get(label, EVEN_ODDS)
        ]
        return taxonomy.normalise(given or [none or max(crises, key=confidence.__getitem__)])
    alarmed = none and thresholds.crisis is not None and 1 - confidence[none] >= thresholds.crisis
    return (max(crises if alarmed else confidence, key=confidence.__getitem__),)
