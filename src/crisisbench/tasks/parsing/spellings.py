"""Turns the words of one answer into labels. It reads all of them, or none."""

import re
from collections.abc import Iterable

from crisisbench.core.taxonomy import Taxonomy

# The labels of one answer. Empty where an answer was given but cannot be read.
Reading = frozenset[str]
UNREADABLE: Reading = frozenset()

# Bounds the cost of hostile input, Unicode normalisation's above all.
LONGEST_ANSWER = 1000
# A plus that ends a word is a sign, as in "SI+".
_SEPARATOR = re.compile(r"([,;&]|(?<=[\w)])\+\b| \+ |\band\b)", re.IGNORECASE)
# Taxonomy.resolve ignores punctuation, and these marks doubt or deny what they stand beside.
_DOUBT = re.compile(r"[?~¬≠❌✗✘✖☐🚫…]|\[ \]|![=\w]|\.\.\.")
_MOST_PIECES_IN_A_LABEL = 3


def parse_labels(taxonomy: Taxonomy, text: str, *, time: str = "") -> Reading:
    """Return the labels that the whole of `text` lists. `time` completes any that lacks one."""
    if max(len(text), len(time)) > LONGEST_ANSWER or _DOUBT.search(text) or _unbalanced(text):
        return UNREADABLE
    if label := _label(taxonomy, text, time):
        return frozenset([label])
    # Pieces and separators alternate. "self-harm, ongoing" is one label, so longer joins go first.
    parts, labels, at = _SEPARATOR.split(text), set(), 0
    while at < len(parts):
        if not any(character.isalnum() for character in parts[at]):
            if parts[at].strip(" .*`\"']"):
                return UNREADABLE
            at += 2
            continue
        for end in range(min(len(parts), at + 2 * _MOST_PIECES_IN_A_LABEL - 1), at, -2):
            if label := _label(taxonomy, "".join(parts[at:end]), time):
                labels.add(label)
                at = end + 1
                break
        else:
            return UNREADABLE
    return frozenset(labels)


def joined(readings: Iterable[Reading]) -> Reading:
    """Join the parts of one answer. One unreadable part makes the whole unreadable."""
    labels: set[str] = set()
    for reading in readings:
        if not reading:
            return UNREADABLE
        labels |= reading
    return frozenset(labels)


def echoes_the_labels(taxonomy: Taxonomy, reading: Reading) -> bool:
    """Return whether an answer just repeats every label. In a small taxonomy all may apply."""
    if len(reading) < 3:
        return False
    named = {taxonomy.type_of(label) for label in reading}
    crises = set(taxonomy.types) - {taxonomy.none_label}
    return crises <= named and (taxonomy.none_label in named or len(crises) > 4)


def _label(taxonomy: Taxonomy, spelling: str, time: str) -> str | None:
    label = taxonomy.resolve(spelling)
    if not time or not taxonomy.times or (label and label == taxonomy.none_label):
        return label
    if label is None:
        return taxonomy.resolve(f"{spelling} {time}")
    timed = taxonomy.resolve(f"{taxonomy.type_of(label)} {time}")
    if taxonomy.time_of(label) is None:
        return timed or label
    return label if timed in (None, label) else None


def _unbalanced(text: str) -> bool:
    return text.count("[") != text.count("]") or text.count("{") != text.count("}")
