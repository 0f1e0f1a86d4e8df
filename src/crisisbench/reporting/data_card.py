"""The data card of a labelled corpus, for a terminal and as Markdown. It holds no post."""

from operator import not_
from typing import Literal

from pydantic import Field, JsonValue

from crisisbench.core.records import Record
from crisisbench.core.tables import Block, Cell, Line, Number, Table, optional_figure
from crisisbench.reporting.formats import as_markdown
from crisisbench.tasks.notices import cut_prompts_warning
from crisisbench.tasks.words import counted

_ORIGIN = (
    "These posts are model-labelled: no person has checked a label. Models can agree and be wrong, "
    "so a score against these labels measures agreement with the models."
)
_LABEL_AGAIN = "label into a new folder"


class VoterCard(Record):
    name: str
    # Provider, model, weights, adapter, the settings sent, and the prompt's signature.
    identity: dict[str, JsonValue]
    outcomes: dict[str, int]
    shortened: int
    # Other models that answered in its place, and how often.
    stand_ins: dict[str, int]
    # Replies by the provider to which a gateway passed them.
    upstreams: dict[str, int] = Field({}, exclude_if=not_)
    departures: tuple[str, ...]
    cut_prompts: int = Field(0, exclude_if=not_)


class LabelCount(Record):
    consensus: int
    unanimous: int | None
    # The share of the label's consensus rows that the unanimous subset keeps.
    kept: float | None


class Calls(Record):
    """A call is one model's answer for one post."""

    made: int
    every_model: int
    consensus_only: int


class DataCard(Record):
    """Counts that need every vote are None when only the consensus was wanted."""

    format: Literal[1] = 1
    origin: Literal["model-labelled"] = "model-labelled"
    crisisbench: str
    benchmark: str
    corpus: str
    corpus_sha256: str
    complete: bool
    # Posts with a text. Each is in the consensus, is split, or is pending.
    rows: int
    empty: int
    pending: int
    consensus: int
    agreement: dict[str, int | None]
    labels: dict[str, LabelCount]
    voters: tuple[VoterCard, ...]
    calls: Calls
    remarks: dict[str, int]
    # Rows in each file that was written.
    files: dict[str, int]


def card_blocks(card: DataCard) -> list[Block]:
    blocks: list[Block] = [Line(_title(card), "bold"), *_opening(card)]
    for table in _tables(card):
        blocks += ["", table]
    return blocks


def card_markdown(card: DataCard) -> str:
    about: list[list[Cell]] = [
        ["Corpus", card.corpus],
        ["SHA-256", card.corpus_sha256],
        ["Labels and prompt", card.benchmark],
        ["crisisbench", card.crisisbench],
    ]
    about += [
        [f"{voter.name}: {key}", str(value)]
        for voter in card.voters
        for key, value in voter.identity.items()
    ]
    parts = ["# Data card", *_opening(card)]
    for table in (*_tables(card), Table("Provenance", ["What", "Value"], about)):
        parts.append(as_markdown(table, heading="##").strip())
    return "\n\n".join(parts) + "\n"


def _title(card: DataCard) -> str:
    return f"{card.corpus}: {counted(card.rows, 'post')}, in the labels of {card.benchmark}"


def _opening(card: DataCard) -> list[str]:
    unfinished = f"INCOMPLETE: {counted(card.pending, 'post')} pending, and in no subset."
    return [_ORIGIN] if card.complete else [_ORIGIN, unfinished]


def _tables(card: DataCard) -> list[Table]:
    files: list[list[Cell]] = [[name, rows] for name, rows in card.files.items()]
    return [_agreement(card), _labels(card), _voters(card), Table("Files", ["File", "Rows"], files)]


def _agreement(card: DataCard) -> Table:
    counts = {
        "Consensus: more than half agree": card.consensus,
        "Of those, unanimous": card.agreement["unanimous"],
        "Of those, partial": card.agreement["partial"],
        "Split: no majority": card.agreement["split"],
        "Pending": card.pending or None,
    }
    rows: list[list[Cell]] = [
        [name, count, Number(count / card.rows)]
        for name, count in counts.items()
        if count is not None
    ]
    notes = [f"{what}: {count:,}." for what, count in card.remarks.items()]
    if card.empty:
        notes.append(f"Rows with an empty text, which are not labelled: {card.empty:,}.")
    if len(card.voters) == 1:
        notes.append("There is one model, so each of its answers counts as unanimous.")
    return Table("Agreement", ["Vote", "Posts", "Share"], rows, notes)


def _labels(card: DataCard) -> Table:
    columns = ["Label", "Consensus", "Unanimous", "Share kept"]
    if card.agreement["unanimous"] is None:
        note = "Not every model was asked about every post, so there is no unanimous subset."
        counts: list[list[Cell]] = [[name, count.consensus] for name, count in card.labels.items()]
        return Table("Labels", columns[:2], counts, [note])
    rows: list[list[Cell]] = [
        [name, count.consensus, count.unanimous, optional_figure(count.kept)]
        for name, count in card.labels.items()
    ]
    return Table("Labels", columns, rows)


def _voters(card: DataCard) -> Table:
    rows: list[list[Cell]] = []
    notes = ["A non-answer casts no vote."]
    for voter in card.voters:
        kinds = [
            f"{count:,} {kind}" for kind, count in voter.outcomes.items() if count and kind != "ok"
        ]
        asked = sum(voter.outcomes.values())
        failed = asked - voter.outcomes["ok"]
        rows.append([voter.name, asked, voter.shortened, failed, ", ".join(kinds)])
        notes += [f"{voter.name}: {departure}" for departure in voter.departures]
        notes += [
            f"Model mismatch: {model} gave {count:,} of the replies of {voter.name}."
            for model, count in voter.stand_ins.items()
        ]
        if voter.cut_prompts:
            notes.append(cut_prompts_warning(voter.name, voter.cut_prompts, _LABEL_AGAIN).text)
    if len(card.voters) > 2 and card.complete:
        notes.append(
            f"Calls made: {card.calls.made:,}. Every model on every post takes "
            f"{card.calls.every_model:,}, and --consensus-only takes {card.calls.consensus_only:,} "
            "for the same consensus."
        )
    return Table("Models", ["Model", "Asked", "Shortened", "Non-answers", "Of which"], rows, notes)
