"""Whether a run meets thresholds, and serves nobody worse than a baseline run does."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.examples import Gold
from crisisbench.core.records import ROUNDING, Record
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, Estimate, Interval, Metric, Metrics, Role
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.results.comparison import (
    LoadedRun,
    attempts_of,
    non_answers_of,
    refuse_untestable,
    require_comparable,
    require_complete,
    rows_of,
)
from crisisbench.results.models import ModelResult, ScoredRun, sides_to_test
from crisisbench.scoring.grades import is_jury
from crisisbench.scoring.intervals import pooled_estimate, share_interval
from crisisbench.scoring.pairing import LEVEL, Difference
from crisisbench.scoring.regressions import Reason, Regression, Shortfall, new_misses, worst_first
from crisisbench.tasks.registry import notices_of, scored_task

NON_ANSWERS = "non_answers"
_NON_ANSWER_RATE = "non_answer_rate"
# Every task has these.
COUNTED = {
    NON_ANSWERS: Metric(NON_ANSWERS, "Non-answers", lower_is_better=True, scale=(0, math.inf)),
    _NON_ANSWER_RATE: Metric(_NON_ANSWER_RATE, "Non-answer rate", lower_is_better=True),
}
_EXACT = (NON_ANSWERS, *SPENDING_METRICS)
_FALSE_ALARMS = "false_alarm_rate"
_LENGTH = "length"
_SLICED = re.compile(r"([^@]+)@([^:=]+)[:=](.*)", re.DOTALL)
_RANGE = re.compile(r"(\d*)-(\d*)")


class Threshold(Record):
    metric: str
    bound: Literal["min", "max"]
    limit: float
    # Whether the limit was written with %, which suits only a metric that is a share.
    in_percent: bool = Field(False, exclude=True)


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
    # Each holds the run that was named first, and then any of its repeats that were checked.
    model: ModelResult
    baseline: ModelResult | None
    thresholds: tuple[ThresholdCheck, ...]
    on_interval: bool
    against_baseline: tuple[BaselineCheck, ...]
    level: float
    # It is None without a baseline, and where new misses are allowed.
    new_misses: tuple[Regression, ...] | None
    # The people who got an empty or blocked reply, unless a limit on non-answers allows them.
    unanswered: tuple[Regression, ...]
    # Whether the thresholds and the tests are on the mean of the repeats.
    pooled: bool

    @property
    def runs(self) -> list[ScoredRun]:
        return [*self.model.runs, *(self.baseline.runs if self.baseline else ())]

    @property
    def complete(self) -> bool:
        return all(run.complete for run in self.model.runs)

    @property
    def passed(self) -> bool:
        checks = [check.passed for check in self.thresholds + self.against_baseline]
        return self.complete and all(checks) and not self.new_misses and not self.unanswered


def check_gate(
    model: ModelResult,
    thresholds: Sequence[Threshold],
    *,
    on_interval: bool = False,
    baseline: ModelResult | None = None,
    metrics: Sequence[str] = (),
    level: float = LEVEL,
    pooled: bool = False,
    allow_new_misses: bool = False,
) -> GateResult:
    """Check each of a model's runs against thresholds and a baseline.

    `metrics` are those on which its first run may not be significantly worse than the baseline's.
    With `pooled`, thresholds and those tests are on the mean of the repeats.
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
    runs, known = model.runs, model.metrics
    checked = tuple(
        _check_repeats([runs] if pooled else [[run] for run in runs], known, bound, on_interval)
        for bound in _for_every_judge(runs[0].run, thresholds)
    )
    against: tuple[BaselineCheck, ...] = ()
    misses = None
    if baseline is not None:
        require_comparable(rows_of([*runs, *baseline.runs]), any_copy=True)
        require_complete(rows_of(baseline.runs))
        tested = None if pooled else 1
        # An alert on everything has no new miss, so that rule needs a test of false alarms.
        also = () if allow_new_misses else (_FALSE_ALARMS,)
        against = _against(runs[:tested], baseline.runs[:tested], known, metrics, also, level)
        if not allow_new_misses:
            misses = new_misses(attempts_of(runs), attempts_of(baseline.runs))
    limited = any(bound.metric in COUNTED and bound.bound == "max" for bound in thresholds)
    # Against a baseline alone, only a newly empty reply fails, and that is a new miss.
    silent = () if limited or (misses is not None and not thresholds) else _unanswered(runs)
    result = GateResult(
        model, baseline, checked, on_interval, against, level, misses, silent, pooled
    )
    if not result.passed:
        return result
    if not (thresholds or metrics) and (narrow := runs[0].opened.task.terms.narrow):
        raise InputError(f"{model.manifest.id} {narrow}")
    _require_forwards(checked)
    _require_fresh(runs)
    if not limited:
        relied_on = _relied_on(result, named=bool(metrics))
        for run in runs:
            _require_counted(run, relied_on)
    return result


