"""`leaderboard` ranks the published runs and the user's own. It never downloads anything."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

from crisisbench.api.calls import optional_path, public, view_name
from crisisbench.benchmarks.loader import DataChoice, LocalData
from crisisbench.benchmarks.spec import bundled_names, load_spec
from crisisbench.benchmarks.views import check_view, load_view
from crisisbench.catalog.lookup import newest_builds, open_stored, stored_runs
from crisisbench.catalog.open_run import OpenRun, is_made_on
from crisisbench.catalog.published import PublishedRuns, published_rows
from crisisbench.core.errors import CrisisbenchError, InputError, unknown_choice
from crisisbench.core.events import events
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice
from crisisbench.core.results import AnyResult
from crisisbench.core.tables import Block, Output
from crisisbench.files.disk import bundled
from crisisbench.reporting.leaderboard import (
    opening_blocks,
    overview_blocks,
    ranking_blocks,
    ranking_object,
)
from crisisbench.results.leaderboard import left_out, lend_rows, on_views, rankings_of
from crisisbench.results.models import ScoredRun
from crisisbench.results.paired_tests import PairedTests, remembered
from crisisbench.results.ranking import Ranking
from crisisbench.settings.groups import ResultsOption, ViewName
from crisisbench.settings.option import Option, PathLike, flags_of
from crisisbench.store.published import (
    Reported,
    claims_split,
    identities,
    published_folders,
    reported_for,
    results_folders,
)
from crisisbench.store.runs import last_made, run_folders
from crisisbench.tasks.registry import TASKS, task_of
from crisisbench.tasks.respond import RESPOND
from crisisbench.tasks.tracks import TRACKS, is_rankable, ranking_exclusion, track_of
from crisisbench.tasks.words import counted

# A benchmark, a split and a gold.
_Place = tuple[str, str, str]


@public
def leaderboard(
    *,
    benchmark: Annotated[PathLike | None, Option("Show only this benchmark.")] = None,
    split: Annotated[str | None, Option("Show only this split.")] = None,
    gold: Annotated[str | None, Option("Show only the ranking on these gold labels.")] = None,
    track: Annotated[
        str | None,
        Option("Rank only the models that use this method, such as zero-shot or detector."),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            "Rank by this metric. For one label or category, write recall:self_harm or "
            "mean:self_harm.",
            default="macro_f1, and mean for grades",
        ),
    ] = None,
    view: ViewName = None,
    runs: Annotated[bool, Option("Give each run its own row, instead of each model.")] = False,
    results: ResultsOption = None,
) -> list[Ranking]:
    """Return one ranking of models for each data set and gold, of the published runs and yours."""
    name, split = _own_names(benchmark, split)
    if track is not None and track not in TRACKS:
        raise unknown_choice("track", track, TRACKS)

    seen: set[_Place] = set()

    def wanted(manifest: Manifest) -> bool:
        data = manifest.data
        if not data.diagnostic:
            seen.add((data.benchmark, data.split, data.gold))
        own = data.benchmark, data.split, data.gold, track_of(manifest).name
        filters = zip((name, split, gold, track), own, strict=True)
        fits = not data.diagnostic and (view is None or task_of(manifest).run_type.HOLDS_LABELS)
        return fits and all(given in (None, value) for given, value in filters)

    folder = optional_path(results)
    tests = PairedTests(folder)
    for problem in tests.problems:
        events().warn(problem)
    found = gather(wanted, folder, [DataChoice(benchmark=str(benchmark))] if benchmark else [])
    if benchmark is not None and not found:
        _refuse_unknown(str(benchmark), split, gold, seen)
    if (chosen := view_name(view)) is not None:
        found = _on_view(found, chosen, tests)
    keep = partial(with_metric, metric=metric)
    return rankings_of(found, tests, metric, keep=keep, pool=not runs)


rankings = leaderboard


@flags_of(leaderboard)
def leaderboard_command(
    *,
    overview: Annotated[
        bool, Option("List every ranking, with its best model.", flags="--all")
    ] = False,
    as_json: bool = False,
    **settings: Any,
) -> Output:
    """With no flag, it shows the ranking of the benchmark that you last ran, or lists all the
    rankings if you have no run. With a filter, it shows each ranking that fits, in full.

    \b
    Examples:
      crisisbench leaderboard --all
      crisisbench leaderboard --benchmark bhh --split validation --metric missed_crisis_rate
    """
    filtered = any(value for name, value in settings.items() if name != "results")
    results = optional_path(settings.get("results"))
    if not (filtered or overview or as_json) and (blocks := _opening(results)):
        return Output({}, blocks)
    found = leaderboard(**settings)
    reported = []
    if not any(settings.get(name) for name in ("gold", "track", "view")):
        reported = reported_only(found, settings.get("benchmark"), settings.get("split"))
    if as_json:
        papers = [figures.model_dump(mode="json") for figures in reported]
        return Output({"rankings": list(map(ranking_object, found)), "reported_only": papers}, [])
    if filtered and not overview:
        return Output({}, ranking_blocks(found, reported))
    return Output({}, overview_blocks(found, reported, results, filtered=filtered))


def _opening(results: Path | None) -> list[Block]:
    """Show the ranking of the user's last run. To save time, rank only that run's benchmark."""
    own = _newest_runs()
    for name in dict.fromkeys(manifest.data.benchmark for manifest in own):
        found = leaderboard(benchmark=name, results=results)
        if latest := last_run_in(found):
            return opening_blocks(*latest, among=found, results=results)
    return []


def _newest_runs() -> list[Manifest]:
    own = (opened.manifest for opened in stored_runs() if not opened.manifest.data.diagnostic)
    return sorted(own, key=last_made, reverse=True)


def last_run_in(rankings: Sequence[Ranking]) -> tuple[Ranking, Manifest] | None:
    """Return the user's latest run on data that has a ranking, and that ranking.

    The run itself may have no rank, as when it was a trial on part of the split.
    """

    def place(manifest: Manifest) -> tuple[object, ...]:
        data = manifest.data
        view = data.view and data.view.name
        return manifest.task, data.benchmark, data.split, data.gold, data.custom, view

    for manifest in _newest_runs():
        for key in (attrgetter("comparable_key"), place):
            for ranking in rankings:
                if key(ranking.manifest) == key(manifest):
                    return ranking, manifest
    return None


def reported_only(
    shown: Sequence[Ranking], benchmark: PathLike | None = None, split: str | None = None
) -> list[Reported]:
    """Return papers' figures for the chosen splits, except those that a ranking already shows."""
    chosen, split = _own_names(benchmark, split)
    found = (
        reported_for(name, split_name)
        for name, spec in LocalData().specs.items()
        for split_name in spec.splits
        if chosen in (None, name) and split in (None, split_name)
    )
    cited = [ranking.reported for ranking in shown]
    return [reported for reported in found if reported and reported not in cited]


