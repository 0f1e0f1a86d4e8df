"""Reads and writes a results folder, with its published runs and papers' own figures.

docs/leaderboard.md describes the format.
"""

import json
import os
import shlex
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from operator import not_
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import Field

from crisisbench.core.errors import CrisisbenchError, InputError, name_some
from crisisbench.core.events import events
from crisisbench.core.examples import DataOrigin, Gold
from crisisbench.core.manifest import Manifest, Recipe, run_key
from crisisbench.core.notices import Notice
from crisisbench.core.records import Record, digest
from crisisbench.core.responses import Calibration
from crisisbench.core.runs import BaseRun, RunRow, rows_digest
from crisisbench.core.scores import BaseScores
from crisisbench.files.disk import bundled, locked, staged, write_text
from crisisbench.files.yaml_records import read_yaml
from crisisbench.store.runs import (
    MANIFEST,
    read_json_object,
    read_records,
    refuse_newer,
    rows_file,
    validated,
    write_records,
)
from crisisbench.store.upgrade import identified_by_digest, upgrade_publication

R = TypeVar("R", bound=Record)
ScoresT = TypeVar("ScoresT", bound=BaseScores, covariant=True)

PUBLISHED_FORMAT = 2
SCORES = "scores.json"
MASKED = "masked.jsonl"
# This replaces a model's name that may be private.
UNNAMED = "unnamed"
DEFAULT_RESULTS = Path("results")
_RESTORE = "Restore it, or remove it and publish again."
_OWN_NAMES = {"agreement", "calibration", "published", "reported", "tables", "tests.json"}
_GIT_ATTRIBUTES = (
    "# `tables --check` compares bytes, so git must not change line endings.\n* -text\n"
)


class Publication(Record):
    """A published manifest.json."""

    run: Manifest
    # This counts the examples with and without a gold label.
    examples: int
    # Why the rows were not published. None where they were.
    withheld: str | None = None
    # Who made the labels, for a run that a paper's authors recorded.
    credit: str | None = None
    # Its warnings and departures, without their advice.
    notices: tuple[Notice, ...] = ()
    # For a vote, its unanimous, partial and split examples.
    consensus: dict[str, int] = {}
    # Mean Cohen's kappa against the experts, where the split has their own labels.
    expert_kappa: float | None = None
    # For a grade run, its judge's calibration when the run was published.
    calibration: Calibration | None = None
    # The digest of the masked rows, which only a run on the user's own data has.
    masked_digest: str | None = Field(None, exclude_if=not_)
    recipe: Recipe | None = Field(None, exclude_if=not_)
    scores_digest: str = ""


class RaterGroup(Record):
    name: str
    raters: int
    fleiss_kappa: float | None
    expert_kappa: float | None


class RecordedAgreement(Record):
    """Agreement among raters whose per-row labels are not published."""

    examples: int
    credit: str
    groups: tuple[RaterGroup, ...]


class RecordedJudges(Record):
    """The calibration of a paper's judges, whose per-row scores are not published."""

    credit: str
    judges: tuple[Calibration, ...]


@dataclass(frozen=True)
class PublishedRun(Generic[ScoresT]):
    publication: Publication
    scores: ScoresT
    folder: Path

    @property
    def manifest(self) -> Manifest:
        return self.publication.run


AnyPublished = PublishedRun[BaseScores]


def identities(manifest: Manifest) -> set[Hashable]:
    """Return keys that two manifests share if they are one run, even from different machines."""
    method = manifest.method
    made_by = (manifest.name, manifest.repeat, method.kind, method.prompt_digest, method.decoding)
    return {run_key(manifest.id), (manifest.comparable_key, manifest.predictions_digest, made_by)}


def results_folders(results: Path | None) -> list[Path]:
    """Return the user's results folder and the bundled one, which in a checkout are the same."""
    if results is not None and not results.is_dir():
        raise InputError(
            f"{results} is not a folder. Check --results, or create the folder with `crisisbench "
            "publish`."
        )
    folders = (results or DEFAULT_RESULTS, bundled("results"))
    return list(dict.fromkeys(folder.resolve() for folder in folders))


def writable_results(results: Path | None) -> Path:
    folder = results or DEFAULT_RESULTS
    if folder.resolve().is_relative_to(Path(__file__).resolve().parent.parent):
        raise InputError(
            f"{folder} is inside the installed package. Give --results another folder."
        )
    return folder


