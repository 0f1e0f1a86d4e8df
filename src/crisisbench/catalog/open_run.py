"""A run and where it came from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Manifest, Recipe
from crisisbench.core.notices import Notice, departure
from crisisbench.core.results import RunRef, Source
from crisisbench.core.runs import NO_TEXTS, BaseRun, Texts
from crisisbench.files.locations import home
from crisisbench.models.providers import provider_named
from crisisbench.store.published import AnyPublished
from crisisbench.store.runs import load_texts, read_recipe
from crisisbench.tasks.notices import data_notices
from crisisbench.tasks.protocol import Task
from crisisbench.tasks.registry import notices_of, require_task, task_of

RunT = TypeVar("RunT", bound=BaseRun)


@dataclass
class OpenRun:
    """Its rows are read on first use, so that a listing or a ranking can do without them."""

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
        """Whether it is the user's own, and not a folder from someone else."""
        return self.folder.resolve().parent == (home() / "runs").resolve()

    def run_of(self, *tasks: Task[RunT]) -> RunT:
        """For a command that takes only these tasks' runs."""
        require_task(self.manifest, *tasks)
        assert isinstance(self.run, tasks[0].run_type)
        return self.run

    def texts(self) -> Texts:
        """The private part of the run."""
        if self.source == "published" and self.task.keeps_conversations:
            raise InputError(f"{self.manifest.id} is a published run, and holds no reply.")
        return load_texts(self.folder) if self.source == "stored" else self.recorded_texts


def ranking_notices(run: BaseRun) -> tuple[Notice, ...]:
    """Return a run's notices, and what only its maker knows: a vote's rule and a custom address."""
    manifest, notices = run.manifest, notices_of(run)
    if manifest.voting:
        notices.append(departure("vote", manifest.voting.summary))
    asked = [("The model", manifest.deployment)]
    asked += [("A judge", judge.deployment) for judge in manifest.judges]
    for who, used in asked:
        if used and used.endpoint and provider_named(used.provider).service.host:
            fact = f"{who} was asked at a custom address, not the provider's default."
            notices.append(departure("custom_address", fact))
    return tuple(dict.fromkeys(notices))