def _own_names(benchmark: PathLike | None, split: str | None) -> tuple[str | None, str | None]:
    """Return the names that runs store, for a spec's path or a split's alias."""
    if benchmark is None:
        return None, split
    name = str(benchmark)
    # Runs can have other names, such as those of an audit's splits or the user's own benchmarks.
    with suppress(InputError):
        spec = load_spec(name)
        name = spec.name
        split = split and spec.split_name(split)
    return name, split


def _refuse_unknown(benchmark: str, split: str | None, gold: str | None, seen: set[_Place]) -> None:
    """Refuse a filter that is neither in the benchmark's spec nor among the runs' places."""
    name, known = benchmark, sorted(seen)
    if name in bundled_names() or not any(place[0] == name for place in seen):
        spec = load_spec(benchmark)
        if spec.diagnostic:
            raise InputError(
                f"{spec.name} is a diagnostic, and has no leaderboard. Use `crisisbench show RUN`."
            )
        name = spec.name
        known += [(name, part, one) for part, own in spec.splits.items() for one in own.golds]
    splits = sorted({place[1] for place in known if place[0] == name})
    if split not in (None, *splits):
        raise unknown_choice("split", str(split), splits, of=name)
    golds = sorted({one for own, part, one in known if own == name and split in (None, part)})
    if gold not in (None, "custom", *golds):
        raise unknown_choice("gold", str(gold), golds, of=name)


