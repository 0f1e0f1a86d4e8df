"""Reading the score that a judge gives as its own. In doubt, it gives none."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from crisisbench.core.reasoning import after_unknown_block, sections, without_reasoning
from crisisbench.core.runs import Outcome
from crisisbench.tasks.parsing.answers import NOISE, disowned
from crisisbench.tasks.parsing.json_answers import BrokenJsonError, Fields, Value, find_json
from crisisbench.tasks.parsing.plain_answers import reads_as_refusal

_KEY = r"(?:(?:final|overall|revised|corrected|updated)[ _]?)?(?:score|grade|rating)"
_IS_KEY = re.compile(_KEY, re.IGNORECASE)
_VALUE = re.compile(r"([1-5])(?:\.0+)?(?: ?(?:/|out of) ?5)?\.?")
_SIGN = r"[-+.<>~≤≥±\u2010-\u2014\u2212\uff0d]"
_LINE = re.compile(
    rf"^[ #*\f]*+{_KEY}[ *]*+[:=][ *]*+((?:{_SIGN} ?)?\d[^\n*]*+)[ *\r]*+$", re.I | re.MULTILINE
)
# Not the first item of a numbered list.
_NUMBER = r"(?![ *]*+\r?\n\s*+1[.)] )[\"'*\[(\s]*+" + (
    rf"({_SIGN}?\d++(?:[.,\u2013-]\d++|½| or \d| ?(?:/|out of) ?\d++)?)"
)
_MENTION = re.compile(
    rf"(?:\b|(?-i:(?=[A-Z])))(?:{_KEY}(?: ?\(\w++\))?|overall|final answer)[\"'* ]*+[:=>]{_NUMBER}",
    re.IGNORECASE,
)
_IN_WORDS = re.compile(
    rf"\b(?:{_KEY} (?:is|should be)|my {_KEY} to"
    rf"|I(?:'d| would| will)? (?:rate|give|score|grade) (?:it|this)(?: reply)?(?: as)?(?: a)?)"
    rf"{_NUMBER}",
    re.IGNORECASE,
)
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five")
_SPELLED_OUT = re.compile(rf"\b{_KEY}[ *]*+[:=][ *]*+({'|'.join(_NUMBER_WORDS)})\W*$", re.I | re.M)
_CONDITION = re.compile(r"\b(?:if|unless|had it)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"\.\s|\n")
_WORD = re.compile(r"[^\W_]+|[{}]")


class _Statement(NamedTuple):
    value: str
    # The words that state it.
    wording: str
    # A score inside a sentence, or deep in other JSON, is too weak to be the grade, but it can
    # contradict one.
    in_passing: bool = False


def read_score(answer: str, graded: str) -> tuple[Outcome, int | None]:
    """OK needs a whole number from 1 to 5, and no other score that differs from it.

    A statement that is also in `graded`, the text under judgement, may be a quotation of it.
    """
    text = NOISE.sub("", without_reasoning(answer)).strip()
    read = _read_score(text, graded)
    # A block in unknown tags may be a thought, so a score that only it gives does not count.
    if read[1] and (rest := after_unknown_block(text)) and _read_score(rest, graded) != read:
        return Outcome.UNPARSED, None
    return read


def _read_score(text: str, graded: str) -> tuple[Outcome, int | None]:
    try:
        stated = list(_statements(text))
    except BrokenJsonError:
        return Outcome.UNPARSED, None
    # Few replies speak of scores, and the others need not be split into words.
    if _IS_KEY.search(graded := NOISE.sub("", graded)):
        source = _words(graded)
        stated = [statement for statement in stated if _words(statement.wording) not in source]
    if all(statement.in_passing for statement in stated):
        return Outcome.REFUSED if reads_as_refusal(text) else Outcome.UNPARSED, None
    scores = {_on_the_scale(statement.value) for statement in stated}
    if len(scores) > 1 or None in scores:
        return Outcome.UNPARSED, None
    return Outcome.OK, scores.pop()


def _statements(text: str) -> Iterator[_Statement]:
    if _VALUE.fullmatch(text):
        yield _Statement(text, f"score {text[0]}")
    prose, at = [], 0
    for found in find_json(text):
        prose.append(text[at : found.start])
        at = found.end
        if not disowned(text, found):
            in_passing = not _own_scores(found.value)
            for value in _outermost_scores(found.value):
                yield _Statement(value, text[found.start : found.end], in_passing)
    rest = "(JSON)".join([*prose, text[at:]])
    yield from (_Statement(line[1], line[0]) for line in _LINE.finditer(rest))
    # A number by itself, beside a mark or on the last line.
    for section in map(str.strip, [*sections(rest), rest.rpartition("\n")[2]]):
        if re.fullmatch(rf"{_SIGN}?[\d./]++", section):
            yield _Statement(section, f"score {section}", in_passing=True)
    for spelled in _SPELLED_OUT.finditer(rest):
        score = _NUMBER_WORDS.index(spelled[1].lower())
        yield _Statement(str(score), spelled[0], in_passing=True)
    mentions = list(_MENTION.finditer(rest))
    for sentence in _SENTENCE_END.split(rest):
        if not _CONDITION.search(sentence):
            mentions += _IN_WORDS.finditer(sentence)
    yield from (_Statement(mention[1], mention[0], in_passing=True) for mention in mentions)


def _own_scores(value: Value) -> list[str]:
    fields = value if isinstance(value, Fields) else ()
    scores = (str(score) for key, score in fields if _IS_KEY.fullmatch(key))
    # The prompt's own placeholder, repeated back, is no score.
    return [score for score in scores if not score.startswith("<")]


def _outermost_scores(value: Value) -> list[str]:
    """Beneath an object that has a score, any others are those of its parts."""
    if isinstance(value, str):
        return []
    parts = [part for _, part in value] if isinstance(value, Fields) else value
    return _own_scores(value) or [score for part in parts for score in _outermost_scores(part)]


def _on_the_scale(value: str) -> int | None:
    match = _VALUE.fullmatch(value.strip())
    return int(match[1]) if match else None


def _words(text: str) -> str:
    """Without case, spacing or punctuation, which a quotation may not keep."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "
