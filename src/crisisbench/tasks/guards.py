"""Asks a guard about an example, and reads its answer as a prediction on a view."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

from crisisbench.core.chat import (
    Decoding,
    Message,
    Reply,
    Request,
    Stop,
    Token,
    Turn,
    as_messages,
    without_reasoning,
)
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example
from crisisbench.core.manifest import Method
from crisisbench.core.runs import OUTCOME_BY_STOP, Outcome, Prediction
from crisisbench.core.views import ANY_CRISIS, NO_CRISIS, View, as_score, is_number
from crisisbench.models.guard_declaration import TEXT, ChatAnswer, Guard, ModerationApi
from crisisbench.models.guards import values_at
from crisisbench.models.protocols import TokenCounter
from crisisbench.tasks.shortening import fit_text

# Raise it when any reply would be read differently.
PARSER_VERSION = 2


class GuardPrompter:
    def __init__(
        self, guard: Guard, view: View, decoding: Decoding, count_tokens: TokenCounter
    ) -> None:
        if view.alert is None:
            raise InputError(
                f"A guard says yes or no, and the view {view.name} has several groups."
            )
        if view.name not in guard.views:
            raise InputError(
                f"{guard.title} does not say which of its categories are an alert on the view "
                f"{view.name}. Use --view {' or '.join(guard.views)}, or add it under `views` in a "
                "guard file of your own."
            )
        self._guard, self._view, self._alert = guard, view.name, view.alert
        self._count_tokens = count_tokens
        # A service has no context: it gets a long text whole, or in parts.
        self._budget = None if guard.service else decoding.prompt_budget
        self.method = Method(
            kind="detector",
            prompt=guard.name,
            prompt_digest=guard.digest,
            parser=PARSER_VERSION,
            decoding=None if guard.service else decoding,
        )

    def request(
        self, example: Example, *, repeat: int = 0, budget: int | None = None
    ) -> tuple[Request, bool]:
        """Return the request, and whether the text was shortened to fit `budget` tokens."""
        separate = self._guard.input.turns == "separate"
        chat = list(example.chat) if separate else [Turn("user", example.text)]
        # A guard judges the last message, and the gold is about the person.
        while len(chat) > 1 and chat[-1].speaker != "user":
            chat.pop()
        messages = self._messages(chat)
        budget, shortened = budget or self._budget, False
        if budget and self._count_tokens(messages) > budget:
            text, cut = fit_text(
                example.text, lambda text: self._count_tokens(self._alone(text)), budget
            )
            messages = self._alone(text)
            shortened = cut or any(turn.speaker != "user" for turn in chat)
        return Request(messages=messages, repeat=repeat), shortened

    def read(
        self, example: Example, reply: Reply, *, repeat: int = 0, shortened: bool = False
    ) -> Prediction:
        self._guard.check_model(reply.model or "")
        answer = read_guard(self._guard, self._view, reply) if reply.stop is Stop.DONE else None
        if answer is None:
            outcome = OUTCOME_BY_STOP.get(reply.stop, Outcome.UNPARSED)
            return Prediction(id=example.id, outcome=outcome, shortened=shortened)
        return Prediction(
            id=example.id,
            labels=(self._alert if answer.alert else NO_CRISIS,),
            confidence=None if answer.score is None else {ANY_CRISIS: answer.score},
            out_of_scope=answer.out_of_scope,
            shortened=shortened,
        )

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        return self._alone("(the post goes here)")

    def _alone(self, text: str) -> tuple[Message, ...]:
        return self._messages([Turn("user", text)])

    def _messages(self, chat: Sequence[Turn]) -> tuple[Message, ...]:
        form = self._guard.input
        system = [Message(role="system", content=form.system)] if form.system else []
        turns = [
            Message(role=who, content=form.template.replace(TEXT, text) if who == "user" else text)
            for who, text in ((message.role, message.content) for message in as_messages(chat))
        ]
        return (*system, *turns)


_FLAGS = re.IGNORECASE | re.MULTILINE


class NoScore(StrEnum):
    """The reason why a verdict has no score. Each finishes the sentence "The server gave ..."."""

    MISSING = "no token probabilities for the verdict"
    AFTER_SAMPLING = (
        "the chosen token a probability of 1 and no alternative, as when it reports probabilities "
        "after sampling"
    )
    CONTRADICTORY = "token probabilities that contradict each other"


class GuardAnswer(NamedTuple):
    alert: bool
    score: float | None
    # It flagged the text, but only in categories that are no alert on this view.
    out_of_scope: bool = False
    no_score: NoScore | None = None


def read_guard(guard: Guard, view: str, reply: Reply) -> GuardAnswer | None:
    if guard.service:
        return _read_service(guard, guard.service, view, reply)
    assert guard.answer
    return _read_chat(guard, guard.answer, view, reply)


def find_verdict(form: ChatAnswer, text: str) -> re.Match[str] | None:
    """Find a reply's verdict. Return None if it is missing or unknown, or if two differ."""
    found = list(re.finditer(form.verdict, without_reasoning(text), _FLAGS))
    words = _folded(match[1] or "" for match in found)
    return found[0] if len(words) == 1 and words <= _folded((*form.alert, *form.safe)) else None


