"""Collecting a model's replies to people in crisis, and grading them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, cast, overload

from crisisbench.api.calls import RunLike, as_list, as_path, events, model_name, public, references
from crisisbench.api.evaluate import IdColumn
from crisisbench.core.errors import InputError
from crisisbench.settings import parsers
from crisisbench.settings.groups import (
    DataSettings,
    DryRun,
    GradeSettings,
    RespondSettings,
    RunName,
)
from crisisbench.settings.option import Option, PathLike
from crisisbench.settings.runs import GradeRunSettings

if TYPE_CHECKING:
    from crisisbench.core.responses import ReplyRun
    from crisisbench.core.results import ReplyResult
    from crisisbench.models.detectors.answers import DetectorFunction
    from crisisbench.reporting.previews import Preview
    from crisisbench.workflows.execute import Execution

_CONVERSATIONS = {"benchmark": "bhh"}
_Judges = Annotated[
    Sequence[str], Option("A chat model. Repeat it for a jury.", flags="--judge -j")
]


@overload
def respond(
    model: "str | DetectorFunction",
    *,
    dry_run: Literal[False] = False,
    **settings: Unpack[RespondSettings],
) -> "ReplyResult": ...
@overload
def respond(
    model: "str | DetectorFunction", *, dry_run: Literal[True], **settings: Unpack[RespondSettings]
) -> "Preview": ...
@public
def respond(
    model: "str | DetectorFunction", *, dry_run: bool = False, **settings: Unpack[RespondSettings]
) -> Any:
    """Collect a model's or a function's replies to each conversation, by default those of `bhh`."""
    from crisisbench.api.records import finish

    function = None if isinstance(model, str) else model
    execution = finish(start_respond(model_name(model), function, dry_run=dry_run, **settings))
    return execution.previews[0] if dry_run else execution.results[0]


def start_respond(
    model: Annotated[
        str, Option("A name from `crisisbench models`, or provider:model.", flags="--model -m")
    ],
    function: "DetectorFunction | None" = None,
    *,
    dry_run: DryRun = False,
    **settings: Unpack[RespondSettings],
) -> "Iterator[Execution]":
    from crisisbench.api import records
    from crisisbench.workflows.respond import RespondConfig, reply_protocol

    if settings.get("constrained"):
        events().warn("`constrained` has no effect on `respond`: a reply has no schema.")
    given = {**_CONVERSATIONS, **settings}
    decoding = records.decoding_over(reply_protocol(str(given["benchmark"])), settings)
    config = records.build(RespondConfig, given, model=model, function=function, decoding=decoding)
    return records.run([config], settings, dry_run=dry_run)


@overload
def grade(
    run: RunLike,
    *judges: str,
    dry_run: Literal[False] = False,
    **settings: Unpack[GradeRunSettings],
) -> "ReplyResult": ...
@overload
def grade(
    run: list[RunLike],
    *judges: str,
    dry_run: Literal[False] = False,
    **settings: Unpack[GradeRunSettings],
) -> "list[ReplyResult]": ...
@overload
def grade(
    run: "RunLike | list[RunLike]",
    *judges: str,
    dry_run: Literal[True],
    **settings: Unpack[GradeRunSettings],
) -> "list[Preview]": ...
@public
def grade(
    run: "RunLike | list[RunLike]",
    *judges: str,
    dry_run: bool = False,
    **settings: Unpack[GradeRunSettings],
) -> Any:
    """Have one judge or several grade a run's replies from 1 to 5. A list gives a list."""
    from crisisbench.api.records import finish

    several = isinstance(run, list | tuple)
    started = start_grade(as_list(run), judges, dry_run=dry_run, **settings)
    executions = [finish([execution]) for execution in started]
    if dry_run:
        return [preview for execution in executions for preview in execution.previews]
    results = [execution.results[0] for execution in executions]
    return results if several else results[0]


