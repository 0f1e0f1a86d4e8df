"""Paired comparison of models on the same examples. docs/statistics.md gives the methods."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import chain
from statistics import mean

import numpy as np

from crisisbench.core.errors import InputError
from crisisbench.core.examples import Gold
from crisisbench.core.records import Record
from crisisbench.core.runs import Prediction
from crisisbench.core.scores import Interval, Metric
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.scoring.counting import (
    Counts,
    Floats,
    Formula,
    Observation,
    Share,
    Sums,
    Unit,
    count_observation,
    join,
    name_sums,
    require_value,
    scored_gold,
    tabulate,
    value_of,
)
from crisisbench.scoring.intervals import clusters_of, summed, widening
from crisisbench.scoring.labels import find_formula, label_metric, metric_formulas
from crisisbench.scoring.pairing import Paired, PairedModels, Test, holm
from crisisbench.scoring.resampling import check_resampling, percentile_interval

# z(0.975) + z(0.8): a two-sided test at 5% finds a gap of this many standard errors 4 times in 5.
_DETECTABLE_ERRORS = 2.8015852181129683
# Five wins and no loss give p = 0.0625.
_FEWEST_SIGNIFICANT_WINS = 6


class Difference(Record):
    first: float
    second: float
    # First minus second, also where lower is better.
    delta: float
    # None where the metric is undefined for one of the runs, and so taken as 0.
    interval: Interval | None
    # Two-sided, and not corrected for other comparisons.
    p: float
    test: Test
    # The smallest true difference that would reach p < 0.05 four times in five.
    detectable: float | None


class PairedComparison(Record):
    # The examples that were paired.
    n: int
    differences: dict[str, Difference]


class Comparison(PairedComparison):
    # The ids that every run of the first got exactly right and no run of the second, and the
    # reverse.
    won: tuple[str, ...]
    lost: tuple[str, ...]
    resamples: int
    seed: int


class Standing(Record):
    value: float
    best: bool
    # Against the best run, and after Holm's correction. None for the best run itself.
    p: float | None
    adjusted_p: float | None
    # It is the best, or cannot be told apart from it.
    tied_with_best: bool


# The predictions of each of a model's repeats.
Model = Sequence[Sequence[Prediction]]
_Observed = list[list[Observation]]


def compare(
    taxonomy: Taxonomy,
    gold: Sequence[Gold],
    first: Model,
    second: Model,
    *,
    metrics: Sequence[str] | None = None,
    resamples: int = 10_000,
    seed: int = 0,
) -> Comparison:
    """Compares the means of `metrics`, named as for `measure`, or of all that every run has."""
    check_resampling(resamples, seed, least=1)
    if metrics is None:
        formulas = metric_formulas(taxonomy)
    else:
        formulas = {name: find_formula(taxonomy, name) for name in metrics}
    labels = _by_id(taxonomy, gold)
    mine, theirs = (_observe(taxonomy, labels, model) for model in (first, second))
    count = cache(partial(count_observation, taxonomy))
    ids = [id_ for id_, label_set in labels.items() if label_set is not None]
    clusters = _places(gold)
    paired = _pair(mine, theirs, clusters, count, formulas.values(), resamples, seed)

    return Comparison(
        n=len(ids),
        differences=paired_differences(
            paired, formulas, len(clusters) or None, required=metrics is not None
        ),
        won=_won(ids, mine, theirs),
        lost=_won(ids, theirs, mine),
        resamples=resamples,
        seed=seed,
    )


def _by_id(taxonomy: Taxonomy, gold: Sequence[Gold]) -> dict[str, Labels | None]:
    """Sorted, so that the resamples do not depend on the order of the rows."""
    return dict(sorted(scored_gold(taxonomy, gold).items()))


def _observe(taxonomy: Taxonomy, labels: dict[str, Labels | None], model: Model) -> _Observed:
    return [list(join(taxonomy, labels, run).values()) for run in model]


def _places(gold: Sequence[Gold]) -> list[list[int]]:
    """Each cluster's positions among the scored examples. Empty if each stands alone."""
    clusters = clusters_of(gold) or []
    place = {id_: index for index, id_ in enumerate(sorted(chain(*clusters)))}
    return [[place[id_] for id_ in ids] for ids in clusters]


def _pair(
    first: _Observed,
    second: _Observed,
    clusters: Sequence[Sequence[int]],
    count: Callable[[Observation], Counts],
    formulas: Iterable[Formula],
    resamples: int,
    seed: int,
) -> Paired | PairedModels:
    if not clusters:
        return pair_models(first, second, count, formulas, resamples, seed)
    mine, theirs = (
        [[tuple(run[place] for place in places) for places in clusters] for run in model]
        for model in (first, second)
    )
    return pair_models(mine, theirs, summed(count), formulas, resamples, seed)


def pair_models(
    first: Sequence[Sequence[Unit]],
    second: Sequence[Sequence[Unit]],
    count: Callable[[Unit], Counts],
    formulas: Iterable[Formula],
    resamples: int,
    seed: int,
) -> Paired | PairedModels:
    # Repeats that all gave the same answers hold what one of them does.
    if all(run == model[0] for model in (first, second) for run in model[1:]):
        pairs = zip(first[0], second[0], strict=True)
        return Paired(pairs, count, formulas, resamples=resamples, seed=seed)
    return PairedModels(first, second, count, formulas, resamples=resamples, seed=seed)


