"""What a run must say about a model that `train` made."""

from collections.abc import Callable
from pathlib import Path

from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.chat import Deployment
from crisisbench.core.examples import Dataset, Example
from crisisbench.core.manifest import Method
from crisisbench.models.choice import ModelChoice
from crisisbench.models.registry import trained_folder
from crisisbench.models.trained.record import PROMPT_FILE, read_record, seen_by
from crisisbench.tasks.classify.notices import seen_in_training
from crisisbench.tasks.prompts import is_bundled_prompt


def default_prompt(choice: ModelChoice, spec: BenchmarkSpec) -> str:
    """Return the prompt that an adapter was tuned on for these labels, or else the benchmark's."""
    folder = trained_folder(choice)
    if folder and (record := read_record(folder)).labels == spec.taxonomy.scored_labels:
        if PROMPT_FILE in record.files:
            return str(folder / PROMPT_FILE)
        if record.prompt and is_bundled_prompt(record.prompt):
            return record.prompt
    return spec.prompt


def trained_on(choice: ModelChoice) -> Callable[[Example], bool]:
    folder = trained_folder(choice)
    return seen_by(folder, read_record(folder)) if folder else lambda _: False


def with_overlap(deployment: Deployment, choice: ModelChoice, dataset: Dataset) -> Deployment:
    """Flags scored rows that were trained on. As a departure, the flag survives publishing."""
    if trained_folder(choice) is None:
        return deployment
    scored = [example for example in dataset.examples if example.gold is not None]
    if not (seen := sum(map(trained_on(choice), scored))):
        return deployment
    departures = (*deployment.departures, seen_in_training(seen, len(scored)))
    return deployment.model_copy(update={"departures": departures})


def training_notes(
    choice: ModelChoice, method: Method, *, has_curves: bool = True
) -> tuple[str, ...]:
    """Nothing for a model that was not trained here."""
    folder = trained_folder(choice)
    if folder is None:
        return ()
    record = read_record(folder)
    data, rows = record.data, record.rows
    source = (
        f"a file in {data.benchmark}'s labels" if data.custom else f"{data.benchmark} {data.split}"
    )
    base = Path(record.base).name if Path(record.base).is_absolute() else record.base
    notes = [
        f"Trained from {base} with seed {record.seed} on {rows.trained:,} rows of "
        f"{source}, with {rows.held_out:,} more held out. Training labels: {data.gold_by}."
    ]
    if record.prompt_digest not in (None, method.prompt_digest):
        notes.append(f"It was tuned on another prompt than this run's: {record.prompt}.")
    if has_curves and record.method != "lora":
        notes.append("It gives scores: `crisisbench curves RUN` shows precision against recall.")
    return tuple(notes)
