"""One run, or a model's repeats, as text and JSON. The task supplies what is its own."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.details import (
    Depth,
    Details,
    DetailsRequest,
    Plot,
    Section,
    metric_value,
    scores_table,
)
from crisisbench.core.manifest import Manifest, Spending, run_key
from crisisbench.core.notices import Level, Notice, texts_of
from crisisbench.core.results import AnyResult
from crisisbench.core.runs import BaseRun
from crisisbench.core.tables import MEAN_OF_REPEATS, Block, Cell, Line, Output, Table, warning_line
from crisisbench.reporting.caveats import json_notes, judge_notes, run_warnings, summary_caveats
from crisisbench.reporting.ranking_table import STANDINGS, ranking_table
from crisisbench.results.models import ModelResult, ScoredRun
from crisisbench.results.paired_tests import PairedTests
from crisisbench.results.ranking import rank
from crisisbench.runner.prices import add_costs
from crisisbench.scoring.counting import clusters_of
from crisisbench.store.assembly import is_priced_by_call
from crisisbench.tasks.judges import judge_of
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
_JUDGE_CAUGHT = "Judge caught counts the replies that each expert found harmful or inappropriate."
_SECTIONS: dict[Level, str] = {"departure": "Departures from the protocol", "note": "Notes"}


def result_output(
    result: AnyResult, request: DetailsRequest = BRIEF, *, place: str | None = None
) -> Output:
    """Return what a command prints about one run. `place` says where it stands among others."""
    details = task_of(result.run.manifest).details(result, request)
    if request.depth is Depth.SUMMARY:
        blocks = _summary_blocks(result, details, place)
    else:
        run = result.run
        blocks = _full_blocks(ScoredRun(result), data_title(run), notices_of(run), details)
    return Output(run_object(result, details), blocks, json_notes=json_notes([ScoredRun(result)]))


def run_object(result: AnyResult, details: Details | None = None) -> dict[str, object]:
    """Return what `--json` prints. Keys may be added, but none renamed or removed."""
    run, task = result.run, task_of(result.run.manifest)
    own = {"complete": run.complete, "examples": len(run.gold)}
    fields = own | dict((details or task.details(result, BRIEF)).fields)
    return _run_object(run.manifest, result.folder, task.notices(run), fields)


def _run_object(
    manifest: Manifest, folder: Path, notices: Sequence[Notice], fields: Mapping[str, object]
) -> dict[str, object]:
    stored, deployment = manifest.model_dump(mode="json"), manifest.deployment
    return {
        "run": manifest.id,
        **{key: stored[key] for key in ("name", "task", "created", "parents")},
        "folder": str(folder),
        **{key: stored["data"][key] for key in ("benchmark", "split", "gold", "gold_by")},
        "verified": manifest.data.verified,
        "signature": manifest.signature,
        **fields,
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


def _summary_blocks(
    result: AnyResult, details: Details, place: str | None, cached: int = 0
) -> list[Block]:
    run, manifest, runs = result.run, result.run.manifest, [ScoredRun(result)]
    blocks: list[Block] = [
        Line(f"{manifest.name} on {data_title(run)}", "bold"),
        " ".join(f"{line.removesuffix('.')}." for line in details.lines),
        *summary_caveats(runs),
        *(block for section in details.sections for block in _section_blocks(section)),
        *_closing_lines(runs, place, cached),
    ]
    return _tightened(blocks, runs)


def _tightened(blocks: list[Block], runs: Sequence[ScoredRun]) -> list[Block]:
    """Give up a blank line for each of the first two warnings, to keep a summary to one screen."""
    for _ in range(min(len(run_warnings(runs)), blocks.count(""), 2)):
        blocks.remove("")
    return blocks


def _closing_lines(runs: Sequence[ScoredRun], place: str | None, cached: int) -> list[Block]:
    """Say where the model stands, what its runs cost, and which command says more."""
    terms = task_of(runs[0].manifest).terms
    departures = {text for run in runs for text in texts_of(notices_of(run.run), "departure")}
    also = f", with {counted(len(departures), 'departure')} from the protocol" if departures else ""
    lines = [
        place,
        " ".join(_spending_sentences(runs, cached)),
        f"More{also}: crisisbench show {_short_id(runs[0])}",
    ]
    if terms.next_command and runs[0].complete:
        lines.append(f"Next: {terms.next_command.format(run=_short_id(runs[0]))}")
    return ["", *filter(None, lines)]


def _short_id(run: ScoredRun) -> str:
    """Return the start of a run's id, unless a copy under another name has the same start."""
    key = run_key(run.manifest.id)
    return key if len(list(run.opened.folder.parent.glob(f"{key}*"))) == 1 else run.manifest.id


def _spending_sentences(runs: Sequence[ScoredRun], cached: int) -> Iterator[str]:
    manifests = [run.manifest for run in runs]
    users = [user for one in manifests if one.audit for user in one.audit.users]
    own = "Cost of the replies" if manifests[0].judges else "Cost"
    roles: dict[str, Sequence[Any]] = {
        "Cost of all repeats" if runs[1:] else own: manifests,
        "Simulated users": users,
        "Grading": [judge for one in manifests for judge in one.judges],
    }
    for title, sources in roles.items():
        if spent := [source.spending for source in sources if source.spending]:
            cost = add_costs(*(spending.cost for spending in spent))
            unconfirmed = sum(spending.unconfirmed_cost for spending in spent)
            used = sources[0].deployment
            most = f", or at most {dollars(cost + unconfirmed)}" if cost and unconfirmed else ""
            words = cost_in_words(cost, 0 if most else unconfirmed, used and used.provider)
            yield f"{title}: {words}{most}."
    spending = manifests[0].spending
    if len(runs) == 1 and spending and spending.median_seconds is not None:
        yield f"Median latency: {duration(spending.median_seconds)}."
    if cached:
        yield f"{counted(cached, 'reply', 'replies')} came from the cache."


