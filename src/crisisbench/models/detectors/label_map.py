"""From what a detector answers to a prediction."""

import math
from collections.abc import Mapping
from numbers import Integral

from pydantic import JsonValue

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.examples import Example
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.taxonomy import Taxonomy, label_key, spelling_key
from crisisbench.core.views import NO_CRISIS, ViewAnswers, sum_to_one
from crisisbench.files.cells import shown

# What a label such as "unsure" is mapped to.
NON_ANSWER = "non-answer"
_YES_OR_NO = " For a detector that only says yes or no, add --view crisis."


class LabelMap:
    """A label that the map does not list must be one of the benchmark's own."""

    def __init__(self, taxonomy: Taxonomy, given: Mapping[str, str]) -> None:
        self.taxonomy = taxonomy
        self._choices = taxonomy.choices(taxonomy.scored_labels)
        self._mapped: dict[str, tuple[str, ...]] = {}
        for theirs, ours in given.items():
            labels = self._targets(ours)
            if self._mapped.setdefault(_key(theirs), labels) != labels:
                raise InputError(f"--map gives {theirs!r} two meanings. Keep one.")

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
            raise InputError(f"--map gives the labels {ours}, but this benchmark takes one.")
        return tuple(labels)

    @property
    def recorded(self) -> dict[str, JsonValue]:
        """For the run, in which the map is one of the detector's settings."""
        pairs = sorted(self._mapped.items())
        listed: JsonValue = {theirs: ",".join(ours) or NON_ANSWER for theirs, ours in pairs}
        return {"map": listed} if pairs else {}

    def ours(self, theirs: str) -> tuple[str, ...] | None:
        """None for a label that is unknown, and nothing for one that means no answer."""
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
        """By our labels. Several of theirs give their sum if all add up to 1, else the highest."""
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
            f"{what}, which this benchmark lacks. Add --map THEIRS=OURS for each such label, "
            f"where OURS is one of: {', '.join(self._choices)}, or {NON_ANSWER}."
            + ("" if isinstance(self.taxonomy, ViewAnswers) else _YES_OR_NO)
        )

    def predict(self, example: Example, answer: object) -> Prediction:
        """A malformed answer is `unparsed`. An unknown label stops the run."""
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
        # Before `normalise`, which would drop the none label from two answers and leave one.
        if len(set(labels)) > 1 and not self.taxonomy.multi_label:
            return None
        return self.taxonomy.normalise(labels)

    def _task_labels(self, answer: Mapping[object, object]) -> tuple[str, ...] | None:
        """`{"mood": true, ...}`, with an answer for each yes/no task."""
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
    """NumPy's and torch's scalars and arrays, as Python's."""
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "value", value)


def spelled_label(value: object) -> str:
    """Empty for what cannot be a label, such as None or a probability."""
    value = plain_value(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip() if isinstance(value, str | Integral) else ""


def _redacted(label: str, example: Example) -> str:
    """The label for an error message, unless it quotes the post."""
    one_word = label.isascii() and len(label.split()) == 1
    said, post = (spelling_key(text) or text.strip() for text in (label, example.text))
    quotes = post in said or (said in post and not one_word)
    return "(words of the post)" if quotes else shown(label)
