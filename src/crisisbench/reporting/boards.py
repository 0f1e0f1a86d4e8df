"""Boards: single runs, ranked within their track. Scripts read them; people see rankings."""

import shlex
from typing import Literal

from pydantic import Field, SerializeAsAny

from crisisbench.benchmarks.spec import bundled_names
from crisisbench.core.manifest import Manifest
from crisisbench.core.records import Record
from crisisbench.core.responses import Calibration
from crisisbench.core.scores import BaseScores, Metric
from crisisbench.store.published import Reported
from crisisbench.tasks.protocol import Terms
from crisisbench.tasks.registry import reporter_of, scorer_of
from crisisbench.tasks.tracks import GRADED, Track
from crisisbench.tasks.words import against_best


class BoardData(Record):
    """What every run on a board was scored on."""

    benchmark: str
    title: str
    split: str
    gold: str
    gold_by: str
    # Read from `--data`.
    custom: bool
    verified: bool | None = None
    signature: str
    scoring: str
    view: str | None = None

    @property
    def whose(self) -> str:
        """Follows the split's name, where the data is not the benchmark's own."""
        if self.custom:
            return ", from your own file"
        return ", from a copy that differs" if self.verified is False else ""

    @property
    def filters(self) -> str:
        """The flags that pick it on the leaderboard."""
        # A user's own benchmark is named by the path of its spec, which no run stores.
        flags = ["--benchmark", self.benchmark] if self.benchmark in bundled_names() else []
        view = ["--view", self.view] if self.view else []
        return shlex.join([*flags, "--split", self.split, "--gold", self.gold, *view])


class Entry(Record):
    run: str
    name: str
    # Equal scores share a rank.
    rank: int
    scores: SerializeAsAny[BaseScores]
    # It is the best, or cannot be told apart from it.
    tied_with_best: bool
    # "overlap" is no test: it only compares the two 95% intervals. None for the best itself.
    tie_test: Literal["paired", "overlap"] | None
    # Holm-corrected, from a paired test.
    p: float | None
    # Among grades, the replies that have no score.
    non_answers: int
    # US dollars. None where it is unknown or no model was paid.
    cost: float | None
    provider: str | None = Field(None, exclude=True)
    departures: tuple[str, ...]
    warnings: tuple[str, ...]
    made_gold: bool
    # False for a run that is only in the user's home.
    published: bool
    credit: str | None
    # Its judge's, among grades.
    calibration: Calibration | None = None

    @property
    def standing(self) -> str:
        return against_best(
            best=self.tie_test is None, tied=self.tied_with_best, tested=self.tie_test == "paired"
        )


class Board(Record):
    data: BoardData
    track: Track
    # What it is ranked by, and the figures to show, that one first. See `figure_of`.
    metric: str
    columns: tuple[str, ...]
    # Best first.
    entries: tuple[Entry, ...]
    # A paper's figures for this split, unranked and untested. Every track of a split has the same.
    reported: Reported | None
    notes: tuple[str, ...]
    # That of its first entry. It says which task the board is of.
    manifest: Manifest = Field(exclude=True, repr=False)

    @property
    def metrics(self) -> list[Metric]:
        """One for each column."""
        return list(map(scorer_of(self.manifest).metric, self.columns))

    @property
    def terms(self) -> Terms:
        return reporter_of(self.manifest).TERMS

    @property
    def graded(self) -> bool:
        return self.track.name == GRADED

    @property
    def scored_on(self) -> str:
        """What its runs were scored on, and against whose labels."""
        return reporter_of(self.manifest).board_caption(self.entries[0].scores, self.data.gold_by)


def board_data(manifest: Manifest) -> BoardData:
    data = manifest.data
    return BoardData(
        benchmark=data.benchmark,
        title=data.title,
        split=data.split,
        gold=data.gold,
        gold_by=data.gold_by,
        custom=data.custom,
        verified=data.verified,
        signature=manifest.data_signature,
        scoring=manifest.scoring_signature,
        view=data.view.name if data.view else None,
    )


def board_object(board: Board) -> dict[str, object]:
    """What `--json` prints. Keys may be added, but none renamed or removed."""
    entries = [
        entry.model_dump(mode="json", exclude={"scores"}) | entry.scores.model_dump(mode="json")
        for entry in board.entries
    ]
    return board.model_dump(mode="json", exclude={"entries"}) | {"entries": entries}
