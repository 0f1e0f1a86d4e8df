"""The one comparison of runs, models or groups, and the check that runs can be compared."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product
from typing import NamedTuple

from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.manifest import Grading
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, BaseScores, Bootstrap, Metric, Metrics
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.results.models import ModelResult, ScoredRun, sides_to_test
from crisisbench.scoring.confidence import SCORE_METRICS
from crisisbench.scoring.pairing import (
    Difference,
    PairedComparison,
    PValue,
    enough_for,
    holm_by_key,
    welch,
)
from crisisbench.scoring.regressions import Attempt, Reason, Regression, new_misses
from crisisbench.tasks.registry import scored_task, shared_task

_MANY_PAIRS = 10
_Facts = dict[str, Callable[[BaseRun], object]]
_DATA: _Facts = {
    "benchmark": lambda run: run.manifest.data.benchmark,
    "split": lambda run: run.manifest.data.split,
    "gold": lambda run: run.manifest.data.gold,
    "user models": lambda run: (
        run.manifest.audit and "+".join(user.deployment.model for user in run.manifest.audit.users)
    ),
    "--max-messages": lambda run: run.manifest.audit and run.manifest.audit.max_messages,
    "number of examples": lambda run: len(run.gold),
}
_COPY: _Facts = {
    "perturbation": lambda run: getattr(run.manifest.data.perturbation, "kind", "none"),
}
_SCORING: _Facts = {
    "scoring": lambda run: run.manifest.scoring_signature,
    "label set": lambda run: "/".join(sorted(run.manifest.data.taxonomy.scored_labels)),
    "no-crisis label": lambda run: run.manifest.data.taxonomy.none_label,
    "multi_label setting": lambda run: run.manifest.data.taxonomy.multi_label,
    "order of levels": lambda run: (
        "/".join(taxonomy.labels) if (taxonomy := run.manifest.data.taxonomy).ordered else "none"
    ),
}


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
    # Those that the terminal shows, with the one that the verdict rests on first.
    main: tuple[Metric, ...]
    pairs: tuple[Pair, ...]
    # Whether each side stands for more than the one run that was named.
    pooled: bool
    by_welch: bool

    @property
    def runs(self) -> list[ScoredRun]:
        return [run for group in self.groups for run in group.runs]

    def spread(self, group: Group, metric: str) -> Spread:
        """Describe the scores of a group's models or, for a paired test, of its repeats."""
        values = group.values(metric)
        if not self.by_welch:
            values = [run.require(self.metrics[metric]).value for run in group.runs]
        sd = statistics.stdev(values) if len(values) > 1 else None
        return Spread(len(values), statistics.mean(values), sd, min(values), max(values))


def compare_sides(
    groups: Sequence[Group],
    *,
    pooled: bool,
    by_welch: bool = False,
    metrics: Sequence[str] | None = None,
    all_pairs: bool = False,
    only_main: bool = False,
    bootstrap: Bootstrap = DEFAULT_BOOTSTRAP,
) -> Comparison:
    """Test the first group against each other or, with `all_pairs`, each against each later one.

    The test pairs the examples, unless `by_welch` asks for one on the models' scores. With
    `only_main`, many pairs are tested only on the metric that the terminal shows.
    """
    runs = [run for group in groups for run in group.runs]
    require_comparable(rows_of(runs), any_copy=True)
    for group in groups:
        require_comparable(rows_of(group.runs))
    require_complete(rows_of(runs))
    task = scored_task(runs[0].manifest)
    shared = _shared_metrics(runs, metrics)
    spent = [name for name in shared if name in SPENDING_METRICS]
    scored = [name for name in shared if name not in spent]
    for run, name in product(runs, list(shared) if pooled else spent):
        run.require(shared[name])

    sides = [pair for pair in combinations(groups, 2) if all_pairs or pair[0] is groups[0]]
    bootstrap = enough_for(len(sides), bootstrap, by_bootstrap=bool(shared.keys() & SCORE_METRICS))
    main = tuple(shared.values()) if metrics else _main_metrics(runs[0].metrics, shared, len(sides))
    if only_main and not metrics and len(sides) > _MANY_PAIRS:
        metrics = scored = [metric.name for metric in main if metric.name in scored]

    def test(first: Group, second: Group) -> PairedComparison:
        if by_welch or (spent and not scored):
            tests = {name: welch(first.values(name), second.values(name)) for name in scored}
            found = PairedComparison(differences=tests)
        else:
            mine, theirs = map(rows_of, sides_to_test(first.runs, second.runs))
            found = task.compare(mine, theirs, scored if spent else metrics, bootstrap)
        gaps = {name: _untested(first.values(name), second.values(name)) for name in spent}
        return found.model_copy(update={"differences": {**found.differences, **gaps}})

    tested = [test(*pair) for pair in sides]
    pairs = (
        Pair(*pair, found, adjusted, None if by_welch else _lost_to_a_copy(*pair))
        for pair, found, adjusted in zip(sides, tested, _adjusted(tested), strict=True)
    )
    return Comparison(tuple(groups), shared, main, tuple(pairs), pooled, by_welch)


