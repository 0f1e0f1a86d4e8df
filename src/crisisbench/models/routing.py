"""Decides which of a command's models gets each option. docs/models.md states the rule."""

import os
from collections.abc import Callable, Sequence
from urllib.parse import urlsplit

from crisisbench.core.errors import InputError
from crisisbench.models.choice import ModelOptions
from crisisbench.models.guards import guard_named
from crisisbench.models.providers import Kind, kind_of, provider_named, without_secrets
from crisisbench.models.registry import has_presets, listing_named, provider_of


def route_options(
    names: Sequence[str], options: ModelOptions, warn: Callable[[str], None]
) -> dict[str, ModelOptions]:
    """Return each model's own options, by name.

    An option that suits none of the models goes to all, so that they refuse it or warn of it.
    """
    names = list(dict.fromkeys(names))
    if len(names) == 1 or options == ModelOptions():
        return dict.fromkeys(names, options)
    providers = {name: provider_named(_provider(name, options)) for name in names}

    def of_kind(*kinds: Kind) -> list[str]:
        return [name for name in names if providers[name].kind in kinds]

    # A listed model has an address of its own.
    served = [name for name in names if providers[name].needs_base_url and not listing_named(name)]
    templated = [name for name in names if providers[name].takes_template_args]
    hosted, urls, plugins = of_kind("hosted", "guard", "plugin"), of_kind("url"), of_kind("plugin")
    open_models = (of_kind("open") or of_kind("trained")) + plugins
    addressed = served or hosted
    takers = {
        "base_url": addressed,
        "replicas": addressed,
        "upstream": addressed,
        "api_key_env": (addressed or urls) if options.base_url else (urls or addressed),
        "header_env": urls,
        "timeout": hosted + urls + of_kind("function"),
        "engine": open_models,
        "preset": [name for name in names if has_presets(name)] or open_models,
        "chat_template_kwargs": open_models + templated,
    }
    if options.header_env:
        _require_one_host("--header-env", urls)
    if options.api_key_env and takers["api_key_env"] == urls:
        _require_one_host("--api-key-env", urls)
    if warning := _shared_keys(options, takers["api_key_env"]):
        warn(warning)
    defaults = ModelOptions()
    return {
        name: options.model_copy(
            update={
                option: getattr(defaults, option)
                for option, models in takers.items()
                if models and name not in models
            }
        )
        for name in names
    }


def _provider(name: str, options: ModelOptions) -> str:
    guard = guard_named(name)
    return guard.provider_with(options) if guard else provider_of(name)


def _require_one_host(flag: str, urls: Sequence[str]) -> None:
    """Refuse to show one service the secret of another."""
    if len({urlsplit(url).hostname or url for url in urls}) > 1:
        raise InputError(
            f"{flag} would send one secret to {', '.join(map(without_secrets, urls))}. Run them "
            "one at a time, or give each its own `options` in a suite."
        )


def _shared_keys(options: ModelOptions, keyed: Sequence[str]) -> str | None:
    """Say where keys go when services share an address or a key, and refuse to leak one."""
    if len(set(map(_service, keyed))) < 2:
        return None
    models = ", ".join(map(without_secrets, keyed))
    if options.base_url and not options.api_key_env:
        addresses = ", ".join(map(without_secrets, options.base_urls))
        return (
            f"--base-url applies to {models}, so each provider's usual key is sent to {addresses}. "
            "If that gateway has a key of its own, name it with --api-key-env."
        )
    if options.api_key_env and not options.base_url:
        if any(map(_goes_to_its_maker, keyed)):
            raise InputError(
                f"--api-key-env would send one key to the providers of {models}. Leave it out, so "
                "that each gets the key in its usual variable, or run them one at a time."
            )
        return f"--api-key-env applies to {models}, so one key is sent to the address of each."
    return None


def _goes_to_its_maker(name: str) -> bool:
    """Return whether a model is asked at a public API, and not at an address the user chose."""
    service, listing = provider_named(provider_of(name)).service, listing_named(name)
    own_host = service.host and not os.environ.get(service.url_variable or "")
    return bool(own_host or (listing and listing.base_url))


def _service(name: str) -> str:
    provider, listing = provider_of(name), listing_named(name)
    if kind_of(provider) in ("url", "guard"):
        return name
    return (listing and listing.base_url) or provider
