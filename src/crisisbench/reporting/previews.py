"""What a dry run would send, as text and JSON."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from crisisbench.core.chat import Decoding, Deployment, Message
from crisisbench.core.tables import Block, Cell, Line, Output, Table
from crisisbench.runner.runner import CostEstimate
from crisisbench.tasks.words import cost_on, counted, dollars


class Subject(NamedTuple):
    """Who is run on what, as it may be shown."""

    model: str
    benchmark: str
    split: str


@dataclass(frozen=True)
class Preview:
    """What one model would be sent. A detector takes no prompt, and has no decoding or messages."""

    subject: Subject
    deployment: Deployment
    examples: int
    requested: Decoding | None = None
    messages: tuple[Message, ...] = ()
    shortened: int = 0
    estimate: CostEstimate | None = None
    # With --by-turn, how many user turns it is asked after.
    turns: int | None = None
    # The estimate is of the longest chats, with filler for what has not been said yet.
    at_most: bool = False


@dataclass
class VoterPreview:
    name: str
    # Whether it will be asked about only some posts, so that `estimate` is an upper bound.
    only_where_needed: bool
    provider: str
    # A detector has neither.
    messages: tuple[Message, ...] = ()
    estimate: CostEstimate | None = None


@dataclass
class LabellingPreview:
    voters: list[VoterPreview]
    rows: int = 0
    empty: int = 0
    remarks: Counter[str] = field(default_factory=Counter)


def preview_object(preview: Preview) -> dict[str, object]:
    deployment = preview.deployment
    return {
        "dry_run": True,
        "benchmark": preview.subject.benchmark,
        "split": preview.subject.split,
        "provider": deployment.provider,
        "model": deployment.model,
        "examples": preview.examples,
        "turns": preview.turns,
        "messages": [message.model_dump() for message in preview.messages],
        "requested": preview.requested and preview.requested.model_dump(),
        "sent": deployment.sent,
        "departures": deployment.departures,
        "shortened": preview.shortened,
        "estimate": preview.estimate and asdict(preview.estimate),
    }


def preview_blocks(previews: Sequence[Preview]) -> list[Block]:
    blocks = _prompts(preview.messages for preview in previews)
    for preview in previews:
        blocks += [*_plan(preview), ""]
    return [*blocks, "Nothing was sent."]


def _plan(preview: Preview) -> list[Block]:
    data, deployment, estimate = preview.subject, preview.deployment, preview.estimate
    subject = f"{data.model} on {data.benchmark}, {data.split}"
    turns = f", asked after each of {counted(preview.turns, 'user turn')}" if preview.turns else ""
    title = Line(f"{subject}: {counted(preview.examples, 'example')}{turns}", "bold")
    if estimate is None:
        chatbot = "The chatbot gets each whole chat. Its cost is unknown."
        return [title, chatbot if preview.messages else "A detector takes no prompt."]
    cost = cost_on(deployment.provider, estimate.likely_cost)
    if preview.requested is None:
        calls = f"Calls:     {estimate.requests:,} to make, {estimate.cached:,} cached"
        return [title, calls, f"Cost:      {cost}"]
    if estimate.likely_cost is not None:
        cost = f"about {cost}, and at most {dollars(estimate.most_cost)}"
    return [
        title,
        f"To:        {deployment.provider}:{deployment.model}"
        + (f" at {deployment.endpoint}" if deployment.endpoint else ""),
        f"Settings:  {json.dumps(deployment.sent)}",
        *(f"Departure: {departure}" for departure in deployment.departures),
        f"Requests:  {estimate.requests:,} to send, {estimate.cached:,} cached; "
        f"{counted(preview.shortened, 'post')} shortened",
        *(
            ["           This is an upper bound, estimated with filler text for the chats."]
            if preview.at_most
            else []
        ),
        f"Tokens:    about {estimate.input_tokens:,} in, and at most {deployment.output_cap:,} "
        "out for each request",
        f"Cost:      {cost}",
    ]


def _prompts(prompts: Iterable[tuple[Message, ...]]) -> list[Block]:
    blocks: list[Block] = []
    for messages in dict.fromkeys(prompts):
        for message in messages:
            blocks += [
                Line(f"--- {message.role} ---", "bold"),
                Line(message.content, verbatim=True),
                "",
            ]
    return blocks


def labelling_output(preview: LabellingPreview) -> Output:
    rows: list[list[Cell]] = []
    notes = [f"{what}: {count:,}." for what, count in preview.remarks.items()]
    for voter in preview.voters:
        cells: list[Cell] = [None] * 5
        if estimate := voter.estimate:
            costs = (
                cost_on(voter.provider, cost) for cost in (estimate.likely_cost, estimate.most_cost)
            )
            cells = [estimate.requests, estimate.cached, estimate.input_tokens, *costs]
        rows.append([voter.name, *cells])
        if voter.only_where_needed:
            notes.append(
                f"{voter.name} is asked only where the others differ, so it should cost less."
            )
    title = f"{counted(preview.rows, 'post')} to label, and {preview.empty:,} with an empty text"
    columns = ["Model", "To send", "Cached", "Tokens in", "Likely cost", "At most"]
    prompts = _prompts(voter.messages for voter in preview.voters)
    voters = [
        asdict(voter) | {"messages": [message.model_dump() for message in voter.messages]}
        for voter in preview.voters
    ]
    return Output(
        {"dry_run": True, **vars(preview), "voters": voters},
        [*prompts, Table(title, columns, rows, notes), "", "Nothing was sent or written."],
    )
