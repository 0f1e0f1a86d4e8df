"""Seeded resamples of summed counts, drawn a few at a time so that memory stays small.

Only RandomState and PCG64 are used: numpy keeps their streams the same in every release, and
does not promise that for Generator.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from crisisbench.core.errors import InputError
from crisisbench.scoring.counting import Floats, Integers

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
    """Sum the columns over examples drawn with replacement. `repeats[i]` share line i."""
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
    """Count, for each position and resample, how many of its draws fell before that position."""
    random = np.random.RandomState(np.random.PCG64(seed))
    for chunk in chunks(resamples, examples):
        size = len(range(resamples)[chunk])
        drawn = (random.random_sample((size, examples)) * examples).astype(np.intp)
        drawn += np.arange(size)[:, None] * (examples + 1) + 1
        counts = np.bincount(drawn.ravel(), minlength=size * (examples + 1)).reshape(size, -1)
        yield chunk, counts.cumsum(axis=1).T.astype(np.min_scalar_type(examples), order="C")


def bootstrap_weights(examples: int, resamples: int, seed: int) -> Iterator[NDArray[np.int64]]:
    """Yield how often each example is drawn, with a line for each resample."""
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
    """Sum the columns over the lines that a fair coin keeps."""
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


def chunks(resamples: int, width: int) -> Iterator[slice]:
    step = max(1, _CELLS_PER_CHUNK // max(width, 1))
    return (slice(start, start + step) for start in range(0, resamples, step))
