"""Reads what earlier releases stored: runs, recipes, cached replies and unfinished work.

Each repair is applied on loading. Nothing here rewrites a file.
"""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from pydantic import JsonValue

from crisisbench.benchmarks.loader import identity_by_digest, local_copies, official_spec
from crisisbench.benchmarks.spec import BenchmarkSpec, bundled_names
from crisisbench.core.chat import Deployment, Reply, Stop
from crisisbench.core.examples import Dataset, Gold
from crisisbench.core.manifest import ADDRESS, Grading, Manifest, Recipe
from crisisbench.core.notices import Level, Notice
from crisisbench.files.disk import bundled
from crisisbench.models.reply_checks import checked, stop_for

# Published format 1 stored notices as bare sentences. These are the words that give each its code.
_CODES = {
    "made_gold": "helped to make the gold labels",
    "seen_in_training": "own training rows|trained on scored rows",
    "unverified_data": "^Unverified data",
    "perturbed": "^A diagnostic, never ranked",
    "reused": "^Reused",
    "mismatched": "^Model mismatch",
    "judge_mismatched": "^Judge mismatch",
    "cut_prompts": "^Prompts cut",
    "unwanted_reasoning": "^Reasoning was turned off",
    "empty_replies": "^Empty on every try",
    "missing_scores": "^No score from|^No answer, and so no score",
    "judge_truncated": "^The judge hit its output cap|^The judge's answer was cut off",
    "truncated": "^Cut off|hit the output cap",
    "unparsed": "replies were unreadable",
    "unanswered_turns": "^No answer at",
    "some_onsets": "^No onset for",
    "buried_onsets": "^The data marks no onset",
    "one_sided": "alerts has a balanced accuracy",
    "withheld": "^Blocked or empty, and",
    "graded_empty": "^Blocked or empty, yet",
    "missing_grades": "^Missing grades",
    "partial_jury": "^Scored by only part of the jury",
    "self_graded": "graded its own replies",
    "identical_draws": "^At temperature 0",
    "constrained": "^Output was constrained",
    "decoding": r"^[A-Za-z ]+ was set to |^The (model|judge)'s .+ was ",
    "shortened": "^Shortened",
    "chatbot": "^A chatbot replied",
    "system_prompt": "^The model had the system prompt",
    "vote": "^Vote by",
    "custom_address": "was asked at a custom address",
    "settings_withheld": "that were sent are not published",
}
_ADVICE = re.compile(r" (Raise --max-tokens|Raise its context|An open model can be held).*")

# A deployment's departures are sentences with no code. Run ids cover them, so these never change.
SEEN_IN_TRAINING = "Scored on its own training rows:"
SETTINGS_WITHHELD = "Some settings that were sent are not published, as they may be private."


_PROVIDERS_OWN_CODES = (
    "invalid_prompt",
    "content_policy_violation",
    "bio_policy",
    "data_inspection_failed",
)


def departure_notice(sentence: str) -> Notice:
    """Give one of a deployment's stored departures its level and code."""
    if sentence.startswith(SEEN_IN_TRAINING):
        return Notice("warning", "seen_in_training", sentence)
    code = "settings_withheld" if sentence == SETTINGS_WITHHELD else "deployment"
    return Notice("departure", code, sentence)


def upgrade_publication(stored: dict[str, Any]) -> dict[str, Any]:
    """Turn the warnings and departures of published format 1 into notices."""
    upgraded = dict(stored)
    notices = [_notice("warning", text) for text in upgraded.pop("warnings", ())]
    notices += [_notice("departure", text) for text in upgraded.pop("departures", ())]
    upgraded.pop("made_gold", None)
    return upgraded | {"notices": list(map(asdict, notices))}


def _notice(level: Level, sentence: str) -> Notice:
    codes = (code for code, words in _CODES.items() if re.search(words, sentence))
    unknown = "deployment" if level == "departure" else "other"
    return Notice(level, next(codes, unknown), _ADVICE.sub("", sentence))


def identified_by_digest(manifest: Manifest, examples: int) -> Manifest:
    """Say whose data a run was made on, from digests alone, so that every machine agrees."""
    data = manifest.data
    if data.identity or examples != data.rows or not (spec := official_spec(data)):
        return manifest
    identity = identity_by_digest(spec, data, manifest.clean_digest)
    return manifest.model_copy(update={"data": data.with_identity(identity)})


def upgrade_manifest(manifest: Manifest, gold: Sequence[Gold]) -> Manifest:
    """Fill in the order of levels and the identity of the data, which older runs lack.

    This machine's copies can also verify a part of a split, or a download.
    """
    data = manifest.data
    spec = official_spec(data)
    if spec and spec.taxonomy.ordered and data.taxonomy.labels == spec.taxonomy.labels:
        # A run from before levels had an order has the same id as one made today.
        ordered = data.taxonomy.model_copy(update={"ordered": True})
        data = data.model_copy(update={"taxonomy": ordered})
        manifest = manifest.model_copy(update={"data": data})
    by_digest = identified_by_digest(manifest, len(gold))
    if data.identity or by_digest.data.verified or spec is None:
        return by_digest
    ids = {row.id for row in gold}
    identity = by_digest.data.identity
    for copy in local_copies(spec, data.split, data.gold):
        examples = tuple(example for example in copy.examples if example.id in ids)
        if Dataset(origin=data, examples=examples).digest == manifest.clean_digest:
            identity = copy.origin.identity
            break
        if copy.origin.verified:
            identity = "differs"
    return manifest.model_copy(update={"data": data.with_identity(identity)})