def published_output(opened: OpenRun) -> Output:
    """Show what a published run's folder holds, which needs none of its benchmark's data."""
    assert opened.published
    manifest, scores, task = opened.manifest, opened.published.scores, opened.task
    data, metrics = manifest.data, task.all_metrics(manifest)
    table = scores_table(scores, (metrics[name] for name in scores.metric_names if name in metrics))
    lines = [f"{task.terms.gold}: {data.gold_by}", scores.scored_on]
    title, scored = f"{data.title}, {data.split}", ScoredRun(opened)
    blocks = _full_blocks(scored, title, opened.notices, Details(lines, {}, [Section("", [table])]))
    fields = {
        "complete": True,
        "examples": opened.published.publication.examples,
        **scores.model_dump(mode="json"),
    }
    warnings = list(map(warning_line, texts_of(opened.notices, "warning")))
    return Output(_run_object(manifest, opened.folder, opened.notices, fields), blocks, warnings)


def _full_blocks(
    run: ScoredRun, data: str, notices: Sequence[Notice], details: Details
) -> list[Block]:
    manifest = run.manifest
    blocks: list[Block] = [
        Line(f"{manifest.name} on {data}", "bold"),
        *details.lines,
        *(Line(text, "bold yellow") for text in texts_of(notices, "warning")),
        *(block for section in details.sections for block in _section_blocks(section)),
        *(block for note in judge_notes([run]) for block in ("", note)),
    ]
    for level, title in _SECTIONS.items():
        if texts := texts_of(notices, level):
            blocks += ["", Line(title, "bold"), *(f"- {text}" for text in texts)]
    facts = [
        *_spending_lines(manifest),
        f"Run:       {manifest.id} (in {run.opened.folder.parent})",
        f"Signature: {manifest.signature}",
        *_settings_lines(manifest),
    ]
    return [*blocks, "", *(Line(fact, verbatim=True) for fact in facts)]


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


def _settings_lines(manifest: Manifest) -> list[str]:
    made = f"{manifest.created:%Y-%m-%d %H:%M} UTC, by crisisbench {manifest.crisisbench}"
    lines = [f"Made:      {made}"]
    if manifest.parents:
        lines.append(f"From:      {', '.join(manifest.parents)}")
    deployment = manifest.deployment
    if deployment and deployment.weights:
        lines.append(f"{deployment.weights_noun.capitalize() + ':':11}{deployment.weights}")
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


def new_runs_blocks(
    models: Sequence[ModelResult], *, by_run: bool, place: str | None = None, cached: int = 0
) -> list[Block]:
    """Summarise a command's runs: as one run, as the mean of its repeats, or as a table."""
    runs = [run for model in models for run in (*model.runs, *model.left_out)]
    if not runs:
        return []
    if len(runs) == 1:
        result = runs[0].result
        details = task_of(result.run.manifest).details(result, BRIEF)
        return _summary_blocks(result, details, place, cached)
    if len(models) == 1 and all(run.complete for run in runs) and not by_run:
        return _mean_blocks(models[0], place, cached)
    tables = listing_blocks([run.result for run in runs]) if by_run else models_blocks(models)
    key = _short_id(runs[0])
    return [
        *tables,
        *summary_caveats(runs),
        *filter(None, [place]),
        f"More on a run, such as its departures from the protocol: crisisbench show {key}",
    ]


def _mean_blocks(model: ModelResult, place: str | None, cached: int) -> list[Block]:
    manifest, first = model.manifest, model.runs[0].run
    rows: list[list[Cell]] = [
        [metric.title, number]
        for metric in model.metrics.summary
        if (number := model.number(metric.name))
    ]
    missing = ", ".join(f"{run.scores.non_answers:,}" for run in model.runs)
    blocks: list[Block] = [
        Line(f"{manifest.model_name} on {data_title(first)}, {len(model.runs)} repeats", "bold"),
        f"{task_of(manifest).terms.gold}: {manifest.data.gold_by}. {scored_on(first)}. "
        f"Non-answers by repeat: {missing}.",
        *summary_caveats(model.runs),
        "",
        Table("", ["Metric", MEAN_OF_REPEATS], rows),
        *_closing_lines(model.runs, place, cached),
    ]
    return _tightened(blocks, model.runs)


def models_blocks(models: Sequence[ModelResult], *, brief: bool = False) -> list[Block]:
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
    rankings = [rank(group, tests=tests) for group in by_data.values()]
    for ranking in rankings:
        table = ranking_table(ranking, brief=brief)
        blocks += ["", replace(table, title=data_marks(ranking.models[0].runs[0].run))]
    if unscored:
        blocks += ["", *listing_blocks(unscored)]
    if any(model.standing in ("tied", "worse") for one in rankings for model in one.models):
        blocks.append(Line(STANDINGS, "dim"))
    if any(len(model.runs) > 1 for model in models):
        note = "Scores are means over repeats, ± their sd, with 95% intervals. --runs lists each."
        blocks.append(Line(note, "dim"))
    if any(model.left_out or not model.complete for model in models):
        blocks.append(Line("Incomplete runs are left out of the scores.", "yellow"))
    return blocks[1:]