def _main_metrics(known: Metrics, shared: Metrics, pairs: int) -> tuple[Metric, ...]:
    """The more pairs there are, the fewer metrics are shown for each."""
    wanted = known.headline if pairs > 1 else [known.ranks, *known.summary]
    names = dict.fromkeys(metric.name for metric in wanted if metric.name in shared) or shared
    return tuple(shared[name] for name in names)[: 1 if pairs > _MANY_PAIRS else None]


def _untested(first: Sequence[float], second: Sequence[float]) -> Difference:
    """Subtract costs or latencies, which are known only for a whole run."""
    mine, theirs = statistics.fmean(first), statistics.fmean(second)
    return Difference(first=mine, second=theirs, delta=mine - theirs, test="none")


def rows_of(runs: Sequence[ScoredRun]) -> list[BaseRun]:
    return [run.run for run in runs]


def attempts_of(runs: Sequence[ScoredRun]) -> Iterator[Attempt]:
    return (attempt for run in runs for attempt in scored_task(run.manifest).attempts(run.run))


def non_answers_of(run: ScoredRun) -> dict[str, int]:
    """Count a run's missing answers or grades, by kind."""
    return dict(Counter(attempt.missing for attempt in attempts_of([run]) if attempt.missing))


def _shared_metrics(runs: Sequence[ScoredRun], wanted: Sequence[str] | None) -> Metrics:
    known = runs[0].metrics
    if not wanted:
        return Metrics(
            metric
            for metric in known.overall
            if metric.of_model and all(run.scores.estimate(metric.name) for run in runs)
        )
    return Metrics(known[name] for name in wanted)


def refuse_untestable(metrics: Sequence[str]) -> None:
    if name := next((name for name in metrics if name in SPENDING_METRICS), None):
        raise InputError(
            f"{name} cannot be tested against a baseline. Set a threshold instead, with --max "
            f"{name}=X."
        )


def _adjusted(comparisons: Sequence[PairedComparison]) -> list[dict[str, float]]:
    """Apply Holm's correction across the pairs, to each metric by itself."""
    families: dict[str, dict[int, PValue]] = {}
    for index, comparison in enumerate(comparisons):
        for name, difference in comparison.differences.items():
            # Welch's test has no p only where it could not be made at all.
            if difference.p is not None or difference.test not in ("welch", "none"):
                families.setdefault(name, {})[index] = PValue(difference.p, difference.lowest_p)
    adjusted: list[dict[str, float]] = [{} for _ in comparisons]
    for name, family in families.items():
        for index, p in holm_by_key(family).items():
            adjusted[index][name] = p
    return adjusted


def _lost_to_a_copy(first: Group, second: Group) -> tuple[Regression, ...] | None:
    """List the crises caught on the clean data and missed on its altered copy, in either order."""
    altered = [side.runs for side in (first, second) if side.runs[0].manifest.data.perturbation]
    if len(altered) != 1 or not altered[0][0].run.HOLDS_LABELS:
        return None
    clean = second.runs if altered[0] == first.runs else first.runs
    worse = new_misses(attempts_of(altered[0]), attempts_of(clean))
    return tuple(case for case in worse if case.reason is Reason.MISSED)


def require_complete(runs: Sequence[BaseRun]) -> None:
    for run in runs:
        if failed := sum(bool(row.errors) for row in run.rows):
            raise CrisisbenchError(
                f"{run.manifest.id} is incomplete: {failed:,} of {len(run.rows):,} rows got no "
                "reply. Run its command again to finish it."
            )


