"""Loads a trained folder as a model."""

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from pydantic import JsonValue

from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.examples import DataOrigin, Dataset, Example
from crisisbench.core.records import digest
from crisisbench.core.runs import Prediction
from crisisbench.core.views import ANY_CRISIS, CRISIS, NO_CRISIS, ViewAnswers, crisis_score
from crisisbench.models.choice import EngineSettings, ModelChoice
from crisisbench.models.local.checkpoints import explain_failures
from crisisbench.models.local.plan import prepare_local, require_packages
from crisisbench.models.protocols import Detector, LocalModel
from crisisbench.models.trained.record import (
    TrainingRecord,
    check_files,
    confidences,
    decide,
    read_record,
    trained_at,
)
from crisisbench.settings.groups import flag_for

_DTYPES = ("float32", "bfloat16", "float16")


class _Scorer(Protocol):
    def probabilities(self, texts: Sequence[str]) -> tuple[Any, list[bool]]:
        """Return each text's probability for each label, and whether the text was shortened."""


@dataclass
class _TrainedClassifier:
    record: TrainingRecord
    load: Callable[[], _Scorer]

    @cached_property
    def _scorer(self) -> _Scorer:
        return self.load()

    def classify(self, examples: Sequence[Example]) -> list[Prediction]:
        if not examples:
            return []
        record = self.record
        rows, shortened = self._scorer.probabilities([example.text for example in examples])
        return [
            Prediction(
                id=example.id,
                labels=decide(record.data.taxonomy, confidence, record.thresholds),
                shortened=cut,
                confidence=confidence,
            )
            for example, confidence, cut in zip(
                examples, confidences(record.labels, rows), shortened, strict=True
            )
        ]


@dataclass
class _Alerts:
    """A classifier with another benchmark's labels, which says only crisis or none."""

    classifier: _TrainedClassifier

    def classify(self, examples: Sequence[Example]) -> list[Prediction]:
        own = self.classifier.record.data.taxonomy
        return [
            row.model_copy(
                update={
                    "labels": (NO_CRISIS if row.labels == (own.none_label,) else CRISIS,),
                    "confidence": {ANY_CRISIS: crisis_score(own, row.confidence)},
                }
            )
            for row in self.classifier.classify(examples)
        ]


def prepare_open(choice: ModelChoice, split: Dataset, *_: object) -> Detector | LocalModel:
    """Prepare an in-process engine's model, which may be a folder that `train` wrote."""
    return prepare_trained(choice, split) if trained_at(choice.model) else prepare_local(choice)


def prepare_trained(choice: ModelChoice, split: Dataset, *_: object) -> Detector | LocalModel:
    """Prepare a trained folder as a detector or, for an adapter, as a chat model."""
    folder = Path(choice.model).expanduser()
    record = read_record(folder)
    answers, mismatch = split.origin.taxonomy, _other_labels(choice, record, split.origin)
    as_alerts = isinstance(answers, ViewAnswers) and answers.view.is_any_crisis
    if mismatch and not (as_alerts and _can_alert(record)):
        raise mismatch
    check_files(folder, record, record.files)
    if record.method == "lora":
        return _adapter(choice, record)
    if choice.provider != "trained":
        raise InputError(f"{choice.model} is not a chat model. Run it as trained:{choice.model}.")
    engine = choice.options.engine
    usable = {"dtype", "batch_size"} if record.method == "encoder" else set()
    if unused := sorted(engine.model_dump(exclude_defaults=True).keys() - usable):
        flag = flag_for(unused[0])
        raise InputError(f"{flag} does not apply to a {record.method} detector. Leave it out.")
    sent: dict[str, JsonValue] = {}
    if record.method == "encoder":
        sent["dtype"] = engine.dtype or _DTYPES[0]
        if sent["dtype"] not in _DTYPES:
            raise unknown_choice("dtype", str(engine.dtype), _DTYPES)
    decisive = record.model_dump(mode="json", include={"files", "thresholds", "settings"})
    deployment = Deployment(
        provider="trained",
        # Always with a slash, so that publishing cannot take a word for the folder's name.
        model=choice.model if "/" in choice.model else f"./{choice.model}",
        weights=f"sha256:{digest(decisive)}",
        sent=sent,
    )
    load = _load_encoder if record.method == "encoder" else _load_tfidf
    classifier = _TrainedClassifier(record, lambda: load(folder, record, engine))
    if not mismatch:
        return Detector(deployment, classifier)
    note = f"It has the labels of {record.data.benchmark}, and any crisis among them is an alert."
    return Detector(deployment, _Alerts(classifier), (note,))


