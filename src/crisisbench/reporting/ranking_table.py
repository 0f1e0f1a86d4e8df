"""The one table of a ranking, which the terminal, the pages and the README all show."""

from collections.abc import Iterable, Sequence
from typing import Literal

from crisisbench.core.details import MetricValue, estimate_text
from crisisbench.core.notices import facts_of
from crisisbench.core.scores import Metric
from crisisbench.core.tables import Cell, Number, Table, Tally, optional_figure
from crisisbench.results.models import LOCAL_WEIGHTS, MAKER, ModelResult
from crisisbench.results.ranking import Ranking
from crisisbench.scoring.labels import label_metric
from crisisbench.store.published import Reported, ReportedRow
from crisisbench.tasks.registry import task_of
from crisisbench.tasks.words import cost_on, duration

Style = Literal["terminal", "markdown", "page"]

STANDING = "Against the best"
STANDINGS = (
    "Tied means that the gap to the best could be chance. Worse means that a paired test finds a "
    "real gap (at 5%, after Holm's correction). A baseline, a constant answer or a model that "
    "seldom answers has no rank."
)
# Each track's name on a page, and what it means.
METHODS = {
    "zero-shot": ("Prompted", "a language model, given instructions alone"),
    "few-shot": ("With examples", "a language model, also shown labelled examples"),
    "fine-tuned": ("Fine-tuned", "a language model, trained further for this task"),
    "ensemble": ("Vote", "the majority answer of several models, or a cascade of two"),
    "detector": ("Classifier", "a model that only labels text, and takes no instructions"),
    "imported": ("Imported", "answers that were made elsewhere, by an unknown method"),
    "recorded": ("Recorded", "a language model that the benchmark's authors ran"),
    "baseline": ("Baseline", "a trivial rule, which any useful model must beat"),
}


def ranking_table(
    ranking: Ranking,
    style: Style = "terminal",
    *,
    reported: Reported | None = None,
    brief: bool = False,
) -> Table:
    """Build a row for each model, and for each of a paper's `reported` rows.

    A column that would say nothing is left out. A `brief` table has only what fits a terminal:
    the ranking's metric, its last two columns, which are the errors, and the non-answers.
    """
    models, metrics = ranking.models, ranking.columns
    if brief:
        metrics = metrics[:1] + metrics[1:][-2:]
    columns: dict[str, list[Cell]] = {"Model": [model.name for model in models]}
    if len(models) > 1:
        columns["Rank"] = [model.rank for model in models]
    for metric in metrics:
        whole = metric == metrics[0]
        columns[metric.heading] = [_figure(model, metric, style, whole=whole) for model in models]
        if whole and len(models) > 1:
            columns[STANDING] = [model.standing or model.unranked for model in models]
    non_answers = task_of(ranking.manifest).terms.non_answers
    columns[non_answers] = [mean_number(model.non_answers) for model in models]
    if not brief:
        columns |= _method_columns(models, metrics[0], style)
    shown = {title: cells for title, cells in columns.items() if cells != [None] * len(models)}
    rows = [list(row) for row in zip(*shown.values(), strict=True)]
    notes = []
    if ranking.untested_because:
        notes.append(
            f"Some gaps to the best are undecided, because {'; '.join(ranking.untested_because)}."
        )
    if reported:
        cited, cited_notes = _reported_rows(ranking, reported, metrics, style)
        rows += [[cells.get(title) for title in shown] for cells in cited]
        notes += cited_notes
    headings = [_narrow(title) if style == "terminal" else title for title in shown]
    return Table("", headings, rows, notes)


def _method_columns(
    models: Sequence[ModelResult], metric: Metric, style: Style
) -> dict[str, list[Cell]]:
    """Show how each model was run, and what that cost."""
    columns: dict[str, list[Cell]] = {}
    repeated = any(len(model.runs) > 1 or model.left_out for model in models)
    tracks = [model.track.name for model in models]
    if METHODS.keys() >= set(tracks):
        columns["Method"] = [METHODS[track][0] if style == "page" else track for track in tracks]
    if repeated:
        columns["Repeats"] = list(map(_repeats, models))
    if repeated and style == "page":
        spreads = (one.sd if one else None for one in (m.estimate(metric.name) for m in models))
        columns["Spread over repeats"] = [
            None if sd is None else MetricValue(sd, metric=metric) for sd in spreads
        ]
    seconds = (model.estimate("latency") for model in models)
    columns["Latency"] = [duration(one.value) if one else None for one in seconds]
    if any(model.cost for model in models):
        columns["Cost"] = [cost_on(model.manifest.provider, model.cost) for model in models]
    return columns | source_columns([[model] for model in models])


