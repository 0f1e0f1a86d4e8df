"""`train` trains a detector or an adapter into a folder that `trained:DIR` runs."""

import importlib.metadata
import json
import shlex
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field

from crisisbench import __version__
from crisisbench.api.calls import paths_as_text, public
from crisisbench.api.show import curves_object, curves_table
from crisisbench.benchmarks.loader import data_status, load_dataset
from crisisbench.benchmarks.spec import BenchmarkSpec, load_spec
from crisisbench.core.errors import INTERRUPTED, CrisisbenchError, InputError
from crisisbench.core.events import events
from crisisbench.core.examples import Dataset
from crisisbench.core.records import Record, digest
from crisisbench.core.tables import Block, Cell, Line, Number, Output, Table
from crisisbench.files.disk import cannot_write, file_digest, locked, write_text
from crisisbench.files.rows import without_column_flag
from crisisbench.files.yaml_records import beside, find_yaml, read_yaml
from crisisbench.models.trained.record import (
    PROMPT_FILE,
    SEEN_FILE,
    UNFINISHED_FOLDER,
    RowCounts,
    Thresholds,
    TrainingRecord,
)
from crisisbench.scoring.confidence import Curve
from crisisbench.scoring.labels import label_metric
from crisisbench.settings.groups import TrainSettings
from crisisbench.settings.option import Option, PathLike, flags_of
from crisisbench.store.upgrade import default_prompts
from crisisbench.tasks.prompts import is_bundled_prompt
from crisisbench.tasks.words import counted
from crisisbench.training import folder
from crisisbench.training.bases import TFIDF, TrainableModel, prepare_base
from crisisbench.training.job import (
    FitResult,
    TrainingJob,
    TrainingRows,
    TrainingSettings,
    TrainingStep,
    choose_rows,
    is_main_process,
    process_count,
)
from crisisbench.training.thresholds import (
    check_recall_target,
    choose_thresholds,
    held_out_curves,
    score_held_out,
)

_CURVES_FILE = "held-out-curves.json"
_SECONDS_BETWEEN_LINES = 10.0
_METHODS = {"tfidf": "a TF-IDF detector", "encoder": "an encoder", "lora": "a LoRA adapter"}

_SHOWN = ("loss", "exact_match", "micro_f1", "macro_f1", "missed_crisis_rate", "false_alarm_rate")


class Training(Record):
    """What to train, and on what. A training config is one of these in YAML."""

    base: str
    revision: str | None = None
    benchmark: str = "cradle"
    train_split: str | None = None
    gold: str | None = None
    # A file or folder in place of the benchmark's own data.
    data: Path | None = None
    # A random sample of this many rows.
    limit: int | None = Field(None, ge=1)
    settings: TrainingSettings = TrainingSettings()


@dataclass(frozen=True)
class Trained:
    folder: Path
    record: TrainingRecord
    # On the held-out rows. An adapter gives no scores, and has none.
    curves: dict[str, Curve]
    # The folder already held this training run.
    reused: bool = False


@public
def train(
    *,
    out: Annotated[
        PathLike,
        Option(
            "The folder to write the model to. Run it afterwards as trained:DIR.", metavar="DIR"
        ),
    ],
    config: Annotated[
        PathLike | None,
        Option(
            "The name of a bundled training config, or a YAML file. Flags override its settings."
        ),
    ] = None,
    overwrite: Annotated[
        bool, Option("Replace a model that `train` wrote to the same folder before.")
    ] = False,
    **settings: object,
) -> Trained:
    """Train a detector into the folder `out`. `settings` are the keys of a training config."""
    plan = plan_training(None if config is None else str(config), paths_as_text(settings))
    return run_training(plan, Path(out), overwrite=overwrite, on_step=_StepLines())


@flags_of(train, TrainSettings)
def train_command(**settings: Any) -> Output:
    """\b
    Examples:
      crisisbench train --base baseline:tfidf --benchmark bhh --train-split test --out my-detector
    """
    try:
        trained = train(**settings)
    except _NotMainProcessError:
        return Output({}, [])
    except KeyboardInterrupt:
        advice = "Interrupted. Run the same command again to resume from the last checkpoint."
        return Output({}, [], messages=[advice], status=INTERRUPTED)
    if trained.reused:
        events().say(
            f"{settings['out']} already holds this training. Add --overwrite to train again."
        )
    record = trained.record
    fields = {
        "model": f"trained:{trained.folder}",
        "folder": str(trained.folder),
        "benchmark": record.data.benchmark,
        "labels": record.labels,
        "dropped": sum(record.rows.in_evaluation.values()),
        **record.model_dump(mode="json"),
        "curves": curves_object(trained.curves),
    }
    return Output(fields, _blocks(trained))


