"""Writing the HTML report, and its charts as files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from crisisbench.api.leaderboard import leaderboard, reported_only
from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.benchmarks.perturbations import as_run_on
from crisisbench.benchmarks.spec import BenchmarkSpec, bundled_specs, load_spec
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.resolve import other_repeats, resolve_together
from crisisbench.catalog.scores import score_run
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.events import SILENT, Events
from crisisbench.core.examples import DataOrigin
from crisisbench.core.records import digest
from crisisbench.core.runs import BaseRun
from crisisbench.files.disk import staged, writable_home
from crisisbench.reporting.html.drawing import Chart
from crisisbench.reporting.html.page import Page, svg_of
from crisisbench.reporting.leaderboard_page import leaderboard_page
from crisisbench.scoring.prevalence import check_prevalence
from crisisbench.tasks.protocol import PageRun
from crisisbench.tasks.registry import reporter_of, shared_scorer, warnings_of
from crisisbench.tasks.words import counted


@dataclass(frozen=True)
class ReportFiles:
    path: Path
    # The runs' ids. Empty for the leaderboard.
    runs: tuple[str, ...]
    plots: tuple[Path, ...]


def write_report(
    runs: Sequence[str],
    *,
    out: Path | None = None,
    prevalence: float | None = None,
    with_text: bool = False,
    specs: Sequence[str] = (),
    data: Sequence[Path] = (),
    plots: Path | None = None,
    view: str | None = None,
    single_runs: bool = False,
    events: Events = SILENT,
) -> ReportFiles:
    """`specs` and `data` are where runs made from a user's own files may find them again."""
    if prevalence is not None:
        check_prevalence(prevalence)
    chosen = {
        opened.manifest.id: opened for opened in resolve_together(runs, view=view, events=events)
    }
    published = any(opened.source == "published" for opened in chosen.values())
    if data and not with_text and not published:
        raise InputError("--data only says where the posts are. Add --with-text, or leave it out.")
    shared_scorer([opened.run for opened in chosen.values()])
    first = next(iter(chosen.values()))
    if data and not published and first.task.keeps_conversations:
        raise InputError("These runs hold their conversations. Leave out --data.")
    if not single_runs:
        _warn_of_other_repeats(chosen, events)
    known = [*specs, *(spec.name for spec in bundled_specs())]
    groups = [
        _reported(group, known, data if with_text else None, single_runs, events)
        for group in _comparable(list(chosen.values()), events)
    ]
    page = reporter_of(first.manifest).page(groups, prevalence)
    stem = _file_stem(list(chosen), with_text)
    if view and (shown := first.manifest.data.view):
        stem += f"-{shown.name}"
    path = out or writable_home("reports") / f"{stem}.html"
    return ReportFiles(path, tuple(chosen), _write(page, path, plots, private=with_text))


def write_leaderboard(
    *,
    out: Path | None = None,
    results: Path | None = None,
    plots: Path | None = None,
    view: str | None = None,
    single_runs: bool = False,
    events: Events = SILENT,
) -> ReportFiles:
    rankings = leaderboard(view=view, runs=single_runs, results=results)
    runs = [run for ranking in rankings for model in ranking.models for run in model.runs]
    if own := {run.manifest.id for run in runs if not run.opened.published}:
        events.warn(f"The page includes {counted(len(own), 'unpublished run')} from your home.")
    page = leaderboard_page(rankings, [] if view else reported_only(rankings))
    path = out or writable_home("reports") / "leaderboard.html"
    return ReportFiles(path, (), _write(page, path, plots))


def _warn_of_other_repeats(chosen: Mapping[str, OpenRun], events: Events) -> None:
    """A run's name means that run, so its repeats are only shown when they are named too."""
    named = {(opened.manifest.model_key, opened.manifest.name) for opened in chosen.values()}
    for opened in {opened.manifest.model_key: opened for opened in chosen.values()}.values():
        others = (other.manifest for other in other_repeats(opened))
        if unused := sorted({one.name for one in others if (one.model_key, one.name) not in named}):
            events.warn(
                f"{opened.manifest.model_name} has repeats that are not in this report: "
                f"{name_some(unused)}. Name them too, to show the model's mean."
            )


def _file_stem(ids: Sequence[str], with_text: bool) -> str:
    """A report with text never overwrites one without."""
    stem = ids[0] if len(ids) == 1 else f"{digest(ids)[:10]}-{len(ids)}-runs"
    return f"{stem}-with-text" if with_text else stem


def _comparable(runs: Sequence[OpenRun], events: Events) -> list[list[OpenRun]]:
    groups = defaultdict(list)
    for opened in runs:
        manifest = opened.manifest
        groups[manifest.comparable_key, manifest.data.taxonomy.scored_labels].append(opened)
        for warning in warnings_of(opened.run):
            events.warn(f"{manifest.name}: {warning}")
    if len(groups) > 1:
        apart = (
            "different data or judged differently" if manifest.judges else "different data or views"
        )
        events.warn(f"These runs are on {apart}, so the report has {len(groups)} parts.")
    return list(groups.values())


def _specs_of(origin: DataOrigin, known: Sequence[str]) -> dict[str, BenchmarkSpec]:
    loaded = {name: load_spec(name) for name in known}
    return {
        name: spec
        for name, spec in loaded.items()
        if (spec.name, spec.title) == (origin.benchmark, origin.title)
    }


def _citation(origin: DataOrigin, known: Sequence[str]) -> str:
    return next((spec.citation for spec in _specs_of(origin, known).values()), "")


def _reported(
    group: Sequence[OpenRun],
    known: Sequence[str],
    data: Sequence[Path] | None,
    single_runs: bool,
    events: Events,
) -> list[PageRun]:
    """With no `data`, they hold no text."""
    first = group[0]
    texts = [None if data is None else opened.texts() for opened in group]
    if data is not None and not first.task.keeps_conversations:
        posts = posts_of(first.run, specs=known, data=data, events=events)
        texts = [own and replace(own, conversations=posts) for own in texts]
    citation = _citation(first.manifest.data, known)
    return [
        PageRun(score_run(opened, events=events), citation, own, model)
        for opened, own, model in zip(group, texts, _model_keys(group, single_runs), strict=True)
    ]


def _model_keys(group: Sequence[OpenRun], single_runs: bool) -> Iterator[tuple[str, ...]]:
    """An incomplete run, or a second version of one repeat, is never averaged into a model."""
    seen = set()
    for opened in group:
        manifest = opened.manifest
        repeat = manifest.model_key, manifest.name
        if single_runs or not opened.run.complete or repeat in seen:
            yield (manifest.id,)
        else:
            seen.add(repeat)
            yield manifest.model_key


def posts_of(
    run: BaseRun, *, specs: Sequence[str], data: Sequence[Path] = (), events: Events = SILENT
) -> dict[str, str]:
    """A run's posts by id, from whichever of `specs` and `data` gives the run's own digest."""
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
            dataset = load_data(choice, events=events).selected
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


def _write(
    page: Page, path: Path, plots: Path | None, *, private: bool = False
) -> tuple[Path, ...]:
    """Returns the files of the charts."""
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
