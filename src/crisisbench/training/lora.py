"""Tunes a chat model with LoRA or QLoRA, on the same prompts that evaluation sends."""

from collections.abc import Sequence
from typing import Any

from crisisbench.core.chat import Message
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example
from crisisbench.models.local.checkpoints import explain_failures
from crisisbench.models.local.plan import GenerationPlan
from crisisbench.scoring.intervals import share_interval
from crisisbench.tasks.classify.prompter import ClassifyPrompter, answer_text
from crisisbench.training.job import FitResult, TrainingJob, TrainingSettings, is_main_process

_QUESTION, _ANSWER = "probe-question", "probe-answer"
_NOT_FOR_TEXT = r".*(vision|visual|audio|multi_modal).*"


def fit_lora(job: TrainingJob, plan: GenerationPlan, task: ClassifyPrompter) -> FitResult:
    from crisisbench.training import loop

    settings = loop.with_machine_defaults(job.settings, len(job.rows.trained))
    settings = settings.model_copy(
        update={
            "max_length": plan.choice.decoding.prompt_budget,
            "lora_alpha": settings.lora_alpha or 2 * (settings.lora_rank or 0),
        }
    )
    opening, closing = _answer_delimiters(plan)
    shortened = 0

    def exchanges(examples: Sequence[Example]) -> list[loop.Exchange]:
        nonlocal shortened
        made = []
        for example in examples:
            request, cut = task.request(example)
            shortened += cut
            answer = _tokens(plan, opening + answer_text(job.rows.taxonomy, example.gold or ()))
            made.append(loop.Exchange(plan.template.encode(request.messages), answer + closing))
        return made

    examples = exchanges(job.rows.trained), exchanges(job.rows.held_out)
    with explain_failures(f"Cannot train {plan.model.name}", to_save_memory=loop.TO_SAVE_MEMORY):
        arguments = loop.training_arguments(job, settings, ddp_find_unused_parameters=False)
        model = _peft_model(plan, settings, arguments.device)
        if settings.gradient_checkpointing:
            loop.checkpoint_activations(model.get_base_model())
        held_out = loop.fit(
            job,
            arguments,
            model,
            examples=examples,
            collate=loop.batching_for(model.get_base_model()),
            measure=loop.measure,
            summarise=loop.summarise,
        )
        if is_main_process():
            model.peft_config["default"].base_model_name_or_path = plan.model.name
            model.save_pretrained(job.output, save_embedding_layers=False)
            # peft's model card is an empty form with the path of the hub cache in it.
            (job.output / "README.md").unlink(missing_ok=True)
    count = len(job.rows.held_out)
    interval = share_interval(held_out.metrics["exact_match"], count)
    libraries = ["torch", "transformers", "peft"]
    if settings.qlora:
        libraries.append("bitsandbytes")
    return FitResult(
        settings,
        held_out.model_copy(update={"intervals": {"exact_match": interval}}),
        libraries=tuple(libraries),
        notes=(f"Posts shortened to fit --max-length: {shortened:,}.",) if shortened else (),
    )


def _tokens(plan: GenerationPlan, text: str) -> list[int]:
    return list(plan.template.tokenizer.encode(text, add_special_tokens=False))


def _answer_delimiters(plan: GenerationPlan) -> tuple[str, list[int]]:
    """Return the text that the chat template puts before an answer, and the tokens after it."""
    if plan.template.opened_block:
        raise InputError(
            f"The chat template of {plan.model.name} makes the model reason before it answers, but "
            "the training answers have no reasoning. Turn reasoning off, for example with "
            "--template-arg enable_thinking=false."
        )
    tokenizer, arguments = plan.template.tokenizer, plan.choice.options.chat_template_kwargs
    turns = [
        Message(role="user", content=_QUESTION).model_dump(),
        Message(role="assistant", content=_ANSWER).model_dump(),
    ]
    with explain_failures(f"The chat template of {plan.model.name} failed"):
        prompt = tokenizer.apply_chat_template(
            turns[:1], tokenize=False, add_generation_prompt=True, **arguments
        )
        whole = tokenizer.apply_chat_template(turns, tokenize=False, **arguments)
    before, _, after = whole.partition(_ANSWER)
    opening = before.removeprefix(prompt) if before.startswith(prompt) else ""
    closing = _tokens(plan, after)
    for length, token in enumerate(closing, start=1):
        if token in plan.stop_tokens:
            return opening, closing[:length]
    return opening, [tokenizer.eos_token_id]


def _peft_model(plan: GenerationPlan, settings: TrainingSettings, device: Any) -> Any:
    import peft
    import transformers

    loading: dict[str, Any] = {"dtype": settings.dtype, "device_map": {"": device}}
    if settings.qlora:
        loading["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=settings.dtype,
        )
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        plan.model.fetch_weights(), trust_remote_code=False, output_loading_info=True, **loading
    )
    if report["missing_keys"]:
        raise InputError(
            f"{plan.model.name} lacks some of the weights of a chat model, such as "
            f"{min(report['missing_keys'])}. Check that it is complete."
        )
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha,
        target_modules="all-linear",
        # An image encoder gets no gradient from text.
        exclude_modules=_NOT_FOR_TEXT if hasattr(model.config, "vision_config") else None,
    )
    adaptable = peft.get_peft_model(model, config)
    for layer in adaptable.modules():
        # Under autocast, peft's copy of each input in float32 would only be cast back.
        if hasattr(layer, "cast_input_dtype_enabled"):
            layer.cast_input_dtype_enabled = False
        # On a CPU, the first held-out pass would repack the 4-bit weights for inference alone.
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    return adaptable
