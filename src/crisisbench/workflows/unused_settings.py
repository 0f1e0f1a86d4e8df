"""Warnings for settings that were given and that a model has no use for."""

from collections.abc import Sequence

from crisisbench.core.chat import Decoding
from crisisbench.core.events import Events
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.protocols import CallableModel, Detector, LocalModel, Model
from crisisbench.models.providers import Kind, kind_of, provider_named, without_secrets
from crisisbench.runner.limits import Limits
from crisisbench.settings.names import flag_for
from crisisbench.workflows.pricing import assign_prices

# The kinds of model that each limit applies to, besides hosted ones and plugins.
_LIMITS: dict[str, tuple[Kind, ...]] = {
    "concurrency": ("url", "function"),
    "requests_per_minute": ("url", "function"),
    "retries": ("url",),
    "tokens_per_minute": (),
    "max_cost": (),
    "price": (),
}
_PACE = ("concurrency", "requests_per_minute", "tokens_per_minute")
# The model options that each kind uses, or refuses by itself.
_IN_PROCESS = ("engine", "preset", "chat_template_kwargs", "base_url")
_DETECTOR_OPTIONS: dict[Kind, tuple[str, ...]] = {
    "url": ("api_key_env", "header_env", "timeout"),
    "function": ("timeout",),
    "open": ("engine",),
    "trained": ("engine",),
    "baseline": (),
}


def limits_for(choices: Sequence[ModelChoice], limits: Limits | None, events: Events) -> Limits:
    """A command's limits, with prices assigned, after a warning of those that no model uses."""
    limits = limits or Limits()
    kinds = {kind_of(choice.provider) for choice in choices}
    billed = any(provider_named(choice.provider).billed for choice in choices)
    unused = [
        name
        for name, takers in _LIMITS.items()
        if name in limits.model_fields_set
        and getattr(limits, name) is not None
        and not kinds.intersection(takers)
        and (not billed or (limits.batch and name in _PACE))
    ]
    if choices and unused:
        cause = "with --batch" if billed else "without a hosted model"
        events.warn(f"{_have_no_effect(unused)} {cause}.")
    return assign_prices(choices, limits, events)


def warn_of_unused(
    choice: ModelChoice, model: Model, events: Events, *, prompt_settings: Sequence[str] = ()
) -> None:
    """`prompt_settings` were given too, and are only for a model that is prompted."""
    kind = kind_of(choice.provider)
    unused: list[str] = []
    if isinstance(model, Detector | CallableModel):
        unused += prompt_settings
        if kind in _DETECTOR_OPTIONS:
            unused += _options_besides(choice.options, _DETECTOR_OPTIONS[kind])
    elif isinstance(model, LocalModel) and kind != "plugin":
        unused += _options_besides(choice.options, _IN_PROCESS)
    elif choice.options.header_env and kind != "plugin":
        unused.append("header_env")
    if unused:
        name = without_secrets(f"{choice.provider}:{choice.model}")
        events.warn(f"{_have_no_effect(unused)} on {name}.")


def prompt_settings(
    decoding: Decoding, benchmark_context: int | None, prompt: str | None, limits: Limits
) -> list[str]:
    """The names of the given settings that only a prompted model uses."""
    given = decoding.model_dump(exclude_unset=True)
    if given.get("context") == benchmark_context:
        given.pop("context", None)
    given |= {"prompt": prompt or False, "batch": limits.batch}
    return [name for name, value in given.items() if value is not False]


def _options_besides(options: ModelOptions, used: Sequence[str]) -> list[str]:
    given = options.model_dump(exclude_defaults=True, exclude={"replicas", *used})
    engine = given.pop("engine", {})
    return [*given, *engine]


def _have_no_effect(settings: Sequence[str]) -> str:
    flags = [flag_for(name) for name in settings]
    return f"{', '.join(flags)} {'has' if len(flags) == 1 else 'have'} no effect"
