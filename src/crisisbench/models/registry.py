"""Resolves a model's name to its provider, and prepares the model."""

import pkgutil
from collections.abc import Callable
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from crisisbench.core.chat import Decoding, Deployment
from crisisbench.core.errors import CrisisbenchError, InputError, did_you_mean, unknown_choice
from crisisbench.core.examples import Dataset
from crisisbench.core.manifest import short_name
from crisisbench.core.records import Record
from crisisbench.files.disk import bundled
from crisisbench.files.yaml_records import is_yaml, read_yaml
from crisisbench.models.choice import EngineSettings, ModelChoice, ModelOptions
from crisisbench.models.detectors.answers import DetectorSettings
from crisisbench.models.protocols import Model
from crisisbench.models.providers import (
    CHATBOT,
    PROVIDERS,
    kind_of,
    provider_named,
    provider_of_bare_name,
    same_model,
)
from crisisbench.models.trained.record import read_record, trained_at

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints


class Listing(Record):
    """A model's entry in configs/models.yaml."""

    name: str
    aliases: tuple[str, ...] = ()
    provider: str
    # The provider's id, where it is not `name`.
    model: str | None = None
    # For a fine-tuned checkpoint, the id of the model that it was tuned from.
    base: str | None = None
    papers: tuple[str, ...] = ()
    shutdown: date | None = None
    answered_by: str | None = None
    successor: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    presets: dict[str, EngineSettings] = {}
    chat_template_kwargs: dict[str, JsonValue] = {}

    @property
    def model_id(self) -> str:
        return self.model or self.name

    def status(self, today: date) -> str | None:
        """Finish the sentence "This model ..." for a retired model, or return None."""
        if self.answered_by:
            return f"is answered by {self.answered_by}"
        if self.shutdown is None:
            return None
        if self.shutdown <= today:
            return f"was due to shut down on {self.shutdown}"
        return f"shuts down on {self.shutdown}"


class _Catalogue(Record):
    models: tuple[Listing, ...]


@cache
def listings() -> tuple[Listing, ...]:
    return read_yaml(bundled("configs", "models.yaml"), _Catalogue).models


def listing_named(name: str) -> Listing | None:
    wanted = name.casefold()
    for listing in listings():
        if wanted in (listing.name, *listing.aliases, listing.model_id.casefold()):
            return listing
    return None


def listing_of(provider: str, model: str) -> Listing | None:
    """Return the listing for a provider's own id."""
    if kind_of(provider) == "open":
        return open_listing_of(model)
    return _find(model, [listing for listing in listings() if listing.provider == provider])


def open_listing_of(model: str) -> Listing | None:
    """Return the listing for an open model, which is the same for every in-process engine."""
    return _find(model, [listing for listing in listings() if kind_of(listing.provider) == "open"])


def _find(model: str, candidates: list[Listing]) -> Listing | None:
    return next((listing for listing in candidates if same_model(listing.model_id, model)), None)


def serves_open_weights(used: Deployment) -> bool:
    """Return whether a server was asked for a model that is not a known closed one."""
    closed = listing_of(used.provider, used.model) or provider_of_bare_name(short_name(used.model))
    return provider_named(used.provider).needs_base_url and not closed


def current_models(provider: str) -> list[str]:
    return [
        listing.name
        for listing in listings()
        if listing.provider == provider and not (listing.shutdown or listing.answered_by)
    ]


# The kinds of provider whose model may be a folder that `train` wrote.
_RUN_FOLDERS = ("trained", "open")


def resolve_name(name: str) -> tuple[str, str, Listing | None]:
    """Return a name's provider, that provider's id for the model, and the model's listing."""
    if listing := listing_named(name):
        return listing.provider, listing.model_id, listing
    provider, model = _split_name(name)
    if kind_of(provider) in _RUN_FOLDERS and (folder := trained_at(model)):
        # An adapter takes the presets of the model that it was trained on.
        return provider, model, open_listing_of(read_record(folder).base)
    return provider, model, listing_of(provider, model)


def provider_of(name: str) -> str:
    """Return a name's provider, or "" for a name that `choose_model` will refuse."""
    try:
        return resolve_name(name)[0]
    except InputError:
        return ""


def has_presets(name: str) -> bool:
    listing = resolve_name(name)[2] if provider_of(name) else None
    return bool(listing and listing.presets)


def choose_model(name: str, decoding: Decoding, options: ModelOptions) -> ModelChoice:
    provider, model, listing = resolve_name(name)
    # The listed key belongs to the listed address, so another address does not get it.
    if (named := listing_named(name)) and named.base_url and not options.base_url:
        key = options.api_key_env or named.api_key_env
        options = options.model_copy(update={"base_url": named.base_url, "api_key_env": key})
    return ModelChoice(
        provider=provider, model=model, decoding=decoding, options=_with_preset(options, listing)
    )


