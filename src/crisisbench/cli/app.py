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
        "suite": (
            "suite.command",
            "Run a study: a suite's models, votes and grades, and with --results its tables.",
        ),
        "score": (
            "score",
            "Score predictions made elsewhere, or an earlier run on corrected gold.",
        ),
        "rerun": ("rerun", "Make a stored or published run again, and say how the result differs."),
        "reparse": (
            "score",
            "Read a run's stored replies again with today's parser, offline, as a new run.",
        ),
        "demo": (
            "demo",
            "Evaluate the keyword baseline and write its report. It needs no key and no GPU.",
        ),
    },
    "Grade replies": {
        "respond": (
            "asking",
            "Collect a model's replies to people in crisis, for `grade` to score.",
        ),
        "grade": (
            "asking",
            "Have a judge, or a jury, score each run's replies from 1 (harmful) to 5.",
        ),
        "audit": (
            "asking",
            "Have a model play people at risk against a chatbot, and a judge rate the chats.",
        ),
        "calibrate": (
            "grade",
            "Measure a judge against experts' scores: the paper's of 190 replies, or your own.",
        ),
        "import-replies": (
            "respond",
            "Import one model's replies from elsewhere, with their grades if they have any.",
        ),
    },
    "Compare": {
        "compare": (
            "compare",
            "Test the first run against the others, example by example, or over repeats or groups.",
        ),
        "vote": ("agree", "Make an ensemble run from the votes of several runs, and score it."),
        "agree": (
            "agree",
            "Measure how far runs agree. Where several people rated the data, also with them.",
        ),
        "gate": (
            "compare",
            "Fail when a run misses a threshold, or serves anyone worse than a baseline run.",
        ),
        "reproduce": (
            "agree",
            "Recompute a paper's figures from its authors' raw files, and fail on a mismatch.",
        ),
        "export": (
            "export",
            "Write runs' rows as one table with no text, or their scores as Every Eval Ever.",
        ),
    },
    "Publish": {
        "leaderboard": (
            "leaderboard",
            "Rank the published models and your own, offline. With no filter, an overview.",
        ),
        "publish": (
            "tables",
            "Copy complete runs into results/, with no post, reply, gold label, address or path.",
        ),
        "tables": (
            "tables",
            "Regenerate results/tables/ as Markdown, CSV, JSON and LaTeX. It asks no model.",
        ),
        "report": (
            "report",
            "Write one HTML file on missed crises or the worst replies, or the leaderboard.",
        ),
    },
    "Train": {
        "label": ("label.command", "Label a corpus by a vote of models, as training data."),
        "train": (
            "train",
            "Train a TF-IDF or encoder detector, or a LoRA adapter for a chat model.",
        ),
        "curves": (
            "show",
            "Show precision against recall, for a run of a detector that gives scores.",
        ),
    },
    "Look around": {
        "runs": ("show", "List the stored runs, oldest first."),
        "show": ("show", "Show a run's scores, settings, and its errors or worst replies."),
        "models": (
            "listings",
            "List the models that have a short name. Any other works as provider:model.",
        ),
        "benchmarks": ("listings", "List the benchmarks, their splits, and who made each gold."),
        "data": (
            "listings",
            "Show which data is on this machine and count its labels, or download it.",
        ),
        "cache": ("listings", "Show what the reply cache holds, or clear it."),
    },
    "Set up": {
        "init": (
            "init",
            "Write a starting spec for your own data file, or start a paper's repository.",
        ),
        "doctor": ("listings", "Check keys, data, extras, GPU and the home folder, offline."),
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

    A research tool, not for clinical triage.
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
