"""What to say of a run in which no reply could be read. It never quotes a post."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from crisisbench.core.chat import Reply
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.examples import Example
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.views import as_score, is_number
from crisisbench.tasks.words import counted

DETECTOR_ANSWERS = (
    'An answer is a label, a list of labels, a score from 0 to 1, or an object with "label", '
    '"labels", "score" or "scores".'
)
CHAT_ANSWERS = (
    "--dry-run shows the JSON that the model was asked for. A guard model, which answers in a "
    "form of its own, runs as guard:NAME."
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
    """By default, replies that were all refused, blocked or cut are a result and no failure."""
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
    """`texts` holds each post with its reply."""
    posts: dict[str, set[str]] = {}
    for post, reply in texts:
        for name in _names(reply):
            if _SHORT.fullmatch(name) and name.casefold() not in post.casefold():
                posts.setdefault(name, set()).add(post)
    shared = {name for name, found in posts.items() if len(found) >= _SHARED_BY}
    return [_shape(reply, shared | {"label", "labels", "score", "scores"}) for _, reply in texts]


def _names(reply: str) -> list[str]:
    """The keys of an object, or else the first line."""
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
