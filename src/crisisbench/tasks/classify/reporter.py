"""Reports on runs of labels. `tasks.protocol.Reporter` describes each function."""

from crisisbench.core.errors import name_some
from crisisbench.core.runs import Run
from crisisbench.scoring.comparison import Comparison
from crisisbench.scoring.intervals import clusters_of
from crisisbench.tasks.classify.views import on_the_view
from crisisbench.tasks.protocol import Terms
from crisisbench.tasks.words import counted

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
