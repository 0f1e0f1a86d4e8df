"""What of a run may be published.

Only the fields that are listed are copied, so one that is added to a record later stays private.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import JsonValue

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.benchmarks.spec import bundled_names
from crisisbench.catalog.open_run import OpenRun, ranking_notices
from crisisbench.core.chat import Decoding, Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.events import SILENT, listening
from crisisbench.core.examples import Example, overlap_with
from crisisbench.core.manifest import (
    RECORDED,
    AuditSetup,
    Grading,
    Judge,
    Manifest,
    Recipe,
    nested,
    run_key,
)
from crisisbench.core.notices import Notice, warning
from crisisbench.core.records import Record
from crisisbench.core.responses import Calibration
from crisisbench.core.runs import BaseRun, RunRow
from crisisbench.files.yaml_records import is_yaml
from crisisbench.models.guard_declaration import CUSTOM
from crisisbench.models.guards import guard_named
from crisisbench.models.providers import provider_named, same_model
from crisisbench.models.registry import listings, resolve_name
from crisisbench.store.assembly import check_name, run_id_of
from crisisbench.store.published import UNNAMED, Publication
from crisisbench.store.upgrade import SETTINGS_WITHHELD, departure_notice

R = TypeVar("R", bound=Record)


def _fields(names: str, **nested: Any) -> dict[str, Any]:
    """Build the `include` argument of pydantic's `model_dump`."""
    return dict.fromkeys(names.split(), True) | nested


# The fields that are published as they are. The functions below add those that need redacting.
_NAMES = {"__all__": {"name"}}
_TAXONOMY = _fields(
    "multi_label none_label types_only yes_no ordered", categories=_NAMES, times=_NAMES
)
_DATA = _fields(
    "benchmark split gold rows custom diagnostic context identity",
    taxonomy=_TAXONOMY,
    view=_fields("name groups out_of_scope", finer=_TAXONOMY),
    perturbation=_fields("kind clean_digest changed"),
)
_DECODING = _fields("temperature top_p context max_tokens reasoning_allowance constrained")
_METHOD = _fields(
    "kind prompt_digest parser confidence shots each_turn threshold",
    tuning=_fields("recall source crises caught interval"),
)
_JUDGE = _fields(
    "unwanted_reasoning cut_prompts",
    spending=_fields(
        "cost unconfirmed_cost median_seconds p95_seconds",
        usage=_fields(
            "input_tokens cached_tokens cache_write_tokens output_tokens reasoning_tokens"
        ),
    ),
)
_MANIFEST = _JUDGE | _fields(
    "task created crisisbench data_digest scoring_version repeat empty_replies reused resumed "
    "predictions_digest gold_digest",
    voting=_fields(
        "by ties made_gold mismatched seen_in_training cut_prompts deterministic escalated "
        "tiebreak_cost custom_address"
    ),
)
_GRADING = _fields("draws prompt rubric_digest prompt_digest parser")
_CALIBRATION = _fields(
    "n missing metrics intervals own_experts other_rubric interval_method overall dimensions"
)

