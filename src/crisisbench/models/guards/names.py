"""`guard:NAME` and `guard:NAME@PROVIDER:MODEL`: which guard, and what runs it."""

import importlib.util
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError
from crisisbench.files.yaml_records import is_yaml
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.guard_declaration import Guard, load_guard
from crisisbench.models.providers import kind_of
from crisisbench.models.registry import choose_model

PREFIX = "guard"
# A file's path may hold an @ of its own.
_NAME = re.compile(rf"{PREFIX}:(.+?\.ya?ml|[^@]+)(?:@(.*))?", re.IGNORECASE)
# The most that some servers allow.
_TOP_LOGPROBS = 5


class NamedGuard(NamedTuple):
    guard: Guard
    # None for a guard model that the name does not place.
    provider: str | None
    model: str

    def provider_with(self, options: ModelOptions) -> str:
        return self.provider or ("compatible" if options.base_url else "vllm")


def guard_named(name: str) -> NamedGuard | None:
    """None for a model that is no guard."""
    if not (parts := _NAME.fullmatch(name)):
        return None
    guard, runs_on = load_guard(parts[1]), parts[2]
    provider, _, model = (runs_on or "").partition(":")
    runs_models = kind_of(provider) in ("hosted", "open")
    if guard.service and runs_models:
        # Taken for a model's name, it would send the texts to a service that was not meant.
        raise InputError(f"{guard.title} is a service, so it cannot run on {provider}.")
    if guard.service:
        return NamedGuard(guard, PREFIX, runs_on or guard.model)
    if runs_on is None:
        return NamedGuard(guard, None, guard.model)
    if not runs_models:
        raise InputError(
            f"After the @ in {name}, name what runs it: compatible, vllm or hf, with :MODEL for "
            f"another model than {guard.model}."
        )
    return NamedGuard(guard, provider, model or guard.model)


def with_file(name: str, change: Callable[[Path], object]) -> str:
    """The name, with another path for its guard's file. Any other name stays as it is."""
    parts = _NAME.fullmatch(name)
    if not (parts and is_yaml(parts[1])):
        return name
    return f"{PREFIX}:{change(Path(parts[1]).expanduser())}{name[parts.end(1) :]}"


def choose_guard(name: str, decoding: Decoding, options: ModelOptions) -> ModelChoice | None:
    """The choice of the model that runs the guard. None for a name that is no guard's."""
    if not (named := guard_named(name)):
        return None
    guard, provider = named.guard, named.provider_with(options)
    guard.check_model(named.model)
    if named.provider is None and not options.base_url and not importlib.util.find_spec("vllm"):
        raise InputError(
            f"{name} needs a server or vLLM, which is not installed. Add --base-url, such as "
            f"http://localhost:8000/v1, or write {name}@hf to run it with transformers."
        )
    if decoding.reasoning_allowance is None and guard.reasoning_allowance:
        decoding = decoding.model_copy(update={"reasoning_allowance": guard.reasoning_allowance})
    top = _TOP_LOGPROBS if guard.answer and guard.answer.score else 0
    choice = choose_model(f"{provider}:{named.model}", decoding, options)
    return choice.model_copy(update={"guard": guard, "top_logprobs": top})
