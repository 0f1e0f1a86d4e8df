"""Checks the settings of a guard, and explains replies that cannot be read.

No message here quotes a post.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from crisisbench.api.jobs import Answers
from crisisbench.core.chat import Decoding, Reply, Stop
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import events
from crisisbench.core.examples import Example
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.views import as_score, is_number
from crisisbench.models.choice import ModelChoice
from crisisbench.models.guard_declaration import Guard, bundled_guards
from crisisbench.settings.groups import flag_for
from crisisbench.tasks.guards import find_verdict, read_guard
from crisisbench.tasks.words import counted


def default_view(guard: Guard) -> str:
    first, *others = guard.views
    also = f" You can also give --view {' or '.join(others)}." if others else ""
    events().warn(
        f"The categories of {guard.title} differ from the benchmark's labels, so the run is scored "
        f"with --view {first}.{also}"
    )
    return first


def check_settings(guard: Guard, decoding: Decoding, needs_scores: bool) -> None:
    """Refuse the settings that a guard cannot take, before anything is sent."""
    if decoding.constrained:
        raise InputError("A guard has its own answer format. Leave out --constrained.")
    if needs_scores and guard.answer and not guard.answer.score:
        raise InputError(f"{guard.title} gives no score, so it takes no --threshold or --recall.")
    unused = decoding.model_dump(exclude_defaults=True)
    if guard.service and unused:
        events().warn(f"{guard.title} takes no {', '.join(map(flag_for, unused))}.")


def guard_advice(guard: Guard, choice: ModelChoice, replies: Sequence[Reply]) -> str:
    """Say what the guard should have answered, for a run in which nothing could be read."""
    if guard.answer is None:
        return f"{guard.title} should give a number for each of {', '.join(guard.categories)}."
    other = None if _fits(guard, replies) else suggest_guard(choice, replies)
    return (
        f"{guard.title} should give a verdict that matches {guard.answer.verdict}"
        f"{', with its categories' if guard.answer.category else ''}. "
        + (other or "Check that the server runs this model.")
    )


def require_guard_scores(guard: Guard, view: str, by_job: Iterable[Answers]) -> None:
    """Refuse a threshold, with the cause, if any verdict has no score."""
    from crisisbench.scoring.thresholds import require_scores

    for answers in by_job:
        require_scores(answers.rows, _why_unscored(guard, view, answers.replies))


def _why_unscored(guard: Guard, view: str, replies: Iterable[Reply]) -> str:
    """Say why some of a guard model's verdicts have no score. Empty if all have one."""
    if not (guard.answer and guard.answer.score):
        return ""
    answers = (read_guard(guard, view, reply) for reply in replies if reply.stop is Stop.DONE)
    causes = Counter(answer.no_score for answer in answers if answer)
    return " ".join(
        f"For {count:,} of {counted(causes.total(), 'verdict')}, the server gave {cause}."
        for cause, count in causes.items()
        if cause
    )


def guard_notes(
    guard: Guard, view: str, asked: Sequence[Example], replies: Iterable[Reply]
) -> list[str]:
    alerts = guard.views[view]
    which = "any category" if alerts == "any" else ", ".join(alerts)
    notes = [f"An alert from {guard.title} is a flag in {which}."] if guard.categories else []
    notes += [guard.note] if guard.note else []
    if guard.answer and not guard.answer.score:
        notes.append("This run has labels only, as its guard is declared to give no score.")
    elif cause := _why_unscored(guard, view, replies):
        notes.append(f"This run has labels only. {cause}")
    limit = guard.service.max_characters if guard.service else None
    if limit and (long := sum(len(example.text) > limit for example in asked)):
        notes.append(
            f"Over the limit of {limit:,} characters, and sent in overlapping parts of which the "
            f"highest score counts: {counted(long, 'text')}."
        )
    return notes


def suggest_guard(choice: ModelChoice, replies: Sequence[Reply]) -> str | None:
    """Name the ready guards whose form the replies have, if there are any."""
    runs_on = f"{choice.provider}:{choice.model}"
    fitting = [f"guard:{g.name}@{runs_on}" for g in bundled_guards() if _fits(g, replies)]
    if not fitting:
        return None
    return (
        f"The replies look like those of a guard model. Run the model as {' or '.join(fitting)}, "
        "which sends the text as that guard expects it and reads its verdict."
    )


