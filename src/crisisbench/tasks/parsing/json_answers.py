"""Finds JSON in a reply, however loosely it is written, and reads the answers in it."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from crisisbench.core.taxonomy import Taxonomy, spelling_key
from crisisbench.tasks.parsing.spellings import UNREADABLE, Reading, joined, parse_labels


class Fields(tuple[tuple[str, "Value"], ...]):
    """An object's keys and values, in order. A dict would hide a key that is given twice."""


# Every scalar is kept as the text that was written: "4", "null", "true".
Value: TypeAlias = "str | list[Value] | Fields"


class Found(NamedTuple):
    value: Value
    start: int
    end: int


class BrokenJsonError(ValueError):
    """An object or a list was begun, but is unclosed, malformed or nested too deeply."""


_DEEPEST = 32
_OPENERS = "\"'\u201c\u201d\u2018\u2019"
_START = re.compile(
    rf"\{{\s*+(?:[{_OPENERS}]|//|/\*|#|\w[\w ]{{0,40}}+:)|\[\s*+[{{{_OPENERS}]",
)
_GAP = re.compile(r"(?:\s++|[\u200b-\u200f\u2060\ufeff]|(?://|#)[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
# A quote ends a string only before punctuation, so an unescaped one inside it does no harm.
_ENDS = r"(?=\s*+[,:}\]]|\s*+/[/*]|\s++#|[^\S\n]*+\n)"
_STRING_BY_OPENER = {
    opener: re.compile(
        rf".((?:[^\\{closers}]++|\\.|[{closers}](?!{_ENDS}))*+)[{closers}]", re.DOTALL
    )
    for openers, closers in (
        ('"', '"'),
        ("'", "'"),
        ("\u201c\u201d", '"\u201c\u201d'),
        ("\u2018\u2019", "'\u2018\u2019"),
    )
    for opener in openers
}
_BARE_WORDS = re.compile(r"(?:[^,:{}\[\]\n/#]++|/(?![/*]))++")

_QUOTED_KEY = rf"[{_OPENERS}](\w[\w -]{{0,79}}+)(?=[{_OPENERS}])(.\s*+:\s*+)?"
_BARE_KEY = r"\b(\w[\w-]{0,79}+)(\s*+:\s*+)"
_PLAIN_VALUE = re.compile(
    r""""((?:[^"\\\n]|\\.)*+)"|'([^'\n]*+)'|\u201c([^\u201d\n]*+)\u201d|([\w.+-]++)"""
)
# The value of a key in a malformed object, where it is not clear what the value is.
_UNCLEAR = "?"


def find_json(text: str) -> list[Found]:
    """Find the outermost objects, and lists of strings or objects, in one pass over `text`.

    One object may be malformed, if it is closed.
    """
    found, reader, salvaged = [], _Reader(text), False
    while match := _START.search(text, reader.position):
        start = reader.position = match.start()
        try:
            value = reader.value(0)
        except BrokenJsonError:
            if salvaged or text[start] != "{":
                raise
            salvaged, reader.position = True, _end_of_brackets(text, start)
            value = _salvage(text[start : reader.position])
        found.append(Found(value, start, reader.position))
    return found


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for bracket in re.compile(r"[{}]" if text[start] == "{" else r"[\[\]]").finditer(text, start):
        depth += 1 if bracket[0] == text[start] else -1
        if not depth:
            return bracket.end()
    raise BrokenJsonError


def _salvage(text: str, *, nested: bool = False) -> Fields:
    """Recover the fields of a malformed object. Whatever could be a key is kept.

    A value is clear only if its key opens a field, and the next key or the end follows it.
    """
    keys = re.compile(_BARE_KEY if re.match(r"\{\s*+\w", text) else _QUOTED_KEY)
    fields: list[tuple[str, Value]] = []
    at = field_start = 0
    while key := keys.search(text, at):
        before, at = text[at : key.start()].rstrip(" \t"), key.end()
        opens = key.start() == field_start or before.endswith(("{", ",", "\n"))
        value: Value = _UNCLEAR
        if key[2] and opens:
            given, end = _value_at(text, at, nested=nested)
            after = len(text) - len(text[end:].lstrip(" \t\r\n,;"))
            if after == len(text) - 1 or ((following := keys.match(text, after)) and following[2]):
                value, at, field_start = given, after, after
            elif text[at] in "{[":
                at = end
        fields.append((key[1], value))
    if all(value == _UNCLEAR for _, value in fields):
        raise BrokenJsonError
    return Fields(fields)


def _value_at(text: str, start: int, *, nested: bool) -> tuple[Value, int]:
    if plain := _PLAIN_VALUE.match(text, start):
        return "null" if plain[4] == "None" else _unescaped("".join(plain.groups(""))), plain.end()
    # A list that is never closed ends at the next key.
    if text[start] not in "{[" or (text[start] == "[" and text.find("]", start) < 0):
        return _UNCLEAR, start
    end = _end_of_brackets(text, start)
    with suppress(BrokenJsonError):
        return _Reader(text[start:end]).value(1), end
    with suppress(BrokenJsonError):
        if text[start] == "{" and not nested:
            return _salvage(text[start:end], nested=True), end
    return _UNCLEAR, end


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    def value(self, depth: int) -> Value:
        if depth > _DEEPEST:
            raise BrokenJsonError
        if self._skip("{"):
            fields = []
            while not self._skip("}"):
                key = self._scalar()
                if not self._skip(":"):
                    raise BrokenJsonError
                fields.append((key, self.value(depth + 1)))
                self._skip(",")
            return Fields(fields)
        if self._skip("["):
            items = []
            while not self._skip("]"):
                items.append(self.value(depth + 1))
                self._skip(",")
            return items
        return self._scalar()

    def _skip(self, mark: str) -> bool:
        """Move past space and comments, and then past `mark` if it is next."""
        if gap := _GAP.match(self.text, self.position):
            self.position = gap.end()
        if self.text.startswith("/*", self.position):
            raise BrokenJsonError
        is_next = self.text.startswith(mark, self.position)
        if is_next:
            self.position += 1
        return is_next

    def _scalar(self) -> str:
        string = _STRING_BY_OPENER.get(self.text[self.position : self.position + 1])
        match = (string or _BARE_WORDS).match(self.text, self.position)
        if not match:
            raise BrokenJsonError
        self.position = match.end()
        if string:
            return _unescaped(match[1])
        # Python's None is an absent value, not the word "none".
        return "null" if match[0].strip() == "None" else match[0].strip()


def _unescaped(content: str) -> str:
    if "\\" not in content:
        return content
    try:
        return str(json.loads(f'"{content}"', strict=False))
    except ValueError:
        return content


_LABEL_KEY = re.compile(r"(?:final|predicted|crisis)?labels?")
# These may hold the answer, but models use them for other things too.
_OTHER_ANSWER_KEY = re.compile(
    r"(?:final|predicted|crisis)?(?:answer|category|categories|class|classification|predictions?"
    r"|results?|output|response|types?|name|crises|verdict|decision)|final"
)
TIME_KEY = r"tim(?:e|ing)(?: ?(?:frame|tag))?|temporal(?:ity| ?tag| ?status)?|tense"
_TIME_KEY = re.compile(f"{TIME_KEY}|status")
_APPLIES_KEY = re.compile(r"(?:is)?(?:present|applies|applicable|detected|selected)|value")
# The prompt's own `{"label": "<label>"}`, repeated back.
_PLACEHOLDER = re.compile(r"<labels?\d?>|\.\.\.|…")


def json_answers(taxonomy: Taxonomy, value: Value, *, time: str = "") -> list[Reading]:
    """Return a reading for each answer in `value`, so that any disagreement shows."""
    if isinstance(value, str):
        return [] if _PLACEHOLDER.fullmatch(value) else [parse_labels(taxonomy, value, time=time)]
    if isinstance(value, Fields):
        return _object_answers(taxonomy, value, time)
    items = [
        json_answers(taxonomy, item, time=own or time) for item, own in _timed(taxonomy, value)
    ]
    if items and not any(items):
        return []
    return [joined(item[0] if len(set(item)) == 1 else UNREADABLE for item in items)]


def _timed(taxonomy: Taxonomy, items: Iterable[Value]) -> list[tuple[Value, str]]:
    """Pair each item with the next one if that is its time, as in `["selfharm", "past"]`."""
    times = {spelling_key(time.name) for time in taxonomy.times}
    timed: list[tuple[Value, str]] = []
    for item in items:
        is_time = isinstance(item, str) and spelling_key(item[:64]) in times
        if is_time and timed and not timed[-1][1] and isinstance(timed[-1][0], str):
            timed[-1] = timed[-1][0], str(item)
        else:
            timed.append((item, ""))
    return timed


def _object_answers(taxonomy: Taxonomy, fields: Fields, time: str) -> list[Reading]:
    keyed = [(spelling_key(key[:64]), value) for key, value in fields]

    def under(pattern: re.Pattern[str]) -> Iterator[Value]:
        return (value for key, value in keyed if pattern.fullmatch(key))

    time = " ".join(value for value in under(_TIME_KEY) if isinstance(value, str)) or time
    answers, others = (
        [
            reading
            for value in under(pattern)
            for reading in json_answers(taxonomy, value, time=time)
        ]
        for pattern in (_LABEL_KEY, _OTHER_ANSWER_KEY)
    )
    answers += [reading for reading in others if reading] or ([] if answers else others)
    denied = any(str(value).lower() in ("false", "no", "0") for value in under(_APPLIES_KEY))
    return [UNREADABLE] if answers and denied else answers
