"""Tests of the difference between two models. docs/statistics.md gives the methods.

A model is its repeats, or one run. An example is resampled or swapped with all of its answers, so
repeats never count as further examples.
"""

import math
import statistics
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, combinations, product
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from pydantic import Field

from crisisbench.core.errors import InputError
from crisisbench.core.records import ROUNDING, Record
from crisisbench.core.scores import Bootstrap, Interval, Metric
from crisisbench.scoring.counting import (
    Column,
    Counts,
    Floats,
    Formula,
    Integers,
    Macro,
    Mean,
    Share,
    Sums,
    Unit,
    name_sums,
    or_zero,
    require_value,
    tabulate,
    value_of,
)
from crisisbench.scoring.intervals import (
    Z,
    bootstrap_sums,
    check_resampling,
    coin_toss_sums,
    percentile_interval,
    standard_error,
    student_t,
    widening,
)

LEVEL = 0.05
# With fewer runs than this, how much a model varies from run to run is little more than a guess.
ENOUGH_REPEATS = 3
# z(0.975) + z(0.8): a two-sided test at 5% finds a gap of this many standard errors 4 times in 5.
_DETECTABLE_ERRORS = 2.8015852181129683
# Five wins and no loss give p = 0.0625.
_FEWEST_SIGNIFICANT_WINS = 6
# What a sample never shows can still happen this often, on average, in samples of its size.
_UNSEEN = 3
# Each label counts as having this many more examples, or a rare one would swamp that allowance.
_RARE_LABEL = 10
# This many are enough to estimate a variance.
_SWAPS_WITHIN_A_MODEL = 1000

Test = Literal["mcnemar", "permutation", "bootstrap", "welch", "none"]
_Key = TypeVar("_Key")


def _optional() -> Any:
    return Field(None, exclude_if=lambda value: value is None)


class PValue(NamedTuple):
    """A difference's `p` and `lowest_p`."""

    p: float | None
    lowest: float


class Difference(Record):
    first: float
    second: float
    # It is first minus second, also where lower is better.
    delta: float
    # It is None where the metric is undefined for one of the runs, and so taken as 0.
    interval: Interval | None = None
    # It is two-sided, and not corrected for other comparisons. None means too few runs to tell.
    p: float | None = None
    test: Test
    # The smallest true difference that would reach p < 0.05 four times in five.
    detectable: float | None = None
    # Welch's test alone has these.
    t: float | None = _optional()
    degrees_of_freedom: float | None = _optional()
    # The lowest that p could be, where the repeats are too few to show how a model varies.
    # Otherwise it is p. The gate goes by it, so that too few repeats never excuse a loss.
    lowest_p: float = Field(1.0, exclude=True)


class PairedComparison(Record):
    differences: dict[str, Difference]
    # How many examples were paired.
    n: int | None = _optional()
    # For labels, the ids that every run of the first got exactly right and no run of the second,
    # and the reverse.
    won: tuple[str, ...] | None = _optional()
    lost: tuple[str, ...] | None = _optional()
    # For grades, how many conversations have a graded reply in only one of the runs.
    unpaired: int | None = _optional()
    resamples: int | None = _optional()
    seed: int | None = _optional()


class Repeats(NamedTuple):
    """One model's value of a metric in each of its runs."""

    values: Sequence[float]
    # The part of their variance that comes from single answers, which resampling already covers.
    noise: float = 0.0