def _relied_on(result: GateResult, *, named: bool) -> list[Metric]:
    """Return the metrics that a pass speaks for. Unless some were `named`, all gated ones count."""
    known, task = result.model.metrics, result.model.runs[0].opened.task
    names = [metric_of(check.metric) for check in result.thresholds]
    # New misses cover a model's own non-answers. Where a judge is silent, harm may be hidden even
    # if the baseline has the same gap.
    if result.baseline is not None and (result.new_misses is None or task.judged):
        names += [check.metric for check in result.against_baseline]
        names += [metric.name for metric in known.overall if metric.gated and not named]
    return [known[name] for name in names if name not in COUNTED]


def _require_forwards(checks: Sequence[ThresholdCheck]) -> None:
    """Refuse to pass a run on a bound that favours worse runs, unless it closes a range."""
    bounded = {check.metric for check in checks if not check.backwards}
    for check in checks:
        if check.metric not in bounded:
            meant = "max" if check.bound == "min" else "min"
            raise InputError(
                f"--{check.bound} {check.metric} would pass worse runs and fail better ones. Did "
                f"you mean --{meant}?"
            )


def _require_fresh(runs: Sequence[ScoredRun]) -> None:
    """Refuse to pass a model on its training rows, or on an earlier version's answers."""
    for run in runs:
        if any(notice.code == "seen_in_training" for notice in notices_of(run.run)):
            raise InputError(
                f"{run.manifest.id} was scored on examples that its model was trained on, so a "
                "pass would say little. Train it without them, or evaluate it on other data."
            )
        if resumed := run.manifest.resumed:
            raise InputError(
                f"{resumed:,} of the answers in {run.manifest.id} came from an unfinished command, "
                "and the model may have changed since. Run its command again, which now asks for "
                "all of them. If you know that the model is the same, add --cache to that command."
            )


def _unanswered(runs: Sequence[ScoredRun]) -> tuple[Regression, ...]:
    return worst_first(
        (attempt, shortfall.reason)
        for attempt in attempts_of(runs)
        for shortfall in attempt.shortfalls
        if shortfall.reason is Reason.NO_REPLY
    )


def _require_counted(run: ScoredRun, metrics: Sequence[Metric]) -> None:
    """Refuse to pass a run whose missing answers or grades could hide a failure."""
    gaps = [attempt for attempt in attempts_of([run]) if attempt.missing]
    flattered = [metric for metric in metrics if metric.hides_non_answers]
    if run.scores.non_answers < run.scores.asked:
        if not flattered:
            return
        if all(metric.role is Role.TRADE_OFF for metric in flattered):
            # A non-answer on a crisis could not have been a false alarm.
            gaps = [gap for gap in gaps if Shortfall(Reason.MISSED) not in gap.shortfalls]
    # Any empty reply that is left here is in the baseline too.
    empty = {case.id for case in _unanswered([run])}
    if ids := list(dict.fromkeys(gap.id for gap in gaps if gap.id not in empty)):
        what = run.opened.task.terms.no_answer
        raise InputError(
            f"{what} to {len(ids):,} of the examples in {run.manifest.id} ({name_some(ids)}), "
            "which could hide a failure. To allow some, give --max-non-answers."
        )


def _for_every_judge(run: BaseRun, thresholds: Sequence[Threshold]) -> Iterator[Threshold]:
    """Hold each judge of a jury to a cap on the low band, which their mean could hide."""
    for bound in thresholds:
        yield bound
        if is_jury(run) and bound.bound == "max" and metric_of(bound.metric).split(":")[0] == "low":
            yield bound.model_copy(update={"metric": f"any_{bound.metric}"})


def _check_repeats(
    groups: Sequence[Sequence[ScoredRun]], known: Metrics, threshold: Threshold, on_interval: bool
) -> ThresholdCheck:
    """Return the first group's check, unless it passes and that of a later group fails."""
    name = metric_of(threshold.metric)
    metric = COUNTED.get(name) or known[name]
    if threshold.in_percent and metric.scale != (0, 1):
        raise InputError(f"The threshold of {name} must be {_allowed(metric)}, not a percentage.")
    if not metric.scale[0] <= threshold.limit <= metric.scale[1]:
        raise InputError(
            f"The threshold of {name} must be {_allowed(metric)}, not {threshold.limit:g}."
        )
    first, *others = (
        _check(metric, _estimate(runs, metric, threshold.metric), threshold, on_interval)
        for runs in groups
    )
    for check, runs in zip(others, groups[1:], strict=True):
        if first.passed and not check.passed:
            return check.model_copy(update={"repeat": runs[0].manifest.name})
    return first