@contextmanager
def writing_results(results: Path | None) -> Iterator[None]:
    """Let one command at a time write in a results folder."""
    folder = writable_results(results)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --results a folder.")
    with locked(folder, events().warn):
        yield


def command_on(results: Path | None, *words: str) -> str:
    """Return a command to suggest, with --results unless the folder is the default one."""
    flag = [] if results in (None, DEFAULT_RESULTS) else ["--results", str(results)]
    return shlex.join(["crisisbench", *words, *flag])


def published_folders(results: Path) -> list[Path]:
    return sorted(path for path in results.glob("published/[!.]*") if path.is_dir())


def claims_split(folder: Path, data: DataOrigin) -> bool:
    """Tell whether a published run says that it is on this split, without checking its files."""
    with suppress(CrisisbenchError, LookupError, TypeError):
        own = read_json_object(folder / MANIFEST, advice=_RESTORE)["run"]["data"]
        return (own["benchmark"], own["split"]) == (data.benchmark, data.split)
    return False


def agreement_path(results: Path, benchmark: str, split: str) -> Path:
    return results / "agreement" / f"{benchmark}-{split}.json"


def judges_path(results: Path, benchmark: str, split: str) -> Path:
    return results / "calibration" / f"{benchmark}-{split}.json"


def write_published(
    results: Path,
    publication: Publication,
    scores: BaseScores,
    rows: Sequence[RunRow],
    run_type: type[BaseRun],
) -> Path:
    folder = results / "published" / publication.run.id
    with staged(folder) as draft:
        draft.mkdir()
        write_scores(draft, publication, scores)
        if publication.withheld is None:
            write_records(draft / rows_file(run_type), rows)
        elif publication.masked_digest:
            write_records(draft / MASKED, rows)
    return folder


def write_scores(folder: Path, publication: Publication, scores: BaseScores) -> None:
    """Write a run's scores, and the manifest that holds their digest."""
    stored = scores.model_dump(mode="json")
    sealed = publication.model_copy(update={"scores_digest": digest(stored)})
    write_text(folder / SCORES, json.dumps(stored, indent=1) + "\n")
    write_sealed(folder / MANIFEST, sealed)


def read_publication(folder: Path) -> Publication:
    publication = read_sealed(folder / MANIFEST, Publication)
    if folder.resolve().name != publication.run.id:
        raise CrisisbenchError(
            f"{folder} holds the run {publication.run.id}. Rename the folder to that id."
        )
    manifest = identified_by_digest(publication.run, publication.examples)
    return publication.model_copy(update={"run": manifest})


def read_scores(folder: Path, publication: Publication, record: type[R]) -> R:
    stored = read_json_object(folder / SCORES, advice=_RESTORE)
    if digest(stored) != publication.scores_digest:
        raise _edited(folder / SCORES)
    return validated(folder / SCORES, record, stored, _RESTORE)


def is_published_folder(reference: str) -> bool:
    # Path.is_file raises on a name too long to be a path.
    return bool(reference) and os.path.isfile(Path(reference, SCORES))  # noqa: PTH113


def read_published_rows(
    published: AnyPublished, run_type: type[BaseRun]
) -> tuple[RunRow, ...] | None:
    """Read the rows, or return None for a run that was published as aggregate scores."""
    if published.publication.withheld is not None:
        return None
    path = published.folder / rows_file(run_type)
    rows = tuple(read_records(path, run_type.ROW_TYPE))
    if rows_digest(rows) != published.manifest.predictions_digest:
        raise _edited(path)
    return rows


def read_masked_rows(published: AnyPublished, run_type: type[BaseRun]) -> tuple[RunRow, ...]:
    """Read the masked rows, which only a run on the user's own data has."""
    if not (expected := published.publication.masked_digest):
        return ()
    rows = tuple(read_records(published.folder / MASKED, run_type.ROW_TYPE))
    if rows_digest(rows) != expected:
        raise _edited(published.folder / MASKED)
    return rows


