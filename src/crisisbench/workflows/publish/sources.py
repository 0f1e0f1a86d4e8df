"""Choosing the published runs and cited figures that a declaration asks for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crisisbench.benchmarks.loader import LocalData
from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.examples import DataOrigin
from crisisbench.core.manifest import Manifest
from crisisbench.store.published import (
    AnyPublished,
    RecordedAgreement,
    RecordedJudges,
    agreement_path,
    judges_path,
    read_sealed,
    reported_for,
)
from crisisbench.tasks.declarations import DataSelection, Sources
from crisisbench.tasks.protocol import Task
from crisisbench.tasks.tracks import why_unranked
from crisisbench.tasks.words import counted

_CUSTOM = "custom"


@dataclass(frozen=True)
class ResultsFolder:
    root: Path
    runs: Sequence[AnyPublished]
    # Whether runs that no board ranks may fill a table that would otherwise be empty.
    unranked: bool = False
    local: LocalData = field(default_factory=LocalData)

    def sources(self, wanted: DataSelection, task: Task[Any]) -> Sources[Any]:
        origins = [(run.manifest.task, run.manifest.data) for run in self.runs]
        benchmark, split, gold = self.resolve(wanted, task, origins)
        found = [
            run
            for run in self.runs
            if ((data := run.manifest.data).benchmark, data.split) == (benchmark, split)
            and (data.gold, data.custom) == (gold, gold == _CUSTOM)
            and (data.view and data.view.name) == wanted.view
            and run.manifest.task == task.name
            # A table ranks its rows, and would pass an altered copy off as the benchmark.
            and not data.perturbation
        ]
        runs, outranked = _on_the_best_known_data(list(filter(_is_ranked, found)))
        if not runs and self.unranked:
            # A trial on part of a split, a diagnostic or another copy. The caption says so.
            most = max((run.publication.examples for run in found), default=0)
            runs = [run for run in found if run.publication.examples == most]
        signatures = {_shared_signature(run.manifest): run.manifest.id for run in runs}
        if len(signatures) > 1:
            differing = name_some(f"{run} has {key}" for key, run in signatures.items())
            raise InputError(f"Its runs cannot share a table: {differing}. Remove the odd ones.")
        left_out = (
            f"Left out: {counted(outranked, 'run')} on a rebuilt copy, which differs from the "
            "authors' file."
        )
        reported = reported_for(benchmark, split, results=self.root)
        agreement = agreement_path(self.root, benchmark, split)
        judges = judges_path(self.root, benchmark, split)
        return Sources(
            runs,
            None if gold == _CUSTOM or wanted.view else reported,
            read_sealed(agreement, RecordedAgreement) if agreement.exists() else None,
            read_sealed(judges, RecordedJudges) if judges.exists() else None,
            [left_out] if outranked else [],
        )

    def published_data(self, wanted: DataSelection, task: Task[Any]) -> list[DataSelection]:
        """Each data set that has runs of the task, and fits what `wanted` names."""
        origins = (run.manifest.data for run in self.runs if run.manifest.task == task.name)
        return [
            DataSelection(benchmark=benchmark, split=split, gold=gold)
            for benchmark, split, gold in sorted({(d.benchmark, d.split, d.gold) for d in origins})
            if wanted.benchmark in (None, benchmark)
            and wanted.split in (None, split)
            and wanted.gold in (None, gold)
        ]

    def resolve(
        self,
        wanted: DataSelection,
        task: Task[Any],
        origins: Sequence[tuple[str, DataOrigin]],
    ) -> tuple[str, str, str]:
        """Return the benchmark, split and gold, given the task and data of each run."""
        names = {data.benchmark for _, data in origins}
        published = [data for name, data in origins if name == task.name]
        own_names = {data.benchmark for data in published}
        benchmark = wanted.benchmark or _only("benchmark", own_names or {"cradle"})
        spec = self.local.specs.get(benchmark)
        if not spec and names and benchmark not in names:
            raise unknown_choice("benchmark", benchmark, sorted({*names, *self.local.specs}))
        published = [data for data in published if data.benchmark == benchmark]
        splits = {data.split for data in published}
        split = wanted.split or _only("split", splits, default="test")
        split = spec.split_name(split) if spec else split
        golds = {data.gold for data in published if data.split == split}
        own = list(spec.splits[split].golds) if spec else []
        gold = wanted.gold or _only("gold", golds, default=own[0] if own else "default")
        if spec and gold not in (*own, _CUSTOM):
            raise unknown_choice("gold", gold, own)
        return benchmark, split, gold


def _is_ranked(run: AnyPublished) -> bool:
    return not why_unranked(run.manifest, examples=run.publication.examples)


def _only(key: str, published: Collection[str], default: str | None = None) -> str:
    """The default, unless every published run has another value."""
    if default and (default in published or not published):
        return default
    if len(published) > 1:
        raise InputError(f"Say which `{key}`: there are runs on {name_some(sorted(published))}.")
    return next(iter(published))


def _shared_signature(manifest: Manifest) -> str:
    """A table names each row's judge, so that part may differ."""
    scoring = "" if manifest.judges else f"|{manifest.scoring_signature}"
    return manifest.data_signature + scoring


def _on_the_best_known_data(runs: Sequence[AnyPublished]) -> tuple[list[AnyPublished], int]:
    """The benchmark's own data, else a rebuilt copy, else a copy of which nothing is known.

    Also how many runs on a rebuilt copy that leaves out.
    """
    digests = (
        {run.manifest.data_digest for run in runs if run.manifest.data.identity == identity}
        for identity in ("own", "rebuilt", None)
    )
    best = next(filter(None, digests), set())
    usable = [run for run in runs if run.manifest.data.verified is not False]
    others = [run.manifest.data for run in usable if run.manifest.data_digest not in best]
    chosen = [run for run in usable if run.manifest.data_digest in best]
    return chosen, sum(data.identity == "rebuilt" for data in others)
