"""The 95% interval of each kind of figure.

docs/statistics.md gives the methods. A change to any stored interval needs a new
`core.scores.INTERVAL_METHOD`.
"""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np

from crisisbench.core.errors import InputError
from crisisbench.core.scores import (
    KAPPA_SCALE,
    Bootstrap,
    Estimate,
    Interval,
)
from crisisbench.scoring.counting import (
    F1,
    Column,
    Counts,
    Floats,
    Formula,
    Macro,
    Mean,
    QuadraticKappa,
    SafetyScore,
    Share,
    Sums,
    Unit,
    tabulate,
)
from crisisbench.scoring.resampling import SINGLE_ROUNDING, Draw, check_resampling, resampled_sums

# The normal distribution's 97.5th percentile.
Z = 1.959963984540054
# Fewer clusters with a hit, or with a miss, cannot show how alike a cluster's examples are.
_FEW_CLUSTERS = 5
# From these degrees of freedom on, a short series gives Student's t to within 0.0002.
_MANY_DEGREES = 30
# Student's 97.5th percentile for 1 to 29 degrees of freedom.
_T_TABLE = (
    12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646, 2.3060, 2.2622, 2.2281,
    2.2010, 2.1788, 2.1604, 2.1448, 2.1314, 2.1199, 2.1098, 2.1009, 2.0930, 2.0860,
    2.0796, 2.0739, 2.0687, 2.0639, 2.0595, 2.0555, 2.0518, 2.0484, 2.0452,
)  # fmt: skip


def wilson_interval(hits: float, total: float) -> Interval:
    """Return Wilson's plain score interval, which the papers use. It can cover less than 95%."""
    if total < 1 or not 0 <= hits <= total:
        raise InputError(f"{hits} of {total} is not a proportion, so it has no interval.")
    centre = hits + Z * Z / 2
    half_width = Z * math.sqrt(hits * (total - hits) / total + Z * Z / 4)
    scale = total + Z * Z
    return (
        0.0 if hits == 0 else (centre - half_width) / scale,
        1.0 if hits == total else (centre + half_width) / scale,
    )


def share_interval(share: float, size: float, correction: float = 0.5) -> Interval:
    """Return Wilson's interval with continuity correction, for `size` independent examples."""
    hits = min(max(share, 0), 1) * size
    low, _ = wilson_interval(max(hits - correction, 0), size)
    _, high = wilson_interval(min(hits + correction, size), size)
    return low, high


def effective_size(hits: Sequence[float], totals: Sequence[float]) -> float:
    """Return how many independent examples a share is worth, from each cluster's counts."""
    counted = [(hit, total) for hit, total in zip(hits, totals, strict=True) if total]
    examples = math.fsum(totals)
    # This is its worth if the examples of each cluster always agree.
    least = examples * examples / math.fsum(total * total for total in totals)
    with_hits = sum(hit > 0 for hit, _ in counted)
    with_misses = sum(hit < total for hit, total in counted)
    if least == examples or min(with_hits, with_misses) < _FEW_CLUSTERS:
        return least
    share = math.fsum(hits) / examples
    variance = _variance_of_mean(counted, share)
    size = share * (1 - share) / variance if variance else math.inf
    return max(least, min(size, examples) / widening(len(counted)) ** 2)


def mean_interval(sums: Sequence[float], sizes: Sequence[float], scale: Interval) -> Interval:
    """Return a t interval for a mean, from the sum and the number of each cluster's values.

    A sample may have met none of the rare extreme values. So each end is found with one more
    cluster, which lies at that end of the scale.
    """
    counted = [(total, size) for total, size in zip(sums, sizes, strict=True) if size]
    count, typical = len(counted), math.fsum(sizes) / len(counted)

    def end(extreme: float, sign: int) -> float:
        mean = (math.fsum(sums) / typical + extreme) / (count + 1)
        variance = _variance_of_mean([*counted, (extreme * typical, typical)], mean)
        return mean + sign * Z * widening(count + 1) * math.sqrt(variance)

    return max(scale[0], end(scale[0], -1)), min(scale[1], end(scale[1], 1))


