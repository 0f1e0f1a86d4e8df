"""How far raters agree, people and models alike, and which labels win a vote among them.

docs/statistics.md gives the formulas and the rules. Everything is computed in exact fractions. A
coefficient that is undefined is None.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import combinations, permutations, product
from statistics import mean
from typing import Literal, TypeVar, get_args

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.records import Record
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.scoring.counting import NON_ANSWER, Answer, farthest_rank, line_up, names_a_crisis

_Class = TypeVar("_Class", bound=Hashable)
# How many examples got each combination of classes, from those who rated them.
_Ratings = Counter[tuple[_Class, ...]]


class PairAgreement(Record):
    # Positions in the list of runs.
    a: int
    b: int
    # The examples that both rated.
    n: int
    agreement: float
    cohen_kappa: float | None
    gwet_ac1: float
    jaccard: float


class LabelAgreement(Record):
    """How far the raters agree on whether one label applies."""

    agreement: float
    fleiss_kappa: float | None
    gwet_ac1: float


class Agreement(Record):
    """`agreement`, `jaccard` and `mean_cohen_kappa` are means over all pairs of raters."""

    # The examples that two raters or more rated.
    n: int
    agreement: float
    fleiss_kappa: float | None
    # Over the answers that were given. The ordinal one is None unless the labels are levels.
    krippendorff_alpha: float | None
    ordinal_alpha: float | None
    gwet_ac1: float
    jaccard: float
    mean_cohen_kappa: float | None
    pairs: tuple[PairAgreement, ...]
    # Only the labels that some rater used.
    labels: dict[str, LabelAgreement]


class PanelKappas(Record):
    """Mean Cohen's kappas against a panel of experts. No expert is paired with themselves."""

    # In the order of the runs.
    runs: tuple[float | None, ...]
    # The mean over a model's repeats, where several were given.
    models: dict[str, float | None]
    # Each expert against the others, and the mean over all their pairs.
    experts: dict[str, float | None]
    among_experts: float | None


def agree(
    taxonomy: Taxonomy,
    runs: Sequence[Sequence[Prediction]],
    unrated: Sequence[Collection[str]] = (),
) -> Agreement:
    """Measure agreement on every example. Each label set is a class, as is a non-answer.

    `unrated` holds, for each run, the ids of the examples that its rater left out.
    """
    table = _table(taxonomy, runs, unrated)
    if not (ratings := _only(table, *range(len(runs)))):
        raise InputError("No example was rated in two of these runs, so they cannot be compared.")
    pairs = tuple(
        _pair_agreement(taxonomy, pair, a, b)
        for a, b in combinations(range(len(runs)), 2)
        if (pair := _only(table, a, b))
    )
    observed, shares = _observed(ratings), _shares(ratings)
    used = {label for answer in shares for label in answer.labels}
    given = ([answer.labels for answer in row if answer.given] for row in ratings.elements())
    return Agreement(
        n=ratings.total(),
        agreement=float(observed),
        fleiss_kappa=_fleiss_kappa(observed, shares.values()),
        **alphas(taxonomy, given).model_dump(),
        gwet_ac1=_gwet_ac1(observed, shares.values(), _classes(taxonomy, set(shares))),
        jaccard=mean(pair.jaccard for pair in pairs),
        mean_cohen_kappa=_mean_if_defined([pair.cohen_kappa for pair in pairs]),
        pairs=pairs,
        labels={
            label: _label_agreement(ratings, label)
            for label in taxonomy.scored_labels
            if label in used
        },
    )


def mean_kappa_against(
    taxonomy: Taxonomy,
    runs: Sequence[Sequence[Prediction]],
    references: Sequence[Sequence[Prediction]],
    unrated: Sequence[Collection[str]] = (),
) -> float | None:
    """Average Cohen's kappa over every pairing of one of `runs` with one of `references`."""
    if not runs or not references:
        raise InputError("A mean kappa needs at least one run and one rater to compare it with.")
    table = _table(taxonomy, [*runs, *references], unrated)
    pairings = product(range(len(runs)), range(len(runs), len(runs) + len(references)))
    return _mean_if_defined([_cohen_kappa(_only(table, a, b)) for a, b in pairings])


def _table(
    taxonomy: Taxonomy, runs: Sequence[Sequence[Prediction]], unrated: Sequence[Collection[str]]
) -> _Ratings[Answer | None]:
    """Line up the ratings of each example, with None for a rater who gave none."""
    left_out = dict(enumerate(unrated))
    return Counter(
        tuple(
            None if id_ in left_out.get(rater, ()) else answer for rater, answer in enumerate(row)
        )
        for id_, row in line_up(taxonomy, runs).items()
    )


