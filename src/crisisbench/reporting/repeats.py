"""The runs of `eval` or `suite` by model, as text and JSON."""

from collections.abc import Sequence
from dataclasses import replace

from crisisbench.core.notices import texts_of
from crisisbench.core.results import AnyResult
from crisisbench.core.tables import (
    MEAN_OF_REPEATS,
    Block,
    Cell,
    Line,
    Table,
    figure_of,
)
from crisisbench.reporting.ranking_table import STANDINGS, ranking_table
from crisisbench.reporting.summary import (
    data_title,
    listing_blocks,
    not_yet_said,
    notice_blocks,
    scored_on,
    summary_blocks,
)
from crisisbench.results.models import ModelResult
from crisisbench.results.paired_tests import PairedTests
from crisisbench.results.ranking import rank
from crisisbench.tasks.registry import notices_of, task_of
from crisisbench.tasks.words import cost_in_words, data_marks


def model_object(model: ModelResult) -> dict[str, object]:
    manifest, counted = model.manifest, model.runs if model.complete else ()
    has_scores = counted and task_of(manifest).scores_type
    scores = model.scores(None if has_scores else ()).model_dump(mode="json")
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
    manifest, scores = runs[0].manifest, model.scores()
    terms = task_of(manifest).terms
    notices = list(dict.fromkeys(notice for run in runs for notice in notices_of(run)))
    notices = not_yet_said(notices, manifest, said)
    metrics = [
        one for one in task_of(manifest).metrics(manifest).summary if one.name in scores.metrics
    ]
    rows: list[list[Cell]] = [[metric.title, figure_of(scores, metric.name)] for metric in metrics]
    missing = ", ".join(f"{run.scores.non_answers:,}" for run in model.runs)
    return [
        Line(f"{manifest.model_name} on {data_title(runs[0])}", "bold"),
        f"{terms.gold}: {manifest.data.gold_by}",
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
        if task_of(model.manifest).scores_type:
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
