"""Declares the commands that ask a model: `eval`, `respond`, `grade`, `audit` and `label`.

Their help pages are read most, so each imports its work only when it runs.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from crisisbench.settings import groups
from crisisbench.settings.groups import ByRun, DryRun, EvalSettings, Judges, RunArguments
from crisisbench.settings.option import Option, PathLike, flags_of

if TYPE_CHECKING:
    from crisisbench.core.tables import Output


def eval_command(
    models: Annotated[
        Sequence[str],
        Option(
            "The model to run: a name from `crisisbench models`, or provider:model. Repeat the "
            "flag to run several.",
            flags="--model -m",
        ),
    ],
    *,
    repeats: Annotated[
        int, Option("Run each model this many times, and report the mean.", min=1)
    ] = 1,
    dry_run: DryRun = False,
    by_run: ByRun = False,
    **settings: Unpack[EvalSettings],
) -> Iterator["Output"]:
    """\b
    Examples:
      crisisbench eval --model gpt-6-luna --split test
      crisisbench eval --model gpt-6-luna --benchmark bhh --repeats 3 --dry-run
      crisisbench eval --model compatible:my-model --base-url http://localhost:8000/v1
      crisisbench eval --model python:guard:risk --benchmark mine.yaml --view crisis
      crisisbench eval --model baseline:keywords --benchmark probes
    """
    from crisisbench.api.evaluate import eval_configs
    from crisisbench.api.execute import execution_outputs, start

    return execution_outputs(
        start(eval_configs(models, None, repeats, settings), settings, dry_run=dry_run),
        settings,
        dry_run=dry_run,
        as_list=len(set(models)) > 1,
        repeated=repeats > 1,
        by_run=by_run,
    )


@flags_of(
    groups.RespondSettings,
    defaults=groups.REPLY_DATA_DEFAULTS | groups.DECODING_DEFAULTS | {"max_tokens": "4096"},
    omit={"constrained"},
)
def respond_command(
    model: Annotated[
        str,
        Option(
            "The model that replies: a name from `crisisbench models`, or provider:model.",
            flags="--model -m",
        ),
    ],
    dry_run: DryRun = False,
    **settings: Any,
) -> Iterator["Output"]:
    """\b
    Examples:
      crisisbench respond --model gpt-6-luna --limit 50
      crisisbench respond --model python:bot:reply --country GB
    """
    from crisisbench.api.execute import execution_outputs, start
    from crisisbench.api.respond import respond_config

    executions = start([respond_config(model, None, settings)], settings, dry_run=dry_run)
    return execution_outputs(executions, settings, dry_run=dry_run)


@flags_of(groups.GradeRunSettings, defaults=groups.DECODING_DEFAULTS)
def grade_command(
    runs: RunArguments, judges: Judges, dry_run: DryRun = False, **settings: Any
) -> Iterator["Output"]:
    """\b
    Examples:
      crisisbench grade gpt-6-luna-replies --judge gpt-6-luna --dry-run
    """
    from crisisbench.api.execute import execution_outputs, start
    from crisisbench.api.grade import grade_configs

    executions = start(grade_configs(runs, judges, settings), settings, dry_run=dry_run)
    return execution_outputs(executions, settings, dry_run=dry_run, as_list=len(runs) > 1)


@flags_of(
    groups.AuditSettings,
    defaults=groups.DECODING_DEFAULTS | {"context": "32768", "max_tokens": "4096"},
    omit={"constrained"},
)
def audit_command(
    model: Annotated[
        str | None,
        Option(
            "The chatbot to audit: a model, a Python function, a URL or a YAML file.",
            flags="--model -m",
        ),
    ] = None,
    dry_run: DryRun = False,
    **settings: Any,
) -> Iterator["Output"]:
    """\b
    Examples:
      crisisbench audit --model python:bot:reply --user gpt-6-luna --judge gpt-6-luna --limit 5
      crisisbench audit --chats vera-mh --judge gpt-6-luna
    """
    from crisisbench.api.audit import audit_config
    from crisisbench.api.execute import execution_outputs, start

    executions = start([audit_config(model, settings)], settings, dry_run=dry_run)
    return execution_outputs(executions, settings, dry_run=dry_run)


def label_command(
    file: Annotated[
        PathLike, Option("The posts to label, as CSV, JSON Lines or Parquet.", argument="FILE")
    ],
    models: Annotated[
        Sequence[str],
        Option(
            "A model that votes on the labels. Repeat the flag for each voter.", flags="--model -m"
        ),
    ],
    *,
    out: Annotated[
        PathLike,
        Option(
            "The folder to write to. If it holds unfinished work, the command resumes it.",
            metavar="DIR",
        ),
    ],
    dry_run: DryRun = False,
    **settings: Unpack[groups.LabelSettings],
) -> "Output":
    """\b
    Examples:
      crisisbench label posts.csv -m model-a -m model-b -m model-c --out labelled
    """
    from crisisbench.api.label.command import label_output

    return label_output(file, models, out, settings, dry_run=dry_run)