def paired_difference(
    metric: Metric,
    models: tuple[Repeats, Repeats],
    deltas: Floats,
    test: Test,
    p_with: Callable[[Floats], float],
    *,
    seed: int,
    clusters: int | None,
    examples: float,
) -> Difference:
    """Describe a difference, from its `deltas` in resamples of the `examples` that it counts.

    Whole runs may also be better or worse, as with a new training seed. That shifts each
    resample, and `p_with` gives the p-value under such shifts.
    """
    first, second = (statistics.mean(model.values) for model in models)
    delta, shifts = first - second, np.zeros(len(deltas))
    p = lowest_p = p_with(shifts)
    if variance := _run_variance(*models):
        random = np.random.RandomState(np.random.PCG64(seed).jumped())
        # They face one way, so that the order of the models changes only the sign.
        shifts = math.copysign(math.sqrt(variance), delta) * random.standard_normal(len(deltas))
        p = max(p, p_with(shifts))
        if min(len(model.values) for model in models) >= ENOUGH_REPEATS:
            lowest_p = p
    deltas, width = deltas + shifts, metric.scale[1] - metric.scale[0]
    if interval := percentile_interval(deltas, delta, clusters):
        # Resampling cannot draw a disagreement that was never seen, so a few are allowed for.
        unseen = _UNSEEN * (width if math.isfinite(width) else 1) / max(examples, 1)
        low = max(-width, delta - math.hypot(delta - interval[0], unseen))
        high = min(width, delta + math.hypot(interval[1] - delta, unseen))
        interval = (low, high) if p < LEVEL else (min(low, 0.0), max(high, 0.0))
    detectable = 0.0
    if clusters is None or clusters >= _FEWEST_SIGNIFICANT_WINS:
        detectable = _DETECTABLE_ERRORS * standard_error(deltas) * widening(clusters)
    if test == "mcnemar" and examples and (detectable or not clusters):
        detectable = max(detectable, _FEWEST_SIGNIFICANT_WINS / examples)
    return Difference(
        first=first,
        second=second,
        delta=delta,
        interval=interval,
        p=None if lowest_p < LEVEL <= p else p,
        lowest_p=lowest_p,
        test=test,
        detectable=detectable if ROUNDING < detectable <= width else None,
    )


def _run_variance(first: Repeats, second: Repeats) -> float:
    """Return the variance to add for whole runs that are better or worse.

    A few repeats can understate it, so it is raised until its margin is that of Student's t.
    """
    varying = [model for model in (first, second) if len(set(model.values)) > 1]
    if not varying:
        return 0.0
    # A single run is taken to vary as the other model's runs do.
    single_runs = sum(len(model.values) == 1 for model in (first, second))
    parts = [
        (statistics.variance(values), noise, 1 / len(values) + single_runs, len(values) - 1)
        for values, noise in varying
    ]
    seen = math.fsum(variance * weight for variance, _, weight, _ in parts)
    covered = math.fsum(noise * weight for _, noise, weight, _ in parts)
    doubt = math.fsum((variance * weight) ** 2 / freedom for variance, _, weight, freedom in parts)
    # These are Welch's degrees of freedom, which run too high where one model has few repeats.
    freedom = min(seen * seen / doubt, 2 * min(freedom for *_, freedom in parts))
    return max(0.0, seen * (student_t(freedom) / Z) ** 2 - covered)


