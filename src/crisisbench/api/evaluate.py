"""Running a model on a benchmark, or scoring predictions that were made elsewhere."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack, overload

from crisisbench.api.calls import (
    RunLike,
    as_path,
    events,
    model_name,
    public,
    reference,
    view_name,
    warn_about_runs,
)
from crisisbench.core.errors import InputError
from crisisbench.settings import parsers
from crisisbench.settings.groups import (
    DryRun,
    EvalSettings,
    LabelMapOption,
    RunName,
    ScoreSettings,
    ViewName,
)
from crisisbench.settings.option import Option, PathLike
from crisisbench.settings.runs import NameSettings

if TYPE_CHECKING:
    from crisisbench.core.results import Result
    from crisisbench.core.tables import Table
    from crisisbench.models.detectors.answers import DetectorFunction
    from crisisbench.reporting.previews import Preview
    from crisisbench.workflows.execute import Execution

IdColumn = Annotated[str | None, Option("FILE's column of ids.")]


@overload
def evaluate(
    model: "str | DetectorFunction",
    *,
    repeats: None = None,
    dry_run: Literal[False] = False,
    **settings: Unpack[EvalSettings],
) -> "Result": ...
@overload
def evaluate(
    model: "str | DetectorFunction",
    *,
    repeats: int,
    dry_run: Literal[False] = False,
    **settings: Unpack[EvalSettings],
) -> "list[Result]": ...
@overload
def evaluate(
    model: "str | DetectorFunction",
    *,
    repeats: int | None = None,
    dry_run: Literal[True],
    **settings: Unpack[EvalSettings],
) -> "Preview": ...
@public
def evaluate(
    model: "str | DetectorFunction",
    *,
    repeats: int | None = None,
    dry_run: bool = False,
    **settings: Unpack[EvalSettings],
) -> Any:
    """Run a model, or a function of the text, and store the run. `repeats` gives a list."""
    from crisisbench.api.records import finish

    function = None if isinstance(model, str) else model
    count = 1 if repeats is None else repeats
    execution = finish(
        start_eval([model_name(model)], function, repeats=count, dry_run=dry_run, **settings)
    )
    if dry_run:
        return execution.previews[0]
    return execution.results[0] if repeats is None else execution.results


def start_eval(
    models: Annotated[
        Sequence[str],
        Option(
            "A name from `crisisbench models`, or provider:model. Repeatable.", flags="--model -m"
        ),
    ],
    function: "DetectorFunction | None" = None,
    *,
    repeats: Annotated[int, Option("Make this many independent runs.", min=1)] = 1,
    dry_run: DryRun = False,
    **settings: Unpack[EvalSettings],
) -> "Iterator[Execution]":
    """Yields each model's execution as it ends."""
    from crisisbench.api import records
    from crisisbench.workflows.evaluate import EvalConfig, for_each_model

    template = records.build(
        EvalConfig,
        settings,
        model=models[0],
        function=function,
        repeats=repeats,
        decoding=records.benchmark_decoding(settings),
        label_map=records.label_map(settings.get("label_map")),
        price=None,  # It is one of the limits here. Only a suite prices a model in its config.
    )
    return records.run(for_each_model(template, models, events()), settings, dry_run=dry_run)


def placement(result: "Result[Any, Any]") -> str | None:
    """A line on where a new run stands on its leaderboard."""
    from crisisbench.workflows.leaderboard.placement import placement

    try:
        return placement(result)
    except Exception:  # The run is stored and scored, whatever is wrong with the others.
        return "Leaderboard: the run could not be placed. `crisisbench leaderboard` says why."


@public
def score(
    file: PathLike | None = None,
    *,
    run: Annotated[
        "RunLike | None",
        Option(
            "In place of FILE: score this run on corrected gold, or at a --threshold.",
            metavar="RUN",
        ),
    ] = None,
    name: RunName = None,
    id_column: IdColumn = None,
    label_column: Annotated[
        str | Mapping[str, str] | None,
        Option(
            "FILE's column of predictions, or TASK=NAME for each yes/no task.",
            parse=parsers.name_or_pairs,
        ),
    ] = None,
    score_column: Annotated[
        str | Mapping[str, str] | None,
        Option(
            "FILE's column of risk scores, or LABEL=NAME for each label's.",
            parse=parsers.name_or_pairs,
        ),
    ] = None,
    label_map: LabelMapOption = None,
    view: ViewName = None,
    **settings: Unpack[ScoreSettings],
) -> "Result":
    """Score predictions made elsewhere, or an earlier `run` on corrected gold labels."""
    from crisisbench.api import records
    from crisisbench.benchmarks.loader import DataChoice
    from crisisbench.workflows.operating_point import OperatingPoint
    from crisisbench.workflows.rescore import rescore
    from crisisbench.workflows.score import import_predictions

    if (file is None) == (run is None):
        raise InputError("Give either a FILE of predictions, or --run.")
    tune_on = settings.get("tune_on")
    point = OperatingPoint(
        settings.get("threshold"), settings.get("recall"), None if tune_on is None else str(tune_on)
    )
    if run is not None:
        if point.tune_on:
            raise InputError(
                "--recall needs scores on other data. Give it to eval, or with a FILE."
            )
        if id_column or label_column or score_column or label_map:
            raise InputError(
                "--id-column, --label-column, --score-column and --map are for a FILE, not --run."
            )
        data = records.build(DataChoice, settings).model_dump(exclude_unset=True)
        result = rescore(
            reference(run),
            data,
            name=name,
            view=view_name(view),
            threshold=point.threshold,
            events=events(),
        )
        warn_about_runs([result])
        return result
    assert file is not None
    result = import_predictions(
        as_path(file),
        records.build(DataChoice, settings),
        name=name,
        id_column=id_column,
        label_column=label_column,
        score_column=score_column,
        view=view_name(view),
        label_map=records.label_map(label_map),
        point=point,
        events=events(),
    )
    warn_about_runs([result])
    return result


def reparse(
    run: RunLike, *, name: RunName = None, **settings: Unpack[NameSettings]
) -> "Result[Any, Any]":
    from crisisbench.workflows.score import reparse

    return reparse(reference(run, settings), name=name)


def demo() -> "tuple[Result, Path, Table | None]":
    """The keyword baseline's run, its report, and a table of it beside the paper's models."""
    from crisisbench.reporting.reported_tables import beside_reported
    from crisisbench.store.published import reported_for
    from crisisbench.workflows.demo import run_demo
    from crisisbench.workflows.report import write_report

    result = run_demo(events=events())
    report = write_report([str(result.folder)]).path.resolve()
    data = result.run.manifest.data
    reported = reported_for(data.benchmark, data.split)
    if not (reported and data.verified):
        return result, report, None
    return result, report, beside_reported(result.run, result.scores, reported)
