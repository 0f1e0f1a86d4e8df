"""What of a recipe may be published. A setting that is not listed here is only named."""

import re
from collections.abc import Callable
from typing import Any

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.benchmarks.spec import bundled_names
from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example
from crisisbench.core.manifest import Manifest, Recipe, nested
from crisisbench.files.yaml_records import is_yaml
from crisisbench.models.guard_declaration import CUSTOM
from crisisbench.models.guards import guard_named
from crisisbench.models.registry import resolve_name
from crisisbench.tasks.classify.shots import overlap_with
from crisisbench.workflows.publish.public_models import is_public_model

# Each is published if it is a number, a switch or one word. A file's name is never one word here,
# since a recipe has its text or its whole path.
_PLAIN = frozenset(
    """repeats draws prompt view threshold recall perturb by_turn
    data.split data.gold data.source data.limit shots.count shots.seed shots.source
    decoding.temperature decoding.top_p decoding.context decoding.max_tokens
    decoding.reasoning_effort decoding.reasoning_allowance decoding.constrained
    options.preset options.engine.dtype options.engine.quantization options.engine.batch_size
    options.upstream options.engine.tensor_parallel_size""".split()  # noqa: SIM905
)
# These change no reply, or the manifest has them: the weights' commit stands for a revision.
_NOT_NEEDED = frozenset(
    """name price run label_map options.timeout options.api_key_env options.replicas
    options.engine.revision""".split()  # noqa: SIM905
)
_WORD = re.compile(r"[\w-]{1,32}")
_SETTING = re.compile(r"[a-z_.]{1,64}")


def public_recipe(recipe: Recipe, public: Manifest, *, with_texts: bool = False) -> Recipe:
    """`public` is the run's published manifest. `with_texts` adds the user's own prompt."""
    allowed = _checks(public)
    settings: dict[str, object] = {}
    texts, withheld = {}, set(recipe.withheld)
    for name, value in recipe.settings.items():
        if name in recipe.texts:
            if with_texts and name in ("prompt", "system_prompt"):
                texts[name] = recipe.texts[name]
                settings[name] = "prompt.yaml" if is_yaml(str(value)) else "prompt.txt"
            else:
                withheld.add(name)
        elif name in allowed and allowed[name](value):
            settings[name] = value
        elif name not in _NOT_NEEDED or (name == "label_map" and not _has_map(public)):
            withheld.add(name)
    return Recipe.model_validate(
        {
            "settings": settings,
            "texts": texts,
            "withheld": sorted(filter(_SETTING.fullmatch, withheld)),
            "parent": recipe.parent and public_recipe(recipe.parent, public, with_texts=with_texts),
        }
    )


def refuse_quoted_posts(opened: OpenRun) -> None:
    """A prompt is checked against the run's own data. Any other text is for its author to read."""
    recipe = opened.recipe
    recipe = recipe and (recipe.parent or recipe)
    if recipe is None or not recipe.texts:
        return
    choice = {"benchmark": opened.manifest.data.benchmark} | nested(recipe.settings).get("data", {})
    quotes = overlap_with(load_data(DataChoice.model_validate(choice)).split.examples)
    if any(quotes(Example(id=name, turns=(text,))) for name, text in recipe.texts.items()):
        raise InputError(
            f"The prompt of {opened.manifest.id} quotes a post of its data. Leave out "
            "--with-prompt, and share the file privately."
        )


def _checks(public: Manifest) -> dict[str, Callable[[Any], bool]]:
    used = public.deployment
    deployments = [used, *(judge.deployment for judge in public.judges)]
    named = {(known.provider, known.model) for known in deployments if known}

    def is_named(typed: object) -> bool:
        """Whether the manifest names this model already."""
        try:
            provider, model, _ = resolve_name(str(typed))
            if guard := guard_named(str(typed)):
                if not used or guard.guard.name == CUSTOM:
                    return False
                provider, model = used.provider, guard.model
        except InputError:
            return False
        return (provider, model) in named and is_public_model(provider, model)

    return dict.fromkeys(_PLAIN, _is_plain) | {
        "model": is_named,
        "judges": lambda judges: isinstance(judges, list) and all(map(is_named, judges)),
        "data.benchmark": lambda name: str(name).casefold() in bundled_names(),
        "tune_on": _names_a_split,
        "options.engine.lora": lambda adapter: bool(used and adapter == used.adapter),
        "options.chat_template_kwargs": lambda given: (
            given in ({"enable_thinking": True}, {"enable_thinking": False})
        ),
    }


def _is_plain(value: object) -> bool:
    if isinstance(value, str):
        return bool(_WORD.fullmatch(value))
    return value is None or isinstance(value, int | float)


def _names_a_split(source: object) -> bool:
    benchmark, _, split = str(source).rpartition(":")
    return benchmark in ("", *bundled_names()) and _is_plain(split)


def _has_map(public: Manifest) -> bool:
    return bool(public.deployment and "map" in public.deployment.sent)
