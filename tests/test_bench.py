"""The speed benchmark covers every command, and its targets catch what they are meant to."""

import pytest
import typer

from bench.commands import python_program, targets_of
from bench.made_up import Size, write_inputs
from bench.processes import Timing
from bench.steps import STEPS
from crisisbench.cli.app import app


def test_every_command_has_a_step():
    timed = {step.command.split()[0] for step in STEPS.values()}
    assert timed == set(typer.main.get_command(app).commands)


@pytest.mark.parametrize(("power", "met"), [(1, [True, True]), (2, [True, False])])
def test_quadratic_growth_is_found_under_start_up(power, met):
    timings = {x: Timing(0, 0.7 + 0.6 * (x / 10) ** power) for x in (1, 10, 30)}
    assert [target.met for target in targets_of(STEPS["show"], timings, {})] == met


def test_a_step_runs_through_python(tmp_path, monkeypatch, capsys):
    write_inputs(tmp_path, Size(rows=20), "http://127.0.0.1:9")
    monkeypatch.chdir(tmp_path)
    step = STEPS["eval-keywords"]
    exec(python_program(step.command, step.count.python), {})
    assert capsys.readouterr().out == "20\n"
