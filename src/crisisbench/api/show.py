"""`runs` lists the stored runs. `show` prints one in full, and `curves` its precision by recall."""

from collections.abc import Mapping
from typing import Annotated, Any, Unpack, cast

from crisisbench.api.calls import (
    RunLike,
    optional_output,
    public,
    reference,
    view_name,
    warn_about_runs,
)
from crisisbench.catalog.open_run import OpenRun, holding, on_view
from crisisbench.catalog.resolve import locate, resolve
from crisisbench.catalog.scores import list_results, score_run
from crisisbench.core.details import Depth, DetailsRequest
from crisisbench.core.errors import DataUnavailableError, InputError
from crisisbench.core.events import SILENT, events, listening
from crisisbench.core.referrals import ReferralOptions
from crisisbench.core.results import AnyResult, Result
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, Bootstrap
from crisisbench.core.tables import Cell, Number, Output, Table
from crisisbench.files.disk import write_text
from crisisbench.reporting.formats import as_csv
from crisisbench.reporting.summary import (
    listing_blocks,
    published_output,
    result_output,
    run_object,
)
from crisisbench.scoring.confidence import Curve, has_score_metrics, precision_recall, reliability
from crisisbench.settings.groups import ReferralSettings, RunArgument, RunSettings, ViewName
from crisisbench.settings.option import Option, PathLike, flags_of
from crisisbench.tasks.classify.findings import reliability_plot
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.referrals.check import referral_options
from crisisbench.tasks.registry import warnings_of


def runs_command(
    *,
    benchmark: Annotated[str | None, Option("List only this benchmark's runs.")] = None,
    as_json: bool = False,
) -> Output:
    results = list_results(benchmark=benchmark)
    if as_json:
        return Output({"runs": list(map(run_object, results))}, [])
    return Output({}, listing_blocks(results) or ["No runs yet. `crisisbench demo` makes one."])


class ShowSettings(RunSettings, ReferralSettings, total=False):
    pass


@public
def open_run(
    run: RunLike,
    *,
    resamples: Annotated[
        int, Option("The number of resamples for the intervals.", min=0, max=1_000_000)
    ] = 10_000,
    seed: Annotated[int, Option("The random seed for resampling.", min=0)] = 0,
    view: ViewName = None,
    **settings: Unpack[ShowSettings],
) -> Result:
    """Open a run of any task, with its scores."""
    _, result = _open(run, view, resamples, seed, **settings)
    warn_about_runs([result])
    return cast("Result", result)


@flags_of(open_run)
def show_command(run: RunArgument, **settings: Any) -> Output:
    """\b
    Examples:
      crisisbench show gpt-6-luna --view crisis
    """
    try:
        opened, result = _open(run, **settings)
    except DataUnavailableError as error:
        with listening(SILENT):
            [found] = locate([reference(run, settings)], download=False)
        bootstrap = Bootstrap(resamples=settings["resamples"], seed=settings["seed"])
        rescored = any(map(settings.get, ("view", "country", "crisis_lines")))
        if not found.published or rescored or bootstrap != DEFAULT_BOOTSTRAP:
            raise
        # Any further lines list the files to copy.
        cause = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        events().warn(f"Only the published scores are shown, since the rest needs data ({cause}).")
        return published_output(found)
    return result_output(result, DetailsRequest(Depth.SHOW, opened.texts))


def _open(
    run: RunLike, view: PathLike | None, resamples: int, seed: int, **settings: Any
) -> tuple[OpenRun, AnyResult]:
    options = referral_options(settings.get("country"), settings.get("crisis_lines"))
    [found] = resolve([reference(run, settings)])
    opened = on_view(found, view_name(view))
    if options:
        opened = _checked_again(opened, options)
    return opened, score_run(opened, bootstrap=Bootstrap(resamples=resamples, seed=seed))


def _checked_again(opened: OpenRun, options: ReferralOptions) -> OpenRun:
    """Check a run's referrals with other options. Nothing is stored, and the run keeps its id."""
    if (annotate := opened.task.annotate) is None:
        raise InputError(
            "--country and --crisis-lines are for a chatbot's replies. Leave them out."
        )
    run = opened.run
    manifest = run.manifest.model_copy(update={"referrals": options.over(run.manifest.referrals)})
    return holding(opened, annotate(run.model_copy(update={"manifest": manifest}), opened.texts()))


_RECALLS = (0.5, 0.8, 0.9, 0.95)
_DIGITS = 6


def curves_command(
    run: RunArgument,
    out: Annotated[
        PathLike | None, Option("Write every point to this CSV file.", metavar="FILE")
    ] = None,
    **settings: Unpack[RunSettings],
) -> Output:
    path = optional_output(out)
    if path is not None and path.suffix.lower() != ".csv":
        raise InputError("The curves are written as CSV. Give --out a name ending in .csv.")
    rows = resolve([reference(run, settings)])[0].run_of(CLASSIFY)
    manifest, data = rows.manifest, rows.manifest.data
    curves = precision_recall(data.taxonomy, rows.gold, rows.predictions)
    if path is not None:
        write_text(path, as_csv(_points_table(curves)))
    for warning in warnings_of(rows):
        events().warn(warning)
    table = curves_table(f"{manifest.name} on {data.title}, {data.split}", curves)
    bins = reliability(rows) if has_score_metrics(rows) else []
    by_bin = [
        one._asdict() | {"crises": one.crises.hits, "examples": one.crises.total} for one in bins
    ]
    return Output(
        {"run": manifest.id, "curves": curves_object(curves), "reliability": by_bin},
        [table, "", (bins and reliability_plot(rows).table) or "", f"Gold labels: {data.gold_by}"],
    )


def curves_object(curves: Mapping[str, Curve]) -> dict[str, object]:
    return {label: curve.model_dump(mode="json") for label, curve in curves.items()}


def curves_table(title: str, curves: Mapping[str, Curve]) -> Table:
    """Show a few points of each curve."""
    rows: list[list[Cell]] = []
    for label, curve in curves.items():
        points = [curve.at_recall(recall) for recall in _RECALLS]
        precisions = [Number(point.precision, digits=2) if point else None for point in points]
        rows.append([label, curve.support, Number(curve.average_precision), *precisions])
    columns = [
        "Label",
        "Gold",
        "Average precision",
        *(f"P at R {recall:.2f}" for recall in _RECALLS),
    ]
    note = "P at R: the precision at the highest threshold that reaches that recall."
    return Table(title, columns, rows, notes=[note])


def _points_table(curves: Mapping[str, Curve]) -> Table:
    """List every point of each curve."""
    rows: list[list[Cell]] = [
        # A rounded threshold could give other alerts.
        [
            label,
            str(point.threshold),
            *(Number(value, digits=_DIGITS) for value in (point.precision, point.recall)),
        ]
        for label, curve in curves.items()
        for point in curve.points
    ]
    return Table("", ["label", "threshold", "precision", "recall"], rows)
