"""Reports on runs of labels. `tasks.protocol.Reporter` describes each function."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.errors import name_some
from crisisbench.core.manifest import Manifest
from crisisbench.core.runs import Outcome, Prediction, Run, fully_scored
from crisisbench.core.scores import NO_INTERVALS, Scores
from crisisbench.core.views import crisis_score
from crisisbench.scoring.comparison import Comparison
from crisisbench.scoring.intervals import clusters_of
from crisisbench.tasks.classify import paper_tables, tracks
from crisisbench.tasks.classify import ranking as _ranking
from crisisbench.tasks.classify.scorer import score
from crisisbench.tasks.classify.views import on_the_view
from crisisbench.tasks.protocol import PageRun, Terms
from crisisbench.tasks.ranking import RankingReporter
from crisisbench.tasks.words import counted

if TYPE_CHECKING:
    from crisisbench.reporting.html.page import Page

TABLE_KINDS = paper_tables.TABLE_KINDS
paper_table = paper_tables.paper_table
caveats = paper_tables.caveats
ranking: RankingReporter = _ranking
track = tracks.track
TERMS = Terms("Gold labels", "Non-answers", "Non-answers, which count as wrong", "labels")
_MAX_IDS = 12
# Labels that match the gold more often than this amount to a copy of it.
_COPY_OF_THE_GOLD = 0.98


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


def board_caption(scores: Scores, gold_by: str) -> str:
    caption = f"Gold labels: {gold_by}. Scored examples: {scores.n:,}."
    if left_out := scores.out_of_scope.get("gold"):
        caption += f" Out of scope in this view, and not scored: {left_out:,}."
    return caption


def board_notes(manifests: Sequence[Manifest]) -> list[str]:
    if len({manifest.method.parser for manifest in manifests} - {None}) < 2:
        return []
    return [
        "Several parser versions read these replies. Run `crisisbench reparse` to read them all "
        "with the current one."
    ]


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


def public_row(row: Prediction) -> Prediction:
    return Prediction(
        id=row.id,
        outcome=row.outcome,
        labels=row.labels,
        shortened=row.shortened,
        confidence=row.confidence,
        out_of_scope=row.out_of_scope,
    )


def why_withheld(run: Run, spec: BenchmarkSpec) -> str | None:
    golds = (gold for split in spec.splits.values() for gold in split.golds.values())
    has_label_files = run.manifest.recorded or any(gold.files for gold in golds)
    if run.manifest.method.kind == "imported" and has_label_files:
        return "Imported labels could be a copy of label files that come with this benchmark."
    # A diagnostic's gold is bundled, but an altered copy has the gold of the data behind it.
    split = spec.splits[run.manifest.data.split]
    exact_match = score(run, NO_INTERVALS).metrics["exact_match"]
    if exact_match > _COPY_OF_THE_GOLD and not (spec.diagnostic or split.diagnostic):
        return "The labels are all but a copy of the gold."
    return None


def page(groups: Sequence[Sequence[PageRun]], prevalence: float | None) -> "Page":
    from crisisbench.tasks.classify.page import runs_page

    return runs_page(groups, prevalence)
