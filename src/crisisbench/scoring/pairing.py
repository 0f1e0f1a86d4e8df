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
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from crisisbench.core.errors import InputError
from crisisbench.core.records import ROUNDING, Record
from crisisbench.core.scores import Bootstrap, Interval, Metric
from crisisbench.scoring.counting import (
    Column,
    Counts,
    Floats,
    Formula,
    Macro,
    Mean,
    Share,
    Sums,
    Unit,
    or_zero,
    require_value,
    tabulate,
    value_of,
)
from crisisbench.scoring.intervals import (
    Z,
    percentile_interval,
    standard_error,
    student_t,
    tail_share,
    widening,
)
from crisisbench.scoring.resampling import SINGLE_ROUNDING, Draw, check_resampling, resampled_sums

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
_Formulas = Mapping[Metric, Formula]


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

    @property
    def mean(self) -> float:
        return statistics.mean(self.values) if len(self.values) > 1 else self.values[0]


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
    first, second = (model.mean for model in models)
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
    margin = 0.0
    if interval := percentile_interval(deltas, delta, clusters):
        # Resampling cannot draw a disagreement that was never seen, so a few are allowed for.
        unseen = _UNSEEN * (width if math.isfinite(width) else 1) / max(examples, 1)
        low = max(-width, delta - math.hypot(delta - interval[0], unseen))
        high = min(width, delta + math.hypot(interval[1] - delta, unseen))
        margin = (high - low) / 2
        # The interval never contradicts the test.
        if p >= LEVEL:
            interval = min(low, 0.0), max(high, 0.0)
        else:
            interval = (max(low, 0.0), high) if delta > 0 else (low, min(high, 0.0))
    detectable = 0.0
    if clusters is None or clusters >= _FEWEST_SIGNIFICANT_WINS:
        detectable = _DETECTABLE_ERRORS * standard_error(deltas) * widening(clusters)
    if detectable:
        # A gap among rare labels is harder to find than the resamples suggest.
        detectable = max(detectable, margin)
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
        check_resampling(bootstrap, least=1)
        self._formulas, self._bootstrap = formulas, bootstrap
        self._clusters = len(first[0]) if clustered else None
        # Units and repeats are sorted, so that the resamples do not depend on their order.
        line_of = {unit: line for line, unit in enumerate(sorted(set(chain(*first, *second))))}
        mine, theirs = (
            sorted(list(map(line_of.__getitem__, run)) for run in model)
            for model in (first, second)
        )
        # Repeats that all gave the same answers hold what one of them does.
        if mine[0] == mine[-1] and theirs[0] == theirs[-1]:
            mine, theirs = mine[:1], theirs[:1]
        self._models = range(len(mine)), range(len(mine), len(mine) + len(theirs))
        patterns = _patterns(mine, theirs)
        self._times = np.array(list(patterns.values()))
        counts = list(map(count, line_of))
        wanted = set[Column]().union(*(formula.columns for formula in formulas.values()))
        self._columns = list(wanted & set[Column]().union(*counts) | {("examples",)})
        lines = np.array(list(patterns)).T
        self._differ = (lines != lines[0]).any(axis=0)
        # Its axes are the run, the pattern and the column.
        self._counts = tabulate(counts, self._columns)[lines]
        self._totals = [self._named((self._times @ run)[:, None]) for run in self._counts]

    def differences(self, *, required: bool) -> dict[str, Difference]:
        """Test each metric. One with nothing to count is left out, or raises if `required`."""
        formulas, values = {}, {}
        for metric, formula in self._formulas.items():
            value = partial(require_value, metric.name) if required else value_of
            found = [value(formula, totals) for totals in self._totals]
            if None not in found:
                formulas[metric], values[metric] = formula, cast("list[float]", found)
        exact = {
            metric: p for metric, one in formulas.items() if (p := self._mcnemar(one)) is not None
        }
        permuted = {metric: one for metric, one in formulas.items() if metric not in exact}
        gaps = _means(self._swapped_gaps(permuted, *pair) for pair in product(*self._models))
        first, second = (self._repeats(values, model) for model in self._models)
        deltas, by_chance = self._resampled_deltas(formulas), exact | gaps
        return {
            metric.name: self._difference(
                metric, (first[metric], second[metric]), deltas[metric], by_chance[metric]
            )
            for metric in formulas
        }

    def _difference(
        self,
        metric: Metric,
        models: tuple[Repeats, Repeats],
        deltas: Floats,
        by_chance: float | Floats,
    ) -> Difference:
        """`by_chance` is McNemar's exact p, or else the gaps that random swaps gave."""
        delta, clusters = models[0].mean - models[1].mean, self._clusters
        by_prediction = any("predicted" in column for column in self._formulas[metric].columns)
        as_large = abs(delta) - SINGLE_ROUNDING * max(1, *(abs(model.mean) for model in models))

        def p_with(shifts: Floats) -> float:
            if isinstance(by_chance, float):
                return by_chance
            gaps = np.abs(math.copysign(1, delta) * np.abs(by_chance) + shifts)
            p = (int(np.count_nonzero(gaps >= as_large)) + 1) / (len(gaps) + 1)
            # Swaps show that the answers differ. A metric that counts predictions may still be
            # equal, as when a label is named so seldom that its precision is luck.
            if p < LEVEL and by_prediction and _crossing(deltas + shifts) >= tail_share(clusters):
                return max(p, bootstrap_p(deltas + shifts, clusters))
            return p

        return paired_difference(
            metric,
            models,
            deltas,
            "mcnemar" if isinstance(by_chance, float) else "permutation",
            p_with,
            seed=self._bootstrap.seed,
            clusters=self._clusters,
            examples=self._examples(self._formulas[metric]),
        )

    def _examples(self, formula: Formula) -> float:
        """Return n, such that one changed answer moves the metric by about 1 / n."""
        if isinstance(formula, Macro):
            totals = self._totals[0]
            sizes = [size for part in formula.parts_by_support if (size := int(totals[part][0]))]
            steps = [1 / (size + _RARE_LABEL) for size in sizes]
            return len(steps) / math.hypot(*steps) if steps else 0
        counted = formula.total if isinstance(formula, Share | Mean) else ("examples",)
        return min(int(totals[counted][0]) for totals in self._totals)

    def _mcnemar(self, formula: Formula) -> float | None:
        """Return the exact p, where two single runs differ by at most one hit on each unit.

        McNemar's test is then the permutation test, over every possible swap.
        """
        if len(self._counts) > 2 or not isinstance(formula, Share):
            return None
        first, second = (self._named(run.T) for run in self._counts)
        gains = first[formula.hits] - second[formula.hits]
        if (first[formula.total] != second[formula.total]).any() or (np.abs(gains) > 1).any():
            return None
        return mcnemar(int(self._times[gains > 0].sum()), int(self._times[gains < 0].sum()))

    def _repeats(self, by_run: Mapping[Metric, list[float]], model: range) -> dict[Metric, Repeats]:
        values = {metric: [own[run] for run in model] for metric, own in by_run.items()}
        varying = {
            metric: self._formulas[metric] for metric in values if len(set(values[metric])) > 1
        }
        swaps = (
            self._swapped_gaps(varying, *pair, _SWAPS_WITHIN_A_MODEL)
            for pair in combinations(model, 2)
        )
        squares = _means({metric: gaps * gaps for metric, gaps in swap.items()} for swap in swaps)
        noise = {metric: statistics.fmean(each.tolist()) / 2 for metric, each in squares.items()}
        return {metric: Repeats(own, noise.get(metric, 0.0)) for metric, own in values.items()}

    def _swapped_gaps(
        self, formulas: _Formulas, first: int, second: int, resamples: int | None = None
    ) -> dict[Metric, Floats]:
        """Return two runs' gaps after they swap answers on a random half of the units."""
        moved = Sums(
            lambda column: (
                self._tossed[first][column][:resamples] - self._tossed[second][column][:resamples]
            )
        )
        mine = Sums(lambda column: self._totals[first][column].item() - moved[column])
        theirs = Sums(lambda column: self._totals[second][column].item() + moved[column])
        return {
            metric: or_zero(formula.of(mine)) - or_zero(formula.of(theirs))
            for metric, formula in formulas.items()
        }

    def _resampled_deltas(self, formulas: _Formulas) -> dict[Metric, Floats]:
        runs = self._resample(self._counts, self._times, Draw.BOOTSTRAP)
        first, second = (
            _means({metric: one.of(runs[run]) for metric, one in formulas.items()} for run in model)
            for model in self._models
        )
        return {metric: first[metric] - second[metric] for metric in formulas}

    @cached_property
    def _tossed(self) -> list[Sums]:
        """Sum each run's gains over the first run, on the units that one coin picks for all."""
        # A swap changes nothing where all answers are the same, so those units are not drawn.
        counts = self._counts[:, self._differ]
        return self._resample(counts - counts[0], self._times[self._differ], Draw.COIN)

    def _resample(self, counts: Floats, times: NDArray[np.int64], draw: Draw) -> list[Sums]:
        sums = resampled_sums(np.hstack(list(counts)), times, draw, self._bootstrap)
        width = len(self._columns)
        return [self._named(sums[start : start + width]) for start in range(0, len(sums), width)]

    def _named(self, sums: Iterable[Floats]) -> Sums:
        return Sums.named(self._columns, sums)


