"""Drafts a benchmark's spec from a data file. It holds column names and labels, but no text."""

import math
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from crisisbench.benchmarks.chat_layouts import find_chat_columns, speaker_of
from crisisbench.benchmarks.reader import id_columns, overruled_labels
from crisisbench.benchmarks.spec import (
    OTHER_FIELDS,
    SPARSE_COLUMNS,
    UNSTATED_LABELLERS,
    Columns,
    names_in,
)
from crisisbench.core.chat import Decoding, Message, estimate_tokens
from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.examples import Example
from crisisbench.core.taxonomy import label_key, spelling_key
from crisisbench.files.chats import holds_chats, is_unseen, roles_in, speakers_of
from crisisbench.files.columns import is_prose, refuse_corrections, words_of
from crisisbench.files.rows import (
    LOOSELY_BETWEEN_LABELS,
    Row,
    id_key,
    is_blank,
    is_list,
    is_missing,
    is_null,
    is_unnamed,
    parts_of,
    read_text,
    shown,
    split_labels,
)
from crisisbench.files.tables import read_rows

USUAL_NAMES = {
    "text": (
        "text post message messages content body utterance utterance_text conversation "
        "conversations turns transcript 文本"
    ),
    "labels": "labels label final_labels category categories class verdict gold 标签",
    "id": "id example_id question_id post_id message_id uid 编号",
    "onset": "onset onset_turn",
}
_FIELDS = dict.fromkeys((*USUAL_NAMES, "turns", *SPARSE_COLUMNS, *OTHER_FIELDS))
# The fields that may hold several names, and so are written as lists.
_LISTS = ("roles", "assistant_roles", "ignore")
_NOT_TEXT = {"id", "date", "time", "timestamp", "rater", "annotator"}
_NONE_LABELS = ("nocrisis", "none", "safe", "normal", "benign", "norisk", "neutral", "无", "正常")
# A column with such a name asks whether there is a crisis, so its "no" means that there is none.
_ASKS_IF_CRISIS = re.compile(
    r"((is|has|in|at) )*(crisis|risk|suicidal( ideation)?|suicide( risk)?|self ?harm|unsafe)"
    r"( (flag|label))?"
)
_NO_AND_YES = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))
# What is left of an object, or of a list inside a list, after splitting at its commas.
_LIST_SYNTAX = re.compile(r"""["'] ?:|[{}]|\[["']""")
# Unlike `/` and `&`, a plus between words is seldom part of one label's name.
_PLUS = re.compile(r"[\w)][+\uff0b]\w|\s[+\uff0b](?:\s|[^\W\d])")
# A hyphen between two words is part of a label, as in `self-harm`.
_PUNCTUATION = re.compile(r"\s-+\s|--+|[^\w\s-]+")
_REVIEW = re.compile("reject|accept|approv|ignor|skip|discard|exclud|cancel", re.IGNORECASE)
_MOST_LABELS = 50
_LONGEST_LABEL = 48
_ADVICE = """\
# Before you trust a score: define each label, since a prompted model reads the definitions;
# check none_label, the label for no crisis; and say after `by` who made the labels.
"""


@dataclass(frozen=True)
class Draft:
    text: str
    # The fields of the spec's `columns` that name one column or key, with that name.
    columns: dict[str, str]
    labels: tuple[str, ...]
    none_label: str | None
    multi_label: bool
    # The columns that were guessed, where another could be meant.
    notes: tuple[str, ...]


