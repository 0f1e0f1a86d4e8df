"""One run of any task, as text and JSON. The task supplies what is its own."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Level, Notice, texts_of
from crisisbench.core.results import AnyResult
from crisisbench.core.runs import BaseRun
from crisisbench.core.tables import Block, Line, Output, warning_line
from crisisbench.tasks.grade.tables import calibration_note
from crisisbench.tasks.notices import rebuilt_notes
from crisisbench.tasks.registry import TASKS, notices_of, task_of

_SECTIONS: dict[Level, str] = {"departure": "Departures from the protocol", "note": "Notes"}


def result_output(result: AnyResult, *, brief: bool = True) -> Output:
    """Return what a command prints about one run."""
    notices = notices_of(result.run)
    notes: list[Block] = [warning_line(text) for text in texts_of(notices, "warning")]
    notes += [f"Departure from the protocol: {text}" for text in texts_of(notices, "departure")]
    if result.scores and result.run.manifest.judges:
        notes.append(calibration_note(result.calibration))
    return Output(run_object(result), summary_blocks(result, brief=brief), json_notes=notes)


def run_object(result: AnyResult) -> dict[str, object]:
    """What `--json` prints. Keys may be added, but none renamed or removed."""
    run, manifest, task = result.run, result.run.manifest, task_of(result.run.manifest)
    stored, deployment = manifest.model_dump(mode="json"), manifest.deployment
    notices = task.notices(run)
    return {
        "run": manifest.id,
        **{key: stored[key] for key in ("name", "task", "created", "parents")},
        "folder": str(result.folder),
        **{key: stored["data"][key] for key in ("benchmark", "split", "gold", "gold_by")},
        "verified": manifest.data.verified,
        "signature": manifest.signature,
        "complete": run.complete,
        "examples": len(run.gold),
        **task.summary.fields(result),
        "model": deployment and deployment.model,
        "provider": deployment and deployment.provider,
        "requested": stored["method"]["decoding"],
        "sent": deployment and deployment.sent,
        **{key: stored[key] for key in ("answered_by", "mismatched", "spending")},
        "upstreams": manifest.upstreams,
        "departures": texts_of(notices, "departure"),
        "warnings": texts_of(notices, "warning"),
        "notes": texts_of(notices, "note"),
        "notices": [asdict(notice) | {"text": notice.text} for notice in notices],
    }


def summary_blocks(
    result: AnyResult, *, brief: bool = True, said: set[str] | None = None
) -> list[Block]:
    run, manifest, task = result.run, result.run.manifest, task_of(result.run.manifest)
    notices = not_yet_said(task.notices(run), manifest, set() if said is None else said)
    blocks: list[Block] = [
        Line(f"{manifest.name} on {data_title(run)}", "bold"),
        *task.summary.heading(result),
        *(Line(text, "bold yellow") for text in texts_of(notices, "warning")),
        *task.summary.tables(result, brief),
        *notice_blocks(notices),
        "",
        *task.summary.footer(result),
        f"Run:       {manifest.id} (in {result.folder.parent})",
        f"Signature: {manifest.signature}",
    ]
    if brief and result.scores:
        blocks.append(f"More:      crisisbench show {manifest.id}")
    if task.next_command and run.complete:
        blocks.append(f"Next:      {task.next_command.format(run=manifest.id)}")
    return blocks


def not_yet_said(notices: Sequence[Notice], manifest: Manifest, said: set[str]) -> list[Notice]:
    """A command with several models gives each note on the data once. They are added to `said`."""
    new = [notice for notice in notices if notice.text not in said]
    said.update(manifest.data.notes, rebuilt_notes(manifest.data))
    return new


def data_title(run: BaseRun) -> str:
    data = run.manifest.data
    part = "" if run.whole_split else f" ({len(run.gold):,} of its {data.rows:,} rows)"
    own = ", from your own file" if data.custom else ""
    return f"{data.title}, {data.split}{part}{own}"


def notice_blocks(notices: Sequence[Notice]) -> list[Block]:
    """All but the warnings, which stand above the scores."""
    blocks: list[Block] = []
    for level, title in _SECTIONS.items():
        if texts := texts_of(notices, level):
            blocks += ["", Line(title, "bold"), *(f"- {text}" for text in texts)]
    return blocks


def settings_blocks(manifest: Manifest) -> list[Block]:
    made = f"{manifest.created:%Y-%m-%d %H:%M} UTC, by crisisbench {manifest.crisisbench}"
    lines: list[Block] = [f"Made:      {made}"]
    if manifest.parents:
        lines.append(f"From:      {', '.join(manifest.parents)}")
    deployment = manifest.deployment
    if deployment and deployment.weights:
        lines.append(f"Weights:   {deployment.weights}")
    if deployment and manifest.method.decoding:
        lines.append(f"Requested: {json.dumps(manifest.method.decoding.model_dump())}")
        lines.append(f"Sent:      {json.dumps(deployment.sent)}")
    return lines


def listing_blocks(results: Sequence[AnyResult]) -> list[Block]:
    """A table for each kind of run."""
    blocks: list[Block] = []
    for listing in dict.fromkeys(task.summary.listing for task in TASKS.values()):
        if own := [
            result for result in results if task_of(result.run.manifest).summary.listing == listing
        ]:
            blocks += ["", listing(own)]
    return blocks[1:]
