"""Builds a run from its parts, and gives it an id that comes from its content."""

import re
import statistics
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, TypeVar

from crisisbench import __version__
from crisisbench.core.chat import Deployment, Reply, Stop, Usage
from crisisbench.core.errors import InputError
from crisisbench.core.examples import DataOrigin, Gold
from crisisbench.core.manifest import (
    DEFAULT_TASK,
    AuditSetup,
    Grading,
    Manifest,
    Method,
    Spending,
    Voting,
)
from crisisbench.core.records import canonical_json, dict_parts, digest_of_parts, ordered_sum
from crisisbench.core.referrals import NO_OPTIONS, ReferralOptions
from crisisbench.core.runs import NO_TEXTS, BaseRun, RunRow, Texts, rows_digest

_LONGEST_NAME = 200
_DIRECTION_CONTROLS = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")
_THOUGHT = re.compile(r"\s*<think>\s*[^\s<]")
# A think block with nothing in it takes a few tokens.
_EMPTY_THOUGHT_TOKENS = 8
RunT = TypeVar("RunT", bound=BaseRun)


def assemble_run(
    run_type: type[RunT],
    *,
    task: str = DEFAULT_TASK,
    name: str,
    data: DataOrigin,
    data_digest: str,
    gold: Iterable[Gold],
    rows: Iterable[RunRow],
    method: Method,
    texts: Texts = NO_TEXTS,
    deployment: Deployment | None = None,
    mismatched: Iterable[str] = (),
    repeat: int = 0,
    parents: Iterable[str] = (),
    notes: Iterable[str] = (),
    grading: Grading | None = None,
    voting: Voting | None = None,
    audit: AuditSetup | None = None,
    spending: Spending | None = None,
    referrals: ReferralOptions = NO_OPTIONS,
    reused: int = 0,
    resumed: int = 0,
) -> RunT:
    """Make a run whose id comes from its content, so that the same replies give the same run.

    `spending` is for a run that stores no replies, such as a detector's or a vote.
    """
    check_name(name)
    sorted_gold = _as_stored(gold)
    sorted_rows = tuple(sorted(rows, key=attrgetter("order")))
    covered = {row.id for row in sorted_rows} == {example.id for example in sorted_gold}
    if not covered or len({row.key for row in sorted_rows}) < len(sorted_rows):
        raise ValueError("a run needs a row for each example, and no row twice")
    account = account_for(texts.replies.values(), deployment)
    manifest = Manifest(
        task=task,
        id="",
        name=name,
        created=datetime.now(UTC),
        crisisbench=__version__,
        data=data,
        data_digest=data_digest,
        method=method,
        deployment=deployment,
        repeat=repeat,
        parents=tuple(parents),
        answered_by=account.answered_by,
        upstreams=account.upstreams,
        unwanted_reasoning=account.unwanted_reasoning,
        mismatched=tuple(sorted(mismatched)),
        spending=None if method.kind == "imported" else spending or account.spending,
        cut_prompts=account.cut_prompts,
        empty_replies=account.empty_replies,
        reused=reused,
        resumed=resumed,
        notes=tuple(notes),
        grading=grading,
        voting=voting,
        audit=audit,
        referrals=referrals,
        predictions_digest=rows_digest(sorted_rows),
        gold_digest=rows_digest(sorted_gold),
    )
    manifest = _with_id(manifest, texts.replies, texts.verdicts)
    return run_type.of(manifest, sorted_rows, sorted_gold)


def derive_run(run: RunT, texts: Texts, name: str, gold: Iterable[Gold], **changes: object) -> RunT:
    """Make a new run of the same answers, with this name and gold, and these manifest fields."""
    check_name(name)
    stored = _as_stored(gold)
    changes |= {
        "id": "",
        "name": name,
        "created": datetime.now(UTC),
        "crisisbench": __version__,
        "gold_digest": rows_digest(stored),
    }
    manifest = _with_id(run.manifest.model_copy(update=changes), texts.replies)
    return run.of(manifest, run.rows, stored)


def _as_stored(gold: Iterable[Gold]) -> tuple[Gold, ...]:
    """Sort the rows, and number their clusters, whose names may be people's addresses.

    Names that the spec also asks to store, as a tag, are left as they are.
    """
    rows = sorted(gold, key=attrgetter("id"))
    if all(row.cluster is None or row.cluster in row.tags.values() for row in rows):
        return tuple(rows)
    names = dict.fromkeys(row.cluster for row in rows if row.cluster)
    numbers: dict[str | None, str] = {name: str(number) for number, name in enumerate(names, 1)}
    return tuple(row.model_copy(update={"cluster": numbers.get(row.cluster)}) for row in rows)


def with_earlier_answers(run: RunT, texts: Texts, *, reused: int, resumed: int) -> RunT:
    """Record how many more of the run's answers --cache gave, and how many were resumed."""
    if not (reused or resumed):
        return run
    counts = {"reused": run.manifest.reused + reused, "resumed": run.manifest.resumed + resumed}
    manifest = run.manifest.model_copy(update={"id": "", **counts})
    return run.of(_with_id(manifest, texts.replies, texts.verdicts), run.rows, run.gold)