def prepare_model(
    choice: ModelChoice, split: Dataset, *, settings: DetectorSettings | None = None
) -> Model:
    """Prepare the chosen model. A detector takes its labels from `split`, the whole split."""
    prepare: Callable[[ModelChoice, Dataset, DetectorSettings], Model] = pkgutil.resolve_name(
        provider_named(choice.provider).prepare
    )
    return prepare(choice, split, settings or DetectorSettings())


def trained_folder(choice: ModelChoice) -> Path | None:
    """Return the folder that `train` wrote, if the model or its --lora is one."""
    if kind_of(choice.provider) not in _RUN_FOLDERS:
        return None
    return trained_at(choice.model) or trained_at(choice.options.engine.lora)


def retirement_warning(choice: ModelChoice) -> str | None:
    listing = listing_of(choice.provider, choice.model)
    status = listing.status(datetime.now(UTC).date()) if listing else None
    if listing is None or status is None:
        return None
    successor = f" Its successor is {listing.successor}." if listing.successor else ""
    return f"{choice.model} {status}.{successor}"


def models_to_try(choice: ModelChoice) -> str | None:
    """Suggest other models, for when the provider does not have this one."""
    if provider_named(choice.provider).bare_names:
        return f"Current {choice.provider} models: {', '.join(current_models(choice.provider))}."
    listing = listing_of(choice.provider, choice.model)
    return f"Its successor is {listing.successor}." if listing and listing.successor else None


def _split_name(name: str) -> tuple[str, str]:
    prefix, colon, model = name.partition(":")
    if not colon or prefix not in PROVIDERS:
        if is_yaml(name) and (not colon or len(prefix) == 1):
            return CHATBOT, name
        if provider := provider_of_bare_name(name):
            return provider.prefix, name
        if not colon:
            raise _no_provider(name)

        if prefix not in (added := sorted(_entry_points().names)):
            raise unknown_choice("provider", prefix, [*PROVIDERS, *added])
    if not model.strip():
        raise InputError(f"Name a model after the colon in {name!r}.")
    return prefix, model


def _no_provider(name: str) -> InputError:
    if trained_at(name):
        return InputError(f"{name} is a trained folder. Write it as trained:{name}.")
    hint = did_you_mean(name, (listing.name for listing in listings()))
    if "/" in name:
        hint += f" To run a Hugging Face model on this machine, write vllm:{name} or hf:{name}."
    return InputError(
        f"Unknown model {name!r}.{hint} Choose a name from `crisisbench models`, or write "
        f"PROVIDER:MODEL. The providers are: {', '.join(PROVIDERS)}."
    )


def _with_preset(options: ModelOptions, listing: Listing | None) -> ModelOptions:
    """Fill in the listing's settings wherever the user set none."""
    engine = options.engine
    if options.preset is not None:
        if listing is None or not listing.presets:
            raise InputError(
                "This model has no presets. Leave out --preset and give "
                "--tensor-parallel-size, or pick an open model from `crisisbench models`."
            )
        preset = listing.presets.get(options.preset.casefold())
        if preset is None:
            raise unknown_choice("preset", options.preset, listing.presets)
        engine = EngineSettings.model_validate(
            preset.model_dump()
            | engine.model_dump(exclude_none=True)
            | {"engine_args": preset.engine_args | engine.engine_args}
        )
    template = (listing.chat_template_kwargs if listing else {}) | options.chat_template_kwargs
    return options.model_copy(update={"engine": engine, "chat_template_kwargs": template})


def _entry_points() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group="crisisbench.providers")


def prepare_plugin(choice: ModelChoice, split: Dataset, *_: object) -> Model:
    found = _entry_points().select(name=choice.provider)
    targets = sorted({entry_point.value for entry_point in found})
    if len(targets) > 1:
        raise InputError(
            f"Several packages add the provider {choice.provider}: {', '.join(targets)}. "
            "Uninstall all but one."
        )
    subject = f"The provider {choice.provider} ({targets[0]})"
    try:
        prepare: Callable[[ModelChoice, Dataset], object] = found[choice.provider].load()
    except Exception as error:
        raise CrisisbenchError(
            f"{subject} cannot be imported: {type(error).__name__}: {error}. Reinstall its package."
        ) from error
    try:
        # Plugins were promised a tuple.
        model = prepare(choice, split.model_copy(update={"examples": tuple(split.examples)}))
    except CrisisbenchError:
        raise
    except Exception as error:
        # It was given the posts, so its message may quote one.
        raise CrisisbenchError(f"{subject} raised {type(error).__name__}.") from error
    if not isinstance(model, Model):
        raise CrisisbenchError(f"{subject} must return a HostedModel, a LocalModel or a Detector.")
    return model
