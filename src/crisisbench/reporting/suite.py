"""The outcome of `suite`, as text and JSON."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from crisisbench.core.errors import CrisisbenchError, name_some
from crisisbench.core.notices import KeyNote, texts_of
from crisisbench.core.results import AnyResult
from crisisbench.core.tables import Block, Cell, Line, Table
from crisisbench.models.providers import provider_named
from crisisbench.reporting.caveats import judge_notes
from crisisbench.reporting.previews import Preview, Subject, preview_object
from crisisbench.reporting.publishing import TableChanges, changes_object
from crisisbench.reporting.summary import listing_blocks, model_object, models_blocks, run_object
from crisisbench.results.checks import TablesCheck
from crisisbench.results.models import CUSTOM_ADDRESS, ModelResult, group_repeats
from crisisbench.store.published import AnyPublished, command_on
from crisisbench.tasks.registry import notices_of
from crisisbench.tasks.words import cost_on, counted, dollars

# The length that a dry run assumes for a reply that is to be graded.
STAND_IN_WORDS = 400


class Failure(NamedTuple):
    subject: Subject
    error: CrisisbenchError
    resumable: bool = False


@dataclass
class SuiteResult:
    dry_run: bool = False
    # The results folder, if one was given.
    folder: Path | None = None
    # Those that were made now, and those that the folder had.
    runs: list[AnyResult] = field(default_factory=list)
    # Published runs whose rows this machine cannot open.
    scores_only: list[AnyPublished] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    sent: int = 0
    cached: int = 0
    # Each vote's counts, by its run's id.
    agreement: dict[str, dict[str, int]] = field(default_factory=dict)
    published: list[AnyPublished] = field(default_factory=list)
    reused: list[AnyPublished] = field(default_factory=list)
    # Published runs that were moved aside.
    replaced: int = 0
    declared_tables: int = 0
    tables: TableChanges | None = None
    previews: list[Preview] = field(default_factory=list)
    # Whether some previews grade replies that do not exist yet.
    stand_ins: bool = False
    check: TablesCheck | None = None


class _Total(NamedTuple):
    requests: int
    likely_cost: float
    most_cost: float
    # Hosted models that the costs leave out.
    unpriced: list[str]


def suite_object(result: SuiteResult) -> dict[str, object]:
    failures = [fail.subject._asdict() | {"error": str(fail.error)} for fail in result.failures]
    if result.dry_run:
        return {
            "previews": list(map(preview_object, result.previews)),
            "failures": failures,
            "total": _total(result)._asdict(),
        }
    runs = [run_object(run) for run in result.runs]
    for run in runs:
        if agreement := result.agreement.get(str(run["run"])):
            run["agreement"] = agreement
    return {
        "runs": [*runs, *map(_scores_object, result.scores_only)],
        "models": [model_object(model) for model in _models(result)],
        "failures": failures,
        "requests": {"sent": result.sent, "cached": result.cached},
        "published": [run.manifest.id for run in result.published],
        "already_published": [run.manifest.id for run in result.reused],
        "tables": result.tables and changes_object(result.tables),
    }


def suite_caveats(result: SuiteResult) -> list[str]:
    """Return each warning and key departure, with its models. A dry run gives all departures."""
    models: dict[str, dict[str, None]] = {}
    for run in (run.run for run in result.runs):
        notices = notices_of(run)
        key = [notice for notice in notices if isinstance(notice, KeyNote)]
        for text in (*texts_of(notices, "warning"), *texts_of(key, "departure")):
            models.setdefault(text, {})[run.manifest.model_name] = None
    for preview in result.previews:
        for text in preview.deployment.departures:
            models.setdefault(text, {})[preview.subject.model] = None
    return [f"{_some(names)}: {text}" for text, names in models.items()]


def suite_blocks(result: SuiteResult, *, by_run: bool = False) -> list[Block]:
    if result.dry_run:
        return _preview_blocks(result)
    # Replies stand in the list only where nothing grades them.
    graded = {parent for run in result.runs for parent in run.run.manifest.parents}
    ungraded = [run for run in result.runs if not run.scores and run.run.manifest.id not in graded]
    models = _models(result)
    means = [*models_blocks(models, brief=True), *listing_blocks(ungraded)]
    blocks = [*(listing_blocks(result.runs) if by_run else means), ""]
    blocks += judge_notes([run for model in models for run in model.runs])
    if elsewhere := [model.name for model in models if model.served_by == CUSTOM_ADDRESS]:
        blocks.append(f"Served by a custom address: {_some(elsewhere)}.")
    departing = dict.fromkeys(
        run.run.manifest.model_name
        for run in result.runs
        if texts_of(notices_of(run.run), "departure")
    )
    if departing:
        blocks.append(f"Departing from the protocol: {_some(departing)}.")
    if result.runs:
        more = command_on(result.folder, "show", "RUN")
        blocks.append(f"For a run's other scores, cost and departures: {more}")
    if result.scores_only:
        hidden = counted(len(result.scores_only), "published run")
        blocks.append(f"The list leaves out {hidden}, whose rows or data this machine lacks.")
    blocks.append(f"Requests: {result.sent:,} sent, {result.cached:,} answered by the cache.")
    if result.folder is None:
        advice = ["To publish these runs and write the suite's tables, add --results DIR."]
        return [*blocks, *(advice if result.declared_tables else [])]
    moved = f", {result.replaced:,} moved to superseded/" if result.replaced else ""
    blocks.append(
        f"Runs in {result.folder}: {len(result.published):,} published now, "
        f"{len(result.reused):,} there already{moved}."
    )
    if tables := result.tables:
        blocks.append(
            f"Files in {result.folder / 'tables'}: {len(tables.changed):,} written, "
            f"{len(tables.unchanged):,} unchanged."
        )
    return blocks


def _models(result: SuiteResult) -> list[ModelResult]:
    return group_repeats([run for run in result.runs if run.scores])


def _preview_blocks(result: SuiteResult) -> list[Block]:
    rows: list[list[Cell]] = []
    for preview in result.previews:
        subject, provider = preview.subject, preview.deployment.provider
        cells: list[Cell] = [None] * 4
        if estimate := preview.estimate:
            costs = (cost_on(provider, cost) for cost in (estimate.likely_cost, estimate.most_cost))
            cells = [estimate.requests, estimate.cached, *costs]
        rows.append([subject.model, f"{Path(subject.benchmark).stem} {subject.split}", *cells])
    notes = ["`eval --dry-run` shows one model's prompt and settings."]
    if result.stand_ins:
        notes.append(f"The cost of grading assumes replies of {STAND_IN_WORDS} words.")
    columns = ["Run", "Data", "To send", "Cached", "Likely cost", "At most"]
    blocks: list[Block] = [Table("", columns, rows, notes), ""] if rows else []
    if result.reused:
        blocks.append(f"The total leaves out {counted(len(result.reused), 'published run')}.")
    total = _total(result)
    left_out = [*total.unpriced, *(failure.subject.model for failure in result.failures)]
    without = f", without {_some(dict.fromkeys(left_out))} (cost unknown)" if left_out else ""
    line = (
        f"Total cost: about {dollars(total.likely_cost)}, and at most {dollars(total.most_cost)}, "
        f"for {counted(total.requests, 'request')}{without}."
    )
    return [*blocks, "Nothing was sent.", Line(line, "bold")]


def _total(result: SuiteResult) -> _Total:
    estimates = [(preview, preview.estimate) for preview in result.previews if preview.estimate]
    unpriced = (
        preview.subject.model
        for preview, estimate in estimates
        if estimate.likely_cost is None and provider_named(preview.deployment.provider).billed
    )
    return _Total(
        sum(estimate.requests for _, estimate in estimates),
        sum(estimate.likely_cost or 0.0 for _, estimate in estimates),
        sum(estimate.most_cost or 0.0 for _, estimate in estimates),
        list(dict.fromkeys(unpriced)),
    )


def _scores_object(published: AnyPublished) -> dict[str, object]:
    """Return as much of the run object as aggregate scores give."""
    manifest, scores = published.manifest, published.scores.model_dump(mode="json")
    return {
        "run": manifest.id,
        "name": manifest.name,
        "task": manifest.task,
        "folder": str(published.folder),
        **{key: getattr(manifest.data, key) for key in ("benchmark", "split", "gold", "verified")},
        "signature": manifest.signature,
        "complete": True,
        **{key: scores[key] for key in ("n", "outcomes", "metrics", "intervals") if key in scores},
    }


def _some(names: Iterable[str]) -> str:
    """List some names with semicolons, since the names of a grid's arms hold commas."""
    return name_some(names, 3, "; ")
