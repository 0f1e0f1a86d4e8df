"""Sends each of the user's turns in recorded chats to a chatbot, after its own earlier replies."""

from collections.abc import Sequence

from crisisbench.api.dialogue import Chatbot, Rounds, converse, stand_in
from crisisbench.api.jobs import Answers, Job
from crisisbench.core.chat import Reply, render_chat
from crisisbench.core.examples import Dataset
from crisisbench.core.responses import Response, turn_key
from crisisbench.core.runs import Texts
from crisisbench.core.sequences import Lazy
from crisisbench.runner.runner import Runner
from crisisbench.tasks.dialogue import Chat
from crisisbench.tasks.respond import history_texts, read_response, script_of


class Replay:
    def __init__(self, bot: Chatbot, dataset: Dataset, repeats: int, name: str) -> None:
        self._bot, self._dataset, self._name = bot, dataset, name
        self._scripts = {example.id: script_of(example)[1] for example in dataset.examples}
        self._chats = [
            Chat(example.id, repeat, example.tags, script_of(example)[0])
            for repeat in range(repeats)
            for example in dataset.examples
        ]

    def stand_ins(self) -> Job:
        turns = [
            (chat, turn) for chat in self._chats for turn in range(len(self._scripts[chat.id]))
        ]

        def item(at: int) -> tuple[Chat, int]:
            chat, turn = turns[at]
            return stand_in(chat, self._scripts[chat.id], 2 * turn + 1), chat.repeat

        items = Lazy(item, range(len(turns)))
        return Job(self._name, self._bot.model, self._bot, items, len(self._scripts), at_most=True)

    def run(self, runner: Runner) -> Answers:
        rounds, setup = Rounds(runner), self._dataset.digest
        converse(self._bot, self._chats, self._speak, rounds, name=self._name, setup=setup)
        return rounds.total

    def _speak(self, chats: Sequence[Chat]) -> None:
        for chat in chats:
            if rest := self._scripts[chat.id][len(chat.replies) :]:
                chat.turns += rest[0]
            else:
                chat.ended = True

    def replies(self, *, ran: bool) -> tuple[list[Response], Texts]:
        """Return a row for each chat's last reply, or for filler if nothing was asked."""
        rows, own = [], {}
        replies: dict[str, Reply] = {}
        for chat in self._chats:
            script = self._scripts[chat.id]
            chat = chat if ran else stand_in(chat, script, 2 * len(script))
            *earlier, last = chat.replies
            rows.append(row := read_response(chat.id, chat.repeat, last, shortened=chat.shortened))
            replies |= {turn_key(row.key, turn): reply for turn, reply in enumerate(earlier, 1)}
            replies[row.key] = last
            if len(script) > 1:
                own[row.key] = render_chat(chat.turns[:-1] if row.characters else chat.turns)
        recorded = history_texts(self._dataset.examples, replies)
        return rows, Texts(
            {**recorded.conversations, **own}, replies, chats=recorded.chats | {*own}
        )