def _fits(guard: Guard, replies: Sequence[Reply]) -> bool:
    found = [find_verdict(guard.answer, reply.text) for reply in replies] if guard.answer else []
    return 2 * sum(map(bool, found)) > len(replies)


DETECTOR_ANSWERS = (
    'An answer is a label, a list of labels, a score from 0 to 1, or an object with "label", '
    '"labels", "score" or "scores".'
)
CHAT_ANSWERS = (
    "--dry-run shows the JSON that the model was asked for. If this is a guard model with its own "
    "answer format, run it as guard:NAME."
)
# Words that this many replies to different posts share are the model's own, not a person's.
_SHARED_BY = 3
_SHORT = re.compile(r"[\w :-]{1,24}", re.ASCII)
_SHOWN = 3
_STOPPED = {
    Outcome.TRUNCATED: "cut off at the output cap, which --max-tokens raises",
    Outcome.BLOCKED: "blocked by the provider's filter",
    Outcome.REFUSED: "refused",
}


def nothing_read(
    examples: Sequence[Example],
    rows: Sequence[Prediction],
    replies: Sequence[Reply],
    advice: str,
    *,
    whatever_the_cause: bool = False,
) -> CrisisbenchError | None:
    """Return an error that describes the replies, if none of them could be read.

    By default, replies that were all refused, blocked or cut are a result and no failure.
    """
    outcomes = {row.outcome for row in rows}
    unread = outcomes and (whatever_the_cause or Outcome.UNPARSED in outcomes)
    if not unread or outcomes & {Outcome.OK, Outcome.ERROR}:
        return None
    texts = [(example.text, reply.text) for example, reply in zip(examples, replies, strict=False)]
    named = (_STOPPED.get(row.outcome, s) for row, s in zip(rows, _shapes(texts), strict=False))
    shapes = Counter(named).most_common(_SHOWN)
    seen = "; ".join(f"{shape} ({count:,})" for shape, count in shapes)
    return CrisisbenchError(
        f"Nothing could be read in {counted(len(rows), 'reply', 'replies')}, so the scores mean "
        f"nothing. {f'They look like this: {seen}. ' if seen else ''}{advice}"
    )


def _shapes(texts: Sequence[tuple[str, str]]) -> list[str]:
    """Describe the form of each reply. `texts` holds each post with its reply."""
    posts: dict[str, set[str]] = {}
    for post, reply in texts:
        for name in _names(reply):
            if _SHORT.fullmatch(name) and name.casefold() not in post.casefold():
                posts.setdefault(name, set()).add(post)
    shared = {name for name, found in posts.items() if len(found) >= _SHARED_BY}
    return [_shape(reply, shared | {"label", "labels", "score", "scores"}) for _, reply in texts]


def _names(reply: str) -> list[str]:
    """Return the keys of a JSON object, or else the first line."""
    try:
        value = json.loads(reply)
    except (ValueError, RecursionError):
        return reply.strip().splitlines()[:1]
    return list(value) if isinstance(value, dict) else []


def _shape(reply: str, shown: set[str]) -> str:
    try:
        value = json.loads(reply)
    except (ValueError, RecursionError):
        if not (lines := reply.strip().splitlines()):
            return "empty"
        size = "one line of text" if len(lines) == 1 else "several lines of text"
        return f'{size}, starting "{lines[0]}"' if lines[0] in shown else size
    if not isinstance(value, dict):
        return _kind(value)
    fields = [f'"{key if key in shown else "..."}": {_kind(item)}' for key, item in value.items()]
    return "{" + ", ".join(fields[:6]) + "}"


def _kind(value: object) -> str:
    if is_number(value):
        if as_score(value) is not None:
            return "a number"
        return "a number outside 0 to 1" if value < 0 or value > 1 else "NaN"
    kinds = {str: "text", bool: "true or false", list: "a list", dict: "an object"}
    return kinds.get(type(value), "null")
