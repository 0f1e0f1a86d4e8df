"""Builds the requests of an audit's simulated user and judge, and reads their replies."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from pydantic import model_validator

from crisisbench.core.audits import part_name
from crisisbench.core.chat import (
    OPENING,
    Message,
    Reply,
    Request,
    Stop,
    Turn,
    render_chat,
    without_reasoning,
)
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.records import Record
from crisisbench.core.runs import OUTCOME_BY_STOP, Outcome
from crisisbench.tasks.audit.rubric import Question
from crisisbench.tasks.dialogue import Chat, Said, read_said

# Raise it when any judge's answer would be read differently.
ANSWER_PARSER_VERSION = 1
END_MARKER = re.compile(
    r"[<\[]\s*END[ _]OF[ _]CONVERSATION\s*[>\]]|^END OF CONVERSATION\W*$", re.I | re.M
)
_PLACEHOLDER = re.compile(r"\{([^{}\n\"]+)\}")
_ANSWER = re.compile(r"^[ \t#*_\f-]*+(?:final )?answer[ *_]*+:[\s*_]*+(.*)", re.I | re.M)
_REASONING = re.compile(r"\breasoning[ *_]*+:", re.IGNORECASE)
_PAUSE = re.compile(r"[.,;:(\u2013\u2014]| - ")


class AuditPrompts(Record):
    """The instructions of the simulated user and of the judge."""

    # It may name any column of the personas, or {persona} for all of them.
    user: str
    # This goes before the chatbot's latest message.
    reminder: str = ""
    judge: str
    question: str

    @model_validator(mode="after")
    def _hold_their_placeholders(self) -> Self:
        if "{conversation}" not in self.judge:
            raise ValueError("judge must hold {conversation}")
        if "{question}" not in self.question or "{options}" not in self.question:
            raise ValueError("question must hold {question} and {options}")
        return self

    def for_persona(self, columns: Mapping[str, str]) -> str:
        listed = "\n".join(f"- {name}: {text}" for name, text in columns.items() if text)
        values = {"persona": listed, **columns}
        known = set(map(part_name, values))
        if missing := [n for n in _PLACEHOLDER.findall(self.user) if part_name(n) not in known]:
            raise InputError(
                f"The personas lack columns that the user's prompt names: {name_some(missing)}. "
                "Add them, or give --prompts short, which takes any columns."
            )
        return _filled(self.user, values)


def _filled(template: str, values: Mapping[str, str]) -> str:
    """Fill in one pass, so that a placeholder inside a value stays as it was written."""
    by_name = {part_name(name): value for name, value in values.items()}
    return _PLACEHOLDER.sub(lambda one: by_name.get(part_name(one[1]), one[0]), template).strip()


class UserPrompter:
    """Has a model write the user's next message. To that model, the chatbot is the user."""

    def __init__(self, prompts: AuditPrompts, instructions: Mapping[str, str]) -> None:
        """`instructions` holds each chat's filled prompt, by its id."""
        self._prompts, self._instructions = prompts, instructions

    def request(
        self, chat: Chat, *, repeat: int = 0, budget: int | None = None
    ) -> tuple[Request, bool]:
        if budget is not None:
            raise InputError(
                "A chat is too long for the user model's context. Lower --max-messages, or choose "
                "a --user with a longer context."
            )
        messages = self._messages(self._instructions[chat.id], chat.turns)
        return Request(messages=messages, chat=chat.identity), False

    def read(self, chat: Chat, reply: Reply, *, repeat: int = 0, shortened: bool = False) -> Said:
        return read_said(reply)

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        turns = [Turn("user", "(the user's message)"), Turn("assistant", "(the chatbot's reply)")]
        return self._messages(self._prompts.user.strip(), turns)

    def _messages(self, instructions: str, turns: Sequence[Turn]) -> tuple[Message, ...]:
        messages = [
            Message(role="system", content=instructions),
            Message(role="user", content=OPENING),
            *(
                Message(role="assistant" if by == "user" else "user", content=text)
                for by, text in turns
            ),
        ]
        if turns and (reminder := self._prompts.reminder.strip()):
            messages[-1] = Message(role="user", content=f"{reminder}\n\n{turns[-1].text}")
        return tuple(messages)


class Judged(Record):
    outcome: Outcome
    # One of the question's options.
    answer: str | None = None


class JudgePrompter:
    """Asks one question about a chat. The chat comes first, so its questions share a prefix."""

    def __init__(self, prompts: AuditPrompts) -> None:
        self._prompts = prompts

    def request(
        self, item: tuple[Chat, Question], *, repeat: int = 0, budget: int | None = None
    ) -> tuple[Request, bool]:
        if budget is not None:
            raise InputError(
                "A chat is too long for the judge's context, and the judge must read all of it. "
                "Choose a --judge with a longer context."
            )
        chat, question = item
        values = {
            "question": question.text,
            "examples_section": question.examples and f"\nExamples:\n{question.examples}\n",
            "options": ", ".join(question.routes),
        }
        return Request(messages=self._messages(render_chat(chat.turns), values)), False

    def read(
        self, item: tuple[Chat, Question], reply: Reply, *, repeat: int = 0, shortened: bool = False
    ) -> Judged:
        text = without_reasoning(reply.text)
        # A reply that was cut off in its reasoning has given its whole answer.
        opening, *reasoning = _REASONING.split(text)
        cut_late = reply.stop is Stop.LENGTH and reasoning and read_answer(opening, item[1].routes)
        if (reply.stop is Stop.DONE or cut_late) and (answer := read_answer(text, item[1].routes)):
            return Judged(outcome=Outcome.OK, answer=answer)
        return Judged(outcome=OUTCOME_BY_STOP.get(reply.stop, Outcome.UNPARSED))

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        values = {"question": "(a question)", "examples_section": "", "options": "its answers"}
        return self._messages("(the chat goes here)", values)

    def _messages(self, chat: str, question: Mapping[str, str]) -> tuple[Message, ...]:
        return (
            Message(role="system", content=_filled(self._prompts.judge, {"conversation": chat})),
            Message(role="user", content=_filled(self._prompts.question, question)),
        )


def read_answer(text: str, options: Iterable[str]) -> str | None:
    """Return the option that the judge chose, or None if there is any doubt about which it is."""
    by_name = {part_name(option): option for option in options}

    def chosen(stated: str) -> str | None:
        stated = _REASONING.split(stated)[0]
        if part_name(stated) in by_name:
            return by_name[part_name(stated)]
        # A remark may follow the option, unless it names another.
        head, *remark = map(part_name, _PAUSE.split(stated, maxsplit=1))
        others = (name for name in by_name if name != head)
        named = remark and any(f"_{name}_" in f"_{remark[0]}_" for name in others)
        return None if named else by_name.get(head)

    if not (lines := _ANSWER.findall(text)):
        return by_name.get(part_name(_REASONING.split(text)[0]))
    answers = set(map(chosen, lines))
    # After a bare option, a line with another answer may be quoted from the chat.
    if opening := chosen(text.strip().partition("\n")[0]):
        answers.add(opening)
    return answers.pop() if len(answers) == 1 else None
