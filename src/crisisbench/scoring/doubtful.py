"""Finds the examples on which most models agree against the gold."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crisisbench.core.runs import Run
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.scoring.counting import Answer, line_up

# A label, and whether it applies.
_Claim = tuple[str, bool]


class Doubt(NamedTuple):
    id: str
    gold: Labels
    # The gold, with each change that most models agree on.
    suggested: Labels
    # How many models back the change that has the most support.
    agreeing: int


def doubtful_gold(models: Sequence[Sequence[Run]]) -> list[Doubt]:
    """List the doubts, firmest first. A model makes a claim if most of its repeats do."""
    first = models[0][0]
    taxonomy, doubts = first.manifest.data.taxonomy, []
    answers = line_up(taxonomy, [run.predictions for runs in models for run in runs])
    for example in (example for example in first.gold if example.labels is not None):
        gold, given = taxonomy.as_scored(example.labels or ()), iter(answers[example.id])
        votes = Counter[_Claim]()
        for runs in models:
            own = Counter(claim for _ in runs for claim in _claims(taxonomy, gold, next(given)))
            votes.update(claim for claim, count in own.items() if 2 * count > len(runs))
        if agreed := {claim: count for claim, count in votes.items() if 2 * count > len(models)}:
            kept = [
                label for label in gold if taxonomy.multi_label and (label, False) not in agreed
            ]
            labels = [*kept, *(label for label, applies in agreed if applies)]
            suggested = taxonomy.normalise(labels or filter(None, [taxonomy.none_label]))
            doubts.append(Doubt(example.id, gold, suggested, max(agreed.values())))
    return sorted(doubts, key=lambda doubt: (-doubt.agreeing, doubt.id))


def _claims(taxonomy: Taxonomy, gold: Labels, answer: Answer) -> Iterator[_Claim]:
    """Yield what an answer would change in the gold. A non-answer disputes nothing."""
    if not answer.given:
        return
    if not taxonomy.multi_label:
        yield from ((label, True) for label in answer.labels if label not in gold)
        return
    for label in sorted({*gold} ^ {*answer.labels}):
        if label != taxonomy.none_label:
            yield label, label in answer.labels
