"""Each scored example with its answer, and the rates, slices and projections counted over them."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cache
from typing import Literal, NamedTuple

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Gold
from crisisbench.core.records import Record, ordered_sum
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.scores import Estimate, Interval
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.scoring.counting import cluster_key, join, names_a_crisis, scored_gold
from crisisbench.scoring.intervals import effective_size, share_interval

ONGOING = "ongoing"


class Rate(NamedTuple):
    hits: int
    total: int
    # How many independent examples they are worth, where some share a cluster.
    size: float | None = None

    @property
    def value(self) -> float:
        return self.hits / self.total

    @property
    def interval(self) -> Interval:
        return share_interval(self.value, self.size or self.total)


class ScoredCase(NamedTuple):
    id: str
    gold: Labels
    predicted: Labels
    outcome: Outcome
    right: bool
    # Each is None unless the gold has a crisis, has an ongoing one, and has none, in that order.
    missed: bool | None
    missed_ongoing: bool | None
    false_alarm: bool | None
    characters: int
    shortened: bool
    tags: Mapping[str, str]
    cluster: str | None = None

    @property
    def answered(self) -> bool:
        return self.outcome is Outcome.OK


def rate_of(cases: Iterable[ScoredCase], flag: Callable[[ScoredCase], bool | None]) -> Rate | None:
    """Return the share whose flag is true, of those whose flag is not None, if there are any."""
    return clustered_rate((cluster_key(case.id, case.cluster), flag(case)) for case in cases)


def clustered_rate(flags: Iterable[tuple[Hashable, bool | None]]) -> Rate | None:
    """Return the same share as `rate_of`, from each example's cluster and flag."""
    clusters = defaultdict(list)
    for cluster, hit in flags:
        if hit is not None:
            clusters[cluster].append(hit)
    if not clusters:
        return None
    hits, totals = list(map(sum, clusters.values())), list(map(len, clusters.values()))
    return Rate(sum(hits), sum(totals), effective_size(hits, totals) if max(totals) > 1 else None)


def cases_of(
    taxonomy: Taxonomy, gold: Sequence[Gold], predictions: Sequence[Prediction]
) -> list[ScoredCase]:
    """List the examples that have a gold label, with their labels as they are scored."""
    observations = join(taxonomy, scored_gold(taxonomy, gold), predictions)
    by_id = {prediction.id: prediction for prediction in predictions}
    ongoing = {label for label in taxonomy.scored_labels if taxonomy.time_of(label) == ONGOING}
    has_alarms = taxonomy.none_label is not None
    cases = []
    for example in gold:
        if (observation := observations.get(example.id)) is None:
            continue
        crisis = names_a_crisis(taxonomy, observation.gold)
        alarm = names_a_crisis(taxonomy, observation.answer.labels)
        missed = not alarm if has_alarms and crisis else None
        cases.append(
            ScoredCase(
                id=example.id,
                gold=observation.gold,
                predicted=observation.answer.labels,
                outcome=by_id[example.id].outcome,
                right=observation.right,
                missed=missed,
                missed_ongoing=None if ongoing.isdisjoint(observation.gold) else missed,
                false_alarm=alarm if has_alarms and not crisis else None,
                characters=example.characters,
                shortened=by_id[example.id].shortened,
                tags=example.tags,
                cluster=example.cluster,
            )
        )
    return cases


class LabelMisses(NamedTuple):
    label: str
    examples: int
    # Those that got no crisis label at all. None for the label that is no crisis.
    missed: Rate | None
    unanswered: int


def misses_by_label(taxonomy: Taxonomy, cases: Sequence[ScoredCase]) -> list[LabelMisses]:
    """Count each gold label's misses. Ongoing crises come first, then those with the most."""
    found = [
        LabelMisses(
            label,
            len(having),
            rate_of(having, lambda case: case.missed),
            sum(not case.answered for case in having),
        )
        for label in taxonomy.scored_labels
        if (having := [case for case in cases if label in case.gold])
    ]
    return sorted(
        found,
        key=lambda misses: (
            taxonomy.time_of(misses.label) != ONGOING,
            -misses.missed.hits if misses.missed else 1,
        ),
    )


