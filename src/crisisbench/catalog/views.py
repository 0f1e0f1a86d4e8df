"""Putting opened runs on one view, so that finer and coarser runs can meet."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from crisisbench.benchmarks.views import load_view
from crisisbench.catalog.open_run import OpenRun, RunT
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.events import Events
from crisisbench.core.manifest import Manifest
from crisisbench.core.projection import project_run
from crisisbench.core.runs import BaseRun
from crisisbench.core.views import View
from crisisbench.tasks.registry import TASKS, require_task


def is_made_on(manifest: Manifest, view: str | View) -> bool:
    """A user's view can be given by its name alone, for a run that was made on it."""
    if (own := manifest.data.view) is None:
        return False
    try:
        return load_view(view, own.finer).signature == own.signature
    except InputError:
        return view == own.name


def run_on_view(run: RunT, view: str | View) -> RunT:
    """Raises for a run that holds no labels, or whose own view is too coarse."""
    require_task(run.manifest, *(task for task in TASKS.values() if task.takes_views))
    if is_made_on(run.manifest, view):
        return run
    target = load_view(view, run.manifest.data.own_taxonomy)
    return cast(RunT, project_run(cast(Any, run), target))


def on_view(opened: OpenRun, view: str | None) -> OpenRun:
    """Nothing is stored, and the run keeps its id."""
    if view is None:
        return opened
    projected = _holding(opened, run_on_view(opened.run, view))
    return replace(projected, reference=replace(opened.reference, view=view))


def on_one_view(opened: Sequence[OpenRun], view: str | None, events: Events) -> list[OpenRun]:
    """On `view`, or else on the coarsest view that the runs on the same data have."""
    runs = runs_on_one_view([source.run for source in opened], view, events)
    return [_holding(source, run) for source, run in zip(opened, runs, strict=True)]


def runs_on_one_view(runs: Sequence[BaseRun], view: str | None, events: Events) -> list[BaseRun]:
    if view is not None:
        return [run_on_view(run, view) for run in runs]
    aligned = dict(enumerate(runs))
    for data in dict.fromkeys(run.manifest.clean_signature for run in runs):
        places = [place for place, run in enumerate(runs) if run.manifest.clean_signature == data]
        aligned |= zip(places, _aligned([runs[place] for place in places]), strict=True)
        projected = [aligned[at].manifest for at in places if aligned[at] is not runs[at]]
        if projected and (shared := projected[0].data.view):
            names = name_some(dict.fromkeys(manifest.model_name for manifest in projected))
            events.warn(f"Projected onto the view {shared.name}, to match another run: {names}.")
    return list(aligned.values())


def _aligned(runs: Sequence[BaseRun]) -> Sequence[BaseRun]:
    """Unchanged where no view fits all. Whoever compares them then says how they differ."""
    views = [view for run in runs if (view := run.manifest.data.view)]
    if len({frozenset(run.manifest.data.own_taxonomy.scored_labels) for run in runs}) == 1:
        for view in views:
            with suppress(InputError):
                return [run_on_view(run, view) for run in runs]
    return runs


def _holding(opened: OpenRun, run: BaseRun) -> OpenRun:
    if run is opened.run:
        return opened
    # Its published scores are not those of the view.
    return replace(opened, manifest=run.manifest, load=lambda: run, published=None)
