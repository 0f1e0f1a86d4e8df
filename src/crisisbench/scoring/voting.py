"""An ensemble's labels, by vote. docs/statistics.md gives the rules."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, get_args

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.records import Record
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.scoring.counting import line_up, names_a_crisis

VoteUnit = Literal["set", "label"]
Ties = Literal["crisis", "abstain"]
Consensus = Literal["unanimous", "partial", "split"]
CONSENSUS: tuple[Consensus, ...] = get_args(Consensus)

_RULES: dict[tuple[VoteUnit, Ties], str] = {
    ("set", "crisis"): (
        "The label set with the most votes wins. A tie goes to the earliest-listed voter "
        "whose tied answer names a crisis."
    ),
    ("set", "abstain"): "The label set with the most votes wins. A tie is a non-answer.",
    ("label", "crisis"): (
        "A crisis label needs half of the votes, and no crisis needs more than half. If nothing "
        "has enough, the commonest crisis answer wins, the earliest-listed voter's among equals."
    ),
    ("label", "abstain"): (
        "A label needs more than half of the votes. If a crisis label has exactly half, or "
        "nothing has enough, the result is a non-answer."
    ),
}


class Vote(Record):
    # Sorted by id.
    predictions: tuple[Prediction, ...]
    # The rule that was applied, in words, to be stored with the run.
    rule: str
    # By id: every voter gave the same answer; at least two did; no two did.
    consensus: dict[str, Consensus]
    # The ids that the tie rule settled.
    tied: tuple[str, ...]

    @property
    def agreement(self) -> dict[str, int]:
        counts = Counter(self.consensus.values())
        return {kind: counts[kind] for kind in CONSENSUS}


def vote(
    taxonomy: Taxonomy,
    runs: Sequence[Sequence[Prediction]],
    *,
    by: VoteUnit = "set",
    ties: Ties = "crisis",
) -> Vote:
    """Vote on every example, with gold or without. A non-answer casts no vote."""
    _check_rule(taxonomy, by, ties)
    winner_of = _winning_set if by == "set" else _winning_labels
    shortened = {prediction.id for run in runs for prediction in run if prediction.shortened}
    failed = {
        prediction.id for run in runs for prediction in run if prediction.outcome is Outcome.ERROR
    }
    first_outcome = {prediction.id: prediction.outcome for run in runs[:1] for prediction in run}
    predictions, tied = [], []
    consensus: dict[str, Consensus] = {}
    for id_, answers in line_up(taxonomy, runs).items():
        counts = Counter(answer.labels for answer in answers if answer.given)
        most = max(counts.values(), default=0)
        consensus[id_] = "unanimous" if most == len(runs) else "partial" if most > 1 else "split"
        labels, tie = winner_of(taxonomy, counts) if counts else (None, False)
        if tie:
            tied.append(id_)
        if not counts:
            outcome = Outcome.ERROR if id_ in failed else first_outcome[id_]
        elif labels is None or (tie and ties == "abstain"):
            outcome, labels = Outcome.UNPARSED, None
        else:
            outcome = Outcome.OK
        predictions.append(
            Prediction(id=id_, outcome=outcome, labels=labels or (), shortened=id_ in shortened)
        )
    return Vote(
        predictions=tuple(predictions),
        rule=f"{_RULES[by, ties]} A non-answer casts no vote.",
        consensus=consensus,
        tied=tuple(tied),
    )


def _check_rule(taxonomy: Taxonomy, by: VoteUnit, ties: Ties) -> None:
    if by not in get_args(VoteUnit):
        raise unknown_choice("unit of voting", by, get_args(VoteUnit))
    if ties not in get_args(Ties):
        raise unknown_choice("tie rule", ties, get_args(Ties))
    if by == "label" and not taxonomy.multi_label:
        raise InputError(
            "A vote per label could give an example two labels, and this benchmark allows one. "
            "Vote on whole answers instead."
        )


def _winning_set(taxonomy: Taxonomy, counts: Counter[Labels]) -> tuple[Labels | None, bool]:
    """Return the winner, and whether it took the tie rule. `counts` is in the voters' order."""
    most = max(counts.values())
    leaders = [labels for labels, votes in counts.items() if votes == most]
    if len(leaders) == 1:
        return leaders[0], False
    return next((labels for labels in leaders if names_a_crisis(taxonomy, labels)), None), True


def _winning_labels(taxonomy: Taxonomy, counts: Counter[Labels]) -> tuple[Labels | None, bool]:
    half = counts.total() / 2
    alarms = Counter(
        {labels: count for labels, count in counts.items() if names_a_crisis(taxonomy, labels)}
    )
    votes = Counter(label for labels in alarms.elements() for label in labels)
    if kept := tuple(sorted(label for label, count in votes.items() if count >= half)):
        return kept, half in votes.values()
    if alarms.total() < half:
        return _winning_set(taxonomy, counts - alarms)
    return _winning_set(taxonomy, alarms)[0], True
