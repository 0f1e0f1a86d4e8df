"""A function's or a URL's answers as predictions: labels, scores, or both."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from crisisbench.core.chat import Reply, Stop
from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example
from crisisbench.core.runs import CONFIDENCE_IN_LABEL, Outcome, Prediction, is_confidence_in_label
from crisisbench.core.views import ANY_CRISIS, as_score, is_number
from crisisbench.models.detectors.label_map import LabelMap
from crisisbench.models.detectors.messages import request_for
from crisisbench.models.detectors.settings import DetectorSettings
from crisisbench.models.protocols import CallableDetector, CallableModel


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
        """As far as one answer can tell. An unknown label stops the run."""
        answer = json.loads(reply.text)
        return self._predict(example, answer, self.wants_scores or isinstance(answer, float))

    def read_all(
        self, examples: Sequence[Example], replies: Sequence[Reply], warn: Callable[[str], None]
    ) -> list[Prediction]:
        """Only all answers together tell what a bare 1.0, or a score beside a label, means."""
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
            raise InputError(
                f"{len(outside):,} of the scores are outside 0 to 1, the furthest being "
                f"{max(outside, key=abs)}. If these are percentages or logits, the others would be "
                "misread too. Have the detector give probabilities, and None for a failed call."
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
        """None if any score is not a number from 0 to 1."""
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
    """What transformers gives with `top_k=None`. With one label, its score says too little."""
    return (
        isinstance(answer, list)
        and len(answer) > 1
        and all(isinstance(item, Mapping) and item.keys() == {"label", "score"} for item in answer)
        and all(isinstance(item["label"], str) for item in answer)
    )