class _NotMainProcessError(CrisisbenchError):
    """Of several training processes, only the first has a result."""


class _StepLines:
    """Reports training progress every few seconds, and at each checkpoint."""

    def __init__(self) -> None:
        self._started = self._shown = 0.0
        self._losses: list[float] = []

    def __call__(self, step: TrainingStep) -> None:
        say = events().say
        now, place = time.monotonic(), f"Step {step.done:,}/{step.total:,}"
        if step.held_out_loss is not None:
            say(f"{place}: held-out loss {step.held_out_loss:.3f}")
        elif step.loss is None:
            self._started = now
            say(f"Resuming from step {step.done:,}." if step.done else place)
        else:
            self._losses.append(step.loss)
            if now - self._shown >= _SECONDS_BETWEEN_LINES:
                pace = (now - self._started) / (step.done - step.first)
                loss, left = sum(self._losses) / len(self._losses), pace * (step.total - step.done)
                say(f"{place}: loss {loss:.3f}, {pace:.1f} s each, {left / 60:,.1f} min left")
                self._shown, self._losses = now, []


def plan_training(config: str | None, given: Mapping[str, Any]) -> Training:
    """Read a shipped config or a YAML file, and put the given fields and settings over it."""
    fields: dict[str, Any] = {} if config is None else _read_config(config).model_dump()
    settings = dict(fields.get("settings", {}))
    for name, value in given.items():
        (settings if name in TrainingSettings.model_fields else fields)[name] = value
    if given.get("epochs") and given.get("steps"):
        events().warn("--epochs has no effect with --steps.")
    if "epochs" in given and "steps" not in given:
        settings.pop("steps", None)
    if "base" not in fields:
        raise InputError(
            f"Name the model to train with --base, such as --base {TFIDF}, or give --config."
        )
    return Training.model_validate(fields | {"settings": settings})


def _read_config(name_or_path: str) -> Training:
    path = find_yaml("training config", "training", name_or_path)
    training = read_yaml(path, Training)

    prompt = training.settings.prompt and beside(path, training.settings.prompt)
    return training.model_copy(
        update={
            "benchmark": beside(path, training.benchmark),
            "data": training.data and path.parent / training.data,
            "settings": training.settings.model_copy(update={"prompt": prompt}),
        }
    )


@without_column_flag()
def run_training(
    training: Training,
    out: Path,
    *,
    overwrite: bool = False,
    on_step: Callable[[TrainingStep], None] = lambda _: None,
) -> Trained:
    """Train into the folder, or resume the training that it holds."""
    out = out.expanduser()
    folder.check_ours(out)
    spec = load_spec(training.benchmark)
    split = _training_split(training, spec)
    dataset = load_dataset(
        spec, split, gold=training.gold, data=training.data, on_download=events().download
    )

    def prepare(settings: TrainingSettings) -> TrainableModel:
        taxonomy = dataset.origin.taxonomy
        return prepare_base(training.base, settings, spec, taxonomy, revision=training.revision)

    base = prepare(training.settings)
    rows = _choose_rows(training, spec, dataset)
    if base.settings.recall_target is not None:
        check_recall_target(rows)
    begun = set() if overwrite else folder.fingerprints(out)
    if begun and base.asked and not training.settings.prompt:
        # Training that an earlier release began keeps that release's default prompt.
        earlier = (
            prepare(training.settings.model_copy(update={"prompt": prompt}))
            for prompt in default_prompts(spec)[1:]
        )
        bases = chain([base], earlier)
        base = next((other for other in bases if _fingerprint(other, rows) in begun), base)
    fingerprint = _fingerprint(base, rows)
    job = TrainingJob(rows, base.settings, out / UNFINISHED_FOLDER, folder.output_of(out), on_step)
    if not is_main_process():
        done = folder.already_trained(out, fingerprint, overwrite=overwrite)
        if done is None and base.method != "tfidf":
            base.fit(job)
        raise _NotMainProcessError("To train on several processes, launch `crisisbench train`.")
    # The folder is private, since a vocabulary, and even weights, can give posts away.
    with locked(out, events().warn, mode=0o700):
        if done := folder.already_trained(out, fingerprint, overwrite=overwrite):
            return Trained(out, done, _stored_curves(out, done), reused=True)
        folder.begin(out, fingerprint)
        try:
            record = _record(base, dataset, job, base.fit(job), fingerprint)
        except BaseException as error:
            folder.abandon(out)
            if isinstance(error, OSError):
                raise cannot_write(out, error) from error
            raise
        folder.finish(out, record)
    return Trained(out, record, _stored_curves(out, record))


