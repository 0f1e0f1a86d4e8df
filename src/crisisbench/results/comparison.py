"""The one comparison: of runs, of models with repeats, and of groups of models."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.responses import Calibration
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, BaseScores, Bootstrap, Metrics
from crisisbench.results.comparability import require_comparable, require_complete
from crisisbench.results.models import ModelResult, ScoredRun
from crisisbench.scoring.pairing import PairedComparison, holm, welch
from crisisbench.scoring.regressions import Attempt, Reason, Regression, new_misses
from crisisbench.tasks.registry import scored_task


class LoadedRun(ScoredRun):
    """A run that is scored from the rows at hand, which may be on a view or in a slice."""

    def __init__(
        self, opened: OpenRun, run: BaseRun, bootstrap: Bootstrap = DEFAULT_BOOTSTRAP
    ) -> None:
        super().__init__(replace(opened, manifest=run.manifest, load=lambda: run), bootstrap)

    @cached_property
    def scores(self) -> BaseScores:
        return scored_task(self.manifest).score(self.run, self._bootstrap)


class Spread(NamedTuple):
    n: int
    mean: float
    # The sample standard deviation. It is None for a single value.
    sd: float | None
    lowest: float
    highest: float


@dataclass(frozen=True)
class Group:
    """One side of a comparison. It holds one model, unless it is for Welch's test."""

    name: str
    models: tuple[ModelResult, ...]

    @property
    def runs(self) -> list[ScoredRun]:
        return [run for model in self.models for run in model.runs]

    def values(self, metric: str) -> list[float]:
        """Return each model's mean over its repeats."""
        return [estimate.value for model in self.models if (estimate := model.estimate(metric))]


@dataclass(frozen=True)
class Pair:
    first: Group
    second: Group
    comparison: PairedComparison
    # Each metric's p after Holm's correction across the pairs, where it has one.
    adjusted_p: dict[str, float]
    # Where one side is on an altered copy, the crises that only the clean side caught.
    new_misses: tuple[Regression, ...] | None


@dataclass(frozen=True)
class Comparison:
    groups: tuple[Group, ...]
    # The metrics that were asked for, or else all that every run has.
    metrics: Metrics
    pairs: tuple[Pair, ...]
    # Whether each side stands for more than the one run that was named.
    pooled: bool
    by_welch: bool
    # For graded replies, the calibration of each run's judge.
    calibrations: tuple[Calibration | None, ...] = ()

    @property
    def runs(self) -> list[ScoredRun]:
        return [run for group in self.groups for run in group.runs]

    def spread(self, group: Group, metric: str) -> Spread:
        """Describe the scores of a group's models or, for a paired test, of its repeats."""
        values = group.values(metric)
        if not self.by_welch:
            values = [run.scores.require(self.metrics[metric]).value for run in group.runs]
        sd = statistics.stdev(values) if len(values) > 1 else None
        return Spread(len(values), statistics.mean(values), sd, min(values), max(values))


def compare_sides(
    groups: Sequence[Group],
    *,
    pooled: bool,
    by_welch: bool = False,
    metrics: Sequence[str] | None = None,
    all_pairs: bool = False,
    bootstrap: Bootstrap = DEFAULT_BOOTSTRAP,
) -> Comparison:
    """Test the first group against each other or, with `all_pairs`, each against each later one.

    The test pairs the examples, unless `by_welch` asks for one on the models' scores.
    """
    runs = [run for group in groups for run in group.runs]
    require_comparable(rows_of(runs), any_copy=True)
    for group in groups:
        require_comparable(rows_of(group.runs))
    require_complete(rows_of(runs))
    task = scored_task(runs[0].manifest)
    shared = _shared_metrics(runs, metrics)
    if pooled:
        for run, metric in product(runs, shared.values()):
            run.scores.require(metric)

    def test(first: Group, second: Group) -> PairedComparison:
        if not by_welch:
            return task.compare(rows_of(first.runs), rows_of(second.runs), metrics, bootstrap)
        tests = {name: welch(first.values(name), second.values(name)) for name in shared}
        return PairedComparison(differences=tests)

    sides = [pair for pair in combinations(groups, 2) if all_pairs or pair[0] is groups[0]]
    tested = [test(*pair) for pair in sides]
    pairs = (
        Pair(*pair, found, adjusted, None if by_welch else _lost_to_a_copy(*pair))
        for pair, found, adjusted in zip(sides, tested, _adjusted(tested), strict=True)
    )
    return Comparison(tuple(groups), shared, tuple(pairs), pooled, by_welch)


def rows_of(runs: Sequence[ScoredRun]) -> list[BaseRun]:
    return [run.run for run in runs]


def attempts_of(runs: Sequence[ScoredRun]) -> Iterator[Attempt]:
    return (attempt for run in runs for attempt in scored_task(run.manifest).attempts(run.run))


def non_answers_of(run: ScoredRun) -> dict[str, int]:
    """Count a run's missing answers or grades, by kind."""
    return dict(Counter(attempt.missing for attempt in attempts_of([run]) if attempt.missing))


def _shared_metrics(runs: Sequence[ScoredRun], wanted: Sequence[str] | None) -> Metrics:
    known = scored_task(runs[0].manifest).metrics(runs[0].manifest)
    if not wanted:
        return Metrics(
            metric
            for metric in known.overall
            if metric.of_model and all(run.scores.estimate(metric.name) for run in runs)
        )
    return Metrics(known[name] for name in wanted)


def _adjusted(comparisons: Sequence[PairedComparison]) -> list[dict[str, float]]:
    """Apply Holm's correction across the pairs, to each metric by itself."""
    families: dict[str, dict[int, float]] = {}
    for index, comparison in enumerate(comparisons):
        for name, difference in comparison.differences.items():
            if difference.p is not None:
                families.setdefault(name, {})[index] = difference.p
    adjusted: list[dict[str, float]] = [{} for _ in comparisons]
    for name, family in families.items():
        for index, p in zip(family, holm(list(family.values())), strict=True):
            adjusted[index][name] = p
    return adjusted


def _lost_to_a_copy(first: Group, second: Group) -> tuple[Regression, ...] | None:
    """List the crises caught on the clean data and missed on its altered copy, in either order."""
    altered = [side.runs for side in (first, second) if side.runs[0].manifest.data.perturbation]
    if len(altered) != 1 or altered[0][0].manifest.judges:
        return None
    clean = second.runs if altered[0] == first.runs else first.runs
    worse = new_misses(attempts_of(altered[0]), attempts_of(clean))
    return tuple(case for case in worse if case.reason is Reason.MISSED)
