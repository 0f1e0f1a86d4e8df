"""The vLLM engine: which options it takes, how it starts, and how requests are queued."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from pydantic import JsonValue

from crisisbench.core.chat import Reply, Request, Stop
from crisisbench.core.errors import InputError
from crisisbench.models.choice import ModelChoice
from crisisbench.models.local.checkpoints import explain_failures
from crisisbench.models.local.plan import GenerationPlan, TokenizedPrompt, adapter_rank
from crisisbench.models.protocols import BulkEngine

_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_STOPS = {"stop": Stop.DONE, "length": Stop.LENGTH}
# Passed through, these would make the run's record untrue, or put a secret in it.
_RESERVED = {
    "model": "use --model",
    "revision": "use --revision",
    "tokenizer": "the model's own tokenizer is always used",
    "tokenizer_revision": "use --revision",
    "chat_template": "the model's own template is always used",
    "max_model_len": "use --context",
    "enable_lora": "use --lora",
    "generation_config": "the run's own decoding settings are always used",
    "override_generation_config": "the run's own decoding settings are always used",
    "seed": "each repeat has its own seed",
    "hf_token": "set HF_TOKEN",
}
# These are not recorded, so that a run which ran out of memory resumes with smaller values.
_CAPACITY = ("gpu_memory_utilization", "max_num_seqs", "max_num_batched_tokens")
_PRIVACY = {"VLLM_NO_USAGE_STATS": "1", "VLLM_DO_NOT_TRACK": "1"}
_ENVIRONMENT_DEFAULTS = {
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
    "VLLM_LOGGING_LEVEL": "WARNING",
    # Scheduling in this process repeats exactly, and its failures reach us with their cause.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
}
_TO_SAVE_MEMORY = (
    "Raise --tensor-parallel-size, lower --context or --batch-size, use a quantised checkpoint, "
    "or change --engine-arg gpu_memory_utilization."
)


def packages(_choice: ModelChoice) -> list[str]:
    return ["vllm"]


def settings(choice: ModelChoice) -> dict[str, JsonValue]:
    """Return the engine's settings that can change a reply, and refuse any it cannot honour."""
    return {name: value for name, value in _arguments(choice).items() if name not in _CAPACITY}


def _arguments(choice: ModelChoice) -> dict[str, JsonValue]:
    engine = choice.options.engine
    for name in engine.engine_args:
        if name in _RESERVED:
            raise InputError(f"Leave out the engine argument {name}: {_RESERVED[name]}.")
    if engine.engine_args.get("data_parallel_size", 1) != 1:
        raise InputError(
            "vLLM cannot run data-parallel in one process. Use --tensor-parallel-size, or start "
            "`vllm serve --generation-config vllm --data-parallel-size N` and evaluate "
            f"compatible:{choice.model}."
        )
    options: dict[str, JsonValue] = {
        "dtype": engine.dtype,
        "quantization": engine.quantization,
        "tensor_parallel_size": engine.tensor_parallel_size,
        "max_num_seqs": engine.batch_size,
    }
    chosen = {name: value for name, value in options.items() if value is not None}
    for name, value in chosen.items():
        if engine.engine_args.get(name, value) != value:
            raise InputError(
                f"{name} is set to {value} by an option and to {engine.engine_args[name]} by an "
                "engine argument. Keep one of them."
            )
    defaults: dict[str, JsonValue] = {"dtype": "auto", "enable_prefix_caching": True}
    if choice.decoding.constrained:
        # Given free whitespace, a small model can spend its whole reply on it.
        defaults["structured_outputs_config"] = {
            "backend": "xgrammar",
            "disable_any_whitespace": True,
        }
    return defaults | chosen | engine.engine_args


def load(plan: GenerationPlan) -> BulkEngine:
    arguments: dict[str, Any] = {
        "max_model_len": plan.window,
        # Keeps the model's own sampling settings, such as a repetition penalty, out of the run.
        "generation_config": "vllm",
    }
    if plan.adapter is not None:
        rank = adapter_rank(plan.adapter)
        if rank > _LORA_RANKS[-1]:
            raise InputError(
                f"{plan.adapter.name} has rank {rank}, and vLLM takes at most {_LORA_RANKS[-1]}. "
                "Use hf:, or merge the adapter into the model."
            )
        arguments["enable_lora"] = True
        arguments["max_lora_rank"] = next(size for size in _LORA_RANKS if size >= rank)
    # vLLM reads these as it is imported.
    os.environ.update(_PRIVACY)
    for name, value in _ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    with explain_failures(
        f"vLLM could not start {plan.model.name}", to_save_memory=_TO_SAVE_MEMORY
    ):
        from vllm import LLM
        from vllm.lora.request import LoRARequest

        lora = plan.adapter and LoRARequest("adapter", 1, plan.adapter.fetch_weights())
        llm = LLM(model=plan.model.fetch_weights(), **arguments | _arguments(plan.choice))
    return _VllmEngine(plan, llm, lora)


class _VllmEngine:
    """Steps the engine itself, since `LLM.generate` returns nothing until every row is done."""

    def __init__(self, plan: GenerationPlan, llm: Any, lora: Any) -> None:
        self._plan, self._llm, self._lora = plan, llm, lora
        self._ids = map(str, itertools.count())

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        prompts, too_long = self._plan.encode(requests)
        yield from too_long
        engine = self._llm.llm_engine
        pending = {next(self._ids): prompt for prompt in prompts}
        with self._explain_failures():
            for key, prompt in pending.items():
                tokens = {"type": "token", "prompt_token_ids": prompt.tokens}
                engine.add_request(key, tokens, self._sampling(prompt), lora_request=self._lora)
        while pending and engine.has_unfinished_requests():
            with self._explain_failures():
                outputs = engine.step()
            for output in outputs:
                # An id that is not pending is left over from a call that was abandoned.
                if output.finished and output.request_id in pending:
                    prompt = pending.pop(output.request_id)
                    yield prompt.position, self._reply(prompt, output)
        for prompt in pending.values():
            yield prompt.position, Reply(stop=Stop.ERROR, detail="vLLM dropped the request.")

    def _explain_failures(self) -> AbstractContextManager[None]:
        adapter = f" with the adapter {self._plan.adapter.name}" if self._plan.adapter else ""
        failure = f"vLLM failed to run {self._plan.model.name}{adapter}"
        return explain_failures(failure, to_save_memory=_TO_SAVE_MEMORY)

    def _sampling(self, prompt: TokenizedPrompt) -> Any:
        from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams

        plan, schema = self._plan, prompt.schema
        return SamplingParams(
            temperature=plan.temperature,
            top_p=plan.top_p,
            max_tokens=plan.output_cap,
            seed=prompt.seed if plan.temperature else None,
            stop_token_ids=sorted(plan.stop_tokens),
            structured_outputs=None if schema is None else StructuredOutputsParams(json=schema),
            logprobs=plan.choice.top_logprobs or None,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )

    def _reply(self, prompt: TokenizedPrompt, output: Any) -> Reply:
        completion = output.outputs[0]
        stop = _STOPS.get(completion.finish_reason)
        if stop is None:
            detail = f"vLLM ended the request with {completion.finish_reason!r}."
            return Reply(stop=Stop.ERROR, detail=detail)
        cached = output.num_cached_tokens or 0
        places = (completion.logprobs or ()) if self._plan.choice.top_logprobs else ()
        logprobs = [{token: entry.logprob for token, entry in top.items()} for top in places]
        tokens = completion.token_ids
        return self._plan.reply(prompt, tokens, stop, cached=cached, logprobs=logprobs)
