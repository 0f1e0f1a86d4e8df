"""The case that times every command at two sizes, through the CLI and through Python."""

import compileall
import inspect
import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from operator import attrgetter
from pathlib import Path

import yaml

from bench.contenders import CRISISBENCH
from bench.made_up import Size, answer, write_inputs
from bench.processes import ROOT, BenchError, Timing, timed
from bench.running_cases import LINEAR, Bench
from bench.steps import STEPS, Step
from bench.table import Line, Target, at_most, markdown_table, result_cell
from tests.fakes import FakeProviders

# The most that the largest size may take, against the straight line through two smaller ones.
# That line leaves out start-up, but it multiplies the noise of a single timing.
_STRAIGHT = 1.4
# The most that Python may take, against the CLI. It is wall time, since a library must not change
# its process's environment, and numpy's idle threads then add 0.1 CPU s on another core.
_PYTHON = 1.3
# The functions and keywords that are not named as their commands and flags are.
_FUNCTIONS = {"eval": "evaluate", "show": "open_run", "export": "to_frame"}
_KEYWORDS = {"cache": "use_cache", "metric": "metrics"}
# One process runs all the commands that prepare a step.
_PREPARE = """
import sys
from crisisbench.cli.app import app
for command in sys.argv[1:]:
    if status := app(command.split(), standalone_mode=False):
        sys.exit(status)
"""


def count_at(found, path):  # type: ignore[no-untyped-def]
    """Follow a dotted path through keys, indexes and attributes, to a number or a length."""
    for name in path.split("."):
        if isinstance(found, dict):
            found = found[name]
        else:
            found = found[int(name)] if name.isdigit() else getattr(found, name)
    return found if isinstance(found, int) else len(found)


def python_program(command: str, path: str) -> str:
    """Return a program that does the command's work with its function, and prints the count."""
    name, *words = command.split()
    arguments: list[object] = [word for word in words if not word.startswith("--")]
    given: dict[str, list[object]] = defaultdict(list)
    for flag, _, text in (word[2:].partition("=") for word in words if word.startswith("--")):
        given[_KEYWORDS.get(flag, flag.replace("-", "_"))].append(yaml.safe_load(text or "true"))
    keywords = {key: values if values[1:] else values[0] for key, values in given.items()}
    if (positional := "judge" if name == "grade" else "model") in keywords:
        arguments.append(keywords.pop(positional))
    ending = f"result.to_csv({keywords.pop('out')!r})" if name == "export" else ""
    call = f"crisisbench.{_FUNCTIONS.get(name, name)}(*{arguments}, **{keywords})"
    printing = f"print(count_at({{'result': result}}, {path!r}))"
    lines = (
        "import crisisbench",
        f"result = {call}",
        ending,
        inspect.getsource(count_at),
        printing,
    )
    return "\n".join(lines)


class Workshop:
    """Prepares each step's folder once, and times the step in a copy of it."""

    def __init__(self, bench: Bench, url: str) -> None:
        self._bench, self._url = bench, url
        self._prepared: dict[tuple[Size, tuple[str, ...]], Path] = {}

    def filled(self, command: str, size: Size, run: int = 0) -> str:
        runs = " ".join(f"run-{number}" for number in range(size.runs))
        return command.format(url=self._url, size=size, runs=runs, run=run)

    def folder(self, size: Size, after: tuple[str, ...]) -> Path:
        """Return a new folder that has the input, and all that the commands in `after` stored."""
        if (size, after) not in self._prepared:
            folder = self._bench.new_folder()
            write_inputs(folder, size, self._url)
            commands = [self.filled(line, size, run) for line in after for run in range(size.runs)]
            if commands:
                timed([sys.executable, "-c", _PREPARE, *dict.fromkeys(commands)], folder)
            self._prepared[size, after] = folder
        copy = self._bench.new_folder()
        return shutil.copytree(self._prepared[size, after], copy, dirs_exist_ok=True)

    def time(self, step: Step, scale: int, *, python: bool = False) -> Timing:
        size = step.size
        if step.grows:
            size = size._replace(**{step.grows: getattr(size, step.grows) * scale})
        command, folder = self.filled(step.command, size), self.folder(size, step.after)
        if python and step.count.python:
            program = python_program(command, step.count.python)
            timing, printed = timed([sys.executable, "-c", program], folder)
            count = int(printed)
        else:
            timing, printed = timed([CRISISBENCH, *command.split(), "--json"], folder)
            count = count_at(json.loads(printed), step.count.json)
        shutil.rmtree(folder)
        if count != step.count.expected(size) if step.count.expected else count < 1:
            raise BenchError(f"It left some of its work undone: the count at {scale}x is {count}.")
        return timing


