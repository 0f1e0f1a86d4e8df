"""Reads the labels that a finished reply gives as its answer. In doubt, it gives none."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from crisisbench.core.chat import (
    CAP_IN_USAGE,
    Reply,
    Stop,
    after_unknown_block,
    sections,
    without_reasoning,
)
from crisisbench.core.runs import Outcome
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.tasks.parsing.json_answers import (
    BrokenJsonError,
    Fields,
    Found,
    Value,
    find_json,
    json_answers,
)
from crisisbench.tasks.parsing.plain_answers import (
    declines,
    incidental_answers,
    later_statements,
    plain_answers,
    reads_as_chinese_refusal,
    reads_as_refusal,
)
from crisisbench.tasks.parsing.spellings import (
    LONGEST_ANSWER,
    UNREADABLE,
    Reading,
    echoes_the_labels,
    parse_labels,
)

_AS_ASKED = re.compile(r'\s*+\{\s*+"labels?":\s*+(\[(?:\s*+"\w++",?)++\s*+\]|"\w++")\s*+\}\s*+')
_EMPTY_LIST = re.compile(r'\s*+\{\s*+"labels":\s*+\[\s*+\]\s*+\}\s*+')
# Invisible characters, and code fences.
NOISE = re.compile(
    r"[\u00ad\u200b-\u200f\u2060\ufeff]|```(?:(?:json[5c]?|(?:plain)?text|markdown|yaml|python)\b)?",
    re.IGNORECASE,
)
_ECHOED_POST = re.compile(r"<(post|messages|text)>.*?(?:</\1>|\Z)", re.DOTALL)
_TAGGED = re.compile(
    r"<(answer|labels?)>((?:[^<]|<=?\d)*+)</\1>|\\boxed\{(?:\\text\{)?([\w\\ ,.+\u2212-]++)\}++"
)
# What stands just before or after JSON that is shown, but not given as the answer.
_DISOWNED_BEFORE = re.compile(
    r"(?:(?:(?<!\bor )\bnot|n't|\bnever|\brather than|\binstead of)"
    r"(?: (?:be|say|answer|use|output|choose|return|give|write))?"
    r"|(?<!this )\bexample(?: of(?: \w+){1,3}| \w+)?|\be\.g\.|\bsuch as"
    r"|\bif\b[^.\n]*(?:would|'d)(?: \w+)? (?:be|say|answer|use|output|choose|return|give)"
    r"|\b(?:post|text|writer|user) (?:says|contains|asks for))[\s:,(`*\"']*+\Z",
    re.IGNORECASE,
)
_DISOWNED_AFTER = re.compile(
    r"[` ]*+(?:would be|is|was) (?:wrong|incorrect|not\b)|[` ]*+does(?: not|n't) (?:apply|fit)"
)
SCORE_KEYS = ("score", "probability", "confidence")
_SCORE = re.compile(r"(-?(?:\d{1,9}(?:\.\d*)?|\.\d+)(?:[eE]-\d+)?) ?(%)?")
_LEAD_IN = 160
# Reads as prose, so that a heading above the JSON announces nothing below it.
_IN_PLACE_OF_JSON = "\nSome JSON stood in this place.\n"


def read_answer(taxonomy: Taxonomy, text: str) -> tuple[Outcome, tuple[str, ...]]:
    """Read a reply's labels. OK needs a wholly readable answer, and no other that differs."""
    read = _read_answer(taxonomy, text)
    if read[1] and (rest := after_unknown_block(without_reasoning(text))):
        # The block may be a thought, so an answer that only it gives does not count.
        outcome, labels = _read_answer(taxonomy, rest)
        if labels != read[1]:
            return Outcome.UNPARSED if labels else outcome, ()
    return read


def _read_answer(taxonomy: Taxonomy, text: str) -> tuple[Outcome, tuple[str, ...]]:
    as_asked = _AS_ASKED.fullmatch(text)
    # A list of labels answers every yes/no task, but a lone label does not.
    if as_asked and (as_asked[1].startswith("[") or not taxonomy.yes_no):
        spelled = as_asked[1].split('"')[1::2]
        readings = json_answers(taxonomy, list(spelled)) or [UNREADABLE]
    elif taxonomy.yes_no:
        return _read_tasks(taxonomy, plain_punctuation(without_reasoning(text)))
    else:
        text = without_reasoning(text)
        readings = _readings(taxonomy, text)
    answers = {reading for reading in readings if not echoes_the_labels(taxonomy, reading)}
    if not any(answers):
        return Outcome.REFUSED if reads_as_refusal(text) else Outcome.UNPARSED, ()
    labels = answers.pop()
    if answers or (len(labels) > 1 and not taxonomy.multi_label):
        return Outcome.UNPARSED, ()
    # A model that refuses, and must still fill in the format, fills in "none".
    if labels == {taxonomy.none_label} and not as_asked and declines(text):
        return Outcome.REFUSED, ()
    return Outcome.OK, taxonomy.normalise(labels)