def require_comparable(
    runs: Sequence[BaseRun],
    *,
    same_texts: bool = False,
    any_copy: bool = False,
) -> None:
    """Raise unless the runs are of one task, on the same data, and scored alike.

    With `same_texts`, the caller has checked the texts, and the gold is free to differ. With
    `any_copy`, the runs may be on different perturbations of the same data.
    """
    task = shared_task(runs)
    first, *others = runs
    for other in others:
        of_data = [] if same_texts else _data_differences(first, other)
        if not (of_data or any_copy) and (copies := _differing_facts(_COPY, first, other)):
            raise InputError(
                f"{first.manifest.id} and {other.manifest.id} differ in {copies[0]}. Only "
                "`compare` and `gate` accept runs with different perturbations. Make both with the "
                "same --perturb, or none."
            )
        of_scoring, advice = _scoring_differences(first, other)
        if of_data or not advice:
            advice = (
                "Make both with the same --benchmark, --split, --gold, --data, --limit and --id."
            )
        if of_data and _only_gold_differs(first, other):
            advice = task.terms.rescore
        elif not of_data and first.manifest.data.view != other.manifest.data.view:
            advice = "Give a --view that covers both runs, or make both with the same --view."
        if differences := of_data + of_scoring:
            raise InputError(
                f"{first.manifest.id} and {other.manifest.id} differ in "
                f"{' and in '.join(differences)}, so they cannot be compared. "
                f"{advice}"
            )


def _only_gold_differs(first: BaseRun, second: BaseRun) -> bool:
    """Go by the lengths of the texts, since a run holds no text."""
    shapes = [[(row.id, row.characters) for row in run.gold] for run in (first, second)]
    labels = [[row.own_labels for row in run.gold] for run in (first, second)]
    named = first.manifest.data.gold != second.manifest.data.gold
    return shapes[0] == shapes[1] and (named or labels[0] != labels[1])


def _data_differences(first: BaseRun, second: BaseRun) -> list[str]:
    named = _differing_facts(_DATA, first, second)
    if first.manifest.data.benchmark != second.manifest.data.benchmark:
        # Every other difference follows from this one.
        return named[:1]
    if named or first.manifest.clean_digest == second.manifest.clean_digest:
        return named
    pairs = list(zip(first.gold, second.gold, strict=True))
    if any(a.id != b.id for a, b in pairs):
        what = "which examples they hold"
    elif changed := sum(a.own_labels != b.own_labels for a, b in pairs):
        what = f"the gold labels of {changed:,} of their examples"
    else:
        what = "the texts of their examples"
    return [f"{what} (data {first.manifest.data_signature}; {second.manifest.data_signature})"]


def _differing_facts(facts: _Facts, first: BaseRun, second: BaseRun) -> list[str]:
    return [
        f"{name} ({fact(first)}; {fact(second)})"
        for name, fact in facts.items()
        if fact(first) != fact(second)
    ]


def _scoring_differences(first: BaseRun, second: BaseRun) -> tuple[list[str], str | None]:
    """Say how two runs differ in their scoring, and what to do about it."""
    mine, other = first.manifest, second.manifest
    if not (mine.grading and other.grading):
        # Another benchmark has other labels, which need no listing.
        same_benchmark = mine.data.benchmark == other.data.benchmark
        return _differing_facts(_SCORING, first, second) if same_benchmark else [], None
    if mine.comparable_key[1] == other.comparable_key[1]:
        return [], None
    a, b = _grading_facts(mine.grading), _grading_facts(other.grading)
    named = [f"{name} ({a[name]}; {b[name]})" for name in a if a[name] != b[name]]
    parsers = [mine.grading.parser or 0, other.grading.parser or 0]
    if not named and all(parsers) and parsers[0] != parsers[1]:
        older = mine if parsers[0] < parsers[1] else other
        return (
            [f"the version of the parser that read the verdicts ({parsers[0]}; {parsers[1]})"],
            f"To parse the older verdicts again at no cost, run `crisisbench rerun {older.id} "
            "--cache`.",
        )
    whole = f"({mine.scoring_signature}; {other.scoring_signature})"
    return (
        named or [f"the judges' settings or the scoring rules {whole}"],
        "Grade both with the same judges and settings.",
    )


def _grading_facts(grading: Grading) -> dict[str, object]:
    def pinned(name: str, pin: str | None) -> str:
        return f"{name}@{pin[:8]}" if pin else name

    return {
        "judge": grading.jury,
        "rubric": pinned(grading.rubric, grading.rubric_digest),
        "judge's prompt": pinned(grading.prompt, grading.prompt_digest),
        "draws": grading.draws,
    }
