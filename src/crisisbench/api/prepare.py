"""Prepares a command's models: their prices, their unused settings and any training notes.

Nothing is sent or loaded yet.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.chat import Decoding, Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.events import events
from crisisbench.core.examples import DataOrigin, Dataset, Example
from crisisbench.core.manifest import Method
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.detectors.answers import DetectorSettings
from crisisbench.models.hosted import prepare_hosted
from crisisbench.models.protocols import CallableModel, Detector, HostedModel, LocalModel, Model
from crisisbench.models.providers import Kind, kind_of, provider_named, without_secrets
from crisisbench.models.registry import (
    prepare_model,
    resolve_name,
    retirement_warning,
    trained_folder,
)
from crisisbench.models.trained.record import PROMPT_FILE, TRAINED_FROM, read_record, seen_by
from crisisbench.runner.limits import PRICE_FORMS, Limits, fits, price_key
from crisisbench.runner.prices import Price, Pricing
from crisisbench.settings.groups import flag_for
from crisisbench.tasks.prompts import is_bundled_prompt


@dataclass(frozen=True)
class PreparedModel:
    choice: ModelChoice
    model: Model

    @property
    def chat(self) -> HostedModel | LocalModel:
        if not isinstance(self.model, HostedModel | LocalModel):
            name = without_secrets(f"{self.choice.provider}:{self.choice.model}")
            raise InputError(
                f"{name} only gives labels. Choose a chat model, which can write a reply or a "
                "grade."
            )
        return self.model


def prepare(
    choice: ModelChoice,
    data: Dataset | DataOrigin | BenchmarkSpec,
    *,
    detector: DetectorSettings | None = None,
    prompt_settings: Sequence[str] = (),
) -> PreparedModel:
    """Prepare the model. `prompt_settings` names given settings that need a prompted model."""
    model = prepare_model(choice, _as_split(data), settings=detector)
    warn_of_unused(choice, model, prompt_settings=prompt_settings)
    if warning := retirement_warning(choice):
        events().warn(warning)
    return PreparedModel(choice, model)


def _as_split(data: Dataset | DataOrigin | BenchmarkSpec) -> Dataset:
    """Return the split that a plugin's `prepare` takes. It is empty if the command has none."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data, BenchmarkSpec):
        data = DataOrigin(
            benchmark=data.name,
            title=data.title,
            split="corpus",
            gold="none",
            gold_by="none",
            taxonomy=data.taxonomy,
            rows=0,
            custom=True,
        )
    return Dataset(origin=data, examples=())


