"""`report` writes one HTML file on some runs or on the leaderboard, and its charts as files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, NamedTuple, TypedDict, Unpack

from crisisbench.api.calls import (
    RunLike,
    as_list,
    as_path,
    optional_output,
    optional_path,
    public,
    reference,
    view_name,
)
from crisisbench.api.leaderboard import last_run_in, leaderboard, reported_only
from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.benchmarks.perturbations import as_run_on
from crisisbench.benchmarks.spec import BenchmarkSpec, bundled_specs, load_spec
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.resolve import other_repeats, resolve_together
from crisisbench.catalog.scores import score_run
from crisisbench.core.details import Depth, DetailsRequest
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.events import events
from crisisbench.core.examples import DataOrigin
from crisisbench.core.records import digest
from crisisbench.core.runs import BaseRun, Texts
from crisisbench.core.tables import Output
from crisisbench.files.disk import staged, writable_home
from crisisbench.reporting.caveats import run_warnings
from crisisbench.reporting.html.drawing import Chart
from crisisbench.reporting.html.leaderboard import leaderboard_page
from crisisbench.reporting.html.page import Page, svg_of
from crisisbench.reporting.html.report import ComparableRuns, report_page
from crisisbench.results.models import ScoredRun
from crisisbench.scoring.cases import check_prevalence
from crisisbench.settings import parsers
from crisisbench.settings.groups import (
    RUN_HELP,
    OwnColumns,
    ViewName,
    WhichGold,
    WhichSplit,
    flag_for,
)
from crisisbench.settings.option import Option, PathLike
from crisisbench.tasks.registry import shared_task
from crisisbench.tasks.words import counted

_OTHER_FORMATS = (".pdf", ".docx", ".md", ".tex", ".csv", ".xlsx", ".json", ".png", ".svg")


class _Written(NamedTuple):
    path: Path
    # The runs' ids. Empty for the leaderboard.
    runs: tuple[str, ...]
    plots: tuple[Path, ...]


class ReportSettings(TypedDict, total=False):
    out: Annotated[
        PathLike | None,
        Option("The file to write.", metavar="FILE", default="a file in CRISISBENCH_HOME"),
    ]
    prevalence: Annotated[
        float | None,
        Option(
            "The share of your own messages that hold a crisis, such as 0.02 or 2%. The report "
            "then estimates your misses and alerts.",
            parse=parsers.fraction,
            metavar="SHARE",
        ),
    ]
    plots: Annotated[
        PathLike | None,
        Option("Also write each chart to this folder, as SVG and PDF.", metavar="DIR"),
    ]
    with_text: Annotated[bool, Option("Add posts and replies, behind a content warning.")]
    single_runs: Annotated[
        bool, Option("Give each run its own row, instead of each model.", flags="--runs")
    ]
    data: Annotated[
        Sequence[PathLike],
        Option("The file or folder that a run was given as --data.", metavar="PATH"),
    ]
    benchmarks: Annotated[
        Sequence[PathLike],
        Option("The benchmark or YAML spec that a run was made on.", flags="--benchmark"),
    ]
    results: Annotated[PathLike | None, Option("The folder of published runs.", metavar="DIR")]
    view: ViewName
    split: WhichSplit
    gold: WhichGold
    columns: OwnColumns


@public
def report(*runs: RunLike, **settings: Unpack[ReportSettings]) -> Path:
    """Write one HTML file on the runs or, given none, the leaderboard."""
    return (_report_runs(runs, settings) if runs else _report_leaderboard(settings)).path


def report_command(
    runs: Annotated[Sequence[str], Option(RUN_HELP, argument="RUN...")] = (),
    **settings: Unpack[ReportSettings],
) -> Output:
    """\b
    Examples:
      crisisbench report gpt-6-luna --out report.html
      crisisbench report --out leaderboard.html
    """
    written = _report_runs(runs, settings) if runs else _report_leaderboard(settings)
    fields = {
        "report": str(written.path),
        "plots": list(map(str, written.plots)),
        "runs": written.runs,
        "with_text": settings.get("with_text", False),
    }
    folder = settings.get("plots")
    charts = [f"Charts: {len(written.plots)} files in {folder}"] if folder else []
    return Output(fields, [*charts, f"Report: {written.path}"])


def _output(settings: ReportSettings) -> Path | None:
    path = optional_output(settings.get("out"))
    if path and path.suffix.casefold() in _OTHER_FORMATS:
        raise InputError(
            f"A report is an HTML page, so it cannot be saved as {path.name}. Give --out a .html "
            "file. For charts as SVG and PDF, add --plots."
        )
    return path


def _report_runs(runs: Sequence[RunLike], settings: ReportSettings) -> _Written:
    path, view = _output(settings), view_name(settings.get("view"))
    specs: list[PathLike] = as_list(settings.get("benchmarks") or ())
    data: list[PathLike] = as_list(settings.get("data") or ())
    with_text, prevalence = settings.get("with_text", False), settings.get("prevalence")
    if prevalence is not None:
        check_prevalence(prevalence)
    # The runs of one report can be of several benchmarks, of which only some need a spec.
    strict = bool(settings.get("split") or settings.get("gold"))
    named = [reference(run, {**settings, "benchmark": specs}, strict=strict) for run in runs]
    found = resolve_together(named, view=view)
    chosen = {opened.manifest.id: opened for opened in found}
    published = any(opened.source == "published" for opened in found)
    if data and not with_text and not published:
        raise InputError(
            "--data is used only to find the posts for --with-text. Add --with-text, or leave out "
            "--data."
        )
    shared_task([opened.run for opened in found])
    if data and not published and found[0].task.run_type.KEEPS_CONVERSATIONS:
        raise InputError("These runs store their own conversations. Leave out --data.")
    known = [*map(str, specs), *(spec.name for spec in bundled_specs())]
    groups = [
        _described(group, known, list(map(as_path, data)) if with_text else None, prevalence)
        for group in _comparable(list(chosen.values()))
    ]
    stem = _file_stem(list(chosen), with_text)
    if view and (shown := found[0].manifest.data.view):
        stem += f"-{shown.name}"
    path = path or writable_home("reports") / f"{stem}.html"
    charts = _write(report_page(groups, pool=not settings.get("single_runs")), path, settings)
    if with_text:
        events().warn("The report holds posts and replies. Do not publish or commit it.")
    return _Written(path, tuple(chosen), charts)


def _report_leaderboard(settings: ReportSettings) -> _Written:
    path, view = _output(settings), settings.get("view")
    for name in ("benchmarks", "columns", "data", "gold", "prevalence", "split", "with_text"):
        if settings.get(name):
            flag = flag_for("benchmark" if name == "benchmarks" else name)
            raise InputError(
                f"{flag} applies only to a report on runs. Name a run, or leave it out. "
                "`crisisbench runs` lists them."
            )
    single_runs, results = settings.get("single_runs", False), settings.get("results")
    rankings = leaderboard(view=view, runs=single_runs, results=results)
    if latest := last_run_in(rankings):
        rankings.sort(key=lambda ranking: ranking is not latest[0])
    runs = [run for ranking in rankings for model in ranking.models for run in model.runs]
    if own := {run.manifest.id for run in runs if not run.opened.published}:
        events().warn(
            f"The page includes {counted(len(own), 'unpublished run')} from this machine."
        )
    page = leaderboard_page(rankings, [] if view else reported_only(rankings))
    path = path or writable_home("reports") / "leaderboard.html"
    return _Written(path, (), _write(page, path, settings))


def _other_repeats(group: Sequence[OpenRun]) -> Iterator[str]:
    """Say which repeats were not named. A run's name means that run alone."""
    named = {(opened.manifest.model_key, opened.manifest.name) for opened in group}
    for opened in {opened.manifest.model_key: opened for opened in group}.values():
        others = (other.manifest for other in other_repeats(opened))
        if unused := sorted({one.name for one in others if (one.model_key, one.name) not in named}):
            name = opened.manifest.model_name
            events().warn(
                f"{name} has repeats that are not in this report: {name_some(unused)}. Name them "
                "too, to show the model's mean."
            )
            yield (
                f"{name} has {counted(len(unused), 'more repeat')} that this report leaves out. "
                "Over all its repeats, its scores and its place can differ."
            )


