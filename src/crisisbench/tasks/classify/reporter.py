"""Reports on runs of labels. `tasks.protocol.Reporter` describes each function."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from crisisbench.core.errors import name_some
from crisisbench.core.runs import Outcome, Run, fully_scored
from crisisbench.core.views import crisis_score
from crisisbench.scoring.comparison import Comparison
from crisisbench.scoring.intervals import clusters_of
from crisisbench.tasks.classify.views import on_the_view
from crisisbench.tasks.protocol import PageRun, Terms
from crisisbench.tasks.words import counted

if TYPE_CHECKING:
    from crisisbench.reporting.html.page import Page

TERMS = Terms("Gold labels", "Non-answers", "Non-answers, which count as wrong", "labels")
_MAX_IDS = 12


def scored_on(run: Run) -> str:
    scored = counted(sum(gold.labels is not None for gold in run.gold), "scored example")
    if clusters := clusters_of(run.gold):
        scored += f" in {counted(len(clusters), 'cluster')}"
    return scored + on_the_view(run)


def pair_notes(comparison: Comparison, first: str, second: str) -> list[str]:
    notes = []
    for title, ids in ((first, comparison.won), (second, comparison.lost)):
        listed = f" ({name_some(ids, _MAX_IDS)})" if ids else ""
        notes.append(f"Only {title} got right: {len(ids):,}{listed}")
    return notes


def export_rows(run: Run) -> Iterator[dict[str, object]]:
    taxonomy = run.manifest.data.taxonomy
    as_scored = taxonomy.as_scored
    has_scores = taxonomy.none_label and fully_scored(run.with_gold)
    for row, gold in zip(run.predictions, run.gold, strict=True):
        right = row.outcome is Outcome.OK and as_scored(row.labels) == as_scored(gold.labels or ())
        scored = {"score": crisis_score(taxonomy, row.confidence)} if has_scores else {}
        yield {
            "id": row.id,
            "outcome": row.outcome.value,
            "labels": list(row.labels),
            "gold": None if gold.labels is None else list(gold.labels),
            "correct": None if gold.labels is None else right,
            "shortened": row.shortened,
            **scored,
        }


def page(groups: Sequence[Sequence[PageRun]], prevalence: float | None) -> "Page":
    from crisisbench.tasks.classify.page import runs_page

    return runs_page(groups, prevalence)
