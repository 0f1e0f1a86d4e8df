"""What a run says of how it was made: its recipe, completed from its manifest."""

import os
import re
from collections.abc import Sequence
from typing import Any

from crisisbench.benchmarks.spec import bundled_names
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import published_rows
from crisisbench.core.chat import Decoding, Deployment
from crisisbench.core.manifest import Manifest, Recipe
from crisisbench.core.runs import RunRow
from crisisbench.workflows.publish.allowlist import public_manifest
from crisisbench.workflows.publish.recipes import public_recipe
from crisisbench.workflows.recipes import DATA_FILES

ADDRESS = "options.base_url"
_COMMIT = re.compile(r"[0-9a-f]{40}")


def model_recipe(opened: OpenRun) -> Recipe:
    """Of the run's labels or replies, even if they were graded afterwards."""
    manifest, stored = opened.manifest, opened.recipe
    recipe = (stored and stored.parent) if manifest.grading else stored
    recipe = _trusted(recipe or _from_manifest(opened), opened)
    data, used, rows = manifest.data, manifest.deployment, _rows(opened)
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
    if (recipe := opened.recipe) is None:
        judges = [judge.deployment for judge in grading.judges]
        settings = {"judges": list(map(_name, judges)), "draws": grading.draws}
        own_rubric = ["rubric"] if grading.rubric.startswith("custom") else []
        recipe = _with_address(settings, own_rubric, judges)
    recipe = _trusted(recipe, opened)
    return recipe.model_copy(update={"settings": recipe.settings | _decoding(grading.decoding)})


def _trusted(recipe: Recipe, opened: OpenRun) -> Recipe:
    """Someone else's run must not choose where your key and posts go, or what code is run."""
    if opened.in_home:
        return recipe
    public = opened.manifest if opened.published else public_manifest(opened.manifest, name="run")
    return public_recipe(recipe, public, with_texts=True)


def _from_manifest(opened: OpenRun) -> Recipe:
    """For a run that was stored before runs had recipes."""
    manifest, rows = opened.manifest, _rows(opened)
    data, method, used = manifest.data, manifest.method, manifest.deployment
    assert used
    settings: dict[str, Any] = {"model": _name(used)}
    withheld = ["data.data"] if data.custom else []
    if bundled := data.benchmark in bundled_names():
        settings["data.benchmark"] = data.benchmark
    else:
        withheld.append("data.benchmark")
    examples = opened.published.publication.examples if opened.published else len(opened.run.gold)
    if examples < data.rows and rows:
        withheld.append("data.ids")
    elif examples < data.rows:
        settings["data.limit"] = examples
    if used.adapter:
        settings["options.engine.lora"] = used.adapter
    if method.shots:
        settings["shots.count"] = method.shots
    custom = _has_own_prompt(manifest)
    if opened.task.holds_repeats:
        withheld += ["system_prompt"] if custom else []
        settings |= {"repeats": len(rows) // examples} if rows else {}
    # A spec of the user's own can bring its prompt.
    elif custom and bundled:
        withheld.append("prompt")
    return _with_address(settings, withheld, [used])


def _has_own_prompt(manifest: Manifest) -> bool:
    return (manifest.method.prompt or "").startswith("custom")


def _with_address(
    settings: dict[str, Any], withheld: list[str], deployments: Sequence[Deployment]
) -> Recipe:
    served = [used.endpoint for used in deployments if used.provider == "compatible"]
    if served and served[0]:
        settings = settings | {ADDRESS: served[0]}
    elif served:
        withheld = [*withheld, ADDRESS]
    return Recipe(settings=settings, withheld=tuple(withheld))


def _name(used: Deployment) -> str:
    return f"{used.provider}:{used.model}"


def _decoding(decoding: Decoding | None) -> dict[str, Any]:
    return {f"decoding.{name}": value for name, value in decoding or ()}


def _rows(opened: OpenRun) -> Sequence[RunRow]:
    return (published_rows(opened.published) or ()) if opened.published else opened.run.rows
