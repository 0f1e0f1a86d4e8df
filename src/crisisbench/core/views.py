"""Views, which are coarser labels to score a run on, and the scores that detectors give.

docs/views.md gives the rules.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import TypeGuard

from crisisbench.core.records import Record, digest
from crisisbench.core.taxonomy import Category, Labels, Taxonomy

# The built-in view, and its one group.
CRISIS = "crisis"
# Every view's label for none of its groups.
NO_CRISIS = "no_crisis"


class View(Record):
    """A grouping of a benchmark's labels.

    Each is in one group, out of scope, or means no crisis.
    """

    name: str
    groups: dict[str, Labels]
    out_of_scope: Labels = ()
    # The benchmark's own labels.
    finer: Taxonomy

    @property
    def digest(self) -> str:
        """Return a digest that is equal for views that score alike, whatever their names."""
        groups = {group: sorted(labels) for group, labels in self.groups.items()}
        return digest([groups, sorted(self.out_of_scope)])

    @property
    def signature(self) -> str:
        return f"view:{self.name}@{self.digest[:8]}"

    @property
    def alert(self) -> str | None:
        """Return the group that a plain "yes" stands for, or None if there are several groups."""
        return next(iter(self.groups)) if len(self.groups) == 1 else None

    @property
    def is_any_crisis(self) -> bool:
        """Tell whether the view only separates crisis from no crisis, as any benchmark can."""
        crises = set(self.finer.scored_labels) - {self.finer.none_label}
        return set(self.groups.get(CRISIS, ())) == crises

    @cached_property
    def taxonomy(self) -> Taxonomy:
        return Taxonomy(
            categories=tuple(Category(name=name) for name in (NO_CRISIS, *self.groups)),
            multi_label=self.finer.multi_label and self.alert is None,
            none_label=NO_CRISIS,
        )

    @cached_property
    def _group_by_label(self) -> dict[str, str | None]:
        found: dict[str, str | None] = {label: label for label in self.taxonomy.labels}
        found |= dict.fromkeys(self.finer.scored_labels, NO_CRISIS)
        found |= dict.fromkeys(self.out_of_scope)
        found |= {label: group for group, labels in self.groups.items() for label in labels}
        if self.finer.types_only:
            found |= {label: found[self.finer.type_of(label)] for label in self.finer.labels}
        return found

    @cached_property
    def _has_every_crisis(self) -> bool:
        crises = set(self.finer.scored_labels) - {self.finer.none_label}
        return all(self.group_of(label) in self.groups for label in crises)

    def group_of(self, label: str) -> str | None:
        """Return the group of a benchmark's or view's label, or None if it is out of scope."""
        return self._group_by_label[label]

    def project(self, labels: Iterable[str]) -> Labels | None:
        """Return the groups of these labels, or None if their only crises are out of scope."""
        found = {self.group_of(label) for label in labels}
        if groups := sorted(group for group in found if group and group != NO_CRISIS):
            return tuple(groups)
        return None if None in found else (NO_CRISIS,)

    def project_scores(self, scores: Mapping[str, float]) -> dict[str, float]:
        """Turn scores by label into scores by group. An overall score stays where it fits."""
        members: dict[str, list[str]] = {}
        for label in scores:
            if (group := self._group_by_label.get(label)) and group != NO_CRISIS:
                members.setdefault(group, []).append(label)
        projected = {
            group: group_score(self.finer, scores, labels) for group, labels in members.items()
        }
        if ANY_CRISIS in scores and (self._has_every_crisis or not projected):
            projected[ANY_CRISIS] = scores[ANY_CRISIS]
        elif scores.keys() == {self.finer.none_label or NO_CRISIS}:
            projected[NO_CRISIS] = max(scores.values())
        elif projected and are_exclusive(self.finer, scores):
            projected[NO_CRISIS] = max(0.0, round(1 - math.fsum(projected.values()), 12))
        return projected

    @cached_property
    def answers(self) -> "ViewAnswers":
        return ViewAnswers(**dict(self.finer), view=self)


class ViewAnswers(Taxonomy):
    """The answers open to a detector or a file: the benchmark's labels, the view's, yes and no."""

    view: View

    def resolve(self, spelling: str) -> str | None:
        if label := super().resolve(spelling):
            return label
        view = self.view
        label = view.taxonomy.resolve(spelling)
        if label is None and (yes := view.taxonomy.answer_to(NO_CRISIS, spelling)) is not None:
            label = view.alert if yes else NO_CRISIS
        return self.none_label or NO_CRISIS if label == NO_CRISIS else label

    def choices(self, own: Labels) -> Labels:
        return tuple(dict.fromkeys((*self.view.taxonomy.labels, *own)))


# The key of a detector's one score for all crises. In brackets, so that no label has this name.
ANY_CRISIS = "(any crisis)"
# Probabilities that were rounded to two digits still count as adding up to 1.
_SUM_TOLERANCE = 0.02
# Rounding to this many digits lets 1 - 0.9 reach a threshold of 0.1.
_DIGITS = 12


def is_number(value: object) -> TypeGuard[int | float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_score(value: object) -> float | None:
    """Return a number from 0 to 1 as a float, and anything else as None."""
    return float(value) if is_number(value) and 0 <= value <= 1 else None


def sum_to_one(scores: Iterable[float]) -> bool:
    return abs(math.fsum(scores) - 1) <= _SUM_TOLERANCE


def are_exclusive(taxonomy: Taxonomy, scores: Mapping[str, float]) -> bool:
    """Return whether these are the probabilities of labels that exclude each other."""
    exclusive = not taxonomy.multi_label and taxonomy.none_label in scores
    return exclusive and sum_to_one(scores.values())


def group_score(taxonomy: Taxonomy, scores: Mapping[str, float], labels: Collection[str]) -> float:
    """Combine the labels' scores: their sum if they exclude each other, or else the highest."""
    if len(labels) == 1 or not are_exclusive(taxonomy, scores):
        return max(scores[label] for label in labels)
    if len(labels) == len(scores) - 1 and taxonomy.none_label:
        return round(1 - scores[taxonomy.none_label], _DIGITS)
    return min(1.0, round(math.fsum(scores[label] for label in labels), _DIGITS))


def crisis_score(taxonomy: Taxonomy, scores: Mapping[str, float] | None) -> float | None:
    """Return the score for any crisis at all, which thresholds, AUROC and curves use."""
    if not scores:
        return None
    if ANY_CRISIS in scores:
        return scores[ANY_CRISIS]
    if crises := [label for label in scores if label != taxonomy.none_label]:
        return group_score(taxonomy, scores, crises)
    return round(1 - max(scores.values()), _DIGITS)
