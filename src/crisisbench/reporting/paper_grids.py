"""Tables with one metric in each cell: models by benchmarks, and models by an ablation's arms."""

import re
from collections.abc import Sequence

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.tables import Cell, Number, Table
from crisisbench.reporting.captions import captioned, table_title
from crisisbench.results.declarations import Declaration
from crisisbench.results.models import ARM_SEPARATOR, ModelResult, settings_of
from crisisbench.results.table_rows import OTHER_GROUP, ResultsFolder, TableRows, model_id
from crisisbench.tasks.tracks import TRACKS


def benchmarks_table(declared: Declaration, folder: ResultsFolder) -> Table:
    """Lay out models by benchmarks. Runs of one name share a row."""
    columns = [
        (column.title, folder.select(declared.of_column(column)))
        for column in declared.columns or folder.columns(declared)
    ]
    filled = [(title, own, name) for title, own in columns if own.models for name in own.metrics()]
    metrics = [own.metric_title(metric) for _, own, metric in filled]
    titles = _data_titles([own.models[0] for _, own, _ in filled], declared)
    headings, scores = [], []
    groups: dict[str, str] = {}
    for (title, own, metric), data, metric_title in zip(filled, titles, metrics, strict=True):
        named = len(set(metrics)) > 1 and (not title or len(own.metrics()) > 1)
        headings.append(f"{title or data}, {metric_title}" if named else title or data)
        marked = own.marked(own.models, metric)
        scores.append(dict(zip(map(own.title, own.models), marked, strict=True)))
        for model in own.models:
            groups.setdefault(own.title(model), own.group(model))
    order = list(dict.fromkeys([*declared.groups, OTHER_GROUP, *TRACKS.values()]))
    grouped = declared.groups or len(set(groups.values())) > 1
    names = sorted(groups, key=lambda name: order.index(groups[name]))
    # A heading may name the benchmark alone, and a reader must still learn the split.
    origins = (own.models[0].manifest.data for _, own, _ in filled)
    splits = dict.fromkeys(f"{data.title} {data.split}" for data in origins)
    table = Table(
        f"{metrics[0] if len(set(metrics)) == 1 else 'Scores'} by benchmark",
        ["Model", *headings],
        [[name, *(column.get(name) for column in scores)] for name in names],
        caption=[f"Splits: {'; '.join(splits)}."] if splits else (),
        groups=[groups[name] for name in names] if grouped else (),
    )
    return captioned(table, declared, *((own, own.models) for _, own in columns))


def _data_titles(models: Sequence[ModelResult], declared: Declaration) -> list[str]:
    """Return each benchmark's title, with its split and gold where columns differ in those."""
    origins = [model.manifest.data for model in models]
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


def ablation_table(rows: TableRows) -> Table:
    """Lay out arms named `MODEL, FIRST, SECOND`. The last part, or `across`, is the column."""
    declared, arms = rows.declared, _arms(rows.models)
    models = [model for model, _ in arms]
    if rows.models and not models:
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
    for metric in rows.metrics():
        scores: dict[tuple[tuple[str, ...], str], Number | None] = {}
        for name in dict.fromkeys(line[0] for line in lines):
            own = {at: model for at, model in zip(places, models, strict=True) if at[0][0] == name}
            scores |= zip(own, rows.marked(list(own.values()), metric), strict=True)
        cells += [[shown(*line), *(scores.get((line, at)) for at in columns)] for line in lines]
        groups += [rows.metric_title(metric)] * len(lines)
    several = len(set(groups)) > 1
    table = Table(
        table_title(models, f"{'Scores' if several or not groups else groups[0]} by setting"),
        ["Model", *map(shown, columns)],
        cells,
        groups=groups if several else (),
    )
    return captioned(table, declared, (rows, models), best="each model's best")


def _arms(models: Sequence[ModelResult]) -> list[tuple[ModelResult, list[str]]]:
    """Return each arm with the parts of its name."""
    named = [
        (model, model.name.split(ARM_SEPARATOR)) for model in models if model.manifest.method.prompt
    ]
    bases = {parts[0] for _, parts in named if parts[1:]}
    arms = []
    for model, parts in named:
        if parts[0] in bases:
            arms.append((model, parts if parts[1:] else [*parts, "default"]))
        elif sum(model_id(other) == model_id(model) for other, _ in named) > 1:
            # Named by hand, so the whole name is the arm's.
            arms.append((model, [model_id(model), model.name]))
    return arms


def _places(
    arms: Sequence[tuple[ModelResult, list[str]]], across: str | None
) -> list[tuple[tuple[str, ...], str]]:
    """Return each arm's row and column."""
    position = -1 if across is None or not arms else _position_of(across, arms)
    places = []
    for _, parts in arms:
        rest = list(parts)
        column = rest.pop(position)
        places.append((tuple(rest), column))
    return places


def _position_of(setting: str, arms: Sequence[tuple[ModelResult, list[str]]]) -> int:
    """Find which part of the arms' names stands for the setting."""
    settings = [settings_of(model.manifest) for model, _ in arms]
    if not all(setting in own for own in settings):
        raise unknown_choice("setting", setting, settings[0])
    # Every custom prompt is published under one name.
    values = [
        model.manifest.method.prompt_digest if setting == "prompt" else own[setting]
        for (model, _), own in zip(arms, settings, strict=True)
    ]
    for position in range(1 - min(len(parts) for _, parts in arms), 0):
        labels = [parts[position] for _, parts in arms]
        if len(set(zip(values, labels, strict=True))) == len(set(values)) >= len(set(labels)) > 1:
            return position
    raise InputError(f"No part of the runs' names stands for {setting}. Remove `across`.")


def _natural(text: str) -> list[tuple[str, float]]:
    """Sort defaults first, and 5-shot before 10-shot."""
    parts = re.findall(r"(\D*)(\d+(?:\.\d+)?)?", "" if "default" in text else text.casefold())
    return [*((words, float(number or 0)) for words, number in parts), (text, 0)]
