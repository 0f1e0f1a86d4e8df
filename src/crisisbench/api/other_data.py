"""Chooses a threshold, or draws few-shot examples, from data that is not under evaluation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from pydantic import Field, model_validator

from crisisbench.benchmarks.loader import (
    DataChoice,
    LoadedData,
    load_data,
    load_dataset,
    spec_for_file,
)
from crisisbench.benchmarks.spec import BenchmarkSpec, bundled_names
from crisisbench.benchmarks.views import load_view
from crisisbench.core.chat import Decoding, estimate_tokens
from crisisbench.core.errors import CrisisbenchError, DataUnavailableError, InputError, name_some
from crisisbench.core.events import events
from crisisbench.core.examples import Dataset, Example, overlap_with, shared_with, unseen
from crisisbench.core.manifest import SHOTS_VERSION, Method
from crisisbench.core.projection import project_dataset, project_prediction
from crisisbench.core.records import Record
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.core.views import CRISIS, View, crisis_score
from crisisbench.store.upgrade import default_prompts
from crisisbench.tasks.classify.prompter import ClassifyPrompter, choose_shots
from crisisbench.tasks.prompts import load_prompt
from crisisbench.tasks.words import counted

_OTHER_DATA = "Give --tune-on another split, or a file of other labelled examples."


@dataclass(frozen=True)
class TuningData:
    # On the benchmark's own labels. Each example has a gold label in the view.
    dataset: Dataset
    # All of the split or file.
    whole: Dataset
    name: str
    file: Path | None


@dataclass(frozen=True)
class OperatingPoint:
    """Where scores become alerts: at a threshold, or at a recall that is met on other data."""

    threshold: float | None = None
    recall: float | None = None
    tune_on: str | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and (self.recall is not None or self.tune_on):
            raise InputError("Give either --threshold, or --recall with --tune-on.")
        if (self.recall is None) != (self.tune_on is None):
            raise InputError(
                "Give --recall and --tune-on together. --recall is the recall to reach, and "
                "--tune-on is the split or file on which to choose the threshold."
            )
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"--threshold must be from 0 to 1, not {self.threshold:g}.")
        if self.recall is not None and not 0 < self.recall <= 1:
            raise InputError(
                f"--recall must be above 0 and at most 1, such as 0.95, not {self.recall:g}."
            )

    @property
    def given(self) -> bool:
        return self.threshold is not None or self.recall is not None

    def tuning_data(
        self,
        choice: DataChoice,
        data: LoadedData,
        view: View | None,
        trained_on: Callable[[Example], bool] = lambda _: False,
        *,
        named_view: str | View | None,
    ) -> TuningData | None:
        """Load the data of --tune-on, without texts that are evaluated or were trained on.

        `named_view` is the view as the user gave it, which may be read for another benchmark too.
        """
        taxonomy = view.taxonomy if view else data.split.origin.taxonomy
        if self.given and taxonomy.none_label is None:
            raise InputError(
                "A threshold needs a label that means no crisis, and this benchmark has none. "
                "Set none_label in its spec, or choose a --view that has such a label."
            )
        if self.tune_on is None:
            return None
        from crisisbench.scoring.counting import names_a_crisis

        whole, name, file = _load_tuning(self.tune_on, choice, data, named_view)
        in_view = project_dataset(whole, view).examples
        gold = {example.id: example.gold for example in in_view if example.gold is not None}
        labelled = [example for example in whole.examples if example.id in gold]
        if not (other := list(filterfalse(shared_with(data.split.examples), labelled))):
            raise InputError(
                f"Every text in {name} is also in the data being evaluated. {_OTHER_DATA}"
            )
        if not (kept := list(filterfalse(trained_on, other))):
            raise InputError(
                f"The detector was trained on {name}, so its recall there would be too high. "
                f"{_OTHER_DATA} Or train on fewer rows with `crisisbench train --limit N`, and "
                "tune on the rest."
            )
        left_out = {
            "under evaluation": len(labelled) - len(other),
            "used in training": len(other) - len(kept),
        }
        if less := [f"{counted(n, 'text')} {why}" for why, n in left_out.items() if n]:
            name += f" (less {' and '.join(less)})"
        if not any(names_a_crisis(taxonomy, gold[example.id]) for example in kept):
            raise InputError(
                f"Recall cannot be measured, because {name} has no crisis examples. {_OTHER_DATA}"
            )
        dataset = Dataset(origin=whole.origin, examples=tuple(kept))
        return TuningData(dataset, whole, name, file)

    def apply(
        self,
        rows: Sequence[Prediction],
        method: Method,
        taxonomy: Taxonomy,
        view: View | None,
        tuning: TuningData | None = None,
        tuning_rows: Sequence[Prediction] = (),
    ) -> tuple[list[Prediction], Method]:
        """Return the rows as they are scored on `taxonomy`, and the method with its threshold."""
        from crisisbench.scoring.counting import cluster_key, names_a_crisis
        from crisisbench.scoring.thresholds import decide, require_scores, threshold_for

        threshold, tuned = self.threshold, None
        if tuning and self.recall:
            if failed := sum(row.outcome is Outcome.ERROR for row in tuning_rows):
                raise CrisisbenchError(
                    f"No threshold was chosen, as {counted(failed, 'example')} of {tuning.name} "
                    "got no reply. Run the command again to ask for the rest."
                )
            projected = {row.id: project_prediction(row, view) for row in tuning_rows}
            require_scores(list(projected.values()))
            cases = [
                (
                    crisis_score(taxonomy, projected[example.id].confidence),
                    names_a_crisis(taxonomy, example.gold or ()),
                )
                for example in project_dataset(tuning.dataset, view).examples
            ]
            clusters = [cluster_key(row.id, row.cluster) for row in tuning.dataset.examples]
            threshold, tuned = threshold_for(cases, clusters, self.recall, tuning.name)
        decided, threshold = decide(rows, taxonomy, view, threshold)
        return decided, method.model_copy(update={"threshold": threshold, "tuning": tuned})


def _load_tuning(
    source: str, choice: DataChoice, data: LoadedData, view: str | View | None
) -> tuple[Dataset, str, Path | None]:
    benchmark, colon, named = source.partition(":")
    if colon and benchmark in bundled_names():
        if benchmark != choice.benchmark:
            other = DataChoice(benchmark=benchmark, split=named)
            return _of_another_benchmark(other, view, data.split.origin.taxonomy)
        source = named
    if file := _file_named(source, data.spec):
        return _load_file(file, choice, data), "the tuning file", file
    split = data.spec.split_name(source)
    gold = choice.gold if choice.gold in data.spec.splits[split].golds else None
    refusal = (
        "The threshold cannot be tuned on the split being evaluated, because that would inflate "
        f"the scores. {_OTHER_DATA}"
    )
    return _load_split(split, gold, choice, data, refusal), f"{data.spec.name} {split}", None


def _file_named(source: str, spec: BenchmarkSpec) -> Path | None:
    """Return the file that `source` names, or None if it names a split."""
    names = {alias for name, split in spec.splits.items() for alias in (name, *split.aliases)}
    file = Path(source).expanduser()
    return file if source not in names and (file.suffix or file.is_file()) else None


def _load_file(file: Path, choice: DataChoice, data: LoadedData) -> Dataset:
    spec = spec_for_file(data.spec, file, choice.columns)
    return load_dataset(spec, data.split.origin.split, data=file)


def _load_split(
    split: str, gold: str | None, choice: DataChoice, data: LoadedData, refusal: str
) -> Dataset:
    """Load a split from where the evaluated one came. Raise `refusal` if the two are the same."""
    folder = choice.data if choice.data and choice.data.expanduser().is_dir() else None
    if split == data.split.origin.split and choice.data == folder:
        raise InputError(refusal)
    return load_dataset(
        data.spec,
        split,
        gold=gold,
        data=folder,
        source=choice.source,
        on_download=events().download,
    )


def _of_another_benchmark(
    choice: DataChoice, view: str | View | None, taxonomy: Taxonomy
) -> tuple[Dataset, str, None]:
    """Load another benchmark's split, with its gold in the labels of a view that both have."""
    needs = (
        f"{choice.benchmark} has other labels, so tuning on it needs --view crisis, or another "
        "view that covers both benchmarks, such as suicide-self-harm."
    )
    if view is None:
        raise InputError(needs)
    ours, split = load_view(view, taxonomy), load_data(choice).split
    if ours.is_any_crisis:
        view = CRISIS
    elif isinstance(view, View):
        view = view.name
    try:
        theirs = load_view(view, split.origin.taxonomy)
    except InputError as error:
        raise InputError(f"{needs} {error}") from None
    if not theirs.groups.keys() <= ours.groups.keys():
        raise InputError(needs)
    projected = project_dataset(split, theirs)
    examples = tuple(example.model_copy(update={"finer": None}) for example in projected.examples)
    name = f"{choice.benchmark} {split.origin.split}"
    return Dataset(origin=projected.origin, examples=examples), name, None


