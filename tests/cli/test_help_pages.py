import re
import shlex
import subprocess
import sys

import pytest
from typer.main import get_command

from crisisbench.cli.app import app

COMMANDS = get_command(app).commands


def test_help_lists_every_command_under_its_heading_and_loads_no_rich():
    command = [sys.executable, "-X", "importtime", "-m", "crisisbench", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    sections = {each.partition(":")[0]: each for each in finished.stdout.split("\n\n")}
    assert all(f"\n  {name} " in finished.stdout for name in COMMANDS)
    assert "\n  eval " in sections["Evaluate"]
    assert "\n  doctor " in sections["Set up"]
    assert " typer" in finished.stderr
    assert " rich" not in finished.stderr


@pytest.mark.parametrize("name", ["eval", "respond", "grade", "audit", "label"])
def test_the_most_read_help_pages_load_none_of_the_work(name):
    command = [sys.executable, "-X", "importtime", "-m", "crisisbench", name, "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--dry-run" in finished.stdout
    assert " numpy" not in finished.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_shows_each_flag(cli, name):
    # A flag that another's help only mentions, or that begins a longer one, is not listed.
    rows = re.findall(r"^  (-.*?)(?:  |$)", cli(name, "--help").out, re.MULTILINE)
    listed = set(re.findall(r"--[\w-]+", " ".join(rows)))
    params = [param for param in COMMANDS[name].params if not getattr(param, "hidden", False)]
    flags = {flag for param in params for flag in (*param.opts, *param.secondary_opts)}
    assert listed - {"--help"} == {flag for flag in flags if flag.startswith("--")}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_names_each_value_and_its_examples_parse(cli, name):
    printed = cli(name, "--help").out
    assert (
        re.findall(r"<[a-z].*>|\[(?:default|required|x[<>])|\.\.\.[]}]\.\.\.|[{}]", printed) == []
    )
    for param in COMMANDS[name].params:
        if not getattr(param, "is_flag", False):
            assert re.fullmatch(r"[A-Z=,:.\[\]]+|[a-z]+(\|[a-z]+)+", param.metavar), param.name
        assert param.help.endswith("."), param.name
    for example in re.findall(rf"^ +crisisbench {name} (.*)", printed, re.MULTILINE):
        assert not COMMANDS[name].make_context(name, shlex.split(example)).args
