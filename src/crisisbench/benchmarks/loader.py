"""Chooses and loads the examples that a command works on."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from crisisbench.benchmarks import reader
from crisisbench.benchmarks.builder import SplitLayout, build_dataset, layout_of
from crisisbench.benchmarks.chat_layouts import chat_files
from crisisbench.benchmarks.download import OnDownload
from crisisbench.benchmarks.spec import (
    OTHER_FIELDS,
    SPARSE_COLUMNS,
    BenchmarkSpec,
    GoldSpec,
    SplitSpec,
    bundled_names,
    bundled_specs,
    load_spec,
    names_in,
)
from crisisbench.benchmarks.storage import Storage, path_in
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import (
    CrisisbenchError,
    DataUnavailableError,
    InputError,
    name_some,
    unknown_choice,
)
from crisisbench.core.events import SILENT, events, listening
from crisisbench.core.examples import DataOrigin, Dataset, Identity
from crisisbench.core.records import Record, digest
from crisisbench.core.referrals import COUNTRY_TAG
from crisisbench.files.disk import file_digest
from crisisbench.files.rows import UnknownLabelError
from crisisbench.files.tables import read_rows


class DataChoice(Record):
    benchmark: str = "cradle"
    split: str = "test"
    gold: str | None = None
    # A file or folder in place of the benchmark's own data.
    data: Path | None = None
    # Maps a key of a spec's `columns`, or a yes/no task, to its column's name in that file.
    columns: dict[str, str] = {}
    # "repository" or "hub", where the benchmark has both.
    source: str | None = None
    ids: tuple[str, ...] = ()
    limit: int | None = Field(None, ge=1)


@dataclass(frozen=True)
class LoadedData:
    spec: BenchmarkSpec
    split: Dataset
    # The part of the split that `ids` and `limit` leave.
    selected: Dataset


def load_data(choice: DataChoice) -> LoadedData:
    spec = load_spec(choice.benchmark)
    if choice.source and choice.data:
        events().warn("--source has no effect on the file or folder given with --data.")
    split = load_dataset(
        spec_for_file(spec, choice.data, choice.columns),
        choice.split,
        gold=choice.gold,
        data=choice.data,
        named_columns=choice.columns,
        source=choice.source,
        on_download=events().download,
    )
    for warning in split.warnings:
        events().warn(warning)
    selected = split.select(ids=choice.ids, limit=choice.limit)
    if all(example.gold is None for example in selected.examples):
        raise InputError("None of the chosen examples has a gold label, so none can be scored.")
    return LoadedData(spec, split, selected)


def decoding_for(benchmark: str, given: Mapping[str, Any]) -> Decoding:
    """Return the given decoding settings, with the benchmark's own context as the default."""
    context = load_spec(benchmark).context
    return Decoding(**({"context": context} if context else {}) | dict(given))


def spec_for_file(
    spec: BenchmarkSpec, file: Path | None, columns: Mapping[str, str]
) -> BenchmarkSpec:
    """Return the spec with the columns that the user named, each of which the file must have."""
    if not columns:
        return spec
    if file is None:
        raise InputError("--column needs --data, because it names the columns of your own file.")
    fields = ("id", "text", "turns", "labels", *SPARSE_COLUMNS, *OTHER_FIELDS, *spec.taxonomy.tasks)
    fields += (COUNTRY_TAG,)
    for field in columns:
        if field not in fields:
            raise unknown_choice("--column field", field, fields)
    named = {field: names_in(field, given) for field, given in columns.items()}
    sparse = {field: named[field] for field in (*SPARSE_COLUMNS, COUNTRY_TAG) if field in named}
    required = {
        field: names for field, names in named.items() if field not in (*sparse, *OTHER_FIELDS)
    }
    if required:
        next(read_rows(file.expanduser(), required, optional=sparse), None)
    for field in sparse:
        rows = read_rows(file.expanduser(), required, optional=sparse)
        if not any(field in row.cells for row in rows):
            raise InputError(f"{file} has no column named {columns[field]}.")
    tasks = {task: named.pop(task) for task in spec.taxonomy.tasks if task in named}
    tags = {COUNTRY_TAG: named.pop(COUNTRY_TAG)} if COUNTRY_TAG in named else {}
    changes = {**named, "tasks": spec.columns.tasks | tasks, "tags": spec.columns.tags | tags}
    if "text" in named and "turns" not in named and spec.columns.turns:
        changes["turns"] = named["text"]
    splits = spec.splits
    if "labels" in named:
        splits = {name: _without_gold_columns(split) for name, split in splits.items()}
    return spec.model_copy(
        update={"columns": spec.columns.model_copy(update=changes), "splits": splits}
    )


