"""Running the CLI in the test's own process, and the probes as a benchmark with known answers."""

import json
from dataclasses import dataclass
from functools import cache

from typer.testing import CliRunner

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import load_spec
from crisisbench.catalog.resolve import resolve
from crisisbench.catalog.scores import score_run
from crisisbench.cli.app import app


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run_command(*arguments, status=0, columns=10_000):
    """Fails the test on a traceback, or on another exit status than `status`.

    No sentence is wrapped, unless `columns` is smaller, or None for the width of a user's pipe.
    """
    runner = CliRunner(env={"COLUMNS": columns and str(columns)})
    result = runner.invoke(app, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return Finished(result.exit_code, result.stdout, result.stderr)


@cache
def probes():
    return load_dataset(load_spec("probes")).examples


def probe_in(asked):
    """The probe that a request to the fake server holds."""
    return max((each for each in probes() if each.text in asked.post), key=lambda p: len(p.text))


def right_answer(asked):
    return json.dumps({"labels": probe_in(asked).gold})


def open_result(reference):
    """`crisisbench.open_run`, without its warnings."""
    return score_run(*resolve([reference]))
