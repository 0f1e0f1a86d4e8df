"""Fine-tunes a transformer encoder, with a single- or multi-label head."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example
from crisisbench.models.local.checkpoints import Checkpoint, explain_failures
from crisisbench.models.trained.record import Thresholds, confidences
from crisisbench.training.job import FitResult, TrainingJob, TrainingRows, is_main_process
from crisisbench.training.thresholds import score_held_out

if TYPE_CHECKING:
    from crisisbench.models.local.encoder import EncoderModel

_USUAL_LENGTH = 512
# The head is randomly initialised, and would converge slowly at the encoder's learning rate.
_HEAD_LEARNING_RATE_FACTOR = 30
_LOSS_BREAKS_TIES = 1e-4


def fit_encoder(job: TrainingJob, base: Checkpoint) -> FitResult:
    import torch

    from crisisbench.models.local.encoder import EncoderModel, load_base
    from crisisbench.training import loop

    rows, labels = job.rows, job.rows.taxonomy.scored_labels
    settings = loop.with_machine_defaults(job.settings, len(rows.trained))
    with explain_failures(f"Cannot train {base.name}", to_save_memory=loop.TO_SAVE_MEMORY):
        arguments = loop.training_arguments(
            job,
            settings,
            train_sampling_strategy="group_by_length",
            ddp_find_unused_parameters=True,
        )
        network, tokenizer = load_base(
            base.fetch_weights(), base.name, len(labels), dtype="float32"
        )
        length = _max_length(settings.max_length, network.encoder.config, tokenizer, base.name)
        model = EncoderModel(
            network.to(arguments.device), tokenizer, length, rows.taxonomy.multi_label
        )
        if settings.gradient_checkpointing:
            loop.checkpoint_activations(network.encoder)
        trained, held_out = (
            _encoded(model, labels, part) for part in (rows.trained, rows.held_out)
        )
        groups = [
            {"params": network.encoder.parameters(), "lr": arguments.learning_rate},
            {
                "params": network.head.parameters(),
                "lr": arguments.learning_rate * _HEAD_LEARNING_RATE_FACTOR,
            },
        ]
        history = loop.fit(
            job,
            arguments,
            network,
            examples=(trained, held_out),
            collate=lambda batch: (
                model.pad([item["input_ids"] for item in batch])
                | {key: torch.tensor([item[key] for item in batch]) for key in ("targets", "row")}
            ),
            measure=_measure(model, torch.tensor([item["targets"] for item in trained])),
            summarise=lambda measured: _summarise(rows, measured),
            optimiser=torch.optim.AdamW(groups, fused=True),
        )
        # Thresholds are set on the numbers that `eval` will get, which are in full precision.
        network.__dict__.pop("forward", None)
        network.eval()
        probabilities, _ = model.probabilities([example.text for example in rows.held_out])
        if is_main_process():
            model.save(job.output)
    return FitResult(
        settings.model_copy(update={"max_length": length}),
        history,
        libraries=("torch", "transformers"),
        confidences=confidences(labels, probabilities),
    )


def _max_length(asked: int | None, config: Any, tokenizer: Any, name: str) -> int:
    positions = getattr(config, "max_position_embeddings", None) or tokenizer.model_max_length
    most = int(min(positions, tokenizer.model_max_length))
    if asked is not None and asked > most:
        raise InputError(f"{name} reads at most {most:,} tokens. Lower --max-length.")
    return asked or min(most, _USUAL_LENGTH)


def _encoded(
    model: "EncoderModel", labels: Sequence[str], examples: Sequence[Example]
) -> list[dict[str, Any]]:
    from crisisbench.models.local.encoder import encode_texts

    texts = [example.text for example in examples]
    tokens, _ = encode_texts(model.tokenizer, texts, model.max_length)
    return [
        {
            "input_ids": ids,
            "targets": [float(label in (example.gold or ())) for label in labels],
            "row": row,
        }
        for row, (ids, example) in enumerate(zip(tokens, examples, strict=True))
    ]


def _measure(model: "EncoderModel", all_targets: Any) -> Callable[..., tuple[Any, Any]]:
    import torch
    from torch.nn import functional

    # Without the square root, the rows of rare labels would dominate the gradient.
    shares = all_targets.sum(0).clamp(min=1) / len(all_targets)
    rarity = shares.rsqrt() if model.multi_label else shares.rsqrt() / shares.sqrt().sum()

    def measure(network: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
        logits = network(batch["input_ids"], batch["attention_mask"]).float()
        targets, weights = batch["targets"], rarity.to(logits.device)
        if model.multi_label:
            losses = functional.binary_cross_entropy_with_logits(
                logits, targets, pos_weight=weights, reduction="none"
            ).mean(1)
        else:
            losses = functional.cross_entropy(logits, targets, weight=weights, reduction="none")
        by_row = torch.column_stack([batch["row"], losses, model.activate(logits)])
        return losses.mean(), by_row.detach()

    return measure


def _summarise(rows: TrainingRows, measured: Any) -> dict[str, float]:
    """Score a checkpoint. Exact match alone would favour one that ignores the rare labels."""
    # Trainer groups the held-out rows by length too.
    measured = measured[measured[:, 0].argsort()]
    loss = float(measured[:, 1].mean())
    scored = confidences(rows.taxonomy.scored_labels, measured[:, 2:])
    metrics = score_held_out(rows, scored, Thresholds(), resamples=0).metrics
    merit = (metrics["exact_match"] + metrics["macro_f1"]) / 2 - _LOSS_BREAKS_TIES * loss
    return {"held_out_loss": loss, "exact_match": metrics["exact_match"], "merit": merit}
