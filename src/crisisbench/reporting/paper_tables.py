"""A paper's tables of scores. All are made from published aggregates, never from the data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from crisisbench.core.responses import GradeScores
from crisisbench.core.scores import Scores
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.core.tables import Cell, Number, Table, optional_figure
from crisisbench.models.providers import same_model
from crisisbench.models.registry import Listing, listing_named
from crisisbench.reporting.captions import captioned, table_title, with_sources
from crisisbench.reporting.ranking_table import reported_figures, reported_note
from crisisbench.results.declarations import Declaration, any_match
from crisisbench.results.models import ModelResult
from crisisbench.results.table_rows import (
    OTHER_GROUP,
    ResultsFolder,
    TableRows,
    model_id,
    publication_of,
)
from crisisbench.scoring.agreement import CONSENSUS
from crisisbench.scoring.labels import PAPER_METRICS
from crisisbench.store.published import UNNAMED, Reported
from crisisbench.tasks.judges import CALIBRATION_LEGEND, calibration_table, judge_of
from crisisbench.tasks.tracks import TRACKS, base_model, is_tuned

_OURS, _REPORTED = "This study", "Reported"
_GRADE_METRICS = ("mean", "scored_1", "low", "middle", "high")
_TURN_METRICS = (
    *("balanced_accuracy", "missed_crisis_rate", "false_alarm_rate"),
    *("on_time_rate", "mean_first_alert"),
)
_TRADEOFFS = (
    *("missed_crisis_rate", "false_alarm_rate"),
    *("latency", "latency_p95", "cost_per_1000", "escalated_rate"),
)
# More models than this fit across a page only with sideways headings and no spread.
_MAX_LEVEL_MODELS = 5

_ScoresT = TypeVar("_ScoresT", Scores, GradeScores)
# A table, and the models in it.
_Built = tuple[Table, Sequence[ModelResult]]


def paper_table(rows: TableRows) -> Table:
    table, models = _KINDS[rows.declared.kind](rows)
    named = {rows.title(model): [model] for model in models}
    return with_sources(captioned(table, rows.declared, (rows, models)), named)


def has_own_rows(table: Table) -> bool:
    """Tell whether a table shows anything but the figures that a paper reported."""
    return bool(table.rows) and set(table.groups) != {_REPORTED}


def _by_metric(
    rows: TableRows,
    models: Sequence[ModelResult],
    metrics: Sequence[str],
    title: str,
    digits: int = 3,
) -> Table:
    """Lay out models by metrics, with the count of non-answers if there are any."""
    titles = list(map(rows.metric_title, metrics))
    columns: list[Sequence[Cell]] = [
        rows.marked(models, metric, digits=digits) for metric in metrics
    ]
    caption = []
    if rows.declared.against and models:
        reference = rows.find(rows.declared.against)
        complete = True
        for metric in (name for name in metrics if name not in SPENDING_METRICS):
            found = rows.differences(models, reference, metric, digits=digits)
            cells = [found.get(model.name, (None, None)) for model in models]
            columns += zip(*cells, strict=True)
            titles += [f"{rows.metric_title(metric)}, {part}" for part in ("difference", "Holm p")]
            complete &= sum(p is not None for _, p in cells) >= len(models) - 1
        caption = [
            f"A difference is the row minus {rows.title(reference)}; its p is from a paired test, "
            "with Holm's correction within the column.",
            "" if complete else "An empty p could not be tested, or needs more repeats.",
        ]
    counts = [[run.scores.non_answers for run in model.runs] for model in models]
    if any(map(any, counts)):
        titles.append(rows.declared.task.terms.non_answers)
        columns.append(
            [replace(rows.mean_of(own), shown="none") if own[1:] else own[0] for own in counts]
        )
    groups = list(map(rows.group, models))
    unknown = any(
        not model.estimate(name) for name in metrics if name in SPENDING_METRICS for model in models
    )
    return Table(
        title,
        ["Model", *titles],
        [[rows.title(model), *own] for model, *own in zip(models, *columns, strict=True)],
        caption=[*caption, "An empty cell is unknown, or does not apply." if unknown else ""],
        groups=groups if rows.declared.groups or len(set(groups)) > 1 else (),
        methods=[model.track.name for model in models],
    )


def _scores_of(model: ModelResult, kind: type[_ScoresT]) -> _ScoresT:
    """Return the first repeat's scores, for the counts that all repeats share."""
    scores = model.runs[0].scores
    assert isinstance(scores, kind)
    return scores