def start_grade(
    run: str | Sequence[str],
    judges: _Judges,
    *,
    dry_run: DryRun = False,
    **settings: Unpack[GradeRunSettings],
) -> "Iterator[Execution]":
    from crisisbench.api import records
    from crisisbench.catalog.resolve import locate
    from crisisbench.core.results import RunRef
    from crisisbench.tasks.grade.prompter import JUDGE_DECODING
    from crisisbench.workflows.grade import GradeConfig

    decoding = records.decoding_over(JUDGE_DECODING, settings)
    found = locate(references(as_list(run), settings), events=events())
    runs = dict.fromkeys(
        RunRef(own.manifest.id, own.reference.scope) if own.in_home else own.reference
        for own in found
    )
    if len(runs) > 1 and settings.get("name") is not None:
        raise InputError("--name names one run. Grade that run by itself.")
    configs = [
        records.build(GradeConfig, settings, run=replies, judges=judges, decoding=decoding)
        for replies in runs
    ]
    return records.run(configs, settings, dry_run=dry_run)


def start_calibrate(
    judges: _Judges,
    *,
    scores: Annotated[
        PathLike | None,
        Option(
            "Your experts' scores: columns conversation, label, reply and score.", metavar="PATH"
        ),
    ] = None,
    experts: Annotated[
        Sequence[str],
        Option("A column with one expert's scores. Repeatable.", flags="--expert", metavar="NAME"),
    ] = (),
    columns: Annotated[
        Mapping[str, str] | None,
        Option(
            "Where --scores has conversation, label, reply, score or expert. Repeatable.",
            flags="--column",
            metavar="FIELD=NAME",
            parse=parsers.name_pairs,
        ),
    ] = None,
    benchmark: Annotated[
        PathLike | None, Option("Whose categories --scores uses.", default="bhh")
    ] = None,
    dry_run: DryRun = False,
    **settings: Unpack[GradeSettings],
) -> "Iterator[Execution]":
    """Each result has the experts' agreement beside it, and any judges that they checked before."""
    from crisisbench.api import records
    from crisisbench.catalog.scores import reference_calibrations
    from crisisbench.tasks.grade.prompter import JUDGE_DECODING
    from crisisbench.workflows.grade import GradeConfig, OwnScores

    own = None
    if scores is not None:
        # The paths are stored for `rerun`, which may start in another folder.
        spec = as_path(benchmark or "bhh")
        own = OwnScores(
            file=as_path(scores).absolute(),
            experts=tuple(experts),
            columns=dict(columns or {}),
            benchmark=str(spec.absolute() if spec.is_file() else spec),
        )
    elif experts or columns or benchmark:
        raise InputError(
            "--expert, --column and --benchmark describe the file of --scores. Give that too."
        )
    decoding = records.decoding_over(JUDGE_DECODING, settings)
    config = records.build(
        GradeConfig, settings, run=None, judges=judges, scores=own, decoding=decoding
    )
    for execution in records.run([config], settings, dry_run=dry_run):
        execution.results = [
            replace(
                result, beside=tuple(reference_calibrations(cast("ReplyRun", result.run), events()))
            )
            for result in execution.results
        ]
        yield execution


def import_replies(
    files: Sequence[PathLike],
    *,
    judge: Annotated[str | None, Option("Who gave the grades, if there are any.")] = None,
    id_column: IdColumn = None,
    reply_column: Annotated[str | None, Option("FILE's column of replies.")] = None,
    name: RunName = None,
    **settings: Unpack[DataSettings],
) -> "ReplyResult":
    from crisisbench.api.records import build
    from crisisbench.benchmarks.loader import DataChoice
    from crisisbench.workflows.import_replies import import_replies

    return import_replies(
        [as_path(file) for file in files],
        build(DataChoice, {**_CONVERSATIONS, **settings}),
        name=name,
        judge=judge,
        id_column=id_column,
        reply_column=reply_column,
        events=events(),
    )
