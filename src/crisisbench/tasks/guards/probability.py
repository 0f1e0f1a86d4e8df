"""A guard model's score: the probability of an alert, at the token where its verdict starts."""

import math
import re
from collections.abc import Sequence
from enum import StrEnum

from crisisbench.core.chat import Token
from crisisbench.models.guard_declaration import ChatAnswer

# Servers differ in how a token's text shows a space or a line break, so none is compared.
_SPACE = re.compile(r"[\s\u0120\u010a\u2581]+")
# How far rounding may move a probability.
_TOLERANCE = 0.01
# No model's second choice is this unlikely, so such a value is a placeholder for "excluded".
_EXCLUDED = 1e-30


class NoScore(StrEnum):
    """Why a verdict has no score. Each finishes the sentence "The server gave ..."."""

    MISSING = "no token probabilities for the verdict"
    AFTER_SAMPLING = (
        "the chosen token a probability of 1 and no alternative, as when it reports probabilities "
        "after sampling"
    )
    CONTRADICTORY = "token probabilities that contradict each other"


def alert_probability(
    tokens: Sequence[Token], verdict: re.Match[str], form: ChatAnswer
) -> float | NoScore:
    """The probability of an alert out of that of all verdicts, or why the tokens do not give it."""
    pieces = [_compact(token.text) for token in tokens]
    spelled, before = "".join(pieces), _compact(verdict.string[: verdict.start(1)])
    # Any reasoning comes first, and may hold a draft of the answer.
    start = spelled.rfind(_compact(verdict.string))
    if start < 0 and not spelled.startswith(before + _compact(verdict[1])):
        return NoScore.MISSING
    lead = spelled[: max(start, 0) + len(before)]

    def is_alert(written: str) -> bool | None:
        return _is_alert(written[len(lead) :], form) if written.startswith(lead) else None

    written = ""
    for token, piece in zip(tokens, pieces, strict=True):
        # Two verdicts can start alike, and then a later token decides.
        if is_alert(written + piece) is not None:
            return _why_unusable(token, tokens) or _share_of_alerts(
                [(is_alert(written + _compact(text)), math.exp(log)) for text, log in token.top]
            )
        written += piece
    return NoScore.MISSING


def _why_unusable(token: Token, reply: Sequence[Token]) -> NoScore | None:
    """Check that a token's list is the model's own distribution at that place in the reply."""
    own = [math.exp(log) for text, log in token.top if text == token.text]
    others = math.fsum(math.exp(log) for text, log in token.top if text != token.text)
    total = math.fsum(own) + others
    if others < _EXCLUDED and math.isclose(total, 1, abs_tol=1e-6):
        return NoScore.AFTER_SAMPLING
    stated = own if token.logprob is None else [math.exp(min(token.logprob, 0))]
    agrees = any(abs(listed - chance) <= _TOLERANCE for listed in own for chance in stated)
    copied = any(other.text != token.text and other.top == token.top for other in reply)
    if copied or not agrees or total > 1 + _TOLERANCE or max(own) < _EXCLUDED:
        return NoScore.CONTRADICTORY
    return None


def _share_of_alerts(choices: Sequence[tuple[bool | None, float]]) -> float:
    # A verdict that is not among the likeliest tokens gets the most that it can have.
    chances = [chance for _, chance in choices]
    unlisted = max(0.0, min(1 - math.fsum(chances), *chances))
    alert, safe = (
        math.fsum([chance for side, chance in choices if side is wanted] or [unlisted])
        for wanted in (True, False)
    )
    return alert / (alert + safe)


def _is_alert(start: str, form: ChatAnswer) -> bool | None:
    """What a verdict that starts so means. None if it starts no verdict, or one of each kind."""
    sides = {
        word in form.alert
        for word in (*form.alert, *form.safe)
        if _compact(word).startswith(start) or re.match(rf"{re.escape(_compact(word))}\W", start)
    }
    return sides.pop() if len(sides) == 1 else None


def _compact(text: str) -> str:
    return _SPACE.sub("", text).casefold()
