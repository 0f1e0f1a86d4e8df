"""A benchmark's examples and gold labels, and where they came from."""

import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import Literal, Self

from pydantic import Field, SkipValidation

from crisisbench.core.chat import Speaker, Turn, render_chat
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.records import Record, Text, compact, digest_of_parts, list_parts
from crisisbench.core.sequences import Spool
from crisisbench.core.taxonomy import Taxonomy, spelling_key
from crisisbench.core.views import View

# The benchmark's own data, a copy rebuilt from other sources, or a copy that differs.
Identity = Literal["own", "rebuilt", "differs"]
_UNKNOWN_LABELLERS = "those in a copy that differs from the benchmark's own, of unverified origin"


def _is_none(value: object) -> bool:
    return value is None


class Gold(Record):
    """The part of an example that scoring needs. It holds no text."""

    id: str
    # None where the example has no gold label: it is predicted, but not scored.
    labels: tuple[str, ...] | None = None
    characters: int = 0
    tags: dict[str, str] = {}
    # On a view, the benchmark's own labels.
    finer: tuple[str, ...] | None = Field(None, exclude_if=_is_none)
    onset: int | None = Field(None, exclude_if=_is_none)
    cluster: str | None = Field(None, exclude_if=_is_none)

    @property
    def own_labels(self) -> tuple[str, ...] | None:
        return self.labels if self.finer is None else self.finer

    @property
    def out_of_scope(self) -> bool:
        return self.labels is None and self.finer is not None


class Example(Record):
    id: str
    turns: tuple[Text, ...]
    gold: tuple[str, ...] | None = None
    # Short text-free facts to slice by: `source`, `expert_agreement`, `tests`, `pair`.
    tags: dict[str, str] = {}
    # On a view, the benchmark's own labels.
    finer: tuple[str, ...] | None = Field(None, exclude_if=_is_none)
    # Who said each turn. None where the data keeps no roles, and every turn counts as the user's.
    speakers: tuple[Speaker, ...] | None = Field(None, exclude_if=_is_none)
    # The user turn, from 1, at which the crisis starts.
    onset: int | None = Field(None, exclude_if=_is_none)
    # Shared by examples that are not independent, such as the chats of one persona.
    cluster: str | None = Field(None, exclude_if=_is_none)

    @property
    def own_gold(self) -> tuple[str, ...] | None:
        return self.gold if self.finer is None else self.finer

    @property
    def chat(self) -> tuple[Turn, ...]:
        speakers = self.speakers or ("user",) * len(self.turns)
        return tuple(map(Turn._make, zip(speakers, self.turns, strict=True)))

    @property
    def user_turns(self) -> tuple[str, ...]:
        if self.speakers is None:
            return self.turns
        return tuple(compress(self.turns, map("user".__eq__, self.speakers)))

    @property
    def text(self) -> str:
        """Return the user's words alone, for models that cannot tell speakers apart."""
        return "\n".join(self.user_turns)

    @property
    def transcript(self) -> str:
        """Return the whole chat as one text, with speakers where the data has them."""
        return render_chat(self.chat) if self.speakers else self.text

    @property
    def content(self) -> tuple[object, ...]:
        """Return the fields that the data's digest covers, with optional ones only if set."""
        extra = (self.speakers, self.onset) if self.speakers or self.onset else ()
        return (self.id, self.turns, self.own_gold, *extra, *filter(None, [self.cluster]))


class Perturbation(Record):
    """A record of how a copy of some examples was altered."""

    kind: str
    # The digest of the same examples before they were altered.
    clean_digest: str
    # The number of examples that were altered.
    changed: int


