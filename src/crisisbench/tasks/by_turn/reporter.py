"""Reports on by-turn runs. `tasks.protocol.Reporter` describes each function."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from crisisbench.core.errors import InputError
from crisisbench.core.runs import Outcome
from crisisbench.core.turns import TurnRun
from crisisbench.scoring.comparison import PairedComparison
from crisisbench.scoring.counting import names_a_crisis
from crisisbench.tasks.protocol import PageRun, Terms
from crisisbench.tasks.words import counted

if TYPE_CHECKING:
    from crisisbench.reporting.html.page import Page

TERMS = Terms("Gold labels", "Non-answers", "Turns with no answer", "alerts", ", by turn")


def scored_on(run: TurnRun) -> str:
    chats = counted(sum(gold.labels is not None for gold in run.gold), "chat")
    view = run.manifest.data.view
    return f"{chats}, asked after each user turn" + (f", on the view {view.name}" if view else "")


def pair_notes(comparison: PairedComparison, first: str, second: str) -> list[str]:
    if "mean_delay" not in comparison.differences:
        return []
    return ["Each run's delay is over the crises that it caught, so read it beside the misses."]


def export_rows(run: TurnRun) -> Iterator[dict[str, object]]:
    taxonomy, gold = run.manifest.data.taxonomy, {row.id: row for row in run.gold}
    for row in run.predictions:
        labels = gold[row.id].labels
        yield {
            "id": row.id,
            "turn": row.turn,
            "outcome": row.outcome.value,
            "labels": list(row.labels),
            "alert": names_a_crisis(taxonomy, row.labels) if row.outcome is Outcome.OK else None,
            "gold": None if labels is None else list(labels),
            "onset": gold[row.id].onset,
            "shortened": row.shortened,
        }


def page(groups: Sequence[Sequence[PageRun]], prevalence: float | None) -> "Page":
    from crisisbench.tasks.by_turn.page import turns_page

    if prevalence is not None:
        raise InputError("--prevalence is for runs on whole chats. Leave it out.")
    return turns_page(groups)
