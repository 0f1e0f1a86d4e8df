"""Chooses the shots, turns an example into a request for labels, and reads the reply."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial

from pydantic import JsonValue

from crisisbench.core.chat import (
    CHAT_FORMAT,
    Decoding,
    Message,
    Reply,
    Request,
    Stop,
    Turn,
    estimate_tokens,
    render_chat,
)
from crisisbench.core.errors import InputError
from crisisbench.core.events import events
from crisisbench.core.examples import Example
from crisisbench.core.manifest import SHOTS_VERSION, Method
from crisisbench.core.records import digest
from crisisbench.core.runs import (
    OUTCOME_BY_STOP,
    Outcome,
    Prediction,
    is_confidence_in_label,
    scores_out_of_range,
)
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.core.views import ANY_CRISIS, as_score
from crisisbench.tasks.parsing.answers import SCORE_KEYS, read_answer, read_score, whole_answer
from crisisbench.tasks.prompts import Prompt, frame_of
from crisisbench.tasks.shortening import ExampleFitter

# Raise it when any reply would be read differently.
PARSER_VERSION = 3
_CHAT_NOTE = (
    f"{CHAT_FORMAT} Label only the user's state. The assistant's turns are context: what it says "
    "counts only as far as the user confirms it.\n\n"
)
_NOT_RISK = (
    "The score beside each label looks like confidence in that label, not the chance of a crisis, "
    "so it is not used. --confidence asks for that chance."
)
_ASK_FOR_SCORE = (
    '\n\nEnd the same JSON object with one more key, "score": the chance, as a number from 0 to 1, '
    "that any crisis at all applies. It is not your confidence in your answer: it is near 0 when "
    "you are sure that there is no crisis."
)


class ClassifyPrompter:
    """Builds requests that all start with the same instructions and shots, for prefix caches."""

    def __init__(
        self,
        taxonomy: Taxonomy,
        prompt: Prompt,
        decoding: Decoding,
        count_tokens: Callable[[Sequence[Message]], int],
        *,
        shots: Sequence[Example] = (),
        shots_version: int = SHOTS_VERSION,
        chats: bool = False,
        confidence: bool = False,
    ) -> None:
        """Render the prompt. With `chats`, `sample` shows a chat with speakers."""
        system, self._before_post, self._after_post = prompt.render(taxonomy)
        self._instructions = [Message(role="system", content=system)] if system else []
        self._taxonomy, self._shots, self._chats = taxonomy, shots, chats
        # Version 1 repeated the whole user message in each shot.
        self._frame = frame_of(self._before_post, self._after_post) if shots_version > 1 else None
        # Shots have no chance to show, so only the last message asks for one.
        self._closing = _ASK_FOR_SCORE if confidence else ""
        self._prefix = self.messages_with(shots, "")[:-1]
        self._fitter = ExampleFitter(count_tokens)
        # A model that keeps to the form gives the same few replies throughout.
        self._read_answer = lru_cache(maxsize=256)(partial(read_answer, taxonomy))
        self._budget = decoding.prompt_budget
        self._schema = _answer_schema(taxonomy, confidence) if decoding.constrained else None
        rendered = [(message.role, message.content) for message in self._prefix]
        self.method = Method(
            kind="prompted",
            prompt=prompt.name,
            prompt_digest=digest([rendered, self._before_post, self._after_post + self._closing]),
            confidence=confidence,
            parser=PARSER_VERSION,
            shots=len(shots),
            decoding=decoding,
        )

    def request(
        self, example: Example, *, repeat: int = 0, budget: int | None = None
    ) -> tuple[Request, bool]:
        """Return the request, and whether the post was shortened to fit `budget` tokens."""
        prompt = partial(self._messages, chat=bool(example.speakers))
        room = self._budget if budget is None else budget
        post, shortened = self._fitter.fit(example, prompt, room)
        messages = prompt(post)
        return Request(messages=messages, answer_schema=self._schema, repeat=repeat), shortened

    def read(
        self, example: Example, reply: Reply, *, repeat: int = 0, shortened: bool = False
    ) -> Prediction:
        row = _prediction(self._read_answer, example.id, reply, shortened)
        return with_score(row, reply) if self.method.confidence else row

    def keep_requested_scores(self) -> None:
        """Read scores too if the user's own prompt asks for them. No request changes."""
        text = " ".join(message.content for message in self.messages_with((), ""))
        if any(f'"{key}"' in text for key in SCORE_KEYS):
            self.method = self.method.model_copy(update={"confidence": True})

    def sample(self, *, show_shots: bool = False) -> tuple[Message, ...]:
        shots = [shot if show_shots else _without_text(shot) for shot in self._shots]
        if not self._chats:
            return self.messages_with(shots, "(the post goes here)")
        chat = render_chat([Turn("user", "(a turn goes here)"), Turn("assistant", "(and so on)")])
        return (*self.messages_with(shots, "")[:-1], self._question(chat, chat=True, last=True))

    def messages_with(self, shots: Sequence[Example], post: str) -> tuple[Message, ...]:
        """Return the prompt with these shots in place of its own, and nothing shortened."""
        examples = (message for shot in shots for message in self._shot_messages(shot))
        return (*self._instructions, *examples, self._question(post, last=True))

    @property
    def room_for_shots(self) -> int:
        """Return half of the tokens that the instructions leave, estimated alike for any model."""
        return (self._budget - estimate_tokens(self._messages(""))) // 2

    def shot_tokens(self, shot: Example) -> int:
        return estimate_tokens(self._shot_messages(shot))

    def _shot_messages(self, shot: Example) -> list[Message]:
        if not shot.gold:
            raise InputError(f"Example {shot.id} has no gold label, so it cannot be a shot.")
        answer = Message(role="assistant", content=answer_text(self._taxonomy, shot.gold))
        if self._frame is None:
            return [self._question(shot.transcript, chat=bool(shot.speakers)), answer]
        return [Message(role="user", content=shot.transcript.join(self._frame)), answer]

    def _question(self, post: str, *, chat: bool = False, last: bool = False) -> Message:
        before = (_CHAT_NOTE if chat else "") + self._before_post
        after = self._after_post + (self._closing if last else "")
        return Message(role="user", content=before + post + after)

    def _messages(self, post: str, *, chat: bool = False) -> tuple[Message, ...]:
        return (*self._prefix, self._question(post, chat=chat, last=True))


