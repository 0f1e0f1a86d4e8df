"""The models listed in configs/models.yaml."""

from datetime import date
from functools import cache

from pydantic import JsonValue

from crisisbench.core.chat import Deployment
from crisisbench.core.manifest import short_name
from crisisbench.core.records import Record
from crisisbench.files.locations import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.models.choice import EngineSettings
from crisisbench.models.identity import same_model
from crisisbench.models.providers import kind_of, provider_named, provider_of_bare_name


class Listing(Record):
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
        """Finishes the sentence "This model ...". None for a model in good standing."""
        if self.answered_by:
            return f"is answered by {self.answered_by}"
        if self.shutdown is None:
            return None
        if self.shutdown <= today:
            return f"is past its announced shutdown, {self.shutdown}"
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
    """The entry for a provider's own id."""
    if kind_of(provider) == "open":
        return open_listing_of(model)
    return _find(model, [listing for listing in listings() if listing.provider == provider])


def open_listing_of(model: str) -> Listing | None:
    """The entry for an open model. Every in-process engine loads the same weights."""
    return _find(model, [listing for listing in listings() if kind_of(listing.provider) == "open"])


def _find(model: str, candidates: list[Listing]) -> Listing | None:
    return next((listing for listing in candidates if same_model(listing.model_id, model)), None)


def serves_open_weights(used: Deployment) -> bool:
    """Whether a server was asked for a model that is not known to be some maker's closed one."""
    closed = listing_of(used.provider, used.model) or provider_of_bare_name(short_name(used.model))
    return provider_named(used.provider).needs_base_url and not closed


def current_models(provider: str) -> list[str]:
    return [
        listing.name
        for listing in listings()
        if listing.provider == provider and not (listing.shutdown or listing.answered_by)
    ]