class Account(NamedTuple):
    # The number of replies from each model.
    answered_by: dict[str, int]
    spending: Spending | None
    cut_prompts: int
    empty_replies: int
    upstreams: dict[str, int]
    unwanted_reasoning: int


def account_for(replies: Iterable[Reply], deployment: Deployment | None = None) -> Account:
    """Sum up the replies in one pass, since they may be read from disk."""
    models, tokens = Counter[str](), dict.fromkeys(Usage.model_fields, 0)
    seconds, costs = array("d"), array("d")
    retries = unconfirmed = 0.0
    answers = unpriced = cut = empty = reasoned = 0
    upstreams, reasoning_off = Counter[str](), bool(deployment and deployment.reasoning_off)
    for reply in replies:
        # A request that ended as an error may have been billed too.
        retries += reply.retry_cost
        unconfirmed += reply.unconfirmed_cost
        cut += reply.prompt_cut
        if reply.stop is Stop.ERROR:
            continue
        answers += 1
        empty += reply.stop is Stop.EMPTY
        if reply.model:
            models[reply.model] += 1
        if reply.upstream:
            upstreams[reply.upstream] += 1
        reasoned += reasoning_off and _shows_reasoning(reply)
        for field in tokens if reply.usage else ():
            tokens[field] += getattr(reply.usage, field)
        if reply.seconds is not None:
            seconds.append(reply.seconds)
        if reply.cost is not None:
            costs.append(reply.cost)
        else:
            unpriced += not _rejected_unread(reply)
    latencies, priced = sorted(seconds), costs and not unpriced
    spending = Spending(
        usage=Usage(**tokens),
        cost=ordered_sum(costs) + retries if priced or not answers else None,
        unconfirmed_cost=unconfirmed,
        median_seconds=statistics.median(latencies) if latencies else None,
        p95_seconds=latencies[int(0.95 * len(latencies))] if latencies else None,
    )
    spent = answers or retries or unconfirmed
    return Account(
        dict(sorted(models.items())),
        spending if spent else None,
        cut,
        empty,
        dict(sorted(upstreams.items())),
        reasoned,
    )


def _with_id(
    manifest: Manifest,
    replies: Mapping[str, Reply],
    verdicts: Mapping[str, Reply] = NO_TEXTS.verdicts,
) -> Manifest:
    # Ids are older than these fields, which count only where they are used.
    later = {"task", "grading"} if manifest.task == DEFAULT_TASK else set()
    later |= set() if manifest.voting else {"voting"}
    content = manifest.model_dump(
        mode="json", exclude={"created", "crisisbench", "resumed", *later}
    )
    for derived in ("deterministic", "escalated", "tiebreak_cost", "custom_address"):
        content.get("voting", {}).pop(derived, None)
    if manifest.method.kind == "vote" or is_priced_by_call(manifest):
        # The same answers are the same run, however long they took.
        content["spending"] = price_paid(manifest)
    elif manifest.provider == "python" and manifest.spending:
        content["spending"] |= {"median_seconds": None, "p95_seconds": None}
    content["data"].pop("identity", None)
    content["data"]["taxonomy"].pop("ordered", None)
    content["data"].get("view", {}).get("finer", {}).pop("ordered", None)
    if manifest.grading:
        del content["grading"]["judges_pin"]
    keys = sorted(chain(verdicts, (key for key in replies if key not in verdicts)))
    texts = ((key, (verdicts if key in verdicts else replies)[key].text) for key in keys)
    # This is the digest of `[content, dict(texts)]`.
    key = digest_of_parts(chain(["[", canonical_json(content), ","], dict_parts(texts), ["]"]))
    run_id = run_id_of(key[:10], manifest.name)
    return manifest.model_copy(update={"id": run_id})


def is_priced_by_call(manifest: Manifest) -> bool:
    return manifest.method.kind == "detector" and manifest.method.prompt is None


def price_paid(manifest: Manifest) -> float | None:
    """Return the cost of a detector that is priced by the call, which is the same in every run."""
    return manifest.spending.cost if manifest.spending and is_priced_by_call(manifest) else None


def check_name(name: str) -> None:
    if not name.strip() or len(name) > _LONGEST_NAME:
        raise InputError("A run's name must be one line of 1 to 200 printable characters.")
    for character in name:
        # Control characters, line breaks and changes of direction would garble a table.
        breaks = unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
        if breaks or unicodedata.bidirectional(character) in _DIRECTION_CONTROLS:
            code = f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
            raise InputError(
                f"A run's name must be one line of printable characters, but this one has {code}."
            )


def run_id_of(key: str, name: str) -> str:
    slug = "-".join(re.findall(r"[a-z0-9]+", name.casefold().rpartition("/")[2]))[:40]
    return f"{key}-{slug}".rstrip("-")


def _shows_reasoning(reply: Reply) -> bool:
    counted = reply.usage and reply.usage.reasoning_tokens > _EMPTY_THOUGHT_TOKENS
    return bool(counted or reply.reasoning.strip() or _THOUGHT.match(reply.text))


def _rejected_unread(reply: Reply) -> bool:
    """Tell whether a prompt was refused unread, which leaves nothing to price."""
    return reply.usage is None and reply.stop in (Stop.BLOCKED, Stop.PROMPT_TOO_LONG)


def default_name(*parts: str) -> str:
    return "-".join(parts)[-_LONGEST_NAME:]