def _timings(workshop: Workshop, step: Step) -> tuple[dict[int, Timing], dict[int, Timing]]:
    """Return the timings by scale, through the CLI and through Python."""
    scales = (1, 10) if step.grows else (1,)
    cli = {scale: workshop.time(step, scale) for scale in scales}
    python = {x: workshop.time(step, x, python=True) for x in scales if step.count.python}
    if step.grows:
        # A third scale tells start-up apart from growth. It is above 10x, since rows past the
        # first 2,500 go to disk and each cost more, which would look like a curve.
        third = 30 if cli[10].cpu < 3 * cli[1].cpu else 20
        cli[third] = workshop.time(step, third)
    if not all(target.met for target in targets_of(step, cli, python)):
        # A busy machine can only add time, so a miss is timed again and the least counts.
        for timings, measure in ((cli, "cpu"), (python, "wall")):
            for scale, first in timings.items():
                again = workshop.time(step, scale, python=timings is python)
                timings[scale] = min(first, again, key=attrgetter(measure))
    return cli, python


def targets_of(step: Step, cli: dict[int, Timing], python: dict[int, Timing]) -> list[Target]:
    targets = []
    if step.grows:
        linear = cli[10].cpu / cli[1].cpu / 10**step.power
        (x0, y0), (x1, y1), (x2, y2) = ((x**step.power, cli[x].cpu) for x in sorted(cli))
        straight = y2 / (y1 + max(y1 - y0, 0) * (x2 - x1) / (x1 - x0))
        targets += [
            at_most(LINEAR, linear, "{:.2f} of linear"),
            at_most(_STRAIGHT, straight, "{:.2f} of its trend"),
        ]
    if python:
        slower = sum(python[x].wall for x in python) / sum(cli[x].wall for x in python)
        targets.append(at_most(_PYTHON, slower, "Python {:.2f}"))
    return targets


def _figures(timings: dict[int, Timing], scales: Sequence[int] = (1, 10)) -> list[str]:
    return [
        f"{timings[x].cpu:.1f} / {timings[x].megabytes:.0f}" if x in timings else "" for x in scales
    ]


def commands(bench: Bench, *patterns: str) -> Iterator[Line]:
    """Every command at 1x and 10x, once. `commands:show,eval-*` picks steps of bench/steps.py."""
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in STEPS):
            raise BenchError(f"No step is named {pattern}. The steps: {', '.join(STEPS)}")
    names = [name for name in STEPS if any(fnmatch(name, given) for given in patterns or ["*"])]
    compileall.compile_dir(ROOT / "src", quiet=1)
    rows, failures = [], []
    with FakeProviders(answer, record=False) as server:
        workshop = Workshop(bench, server.base_url("compatible"))
        for name in names:
            step = STEPS[name]
            try:
                cli, python = _timings(workshop, step)
            except BenchError as error:
                failures.append(f"{name}: {error}")
                continue
            shown = zip(cli, _figures(cli, list(cli)), strict=True)
            print(f"  {name}:", *(f"{x}x {figures};" for x, figures in shown), file=sys.stderr)
            line = Line(name, cli[1], targets_of(step, cli, python))
            fields = dict.fromkeys((step.grows, "rows")) if step.grows else ()
            size = " on ".join(f"{getattr(step.size, field):,} {field}" for field in fields)
            rows.append((f"`{name}`", size, *_figures(cli), *_figures(python), result_cell(line)))
            yield line
    columns = ("Step", "1x is", "CLI 1x", "CLI 10x", "Python 1x", "Python 10x", "Result")
    print(f"CPU s / peak MB\n\n{markdown_table(columns, range(2, 6), rows)}\n")
    if failures:
        raise BenchError("\n".join(failures))