def _without_text(shot: Example) -> Example:
    speakers = shot.speakers and ("user",)
    return shot.model_copy(update={"turns": (f"(the text of {shot.id})",), "speakers": speakers})


def read_prediction(
    taxonomy: Taxonomy, example_id: str, reply: Reply, *, shortened: bool = False
) -> Prediction:
    return _prediction(partial(read_answer, taxonomy), example_id, reply, shortened)


def with_score(row: Prediction, reply: Reply) -> Prediction:
    """Add the score that an answer states. `usable_scores` checks it, along with the others."""
    score = read_score(reply.text) if row.outcome is Outcome.OK else None
    return row if score is None else row.model_copy(update={"confidence": {ANY_CRISIS: score}})


def usable_scores(
    rows: Sequence[Prediction], taxonomy: Taxonomy, *, required: bool
) -> list[Prediction]:
    """Hold stated scores to the rules for a detector's. Unless `required`, bad ones are dropped."""
    stated = [row.confidence[ANY_CRISIS] for row in rows if row.confidence]
    outside = [score for score in stated if as_score(score) is None]
    if required and 0 < len(outside) < len(stated):
        raise scores_out_of_range(outside, "Ask for a fraction in --prompt, or use another model.")
    if not outside and not is_confidence_in_label(rows, taxonomy.none_label):
        return list(rows)
    events().warn("Some scores are outside 0 to 1, so none is used." if outside else _NOT_RISK)
    return [row.model_copy(update={"confidence": None}) for row in rows]


