"""The outcome of `rerun`, as text and JSON."""

from dataclasses import dataclass
from typing import NamedTuple

from crisisbench.core.records import ROUNDING
from crisisbench.core.results import AnyResult
from crisisbench.core.tables import Block, Table


class SetupChange(NamedTuple):
    what: str
    before: str
    after: str


@dataclass(frozen=True)
class Rerun:
    result: AnyResult
    # The id of the run that was repeated.
    of: str
    # In how the two runs were made.
    differences: list[SetupChange]
    # Before and after.
    metrics: dict[str, tuple[float, float]]
    # None where the rows cannot be compared.
    changed_rows: list[str] | None
    sent: int = 0
    cached: int = 0

    @property
    def same_scores(self) -> bool:
        return all(abs(after - before) < ROUNDING for before, after in self.metrics.values())


def rerun_fields(rerun: Rerun) -> dict[str, object]:
    """What `rerun` adds to the run object."""
    metrics = {
        name: {"before": before, "after": after, "delta": after - before}
        for name, (before, after) in rerun.metrics.items()
    }
    return {
        "requests": {"sent": rerun.sent, "cached": rerun.cached},
        "rerun": {
            "of": rerun.of,
            "same_scores": rerun.same_scores,
            "changed_rows": rerun.changed_rows,
            "metrics": metrics,
            "differences": [difference._asdict() for difference in rerun.differences],
        },
    }


def rerun_blocks(rerun: Rerun) -> list[Block]:
    blocks: list[Block] = [f"Rerun of {rerun.of}: {_verdict(rerun)}"]
    if not rerun.same_scores:
        rows = [
            [name, f"{before:.3f}", f"{after:.3f}", f"{after - before:+.3f}"]
            for name, (before, after) in rerun.metrics.items()
        ]
        blocks.append(Table("Scores", ["Metric", "Before", "Now", "Change"], rows))
    if rerun.differences:
        blocks.append(Table("Made differently", ["What", "Before", "Now"], rerun.differences))
    elif rerun.changed_rows or not rerun.same_scores:
        blocks.append("The data, prompt, settings and versions are the same: the answers vary.")
    if rerun.cached:
        blocks.append(
            f"{rerun.cached:,} of {rerun.cached + rerun.sent:,} replies came from this machine's "
            "cache. --no-cache asks for them again."
        )
    return blocks


def _verdict(rerun: Rerun) -> str:
    total, changed = len(rerun.result.run.rows), rerun.changed_rows
    scores = f"the scores {'are the same' if rerun.same_scores else 'differ'}"
    if changed is None:
        return f"{scores}. Its rows are not published, or are of other data."
    rows = f"{len(changed):,} of {total:,} rows changed" if changed else "no row changed"
    return f"{rows}, and {scores}." if rerun.metrics else f"{rows}."
