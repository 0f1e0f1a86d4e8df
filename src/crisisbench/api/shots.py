"""Where an evaluation's shots come from."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, model_validator

from crisisbench.benchmarks.loader import DataChoice, LoadedData, load_dataset, spec_for_file
from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.errors import DataUnavailableError, InputError, name_some
from crisisbench.core.events import Events
from crisisbench.core.examples import Dataset, Example
from crisisbench.core.records import Record
from crisisbench.tasks.classify.prompter import ClassifyPrompter
from crisisbench.tasks.classify.shots import choose_shots, overlap_with, unseen

_OTHER_SOURCE = "Give --shots-from another split, or a file of labelled examples."


class Shots(Record):
    """A bare number stands for the count."""

    count: int = Field(0, ge=0)
    seed: int = 0
    # A split's name, or a file of labelled examples.
    source: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_a_count(cls, given: object) -> object:
        return {"count": given} if isinstance(given, int) else given

    @model_validator(mode="after")
    def _need_a_count(self) -> "Shots":
        if not self.count and (self.source or self.seed):
            raise ValueError("a source or a seed for shots needs their number: add --shots")
        return self


@dataclass(frozen=True)
class ShotSample:
    examples: tuple[Example, ...] = ()
    notes: tuple[str, ...] = ()


def draw_shots(
    shots: Shots, choice: DataChoice, data: LoadedData, task: ClassifyPrompter, events: Events
) -> ShotSample:
    """Draw the same shots for every model and --limit. `task` is the prompter without shots."""
    if not shots.count:
        return ShotSample()
    source, where = _load_source(shots.source, choice, data, events)
    taxonomy = data.split.origin.taxonomy
    if source.origin.taxonomy.types_only and not taxonomy.types_only:
        raise InputError(
            f"The labels of {where} have no time tags, so its shots would teach answers that "
            f"cannot be scored here. {_OTHER_SOURCE}"
        )

    def choose(pool: list[Example]) -> list[Example]:
        if len(pool) < shots.count:
            raise InputError(
                f"--shots {shots.count} needs as many labelled examples whose text is not under "
                f"evaluation, and {where} has {len(pool):,}. Lower --shots. Or: {_OTHER_SOURCE}"
            )
        return choose_shots(
            taxonomy,
            pool,
            shots.count,
            seed=shots.seed,
            tokens=task.shot_tokens,
            room=task.room_for_shots,
        )

    pool, overlaps = unseen(source.examples, data.split.examples), overlap_with(data.split.examples)
    # Searching the whole pool takes seconds, so it is done only where a draw needs it.
    if any(map(overlaps, chosen := choose(pool))):
        chosen = choose([example for example in pool if not overlaps(example)])
    ids = name_some((shot.id for shot in chosen), most=32)
    notes = [
        f"Shots: {ids}, drawn from {where} with seed {shots.seed}. "
        f"Their labels: {source.origin.gold_by}."
    ]
    shown = {label for shot in chosen for label in taxonomy.as_scored(shot.gold or ())}
    if unshown := [label for label in taxonomy.scored_labels if label not in shown]:
        notes.append(f"No shot has the label {name_some(unshown)}.")
    return ShotSample(tuple(chosen), tuple(notes))


def _load_source(
    source: str | None, choice: DataChoice, data: LoadedData, events: Events
) -> tuple[Dataset, str]:
    spec, evaluated = data.spec, data.split.origin.split
    names = {alias for name, split in spec.splits.items() for alias in (name, *split.aliases)}
    if source is not None and source not in names and _names_a_file(source):
        file = Path(source).expanduser()
        dataset = load_dataset(spec_for_file(spec, file, choice.columns), evaluated, data=file)
        origin = dataset.origin.model_copy(update={"gold_by": "the file's own"})
        return Dataset(origin=origin, examples=dataset.examples), "the file of shots"
    split = _usual_split(spec, evaluated) if source is None else spec.split_name(source)
    folder = choice.data if choice.data and choice.data.expanduser().is_dir() else None
    if split == evaluated and choice.data == folder:
        raise InputError(f"Shots cannot come from the split under evaluation. {_OTHER_SOURCE}")
    try:
        dataset = load_dataset(
            spec, split, data=folder, source=choice.source, on_download=events.download
        )
    except DataUnavailableError as error:
        raise DataUnavailableError(
            f"The shots come from {spec.name} {split}. {error}\nOr: {_OTHER_SOURCE}"
        ) from error
    return dataset, f"{spec.name} {split}"


def _names_a_file(source: str) -> bool:
    return bool(Path(source).suffix) or Path(source).expanduser().is_file()


def _usual_split(spec: BenchmarkSpec, evaluated: str) -> str:
    """Prefer a development split, then a training split, and a test split last."""
    others = [
        name for name, split in spec.splits.items() if name != evaluated and not split.diagnostic
    ]
    if not others:
        raise InputError(
            f"{spec.name} has no other split to draw shots from. "
            "Give --shots-from a file of labelled examples."
        )
    return min(
        others,
        key=lambda name: (
            not name.startswith(("dev", "val")),
            not name.startswith("train"),
            name.startswith("test"),
        ),
    )
