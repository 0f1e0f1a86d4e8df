"""Prepares an open model's weights, prompts and sampling settings for either engine."""

import importlib.metadata
import importlib.util
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import JsonValue

from crisisbench.core.chat import LEAST_LOGPROB, Deployment, Reply, Request, Stop, Token, Usage
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.records import digest
from crisisbench.models.choice import ModelChoice
from crisisbench.models.local.chat_template import ChatTemplate
from crisisbench.models.local.checkpoints import Checkpoint, find_checkpoint
from crisisbench.models.protocols import BulkEngine, LocalModel
from crisisbench.models.providers import PROVIDERS

_ADAPTER_CONFIG = "adapter_config.json"


@dataclass(frozen=True)
class TokenizedPrompt:
    position: int
    tokens: list[int]
    seed: int
    schema: dict[str, JsonValue] | None


@dataclass(frozen=True)
class GenerationPlan:
    choice: ModelChoice
    model: Checkpoint
    adapter: Checkpoint | None
    template: ChatTemplate
    temperature: float
    top_p: float
    stop_tokens: frozenset[int]

    @property
    def output_cap(self) -> int:
        return self.choice.decoding.max_tokens + (self.choice.decoding.reasoning_allowance or 0)

    @property
    def window(self) -> int:
        return _window(self.choice)

    @property
    def answer_header(self) -> list[int]:
        """The tokens that end a constrained prompt, since a grammar binds from the first token."""
        return self.template.answer_header if self.choice.decoding.constrained else []

    @property
    def sent(self) -> dict[str, JsonValue]:
        sent: dict[str, JsonValue] = {
            "temperature": self.temperature,
            "top_p": self.top_p,
            "max_tokens": self.output_cap,
            "max_model_len": self.window,
            "constrained": self.choice.decoding.constrained,
        }
        if arguments := _template_arguments(self.choice):
            sent["chat_template_kwargs"] = arguments
        if self.choice.top_logprobs:
            sent["top_logprobs"] = self.choice.top_logprobs
        if self.answer_header:
            sent["final_channel"] = True
        if self.template.date:
            sent["chat_template_date"] = self.template.date
        return sent

    @property
    def departures(self) -> tuple[str, ...]:
        decoding = self.choice.decoding
        found = []
        if decoding.reasoning_allowance:
            found.append(
                f"The output cap is {self.output_cap:,} tokens, not {decoding.max_tokens:,}, "
                "to allow for reasoning; the context grows by as much."
            )
        guard = self.choice.guard
        if not self.template.has_system_role and (guard is None or guard.input.system):
            found.append("The model has no system role, so the instructions open the user's turn.")
        if decoding.constrained and (self.template.opened_block or self.answer_header):
            found.append("Constrained output makes the model answer without reasoning first.")
        return tuple(found)

    def encode(
        self, requests: Sequence[Request]
    ) -> tuple[list[TokenizedPrompt], list[tuple[int, Reply]]]:
        """Return the prompts that fit, and an error reply for each that does not."""
        prompts, too_long = [], []
        budget = self.choice.decoding.prompt_budget
        for position, request in enumerate(requests):
            tokens = self.template.encode(request.messages)
            if request.answer_schema is not None:
                tokens += self.answer_header
            if len(tokens) > budget:
                detail = f"The prompt has {len(tokens):,} tokens, and {budget:,} fit."
                too_long.append((position, Reply(stop=Stop.PROMPT_TOO_LONG, detail=detail)))
                continue
            # With one seed for a whole repeat, every row would draw the same random numbers.
            seed = int(digest([request.repeat, tokens])[:15], 16)
            prompts.append(TokenizedPrompt(position, tokens, seed, request.answer_schema))
        return prompts, too_long

    def reply(
        self,
        prompt: TokenizedPrompt,
        output: Sequence[int],
        stop: Stop,
        *,
        cached: int,
        logprobs: Sequence[Mapping[int, float]] = (),
    ) -> Reply:
        """Build a reply. `logprobs` has the likeliest tokens at each place, if they were kept."""
        text = self.template.decode(output, without=self.stop_tokens)
        # A constrained answer never closes the template's think block, yet it is no reasoning.
        if prompt.schema is None or not text.lstrip().startswith("{"):
            text = self.template.opened_block + text
        usage = Usage(
            input_tokens=len(prompt.tokens), cached_tokens=cached, output_tokens=len(output)
        )
        tokens = tuple(map(self._token, output, logprobs))
        return Reply(text=text, stop=stop, model=self.choice.model, usage=usage, logprobs=tokens)

    def _token(self, chosen: int, logprobs: Mapping[int, float]) -> Token:
        def text(token: int) -> str:
            return self.template.decode([token], without=self.stop_tokens)

        top = [(text(token), max(value, LEAST_LOGPROB)) for token, value in logprobs.items()]
        return Token(text=text(chosen), top=tuple(top))


