"""Tests on plain numbers: McNemar's, Holm's correction, and Welch's between groups."""

import math
import statistics
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, combinations, product
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crisisbench.core.errors import InputError
from crisisbench.core.records import ROUNDING, Record
from crisisbench.core.scores import Interval
from crisisbench.scoring.counting import (
    Column,
    Counts,
    Floats,
    Formula,
    Integers,
    Share,
    Sums,
    Unit,
    name_sums,
    or_zero,
    tabulate,
)
from crisisbench.scoring.resampling import bootstrap_sums, coin_toss_sums


class Spread(Record):
    n: int
    mean: float
    # The sample standard deviation. None for a single value.
    sd: float | None
    lowest: float
    highest: float


class MeansTest(Record):
    """First minus second. Welch's test leaves its fields None where no variance is seen."""

    first: Spread
    second: Spread
    delta: float
    t: float | None = None
    degrees_of_freedom: float | None = None
    p: float | None = None
    interval: Interval | None = None
    # Or a paired test between two models, which has no `t` but a detectable difference.
    test: Literal["welch", "mcnemar", "permutation", "bootstrap"] = "welch"
    detectable: float | None = None


def mcnemar(won: int, lost: int) -> float:
    """The exact two-sided p, from the examples that only one of two runs got right."""
    if min(won, lost) < 0:
        raise InputError("The numbers of examples won and lost cannot be negative.")
    tosses = won + lost
    ways, tail = 1, 0
    for heads in range(min(won, lost) + 1):
        tail += ways
        ways = ways * (tosses - heads) // (heads + 1)
    return min(1.0, 2 * tail / (1 << tosses))


