"""Loads the labels that a benchmark's authors recorded, as runs that are never stored.

`configs/recorded/BENCHMARK.yaml` declares them, with the keys of `Recordings` and `Rater`.
"""

from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from crisisbench.benchmarks.loader import LocalData, fetch_file
from crisisbench.benchmarks.spec import BenchmarkSpec, bundled_names
from crisisbench.benchmarks.storage import Storage
from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.events import events
from crisisbench.core.examples import Dataset
from crisisbench.core.manifest import RECORDED, Method, repeat_name
from crisisbench.core.records import Record
from crisisbench.core.runs import NO_TEXTS, BaseRun, Prediction, Run, Texts
from crisisbench.files.yaml_records import bundled_yaml, read_yaml
from crisisbench.store.assembly import assemble_run
from crisisbench.store.prediction_files import PredictionColumns, read_prediction_file

PREFIX = "recorded:"


class Rater(Record):
    """A model, or a person, whose labels were released."""

    # The model's id, if it is not the rater's name.
    model: str | None = None
    # Who a human rater is. It continues the words "Labelled by".
    person: str | None = None
    # A pattern over the benchmark's pinned files, each of which is one repeat.
    files: str | None = None
    # In place of `files`: a column of the split's own file, and the start of its labels' digest.
    column: str | None = None
    digest: str = ""


class Recordings(Record):
    # Who recorded the answers, and remarks for each run.
    credit: str
    notes: tuple[str, ...] = ()
    # The raters of each split, by name. The first split is the default, and is the one published.
    splits: dict[str, dict[str, Rater]]

    @property
    def default_split(self) -> str:
        return next(iter(self.splits))


class RecordedRun(NamedTuple):
    run: BaseRun
    # The authors' file, or the first of several.
    file: Path
    # The name that means this run, whichever other runs are given.
    reference: str
    texts: Texts = NO_TEXTS


@cache
def recordings() -> dict[str, Recordings]:
    """Return the declaration of each benchmark that has recorded labels."""
    paths = bundled_yaml("recorded")
    return {name: read_yaml(paths[name], Recordings) for name in bundled_names() if name in paths}


def pinned_files(spec: BenchmarkSpec, pattern: str) -> list[str]:
    checksums = spec.repository.checksums if spec.repository else {}
    return sorted(file for file in checksums if fnmatchcase(file, pattern))


def recorded_labels(
    local: LocalData, benchmark: str, split: str | None = None, gold: str | None = None
) -> list[RecordedRun]:
    """Load every rater's runs on a split, in the order declared and then oldest first."""
    spec, declared = local.specs[benchmark], recordings()[benchmark]
    split = split or declared.default_split
    data = local.split(benchmark, split, gold or next(iter(spec.splits[split].golds)))
    loaded = []
    for name, rater in declared.splits[split].items():
        if rater.person:
            note = f"Labelled by {rater.person} of {declared.credit}, whose votes make the gold."
        else:
            note = (
                f"Recorded by {declared.credit} ({spec.licence}), with their own prompt and "
                "settings."
            )
        model = None if rater.person else Deployment(provider=RECORDED, model=rater.model or name)
        for repeat, file in enumerate(_files_of(rater, spec, split, local)):
            run = assemble_run(
                Run,
                name=repeat_name(name, repeat),
                data=data.origin,
                data_digest=data.digest,
                gold=data.gold,
                rows=_read_answers(file, rater, data),
                method=Method(kind="imported"),
                deployment=model,
                repeat=repeat,
                notes=[note, *declared.notes],
            )
            if not run.manifest.predictions_digest.startswith(rater.digest):
                raise InputError(
                    f"The column {rater.column} of {file} differs from what its authors released. "
                    "Restore the file, or delete it to download it again."
                )
            loaded.append(RecordedRun(run, file, PREFIX + run.manifest.name))
    return loaded


def _read_answers(file: Path, rater: Rater, data: Dataset) -> list[Prediction]:
    columns = PredictionColumns(labels=rater.column)
    return read_prediction_file(file, data, data, columns, holds_gold=not rater.files).predictions


def _files_of(rater: Rater, spec: BenchmarkSpec, split: str, local: LocalData) -> list[Path]:
    if rater.files is None:
        # The split has been loaded, so its file is on this machine.
        file = spec.splits[split].file or ""
        return [(Storage.of(spec).folder_of(file) or Path()) / file]
    files = pinned_files(spec, rater.files)
    local.require_files(spec, files, f"the {spec.name} authors' label files are")
    return [fetch_file(spec, file, on_download=events().download) for file in files]