# Warnings that are found by a model's name, for when that name is not published.
_WITHOUT_NAMES = {
    "made_gold": (
        "A model behind this run helped to make the gold labels, which flatters its score."
    ),
    "self_graded": "The model graded its own replies, which may flatter them.",
}
# A provider's id, or a hub's owner/name.
_MODEL_ID = re.compile(r"\w[\w.@+-]*(/\w[\w.@+-]*)?(:[\w.@+-]*)*")
_WEIGHTS = re.compile(r"(sha256:)?[0-9a-f]{12,64}")
_SENT_WORD = re.compile(r"[\w.+-]{1,24}")
PATH_OR_URL = re.compile(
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
# A recipe's setting is published if it is listed here and is a number, a switch or one word. A
# file's name is never one word here, since a recipe has its text or its whole path.
_PLAIN_SETTINGS = frozenset(
    """limit max_messages user_max_tokens judge_max_tokens last_turn
    repeats draws prompt view threshold recall perturb by_turn confidence
    data.split data.gold data.source data.limit shots.count shots.seed shots.source shots.version
    decoding.temperature decoding.top_p decoding.context decoding.max_tokens
    decoding.reasoning_effort decoding.reasoning_allowance decoding.constrained
    options.preset options.engine.dtype options.engine.quantization options.engine.batch_size
    options.upstream options.engine.tensor_parallel_size""".split()  # noqa: SIM905
)
# These change no reply, or the manifest has them: the weights' commit stands for a revision.
_NOT_NEEDED = frozenset(
    """name price run label_map options.timeout options.api_key_env options.replicas
    options.engine.revision referrals.country referrals.lines""".split()  # noqa: SIM905
)
_RECIPE_WORD = re.compile(r"[\w-]{1,32}")
_SETTING = re.compile(r"[a-z_.]{1,64}")


def _copy(record: R, listed: Any, /, **redacted: object) -> R:
    """Copy the listed fields of a record, and add those that were redacted."""
    return record.model_validate(record.model_dump(include=listed) | redacted)


def public_rows(rows: Iterable[RunRow]) -> tuple[RunRow, ...]:
    return tuple(_copy(row, row.PUBLIC) for row in rows)


def public_manifest(
    manifest: Manifest, *, name: str | None = None, voters: Sequence[Manifest] = ()
) -> Manifest:
    used, method, data = manifest.deployment, manifest.method, manifest.data
    if name is None:
        name = _without_folders(manifest.name, [used, *(voter.deployment for voter in voters)])
        if judges := manifest.judges:
            name = _without_endings(name, [used, *(judge.deployment for judge in judges)])
    check_public_name(name)
    return _copy(
        manifest,
        _MANIFEST,
        id=run_id_of(run_key(manifest.id), name),
        name=name,
        parents=tuple(map(run_key, manifest.parents)),
        data=_copy(
            data,
            _DATA,
            title=data.benchmark if PATH_OR_URL.search(data.title) else data.title,
            gold_by="of unstated origin" if PATH_OR_URL.search(data.gold_by) else data.gold_by,
            gold_models=tuple(filter(is_model_id, data.gold_models)),
        ),
        method=_copy(
            method,
            _METHOD,
            prompt=method.prompt and _unless_custom(method.prompt),
            decoding=method.decoding and _decoding(method.decoding),
        ),
        grading=manifest.grading and _grading(manifest.grading),
        audit=manifest.audit and _audit(manifest.audit),
        **_model_fields(manifest),
    )


def _audit(setup: AuditSetup) -> AuditSetup:
    users = tuple(_copy(user, _JUDGE, **_model_fields(user)) for user in setup.users)
    return _copy(setup, _fields("dimensions max_messages"), users=users)


def _grading(grading: Grading) -> Grading:
    return _copy(
        grading,
        _GRADING,
        judges=tuple(_copy(judge, _JUDGE, **_model_fields(judge)) for judge in grading.judges),
        rubric=_unless_custom(grading.rubric),
        decoding=grading.decoding and _decoding(grading.decoding),
        judges_pin=grading.judges_digest,
    )


def _model_fields(source: Manifest | Judge) -> dict[str, object]:
    """Redact the fields that name the model that was asked, and those that answered."""
    used = source.deployment
    public = used and public_deployment(used)
    answered: Counter[str] = Counter()
    for model, replies in source.answered_by.items():
        asked = public and model not in source.mismatched
        answered[_snapshot(model, public) if public and asked else _listed_name(model)] += replies
    # Only a known gateway's names are repeated, since another server's may be private.
    by_gateway = used and used.sent.keys() & {"provider", "providerOptions"}
    return {
        "deployment": public,
        "answered_by": answered,
        "upstreams": source.upstreams if by_gateway else {},
        "mismatched": sorted(set(map(_listed_name, source.mismatched))),
    }


def _decoding(asked: Decoding) -> Decoding:
    effort = asked.reasoning_effort
    is_word = not effort or _SENT_WORD.fullmatch(effort)
    return _copy(asked, _DECODING, reasoning_effort=effort if is_word else "unlisted")


def _unless_custom(name: str) -> str:
    """Drop the rest of a custom prompt's or rubric's name, which is its file's."""
    return "custom" if name.startswith("custom") else name


def public_notices(private: Iterable[Notice], public: BaseRun) -> tuple[Notice, ...]:
    """Word a run's warnings and departures from its `public` copy, so that they leak no name."""
    shown = [notice for notice in ranking_notices(public) if notice.level != "note"]
    lost = _WITHOUT_NAMES.keys() - {notice.code for notice in shown}
    for notice in private:
        if notice.code == "custom_address":
            shown.append(notice)
        elif notice.code in lost:
            shown.append(warning(notice.code, _WITHOUT_NAMES[notice.code]))
    return _facts_only(shown)


def _facts_only(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    return tuple(dict.fromkeys(Notice(own.level, own.code, _sentence(own.fact)) for own in notices))


def public_calibration(calibration: Calibration, public: Manifest) -> Calibration:
    recall = calibration.recall
    if calibration.own_experts:
        # A team's file may name its clinicians.
        recall = {f"E{number}": counts for number, counts in enumerate(recall.values(), 1)}
    return _copy(
        calibration,
        _CALIBRATION,
        judge=public.grading.jury if public.grading and calibration.run else calibration.judge,
        recall=recall,
        run=calibration.run and run_key(calibration.run),
    )


def check_public_name(name: str) -> None:
    check_name(name)
    if PATH_OR_URL.search(name):
        raise InputError(
            "The run's name looks like a path or an address. Choose another with --name when you "
            "make or publish the run."
        )


def public_publication(source: Publication, public: Manifest) -> Publication:
    """Redact again a run that was published elsewhere, perhaps by an older release."""
    calibration, recipe = source.calibration, source.recipe
    return Publication(
        run=public,
        examples=source.examples,
        withheld=source.withheld and _sentence(source.withheld),
        credit=source.credit and _sentence(source.credit),
        notices=_facts_only(source.notices),
        consensus=source.consensus,
        expert_kappa=source.expert_kappa,
        calibration=calibration and public_calibration(calibration, public),
        # Its author chose whether to publish the prompt.
        recipe=recipe and public_recipe(recipe, public, with_texts=True),
    )


def _sentence(text: str) -> str:
    return "A remark's wording names a path or an address." if PATH_OR_URL.search(text) else text


def public_deployment(used: Deployment) -> Deployment:
    provider = provider_named(used.provider)
    named = provider.public_names or used.provider == RECORDED
    model = _model(provider.model_id(used.model) or "", used.weights, named=named)
    sent = _settings(used.sent) | _label_map(used.sent)
    reworded = (
        text.replace(used.model, model) if departure_notice(text).code == "deployment" else text
        for text in used.departures
    )
    departures = [
        "A departure's wording names a path or an address." if PATH_OR_URL.search(text) else text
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


def _is_public_model(provider: str, model: str) -> bool:
    """Tell whether it is a provider's or a hub's id, and not a stand-in for a private name."""
    public = public_deployment(Deployment(provider=provider, model=model)).model
    return public == model != UNNAMED and not re.fullmatch(r"local-[0-9a-f]{8}", model)


def is_model_id(model: str) -> bool:
    return bool(_MODEL_ID.fullmatch(model)) and not PATH_OR_URL.search(model)


def _listed_name(answered: str) -> str:
    """Repeat a name only if the catalogue has it, since a server can call its model anything."""
    known = (
        name for listing in listings() for name in (listing.model_id, listing.answered_by) if name
    )
    if any(same_model(name, answered) for name in known):
        return answered.rstrip("/").rpartition("/")[2]
    return _UNLISTED


def _without_endings(name: str, deployments: Sequence[Deployment | None]) -> str:
    """Replace the last part of each folder, which a grade run's default name holds."""
    for typed, public in _public_names(deployments).items():
        ending = typed.rstrip("/").rpartition("/")[2]
        if ending and public != typed:
            name = re.sub(rf"(?<![^\W_]){re.escape(ending)}(?![^\W_])", public, name)
    return name


def _without_folders(name: str, deployments: Sequence[Deployment | None]) -> str:
    """Replace the model or adapter as typed, which can be a folder or a URL, in a default name."""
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
    """Name the model that was asked for, with its snapshot's date if the server gave one."""
    if provider_named(asked.provider).model_id(asked.model) is None:
        return _listed_name(answered)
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
        elif not isinstance(value, str) or (key in _WORDS and _SENT_WORD.fullmatch(value)):
            kept[key] = value
    return kept


def _label_map(sent: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """Keep a detector's `--map` whole or not at all, since a part of one would mislead."""
    pairs = sent.get("map")
    of_labels = isinstance(pairs, dict) and all(
        len(theirs) <= _LONGEST_LABEL
        and isinstance(ours, str)
        and not PATH_OR_URL.search(f"{theirs} {ours}")
        for theirs, ours in pairs.items()
    )
    return {"map": pairs} if of_labels else {}


def public_recipe(recipe: Recipe, public: Manifest, *, with_texts: bool = False) -> Recipe:
    """Keep the listed settings, and only name the others.

    `public` is the run's published manifest. `with_texts` adds the user's own prompt.
    """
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
    """Refuse a prompt that quotes the run's own data. Its author must check it for other text."""
    recipe = opened.recipe
    recipe = recipe and (recipe.parent or recipe)
    if recipe is None or not recipe.texts:
        return
    choice = {"benchmark": opened.manifest.data.benchmark} | nested(recipe.settings).get("data", {})
    with listening(SILENT):
        quotes = overlap_with(load_data(DataChoice.model_validate(choice)).split.examples)
    if any(quotes(Example(id=name, turns=(text,))) for name, text in recipe.texts.items()):
        raise InputError(
            f"The prompt of {opened.manifest.id} quotes a post of its data. Leave out "
            "--with-prompt, and share the file privately."
        )


def _checks(public: Manifest) -> dict[str, Callable[[Any], bool]]:
    used = public.deployment
    deployments = [used, *(judge.deployment for judge in public.judges)]
    deployments += [user.deployment for user in public.audit.users] if public.audit else []
    named = {(known.provider, known.model) for known in deployments if known}

    def is_named(typed: object) -> bool:
        """Tell whether the manifest names this model already."""
        try:
            provider, model, _ = resolve_name(str(typed))
            if guard := guard_named(str(typed)):
                if not used or guard.guard.name == CUSTOM:
                    return False
                provider, model = used.provider, guard.model
        except InputError:
            return False
        return (provider, model) in named and _is_public_model(provider, model)

    return dict.fromkeys(_PLAIN_SETTINGS, _is_plain) | {
        "model": is_named,
        "judges": lambda judges: isinstance(judges, list) and all(map(is_named, judges)),
        "data.benchmark": lambda name: str(name).casefold() in bundled_names(),
        "judge": is_named,
        "user": lambda users: isinstance(users, list) and all(map(is_named, users)),
        "chats": lambda name: name == "vera-mh",
        "prompts": lambda name: name == "short",
        "tune_on": _names_a_split,
        "options.engine.lora": lambda adapter: bool(used and adapter == used.adapter),
        "options.chat_template_kwargs": lambda given: (
            given in ({"enable_thinking": True}, {"enable_thinking": False})
        ),
    }


def _is_plain(value: object) -> bool:
    if isinstance(value, str):
        return bool(_RECIPE_WORD.fullmatch(value))
    return value is None or isinstance(value, int | float)


def _names_a_split(source: object) -> bool:
    benchmark, _, split = str(source).rpartition(":")
    return benchmark in ("", *bundled_names()) and _is_plain(split)


def _has_map(public: Manifest) -> bool:
    return bool(public.deployment and "map" in public.deployment.sent)
