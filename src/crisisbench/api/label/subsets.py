"""Turns the stored votes into the subsets and their data card, a chunk at a time."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache, partial
from typing import NamedTuple

from crisisbench import __version__
from crisisbench.api.label.folder import Contents, LabelFolder, ModelVote, Post
from crisisbench.api.label.rounds import Voter, top_vote_count
from crisisbench.benchmarks.spec import Columns
from crisisbench.core.runs import Outcome, Prediction
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.files.disk import staged, write_text
from crisisbench.reporting.data_card import Calls, DataCard, LabelCount, VoterCard, card_markdown
from crisisbench.scoring.agreement import CONSENSUS
from crisisbench.scoring.agreement import vote as majority_vote

_Row = tuple[ModelVote | None, ...]
_FILES = ("consensus", "unanimous", "disagreements", "pending", "empty")
_encode = json.JSONEncoder(ensure_ascii=False).encode


class _Decision(NamedTuple):
    # "unanimous", "partial", "split" or "pending". With only the consensus wanted, "unanimous"
    # refers to the models that were asked.
    kind: str
    labels: tuple[str, ...] | None
    # The voters that it takes to settle the consensus.
    needed: int


class _Counts:
    def __init__(self, voters: int) -> None:
        self.kinds: Counter[str] = Counter()
        self.labels: Counter[tuple[str, str]] = Counter()
        self.votes: list[Counter[ModelVote]] = [Counter() for _ in range(voters)]
        self.needed = 0

    def add(self, row: _Row, decision: _Decision, times: int) -> None:
        self.kinds[decision.kind] += times
        self.needed += decision.needed * times
        for label in decision.labels or ():
            self.labels[label, decision.kind] += times
        for counts, vote in zip(self.votes, row, strict=True):
            if vote:
                counts[vote] += times


def write_subsets(
    folder: LabelFolder,
    contents: Contents,
    voters: Sequence[Voter],
    *,
    consensus_only: bool,
    corpus: str,
    corpus_sha256: str,
) -> DataCard | None:
    """Write the subsets and return their card. If no model has answered, write nothing."""
    spec = voters[0].config.spec
    decide = lru_cache(maxsize=1 << 16)(partial(_decide, spec.taxonomy, consensus_only))
    counts = _Counts(len(voters))
    for rows in _vote_rows(folder, contents, len(voters)):
        for row, times in Counter(rows).items():
            counts.add(row, decide(row), times)
    if not any(counts.votes):
        return None
    kinds = counts.kinds
    consensus = kinds["unanimous"] + kinds["partial"]
    sizes = {"consensus": consensus, "unanimous": kinds["unanimous"]}
    sizes["disagreements"] = kinds["partial"] + kinds["split"]
    if consensus_only:
        del sizes["unanimous"]
    sizes |= {
        name: n for name, n in (("pending", kinds["pending"]), ("empty", contents.empty)) if n
    }
    # Under its final name, a subset is whole.
    ending = ".incomplete.jsonl" if kinds["pending"] else ".jsonl"
    files = {name: name + (ending if name in _FILES[:3] else ".jsonl") for name in sizes}
    _write_rows(folder, contents, voters, files, decide)
    card = DataCard(
        crisisbench=__version__,
        benchmark=spec.name,
        corpus=corpus,
        corpus_sha256=corpus_sha256,
        complete=not kinds["pending"],
        rows=kinds.total(),
        empty=contents.empty,
        pending=kinds["pending"],
        consensus=consensus,
        agreement={
            kind: None if consensus_only and kind != "split" else kinds[kind] for kind in CONSENSUS
        },
        labels={
            label: _label_count(counts, label, consensus_only)
            for label in spec.taxonomy.scored_labels
        },
        voters=tuple(
            map(_voter_card, voters, counts.votes, map(folder.method_of, range(len(voters))))
        ),
        calls=Calls(
            made=sum(votes.total() for votes in counts.votes),
            every_model=kinds.total() * len(voters),
            consensus_only=counts.needed,
        ),
        remarks=contents.remarks,
        files={files[name]: rows for name, rows in sizes.items()},
    )
    write_text(folder.path / "card.json", card.model_dump_json(indent=2) + "\n")
    write_text(folder.path / "README.md", card_markdown(card))
    return card


def _vote_rows(folder: LabelFolder, contents: Contents, voters: int) -> Iterator[list[_Row]]:
    for chunk, size in enumerate(contents.sizes):
        by_voter = [folder.votes(voter, chunk, size) for voter in range(voters)]
        yield list(zip(*by_voter, strict=True))


def _decide(taxonomy: Taxonomy, consensus_only: bool, row: _Row) -> _Decision:
    majority = len(row) // 2 + 1
    needed = next((n for n in range(1, len(row)) if top_vote_count(row[:n]) >= majority), len(row))
    agreeing, votes = top_vote_count(row), [vote for vote in row if vote]
    if len(votes) < len(row) and not (consensus_only and agreeing >= majority):
        return _Decision("pending", None, needed)
    if agreeing < majority:
        return _Decision("split", None, needed)
    runs = [[Prediction(id="", outcome=vote.outcome, labels=vote.labels)] for vote in votes]
    (winner,) = majority_vote(taxonomy, runs).predictions if len(runs) > 1 else runs[0]
    return _Decision("unanimous" if agreeing == len(votes) else "partial", winner.labels, needed)


def _write_rows(
    folder: LabelFolder,
    contents: Contents,
    voters: Sequence[Voter],
    files: dict[str, str],
    decide: Callable[[_Row], _Decision],
) -> None:
    names = [voter.config.name for voter in voters]
    columns = voters[0].config.spec.columns
    with ExitStack() as stack:
        drafts = {key: stack.enter_context(staged(folder.path / files[key])) for key in files}
        write = {
            key: stack.enter_context(draft.open("w", encoding="utf-8", newline="")).write
            for key, draft in drafts.items()
        }
        for chunk, rows in enumerate(_vote_rows(folder, contents, len(voters))):
            posts, empty = folder.posts(chunk)
            for name in empty:
                write["empty"](_encode({"id": name}) + "\n")
            for post, row in zip(posts, rows, strict=True):
                text = _text_cell(post, columns)
                for key, line in _lines(post.id, text, names, row, decide(row)):
                    if key in write:
                        write[key](line + "\n")
    unfinished = {f"{name}.incomplete.jsonl" for name in _FILES[:3]} | {"pending.jsonl"}
    for stale in unfinished - set(files.values()):
        (folder.path / stale).unlink(missing_ok=True)


def _text_cell(post: Post, columns: Columns) -> object:
    """Return the post's text in a form that the benchmark's spec reads back."""
    if post.speakers:
        assistant = columns.assistant_roles[0] if columns.assistant_roles else "assistant"
        roles = {"user": columns.roles[0], "assistant": assistant}
        turns = zip(post.speakers, post.turns, strict=True)
        return [{"role": roles[speaker], "content": text} for speaker, text in turns]
    return post.turns if columns.turns or len(post.turns) > 1 else post.turns[0]


def _lines(
    name: str, text: object, voters: Sequence[str], row: _Row, decision: _Decision
) -> Iterator[tuple[str, str]]:
    """Return a post's line for each file that it belongs in."""
    if decision.kind == "pending":
        waiting = [voter for voter, vote in zip(voters, row, strict=True) if vote is None]
        yield "pending", _encode({"id": name, "not_yet_answered_by": waiting})
        return
    if decision.labels is not None:
        line = _encode({"id": name, "text": text, "labels": decision.labels})
        yield "consensus", line
        if decision.kind == "unanimous":
            yield "unanimous", line
            return
    votes = {
        voter: vote.labels if vote.outcome is Outcome.OK else vote.outcome
        for voter, vote in zip(voters, row, strict=True)
        if vote
    }
    review = {"id": name, "agreement": decision.kind, "majority": decision.labels, "votes": votes}
    yield "disagreements", _encode(review | {"text": text})