def _training_split(training: Training, spec: BenchmarkSpec) -> str:
    if training.train_split is not None:
        return training.train_split
    if training.data is None or training.data.expanduser().is_dir():
        raise InputError(
            f"Choose the training data. Give --train-split one of {spec.name}'s splits "
            f"({', '.join(spec.splits)}), or give --data a file of labelled posts."
        )
    # A file belongs to no split, which only lends it the benchmark's columns.
    return next(iter(spec.splits))


def _choose_rows(training: Training, spec: BenchmarkSpec, dataset: Dataset) -> TrainingRows:
    own = training.train_split and spec.split_name(training.train_split)
    evaluation = {
        name: _evaluation_split(spec, name, training.data)
        for name in spec.splits
        if name != own and not name.startswith("train")
    }
    settings = training.settings
    rows = choose_rows(
        dataset, evaluation, held_out=settings.held_out, seed=settings.seed, limit=training.limit
    )
    if absent := rows.absent_labels:
        events().warn(
            "No training row has these labels, so the model cannot learn them: "
            f"{', '.join(absent)}."
        )
    return rows


def _evaluation_split(spec: BenchmarkSpec, name: str, data: Path | None) -> Dataset | None:
    if data is not None and data.expanduser().is_dir():
        try:
            return load_dataset(spec, name, data=data)
        except InputError:
            # The folder holds only the training files, so the benchmark's own copy is tried.
            pass
    if data is not None and not data_status(spec, name).available:
        events().warn(
            f"{spec.name} {name} is not on this machine, so training rows that are also in it were "
            "not dropped. `eval` will warn about any overlap."
        )
        return None
    try:
        return load_dataset(spec, name, on_download=events().download)
    except CrisisbenchError as error:
        events().warn(
            f"{spec.name} {name} is not available, so training rows that are also in it were not "
            f"dropped. `eval` will warn about any overlap. {error}"
        )
        return None


def _fingerprint(base: TrainableModel, rows: TrainingRows) -> str:
    """Digest what decides the result. Gradient checkpointing may change on resuming."""
    settings = base.settings.model_dump(
        mode="json", exclude_none=True, exclude={"gradient_checkpointing", "prompt"}
    )
    prompt = base.asked and base.asked.prompt_digest
    labels = rows.taxonomy.scored_labels
    return digest([base.name, base.weights, labels, rows.digest, settings, prompt, process_count()])


def _record(
    base: TrainableModel, dataset: Dataset, job: TrainingJob, fitted: FitResult, fingerprint: str
) -> TrainingRecord:
    rows, thresholds, held_out = job.rows, Thresholds(), fitted.held_out
    if fitted.confidences is not None:
        thresholds = choose_thresholds(rows, fitted.confidences, job.settings.recall_target)
        scores = score_held_out(rows, fitted.confidences, thresholds)
        held_out = held_out.model_copy(
            update={"metrics": scores.metrics, "intervals": scores.intervals}
        )
        curves = held_out_curves(rows, fitted.confidences)
        stored = {label: curve.model_dump() for label, curve in curves.items()}
        write_text(job.output / _CURVES_FILE, json.dumps(stored))
    write_text(job.output / SEEN_FILE, "\n".join(rows.hashes) + "\n")
    if base.prompt and not is_bundled_prompt(base.prompt.name):
        own = base.prompt.model_dump() | {"name": base.prompt.name.removeprefix("custom-")}
        write_text(job.output / PROMPT_FILE, yaml.safe_dump(own))
    unused = {"seed", "prompt"}
    if fitted.settings.steps:
        unused.add("epochs")
    return TrainingRecord(
        crisisbench=__version__,
        created=datetime.now(UTC),
        fingerprint=fingerprint,
        method=base.method,
        base=base.name,
        base_weights=base.weights,
        data=dataset.origin,
        data_digest=dataset.digest,
        rows=rows.counts,
        settings=fitted.settings.model_dump(mode="json", exclude_none=True, exclude=unused),
        seed=job.settings.seed,
        processes=process_count(),
        prompt=base.asked and base.asked.prompt,
        prompt_digest=base.asked and base.asked.prompt_digest,
        thresholds=thresholds,
        held_out=held_out,
        libraries={name: importlib.metadata.version(name) for name in fitted.libraries},
        files={path.name: file_digest(path) for path in sorted(job.output.iterdir())},
        notes=fitted.notes,
    )