def _variance_of_mean(clusters: Sequence[tuple[float, float]], mean: float) -> float:
    examples = math.fsum(size for _, size in clusters)
    residuals = [(total - mean * size) / examples for total, size in clusters]
    return math.fsum(residual * residual for residual in residuals)


def percentile_interval(
    draws: Floats, estimate: float, clusters: int | None = None
) -> Interval | None:
    """Return the middle 95% of the defined draws, stretched if need be to hold `estimate`.

    It takes in more of them where they come from resampling a few `clusters`.
    """
    defined = draws[~np.isnan(draws)]
    if not len(defined):
        return None
    tail = int(len(defined) * tail_share(clusters))
    ends = [tail, -1 - tail]
    low, high = np.partition(defined, ends)[ends].tolist()
    return min(low, estimate), max(high, estimate)


@cache
def tail_share(clusters: int | None) -> float:
    """Return the share of the draws that an interval leaves out on each side."""
    return round(statistics.NormalDist().cdf(-Z * widening(clusters)), 6)


def bootstrap_interval(
    draws: Floats, estimate: float, clusters: int | None, most: float, scale: Interval = (0, 1)
) -> Interval | None:
    """Return the percentile interval, stretched to that of a share that varies as much.

    Percentiles alone are too narrow near the ends of the scale, because resampling cannot draw
    an error that was never seen. The share is worth at `most` so many examples.
    """
    if (ends := percentile_interval(draws, estimate, clusters)) is None:
        return None
    start, width = scale[0], scale[1] - scale[0]
    share, error = (estimate - start) / width, standard_error(draws) / width
    size = min(share * (1 - share) / (error * error), most) if error else most
    low, high = share_interval(share, max(1, size / widening(clusters) ** 2))
    return min(ends[0], start + low * width), max(ends[1], start + high * width)


def standard_error(draws: Floats) -> float:
    defined = draws[~np.isnan(draws)]
    if len(defined) < 2 or np.ptp(defined) <= SINGLE_ROUNDING * max(1, abs(defined[0])):
        return 0.0
    # It is rounded, because the last digits of numpy's sums may differ on another machine.
    return float(np.float32(defined.std(ddof=1, dtype=np.float64)))


def student_t(freedom: float) -> float:
    """Return the 97.5th percentile, rounded so that it is the same in each release of SciPy."""
    # The table and the series spare most commands the time that importing SciPy takes.
    if freedom in range(1, _MANY_DEGREES):
        return _T_TABLE[int(freedom) - 1]
    if freedom >= _MANY_DEGREES:
        return Z + 2.3723 / freedom + 2.8225 / (freedom * freedom)
    from scipy.special import stdtrit

    return round(float(stdtrit(freedom, 0.975)), 4)


@cache
def widening(clusters: int | None) -> float:
    """Return the factor by which a margin must grow when it comes from so few clusters."""
    if clusters is None:
        return 1.0
    if clusters < 2:
        return math.inf
    return student_t(clusters - 1) / Z * math.sqrt(clusters / (clusters - 1))


