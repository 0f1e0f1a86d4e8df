"""One ranking of models for each data set and gold, as plain records for every format to draw."""

from typing import Any, Literal

from pydantic import Field

from crisisbench.core.manifest import Manifest
from crisisbench.core.records import Record
from crisisbench.core.responses import Calibration
from crisisbench.core.scores import BaseScores, Interval, Metric, ModelScores
from crisisbench.reporting.boards import BoardData
from crisisbench.store.published import Reported
from crisisbench.tasks.grade.tracks import judge_of
from crisisbench.tasks.protocol import Reporter
from crisisbench.tasks.ranking import FragileLead
from crisisbench.tasks.registry import reporter_of, scorer_of
from crisisbench.tasks.words import against_best


class RankedModel(Record):
    """The runs that differ only in their repeat. Its figures are their means."""

    # Unique in its ranking.
    model: str
    # A key of TRACKS, and the prompt and shots or the judge.
    track: str
    method: str
    runs: tuple[str, ...]
    # Equal scores share a rank.
    rank: int
    # It is the best, or cannot be told apart from it.
    tied_with_best: bool
    # "overlap" is no test: it only compares the two 95% intervals. None for the best itself.
    tie_test: Literal["paired", "overlap"] | None
    # Holm-corrected, from a paired test.
    p: float | None
    metrics: dict[str, float]
    # Over repeats, so empty for a single run.
    sd: dict[str, float]
    intervals: dict[str, Interval]
    non_answers: float
    # US dollars for one run. None where it is unknown or no model was paid.
    cost: float | None
    departures: tuple[str, ...]
    warnings: tuple[str, ...]
    made_gold: bool
    # False if any of its runs is only in the user's home.
    published: bool
    calibration: Calibration | None
    provider: str | None = Field(exclude=True)
    repeats: tuple[BaseScores, ...] = Field(exclude=True, repr=False)

    @property
    def scores(self) -> BaseScores | ModelScores:
        """A single run's are whole, with their counts."""
        if len(self.repeats) == 1:
            return self.repeats[0]
        return ModelScores(
            repeats=len(self.repeats), metrics=self.metrics, sd=self.sd, intervals=self.intervals
        )

    @property
    def standing(self) -> str:
        return against_best(
            best=self.tie_test is None, tied=self.tied_with_best, tested=self.tie_test == "paired"
        )


class Ranking(Record):
    data: BoardData
    # What it is ranked by, and the figures to show, that one first.
    metric: str
    columns: tuple[str, ...]
    verdict: str = ""
    # Best first.
    models: tuple[RankedModel, ...]
    fragile_lead: FragileLead | None
    # Why some models were not tested against the best.
    untested_because: tuple[str, ...]
    # A paper's figures for this split, unranked and untested.
    reported: Reported | None
    # What a reader must know before trusting it, and background.
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    # That of one of its runs. It says which task and labels the ranking is of.
    manifest: Manifest = Field(exclude=True, repr=False)

    @property
    def reporter(self) -> Reporter[Any]:
        return reporter_of(self.manifest)

    @property
    def place(self) -> str:
        """Such as "bhh validation, experts gold"."""
        data = self.data
        judged = f", replies graded by {self.judge}" if self.judge else ""
        return f"{data.benchmark} {data.split}{data.whose}, {data.gold} gold{self.coarser}{judged}"

    @property
    def coarser(self) -> str:
        """Follows the data's name, where it is not scored whole and on the benchmark's labels."""
        origin, asked = self.manifest.data, self.reporter.TERMS.asked
        if origin.view:
            return f", view {origin.view.name}{asked}"
        return f", types only{asked}" if origin.taxonomy.types_only else asked

    @property
    def judge(self) -> str | None:
        return judge_of(self.manifest) if self.manifest.judges else None

    @property
    def scored_on(self) -> str:
        return self.reporter.board_caption(self.models[0].repeats[0], self.data.gold_by)

    def metric_named(self, name: str) -> Metric:
        return scorer_of(self.manifest).metric(name)

    def heading(self, name: str) -> str:
        return self.reporter.ranking.heading(self.manifest.data.taxonomy, self.metric_named(name))
