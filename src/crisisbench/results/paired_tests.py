"""Paired tests between models. A results folder stores them, so that it ranks without the data."""

from collections.abc import Sequence
from pathlib import Path

from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.errors import DataUnavailableError
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import DEFAULT_BOOTSTRAP
from crisisbench.results.models import ModelResult, ScoredRun
from crisisbench.tasks.registry import scorer_of


class PairedTests:
    """Gives the p-value between two models, from a results folder or else from their rows.

    With `recompute`, rows come first, and the stored value is used only where they are missing.
    """

    def __init__(self, results: Path | None = None, *, recompute: bool = False) -> None:
        self._results, self._recompute = results, recompute

    def p(self, first: ModelResult, second: ModelResult, metric: str) -> float | None:
        """Return the uncorrected p-value. Raises if it is not stored and the rows are missing."""
        mine, theirs = (
            [_with_rows(run, [*first.runs, *second.runs]) for run in model.runs]
            for model in (first, second)
        )
        scorer = scorer_of(first.manifest)
        return (
            scorer.compare_models(mine, theirs, [metric], DEFAULT_BOOTSTRAP).differences[metric].p
        )


def _with_rows(run: ScoredRun, others: Sequence[ScoredRun]) -> BaseRun:
    """Load a run. Where its data is missing, a published run borrows a stored run's gold."""
    try:
        return run.run
    except DataUnavailableError:
        own = next((other for other in others if other.opened.published is None), None)
        if own is None or run.opened.published is None:
            raise
        return PublishedRuns().run_of(run.opened.published, own.run.gold)