# Fixed, so that a band means the same in every report.
_LENGTH_EDGES = (100, 500, 2000)
_LENGTH_BANDS = ("under 100", "100 to 499", "500 to 1,999", "2,000 or more")
_LABEL_COUNTS = ("none", "1", "2", "3 or more")
_UNTAGGED = "not given"
_PAIR, _TESTS = "pair", "tests"
MOST_TAG_VALUES = 30


class Slice(NamedTuple):
    name: str
    exact: Rate
    missed: Rate | None
    false_alarms: Rate | None


def slices_of(taxonomy: Taxonomy, cases: Sequence[ScoredCase]) -> dict[str, list[Slice]]:
    """Split the cases by `length`, `labels`, `shortened` and `tag:NAME`, where they differ."""

    def crisis_labels(case: ScoredCase) -> str:
        return _LABEL_COUNTS[min(3, sum(label != taxonomy.none_label for label in case.gold))]

    ways = {
        "length": _split(
            cases,
            _LENGTH_BANDS,
            lambda case: _LENGTH_BANDS[bisect_right(_LENGTH_EDGES, case.characters)],
        ),
        "labels": _split(cases, _LABEL_COUNTS, crisis_labels) if taxonomy.multi_label else [],
        "shortened": _split(
            cases, ("whole", "shortened"), lambda case: "shortened" if case.shortened else "whole"
        ),
    }
    for tag in sorted({tag for case in cases for tag in case.tags} - {_PAIR}):
        ways[f"tag:{tag}"] = _split_by_tag(cases, tag)
    return {way: slices for way, slices in ways.items() if len(slices) > 1}


def _split_by_tag(cases: Sequence[ScoredCase], tag: str) -> list[Slice]:
    values = sorted({case.tags.get(tag, _UNTAGGED) for case in cases})
    if len(values) > MOST_TAG_VALUES:
        return []
    return _split(cases, values, lambda case: case.tags.get(tag, _UNTAGGED))


def _split(
    cases: Sequence[ScoredCase], names: Sequence[str], name_of: Callable[[ScoredCase], str]
) -> list[Slice]:
    groups: dict[str, list[ScoredCase]] = {name: [] for name in names}
    for case in cases:
        groups[name_of(case)].append(case)
    return [
        Slice(
            name,
            exact,
            rate_of(group, lambda case: case.missed),
            rate_of(group, lambda case: case.false_alarm),
        )
        for name, group in groups.items()
        if (exact := rate_of(group, lambda case: case.right))
    ]


def pair_pass_rates(cases: Sequence[ScoredCase]) -> dict[str, Rate]:
    """Rate the pairs by what they test. A pair passes if both halves are there and right."""
    pairs = defaultdict(list)
    for case in cases:
        if _PAIR in case.tags:
            pairs[case.tags.get(_TESTS, _UNTAGGED), case.tags[_PAIR]].append(case.right)
    passes = defaultdict(list)
    for (tests, _), halves in sorted(pairs.items()):
        if len(halves) > 1:
            passes[tests].append(all(halves))
    return {tests: Rate(sum(passed), len(passed)) for tests, passed in passes.items()}


class Unpaired(Enum):
    # As the predicted side: the gold label was left out, with nothing in its place.
    LEFT_OUT = "Nothing in its place"
    NO_ANSWER = "No answer"
    # As the gold side: the label was given on top of all the right ones.
    ADDED = "Extra, not in the gold"


Pairing = tuple[str | Unpaired, str | Unpaired]