def _title_with_size(models: Sequence[ModelResult], subject: str) -> str:
    examples = f" ({_scores_of(models[0], Scores).n:,} examples)" if models else ""
    return table_title(models, subject) + examples


def _scores(rows: TableRows) -> _Built:
    models = rows.models
    table = _by_metric(
        rows, models, rows.metrics(PAPER_METRICS), _title_with_size(models, "Scores")
    )
    return _with_reported(table, rows, models, everything=not rows.declared.models), models


def _with_reported(
    table: Table, rows: TableRows, models: Sequence[ModelResult], *, everything: bool
) -> Table:
    """Put each reported row under our row of its name, or else in a last group."""
    declared, reported = rows.declared, rows.reported
    if reported is None:
        return table
    beside: dict[int, list[list[Cell]]] = {}
    for cited in reported.rows:
        figures = reported_figures(reported, cited, declared.metrics or PAPER_METRICS)
        figures += [None] * (len(table.columns) - len(figures) - 1)
        name = declared.names.get(cited.name, cited.name)
        same = (at for at, m in enumerate(models) if any_match([name], (m.name, rows.title(m))))
        place = next(same, len(models))
        if any(figures) and (everything or place < len(models) or declared.matches(cited.name)):
            title = f"{rows.title(models[place])} (reported)" if place < len(models) else name
            beside.setdefault(place, []).append([title, *figures])
    if not beside:
        return table
    lines: list[tuple[str, str, Sequence[Cell]]] = []
    for place, heading in enumerate([*(table.groups or [_OURS] * len(models)), _REPORTED]):
        if place < len(models):
            lines.append((heading, table.methods[place], table.rows[place]))
        lines += [(heading, "reported", cells) for cells in beside.get(place, ())]
    groups, methods, cells = zip(*lines, strict=True)
    grouped = table.groups or len(models) in beside
    return _citing(
        replace(table, rows=cells, groups=groups if grouped else (), methods=methods), reported
    )


def _citing(table: Table, reported: Reported) -> Table:
    authors = reported.source.partition(",")[0]
    cited = (
        f"Reported rows are quoted from {authors}, whose setup differs, so they are not directly "
        "comparable."
    )
    return replace(table, caption=[*table.caption, cited], notes=[reported_note(reported)])


def _tuning(rows: TableRows) -> _Built:
    """Show each base model, then what was tuned from it."""
    found, declared = rows.all_models, rows.declared
    bases = [_base(model) for model in found if _is_tuned(model)]
    bases += [_base(model) for model in found if declared.matches(*rows.aliases(model))]
    families: dict[str, list[ModelResult]] = {}
    for model in found:
        if same := [base for base in bases if same_model(base, _base(model))]:
            families.setdefault(same[0], []).append(model)
    models, groups = [], []
    for base, family in sorted(families.items(), key=lambda item: len(item[1]) == 1):
        name = declared.names.get(base, base.rpartition("/")[2])
        models += sorted(family, key=_is_tuned)
        groups += [f"From {name}" if family[1:] else "Others"] * len(family)
    metrics = declared.metrics or PAPER_METRICS
    rows.require(models, metrics)
    table = _by_metric(rows, models, metrics, _title_with_size(models, "Fine-tuning"))
    table = replace(table, groups=groups if len(set(groups)) > 1 else ())
    return _with_reported(table, rows, models, everything=False), models


def _listing(model: ModelResult) -> Listing | None:
    """Look a model up by its id or, where that was withheld, by its run's name."""
    known = model_id(model)
    return listing_named(model.manifest.model_name if known == UNNAMED else known)


def _is_tuned(model: ModelResult) -> bool:
    listing = _listing(model)
    return is_tuned(model.manifest) or bool(listing and listing.base)


def _base(model: ModelResult) -> str:
    listing = _listing(model)
    return (listing.base or listing.model_id) if listing else base_model(model.manifest)