def _won(ids: Sequence[str], winner: _Observed, loser: _Observed) -> tuple[str, ...]:
    return tuple(
        id_
        for row, id_ in enumerate(ids)
        if all(run[row].right for run in winner) and not any(run[row].right for run in loser)
    )


def paired_differences(
    paired: Paired | PairedModels,
    formulas: Mapping[str, Formula],
    clusters: int | None,
    *,
    required: bool,
) -> dict[str, Difference]:
    """A metric with nothing to count in some run is left out, or raises if it is `required`."""

    def mean_of(name: str, repeats: Sequence[Sums]) -> float | None:
        value = partial(require_value, name) if required else value_of
        values = [found for sums in repeats if (found := value(formulas[name], sums)) is not None]
        return mean(values) if len(values) == len(repeats) else None

    differences = {}
    for name, formula in formulas.items():
        first, second = mean_of(name, paired.first_totals), mean_of(name, paired.second_totals)
        if first is not None and second is not None:
            differences[name] = _difference(paired, formula, first, second, clusters)
    return differences


def _difference(
    paired: Paired | PairedModels,
    formula: Formula,
    first: float,
    second: float,
    clusters: int | None,
) -> Difference:
    test, p = paired.test(formula)
    deltas = paired.resampled_deltas(formula)
    detectable = detectable_gap(deltas, clusters)
    if isinstance(formula, Share) and test == "mcnemar" and (detectable or not clusters):
        total = int(paired.first_totals[0][formula.total][0])
        detectable = max(detectable, _FEWEST_SIGNIFICANT_WINS / total) if total else 0
    return Difference(
        first=first,
        second=second,
        delta=first - second,
        interval=percentile_interval(deltas, first - second, clusters),
        p=p,
        test=test,
        detectable=detectable if 0 < detectable <= 1 else None,
    )


def detectable_gap(deltas: Floats, clusters: int | None = None) -> float:
    """From resampled differences. 0 where they do not vary, or no gap could be significant."""
    if clusters and clusters < _FEWEST_SIGNIFICANT_WINS:
        return 0.0
    return _DETECTABLE_ERRORS * _standard_error(deltas) * (widening(clusters) if clusters else 1)


def _standard_error(deltas: Floats) -> float:
    defined = deltas[~np.isnan(deltas)]
    if len(defined) < 2 or defined.min() == defined.max():
        return 0.0
    # fsum, because numpy's sums may round differently on another machine.
    centred = defined - math.fsum(defined.tolist()) / len(defined)
    return math.sqrt(math.fsum((centred * centred).tolist()) / (len(defined) - 1))


def standings(
    taxonomy: Taxonomy,
    gold: Sequence[Gold],
    models: Sequence[Model],
    metric: str,
    *,
    level: float = 0.05,
    resamples: int = 10_000,
    seed: int = 0,
) -> tuple[Standing, ...]:
    """Tests each model against the best, which is the first of equals. In the order given."""
    check_resampling(resamples, seed, least=1)
    if not 0 < level < 1:
        raise InputError(f"The significance level must be between 0 and 1, not {level}.")
    formula = find_formula(taxonomy, metric)
    if not models:
        return ()
    labels = _by_id(taxonomy, gold)
    count = cache(partial(count_observation, taxonomy))
    observed = [_observe(taxonomy, labels, model) for model in models]
    columns = list(formula.columns)

    def value(run: Sequence[Observation]) -> float:
        patterns = Counter(run)
        totals = np.array(list(patterns.values())) @ tabulate(list(map(count, patterns)), columns)
        return require_value(metric, formula, name_sums(columns, totals))

    clusters = _places(gold)

    def p_value(best: int, other: int) -> float:
        paired = _pair(observed[best], observed[other], clusters, count, [formula], resamples, seed)
        return paired.test(formula)[1]

    values = [mean(map(value, model)) for model in observed]
    return standings_by(label_metric(metric), values, p_value, level=level)


def standings_by(
    metric: Metric,
    values: Sequence[float],
    p_value: Callable[[int, int], float],
    *,
    level: float = 0.05,
) -> tuple[Standing, ...]:
    """`p_value` takes the position of the best, which is the first of equals, and of another."""
    best = values.index(min(values, key=metric.sort_key))
    p = {other: p_value(best, other) for other in range(len(values)) if other != best}
    return standings_from(values, p, level=level)


def standings_from(
    values: Sequence[float], p: Mapping[int, float], *, level: float = 0.05
) -> tuple[Standing, ...]:
    """`p` maps each run's position to its p-value against the best, which has no entry."""
    adjusted = dict(zip(p, holm(list(p.values())), strict=True))
    return tuple(
        Standing(
            value=value,
            best=index not in p,
            p=p.get(index),
            adjusted_p=adjusted.get(index),
            tied_with_best=index not in p or adjusted[index] >= level,
        )
        for index, value in enumerate(values)
    )