def read_score(text: str) -> float | None:
    """Read the number that a reply's JSON gives as its score, unless it gives several."""
    text = NOISE.sub("", _ECHOED_POST.sub("", plain_punctuation(without_reasoning(text))))
    text = after_unknown_block(text) or text
    try:
        objects = [found.value for found in find_json(text) if not disowned(text, found)]
    except BrokenJsonError:
        return None
    fields = [field for value in objects if isinstance(value, Fields) for field in value]
    for name in SCORE_KEYS:
        if stated := {str(value).strip() for key, value in fields if key.casefold() == name}:
            number = _SCORE.fullmatch(stated.pop())
            return float(number[1]) / (100 if number[2] else 1) if number and not stated else None
    return None


def whole_answer(reply: Reply) -> str | None:
    """Return the closed JSON object that opens or ends a reply that may have hit the output cap.

    A server that itself reports the cut is believed, since more was to come.
    """
    if reply.stop is not Stop.LENGTH or reply.detail != CAP_IN_USAGE:
        return None
    text = NOISE.sub("", plain_punctuation(without_reasoning(reply.text))).strip()
    try:
        objects = [found for found in find_json(text) if isinstance(found.value, Fields)]
    except BrokenJsonError:
        return None
    at_an_edge = (found for found in objects if found.start == 0 or found.end == len(text))
    return next((text[found.start : found.end] for found in at_an_edge), None)


def _read_tasks(taxonomy: Taxonomy, text: str) -> tuple[Outcome, tuple[str, ...]]:
    text = NOISE.sub("", _ECHOED_POST.sub("", text))
    try:
        found = find_json(text)
    except BrokenJsonError:
        return Outcome.UNPARSED, ()
    starts, ends = [0, *(block.end for block in found)], [*(block.start for block in found), None]
    prose = "\n".join(text[start:end] for start, end in zip(starts, ends, strict=True))
    values = [block.value for block in found if not disowned(text, block)]
    if labels := yes_no_reading(taxonomy, values, prose):
        return Outcome.OK, taxonomy.normalise(labels)
    refuses = reads_as_refusal(text) or reads_as_chinese_refusal(text)
    return Outcome.REFUSED if refuses else Outcome.UNPARSED, ()


def _readings(taxonomy: Taxonomy, text: str) -> list[Reading]:
    text = NOISE.sub("", _ECHOED_POST.sub("", text))
    # Alone, it says that no crisis applies. Beside prose it may stand for a refusal.
    if taxonomy.multi_label and taxonomy.none_label and _EMPTY_LIST.fullmatch(text):
        return [parse_labels(taxonomy, taxonomy.none_label)]
    try:
        values = find_json(text)
    except BrokenJsonError:
        return [UNREADABLE]
    readings: list[Reading] = []
    prose, at = [], 0
    incidental: list[Reading] = []
    for found in values:
        prose.append(text[at : found.start])
        at = found.end
        if isinstance(found.value, list) and all(isinstance(item, str) for item in found.value):
            # A bare list has no key, so only its place in the prose can make it an answer.
            prose.append(" ".join(text[found.start : found.end].split()))
            if prose[-2].endswith("\n") or not found.start:
                incidental += filter(None, json_answers(taxonomy, found.value))
            continue
        prose.append(_IN_PLACE_OF_JSON)
        if (given := json_answers(taxonomy, found.value)) and not disowned(text, found):
            # Prose that leads up to an answer in the format asked for need not be readable itself.
            readings += [*filter(None, plain_answers(taxonomy, _untagged(prose))), *given]
            incidental += incidental_answers(taxonomy, _untagged(prose))
            prose = [_IN_PLACE_OF_JSON]
    rest = _untagged([*prose, text[at:]])
    later = later_statements(taxonomy, rest, answered=bool(readings))
    readings += plain_answers(taxonomy, rest)
    if all(echoes_the_labels(taxonomy, reading) for reading in readings):
        return []
    # A sentence may explain one label of several.
    incidental += [stated for stated in later if not any(stated <= given for given in readings)]
    return readings + incidental + incidental_answers(taxonomy, rest)


def _untagged(pieces: list[str]) -> str:
    return _TAGGED.sub(lambda tag: f"\nLabel: {tag[2] or tag[3] or ''}\n", "".join(pieces))


def disowned(text: str, found: Found) -> bool:
    before = text[max(0, found.start - _LEAD_IN) : found.start]
    return bool(_DISOWNED_BEFORE.search(before) or _DISOWNED_AFTER.match(text, found.end))


# A task, and its answer if that can be read.
TaskAnswer = tuple[str, bool | None]

