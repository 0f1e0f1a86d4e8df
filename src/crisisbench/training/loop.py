"""The training loop that encoders and adapters share. Importing this module imports torch."""

import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import torch
import transformers

from crisisbench.core.errors import CrisisbenchError
from crisisbench.models.trained.record import HeldOutScores
from crisisbench.training.job import (
    TrainingJob,
    TrainingSettings,
    TrainingStep,
    is_main_process,
    process_count,
)

TO_SAVE_MEMORY = (
    "Lower --batch-size and raise --accumulate, lower --max-length, or add "
    "--gradient-checkpointing."
)
_MOST_STEPS_BETWEEN_CHECKPOINTS = 200
_LOSSES_RECORDED = 20

# From a model and a batch: the loss, and one row of numbers for each example in the batch.
Measure = Callable[[Any, dict[str, Any]], tuple[Any, Any]]


def with_machine_defaults(settings: TrainingSettings, rows: int) -> TrainingSettings:
    """Default to bfloat16 where the hardware has it, and to at least one checkpoint an epoch."""
    if torch.cuda.is_available():
        fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        fast = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    at_once = (settings.batch_size or 1) * (settings.accumulate or 1)
    epoch = math.ceil(rows / (at_once * process_count()))
    chosen = {
        "dtype": "bfloat16" if fast else "float32",
        "checkpoint_every": min(epoch, _MOST_STEPS_BETWEEN_CHECKPOINTS),
    }
    return TrainingSettings.model_validate(chosen | settings.model_dump(exclude_none=True))


def training_arguments(job: TrainingJob, settings: TrainingSettings, **own: Any) -> Any:
    """Build the Trainer's arguments. Call it before loading the model, as it picks the device."""
    transformers.set_seed(settings.seed)
    on_cpu = not (torch.cuda.is_available() or torch.backends.mps.is_available())
    return transformers.TrainingArguments(
        output_dir=str(job.checkpoints),
        seed=settings.seed,
        num_train_epochs=settings.epochs,
        max_steps=settings.steps or -1,
        learning_rate=settings.learning_rate,
        warmup_steps=0.06,
        per_device_train_batch_size=settings.batch_size,
        per_device_eval_batch_size=settings.batch_size,
        gradient_accumulation_steps=settings.accumulate,
        bf16=settings.dtype == "bfloat16",
        use_cpu=on_cpu,
        ddp_backend="gloo" if on_cpu and process_count() > 1 else None,
        eval_strategy="steps",
        save_strategy="steps",
        eval_steps=settings.checkpoint_every,
        save_steps=settings.checkpoint_every,
        save_total_limit=2,
        load_best_model_at_end=True,
        metric_for_best_model="merit",
        greater_is_better=True,
        logging_steps=1,
        logging_nan_inf_filter=False,
        disable_tqdm=True,
        report_to="none",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        **own,
    )


def checkpoint_activations(model: Any) -> None:
    # transformers renamed it during version 5.
    renamed = getattr(model, "activation_checkpointing_enable", None)
    (renamed or model.gradient_checkpointing_enable)({"use_reentrant": False})


class _Progress(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, on_step: Callable[[TrainingStep], None]) -> None:
        self._on_step = on_step
        self._first = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._first = state.global_step
        self._on_step(TrainingStep(self._first, state.max_steps, self._first))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step >= state.max_steps:
            control.should_evaluate = control.should_save = True

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        loss, held_out = logs.get("loss"), logs.get("eval_held_out_loss")
        if loss is not None and not math.isfinite(loss):
            raise CrisisbenchError(
                f"The loss was not a number at step {state.global_step}. Lower --learning-rate, "
                "or use --dtype float32."
            )
        if loss is not None or held_out is not None:
            self._on_step(
                TrainingStep(state.global_step, state.max_steps, self._first, loss, held_out)
            )


class _Trainer(transformers.Trainer):  # type: ignore[misc]
    measure: Measure

    def compute_loss(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Any:
        return self.measure(model, inputs)[0]

    def prediction_step(self, model: Any, inputs: dict[str, Any], *_: Any, **__: Any) -> Any:
        with torch.no_grad():
            _, rows = self.measure(model, self._prepare_inputs(inputs))
        # Trainer computes metrics only where there are labels, so the rows stand in for them.
        return None, rows, rows


def fit(
    job: TrainingJob,
    arguments: Any,
    model: Any,
    *,
    examples: tuple[Sequence[Any], Sequence[Any]],
    collate: Callable[[list[Any]], dict[str, Any]],
    measure: Measure,
    summarise: Callable[[Any], dict[str, float]],
    optimiser: Any = None,
) -> HeldOutScores:
    """Train on the first `examples`, and leave `model` with the weights that do best on the second.

    `summarise` turns the held-out rows of `measure` into metrics, with `held_out_loss` and
    `merit` among them. The highest merit wins.
    """
    trainer = _Trainer(
        model=model,
        args=arguments,
        data_collator=collate,
        train_dataset=examples[0],
        eval_dataset=examples[1],
        compute_metrics=lambda rows: summarise(rows.predictions),
        callbacks=[_Progress(job.on_step if is_main_process() else lambda _: None)],
        optimizers=(optimiser, None),
    )
    trainer.measure = measure
    # `measure` gives a mean, so Trainer must itself divide it among accumulated batches.
    trainer.model_accepts_loss_kwargs = False
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train(resume_from_checkpoint=_last_checkpoint(job))
    trainer.accelerator.wait_for_everyone()
    return _history(trainer.state.log_history)


def _last_checkpoint(job: TrainingJob) -> str | None:
    """Find the latest whole checkpoint. Its state is written last, so a cut one has none."""
    whole = [
        path.parent
        for path in job.checkpoints.glob("checkpoint-*/trainer_state.json")
        if path.read_bytes().rstrip().endswith(b"\n}")
    ]
    return str(max(whole, key=lambda path: int(path.name.partition("-")[2]))) if whole else None


def _history(log: Sequence[dict[str, Any]]) -> HeldOutScores:
    checks = [entry for entry in log if "eval_merit" in entry]
    best = max(checks, key=lambda entry: entry["eval_merit"])
    steps = [entry for entry in log if "loss" in entry]
    stride = math.ceil(len(steps) / _LOSSES_RECORDED)
    spans = [steps[start : start + stride] for start in range(0, len(steps), stride)]
    return HeldOutScores(
        metrics={"loss": best["eval_held_out_loss"], "exact_match": best["eval_exact_match"]},
        step=best["step"],
        training_losses={
            span[-1]["step"]: sum(entry["loss"] for entry in span) / len(span) for span in spans
        },
        held_out_losses={entry["step"]: entry["eval_held_out_loss"] for entry in checks},
    )


# Models whose every layer has plain causal attention, and takes position ids as they are given.
_PACKABLE = ("llama", "mistral", "qwen2", "qwen3")
# Few distinct shapes keep the kernels' caches warm.
_ROUNDED_TO = 32
_PACKED_ATTENTION = "shared_start"


class Exchange(NamedTuple):
    prompt: list[int]
    answer: list[int]


def batching_for(model: Any) -> Callable[[Sequence[Exchange]], dict[str, Any]]:
    """Return `packed` if the model can be set up to read it, and otherwise `padded`."""
    if model.config.model_type not in _PACKABLE or getattr(model.config, "sliding_window", None):
        return padded
    transformers.AttentionInterface.register(_PACKED_ATTENTION, _attend_by_row)
    model.set_attn_implementation(_PACKED_ATTENTION)
    return packed if model.config._attn_implementation == _PACKED_ATTENTION else padded


def packed(rows: Sequence[Exchange]) -> dict[str, Any]:
    """Pack a batch into one sequence: the prompts' shared prefix once, then the rest of each row.

    A row sees only the shared prefix and itself, so the loss is that of separate rows. The
    instructions are often longer than a post, and are computed once and not once a row.
    """
    columns = zip(*(row.prompt[:-1] for row in rows), strict=False)
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    tokens, positions = rows[0].prompt[:shared], list(range(shared))
    lengths, ends = [shared], []
    for row in rows:
        own = (row.prompt + row.answer)[shared:-1]
        tokens += own
        positions += range(shared, shared + len(own))
        lengths.append(len(own))
        ends.append((0, len(tokens)))
    padding = [0] * (-len(tokens) % _ROUNDED_TO)
    return {
        "input_ids": torch.tensor([tokens + padding]),
        "position_ids": torch.tensor([positions + padding]),
        "part_lengths": (*lengths, len(padding)),
        "answers": _answers(rows, ends),
    }


def _attend_by_row(
    _layer: Any, query: Any, key: Any, value: Any, _mask: Any, *, part_lengths: Any, **given: Any
) -> tuple[Any, None]:
    """Apply causal attention in which each later part sees only the first part and itself."""
    # On a CPU, attention is twice as fast in float32 as in bfloat16.
    dtype = torch.float32 if value.is_cpu else value.dtype
    queries, keys, values = (
        states.to(dtype).split(part_lengths, 2) for states in (query, key, value)
    )
    outputs = []
    with torch.autocast(value.device.type, enabled=False):
        for part in (part for part, length in enumerate(part_lengths) if length):
            seen = sorted({0, part})
            own, total = part_lengths[part], sum(part_lengths[index] for index in seen)
            outputs.append(
                torch.nn.functional.scaled_dot_product_attention(
                    queries[part],
                    torch.cat([keys[index] for index in seen], 2),
                    torch.cat([values[index] for index in seen], 2),
                    attn_mask=value.new_ones(own, total, dtype=torch.bool).tril(total - own),
                    dropout_p=given.get("dropout", 0.0),
                    scale=given.get("scaling"),
                    enable_gqa=True,
                )
            )
    return torch.cat(outputs, 2).to(value.dtype).transpose(1, 2).contiguous(), None


def padded(rows: Sequence[Exchange]) -> dict[str, Any]:
    """Give each row its own sequence. Padding comes last, where no real token can attend to it."""
    sequences = [(row.prompt + row.answer)[:-1] for row in rows]
    width = max(map(len, sequences))
    return {
        "input_ids": torch.tensor(
            [sequence + [0] * (width - len(sequence)) for sequence in sequences]
        ),
        "answers": _answers(rows, list(enumerate(map(len, sequences)))),
    }


def _answers(rows: Sequence[Exchange], ends: Sequence[tuple[int, int]]) -> Any:
    """List each answer token with its row, and the sequence and position that predict it."""
    return torch.tensor(
        [
            (number, sequence, position, token)
            for number, (row, (sequence, end)) in enumerate(zip(rows, ends, strict=True))
            for position, token in enumerate(row.answer, start=end - len(row.answer))
        ]
    )


def measure(model: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
    """Return the mean loss of an answer token, and each row's loss, tokens and wrong tokens."""
    inputs = dict(batch)
    row, sequence, position, token = inputs.pop("answers").T
    # Logits over the whole prompt would take more memory than the rest of the pass.
    kept, place = position.unique(return_inverse=True)
    logits = model(**inputs, logits_to_keep=kept, use_cache=False).logits
    # A model that ignores `logits_to_keep` returns every position.
    logits = logits[sequence, place if logits.shape[1] == len(kept) else position].float()
    losses = torch.nn.functional.cross_entropy(logits, token, reduction="none")
    wrong = (logits.argmax(-1) != token).float()
    by_token = torch.stack([losses.detach(), torch.ones_like(wrong), wrong], dim=1)
    return losses.mean(), by_token.new_zeros(int(row[-1]) + 1, 3).index_add(0, row, by_token)


def summarise(rows: Any) -> dict[str, float]:
    """Score a checkpoint. An answer matches exactly if each of its tokens is the likeliest."""
    loss = float(rows[:, 0].sum() / rows[:, 1].sum())
    return {"held_out_loss": loss, "merit": -loss, "exact_match": float((rows[:, 2] == 0).mean())}
