"""Generates replies with transformers. Importing this module imports torch."""

import copy
import inspect
import json
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from transformers import DynamicCache, LogitsProcessorList, TopPLogitsWarper

from crisisbench.core.chat import Reply, Request, Stop
from crisisbench.models.local.checkpoints import explain_failures
from crisisbench.models.local.plan import GenerationPlan, TokenizedPrompt
from crisisbench.models.protocols import FatalError


class Grammars:
    """Constrains replies to their JSON schemas."""

    def __init__(self, plan: GenerationPlan) -> None:
        self._plan = plan

    @cached_property
    def _vocabulary(self) -> Any:
        from llguidance.hf import from_tokenizer

        return from_tokenizer(self._plan.template.tokenizer)

    def start(self, prompt: TokenizedPrompt) -> Any:
        from llguidance import LLMatcher

        # Given free whitespace, a small model can spend its whole reply on it.
        grammar = LLMatcher.grammar_from_json_schema(
            json.dumps(prompt.schema),
            {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "},
        )
        return LLMatcher(self._vocabulary, grammar, log_level=0)


class Generation:
    def __init__(self, plan: GenerationPlan, prompt: TokenizedPrompt, grammars: Grammars) -> None:
        self.prompt = prompt
        self.output: list[int] = []
        self._logprobs: list[dict[int, float]] = []
        self.stop: Stop | None = None
        self._plan = plan
        # Each row has its own generator, so that a sample does not depend on the rest of the batch.
        self._random = torch.Generator().manual_seed(prompt.seed)
        self._grammar = None if prompt.schema is None else grammars.start(prompt)

    def advance(self, logits: torch.Tensor) -> None:
        logits = logits.to("cpu", torch.float32)
        if logits.max().isnan():
            raise FatalError("The model's output overflowed. Try --dtype bfloat16 or float32.")
        if self._grammar is not None:
            logits = logits.masked_fill(~self._allowed(len(logits)), -torch.inf)
        token = self._sample(logits) if self._plan.temperature else int(logits.argmax())
        self.output.append(token)
        if count := self._plan.choice.top_logprobs:
            logprobs = logits.log_softmax(-1)
            kept = [*logprobs.topk(count).indices.tolist(), token]
            self._logprobs.append({index: float(logprobs[index]) for index in kept})
        if token in self._plan.stop_tokens:
            self.stop = Stop.DONE
        elif len(self.output) >= self._plan.output_cap:
            self.stop = Stop.LENGTH
        elif self._grammar is not None:
            self._grammar.consume_token(token)

    def result(self, *, cached: int = 0) -> tuple[int, Reply]:
        assert self.stop is not None
        reply = self._plan.reply(
            self.prompt, self.output, self.stop, cached=cached, logprobs=self._logprobs
        )
        return self.prompt.position, reply

    def _allowed(self, size: int) -> torch.Tensor:
        assert self._grammar is not None
        bias = bytearray(self._grammar.compute_logit_bias())
        if self._grammar.is_error():
            cause = self._grammar.get_error().splitlines()[0]
            raise FatalError(
                f"Cannot constrain replies to the schema: {cause}. Leave out --constrained."
            )
        # A model's output layer is often padded beyond its tokenizer.
        return torch.frombuffer(bias.ljust(size, b"\0"), dtype=torch.uint8)[:size] > 0

    def _sample(self, logits: torch.Tensor) -> int:
        scores = logits[None] / self._plan.temperature
        if self._plan.top_p < 1:
            scores = TopPLogitsWarper(self._plan.top_p)(None, scores)
        return int(torch.multinomial(scores[0].softmax(-1), 1, generator=self._random))


# Without --batch-size, a batch is as many rows as fit in this many tokens, replies included.
_TOKEN_BUDGET = 65_536
_MAX_BATCH_SIZE = 16
# These accept padding after a cached prefix. The tests compare them with unbatched output.
PREFIX_CACHED = ("gemma", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3")

_Results = list[tuple[int, Reply]]


class TransformersEngine:
    def __init__(self, plan: GenerationPlan, model: Any) -> None:
        self._plan, self._model = plan, model
        self._grammars = Grammars(plan)

    def generate(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        prompts, too_long = self._plan.encode(requests)
        yield from too_long
        if not prompts:
            return
        # Sorting by length minimises padding.
        prompts.sort(key=lambda prompt: len(prompt.tokens))
        capacity = len(prompts[-1].tokens) + self._plan.output_cap
        fitting = max(1, min(_MAX_BATCH_SIZE, _TOKEN_BUDGET // capacity))
        size = min(self._plan.choice.options.engine.batch_size or fitting, len(prompts))
        steps = self._in_batches(prompts, size)
        advice = f"Lower --batch-size (now {size}) or --context. Finished replies are kept."
        while True:
            with (
                explain_failures(f"{self._plan.model.name} stopped", to_save_memory=advice),
                torch.inference_mode(),
            ):
                finished = next(steps, None)
            if finished is None:
                return
            yield from finished

    def _in_batches(self, prompts: list[TokenizedPrompt], size: int) -> Iterator[_Results]:
        """Generate batch by batch. The prompts' shared prefix is computed once and then copied."""
        prefix = self._shared_prefix(prompts)
        # transformers renamed this argument during version 5.
        renamed = "cache" in inspect.signature(self._model.forward).parameters
        argument = "cache" if renamed else "past_key_values"
        cache = {argument: DynamicCache(config=self._model.config)} if prefix else {}
        if prefix:
            tokens = torch.tensor([prefix], device=self._model.device)
            self._model(input_ids=tokens, use_cache=True, logits_to_keep=1, **cache)
        for start in range(0, len(prompts), size):
            batch = prompts[start : start + size]
            generations = [Generation(self._plan, prompt, self._grammars) for prompt in batch]
            copied = copy.deepcopy(cache)
            if prefix:
                copied[argument].batch_repeat_interleave(len(generations))
            self._generate_batch(generations, prefix, copied)
            yield [
                generation.result(cached=0 if generation.prompt is prompts[0] else len(prefix))
                for generation in generations
            ]

    def _shared_prefix(self, prompts: list[TokenizedPrompt]) -> list[int]:
        config = self._model.config
        # A fused attention kernel assumes that padding is on the left.
        attention = self._plan.choice.options.engine.engine_args.get("attn_implementation", "sdpa")
        if config.model_type not in PREFIX_CACHED or attention not in ("sdpa", "eager"):
            return []
        # A sliding window would count the padding as distance.
        if any(DynamicCache(config=config).is_sliding):
            return []
        # Each prompt keeps a token of its own, whose logits start the reply.
        return list(os.path.commonprefix([prompt.tokens[:-1] for prompt in prompts]))  # noqa: RUF071

    def _generate_batch(
        self, generations: list[Generation], prefix: list[int], cache: dict[str, Any]
    ) -> None:
        """Run the model through `generate`, while each `Generation` samples its own tokens."""

        def choose(_tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            chosen = torch.full_like(scores, -torch.inf)
            for index, generation in enumerate(generations):
                if generation.stop is None:
                    generation.advance(scores[index])
                chosen[index, generation.output[-1]] = 0
            return chosen

        stops = sorted(self._plan.stop_tokens)
        padding = stops[0] if stops else 0
        width = max(len(generation.prompt.tokens) for generation in generations)
        gaps = [width - len(generation.prompt.tokens) for generation in generations]
        shared = len(prefix)
        tokens = [
            prefix + [padding] * gap + generation.prompt.tokens[shared:]
            for gap, generation in zip(gaps, generations, strict=True)
        ]
        mask = [[1] * shared + [0] * gap + [1] * (width - shared - gap) for gap in gaps]
        self._model.generate(
            input_ids=torch.tensor(tokens, device=self._model.device),
            attention_mask=torch.tensor(mask, device=self._model.device),
            logits_processor=LogitsProcessorList([choose]),
            do_sample=False,
            use_cache=True,
            max_new_tokens=self._plan.output_cap,
            eos_token_id=stops or None,
            pad_token_id=padding,
            **cache,
        )
