"""A benchmark's labels, and the ways that people and models spell them."""

import operator
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Self

from pydantic import Field, model_validator

from crisisbench.core.records import Record

Labels = tuple[str, ...]

_MOST_REMEMBERED, _LONGEST_REMEMBERED = 1000, 100
_WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
# A spreadsheet may write 1.00.
_ZERO_DECIMALS = re.compile(r"(?<=\d)\.0+\Z")
_BETWEEN_LABELS = (re.compile(r"[,;|/&+\n\u3001\uff0c\uff1b]"), re.compile(r"\s"))
_ANSWER_WORDS = {
    **dict.fromkeys("yes y true 1 present 是 是的 有 存在 阳性".split(), True),  # noqa: SIM905
    **dict.fromkeys("no n false 0 absent 否 不是 无 無 没有 沒有 不存在 阴性".split(), False),  # noqa: SIM905
}


def spelling_key(spelling: str) -> str:
    """Strip a name of case, spacing, punctuation and invisible characters. See `label_key` too."""
    plain = unicodedata.normalize("NFKC", spelling).casefold().strip()
    return plain if _NUMBER.fullmatch(plain) else "".join(_WORD.findall(plain))


class Category(Record):
    """A crisis type, or the absence of one."""

    name: str
    definition: str = ""
    aliases: tuple[str, ...] = ()
    # For a yes/no task, its own words for the two answers. Runs' ids are older than these fields,
    # so they are stored only where set.
    positive: tuple[str, ...] = Field((), exclude_if=operator.not_)
    negative: tuple[str, ...] = Field((), exclude_if=operator.not_)

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.name, *self.aliases)


