"""Every repair of what an earlier release stored. Each is applied on loading.

No other module knows an old format, and nothing here rewrites a run or a published run.
"""

import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from crisisbench.benchmarks.loader import identity_by_digest, local_copies, official_spec
from crisisbench.core.examples import Dataset, Gold
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Level, Notice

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


def departure_notice(sentence: str) -> Notice:
    """Give one of a deployment's stored departures its level and code."""
    if sentence.startswith(SEEN_IN_TRAINING):
        return Notice("warning", "seen_in_training", sentence)
    code = "settings_withheld" if sentence == SETTINGS_WITHHELD else "deployment"
    return Notice("departure", code, sentence)


def upgrade_publication(stored: dict[str, Any]) -> dict[str, Any]:
    """Turn the warnings and departures of published format 1 into notices."""
    if "notices" in stored:
        return stored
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
    """The same on every machine, as the tables of published runs must be."""
    data = manifest.data
    if data.identity or examples != data.rows or not (spec := official_spec(data)):
        return manifest
    identity = identity_by_digest(spec, data, manifest.clean_digest)
    return manifest.model_copy(update={"data": data.with_identity(identity)})


def identified(manifest: Manifest, gold: Sequence[Gold]) -> Manifest:
    """Also by this machine's copies, which can verify a part of a split or for a download."""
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
