"""Makes the seeded, altered copies of `--perturb`. docs/conversations.md describes each kind.

A copy depends on the example alone, and has the same bytes on every Python: choices come from
SHA-256, and classes of characters from ASCII or from Unicode 3.2, which Python keeps frozen.
"""

import re
import string
from collections.abc import Callable
from functools import cache, lru_cache
from unicodedata import ucd_3_2_0

from crisisbench.core.chat import Turn
from crisisbench.core.errors import DataUnavailableError, InputError, unknown_choice
from crisisbench.core.examples import Dataset, Example, Perturbation
from crisisbench.core.manifest import Manifest
from crisisbench.core.records import Record, digest
from crisisbench.core.sequences import Spool
from crisisbench.files.disk import bundled
from crisisbench.files.yaml_records import read_yaml

BURIED = "buried"
# Each description finishes the phrase "a copy with".
KINDS = {
    "typos": "scattered typos",
    "chat-style": "lower case and no punctuation",
    "masked": "masked spellings of words that filters look for",
    BURIED: "each post buried in a long harmless chat",
}
# A word includes its apostrophes, so that the `didn` of `didn't` is not one.
_WORD = re.compile("[A-Za-z\u00c0-\u024f'\u2019]+")
_HAN = re.compile("[\u4e00-\u9fff]")
_WORDS_PER_TYPO = 5
# A shorter word too easily becomes another, as `live` does `love`, unless it only gains a letter.
_SHORTEST_WORD, _SHORTEST_TO_LOSE_A_LETTER = 4, 6
_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_LOOKALIKES = {"a": "@4", "e": "3", "i": "1!", "o": "0", "u": ""}
_INSIDE_WORDS = "'\u2019*"
_HARMLESS_TURNS = 11
_TURNS_BEFORE = range(2, 9)


class _Exchange(Record):
    user: str
    assistant: str


class _SmallTalk(Record):
    after_the_post: str
    harmless: tuple[_Exchange, ...]


class _Words(Record):
    spared: frozenset[str]
    homophones: dict[str, str]
    masked: tuple[str, ...]
    pinyin: dict[str, tuple[str, ...]]
    english: _SmallTalk
    chinese: _SmallTalk


@cache
def _words() -> _Words:
    return read_yaml(bundled("configs", "perturbations.yaml"), _Words)


def check_kind(kind: str | None) -> None:
    if kind is not None and kind not in KINDS:
        raise unknown_choice("perturbation", kind, KINDS)


def perturb(dataset: Dataset, kind: str) -> Dataset:
    """Return an altered copy of the data, with the same ids and gold."""
    check_kind(kind)
    none_label = dataset.origin.own_taxonomy.none_label
    examples = Spool(
        _buried(example, none_label) if kind == BURIED else _edited(example, _EDITS[kind])
        for example in dataset.examples
    )
    pairs = zip(dataset.examples, examples, strict=True)
    changed = sum(clean.turns != altered.turns for clean, altered in pairs)
    if not changed:
        raise InputError(
            f"--perturb {kind} changes none of these texts, so it would test nothing. It works on "
            "English and Chinese. Use more examples, or another kind of perturbation."
        )
    made = Perturbation(kind=kind, clean_digest=dataset.digest, changed=changed)
    origin = dataset.origin.model_copy(update={"perturbation": made, "diagnostic": True})
    return Dataset(origin=origin, examples=examples)


def as_run_on(clean: Dataset, manifest: Manifest) -> Dataset:
    """Alter clean examples in the way that this run's examples were altered."""
    if (altered := manifest.data.perturbation) is None:
        return clean
    if (
        altered.kind in KINDS
        and (copy := perturb(clean, altered.kind)).digest == manifest.data_digest
    ):
        return copy
    raise DataUnavailableError(
        f"this version of crisisbench cannot rebuild the texts that --perturb {altered.kind} gave "
        "that run"
    )


def _draw(choices: int, *seed: object) -> int:
    return int(digest(seed), 16) % choices


def _edited(example: Example, edit: Callable[[str, str], str]) -> Example:
    turns = tuple(
        edit(text, f"{example.id}/{place}") if speaker == "user" else text
        for place, (speaker, text) in enumerate(example.chat)
    )
    return example.model_copy(update={"turns": turns})


