"""A recipe says how a run was made. It is stored with the run, and `rerun` reads it back."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from crisisbench.benchmarks.spec import bundled_names
from crisisbench.catalog.lookup import find_stored
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import published_rows
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.manifest import Manifest, Recipe
from crisisbench.core.records import Record
from crisisbench.core.runs import RunRow
from crisisbench.models.guards import with_file
from crisisbench.models.providers import without_secrets
from crisisbench.results.allowlist import public_manifest, public_recipe
from crisisbench.store.upgrade import judge_recipe_from, model_recipe_from

# Settings that can name a file of the user's own: one whose text is kept, and one that holds posts.
TEXT_FILES = ("prompt", "system_prompt", "rubric", "view")
DATA_FILES: tuple[str, ...] = ("data.benchmark", "data.data", "shots.source", "tune_on")
_ADDRESSES = ("model", "judges", "options.base_url", "options.replicas")
_SECRET = re.compile(r"(token|key|secret|password)$", re.IGNORECASE)


def recipe_of(config: Record, manifest: Manifest | None = None) -> Recipe:
    """Return the recipe, which holds no key. With the run's manifest, add its parent's too."""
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


_COMMIT = re.compile(r"[0-9a-f]{40}")


def model_recipe(opened: OpenRun) -> Recipe:
    """Return the recipe of the run's labels or replies, even if they were graded afterwards."""
    manifest, stored = opened.manifest, opened.recipe
    recipe = (stored and stored.parent) if manifest.grading else stored
    data, used, rows = manifest.data, manifest.deployment, _rows(opened)
    if recipe is None:
        examples = (
            opened.published.publication.examples if opened.published else len(opened.run.gold)
        )
        recipe = model_recipe_from(
            manifest, examples, len(rows), of_replies=opened.task.holds_repeats
        )
    recipe = _trusted(recipe, opened)
    assert used
    known: dict[str, Any] = {"data.split": data.split}
    if data.named_gold:
        known["data.gold"] = data.named_gold
    known |= _decoding(manifest.method.decoding)
    if used.weights and _COMMIT.fullmatch(used.weights):
        known["options.engine.revision"] = used.weights
    if "map" in used.sent:
        known["label_map"] = used.sent["map"]
    if data.view and ("view" in recipe.withheld or "view" not in recipe.settings):
        known["view"] = data.view.model_dump(mode="json")
    if rows and "data.ids" in recipe.withheld:
        known["data.ids"] = sorted({row.id for row in rows})
    settings = recipe.settings | known
    moved = [
        name
        for name in DATA_FILES
        if os.path.isabs(path := str(settings.get(name))) and not os.path.exists(path)  # noqa: PTH110, PTH117
    ]
    withheld = [*(name for name in recipe.withheld if name not in known), *moved]
    return recipe.model_copy(update={"settings": settings, "withheld": tuple(withheld)})


def judge_recipe(opened: OpenRun) -> Recipe:
    grading = opened.manifest.grading
    assert grading
    recipe = _trusted(opened.recipe or judge_recipe_from(grading), opened)
    return recipe.model_copy(update={"settings": recipe.settings | _decoding(grading.decoding)})


def _trusted(recipe: Recipe, opened: OpenRun) -> Recipe:
    """Someone else's run must not choose where your key and posts go, or what code is run."""
    if opened.in_home:
        return recipe
    public = opened.manifest if opened.published else public_manifest(opened.manifest, name="run")
    return public_recipe(recipe, public, with_texts=True)


def _decoding(decoding: Decoding | None) -> dict[str, Any]:
    return {f"decoding.{name}": value for name, value in decoding or ()}


def _rows(opened: OpenRun) -> Sequence[RunRow]:
    return (published_rows(opened.published) or ()) if opened.published else opened.run.rows
