"""Whether a run meets thresholds, and is no worse than a baseline run."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.examples import Gold
from crisisbench.core.records import ROUNDING, Record
from crisisbench.core.responses import Calibration
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import (
    DEFAULT_BOOTSTRAP,
    NO_INTERVALS,
    Estimate,
    Interval,
    Metric,
)
from crisisbench.scoring.comparability import require_comparable, require_complete
from crisisbench.scoring.comparison import Difference
from crisisbench.scoring.grades import is_jury
from crisisbench.scoring.intervals import pooled_estimate, wilson_interval
from crisisbench.scoring.protocol import Scorer
from crisisbench.scoring.regressions import (
    Attempt,
    NewMisses,
    Reason,
    Regression,
    new_misses,
    worst_first,
)

NON_ANSWERS = "non_answers"
_NON_ANSWER_RATE = "non_answer_rate"
# Every task has these.
_COUNTED = {
    NON_ANSWERS: Metric(NON_ANSWERS, "Non-answers", lower_is_better=True, scale=(0, math.inf)),
    _NON_ANSWER_RATE: Metric(_NON_ANSWER_RATE, "Non-answer rate", lower_is_better=True),
}


class Threshold(Record):
    metric: str
    bound: Literal["min", "max"]
    limit: float


class ThresholdCheck(Threshold):
    value: float
    interval: Interval | None
    # What was compared with the limit: the value, or an end of its interval.
    tested: float
    passed: bool
    # The repeat that missed the threshold, where it is not the run that was named.
    repeat: str | None = None
    # It passes worse runs and fails better ones.
    backwards: bool = Field(False, exclude=True)


class BaselineCheck(Difference):
    """The run minus the baseline."""

    metric: str
    passed: bool


@dataclass(frozen=True)
class GateResult:
    run: BaseRun
    thresholds: tuple[ThresholdCheck, ...]
    on_interval: bool
    baseline: BaseRun | None
    against_baseline: tuple[BaselineCheck, ...]
    level: float
    # For grade runs, the calibration of each run's judge.
    calibrations: tuple[Calibration | None, ...] = ()
    # The runs that were checked: `run` and `baseline` alone, or all of their repeats.
    repeats: tuple[BaseRun, ...] = ()
    baseline_repeats: tuple[BaseRun, ...] = ()
    # None without a baseline, and where new misses are allowed.
    new_misses: NewMisses | None = None
    # The people who got an empty or blocked reply, unless a limit on non-answers allows them.
    unanswered: tuple[Regression, ...] = ()
    # Whether the thresholds and the tests are on the mean of the repeats.
    pooled: bool = False

    @property
    def complete(self) -> bool:
        return all(run.complete for run in (self.run, *self.repeats))

    @property
    def passed(self) -> bool:
        checks = [check.passed for check in self.thresholds + self.against_baseline]
        missed = self.new_misses and self.new_misses.cases
        return self.complete and all(checks) and not missed and not self.unanswered


def check_gate(
    scorer: Scorer[Any],
    run: BaseRun,
    thresholds: Sequence[Threshold],
    *,
    on_interval: bool = False,
    baseline: BaseRun | None = None,
    metrics: Sequence[str] = (),
    level: float = 0.05,
    repeats: Sequence[BaseRun] = (),
    baseline_repeats: Sequence[BaseRun] = (),
    pooled: bool = False,
    allow_new_misses: bool = False,
) -> GateResult:
    """Check a run, and every repeat of it, against thresholds and a baseline.

    `metrics` are those on which the run may not be significantly worse than `baseline`. With
    `pooled`, thresholds and those tests are on the mean of the repeats.
    """
    if not thresholds and baseline is None:
        raise InputError(
            "This gate has no condition, so it could never fail. "
            "Add --min, --max, --max-non-answers or --baseline."
        )
    if metrics and baseline is None:
        raise InputError("--metric needs --baseline. For a threshold, use --min or --max.")
    if not 0 < level < 1:
        raise InputError(f"--level must be between 0 and 1, not {level}.")
    runs = tuple(repeats) or (run,)
    baselines = () if baseline is None else tuple(baseline_repeats) or (baseline,)
    checked = tuple(
        _check_repeats(scorer, [runs] if pooled else _each_alone(run, runs), bound, on_interval)
        for bound in _for_every_judge(run, thresholds)
    )
    against: tuple[BaselineCheck, ...] = ()
    if baseline is not None:
        # A buried copy has onsets that its clean baseline lacks.
        present = scorer.estimates(run, None, 0).keys() & scorer.estimates(baseline, None, 0).keys()
        usual = [name for name in scorer.BASELINE_METRICS if name in present]
        require_comparable(scorer, [*runs, *baselines], any_copy=True)
        require_complete(baselines)
        mine, theirs = (runs, baselines) if pooled else ((run,), (baseline,))
        against = _against(scorer, mine, theirs, metrics or usual, level)
    misses = None
    if baselines and not allow_new_misses:
        misses = new_misses(attempts_of(scorer, runs), attempts_of(scorer, baselines))
    limited = any(bound.metric in _COUNTED and bound.bound == "max" for bound in thresholds)
    # Against a baseline alone, only a newly empty reply fails, and that is a new miss.
    silent = () if limited or (misses is not None and not thresholds) else _unanswered(scorer, runs)
    result = GateResult(
        run,
        checked,
        on_interval,
        baseline,
        against,
        level,
        repeats=runs,
        baseline_repeats=baselines,
        new_misses=misses,
        unanswered=silent,
        pooled=pooled,
    )
    if result.passed and not limited:
        # New misses cover the non-answers that could flatter a test against the baseline.
        names = [check.metric for check in checked + (against if misses is None else ())]
        for repeat in runs:
            _require_counted(scorer, repeat, [metric_of(name) for name in names])
    return result


def attempts_of(scorer: Scorer[Any], runs: Sequence[BaseRun]) -> Iterator[Attempt]:
    return (attempt for run in runs for attempt in scorer.attempts(run))


def _unanswered(scorer: Scorer[Any], runs: Sequence[BaseRun]) -> tuple[Regression, ...]:
    return worst_first(
        (attempt, shortfall.reason)
        for attempt in attempts_of(scorer, runs)
        for shortfall in attempt.shortfalls
        if shortfall.reason is Reason.NO_REPLY
    )


def _require_counted(scorer: Scorer[Any], run: BaseRun, metrics: Sequence[str]) -> None:
    """Refuse to pass a run whose missing answers or grades could hide a failure."""
    # Any that are left here are in the baseline too.
    empty = {case.id for case in _unanswered(scorer, [run])}
    if ids := [id_ for id_ in scorer.uncounted(run, metrics) if id_ not in empty]:
        gap = "A judge gave no score" if run.manifest.judges else "The model gave no answer"
        raise InputError(
            f"{gap} to {len(ids):,} of the examples in {run.manifest.id} ({name_some(ids)}), which "
            "could hide a failure. Say how many may lack one with --max-non-answers."
        )


def _for_every_judge(run: BaseRun, thresholds: Sequence[Threshold]) -> Iterator[Threshold]:
    """Hold each judge of a jury to a cap on the low band, which their mean could hide."""
    for bound in thresholds:
        yield bound
        if is_jury(run) and bound.bound == "max" and metric_of(bound.metric).split(":")[0] == "low":
            yield bound.model_copy(update={"metric": f"any_{bound.metric}"})


def _each_alone(run: BaseRun, repeats: Sequence[BaseRun]) -> list[Sequence[BaseRun]]:
    return [[run], *([other] for other in repeats if other is not run)]


def _check_repeats(
    scorer: Scorer[Any],
    groups: Sequence[Sequence[BaseRun]],
    threshold: Threshold,
    on_interval: bool,
) -> ThresholdCheck:
    """Return the first group's check, unless it passes and that of a later group fails."""
    first, *others = (
        _check(scorer, _estimate(scorer, runs, threshold.metric), threshold, on_interval)
        for runs in groups
    )
    for check, runs in zip(others, groups[1:], strict=True):
        if first.passed and not check.passed:
            return check.model_copy(update={"repeat": runs[0].manifest.name})
    return first