def _estimate(runs: Sequence[ScoredRun], metric: Metric, name: str) -> Estimate:
    """Return the metric over the runs, in the slice that `name` may end in."""
    if metric.name in SPENDING_METRICS and metric.name != name:
        raise InputError(f"{metric.name} is known only for a whole run. Remove its slice.")
    parts = [_slice_of(run, name) for run in runs]
    if metric.name in COUNTED:
        # A limit on non-answers holds for every repeat.
        counts = (_non_answers(part)[metric.name] for part in parts)
        return max(counts, key=lambda count: count.value)
    try:
        return pooled_estimate([part.require(metric) for part in parts], metric.scale)
    except InputError as error:
        if metric.name == name:
            raise
        raise InputError(f"In the slice of {name}: {error}") from None


def _check(
    metric: Metric, estimate: Estimate, threshold: Threshold, on_interval: bool
) -> ThresholdCheck:
    if on_interval and estimate.interval is None and metric.name not in _EXACT:
        raise InputError(
            f"{metric.name} has no interval, because no answer counts towards it. Leave out "
            "--on-interval, or choose another metric."
        )
    limit = threshold.limit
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
        return "a fraction from 0 to 1, such as 0.9 or 90%"
    if metric.name in SPENDING_METRICS:
        return "0 or more"
    return "a count" if most == math.inf else f"a score from {least:g} to {most:g}"


def _non_answers(run: ScoredRun) -> dict[str, Estimate]:
    missing = sum(non_answers_of(run).values())
    rate = missing / run.scores.asked
    return {
        NON_ANSWERS: Estimate(value=missing, interval=None),
        _NON_ANSWER_RATE: Estimate(
            value=rate, interval=share_interval(rate, run.scores.independent)
        ),
    }


def _against(
    runs: Sequence[ScoredRun],
    baselines: Sequence[ScoredRun],
    known: Metrics,
    names: Sequence[str],
    also_gated: Sequence[str],
    level: float,
) -> tuple[BaselineCheck, ...]:
    # A buried copy has onsets that its clean baseline lacks, so not every run has every metric.
    names = names or [
        metric.name
        for metric in known.overall
        if (metric.gated or metric.name in also_gated)
        and runs[0].scores.estimate(metric.name)
        and baselines[0].scores.estimate(metric.name)
    ]
    refuse_untestable(names)
    metrics = {name: known[name] for name in names}
    compare = scored_task(runs[0].manifest).compare
    mine, theirs = map(rows_of, sides_to_test(runs, baselines))
    comparison = compare(mine, theirs, list(metrics), DEFAULT_BOOTSTRAP)
    checks = []
    for name, difference in comparison.differences.items():
        if difference.interval is None:
            raise InputError(
                f"{name} has nothing to count, because no example was predicted to have such a "
                "label. Choose another metric, such as a recall."
            )
        worse = metrics[name].sort_key(difference.delta) > 0
        passed = not (worse and difference.lowest_p < level)
        checks.append(BaselineCheck(**dict(difference), metric=name, passed=passed))
    return tuple(checks)


def metric_of(name: str) -> str:
    """Return a name such as `missed_crisis_rate@source:forum` without its slice."""
    found = _SLICED.fullmatch(name)
    return found[1].strip() if found else name


def _slice_of(scored: ScoredRun, name: str) -> ScoredRun:
    """Return the run on the examples of the slice, or the whole run where `name` has none."""
    if not (found := _SLICED.fullmatch(name)):
        return scored
    run = scored.run
    belongs = _slice_test(run, found[2].strip(), found[3].strip())
    gold = [row for row in run.gold if belongs(row)]
    if all(row.labels is None for row in gold):
        raise InputError(
            f"{name} has nothing to count, because no scored example is in that slice."
        )
    ids = {row.id for row in gold}
    rows = [row for row in run.rows if row.id in ids]
    return LoadedRun(scored.opened, run.of(run.manifest, rows, gold))


def _slice_test(run: BaseRun, tag: str, value: str) -> Callable[[Gold], bool]:
    tags = {name for row in run.gold for name in row.tags}
    if tag in tags:
        values = sorted({row.tags[tag] for row in run.gold if tag in row.tags})
        if value not in values:
            raise unknown_choice("value", value, values[:30], of=tag)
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
