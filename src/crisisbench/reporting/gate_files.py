"""A gate's result as files for a CI service: Markdown and JUnit XML. Neither holds a post."""

import os
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from crisisbench.core.errors import CrisisbenchError
from crisisbench.files.disk import cannot_write
from crisisbench.reporting.formats import blocks_as_markdown
from crisisbench.reporting.gate import Condition, gate_blocks, gate_conditions, gate_warnings
from crisisbench.reporting.terminal import printable
from crisisbench.scoring.gate import GateResult

_SUITE = "crisisbench gate"
# Printable, but not allowed in XML.
_NOT_XML = dict.fromkeys((0xFFFE, 0xFFFF), "\N{REPLACEMENT CHARACTER}")


def write_gate_files(gate: GateResult, summary: Path | None, junit: Path | None) -> None:
    title, manifest = f"{_SUITE}: {'passed' if gate.passed else 'FAILED'}", gate.run.manifest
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
    """`kind` is what a condition that does not hold counts as: a failure or an error."""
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