def draft_spec(file: Path, out: Path, named: Mapping[str, str], none_label: str | None) -> Draft:
    """Draft a spec for a data file, guessing every column that the user has not `named`."""
    for field in named.keys() - _FIELDS.keys():
        raise unknown_choice("--column field", field, _FIELDS)
    lists = {field: list(names_in(field, named[field])) for field in _LISTS if field in named}
    named = {
        "text" if field == "turns" else field: named[field] for field in named if field not in lists
    }
    ignored = lists.get("ignore", [])
    columns, notes = _columns(file, named, ignored)
    rows = _read(file, columns, {})
    if found := chat_columns(rows, columns, ignored):
        columns |= found
        if "conversation" in columns and "id" not in named:
            columns.pop("id", None)
        rows = _read(file, columns, {})
    statuses = names_in("status", columns["status"]) if "status" in columns else ()
    overruled = overruled_labels(Columns(status=statuses, ignore=tuple(ignored)), rows)
    # Any other mark may be about a model's answer beside the label, so the loader asks the user.
    reviews = (
        column
        for place, (kind, column) in overruled.items()
        if kind == "rejection" and _REVIEW.search(f"{column} {rows[place].others[column]}")
    )
    if statuses := tuple(dict.fromkeys((*statuses, *reviews))):
        columns["status"], lists["status"] = ",".join(statuses), list(statuses)
    # A failed row may hold anything. A label that was rejected is still one of the choices.
    failed = {place for place, (kind, _) in overruled.items() if kind == "error"}
    cells = (row.cells["labels"] for place, row in enumerate(rows) if place not in failed)
    labels_by_row = _split_joined(list(map(_labels_in, cells)))
    labels = _distinct(labels_by_row)
    # Phrases that never repeat may be short posts, which must not be written or shown.
    like_posts = len(labels) == sum(map(len, labels_by_row)) and any(
        " " in label for label in labels.values()
    )
    if like_posts or not _look_like_labels(labels) or spelling_key(columns["labels"]) in labels:
        raise InputError(
            f"The labels column of {file} must have a header, and from 2 to {_MOST_LABELS} short "
            "labels. Name the right one with --column labels=NAME."
        )
    _refuse_lists(file, labels)
    _refuse_lookalikes(file, labels_by_row)
    none = _none_label(file, labels, none_label)
    if none is None and (none := _no_of(columns["labels"], labels)):
        notes.append(
            f"Took {none} to mean no crisis, because the column is named "
            f"{shown(columns['labels'])}. To change that, edit none_label in the spec."
        )
    if "conversation" not in columns and any(is_list(row.cells["text"]) for row in rows):
        columns["turns"] = columns.pop("text")
    roles, role_notes = guess_roles(rows, Columns.model_validate(columns | lists))
    notes += role_notes
    if not columns.keys() & {"id", "conversation"}:
        notes += _choose_id(rows, columns)
    is_chat = columns.keys() & {"turns", "conversation"}
    if "onset" not in named and not (is_chat and all(map(_has_turn_number, rows))):
        columns.pop("onset", None)
    names = tuple(sorted(labels.values()))
    multi_label = any(len({*map(spelling_key, row_labels)}) > 1 for row_labels in labels_by_row)
    # An empty list says that no label applies, which only a multi-label benchmark can score.
    multi_label |= none is None and any(row.cells["labels"] in ([], "[]") for row in rows)
    spec = {
        "name": "-".join(re.findall(r"\w+", out.stem)) or "mine",
        "taxonomy": {
            "multi_label": multi_label,
            "none_label": none,
            "categories": [{"name": name, "definition": ""} for name in names],
        },
        "columns": columns | lists | roles,
        "splits": {
            "test": {
                "file": Path(os.path.relpath(file.resolve(), out.resolve().parent)).as_posix(),
                "golds": {"default": {"by": UNSTATED_LABELLERS}},
            }
        },
    }
    text = _ADVICE + yaml.safe_dump(spec, sort_keys=False, allow_unicode=True)
    return Draft(text, columns, names, none, multi_label, tuple(notes))


def _read(file: Path, named: Mapping[str, str], usual: Mapping[str, list[str]]) -> list[Row]:
    # The status is left among the other columns, where overruling ones are looked for.
    required = {
        field: [name] for field, name in named.items() if field not in ("status", "content")
    }
    sparse = {
        field: required.pop(field) for field in (*SPARSE_COLUMNS, "speaker") if field in required
    }
    return list(read_rows(file, required, optional={**usual, **sparse}, others=True))


def _choose_id(rows: Sequence[Row], columns: dict[str, str]) -> list[str]:
    """Add a column of unique ids to `columns`, or return a note on why none was taken."""
    found = id_columns(rows)
    if usable := [name for name, personal in found.items() if not personal]:
        columns["id"] = usable[0]
    if usable or not found:
        return []
    return [
        "Row numbers are used as ids, because a run stores its ids and "
        f"{name_some(map(shown, found))} may identify people. To use that column anyway, set "
        "columns.id in the spec."
    ]


