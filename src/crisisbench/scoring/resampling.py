"""The seeded resamples behind intervals and tests.

The bootstrap is Poisson's: each example is drawn a Poisson number of times, once on average. Equal
examples then share a single draw, so the work grows with the distinct answers and not the rows.

A change to any draw needs a new `core.scores.INTERVAL_METHOD`. The draws use only PCG64's raw
stream and plain arithmetic, which are the same on every machine and in every release of numpy.
"""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from crisisbench.core.errors import InputError
from crisisbench.core.scores import Bootstrap
from crisisbench.scoring.counting import Floats

_QUANTILES = 1 << 16
# Resamples are drawn in blocks of this many. Changing it changes which ones a seed gives.
_BLOCK = 10_000
# The work is cut into pieces of these sizes, so that memory stays small.
_GROUPS_AT_ONCE, _RESAMPLES_AT_ONCE, _WEIGHTS_AT_ONCE = 1024, 500, 1 << 16
# A column's sums are in single precision, which is twice as fast, if its total is below this. Each
# is then exact, and a metric's value in a resample is good to `SINGLE_ROUNDING` of its size.
_EXACT_IN_SINGLE = 1 << 19
SINGLE_ROUNDING = 2e-6
_thread_pools = cache(ThreadpoolController)
# Once it has freed a block this large, glibc reuses smaller ones. Until then it asks the system
# for each array anew, which takes up to half of the time. The block is never touched.
np.empty(1 << 24, np.uint8)


class Draw(IntEnum):
    """How many of a group of equal examples a resample counts."""

    BOOTSTRAP = 0
    # A fair coin keeps each one.
    COIN = 1


def check_resampling(bootstrap: Bootstrap, *, least: int) -> None:
    if bootstrap.resamples < least:
        raise InputError(
            f"The number of resamples must be at least {least}, not {bootstrap.resamples}."
        )
    if bootstrap.seed < 0:
        raise InputError(f"The seed must be 0 or more, not {bootstrap.seed}.")


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread. More gain nothing here, and on a busy machine cost tenfold."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@one_thread()
def resampled_sums(
    table: Floats, sizes: NDArray[np.int64], draw: Draw, bootstrap: Bootstrap
) -> list[Floats]:
    """Return each column's sum in every resample. Line i stands for `sizes[i]` equal examples."""
    exact = sizes @ np.abs(table) < _EXACT_IN_SINGLE
    columns = table.T.astype(np.float32 if exact.all() else np.float64, order="C")
    # Many columns are equal, and are summed once.
    distinct = {column.tobytes(): column for column in columns}
    counts = np.array(list(distinct.values()))
    # Groups of one size are numbered, so that each has draws of its own.
    groups = [
        (size, copy) for size, n in sorted(Counter(sizes.tolist()).items()) for copy in range(n)
    ]
    counts = counts[:, np.argsort(sizes, kind="stable")]
    sums = np.zeros((len(counts), bootstrap.resamples), counts.dtype)
    for block, start in enumerate(range(0, bootstrap.resamples, _BLOCK)):
        part = sums[:, start : start + _BLOCK]
        width, seed = part.shape[1], bootstrap.seed
        for lines in _slices(len(groups), _GROUPS_AT_ONCE):
            drawn = np.array([_drawn(width, seed, draw, *group, block) for group in groups[lines]])
            for some in _slices(width, _RESAMPLES_AT_ONCE):
                part[:, some] += counts[:, lines] @ drawn[:, some].astype(counts.dtype)
    by_column = dict(zip(distinct, sums, strict=True))
    # Each column has its own precision, so that no metric depends on which others are asked for.
    return [
        by_column[column.tobytes()].astype(np.float32 if single else np.float64, copy=False)
        for column, single in zip(columns, exact.tolist(), strict=True)
    ]


def bootstrap_weights(units: NDArray[np.intp], bootstrap: Bootstrap) -> Iterator[NDArray[Any]]:
    """Yield how often each example is drawn, with a line for each resample.

    `units` numbers what each example is drawn with: its cluster, or else itself.
    """
    stream, drawn = np.random.PCG64(bootstrap.seed), int(units.max()) + 1
    for some in _slices(bootstrap.resamples, max(1, _WEIGHTS_AT_ONCE // len(units))):
        resamples = some.stop - some.start
        weights = _sample(stream, Draw.BOOTSTRAP, 1, resamples * drawn).reshape(resamples, drawn)
        yield weights.take(units, axis=1)


@lru_cache(maxsize=1024)
def _drawn(width: int, seed: int, draw: Draw, size: int, copy: int, block: int) -> NDArray[Any]:
    """Draw one block for a group. It is kept, since the next run has groups of the same sizes."""
    return _sample(np.random.PCG64([seed, draw, size, copy, block]), draw, size, width)


def _sample(stream: np.random.PCG64, draw: Draw, size: int, count: int) -> NDArray[Any]:
    chances = stream.random_raw(count // 4 + 1).astype("<u8", copy=False).view("<u2")
    return _quantiles(draw, size).take(chances[:count])


@lru_cache(maxsize=64)
def _quantiles(draw: Draw, size: int) -> NDArray[Any]:
    """Tabulate the Poisson or binomial distribution, since looking up is faster than drawing."""
    mean, reach = size // 2 if draw is Draw.COIN else size, 6 * math.isqrt(size) + 10
    values = np.arange(max(0, mean - reach), mean + reach)
    # Each value's chance is that of the value below it, times this.
    steps = (np.maximum(size + 1 - values[1:], 0) if draw is Draw.COIN else size) / values[1:]
    below = np.cumsum(np.cumprod([1, *steps]))
    ends = np.rint(below / below[-1] * _QUANTILES).astype(np.intp)
    return np.repeat(values.astype(np.min_scalar_type(values[-1])), np.diff(ends, prepend=0))


def _slices(length: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, length)) for start in range(0, length, step))
