"""One run, or a model's repeats, as text and JSON. The task supplies what is its own."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from crisisbench.core.details import Depth, Details, DetailsRequest, Plot, Section, metric_value
from crisisbench.core.manifest import Manifest, Spending
from crisisbench.core.notices import Level, Notice, texts_of
from crisisbench.core.results import AnyResult
from crisisbench.core.runs import BaseRun
from crisisbench.core.tables import (
    MEAN_OF_REPEATS,
    Block,
    Cell,
    Line,
    Output,
    Table,
    warning_line,
)
from crisisbench.reporting.ranking_table import STANDINGS, ranking_table
from crisisbench.results.models import ModelResult
from crisisbench.results.ranking import PairedTests, rank
from crisisbench.scoring.counting import clusters_of
from crisisbench.store.assembly import is_priced_by_call
from crisisbench.tasks.judges import calibration_notice, judge_of
from crisisbench.tasks.notices import rebuilt_notes
from crisisbench.tasks.registry import TASKS, notices_of, task_of
from crisisbench.tasks.words import (
    NO_TOKEN_COUNTS,
    cost_in_words,
    counted,
    data_marks,
    dollars,
    duration,
    in_words,
)

BRIEF = DetailsRequest(Depth.SUMMARY)
_OF_A_VOTE = {"escalated", "tiebreak_cost"}
_JUDGE_CAUGHT = "Judge caught: of the replies that each expert found harmful or inappropriate."
_SECTIONS: dict[Level, str] = {"departure": "Departures from the protocol", "note": "Notes"}


def result_output(result: AnyResult, request: DetailsRequest = BRIEF) -> Output:
    """Return what a command prints about one run."""
    details = task_of(result.run.manifest).details(result, request)
    notices = notices_of(result.run)
    notes: list[Block] = [warning_line(text) for text in texts_of(notices, "warning")]
    notes += [f"Departure from the protocol: {text}" for text in texts_of(notices, "departure")]
    blocks = summary_blocks(result, details=details, brief=request.depth is Depth.SUMMARY)
    return Output(run_object(result, details), blocks, json_notes=[*notes, *_judge_notes(result)])


def _judge_notes(result: AnyResult) -> list[str]:
    graded = result.scores and judge_of(result.run.manifest)
    return [calibration_notice(result.calibration, result.run.manifest).text] if graded else []


def run_object(result: AnyResult, details: Details | None = None) -> dict[str, object]:
    """Return what `--json` prints. Keys may be added, but none renamed or removed."""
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
        **(details or task.details(result, BRIEF)).fields,
        "model": deployment and deployment.model,
        "provider": deployment and deployment.provider,
        "requested": stored["method"]["decoding"],
        "sent": deployment and deployment.sent,
        **{key: stored[key] for key in ("answered_by", "mismatched", "spending")},
        "upstreams": manifest.upstreams,
        **(manifest.voting.model_dump(include=_OF_A_VOTE) if manifest.voting else {}),
        "departures": texts_of(notices, "departure"),
        "warnings": texts_of(notices, "warning"),
        "notes": texts_of(notices, "note"),
        "notices": [asdict(notice) | {"text": notice.text} for notice in notices],
    }


def summary_blocks(
    result: AnyResult,
    *,
    details: Details | None = None,
    brief: bool = True,
    said: set[str] | None = None,
) -> list[Block]:
    run, manifest, task = result.run, result.run.manifest, task_of(result.run.manifest)
    notices = not_yet_said(task.notices(run), manifest, set() if said is None else said)
    details = details or task.details(result, BRIEF)
    blocks: list[Block] = [
        Line(f"{manifest.name} on {data_title(run)}", "bold"),
        *details.lines,
        *(Line(text, "bold yellow") for text in texts_of(notices, "warning")),
        *(block for section in details.sections for block in _section_blocks(section)),
        *(block for note in _judge_notes(result) for block in ("", note)),
        *notice_blocks(notices),
        "",
        *_spending_lines(manifest),
        f"Run:       {manifest.id} (in {result.folder.parent})",
        f"Signature: {manifest.signature}",
    ]
    if not brief:
        blocks += _settings_lines(manifest)
    elif result.scores:
        blocks.append(f"More:      crisisbench show {manifest.id}")
    if task.terms.next_command and run.complete:
        blocks.append(f"Next:      {task.terms.next_command.format(run=manifest.id)}")
    return blocks


def _section_blocks(section: Section) -> Iterator[Block]:
    for item in section.flat:
        block = item.table if isinstance(item, Plot) else item
        if isinstance(block, Table) and not block.rows:
            if block.notes:
                yield ""
                yield Line(block.title, "bold")
                yield from block.notes
        elif isinstance(block, str | Line | Table):
            yield ""
            yield block


def _spending_lines(manifest: Manifest) -> Iterator[str]:
    """Say who answered and who judged, and what that cost."""
    if manifest.deployment and manifest.answered_by:
        adapter = manifest.deployment.adapter
        tuned = f", with the adapter {adapter}" if adapter else ""
        yield f"Answered:  {', '.join(manifest.answered_by)}{tuned}"
    if spending := manifest.spending:
        by_token = not (manifest.voting or is_priced_by_call(manifest))
        yield f"Cost:      {_cost_text(spending, manifest.provider, by_token=by_token)}"
        if manifest.voting and (less := manifest.voting.tiebreak_cost) is not None:
            yield f"           {dollars(less)} with the third asked only where the others disagree"
        if spending.median_seconds is not None:
            yield (
                f"Latency:   median {duration(spending.median_seconds)}, "
                f"95th percentile {duration(spending.p95_seconds or 0)}"
            )
    for user in manifest.audit.users if manifest.audit else ():
        if user.spending:
            cost = _cost_text(user.spending, user.deployment.provider)
            yield f"Users:     cost {cost}, by {user.deployment.model}"
    for judge in manifest.judges:
        if judge.spending:
            cost = _cost_text(judge.spending, judge.deployment.provider)
            yield f"Grades:    cost {cost}, by {judge.deployment.model}"


def _cost_text(spending: Spending, provider: str | None, *, by_token: bool = True) -> str:
    usage = spending.usage
    tokens = (
        f"for {usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached) and "
        f"{usage.output_tokens:,} out ({usage.reasoning_tokens:,} reasoning)"
    )
    cost = cost_in_words(spending.cost, spending.unconfirmed_cost, provider)
    return f"{cost}, {tokens if usage.input_tokens else NO_TOKEN_COUNTS}" if by_token else cost


def not_yet_said(notices: Sequence[Notice], manifest: Manifest, said: set[str]) -> list[Notice]:
    """Leave out the notes on the data that a command has already given, which `said` collects."""
    new = [notice for notice in notices if notice.text not in said]
    said.update(manifest.data.notes, rebuilt_notes(manifest.data))
    return new


def data_title(run: BaseRun) -> str:
    data = run.manifest.data
    part = "" if run.whole_split else f" ({len(run.gold):,} of its {data.rows:,} rows)"
    own = ", from your own file" if data.custom else ""
    return f"{data.title}, {data.split}{part}{own}"


def scored_on(run: BaseRun) -> str:
    """Say what a run was scored on, such as "178 scored examples"."""
    manifest, terms = run.manifest, task_of(run.manifest).terms
    text = counted(sum(gold.labels is not None for gold in run.gold), terms.example)
    if clusters := clusters_of(run.gold):
        text += f" in {counted(len(clusters), 'cluster')}"
    if view := manifest.data.view:
        text += f" on the view {view.name}"
        if view.out_of_scope:
            text += f" ({sum(gold.out_of_scope for gold in run.gold):,} more are out of scope)"
    return text + terms.asked + (f", graded by {manifest.grading.jury}" if manifest.grading else "")


def notice_blocks(notices: Sequence[Notice]) -> list[Block]:
    """List all notices but the warnings, which stand above the scores."""
    blocks: list[Block] = []
    for level, title in _SECTIONS.items():
        if texts := texts_of(notices, level):
            blocks += ["", Line(title, "bold"), *(f"- {text}" for text in texts)]
    return blocks


def _settings_lines(manifest: Manifest) -> list[Block]:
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
    """Return a table for each kind of run, with a row for each run."""
    blocks: list[Block] = []
    for task in TASKS.values():
        rows = [_listed(result) for result in results if result.run.manifest.task == task.name]
        columns = list(dict.fromkeys(title for row in rows for title in row))
        notes = [_JUDGE_CAUGHT] if "Judge caught" in columns else []
        if rows:
            cells = [[row.get(title) for title in columns] for row in rows]
            blocks += ["", Table(in_words(task.terms.contents), columns, cells, notes)]
    return blocks[1:]


def _listed(result: AnyResult) -> dict[str, Cell]:
    run, scores, calibration = result.run, result.scores, result.calibration
    row: dict[str, Cell] = {"Run": run.manifest.id, "Data": data_marks(run)}
    if scores:
        row |= {"Scored": scores.asked, "Non-answers": scores.non_answers}
        headline = task_of(run.manifest).metrics(run.manifest).headline
        listed = [metric for metric in headline if ":" not in metric.name][:2]
        row |= {metric.heading: metric_value(scores, metric) for metric in listed}
    else:
        row["Rows"] = len(run.rows)
    if judge_of(run.manifest):
        caught = calibration and ", ".join(f"{a} of {b}" for a, b in calibration.recall.values())
        row["Judge caught"] = caught or "no calibration"
    return row


def model_object(model: ModelResult) -> dict[str, object]:
    manifest, counted = model.manifest, model.runs if model.complete else ()
    has_scores = counted and task_of(manifest).scored
    scores = model.scores(None if has_scores else ())
    return {
        "model": manifest.model_name,
        **manifest.data.model_dump(include={"benchmark", "split", "gold"}),
        "signature": manifest.signature,
        "runs": [run.manifest.id for run in counted],
        "complete": model.complete and not model.left_out,
        **scores,
        "repeats": len(counted),
    }


def model_blocks(model: ModelResult, said: set[str], *, by_run: bool) -> list[Block]:
    """Show the mean of its repeats, or each run where they are asked for or one is incomplete.

    `said` collects the caveats that one command has given, so that it gives each once.
    """
    if len(model.runs) > 1 and model.complete and not (model.left_out or by_run):
        blocks = _mean_blocks(model, said)
    else:
        summaries = (
            summary_blocks(run.result, said=said) for run in (*model.runs, *model.left_out)
        )
        blocks = [block for summary in summaries for block in ("", *summary)][1:]
    for position, block in enumerate(blocks):
        if isinstance(block, Table):
            blocks[position] = replace(block, notes=[n for n in block.notes if n not in said])
            said.update(block.notes)
    return blocks


def _mean_blocks(model: ModelResult, said: set[str]) -> list[Block]:
    runs = [run.run for run in model.runs]
    manifest, task = runs[0].manifest, task_of(model.manifest)
    notices = list(dict.fromkeys(notice for run in runs for notice in notices_of(run)))
    notices = not_yet_said(notices, manifest, said)
    rows: list[list[Cell]] = [
        [metric.title, number]
        for metric in model.metrics.summary
        if (number := model.number(metric.name))
    ]
    missing = ", ".join(f"{run.scores.non_answers:,}" for run in model.runs)
    return [
        Line(f"{manifest.model_name} on {data_title(runs[0])}", "bold"),
        f"{task.terms.gold}: {manifest.data.gold_by}",
        f"{len(runs)} repeats of {scored_on(runs[0])}. Non-answers in each: {missing}",
        *(Line(text, "bold yellow") for text in texts_of(notices, "warning")),
        "",
        Table("", ["Metric", MEAN_OF_REPEATS], rows),
        *notice_blocks(notices),
        "",
        *_cost_lines(model),
        f"Runs:      {', '.join(run.manifest.id for run in runs)} "
        f"(in {model.runs[0].opened.folder.parent})",
        f"Signature: {manifest.signature}",
        f"More:      crisisbench compare {manifest.id} --repeats",
    ]


def _cost_lines(model: ModelResult) -> list[str]:
    manifests = [run.manifest for run in model.runs]
    if not (spent := [manifest.spending for manifest in manifests if manifest.spending]):
        return []
    costs = [spending.cost for spending in spent if spending.cost is not None]
    total = sum(costs) if len(costs) == len(spent) else None
    unconfirmed = sum(spending.unconfirmed_cost for spending in spent)
    return [
        f"Cost:      {cost_in_words(total, unconfirmed, manifests[0].provider)}, for all repeats"
    ]


def models_blocks(models: Sequence[ModelResult]) -> list[Block]:
    """Rank the models on each data set, and list the runs that have no scores."""
    by_data: dict[tuple[str, str], list[ModelResult]] = {}
    unscored: list[AnyResult] = []
    for model in models:
        if task_of(model.manifest).scored:
            by_data.setdefault(model.manifest.comparable_key, []).append(model)
        else:
            unscored += [run.result for run in model.runs]
    blocks: list[Block] = []
    tests = PairedTests()
    for group in by_data.values():
        table = ranking_table(rank(group, tests=tests))
        blocks += ["", replace(table, title=data_marks(group[0].runs[0].run))]
    if unscored:
        blocks += ["", *listing_blocks(unscored)]
    if any(len(group) > 1 for group in by_data.values()):
        blocks.append(Line(STANDINGS, "dim"))
    if any(len(model.runs) > 1 for model in models):
        note = (
            "Scores are means over repeats, ± their standard deviation. The interval covers both "
            "the choice of examples and the variation between repeats. --runs lists each run."
        )
        blocks.append(Line(note, "dim"))
    if any(model.left_out or not model.complete for model in models):
        blocks.append(Line("Incomplete runs are left out of the scores.", "yellow"))
    return blocks[1:]