class Sample:
    """One run's counts, which give the value and the interval of any formula.

    A unit is what is independent of the others: an example or, if `clustered`, a cluster.
    """

    def __init__(
        self,
        units: Iterable[Unit],
        count: Callable[[Unit], Counts],
        bootstrap: Bootstrap,
        *,
        clustered: bool = False,
    ) -> None:
        check_resampling(bootstrap, least=0)
        # They are sorted, so that the resamples do not depend on the order of the rows.
        patterns = sorted(Counter(units).items())
        counts = [count(unit) for unit, _ in patterns]
        columns = list(set[Column]().union(*counts))
        table, self._times = tabulate(counts, columns), np.array([times for _, times in patterns])
        drawn = resampled_sums(table, self._times, Draw.BOOTSTRAP, bootstrap)
        self._wanted = bootstrap.resamples > 0
        self._patterns, self._resampled = Sums.named(columns, table.T), Sums.named(columns, drawn)
        self.totals = Sums.named(columns, (self._times @ table)[:, None])
        self.clusters = int(self._times.sum()) if clustered else None

    def total(self, column: Column) -> int:
        return int(self.totals[column][0])

    def by_unit(self, column: Column) -> list[float]:
        return self._for_each_unit(self._patterns[column])

    def interval(self, formula: Formula, correction: float = 0.5) -> Interval | None:
        """Return None where there is nothing to count, or no resamples were asked for."""
        value, counts = float(formula.of(self.totals)[0]), self._patterns
        if math.isnan(value) or not self._wanted:
            return None
        match formula:
            case Share():
                return share_interval(
                    value, self._size(counts[formula.hits], counts[formula.total]), correction
                )
            case Mean():
                return share_interval(value, self._size(formula.sum(counts), counts[formula.total]))
            case F1():
                return self._f1(formula, value, correction)
            case Macro():
                return self._macro(formula, value)
            case SafetyScore():
                draws = formula.of(self._resampled)
                # Where no unit differs from another, each is worth only one rating.
                varies = standard_error(draws) > 0
                most = (
                    self.total(formula.rated)
                    if varies
                    else sum(map(bool, self.by_unit(formula.rated)))
                )
                return bootstrap_interval(draws, value, self.clusters, most, (0, 100))
            case QuadraticKappa():
                draws, most = formula.of(self._resampled), self.total(("examples",))
                return bootstrap_interval(draws, value, self.clusters, most, KAPPA_SCALE)

    def _for_each_unit(self, by_pattern: Floats) -> list[float]:
        values: list[float] = np.repeat(by_pattern, self._times).tolist()
        return values

    def _size(self, hits: Floats, totals: Floats) -> float:
        if totals.max() == 1:
            return int(self._times @ totals)
        return effective_size(self._for_each_unit(hits), self._for_each_unit(totals))

    def _f1(self, formula: F1, value: float, correction: float) -> Interval:
        correct, support, predicted = (self._patterns[column] for column in formula[:3])
        if (support == predicted).all() and formula.support[1:] == ("support",):
            # With one label for each example, micro F1 is the exact match under another name.
            return share_interval(value, self._size(correct, support))
        # F1 is 2J / (1 + J), where J is the plain share TP / (TP + FP + FN).
        size = self._size(correct, support + predicted - correct)
        low, high = share_interval(value / (2 - value), size, correction)
        return 2 * low / (1 + low), 2 * high / (1 + high)

    def _macro(self, formula: Macro, value: float) -> Interval:
        """Cover both the bootstrap's interval and that from each label's own interval.

        The first allows for errors that touch two labels. The second allows for a rare label
        whose few examples happen to be all right or all wrong.
        """
        below, above = [], []
        for support, part in formula.parts_by_support.items():
            if self.total(support):
                own = float(self.totals.or_zero(part)[0])
                # A mean of several shares moves in small steps, so it needs no correction.
                low, high = self.interval(part, correction=0) or (0, 1)
                below.append(own - low)
                above.append(high - own)
        draws = formula.of(self._resampled)
        low, high = percentile_interval(draws, value, self.clusters) or (value, value)
        # With very few clusters, the labels may all err together, and resampling cannot show it.
        few = self.clusters is not None and self.clusters < _FEW_CLUSTERS
        combine = math.fsum if few else _root_sum_of_squares
        return (
            max(0.0, min(low, value - combine(below) / len(below))),
            min(1.0, max(high, value + combine(above) / len(above))),
        )


def _root_sum_of_squares(values: Iterable[float]) -> float:
    return math.sqrt(math.fsum(value * value for value in values))


def pooled_estimate(estimates: Sequence[Estimate], scale: Interval) -> Estimate:
    """Return the mean of a model's repeats. Its interval also covers how the repeats vary."""
    if len(estimates) == 1:
        return estimates[0]
    values = [estimate.value for estimate in estimates]
    mean = statistics.mean(values)
    ends = [estimate.interval for estimate in estimates if estimate.interval]
    if len(ends) < len(estimates):
        return Estimate(value=mean, interval=None)
    low, high = (statistics.mean(side) for side in zip(*ends, strict=True))
    if error := statistics.stdev(values) / math.sqrt(len(values)):
        between = student_t(len(values) - 1) * error
        low = max(scale[0], mean - _root_sum_of_squares([mean - low, between]))
        high = min(scale[1], mean + _root_sum_of_squares([high - mean, between]))
    return Estimate(value=mean, interval=(low, high))
