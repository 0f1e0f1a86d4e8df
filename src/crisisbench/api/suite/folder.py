"""A suite's results folder: which published run stands for which entry."""

import json
import shutil
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from crisisbench.api.suite.entries import Digests, Entry
from crisisbench.catalog.lookup import readable
from crisisbench.catalog.published import PublishedRuns, read_published
from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Manifest
from crisisbench.core.records import Record, describe_invalid
from crisisbench.core.results import RunRef
from crisisbench.files.disk import cannot_write, write_text
from crisisbench.results.publish import publish
from crisisbench.store.published import AnyPublished, published_folders, read_publication
from crisisbench.store.runs import read_json_object

LOCK = "suite.lock.json"
SUPERSEDED = "superseded"
_RESTORE = "Restore it, or remove it and run the suite again."


class _Locked(Record):
    run: str = Field(pattern=r"^[0-9a-f]+(-[a-z0-9-]+)?$")
    settings: Digests


class _Lock(Record):
    format: Literal[1] = 1
    runs: dict[str, _Locked] = {}


class SuiteFolder:
    """The lock file holds digests, since a published run leaves out its private settings."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._locked = dict(_read_lock(root / LOCK).runs)

    def run_id(self, entry: Entry) -> str | None:
        """Return the id of the entry's published run, whether or not its settings still hold."""
        locked = self._locked.get(str(entry))
        return locked.run if locked and self._folder(locked.run).is_dir() else None

    def changes(self, entry: Entry) -> list[str]:
        """Return the settings in which the entry now differs from its published run."""
        was, now = self._locked[str(entry)].settings, entry.settings
        known = [name for name in sorted({*was, *now}) if now.get(name, "") is not None]
        changed = [name for name in known if was.get(name) != now.get(name)]
        if "prompt" in changed and (run := self.manifest(entry)) and run.method.kind != "prompted":
            # The lock has the benchmark's prompt even for a detector, which never sees it.
            changed.remove("prompt")
        return changed

    def manifest(self, entry: Entry) -> Manifest | None:
        """Return the manifest of the entry's published run, unless it is missing or damaged."""
        return self.manifests.get(self.run_id(entry) or "")

    @cached_property
    def manifests(self) -> dict[str, Manifest]:
        """Return the manifests of the readable runs that the folder held when first asked."""
        runs = readable(published_folders(self.root), PublishedRuns().open)
        return {run.manifest.id: run.manifest for run in runs}

    def current(self, entry: Entry) -> AnyPublished | None:
        run_id = self.run_id(entry)
        if run_id is None or self.changes(entry):
            return None
        return read_published(self._folder(run_id))

    def unclaimed(self, entries: Collection[Entry], *, recorded: bool) -> list[Path]:
        """Return the published runs that stand for no entry. `recorded` spares authors' runs."""
        claimed = set(map(self.run_id, entries))
        others = [folder for folder in published_folders(self.root) if folder.name not in claimed]
        return [run for run in others if not (recorded and read_publication(run).run.recorded)]

    def unlocked(self) -> list[Path]:
        """Return the folders of runs that were published by hand."""
        locked = {locked.run for locked in self._locked.values()}
        return [folder for folder in published_folders(self.root) if folder.name not in locked]

    def add(self, entry: Entry, reference: RunRef) -> AnyPublished:
        """Publish a run in place of the entry's earlier one."""
        # First, or `publish` would take a new run with the same answers for the earlier one.
        if earlier := self.run_id(entry):
            self.set_aside(self._folder(earlier))
        published = publish(reference, results=self.root, name=entry.name)[0].run
        self.claim(entry, published.manifest.id)
        return published

    def claim(self, entry: Entry, run_id: str) -> None:
        self._locked[str(entry)] = _Locked(run=run_id, settings=entry.settings)
        self.write_lock()

    def set_aside(self, folder: Path) -> None:
        """A published run may have cost money, so it is moved and never deleted."""
        target = self.root / SUPERSEDED / folder.name
        try:
            if target.is_dir():
                shutil.rmtree(target)
            target.parent.mkdir(exist_ok=True)
            folder.replace(target)
        except OSError as error:
            raise cannot_write(target, error) from error

    def write_lock(self) -> None:
        kept = {key: run for key, run in self._locked.items() if self._folder(run.run).is_dir()}
        content = _Lock(runs=kept).model_dump()
        write_text(self.root / LOCK, json.dumps(content, indent=1, sort_keys=True) + "\n")

    def _folder(self, run_id: str) -> Path:
        return self.root / "published" / run_id


def _read_lock(path: Path) -> _Lock:
    if not path.exists():
        return _Lock()
    try:
        return _Lock.model_validate(read_json_object(path, advice=_RESTORE))
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {describe_invalid(error)}. {_RESTORE}") from error