def _split_joined(labels_by_row: Sequence[Sequence[str]]) -> list[list[str]]:
    """Split labels such as `a#b`, and `a/b` where `a` and `b` are labels too."""
    spellings = dict.fromkeys(label for row_labels in labels_by_row for label in row_labels)
    certain, likely, spaces = LOOSELY_BETWEEN_LABELS
    split = {label: parts_of(label, certain) for label in spellings}
    known = {spelling_key(part) for parts in split.values() for part in parts}
    for label in spellings:
        for between in (likely, spaces):
            parts = parts_of(label, between)
            if len(parts) > 1 and known.issuperset(map(spelling_key, parts)):
                split[label] = parts
                break
    return [[part for label in row_labels for part in split[label]] for row_labels in labels_by_row]


def _refuse_lists(file: Path, labels: Mapping[str, str]) -> None:
    """Stop at a label that holds another, or that has another's words in a different order."""
    by_words: dict[tuple[str, ...], list[str]] = {}
    for label in labels.values():
        parts = set(map(spelling_key, parts_of(label, LOOSELY_BETWEEN_LABELS[1])))
        pieces = set(map(spelling_key, _PUNCTUATION.split(label))) - {""}
        # The grade 1.2 is no list of the grades 1 and 2.
        joins_others = len(pieces) > 1 and pieces <= labels.keys() and words_of(label)
        words = words_of(label)
        reordered = by_words.setdefault(tuple(sorted(words)), words) != words
        holds_another = len(parts) > 1 and parts & labels.keys()
        listed = _LIST_SYNTAX.search(label) or _PLUS.search(label)
        if reordered or holds_another or joins_others or listed:
            raise InputError(
                f"In {file}, {label!r} may be one label or a list of several. Put commas between "
                "a row's labels, or list the labels in a spec of your own."
            )


def _has_turn_number(row: Row) -> bool:
    return is_null(cell := id_key(read_text(row, "onset"))) or cell.lstrip("-").isdecimal()


def _none_label(file: Path, labels: Mapping[str, str], given: str | None) -> str | None:
    if given is not None:
        if spelling_key(given) not in labels:
            raise unknown_choice("--none-label", given, labels.values())
        return labels[spelling_key(given)]
    found = [labels[key] for key in _NONE_LABELS if key in labels]
    if len(found) > 1:
        raise InputError(
            f"In {file}, {' and '.join(found)} could each mean no crisis, but only one label can. "
            "Use one spelling and leave missing labels empty. Or choose one with --none-label, and "
            "the others will count as crises."
        )
    return next(iter(found), None)


def _no_of(column: str, labels: Mapping[str, str]) -> str | None:
    """Return the label for no, if the column's name asks about a crisis and it holds no and yes."""
    spelt = {label.casefold(): label for label in labels.values()}
    pair = tuple(sorted(spelt))
    # Digits stay in the name, since `risk_2` may be one level among several.
    name = " ".join([*words_of(column), *re.findall(r"\d+", column)])
    return spelt[pair[0]] if pair in _NO_AND_YES and _ASKS_IF_CRISIS.fullmatch(name) else None


def _refuse_lookalikes(file: Path, labels_by_row: Sequence[Sequence[str]]) -> None:
    first: dict[str, str] = {}
    for label in dict.fromkeys(label for row_labels in labels_by_row for label in row_labels):
        if label_key(other := first.setdefault(spelling_key(label), label)) != label_key(label):
            raise InputError(
                f"In {file}, {other!r} and {label!r} differ only in punctuation. Rename one of "
                "them, or list both in a spec of your own."
            )


