"""The outcome of `label`, as text and JSON."""

from dataclasses import dataclass
from pathlib import Path

from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.tables import Block
from crisisbench.reporting.data_card import DataCard, card_blocks
from crisisbench.tasks.words import counted, dollars


@dataclass(frozen=True)
class Labelled:
    # None if no model has answered at all.
    card: DataCard | None
    # Totals of this call. The cost is in US dollars, and None where a price is unknown.
    sent: int
    cached: int
    spent: float | None
    # Why posts are still pending.
    error: CrisisbenchError | None


def labelled_object(labelled: Labelled, card: DataCard, out: Path) -> dict[str, object]:
    requests = {"sent": labelled.sent, "cached": labelled.cached}
    return {
        "out": str(out),
        **card.model_dump(mode="json"),
        "requests": requests,
        "spent": labelled.spent,
    }


def labelled_blocks(labelled: Labelled, card: DataCard, out: Path) -> list[Block]:
    blocks: list[Block] = [*card_blocks(card), ""]
    if labelled.sent or labelled.cached:
        blocks.append(
            f"Sent {counted(labelled.sent, 'request')}, {labelled.cached:,} more cached. "
            f"Cost: {dollars(labelled.spent)}."
        )
    return [*blocks, f"In {out}"]
