"""The transformers engine: which options it takes, and how its model is loaded."""

import warnings
from typing import Any

from pydantic import JsonValue

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.models.choice import ModelChoice
from crisisbench.models.local.checkpoints import Checkpoint, explain_failures
from crisisbench.models.local.plan import GenerationPlan
from crisisbench.models.protocols import BulkEngine, FatalError

_DTYPES = ("auto", "bfloat16", "float16", "float32")
# `from_pretrained` accepts many more names, and silently does nothing with some.
_ENGINE_ARGS = ("attn_implementation", "device_map", "offload_folder", "trust_remote_code")
_TO_SAVE_MEMORY = "Choose a smaller or quantised checkpoint, or --dtype bfloat16."


def packages(choice: ModelChoice) -> list[str]:
    needed = ["transformers", "torch", "accelerate"]
    if choice.options.engine.lora is not None:
        needed.append("peft")
    if choice.decoding.constrained:
        needed.append("llguidance")
    return needed


def settings(choice: ModelChoice) -> dict[str, JsonValue]:
    """Return the engine's settings that can change a reply, and refuse any it cannot honour."""
    engine = choice.options.engine
    if engine.quantization is not None:
        raise InputError(
            f"The hf: provider cannot apply the quantization {engine.quantization!r}. Use vllm:, "
            "or name a checkpoint that is already quantised."
        )
    if (engine.tensor_parallel_size or 1) > 1:
        raise InputError(
            "The hf: provider has no tensor parallelism. It spreads the layers over the visible "
            "GPUs. Use vllm:, or leave out --tensor-parallel-size and any preset that sets it."
        )
    dtype = engine.dtype or "auto"
    if dtype not in _DTYPES:
        raise unknown_choice("dtype", dtype, _DTYPES)
    for name in engine.engine_args:
        if name not in _ENGINE_ARGS:
            raise unknown_choice("engine argument for hf:", name, _ENGINE_ARGS)
    return {"dtype": dtype, **engine.engine_args}


def load(plan: GenerationPlan) -> BulkEngine:
    with explain_failures(f"Cannot load {plan.model.name}", to_save_memory=_TO_SAVE_MEMORY):
        from crisisbench.models.local.hf_engine import TransformersEngine

        model = _load_model(plan)
        if plan.adapter is not None:
            model = _with_adapter(model, plan.adapter, plan.model.name)
        return TransformersEngine(plan, model.eval())


def _load_model(plan: GenerationPlan) -> Any:
    import torch
    import transformers

    arguments: dict[str, JsonValue] = {"trust_remote_code": False}
    if torch.cuda.is_available():
        arguments["device_map"] = "auto"
    elif torch.backends.mps.is_available():
        arguments["device_map"] = "mps"
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        plan.model.fetch_weights(), output_loading_info=True, **arguments | settings(plan.choice)
    )
    # transformers fills a gap with random numbers, and only warns.
    if missing := report["missing_keys"]:
        raise FatalError(
            f"{plan.model.name} lacks {len(missing):,} of the weights of a chat model, such as "
            f"{min(missing)}. Check that it is complete and was saved for text generation."
        )
    # The model's own settings may hold a repetition penalty or the like.
    model.generation_config = transformers.GenerationConfig()
    return model


def _with_adapter(model: Any, adapter: Checkpoint, model_name: str) -> Any:
    from peft import PeftModel

    failure = f"The adapter {adapter.name} cannot be applied to {model_name}"
    with explain_failures(failure, to_save_memory=_TO_SAVE_MEMORY), warnings.catch_warnings():
        # peft only warns, and the base model would then be scored under the adapter's name.
        warnings.filterwarnings("error", message=".*missing adapter keys")
        # Left unmerged, because merging rounds small updates away in 16 bits.
        return PeftModel.from_pretrained(model, adapter.fetch_weights()).get_base_model()