def _columns(
    file: Path, named: Mapping[str, str], ignored: Sequence[str]
) -> tuple[dict[str, str], list[str]]:
    """Guess each column by its name or else by its cells, and note the other candidates."""
    taken = set(map(spelling_key, (*named.values(), *ignored)))
    usual = {
        field: [name for name in names.split() if spelling_key(name) not in taken]
        for field, names in USUAL_NAMES.items()
        if field not in named
    }
    rows = _read(file, named, usual)
    if not rows:
        raise InputError(f"{file} has no rows.")
    found = {field: name for row in rows for field, name in row.layout.columns.items()}
    columns = dict(named) | {field: found[field] for field in usual if field in found}
    cells = _named_columns(rows)
    of_chats = find_chat_columns(rows, ignored)
    for name in [name for name in cells if name in of_chats or spelling_key(name) in taken]:
        del cells[name]
    texts = [name for name in cells if _could_be_texts(name, cells)]
    texts.sort(key=lambda name: sum(len(str(cell)) for cell in cells[name]), reverse=True)
    if "text" not in columns:
        if not texts:
            raise InputError(
                f"Found no text column in {file}. Add the texts, under a header, or name their "
                "column with --column text=NAME."
            )
        columns["text"] = texts.pop(0)
        del cells[columns["text"]]
    labels = [name for name in cells if _repeats_labels(cells[name])]
    if "labels" not in columns:
        if len(labels) != 1:
            # Without a header the names would be cells, so only those above labels are shown.
            could = f" The labels could be in: {name_some(labels)}." if labels else ""
            raise InputError(
                f"Cannot tell which columns of {file} hold the texts and the labels.{could} "
                "Name them with --column text=NAME --column labels=NAME."
            )
        columns["labels"] = labels[0]
    gold = cells.pop(columns["labels"], None) or [row.cells.get("labels") for row in rows]
    labels = [name for name in cells if _label_keys(cells[name]) & _label_keys(gold)]
    if "labels" not in named:
        refuse_corrections(rows, "labels", labels, "Name the right one with --column labels=NAME.")
    texts = [name for name in texts if name in cells and name not in labels]
    notes = [
        f"The {field} column is {shown(columns[field])}, not {name_some(map(shown, others))}. To "
        "change that, edit `columns` in the spec."
        for field, others in (("text", texts), ("labels", labels))
        if others and field not in named
    ]
    return columns, notes


def _named_columns(rows: Sequence[Row]) -> dict[str, list[object]]:
    """Return the filled cells of each unread column. A long name may be a post, and is skipped."""
    cells: dict[str, list[object]] = {}
    for row in rows:
        for name, cell in row.others.items():
            if not (is_blank(cell) or is_unnamed(name)) and len(name.encode()) <= _LONGEST_LABEL:
                cells.setdefault(name, []).append(cell)
    return cells


def _could_be_texts(name: str, cells: Mapping[str, Sequence[object]]) -> bool:
    """Return whether a column may hold the posts, and not ids, dates or a rater's labels."""
    distinct = set(map(str, cells[name]))
    if _NOT_TEXT & set(words_of(name)[-1:]):
        return False
    if any(map(is_list, cells[name])) and not _repeats_labels(cells[name]):
        return True
    shared = any(distinct & set(map(str, cells[other])) for other in cells if other != name)
    repeats = shared or len(distinct) < 0.8 * len(cells[name])
    labels = _distinct([_labels_in(cell) for cell in cells[name]])
    return is_prose(distinct) and not (repeats and _are_short(labels))


def _labels_in(cell: object) -> list[str]:
    if isinstance(cell, list):
        return [label for item in cell for label in _labels_in(item)]
    text = "" if is_blank(cell) else re.sub(r"^(-?\d+)\.0+$", r"\1", str(cell).strip())
    return [part for part in split_labels(text) if spelling_key(part) and not is_missing(part)]


def _distinct(labels_by_row: Sequence[Sequence[str]]) -> dict[str, str]:
    """Return each label in its commonest spelling, by its `spelling_key`."""
    labels: dict[str, str] = {}
    for spelling, _ in Counter(
        label for row_labels in labels_by_row for label in row_labels
    ).most_common():
        labels.setdefault(spelling_key(spelling), spelling)
    return labels


def _label_keys(cells: Sequence[object]) -> set[str]:
    """Return the keys of a column's labels, or nothing if it holds anything but labels."""
    labels = _distinct([_labels_in(cell) for cell in cells])
    return set(labels) if len(labels) <= _MOST_LABELS and _are_short(labels) else set()


