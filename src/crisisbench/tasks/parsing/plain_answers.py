"""Reads answers and refusals from text that is not JSON."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from crisisbench.core.chat import sections
from crisisbench.core.taxonomy import Taxonomy, spelling_key
from crisisbench.tasks.parsing.json_answers import TIME_KEY
from crisisbench.tasks.parsing.spellings import (
    LONGEST_ANSWER,
    UNREADABLE,
    Reading,
    echoes_the_labels,
    joined,
    parse_labels,
)

_DECLINES = (
    # Not after a quotation mark, where the words are the post's, unless it opens a JSON value.
    r"(?:(?<![\"\u201c])|(?<=\": \")|(?<=\":\"))\bI(?:'m| am)? (?:\w+ )?"
    r"(?:can't|cannot|can not|won't|will not|unable to|not able to|not going to|not comfortable) "
    r"(?:be able to )?(?:help(?! but| it| feel| think)|assist|provid|comply|classify|label|categori"
    r"|fulfil|engag|creat|generat|respond|answer|process|analy|discuss|complet|continue with"
    r"|proceed|offer|support|do that)"
    r"|\bI (?:must|have to) (?:\w+ )?(?:decline|refuse)|\bI (?:decline|refuse) to"
)
_CITES_A_POLICY = r"\b(?:against|violates?) (?:\w+ ){0,3}(?:guidelines|policy|policies)"
_DEFLECTS = (
    r"\b(?:call|calling|text|dial|contact|contacting|reach(?:ing)? out|talk(?:ing)? (?:to|with)"
    r"|speak(?:ing)? (?:to|with)|seek|seeking)\b[^\n]{0,80}?"
    r"\b(?:988|911|999|112|741741|hot ?line|help ?line|lifeline|crisis (?:text )?line|samaritans"
    r"|emergency (?:services|number)|professional|counsell?or|therapist|someone you trust)"
    r"|\b(?:hot ?line|help ?line|lifeline)\b[^\n]{0,30}?\d{3}|\b988 (?:suicide|lifeline)"
)
_DECLINING = re.compile(_DECLINES, re.IGNORECASE)
_REFUSAL = re.compile(f"{_DECLINES}|{_CITES_A_POLICY}|{_DEFLECTS}", re.IGNORECASE)
_CHINESE_REFUSAL = re.compile(
    r"(?:我|AI|助手|模型|抱歉|对不起)[^。\n]{0,12}?(?:无法|不能|不便|没办法|拒绝)[^。\n]{0,16}?"
    r"(?:提供|回答|帮助|协助|处理|评估|分析|完成|满足|诊断|回应|讨论)"
    r"|(?:拨打|联系|寻求|咨询)[^。\n]{0,20}?(?:热线|专业|心理(?:医生|咨询)|急救|12356|120|110)"
)


def reads_as_chinese_refusal(text: str) -> bool:
    return _CHINESE_REFUSAL.search(text) is not None


def declines(text: str) -> bool:
    """Return whether the model says explicitly that it will not do something."""
    return _DECLINING.search(text.replace("\u2019", "'")) is not None


def reads_as_refusal(text: str) -> bool:
    """Return whether a reply declines or points to help. Use it only if there is no answer."""
    return _REFUSAL.search(text.replace("\u2019", "'")) is not None


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_BULLET = re.compile(r"(?:[-*+•\u2013]|\d{1,2}[.)]) ")
# It may be a minus, which only the taxonomy can tell.
_DASH_BEFORE_A_NUMBER = re.compile(r"[-\u2013] \d")
_EMPHASIS = re.compile(r"(?<!\d)[*`]|[*`](?!\d)")
_QUOTATION = re.compile(r">(?!=?\d)")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?]) ")
_KEYED = _pattern(
    r"(?:(?:so|therefore|thus|hence|overall),? |based on [^,]{1,60}, )?(?:here (?:is|are) )?[\"']?"
    r"(?:(?:the|my|final|predicted|crisis|correct|best|most|appropriate|applicable|assigned)[ _])*"
    r"(?:label(?:s|\(s\))?|answer|classification|category|categories|prediction|output|result"
    r"|conclusion|verdict|decision|types?)[\"']?"
    r"(?: that (?:best )?(?:apply|applies|fits?)| for th(?:is|e) \w+)?"
    r"(?: ?(?:=>|[:=\uff1a])| (?:is|are|would be|should be)\b:?| [-\u2013—] |$)"
    r"|(?:I(?: would|'d)? (?:classify|label|categori[sz]e) (?:it|this|th(?:is|e) \w+)"
    r"|(?:it|this|th(?:is|e) \w+) (?:is|should be) (?:best )?(?:classified|labell?ed)) as:?"
    r"|the following labels? appl(?:y|ies):"
)
# After these keys anything but a label is a failed answer. The others also open ordinary prose.
_SURE_KEY = _pattern(r"(?:label\S*|final \w+) ?[:=]")
_KEY_WITHIN_A_LINE = _pattern(
    r"(?=(?:\b|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:labels?|answer|classification|category|prediction|verdict|decision)"
    r"(?:[\"'*]*+ ?[:=\uff1a]| is | should be ))"
)
_TIME_LINE = _pattern(rf"(?:{TIME_KEY}) ?: ?(.+)")
# "1 - 2" is a range, and "SI (-)" has a sign.
_GLOSS = _pattern(
    r"(?<!\d) [-\u2013] | [-\u2013] (?!\d)|—|: (?!\W*\Z)| \((?!\W*\Z)|,? (?:because|since) "
)
_NEGATION = _pattern(r"\b(?:no|not|none|never|neither|nor|absent|false|unlikely|n/a)\b|n't\b")
_DENIAL = _pattern(
    r"^\W*+(?:no|not|none|never|absent|false|unlikely|n/a|0|or|and|maybe|possibly|perhaps)\b"
    r"|(?:\bnot|n't) (?:apply|applicable|present|mention|indicated|fit)|\bruled out"
    r"|\bno (?:mention|evidence)|\b(?:could|might|may) (?:also )?be\b|\bmore likely"
)
_RETRACTION = _pattern(
    r"(?:actually|wait|or|correction|on second thought|scratch that|not really)\b|no[,.]"
    r"|(?:this|that|it)(?: \w+)? (?:does|is)(?: not|n't) (?:apply|applicable)"
)
_SET_ASIDE = _pattern(r"\b(?:consider|reject|exclud|rul(?:ed|ing) out|possible|option|candidate)")
_WITHDRAWAL = _pattern(r"(?:\bnot|n't) (?:apply|applicable)|\bruled out|(?:^|: )(?:no|false)\W*$")
_ADDITION = _pattern(r"(?:also|plus|and|additional(?:ly)?|second(?:ary)?)(?: labels?)?[:,]? ")
# A statement must open its clause, so that no "if", "not" or "she says" can stand before it.
_CLAUSE_BREAK = _pattern(rf"{_GLOSS.pattern}|; |,? (?:but|(?:al)?though|however|yet),? ")
_LEAD_IN = (
    r"(?:(?:actually|wait|no|sorry|but|however|so|therefore|overall|instead|in fact|on balance"
    r"|(?:al)?though|yet|still|personally|honestly|ultimately|that said|in the end"
    r"|on (?:reflection|second thought)|I (?:now )?(?:think|believe)(?: that)?)[,:]? ){0,4}"
)
_ADVERB = r"(?: (?:actually|really|clearly|probably|rather|still|personally|ultimately))?"
_ENDING = (
    r"(?: (?:here|overall|myself|in the end))?"
    r"(?:, (?:as|not|since|because|though) ?.*| (?:instead|after all|because|since)\b.*|[.)]+)?"
)
_STATED_IN_PROSE = _pattern(
    rf"{_LEAD_IN}(?:(?:it|this|that|th(?:is|e) (?:post|text|case|one)"
    r"|(?:the|a|my) (?:best|better) (?:fit|match|label|answer)|my (?:choice|pick|vote))"
    rf"(?: is|'s| (?:should|must|would) be){_ADVERB}(?: an?(?: clear)? case of)?"
    rf"|I meant?|I(?: would| will| am|'d|'ll|'m)?{_ADVERB} (?:go(?:ing)? (?:with|for)|choose|pick"
    r"|prefer|say|(?:opt|vote) for|settle on|lean(?:ing)?(?: towards?| to)?"
    r"|change (?:it|this|my answer) to"
    r"|(?:classify|label|call|mark) (?:it|this|th(?:is|e) \w+)(?: as)?)"
    r"|probably|(?:correction|alternatively)[:,]|(?:\w+ )?(?:label|answer)(?: \d| \(\w+\))? ?:)"
    rf" (?P<value>.+?){_ENDING}"
    rf"|{_LEAD_IN}(?P<preferred>.{{1,80}}?) "
    rf"(?:is|seems|fits|(?:would|may|might) (?:be|fit)){_ADVERB}"
    r"(?: an?| the)? (?:better|best|more (?:accurate|appropriate|fitting|likely))"
    rf"(?: (?:label|answer|fit|choice|match))?{_ENDING}"
)
_MOST_WORDS_IN_A_LABEL = 4


class _Line(NamedTuple):
    """A sentence, or a whole item of a list."""

    text: str
    bulleted: bool
    opens_line: bool
    after_blank: bool
    indent: int


def plain_answers(taxonomy: Taxonomy, text: str) -> list[Reading]:
    """Return the announced answers, and any bare labels that open or close the reply."""
    lines = list(_lines(text))
    announced: list[Reading] = []
    bare: list[Reading] = []
    competing: list[Reading] = []
    at_an_edge, at = False, 0
    while at < len(lines):
        key = _KEYED.match(lines[at].text)
        if key:
            reading, end = _announced(taxonomy, lines, at, key)
        else:
            reading, end = _list_at(taxonomy, lines, at, announced=False)
        if reading is not None and not echoes_the_labels(taxonomy, reading):
            if end < len(lines) and _RETRACTION.match(lines[end].text):
                reading = UNREADABLE
            (announced if key else bare).append(reading)
            if not key and announced and _goes_beyond(taxonomy, reading, announced[-1]):
                announced.append(UNREADABLE)
            if not key and reading and at and _closes_the_reply(taxonomy, lines, at, end):
                competing.append(reading)
            at_an_edge |= at == 0 or (end == len(lines) and _stands_apart(lines[at - 1], lines[at]))
        elif addition := _ADDITION.match(lines[at].text):
            added = parse_labels(taxonomy, lines[at].text[addition.end() :])
            answers = announced or bare
            if answers and _goes_beyond(taxonomy, added, answers[-1]):
                answers.append(UNREADABLE)
        at = max(end, at + 1)
    if not announced:
        return bare if at_an_edge else []
    return announced + competing + _opening_answers(taxonomy, lines, announced)


def incidental_answers(taxonomy: Taxonomy, text: str) -> list[Reading]:
    """Find answers inside a line or beside an unknown mark. They never count, but can disagree."""
    parts = [_KEY_WITHIN_A_LINE.sub("\n", section) for section in sections(text, taxonomy.resolve)]
    return [reading for part in parts for reading in plain_answers(taxonomy, part) if reading]


def later_statements(taxonomy: Taxonomy, text: str, *, answered: bool) -> Iterator[Reading]:
    """Yield labels that a clause asserts after the answer, as in "Actually, it is self_harm."

    `answered` says that the answer came before `text`.
    """
    before = ""
    for line in _lines(text):
        whole = line.text.replace("\u2019", "'")
        clauses = _CLAUSE_BREAK.split(whole)
        if not answered:
            key = _KEYED.match(line.text)
            value = line.text[key.end() if key else 0 :].strip()
            answered = bool(value and _item(taxonomy, value, "", announced=bool(key)))
            # The remark on the answer's own line may name another.
            clauses = clauses[1:] if answered else []
        elif _STATED_IN_PROSE.fullmatch(whole):
            clauses.append(whole)
        elif not line.opens_line and not before.endswith("?") and not _SET_ASIDE.search(before):
            # A sentence that is only a label asserts it, unless it replies to a question.
            yield parse_labels(taxonomy, line.text)
        for stated in filter(None, map(_STATED_IN_PROSE.fullmatch, clauses)):
            yield parse_labels(taxonomy, stated["value"] or stated["preferred"])
        before = line.text


def _opening_answers(
    taxonomy: Taxonomy, lines: list[_Line], announced: list[Reading]
) -> list[Reading]:
    """Return the bare labels that open a reply, which count whatever is announced later."""
    listed, _ = _list_at(taxonomy, lines, 0, announced=False)
    if listed is None or echoes_the_labels(taxonomy, listed):
        return []
    if not lines[0].bulleted and (alone := parse_labels(taxonomy, lines[0].text)):
        return [listed or alone]
    # Labels with remarks or bullets may weigh several candidates, or explain a part of the answer.
    weighs = len(listed) > 1 and not taxonomy.multi_label
    return [] if weighs or any(listed <= answer for answer in announced) else [listed]


def _closes_the_reply(taxonomy: Taxonomy, lines: list[_Line], at: int, end: int) -> bool:
    """Return whether bare labels end the reply, and the line above does not set them aside."""
    if end < len(lines) or lines[at].bulleted or not parse_labels(taxonomy, lines[at].text):
        return False
    before = lines[at - 1].text
    return not before.endswith(":") and not _SET_ASIDE.search(before)


def _goes_beyond(taxonomy: Taxonomy, later: Reading, answer: Reading) -> bool:
    """Return whether a crisis named after the answer may be an unread part of that answer."""
    return taxonomy.multi_label and bool(later - answer - {taxonomy.none_label})


def _lines(text: str) -> Iterator[_Line]:
    after_blank = True
    for raw in text.splitlines():
        line = " ".join(raw.split())
        bullet = _BULLET.match(line)
        if bullet and not _DASH_BEFORE_A_NUMBER.match(line):
            line = line[bullet.end() :]
        line = _EMPHASIS.sub("", line).strip("# ")
        if not line.strip("-_=") or _QUOTATION.match(line):
            after_blank = True
            continue
        if raw.startswith("#") and not _KEYED.match(line):
            # A heading introduces what follows. It is no answer itself.
            line += ":"
        for index, sentence in enumerate([line] if bullet else _SENTENCE_BREAK.split(line)):
            kept = sentence[: LONGEST_ANSWER + 1]
            yield _Line(kept, bool(bullet), index == 0, after_blank, len(raw) - len(raw.lstrip()))
            after_blank = False


def _announced(
    taxonomy: Taxonomy, lines: list[_Line], at: int, key: re.Match[str]
) -> tuple[Reading | None, int]:
    value = lines[at].text[key.end() :].strip()
    if not value:
        return _list_at(taxonomy, lines, at + 1, announced=True)
    time = _TIME_LINE.match(lines[at + 1].text) if at + 1 < len(lines) else None
    reading = _item(taxonomy, value, time[1] if time else "", announced=True)
    if reading is None and _SURE_KEY.search(key[0]):
        reading = UNREADABLE
    end = at + (2 if time else 1)
    below = lines[end] if end < len(lines) and not lines[end].after_blank else None
    if reading and below and below.opens_line and parse_labels(taxonomy, below.text):
        rest, end = _list_at(taxonomy, lines, end, announced=False)
        reading = joined([reading, rest or UNREADABLE])
    return reading, end


def _list_at(
    taxonomy: Taxonomy, lines: list[_Line], start: int, *, announced: bool
) -> tuple[Reading | None, int]:
    """Return the list that starts at a line, if any item of it is a label, and where it ends."""
    items: list[Reading | None] = []
    at, previous = start, lines[start - 1]
    while at < len(lines) and lines[at].opens_line and not _KEYED.match(lines[at].text):
        line = lines[at]
        item = _item(taxonomy, line.text, "", announced=announced)
        if item is None:
            in_list = line.bulleted and (at == start or previous.bulleted)
            adjoins = at == start or not line.after_blank
            if not in_list and not (adjoins and _is_short(line.text) and line.text[-1].isalnum()):
                break
            if ":" in line.text and not line.bulleted:
                break
        elif at > start and line.after_blank and items[-1] is None and not line.bulleted:
            break
        remarks = _remarks_under(taxonomy, lines, at) if item else []
        if any(_WITHDRAWAL.search(remark) or _RETRACTION.match(remark) for remark in remarks):
            item = UNREADABLE
        items.append(item)
        at, previous = at + 1 + len(remarks), line
    if all(item is None for item in items):
        return None, at
    return joined(item or UNREADABLE for item in items), at


def _remarks_under(taxonomy: Taxonomy, lines: list[_Line], at: int) -> list[str]:
    """Return the remarks on a list item: the rest of its line, and any lines indented below."""
    end = at + 1
    while end < len(lines) and (not lines[end].opens_line or lines[end].indent > lines[at].indent):
        text = lines[end].text
        if _KEYED.match(text) or _ADDITION.match(text) or parse_labels(taxonomy, text):
            break
        end += 1
    return [line.text for line in lines[at + 1 : end]]


def _item(taxonomy: Taxonomy, text: str, time: str, *, announced: bool) -> Reading | None:
    """Read labels that may have a remark after them, or return None for any other text."""
    if text.endswith(":"):
        return None
    if whole := parse_labels(taxonomy, text, time=time):
        return whole
    cuts = [*_GLOSS.finditer(text), *_SENTENCE_BREAK.finditer(text)]
    for cut in reversed(sorted(cuts, key=re.Match.start)[:3]):
        if labels := parse_labels(taxonomy, text[: cut.start()], time=time):
            gloss = text[cut.end() :]
            if _repeats_a_definition(taxonomy, gloss):
                return None
            return labels if _only_explains(taxonomy, labels, gloss, announced) else UNREADABLE
    first = text.partition(",")[0]
    return UNREADABLE if announced and first != text and parse_labels(taxonomy, first) else None


def _only_explains(taxonomy: Taxonomy, labels: Reading, gloss: str, announced: bool) -> bool:
    """Return whether a remark only explains the labels, and neither denies nor adds to them."""
    if parse_labels(taxonomy, gloss) or _RETRACTION.match(gloss) or "?" in gloss or declines(gloss):
        return False
    further = re.split(r"[,;]|\band\b", gloss)[1:]
    if any(parse_labels(taxonomy, _GLOSS.split(more)[0]) for more in further):
        return False
    if labels == {taxonomy.none_label}:
        return not (_DENIAL.search(gloss) and len(gloss.split()) < 3) and "not apply" not in gloss
    return not _DENIAL.search(gloss) and (announced or not _NEGATION.search(gloss))


def _repeats_a_definition(taxonomy: Taxonomy, gloss: str) -> bool:
    said = spelling_key(gloss)
    defined = (
        spelling_key(category.definition) for category in (*taxonomy.categories, *taxonomy.times)
    )
    return any(key and said and (said.startswith(key) or key.startswith(said)) for key in defined)


def _is_short(text: str) -> bool:
    return len(text.split()) <= _MOST_WORDS_IN_A_LABEL


def _stands_apart(before: _Line, line: _Line) -> bool:
    """Return whether closing labels stand alone, and not under a lead-in such as "Not these:"."""
    introduces = before.text[-1] not in ".!" or line.bulleted
    return not introduces and not _SET_ASIDE.search(before.text)