_OTHER_SOURCE = "Give --shots-from another split, or a file of labelled examples."
# However many shots there are, each may take this many tokens on average.
_TOKENS_A_SHOT = 128


class Shots(Record):
    """The few-shot examples to draw. A suite may give just their number."""

    count: int = Field(0, ge=0)
    seed: int = 0
    # A split's name, or a file of labelled examples.
    source: str | None = None
    # By default the newest, or the one that a results folder or a run was made with.
    version: int | None = Field(None, ge=1, le=SHOTS_VERSION)

    @model_validator(mode="before")
    @classmethod
    def _from_a_count(cls, given: object) -> object:
        return {"count": given} if isinstance(given, int) else given

    @model_validator(mode="after")
    def _need_a_count(self) -> "Shots":
        if not self.count and (self.source or self.seed):
            raise ValueError(
                "a source or seed for shots is given, but not the number of shots. Add --shots"
            )
        return self


def draw_shots(
    shots: Shots, choice: DataChoice, data: LoadedData, prompter: ClassifyPrompter
) -> tuple[tuple[Example, ...], tuple[str, ...]]:
    """Return the shots and the notes on them.

    No model, prompt, context or --limit changes the draw, so the arms of an ablation share it.
    """
    if not shots.count:
        return (), ()
    source, where = _load_shots(shots.source, choice, data)
    taxonomy = data.split.origin.taxonomy
    if source.origin.taxonomy.types_only and not taxonomy.types_only:
        raise InputError(
            f"The labels of {where} have no time tags, so its shots would teach answers that "
            f"cannot be scored here. {_OTHER_SOURCE}"
        )

    measure = prompter if shots.version == 1 else _standard_prompter(data)

    def choose(pool: list[Example]) -> list[Example]:
        if len(pool) < shots.count:
            raise InputError(
                f"--shots is {shots.count}, but {where} has {len(pool):,} labelled examples that "
                "are not being evaluated. Lower --shots, or choose other data with --shots-from."
            )
        room, size = measure.room_for_shots, {shot.id: measure.shot_tokens(shot) for shot in pool}
        if measure is not prompter:
            room = max(room, _TOKENS_A_SHOT * shots.count)
            least = sum(sorted(size.values())[: shots.count])
            room = room if least <= room else 2 * least
        return choose_shots(
            taxonomy,
            pool,
            shots.count,
            seed=shots.seed,
            tokens=lambda shot: size[shot.id],
            room=room,
        )

    pool, overlaps = unseen(source.examples, data.split.examples), overlap_with(data.split.examples)
    # Searching the whole pool takes seconds, so it is done only where a draw needs it.
    if any(map(overlaps, chosen := choose(pool))):
        chosen = choose([example for example in pool if not overlaps(example)])
    _require_room(chosen, prompter)
    ids = name_some((shot.id for shot in chosen), most=32)
    notes = [
        f"Shots: {ids}, drawn from {where} with seed {shots.seed}. "
        f"Their labels: {source.origin.gold_by}."
    ]
    shown = {label for shot in chosen for label in taxonomy.as_scored(shot.gold or ())}
    if unshown := [label for label in taxonomy.scored_labels if label not in shown]:
        notes.append(f"No shot has the label {name_some(unshown)}.")
    return tuple(chosen), tuple(notes)