class Paired:
    """Two models' counts on the same units, which every run lists in the same order.

    A unit is an example or, if `clustered`, a cluster of them.
    """

    def __init__(
        self,
        first: Sequence[Sequence[Unit]],
        second: Sequence[Sequence[Unit]],
        count: Callable[[Unit], Counts],
        formulas: Mapping[Metric, Formula],
        bootstrap: Bootstrap,
        *,
        clustered: bool = False,
    ) -> None:
        check_resampling(bootstrap.resamples, bootstrap.seed, least=1)
        self._formulas, self._bootstrap = formulas, bootstrap
        self._clusters = len(first[0]) if clustered else None
        # Repeats that all gave the same answers hold what one of them does.
        if all(run == model[0] for model in (first, second) for run in model[1:]):
            first, second = first[:1], second[:1]
        # They are sorted, so that the resamples do not depend on the order of the repeats.
        first, second = (sorted(model, key=tuple) for model in (first, second))
        self._models = range(len(first)), range(len(first), len(first) + len(second))
        patterns = _patterns(first, second)
        self._times = np.array(list(patterns.values()))
        line_of = {unit: line for line, unit in enumerate(set(chain(*patterns)))}
        counts = list(map(count, line_of))
        wanted = set[Column]().union(*(formula.columns for formula in formulas.values()))
        self._columns = list(wanted & set[Column]().union(*counts) | {("examples",)})
        self._table = tabulate(counts, self._columns)
        # For each run and pattern, this is its line in the table.
        self._lines = np.array([[line_of[unit] for unit in pattern] for pattern in patterns]).T
        self._totals = np.array([self._times @ self._table[run] for run in self._lines], np.int32)

    def differences(self, *, required: bool) -> dict[str, Difference]:
        """Test each metric. One with nothing to count is left out, or raises if `required`."""
        found = {}
        for metric, formula in self._formulas.items():
            value = partial(require_value, metric.name) if required else value_of
            if None not in [value(formula, self._named(totals)) for totals in self._totals]:
                found[metric.name] = self._difference(metric, formula)
        return found

    def _difference(self, metric: Metric, formula: Formula) -> Difference:
        first, second = (self._repeats(formula, model) for model in self._models)
        delta = statistics.mean(first.values) - statistics.mean(second.values)
        exact = self._mcnemar(formula)
        gaps = np.zeros(0)
        if exact is None:
            pairs = (product([run], self._models[1]) for run in self._models[0])
            gaps = np.abs(_mean([_mean(self._swapped_gaps(formula, some)) for some in pairs]))

        def p_with(shifts: Floats) -> float:
            if exact is not None:
                return exact
            by_chance = np.abs(math.copysign(1, delta) * gaps + shifts)
            return (int(np.count_nonzero(by_chance >= abs(delta) - ROUNDING)) + 1) / (len(gaps) + 1)

        resampled = self._values(formula, self._resampled)
        return paired_difference(
            metric,
            (first, second),
            _mean(resampled[self._models[0]]) - _mean(resampled[self._models[1]]),
            "permutation" if exact is None else "mcnemar",
            p_with,
            seed=self._bootstrap.seed,
            clusters=self._clusters,
            examples=self._examples(formula),
        )

    def _examples(self, formula: Formula) -> float:
        """Return n, such that one changed answer moves the metric by about 1 / n."""
        totals = self._named(self._totals)
        if isinstance(formula, Macro):
            sizes = [size for part in formula.parts_by_support if (size := int(totals[part][0]))]
            steps = [1 / (size + _RARE_LABEL) for size in sizes]
            return len(steps) / math.hypot(*steps) if steps else 0
        counted = formula.total if isinstance(formula, Share | Mean) else ("examples",)
        return int(totals[counted].min())

    def _mcnemar(self, formula: Formula) -> float | None:
        """Return the exact p, where two single runs differ by at most one hit on each unit.

        McNemar's test is then the permutation test, over every possible swap.
        """
        if len(self._lines) > 2 or not isinstance(formula, Share):
            return None
        first, second = (self._named(self._table[run]) for run in self._lines)
        gains = first[formula.hits] - second[formula.hits]
        if (first[formula.total] != second[formula.total]).any() or (np.abs(gains) > 1).any():
            return None
        return mcnemar(int(self._times[gains > 0].sum()), int(self._times[gains < 0].sum()))

    def _repeats(self, formula: Formula, model: range) -> Repeats:
        values = or_zero(self._values(formula, self._totals[model])).tolist()
        if len(set(values)) == 1:
            return Repeats(values)
        gaps = self._swapped_gaps(formula, combinations(model, 2), _SWAPS_WITHIN_A_MODEL)
        return Repeats(values, statistics.fmean((gaps * gaps).ravel().tolist()) / 2)

    def _swapped_gaps(
        self, formula: Formula, pairs: Iterable[tuple[int, int]], resamples: int | None = None
    ) -> Floats:
        """Return each pair of runs' gap after they swap answers on a random half of the units."""
        first, second = map(list, zip(*pairs, strict=True))
        moved = self._tossed[first, :resamples] - self._tossed[second, :resamples]
        swapped = self._totals[first, None] - moved, self._totals[second, None] + moved
        mine, theirs = (or_zero(self._values(formula, sums)) for sums in swapped)
        return mine - theirs

    def _named(self, sums: Floats | Integers) -> Sums:
        return name_sums(self._columns, sums)

    def _values(self, formula: Formula, sums: Integers) -> Floats:
        """Apply the formula to sums of any shape whose last axis is the columns."""
        flat = self._named(sums.reshape(-1, len(self._columns)))
        return formula.of(flat).reshape(sums.shape[:-1])

    @cached_property
    def _resampled(self) -> Integers:
        table = np.hstack([self._table[run] for run in self._lines])
        return self._by_run(bootstrap_sums(table, self._times, **self._bootstrap.model_dump()))

    @cached_property
    def _tossed(self) -> Integers:
        """Sum each run's gains over the first run, on the units that one coin picks for all."""
        # A swap changes nothing where all answers are the same, so those units are not drawn.
        differ = (self._lines != self._lines[0]).any(axis=0)
        lines = np.repeat(self._lines, np.where(differ, self._times, 0), axis=1)
        gains = np.hstack([self._table[run] - self._table[lines[0]] for run in lines])
        return self._by_run(coin_toss_sums(gains, **self._bootstrap.model_dump()))

    def _by_run(self, sums: Integers) -> Integers:
        """Index the sums by run, resample and column."""
        return np.ascontiguousarray(np.stack(np.hsplit(sums, len(self._lines))))


