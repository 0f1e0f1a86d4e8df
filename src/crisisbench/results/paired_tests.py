"""Paired tests between models, stored so that a results folder can be ranked without its data."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from crisisbench import __version__
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.records import Record, digest
from crisisbench.core.scores import DEFAULT_BOOTSTRAP
from crisisbench.files.disk import home
from crisisbench.results.models import ModelResult
from crisisbench.store.published import DEFAULT_RESULTS, read_sealed, results_folders, write_sealed
from crisisbench.tasks.registry import scored_task

TESTS_FILE = "tests.json"


class StoredValues(Record):
    # Each key names a metric or a view, and ends in a digest of the runs that the value is from.
    values: dict[str, JsonValue]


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
                    f"{folder / TESTS_FILE} is damaged or was edited. Run `crisisbench tables`."
                )

    def p(self, first: ModelResult, second: ModelResult, metric: str) -> float | None:
        """Return the uncorrected p-value. Raises if it is not stored and the rows are missing."""

        def test() -> float | None:
            mine, theirs = ([run.run for run in model.runs] for model in (first, second))
            task = scored_task(first.manifest)
            compared = task.compare(mine, theirs, [metric], DEFAULT_BOOTSTRAP)
            return compared.differences[metric].p

        rows = [[run.manifest.predictions_digest for run in one.runs] for one in (first, second)]
        inputs = [first.manifest.comparable_key, first.manifest.gold_digest, rows]
        p: float | None = self.value(metric, inputs, test)
        return p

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
    key = digest([inputs, __version__])[:32]
    path = home() / "rankings" / f"{key}.json"
    with suppress(CrisisbenchError, KeyError):
        return read_sealed(path, StoredValues).values[key]
    value = compute()
    # Looking at a ranking creates no home. A read-only home only makes the next look slower.
    if home().is_dir():
        with suppress(CrisisbenchError):
            write_sealed(path, StoredValues(values={key: value}))
    return value
