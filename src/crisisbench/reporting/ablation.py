"""An ablation's table, whose caption says whether the models rank alike in every arm."""

import re
from collections.abc import Iterable, Sequence
from itertools import combinations

from crisisbench.core.errors import InputError, name_some, quoted, unknown_choice
from crisisbench.core.tables import Cell, Number, Table
from crisisbench.reporting.captions import captioned, table_title, with_sources
from crisisbench.results.models import ARM_SEPARATOR, ModelResult, settings_of
from crisisbench.results.ranking import beats, in_sentence
from crisisbench.results.table_rows import TableRows, model_id, publication_of
from crisisbench.scoring.pairing import LEVEL
from crisisbench.store.upgrade import shots_version
from crisisbench.tasks.words import and_list

_MOST_PAIRS = 3


def _ranking_across_arms(
    rows: TableRows, arms: Sequence[tuple[ModelResult, list[str]]], metric: str
) -> str:
    """Say whether any two models change places, and whether the paired test bears that out."""
    by, show = rows.metric(metric), rows.declared.display_name
    scored: dict[str, dict[str, ModelResult]] = {}
    for model, (name, *parts) in arms:
        if model.estimate(metric):
            scored.setdefault(show(name), {})[ARM_SEPARATOR.join(parts)] = model
    # For each two models that share several arms, their results in each of those.
    pairs = {
        (one, other): [(scored[one][arm], scored[other][arm]) for arm in shared]
        for one, other in combinations(sorted(scored), 2)
        if len(shared := sorted(scored[one].keys() & scored[other].keys())) > 1
    }
    if not pairs:
        return ""
    subject = f"The ranking by {in_sentence(by)}"
    swapped = {
        names: own
        for names, own in pairs.items()
        if any(beats(a, b, by) for a, b in own) and any(beats(b, a, by) for a, b in own)
    }
    if not swapped:
        tied = any(beats(a, b, by) == beats(b, a, by) for own in pairs.values() for a, b in own)
        ties = ", though some have equal scores" if tied else ""
        return f"{subject} holds across the arms: no two models change places{ties}."
    gaps = iter(rows.folder.gaps([pair for own in swapped.values() for pair in own], metric))
    real, undecided = [], False
    for names, own in swapped.items():
        found = [next(gaps) for _ in own]
        undecided |= any(gap is None or gap.p is None for gap in found)
        signs = {gap.delta > 0 for gap in found if gap and gap.p is not None and gap.p < LEVEL}
        if len(signs) > 1:
            real.append(names)
    if real:
        tested = f"For {_listed(real)}, each is significantly ahead in some arm"
    elif undecided:
        tested = "Not every reversal could be tested, and none was significant in both directions"
    else:
        tested = "No reversal is significant in both directions"
    return (
        f"{subject} does not hold across the arms: {_listed(swapped)} change places. {tested} "
        "(paired tests, with Holm's correction)."
    )


def _listed(pairs: Iterable[tuple[str, str]]) -> str:
    return name_some((and_list(quoted(pair)) for pair in pairs), _MOST_PAIRS, "; ")


def _shots_by_prompt(models: Sequence[ModelResult]) -> str:
    """Warn of runs from when a prompt's length decided which shots were drawn."""
    drawn = {
        (method.shots, method.prompt_digest)
        for model in models
        if (method := model.manifest.method).shots
        and shots_version(publication_of(model.runs[0]).recipe) == 1
    }
    if len(drawn) == len({count for count, _ in drawn}):
        return ""
    return "An earlier release drew the shots for each arm apart, so they may differ between arms."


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
        caption=[
            *(_ranking_across_arms(rows, arms, metric) for metric in rows.metrics()),
            _shots_by_prompt(models),
        ],
        groups=groups if several else (),
    )
    by_name: dict[str, list[ModelResult]] = {}
    for (line, _), model in zip(places, models, strict=True):
        by_name.setdefault(shown(*line), []).append(model)
    table = captioned(table, declared, (rows, models), best="Each model's best")
    # The arms' own names say which prompt each had.
    return with_sources(table, by_name, prompts=False)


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