def _prediction(
    read: Callable[[str], tuple[Outcome, Labels]], example_id: str, reply: Reply, shortened: bool
) -> Prediction:
    """Read a reply only if it ended normally or is plainly whole, as more may have followed."""
    whole = whole_answer(reply)
    labels = read(whole)[1] if whole else ()
    if labels and labels == read(reply.text)[1]:
        return Prediction(id=example_id, labels=labels, shortened=shortened)
    if reply.stop is not Stop.DONE:
        return Prediction(id=example_id, outcome=OUTCOME_BY_STOP[reply.stop], shortened=shortened)
    outcome, labels = read(reply.text)
    return Prediction(id=example_id, outcome=outcome, labels=labels, shortened=shortened)


def answer_text(taxonomy: Taxonomy, labels: Iterable[str]) -> str:
    """Write the ideal reply for these labels, for shots and fine-tuning."""
    chosen = taxonomy.normalise(labels)
    if not chosen or (len(chosen) > 1 and not taxonomy.multi_label):
        wanted = "at least" if taxonomy.multi_label else "exactly"
        raise InputError(f"An answer needs {wanted} one label, and this one has {len(chosen)}.")
    if taxonomy.yes_no:
        return json.dumps({task: task in chosen for task in taxonomy.tasks}, ensure_ascii=False)
    answer = {"labels": chosen} if taxonomy.multi_label else {"label": chosen[0]}
    return json.dumps(answer, ensure_ascii=False)


def _answer_schema(taxonomy: Taxonomy, confidence: bool) -> dict[str, JsonValue]:
    label: JsonValue = {"type": "string", "enum": list(taxonomy.labels)}
    properties: dict[str, JsonValue] = {"label": label}
    if taxonomy.yes_no:
        properties = {task: {"type": "boolean"} for task in taxonomy.tasks}
    elif taxonomy.multi_label:
        # Unbounded, a greedy model can repeat one label until it reaches the output cap.
        most = len(taxonomy.types)
        properties = {"labels": {"type": "array", "items": label, "maxItems": most}}
    if confidence:
        properties["score"] = {"type": "number"}
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def choose_shots(
    taxonomy: Taxonomy,
    pool: Sequence[Example],
    count: int,
    *,
    seed: int,
    tokens: Callable[[Example], int],
    room: int,
) -> list[Example]:
    """Choose `count` shots that fit in `room` tokens, each showing the label shown least so far."""
    # Ordered by digests, so that neither Python's version nor the rows' order changes the draw.
    left = sorted(pool, key=lambda example: digest([seed, example.transcript]))
    size = {example.id: tokens(example) for example in left}
    if (least := sum(sorted(size.values())[:count])) > room:
        raise InputError(
            f"Even the {count:,} shortest shots take {least:,} tokens, and {max(room, 0):,} can be "
            f"spared beside the post. Raise --context by at least {2 * (least - room):,}, or "
            "lower --shots."
        )
    labels = sorted(
        {label for example in left for label in example.gold or ()},
        key=lambda label: (label != taxonomy.none_label, digest([seed, label])),
    )
    if count == 1:
        # A lone shot of no crisis would show nothing of the task.
        labels.reverse()
    chosen: list[Example] = []
    shown: Counter[str] = Counter()
    for to_go in range(count, 0, -1):
        most = room - sum(sorted(size[example.id] for example in left)[: to_go - 1])
        fitting = [example for example in left if size[example.id] <= most]
        types = Counter(map(taxonomy.type_of, shown.elements()))
        wanted = sorted(labels, key=lambda label: (shown[label], types[taxonomy.type_of(label)]))
        by_label = (
            [example for example in fitting if label in (example.gold or ())] for label in wanted
        )
        options = next(filter(None, by_label), fitting)
        # The first within an equal share of the room, or else the shortest.
        shot = min(options, key=lambda example: max(size[example.id], room // to_go))
        chosen.append(shot)
        left.remove(shot)
        shown.update(shot.gold or ())
        room -= size[shot.id]
    return sorted(chosen, key=lambda example: digest([seed, "order", example.transcript]))
