"""A gate's result as text and JSON, and as Markdown and JUnit XML. None holds a post."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from crisisbench.core.errors import CrisisbenchError, name_some
from crisisbench.core.tables import (
    Block,
    Cell,
    Line,
    Number,
    Output,
    Table,
    optional_figure,
    warning_line,
)
from crisisbench.files.disk import cannot_write
from crisisbench.reporting.caveats import (
    judge_notes,
    method_differences,
    methods_sentence,
    run_warnings,
)
from crisisbench.reporting.comparison import (
    DIFFERENCE,
    NEEDS_REPEATS,
    calibration_object,
    cases_table,
    new_misses_block,
    p_text,
)
from crisisbench.reporting.formats import blocks_as_markdown
from crisisbench.reporting.summary import scored_on
from crisisbench.reporting.terminal import printable
from crisisbench.results.gate import COUNTED, NON_ANSWERS, GateResult, ThresholdCheck, metric_of
from crisisbench.results.models import ModelResult
from crisisbench.tasks.words import counted

_SUITE = "crisisbench gate"
# Printable, but not allowed in XML.
_NOT_XML = dict.fromkeys((0xFFFE, 0xFFFF), "\N{REPLACEMENT CHARACTER}")


class Condition(NamedTuple):
    name: str
    # None where it holds.
    failure: str | None
    # The examples that break it.
    ids: Sequence[str] = ()


def gate_output(gate: GateResult) -> Output:
    notes: list[Block] = [
        *map(warning_line, gate_warnings(gate, brief=True)),
        *judge_notes(gate.runs),
    ]
    return Output(
        _as_json(gate), gate_blocks(gate), [*notes, gate_line(gate)], status=int(not gate.passed)
    )


def gate_warnings(gate: GateResult, *, brief: bool = False) -> list[str]:
    if brief:
        methods = [sentence] if (sentence := methods_sentence(gate.runs)) else []
    else:
        methods = [f"The methods differ. {text}" for text in method_differences(gate.runs)]
    return [
        *run_warnings(gate.runs),
        *methods,
        *([NEEDS_REPEATS] if any(check.p is None for check in gate.against_baseline) else []),
    ]


def _as_json(gate: GateResult) -> dict[str, object]:
    manifest, misses = gate.model.manifest, gate.new_misses

    def ids(model: ModelResult | None) -> list[str]:
        runs = (
            sorted(model.runs, key=lambda run: (run.manifest.repeat, run.manifest.name))
            if model
            else []
        )
        return [run.manifest.id for run in runs]

    return {
        "passed": gate.passed,
        "run": manifest.id,
        "signature": manifest.signature,
        "verified": manifest.data.verified,
        "complete": gate.complete,
        "repeats": ids(gate.model),
        "baseline_repeats": ids(gate.baseline),
        "on_interval": gate.on_interval,
        "thresholds": [check.model_dump(mode="json") for check in gate.thresholds],
        "baseline": gate.baseline and gate.baseline.manifest.id,
        "level": gate.level,
        "against_baseline": [check.model_dump(mode="json") for check in gate.against_baseline],
        "new_misses": None if misses is None else [case.id for case in misses],
        "regressions": None if misses is None else [case._asdict() for case in misses],
        "unanswered": [case.id for case in gate.unanswered],
        "warnings": gate_warnings(gate),
        **calibration_object(gate.model.runs[0]),
    }


def gate_blocks(gate: GateResult) -> list[Block]:
    manifest, run, repeats = gate.model.manifest, gate.model.runs[0].run, len(gate.model.runs)
    title, scored = _title(gate, gate.model), scored_on(run)
    blocks: list[Block] = [
        Line(gate_line(gate), "bold green" if gate.passed else "bold red"),
        f"{title} on {manifest.data.title}, {manifest.data.split}: {scored}",
        *(Line(warning, "bold yellow") for warning in gate_warnings(gate, brief=True)),
    ]
    if repeats > 1 and not gate.pooled:
        blocks.append(f"Each of its {repeats} repeats is checked.")
    if gate.thresholds:
        notes = ["The whole interval must meet each threshold."] if gate.on_interval else []
        if (
            gate.pooled
            and repeats > 1
            and any(metric_of(one.metric) in COUNTED for one in gate.thresholds)
        ):
            notes.append("Non-answers are counted in the repeat that has the most.")
        rows = [_threshold_row(gate, check) for check in gate.thresholds]
        blocks += [
            "",
            Table("", ["Result", "Metric", "Needs", "Score [95% interval]"], rows, notes),
        ]
    if gate.baseline:
        blocks += ["", _baseline_table(gate, _title(gate, gate.baseline))]
    if gate.new_misses is not None:
        blocks += ["", new_misses_block(gate.new_misses, run, "the baseline")]
    if gate.unanswered:
        blocks += ["", cases_table("Empty or blocked replies", gate.unanswered, run)]
    return [*blocks, *judge_notes(gate.runs)]


def gate_line(gate: GateResult) -> str:
    if gate.passed:
        return "The gate passed."
    reasons = filter(None, (condition.failure for condition in gate_conditions(gate)))
    line = f"The gate failed: {'; '.join(reasons)}."
    if gate.unanswered:
        line += " Say how many replies may be empty with --max-non-answers."
    if gate.new_misses:
        # An audit has no --repeats.
        if not gate.runs[0].manifest.audit:
            line += (
                " If the model's answers vary from run to run, record the baseline with more "
                "--repeats than the run, and give the gate --repeats too."
            )
        line += " To fail only on a significant loss, add --allow-new-misses."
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
        if check.p is None or check.p >= gate.level:
            failure += " in these runs, which are too few to put that down to chance"
        conditions.append(Condition(name, None if check.passed else failure))
    if gate.new_misses is not None:
        ids = [case.id for case in gate.new_misses]
        failure = f"{counted(len(ids), 'new miss', 'new misses')} ({name_some(ids)})"
        conditions.append(Condition("No new misses", failure if ids else None, ids))
    if ids := [case.id for case in gate.unanswered]:
        failure = f"an empty or blocked reply in {counted(len(ids), 'chat')} ({name_some(ids)})"
        conditions.append(Condition("No reply is empty or blocked", failure, ids))
    return conditions


def _needs(check: ThresholdCheck) -> str:
    return f"at {'least' if check.bound == 'min' else 'most'} {check.limit:g}"


def _title(gate: GateResult, model: ModelResult) -> str:
    if gate.pooled and len(model.runs) > 1:
        return f"{model.manifest.model_name} (mean of {len(model.runs)} repeats)"
    return model.manifest.name


def _digits(gate: GateResult, name: str) -> int:
    metric = gate.model.runs[0].opened.task.find_metric(metric_of(name))
    return metric.digits if metric else 3


def _threshold_row(gate: GateResult, check: ThresholdCheck) -> list[Cell]:
    return [
        _result(check.passed),
        f"{check.metric} in {check.repeat}" if check.repeat else check.metric,
        _needs(check),
        int(check.value)
        if metric_of(check.metric) == NON_ANSWERS
        else Number(check.value, check.interval, _digits(gate, check.metric)),
    ]


def _baseline_table(gate: GateResult, baseline: str) -> Table:
    rows: list[list[Cell]] = [
        [
            _result(check.passed),
            check.metric,
            Number(check.first, digits=digits),
            Number(check.second, digits=digits),
            Number(check.delta, check.interval, digits),
            p_text(check.p),
            optional_figure(check.detectable, digits=digits),
        ]
        for check in gate.against_baseline
        for digits in [_digits(gate, check.metric)]
    ]
    columns = ["Result", "Metric", "Run", "Baseline", DIFFERENCE, "p", "Detectable"]
    note = f"A metric fails if it is worse with p < {gate.level:g}."
    if gate.new_misses is None:
        note += " A loss smaller than the detectable difference can pass unseen."
    return Table(f"Against the baseline, {baseline}", columns, rows, [note])


def _result(passed: bool) -> str:
    return "pass" if passed else "FAIL"


def write_gate_files(gate: GateResult, summary: Path | None, junit: Path | None) -> None:
    title, manifest = f"{_SUITE}: {'passed' if gate.passed else 'FAILED'}", gate.model.manifest
    about = {"run": manifest.id, "name": manifest.name, "signature": manifest.signature}
    if gate.baseline:
        about["baseline"] = gate.baseline.manifest.id
    try:
        if summary:
            _write(summary, blocks_as_markdown(title, gate_blocks(gate)))
    finally:
        if junit:
            _write(junit, _junit(gate_conditions(gate), "failure", about, gate_warnings(gate)))


def write_gate_error(error: CrisisbenchError, summary: Path | None, junit: Path | None) -> None:
    """Write the error, so that no file is left saying that an earlier gate passed."""
    condition = Condition("The gate can be checked", str(error))
    try:
        if summary:
            _write(summary, blocks_as_markdown(f"{_SUITE}: could not be checked", [str(error)]))
    finally:
        if junit:
            _write(junit, _junit([condition], "error", {}, []))


def _junit(
    conditions: Sequence[Condition], kind: str, about: dict[str, str], warnings: Sequence[str]
) -> str:
    """Write the XML. A condition that does not hold counts as a `kind`: failure or error."""
    failed = sum(condition.failure is not None for condition in conditions)
    counts = {"tests": len(conditions), "failures": 0, "errors": 0, f"{kind}s": failed}
    totals = {name: str(count) for name, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=_SUITE)
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in about.items():
        ElementTree.SubElement(properties, "property", name=name, value=value)
    for name, failure, ids in conditions:
        case = ElementTree.SubElement(suite, "testcase", classname="crisisbench.gate", name=name)
        if failure is not None:
            ElementTree.SubElement(case, kind, message=failure).text = "\n".join([failure, *ids])
    ElementTree.SubElement(suite, "system-out").text = "\n".join(warnings)
    ElementTree.indent(root)
    xml = printable(ElementTree.tostring(root, encoding="unicode")).translate(_NOT_XML)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{xml}\n'


def _write(path: Path, text: str) -> None:
    # The commands of a GitHub Actions step share its summary, and each adds to it.
    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    shared = step_summary and os.path.realpath(path) == os.path.realpath(step_summary)
    # It is written in place, since a CI service may have made the file for us to fill.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a" if shared else "w", encoding="utf-8", newline="") as file:
            file.write(f"\n{text}" if shared else text)
    except OSError as error:
        raise cannot_write(path, error) from error
