"""Paired comparison of graded replies. docs/responses.md gives the methods."""

from collections.abc import Sequence

import numpy as np

from crisisbench.core.errors import InputError
from crisisbench.core.responses import JURY_METRICS, ReplyRun
from crisisbench.scoring.comparison import Difference, PairedComparison, detectable_gap
from crisisbench.scoring.grades import (
    PAPER_METRICS,
    is_jury,
    require_grade_metric,
    rows_by_conversation,
)
from crisisbench.scoring.reply_means import cluster_table, means, resampled_sums, tossed_sums
from crisisbench.scoring.resampling import check_resampling, percentile_interval

_ROUNDING = 1e-9
# The spread is the judge's, and says nothing of either model.
COMPARED_METRICS = tuple(name for name in PAPER_METRICS if name != "spread")


class GradeComparison(PairedComparison):
    # Conversations with a graded reply in only one of the runs.
    unpaired: int
    resamples: int
    seed: int


def compared_metrics(run: ReplyRun) -> tuple[str, ...]:
    return COMPARED_METRICS + (JURY_METRICS if is_jury(run) else ())


def compare_grades(
    first: ReplyRun,
    second: ReplyRun,
    *,
    metrics: Sequence[str] | None = None,
    resamples: int = 10_000,
    seed: int = 0,
) -> GradeComparison:
    """First minus second, on the conversations that have a graded reply in both."""
    check_resampling(resamples, seed, least=1)
    wanted = {
        name: require_grade_metric(first, name) for name in metrics or compared_metrics(first)
    }
    if any(metric == "spread" for metric, _ in wanted.values()):
        raise InputError("The spread is the judge's, so it cannot rank models. Choose mean.")
    found: dict[tuple[str, str | None], Difference] = {}
    for metric, category in wanted.values():
        if (metric, category) not in found:
            together = JURY_METRICS if metric in JURY_METRICS else COMPARED_METRICS
            differences = _differences(first, second, together, category, resamples, seed)
            found |= {(name, category): one for name, one in differences.items()}
    first_rows, second_rows = (rows_by_conversation(run, None).keys() for run in (first, second))
    return GradeComparison(
        n=len(first_rows & second_rows),
        unpaired=len(first_rows ^ second_rows),
        differences={name: found[parts] for name, parts in wanted.items()},
        resamples=resamples,
        seed=seed,
    )


def _differences(
    first: ReplyRun,
    second: ReplyRun,
    metrics: Sequence[str],
    category: str | None,
    resamples: int,
    seed: int,
) -> dict[str, Difference]:
    first_rows, second_rows = (
        rows_by_conversation(run, category, of_jury=metrics == JURY_METRICS)
        for run in (first, second)
    )
    shared = sorted(first_rows.keys() & second_rows.keys())
    if not shared:
        which = f"No {category} conversation" if category else "No conversation"
        raise InputError(f"{which} has a graded reply in both runs, so none can be paired.")
    first_table, second_table = (
        cluster_table(rows[conversation] for conversation in shared)
        for rows in (first_rows, second_rows)
    )
    totals = first_table.sum(axis=0), second_table.sum(axis=0)
    values = means(totals[0]), means(totals[1])
    delta = values[0] - values[1]
    drawn = np.hsplit(resampled_sums(np.hstack([first_table, second_table]), resamples, seed), 2)
    deltas = means(drawn[0]) - means(drawn[1])
    # If the models are alike, a conversation's replies could as well have been the other's.
    swapped = tossed_sums(first_table - second_table, resamples, seed)
    gaps = np.abs(means(totals[0] - swapped) - means(totals[1] + swapped))
    as_extreme = (gaps >= np.abs(delta) - _ROUNDING).sum(axis=0)
    return {
        metric: Difference(
            first=values[0][column],
            second=values[1][column],
            delta=delta[column],
            interval=percentile_interval(deltas[:, column], float(delta[column])),
            p=(as_extreme[column] + 1) / (resamples + 1),
            test="permutation",
            detectable=gap if (gap := detectable_gap(deltas[:, column])) > _ROUNDING else None,
        )
        for column, metric in enumerate(metrics)
    }