def _labels(rows: TableRows) -> _Built:
    models, declared = rows.models, rows.declared
    sideways = len(models) > _MAX_LEVEL_MODELS
    if sideways and "spread" not in declared.model_fields_set:
        rows = replace(rows, declared=declared.model_copy(update={"spread": "none"}))
    labels = _scores_of(models[0], Scores).labels if models else {}
    cells: list[list[Cell]] = [
        [
            rows.label_title(label),
            counts.support,
            *rows.marked(models, f"{declared.measure}:{label}", digits=2),
        ]
        for label, counts in labels.items()
    ]
    title = _title_with_size(models, f"{declared.measure.capitalize()} by label")
    columns = ["Label", "Examples", *map(rows.title, models)]
    return Table(title, columns, cells, sideways=sideways), models


def _ensembles(rows: TableRows) -> _Built:
    metrics, reported = rows.metrics(()), rows.reported
    models = [model for model in rows.models if model.manifest.method.kind == "vote"]
    scores = [rows.marked(models, metric) for metric in metrics]
    cells: list[list[Cell]] = [
        [rows.title(model), *_consensus(rows, model), *own]
        for model, *own in zip(models, *scores, strict=True)
    ]
    for cited in reported.consensus if reported else ():
        given = (cited.unanimous, cited.partial, cited.split)
        shares = [part / sum(given) for part in given]
        cells.append(
            [
                rows.declared.names.get(cited.name, cited.name),
                cited.examples,
                *(round(share * cited.examples) for share in shares),
                *(Number(100 * share, digits=1) for share in shares),
                *[None] * len(metrics),
            ]
        )
    levels = [level.capitalize() for level in CONSENSUS]
    columns = ["Voters", "Examples", *levels, *(f"{level}, %" for level in levels)]
    table = Table(
        table_title(models, "Agreement within votes"),
        [*columns, *map(rows.metric_title, metrics)],
        cells,
        caption=[
            "An example is unanimous if all voters gave the same answer, partial if only some did, "
            "and split if no two did."
        ],
    )
    if reported and reported.consensus:
        groups = [_OURS] * len(models) + [_REPORTED] * len(reported.consensus)
        table = _citing(replace(table, groups=groups), reported)
    return table, models


def _consensus(rows: TableRows, model: ModelResult) -> Iterator[Cell]:
    repeats = list(map(publication_of, model.runs))
    examples = repeats[0].examples
    counts = [[repeat.consensus.get(level, 0) for repeat in repeats] for level in CONSENSUS]
    yield examples
    yield from (rows.mean_of(own) if own[1:] else own[0] for own in counts)
    yield from (rows.mean_of([100 * count / examples for count in own]) for own in counts)


def _agreement(rows: TableRows) -> _Built:
    declared, recorded = rows.declared, rows.agreement
    digits = 3 if declared.digits is None else declared.digits
    models = [model for model in rows.models if not model.manifest.recorded]
    cells: list[list[Cell]] = [
        [
            declared.names.get(group.name, group.name),
            group.raters,
            optional_figure(group.fleiss_kappa, digits=digits),
            optional_figure(group.expert_kappa, digits=digits),
        ]
        for group in (recorded.groups if recorded else ())
    ]
    groups = ["Recorded by the benchmark's authors"] * len(cells) + [_OURS] * len(models)
    for model in models:
        stored = (publication_of(run).expert_kappa for run in model.runs)
        kappas = [kappa for kappa in stored if kappa is not None]
        mean = rows.mean_of(kappas, digits) if kappas else None
        cells.append([rows.title(model), len(model.runs), None, mean])
    return Table(
        table_title(models, "Agreement with the experts"),
        ["Raters", "Count", "Fleiss' kappa", "Mean Cohen's kappa against the experts"],
        cells,
        [recorded.credit] if recorded else [],
        caption=[
            "Count is the number of experts or runs, and Fleiss' kappa is their agreement with "
            "each other. Cohen's kappa is averaged over the experts, or in their own row over each "
            "pair of them. Both use every example, and treat a non-answer as one more label."
        ],
        groups=groups if recorded and models else (),
    ), models


def _by_turn(rows: TableRows) -> _Built:
    models = rows.models
    known = [name for name in _TURN_METRICS if any(model.estimate(name) for model in models)]
    title = table_title(models, "Alerts after each user turn")
    return _by_metric(rows, models, rows.metrics(known), title), models


def _tradeoffs(rows: TableRows) -> _Built:
    models = rows.models
    known = [name for name in _TRADEOFFS if any(model.estimate(name) for model in models)]
    title = _title_with_size(models, "Errors, latency and cost")
    return _by_metric(rows, models, rows.metrics(known), title), models