# The kinds of model that each limit applies to, besides hosted ones and plugins.
_LIMITS: dict[str, tuple[Kind, ...]] = {
    "concurrency": ("url", "function"),
    "requests_per_minute": ("url", "function"),
    "retries": ("url",),
    "tokens_per_minute": (),
    "max_cost": (),
    "price": ("url", "function"),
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


def limits_for(choices: Sequence[ModelChoice], limits: Limits) -> Limits:
    """Warn of the limits that no model uses, and return the limits with prices assigned."""
    kinds = {kind_of(choice.provider) for choice in choices}
    billed = any(provider_named(choice.provider).billed for choice in choices)
    by_call = any(price and price.per_call for price in (limits.price, *limits.prices.values()))
    unused = [
        name
        for name, takers in _LIMITS.items()
        if name in limits.model_fields_set
        and getattr(limits, name) is not None
        and not kinds.intersection(takers)
        and not (name == "max_cost" and by_call)
        and (not billed or (limits.batch and name in _PACE))
    ]
    if choices and unused:
        cause = "with --batch" if billed else "without a hosted model"
        events().warn(f"{_have_no_effect(unused)} {cause}.")
    return _assign_prices(choices, limits)


def warn_of_unused(
    choice: ModelChoice, model: Model, *, prompt_settings: Sequence[str] = ()
) -> None:
    """Warn of the given settings that have no effect on this model."""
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
        events().warn(f"{_have_no_effect(unused)} on {name}.")


def prompt_settings(
    decoding: Decoding, benchmark_context: int | None, prompt: str | None, limits: Limits
) -> list[str]:
    """Return the names of the given settings that only a prompted model uses."""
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


def _assign_prices(choices: Sequence[ModelChoice], limits: Limits) -> Limits:
    """Return the limits, with each price under its model's full name.

    A price that names no model is for those with no listed price, or for all if each has one.
    """
    if limits.price is None and not limits.prices:
        return limits
    billed = _billed_deployments(choices)
    prices = _named_prices(limits.prices, choices)
    listed = [deployment for deployment in billed if Pricing(deployment, None).is_known()]
    unlisted = {price_key(deployment) for deployment in billed if deployment not in listed}
    fallback = limits.price
    takers = [choice.provider for choice in choices if takes_a_price(choice)]
    if fallback and takers and not any(fits(fallback, provider) for provider in takers):
        raise InputError(f"--price: {PRICE_FORMS}.")
    if fallback and fallback.per_call is None and (prices or (listed and unlisted)):
        if not unlisted - prices.keys():
            raise InputError(
                "Every model here already has a price. To replace one, name the model: "
                "--price MODEL=IN,OUT."
            )
        prices, fallback = dict.fromkeys(unlisted, fallback) | prices, None
    assigned = limits.model_copy(update={"price": fallback, "prices": prices})
    for model, price in {
        deployment.model: assigned.price_of(deployment) for deployment in listed
    }.items():
        if price:
            events().warn(
                f"--price {price.input:g},{price.output:g} replaces the listed price of {model}."
            )
    return assigned


def price_name(choice: ModelChoice) -> str:
    """Return the name under which a recipe keeps a model's price."""
    return f"{choice.provider}:{without_secrets(choice.model)}"


def takes_a_price(choice: ModelChoice) -> bool:
    kind = kind_of(choice.provider)
    return kind in _LIMITS["price"] or provider_named(choice.provider).billed


def _called_deployments(choices: Sequence[ModelChoice]) -> Iterator[Deployment]:
    for choice in choices:
        if kind_of(choice.provider) in ("function", "guard"):
            yield Deployment(provider=choice.provider, model=choice.model)
        elif kind_of(choice.provider) == "url":
            from crisisbench.models.detectors.url import url_deployment

            yield url_deployment(choice)


def _billed_deployments(choices: Sequence[ModelChoice]) -> list[Deployment]:
    deployments = []
    for choice in choices:
        if kind_of(choice.provider) == "plugin":
            deployments.append(Deployment(provider=choice.provider, model=choice.model))
        elif kind_of(choice.provider) == "hosted":
            # A model that cannot be prepared reports that when its turn comes.
            with suppress(InputError):
                deployments.append(prepare_hosted(choice).deployment)
    return deployments


def _named_prices(given: Mapping[str, Price], choices: Sequence[ModelChoice]) -> dict[str, Price]:
    prices: dict[str, Price] = {}
    for name, price in given.items():
        named = [choice for choice in choices if _is_named(choice, name)]
        if not named:
            models = dict.fromkeys(without_secrets(f"{c.provider}:{c.model}") for c in choices)
            raise InputError(
                f"--price names {without_secrets(name)}, which this command does not run. "
                f"Its models are {', '.join(models)}."
            )
        if not any(map(takes_a_price, named)):
            raise InputError(f"{without_secrets(name)} is not billed by token. Drop its --price.")
        for deployment in (*_billed_deployments(named), *_called_deployments(named)):
            if not fits(price, deployment.provider):
                raise InputError(f"The price of {without_secrets(name)}: {PRICE_FORMS}.")
            if prices.setdefault(price_key(deployment), price) != price:
                raise InputError(f"{deployment.model} is given two prices. Keep one.")
    return prices


def _is_named(choice: ModelChoice, name: str) -> bool:
    try:
        return name == choice.model or resolve_name(name)[:2] == (choice.provider, choice.model)
    except InputError:
        return False


def default_prompt(choice: ModelChoice, spec: BenchmarkSpec) -> str:
    """Return the prompt that an adapter was tuned on for these labels, or else the benchmark's."""
    folder = trained_folder(choice)
    if folder and (record := read_record(folder)).labels == spec.taxonomy.scored_labels:
        if PROMPT_FILE in record.files:
            return str(folder / PROMPT_FILE)
        if record.prompt and is_bundled_prompt(record.prompt):
            return record.prompt
    return spec.prompt


def trained_on(choice: ModelChoice) -> Callable[[Example], bool]:
    folder = trained_folder(choice)
    return seen_by(folder, read_record(folder)) if folder else lambda _: False


def with_overlap(deployment: Deployment, choice: ModelChoice, dataset: Dataset) -> Deployment:
    """Flag scored rows that were trained on. As a departure, the flag survives publishing."""
    if trained_folder(choice) is None:
        return deployment
    scored = [example for example in dataset.examples if example.gold is not None]
    if not (seen := sum(map(trained_on(choice), scored))):
        return deployment
    from crisisbench.tasks.classify.notices import seen_in_training

    departures = (*deployment.departures, seen_in_training(seen, len(scored)))
    return deployment.model_copy(update={"departures": departures})


def training_notes(choice: ModelChoice, method: Method, *, has_curves: bool) -> tuple[str, ...]:
    """Return a run's notes on how its model was trained, if `train` made it."""
    folder = trained_folder(choice)
    if folder is None:
        return ()
    record = read_record(folder)
    data, rows = record.data, record.rows
    source = (
        f"a file in {data.benchmark}'s labels" if data.custom else f"{data.benchmark} {data.split}"
    )
    base = Path(record.base).name if Path(record.base).is_absolute() else record.base
    notes = [
        f"{TRAINED_FROM} {base} with seed {record.seed} on {rows.trained:,} rows of "
        f"{source}, with {rows.held_out:,} more held out. Training labels: {data.gold_by}."
    ]
    if record.prompt_digest not in (None, method.prompt_digest):
        notes.append(f"It was tuned on another prompt than this run's: {record.prompt}.")
    if has_curves and record.method != "lora":
        notes.append("It gives scores: `crisisbench curves RUN` shows precision against recall.")
    return tuple(notes)