def _label_count(counts: _Counts, label: str, consensus_only: bool) -> LabelCount:
    unanimous = counts.labels[label, "unanimous"]
    consensus = unanimous + counts.labels[label, "partial"]
    return LabelCount(
        consensus=consensus,
        unanimous=None if consensus_only else unanimous,
        kept=unanimous / consensus if consensus and not consensus_only else None,
    )


def _voter_card(voter: Voter, votes: Counter[ModelVote], first_method: str) -> VoterCard:
    identity = voter.identity
    if first_method != identity["method"]:
        # An earlier release's parser read some or all of the votes.
        identity |= {"first_method": first_method}
    outcomes = {outcome.value: 0 for outcome in Outcome if outcome is not Outcome.ERROR}
    stand_ins: Counter[str] = Counter()
    for vote, times in votes.items():
        outcomes[vote.outcome] += times
        if vote.stand_in:
            stand_ins[vote.stand_in] += times
    return VoterCard(
        name=voter.config.name,
        identity=identity,
        outcomes=outcomes,
        shortened=sum(times for vote, times in votes.items() if vote.shortened),
        stand_ins=dict(stand_ins),
        upstreams=Counter(vote.upstream for vote in votes.elements() if vote.upstream),
        cut_prompts=sum(times for vote, times in votes.items() if vote.prompt_cut),
        departures=voter.deployment.departures,
    )
