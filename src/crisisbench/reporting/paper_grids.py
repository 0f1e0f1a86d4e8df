"""Tables with one metric in each cell: models by benchmarks, and models by an ablation's arms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.tables import Cell, Number, Table
from crisisbench.tasks.captions import captioned, table_title
from crisisbench.tasks.declarations import Declaration, Sources
from crisisbench.tasks.protocol import Task
from crisisbench.tasks.table_rows import (
    ARM_SEPARATOR,
    OTHER_GROUP,
    ModelRow,
    RowBuilder,
    settings_of,
)
from crisisbench.tasks.tracks import TRACKS


@dataclass(frozen=True)
class Selection:
    """The rows that a declaration takes from one task's runs on one data set."""

    build: RowBuilder
    rows: Sequence[ModelRow]
    metrics: Sequence[str]
    task: Task[Any]

    def caveats(self, rows: Sequence[ModelRow] | None = None) -> Sequence[str]:
        assert self.task.reporter
        return self.task.reporter.caveats(self.rows if rows is None else rows)


def select(declared: Declaration, task: Task[Any], sources: Sources[Any]) -> Selection:
    assert task.scorer
    assert task.reporter
    build = RowBuilder(declared, task.scorer, task.reporter.track)
    rows = build.rows(sources.runs)
    metrics = declared.metrics or ([build.default_metric(rows)] if rows else [])
    build.require(rows, metrics)
    return Selection(build, rows, metrics, task)


def benchmarks_table(
    declared: Declaration, columns: Sequence[tuple[str | None, Selection]]
) -> Table:
    """Each column has its declared title, if any. Runs of one name share a row."""
    filled = [(title, own, metric) for title, own in columns if own.rows for metric in own.metrics]
    metrics = [own.build.metric_title(metric, own.rows) for _, own, metric in filled]
    titles = _data_titles([own.rows[0] for _, own, _ in filled], declared)
    headings, scores = [], []
    for (title, own, metric), data, metric_title in zip(filled, titles, metrics, strict=True):
        named = len(set(metrics)) > 1 and (not title or len(own.metrics) > 1)
        headings.append(f"{title or data}, {metric_title}" if named else title or data)
        ranked = own.build.ranked(own.rows, metric)
        scores.append({row.title: score for row, score in zip(own.rows, ranked, strict=True)})
    groups: dict[str, str] = {}
    for _, own, _ in filled:
        for row in own.rows:
            groups.setdefault(row.title, own.build.group(row))
    order = list(dict.fromkeys([*declared.groups, OTHER_GROUP, *TRACKS.values()]))
    grouped = declared.groups or len(set(groups.values())) > 1
    models = sorted(groups, key=lambda model: order.index(groups[model]))
    table = Table(
        f"{metrics[0] if len(set(metrics)) == 1 else 'Scores'} by benchmark",
        ["Model", *headings],
        [[model, *(column.get(model) for column in scores)] for model in models],
        groups=[groups[model] for model in models] if grouped else (),
    )
    rows = [row for _, own in columns for row in own.rows]
    caveats: list[str] = []
    # Over all of a task's columns at once, so that each caveat is said once.
    for task, own in {own.task.name: own for _, own in columns}.items():
        caveats += own.caveats([row for row in rows if row.manifest.task == task])
    return captioned(table, declared, rows, caveats)


def _data_titles(rows: Sequence[ModelRow], declared: Declaration) -> list[str]:
    """Each benchmark's title, with its split and gold where those differ between columns."""
    origins = [row.manifest.data for row in rows]
    titles = []
    for data in origins:
        same = [other for other in origins if other.benchmark == data.benchmark]
        parts = [declared.names.get(data.benchmark, data.title)]
        if any(other.split != data.split for other in same):
            parts.append(data.split)
        if any(other.split == data.split and other.gold != data.gold for other in same):
            parts.append(f"{data.gold} gold")
        titles.append(", ".join(parts))
    return titles


