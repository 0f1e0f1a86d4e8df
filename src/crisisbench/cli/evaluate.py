"""The Evaluate panel: eval, suite, score, reparse and demo."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from crisisbench.api import evaluate as api
from crisisbench.api import rerun as rerun_api
from crisisbench.cli.commands import (
    AsJson,
    ByRun,
    RunArgument,
    Settings,
    call,
    with_flags_of,
)
from crisisbench.cli.output import (
    print_blocks,
    print_either,
    print_json,
    print_result,
    result_object,
)
from crisisbench.settings.groups import EvalSettings
from crisisbench.settings.option import settings_of


@with_flags_of(api.start_eval)
def eval_command(settings: Settings, by_run: ByRun = False, as_json: AsJson = False) -> None:
    """Run a model on a benchmark, store the run and print its scores.

    \b
    Examples:
      crisisbench eval --model gpt-6-luna --split test
      crisisbench eval --model gpt-6-luna --benchmark bhh --repeats 3 --dry-run
      crisisbench eval --model compatible:my-model --base-url http://localhost:8000/v1
      crisisbench eval --model python:guard:is_crisis --data chats.csv --view crisis
      crisisbench eval --model baseline:keywords --benchmark probes
    """
    from crisisbench.cli.execution import print_executions

    print_executions(
        api.start_eval,
        settings,
        as_json=as_json,
        as_list=len(set(settings["models"])) > 1,
        repeated=settings["repeats"] > 1,
        by_run=by_run,
    )


@with_flags_of(api.score)
def score_command(
    *,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="FILE", help="Columns `id`, and `label` or `prediction`."),
    ] = None,
    settings: Settings,
    as_json: AsJson = False,
) -> None:
    """Score predictions made elsewhere, or an earlier run on corrected gold."""
    result = call(api.score, file, **settings)
    print_result(result, as_json=as_json)
    if not result.run.complete:
        raise typer.Exit(1)


@with_flags_of(
    rerun_api.rerun,
    defaults={s.name: "the run's" for s in settings_of(EvalSettings) if s.option.default},
    omit={"show_shots"},
)
def rerun_command(run: RunArgument, settings: Settings, as_json: AsJson = False) -> None:
    """Make a stored or published run again, and say how the result differs.

    A flag gives what the run keeps private, or replaces one of its settings.
    """
    from crisisbench.reporting.previews import preview_blocks, preview_object
    from crisisbench.reporting.reruns import rerun_blocks, rerun_fields

    outcome = call(lambda: rerun_api.rerun(run, **settings))
    if isinstance(outcome, list):
        previews = {"previews": list(map(preview_object, outcome))}
        print_either(previews, preview_blocks(outcome), as_json=as_json)
    elif as_json:
        print_json(result_object(outcome.result) | rerun_fields(outcome))
    else:
        print_result(outcome.result, as_json=False)
        print_blocks(["", *rerun_blocks(outcome)])


@with_flags_of(api.reparse)
def reparse_command(run: RunArgument, settings: Settings, as_json: AsJson = False) -> None:
    """Read a run's stored replies again with today's parser, as a new run. It works offline."""
    print_result(call(api.reparse, run, **settings), as_json=as_json)


def demo_command(as_json: AsJson = False) -> None:
    """Evaluate the keyword baseline and write its report. It needs no key and no GPU."""
    result, report, beside_paper = call(api.demo)
    if as_json:
        print_json(result_object(result) | {"report": str(report)})
        return
    print_result(result, as_json=False)
    if beside_paper:
        print_blocks(["", beside_paper])
    data = result.run.manifest.data
    where = f"--split {data.split}" if beside_paper else f"--benchmark {data.benchmark}"
    print_blocks(
        [
            "",
            f"Open the report, on which crises it missed: {report}",
            "Next, set OPENAI_API_KEY and try a real model:",
            f"  {_this_command()} eval --model gpt-6-luna {where}",
        ]
    )


def _this_command() -> str:
    """How to call crisisbench again: `make demo` runs it from an environment not on the PATH."""
    return "crisisbench" if sys.argv[0].endswith("__main__.py") else shlex.quote(sys.argv[0])
