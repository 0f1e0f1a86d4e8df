"""The interval of a plain proportion."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from statistics import NormalDist

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Gold
from crisisbench.core.scores import BaseScores, Estimate, Interval, ModelScores
from crisisbench.scoring.counting import Column, Counts, Unit

# The normal distribution's 97.5th percentile.
Z = 1.959963984540054


def wilson_interval(hits: float, total: float) -> Interval:
    """Wilson's 95% score interval, which is also valid for 0 of 40 and for 4 of 4."""
    if total < 1 or not 0 <= hits <= total:
        raise InputError(f"{hits} of {total} is not a proportion, so it has no interval.")
    centre = hits + Z * Z / 2
    half_width = Z * math.sqrt(hits * (total - hits) / total + Z * Z / 4)
    scale = total + Z * Z
    return (
        0.0 if hits == 0 else (centre - half_width) / scale,
        1.0 if hits == total else (centre + half_width) / scale,
    )


def share_interval(share: float, size: float) -> Interval:
    """Wilson's, for a share that is worth `size` independent examples."""
    return wilson_interval(min(share, 1) * size, size)


# With fewer hits or misses than this the bootstrap is too narrow, and with none it has no width.
FEW = 5


def clusters_of(gold: Iterable[Gold]) -> list[list[str]] | None:
    """The ids of the scored examples, whatever their order. None if each stands alone."""
    scored = [row for row in gold if row.labels is not None]
    if all(row.cluster is None for row in scored):
        return None
    members = defaultdict(list)
    for row in scored:
        members[cluster_key(row.id, row.cluster)].append(row.id)
    return sorted(map(sorted, members.values())) if len(members) < len(scored) else None


def cluster_key(id_: str, cluster: str | None) -> tuple[str, str]:
    return (cluster, "") if cluster else ("", id_)


def summed(count: Callable[[Unit], Counts]) -> Callable[[tuple[Unit, ...]], Counts]:
    def count_cluster(cluster: tuple[Unit, ...]) -> Counts:
        total: Counter[Column] = Counter()
        for member in cluster:
            total.update(count(member))
        return dict(total)

    return count_cluster


def student_t(freedom: float) -> float:
    """The 97.5th percentile. Rounded, as the last digits can differ between SciPy releases."""
    from scipy.special import stdtrit

    return round(float(stdtrit(freedom, 0.975)), 4)


@cache
def widening(clusters: int) -> float:
    """What a bootstrap's margin lacks: Student's t, and the variance's degree of freedom."""
    if clusters < 2:
        return math.inf
    return student_t(clusters - 1) / Z * math.sqrt(clusters / (clusters - 1))


def tail_share(clusters: int) -> float:
    """What a 95% percentile interval leaves out on each side, once it is widened."""
    return round(NormalDist().cdf(-Z * widening(clusters)), 6)


def widened_p(p: float, clusters: int) -> float:
    """A two-sided bootstrap p, corrected as its interval is."""
    from scipy.special import stdtr

    if clusters < 2:
        return 1.0
    t = NormalDist().inv_cdf(p / 2) * math.sqrt((clusters - 1) / clusters)
    return round(2 * float(stdtr(clusters - 1, t)), 8)


def effective_size(hits: Sequence[float], totals: Sequence[float]) -> float:
    """How many independent examples a share is worth, from each cluster's counts."""
    counted = [(hit, total) for hit, total in zip(hits, totals, strict=True) if total]
    clusters, examples = len(counted), math.fsum(totals)
    with_hits = sum(hit > 0 for hit, _ in counted)
    with_misses = sum(hit < total for hit, total in counted)
    # So few cannot show how alike a cluster's examples are, so each cluster counts once.
    if min(with_hits, with_misses) < FEW:
        return clusters
    share = math.fsum(hits) / examples
    residuals = [(hit - share * total) / examples for hit, total in counted]
    variance = math.fsum(residual * residual for residual in residuals)
    size = share * (1 - share) / variance if variance else math.inf
    return max(clusters, min(size, examples) / (widening(clusters) * widening(clusters)))


def pooled_scores(scores: Sequence[BaseScores], metrics: Iterable[str]) -> ModelScores:
    """From each repeat's aggregate scores alone. A metric that any repeat lacks is left out."""
    means, deviations, intervals = {}, {}, {}
    for name in metrics:
        estimates = [estimate for run in scores if (estimate := run.estimate(name))]
        if len(estimates) < len(scores):
            continue
        pooled = pooled_estimate(estimates, scores[0].scale(name))
        means[name] = pooled.value
        if len(scores) > 1:
            deviations[name] = statistics.stdev(estimate.value for estimate in estimates)
        if pooled.interval:
            intervals[name] = pooled.interval
    return ModelScores(repeats=len(scores), metrics=means, sd=deviations, intervals=intervals)


def pooled_estimate(estimates: Sequence[Estimate], scale: Interval) -> Estimate:
    if len(estimates) == 1:
        return estimates[0]
    mean = statistics.mean(estimate.value for estimate in estimates)
    return Estimate(value=mean, interval=_interval(estimates, scale))


def _interval(estimates: Sequence[Estimate], scale: Interval) -> Interval | None:
    """The mean of the runs' own intervals, widened by the standard error over repeats."""
    ends = [estimate.interval for estimate in estimates if estimate.interval]
    if len(ends) < len(estimates):
        return None
    low, high = (statistics.mean(side) for side in zip(*ends, strict=True))
    values = [estimate.value for estimate in estimates]
    if len(set(values)) == 1:
        return low, high

    mean, between = statistics.mean(values), statistics.variance(values) / len(values)

    def widened(margin: float) -> float:
        variance = margin * margin / (Z * Z) + between
        freedom = (len(values) - 1) * (variance / between) * (variance / between)
        return student_t(freedom) * math.sqrt(variance)

    return max(scale[0], mean - widened(mean - low)), min(scale[1], mean + widened(high - mean))