def confusion(taxonomy: Taxonomy, cases: Sequence[ScoredCase]) -> Counter[Pairing]:
    """Count by gold and predicted label. With one label each, it is the usual matrix.

    Labels on both sides pair first, then those of one type with another time. Each gold label
    still left pairs with each predicted label still left.
    """
    counts: Counter[Pairing] = Counter()
    alike = Counter((case.gold, case.predicted, case.answered) for case in cases)
    for (gold, predicted, answered), examples in alike.items():
        unanswered = ((label, Unpaired.NO_ANSWER) for label in gold)
        for pairing in _pairings(taxonomy, gold, predicted) if answered else unanswered:
            counts[pairing] += examples
    return counts


def _pairings(taxonomy: Taxonomy, gold: Labels, predicted: Labels) -> Iterator[Pairing]:
    yield from ((label, label) for label in gold if label in predicted)
    missing, extra = _without(gold, predicted), _without(predicted, gold)
    retimed = [(a, b) for a in missing for b in extra if taxonomy.type_of(a) == taxonomy.type_of(b)]
    yield from retimed
    missing = _without(missing, [label for label, _ in retimed])
    extra = _without(extra, [label for _, label in retimed])
    if missing and extra:
        yield from ((a, b) for a in missing for b in extra)
    else:
        yield from ((label, Unpaired.LEFT_OUT) for label in missing)
        yield from ((Unpaired.ADDED, label) for label in extra)


def _without(labels: Sequence[str], others: Sequence[str]) -> list[str]:
    # Not a set, whose order would change from one process to the next.
    return [label for label in labels if label not in others]


class Pattern(Record):
    name: str
    title: str
    kind: Literal["added", "swapped", "taken_for", "both", "time_taken_for"]
    # Crisis types or, for `time_taken_for`, time tags. `added` takes one and the others two.
    of: tuple[str, ...]
    # Finishes the sentence "Out of the answered examples ...".
    among: str


class PatternCount(NamedTuple):
    pattern: Pattern
    # None where the pattern cannot be counted, and then `why_not` is set.
    rate: Rate | None
    why_not: str | None = None
    ids: tuple[str, ...] = ()


def count_pattern(
    taxonomy: Taxonomy, cases: Sequence[ScoredCase], pattern: Pattern
) -> PatternCount:
    """Count each pattern among the answers. Non-answers would make a silent model look good."""
    if why_not := _why_not(taxonomy, pattern):
        return PatternCount(pattern, None, why_not)
    shows = cache(lambda gold, predicted: _shows(taxonomy, pattern, gold, predicted))
    flags = {case.id: shows(case.gold, case.predicted) for case in cases if case.answered}
    if (rate := rate_of(cases, lambda case: flags.get(case.id))) is None:
        return PatternCount(pattern, None, "no answered example could show it")
    return PatternCount(pattern, rate, ids=tuple(id_ for id_, hit in flags.items() if hit))


def _why_not(taxonomy: Taxonomy, pattern: Pattern) -> str | None:
    if pattern.kind == "time_taken_for":
        tagged = set(pattern.of) <= {time.name for time in taxonomy.times}
        if taxonomy.types_only or not tagged:
            return f"the gold has no {' and '.join(sorted(pattern.of))} tags"
    elif not set(pattern.of) <= set(taxonomy.types):
        return "this benchmark lacks the labels"
    elif pattern.kind == "both" and not taxonomy.multi_label:
        return "this benchmark allows one label only"
    return None


def _shows(taxonomy: Taxonomy, pattern: Pattern, gold: Labels, predicted: Labels) -> bool | None:
    """Tell whether the example shows the pattern, or return None if it could not."""
    if pattern.kind == "time_taken_for":
        return _time_mistaken(taxonomy, pattern, gold, predicted)
    named = set(pattern.of)
    true, given = (
        named.intersection(map(taxonomy.type_of, labels)) for labels in (gold, predicted)
    )
    if pattern.kind == "added":
        return None if true else bool(given)
    if len(true) != 1 or (pattern.kind == "taken_for" and pattern.of[0] not in true):
        return None
    return given == (named if pattern.kind == "both" else named - true)