def _file_stem(ids: Sequence[str], with_text: bool) -> str:
    """Name the file so that a report with text never overwrites one without."""
    stem = ids[0] if len(ids) == 1 else f"{digest(ids)[:10]}-{len(ids)}-runs"
    return f"{stem}-with-text" if with_text else stem


def _comparable(runs: Sequence[OpenRun]) -> list[list[OpenRun]]:
    groups = defaultdict(list)
    for opened in runs:
        manifest = opened.manifest
        groups[manifest.comparable_key, manifest.data.taxonomy.scored_labels].append(opened)
    for warning in run_warnings(list(map(ScoredRun, runs))):
        events().warn(warning)
    if len(groups) > 1:
        events().warn(
            f"The runs differ in their data, view or judges, so the report has {len(groups)} parts."
        )
    return list(groups.values())


def _specs_of(origin: DataOrigin, known: Sequence[str]) -> dict[str, BenchmarkSpec]:
    loaded = {name: load_spec(name) for name in known}
    return {
        name: spec
        for name, spec in loaded.items()
        if (spec.name, spec.title) == (origin.benchmark, origin.title)
    }


def _described(
    group: Sequence[OpenRun],
    known: Sequence[str],
    data: Sequence[Path] | None,
    prevalence: float | None,
) -> ComparableRuns:
    """Score comparable runs and get their details, which hold texts unless `data` is None."""
    first, posts = group[0], None
    if data is not None and not first.task.run_type.KEEPS_CONVERSATIONS:
        posts = posts_of(first.run, known, data)

    def texts_of(opened: OpenRun) -> Texts:
        return opened.texts() if posts is None else replace(opened.texts(), conversations=posts)

    runs, details = [], {}
    for opened in group:
        result = score_run(opened)
        texts = None if data is None else partial(texts_of, opened)
        request = DetailsRequest(Depth.PAGE, texts, prevalence)
        details[opened.manifest.id] = opened.task.details(result, request)
        runs.append(ScoredRun(result))
    specs = _specs_of(first.manifest.data, known).values()
    citation = next((spec.citation for spec in specs), "")
    return ComparableRuns(runs, details, citation, list(_other_repeats(group)))


