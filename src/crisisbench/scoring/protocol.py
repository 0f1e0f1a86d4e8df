"""How a task's runs are scored and tested. Comparing, gating and ranking need nothing more."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Manifest
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import BaseScores, Bootstrap, Estimate, Metric, Metrics
from crisisbench.scoring.comparison import PairedComparison, Standing
from crisisbench.scoring.regressions import Attempt

RunT = TypeVar("RunT", bound=BaseRun, contravariant=True)


class Scorer(Protocol[RunT]):
    """A task's `scorer` module. All of it is pure."""

    @property
    def SCORES_TYPE(self) -> type[BaseScores]: ...

    @property
    def BASELINE_METRICS(self) -> Sequence[str]:
        """What `gate --baseline` tests by default."""

    def metrics(self, manifest: Manifest) -> Metrics: ...

    def score(self, run: RunT, bootstrap: Bootstrap) -> BaseScores: ...

    def knows(self, name: str) -> bool:
        """Whether this is the name of one of the task's metrics."""

    def metric(self, name: str) -> Metric: ...

    def headline_metrics(self, manifest: Manifest) -> Sequence[str]:
        """A leaderboard's columns. It ranks by the first."""

    def leading_metrics(self, manifest: Manifest) -> Sequence[str]:
        """What is printed for a new run, where it has them. `show` gives the rest."""

    def estimates(
        self, run: RunT, metrics: Sequence[str] | None, resamples: int
    ) -> dict[str, Estimate]:
        """None stands for all that runs are compared on. Raises for one with nothing to count."""

    def compare_models(
        self,
        first: Sequence[RunT],
        second: Sequence[RunT],
        metrics: Sequence[str] | None,
        bootstrap: Bootstrap,
    ) -> PairedComparison:
        """A model is its repeats, or one run. The test covers examples and repeats alike."""

    def model_standings(self, models: Sequence[Sequence[RunT]], metric: str) -> Sequence[Standing]:
        """Each model tested against the best, as `compare_models` tests them."""

    def why_incomparable(self, first: RunT, second: RunT) -> tuple[list[str], str | None]:
        """How two runs differ in scoring, and what to do about it."""

    def why_unrankable(self, scores: Any, metric: str) -> InputError | None:
        """Why these scores cannot be ranked by the metric."""

    def non_answers(self, run: RunT) -> Mapping[str, int]:
        """By kind, leaving out zeros."""

    def uncounted(self, run: RunT, metrics: Sequence[str]) -> Sequence[str]:
        """Return the ids with a missing answer or grade that could flatter one of the metrics."""

    def attempts(self, run: RunT) -> Iterable[Attempt]:
        """Return what is wrong with each answer, for comparing runs example by example."""
