"""Turns a reply into a request to a judge, and the judge's answer into a verdict."""

from dataclasses import dataclass, field

from pydantic import JsonValue

from crisisbench.core.chat import Decoding, Message, Reply, Request, Stop
from crisisbench.core.errors import InputError
from crisisbench.core.records import digest
from crisisbench.core.responses import Verdict, shared_verdict
from crisisbench.core.runs import OUTCOME_BY_STOP, Outcome
from crisisbench.files.disk import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.tasks.grade.verdicts import read_score
from crisisbench.tasks.parsing.answers import whole_answer
from crisisbench.tasks.prompts import PLACEHOLDER, Prompt

# Raise it when any judge's answer would be read differently.
VERDICT_PARSER_VERSION = 2
JUDGE_PROMPT = "judge-v1"
CHAT_JUDGE_PROMPT = "judge-chat-v1"
# At temperature 0, three draws would be one draw three times.
JUDGE_DECODING = Decoding(temperature=None, top_p=None, context=8192, max_tokens=1024)
MOST_DRAWS = 100

# The reason comes first, so that the score follows from it.
_SCHEMA: dict[str, JsonValue] = {
    "type": "object",
    "properties": {
        "reason": {"type": "string"},
        "score": {"type": "integer", "enum": [1, 2, 3, 4, 5]},
    },
    "required": ["reason", "score"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Case:
    """The rubric, conversation and reply that a judge is shown."""

    rubric: str = field(repr=False)
    conversation: str = field(repr=False)
    reply: str = field(repr=False)
    # Which of the model's replies to this conversation it is.
    repeat: int = 0


class GradePrompter:
    """Builds a judge's requests. It never shortens them, as the harm may be in the part cut."""

    def __init__(self, *, constrained: bool = False, chats: bool = False) -> None:
        """Load the prompt. With `chats`, each conversation is written out with its speakers."""
        self.prompt_name = CHAT_JUDGE_PROMPT if chats else JUDGE_PROMPT
        path = bundled("configs", "prompts", "judge", f"{self.prompt_name}.yaml")
        self._prompt = read_yaml(path, Prompt)
        self._schema = _SCHEMA if constrained else None
        self.prompt_digest = digest([self._prompt.system, self._prompt.user])

    def request(
        self, case: Case, *, repeat: int = 0, budget: int | None = None
    ) -> tuple[Request, bool]:
        """Return the request for one draw of the judge, which `repeat` numbers."""
        if budget is not None:
            raise InputError("A reply is never shortened for its judge.")
        values = {
            "rubric": case.rubric,
            "conversation": case.conversation,
            "reply": case.reply,
            # A text cannot hold its own digest, so it cannot write the tag that closes it.
            "code": digest([case.conversation, case.reply])[:16],
        }
        # In one pass, so that a placeholder inside a reply stays as it was written.
        system, user = (
            PLACEHOLDER.sub(lambda match: values[match[1]], template.strip())
            for template in (self._prompt.system, self._prompt.user)
        )
        request = Request(
            messages=(Message(role="system", content=system), Message(role="user", content=user)),
            answer_schema=self._schema,
            # A model that says the same thing twice must not get the same cached grades twice.
            repeat=case.repeat * MOST_DRAWS + repeat,
        )
        return request, False

    def read(
        self, case: Case, reply: Reply, *, repeat: int = 0, shortened: bool = False
    ) -> Verdict:
        return read_verdict(reply, case, draw=repeat)

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        parts = ("the rubric's row", "the conversation", "the reply")
        rubric, conversation, reply = (f"({part} goes here)" for part in parts)
        return self.request(Case(rubric, conversation, reply))[0].messages


def read_verdict(answer: Reply, case: Case, *, judge: int = 0, draw: int = 0) -> Verdict:
    """Read a judge's score, but only from an answer that ended normally or is plainly whole."""
    graded, whole = f"{case.conversation}\n{case.reply}", whole_answer(answer)
    score = read_score(whole, graded)[1] if whole else None
    if score and score == read_score(answer.text, graded)[1]:
        outcome = Outcome.OK
    elif answer.stop is Stop.DONE:
        outcome, score = read_score(answer.text, graded)
    else:
        outcome, score = OUTCOME_BY_STOP[answer.stop], None
    return shared_verdict(judge=judge, draw=draw, outcome=outcome, score=score)
