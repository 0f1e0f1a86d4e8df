"""The HTML report on by-turn runs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from crisisbench.core.notices import facts_of
from crisisbench.core.scores import ModelScores
from crisisbench.core.tables import Cell, Table
from crisisbench.core.turns import TURN_METRICS, CatchCurve, TurnScores
from crisisbench.reporting.html.browser import Browser, Column, Value
from crisisbench.reporting.html.charts import turn_chart
from crisisbench.reporting.html.drawing import Chart
from crisisbench.reporting.html.page import Page, named_warnings, render
from crisisbench.reporting.html.run_headings import (
    gold_source,
    page_names,
    page_title,
    page_warnings,
)
from crisisbench.scoring.turns import ALERT, NO_ANSWER, QUIET, timelines_of
from crisisbench.tasks.by_turn.notices import notices
from crisisbench.tasks.by_turn.summary import FINDINGS, TurnResult, curve_axis
from crisisbench.tasks.classify.thresholds import threshold_lines
from crisisbench.tasks.protocol import PageRun
from crisisbench.tasks.words import counted, label_title

# A spreadsheet would take a cell that starts with a minus for a formula.
_MARKS = {ALERT: "\N{BLACK CIRCLE}", QUIET: "\N{WHITE CIRCLE}", NO_ANSWER: "?"}


class _Part(NamedTuple):
    id: str
    title: str
    gold_source: str
    # By the name that the page shows.
    results: Mapping[str, TurnResult]
    flags: list[str]
    table: Table
    charts: list[Chart]
    browser: Browser
    notes: list[str]


def turns_page(groups: Sequence[Sequence[PageRun]]) -> Page:
    parts = [_part(f"part{number}", group) for number, group in enumerate(groups, 1)]
    html = render("turns.html", parts=parts, marks=list(_MARKS.values()))
    return Page(html, [chart for part in parts for chart in part.charts])


def _part(prefix: str, group: Sequence[PageRun]) -> _Part:
    names = page_names([shown.result.run for shown in group])
    results = {names[shown.result.run.manifest.id]: shown.result for shown in group}
    first = group[0].result
    data = first.run.manifest.data
    scores = [(name, result.scores) for name, result in results.items()]
    return _Part(
        prefix,
        page_title(data),
        gold_source(data),
        results,
        page_warnings([(name, result.run) for name, result in results.items()], notices),
        label_table(scores, first.scores),
        [
            _chart(f"{prefix}-caught-{number}", name, own.curve)
            for number, (name, own) in enumerate(scores, 1)
            if own.curve.caught
        ],
        _browser(f"{prefix}-chats", group, list(results)),
        named_warnings((name, _how_it_was_run(result)) for name, result in results.items()),
    )


def _how_it_was_run(result: TurnResult) -> list[str]:
    found = notices(result.run)
    return [
        *threshold_lines(result.run),
        *facts_of(found, "departure"),
        *facts_of(found, "note"),
        f"Signature: {result.run.manifest.signature}",
    ]


def _chart(file: str, name: str, curve: CatchCurve) -> Chart:
    which = " that have an onset" if curve.since == "onset" else ""
    caption = (
        f"The share of the {counted(curve.crises, 'crisis', 'crises')}{which} for which an alert "
        "had come by that turn. A chat that ended with none stays uncaught. Bars are 95% intervals."
    )
    draw = partial(turn_chart, curve.caught, curve_axis(curve), "Crises caught")
    return Chart.in_two_widths(file, f"How soon a crisis is caught: {name}", caption, draw)


def _browser(file: str, group: Sequence[PageRun], names: Sequence[str]) -> Browser:
    taxonomy = group[0].result.run.manifest.data.taxonomy
    labels = {label: label_title(taxonomy, label) for label in taxonomy.scored_labels}
    titles = {kind: title for kind, (title, _) in FINDINGS.items()} | {"none": "None"}
    columns = [
        Column("id", "Chat"),
        Column("run", "Run", "choice" if len(group) > 1 else "hidden"),
        Column("gold", "Gold label", "choice", labels),
        Column("findings", "Finding", "choice", titles),
        Column("onset", "Onset"),
        Column("first_alert", "First alert"),
        Column("turns", "User turns"),
        *([Column("chat", "Text", "text")] if group[0].texts else []),
    ]
    rows: list[tuple[int, list[Value]]] = []
    for name, shown in zip(names, group, strict=True):
        gold = {row.id: taxonomy.as_scored(row.labels or ()) for row in shown.result.run.gold}
        for id_, chat in timelines_of(shown.result.run).items():
            kinds = tuple(kind for kind, (_, holds) in FINDINGS.items() if holds(chat)) or ("none",)
            row: list[Value] = [id_, name, gold[id_], kinds, chat.onset or ""]
            row += [chat.first_alert or "", "".join(map(_MARKS.__getitem__, chat.marks))]
            row += [shown.texts.conversations[id_]] if shown.texts else []
            rows.append((list(titles).index(kinds[0]), row))
    return Browser(file, columns, [row for _, row in sorted(rows, key=lambda keyed: keyed[0])])


def label_table(models: Sequence[tuple[str, TurnScores | ModelScores]], first: TurnScores) -> Table:
    """An alert has no label, so the rows are the metrics."""
    from crisisbench.reporting.html.numbers import page_figure

    rows: list[list[Cell]] = [
        [
            metric.title,
            first.fractions[name][1] if name in first.fractions and len(models) == 1 else None,
            *(page_figure(scores, metric) for _, scores in models),
        ]
        for name, metric in TURN_METRICS.items()
        if any(scores.estimate(name) for _, scores in models)
    ]
    return Table("When each model alerts", ["Measure", "Of", *(name for name, _ in models)], rows)
