"""Loading a split of a benchmark."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from crisisbench.benchmarks import reader
from crisisbench.benchmarks.builder import SplitLayout, build_dataset, layout_of
from crisisbench.benchmarks.download import OnDownload, sha256
from crisisbench.benchmarks.identity import (
    identify,
    identity_by_digest,
    official_spec,
    unexpected_counts,
)
from crisisbench.benchmarks.spec import BenchmarkSpec, GoldSpec, SplitSpec
from crisisbench.benchmarks.storage import Storage, path_in
from crisisbench.core.errors import (
    CrisisbenchError,
    DataUnavailableError,
    InputError,
    name_some,
    unknown_choice,
)
from crisisbench.core.examples import Dataset, Identity
from crisisbench.core.records import Record, digest

# Parsed once, however many stored runs are checked against them.
_copies: dict[str, Dataset] = {}


class DataStatus(Record):
    available: bool
    # Where the split's texts are, if they are on this machine.
    folder: Path | None
    # Files that are absent, or fail their checksum.
    missing: tuple[str, ...]


def load_dataset(
    spec: BenchmarkSpec,
    split: str = "test",
    *,
    gold: str | None = None,
    data: Path | None = None,
    named_columns: Collection[str] = (),
    source: str | None = None,
    on_download: OnDownload | None = None,
    answer_seconds: float | None = None,
) -> Dataset:
    """A split with one of its golds, downloaded if need be.

    `data` is a file, or a folder in the source's layout, to read in place of the benchmark's own.
    `named_columns` are the fields whose column in it the user named.
    """
    split = spec.split_name(split)
    golds = spec.splits[split].golds
    gold = next(iter(golds)) if gold is None else gold
    if gold not in golds:
        raise unknown_choice(f"gold of {spec.name} {split}", gold, golds)
    storage = replace(Storage.of(spec, source), answer_seconds=answer_seconds)
    layout = layout_of(spec, split, gold, storage.source)
    if data is not None:
        custom = _load_custom(storage, split, gold, layout, data.expanduser(), named_columns)
        origin = custom.origin.with_identity(_identity_of_copy(spec, split, gold, custom))
        return custom.with_origin(origin)
    dataset = _load_own(storage, split, gold, layout, on_download)
    if dataset.origin.identity == "own":
        return dataset
    # A download of the pinned commit takes precedence over any other copy.
    download = _local_copy(replace(storage, downloads_only=True), split, gold)
    if download is None or download.origin.identity != "own":
        return dataset
    if download.digest == dataset.digest or dataset.origin.identity == "rebuilt":
        return download
    return dataset.with_origin(dataset.origin.with_identity("differs"))


def local_copies(spec: BenchmarkSpec, split: str, gold: str) -> list[Dataset]:
    """The usable copies of a split on this machine, a download first. It downloads nothing."""
    if gold not in spec.splits[split].golds:
        return []
    storages = [Storage(spec, source, downloads_only=True) for source in spec.sources] + [
        Storage.of(spec)
    ]
    return [copy for storage in storages if (copy := _local_copy(storage, split, gold))]


def _identity_of_copy(spec: BenchmarkSpec, split: str, gold: str, data: Dataset) -> Identity | None:
    """A file given with --data may equal the benchmark's own. Any other is not a faulty copy."""
    origin = data.origin.model_copy(update={"custom": False, "gold": gold})
    official = official_spec(origin) or spec
    if official.splits[split].rows not in (None, origin.rows):
        return None
    identities = [
        copy.origin.identity
        for copy in local_copies(official, split, gold)
        if copy.digest == data.digest
    ]
    identities.append(identity_by_digest(official, origin, data.digest))
    return next((found for found in identities if found in ("own", "rebuilt")), None)


def _local_copy(storage: Storage, split: str, gold: str) -> Dataset | None:
    layout = layout_of(storage.spec, split, gold, storage.source)
    with suppress(CrisisbenchError, OSError):
        paths = [
            path_in(folder, file) for file in layout.files if (folder := storage.folder_of(file))
        ]
        if len(paths) == len(layout.files):
            files = [(str(path.resolve()), sha256(path)) for path in paths]
            key = digest([storage.spec.model_dump(mode="json"), split, gold, files])
            if key not in _copies:
                _copies[key] = _load_own(storage, split, gold, layout, None)
            return _copies[key]
    return None


