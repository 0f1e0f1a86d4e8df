"""What of a model may be published: its name, its weights and the settings that it was sent."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic import JsonValue

from crisisbench.core.chat import Deployment
from crisisbench.core.manifest import (
    RECORDED,
    Judge,
    Manifest,
)
from crisisbench.models.providers import provider_named, same_model
from crisisbench.models.registry import listings
from crisisbench.store.published import SETTINGS_WITHHELD, UNNAMED
from crisisbench.tasks.classify.notices import is_training_overlap

# A provider's id, or a hub's owner/name.
_MODEL_ID = re.compile(r"\w[\w.@+-]*(/\w[\w.@+-]*)?(:[\w.@+-]*)*")
_WEIGHTS = re.compile(r"(sha256:)?[0-9a-f]{12,64}")
WORD = re.compile(r"[\w.+-]{1,24}")
# A path or an address.
PLACE = re.compile(
    r"://|\\|(^|[\s:=(,'\"])[.~]*/\S|\S/\S+/|\d+(\.\d+){3}|localhost|\.(gguf|safetensors|bin|pt)\b"
)
# Sent settings, at any depth. Only those in the second set may hold a word.
_NUMBERS = frozenset(
    """temperature top_p topP max_tokens max_completion_tokens maxOutputTokens max_model_len
    constrained store seed generationConfig thinkingConfig thinkingBudget thinking budget_tokens
    output_config chat_template_kwargs enable_thinking tensor_parallel_size
    trust_remote_code logprobs top_logprobs final_channel provider require_parameters
    providerOptions gateway disallowPromptTraining""".split()  # noqa: SIM905
)
_WORDS = frozenset(
    """reasoning_effort effort thinkingLevel type dtype quantization kv_cache_dtype engine_version
    chat_template_date data_collection""".split()  # noqa: SIM905
)
_LONGEST_LABEL = 48
_UNLISTED = "an unlisted model"


def public_deployment(used: Deployment) -> Deployment:
    provider = provider_named(used.provider)
    named = provider.public_names or used.provider == RECORDED
    model = _model(provider.model_id(used.model) or "", used.weights, named=named)
    sent = _settings(used.sent) | _label_map(used.sent)
    reworded = (
        text if is_training_overlap(text) else text.replace(used.model, model)
        for text in used.departures
    )
    departures = [
        "A departure's wording names a path or an address." if PLACE.search(text) else text
        for text in reworded
    ]
    if sent != used.sent:
        departures.append(SETTINGS_WITHHELD)
    return Deployment(
        provider=used.provider,
        model=model,
        weights=_digest(used.weights),
        adapter=used.adapter and _model(used.adapter, used.adapter_weights, named=named),
        adapter_weights=_digest(used.adapter_weights),
        sent=sent,
        output_cap=used.output_cap,
        departures=tuple(departures),
    )


def is_public_model(provider: str, model: str) -> bool:
    """Whether it is a provider's or a hub's id, and not what stands in for a private name."""
    public = public_deployment(Deployment(provider=provider, model=model)).model
    return public == model != UNNAMED and not re.fullmatch(r"local-[0-9a-f]{8}", model)


def is_model_id(model: str) -> bool:
    return bool(_MODEL_ID.fullmatch(model)) and not PLACE.search(model)


def public_answerers(source: Manifest | Judge, public: Deployment | None) -> Counter[str]:
    answered: Counter[str] = Counter()
    for model, replies in source.answered_by.items():
        asked = public and model not in source.mismatched
        answered[_snapshot(model, public) if public and asked else listed_name(model)] += replies
    return answered


def public_upstreams(source: Manifest | Judge) -> dict[str, int]:
    """Only a known gateway's names are repeated, since another server's may be private."""
    used = source.deployment
    return source.upstreams if used and used.sent.keys() & {"provider", "providerOptions"} else {}


def listed_name(answered: str) -> str:
    """A server can call its model anything, so only a name from the catalogue is repeated."""
    known = (
        name for listing in listings() for name in (listing.model_id, listing.answered_by) if name
    )
    if any(same_model(name, answered) for name in known):
        return answered.rstrip("/").rpartition("/")[2]
    return _UNLISTED


def without_endings(name: str, deployments: Sequence[Deployment | None]) -> str:
    """A grade run's default name has the last part of each folder that it was given."""
    for typed, public in _public_names(deployments).items():
        ending = typed.rstrip("/").rpartition("/")[2]
        if ending and public != typed:
            name = re.sub(rf"(?<![^\W_]){re.escape(ending)}(?![^\W_])", public, name)
    return name


def without_folders(name: str, deployments: Sequence[Deployment | None]) -> str:
    """A default name repeats the model or its adapter as typed, which can be a folder or a URL."""
    shown = _public_names(deployments)
    typed = "|".join(map(re.escape, sorted(shown, key=len, reverse=True)))
    return re.sub(rf"(?<=:)({typed})", lambda found: shown[found[0]], name) if shown else name


def _public_names(deployments: Sequence[Deployment | None]) -> dict[str, str]:
    shown = {}
    for used in filter(None, deployments):
        public = public_deployment(used)
        shown[used.model] = public.model
        if used.adapter and public.adapter:
            shown[used.adapter] = public.adapter
    return shown


def _model(model: str, weights: str | None, *, named: bool) -> str:
    # A folder's weights are pinned by a digest of its files, and a hub model's by a commit.
    if named and is_model_id(model) and not (weights or "").startswith("sha256:"):
        return model
    pinned = _digest(weights)
    return f"local-{pinned.removeprefix('sha256:')[:8]}" if pinned else UNNAMED


def _digest(weights: str | None) -> str | None:
    return weights if weights and _WEIGHTS.fullmatch(weights) else None


def _snapshot(answered: str, asked: Deployment) -> str:
    """The model that was asked for, with the date of the snapshot if the server gave one."""
    if provider_named(asked.provider).model_id(asked.model) is None:
        return listed_name(answered)
    name = answered.rstrip("/").rpartition("/")[2]
    return name if same_model(asked.model, name) else asked.model


def _settings(sent: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    kept: dict[str, JsonValue] = {}
    for key, value in sent.items():
        if key == "only" and isinstance(value, list) and all(is_model_id(str(v)) for v in value):
            kept[key] = value
        if key not in _NUMBERS | _WORDS or isinstance(value, list):
            continue
        if isinstance(value, dict):
            kept[key] = _settings(value)
        elif not isinstance(value, str) or (key in _WORDS and WORD.fullmatch(value)):
            kept[key] = value
    return kept


def _label_map(sent: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """A detector's `--map`, whole or not at all, since a part of one would mislead."""
    pairs = sent.get("map")
    of_labels = isinstance(pairs, dict) and all(
        len(theirs) <= _LONGEST_LABEL
        and isinstance(ours, str)
        and not PLACE.search(f"{theirs} {ours}")
        for theirs, ours in pairs.items()
    )
    return {"map": pairs} if of_labels else {}