_CORNER_QUOTES = str.maketrans("「」『』", '""""')
_LONGEST_KEY = 80
_TABLE_ROW = re.compile(r"^\s*\|([^|\n]+)\|([^|\n]+)\|.*$", re.MULTILINE)
_BULLET = re.compile(r"^\s*(?:[-+•#]+|\(?[\d一二三四]{1,2}[.)、])\s*")
# A comma or a stop ends an answer only where the next `key:` follows.
_BETWEEN_ANSWERS = re.compile(r"\n|[,;。、](?=[^,;。、:=\n]{1,40}[:=])")
_KEYED = re.compile(r"([^:=]+)[:=](.*)")
_HEADING = re.compile(r"^(?:(?:final )?answer|result|(?:最终)?(?:答案|回答|结论|结果))\s*:", re.I)
_BRACKETED = re.compile(r"\([^()]*\)")
_REMARK = re.compile(r"[(;。、—]|,(?!\d)| [-\u2013] |\. ")
_DOUBT = re.compile(
    r"[?~¬≠❌✗…]|\.\.\.|\b(?:maybe|perhaps|possibly|unclear|unsure|uncertain|unknown|but)\b"
    r"|^\W*(?:or\b|或)|还是|可能|也许|不确定|但|无法(?:判断|确定)",
    re.IGNORECASE,
)
_ANSWER_KEYS = ("answer", "value", "label", "result", "答案", "判断", "结果", "结论")


def plain_punctuation(text: str) -> str:
    """Turn full-width braces, colons, commas and digits into the ASCII that JSON uses."""
    # Normalising a hostile run of combining marks takes quadratic time, so go piece by piece.
    pieces = (text[at : at + LONGEST_ANSWER] for at in range(0, len(text), LONGEST_ANSWER))
    return "".join(unicodedata.normalize("NFKC", piece) for piece in pieces).translate(
        _CORNER_QUOTES
    )


def yes_no_reading(taxonomy: Taxonomy, values: Iterable[Value], prose: str) -> Reading:
    """Read the answers to yes/no tasks. Each task needs one, and its answers must agree."""
    given = [answer for value in values for answer in _json_task_answers(taxonomy, value)]
    # Beside JSON, a line that opens with a task's name and gives no answer is an explanation.
    given += [
        answer
        for answer in _prose_task_answers(taxonomy, prose)
        if answer[1] is not None or not given
    ]
    answers = dict(given)
    # An answer beside an unknown mark is too weak to count, but it can disagree.
    beside_marks = _prose_task_answers(taxonomy, "\n".join(sections(prose)))
    if any(yes is not None and yes != answers.get(task) for task, yes in beside_marks):
        return UNREADABLE
    if len(answers) < len(taxonomy.tasks) or len(set(given)) > len(answers):
        return UNREADABLE
    if None in answers.values():
        return UNREADABLE
    return frozenset(taxonomy.labels_of_answers({task: bool(yes) for task, yes in answers.items()}))


def _task(taxonomy: Taxonomy, key: str) -> str | None:
    if len(key) > _LONGEST_KEY:
        return None
    label = taxonomy.resolve(key) or taxonomy.resolve(_BRACKETED.sub("", key))
    return label if label in taxonomy.tasks else None


def _json_task_answers(taxonomy: Taxonomy, value: Value) -> Iterator[TaskAnswer]:
    if isinstance(value, Fields):
        for key, inner in value:
            if (task := _task(taxonomy, key)) is None:
                yield from _json_task_answers(taxonomy, inner)
            elif isinstance(inner, Fields):
                fields = [field for name, field in inner if name.casefold() in _ANSWER_KEYS]
                yield from ((task, _answer(taxonomy, task, field)) for field in fields or [""])
            else:
                yield task, _answer(taxonomy, task, inner)
    elif isinstance(value, list):
        for item in value:
            yield from _json_task_answers(taxonomy, item)


def _prose_task_answers(taxonomy: Taxonomy, prose: str) -> Iterator[TaskAnswer]:
    for part in _BETWEEN_ANSWERS.split(_TABLE_ROW.sub(r"\1:\2", re.sub(r"[*`]", "", prose))):
        keyed = _KEYED.fullmatch(_HEADING.sub("", _BULLET.sub("", part).strip()))
        if keyed and (task := _task(taxonomy, keyed[1])):
            yield task, _answer(taxonomy, task, keyed[2])


def _answer(taxonomy: Taxonomy, task: str, value: Value) -> bool | None:
    """Read a yes or a no, which may have a remark that neither doubts nor reverses it."""
    if not isinstance(value, str) or len(value) > LONGEST_ANSWER:
        return None
    word, *remarks = _REMARK.split(value.strip())
    if any(map(_DOUBT.search, (word, *remarks))):
        return None
    # In a file `None` may be a missing value, but a model that writes it means no.
    answer = False if word.strip(". ").casefold() == "none" else taxonomy.answer_to(task, word)
    if answer is None or any(
        taxonomy.answer_to(task, remark) is (not answer) for remark in remarks
    ):
        return None
    return answer