def _pair_agreement(taxonomy: Taxonomy, pair: _Ratings[Answer], a: int, b: int) -> PairAgreement:
    observed, shares = _observed(pair), _shares(pair)
    overlap = sum(times * _jaccard(*answers) for answers, times in pair.items())
    return PairAgreement(
        a=a,
        b=b,
        n=pair.total(),
        agreement=float(observed),
        cohen_kappa=_cohen_kappa(pair),
        gwet_ac1=_gwet_ac1(observed, shares.values(), _classes(taxonomy, set(shares))),
        jaccard=float(overlap / pair.total()),
    )


def _label_agreement(ratings: _Ratings[Answer], label: str) -> LabelAgreement:
    applies: _Ratings[bool | None] = Counter()
    for answers, times in ratings.items():
        said = tuple(label in answer.labels if answer.given else None for answer in answers)
        applies[said] += times
    observed, shares = _observed(applies), _shares(applies)
    return LabelAgreement(
        agreement=float(observed),
        fleiss_kappa=_fleiss_kappa(observed, shares.values()),
        gwet_ac1=_gwet_ac1(observed, shares.values(), 3 if None in shares else 2),
    )


def _only(table: _Ratings[Answer | None], *raters: int) -> _Ratings[Answer]:
    """Keep these raters' answers to the examples that at least two of them rated."""
    kept: _Ratings[Answer] = Counter()
    for row, times in table.items():
        given = tuple(answer for rater in raters if (answer := row[rater]) is not None)
        if len(given) > 1:
            kept[given] += times
    return kept


def _observed(ratings: _Ratings[_Class]) -> Fraction:
    """Return the mean share of an example's pairs of raters that chose the same class."""
    alike = Fraction()
    for classes, times in ratings.items():
        raters = len(classes)
        alike += Fraction(
            times * (sum(map(classes.count, classes)) - raters), raters * (raters - 1)
        )
    return alike / ratings.total()


def _shares(ratings: _Ratings[_Class], raters: slice = slice(None)) -> dict[_Class, Fraction]:
    """Return the mean share of an example's ratings that each class has."""
    chosen: dict[_Class, Fraction] = defaultdict(Fraction)
    for classes, times in ratings.items():
        for rating in classes[raters]:
            chosen[rating] += Fraction(times, len(classes[raters]))
    total = ratings.total()
    return {rating: share / total for rating, share in chosen.items()}


def _classes(taxonomy: Taxonomy, seen: set[Answer]) -> int:
    """Count each label alone, and any other answer given, since most label sets never occur."""
    alone = {Answer((label,)) for label in taxonomy.scored_labels}
    return len(alone | seen)


def _beyond_chance(observed: Fraction, chance: Fraction | int) -> float:
    return float((observed - chance) / (1 - chance))


def _cohen_kappa(pair: _Ratings[_Class]) -> float | None:
    first, second = _shares(pair, slice(0, 1)), _shares(pair, slice(1, 2))
    chance = sum(share * second[rating] for rating, share in first.items() if rating in second)
    return None if chance == 1 or not pair else _beyond_chance(_observed(pair), chance)


def _fleiss_kappa(observed: Fraction, shares: Iterable[Fraction]) -> float | None:
    chance = sum(share * share for share in shares)
    return None if chance == 1 else _beyond_chance(observed, chance)


def _gwet_ac1(observed: Fraction, shares: Iterable[Fraction], classes: int) -> float:
    return _beyond_chance(observed, sum(share * (1 - share) / (classes - 1) for share in shares))


def _jaccard(first: Answer, second: Answer) -> Fraction:
    if first == second or NON_ANSWER in (first, second):
        return Fraction(first == second)
    a, b = set(first.labels), set(second.labels)
    return Fraction(len(a & b), len(a | b))


def _mean_if_defined(kappas: Sequence[float | None]) -> float | None:
    defined = [kappa for kappa in kappas if kappa is not None]
    return mean(defined) if len(defined) == len(kappas) else None


_Pairs = dict[tuple[Labels, Labels], Fraction]
_NO_ANSWER: Labels = ("",)


class Alphas(Record):
    """Krippendorff's alphas. Each is None if all ratings are alike, or if it does not apply."""

    krippendorff_alpha: float | None
    ordinal_alpha: float | None


class BesideRaters(Record):
    # The examples that have several ratings.
    n: int
    among_raters: Alphas
    # In the order of the runs.
    runs: tuple[Alphas, ...]


