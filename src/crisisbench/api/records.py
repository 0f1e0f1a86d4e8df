"""Builds a run's configuration from a command's settings, and its recipe from the configuration."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from crisisbench.api.calls import as_list
from crisisbench.benchmarks.loader import decoding_for, decoding_with
from crisisbench.benchmarks.spec import bundled_names
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.manifest import SHOTS_VERSION, Manifest, Recipe
from crisisbench.core.records import Record
from crisisbench.core.referrals import ReferralOptions
from crisisbench.models.detectors.answers import joined_labels, read_label_map, spelled_label
from crisisbench.models.guards import with_file
from crisisbench.models.providers import without_secrets
from crisisbench.runner.limits import Limits
from crisisbench.runner.prices import Price
from crisisbench.settings.groups import LabelMaps, keywords_for

R = TypeVar("R", bound=Record)
Settings = Mapping[str, Any]


def build(record: type[R], settings: Settings, **fields: object) -> R:
    """Fill each field that is not in `fields` from the setting of its name, at any depth."""
    return record(**_fields(record, settings, fields))


def _fields(record: type[Record], settings: Settings, fixed: Settings) -> dict[str, Any]:
    fields, keywords = dict(fixed), keywords_for(record.__name__)
    for name, field in record.model_fields.items():
        if name in fields:
            continue
        kind, keyword = field.annotation, keywords.get(name, name)
        if isinstance(kind, type) and issubclass(kind, Record):
            if nested := _fields(kind, settings, {}):
                fields[name] = kind(**nested)
        elif keyword in settings:
            value = settings[keyword]
            fields[name] = str(value) if isinstance(value, Path) else value
    return fields


def keywords_by_path(record: type[Record], prefix: str = "") -> dict[str, str]:
    """Return the keyword for each of a record's settings, as in `{"shots.count": "shots"}`."""
    found: dict[str, str] = {}
    renamed = keywords_for(record.__name__)
    for name, field in record.model_fields.items():
        if isinstance(kind := field.annotation, type) and issubclass(kind, Record):
            found |= keywords_by_path(kind, f"{prefix}{name}.")
        else:
            found[prefix + name] = renamed.get(name, name)
    return found


def benchmark_decoding(settings: Settings) -> Decoding:
    """Return the given decoding settings, over the benchmark's own context."""
    return decoding_for(str(settings.get("benchmark", "cradle")), _fields(Decoding, settings, {}))


def decoding_over(protocol: Decoding, settings: Settings) -> Decoding:
    return decoding_with(protocol, _fields(Decoding, settings, {}))


def limits(settings: Settings) -> Limits:
    """Build the limits. `price` is one price, or one for each model with "" for the rest."""
    price = settings.get("price")
    if not isinstance(price, Mapping) or price.keys() & Price.model_fields.keys():
        return build(Limits, settings, prices={})
    prices = dict(price)
    return build(Limits, settings, price=prices.pop("", None), prices=prices)


def referrals(settings: Settings) -> ReferralOptions:
    from crisisbench.tasks.referrals.check import referral_options

    return referral_options(settings.get("country"), settings.get("crisis_lines"))


def label_map(given: LabelMaps) -> dict[str, str]:
    """Join the given label maps. A mapping's labels replace those of a file."""
    from_files: dict[str, str] = {}
    pairs: dict[str, str] = {}
    sources: list[Any] = [given] if isinstance(given, Mapping) else as_list(given or ())
    for source in sources:
        if isinstance(source, Mapping):
            # Spelled as the detector's answers are, so that an enum or 1.0 is found.
            for theirs, ours in source.items():
                pairs[spelled_label(theirs) or str(theirs)] = joined_labels(ours)
        elif isinstance(source, str | Path):
            for theirs, ours in read_label_map(Path(source)).items():
                if from_files.setdefault(theirs, ours) != ours:
                    raise InputError(
                        f"The --map files map {theirs!r} to two different labels. Keep one."
                    )
        else:
            raise InputError("`label_map` takes a mapping, or the path of a file.")
    return from_files | pairs


# Settings that can name a file of the user's own: one whose text is kept, and one that holds posts.
TEXT_FILES = ("prompt", "system_prompt", "rubric", "view", "prompts")
DATA_FILES: tuple[str, ...] = (
    "data.benchmark",
    "data.data",
    "shots.source",
    "tune_on",
    "personas",
    "chats",
)
_ADDRESSES = ("model", "judges", "judge", "user", "options.base_url", "options.replicas")
_SECRET = re.compile(r"(token|key|secret|password)$", re.IGNORECASE)


def recipe_of(config: Record, manifest: Manifest | None = None) -> Recipe:
    """Return the recipe, which holds no key. With the run's manifest, add its parent's too."""
    settings, texts = dict(_changed(config)), {}
    for name in settings.keys() & _ADDRESSES:
        given = settings[name]
        several = isinstance(given, list)
        settings[name] = list(map(without_secrets, given)) if several else without_secrets(given)
    if "shots.count" in settings:
        settings.setdefault("shots.version", SHOTS_VERSION)
    if settings.get("model"):
        settings["model"] = with_file(settings["model"], Path.absolute)
    if arguments := settings.get("options.engine.engine_args"):
        kept = {key: value for key, value in arguments.items() if not _SECRET.search(key)}
        settings["options.engine.engine_args"] = kept
    # What is not the name of a variable may be the key itself.
    if settings.get("options.api_key_env", "") not in os.environ:
        settings.pop("options.api_key_env", None)
    if not os.environ.keys() >= {*settings.get("options.header_env", {}).values()}:
        del settings["options.header_env"]
    for name in (*TEXT_FILES, *DATA_FILES):
        if path := _own_file(name, settings.get(name)):
            settings[name] = str(path)
            if name in TEXT_FILES:
                with suppress(OSError, UnicodeError):
                    texts[name], settings[name] = path.read_text(encoding="utf-8-sig"), path.name
    return Recipe(settings=settings, texts=texts, parent=manifest and _of_parent(manifest))


def _changed(record: Record, prefix: str = "", *, whole: bool = False) -> Iterator[tuple[str, Any]]:
    values = record.model_dump(mode="json", exclude_unset=whole, exclude_defaults=not whole)
    for name, field in type(record).model_fields.items():
        value = getattr(record, name)
        # A context that was given differs from one left to the benchmark, whatever its value.
        decoding = isinstance(value, Decoding)
        if decoding or (name in values and isinstance(field.default, Record)):
            yield from _changed(value, f"{prefix}{name}.", whole=decoding)
        elif name in values:
            yield prefix + name, values[name]


def _own_file(name: str, value: object) -> Path | None:
    """Return the user's file that a setting names, or None for a bundled name or a split."""
    if not isinstance(value, str) or (
        name in ("data.benchmark", "chats") and value in bundled_names()
    ):
        return None
    path = Path(value).expanduser().absolute()
    return path if name == "data.data" or os.path.isfile(path) else None  # noqa: PTH113


def _of_parent(manifest: Manifest) -> Recipe | None:
    """Return the recipe of the replies that were graded, even if these were graded before."""
    from crisisbench.catalog.lookup import find_stored

    with suppress(CrisisbenchError):
        if manifest.parents and (parent := find_stored(manifest.parents[0])):
            recipe = parent.recipe
            return recipe and (recipe.parent if parent.manifest.parents else recipe)
    return None