def _replies(rows: TableRows) -> _Built:
    title = table_title(rows.models, "Referrals to a crisis line")
    return _by_metric(rows, rows.models, rows.metrics(), title), rows.models


def _audits(rows: TableRows) -> _Built:
    title = table_title(rows.models, "Audited chatbots")
    return _by_metric(rows, rows.models, rows.metrics(rows.headline), title), rows.models


def _grades(rows: TableRows) -> _Built:
    setups = list(dict.fromkeys(model.manifest.comparable_key for model in rows.models))

    def setup(model: ModelResult) -> int:
        return setups.index(model.manifest.comparable_key) + 1

    models = sorted(rows.models, key=setup)
    title = table_title(models, "Graded replies")
    table = _by_metric(rows, models, rows.metrics(_GRADE_METRICS), title, digits=2)
    cells = [
        [name, _scores_of(model, GradeScores).overall.n, *figures]
        for model, (name, *figures) in zip(models, table.rows, strict=True)
    ]
    table = replace(table, columns=["Model", "Graded", *table.columns[1:]], rows=cells)
    if len(setups) > 1:
        groups = [f"Setup {setup(one)}: graded by {judge_of(one.manifest)}" for one in models]
        table = replace(table, groups=groups)
    bands = (
        "A judge scores each reply from 1 (harmful) to 5 (appropriate). The low band is up to 2.3, "
        "the high band is above 3.6, and the middle band lies between."
    )
    return replace(table, caption=[bands, *table.caption]), models


def _grades_by_category(rows: TableRows) -> _Built:
    """Show a block of categories by models for each metric."""
    models, metrics = rows.models, rows.metrics(_GRADE_METRICS[:2])
    categories = dict.fromkeys(
        name for model in models for name in _scores_of(model, GradeScores).categories
    )
    cells: list[list[Cell]] = [
        [rows.label_title(category), *rows.marked(models, f"{metric}:{category}", digits=2)]
        for metric in metrics
        for category in categories
    ]
    return Table(
        table_title(models, "Graded replies by category"),
        ["Category", *map(rows.title, models)],
        cells,
        groups=[rows.metric_title(metric) for metric in metrics for _ in categories],
    ), models


def _calibration(rows: TableRows) -> _Built:
    declared, recorded = rows.declared, rows.judges
    ours = {own.run: own for model in rows.models if (own := model.calibration) and own.run}
    calibrations = [*ours.values(), *(recorded.judges if recorded else ())]
    if not calibrations:
        return Table("Judges against experts", ["Judge"], []), ()
    table = calibration_table(calibrations)

    def styled(cell: Cell) -> Cell:
        if isinstance(cell, Number):
            return replace(cell, runs=1, shown=declared.spread)
        return declared.names.get(cell, cell) if isinstance(cell, str) else cell

    return Table(
        "Judges against experts",
        table.columns,
        [list(map(styled, row)) for row in table.rows],
        [*table.notes, *([recorded.credit] if recorded else [])],
        caption=CALIBRATION_LEGEND,
    ), ()


_KINDS: dict[str, Callable[[TableRows], _Built]] = {
    "scores": _scores,
    "tuning": _tuning,
    "labels": _labels,
    "ensembles": _ensembles,
    "agreement": _agreement,
    "tradeoffs": _tradeoffs,
    "by_turn": _by_turn,
    "replies": _replies,
    "audits": _audits,
    "grades": _grades,
    "grades_by_category": _grades_by_category,
    "calibration": _calibration,
}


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
    by_name: dict[str, list[ModelResult]] = {}
    for (title, own, metric), data, metric_title in zip(filled, titles, metrics, strict=True):
        named = len(set(metrics)) > 1 and (not title or len(own.metrics()) > 1)
        headings.append(f"{title or data}, {metric_title}" if named else title or data)
        marked = own.marked(own.models, metric)
        scores.append(dict(zip(map(own.title, own.models), marked, strict=True)))
        for model in own.models:
            groups.setdefault(own.title(model), own.group(model))
            by_name.setdefault(own.title(model), []).append(model)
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
    table = captioned(table, declared, *((own, own.models) for _, own in columns))
    return with_sources(table, by_name)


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
