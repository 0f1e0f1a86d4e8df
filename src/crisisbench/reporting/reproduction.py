"""Published figures beside computed ones, as text and JSON."""

from crisisbench.core.tables import Block, Cell, Line, Number, Table, optional_figure
from crisisbench.papers.reproduce import CheckedFigure, Reproduction
from crisisbench.scoring.labels import label_metric


def reproduction_object(reproduction: Reproduction) -> dict[str, object]:
    return {
        "matches": reproduction.matches,
        "citation": reproduction.citation,
        "figures": [
            figure.model_dump(mode="json") | {"source": reproduction.tables[figure.table].source}
            for figure in reproduction.figures
        ],
        "unchecked": {key: skipped.model_dump() for key, skipped in reproduction.unchecked.items()},
        "golds": reproduction.golds,
        "gold_effects": [effect.model_dump(mode="json") for effect in reproduction.gold_effects],
    }


def reproduction_blocks(reproduction: Reproduction, *, unfold: bool = False) -> list[Block]:
    blocks: list[Block] = [Line(reproduction.citation, "bold")]
    for key, table in reproduction.tables.items():
        figures = [figure for figure in reproduction.figures if figure.table == key]
        shown = [figure for figure in figures if unfold or not table.folded or not figure.matches]
        if shown:
            columns = [
                table.heading,
                "Figure",
                "Published" if table.printed else "Expected",
                "Computed",
                "Matches",
            ]
            notes = [] if table.printed else [f"Not printed in the paper, but {table.source}."]
            blocks += ["", Table(table.title, columns, [_row(figure) for figure in shown], notes)]
        if hidden := len(figures) - len(shown):
            blocks += ["", f"{table.title}: {hidden:,} more figures match. --all lists them."]
    style = "bold green" if reproduction.matches else "bold red"
    return [
        *blocks,
        "",
        _gold_table(reproduction),
        "",
        Line(reproduction_line(reproduction), style),
    ]


def reproduction_line(reproduction: Reproduction) -> str:
    total = len(reproduction.figures)
    printed = sum(reproduction.tables[figure.table].printed for figure in reproduction.figures)
    if wrong := sum(not figure.matches for figure in reproduction.figures):
        lines = [f"{wrong:,} of {total:,} figures could not be reproduced."]
    else:
        unprinted = total - printed
        others = f", and so do {unprinted:,} that the paper does not print" if unprinted else ""
        lines = [
            f"All {printed:,} published figures that were checked match to the last digit{others}."
        ]
    for key, skipped in reproduction.unchecked.items():
        count = f" ({skipped.figures:,} figures)" if skipped.figures else ""
        lines.append(
            f"Not checked: {reproduction.tables[key].title.lower()}{count}. {skipped.reason}"
        )
    return "\n".join(lines)


def _row(figure: CheckedFigure) -> list[Cell]:
    digits = figure.digits and figure.digits + 2
    return [
        figure.row,
        figure.column,
        Number(figure.published, digits=figure.digits),
        optional_figure(figure.computed, digits=digits),
        "yes" if figure.matches else "NO",
    ]


def _gold_table(reproduction: Reproduction) -> Table:
    rows: list[list[Cell]] = [
        [
            effect.model,
            label_metric(effect.metric).title,
            *(Number(effect.scores[gold]) for gold in reproduction.golds),
            f"{effect.shift:+.3f}",
        ]
        for effect in reproduction.gold_effects
    ]
    return Table(
        "How far the choice of gold moves each model, as the mean of its runs",
        ["Model", "Metric", *reproduction.golds, "Shift"],
        rows,
        [f"{gold}: {by}." for gold, by in reproduction.golds.items()],
    )