def _can_alert(record: TrainingRecord) -> bool:
    return record.method != "lora" and record.data.taxonomy.none_label is not None


def _other_labels(
    choice: ModelChoice, record: TrainingRecord, data: DataOrigin
) -> InputError | None:
    own, wanted = record.data.taxonomy, data.taxonomy
    given = {own.type_of(label) if wanted.types_only else label for label in record.labels}
    odd = sorted(given.symmetric_difference(wanted.scored_labels))
    if not odd and own.multi_label == wanted.multi_label:
        return None
    differ = f"they differ in {name_some(odd)}" if odd else "only one is multi-label"
    anyway = ""
    if record.method == "lora":
        anyway = f" To run the adapter anyway, use hf:{record.base} with --lora {choice.model}."
    elif _can_alert(record):
        anyway = " To score only whether it alerts, run `eval` with --view crisis."
    return InputError(
        f"{choice.model} was trained on the labels of {record.data.benchmark}, not those of "
        f"this {data.benchmark} data: {differ}. Give --benchmark {record.data.benchmark}, or "
        f"train on these labels.{anyway}"
    )


def _adapter(choice: ModelChoice, record: TrainingRecord) -> LocalModel:
    options, pinned = choice.options, record.base_weights or ""
    if options.engine.lora or options.engine.revision:
        raise InputError(
            f"{choice.model} names its own adapter and base weights. Leave out --lora and "
            "--revision."
        )
    provider = choice.provider
    if provider == "trained":
        provider = "vllm" if importlib.util.find_spec("vllm") else "hf"
    revision = None if pinned.startswith("sha256:") else pinned
    engine = options.engine.model_copy(update={"lora": choice.model, "revision": revision})
    trained_with = record.settings.get("chat_template_kwargs")
    template = {
        **(trained_with if isinstance(trained_with, dict) else {}),
        **options.chat_template_kwargs,
    }
    options = options.model_copy(update={"engine": engine, "chat_template_kwargs": template})
    model = prepare_local(
        choice.model_copy(update={"provider": provider, "model": record.base, "options": options})
    )
    if model.deployment.weights != pinned:
        raise InputError(
            f"{record.base} has changed since {choice.model} was trained on it. Train again, or "
            f"use {provider}:{record.base} with --lora {choice.model}."
        )
    return model


def _load_tfidf(folder: Path, record: TrainingRecord, _: EngineSettings) -> _Scorer:
    from crisisbench.models.trained.tfidf import load_tfidf

    with explain_failures(f"Cannot load {folder}"):
        return load_tfidf(folder, multi_label=record.data.taxonomy.multi_label)


def _load_encoder(folder: Path, record: TrainingRecord, engine: EngineSettings) -> _Scorer:
    require_packages(["torch", "transformers"], "An encoder needs", extra="hf")
    with explain_failures(f"Cannot load {folder}"):
        from crisisbench.models.local.encoder import EncoderModel, load_trained

        return EncoderModel(
            *load_trained(folder, len(record.labels), engine.dtype or _DTYPES[0]),
            max_length=int(str(record.settings["max_length"])),
            multi_label=record.data.taxonomy.multi_label,
            batch_size=engine.batch_size or EncoderModel.batch_size,
        )
