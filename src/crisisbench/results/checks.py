"""Computing published aggregates again, wherever the data behind them is available."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.errors import CrisisbenchError, DataUnavailableError, name_some
from crisisbench.core.records import ROUNDING
from crisisbench.core.scores import INTERVAL_METHOD
from crisisbench.papers.bhh_replies import RECORDED_SPLIT
from crisisbench.papers.release import expert_kappa, recorded_agreement, recorded_judges
from crisisbench.store.published import (
    AnyPublished,
    RecordedAgreement,
    RecordedJudges,
    agreement_path,
    judges_path,
    read_sealed,
    write_scores,
    write_sealed,
)
from crisisbench.tasks.registry import scored_task

_MAX_DIFFERENCES = 8


@dataclass
class TablesCheck:
    problems: list[str] = field(default_factory=list)
    recomputed: list[str] = field(default_factory=list)
    # What could not be checked, by the reason.
    unchecked: dict[str, list[str]] = field(default_factory=dict)
    # Table files compared.
    files: int = 0

    @property
    def not_recomputed(self) -> list[str]:
        return [
            f"Not recomputed: {name_some(skipped)}. Reason: {reason}."
            for reason, skipped in self.unchecked.items()
        ]

    def skip(self, what: str, reason: str) -> None:
        self.unchecked.setdefault(reason.rstrip("."), []).append(what)


def recompute(results: Path, runs: Sequence[AnyPublished], data: PublishedRuns) -> TablesCheck:
    work: dict[str, Callable[[], Iterator[str]]] = {
        run.manifest.id: partial(_run_differences, run, data) for run in runs
    }
    if (path := agreement_path(results, *RECORDED_SPLIT)).exists():
        work[str(path)] = partial(_agreement_differences, path, data)
    if (path := judges_path(results, *RECORDED_SPLIT)).exists():
        work[str(path)] = partial(_judge_differences, path, data)
    check = TablesCheck()
    for what, find_differences in work.items():
        try:
            differences = list(find_differences())
        except DataUnavailableError as error:
            check.skip(what, str(error))
        except CrisisbenchError as error:
            check.problems.append(str(error))
        else:
            check.recomputed.append(what)
            if differences:
                heading = (
                    f"The recomputed scores of {what} differ from the stored ones. Publish it "
                    "again."
                )
                check.problems.append("\n".join([heading, *differences[:_MAX_DIFFERENCES]]))
    return check


def rescore(results: Path, runs: Sequence[AnyPublished], data: PublishedRuns) -> Iterator[str]:
    """Store today's intervals in place of an older method's. Yield why some could not be."""
    for published in runs:
        if published.scores.interval_method >= INTERVAL_METHOD:
            continue
        publication, name = published.publication, published.manifest.id
        try:
            run = data.run_of(published)
            scores = scored_task(run.manifest).score(run, published.scores.bootstrap)
            if next(_differences(published.scores.model_dump(), scores.model_dump(), ""), None):
                raise CrisisbenchError("its recomputed scores differ from the stored ones")
            if (claimed := publication.calibration) and claimed.run is None:
                judge = data.release.judges.get(run.manifest.judges[0].deployment.model, claimed)
                publication = publication.model_copy(update={"calibration": judge})
        except CrisisbenchError as error:
            yield f"{name} keeps its older intervals: {error}"
        else:
            write_scores(published.folder, publication, scores)
    if (path := judges_path(results, *RECORDED_SPLIT)).exists():
        try:
            write_sealed(path, recorded_judges(data.release))
        except DataUnavailableError as error:
            yield f"{path} keeps its intervals: {error}"


def _run_differences(published: AnyPublished, data: PublishedRuns) -> Iterator[str]:
    run, stored, publication = data.run_of(published), published.scores, published.publication
    scores = scored_task(run.manifest).score(run, stored.bootstrap)
    yield from _differences(stored.model_dump(), scores.model_dump(), "scores")
    yield from _differences(publication.examples, len(run.gold), "examples")
    if (kappa := publication.expert_kappa) is not None:
        yield from _differences(kappa, expert_kappa(run, data.release), "expert_kappa")
    # Any other calibration came from a run that was not published.
    if (claimed := publication.calibration) and claimed.run is None and run.manifest.judges:
        judge = data.release.judges.get(run.manifest.judges[0].deployment.model)
        yield from _differences(claimed.model_dump(), judge and judge.model_dump(), "calibration")


def _judge_differences(path: Path, data: PublishedRuns) -> Iterator[str]:
    stored = read_sealed(path, RecordedJudges).model_dump(exclude={"credit"})
    return _differences(stored, recorded_judges(data.release).model_dump(), "calibration")


def _agreement_differences(path: Path, data: PublishedRuns) -> Iterator[str]:
    stored = read_sealed(path, RecordedAgreement).model_dump(exclude={"credit"})
    return _differences(stored, recorded_agreement(data.release).model_dump(), "agreement")


def _differences(stored: object, computed: object, place: str) -> Iterator[str]:
    """Yield each stored figure that differs. One that a later release adds is no difference."""
    if isinstance(stored, dict) and isinstance(computed, dict):
        # Intervals can be checked only by the version of the method that made them.
        other_method = stored.get("interval_method") != computed.get("interval_method")
        for key, value in (_without_intervals(stored) if other_method else stored).items():
            yield from _differences(value, computed.get(key), f"{place}.{key}")
    elif isinstance(stored, tuple) and isinstance(computed, tuple) and len(stored) == len(computed):
        for index, pair in enumerate(zip(stored, computed, strict=True)):
            yield from _differences(*pair, f"{place}[{index}]")
    elif not _same(stored, computed):
        yield f"  {place}: stored {stored}, recomputed {computed}"


def _without_intervals(figures: Any) -> Any:
    if not isinstance(figures, dict):
        return figures
    return {
        key: _without_intervals(one) for key, one in figures.items() if "interval" not in str(key)
    }


def _same(stored: object, computed: object) -> bool:
    if isinstance(stored, float) and isinstance(computed, float):
        return math.isclose(stored, computed, abs_tol=ROUNDING)
    return stored == computed