def holm(p_values: Sequence[float]) -> tuple[float, ...]:
    """The p-values adjusted for being tested together, in the order given."""
    if not all(0 <= p <= 1 for p in p_values):
        raise InputError("A p-value must be between 0 and 1.")
    adjusted = [0.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return tuple(adjusted)


def spread(values: Sequence[float]) -> Spread:
    if not values or not all(map(math.isfinite, values)):
        raise InputError("A mean needs at least one score, and every score must be finite.")
    return Spread(
        n=len(values),
        mean=statistics.mean(values),
        sd=statistics.stdev(values) if len(values) > 1 else None,
        lowest=min(values),
        highest=max(values),
    )


def welch(first: Sequence[float], second: Sequence[float]) -> MeansTest:
    """Welch's two-sided t-test on two groups of scores, with a 95% interval."""
    a, b = spread(first), spread(second)
    delta = a.mean - b.mean
    # Repeats that never vary show that the models are deterministic, not that they differ.
    if a.sd is None or b.sd is None or a.sd == b.sd == 0:
        return MeansTest(first=a, second=b, delta=delta)

    from scipy.stats import ttest_ind

    with warnings.catch_warnings():
        # SciPy warns of lost precision when one group is constant, which the test allows.
        warnings.simplefilter("ignore", RuntimeWarning)
        test = ttest_ind(first, second, equal_var=False)
    return MeansTest(
        first=a,
        second=b,
        delta=delta,
        t=test.statistic,
        degrees_of_freedom=test.df,
        p=test.pvalue,
        interval=tuple(test.confidence_interval()),
    )


Test = Literal["mcnemar", "permutation", "bootstrap"]


class Paired:
    def __init__(
        self,
        pairs: Iterable[tuple[Unit, Unit]],
        count: Callable[[Unit], Counts],
        formulas: Iterable[Formula],
        *,
        resamples: int,
        seed: int,
    ) -> None:
        self._resamples, self._seed = resamples, seed
        patterns = _in_fixed_order(Counter(pairs))
        self._repeats = np.array(list(patterns.values()))
        self._differ = np.array([first != second for first, second in patterns])
        sides = list(zip(*patterns, strict=True))
        self._columns, table, lines = shared_table(sides, count, formulas)
        self._first, self._second = table[lines]
        # Lists of one, as `PairedModels` has an entry for each repeat.
        self.first_totals = [name_sums(self._columns, self._repeats @ self._first)]
        self.second_totals = [name_sums(self._columns, self._repeats @ self._second)]

    def resampled_deltas(self, formula: Formula) -> Floats:
        first, second = self._resampled
        return formula.of(first) - formula.of(second)

    def test(self, formula: Formula) -> tuple[Test, float]:
        if isinstance(formula, Share) and not self._gains(formula.total).any():
            gains = self._gains(formula.hits)
            # Here McNemar's test is the permutation test, over every possible swap.
            if (np.abs(gains) <= 1).all():
                won, lost = (int(self._repeats[side].sum()) for side in (gains > 0, gains < 0))
                return "mcnemar", mcnemar(won, lost)
        observed = _gap(formula, self.first_totals[0], self.second_totals[0])[0]
        return "permutation", permutation_p(_gap(formula, *self._swapped), observed)

    def _gains(self, column: Column) -> Floats:
        if column not in self._columns:
            return np.zeros(len(self._repeats))
        index = self._columns.index(column)
        gains: Floats = self._first[:, index] - self._second[:, index]
        return gains

    @cached_property
    def _resampled(self) -> tuple[Sums, Sums]:
        both = np.hstack([self._first, self._second])
        sums = bootstrap_sums(both, self._repeats, self._resamples, self._seed)
        first, second = np.hsplit(sums, 2)
        return name_sums(self._columns, first), name_sums(self._columns, second)

    @cached_property
    def _swapped(self) -> tuple[Sums, Sums]:
        """Both runs' sums after swapping answers on a random half of the examples."""
        # A swap changes nothing where the answers are the same, so those are not drawn.
        gains = np.repeat(
            self._first - self._second, np.where(self._differ, self._repeats, 0), axis=0
        )
        swapped = coin_toss_sums(gains, self._resamples, self._seed)
        first, second = (
            (self._repeats @ side).astype(np.int32) for side in (self._first, self._second)
        )
        return name_sums(self._columns, first - swapped), name_sums(self._columns, second + swapped)


def shared_table(
    runs: Sequence[Sequence[Unit]],
    count: Callable[[Unit], Counts],
    formulas: Iterable[Formula],
) -> tuple[list[Column], Floats, NDArray[np.intp]]:
    """The columns needed, a line for each distinct observation, and each run's line numbers."""
    line_of = {pattern: line for line, pattern in enumerate(set(chain(*runs)))}
    counts = [count(pattern) for pattern in line_of]
    wanted = set[Column]().union(*(formula.columns for formula in formulas))
    columns = list(wanted & set[Column]().union(*counts) | {("examples",)})
    lines = np.array([[line_of[observation] for observation in run] for run in runs])
    return columns, tabulate(counts, columns), lines


def permutation_p(by_chance: Floats, observed: float) -> float:
    return (int(np.count_nonzero(by_chance >= observed - ROUNDING)) + 1) / (len(by_chance) + 1)


def _gap(formula: Formula, first: Sums, second: Sums) -> Floats:
    return np.abs(or_zero(formula.of(first)) - or_zero(formula.of(second)))


def _in_fixed_order(
    patterns: Counter[tuple[Unit, Unit]],
) -> dict[tuple[Unit, Unit], int]:
    """The same order whatever the order of the rows, and whichever run is named first."""
    forward = sorted(patterns.items())
    backward = sorted((pair[::-1], times) for pair, times in forward)
    if forward <= backward:
        return dict(forward)
    return {pair[::-1]: times for pair, times in backward}


# Enough to estimate a variance.
_SWAPS_WITHIN_A_MODEL = 1000


class _RunEffect(NamedTuple):
    """What a model's mean varies by when whole runs are better or worse, as with a new seed."""

    variance: float
    degrees_of_freedom: int


class PairedModels:
    """Each run lists its observations in the same order of examples."""

    def __init__(
        self,
        first: Sequence[Sequence[Unit]],
        second: Sequence[Sequence[Unit]],
        count: Callable[[Unit], Counts],
        formulas: Iterable[Formula],
        *,
        resamples: int,
        seed: int,
    ) -> None:
        self._resamples, self._seed = resamples, seed
        runs = [*first, *second]
        self._models = range(len(first)), range(len(first), len(runs))
        self._columns, self._table, self._lines = shared_table(runs, count, formulas)
        self._totals = np.array([self._table[run].sum(axis=0) for run in self._lines], np.int32)
        self.first_totals, self.second_totals = (
            [self._named(self._totals[run]) for run in model] for model in self._models
        )

    def resampled_deltas(self, formula: Formula) -> Floats:
        values, scores = self._values(formula, self._resampled), self._scores(formula)
        first, second = (_mean(values[model]) for model in self._models)
        delta = statistics.mean(scores[0]) - statistics.mean(scores[1])
        # Turned to face one way, so that the order of the models changes only the sign.
        sign = math.copysign(1, delta)
        draws = sign * (first - second - delta)
        return delta + sign * self._with_run_effects(formula, scores, draws)

    def test(self, formula: Formula) -> tuple[Test, float]:
        (first, second), scores = self._models, self._scores(formula)
        gaps = _mean([_mean(self._swapped_gaps(formula, product([run], second))) for run in first])
        by_chance = np.abs(self._with_run_effects(formula, scores, np.abs(gaps)))
        delta = statistics.mean(scores[0]) - statistics.mean(scores[1])
        return "permutation", permutation_p(by_chance, abs(delta))

    def _named(self, sums: Integers) -> Sums:
        return name_sums(self._columns, sums)

    def _values(self, formula: Formula, sums: Integers) -> Floats:
        """For sums of any shape whose last axis is the columns."""
        flat = self._named(sums.reshape(-1, len(self._columns)))
        return formula.of(flat).reshape(sums.shape[:-1])

    def _scores(self, formula: Formula) -> list[list[float]]:
        """Of each model's runs."""
        values = or_zero(self._values(formula, self._totals))
        return [values[model].tolist() for model in self._models]

    def _swapped_gaps(
        self, formula: Formula, pairs: Iterable[tuple[int, int]], resamples: int | None = None
    ) -> Floats:
        """For each pair of runs, their gap after swapping answers on a random half of examples."""
        first, second = map(list, zip(*pairs, strict=True))
        moved = self._tossed[first, :resamples] - self._tossed[second, :resamples]
        swapped = self._totals[first, None] - moved, self._totals[second, None] + moved
        mine, theirs = (or_zero(self._values(formula, sums)) for sums in swapped)
        return mine - theirs

    def _with_run_effects(
        self, formula: Formula, scores: list[list[float]], draws: Floats
    ) -> Floats:
        """Widens draws about 0 into a t distribution, with Satterthwaite's degrees of freedom."""
        effects = self._run_effects(formula, scores)
        added = math.fsum(effect.variance for effect in effects)
        defined = draws[~np.isnan(draws)]
        if not added or not len(defined):
            return draws
        total = added + _mean_square(defined)
        doubt = math.fsum(variance * variance / freedom for variance, freedom in effects)
        freedom = total * total / doubt
        random = np.random.RandomState(np.random.PCG64(self._seed).jumped())
        shifted = draws + math.sqrt(added) * random.standard_normal(len(draws))
        return shifted / np.sqrt(random.chisquare(freedom, len(draws)) / freedom)

    def _run_effects(self, formula: Formula, scores: list[list[float]]) -> list[_RunEffect]:
        # A single run is taken to vary as the other model's runs do.
        single_runs = sum(len(model) == 1 for model in self._models)
        effects = []
        for model, values in zip(self._models, scores, strict=True):
            if len(set(values)) > 1:
                # The swaps already cover answers that vary one example at a time.
                gaps = self._swapped_gaps(formula, combinations(model, 2), _SWAPS_WITHIN_A_MODEL)
                excess = max(0.0, statistics.variance(values) - _mean_square(gaps.ravel()) / 2)
                effects.append(_RunEffect(excess * (1 / len(model) + single_runs), len(model) - 1))
        return effects

    @cached_property
    def _resampled(self) -> Integers:
        table = np.hstack([self._table[run] for run in self._lines])
        once = np.ones(len(table), np.int64)
        return self._by_run(bootstrap_sums(table, once, self._resamples, self._seed))

    @cached_property
    def _tossed(self) -> Integers:
        """Each run's sums over the examples that a coin picks. One coin serves all runs."""
        # A swap changes nothing where all answers are the same, so those are not drawn.
        differing = self._lines[:, (self._lines != self._lines[0]).any(axis=0)]
        table = np.hstack([self._table[run] for run in differing])
        return self._by_run(coin_toss_sums(table, self._resamples, self._seed))

    def _by_run(self, sums: Integers) -> Integers:
        """Indexed by run, resample and column."""
        return np.ascontiguousarray(np.stack(np.hsplit(sums, len(self._lines))))


def _mean(lines: Floats | Sequence[Floats]) -> Floats:
    """Added one at a time, as numpy's own sum may round differently on another machine."""
    total: Floats = sum(lines[1:], lines[0])
    return total / len(lines)


def _mean_square(values: Floats) -> float:
    return statistics.fmean((values * values).tolist())