def _without_gold_columns(split: SplitSpec) -> SplitSpec:
    golds = {
        name: gold.model_copy(update={"column": (), "vote": ()})
        for name, gold in split.golds.items()
    }
    return split.model_copy(update={"golds": golds})


def decoding_with(protocol: Decoding, changes: Mapping[str, object]) -> Decoding:
    """Apply changes to a protocol. A new output cap moves the context too, unless that is set."""
    cap = changes.get("max_tokens")
    context = {"context": protocol.prompt_budget + cap} if isinstance(cap, int) else {}
    return Decoding.model_validate({**protocol.model_dump(), **context, **changes})


# Each copy is parsed once, however many stored runs are checked against it.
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
    """Load a split with one of its golds, and download it if need be.

    `data` is a file, or a folder in the source's layout, to read in place of the benchmark's own.
    `named_columns` are the fields whose column in it the user named.
    """
    split = spec.split_name(split)
    golds = spec.splits[split].golds
    gold = next(iter(golds)) if gold is None else gold
    if gold not in golds:
        raise unknown_choice("gold", gold, golds, of=f"{spec.name} {split}")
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
    """Return the usable copies of a split on this machine, downloaded ones first."""
    if gold not in spec.splits[split].golds:
        return []
    storages = [Storage(spec, source, downloads_only=True) for source in spec.sources] + [
        Storage.of(spec)
    ]
    return [copy for storage in storages if (copy := _local_copy(storage, split, gold))]


def _identity_of_copy(spec: BenchmarkSpec, split: str, gold: str, data: Dataset) -> Identity | None:
    """Return whether a --data file equals the benchmark's own data. Any other file gets None."""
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
            files = [(str(path.resolve()), file_digest(path)) for path in paths]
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
                f"{error}\nThe next command will download the data again. The bad copy is kept for "
                f"inspection: {name_some(map(str, kept))}"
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
    """Report whether a split, with its default gold, would load without a download."""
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
    """Return a verified copy of a file that the spec lists, and download it if need be."""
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
                f"The folder {data} lacks these files of {spec.name}: {name_some(missing)}. Give "
                "--data the folder that holds them, or a single file."
            )
        paths = {file: data / file for file in layout.files}
        return build_dataset(spec, split, gold, layout, paths, custom=True, guessed=guessed)
    layout, paths = SplitLayout("", {gold: ("",)}), {"": data}
    try:
        dataset = build_dataset(spec, split, gold, layout, paths, custom=True, guessed=guessed)
    except UnknownLabelError as error:
        raise InputError(
            f"{error}\nThese are the labels of {spec.name}. To use your own, write a spec with "
            "`crisisbench init` and give it to --benchmark."
        ) from None
    unlabelled = {
        storage.checksum(declared.file)
        for declared in spec.splits.values()
        if declared.file and all(other.files for other in declared.golds.values())
    }
    if unlabelled - {None} and file_digest(data) in unlabelled:
        raise InputError(
            f"{data} holds {spec.name}'s texts, but not its gold labels. Give --data the folder "
            "that holds the label files too."
        )
    return dataset


def _check_rows(dataset: Dataset, split: SplitSpec, path: Path) -> None:
    origin = dataset.origin
    if split.rows not in (None, origin.rows):
        raise InputError(
            f"{path} has {origin.rows:,} rows, but {origin.benchmark} {origin.split} has "
            f"{split.rows:,}. Get the whole file again. To evaluate on other data, use `eval "
            "--data`."
        )


def _mismatch_notes(dataset: Dataset, gold: GoldSpec) -> list[str]:
    """Note where data that has no checksum differs from what the spec expects."""
    notes = unexpected_counts(dataset, gold)
    if gold.digest and not dataset.digest.startswith(gold.digest):
        notes.append("The texts or gold differ from the pinned ones, so scores are not comparable.")
    return notes


_bundled_spec = cache(load_spec)