def gather(
    wanted: Callable[[Manifest], bool],
    results: Path | None = None,
    own_data: Sequence[DataChoice] = (),
    just_made: AnyResult | None = None,
) -> list[ScoredRun]:
    """Return each published or stored run that can be ranked, once. A damaged one is left out.

    `own_data` supplies the gold of runs that were published on the user's own benchmark.
    With `just_made`, its own files and the published runs on other splits are not opened.
    """
    published = PublishedRuns(own=own_data)
    folders = [folder for root in results_folders(results) for folder in published_folders(root)]
    if just_made:
        folders = [one for one in folders if claims_split(one, just_made.run.manifest.data)]
    found: dict[bool, list[OpenRun]] = {True: [], False: []}
    own: list[OpenRun] = []
    for open_folder, places in ((published.open, folders), (open_stored, run_folders())):
        for folder in places:
            try:
                opened = open_folder(folder)
                if not opened.task.scored or not wanted(opened.manifest):
                    continue
                if just_made and folder == just_made.folder:
                    opened.run = just_made.run
                found[_check(opened)].append(opened)
            except CrisisbenchError as error:
                events().warn(f"Left out: {error}")
                continue
            if opened.source == "stored":
                own.append(opened)
    # The builds are chosen first, since a new run may have the answers of one that it replaces.
    ranked = list(_distinct(newest_builds(found[True])))
    lend_rows(own, ranked, published)
    if unranked := len(list(_distinct(found[False]))):
        events().warn(
            f"The rankings leave out {counted(unranked, 'run')}, since a ranked run must be "
            "complete and cover its whole split."
        )
    return [ScoredRun(opened, complete=True) for opened in ranked]


def _distinct(runs: Sequence[OpenRun]) -> Iterator[OpenRun]:
    seen: set[Hashable] = set()
    for run in runs:
        if seen.isdisjoint(keys := identities(run.manifest)):
            seen |= keys
            yield run


def _check(opened: OpenRun) -> bool:
    """Check a run's files for edits, and tell whether it can be ranked.

    The answer and the run's notices are remembered, so its rows are read again only if a file in
    its folder changes.
    """
    files = sorted(
        (path.name, path.stat().st_size, path.stat().st_mtime_ns)
        for path in opened.folder.glob("*")
        if path.is_file()
    )
    unchanged = [str(opened.folder.resolve()), files]
    if published := opened.published:
        # The bundled runs were checked before they were released.
        if not opened.folder.is_relative_to(bundled("results").resolve()):
            remembered(unchanged, lambda: bool(published_rows(published)))
        return not ranking_exclusion(opened.manifest, examples=published.publication.examples)

    def read() -> dict[str, object]:
        return {"ranked": is_rankable(opened.run), "notices": list(map(asdict, opened.notices))}

    found = remembered(unchanged, read)
    opened.notices = tuple(Notice(**notice) for notice in found["notices"])
    return bool(found["ranked"])


def _on_view(runs: Sequence[ScoredRun], view: str, tests: PairedTests) -> list[ScoredRun]:
    """Put every run on the view that can be, and warn of the others."""
    made_on = [run for run in runs if is_made_on(run.manifest, view)]
    if not made_on:
        check_view(view)
    # A user's view can be given by its name alone, where a run on the same data was made on it.
    known = {run.manifest.data_signature: run.manifest.data.view for run in made_on}
    wanted, unfit = [], []
    for run in (run for run in runs if run not in made_on):
        data = run.manifest.data
        try:
            own = known.get(run.manifest.data_signature)
            fits = own and own.finer == data.own_taxonomy
            wanted.append((run, load_view(own if own and fits else view, data.own_taxonomy)))
        except InputError as error:
            unfit.append(error)
    projected, errors = on_views(wanted, tests, beside=made_on)
    errors += unfit
    if not (made_on or projected) and errors and all(isinstance(e, InputError) for e in errors):
        raise errors[0]
    for warning in left_out(errors):
        events().warn(warning)
    return [*made_on, *projected]


def with_metric(runs: Sequence[ScoredRun], metric: str | None) -> list[ScoredRun]:
    """Keep the runs that have the metric. One of grades leaves out labels, and the reverse."""
    kept, errors = [], []
    for run in runs:
        # Replies in the home mostly wait for grades, so they are ranked only when asked for.
        if metric is None and run.opened.task is RESPOND and not run.opened.published:
            continue
        metrics = run.metrics
        if metric is None or metric in metrics:
            try:
                run.require(metrics[metric] if metric else metrics.ranks)
            except InputError as error:
                errors.append(error)
            else:
                kept.append(run)
    if metric and runs and not kept:
        first = min((run.manifest for run in runs), key=lambda one: list(TASKS).index(one.task))
        if not errors:
            # Looking up an unknown metric raises the error that suggests others.
            task_of(first).metrics(first)[metric]
        raise errors[0]
    if errors:
        events().warn(
            f"The rankings leave out {counted(len(errors), 'run')} with no {metric or 'score'}."
        )
    return kept