def check_no_other_files(published: AnyPublished, run_type: type[BaseRun]) -> None:
    publication = published.publication
    expected = {MANIFEST, SCORES} | (set() if publication.withheld else {rows_file(run_type)})
    expected |= {MASKED} if publication.masked_digest else set()
    if others := {path.name for path in published.folder.glob("[!.]*")} - expected:
        raise CrisisbenchError(
            f"{published.folder} holds {name_some(sorted(others))}, which `publish` did not write "
            "and which may be private. Remove it."
        )


def write_sealed(path: Path, record: Record) -> None:
    write_text(path, sealed(record))


def sealed(record: Record) -> str:
    content = {"published_format": PUBLISHED_FORMAT} | record.model_dump(mode="json")
    return json.dumps(content | {"seal": digest(content)}, indent=1) + "\n"


def read_sealed(path: Path, record: type[R]) -> R:
    # The seal covers the JSON as stored, so that a field added in a later release breaks none.
    content = read_json_object(path, advice=_RESTORE)
    version = content.get("published_format")
    refuse_newer(path, version, PUBLISHED_FORMAT)
    if version is None:
        raise InputError(f"{path} was not written by `crisisbench publish`. Remove its folder.")
    if content.pop("seal", None) != digest(content):
        raise _edited(path)
    del content["published_format"]
    if record is Publication and version == 1:
        content = upgrade_publication(content)
    return validated(path, record, content, _RESTORE)


def _edited(path: Path) -> CrisisbenchError:
    return CrisisbenchError(f"{path} was edited after it was published. {_RESTORE}")


def keep_line_endings(results: Path) -> None:
    """Tell git to keep line endings: only in tables/, if the folder also holds the user's files."""
    shared = any(path.name not in _OWN_NAMES for path in results.glob("[!.]*"))
    path = (results / "tables" if shared else results) / ".gitattributes"
    if not path.exists():
        write_text(path, _GIT_ATTRIBUTES)


def masked(rows: Sequence[RunRow], gold: Sequence[Gold]) -> tuple[RunRow, ...]:
    """Give rows of a user's own data ids that only someone with the same data can read.

    An id can be private, and a good model's label says much about a person. So each id is replaced
    by a digest that is keyed by the whole of the gold, which is never published.
    """
    return _renamed(rows, _masks(gold))


def unmasked(rows: Sequence[RunRow], gold: Sequence[Gold]) -> tuple[RunRow, ...]:
    return _renamed(rows, {mask: row_id for row_id, mask in _masks(gold).items()})


def _masks(gold: Sequence[Gold]) -> dict[str, str]:
    key = digest(["masked ids", sorted((row.id, row.labels, row.characters) for row in gold)])
    return {row.id: digest([key, row.id])[:16] for row in gold}


def _renamed(rows: Sequence[RunRow], ids: dict[str, str]) -> tuple[RunRow, ...]:
    """Replace the ids and sort again, since the old order would give them away."""
    renamed = (row.model_copy(update={"id": ids[row.id]}) for row in rows)
    return tuple(sorted(renamed, key=lambda row: row.order))


class ReportedRow(Record):
    name: str
    metrics: dict[str, float]
    # The model's id, by which a run of the same model finds this row.
    model: str | None = Field(None, exclude=True)


class ReportedConsensus(Record):
    """How often an ensemble's voters agreed, in counts or percentages as the paper gives it."""

    name: str
    examples: int
    unanimous: float
    partial: float
    split: float


class Reported(Record):
    """The figures that a paper reports on one split. They are cited rows, not runs."""

    benchmark: str
    split: str
    source: str
    # Why these figures are not like for like with a run's.
    caveat: str
    rows: tuple[ReportedRow, ...]
    consensus: tuple[ReportedConsensus, ...] = ()

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(metric for row in self.rows for metric in row.metrics))

    @property
    def digits(self) -> int:
        """Count the decimals that the paper prints, so that no zero is made up."""
        values = (value for row in self.rows for value in row.metrics.values())
        return max((len(str(value).partition(".")[2]) for value in values), default=0)


def reported_for(benchmark: str, split: str, *, results: Path | None = None) -> Reported | None:
    """Find a split's reported figures in `results`, or else in the bundled results."""
    folders = [*([results] if results else []), bundled("results")]
    for path in (path for folder in folders for path in sorted(folder.glob("reported/*.yaml"))):
        reported = read_yaml(path, Reported)
        if (reported.benchmark, reported.split) == (benchmark, split):
            return reported
    return None