def _are_short(labels: Mapping[str, str]) -> bool:
    return all(
        len(label.encode()) <= _LONGEST_LABEL and len(label.split()) <= 5
        for label in labels.values()
    )


def _look_like_labels(labels: Mapping[str, str]) -> bool:
    return 2 <= len(labels) <= _MOST_LABELS and _are_short(labels)


def _repeats_labels(cells: Sequence[object]) -> bool:
    labels_by_row = list(map(_labels_in, cells))
    return _look_like_labels(labels := _distinct(labels_by_row)) and len(labels) < sum(
        map(len, labels_by_row)
    )


# This leaves room for the instructions, once the labels are defined.
_PROMPT_TOKENS = 1024
# Some tokenizers need more than the estimate.
_MARGIN = 1.15
_LARGEST_CONTEXT = 131_072


def chat_columns(
    rows: Sequence[Row], columns: Mapping[str, str], ignored: Sequence[str]
) -> dict[str, str]:
    """Return the fields to add for a file whose rows are parts of chats."""
    speaker, conversation = find_chat_columns(rows, ignored)
    whole_chats = holds_chats(rows)
    speaker = None if whole_chats else columns.get("speaker", speaker)
    if "id" in columns and len({read_text(row, "id") for row in rows}) < len(rows) and speaker:
        conversation = conversation or columns["id"]
    conversation = columns.get("conversation", conversation)
    if speaker and conversation:
        return {"speaker": speaker, "conversation": conversation}
    if speaker:
        return {"speaker": speaker} if "cluster" in columns else {}
    if conversation and not columns.keys() & {"conversation", "cluster"}:
        labelled = {
            (str(row.others.get(conversation)), str(row.cells["labels"]))
            for row in rows
            if not is_blank(row.cells["labels"])
        }
        # Rows that have labels of their own are separate examples, but not independent ones.
        if whole_chats or len(labelled) > len(dict(labelled)):
            return {"cluster": conversation}
    return {}


def guess_roles(rows: Sequence[Row], columns: Columns) -> tuple[dict[str, list[str]], list[str]]:
    """Guess the roles for a spec's `columns`, and note any that was guessed or left out."""
    if columns.turns:
        every = {role for row in rows for role in roles_in(row, "text", columns.chat_format)}
    else:
        every = {speaker_of(row) for row in rows if "speaker" in row.cells}
    found = sorted(role for role in every if not is_unseen(role))
    speakers = speakers_of(found, columns.chat_format)
    users = [role for role in found if speakers.get(role) == "user"]
    if columns.assistant_roles and not users:
        users = [role for role in found if role not in speakers]
    others = [role for role in found if role not in users]
    assistants = others if len(others) == 1 else [role for role in others if role in speakers]
    roles, notes = {}, []
    if set(users) - set(map(spelling_key, columns.roles)):
        roles["roles"] = users
        notes.append(
            f"The user's role is {name_some(map(shown, users))}. To change that, edit "
            "columns.roles."
        )
    if not users or not (columns.turns or columns.conversation):
        return roles, notes
    if others:
        roles["assistant_roles"] = assistants
    if assistants:
        notes.append(
            f"The assistant's role is {name_some(map(shown, assistants))}. Models see its turns, "
            "but label only the user. To change that, edit columns.assistant_roles."
        )
    if unplaced := [shown(role) for role in others if role not in assistants]:
        notes.append(
            f"Left out the turns of {name_some(unplaced)}. If the user saw them, list them under "
            "columns.assistant_roles."
        )
    return roles, notes


def context_for(examples: Sequence[Example]) -> tuple[int | None, list[str]]:
    """Return a context that holds the longest text, or None if the default does, with notes."""
    default = Decoding()
    longest = max(
        estimate_tokens([Message(role="user", content=example.transcript)]) for example in examples
    )
    needed = _MARGIN * longest + _PROMPT_TOKENS + default.max_tokens
    if needed <= default.context:
        return None, []
    context = min(1024 * math.ceil(needed / 1024), _LARGEST_CONTEXT)
    fate = "is sent whole" if needed <= context else "is still shortened"
    return context, [
        f"Set the context to {context:,} tokens. The longest text has about {longest:,} "
        f"tokens, and {fate}."
    ]