def _load_own(
    storage: Storage, split: str, gold: str, layout: SplitLayout, on_download: OnDownload | None
) -> Dataset:
    spec = storage.spec
    # A lone file may have other bytes than its source, as when its users' names are blanked,
    # so long as its texts and gold have the pinned digest.
    pinned = spec.splits[split].golds[gold].digest if len(layout.files) == 1 else None
    try:
        paths = storage.obtain(
            layout.files, on_download, exported=layout.exported, verify=not pinned
        )
    except DataUnavailableError as error:
        raise DataUnavailableError(f"{error}\n{spec.how_to_get}".strip()) from error
    try:
        dataset = build_dataset(spec, split, gold, layout, paths, custom=False)
        _check_rows(dataset, spec.splits[split], paths[layout.texts])
    except InputError as error:
        if kept := storage.reject(paths):
            raise InputError(
                f"{error}\nThe download is kept for inspection, and is fetched again next time: "
                f"{name_some(map(str, kept))}"
            ) from error
        raise
    if pinned and not dataset.digest.startswith(pinned):
        storage.obtain(layout.files, None)  # Raises for a wrong checksum.
    notes = [*spec.splits[split].notes, *storage.notes(list(paths.values()))]
    if not all(map(storage.checksum, paths)):
        notes += _mismatch_notes(dataset, spec.splits[split].golds[gold])
    from_source = all(storage.is_from_source(file, path) for file, path in paths.items())
    origin = dataset.origin.with_identity(identify(spec, dataset, from_source=from_source))
    origin = origin.model_copy(update={"notes": (*origin.notes, *notes)})
    return dataset.with_origin(origin)


def data_status(spec: BenchmarkSpec, split: str = "test") -> DataStatus:
    """Whether a split, with its default gold, would load without a download."""
    split = spec.split_name(split)
    storage = Storage.of(spec)
    gold = next(iter(spec.splits[split].golds))
    layout = layout_of(spec, split, gold, storage.source)
    folders = {file: storage.folder_of(file) for file in layout.files}
    missing = tuple(
        file for file, folder in folders.items() if not (folder and storage.is_intact(file, folder))
    )
    if missing and _local_copy(storage, split, gold):
        missing = ()
    return DataStatus(available=not missing, folder=folders[layout.texts], missing=missing)


def fetch_file(
    spec: BenchmarkSpec, relative_path: str, *, on_download: OnDownload | None = None
) -> Path:
    """A verified copy of a file that the spec pins or reads, downloaded if need be."""
    storage = Storage.of(spec)
    known = set(storage.remote.checksums if storage.remote else ())
    for split in spec.splits.values():
        known.update([split.file or ""], *(gold.files for gold in split.golds.values()))
    if not relative_path or relative_path not in known:
        raise InputError(f"The spec of {spec.name} does not list the file {relative_path}.")
    return storage.obtain([relative_path], on_download)[relative_path]


def _load_custom(
    storage: Storage, split: str, gold: str, layout: SplitLayout, data: Path, named: Collection[str]
) -> Dataset:
    spec = reader.with_plain_columns(storage.spec, named)
    guessed = {"text", "labels"} - {"text" if field == "turns" else field for field in named}
    if data.is_dir():
        if missing := [file for file in layout.files if not (data / file).is_file()]:
            raise InputError(
                f"{data} is not laid out as {spec.name}'s source is: it lacks "
                f"{name_some(missing)}. Give the folder that holds them, or a single file."
            )
        paths = {file: data / file for file in layout.files}
        return build_dataset(spec, split, gold, layout, paths, custom=True, guessed=guessed)
    dataset = build_dataset(
        spec, split, gold, SplitLayout("", {gold: ("",)}), {"": data}, custom=True, guessed=guessed
    )
    unlabelled = {
        storage.checksum(declared.file)
        for declared in spec.splits.values()
        if declared.file and all(other.files for other in declared.golds.values())
    }
    if unlabelled - {None} and sha256(data) in unlabelled:
        raise InputError(
            f"{data} holds {spec.name}'s texts, but its labels are not the gold. "
            "Give --data the folder that holds the label files too."
        )
    return dataset


def _check_rows(dataset: Dataset, split: SplitSpec, path: Path) -> None:
    origin = dataset.origin
    if split.rows not in (None, origin.rows):
        raise InputError(
            f"{path} has {origin.rows:,} rows, but {origin.benchmark} {origin.split} has "
            f"{split.rows:,}. Get the whole file again, or pass other data with --data."
        )


def _mismatch_notes(dataset: Dataset, gold: GoldSpec) -> list[str]:
    """What differs from the spec, in data that has no checksum."""
    notes = unexpected_counts(dataset, gold)
    if gold.digest and not dataset.digest.startswith(gold.digest):
        notes.append("The texts or gold differ from the pinned ones, so scores are not comparable.")
    return notes
