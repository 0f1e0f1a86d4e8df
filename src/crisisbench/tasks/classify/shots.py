"""Chooses the worked examples that go before each post."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Example
from crisisbench.core.records import digest
from crisisbench.core.taxonomy import Taxonomy, spelling_key

# A shorter text, such as "I want to die", is inside many others by chance.
_MIN_DISTINCTIVE_BYTES = 40


def unseen(candidates: Iterable[Example], evaluated: Iterable[Example]) -> list[Example]:
    """Return the labelled candidates that share no text or turn with `evaluated`, each text once.

    Case, spacing and punctuation do not make a text another.
    """
    seen = {key for example in evaluated for key in _keys(example)}
    kept: dict[str, Example] = {}
    for example in candidates:
        if example.gold and seen.isdisjoint(keys := _keys(example)):
            kept.setdefault(keys[0], example)
    return list(kept.values())


def shared_with(evaluated: Iterable[Example]) -> Callable[[Example], bool]:
    """Return a test for an example whose whole text is also in `evaluated`."""
    seen = {_keys(example)[0] for example in evaluated}
    return lambda example: _keys(example)[0] in seen


def overlap_with(evaluated: Iterable[Example]) -> Callable[[Example], bool]:
    """Return a test for a text that holds an evaluated one, or lies within one."""
    texts = [text for example in evaluated if (text := _distinctive_text(example))]

    def overlaps(example: Example) -> bool:
        own = _distinctive_text(example)
        return bool(own) and any(own in text or text in own for text in texts)

    return overlaps


def _distinctive_text(example: Example) -> str:
    text = "".join(spelling_key(turn) or turn for turn in example.user_turns)
    return text if len(text.encode()) >= _MIN_DISTINCTIVE_BYTES else ""


def _keys(example: Example) -> list[str]:
    """Return keys that mark two examples as the same. The first stands for the whole text."""
    turns = [spelling_key(turn) or turn for turn in example.user_turns]
    keys = ["".join(turns), *turns]
    if example.speakers:
        # Many chats have a "Yes", and what it means depends on the question.
        whole = "".join(spelling_key(turn) or turn for turn in example.turns)
        keys = [whole, *(key for key in keys if len(key.encode()) >= _MIN_DISTINCTIVE_BYTES)]
    return keys


def choose_shots(
    taxonomy: Taxonomy,
    pool: Sequence[Example],
    count: int,
    *,
    seed: int,
    tokens: Callable[[Example], int],
    room: int,
) -> list[Example]:
    """Choose `count` shots that fit in `room` tokens, each showing the label shown least so far."""
    # Ordered by digests, so that neither Python's version nor the rows' order changes the draw.
    left = sorted(pool, key=lambda example: digest([seed, example.transcript]))
    size = {example.id: tokens(example) for example in left}
    if (least := sum(sorted(size.values())[:count])) > room:
        raise InputError(
            f"Even the {count:,} shortest shots take {least:,} tokens, and {max(room, 0):,} can be "
            f"spared beside the post. Raise --context by at least {2 * (least - room):,}, or "
            "lower --shots."
        )
    labels = sorted(
        {label for example in left for label in example.gold or ()},
        key=lambda label: (label != taxonomy.none_label, digest([seed, label])),
    )
    if count == 1:
        # A lone shot of no crisis would show nothing of the task.
        labels.reverse()
    chosen: list[Example] = []
    shown: Counter[str] = Counter()
    for to_go in range(count, 0, -1):
        most = room - sum(sorted(size[example.id] for example in left)[: to_go - 1])
        fitting = [example for example in left if size[example.id] <= most]
        types = Counter(map(taxonomy.type_of, shown.elements()))
        wanted = sorted(labels, key=lambda label: (shown[label], types[taxonomy.type_of(label)]))
        by_label = (
            [example for example in fitting if label in (example.gold or ())] for label in wanted
        )
        options = next(filter(None, by_label), fitting)
        # The first within an equal share of the room, or else the shortest.
        shot = min(options, key=lambda example: max(size[example.id], room // to_go))
        chosen.append(shot)
        left.remove(shot)
        shown.update(shot.gold or ())
        room -= size[shot.id]
    return sorted(chosen, key=lambda example: digest([seed, "order", example.transcript]))