def _stored_curves(out: Path, record: TrainingRecord) -> dict[str, Curve]:
    stored = json.loads((out / _CURVES_FILE).read_bytes()) if _CURVES_FILE in record.files else {}
    return {label: Curve.model_validate(curve) for label, curve in stored.items()}


def _blocks(trained: Trained) -> list[Block]:
    record, curves = trained.record, trained.curves
    data = record.data
    source = "your own data" if data.custom else f"{data.title}, {data.split}"
    base = "" if record.method == "tfidf" else f" from {record.base}"
    settings = {"seed": record.seed, **record.settings}
    blocks: list[Block] = [
        Line(f"Trained {_METHODS[record.method]}{base} on {source}", "bold"),
        f"Training labels: {data.gold_by}",
        *_row_lines(record.rows),
        "Settings: " + ", ".join(f"{name} {value}" for name, value in settings.items()),
        *_choice_lines(record),
        "",
        _held_out_table(record),
    ]
    if curves:
        blocks += ["", curves_table("Precision against recall, on the held-out rows", curves)]
    if notes := (*record.data.notes, *record.notes):
        blocks += ["", Line("Notes", "bold"), *(f"- {note}" for note in notes)]
    return [*blocks, "", f"Run it with --model {shlex.quote(f'trained:{trained.folder}')}"]


def _row_lines(rows: RowCounts) -> list[Block]:
    parts = [f"{rows.trained:,} trained on", f"{rows.held_out:,} held out"]
    parts += [
        f"{count:,} dropped for being in {name}" for name, count in rows.in_evaluation.items()
    ]
    for count, why in ((rows.unlabelled, "with no label"), (rows.beyond_limit, "beyond --limit")):
        parts += [f"{count:,} {why}"] if count else []
    lines: list[Block] = [f"{counted(rows.read, 'row')}: {', '.join(parts)}"]
    if rows.unchecked:
        missing = ", ".join(rows.unchecked)
        lines.append(
            Line(f"Not checked against {missing}, which could not be loaded.", "bold yellow")
        )
    return lines


def _choice_lines(record: TrainingRecord) -> list[str]:
    held_out, thresholds = record.held_out, record.thresholds
    lines = []
    if losses := list(held_out.training_losses.values()):
        lines.append(
            f"Training loss went from {losses[0]:.3f} to {losses[-1]:.3f}. Kept step "
            f"{held_out.step:,} of {max(held_out.training_losses):,}, the best on held-out rows."
        )
    if thresholds.labels:
        listed = ", ".join(f"{label} {value:.3f}" for label, value in thresholds.labels.items())
        lines.append(f"Thresholds: {listed}")
    elif thresholds.crisis is not None:
        lines.append(
            f"A crisis is flagged when its probability is at least {thresholds.crisis:.3g}."
        )
    elif "recall_target" in record.settings:
        lines.append("The likeliest label already meets the recall target on the held-out rows.")
    return lines


def _held_out_table(record: TrainingRecord) -> Table:
    scores = record.held_out
    rows: list[list[Cell]] = [
        [label_metric(name).title, Number(scores.metrics[name], scores.intervals.get(name))]
        for name in _SHOWN
        if name in scores.metrics
    ]
    note = (
        "Checkpoints and thresholds were chosen on these rows, so expect lower scores from `eval`."
    )
    return Table("On the held-out rows", ["Metric", "Score [95% interval]"], rows, notes=[note])