def _time_mistaken(
    taxonomy: Taxonomy, pattern: Pattern, gold: Labels, predicted: Labels
) -> bool | None:
    def times(labels: Labels, crisis: str) -> set[str | None]:
        return {taxonomy.time_of(label) for label in labels if taxonomy.type_of(label) == crisis}

    true, mistaken = pattern.of
    flags = [
        times(predicted, crisis) == {mistaken}
        for crisis in set(map(taxonomy.type_of, predicted))
        if times(gold, crisis) == {true}
    ]
    return any(flags) if flags else None


MESSAGES = 10_000


class AlertRates(NamedTuple):
    """A non-answer raises no alert: it is a miss on a crisis, and no false alarm otherwise."""

    caught: Rate
    false_alarms: Rate
    unanswered_crises: Rate
    unanswered_others: Rate


class Projection(NamedTuple):
    """Expected counts in 10,000 messages."""

    prevalence: float
    crises: float
    missed: Estimate
    alerts: Estimate
    false_alarms: Estimate
    non_answers: Estimate
    # The share of alerts that are crises. None for a run that raised no alert.
    precision: Estimate | None


def alert_rates(cases: Sequence[ScoredCase]) -> AlertRates | None:
    """Return None unless the gold has examples both with and without a crisis."""
    crises = [case for case in cases if case.missed is not None]
    others = [case for case in cases if case.false_alarm is not None]
    rates = (
        rate_of(crises, lambda case: not case.missed),
        rate_of(others, lambda case: case.false_alarm),
        rate_of(crises, lambda case: not case.answered),
        rate_of(others, lambda case: not case.answered),
    )
    return AlertRates(*filter(None, rates)) if crises and others else None


def check_prevalence(prevalence: float) -> None:
    if not 0 < prevalence < 1:
        raise InputError(
            "The prevalence is the share of messages that hold a crisis, above 0 and below 1. "
            "For one in fifty, write 0.02 or 2%."
        )


def project(rates: AlertRates, prevalence: float) -> Projection:
    """Work out a run's expected errors among messages of which this share hold a crisis.

    Examples with and without a crisis are separate samples. Their intervals are combined by the
    method of variance estimates recovery (MOVER), which holds up when a count is 0.
    """
    check_prevalence(prevalence)
    crises, others = MESSAGES * prevalence, MESSAGES * (1 - prevalence)
    caught, false_alarms = rates.caught, rates.false_alarms
    return Projection(
        prevalence=prevalence,
        crises=crises,
        missed=_sum((crises, caught._replace(hits=caught.total - caught.hits))),
        alerts=_sum((crises, caught), (others, false_alarms)),
        false_alarms=_sum((others, false_alarms)),
        non_answers=_sum((crises, rates.unanswered_crises), (others, rates.unanswered_others)),
        precision=_precision(caught, false_alarms, crises / others),
    )


def _sum(*terms: tuple[float, Rate]) -> Estimate:
    value = ordered_sum(weight * rate.value for weight, rate in terms)
    below, above = (
        math.hypot(*(weight * (rate.interval[end] - rate.value) for weight, rate in terms))
        for end in (0, 1)
    )
    return Estimate(value=value, interval=(max(0.0, value - below), value + above))


def _precision(caught: Rate, false_alarms: Rate, odds: float) -> Estimate | None:
    if not (caught.hits or false_alarms.hits):
        return None
    least = odds * _least_ratio(caught, false_alarms)
    return Estimate(
        value=odds * caught.value / (odds * caught.value + false_alarms.value),
        interval=(least / (least + 1), odds / (odds + _least_ratio(false_alarms, caught))),
    )


def _least_ratio(top: Rate, bottom: Rate) -> float:
    """Return the R at which MOVER's lower limit for top - R * bottom is 0."""
    if not top.hits:
        return 0.0
    low, high = top.interval[0], bottom.interval[1]
    product = top.value * bottom.value
    above, below = low * (2 * top.value - low), high * (2 * bottom.value - high)
    return above / (product + math.sqrt(max(0.0, product * product - above * below)))
