"""An example becomes a request to a guard, and its reply a prediction on a view."""

from collections.abc import Sequence

from crisisbench.core.chat import Decoding, Message, Reply, Request, Stop, Turn, as_messages
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example
from crisisbench.core.manifest import Method
from crisisbench.core.runs import OUTCOME_BY_STOP, Outcome, Prediction
from crisisbench.core.views import ANY_CRISIS, NO_CRISIS, View
from crisisbench.models.guard_declaration import TEXT, Guard
from crisisbench.models.protocols import TokenCounter
from crisisbench.tasks.guards.answers import read_guard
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
        """The request, and whether the text was shortened to fit `budget` prompt tokens."""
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
