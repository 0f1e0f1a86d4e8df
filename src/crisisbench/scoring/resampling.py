"""Seeded resamples of summed counts, drawn a few at a time so that memory stays small.

Only RandomState and PCG64 are used: numpy keeps their streams the same in every release, and
does not promise that for Generator.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from crisisbench.core.errors import InputError
from crisisbench.core.records import ordered_sum
from crisisbench.core.scores import Interval
from crisisbench.scoring.counting import Floats, Integers
from crisisbench.scoring.intervals import tail_share

_CELLS_PER_CHUNK = 1 << 18
# Draws are kept for the next run while they take at most 64 MB.
_MOST_SHARED_CELLS = 1 << 25
# One binomial draw takes about as long as drawing this many examples. Changing it changes
# which resamples a seed gives.
_EXAMPLES_PER_BINOMIAL = 8
_thread_pools = cache(ThreadpoolController)


def check_resampling(resamples: int, seed: int, *, least: int) -> None:
    if resamples < least:
        raise InputError(f"The number of resamples must be at least {least}, not {resamples}.")
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS threads gain nothing on products this small, and on a busy machine cost tenfold."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@one_thread()
def bootstrap_sums(
    table: Floats, repeats: NDArray[np.int64], resamples: int, seed: int
) -> Integers:
    """Column sums over examples drawn with replacement. `repeats[i]` examples share line i."""
    examples, lines = int(repeats.sum()), len(repeats)
    narrow = _narrowed(table, examples * np.abs(table).max(initial=0))
    sums = np.empty((table.shape[1], resamples), np.int32)
    if examples > _EXAMPLES_PER_BINOMIAL * lines:
        random = np.random.RandomState(np.random.PCG64(seed))
        for chunk in chunks(resamples, max(table.shape)):
            weights = random.multinomial(examples, repeats / examples, sums[:, chunk].shape[1])
            sums[:, chunk] = narrow.T @ weights.astype(narrow.dtype).T
        return sums.T
    ends = np.concatenate([[0], np.cumsum(repeats)])
    draw = _shared_draws if examples * resamples <= _MOST_SHARED_CELLS else _draws
    for chunk, drawn_before in draw(examples, resamples, seed):
        sums[:, chunk] = narrow.T @ np.diff(drawn_before[ends], axis=0).astype(narrow.dtype)
    return sums.T


def _draws(examples: int, resamples: int, seed: int) -> Iterator[tuple[slice, NDArray[Any]]]:
    """For each position and resample, how many of its draws fell before that position."""
    random = np.random.RandomState(np.random.PCG64(seed))
    for chunk in chunks(resamples, examples):
        size = len(range(resamples)[chunk])
        drawn = (random.random_sample((size, examples)) * examples).astype(np.intp)
        drawn += np.arange(size)[:, None] * (examples + 1) + 1
        counts = np.bincount(drawn.ravel(), minlength=size * (examples + 1)).reshape(size, -1)
        yield chunk, counts.cumsum(axis=1).T.astype(np.min_scalar_type(examples), order="C")


def bootstrap_weights(examples: int, resamples: int, seed: int) -> Iterator[NDArray[np.int64]]:
    """How often each example is drawn, with a line for each resample."""
    draw = _shared_draws if examples * resamples <= _MOST_SHARED_CELLS else _draws
    for _, drawn_before in draw(examples, resamples, seed):
        yield np.diff(drawn_before, axis=0).T.astype(np.int64, order="C")


@lru_cache(maxsize=2)
def _shared_draws(examples: int, resamples: int, seed: int) -> list[tuple[slice, NDArray[Any]]]:
    """All runs on one gold draw the same positions."""
    return list(_draws(examples, resamples, seed))


def _narrowed(table: Floats, largest_sum: float) -> NDArray[np.floating]:
    """Single precision is twice as fast, and as exact while every sum is below 2**24."""
    return table.astype(np.float32) if largest_sum < 1 << 24 else table


@one_thread()
def coin_toss_sums(table: Floats, resamples: int, seed: int) -> Integers:
    """Column sums over the lines that a fair coin keeps."""
    bits = np.random.PCG64(seed)
    lines = len(table)
    used = table.any(axis=0)
    narrow = _narrowed(table[:, used], np.abs(table).sum(axis=0).max(initial=0))
    sums = np.zeros((resamples, table.shape[1]), np.int32, order="F")
    for chunk in chunks(resamples, max(table.shape)):
        words = bits.random_raw((len(sums[chunk]), lines // 64 + 1)).astype("<u8")
        kept = np.unpackbits(words.view(np.uint8), axis=1, count=lines)
        sums[chunk, used] = kept.astype(narrow.dtype) @ narrow
    return sums


def chunks(resamples: int, width: int, *, cells: int = _CELLS_PER_CHUNK) -> Iterator[slice]:
    step = max(1, cells // max(width, 1))
    return (slice(start, start + step) for start in range(0, resamples, step))


def percentile_interval(
    values: Floats, estimate: float, clusters: int | None = None
) -> Interval | None:
    """The middle 95% of the values that are defined, stretched if need be to hold `estimate`.

    It takes in more of them where they come from resampling a few `clusters`.
    """
    defined = np.sort(values[~np.isnan(values)])
    if not len(defined):
        return None
    tail = int(len(defined) * tail_share(clusters)) if clusters else len(defined) // 40
    return min(float(defined[tail]), estimate), max(float(defined[-1 - tail]), estimate)


# Large, because `_add_in_order` loops over the lines once for each chunk.
_CELLS_PER_SUM = 1 << 20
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
    for chunk in chunks(resamples, len(lines), cells=_CELLS_PER_SUM):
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
