"""How a rerun differs from the run that it repeats."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.chat import Deployment
from crisisbench.core.errors import DataUnavailableError
from crisisbench.core.manifest import Judge, Manifest
from crisisbench.core.results import AnyResult
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import NO_INTERVALS
from crisisbench.reporting.reruns import Rerun, SetupChange
from crisisbench.store.runs import load_texts
from crisisbench.workflows.publish.allowlist import public_manifest


def compare_with(
    old: OpenRun, new: AnyResult, voters: Sequence[tuple[OpenRun, AnyResult]] = ()
) -> Rerun:
    differences = list(_differences(old, new))
    for voter, again in voters:
        differences += [
            found._replace(what=f"{found.what} of {voter.manifest.name}")
            for found in _differences(voter, again)
            if found not in differences
        ]
    return Rerun(new, old.manifest.id, differences, _metrics(old, new), _changed_rows(old, new))


def _differences(old: OpenRun, new: AnyResult) -> Iterator[SetupChange]:
    manifest = new.run.manifest
    # What publishing hides is no difference.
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
        f"{role}'s weights": used.weights or "",
        f"{role}'s adapter": used.adapter_weights or used.adapter or "",
        f"{role} that answered": ", ".join(sorted(asked.answered_by)),
        f"{role}'s upstream providers": ", ".join(asked.upstreams),
        **{
            f"{name} sent to the {role}": json.dumps(value, sort_keys=True)
            for name, value in used.sent.items()
        },
    }


def _metrics(old: OpenRun, new: AnyResult) -> dict[str, tuple[float, float]]:
    if (scorer := old.task.scorer) is None:
        return {}
    scores = old.published.scores if old.published else scorer.score(old.run, NO_INTERVALS)
    names = scorer.headline_metrics(old.manifest)
    pairs = {name: (scores.estimate(name), new.scores.estimate(name)) for name in names}
    return {name: (was.value, now.value) for name, (was, now) in pairs.items() if was and now}


def _changed_rows(old: OpenRun, new: AnyResult) -> list[str] | None:
    """Their keys. None where the old rows were not published, or are of other data."""
    if old.manifest.data_digest != new.run.manifest.data_digest:
        return None
    with suppress(DataUnavailableError):
        run = PublishedRuns().run_of(old.published, new.run.gold) if old.published else old.run
        before, after = _answers(run), _answers(new.run)
        changed = {key for key in before | after if before.get(key) != after.get(key)}
        if old.source == "stored" and old.task.keeps_conversations:
            # A row has only its reply's length.
            was, now = (
                {key: reply.text for key, reply in load_texts(folder).replies.items()}
                for folder in (old.folder, new.folder)
            )
            changed |= {key for key in was if was[key] != now.get(key)}
        return sorted(changed)
    return None


def _answers(run: BaseRun) -> dict[str, object]:
    # The last digits of a probability differ between machines.
    return {row.key: row.model_dump(exclude={"confidence"}) for row in run.rows}