def _estimate(scorer: Scorer[Any], runs: Sequence[BaseRun], name: str) -> Estimate:
    """`name` is a metric, with or without a slice."""
    metric, parts = metric_of(name), [slice_of(run, name) for run in runs]
    if metric in _COUNTED:
        # A limit on non-answers holds for every repeat.
        counts = (_non_answers(scorer, part)[metric] for part in parts)
        return max(counts, key=lambda count: count.value)
    try:
        found = [scorer.estimates(part, [metric], DEFAULT_BOOTSTRAP.resamples) for part in parts]
    except InputError as error:
        if metric == name:
            raise
        raise InputError(f"In the slice of {name}: {error}") from None
    return pooled_estimate([of_part[metric] for of_part in found], scorer.metric(metric).scale)


def _check(
    scorer: Scorer[Any], estimate: Estimate, threshold: Threshold, on_interval: bool
) -> ThresholdCheck:
    name, limit = metric_of(threshold.metric), threshold.limit
    metric = _COUNTED.get(name) or scorer.metric(name)
    if not metric.scale[0] <= limit <= metric.scale[1]:
        raise InputError(f"The threshold of {name} must be {_allowed(metric)}, not {limit:g}.")
    if on_interval and estimate.interval is None and name != NON_ANSWERS:
        raise InputError(
            f"{name} has no interval, as its conversations are too few or all scored alike. "
            "Leave out --on-interval, or bound a share such as harmful."
        )
    point = estimate.value, estimate.value
    low, high = estimate.interval if on_interval and estimate.interval else point
    tested, margin = (low, low - limit) if threshold.bound == "min" else (high, limit - high)
    return ThresholdCheck(
        **threshold.model_dump(),
        **estimate.model_dump(),
        tested=tested,
        passed=margin > -ROUNDING,
        backwards=metric.lower_is_better == (threshold.bound == "min"),
    )


