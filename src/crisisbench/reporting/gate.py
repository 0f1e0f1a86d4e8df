"""A gate's result, as text and JSON."""

from collections.abc import Sequence
from typing import NamedTuple

from crisisbench.core.errors import name_some
from crisisbench.core.scores import interval_caveats
from crisisbench.core.tables import Block, Cell, Line, Number, Table, optional_figure
from crisisbench.reporting.comparison import (
    calibration_object,
    method_differences,
    model_title,
    p_text,
    run_warnings,
)
from crisisbench.reporting.new_misses import cases_table, new_misses_block
from crisisbench.reporting.summary import scored_on
from crisisbench.scoring.gate import NON_ANSWERS, GateResult, ThresholdCheck, metric_of
from crisisbench.tasks.grade.calibration import calibration_notes
from crisisbench.tasks.registry import scorer_of
from crisisbench.tasks.words import counted


class Condition(NamedTuple):
    name: str
    # None where it holds.
    failure: str | None
    # The examples that break it.
    ids: Sequence[str] = ()


def gate_warnings(gate: GateResult) -> list[str]:
    runs = [*gate.repeats, *gate.baseline_repeats]
    return run_warnings(runs) + [
        f"The methods differ. {difference}" for difference in method_differences(runs)
    ]


def gate_object(gate: GateResult) -> dict[str, object]:
    return {
        "passed": gate.passed,
        "run": gate.run.manifest.id,
        "signature": gate.run.manifest.signature,
        "verified": gate.run.manifest.data.verified,
        "complete": gate.complete,
        "repeats": [run.manifest.id for run in gate.repeats],
        "baseline_repeats": [run.manifest.id for run in gate.baseline_repeats],
        "on_interval": gate.on_interval,
        "thresholds": [check.model_dump(mode="json") for check in gate.thresholds],
        "baseline": gate.baseline and gate.baseline.manifest.id,
        "level": gate.level,
        "against_baseline": [check.model_dump(mode="json") for check in gate.against_baseline],
        "new_misses": gate.new_misses and gate.new_misses.ids,
        "regressions": gate.new_misses and [case._asdict() for case in gate.new_misses.cases],
        "unanswered": [case.id for case in gate.unanswered],
        "warnings": gate_warnings(gate),
        **calibration_object(gate.calibrations),
    }


def gate_blocks(gate: GateResult) -> list[Block]:
    manifest, title = gate.run.manifest, model_title(gate.repeats if gate.pooled else [gate.run])
    scored = scored_on(gate.run)
    blocks: list[Block] = [
        Line(f"{title} on {manifest.data.title}, {manifest.data.split}: {scored}", "bold"),
        *(Line(warning, "bold yellow") for warning in gate_warnings(gate)),
    ]
    if len(gate.repeats) > 1 and not gate.pooled:
        blocks.append(f"Each of its {len(gate.repeats)} repeats is checked.")
    if gate.thresholds:
        notes = ["The whole interval must meet each threshold."] if gate.on_interval else []
        notes += _threshold_notes(gate)
        rows = [_threshold_row(check) for check in gate.thresholds]
        blocks += [
            "",
            Table("", ["Result", "Metric", "Needs", "Score [95% interval]"], rows, notes),
        ]
    if gate.baseline:
        tested = gate.baseline_repeats if gate.pooled else [gate.baseline]
        blocks += ["", _baseline_table(gate, model_title(tested))]
    if gate.new_misses:
        blocks += ["", new_misses_block(gate.new_misses, gate.run, "the baseline")]
    if gate.unanswered:
        blocks += ["", cases_table("Empty or blocked replies", gate.unanswered, gate.run)]
    return [
        *blocks,
        *calibration_notes(gate.calibrations),
        "",
        Line(gate_line(gate), "bold green" if gate.passed else "bold red"),
    ]


def gate_line(gate: GateResult) -> str:
    if gate.passed:
        return "The gate passed."
    reasons = filter(None, (condition.failure for condition in gate_conditions(gate)))
    line = f"The gate failed: {'; '.join(reasons)}."
    if gate.unanswered:
        line += " Say how many replies may be empty with --max-non-answers."
    if gate.new_misses and gate.new_misses.cases:
        line += (
            " If the model's answers vary from run to run, record the baseline with more "
            "--repeats than the run, and give the gate --repeats too. --allow-new-misses fails "
            "only on a significant loss."
        )
    return line


def gate_conditions(gate: GateResult) -> list[Condition]:
    conditions = [
        Condition("The run is complete", None if gate.complete else "the run is incomplete")
    ]
    for bound in gate.thresholds:
        failure = (
            f"{bound.metric} {'can be' if bound.tested != bound.value else 'is'} "
            f"{bound.tested:.6g}, {'below' if bound.bound == 'min' else 'above'} {bound.limit:g}"
        )
        if bound.repeat:
            failure += f", in {bound.repeat}"
        name = f"{bound.metric} is {_needs(bound)}"
        conditions.append(Condition(name, None if bound.passed else failure))
    for check in gate.against_baseline:
        name = f"{check.metric} is not significantly worse than the baseline's"
        failure = f"{check.metric} is significantly worse than the baseline's"
        conditions.append(Condition(name, None if check.passed else failure))
    if gate.new_misses:
        ids = gate.new_misses.ids
        failure = f"{counted(len(ids), 'new miss', 'new misses')} ({name_some(ids)})"
        conditions.append(Condition("No new misses", failure if ids else None, ids))
    if ids := [case.id for case in gate.unanswered]:
        failure = f"an empty or blocked reply in {counted(len(ids), 'chat')} ({name_some(ids)})"
        conditions.append(Condition("No reply is empty or blocked", failure, ids))
    return conditions


def _needs(check: ThresholdCheck) -> str:
    return f"at {'least' if check.bound == 'min' else 'most'} {check.limit:g}"


def _threshold_notes(gate: GateResult) -> list[str]:
    names = [metric_of(check.metric) for check in gate.thresholds]
    scorer = scorer_of(gate.run.manifest)
    notes = interval_caveats(scorer.metric(name) for name in names if scorer.knows(name))
    if gate.pooled and len(gate.repeats) > 1 and not all(map(scorer.knows, names)):
        notes.append("Non-answers are those of the repeat that has most.")
    return notes


def _threshold_row(check: ThresholdCheck) -> list[Cell]:
    return [
        _result(check.passed),
        f"{check.metric} in {check.repeat}" if check.repeat else check.metric,
        _needs(check),
        int(check.value)
        if metric_of(check.metric) == NON_ANSWERS
        else Number(check.value, check.interval),
    ]


def _baseline_table(gate: GateResult, baseline: str) -> Table:
    rows: list[list[Cell]] = [
        [
            _result(check.passed),
            check.metric,
            Number(check.first),
            Number(check.second),
            Number(check.delta, check.interval),
            p_text(check.p),
            optional_figure(check.detectable),
        ]
        for check in gate.against_baseline
    ]
    columns = [
        "Result",
        "Metric",
        "Run",
        "Baseline",
        "Difference [95% interval]",
        "p",
        "Detectable",
    ]
    note = f"A metric fails if it is worse with p < {gate.level:g}."
    if gate.new_misses is None:
        note += " A loss smaller than the detectable difference can pass unseen."
    return Table(f"Against the baseline, {baseline}", columns, rows, [note])


def _result(passed: bool) -> str:
    return "pass" if passed else "FAIL"
