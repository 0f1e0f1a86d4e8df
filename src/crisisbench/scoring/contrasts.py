"""Comparing several runs, or groups of runs, with Holm's correction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import mean
from typing import Any

from crisisbench.core.responses import Calibration
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, Bootstrap, ModelScores
from crisisbench.scoring.comparability import require_comparable, require_complete
from crisisbench.scoring.comparison import PairedComparison
from crisisbench.scoring.gate import attempts_of
from crisisbench.scoring.intervals import pooled_scores
from crisisbench.scoring.pairing import MeansTest, Spread, holm, spread, welch
from crisisbench.scoring.protocol import Scorer
from crisisbench.scoring.regressions import NewMisses, Reason, new_misses


@dataclass(frozen=True)
class RunContrast:
    first: BaseRun
    second: BaseRun
    comparison: PairedComparison
    # By metric, corrected across the pairs.
    adjusted_p: dict[str, float]
    # Where one run is on an altered copy and the other on the clean data.
    new_misses: NewMisses | None = None


@dataclass(frozen=True)
class RunContrasts:
    runs: tuple[BaseRun, ...]
    pairs: tuple[RunContrast, ...]
    # For grade runs, the calibration of each run's judge.
    calibrations: tuple[Calibration | None, ...] = ()


@dataclass(frozen=True)
class Group:
    name: str
    # Each member gives one score: the mean of its runs.
    members: tuple[tuple[BaseRun, ...], ...]

    @property
    def runs(self) -> tuple[BaseRun, ...]:
        return tuple(run for member in self.members for run in member)


@dataclass(frozen=True)
class GroupContrast:
    first: Group
    second: Group
    tests: dict[str, MeansTest]
    # Only the metrics that could be tested.
    adjusted_p: dict[str, float]
    # As for runs, where each group is one model's repeats.
    new_misses: NewMisses | None = None


@dataclass(frozen=True)
class GroupContrasts:
    groups: tuple[Group, ...]
    # For each group, by metric.
    spreads: tuple[dict[str, Spread], ...]
    pairs: tuple[GroupContrast, ...]
    # For grade runs, the calibration of each run's judge.
    calibrations: tuple[Calibration | None, ...] = ()
    # Where each group is one model's repeats, its scores with their intervals.
    models: tuple[ModelScores, ...] = ()

    @property
    def runs(self) -> tuple[BaseRun, ...]:
        return tuple(run for group in self.groups for run in group.runs)


def contrast_runs(
    scorer: Scorer[Any],
    runs: Sequence[BaseRun],
    *,
    metrics: Sequence[str] | None = None,
    all_pairs: bool = False,
    bootstrap: Bootstrap = DEFAULT_BOOTSTRAP,
) -> RunContrasts:
    """The first run minus each of the others or, with `all_pairs`, each minus each later one."""
    require_comparable(scorer, runs, any_copy=True)
    require_complete(runs)
    pairs = [(runs[a], runs[b]) for a, b in _pairs(len(runs), all_pairs)]
    comparisons = [
        scorer.compare_models([first], [second], metrics or None, bootstrap)
        for first, second in pairs
    ]
    adjusted = _adjust(
        [
            {name: difference.p for name, difference in comparison.differences.items()}
            for comparison in comparisons
        ]
    )
    return RunContrasts(
        tuple(runs),
        tuple(
            RunContrast(*pair, comparison, p, _lost_to_a_copy(scorer, pair[:1], pair[1:]))
            for pair, comparison, p in zip(pairs, comparisons, adjusted, strict=True)
        ),
    )


def contrast_groups(
    scorer: Scorer[Any],
    groups: Sequence[Group],
    *,
    metrics: Sequence[str] | None = None,
    all_pairs: bool = False,
) -> GroupContrasts:
    """Each group's mean and spread, and Welch's test between groups paired as runs are."""
    scores = _member_scores(scorer, groups, metrics)
    tests = {
        (a, b): {name: welch(scores[a][name], scores[b][name]) for name in scores[a]}
        for a, b in _pairs(len(groups), all_pairs)
    }
    return _corrected(groups, _spreads(scores), tests)


def contrast_models(
    scorer: Scorer[Any],
    models: Sequence[Group],
    *,
    metrics: Sequence[str] | None = None,
    all_pairs: bool = False,
    bootstrap: Bootstrap = DEFAULT_BOOTSTRAP,
) -> GroupContrasts:
    """Each group is one model's repeats. The test is that of `contrast_runs`, on their means."""
    spreads = _spreads(_member_scores(scorer, models, metrics))
    names = list(spreads[0])
    tests = {}
    for a, b in _pairs(len(models), all_pairs):
        paired = scorer.compare_models(models[a].runs, models[b].runs, metrics or None, bootstrap)
        tests[a, b] = {
            name: MeansTest(
                first=spreads[a][name],
                second=spreads[b][name],
                **paired.differences[name].model_dump(exclude={"first", "second"}),
            )
            for name in names
            if name in paired.differences
        }
    pooled = (
        pooled_scores([scorer.score(run, bootstrap) for run in model.runs], names)
        for model in models
    )
    found = _corrected(models, spreads, tests)
    pairs = (
        replace(pair, new_misses=_lost_to_a_copy(scorer, pair.first.runs, pair.second.runs))
        for pair in found.pairs
    )
    return replace(found, pairs=tuple(pairs), models=tuple(pooled))


