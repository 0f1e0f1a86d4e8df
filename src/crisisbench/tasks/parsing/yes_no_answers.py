"""The answer to several yes/no tasks, in Chinese or English. A task left out is never a no."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from crisisbench.core.reasoning import sections
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.tasks.parsing.loose_json import Fields, Value
from crisisbench.tasks.parsing.spellings import LONGEST_ANSWER, UNREADABLE, Reading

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
    """Full-width braces, colons, commas and digits, as JSON spells them."""
    # Piece by piece, since normalising a hostile run of combining marks takes quadratic time.
    pieces = (text[at : at + LONGEST_ANSWER] for at in range(0, len(text), LONGEST_ANSWER))
    return "".join(unicodedata.normalize("NFKC", piece) for piece in pieces).translate(
        _CORNER_QUOTES
    )


def yes_no_reading(taxonomy: Taxonomy, values: Iterable[Value], prose: str) -> Reading:
    """Every task needs an answer, and all the answers to one task must agree."""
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
    """A yes or a no, perhaps with a remark that neither doubts nor reverses it."""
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