def _patterns(first: list[list[int]], second: list[list[int]]) -> dict[tuple[int, ...], int]:
    """Count the units on which the runs give each combination of answers.

    Their order is the same whatever the order of the rows and of the two models.
    """
    forward = sorted(Counter(zip(*first, *second, strict=True)).items())
    backward = sorted((one[len(first) :] + one[: len(first)], times) for one, times in forward)
    if forward <= backward:
        return dict(forward)
    return {one[len(second) :] + one[: len(second)]: times for one, times in backward}


def _means(items: Iterable[dict[Metric, Floats]]) -> dict[Metric, Floats]:
    """Add one item at a time, as numpy's own sum may round differently on another machine."""
    totals: dict[Metric, Floats] = {}
    count = 0
    for item in items:
        totals = {metric: totals[metric] + one for metric, one in item.items()} if count else item
        count += 1
    return {metric: total / count for metric, total in totals.items()} if count > 1 else totals


def _crossing(deltas: Floats) -> float:
    """Return the share of the resamples that reach 0 or cross it."""
    tail = min(np.count_nonzero(deltas <= ROUNDING), np.count_nonzero(deltas >= -ROUNDING))
    return int(tail + 1) / int(np.count_nonzero(~np.isnan(deltas)) + 1)


def bootstrap_p(deltas: Floats, clusters: int | None) -> float:
    """Return the two-sided p. With clusters, it is corrected as an interval is."""
    p = min(1.0, 2 * _crossing(deltas))
    if clusters is None:
        return p
    from scipy.special import stdtr

    t = statistics.NormalDist().inv_cdf(p / 2) * math.sqrt((clusters - 1) / clusters)
    return round(2 * float(stdtr(clusters - 1, t)), 8) if clusters > 1 else 1.0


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


def enough_for(tests: int, bootstrap: Bootstrap, *, by_bootstrap: bool) -> Bootstrap:
    """Add resamples if even their smallest p would not stay significant after Holm's correction.

    That p is 1 in the number of resamples for a permutation test, and twice that `by_bootstrap`.
    """
    needed = math.ceil(tests * (1 + by_bootstrap) / LEVEL)
    return bootstrap.model_copy(update={"resamples": max(bootstrap.resamples, needed)})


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
