"""From a command's configuration to the recipe that is stored with its runs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from crisisbench.benchmarks.spec import bundled_names
from crisisbench.catalog.lookup import find_stored
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.manifest import Manifest, Recipe
from crisisbench.core.records import Record
from crisisbench.models.guards import with_file
from crisisbench.models.providers import without_secrets

# Settings that can name a file of the user's own: one whose text is kept, and one that holds posts.
TEXT_FILES = ("prompt", "system_prompt", "rubric", "view")
DATA_FILES = ("data.benchmark", "data.data", "shots.source", "tune_on")
_ADDRESSES = ("model", "judges", "options.base_url", "options.replicas")
_SECRET = re.compile(r"(token|key|secret|password)$", re.IGNORECASE)


def recipe_of(config: Record, manifest: Manifest | None = None) -> Recipe:
    """It holds no key. `manifest` is that of the run, which may have been made from another."""
    settings, texts = dict(_changed(config)), {}
    for name in settings.keys() & _ADDRESSES:
        given = settings[name]
        several = isinstance(given, list)
        settings[name] = list(map(without_secrets, given)) if several else without_secrets(given)
    if "model" in settings:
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
    """A bundled benchmark or a split keeps its name, even beside a folder of that name."""
    if not isinstance(value, str) or (name == "data.benchmark" and value in bundled_names()):
        return None
    path = Path(value).expanduser().absolute()
    return path if name == "data.data" or os.path.isfile(path) else None  # noqa: PTH113


def _of_parent(manifest: Manifest) -> Recipe | None:
    """Grades that are graded again still come from the first replies."""
    with suppress(CrisisbenchError):
        if manifest.parents and (parent := find_stored(manifest.parents[0])):
            recipe = parent.recipe
            return recipe and (recipe.parent if parent.manifest.parents else recipe)
    return None
