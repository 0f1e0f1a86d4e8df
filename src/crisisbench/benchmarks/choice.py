"""Choosing and loading the examples that a command works on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from crisisbench.benchmarks.loader import load_dataset
from crisisbench.benchmarks.spec import (
    OTHER_FIELDS,
    SPARSE_COLUMNS,
    BenchmarkSpec,
    SplitSpec,
    load_spec,
    names_in,
)
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.events import SILENT, Events
from crisisbench.core.examples import Dataset
from crisisbench.core.records import Record
from crisisbench.files.tables import read_rows


class DataChoice(Record):
    benchmark: str = "cradle"
    split: str = "test"
    gold: str | None = None
    # A file or folder in place of the benchmark's own data.
    data: Path | None = None
    # For that file: a key of a spec's `columns`, or a yes/no task, to the name that it has.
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


def load_data(choice: DataChoice, *, events: Events = SILENT) -> LoadedData:
    spec = load_spec(choice.benchmark)
    if choice.source and choice.data:
        events.warn("--source has no effect on the file or folder given with --data.")
    split = load_dataset(
        spec_for_file(spec, choice.data, choice.columns),
        choice.split,
        gold=choice.gold,
        data=choice.data,
        named_columns=choice.columns,
        source=choice.source,
        on_download=events.download,
    )
    for warning in split.warnings:
        events.warn(warning)
    selected = split.select(ids=choice.ids, limit=choice.limit)
    if all(example.gold is None for example in selected.examples):
        raise InputError("None of the chosen examples has a gold label, so none can be scored.")
    return LoadedData(spec, split, selected)


def decoding_for(benchmark: str, given: Mapping[str, Any]) -> Decoding:
    """The settings that were given, over the benchmark's own context."""
    context = load_spec(benchmark).context
    return Decoding(**({"context": context} if context else {}) | dict(given))


def spec_for_file(
    spec: BenchmarkSpec, file: Path | None, columns: Mapping[str, str]
) -> BenchmarkSpec:
    """The spec with the columns that the user named, each of which the file must have."""
    if not columns:
        return spec
    if file is None:
        raise InputError("--column names the columns of your own file. Give that with --data.")
    fields = ("id", "text", "turns", "labels", *SPARSE_COLUMNS, *OTHER_FIELDS, *spec.taxonomy.tasks)
    for field in columns:
        if field not in fields:
            raise unknown_choice("--column field", field, fields)
    named = {field: names_in(field, given) for field, given in columns.items()}
    sparse = {field: named[field] for field in SPARSE_COLUMNS if field in named}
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
    changes = {**named, "tasks": spec.columns.tasks | tasks}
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
    """Unless the context is set too, another cap leaves the prompt the same room."""
    cap = changes.get("max_tokens")
    context = {"context": protocol.prompt_budget + cap} if isinstance(cap, int) else {}
    return Decoding.model_validate({**protocol.model_dump(), **context, **changes})
