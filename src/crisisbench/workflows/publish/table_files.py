"""The files that one declaration makes, whatever its kind."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.examples import DataOrigin
from crisisbench.core.tables import Table
from crisisbench.reporting.formats import table_files
from crisisbench.reporting.paper_charts import figure_files
from crisisbench.reporting.paper_grids import Selection, ablation_table, benchmarks_table, select
from crisisbench.reporting.paper_macros import check_macro_name, macros_file
from crisisbench.scoring.confidence import SCORE_METRICS
from crisisbench.scoring.labels import LABEL_METRICS
from crisisbench.tasks.declarations import BenchmarkColumn, DataSelection, Declaration
from crisisbench.tasks.protocol import Task
from crisisbench.tasks.registry import TASKS
from crisisbench.tasks.table_rows import ARM_SEPARATOR, display_name
from crisisbench.workflows.publish.sources import ResultsFolder

# These serve any task: the one whose metrics they name.
_SHARED_KINDS = ("benchmarks", "ablation", "figure", "macros")


def files_of(name: str, declared: Declaration, results: ResultsFolder) -> dict[str, str]:
    """The text of each file, by its suffix."""
    key = re.sub(r"[^A-Za-z0-9._-]+", "-", name)
    if declared.kind == "macros":
        return {"tex": macros_file(name, declared, _select(declared, declared, results))}
    if declared.kind == "figure":
        selection = _select(declared, declared, results)
        return figure_files(declared, selection, declared.label or f"fig:{key}")
    return table_files(_table(declared, results), declared.label or f"tab:{key}", declared.wide)


class PlannedRun(NamedTuple):
    """What is known of a run before it is made."""

    name: str
    model: str
    task: str
    # With the labels of its view, if it has one.
    data: DataOrigin


def check_declaration(declared: Declaration, planned: Sequence[PlannedRun]) -> None:
    """Raise for a name that the planned runs could not satisfy. With none, check the rest."""
    if declared.kind not in _SHARED_KINDS:
        _task_with_kind(declared.kind)
    for macro in declared.values:
        check_macro_name(macro)
    columns = [_of_column(declared, column) for column in declared.columns]
    for own, wanted in columns or [(declared, declared)]:
        task = _task_with_metrics(own) if own.kind in _SHARED_KINDS else _task_with_kind(own.kind)
        runs = [run for run in planned if run.task == task.name]
        if planned and (columns or own.kind != "benchmarks"):
            origins = [(run.task, run.data) for run in planned]
            data = ResultsFolder(Path(), []).resolve(wanted, task, origins)
            runs = [
                run for run in runs if (run.data.benchmark, run.data.split, run.data.gold) == data
            ]
        runs = [run for run in runs if (run.data.view and run.data.view.name) == wanted.view]
        for metric in filter(None, [*_metrics_named(own), own.sort_by]):
            _check_metric(metric, task, runs)
        for value in own.values.values() if planned else ():
            for model in filter(None, [value.model, value.minus]):
                _check_model(model, own, runs)


def _check_metric(metric: str, task: Task[Any], runs: Sequence[PlannedRun]) -> None:
    assert task.scorer
    if not task.scorer.knows(metric):
        task.scorer.metric(metric)  # A task with a short list of metrics raises with that list.
        raise unknown_choice("metric", metric, [*LABEL_METRICS, *SCORE_METRICS, "recall:LABEL"])
    taxonomies = [run.data.taxonomy for run in runs]
    labels = {label for taxonomy in taxonomies for label in (*taxonomy.labels, *taxonomy.types)}
    if labels and (label := metric.partition(":")[2]) and label not in labels:
        raise unknown_choice("label", label, sorted(labels))


def _check_model(model: str, declared: Declaration, runs: Sequence[PlannedRun]) -> None:
    """Apply the rule of `find_row` to the names that the rows will have."""
    titles = {run.name: display_name(declared.names, run.name) for run in runs}
    if model in (*titles, *titles.values()) or (
        declared.repeats == "separate" and model.rpartition("#")[0] in titles
    ):
        return
    found = {run.name for run in runs if model in (run.name.partition(ARM_SEPARATOR)[0], run.model)}
    if not found:
        raise unknown_choice("model", model, titles)
    if len(found) > 1 and not declared.models:
        raise InputError(f"{model!r} fits several rows: {'; '.join(sorted(found))}.")


def _table(declared: Declaration, results: ResultsFolder) -> Table:
    if declared.kind == "ablation":
        return ablation_table(declared, _select(declared, declared, results))
    if declared.kind == "benchmarks":
        return _benchmarks(declared, results)
    task = _task_with_kind(declared.kind)
    assert task.reporter
    return task.reporter.paper_table(declared, results.sources(declared, task))


def _benchmarks(declared: Declaration, results: ResultsFolder) -> Table:
    columns = declared.columns or [
        BenchmarkColumn(**data.model_dump())
        for data in results.published_data(declared, _task_with_metrics(declared))
    ]
    selections = [
        (column.title, _select(*_of_column(declared, column), results)) for column in columns
    ]
    return benchmarks_table(declared, selections)


def _of_column(declared: Declaration, column: BenchmarkColumn) -> tuple[Declaration, DataSelection]:
    own = declared
    if column.metric:
        own = declared.model_copy(update={"metrics": (column.metric,), "sort_by": None})
    keys = DataSelection.model_fields
    return own, DataSelection(**{k: getattr(column, k) or getattr(declared, k) for k in keys})


def _metrics_named(declared: Declaration) -> list[str]:
    return [*(declared.metrics or ()), *(value.metric for value in declared.values.values())]


def _select(declared: Declaration, data: DataSelection, results: ResultsFolder) -> Selection:
    task = _task_with_metrics(declared)
    return select(declared, task, results.sources(data, task))


def _task_with_metrics(declared: Declaration) -> Task[Any]:
    """The first that knows the first metric named, else the first that has tables."""
    named = _metrics_named(declared)
    tasks = [task for task in TASKS.values() if task.reporter]
    knowing = (task for task in tasks if named and task.scorer and task.scorer.knows(named[0]))
    return next(knowing, tasks[0])


def _task_with_kind(kind: str) -> Task[Any]:
    """The first that has such tables."""
    kinds = {
        name: task
        for task in reversed(TASKS.values())
        if task.reporter
        for name in task.reporter.TABLE_KINDS
    }
    if kind not in kinds:
        raise unknown_choice("kind", kind, [*kinds, *_SHARED_KINDS])
    return kinds[kind]
