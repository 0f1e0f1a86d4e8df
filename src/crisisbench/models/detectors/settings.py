"""How a user's own detector is asked, and how its labels are read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from crisisbench.core.errors import InputError
from crisisbench.files.yaml_records import read_mapping

# Takes a text, and returns an answer or something to await for one.
DetectorFunction = Callable[..., object]


@dataclass(frozen=True)
class DetectorSettings:
    # The detector's labels to the benchmark's.
    label_map: Mapping[str, str] = field(default_factory=dict)
    # Called in place of the function that a `python:` name would import.
    function: DetectorFunction | None = None
    # A threshold is to be applied.
    wants_scores: bool = False


def read_label_map(path: Path) -> dict[str, str]:
    """A YAML or JSON file of `theirs: ours`, where `ours` may be a list."""
    if not path.expanduser().exists():
        raise InputError(f"Cannot read {path}: no such file. --map takes THEIRS=OURS, or a file.")
    pairs = read_mapping(path.expanduser(), as_text=True)
    return {theirs: joined_labels(ours) for theirs, ours in pairs.items()}


def joined_labels(ours: object) -> str:
    """A missing value must not become the word None, which can spell no crisis."""
    listed = ours if isinstance(ours, list | tuple) else [ours]
    return ",".join("" if label is None else str(label) for label in listed)