def official_spec(origin: DataOrigin) -> BenchmarkSpec | None:
    """Return the bundled benchmark whose name and split this data bears."""
    if origin.custom or origin.benchmark not in bundled_names():
        return None
    spec = _bundled_spec(origin.benchmark)
    return spec if origin.split in spec.splits else None


def identity_by_digest(spec: BenchmarkSpec, origin: DataOrigin, digest: str) -> Identity | None:
    """Identify a whole split by comparing its digest with those that the spec pins."""
    gold = _gold(spec, origin)
    if gold.digest:
        return "own" if digest.startswith(gold.digest) else "differs"
    if gold.rebuilt_digest:
        return "rebuilt" if digest.startswith(gold.rebuilt_digest) else "differs"
    return None


def identify(spec: BenchmarkSpec, dataset: Dataset, *, from_source: bool) -> Identity | None:
    """Decide whether data is the benchmark's own, by the rules in docs/benchmarks.md.

    `from_source` says that each file has its pinned checksum, or is a download of the pinned
    commit.
    """
    origin = dataset.origin
    # A user's spec that takes a bundled benchmark's name is held to the bundled pins.
    official = official_spec(origin) or spec
    gold = _gold(official, origin)
    if (
        from_source
        and not gold.digest
        and _data_definition(spec, origin) == _data_definition(official, origin)
    ):
        return "own"
    if identity := identity_by_digest(official, origin, dataset.digest):
        return identity
    return "differs" if official.sources and unexpected_counts(dataset, gold) else None


def unexpected_counts(dataset: Dataset, gold: GoldSpec) -> list[str]:
    golds = [example.gold for example in dataset.examples if example.gold is not None]
    counts = (
        ("scored rows", gold.scored, len(golds)),
        ("labels", gold.labels, sum(map(len, golds))),
    )
    return [
        f"Expected {expected:,} {what}, but found {found:,}."
        for what, expected, found in counts
        if expected not in (None, found)
    ]


def _gold(spec: BenchmarkSpec, origin: DataOrigin) -> GoldSpec:
    golds = spec.splits[origin.split].golds
    return golds.get(origin.gold) or next(iter(golds.values()))


def _data_definition(spec: BenchmarkSpec, origin: DataOrigin) -> tuple[object, ...]:
    """Return the parts of a spec that decide which texts and labels a split gets."""
    gold = _gold(spec, origin)
    files = (spec.splits[origin.split].file, gold.files, gold.column)
    return spec.repository, spec.hub, spec.columns, spec.strip_suffix, files


class LocalData:
    """Loads each bundled split once, from this machine alone unless `download` is set."""

    def __init__(self, *, download: bool = False) -> None:
        self._download = download
        self._splits: dict[tuple[str, str, str], Dataset | CrisisbenchError] = {}

    @cached_property
    def specs(self) -> dict[str, BenchmarkSpec]:
        return {spec.name: spec for spec in bundled_specs()}

    def split(self, benchmark: str, split: str, gold: str) -> Dataset:
        key = (benchmark, split, gold)
        if key not in self._splits:
            try:
                self.require(*key)
                choice = DataChoice(benchmark=benchmark, split=split, gold=gold)
                # Without a download, the split is read only for optional figures.
                with listening(events() if self._download else SILENT):
                    self._splits[key] = load_data(choice).split
            except CrisisbenchError as error:
                self._splits[key] = error
        if isinstance(found := self._splits[key], CrisisbenchError):
            raise DataUnavailableError(str(found), exit_status=found.exit_status)
        return found

    def require(self, benchmark: str, split: str, gold: str) -> None:
        spec = self.specs.get(benchmark)
        declared = spec.splits.get(split) if spec else None
        if spec is None or declared is None or gold not in declared.golds:
            raise DataUnavailableError(f"{benchmark} {split} is not a bundled benchmark's split")
        golds = (gold, *declared.agreement_tags.values())
        labels = [file for name in golds for file in declared.golds[name].files]
        files = [declared.file or "", *labels, *chat_files(spec, declared.chats)]
        self.require_files(spec, files, f"the {benchmark} data is")

    def require_files(self, spec: BenchmarkSpec, files: list[str], what: str) -> None:
        storage = Storage.of(spec)
        if not self._download and not all(map(storage.folder_of, files)):
            raise DataUnavailableError(f"{what} not on this machine")