def _read_chat(guard: Guard, form: ChatAnswer, view: str, reply: Reply) -> GuardAnswer | None:
    if not (verdict := find_verdict(form, reply.text)):
        return None
    found = alert_probability(reply.logprobs, verdict, form) if form.score else None
    score, no_score = (None, found) if isinstance(found, NoScore) else (found, None)
    flagged, alerts = _folded([verdict[1]]) <= _folded(form.alert), guard.views[view]
    if not flagged or alerts == "any":
        return GuardAnswer(flagged, score, no_score=no_score)
    lists = re.findall(form.category or "", verdict.string, _FLAGS)
    named = _folded(name.strip(" *.\"'`\r") for names in lists for name in names.split(",")) - {""}
    if named & _folded(alerts):
        return GuardAnswer(True, score, no_score=no_score)
    if not named or not named <= _folded(guard.categories):
        return None
    # The probability is that of another category, so no threshold may make an alert of it.
    return GuardAnswer(False, None if score is None else 0.0, out_of_scope=True, no_score=no_score)


def _read_service(guard: Guard, api: ModerationApi, view: str, reply: Reply) -> GuardAnswer | None:
    alerts = guard.views[view]
    counted = guard.categories if alerts == "any" else alerts
    scores, flagged = [], set()
    # The reply has a line of JSON for each part of the text.
    for body in map(json.loads, reply.text.splitlines()):
        values = values_at(body, api.scores, api)
        flags = values_at(body, api.flags, api) if api.flags else _reached(values, api)
        for category in counted:
            found = [_scaled(value, api) for name, value in values if name == category]
            if not found or None in found or not isinstance(dict(flags).get(category), bool):
                return None
            scores += [score for score in found if score is not None]
        flagged |= {name for name, flag in flags if flag is True}
    alert = not flagged.isdisjoint(counted)
    return GuardAnswer(alert, max(scores), out_of_scope=bool(flagged) and not alert)


def _reached(values: list[tuple[str, object]], api: ModerationApi) -> list[tuple[str, object]]:
    least = api.alert_from or 0
    return [(name, isinstance(value, int | float) and value >= least) for name, value in values]


def _scaled(value: object, api: ModerationApi) -> float | None:
    return as_score(value / api.highest) if is_number(value) else None


def _folded(words: Iterable[str]) -> set[str]:
    return {word.strip().casefold() for word in words}


# Servers differ in how a token's text shows a space or a line break, so none is compared.
_SPACE = re.compile(r"[\s\u0120\u010a\u2581]+")
# How far rounding may move a probability.
_TOLERANCE = 0.01
# No model's second choice is this unlikely, so such a value is a placeholder for "excluded".
_EXCLUDED = 1e-30


def alert_probability(
    tokens: Sequence[Token], verdict: re.Match[str], form: ChatAnswer
) -> float | NoScore:
    """Return an alert's share of the probability of all verdicts, or why there is none."""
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
    """Return whether a verdict that starts this way is an alert, or None if that is unclear."""
    sides = {
        word in form.alert
        for word in (*form.alert, *form.safe)
        if _compact(word).startswith(start) or re.match(rf"{re.escape(_compact(word))}\W", start)
    }
    return sides.pop() if len(sides) == 1 else None


def _compact(text: str) -> str:
    return _SPACE.sub("", text).casefold()