def posts_of(run: BaseRun, specs: Sequence[str], data: Sequence[Path]) -> dict[str, str]:
    """Load a run's posts by id, from whichever of `specs` and `data` gives the run's digest."""
    manifest, origin = run.manifest, run.manifest.data
    if not (matching := _specs_of(origin, specs)):
        raise InputError(
            f"{manifest.name} was run on {origin.benchmark}, which is not bundled. For its posts, "
            "give the path of its spec with --benchmark."
        )
    if origin.custom and not data:
        raise InputError(
            f"{manifest.name} was run on your own data, and a run stores no text. Give the same "
            "file or folder with --data."
        )
    problem = "the ids, texts or gold labels differ"
    for spec, path in product(matching, data if origin.custom else [None]):
        gold = None if origin.custom and origin.gold == "custom" else origin.gold
        choice = DataChoice(
            benchmark=spec,
            split=origin.split,
            gold=gold,
            data=path,
            ids=tuple(example.id for example in run.gold),
        )
        try:
            dataset = load_data(choice).selected
        except InputError as error:
            problem = str(error).rstrip(".")
            continue
        if dataset.digest == manifest.clean_digest:
            examples = as_run_on(dataset, manifest).examples
            return {example.id: example.transcript for example in examples}
    raise InputError(
        f"This is not the data that {manifest.name} was run on: {problem}. Give the data as it "
        "was then, or leave out --with-text."
    )


def _write(page: Page, path: Path, settings: ReportSettings) -> tuple[Path, ...]:
    """Write the page and its charts, and return the charts' files."""
    plots, private = optional_path(settings.get("plots")), settings.get("with_text")
    files = _chart_files(page.charts, plots) if plots else {}
    for target, content in (files | {path: page.html.encode()}).items():
        with staged(target) as draft:
            draft.touch(0o600 if private and target == path else 0o666)
            draft.write_bytes(content)
    return tuple(files)


def _chart_files(charts: Sequence[Chart], folder: Path) -> dict[Path, bytes]:
    from crisisbench.reporting.html.pdf import pdf_of

    files = {}
    for chart in charts:
        files[folder / f"{chart.name}.svg"] = svg_of(chart.drawing, chart.title).encode()
        files[folder / f"{chart.name}.pdf"] = pdf_of(chart)
    return files
