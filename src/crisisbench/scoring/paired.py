"""Two runs' counts on the same examples, resampled together."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from crisisbench.core.records import ROUNDING
from crisisbench.scoring.counts import Column, Counts, Floats, Sums, Unit, name_sums, tabulate
from crisisbench.scoring.formulas import Formula, Share, or_zero
from crisisbench.scoring.resampling import bootstrap_sums, coin_toss_sums
from crisisbench.scoring.significance import mcnemar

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
