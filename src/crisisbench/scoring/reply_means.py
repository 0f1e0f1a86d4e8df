"""Means over replies, resampled a whole conversation at a time."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from crisisbench.core.records import ordered_sum
from crisisbench.scoring.counts import Floats
from crisisbench.scoring.resampling import chunks, one_thread

# Large, because `_add_in_order` loops over the lines once for each chunk.
_CELLS_PER_CHUNK = 1 << 20
_GRID = 1 << 20


def cluster_table(clusters: Iterable[Sequence[Sequence[float]]]) -> Floats:
    """A line for each cluster: the sum of each of its rows' values, then its number of rows."""
    return np.array(
        [[*map(ordered_sum, zip(*rows, strict=True)), len(rows)] for rows in clusters], float
    )


def means(sums: Floats) -> Floats:
    """Turns sums of lines of a `cluster_table` into means over their rows."""
    return sums[..., :-1] / sums[..., -1:]


def resampled_sums(table: Floats, resamples: int, seed: int) -> Floats:
    """Column sums over lines drawn with replacement."""
    random = np.random.RandomState(np.random.PCG64(seed))
    return _weighted_sums(
        table,
        resamples,
        lambda repeats, count: random.multinomial(len(table), repeats / len(table), count),
    )


def tossed_sums(table: Floats, resamples: int, seed: int) -> Floats:
    """Column sums over the lines that a fair coin keeps."""
    random = np.random.RandomState(np.random.PCG64(seed))
    return _weighted_sums(
        table,
        resamples,
        lambda repeats, count: random.binomial(repeats, 0.5, (count, len(repeats))),
    )


@one_thread()
def _weighted_sums(
    table: Floats, resamples: int, draw: Callable[[NDArray[np.intp], int], NDArray[np.integer]]
) -> Floats:
    """`draw(repeats, n)` gives n resamples of how often each distinct line is taken."""
    lines, repeats = np.unique(table, axis=0, return_counts=True)
    whole = (lines == lines.round()).all(axis=0)
    sums = np.empty((resamples, table.shape[1]))
    for chunk in chunks(resamples, len(lines), cells=_CELLS_PER_CHUNK):
        weights = draw(repeats, len(sums[chunk])).astype(np.float64, order="F")
        sums[chunk, whole] = weights @ lines[:, whole]
        sums[chunk, ~whole] = _add_in_order(weights, lines[:, ~whole])
    return sums


def _add_in_order(weights: Floats, lines: Floats) -> Floats:
    """`weights @ lines`, whose last bits would depend on the CPU and the BLAS.

    It adds one line at a time and rounds once for each, as a fused multiply-add does. Values are
    split into a coarse and a fine part, so that the products themselves are exact.
    """
    coarse_lines = (lines * _GRID).round() / _GRID
    coarse, fine = np.zeros((2, lines.shape[1], len(weights)))
    for weight, high, low in zip(weights.T, coarse_lines, lines - coarse_lines, strict=True):
        coarse += high[:, None] * weight
        fine += low[:, None] * weight
        # Not a no-op: this rounds the running total to a float.
        fine += coarse
        fine -= coarse
    return (coarse + fine).T
