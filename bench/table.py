"""The benchmark's targets and tables."""

import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.processes import Timing

_COLUMNS = ("Case", "Contender", "Wall s", "CPU s", "Peak MB", "Requests", "Result", "Target")


@dataclass(frozen=True)
class Target:
    found: str
    wanted: str
    met: bool


@dataclass(frozen=True)
class Line:
    contender: str
    timing: Timing
    targets: Sequence[Target] = ()


def at_most(limit: float, value: float, form: str) -> Target:
    return Target(form.format(value), f"at most {limit:g}", value <= limit)


def under(limit: float, value: float, form: str) -> Target:
    return Target(form.format(value), f"under {limit:g}", value < limit)


def misses(lines: Sequence[tuple[str, Line]]) -> list[str]:
    return [
        f"Missed in {case} by {line.contender}: {target.found}, against {target.wanted}."
        for case, line in lines
        for target in line.targets
        if not target.met
    ]


def markdown(lines: Sequence[tuple[str, Line]]) -> str:
    return markdown_table(_COLUMNS, range(2, 6), [_cells(case, line) for case, line in lines])


def markdown_table(columns: Sequence[str], numeric: range, rows: Sequence[Sequence[str]]) -> str:
    rule = ["---:" if place in numeric else "---" for place in range(len(columns))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (columns, rule, *rows))


def result_cell(line: Line) -> str:
    """Return what was found for each target, with a missed one in bold."""
    return "; ".join(
        target.found if target.met else f"**{target.found}**" for target in line.targets
    )


def _cells(case: str, line: Line) -> tuple[str, ...]:
    timing = line.timing
    return (
        f"`{case}`",
        line.contender,
        f"{timing.wall:,.2f}",
        f"{timing.cpu:,.2f}",
        f"{timing.megabytes:,.0f}" if timing.megabytes else "",
        "" if timing.requests is None else f"{timing.requests:,}",
        result_cell(line),
        "; ".join(each.wanted for each in line.targets),
    )


def machine() -> str:
    processor, cpuinfo = platform.machine(), Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else ():
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (
        f"{cores} cores of {processor}, {platform.system()}, Python {platform.python_version()}, "
        f"load average {os.getloadavg()[0]:.1f} at the start"
    )