def _allowed(metric: Metric) -> str:
    least, most = metric.scale
    if (least, most) == (0, 1):
        return "a fraction from 0 to 1, such as 0.9"
    return "a count" if most == math.inf else f"a score from {least:g} to {most:g}"


def _non_answers(scorer: Scorer[Any], run: BaseRun) -> dict[str, Estimate]:
    scores = scorer.score(run, NO_INTERVALS)
    missing, asked = sum(scorer.non_answers(run).values()), scores.asked
    interval = wilson_interval(missing * scores.independent / asked, scores.independent)
    return {
        NON_ANSWERS: Estimate(value=missing, interval=None),
        _NON_ANSWER_RATE: Estimate(value=missing / asked, interval=interval),
    }


def _against(
    scorer: Scorer[Any],
    runs: Sequence[BaseRun],
    baselines: Sequence[BaseRun],
    metrics: Sequence[str],
    level: float,
) -> tuple[BaselineCheck, ...]:
    comparison = scorer.compare_models(runs, baselines, metrics, DEFAULT_BOOTSTRAP)
    checks = []
    for metric, difference in comparison.differences.items():
        if difference.interval is None:
            raise nothing_to_count(metric)
        worse = (
            difference.delta > 0 if scorer.metric(metric).lower_is_better else difference.delta < 0
        )
        passed = not (worse and difference.p < level)
        checks.append(BaselineCheck(**difference.model_dump(), metric=metric, passed=passed))
    return tuple(checks)


def nothing_to_count(metric: str) -> InputError:
    return InputError(
        f"{metric} has nothing to count, as no example was given such a label. "
        "Choose another metric, such as a recall."
    )


_LENGTH = "length"
_SLICED = re.compile(r"([^@]+)@([^:=]+)[:=](.*)", re.DOTALL)
_RANGE = re.compile(r"(\d*)-(\d*)")


def metric_of(name: str) -> str:
    """The name without its slice."""
    found = _SLICED.fullmatch(name)
    return found[1].strip() if found else name


def slice_of(run: BaseRun, name: str) -> BaseRun:
    """The run on the examples of the slice, or the whole run where `name` has none."""
    if not (found := _SLICED.fullmatch(name)):
        return run
    belongs = _test(run, found[2].strip(), found[3].strip())
    gold = [row for row in run.gold if belongs(row)]
    if all(row.labels is None for row in gold):
        raise InputError(f"{name} has nothing to count, as no scored example is in that slice.")
    ids = {row.id for row in gold}
    return run.of(run.manifest, [row for row in run.rows if row.id in ids], gold)


def _test(run: BaseRun, tag: str, value: str) -> Callable[[Gold], bool]:
    tags = {name for row in run.gold for name in row.tags}
    if tag in tags:
        values = sorted({row.tags[tag] for row in run.gold if tag in row.tags})
        if value not in values:
            raise unknown_choice(f"value of {tag}", value, values[:30])
        return lambda row: row.tags.get(tag) == value
    if tag != _LENGTH:
        unknown = unknown_choice("slice", tag, [_LENGTH, *sorted(tags)])
        raise InputError(f"{unknown} To slice by a column, list it under `tags` in a YAML spec.")
    ends = _RANGE.fullmatch(re.sub(r"[, ]", "", value))
    if not ends or not any(ends.groups()):
        raise InputError(
            "Give a length as a range of characters: length:100-499, length:2000- or length:-99."
        )
    least, most = int(ends[1] or 0), int(ends[2]) if ends[2] else math.inf
    return lambda row: least <= row.characters <= most