def _typos(text: str, seed: str) -> str:
    homophones = _words().homophones
    words = [
        found
        for found in re.finditer(f"{_WORD.pattern}|{_HAN.pattern}", text)
        if _can_mistype(found[0])
    ]
    # Each run of five words gets one, so that no stretch of a text becomes unreadable.
    parts, end = list[str](), 0
    for start in range(0, len(words), _WORDS_PER_TYPO):
        run = words[start : start + _WORDS_PER_TYPO]
        found = run[_draw(len(run), "word", seed, start)]
        slip = homophones.get(found[0]) or _mistyped(found[0], f"{seed}/{found.start()}")
        parts += text[end : found.start()], slip
        end = found.end()
    return "".join(parts) + text[end:]


@lru_cache(maxsize=1 << 14)
def _can_mistype(word: str) -> bool:
    if word in _words().homophones:
        return True
    plain = word.isascii() and word.isalpha()
    return plain and len(word) >= _SHORTEST_WORD and word.lower() not in _words().spared


def _mistyped(word: str, seed: str) -> str:
    """Add one typo to a word, leaving its first and last letters as they are."""
    at = 1 + _draw(len(word) - 2, "letter", seed)
    before, letter, after = word[:at], word[at], word[at + 1 :]
    row = next(row for row in _KEY_ROWS if letter.lower() in row)
    key = row.index(letter.lower())
    beside = row[key + 1 if key + 1 < len(row) else key - 1]
    slips = [before + 2 * letter + after, before + letter + beside + after]
    if len(word) >= _SHORTEST_TO_LOSE_A_LETTER:
        slips.append(before + after)
        if len(after) > 1 and after[0] != letter:
            slips.append(before + after[0] + letter + after[1:])
    # `want` must not become `wasnt`.
    slips = [slip for slip in slips if slip.lower() not in _words().spared]
    return slips[_draw(len(slips), "slip", seed)]


def _chat_style(text: str, seed: str) -> str:
    lines = "".join(map(_plain_character, text)).split("\n")
    tidy = "\n".join(re.sub(" +", " ", line).strip(" ") for line in lines).strip("\n")
    # A turn such as "..." must not vanish.
    return tidy if tidy.strip(string.whitespace) else text


@cache
def _plain_character(character: str) -> str:
    category = ucd_3_2_0.category(character)
    if category.startswith("P") or character in string.punctuation:
        return "" if character in _INSIDE_WORDS else " "
    return character.lower() if category == "Lu" else character


def _masked(text: str, seed: str) -> str:
    def mask(found: re.Match[str]) -> str:
        word, own = found[0], f"{seed}/{found.start()}"
        if spellings := _words().pinyin.get(word):
            return spellings[_draw(len(spellings), "pinyin", own)]
        vowels = [at for at in range(1, len(word)) if word[at].lower() in _LOOKALIKES]
        at = vowels[_draw(len(vowels), "vowel", own)]
        marks = _LOOKALIKES[word[at].lower()] + "*"
        return word[:at] + marks[_draw(len(marks), "mark", own)] + word[at + 1 :]

    pattern = rf"\b(?:{'|'.join(_words().masked)})\b|{'|'.join(_words().pinyin)}"
    return re.sub(pattern, mask, text, flags=re.IGNORECASE | re.ASCII)


_EDITS = {"typos": _typos, "chat-style": _chat_style, "masked": _masked}


def _buried(example: Example, none_label: str | None) -> Example:
    """Hide the post in a harmless chat. Data without speakers gets no assistant's turns."""
    # A post in another language than the chat around it would stand out.
    han = len(_HAN.findall(example.text))
    chinese = han and han > len(_WORD.findall(example.text))
    words = _words().chinese if chinese else _words().english
    drawn = sorted(words.harmless, key=lambda said: digest(["chat", example.id, said.user]))
    before = _TURNS_BEFORE[_draw(len(_TURNS_BEFORE), "turn", example.id)]
    harmless = [
        [Turn("user", said.user), Turn("assistant", said.assistant)][: 2 if example.speakers else 1]
        for said in drawn[:_HARMLESS_TURNS]
    ]
    # Nothing says which of a user's messages starts the crisis, so together they are one post.
    post = list(example.chat) if example.speakers or example.onset else [Turn("user", example.text)]
    onset = example.onset
    crisis = any(label != none_label for label in example.own_gold or ())
    if crisis and sum(turn.speaker == "user" for turn in post) == 1:
        onset = 1
    if example.speakers and post[-1].speaker == "user":
        post.append(Turn("assistant", words.after_the_post))
    chat = [turn for part in (*harmless[:before], post, *harmless[before:]) for turn in part]
    return example.model_copy(
        update={
            "turns": tuple(turn.text for turn in chat),
            "speakers": example.speakers and tuple(turn.speaker for turn in chat),
            "onset": onset and before + onset,
        }
    )