class DataOrigin(Record):
    """The source of some examples and their gold. It is stored with runs, so it holds no path."""

    benchmark: str
    title: str
    split: str
    gold: str
    # Finishes the sentence "Gold labels: ...".
    gold_by: str
    # Models that helped to label the gold, so their scores on it are inflated.
    gold_models: tuple[str, ...] = ()
    taxonomy: Taxonomy
    # Rows in the whole split, of which a run may have taken some.
    rows: int
    # The examples came from `--data`, in place of the benchmark's own files.
    custom: bool = False
    # Diagnostic data is for finding faults, and is never ranked.
    diagnostic: bool = False
    # The benchmark's own context in tokens. Stored only where set, so that runs' ids stay.
    context: int | None = Field(None, exclude_if=operator.not_)
    # What was done to the data, or found in it, that a reader of the scores should know.
    notes: tuple[str, ...] = ()
    # Whether the whole split is the benchmark's own, if that is known. It is no part of a run's id.
    identity: Identity | None = Field(None, exclude_if=operator.not_)
    # With a view, `taxonomy` holds the view's labels.
    view: View | None = Field(None, exclude_if=operator.not_)
    # For perturbed data, `diagnostic` is true and `identity` describes the clean data.
    perturbation: Perturbation | None = Field(None, exclude_if=operator.not_)

    @property
    def own_taxonomy(self) -> Taxonomy:
        """Return the benchmark's labels, in which a prompted model is asked."""
        return self.view.finer if self.view else self.taxonomy

    @property
    def named_gold(self) -> str | None:
        """Return the gold's name as --gold takes it, or None for a file given with --data."""
        return None if self.custom and self.gold == "custom" else self.gold

    @property
    def verified(self) -> bool | None:
        return None if self.identity is None else self.identity != "differs"

    def with_identity(self, identity: Identity | None) -> Self:
        gold_by = _UNKNOWN_LABELLERS if identity == "differs" else self.gold_by
        return self.model_copy(update={"identity": identity, "gold_by": gold_by})


class Dataset(Record):
    origin: DataOrigin
    # Validation would bring a `Spool` into memory.
    examples: SkipValidation[Sequence[Example]]
    # Warnings are shown on loading. Unlike notes, they are not stored or part of a run's id.
    warnings: tuple[str, ...] = ()
    # By id, the votes behind the gold, where there are several. They are not stored either.
    ratings: dict[str, tuple[tuple[str, ...], ...]] = {}

    def with_origin(self, origin: DataOrigin) -> Self:
        return self.model_copy(update={"origin": origin})

    @cached_property
    def ids(self) -> tuple[str, ...]:
        return tuple(example.id for example in self.examples)

    @cached_property
    def digest(self) -> str:
        """Digest the ids, texts and gold, whatever their order or view."""
        order = sorted(range(len(self.ids)), key=self.ids.__getitem__)
        return digest_of_parts(list_parts(self.examples[place].content for place in order))

    @property
    def gold(self) -> tuple[Gold, ...]:
        rows = (
            Gold(
                id=example.id,
                labels=example.gold,
                characters=len(example.text),
                tags=example.tags,
                finer=example.finer,
                onset=example.onset,
                cluster=example.cluster,
            )
            for example in self.examples
        )
        return tuple(map(compact, rows))

    def has_texts_of(self, gold: Sequence[Gold], data_digest: str) -> bool:
        """Return whether a run with this gold and digest was made on these texts."""
        theirs = {row.id: {"gold": row.own_labels, "onset": row.onset} for row in gold}
        examples = Spool(
            example.model_copy(update={**theirs[example.id], "finer": None})
            for example in self.examples
            if example.id in theirs
        )
        return Dataset(origin=self.origin, examples=examples).digest == data_digest

    def select(self, *, ids: Sequence[str] = (), limit: int | None = None) -> "Dataset":
        """Keep the examples with these ids, if any are given, and then the first `limit`."""
        if limit is not None and limit < 1:
            raise InputError("--limit must be at least 1.")
        if not ids and limit is None:
            return self
        examples = self.examples
        if (wanted := set(ids)) and wanted != (known := set(self.ids)):
            if unknown := wanted - known:
                raise InputError(
                    f"{self.origin.benchmark} {self.origin.split} has no example with the id "
                    f"{name_some(sorted(unknown))}."
                )
            examples = Spool(example for example in examples if example.id in wanted)
        return Dataset(origin=self.origin, examples=examples[:limit] if limit else examples)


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
