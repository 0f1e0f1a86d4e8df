"""All rankings on about one screen: models by benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from crisisbench.core.tables import Block, Cell, Footnotes, Line, Table
from crisisbench.reporting.ranking_tables import NOTHING_RANKED, best_reported
from crisisbench.reporting.rankings import RankedModel, Ranking
from crisisbench.reporting.verdict import verdict
from crisisbench.store.published import Reported
from crisisbench.tasks.words import counted

_MOST_ROWS, _MOST_COLUMNS, _MOST_WARNINGS, _MOST_NAMED = 15, 5, 5, 4


@dataclass
class _Row:
    name: str
    track: str
    # By the position of the ranking.
    results: dict[int, RankedModel] = field(default_factory=dict)

    @property
    def own(self) -> bool:
        return not all(model.published for model in self.results.values())


def overview_blocks(rankings: Sequence[Ranking], reported: Sequence[Reported]) -> list[Block]:
    """`reported` are for splits that have no ranking."""
    papers = ", ".join(f"{figures.benchmark} {figures.split}" for figures in reported)
    only_papers = [f"Only a paper's figures so far: {papers}."] if papers else []
    if not rankings:
        return [NOTHING_RANKED, *only_papers]
    first, (shown, others) = rankings[0], _columns(rankings)
    rows = _rows(shown)
    kept = _kept(rows)
    left_out = [
        counted(count, f"more {noun}")
        for noun, count in (
            ("model", len(rows) - len(kept)),
            ("ranking", len(others)),
        )
        if count
    ]
    places = [_short_place(ranking) for ranking in others]
    which = f" ({'; '.join(places[:_MOST_NAMED])}{'; ...' * (len(places) > _MOST_NAMED)})"
    return [
        Line(first.place, "bold"),
        *verdict(first),
        *(Line(warning, "yellow") for warning in first.warnings),
        "",
        *_table_blocks(shown, kept),
        *([f"Not shown: {' and '.join(left_out)}{which if places else ''}."] if left_out else []),
        *only_papers,
        "",
        f"One ranking in full: crisisbench leaderboard {first.data.filters}",
        "As a web page: crisisbench report. For scripts: --json",
    ]


def _columns(rankings: Sequence[Ranking]) -> tuple[list[Ranking], list[Ranking]]:
    """Those shown and the rest. A split's second gold or view gives way to other data."""
    kinds = [(one.data.benchmark, one.data.split, bool(one.judge)) for one in rankings]
    order = sorted(range(len(kinds)), key=lambda at: kinds.index(kinds[at]) < at)
    shown, others = sorted(order[:_MOST_COLUMNS]), sorted(order[_MOST_COLUMNS:])
    return [rankings[at] for at in shown], [rankings[at] for at in others]


def _short_place(ranking: Ranking) -> str:
    data = ranking.data
    gold = "replies" if ranking.judge else data.gold + ranking.coarser
    return f"{data.benchmark} {data.split}, {gold}"


def _rows(rankings: Sequence[Ranking]) -> list[_Row]:
    rows: list[_Row] = []
    for column, ranking in enumerate(rankings):
        for model in ranking.models:
            name = model.model.removesuffix(f" ({model.track})")
            # Grades have no method of their own, so they join the model's row of labels.
            fitting = (
                row
                for row in rows
                if row.name.casefold() == name.casefold()
                and (row.track == model.track or ranking.judge)
                and column not in row.results
            )
            if (row := next(fitting, None)) is None:
                rows.append(row := _Row(name, model.track))
            row.results[column] = model
    return rows


def _kept(rows: Sequence[_Row]) -> list[_Row]:
    """The leaders, then the user's own models, then the next best, in their given order."""

    def priority(position: int) -> tuple[bool, bool, int]:
        rank = min(model.rank for model in rows[position].results.values())
        return rank > 1, not rows[position].own, rank

    return [rows[at] for at in sorted(sorted(range(len(rows)), key=priority)[:_MOST_ROWS])]


def _table_blocks(rankings: Sequence[Ranking], rows: Sequence[_Row]) -> list[Block]:
    footnotes = Footnotes()
    headings = [_heading(ranking) for ranking in rankings]
    cells: list[list[Cell]] = [
        [
            row.name + (" (yours)" if row.own else ""),
            row.track,
            *(
                _cell(row.results[column], ranking, footnotes) if column in row.results else None
                for column, ranking in enumerate(rankings)
            ),
        ]
        for row in rows
    ]
    papers = [best_reported(r.reported, r.metric_named(r.metric)) for r in rankings]
    if any(papers):
        cells.append(["The paper's best", "reported", *(p and str(p[1]) for p in papers)])
    models = [model for row in rows for model in row.results.values()]
    legend = "* The best, or not told apart from it."
    if any(model.tie_test == "overlap" and model.tied_with_best for model in models):
        legend += " ? Not tested, but its interval overlaps the best's."
    reasons = dict.fromkeys(reason for ranking in rankings for reason in ranking.untested_because)
    untested = [f"Some gaps were not tested, because {'; '.join(reasons)}."] if reasons else []
    return [
        Table("", ["Model", "Method", *headings], cells),
        Line(f"{legend} Compare only within a column.", "dim"),
        *(Line(line, "yellow") for line in footnotes.lines()),
        *(Line(line, "dim") for line in (*untested, *dict.fromkeys(map(_gold_note, rankings)))),
    ]


def _heading(ranking: Ranking) -> str:
    data = ranking.data
    gold = "replies" if ranking.judge else data.gold + ranking.coarser.replace(" ", "\n", 1)
    return "\n".join([data.benchmark, data.split, gold, ranking.metric_named(ranking.metric).title])


def _gold_note(ranking: Ranking) -> str:
    data = ranking.data
    if ranking.judge:
        return f"{data.benchmark} {data.split}, replies: graded 1 to 5 by {ranking.judge}."
    apart = " Without --view, runs with finer labels are not in this column." if data.view else ""
    return f"{ranking.place}: {data.gold_by}.{apart}"


def _cell(model: RankedModel, ranking: Ranking, footnotes: Footnotes) -> str:
    mark = ("?" if model.tie_test == "overlap" else "*") if model.tied_with_best else ""
    has_room = len(footnotes.texts) < _MOST_WARNINGS or model.made_gold
    warnings = [
        text if has_room or text in footnotes.texts else "It has a warning: see its ranking."
        for text in model.warnings
    ]
    return f"{model.metrics[ranking.metric]:.3f}{mark}{footnotes.marks(warnings)}"