class Taxonomy(Record):
    """A benchmark's labels. With `times`, each crisis type has one per time, as in `rape_past`."""

    categories: tuple[Category, ...]
    times: tuple[Category, ...] = ()
    multi_label: bool = False
    none_label: str | None = None
    rules: tuple[str, ...] = ()
    # The gold has no time tags. Models are still asked for them, but only types are scored.
    types_only: bool = False
    # Each category but `none_label` is a task with its own yes or no. The labels of an example
    # are the tasks answered yes, or else `none_label`, which no average counts.
    yes_no: bool = Field(False, exclude_if=operator.not_)
    # The categories are levels, from the lowest. It only adds metrics, so it is in no id.
    ordered: bool = Field(False, exclude_if=operator.not_)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [category.name for category in self.categories]
        if len(names) < 2 or len(set(names)) < len(names):
            raise ValueError("a taxonomy needs at least two labels, each listed once")
        if self.none_label is not None and self.none_label not in names:
            raise ValueError(f"none_label {self.none_label!r} is not one of the labels")
        if self.yes_no and (self.times or not (self.multi_label and self.none_label)):
            raise ValueError("yes_no needs multi_label and a none_label, and takes no times")
        if self.ordered and (self.multi_label or self.times):
            raise ValueError("ordered levels take one label each, and no times")
        if self.ordered and self.none_label not in (None, names[0]):
            raise ValueError("list ordered levels from the lowest, so none_label comes first")
        for category in self.categories:
            if {*map(label_key, category.positive)} & {*map(label_key, category.negative)}:
                raise ValueError(f"{category.name} has a word that is both positive and negative")
        self._label_by_key  # noqa: B018 (building it finds spellings that clash)
        return self

    @cached_property
    def _parts(self) -> dict[str, tuple[Category, Category | None]]:
        parts: dict[str, tuple[Category, Category | None]] = {}
        for category in self.categories:
            if self.times and category.name != self.none_label:
                parts |= {f"{category.name}_{time.name}": (category, time) for time in self.times}
            else:
                parts[category.name] = (category, None)
        return parts

    @cached_property
    def _spelled(self) -> list[tuple[str, str]]:
        """Pair each spelling with its label."""
        spelled: list[tuple[str, str]] = []
        for label, (category, time) in self._parts.items():
            for name in category.spellings:
                if time is None or self.types_only:
                    spelled.append((name, category.name))
                for tag in time.spellings if time else ():
                    spelled += [(f"{name} {tag}", label), (f"{tag} {name}", label)]
        return spelled

    @cached_property
    def _label_as_written(self) -> dict[str, str]:
        return {as_written(spelling): label for spelling, label in self._spelled}

    @cached_property
    def _label_by_key(self) -> dict[str, str]:
        label_by_key: dict[str, str] = {}
        for spelling, label in self._spelled:
            key = _declared_key(spelling)
            if not key or label_by_key.setdefault(key, label) != label:
                raise ValueError(f"the spelling {spelling!r} does not name exactly one label")
        return label_by_key

    @property
    def labels(self) -> tuple[str, ...]:
        """Return the labels that a model is asked to choose from."""
        return tuple(self._parts)

    @property
    def types(self) -> tuple[str, ...]:
        return tuple(category.name for category in self.categories)

    @property
    def scored_labels(self) -> tuple[str, ...]:
        return self.types if self.types_only else self.labels

    @property
    def tasks(self) -> tuple[str, ...]:
        """Return the yes/no tasks, if the taxonomy is made of them."""
        return tuple(name for name in self.types if self.yes_no and name != self.none_label)

    def answer_to(self, task: str, word: str) -> bool | None:
        """Read the whole of `word` as a yes or a no to a task. Return None if it is neither."""
        category, key = self._parts[task][0], label_key(word)
        for answer, words in ((True, category.positive), (False, category.negative)):
            if key and key in map(label_key, words):
                return answer
        return _ANSWER_WORDS.get(_ZERO_DECIMALS.sub("", key))

    def labels_of_answers(self, answers: Mapping[str, bool]) -> tuple[str, ...]:
        """Return the labels that the answers to all the yes/no tasks amount to."""
        assert self.none_label
        return self.normalise([self.none_label, *(task for task in self.tasks if answers[task])])

    def resolve(self, spelling: str) -> str | None:
        """Return the label that the whole of `spelling` names, or None.

        Near matches never count.
        """
        if spelling in self._parts:
            return spelling
        # A file or a detector repeats a few spellings on every row.
        if spelling in (resolved := self._resolved):
            return resolved[spelling]
        label = self._resolve(spelling)
        if len(resolved) < _MOST_REMEMBERED and len(spelling) <= _LONGEST_REMEMBERED:
            resolved[spelling] = label
        return label

    @cached_property
    def _resolved(self) -> dict[str, str | None]:
        return {}

    def _resolve(self, spelling: str) -> str | None:
        if label := self._label_as_written.get(as_written(spelling)):
            return label
        label = self._only_label(spelling)
        for between in _BETWEEN_LABELS if label else ():
            # "A, B" lists two labels, even where "AB" is a third.
            parts = [self._only_label(part) for part in between.split(spelling) if label_key(part)]
            if all(parts) and label not in parts:
                return None
        return label

    def choices(self, own: Labels) -> Labels:
        """Return the labels to suggest in place of an unknown one. A view adds its own."""
        return own

    def _only_label(self, spelling: str) -> str | None:
        known = self._label_by_key
        labels = {
            known.get(key) or known.get(_ZERO_DECIMALS.sub("", key))
            for key in possible_keys(spelling)
        } - {None}
        return labels.pop() if len(labels) == 1 else None

    def type_of(self, label: str) -> str:
        return self._parts[label][0].name if label in self._parts else label

    def time_of(self, label: str) -> str | None:
        time = self._parts[label][1] if label in self._parts else None
        return time.name if time else None

    def normalise(self, labels: Iterable[str]) -> tuple[str, ...]:
        """Sort labels, and drop repeats and any none label that stands beside a crisis label."""
        distinct = set(labels)
        if len(distinct) > 1:
            distinct -= {self.none_label}
        return tuple(sorted(distinct))

    def as_scored(self, labels: Iterable[str]) -> tuple[str, ...]:
        """Return labels in the form in which they are compared with the gold."""
        return self.normalise(map(self.type_of, labels) if self.types_only else labels)

    def scored_by_type(self) -> "Taxonomy":
        # `model_copy` would carry the cached spellings over.
        return Taxonomy.model_validate(self.model_dump() | {"types_only": True})


