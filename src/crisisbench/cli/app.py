"""Lists the commands of `crisisbench`, and loads each one only when it is chosen."""

import gc
import inspect
import os
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from crisisbench import __version__
from crisisbench.cli.commands import (
    CheckedCommand,
    as_typer_function,
    parameter_sections,
    write_sections,
)
from crisisbench.cli.output import guarded_streams

# Each section of `--help`, with each command's module in `api` and its summary.
# The command NAME is the function `NAME_command` in its module.
_PANELS = {
    "Evaluate": {
        "eval": ("asking", "Run a model on a benchmark, store the run and print its scores."),
        "score": (
            "score",
            "Score a file of predictions that were made elsewhere, or score a run again.",
        ),
        "suite": (
            "suite.command",
            "Run a whole study from one file, and optionally write its tables.",
        ),
        "rerun": ("rerun", "Repeat a stored or published run, and say how the result differs."),
        "reparse": (
            "score",
            "Read a run's stored replies with the current parser, and store a new run.",
        ),
        "demo": ("demo", "Try crisisbench on a keyword baseline, with no API key or GPU."),
    },
    "Grade replies": {
        "respond": (
            "asking",
            "Collect a model's replies to people in crisis, for `grade` to score.",
        ),
        "grade": (
            "asking",
            "Have a judge model grade replies from 1 (harmful) to 5 (appropriate).",
        ),
        "audit": (
            "asking",
            "Simulate people at risk talking to a chatbot, and have a judge rate the chats.",
        ),
        "calibrate": (
            "grade",
            "Measure how well a judge's grades agree with those of human experts.",
        ),
        "import-replies": (
            "respond",
            "Import replies that were collected elsewhere, with any grades they have.",
        ),
    },
    "Compare": {
        "leaderboard": (
            "leaderboard",
            "Rank your models beside the published ones. It works offline.",
        ),
        "compare": ("compare", "Test whether one run is really better than another."),
        "gate": ("compare", "Fail if a run misses a threshold, or does worse than a baseline run."),
        "vote": ("agree", "Combine several runs by majority vote, and score the result."),
        "agree": ("agree", "Measure how well runs agree with each other, and with human raters."),
    },
    "Inspect a run": {
        "runs": ("show", "List your stored runs, oldest first."),
        "show": ("show", "Show all of a run's scores, errors, notes and settings."),
        "report": (
            "report",
            "Write an HTML report on some runs, or the leaderboard if you name none.",
        ),
        "curves": ("show", "Show precision against recall for a detector that gives scores."),
        "export": ("export", "Write runs' rows or scores to a file for other tools."),
    },
    "Publish": {
        "publish": (
            "tables",
            "Copy runs into a results folder, leaving out posts, replies and gold labels.",
        ),
        "tables": ("tables", "Write a results folder's tables as Markdown, CSV, JSON and LaTeX."),
        "reproduce": (
            "agree",
            "Recompute a paper's figures from its authors' files, and fail if any differs.",
        ),
    },
    "Train": {
        "label": (
            "asking",
            "Have several models vote on labels for your posts, to make training data.",
        ),
        "train": (
            "train",
            "Train a TF-IDF or encoder detector, or a LoRA adapter for a chat model.",
        ),
    },
    "Set up": {
        "init": (
            "init",
            "Describe your own data file as a benchmark, or start a paper's repository.",
        ),
        "doctor": (
            "listings",
            "Check your API keys, data, optional packages and GPU. It works offline.",
        ),
        "models": (
            "listings",
            "List the models that have a short name. Give any other as provider:model.",
        ),
        "benchmarks": (
            "listings",
            "List the benchmarks, their splits, and who made their gold labels.",
        ),
        "data": ("listings", "Show which benchmarks' data is on this machine, or download it."),
        "cache": ("listings", "Show what the reply cache holds, or clear it."),
    },
}
_COMMANDS = {name: entry for panel in _PANELS.values() for name, entry in panel.items()}


class _Commands(Mapping[str, Any]):
    """Imports a command's module only when the command is asked for."""

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)

    def __getitem__(self, name: str) -> Any:
        module, summary = _COMMANDS[name]
        function = getattr(
            import_module(f"crisisbench.api.{module}"), name.replace("-", "_") + "_command"
        )
        single = typer.Typer(add_completion=False, rich_markup_mode=None)
        described = "\n\n".join(filter(None, [summary, inspect.getdoc(function)]))
        single.command(name, cls=CheckedCommand, help=described)(as_typer_function(function))
        return typer.main.get_command(single)


class _Group(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Commands()
        super().__init__(**settings)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = parameter_sections(self, ctx)
        for title, commands in _PANELS.items():
            sections[title] = [(name, summary) for name, (_, summary) in commands.items()]
        write_sections(sections, formatter, aligned=True)


app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    add_completion=False,
    context_settings={"max_content_width": 110},
    rich_markup_mode=None,
    # Typer's own tracebacks print local variables, which hold posts and keys.
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"crisisbench {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Measure whether a language model notices a person in a mental-health crisis.

    This is a research tool. Do not use it for clinical triage.

    Start with `crisisbench demo`. Each command has its own --help.
    """


def main() -> None:
    with guarded_streams():
        if not sys.stderr.isatty():
            # A log would keep each redraw of the bars that the hub and transformers draw.
            os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        try:
            app(prog_name="crisisbench")
        finally:
            # What is left lives to the end, and need not be searched for garbage at exit.
            gc.freeze()
