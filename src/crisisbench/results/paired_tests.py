"""Runs and stores a ranking's tests, so that a results folder can be ranked without its data."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import JsonValue

from crisisbench import __version__
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.manifest import run_key
from crisisbench.core.records import Record, digest
from crisisbench.core.referrals import REFERRAL_METRICS
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, INTERVAL_METHOD, Interval
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.files.disk import home, write_cached
from crisisbench.results.models import ModelResult, sides_to_test
from crisisbench.scoring.confidence import SCORE_METRICS
from crisisbench.scoring.pairing import Difference, PValue, enough_for, holm_by_key
from crisisbench.store.published import (
    DEFAULT_RESULTS,
    command_on,
    read_sealed,
    results_folders,
    sealed,
)
from crisisbench.tasks.registry import scored_task

TESTS_FILE = "tests.json"


class StoredValues(Record):
    # Each key names a metric or a view, and ends in a digest of the runs that the value is from.
    values: dict[str, JsonValue]


class Gap(NamedTuple):
    """One model's score minus another's, from the paired test."""

    delta: float
    interval: Interval | None
    # After Holm's correction. None where it would take more repeats to tell.
    p: float | None


class PairedTests:
    """Supplies what a ranking needs the rows for: p-values, and runs' scores on a view.

    A value is read from a results folder or from the home if it is there, and otherwise computed.
    With `recompute`, it is computed wherever the rows are at hand, and only `results` is read.
    With `only_stored` too, nothing new is computed, so a check repeats just what the writer could.
    """

    def __init__(
        self, results: Path | None = None, *, recompute: bool = False, only_stored: bool = False
    ) -> None:
        self._recompute, self._only_stored = recompute, only_stored
        self.stored: dict[str, JsonValue] = {}
        # Every value that was asked for, which is what a results folder must store.
        self.used: dict[str, JsonValue] = {}
        # Why a folder's file could not be read.
        self.problems: list[str] = []
        for folder in [results or DEFAULT_RESULTS] if recompute else results_folders(results):
            try:
                if (folder / TESTS_FILE).exists():
                    self.stored |= read_sealed(folder / TESTS_FILE, StoredValues).values
            except CrisisbenchError:
                self.problems.append(
                    f"{folder / TESTS_FILE} is damaged or was edited. Run "
                    f"`{command_on(folder, 'tables')}`."
                )

    def p(self, first: ModelResult, second: ModelResult, metric: str, family: int) -> PValue:
        """Return the uncorrected p-value. Raises if it is not stored and the rows are missing."""
        found = self._tested(first, second, metric, family, "p", lambda one: [one.p, one.lowest_p])
        return PValue(*found)

    def gaps(
        self, pairs: Sequence[tuple[ModelResult, ModelResult]], metric: str
    ) -> list[Gap | None]:
        """Test the pairs as one family. A pair that cannot be tested gives None."""

        def kept(found: Difference) -> list[float | None]:
            # The last digits can differ between machines.
            figures = (round(each, 12) for each in (found.delta, *(found.interval or ())))
            return [found.p, found.lowest_p, *figures]

        tested = {}
        for at, (first, second) in enumerate(() if metric in SPENDING_METRICS else pairs):
            if first.manifest.comparable_key == second.manifest.comparable_key:
                with suppress(CrisisbenchError):
                    tested[at] = self._tested(first, second, metric, len(pairs), "difference", kept)
        adjusted = holm_by_key({at: PValue(*found[:2]) for at, found in tested.items()})
        gaps = {
            at: Gap(delta, (ends[0], ends[1]) if ends else None, adjusted.get(at))
            for at, (_, _, delta, *ends) in tested.items()
        }
        return [gaps.get(at) for at in range(len(pairs))]

    def _tested(
        self,
        first: ModelResult,
        second: ModelResult,
        metric: str,
        family: int,
        what: str,
        keep: Callable[[Difference], list[float | None]],
    ) -> Any:
        sides = sides_to_test(first.runs, second.runs)
        bootstrap = enough_for(family, DEFAULT_BOOTSTRAP, by_bootstrap=metric in SCORE_METRICS)

        def test() -> list[float | None]:
            mine, theirs = ([run.run for run in runs] for runs in sides)
            task = scored_task(first.manifest)
            found = task.compare(mine, theirs, [metric], bootstrap).differences[metric]
            return keep(found)

        rows = [[run.manifest.predictions_digest for run in runs] for runs in sides]
        inputs: list[object] = [first.manifest.comparable_key, first.manifest.gold_digest, rows]
        if bootstrap != DEFAULT_BOOTSTRAP:
            inputs.append(bootstrap.resamples)
        if metric in REFERRAL_METRICS:
            # Referrals are in no digest of rows.
            inputs.append(
                [
                    [run.scores.count(metric), run_key(run.manifest.id)]
                    for runs in sides
                    for run in runs
                ]
            )
        return self.value(f"{metric} {what}", inputs, test)

    def value(self, name: str, inputs: object, compute: Callable[[], Any]) -> Any:
        """Return the JSON value that `compute` gives for these inputs."""
        key = f"{name} {digest(inputs)[:20]}"
        if key not in self.used:
            self.used[key] = self._find(key, compute)
        return self.used[key]

    def _find(self, key: str, compute: Callable[[], Any]) -> Any:
        if not self._recompute:
            return self.stored[key] if key in self.stored else remembered(key, compute)
        if self._only_stored and key not in self.stored:
            raise CrisisbenchError(f"{TESTS_FILE} does not hold it")
        try:
            return compute()
        except CrisisbenchError:
            if key not in self.stored:
                raise
            return self.stored[key]


def remembered(inputs: object, compute: Callable[[], Any]) -> Any:
    """Return a JSON value from the home's cache, or compute it and keep it there."""
    key = digest([inputs, INTERVAL_METHOD, __version__])[:32]
    path = home() / "rankings" / f"{key}.json"
    with suppress(CrisisbenchError, KeyError):
        return read_sealed(path, StoredValues).values[key]
    value = compute()
    write_cached(path, sealed(StoredValues(values={key: value})))
    return value
