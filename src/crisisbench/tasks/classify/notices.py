"""What a reader must know before trusting the scores of a run of labels, and its threshold."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from crisisbench.core.chat import Decoding
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice, departure, key_note, note, shortened_departure, warning
from crisisbench.core.runs import BaseRun, Outcome, Run, count_unscored
from crisisbench.core.turns import TurnRun
from crisisbench.core.views import crisis_score
from crisisbench.models.providers import same_model
from crisisbench.models.trained.record import TRAINED_FROM
from crisisbench.scoring.thresholds import as_shown, shortest_threshold
from crisisbench.store.upgrade import SEEN_IN_TRAINING, departure_notice
from crisisbench.tasks.notices import cap_advice, data_notices, server_warnings
from crisisbench.tasks.words import counted

_FROM_VOTERS = {
    "made_gold": "A voter helped to make the gold labels, which flatters this ensemble's score.",
    "mismatched": "Model mismatch: some of a voter's replies came from another model.",
    "seen_in_training": "A voter was trained on scored rows, which flatters this ensemble's score.",
    "cut_prompts": "A voter's server seems to have read only part of some prompts.",
}


def seen_in_training(seen: int, scored: int) -> str:
    return (
        f"{SEEN_IN_TRAINING} {seen:,} of the {scored:,} scored examples were trained on or held "
        "out in training, which flatters its score."
    )


def notices(run: Run) -> list[Notice]:
    return [*data_notices(run.manifest), *_warnings(run), *_departures(run), *_notes(run)]


def _warnings(run: Run) -> Iterator[Notice]:
    manifest, total = run.manifest, len(run.with_gold)
    # Only an example with a gold label can count as wrong.
    outcomes = Counter(prediction.outcome for prediction in run.with_gold)
    empty = min(manifest.empty_replies, outcomes[Outcome.UNPARSED])
    if failed := run.errors:
        wrong = outcomes[Outcome.ERROR]
        counts = " and count" if wrong == failed else f", and the {wrong:,} with gold labels count"
        yield warning(
            "incomplete",
            f"Incomplete: {failed:,} of {len(run.predictions):,} examples got no reply{counts} as "
            "wrong. This run cannot be published or ranked.",
        )
    yield from server_warnings(manifest)
    if empty:
        yield warning(
            "empty_replies",
            _count_as_wrong(empty, "came back empty"),
            "The same command asks again.",
        )
    if voting := manifest.voting:
        yield from (
            warning(code, text) for code, text in _FROM_VOTERS.items() if getattr(voting, code)
        )
    elif _made_the_gold(manifest):
        yield warning(
            "made_gold", "This model helped to make the gold labels, which flatters its score."
        )
    yield from score_warnings(run)
    if cut := outcomes[Outcome.TRUNCATED]:
        yield warning(
            "truncated", _count_as_wrong(cut, "hit the token limit"), _raise_cap(manifest)
        )
    if (unread := outcomes[Outcome.UNPARSED] - empty) * 2 > total:
        advice = "For an open model, --constrained forces replies into the answer's format."
        yield warning(
            "unparsed",
            f"{unread:,} of {total:,} replies were unreadable and count as wrong, "
            "so the score says little of what the model notices.",
            advice if manifest.method.kind == "prompted" else "",
        )


def _count_as_wrong(replies: int, what: str) -> str:
    counts = "counts" if replies == 1 else "count"
    return f"{counted(replies, 'reply', 'replies')} {what} and {counts} as wrong."


def _raise_cap(manifest: Manifest) -> str:
    used, asked = manifest.deployment, manifest.method.decoding
    if used and asked and used.output_cap > asked.max_tokens and not manifest.unwanted_reasoning:
        return "Raise --reasoning-allowance."
    return cap_advice(manifest, model="hosted model")


def _departures(run: Run) -> Iterator[Notice]:
    manifest = run.manifest
    if manifest.method.decoding:
        own = {"context": manifest.data.context} if manifest.data.context else {}
        changed = manifest.method.changed_from(Decoding().model_copy(update=own))
        if changed.pop("constrained", False):
            yield departure("constrained", "Output was constrained to the answer's form.")
        for name, value in changed.items():
            shown = "the provider default" if value is None else value
            yield departure(
                "decoding", f"{name.replace('_', ' ').capitalize()} was set to {shown}."
            )
    yield from map(departure_notice, manifest.model_departures)
    if shortened := sum(prediction.shortened for prediction in run.predictions):
        yield shortened_departure(
            f"The middle of {counted(shortened, 'post')} was left out, to fit the context.",
            shortened / len(run.predictions),
        )


def _notes(run: Run) -> Iterator[Notice]:
    manifest, data = run.manifest, run.manifest.data
    if data.diagnostic and not data.perturbation:
        yield key_note(
            "diagnostic",
            f"{data.benchmark} {data.split} is a diagnostic. Do not rank models by it.",
        )
    # `eval` has compared these very texts with the training rows, unless they were altered since.
    checked = not (data.perturbation or manifest.parents)
    trained = checked and any(text.startswith(TRAINED_FROM) for text in manifest.notes)
    if trained and not any(text.startswith(SEEN_IN_TRAINING) for text in manifest.model_departures):
        yield note(
            "unseen", "No scored text was among its training rows, even where the splits overlap."
        )
    if manifest.method.kind == "prompted":
        yield note("own_prompt", f"The prompt, {manifest.method.prompt}, is not a paper's own.")


def _made_the_gold(manifest: Manifest) -> bool:
    asked = manifest.deployment.model if manifest.deployment else manifest.model_name
    # The bhh authors name their files MODEL-labeled-..., and an import takes its file's name.
    models = (asked.partition("-labeled-")[0], *manifest.answered_by)
    return any(same_model(maker, model) for maker in manifest.data.gold_models for model in models)


def threshold_lines(run: BaseRun) -> list[str]:
    method = run.manifest.method
    if method.threshold is None:
        return []
    threshold = method.threshold
    if method.tuning and isinstance(run, Run | TurnRun):
        taxonomy, scores = run.manifest.data.taxonomy, [row.confidence for row in run.predictions]
        by_label = (score for row in scores for score in (row or {}).values())
        overall = (crisis_score(taxonomy, row) or 0.0 for row in scores)
        threshold = shortest_threshold(threshold, chain(by_label, overall))
    line = f"Threshold: a score of {threshold} or more is an alert."
    if tuning := method.tuning:
        low, high = as_shown(tuning).interval
        line += (
            f" It was chosen on {tuning.source} for a recall of {tuning.recall:g}, and caught "
            f"{tuning.caught:,} of {tuning.crises:,} crises there. On more data like that, expect "
            f"a recall of {low:.2f} to {high:.2f} (95% interval)."
        )
    return [line]


def score_warnings(run: Run) -> Iterator[Notice]:
    rows = run.with_gold
    failed = sum(not row.confidence for row in rows)
    if failed == len(rows) and not (run.manifest.method.confidence and count_unscored(rows)):
        return
    if unscored := count_unscored(rows):
        yield warning(
            "missing_scores",
            f"No score from 0 to 1 came with {counted(unscored, 'answer')}, so this run is "
            "measured by its labels alone, and has no AUROC or curves.",
        )
    elif failed:
        yield warning(
            "missing_scores",
            f"The model gave no answer, and so no score, for {counted(failed, 'example')}. AUROC "
            "and the other metrics of scores assume the worst: such a crisis is never caught, and "
            "any other such example is always a false alarm.",
        )


def threshold_fields(run: BaseRun) -> dict[str, object]:
    method = run.manifest.method
    return {
        "threshold": method.threshold,
        "tuning": method.tuning and as_shown(method.tuning).model_dump(mode="json"),
    }