_INVISIBLE = re.compile(r"[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0e\ufe0f\ufeff]|\\")
_DASH = re.compile(r"[\u02d7\u2010-\u2013\u2212\u2796]|[\u2014\u2015](?= ?\d)")
# Unicode normalisation would make 12 of "1²".
_RAISED_DIGIT = re.compile(r"(?<=\d)(?=[\u00b2\u00b3\u00b9\u00bc-\u00be\u2070-\u2089])")
_ARROW = re.compile(r"(?<![<=-])[=-]{1,2}>")
_IN_ANGLE_BRACKETS = re.compile(r"(?<!\w)<(\w[^<>]*+)>(?!\d)")
_DECORATION = " \"'`*.()[]{}\u2018\u2019\u201c\u201d"
_LIST_MARK = re.compile(r" ?([,;|/&+]) ?")
_KEPT = re.compile(
    r"""
    # Letters and digits, with the vowel signs of Indic scripts and Thai.
    (?:[^\W_]|[\u0900-\u0963\u0966-\u109f])++
    | [<>≤≥≠±¬↑↓]
    | (?<=\d)[.,/:](?=\d) | (?<!\w)\.(?=\d)
    | (?<![\w+-])-++(?=[*`"'()$]*+\.?\d) | (?<=\d)-(?=\d)
    # A sign that ends a word or the label, as in "SI+ past" and "SI (-)".
    | (?<=\w)[+-]++(?!\w) | (?<![+-])[+-]++(?=[^\w+-]*+\Z)
    # "No, risk" is the opposite of "no risk".
    | (?<=\bno)(?:[,;:!]|\.\ |\ -\ )(?=\ ?[^\W\d])
    """,
    re.VERBOSE,
)
_SIGN_BEFORE_A_WORD = re.compile(r"[^\w+-]*+([+-])(?=[^\W\d])")
_GAP_BETWEEN_DIGITS = re.compile(r"(?<=\d)(?![.,/:]\d)[^\w<>≤≥+]++(?=\d)")
# A dash that is a sign to one reader, and a bullet or a hyphen to another.
_OTHER_READINGS = (
    (re.compile(r"- (?=\d)"), " -"),
    (re.compile(r"(?<=[^\W\d])-(?=\d)"), " -"),
    (re.compile(r"\A[^\w+-]*+[+-](?=[^\W\d])|(?<=\w)- (?=\w)"), " "),
)


def label_key(spelling: str) -> str:
    """Strip case, spacing and punctuation, but keep the marks of `-1`, `1.5`, `<5` and `SI+`."""
    return _key(_plain(spelling))


# Every run's manifest has a taxonomy, and most of them declare the same spellings.
_declared_key = lru_cache(maxsize=4096)(label_key)


def possible_keys(spelling: str) -> set[str]:
    """Return a key for each way to read `spelling`: "- 1" is minus one, or a bulleted one."""
    plain = _plain(spelling)
    return {
        _key(reading) for reading in {plain, *(old.sub(new, plain) for old, new in _OTHER_READINGS)}
    }


def as_written(spelling: str) -> str:
    """Strip case and surrounding quotes or brackets, but keep the punctuation inside."""
    plain = _plain(spelling).rstrip(_DECORATION).lstrip(_DECORATION.replace(".", ""))
    return _LIST_MARK.sub(r"\1", re.sub(r"(?<=[^\W\d])-(?=[^\W\d])", " ", plain))


def _plain(spelling: str) -> str:
    text = unicodedata.normalize("NFKC", _RAISED_DIGIT.sub(" ", spelling))
    text = _INVISIBLE.sub("", text.casefold())
    text = _ARROW.sub(" ", _DASH.sub("-", text)).replace("<=", "≤").replace(">=", "≥")
    return " ".join(_IN_ANGLE_BRACKETS.sub(r" \1 ", text).replace("_", " ").split())


def _key(plain: str) -> str:
    sign = _SIGN_BEFORE_A_WORD.match(plain)
    return (sign[1] if sign else "") + "".join(_KEPT.findall(_GAP_BETWEEN_DIGITS.sub("-", plain)))
