"""Runs an `hf:` text-classification model, which gives labels and takes no prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.examples import Dataset, Example
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.models.choice import EngineSettings, ModelChoice
from crisisbench.models.detectors.answers import DetectorSettings, LabelMap
from crisisbench.models.local.checkpoints import Checkpoint, explain_failures, find_checkpoint
from crisisbench.models.protocols import Detector, Model
from crisisbench.models.trained.loader import prepare_open
from crisisbench.models.trained.record import trained_at

_THRESHOLD = 0.5
# Later digits vary with the batch.
_DIGITS = 6
# A tokenizer that does not know its model's limit gives an absurdly large one.
_PLAUSIBLE_LENGTH = 1_000_000


def prepare_hf(choice: ModelChoice, split: Dataset, settings: DetectorSettings) -> Model:
    """Prepare whatever an `hf:` name holds: a text classifier, a trained folder or a chat model."""
    if not trained_at(choice.model) and (
        classifier := _prepare_classifier(choice, split.origin.taxonomy, settings)
    ):
        return classifier
    return prepare_open(choice, split)


def _prepare_classifier(
    choice: ModelChoice, taxonomy: Taxonomy, settings: DetectorSettings
) -> Detector | None:
    """Return a text classifier, or None for another kind of model or without the `hf` extra."""
    engine = choice.options.engine
    if choice.options.base_url or not all(map(find_spec, ("torch", "transformers"))):
        return None
    checkpoint = find_checkpoint(choice.model, engine.revision)
    config = checkpoint.read_config("config.json")
    kinds = config.get("architectures") or ()
    if not any(str(kind).endswith("ForSequenceClassification") for kind in kinds):
        return None
    if engine.lora or engine.quantization or engine.engine_args or engine.tensor_parallel_size:
        raise InputError(
            f"{choice.model} is a text classifier. Leave out --lora, --quantization, --engine-arg "
            "and --tensor-parallel-size."
        )
    # Where a config names no labels, transformers numbers two.
    by_id = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
    names = tuple(str(by_id[key]) for key in sorted(by_id, key=int))
    problem = config.get("problem_type")
    independent = problem == "multi_label_classification"
    if problem == "regression" or (len(names) < 2 and not independent):
        raise InputError(
            f"{choice.model} gives a number, not a label. Turn it into a score from 0 to 1 in a "
            "function, and run that as python:module:function."
        )
    labels = LabelMap(taxonomy, settings.label_map)
    if unknown := [name for name in names if labels.ours(name) is None]:
        raise labels.unmapped(f"{choice.model} gives the labels {name_some(unknown, most=30)}")
    deployment = Deployment(
        provider="hf",
        model=choice.model,
        weights=checkpoint.identity,
        sent={"dtype": engine.dtype or "float32", **labels.recorded},
    )
    classifier = _TextClassifier(checkpoint, engine, names, independent, labels)
    return Detector(deployment, classifier)


@dataclass
class _TextClassifier:
    checkpoint: Checkpoint
    engine: EngineSettings
    names: tuple[str, ...]
    # Each label has a probability of its own.
    independent: bool
    labels: LabelMap

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        import torch
        import transformers

        folder = self.checkpoint.fetch_weights()
        model, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            folder,
            dtype=self.engine.dtype or "float32",
            trust_remote_code=False,
            output_loading_info=True,
        )
        if missing := report["missing_keys"]:
            raise InputError(f"{self.checkpoint.name} lacks some weights, such as {min(missing)}.")
        if torch.accelerator.is_available():
            model = model.to(torch.accelerator.current_accelerator())
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        return model.eval(), tokenizer

    def classify_in_batches(self, examples: Sequence[Example]) -> Iterator[dict[int, Prediction]]:
        failure = f"{self.checkpoint.name} could not be run"
        explained = partial(explain_failures, failure, to_save_memory="Lower --batch-size.")
        with explained():
            from crisisbench.models.local.encoder import BATCH_SIZE, batches_by_length, encode_texts

            model, tokenizer = self._loaded
            texts = [example.text for example in examples]
            tokens, shortened = encode_texts(tokenizer, texts, _max_length(model.config, tokenizer))
        can_pad = None not in (tokenizer.pad_token_id, getattr(model.config, "pad_token_id", None))
        size = (self.engine.batch_size or BATCH_SIZE) if can_pad else 1
        for rows in batches_by_length(tokens, size):
            with explained():
                scores = self._probabilities([tokens[row] for row in rows], pad=can_pad)
            yield {
                row: self._predict(examples[row], own).model_copy(
                    update={"shortened": shortened[row]}
                )
                for row, own in zip(rows, scores, strict=True)
            }

    def _predict(self, example: Example, scores: list[float]) -> Prediction:
        prediction = self.labels.predict(example, self._answer(scores))
        if prediction.outcome is not Outcome.OK:
            return prediction
        by_label = self.labels.scores(example, dict(zip(self.names, scores, strict=True)))
        rounded = {label: round(score, _DIGITS) for label, score in by_label.items()}
        return prediction.model_copy(update={"confidence": rounded or None})

    def _probabilities(self, tokens: list[list[int]], *, pad: bool) -> Any:
        import torch

        model, tokenizer = self._loaded
        batch = tokenizer.pad({"input_ids": tokens}, padding=pad, return_tensors="pt")
        with torch.inference_mode():
            logits = model(**batch.to(model.device)).logits.float()
        if not logits.isfinite().all():
            raise InputError(
                f"The output of {self.checkpoint.name} overflowed. Use --dtype float32."
            )
        return (logits.sigmoid() if self.independent else logits.softmax(-1)).tolist()

    def _answer(self, scores: list[float]) -> list[str]:
        ranked = sorted(zip(scores, self.names, strict=True), reverse=True)
        if not self.independent:
            return [ranked[0][1]]
        taxonomy = self.labels.taxonomy
        none = (taxonomy.none_label,) if taxonomy.none_label else ()
        given = [name for score, name in ranked if score >= _THRESHOLD]
        crises = [name for name in given if not none or self.labels.ours(name) != none]
        if taxonomy.multi_label:
            return crises
        return crises[:1] or given[:1] or list(none)


def _max_length(config: Any, tokenizer: Any) -> int:
    positions = getattr(config, "max_position_embeddings", None) or _PLAUSIBLE_LENGTH
    declared: int = tokenizer.model_max_length
    # RoBERTa models reserve two positions for padding.
    return declared if declared <= positions else positions - 2