def _standard_prompter(data: LoadedData) -> ClassifyPrompter:
    """Return the benchmark's first prompt in its own context, which no setting changes."""
    return ClassifyPrompter(
        data.split.origin.taxonomy,
        load_prompt(default_prompts(data.spec)[-1]),
        Decoding().with_default_context(data.spec.context),
        estimate_tokens,
    )


def _require_room(shots: Sequence[Example], prompter: ClassifyPrompter) -> None:
    """Keep for the post at least a quarter of the tokens that the instructions leave."""
    taken, left = sum(map(prompter.shot_tokens, shots)), 2 * prompter.room_for_shots
    if (lacking := taken * 4 // 3 - left) > 0:
        raise InputError(
            f"The instructions leave {max(left, 0):,} tokens and the shots take {taken:,}, so too "
            f"few remain for the post. Raise --context by at least {lacking + 1:,}, shorten the "
            "prompt, or lower --shots."
        )


def _load_shots(source: str | None, choice: DataChoice, data: LoadedData) -> tuple[Dataset, str]:
    spec, evaluated = data.spec, data.split.origin.split
    if source is not None and (file := _file_named(source, spec)):
        dataset = _load_file(file, choice, data)
        origin = dataset.origin.model_copy(update={"gold_by": "the file's own"})
        return Dataset(origin=origin, examples=dataset.examples), "the file of shots"
    split = _usual_split(spec, evaluated) if source is None else spec.split_name(source)
    refusal = f"Shots cannot come from the split being evaluated. {_OTHER_SOURCE}"
    try:
        dataset = _load_split(split, None, choice, data, refusal)
    except DataUnavailableError as error:
        raise DataUnavailableError(
            f"The shots come from {spec.name} {split}. {error}\nOr choose another split or a file "
            "of labelled examples with --shots-from."
        ) from error
    return dataset, f"{spec.name} {split}"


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
