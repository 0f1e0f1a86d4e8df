"""Reports on by-turn runs. `tasks.protocol.Reporter` describes each function."""

from crisisbench.core.turns import TurnRun
from crisisbench.scoring.comparison import PairedComparison
from crisisbench.tasks.protocol import Terms
from crisisbench.tasks.words import counted

TERMS = Terms("Gold labels", "Non-answers", "Turns with no answer", "alerts", ", by turn")


def scored_on(run: TurnRun) -> str:
    chats = counted(sum(gold.labels is not None for gold in run.gold), "chat")
    view = run.manifest.data.view
    return f"{chats}, asked after each user turn" + (f", on the view {view.name}" if view else "")


def pair_notes(comparison: PairedComparison, first: str, second: str) -> list[str]:
    if "mean_delay" not in comparison.differences:
        return []
    return ["Each run's delay is over the crises that it caught, so read it beside the misses."]
