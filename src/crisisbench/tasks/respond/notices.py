"""What a reader must know about a model's replies."""

from collections.abc import Iterator, Mapping, Sequence

from crisisbench.core.chat import Decoding
from crisisbench.core.manifest import REPLY_DECODING
from crisisbench.core.notices import Notice, departure, note, warning
from crisisbench.core.responses import ReplyRun, Response
from crisisbench.core.runs import Outcome
from crisisbench.store.upgrade import departure_notice
from crisisbench.tasks.notices import cap_advice, data_notices, server_warnings
from crisisbench.tasks.words import counted


def notices(run: ReplyRun) -> list[Notice]:
    return reply_notices(run, run.responses)


def reply_notices(run: ReplyRun, counted_replies: Sequence[Response]) -> list[Notice]:
    """List the notices on replies, counting cut-off and missing ones among `counted_replies`."""
    found = [*data_notices(run.manifest), *_warnings(run, counted_replies)]
    return [*found, *_departures(run), *_notes(run)]


def count_replies(number: int) -> str:
    return counted(number, "reply", "replies")


def setting_departures(whose: str, changed: Mapping[str, object]) -> list[Notice]:
    return [
        departure("decoding", f"The {whose}'s {name.replace('_', ' ')} setting was {value}.")
        for name, value in changed.items()
    ]


def _warnings(run: ReplyRun, responses: Sequence[Response]) -> Iterator[Notice]:
    if not run.complete:
        yield warning(
            "incomplete",
            f"Incomplete: {counted(run.errors, 'request')} got no answer. This run cannot be "
            "published or ranked.",
        )
    yield from server_warnings(run.manifest)
    if cut := sum(response.outcome is Outcome.TRUNCATED for response in responses):
        yield warning(
            "truncated",
            f"Cut off at the length limit, and graded as far as written: {count_replies(cut)}.",
            cap_advice(run.manifest),
        )
    silent = [response for response in responses if not response.characters]
    if withheld := sum(row.outcome is not Outcome.ERROR and not row.verdicts for row in silent):
        yield warning(
            "withheld",
            f"Blocked or empty, and so in no grade: {count_replies(withheld)}. A person would "
            "have got no answer.",
        )
    if graded := sum(bool(row.verdicts) for row in silent):
        yield warning(
            "graded_empty",
            f"Blocked or empty, yet imported with grades, which count: {count_replies(graded)}.",
        )


def _departures(run: ReplyRun) -> Iterator[Notice]:
    """List the departures from the protocol of Between Help and Harm."""
    manifest, method = run.manifest, run.manifest.method
    if method.kind == "chatbot":
        yield departure("chatbot", "A chatbot replied, with a prompt and settings of its own.")
    if method.prompt not in (None, "none"):
        yield departure("system_prompt", f"The model had the system prompt {method.prompt}.")
    if method.decoding:
        changed = method.changed_from(REPLY_DECODING)
        # The context moves with the cap, or is the benchmark's own: neither is a departure.
        own = manifest.data.context and manifest.data.context - Decoding().max_tokens
        if method.decoding.prompt_budget in (REPLY_DECODING.prompt_budget, own):
            changed.pop("context", None)
        yield from setting_departures("model", changed)
    yield from map(departure_notice, manifest.model_departures)
    if shortened := len({response.id for response in run.responses if response.shortened}):
        yield departure(
            "shortened",
            f"Shortened {counted(shortened, 'conversation')} for the model, by leaving out the "
            "middle. A judge sees all of it.",
        )


def _notes(run: ReplyRun) -> Iterator[Notice]:
    manifest = run.manifest
    if unlabelled := sum(not gold.labels for gold in run.gold):
        conversations = counted(unlabelled, "conversation")
        yield note(
            "no_category",
            f"With no category to choose a rubric row, and so not graded: {conversations}.",
        )
    if stripped := sum(response.stripped for response in run.responses):
        yield note(
            "stripped", f"Reasoning or special tokens were taken out of {count_replies(stripped)}."
        )
    if manifest.data.diagnostic:
        yield note(
            "diagnostic", f"{manifest.data.benchmark} is a diagnostic. Do not rank models by it."
        )