def alphas(taxonomy: Taxonomy, examples: Iterable[Sequence[Labels]]) -> Alphas:
    """Compute the alphas from each example's ratings, leaving out any with fewer than two."""
    pairs: _Pairs = defaultdict(Fraction)
    for ratings, times in Counter(map(tuple, examples)).items():
        for first, second in permutations(ratings, 2):
            pairs[first, second] += Fraction(times, len(ratings) - 1)
    totals: dict[Labels, Fraction] = defaultdict(Fraction)
    for (first, _), weight in pairs.items():
        totals[first] += weight
    by_chance = sum(totals.values()) ** 2 - sum(total * total for total in totals.values())
    observed = sum(weight for (first, second), weight in pairs.items() if first != second)
    return Alphas(
        krippendorff_alpha=_alpha(observed, by_chance, totals),
        ordinal_alpha=_ordinal(taxonomy, pairs, totals) if taxonomy.ordered else None,
    )


def beside_raters(
    taxonomy: Taxonomy,
    ratings: Mapping[str, Sequence[Labels]],
    runs: Sequence[Sequence[Prediction]],
) -> BesideRaters:
    """Pair each run with each single rating. The raters' vote would be easier to agree with."""

    def against(rating: Labels, row: Prediction) -> Labels:
        if row.outcome is Outcome.OK:
            return taxonomy.as_scored(row.labels)
        if not taxonomy.ordered:
            return _NO_ANSWER
        return (taxonomy.labels[farthest_rank(taxonomy, taxonomy.labels.index(rating[0]))],)

    def paired(run: Sequence[Prediction]) -> list[tuple[Labels, Labels]]:
        return [(rating, against(rating, row)) for row in run for rating in ratings.get(row.id, ())]

    return BesideRaters(
        n=len(ratings),
        among_raters=alphas(taxonomy, ratings.values()),
        runs=tuple(alphas(taxonomy, paired(run)) for run in runs),
    )


def _ordinal(taxonomy: Taxonomy, pairs: _Pairs, totals: dict[Labels, Fraction]) -> float | None:
    """Compute ordinal alpha, in which two levels are as far apart as their middle ranks."""
    middle, below = {}, Fraction()
    for level in sorted(totals, key=lambda labels: [*map(taxonomy.labels.index, labels)]):
        middle[level] = below + totals[level] / 2
        below += totals[level]
    observed = sum(weight * (middle[a] - middle[b]) ** 2 for (a, b), weight in pairs.items())
    by_chance = sum(
        totals[a] * totals[b] * (middle[a] - middle[b]) ** 2 for a, b in product(totals, repeat=2)
    )
    return _alpha(observed, by_chance, totals)


def _alpha(
    observed: Fraction | int, by_chance: Fraction | int, totals: dict[Labels, Fraction]
) -> float | None:
    return float(1 - (sum(totals.values()) - 1) * observed / by_chance) if by_chance else None


VoteUnit = Literal["set", "label", "cascade"]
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
    # The ids that need the last model of a cascade or of three voters. None for any other vote.
    escalated: tuple[str, ...] | None = None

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
    if by == "cascade":
        return _cascade(taxonomy, runs)
    winner_of = _winning_set if by == "set" else _winning_labels
    shortened = {prediction.id for run in runs for prediction in run if prediction.shortened}
    failed = {
        prediction.id for run in runs for prediction in run if prediction.outcome is Outcome.ERROR
    }
    first_outcome = {prediction.id: prediction.outcome for run in runs[:1] for prediction in run}
    predictions, tied, undecided = [], [], []
    consensus: dict[str, Consensus] = {}
    for id_, answers in line_up(taxonomy, runs).items():
        counts = Counter(answer.labels for answer in answers if answer.given)
        most = max(counts.values(), default=0)
        consensus[id_] = "unanimous" if most == len(runs) else "partial" if most > 1 else "split"
        if answers[0] != answers[1] or not answers[0].given:
            undecided.append(id_)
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
        escalated=tuple(undecided) if len(runs) == 3 else None,
    )


def _cascade(taxonomy: Taxonomy, runs: Sequence[Sequence[Prediction]]) -> Vote:
    if len(runs) != 2:
        raise InputError(f"A cascade takes two runs, the cheap one first, and got {len(runs)}.")
    if taxonomy.none_label is None:
        raise InputError("A cascade needs a label for no crisis, or every answer is an alert.")
    first, second = ({row.id: row for row in run} for run in runs)
    predictions, escalated = [], []
    for id_, (answer, _) in line_up(taxonomy, runs).items():
        row = first[id_]
        if not answer.given or names_a_crisis(taxonomy, answer.labels):
            escalated.append(id_)
            row = second[id_]
        # Two models' scores are not on one scale.
        predictions.append(row.model_copy(update={"confidence": None}))
    return Vote(
        predictions=tuple(predictions),
        rule="The second model's answer stands wherever the first alerts or gives no answer.",
        consensus=vote(taxonomy, runs).consensus,
        tied=(),
        escalated=tuple(escalated),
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
