"""Finds a benchmark's files in the data folder, in the cache, or at their source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crisisbench.benchmarks.download import (
    FetchError,
    NotFoundError,
    OnDownload,
    download_from_github,
    download_from_hub,
    has_checksum,
)
from crisisbench.benchmarks.hub_export import export_tables
from crisisbench.benchmarks.spec import BenchmarkSpec, Remote
from crisisbench.core.errors import (
    CrisisbenchError,
    DataUnavailableError,
    InputError,
    unknown_choice,
)
from crisisbench.core.records import digest
from crisisbench.files.disk import (
    bundled,
    data_dir,
    file_digest,
    home,
    reading,
    writable_home,
    write_text,
)

_COMMIT = re.compile(r"[0-9a-f]{40}")
_MOST_LISTED = 10
# Windows allows 259 characters for a whole path, and the user's own folders need room.
_LONGEST_RELATIVE = 100
# Files beside a download. Each holds its SHA-256: as it arrived, and as it proved unusable.
_RECEIVED, _REJECTED = ".received", ".rejected"


@dataclass(frozen=True)
class Storage:
    spec: BenchmarkSpec
    # "repository", "hub", or "" for a spec whose files lie beside it.
    source: str
    # Skips the data folder.
    downloads_only: bool = False
    # How long the hub may take to answer, in place of the default.
    answer_seconds: float | None = None

    @classmethod
    def of(cls, spec: BenchmarkSpec, source: str | None = None) -> "Storage":
        if source is not None and not spec.sources:
            raise InputError(f"{spec.name} has only local files, so leave out --source.")
        if source is not None and source not in spec.sources:
            raise unknown_choice("source", source, spec.sources, of=spec.name)
        return cls(spec, source or next(iter(spec.sources), ""))

    @property
    def remote(self) -> Remote | None:
        return self.spec.hub if self.source == "hub" else self.spec.repository

    @property
    def _caches(self) -> dict[str, Path]:
        """A cache folder for each revision, so that a changed pin never reads the old files."""
        if (remote := self.remote) is None:
            return {}
        root = home() / "data" / self.spec.name
        revisions = filter(None, (remote.revision, remote.fallback_revision))
        return {
            revision: root / digest([self.source, remote.name, revision])[:12]
            for revision in revisions
        }

    def checksum(self, relative: str) -> str | None:
        return self.remote.checksums.get(relative) if self.remote else None

    def folder_of(self, relative: str) -> Path | None:
        """Return the first folder with a copy, skipping damaged or rejected downloads."""
        local = [] if self.remote else [self.spec.folder]
        if root := data_dir():
            local.append(root / self.spec.name)
        for folder in () if self.downloads_only else local:
            if path_in(folder, relative).is_file():
                return folder
        for folder in self._caches.values():
            path = path_in(folder, relative)
            if path.is_file() and self.is_intact(relative, folder) and not _marked(path, _REJECTED):
                return folder
        return None

    def is_intact(self, relative: str, folder: Path) -> bool:
        expected = self.checksum(relative)
        with reading(path_in(folder, relative)):
            return expected is None or has_checksum(path_in(folder, relative), expected)

    def is_from_source(self, relative: str, path: Path) -> bool:
        """Return whether a file has a pinned checksum, or is an unedited pinned download."""
        if self.checksum(relative):
            return True
        if self.remote is None or not _COMMIT.fullmatch(self.remote.revision):
            return False
        # Earlier versions left no mark.
        unedited = not _mark_of(path, _RECEIVED).exists() or _marked(path, _RECEIVED)
        return path == path_in(self._caches[self.remote.revision], relative) and unedited

    def obtain(
        self,
        files: Sequence[str],
        on_download: OnDownload | None,
        *,
        exported: bool = False,
        verify: bool = True,
    ) -> dict[str, Path]:
        """Return a verified copy of each file. `exported` files are read through `datasets`."""
        if missing := [file for file in files if self.folder_of(file) is None]:
            self._fetch(missing, on_download, exported)
        paths = {}
        for relative in files:
            folder = self.folder_of(relative)
            if folder is None:
                raise self._unavailable([relative], "it is gone from the cache", exported)
            if verify and not self.is_intact(relative, folder):
                raise InputError(
                    f"{path_in(folder, relative)} does not match the checksum in the benchmark's "
                    "spec. Restore it, or delete it to download it again. To evaluate on changed "
                    "data, use `eval --data`."
                )
            paths[relative] = path_in(folder, relative)
        return paths

    def notes(self, paths: Sequence[Path]) -> list[str]:
        for revision, folder in self._caches.items():
            if self.remote and any(path.is_relative_to(folder) for path in paths):
                if revision != self.remote.revision:
                    return [f"The source lacks the pinned revision, so {revision} was used."]
                if revision == "main":
                    return ["The spec pins no revision, so the data may differ between machines."]
        return []

    def reject(self, paths: dict[str, Path]) -> list[Path]:
        """Mark downloads as unusable. They are kept for inspection, but not read again."""
        downloads = [
            path
            for relative, path in paths.items()
            if any(map(path.is_relative_to, self._caches.values())) and not self.checksum(relative)
        ]
        for path in downloads:
            _mark(path, _REJECTED)
        return downloads

    def _fetch(self, files: list[str], on_download: OnDownload | None, exported: bool) -> None:
        reason = "it has no source to download from"
        for revision, folder in self._caches.items():
            assert self.remote
            writable_home("data", self.spec.name)
            try:
                if exported:
                    export_tables(self.remote.name, revision, files, folder, on_download)
                for relative in files:
                    if not exported:
                        self._download(revision, relative, path_in(folder, relative), on_download)
                    self._receive(relative, folder)
                return
            except FetchError as error:
                reason = str(error)
                if not isinstance(error, NotFoundError):
                    break
        raise self._unavailable(
            [file for file in files if not self.folder_of(file)], reason, exported
        )

    def _download(
        self, revision: str, relative: str, target: Path, on_download: OnDownload | None
    ) -> None:
        assert self.remote
        name, path = self.remote.name, self.remote.paths.get(relative, relative)
        if self.source == "hub":
            download_from_hub(name, revision, path, target, on_download, self.answer_seconds)
        else:
            download_from_github(name, revision, path, target, on_download)

    def _receive(self, relative: str, folder: Path) -> None:
        path = path_in(folder, relative)
        if not self.is_intact(relative, folder):
            raise CrisisbenchError(
                f"The download of {path.name} does not match the checksum in the benchmark's spec. "
                f"It is kept for inspection as {path}. Try again, and check any proxy or mirror "
                "that you use."
            )
        if not self.checksum(relative):
            _mark(path, _RECEIVED)
            _mark_of(path, _REJECTED).unlink(missing_ok=True)

    def _unavailable(self, files: list[str], reason: str, exported: bool) -> DataUnavailableError:
        root = data_dir()
        folder = f"{root / self.spec.name}" if root else f"$CRISISBENCH_DATA_DIR/{self.spec.name}"
        if self.remote is None:
            # Private data must not go among the package's own files.
            ours = self.spec.folder == bundled("configs", "benchmarks").resolve()
            places = folder if ours else f"{self.spec.folder} or {folder}"
            advice = f"Give `eval` a file with --data, or put these files in {places}:"
        else:
            site = "huggingface.co/datasets" if self.source == "hub" else "github.com"
            verb = "Save these tables (config/split) of" if exported else "Copy these files from"
            advice = (
                f"{verb} https://{site}/{self.remote.name} at revision {self.remote.revision} "
                f"into {folder}{'' if root else ', and set that variable'}:"
            )
        paths = self.remote.paths if self.remote else {}
        lines = [f"{paths[file]}, as {file}" if file in paths else file for file in files]
        if (more := len(lines) - _MOST_LISTED) > 1:
            lines[_MOST_LISTED:] = [f"and {more} more, which its spec in {self.spec.folder} lists"]
        listed = "".join(f"\n  {line}" for line in lines)
        return DataUnavailableError(f"Cannot get {self.spec.title}: {reason}.\n{advice}{listed}")


def path_in(folder: Path, relative: str) -> Path:
    """Return where a source's file is kept. One with a long path is saved under a short name."""
    path = folder / relative
    if len(relative) <= _LONGEST_RELATIVE or path.is_file():
        return path
    return folder / f"{path.stem[:32]}-{digest(relative)[:12]}{''.join(path.suffixes[-2:])[-16:]}"


def _mark_of(path: Path, kind: str) -> Path:
    return path.with_name(f".{path.name}{kind}")


def _mark(path: Path, kind: str) -> None:
    write_text(_mark_of(path, kind), file_digest(path))


def _marked(path: Path, kind: str) -> bool:
    """Return whether a file has that mark, and has not changed since it was marked."""
    mark = _mark_of(path, kind)
    return mark.is_file() and mark.read_bytes() == file_digest(path).encode()
