"""Opens published runs, and joins them with the gold labels that they leave out."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import cast

from crisisbench.benchmarks.loader import DataChoice, LocalData, load_data, local_copies
from crisisbench.benchmarks.perturbations import as_run_on
from crisisbench.benchmarks.spec import bundled_names
from crisisbench.catalog.lookup import look_up, only
from crisisbench.catalog.open_run import OpenRun, run_on_view
from crisisbench.core.errors import CrisisbenchError, DataUnavailableError
from crisisbench.core.events import SILENT, listening
from crisisbench.core.examples import DataOrigin, Dataset, Gold
from crisisbench.core.manifest import Manifest, Voting
from crisisbench.core.projection import project_dataset
from crisisbench.core.results import RunRef, Scope
from crisisbench.core.runs import BaseRun, RunRow, rows_digest
from crisisbench.papers.release import Release
from crisisbench.scoring.agreement import vote
from crisisbench.store.published import (
    AnyPublished,
    Publication,
    PublishedRun,
    is_published_folder,
    published_folders,
    read_masked_rows,
    read_publication,
    read_published_rows,
    read_scores,
    results_folders,
    unmasked,
)
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.registry import scores_type_of, task_of


def read_published(folder: Path) -> AnyPublished:
    """Read the manifest and the scores, and check each for edits."""
    publication = read_publication(folder)
    scores = read_scores(folder, publication, scores_type_of(publication.run))
    return PublishedRun(publication, scores, folder)


def published_rows(published: AnyPublished) -> tuple[RunRow, ...] | None:
    """Read the rows and check them for edits. Return None if only scores were published."""
    run_type = task_of(published.manifest).run_type
    read_masked_rows(published, run_type)
    return read_published_rows(published, run_type)


class PublishedRuns:
    """Opens published runs, and loads the data behind them once."""

    def __init__(self, *, download: bool = False, own: Sequence[DataChoice] = ()) -> None:
        self.own = OwnData(own)
        self.local = LocalData(download=download)

    @cached_property
    def release(self) -> Release:
        return Release(self.local)

    def open(self, folder: Path) -> OpenRun:
        published = read_published(folder)
        load = partial(self.run_of, published)
        return OpenRun(
            published.manifest, "published", folder, RunRef(str(folder)), load, published
        )

    def matches(self, reference: RunRef, *, by_start: bool = True) -> list[OpenRun]:
        """Look a run up by its folder, id, name or the start of its id, in that order."""
        if is_published_folder(reference.name):
            return [self.open(Path(reference.name))]
        roots = reversed(results_folders(reference.scope.results))
        folders = {folder.name: folder for root in roots for folder in published_folders(root)}
        return look_up(reference, list(folders.values()), self.open, by_start=by_start)

    def find(self, name: str, *, results: Path | None = None) -> OpenRun | None:
        return only(name, self.matches(RunRef(name, Scope(results=results))))

    def run_of(self, published: AnyPublished, gold: Sequence[Gold] | None = None) -> BaseRun:
        """Join a run's rows with its gold. Giving another run's `gold` saves loading the split."""
        manifest, rows = published.manifest, published_rows(published)
        if manifest.audit and manifest.recorded:
            return self.release.audit_of(manifest)
        run_type = task_of(manifest).run_type
        if (
            gold is None
            and (masked := read_masked_rows(published, run_type))
            and (own := run_type.gold_in(masked))
        ):
            return cast(BaseRun, run_type.of(manifest, masked, own))
        if published.publication.masked_digest:
            return self._on_own_data(published, gold)
        if rows is None and manifest.recorded:
            rows = self.release.rows_of(manifest)
        if rows is None and manifest.voting:
            rows = self._voted_rows(published, manifest.voting)
        if rows is None:
            raise DataUnavailableError("only aggregate scores were published")
        if gold is None:
            manifest, gold = self._with_gold(published, {row.id for row in rows})
        run: BaseRun = task_of(manifest).run_type.of(manifest, rows, gold)
        return run

    def _voted_rows(self, published: AnyPublished, rule: Voting) -> tuple[RunRow, ...] | None:
        """Take a vote again whose rows are withheld, if its voters are published too."""
        manifest, voters = published.manifest, []
        for key in manifest.parents:
            if (opened := self.find(key, results=published.folder.parent.parent)) is None:
                return None
            voter = opened.run_of(CLASSIFY)
            voters.append(run_on_view(voter, manifest.data.view) if manifest.data.view else voter)
        taken = vote(
            manifest.data.taxonomy, [one.predictions for one in voters], by=rule.by, ties=rule.ties
        )
        same = rows_digest(taken.predictions) == manifest.predictions_digest
        if not same or rule.escalated not in (None, len(taken.escalated or ())):
            raise CrisisbenchError(
                f"The vote in {published.folder} does not match the answers of its voters."
            )
        return taken.predictions

    def _on_own_data(self, published: AnyPublished, gold: Sequence[Gold] | None) -> BaseRun:
        manifest, origin = published.manifest, published.manifest.data
        if gold is None:
            copies = []
            with suppress(DataUnavailableError):
                if not origin.custom:
                    copies.append(self.local.split(origin.benchmark, origin.split, origin.gold))
            data = self.own.scored_in(published.publication, copies)
            data = project_dataset(as_run_on(data, manifest), origin.view)
            manifest = manifest.model_copy(update={"data": data.origin})
            gold = sorted(data.gold, key=lambda example: example.id)
        run_type = task_of(manifest).run_type
        try:
            rows = unmasked(read_masked_rows(published, run_type), gold)
        except KeyError:
            raise CrisisbenchError(
                f"The rows in {published.folder} do not match the examples of its data."
            ) from None
        run: BaseRun = run_type.of(manifest, rows, gold)
        return run

    def _with_gold(self, published: AnyPublished, ids: set[str]) -> tuple[Manifest, list[Gold]]:
        data = project_dataset(self._scored_data(published, ids), published.manifest.data.view)
        notes = tuple(filter(None, [published.publication.credit]))
        manifest = published.manifest.model_copy(update={"data": data.origin, "notes": notes})
        return manifest, sorted(data.gold, key=lambda example: example.id)

    def _scored_data(self, published: AnyPublished, ids: set[str]) -> Dataset:
        manifest, origin = published.manifest, published.manifest.data
        if origin.custom:
            raise DataUnavailableError("the data came from a file given with --data")
        split = self.local.split(origin.benchmark, origin.split, origin.gold)
        spec = self.local.specs[origin.benchmark]
        # A download and a copy in the data folder can differ, and each may have its runs.
        for copy in chain([split], local_copies(spec, origin.split, origin.gold)):
            examples = tuple(example for example in copy.examples if example.id in ids)
            data = Dataset(origin=copy.origin, examples=examples)
            if data.digest == manifest.clean_digest and len(examples) == len(ids):
                return as_run_on(data, manifest)
        pinned = spec.splits[origin.split].golds[origin.gold].digest
        # Where this machine has the pinned data, the run is what is wrong.
        if pinned and split.origin.verified and origin.verified is not False:
            raise CrisisbenchError(
                f"{published.folder} was not scored on the benchmark's pinned data."
            )
        scored = "the rebuilt copy" if origin.identity == "rebuilt" else "the data"
        raise DataUnavailableError(
            f"this machine's copy of {origin.benchmark} {origin.split} is not {scored} that was "
            "scored"
        )


def own_data(scope: Scope) -> list[DataChoice]:
    """List each way to read the user's files and specs. An empty benchmark means the run's own."""
    specs = [name for name in scope.benchmarks if name.casefold() not in bundled_names()]
    return [DataChoice(benchmark=spec) for spec in specs] + [
        DataChoice(benchmark=spec, data=file, columns=dict(scope.columns))
        for file in scope.data
        for spec in (*specs, "")
    ]


class OwnData:
    """The user's own files and specs, each loaded once and recognised by its digest."""

    def __init__(self, choices: Sequence[DataChoice]) -> None:
        self._choices = [
            choice for choice in choices if choice.data or choice.benchmark not in bundled_names()
        ]
        self._loaded: dict[str, Dataset | CrisisbenchError] = {}
        # For each file or spec that could be read, whether it held the data of some run.
        self._matched: dict[str, bool] = {}

    @property
    def unmatched(self) -> list[str]:
        return [given for given, matched in self._matched.items() if not matched]

    def scored_in(self, publication: Publication, copies: Sequence[Dataset] = ()) -> Dataset:
        """Find a run's examples. `copies` are this machine's copies of a bundled benchmark."""
        manifest, problem = publication.run, ""
        for given, found in (*self._candidates(manifest.data), *((None, copy) for copy in copies)):
            if isinstance(found, CrisisbenchError):
                problem = problem or f"{given} cannot be read as its data. {found}"
                continue
            for data in (found, found.select(limit=publication.examples)):
                if data.digest == manifest.clean_digest:
                    self._matched |= {given: True} if given else {}
                    return data
            if given:
                self._matched.setdefault(given, False)
                problem = f"{given} does not hold the ids, texts and gold that were scored"
        bundled = manifest.data.benchmark in bundled_names()
        spec = [] if bundled else [f"the spec of {manifest.data.benchmark} with --benchmark"]
        file = ["the file with --data"] if manifest.data.custom or bundled else []
        raise DataUnavailableError(
            problem or f"it was run on its author's own data. Give {' and '.join(spec + file)}"
        )

    def _candidates(self, origin: DataOrigin) -> Iterator[tuple[str, Dataset | CrisisbenchError]]:
        for choice in self._choices:
            if not choice.benchmark and origin.benchmark not in bundled_names():
                continue
            benchmark = choice.benchmark or origin.benchmark
            gold = origin.named_gold or choice.gold
            wanted = {"benchmark": benchmark, "split": origin.split, "gold": gold}
            choice = choice.model_copy(update=wanted | {"limit": None})
            if (key := choice.model_dump_json()) not in self._loaded:
                try:
                    with listening(SILENT):
                        self._loaded[key] = load_data(choice).selected
                except CrisisbenchError as error:
                    self._loaded[key] = error
            yield str(choice.data or choice.benchmark), self._loaded[key]
