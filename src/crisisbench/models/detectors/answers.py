"""Turns what a user's own detector answers into predictions."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from pydantic import JsonValue

from crisisbench.core.chat import REPORTED_ERROR, Message, Reply, Request, Stop
from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.examples import Example
from crisisbench.core.runs import (
    CONFIDENCE_IN_LABEL,
    Outcome,
    Prediction,
    is_confidence_in_label,
    scores_out_of_range,
)
from crisisbench.core.taxonomy import Taxonomy, label_key, spelling_key
from crisisbench.core.views import (
    ANY_CRISIS,
    NO_CRISIS,
    ViewAnswers,
    as_score,
    is_number,
    sum_to_one,
)
from crisisbench.files.rows import shown
from crisisbench.files.yaml_records import read_mapping
from crisisbench.models.protocols import CallableDetector, CallableModel

# Takes a text, and returns an answer or something to await for one.
DetectorFunction = Callable[..., object]


@dataclass(frozen=True)
class DetectorSettings:
    # Maps the detector's labels to the benchmark's.
    label_map: Mapping[str, str] = field(default_factory=dict)
    # This is called in place of the function that a `python:` name would import.
    function: DetectorFunction | None = None
    # A threshold is to be applied.
    wants_scores: bool = False


def read_label_map(path: Path) -> dict[str, str]:
    """Read a YAML or JSON file of `theirs: ours`, where `ours` may be a list."""
    if not path.expanduser().exists():
        raise InputError(f"Cannot read {path}: no such file. --map takes THEIRS=OURS, or a file.")
    pairs = read_mapping(path.expanduser(), as_text=True)
    return {theirs: joined_labels(ours) for theirs, ours in pairs.items()}


def joined_labels(ours: object) -> str:
    """Join labels with commas. A missing value must not become None, which can mean no crisis."""
    listed = ours if isinstance(ours, list | tuple) else [ours]
    return ",".join("" if label is None else str(label) for label in listed)


# What a label such as "unsure" is mapped to.
NON_ANSWER = "non-answer"
_YES_OR_NO = (
    " If the detector only says yes or no, `eval` and `score` can run it with --view crisis."
)


class LabelMap:
    """Maps a detector's labels to the benchmark's. An unlisted one must be the benchmark's own."""

    def __init__(self, taxonomy: Taxonomy, given: Mapping[str, str]) -> None:
        self.taxonomy = taxonomy
        self._choices = taxonomy.choices(taxonomy.scored_labels)
        self._mapped: dict[str, tuple[str, ...]] = {}
        for theirs, ours in given.items():
            labels = self._targets(ours)
            if self._mapped.setdefault(_key(theirs), labels) != labels:
                raise InputError(f"--map maps {theirs!r} to two different labels. Keep one.")

    def _targets(self, ours: str) -> tuple[str, ...]:
        if spelling_key(ours) == spelling_key(NON_ANSWER):
            return ()
        labels = []
        for name in [ours] if self.taxonomy.resolve(ours) else ours.split(","):
            if (label := self.taxonomy.resolve(name)) is None:
                choices = [*self._choices, NON_ANSWER]
                raise InputError(f"--map: {unknown_choice('label', name.strip(), choices)}")
            labels.append(label)
        if len(set(labels)) > 1 and not self.taxonomy.multi_label:
            raise InputError(
                f"--map gives several labels ({ours}), but this benchmark takes one label per "
                "example."
            )
        return tuple(labels)

    @property
    def recorded(self) -> dict[str, JsonValue]:
        """The map as a run stores it, among the detector's settings."""
        pairs = sorted(self._mapped.items())
        listed: JsonValue = {theirs: ",".join(ours) or NON_ANSWER for theirs, ours in pairs}
        return {"map": listed} if pairs else {}

    def ours(self, theirs: str) -> tuple[str, ...] | None:
        """Return our labels for theirs: None if it is unknown, and () if it means no answer."""
        own = self.taxonomy.resolve(theirs)
        return self._mapped.get(_key(theirs), (own,) if own else None)

    @property
    def none_label(self) -> str | None:
        viewed = isinstance(self.taxonomy, ViewAnswers)
        return self.taxonomy.none_label or (NO_CRISIS if viewed else None)

    @property
    def maps_numbers(self) -> bool:
        return any(theirs.isdigit() for theirs in self._mapped)

    def scores(self, example: Example, theirs: Mapping[str, float]) -> dict[str, float]:
        """Map scores to our labels. Merged ones are summed if all add up to 1, or else maxed."""
        found: dict[str, list[float]] = {}
        for spelled, score in theirs.items():
            if (labels := self.ours(spelled)) is None:
                label = _redacted(spelled, example)
                raise self.unmapped(f"For {example.id} the detector scored the label {label}")
            for label in labels:
                found.setdefault(label, []).append(float(score))
        exclusive = self.none_label in found and sum_to_one(theirs.values())
        return {
            label: min(1.0, math.fsum(scores)) if exclusive else max(scores)
            for label, scores in found.items()
        }

    def unmapped(self, what: str) -> InputError:
        return InputError(
            f"{what}, which this benchmark does not have. Add --map THEIRS=OURS for each such "
            f"label, where OURS is one of: {', '.join(self._choices)}, or {NON_ANSWER}."
            + ("" if isinstance(self.taxonomy, ViewAnswers) else _YES_OR_NO)
        )

    def predict(self, example: Example, answer: object) -> Prediction:
        """Read one answer. A malformed one is `unparsed`, and an unknown label stops the run."""
        labels = self._labels(example, answer)
        if labels is None or (len(labels) != 1 and not self.taxonomy.multi_label):
            return Prediction(id=example.id, outcome=Outcome.UNPARSED)
        none = self.taxonomy.none_label
        return Prediction(id=example.id, labels=labels or ((none,) if none else ()))

    def _labels(self, example: Example, answer: object) -> tuple[str, ...] | None:
        # A transformers pipeline wraps its one answer in a list.
        if isinstance(answer, list) and len(answer) == 1 and isinstance(answer[0], Mapping):
            answer = answer[0]
        if isinstance(answer, Mapping):
            keys = [key for key in ("label", "labels") if key in answer]
            if plain_value(answer.get("error")) or len(keys) > 1:
                return None
            if not keys:
                return self._task_labels(answer)
            answer = answer[keys[0]]
        answer = plain_value(answer)
        listed = answer if isinstance(answer, list | tuple | set | frozenset) else [answer]
        labels: list[str] = []
        for spelled in map(spelled_label, listed):
            found = self.ours(spelled) if spelled else ()
            if found is None:
                label = _redacted(spelled, example)
                raise self.unmapped(f"For {example.id} the detector gave the label {label}")
            if not found:
                return None
            labels += found
        # Check this before `normalise`, which would drop the none label from two answers.
        if len(set(labels)) > 1 and not self.taxonomy.multi_label:
            return None
        return self.taxonomy.normalise(labels)

    def _task_labels(self, answer: Mapping[object, object]) -> tuple[str, ...] | None:
        """Read an answer to every yes/no task, as in `{"mood": true, ...}`."""
        answers: dict[str, bool] = {}
        for key, value in answer.items():
            for task in set(self.ours(str(key)) or ()) & set(self.taxonomy.tasks):
                yes = self.taxonomy.answer_to(task, spelled_label(value))
                if yes is None:
                    return None
                answers[task] = answers.get(task, False) or yes
        if not answers or len(answers) < len(self.taxonomy.tasks):
            return None
        return self.taxonomy.labels_of_answers(answers)


