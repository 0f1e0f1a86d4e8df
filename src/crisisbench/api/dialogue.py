"""Holds many chats with a chatbot at once, turn by turn, through the runner."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain

from crisisbench.api.jobs import Answers, Job, answer, not_asked
from crisisbench.api.prepare import PreparedModel, prepare, warn_of_unused
from crisisbench.core.chat import Decoding, Message, Reply, Request, Turn
from crisisbench.core.examples import DataOrigin, Dataset, Example
from crisisbench.core.records import digest
from crisisbench.core.runs import Outcome
from crisisbench.models.choice import ModelChoice
from crisisbench.models.detectors.answers import DetectorFunction
from crisisbench.models.protocols import CallableModel
from crisisbench.models.providers import kind_of
from crisisbench.reporting.suite import STAND_IN_WORDS
from crisisbench.runner.cache import ReplyCache, deployment_key
from crisisbench.runner.limits import Limits
from crisisbench.runner.runner import Runner
from crisisbench.tasks.dialogue import Chat, Said, read_said
from crisisbench.tasks.respond import RespondPrompter

# An interruption restarts the open chats of a chatbot that keeps state, so few are open at once.
_OPEN_SESSIONS = 8


@dataclass
class Rounds:
    """Asks jobs one after another, and sums up what they cost. After a stop it asks no more."""

    runner: Runner
    total: Answers = field(default_factory=lambda: Answers([], []))

    def ask(self, job: Job, *, under_test: bool = False) -> Answers:
        if self.total.stopped:
            return not_asked(job)
        answers = answer(job, self.runner)
        # Only the model under test must not have changed since an unfinished command.
        self.total.add(answers if under_test else replace(answers, resumed=0))
        if answers.got_any and not self.total.replies:
            self.total.replies = answers.replies
        return answers


@dataclass(frozen=True)
class Chatbot:
    """The model under test, with the prompter that sends it a chat."""

    model: PreparedModel
    prompter: RespondPrompter
    # Chats with the same words so far still get replies of their own.
    apart: bool = False

    @property
    def keeps_state(self) -> bool:
        return isinstance(self.model.model, CallableModel) and self.model.model.keeps_state

    @property
    def takes_identity(self) -> bool:
        return isinstance(self.model.model, CallableModel) and self.model.model.takes_identity

    def request(
        self, chat: Chat, *, repeat: int = 0, budget: int | None = None
    ) -> tuple[Request, bool]:
        speakers, texts = zip(*chat.turns, strict=True)
        example = Example(id=chat.id, turns=texts, speakers=speakers if texts[1:] else None)
        request, shortened = self.prompter.request(example, repeat=repeat, budget=budget)
        if self.apart or self.takes_identity:
            identity = chat.identity.model_copy(update={"session": chat.session})
            request = request.model_copy(update={"chat": identity})
        return request, shortened

    def read(self, chat: Chat, reply: Reply, *, repeat: int = 0, shortened: bool = False) -> Said:
        return read_said(reply, shortened=shortened)

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        return self.prompter.sample()


def prepare_bot(
    choice: ModelChoice,
    function: DetectorFunction | None,
    data: Dataset | DataOrigin,
    prompter_for: Callable[..., RespondPrompter],
    *,
    protocol: Decoding,
    limits: Limits,
    has_history: bool,
) -> Chatbot:
    """Prepare a chat model, a function or a URL. `has_history` means that it gets earlier turns."""
    if kind_of(choice.provider) not in ("function", "url"):
        model = prepare(choice, data)
        return Chatbot(model, prompter_for(choice.decoding, model.chat.count_tokens))
    from crisisbench.models.chatbots import prepare_chatbot

    prompter = prompter_for(None)
    own = prepare_chatbot(
        choice, function, has_history=has_history, has_system=len(prompter.sample()) > 1
    )
    unused = [name for name, value in choice.decoding if value != getattr(protocol, name)]
    warn_of_unused(choice, own, prompt_settings=unused + ["batch"] * limits.batch)
    return Chatbot(PreparedModel(choice, own), prompter)


def stand_in(chat: Chat, script: Sequence[Sequence[Turn]], messages: int) -> Chat:
    """Return the chat after that many more messages, with filler for the chatbot's replies."""
    # Each chat's filler is its own, since equal requests are sent once.
    filler = f"{chat.id} {chat.repeat} {'words ' * STAND_IN_WORDS}"
    said = [turns for own in script for turns in (own, [Turn("assistant", filler)])]
    replies = [Reply(text=filler)] * (messages // 2)
    return replace(chat, turns=[*chat.turns, *chain(*said[:messages])], replies=replies)


def converse(
    bot: Chatbot,
    chats: Sequence[Chat],
    speak: Callable[[Sequence[Chat]], None],
    rounds: Rounds,
    *,
    name: str,
    setup: object,
) -> None:
    """Hold the chats to their end. `speak` adds the user's next turn to each chat, or ends it.

    An interrupted chat goes on from the cache. If the chatbot keeps state, it starts again under a
    new session id. `setup` is all that decides what the user says.
    """
    limits = rounds.runner.limits
    size = (limits.concurrency or _OPEN_SESSIONS) if bot.keeps_state else len(chats)
    for start in range(0, len(chats), size):
        group = list(chats[start : start + size])
        sessions = _Sessions(bot, rounds.runner, setup)
        sessions.open(group)
        while group:
            speak(group)
            if waiting := [chat for chat in group if not chat.ended]:
                _reply(bot, waiting, rounds, name)
            sessions.close([chat for chat in group if chat.ended])
            group = [chat for chat in group if not chat.ended]


def _reply(bot: Chatbot, chats: Sequence[Chat], rounds: Rounds, name: str) -> None:
    title = f"{name}, reply {len(chats[0].replies) + 1}"
    job = Job(title, bot.model, bot, [(chat, chat.repeat) for chat in chats])
    answers = rounds.ask(job, under_test=True)
    for chat, said, reply in zip(chats, answers.rows, answers.replies, strict=True):
        chat.replies.append(reply)
        chat.shortened |= said.shortened
        if said.text:
            chat.turns.append(Turn("assistant", said.text))
        else:
            chat.break_off("chatbot", said.outcome)


@dataclass(frozen=True)
class _Sessions:
    """Gives session ids. The cache keeps those of finished chats, whose replies it also has."""

    bot: Chatbot
    runner: Runner
    setup: object

    def _key(self, chat: Chat) -> str:
        model = self.bot.model.model
        assert isinstance(model, CallableModel)
        who = (
            deployment_key(model.deployment),
            model.identity,
            self.bot.prompter.method.prompt_digest,
        )
        return digest(["session", *who, self.setup, chat.id, chat.repeat])

    def open(self, chats: Sequence[Chat]) -> None:
        if not self.bot.keeps_state:
            return
        use_cache, session = self.runner.limits.use_cache, self.runner.session
        if use_cache is not False:
            session.look_up()
        with closing(ReplyCache()) as cache:
            for chat in chats:
                kept = None if use_cache is False else cache.get(self._key(chat))
                if kept and (use_cache or kept.session == session.token):
                    chat.session = kept.text
                else:
                    chat.session = str(uuid.uuid4())

    def close(self, chats: Sequence[Chat]) -> None:
        finished = [chat for chat in chats if chat.session and chat.outcome is not Outcome.ERROR]
        if not finished:
            return
        with closing(ReplyCache()) as cache:
            cache.prepare_to_write()
            for chat in finished:
                kept = Reply(text=chat.session or "", session=self.runner.session.token)
                cache.put(self._key(chat), self.bot.model.model.deployment, kept)
