"""What is said of a run's threshold, beside its scores."""

from collections.abc import Iterator

from crisisbench.core.notices import Notice, warning
from crisisbench.core.runs import BaseRun, Run, count_unscored
from crisisbench.tasks.words import counted


def threshold_lines(run: BaseRun) -> list[str]:
    method = run.manifest.method
    if method.threshold is None:
        return []
    line = f"Threshold: a score of {method.threshold} or more is an alert."
    if tuning := method.tuning:
        low, high = tuning.interval
        line += (
            f" It was chosen on {tuning.source} for a recall of {tuning.recall:g}, and caught "
            f"{tuning.caught:,} of {tuning.crises:,} crises there. On more data like that, expect "
            f"a recall of {low:.2f} to {high:.2f} (95% interval)."
        )
    return [line]


def score_warnings(run: Run) -> Iterator[Notice]:
    rows = run.with_gold
    failed = sum(not row.confidence for row in rows)
    if failed == len(rows):
        return
    if unscored := count_unscored(rows):
        yield warning(
            "missing_scores",
            f"No score from 0 to 1 came with {counted(unscored, 'answer')}, so this run is "
            "measured by its labels alone, and has no AUROC or curves.",
        )
    elif failed:
        yield warning(
            "missing_scores",
            f"No answer, and so no score, for {counted(failed, 'example')}. AUROC, average "
            "precision and false alarms at a recall take each at its worst: a crisis as never "
            "caught, and any other as always alerted.",
        )


def threshold_fields(run: BaseRun) -> dict[str, object]:
    method = run.manifest.method
    return {
        "threshold": method.threshold,
        "tuning": method.tuning and method.tuning.model_dump(mode="json"),
    }