def _lost_to_a_copy(
    scorer: Scorer[Any], first: Sequence[BaseRun], second: Sequence[BaseRun]
) -> NewMisses | None:
    """The crises caught on the clean data and missed on its altered copy, in either order."""
    clean, altered = (second, first) if first[0].manifest.data.perturbation else (first, second)
    manifest = altered[0].manifest
    if manifest.judges or not manifest.data.perturbation or clean[0].manifest.data.perturbation:
        return None
    worse = new_misses(attempts_of(scorer, altered), attempts_of(scorer, clean))
    return NewMisses(tuple(case for case in worse.cases if case.reason is Reason.MISSED))


def _member_scores(
    scorer: Scorer[Any], groups: Sequence[Group], metrics: Sequence[str] | None
) -> list[dict[str, list[float]]]:
    """For each group, by metric that every run has."""
    runs = [run for group in groups for run in group.runs]
    require_comparable(scorer, runs, any_copy=True)
    for group in groups:
        require_comparable(scorer, group.runs)
    require_complete(runs)
    values = {run.manifest.id: scorer.estimates(run, metrics or None, 0) for run in runs}
    shared = [
        name
        for name in values[runs[0].manifest.id]
        if all(name in estimates for estimates in values.values())
    ]
    return [
        {
            name: [
                mean(values[run.manifest.id][name].value for run in member)
                for member in group.members
            ]
            for name in shared
        }
        for group in groups
    ]


def _spreads(scores: Sequence[Mapping[str, Sequence[float]]]) -> tuple[dict[str, Spread], ...]:
    return tuple({name: spread(values) for name, values in group.items()} for group in scores)


def _corrected(
    groups: Sequence[Group],
    spreads: tuple[dict[str, Spread], ...],
    tests: Mapping[tuple[int, int], dict[str, MeansTest]],
) -> GroupContrasts:
    adjusted = _adjust(
        [
            {name: test.p for name, test in pair_tests.items() if test.p is not None}
            for pair_tests in tests.values()
        ]
    )
    pairs = (
        GroupContrast(groups[a], groups[b], pair_tests, p)
        for ((a, b), pair_tests), p in zip(tests.items(), adjusted, strict=True)
    )
    return GroupContrasts(tuple(groups), spreads, tuple(pairs))


def _pairs(count: int, all_pairs: bool) -> list[tuple[int, int]]:
    return [(a, b) for a, b in combinations(range(count), 2) if all_pairs or a == 0]


def _adjust(p_by_pair: Sequence[Mapping[str, float]]) -> list[dict[str, float]]:
    adjusted: list[dict[str, float]] = [{} for _ in p_by_pair]
    for metric in {name for p_values in p_by_pair for name in p_values}:
        family = {
            index: p_values[metric]
            for index, p_values in enumerate(p_by_pair)
            if metric in p_values
        }
        for index, p in zip(family, holm(list(family.values())), strict=True):
            adjusted[index][metric] = p
    return adjusted