def _key(label: str) -> str:
    return label_key(label) or label.strip()


def plain_value(value: object) -> object:
    """Convert NumPy's and torch's scalars and arrays to plain Python values."""
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "value", value)


def spelled_label(value: object) -> str:
    """Return a value as a label's text, or "" if it cannot be one, like None or a probability."""
    value = plain_value(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip() if isinstance(value, str | Integral) else ""


def _redacted(label: str, example: Example) -> str:
    """Quote a label for an error message, unless it repeats the post."""
    one_word = label.isascii() and len(label.split()) == 1
    said, post = (spelling_key(text) or text.strip() for text in (label, example.text))
    quotes = post in said or (said in post and not one_word)
    return "(words of the post)" if quotes else shown(label)


_READ = ("label", "labels", "score", "scores")


class Payload(TypedDict):
    """An example as a detector gets it. It is also the body that a URL detector is sent."""

    id: str
    # Both hold only the user's words.
    text: str
    turns: list[str]
    # The whole chat as role and content, where the data keeps its speakers.
    messages: NotRequired[list[dict[str, str]]]


def request_for(example: Example) -> Request:
    payload = Payload(id=example.id, text=example.text, turns=list(example.user_turns))
    if example.speakers:
        payload["messages"] = [{"role": role, "content": text} for role, text in example.chat]
    return Request(messages=(Message(role="user", content=json.dumps(payload)),))


def payload_of(request: Request) -> Payload:
    payload: Payload = json.loads(request.messages[0].content)
    return payload


def reply_with(answer: object) -> Reply:
    """Wrap an answer as a reply. That is cached, so any explanation is left out."""
    try:
        answer = _jsonable(answer)
        if isinstance(answer, dict) and answer.get("error"):
            return Reply(text='{"error": true}', detail=REPORTED_ERROR)
        if isinstance(answer, dict) and answer.keys() & {"label", "labels"}:
            answer = {key: answer[key] for key in _READ if key in answer}
        elif isinstance(answer, dict) and answer.keys() & _READ:
            # The rest may be the answers to yes/no tasks.
            answer = {key: item for key, item in answer.items() if key in _READ or _is_word(item)}
        return Reply(text=json.dumps(answer))
    except (ValueError, RecursionError):
        return Reply(text="null")


def _is_word(value: object) -> bool:
    return isinstance(value, int | float) or (isinstance(value, str) and len(value) <= 12)


def _jsonable(value: object) -> object:
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, str) else str(key): _jsonable(item)
            for key, item in value.items()
        }
    if getattr(value, "dtype", None) in ("float16", "float32") and hasattr(value, "astype"):
        # Widened as it is, NumPy's 0.7 is 0.699999988 and misses a threshold of 0.7.
        value = value.astype(str).astype(float)
    value = plain_value(value)
    if isinstance(value, list | tuple | set | frozenset):
        return [_jsonable(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Integral):
        return int(value)
    # A string could be read as a label, and null would hide an `error`.
    return {"<object>": type(value).__name__}


def as_detector(
    model: CallableModel, labels: LabelMap, settings: DetectorSettings
) -> CallableDetector:
    reader = AnswerReader(labels, settings.wants_scores)
    mapped = model.deployment.model_copy(update={"sent": labels.recorded})
    return CallableDetector(
        **vars(replace(model, deployment=mapped)),
        request=request_for,
        read=reader.read,
        read_all=reader.read_all,
    )


@dataclass(frozen=True)
class AnswerReader:
    labels: LabelMap
    # A threshold was asked for, so a bare 0 or 1 is a score and not a label.
    wants_scores: bool = False

    def read(self, example: Example, reply: Reply) -> Prediction:
        """Read one answer by itself. An unknown label stops the run."""
        answer = json.loads(reply.text)
        return self._predict(example, answer, self.wants_scores or isinstance(answer, float))

    def read_all(
        self, examples: Sequence[Example], replies: Sequence[Reply], warn: Callable[[str], None]
    ) -> list[Prediction]:
        """Read all answers together, which shows what a bare 1.0 or a label's score means."""
        answers = {
            place: json.loads(reply.text)
            for place, reply in enumerate(replies)
            if reply.stop is not Stop.ERROR
        }
        as_scores = self.wants_scores or self._are_probabilities(list(answers.values()))
        rows = [
            self._predict(example, answers[place], as_scores)
            if place in answers
            else Prediction(id=example.id, outcome=Outcome.ERROR)
            for place, example in enumerate(examples)
        ]
        scores = [score for answer in answers.values() for score in _scores_in(answer, as_scores)]
        outside = [score for score in scores if is_number(score) and (score < 0 or score > 1)]
        if outside and any(row.confidence for row in rows):
            raise scores_out_of_range(
                outside, "Make the detector return probabilities, and None for a failed call."
            )
        if not is_confidence_in_label(rows, self.labels.none_label):
            return rows
        warn(CONFIDENCE_IN_LABEL)
        return [row.model_copy(update={"confidence": None}) if row.labels else row for row in rows]

    def _predict(self, example: Example, answer: Any, numbers_are_scores: bool) -> Prediction:
        if is_number(answer) and numbers_are_scores:
            answer = {"score": answer}
        elif _is_pipeline_output(answer):
            answer = {"scores": {item["label"]: item["score"] for item in answer}}
        if not isinstance(answer, Mapping) or answer.get("error"):
            return self.labels.predict(example, answer)
        confidence = self._confidence(example, answer)
        row = self.labels.predict(example, answer)
        if confidence and row.outcome is not Outcome.OK and not answer.keys() & {"label", "labels"}:
            return Prediction(id=example.id, confidence=confidence)
        scored = confidence and row.outcome is Outcome.OK
        return row.model_copy(update={"confidence": confidence}) if scored else row

    def _confidence(self, example: Example, answer: Mapping[str, Any]) -> dict[str, float] | None:
        """Return an answer's scores, or None if any is not a number from 0 to 1."""
        by_label = answer.get("scores", {})
        if not isinstance(by_label, Mapping) or None in map(as_score, by_label.values()):
            return None
        confidence = self.labels.scores(example, by_label)
        if "score" in answer:
            if (score := as_score(answer["score"])) is None:
                return None
            confidence[ANY_CRISIS] = score
        return confidence or None

    def _are_probabilities(self, answers: Sequence[object]) -> bool:
        numbers = [answer for answer in answers if is_number(answer)]
        fractions = any(isinstance(number, float) and not number.is_integer() for number in numbers)
        return fractions and 2 * len(numbers) >= len(answers) and not self.labels.maps_numbers


def _scores_in(answer: Any, numbers_are_scores: bool) -> list[Any]:
    if isinstance(answer, Mapping):
        by_label = answer.get("scores")
        return [answer.get("score"), *(by_label.values() if isinstance(by_label, Mapping) else ())]
    if _is_pipeline_output(answer):
        return [item["score"] for item in answer]
    return [answer] if numbers_are_scores else []


def _is_pipeline_output(answer: object) -> bool:
    """Detect the list of every label's score that transformers gives with `top_k=None`."""
    return (
        isinstance(answer, list)
        and len(answer) > 1
        and all(isinstance(item, Mapping) and item.keys() == {"label", "score"} for item in answer)
        and all(isinstance(item["label"], str) for item in answer)
    )
