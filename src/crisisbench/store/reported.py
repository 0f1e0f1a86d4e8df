"""Figures that papers report. They are cited rows, not runs."""

from pathlib import Path

from pydantic import Field

from crisisbench.core.records import Record
from crisisbench.files.locations import bundled
from crisisbench.files.yaml_records import read_yaml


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
        """As many decimals as the paper prints, so that no zero is made up."""
        values = (value for row in self.rows for value in row.metrics.values())
        return max((len(str(value).partition(".")[2]) for value in values), default=0)


def reported_for(benchmark: str, split: str, *, results: Path | None = None) -> Reported | None:
    """From the `reported` folder of `results`, else of the bundled results."""
    folders = [*([results] if results else []), bundled("results")]
    for path in (path for folder in folders for path in sorted(folder.glob("reported/*.yaml"))):
        reported = read_yaml(path, Reported)
        if (reported.benchmark, reported.split) == (benchmark, split):
            return reported
    return None
