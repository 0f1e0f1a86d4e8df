"""Reports how a rerun differs from the original run: in its setup, its scores and its rows."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.chat import Deployment
from crisisbench.core.errors import DataUnavailableError
from crisisbench.core.manifest import (
    Judge,
    Manifest,
)
from crisisbench.core.records import ROUNDING
from crisisbench.core.results import AnyResult
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import NO_INTERVALS
from crisisbench.core.tables import Block, Table
from crisisbench.results.allowlist import public_manifest
from crisisbench.store.runs import load_texts


class SetupChange(NamedTuple):
    what: str
    before: str
    after: str


@dataclass(frozen=True)
class Rerun:
    result: AnyResult
    # The id of the run that was repeated.
    of: str
    # The differences in how the two runs were made.
    differences: list[SetupChange]
    # Each metric's value before and after.
    metrics: dict[str, tuple[float, float]]
    # None where the rows cannot be compared.
    changed_rows: list[str] | None
    sent: int = 0
    cached: int = 0

    @property
    def same_scores(self) -> bool:
        return all(abs(after - before) < ROUNDING for before, after in self.metrics.values())


def setup_changes(old: OpenRun, new: AnyResult) -> Iterator[SetupChange]:
    manifest = new.run.manifest
    # A setting that publishing hides must not count as a difference.
    before = _facts(old.manifest)
    after = _facts(public_manifest(manifest, name="run") if old.published else manifest)
    for what in before | after:
        if before.get(what) != after.get(what):
            yield SetupChange(what, before.get(what, "none"), after.get(what, "none"))


def _facts(manifest: Manifest) -> dict[str, str]:
    method = manifest.method
    facts = {
        "data": manifest.data_signature,
        "scoring": manifest.comparable_key[1],
        "prompt and shots": (method.prompt_digest or "")[:8],
        "number of shots": str(method.shots),
        "parser version": str(method.parser or ""),
        **{name: str(value) for name, value in method.decoding or ()},
        **_model_facts(manifest, manifest.deployment, "model"),
        "crisisbench version": manifest.crisisbench,
    }
    for number, judge in enumerate(manifest.judges, 1):
        facts |= _model_facts(judge, judge.deployment, f"judge {number}")
    return {what: value for what, value in facts.items() if value}


def _model_facts(asked: Manifest | Judge, used: Deployment | None, role: str) -> dict[str, str]:
    if used is None:
        return {}
    return {
        role: f"{used.provider}:{used.model}",
        f"{role}'s {used.weights_noun}": used.weights or "",
        f"{role}'s adapter": used.adapter_weights or used.adapter or "",
        f"{role} that answered": ", ".join(sorted(asked.answered_by)),
        f"{role}'s upstream providers": ", ".join(asked.upstreams),
        **{
            f"{name} sent to the {role}": json.dumps(value, sort_keys=True)
            for name, value in used.sent.items()
        },
    }


def metrics_before_and_after(old: OpenRun, new: AnyResult) -> dict[str, tuple[float, float]]:
    if not old.task.scored:
        return {}
    scores = old.published.scores if old.published else old.task.score(old.run, NO_INTERVALS)
    names = [metric.name for metric in old.task.metrics(old.manifest).headline]
    pairs = {name: (scores.estimate(name), new.scores.estimate(name)) for name in names}
    return {name: (was.value, now.value) for name, (was, now) in pairs.items() if was and now}


def changed_rows(old: OpenRun, new: AnyResult) -> list[str] | None:
    """Return the changed rows' keys, or None if the old rows are private or of other data."""
    if old.manifest.data_digest != new.run.manifest.data_digest:
        return None
    with suppress(DataUnavailableError):
        run = PublishedRuns().run_of(old.published, new.run.gold) if old.published else old.run
        before, after = _answers(run), _answers(new.run)
        changed = {key for key in before | after if before.get(key) != after.get(key)}
        if old.source == "stored" and old.task.run_type.KEEPS_CONVERSATIONS:
            # A row has only its reply's length.
            was, now = (
                {key: reply.text for key, reply in load_texts(folder).replies.items()}
                for folder in (old.folder, new.folder)
            )
            differing = (key for key in was if was[key] != now.get(key))
            # An earlier turn's key is its row's key with a number after it.
            changed |= {key if key in before else re.sub(r"@\d+$", "", key) for key in differing}
        return sorted(changed)
    return None


def _answers(run: BaseRun) -> dict[str, object]:
    # The last digits of a probability differ between machines.
    return {row.key: row.model_dump(exclude={"confidence"}) for row in run.rows}


def rerun_blocks(rerun: Rerun) -> list[Block]:
    blocks: list[Block] = [f"Rerun of {rerun.of}: {_verdict(rerun)}"]
    if not rerun.same_scores:
        rows = [
            [name, f"{before:.3f}", f"{after:.3f}", f"{after - before:+.3f}"]
            for name, (before, after) in rerun.metrics.items()
        ]
        blocks.append(Table("Scores", ["Metric", "Before", "Now", "Change"], rows))
    if rerun.differences:
        blocks.append(Table("Made differently", ["What", "Before", "Now"], rerun.differences))
    elif rerun.changed_rows or not rerun.same_scores:
        blocks.append(
            "The data, prompt, settings and versions are the same, so the model's answers vary "
            "from run to run."
        )
    if rerun.cached:
        blocks.append(
            f"{rerun.cached:,} of {rerun.cached + rerun.sent:,} replies came from this machine's "
            "cache. --no-cache asks for them again."
        )
    return blocks


def _verdict(rerun: Rerun) -> str:
    total, changed = len(rerun.result.run.rows), rerun.changed_rows
    scores = f"the scores {'are the same' if rerun.same_scores else 'differ'}"
    if changed is None:
        return (
            f"{scores}. The rows cannot be compared, because the original's rows are not published "
            "or its data differs."
        )
    rows = f"{len(changed):,} of {total:,} rows changed" if changed else "no row changed"
    return f"{rows}, and {scores}." if rerun.metrics else f"{rows}."
