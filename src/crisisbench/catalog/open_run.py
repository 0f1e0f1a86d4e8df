"""Holds a run with where it came from, and projects it onto a view of coarser labels."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from crisisbench.benchmarks.views import load_view
from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.events import events
from crisisbench.core.manifest import Manifest, Recipe
from crisisbench.core.notices import Notice, departure
from crisisbench.core.projection import project_run
from crisisbench.core.results import RunRef, Source
from crisisbench.core.runs import NO_TEXTS, BaseRun, Texts
from crisisbench.core.views import View
from crisisbench.files.disk import home
from crisisbench.models.providers import provider_named
from crisisbench.models.registry import listing_of
from crisisbench.store.published import AnyPublished
from crisisbench.store.runs import load_texts, read_recipe
from crisisbench.tasks.notices import data_notices
from crisisbench.tasks.protocol import Task
from crisisbench.tasks.registry import TASKS, notices_of, require_task, task_of

RunT = TypeVar("RunT", bound=BaseRun)


@dataclass
class OpenRun:
    """A stored, published or recorded run, whose rows are read only on first use."""

    manifest: Manifest
    source: Source
    # For a recorded run, the authors' file.
    folder: Path
    # Opens it again.
    reference: RunRef
    load: Callable[[], BaseRun]
    published: AnyPublished | None = None
    # Those of a recorded run. A stored run's are in its folder, and a published run has none.
    recorded_texts: Texts = NO_TEXTS
    # The ids of older runs of the same command, which its name no longer means.
    earlier: tuple[str, ...] = ()
    # Show a published run's stored intervals even if an older method made them, as its tables do.
    as_published: bool = False
    # For a published run, whether the user's home has the original.
    also_stored: bool = False

    @cached_property
    def run(self) -> BaseRun:
        run = self.load()
        # Loading can add what only the data shows, such as whose copy it is.
        self.manifest = run.manifest
        return run

    @property
    def task(self) -> Task[Any]:
        return task_of(self.manifest)

    @cached_property
    def notices(self) -> tuple[Notice, ...]:
        """Return what stands beside its scores among other runs'. A published run needs no data."""
        if self.published is None:
            return ranking_notices(self.run)
        notes = (notice for notice in data_notices(self.manifest) if notice.level == "note")
        return (*self.published.publication.notices, *notes)

    @property
    def recipe(self) -> Recipe | None:
        if self.published:
            return self.published.publication.recipe
        return read_recipe(self.folder) if self.source == "stored" else None

    @property
    def in_home(self) -> bool:
        """Tell whether it is the user's own, and not a folder from someone else."""
        return self.folder.resolve().parent == (home() / "runs").resolve()

    def run_of(self, *tasks: Task[RunT]) -> RunT:
        """Return the run, and refuse one of any other task than these."""
        require_task(self.manifest, *tasks)
        assert isinstance(self.run, tasks[0].run_type)
        return self.run

    def texts(self) -> Texts:
        """Load the private part of the run."""
        if self.source == "published" and self.task.run_type.KEEPS_CONVERSATIONS:
            raise InputError(f"{self.manifest.id} is a published run, so it has no replies.")
        return load_texts(self.folder) if self.source == "stored" else self.recorded_texts


def ranking_notices(run: BaseRun) -> tuple[Notice, ...]:
    """Return a run's notices, and what only its maker knows: a vote's rule and a custom address."""
    manifest, notices = run.manifest, notices_of(run)
    if manifest.voting:
        notices.append(departure("vote", manifest.voting.summary))
    asked = [("The model", manifest.deployment)]
    asked += [("A judge", judge.deployment) for judge in manifest.judges]
    for who, used in asked:
        if used and _left_its_provider(used):
            fact = f"{who} was asked at a custom address, not the provider's default."
            notices.append(departure("custom_address", fact))
    return tuple(dict.fromkeys(notices))


def _left_its_provider(used: Deployment) -> bool:
    """Tell whether a model that has an address of its own was asked at another."""
    listed = listing_of(used.provider, used.model)
    host = (
        provider_named(used.provider).service.host
        or urlsplit((listed and listed.base_url) or "").hostname
    )
    return bool(used.endpoint and host) and urlsplit(used.endpoint or "").hostname != host


def is_made_on(manifest: Manifest, view: str | View) -> bool:
    """Tell whether a run was made on this view. A user's own view can be given by name alone."""
    if (own := manifest.data.view) is None:
        return False
    try:
        return load_view(view, own.finer).signature == own.signature
    except InputError:
        return view == own.name


def run_on_view(run: RunT, view: str | View) -> RunT:
    """Project a run. Refuse one that holds no labels, or whose own view is too coarse."""
    require_task(run.manifest, *(task for task in TASKS.values() if task.run_type.HOLDS_LABELS))
    if is_made_on(run.manifest, view):
        return run
    target = load_view(view, run.manifest.data.own_taxonomy)
    return cast(RunT, project_run(cast(Any, run), target))


def on_view(opened: OpenRun, view: str | None) -> OpenRun:
    """Project an open run. Nothing is stored, and the run keeps its id."""
    if view is None:
        return opened
    projected = holding(opened, run_on_view(opened.run, view))
    return replace(projected, reference=replace(opened.reference, view=view))


def runs_on_one_view(runs: Sequence[BaseRun], view: str | None) -> list[BaseRun]:
    """Project runs onto `view`, or else onto the coarsest view among those on the same data."""
    if view is not None:
        return [run_on_view(run, view) for run in runs]
    aligned = dict(enumerate(runs))
    for data in dict.fromkeys(run.manifest.clean_signature for run in runs):
        places = [place for place, run in enumerate(runs) if run.manifest.clean_signature == data]
        aligned |= zip(places, _aligned([runs[place] for place in places]), strict=True)
        projected = [aligned[at].manifest for at in places if aligned[at] is not runs[at]]
        if projected and (shared := projected[0].data.view):
            names = name_some(dict.fromkeys(manifest.model_name for manifest in projected))
            events().warn(
                f"These runs are scored on the view {shared.name}, to match another run: {names}."
            )
    return list(aligned.values())


def _aligned(runs: Sequence[BaseRun]) -> Sequence[BaseRun]:
    """Project runs onto a view that fits all of them, or leave them as they are if none does."""
    views = [view for run in runs if (view := run.manifest.data.view)]
    if len({frozenset(run.manifest.data.own_taxonomy.scored_labels) for run in runs}) == 1:
        for view in views:
            with suppress(InputError):
                return [run_on_view(run, view) for run in runs]
    return runs


def holding(opened: OpenRun, run: BaseRun) -> OpenRun:
    """Return the open run with a projection of its rows in place of its own."""
    if run is opened.run:
        return opened
    # Its published scores are not those of the view.
    return replace(opened, manifest=run.manifest, load=lambda: run, published=None)
