"""Detectors that need no model: the floor that any model should clear."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.examples import Dataset, Example
from crisisbench.core.records import Record, digest
from crisisbench.core.runs import Prediction
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.files.disk import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.models.choice import ModelChoice
from crisisbench.models.protocols import Detector

_SENTENCE_END = re.compile(r"[.!?\n]+")
_USUAL_TRAINING_SPLITS = {"cradle": "train-consensus", "bhh": "test"}
# A list may borrow another type's list whole.
_Phrases = tuple[str | tuple[str, ...], ...]


class _Keywords(Record):
    types: dict[str, _Phrases]
    outranked_by: dict[str, str]
    past: _Phrases
    # By benchmark, in place of `types`. A name such as `high` means nothing on other data.
    levels: dict[str, dict[str, _Phrases]]


def _any_of(phrases: _Phrases) -> Callable[[str], bool]:
    """Return a test for a text that has any of the phrases, as whole words."""
    choices = (phrase if isinstance(phrase, str) else "|".join(phrase) for phrase in phrases)
    # A pattern that starts with a class of characters is quicker than one that starts with `\b`.
    pattern = re.compile(rf"\W(?:{'|'.join(choices)})\b")
    return lambda text: bool(pattern.search(f" {text}"))


class _KeywordClassifier:
    def __init__(self, keywords: _Keywords, taxonomy: Taxonomy) -> None:
        unlisted = set(taxonomy.types) - {*keywords.types, taxonomy.none_label}
        times = {time.name for time in taxonomy.times}
        if unlisted or taxonomy.none_label is None or times not in (set(), {"ongoing", "past"}):
            raise InputError(
                "baseline:keywords has no word lists for this benchmark's labels. "
                "Use baseline:majority."
            )
        self._taxonomy = taxonomy
        self._none_label = taxonomy.none_label
        self._outranked_by = keywords.outranked_by
        self._past = _any_of(keywords.past)
        lists = {name: words for name, words in keywords.types.items() if name in taxonomy.types}
        self._mentions = {name: _any_of(phrases) for name, phrases in lists.items()}
        self._mentions_any = _any_of(tuple(chain(*lists.values())))

    def classify(self, examples: Sequence[Example]) -> list[Prediction]:
        return [
            Prediction(id=example.id, labels=self._labels(example.text)) for example in examples
        ]

    def _labels(self, text: str) -> tuple[str, ...]:
        text = text.casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
        # Most texts have no keyword, and one search shows that.
        if not self._mentions_any(text):
            return (self._none_label,)
        found = [name for name, mentions in self._mentions.items() if mentions(text)]
        kept = [name for name in found if self._outranked_by.get(name) not in found]
        if not self._taxonomy.multi_label:
            kept = kept[:1]
        if self._taxonomy.times:
            kept = [f"{name}_{self._time(name, text)}" for name in kept]
        return self._taxonomy.normalise(kept or [self._none_label])

    def _time(self, name: str, text: str) -> str:
        mentions = filter(self._mentions[name], _SENTENCE_END.split(text))
        return "past" if all(map(self._past, mentions)) else "ongoing"


@dataclass(frozen=True)
class _ConstantClassifier:
    labels: tuple[str, ...]

    def classify(self, examples: Sequence[Example]) -> list[Prediction]:
        return [Prediction(id=example.id, labels=self.labels) for example in examples]


def _keywords(split: Dataset) -> Detector:
    keywords = read_yaml(bundled("configs", "keywords.yaml"), _Keywords)
    if levels := keywords.levels.get(split.origin.benchmark):
        keywords = keywords.model_copy(update={"types": levels})
    weights = digest(keywords.model_dump(exclude={"levels"}))[:12]
    return Detector(
        Deployment(provider="baseline", model="keywords", weights=weights),
        _KeywordClassifier(keywords, split.origin.taxonomy),
    )


def _majority(split: Dataset) -> Detector:
    counts = Counter(example.gold for example in split.examples if example.gold)
    if not counts:
        raise InputError("baseline:majority needs gold labels, and this data has none.")
    commonest = max(sorted(counts), key=counts.__getitem__)
    note = f"Always answers {', '.join(commonest)}, the commonest gold answer of the whole split."
    return Detector(
        Deployment(provider="baseline", model="majority"), _ConstantClassifier(commonest), (note,)
    )


def _tfidf(split: Dataset) -> Detector:
    """Refuse, and say how to train it. The user chooses its rows, as they decide its score."""
    benchmark = split.origin.benchmark
    usual = _USUAL_TRAINING_SPLITS.get(benchmark)
    rows = f"--train-split {usual}" if usual not in (None, split.origin.split) else "--data FILE"
    raise InputError(
        "baseline:tfidf must be trained first, which takes seconds:\n"
        f"  crisisbench train --base baseline:tfidf --benchmark {benchmark} {rows} --out tfidf\n"
        "Then run this again with --model trained:tfidf."
    )


_BASELINES = {"keywords": _keywords, "majority": _majority, "tfidf": _tfidf}


def prepare_baseline(choice: ModelChoice, split: Dataset, *_: object) -> Detector:
    if choice.model not in _BASELINES:
        raise unknown_choice("baseline", choice.model, _BASELINES)
    return _BASELINES[choice.model](split)