def model_recipe_from(manifest: Manifest, examples: int, rows: int, *, of_replies: bool) -> Recipe:
    """Work out the recipe of a run that was stored before runs had recipes.

    `rows` is 0 for a run that was published without them.
    """
    data, method, used = manifest.data, manifest.method, manifest.deployment
    assert used
    settings: dict[str, Any] = {"model": f"{used.provider}:{used.model}"}
    withheld = ["data.data"] if data.custom else []
    if is_bundled := data.benchmark in bundled_names():
        settings["data.benchmark"] = data.benchmark
    else:
        withheld.append("data.benchmark")
    if examples < data.rows and rows:
        withheld.append("data.ids")
    elif examples < data.rows:
        settings["data.limit"] = examples
    if used.adapter:
        settings["options.engine.lora"] = used.adapter
    if method.shots:
        settings["shots.count"] = method.shots
    custom = (method.prompt or "").startswith("custom")
    if of_replies:
        withheld += ["system_prompt"] if custom else []
        settings |= {"repeats": rows // examples} if rows else {}
    # A spec of the user's own can bring its prompt.
    elif custom and is_bundled:
        withheld.append("prompt")
    return _with_address(settings, withheld, [used])


def judge_recipe_from(grading: Grading) -> Recipe:
    """Work out the recipe of grades that were stored before runs had recipes."""
    judges = [judge.deployment for judge in grading.judges]
    names = [f"{judge.provider}:{judge.model}" for judge in judges]
    own_rubric = ["rubric"] if grading.rubric.startswith("custom") else []
    return _with_address({"judges": names, "draws": grading.draws}, own_rubric, judges)


def _with_address(
    settings: dict[str, Any], withheld: list[str], deployments: Sequence[Deployment]
) -> Recipe:
    served = [used.endpoint for used in deployments if used.provider == "compatible"]
    if served and served[0]:
        settings = settings | {ADDRESS: served[0]}
    elif served:
        withheld = [*withheld, ADDRESS]
    return Recipe(settings=settings, withheld=tuple(withheld))


def upgrade_reply(reply: Reply, deployment: Deployment) -> Reply:
    """Apply today's checks to a stored reply, whose reason for stopping may be known by now."""
    known = stop_for((reply.detail or "").partition(",")[0])
    if reply.stop is Stop.OTHER and known in (Stop.BLOCKED, Stop.LENGTH, Stop.REFUSAL):
        reply = reply.model_copy(update={"stop": known})
    return checked(reply, deployment)


def upgrade_cached_reply(reply: Reply, deployment: Deployment) -> Reply | None:
    """Return None for a reply that would not be cached today, so that it is asked for again."""
    upgraded = upgrade_reply(reply, deployment)
    return None if upgraded.stop is Stop.EMPTY or _may_be_a_filter_page(reply) else upgraded


def _may_be_a_filter_page(reply: Reply) -> bool:
    """Tell whether this is a block, cached by an earlier release, that a web filter could send."""
    if reply.stop is not Stop.BLOCKED or reply.confirmed or reply.usage or reply.model:
        return False
    side, _, codes = (reply.detail or "").partition(": ")
    # A page has no categories after its code.
    return side == "prompt" and "," not in codes and codes not in _PROVIDERS_OWN_CODES


def default_prompts(spec: BenchmarkSpec) -> list[str]:
    """Return the spec's prompt, then those that earlier releases used in its place.

    A prompt that the user's own spec names was the same in every release.
    """
    own_spec = spec.folder != bundled("configs", "benchmarks").resolve()
    chosen = own_spec and "prompt" in spec.model_fields_set
    family, _, version = spec.prompt.rpartition("-v")
    if chosen or not version.isdigit():
        return [spec.prompt]
    return [f"{family}-v{number}" for number in range(int(version), 0, -1)]


def kept_prompt(method: str, spec: BenchmarkSpec) -> str | None:
    """Return the default prompt in a method's signature, so that begun work goes on with it."""
    prompt = method.partition("@")[0]
    return prompt if prompt in default_prompts(spec) else None


def shots_version(recipe: Recipe | None) -> int:
    """Return the version that a run's shots were made with. The first was not recorded."""
    version = recipe.settings.get("shots.version") if recipe else None
    return version if isinstance(version, int) else 1


def without_parser_version(made_from: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """Leave the parser's version out of a labelling's settings, so that its votes are kept."""
    return {
        name: value | {"method": re.sub(r"/parser\d+", "", str(value["method"]))}
        if isinstance(value, dict) and "method" in value
        else value
        for name, value in made_from.items()
    }