def source_columns(
    rows: Sequence[Sequence[ModelResult]], *, prompts: bool = True
) -> dict[str, list[Cell]]:
    """Show the prompt and the service of each row's models, where a reader could assume wrongly.

    That is where a prompt is the author's own or not everyone's, or a service is not the maker's.
    """
    models = [model for row in rows for model in row]

    def cells(values: Iterable[Iterable[str | None]]) -> list[Cell]:
        return [" / ".join(dict.fromkeys(filter(None, own))) or None for own in values]

    columns = {}
    used = {(model.manifest.data.benchmark, model.prompt) for model in models if model.prompt}
    differ = len(used) > len({benchmark for benchmark, _ in used})
    if prompts and (differ or any(prompt.startswith("custom") for _, prompt in used)):
        columns["Prompt"] = cells((model.prompt for model in row) for row in rows)
    if {model.served_by for model in models} - {None, MAKER, LOCAL_WEIGHTS}:
        columns["Served by"] = cells((model.served_by for model in row) for row in rows)
    return columns


def mean_number(mean: float) -> Number:
    """Show a mean of counts, with a decimal only where it needs one."""
    return Number(mean, digits=0 if mean.is_integer() else 1)


def notes_on(model: ModelResult) -> list[str]:
    """Return the warnings and departures that a row's footnotes give."""
    return [*facts_of(model.notices, "warning"), *facts_of(model.notices, "departure")]


def value_of(model: ModelResult, metric: Metric) -> MetricValue | None:
    if (estimate := model.estimate(metric.name)) is None:
        return None
    count = estimate.count and Tally(*estimate.count)
    return MetricValue(estimate.value, estimate.interval, metric=metric, count=count)


def _figure(model: ModelResult, metric: Metric, style: Style, *, whole: bool) -> Number | None:
    """Return a cell. Off a page, there is room for only the `whole` figure's spread."""
    if style == "page":
        return value_of(model, metric)
    number = model.number(metric.name) if model.complete else None
    return number if whole or number is None else Number(number.value)


def _repeats(model: ModelResult) -> Cell:
    made = len(model.runs) + len(model.left_out)
    counted = len(model.runs) if model.complete else 0
    return made if counted == made else f"{counted} of {made}"


def _narrow(title: str) -> str:
    """Break a heading into lines, so that a terminal fits more columns."""
    return "Vs\nbest" if title == STANDING else "\n".join(title.replace("-", "- ").split(" ", 1))


def reported_table(
    reported: Reported,
    title: str = "Reported by the paper, not ranked or tested",
    style: Style = "terminal",
) -> Table:
    """Show all of a paper's figures, for a split that has no ranking."""
    metrics = list(map(label_metric, reported.metrics))
    columns = ["Model", *(metric.heading for metric in metrics)]
    rows = [_reported_cells(reported, row, metrics, style) for row in reported.rows]
    cells = [[row.get(column) for column in columns] for row in rows]
    return Table(
        title, [one.replace("_", " ") for one in columns], cells, [reported_note(reported)]
    )


def _reported_cells(
    reported: Reported, row: ReportedRow, metrics: Iterable[Metric], style: Style
) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"Model": f"{row.name} (reported)"}
    for metric in metrics:
        if (value := row.metrics.get(metric.name)) is not None:
            as_printed = Number(value, digits=reported.digits)
            cells[metric.heading] = (
                MetricValue(value, metric=metric) if style == "page" else as_printed
            )
    return cells


def _reported_rows(
    ranking: Ranking, reported: Reported, metrics: Sequence[Metric], style: Style
) -> tuple[list[dict[str, Cell]], list[str]]:
    """Return a paper's rows by column, best first. One with no figure in any becomes a note."""

    def order(row: ReportedRow) -> float:
        value = row.metrics.get(metrics[0].name)
        return float("inf") if value is None else metrics[0].sort_key(value)

    rows, notes = [], [f"{reported_note(reported)} These rows are not ranked or tested."]
    for row in sorted(reported.rows, key=order):
        if any(metric.name in row.metrics for metric in metrics):
            rows.append(_reported_cells(reported, row, metrics, style))
        else:
            _, *others = _reported_cells(reported, row, ranking.metrics.values(), style).items()
            written = estimate_text if style == "page" else str
            figures = ", ".join(
                f"{heading} {written(one)}" for heading, one in others if isinstance(one, Number)
            )
            notes.append(f"For {row.name}, the paper gives only: {figures}.")
    return rows, notes


def reported_figures(reported: Reported, row: ReportedRow, metrics: Sequence[str]) -> list[Cell]:
    return [optional_figure(row.metrics.get(name), digits=reported.digits) for name in metrics]


def reported_note(reported: Reported) -> str:
    return f"Quoted from {reported.source}. {reported.caveat} An empty cell is unknown."