def make_plan(choice: ModelChoice) -> GenerationPlan:
    engine, decoding = choice.options.engine, choice.decoding
    if choice.options.base_url:
        raise InputError(
            f"The {choice.provider}: provider runs the model in this process, so it takes no "
            f"--base-url. For a server, use compatible:{choice.model}."
        )
    model = find_checkpoint(choice.model, engine.revision)
    config = _model_config(model)
    # An override can stretch the model's context, and vLLM then checks it.
    if "hf_overrides" not in engine.engine_args:
        _check_window(choice, config)
    adapter = None if engine.lora is None else _find_adapter(engine.lora)
    template = ChatTemplate(
        model,
        _template_arguments(choice),
        trust_remote_code=bool(engine.engine_args.get("trust_remote_code")),
    )
    # Only the stop tokens are taken from here, and a setting that the run leaves to the model.
    own = model.read_config("generation_config.json")
    stops = own.get("eos_token_id", config.get("eos_token_id"))
    stop_tokens = [template.tokenizer.eos_token_id, *(stops if type(stops) is list else [stops])]
    return GenerationPlan(
        choice,
        model,
        adapter,
        template,
        temperature=_first_set(decoding.temperature, own.get("temperature"), 1.0),
        top_p=_first_set(decoding.top_p, own.get("top_p"), 1.0),
        stop_tokens=frozenset(token for token in stop_tokens if token is not None),
    )


def adapter_rank(adapter: Checkpoint) -> int:
    config = adapter.read_config(_ADAPTER_CONFIG)
    return int(max([config["r"], *(config.get("rank_pattern") or {}).values()]))


def _first_set(*values: float | None) -> float:
    return next(float(value) for value in values if value is not None)


def _window(choice: ModelChoice) -> int:
    return choice.decoding.context + (choice.decoding.reasoning_allowance or 0)


def _template_arguments(choice: ModelChoice) -> dict[str, JsonValue]:
    arguments = dict(choice.options.chat_template_kwargs)
    if choice.decoding.reasoning_effort is not None:
        arguments["reasoning_effort"] = choice.decoding.reasoning_effort
    return arguments


def _model_config(model: Checkpoint) -> dict[str, Any]:
    # transformers would load such a folder's base model unpinned, so the cache key would miss it.
    if adapter := model.read_config(_ADAPTER_CONFIG):
        base = adapter.get("base_model_name_or_path") or "its base model"
        raise InputError(
            f"{model.name} is an adapter. Give {base} as the model, with --lora {model.name}."
        )
    config = model.read_config("config.json")
    if not config:
        raise InputError(f"{model.name} has no config.json, so it is not a transformers model.")
    return {**config, **(config.get("text_config") or {})}


def _check_window(choice: ModelChoice, config: dict[str, Any]) -> None:
    limit = config.get("max_position_embeddings") or config.get("n_positions")
    if not limit:
        return
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if rope.get("rope_type", rope.get("type")) == "yarn":
        unscaled = rope.get("original_max_position_embeddings") or limit
        limit = max(limit, int(unscaled * (rope.get("factor") or 1)))
    if _window(choice) > limit:
        raise InputError(
            f"{choice.model} has a context of {limit:,} tokens, but the run needs "
            f"{_window(choice):,}. Lower --context (in `train`, --max-length), or choose a model "
            "with a longer context."
        )


def _find_adapter(name: str) -> Checkpoint:
    adapter = find_checkpoint(name)
    config = adapter.read_config(_ADAPTER_CONFIG)
    if not config:
        raise InputError(
            f"{name} has no {_ADAPTER_CONFIG}. Give --lora the folder in which peft saved the "
            "adapter."
        )
    is_lora = config.get("peft_type") == "LORA" and isinstance(config.get("r"), int)
    if not is_lora or config.get("alora_invocation_tokens"):
        raise InputError(f"{name} is not a plain LoRA adapter, the only kind that --lora takes.")
    return adapter


class _EngineModule(Protocol):
    def packages(self, choice: ModelChoice) -> list[str]: ...

    def settings(self, choice: ModelChoice) -> dict[str, JsonValue]: ...

    def load(self, plan: GenerationPlan) -> BulkEngine: ...


def prepare_local(choice: ModelChoice) -> LocalModel:
    """Pin the weights and read the tokenizer. The weights are not read until `load`."""
    engine: _EngineModule = pkgutil.resolve_name(PROVIDERS[choice.provider].adapter)
    packages = engine.packages(choice)
    require_packages(packages, f"{choice.provider}: models need", extra=choice.provider)
    engine_settings = engine.settings(choice)
    plan = make_plan(choice)
    deployment = Deployment(
        provider=choice.provider,
        model=choice.model,
        weights=plan.model.identity,
        adapter=plan.adapter.name if plan.adapter else None,
        adapter_weights=plan.adapter.identity if plan.adapter else None,
        sent={**plan.sent, **engine_settings, "engine_version": _version(packages[0])},
        output_cap=plan.output_cap,
        departures=plan.departures,
    )
    return LocalModel(
        deployment,
        load=lambda: engine.load(plan),
        count_tokens=lambda messages: len(plan.template.encode(messages) + plan.answer_header),
    )


def _version(package: str) -> str | None:
    """Read a package's version from its metadata, because importing an engine takes seconds."""
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        # Builds for other hardware are distributed under other names.
        builds = importlib.metadata.packages_distributions().get(package)
        return importlib.metadata.version(builds[0]) if builds else None


def require_packages(packages: Sequence[str], lead: str, *, extra: str, advice: str = "") -> None:
    """Raise if any package is missing. `lead` opens the message, as in "An encoder needs"."""
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        raise CrisisbenchError(
            f'{lead} {", ".join(missing)}. Run pip install ".[{extra}]" in the crisisbench '
            f"checkout{advice}."
        )