def ablation_table(declared: Declaration, selection: Selection) -> Table:
    """A suite names an arm `MODEL, FIRST, SECOND`. The last part, or `across`, is the column."""
    build = selection.build
    arms = _arms(selection.rows)
    rows = [row for row, _ in arms]
    if selection.rows and not rows:
        raise InputError("No model has runs that differ in a setting, so there is no ablation.")
    places = _places(arms, declared.across)
    if len(set(places)) < len(places):
        line, column = next(place for place in places if places.count(place) > 1)
        raise InputError(f"Two runs of {line[0]} are both {column!r}. Choose one with `models`.")
    lines = sorted({line for line, _ in places}, key=lambda line: list(map(_natural, line)))
    columns = sorted({column for _, column in places}, key=_natural)

    def shown(*parts: str) -> str:
        return ARM_SEPARATOR.join(declared.names.get(part, part) for part in parts)

    cells: list[list[Cell]] = []
    groups = []
    for metric in selection.metrics:
        scores: dict[tuple[tuple[str, ...], str], Number | None] = {}
        for model in {line[0] for line in lines}:
            own = {at: row for at, row in zip(places, rows, strict=True) if at[0][0] == model}
            scores |= zip(own, build.ranked(list(own.values()), metric), strict=True)
        cells += [[shown(*line), *(scores.get((line, at)) for at in columns)] for line in lines]
        groups += [build.metric_title(metric, rows)] * len(lines)
    several = len(set(groups)) > 1
    table = Table(
        table_title(rows, f"{'Scores' if several or not groups else groups[0]} by setting"),
        ["Model", *map(shown, columns)],
        cells,
        groups=groups if several else (),
    )
    return captioned(table, declared, rows, selection.caveats(rows), best="each model's best")


def _arms(rows: Sequence[ModelRow]) -> list[tuple[ModelRow, list[str]]]:
    """The rows of models that have several, each with its model's name and its arm's labels."""
    named = [(row, row.name.split(ARM_SEPARATOR)) for row in rows if row.manifest.method.prompt]
    bases = {parts[0] for _, parts in named if parts[1:]}
    arms = []
    for row, parts in named:
        if parts[0] in bases:
            arms.append((row, parts if parts[1:] else [*parts, "default"]))
        elif sum(other.model == row.model for other, _ in named) > 1:
            # Named by hand, so the whole name is the arm's.
            arms.append((row, [row.model, row.name]))
    return arms


def _places(
    arms: Sequence[tuple[ModelRow, list[str]]], across: str | None
) -> list[tuple[tuple[str, ...], str]]:
    """Each arm's row and column."""
    position = -1 if across is None or not arms else _position_of(across, arms)
    places = []
    for _, parts in arms:
        rest = list(parts)
        column = rest.pop(position)
        places.append((tuple(rest), column))
    return places


def _position_of(setting: str, arms: Sequence[tuple[ModelRow, list[str]]]) -> int:
    """Which part of the arms' names stands for the setting."""
    settings = [settings_of(row.manifest) for row, _ in arms]
    if not all(setting in own for own in settings):
        raise unknown_choice("setting", setting, settings[0])
    # Every custom prompt is published under one name.
    values = [
        row.manifest.method.prompt_digest if setting == "prompt" else own[setting]
        for (row, _), own in zip(arms, settings, strict=True)
    ]
    for position in range(1 - min(len(parts) for _, parts in arms), 0):
        labels = [parts[position] for _, parts in arms]
        if len(set(zip(values, labels, strict=True))) == len(set(values)) >= len(set(labels)) > 1:
            return position
    raise InputError(f"No part of the runs' names stands for {setting}. Remove `across`.")


def _natural(text: str) -> list[tuple[str, float]]:
    """Sorts defaults first, and 5-shot before 10-shot."""
    parts = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", "" if "default" in text else text.casefold())
    return [*((words, float(number or 0)) for words, number in parts), (text, 0)]
