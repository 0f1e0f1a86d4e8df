"""Turns a RUN argument into the user's own run, a published one, or `recorded:NAME`."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from crisisbench.benchmarks.spec import load_spec
from crisisbench.catalog.lookup import (
    in_scope,
    narrowed,
    newest,
    no_such_run,
    only,
    open_stored,
    readable,
    same_build,
    stored_matches,
)
from crisisbench.catalog.open_run import OpenRun, holding, on_view, runs_on_one_view
from crisisbench.catalog.published import PublishedRuns, own_data
from crisisbench.core.errors import DataUnavailableError, InputError, name_some
from crisisbench.core.events import events
from crisisbench.core.manifest import Manifest
from crisisbench.core.results import ANYWHERE, RunRef
from crisisbench.core.runs import BaseRun
from crisisbench.papers.recorded import PREFIX, RecordedRun
from crisisbench.papers.release import find_recorded, on_recorded_data
from crisisbench.store.published import SCORES, is_published_folder


def resolve(references: Sequence[RunRef | str]) -> list[OpenRun]:
    """Open each run with its rows, for which a published run needs its data."""
    found = locate(references)
    own = {run.manifest.comparable_key: run for run in found if run.source == "stored"}
    for opened in found:
        if opened.published:
            if opened.manifest.audit and (peer := own.get(opened.manifest.comparable_key)):
                # An audit of the same personas has the ids that publishing masked.
                opened.load = partial(PublishedRuns().run_of, opened.published, peer.run.gold)
            _require_rows(opened)
    views = (RunRef.of(reference).view for reference in references)
    return list(map(on_view, found, views))


def resolve_together(
    references: Sequence[RunRef | str], *, view: str | None = None
) -> list[OpenRun]:
    """Open runs that are to be compared, on `view` or else on the coarsest of their own."""
    opened = resolve(references)
    return list(map(holding, opened, runs_on_one_view([source.run for source in opened], view)))


def locate(references: Sequence[RunRef | str], *, download: bool = True) -> list[OpenRun]:
    """Find each run without reading its rows.

    A name that fits several runs means the one that compares with the runs beside it.
    """
    scopes = (RunRef.of(reference).scope for reference in references)
    scope = next((own for own in scopes if own != ANYWHERE), ANYWHERE)
    names = list(map(str, references))
    published = PublishedRuns(download=download, own=own_data(scope))
    recorded = [name for name in names if name.startswith(PREFIX)]
    matches = {
        name: _matches(RunRef(name, scope), published) for name in names if name not in recorded
    }
    if recorded:
        matches = {
            name: narrowed(runs, lambda run: on_recorded_data(recorded, run.manifest))
            for name, runs in matches.items()
        }
    # Failing that, on the same data: a finer run can be projected onto a view.
    for key in (
        attrgetter("comparable_key"),
        attrgetter("task", "data_signature"),
        attrgetter("task", "clean_signature"),
    ):
        matches = _alike(matches, key)
    found: dict[str, OpenRun] = {}
    for name, runs in matches.items():
        opened = only(name, runs)
        assert opened
        opened.reference = replace(opened.reference, scope=scope)
        found[name] = opened
    if recorded:
        beside = [opened.manifest for opened in found.values()]
        for name, run in find_recorded(
            recorded, beside, split=scope.split, gold=scope.gold
        ).items():
            found[name] = _open_recorded(run)
            found[name].reference = RunRef(run.reference, scope)
            if scope.strict and not in_scope(found[name].manifest, scope):
                raise no_such_run(RunRef(name, scope))
    located = [found[name] for name in names]
    _explain_newest(located)
    return located


def _explain_newest(runs: Sequence[OpenRun]) -> None:
    """Say which run a shared name means. A baseline must not turn into the run beside it."""
    for position, opened in enumerate(runs):
        if not opened.earlier:
            continue
        meaning = (
            f"Several runs are named {opened.manifest.name!r}, so the newest is used: "
            f"{opened.manifest.id}. For an earlier one, give its id: "
            f"{name_some(reversed(opened.earlier))}."
        )
        if any(other.folder == opened.folder for other in runs[:position]):
            raise InputError(f"The same run is given twice. {meaning}")
        events().warn(meaning)


def repeats_of(opened: OpenRun) -> tuple[BaseRun, ...]:
    """Return the run, and those beside it that differ from it only in their repeat."""
    if opened.task.run_type.HOLDS_REPEATS:
        given = opened.manifest.id
        raise InputError(f"{given} already includes all of its repeats. Leave out --repeats.")
    others = [other.run for other in other_repeats(opened)]
    runs = [opened.run, *others]
    return tuple(sorted(runs, key=lambda run: (len(run.manifest.name), run.manifest.name)))


def other_repeats(opened: OpenRun) -> list[OpenRun]:
    given = opened.manifest
    if opened.task.run_type.HOLDS_REPEATS:
        return []
    if view := opened.reference.view:
        [source] = resolve([replace(opened.reference, view=None)])
        return [on_view(other, view) for other in other_repeats(source)]
    beside: Iterable[OpenRun]
    published = PublishedRuns(download=True, own=own_data(opened.reference.scope))
    if opened.source == "recorded":
        data = given.data
        beside = map(
            _open_recorded, published.release.labels(data.benchmark, data.split, data.gold)
        )
    else:
        open_folder = published.open if opened.published else open_stored
        beside = readable(sorted(opened.folder.resolve().parent.glob("[!.]*")), open_folder)
    repeats = [other for other in beside if other.manifest.model_key == given.model_key]
    return newest(
        other for other in same_build(opened, repeats) if other.manifest.name != given.name
    )


def refuse_repeated(runs: Sequence[BaseRun]) -> None:
    counts = Counter(run.manifest.id for run in runs)
    if repeated := [run_id for run_id, times in counts.items() if times > 1]:
        raise InputError(
            f"The same run is given more than once, and would count twice: {name_some(repeated)}. "
            "Give each run once."
        )


def _matches(reference: RunRef, published: PublishedRuns) -> list[OpenRun]:
    elsewhere = is_published_folder(reference.name)
    if not elsewhere and (stored := stored_matches(reference)):
        return stored
    # The name of your own run on other data must not be taken for the start of an id.
    is_name = not elsewhere and bool(stored_matches(RunRef(reference.name)))
    if found := published.matches(reference, by_start=not is_name):
        return found
    for benchmark in reference.scope.benchmarks:
        load_spec(benchmark)  # Reports a misspelt name.
    raise no_such_run(reference)


def _alike(
    matches: dict[str, list[OpenRun]], key: Callable[[Manifest], object]
) -> dict[str, list[OpenRun]]:
    """Narrow each name to the runs whose key all names share, or else a settled name's key."""
    keys = [{key(run.manifest) for run in runs} for runs in matches.values()]
    shared = set.intersection(*keys) if keys else set()
    shared = shared or set().union(*(own for own in keys if len(own) == 1))
    return {
        name: narrowed(runs, lambda run: key(run.manifest) in shared)
        for name, runs in matches.items()
    }


def _require_rows(opened: OpenRun) -> None:
    """Load the rows now, so that an error can say where the scores are."""
    try:
        _ = opened.run
    except DataUnavailableError as error:
        raise DataUnavailableError(
            f"Cannot open {opened.manifest.id}: {str(error).rstrip('.')}. "
            f"Its scores are in {opened.folder / SCORES}.",
            exit_status=error.exit_status,
        ) from error


def _open_recorded(recorded: RecordedRun) -> OpenRun:
    run, file, reference, texts = recorded
    return OpenRun(
        run.manifest, "recorded", file, RunRef(reference), lambda: run, recorded_texts=texts
    )