def _patterns(
    first: Sequence[Sequence[Unit]], second: Sequence[Sequence[Unit]]
) -> dict[tuple[Unit, ...], int]:
    """Count the units on which the runs give each combination of answers.

    Their order is the same whatever the order of the rows and of the two models.
    """
    patterns = Counter(zip(*first, *second, strict=True))

    def forward(pattern: tuple[Unit, ...]) -> tuple[Unit, ...]:
        return pattern

    def backward(pattern: tuple[Unit, ...]) -> tuple[Unit, ...]:
        return pattern[len(first) :] + pattern[: len(first)]

    order = min(forward, backward, key=lambda way: sorted((way(p), n) for p, n in patterns.items()))
    return {pattern: patterns[pattern] for pattern in sorted(patterns, key=order)}


def _mean(lines: Floats | Sequence[Floats]) -> Floats:
    """Add one line at a time, as numpy's own sum may round differently on another machine."""
    total: Floats = sum(lines[1:], lines[0])
    return total / len(lines)


def mcnemar(won: int, lost: int) -> float:
    """Return the exact two-sided p, from the examples that only one of two runs got right."""
    if min(won, lost) < 0:
        raise InputError("The numbers of examples won and lost cannot be negative.")
    tosses = won + lost
    ways, tail = 1, 0
    for heads in range(min(won, lost) + 1):
        tail += ways
        ways = ways * (tosses - heads) // (heads + 1)
    return min(1.0, 2 * tail / (1 << tosses))


def holm_by_key(tests: Mapping[_Key, PValue]) -> dict[_Key, float]:
    """Adjust tests that were made together, and leave out those that need more repeats.

    Those still count in the correction, since dropping a test for its outcome would make the
    others look more significant.
    """
    lowest = holm([test.lowest for test in tests.values()])
    adjusted = holm([1.0 if test.p is None else test.p for test in tests.values()])
    return {
        key: high
        for (key, test), low, high in zip(tests.items(), lowest, adjusted, strict=True)
        if test.p is not None and not (test.lowest < test.p and low < LEVEL <= high)
    }


def holm(p_values: Sequence[float]) -> tuple[float, ...]:
    """Adjust p-values for being tested together, in the order given."""
    if not all(0 <= p <= 1 for p in p_values):
        raise InputError("A p-value must be between 0 and 1.")
    adjusted = [0.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
        adjusted[index] = highest
    return tuple(adjusted)


def welch(first: Sequence[float], second: Sequence[float]) -> Difference:
    """Test two groups of scores with Welch's two-sided t-test."""
    a, b = statistics.mean(first), statistics.mean(second)
    untested = Difference(first=a, second=b, delta=a - b, test="welch")
    # Scores that never vary show that the models are deterministic, not that they differ.
    if min(len(first), len(second)) < 2 or len(set(first)) == len(set(second)) == 1:
        return untested

    from scipy.stats import ttest_ind

    with warnings.catch_warnings():
        # SciPy warns of lost precision when one group is constant, which the test allows.
        warnings.simplefilter("ignore", RuntimeWarning)
        test = ttest_ind(first, second, equal_var=False)
    found = {"t": test.statistic, "degrees_of_freedom": test.df, "p": test.pvalue}
    found |= {"lowest_p": test.pvalue, "interval": tuple(test.confidence_interval())}
    return Difference(**dict(untested) | found)
