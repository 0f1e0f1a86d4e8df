"""Gateways that pass each request on to one of several upstream providers."""

import re

from crisisbench.core.errors import InputError
from crisisbench.models.choice import ModelChoice
from crisisbench.models.hosted.dialect import Json, dig

_UPSTREAM_NAME = re.compile(r"\w[\w ./-]{0,39}", re.ASCII)


def with_routing(sent: Json, choice: ModelChoice, host: str | None) -> Json:
    """Add the settings that keep the posts from upstream providers that may train on them."""
    upstream = choice.options.upstream
    if upstream is not None and not _UPSTREAM_NAME.fullmatch(upstream):
        raise InputError("--upstream takes the gateway's name for one provider, such as deepinfra.")
    pin: Json = {"only": [upstream]} if upstream else {}
    domain = f".{host}".rstrip(".")
    if domain.endswith(".openrouter.ai"):
        # OpenRouter matches parameters by name, and lists its providers' caps as `max_tokens`.
        sent = {key.replace("max_completion_", "max_"): value for key, value in sent.items()}
        return sent | {"provider": {"require_parameters": True, "data_collection": "deny", **pin}}
    if domain == ".ai-gateway.vercel.sh":
        return sent | {"providerOptions": {"gateway": {"disallowPromptTraining": True, **pin}}}
    if upstream:
        raise InputError(
            "--upstream works only at the address of OpenRouter or of Vercel's AI Gateway. "
            f"Leave it out for {choice.provider}:{choice.model}."
        )
    return sent


def upstream_of(body: Json) -> str | None:
    """Return the provider that a gateway says has answered."""
    choices = body.get("choices")
    message = dig(choices[0], "message") if isinstance(choices, list) and choices else body
    routing = dig(message, "provider_metadata", "gateway", "routing")
    name = body.get("provider") or dig(routing, "finalProvider")
    return name if isinstance(name, str) and _UPSTREAM_NAME.fullmatch(name) else None
