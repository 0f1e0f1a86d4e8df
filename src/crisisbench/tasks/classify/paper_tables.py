"""The paper's tables of labels, made from stored aggregates and never from the data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from crisisbench.core.manifest import RECORDED
from crisisbench.core.notices import has_notice
from crisisbench.core.scores import Scores
from crisisbench.core.tables import Cell, Number, Table, optional_figure
from crisisbench.models.providers import same_model
from crisisbench.models.registry import Listing, listing_named
from crisisbench.render.reported import reported_figures, reported_note
from crisisbench.scoring.labels import PAPER_METRICS
from crisisbench.scoring.voting import CONSENSUS
from crisisbench.store.published import UNNAMED, PublishedRun, Reported
from crisisbench.tasks.captions import captioned, rows_where, table_title
from crisisbench.tasks.classify import scorer
from crisisbench.tasks.classify.tracks import base_model, is_tuned, track
from crisisbench.tasks.declarations import Declaration, Sources, any_match
from crisisbench.tasks.table_rows import ModelRow, RowBuilder, mean_of

_REPORTED = "Reported"
# More models than this fit across a page only with sideways headings and no spread.
_MAX_LEVEL_MODELS = 5

# A table, and the models in it.
_Built = tuple[Table, Sequence[ModelRow]]


def paper_table(declared: Declaration, sources: Sources[Scores]) -> Table:
    if not declared.reported:
        sources = replace(sources, reported=None)
    table, rows = _KINDS[declared.kind](RowBuilder(declared, scorer, track), sources)
    clauses = [] if declared.kind == "agreement" else caveats(rows)
    notes = [*sources.notes, *table.notes]
    if sources.reported and reported_note(sources.reported) in table.notes:
        clauses.append(
            f"reported rows are cited from {_authors(sources.reported)} and are not like for like"
        )
    return captioned(replace(table, notes=notes), declared, rows, clauses)


def caveats(rows: Sequence[ModelRow]) -> list[str]:
    def seen_in_training(run: PublishedRun[Scores]) -> bool:
        return has_notice(run.publication.notices, "seen_in_training")

    clauses = list(_gold_labellers(rows))
    if names := rows_where(rows, seen_in_training):
        clauses.append(f"{names} saw some of these examples in training")
    if any(run.scores.non_answers for row in rows for run in row.runs):
        clauses.append("a non-answer counts as wrong")
    if any(row.track.name == RECORDED for row in rows):
        clauses.append("recorded runs used the authors' own prompt")
    return clauses


def _gold_labellers(rows: Sequence[ModelRow]) -> Iterator[str]:
    """Only those that have no row: the caption names the rows that made the gold."""
    named = {row.manifest.data.gold_models for row in rows if row.runs[0].publication.made_gold}
    splits: dict[tuple[str, ...], dict[str, None]] = {}
    for data in (row.manifest.data for row in rows):
        if data.gold_models and data.gold_models not in named:
            splits.setdefault(data.gold_models, {})[data.split] = None
    for labellers, names in splits.items():
        where = f"{' and '.join(names)} {'splits' if len(names) > 1 else 'split'}"
        yield f"{', '.join(labellers)} helped to make the gold labels of the {where}"


def _authors(reported: Reported) -> str:
    return reported.source.partition(",")[0]


def _title(rows: Sequence[ModelRow], subject: str) -> str:
    examples = f" ({rows[0].runs[0].scores.n:,} examples)" if rows else ""
    return table_title(rows, subject) + examples


def _score_table(
    build: RowBuilder, rows: Sequence[ModelRow], groups: Sequence[str], subject: str
) -> Table:
    metrics = build.declared.metrics or PAPER_METRICS
    build.require(rows, metrics)
    titles = [build.metric_title(metric, rows) for metric in metrics]
    columns: list[Sequence[Cell]] = [build.ranked(rows, metric) for metric in metrics]
    counts = [[run.scores.non_answers for run in row.runs] for row in rows]
    if any(map(any, counts)):
        titles.append("Non-answers")
        columns.append(
            [
                replace(mean_of(own, 1, build.declared), shown="none") if own[1:] else own[0]
                for own in counts
            ]
        )
    cells = [[row.title, *own] for row, *own in zip(rows, *columns, strict=True)]
    methods = [row.track.name for row in rows]
    return Table(_title(rows, subject), ["Model", *titles], cells, groups=groups, methods=methods)


def _with_reported(
    table: Table,
    declared: Declaration,
    rows: Sequence[ModelRow],
    reported: Reported | None,
    *,
    everything: bool,
) -> Table:
    """A reported row goes under our row of its name, or else in a last group."""
    if reported is None:
        return table
    beside: dict[int, list[list[Cell]]] = {}
    for cited in reported.rows:
        figures = reported_figures(reported, cited, declared.metrics or PAPER_METRICS)
        figures += [None] * (len(table.columns) - len(figures) - 1)
        name = declared.names.get(cited.name, cited.name)
        same = (at for at, row in enumerate(rows) if any_match([name], (row.name, row.title)))
        place = next(same, len(rows))
        if any(figures) and (everything or place < len(rows) or declared.matches(cited.name)):
            title = f"{rows[place].title} (reported)" if place < len(rows) else name
            beside.setdefault(place, []).append([title, *figures])
    if not beside:
        return table
    own = [*([row] for row in table.rows), []]
    headings = [*(table.groups or ["This study"] * len(rows)), _REPORTED]
    lines = [
        (heading, cells)
        for place, heading in enumerate(headings)
        for cells in (*own[place], *beside.get(place, ()))
    ]
    grouped = table.groups or len(rows) in beside
    return replace(
        table,
        rows=[cells for _, cells in lines],
        groups=[heading for heading, _ in lines] if grouped else (),
        methods=[
            method
            for place in range(len(headings))
            for method in (
                *table.methods[place : place + 1],
                *["reported"] * len(beside.get(place, ())),
            )
        ],
        notes=[reported_note(reported)],
    )


def _scores(build: RowBuilder, sources: Sources[Scores]) -> _Built:
    rows, declared = build.rows(sources.runs), build.declared
    table = _score_table(build, rows, build.groups(rows), "Scores")
    everything = not declared.models
    return _with_reported(table, declared, rows, sources.reported, everything=everything), rows


def _tuning(build: RowBuilder, sources: Sources[Scores]) -> _Built:
    """Each base model, then what was tuned from it."""
    found, declared = build.all_rows(sources.runs), build.declared
    bases = [_base(row) for row in found if _is_tuned(row)]
    bases += [_base(row) for row in found if declared.matches(*row.aliases)]
    families: dict[str, list[ModelRow]] = {}
    for row in found:
        if same := [base for base in bases if same_model(base, _base(row))]:
            families.setdefault(same[0], []).append(row)
    rows, groups = [], []
    for base, family in sorted(families.items(), key=lambda item: len(item[1]) == 1):
        name = declared.names.get(base, base.rpartition("/")[2])
        rows += sorted(family, key=_is_tuned)
        groups += [f"From {name}" if family[1:] else "Others"] * len(family)
    table = _score_table(build, rows, groups if len(set(groups)) > 1 else (), "Fine-tuning")
    return _with_reported(table, declared, rows, sources.reported, everything=False), rows


def _listing(row: ModelRow) -> Listing | None:
    """A served model's id may be withheld, and then only the run's name tells."""
    return listing_named(row.manifest.model_name if row.model == UNNAMED else row.model)


def _is_tuned(row: ModelRow) -> bool:
    listing = _listing(row)
    return is_tuned(row.manifest) or bool(listing and listing.base)


def _base(row: ModelRow) -> str:
    listing = _listing(row)
    return (listing.base or listing.model_id) if listing else base_model(row.manifest)


def _labels(build: RowBuilder, sources: Sources[Scores]) -> _Built:
    rows, measure = build.rows(sources.runs), build.declared.measure
    sideways = len(rows) > _MAX_LEVEL_MODELS
    if sideways and "spread" not in build.declared.model_fields_set:
        build = replace(build, declared=build.declared.model_copy(update={"spread": "none"}))
    labels = rows[0].runs[0].scores.labels if rows else {}
    cells: list[list[Cell]] = [
        [
            build.label_title(label, rows),
            counts.support,
            *build.ranked(rows, f"{measure}:{label}", digits=2),
        ]
        for label, counts in labels.items()
    ]
    columns = ["Label", "Examples", *(row.title for row in rows)]
    title = _title(rows, f"{measure.capitalize()} by label")
    return Table(title, columns, cells, sideways=sideways), rows


def _ensembles(build: RowBuilder, sources: Sources[Scores]) -> _Built:
    declared, metrics = build.declared, build.declared.metrics or ()
    rows = build.rows([run for run in sources.runs if run.manifest.method.kind == "vote"])
    build.require(rows, metrics)
    scores = [build.ranked(rows, metric) for metric in metrics]
    cells: list[list[Cell]] = [
        [row.title, *_consensus(row, declared), *own]
        for row, *own in zip(rows, *scores, strict=True)
    ]
    reported = sources.reported
    for cited in reported.consensus if reported else ():
        given = (cited.unanimous, cited.partial, cited.split)
        shares = [part / sum(given) for part in given]
        cells.append(
            [
                declared.names.get(cited.name, cited.name),
                cited.examples,
                *(round(share * cited.examples) for share in shares),
                *(Number(100 * share, digits=1) for share in shares),
                *[None] * len(metrics),
            ]
        )
    levels = [level.capitalize() for level in CONSENSUS]
    columns = ["Voters", "Examples", *levels, *(f"{level}, %" for level in levels)]
    cited_rows = len(cells) - len(rows)
    return Table(
        table_title(rows, "Agreement within votes"),
        [*columns, *(build.metric_title(metric, rows) for metric in metrics)],
        cells,
        [reported_note(reported)] if reported and cited_rows else [],
        caption=["Examples on which all voters, at least two, or no two gave one answer."],
        groups=["This study"] * len(rows) + [_REPORTED] * cited_rows if cited_rows else (),
    ), rows


def _consensus(row: ModelRow, declared: Declaration) -> Iterator[Cell]:
    examples = row.runs[0].publication.examples
    counts = [[run.publication.consensus.get(level, 0) for run in row.runs] for level in CONSENSUS]
    yield examples
    yield from (mean_of(own, 1, declared) if own[1:] else own[0] for own in counts)
    yield from (mean_of([100 * count / examples for count in own], 1, declared) for own in counts)


def _agreement(build: RowBuilder, sources: Sources[Scores]) -> _Built:
    declared, recorded = build.declared, sources.agreement
    digits = 3 if declared.digits is None else declared.digits
    rows = [row for row in build.rows(sources.runs) if row.track.name != RECORDED]
    cells: list[list[Cell]] = [
        [
            declared.names.get(group.name, group.name),
            group.raters,
            *(
                optional_figure(kappa, digits=digits)
                for kappa in (group.fleiss_kappa, group.expert_kappa)
            ),
        ]
        for group in (recorded.groups if recorded else ())
    ]
    groups = ["Recorded by the benchmark's authors"] * len(cells) + ["This study"] * len(rows)
    for row in rows:
        kappas = [kappa for run in row.runs if (kappa := run.publication.expert_kappa) is not None]
        mean = mean_of(kappas, digits, declared) if kappas else None
        cells.append([row.title, len(row.runs), None, mean])
    return Table(
        table_title(rows, "Agreement with the experts"),
        ["Raters", "Count", "Fleiss' kappa", "Mean Cohen's kappa against the experts"],
        cells,
        [recorded.credit] if recorded else [],
        caption=[
            "Kappas cover all rows, with a non-answer as a class of its own; the experts' last "
            "column is the mean over their own pairs."
        ],
        groups=groups if recorded and rows else (),
    ), rows


_KINDS: dict[str, Callable[[RowBuilder, Sources[Scores]], _Built]] = {
    "scores": _scores,
    "tuning": _tuning,
    "labels": _labels,
    "ensembles": _ensembles,
    "agreement": _agreement,
}
TABLE_KINDS = tuple(_KINDS)
