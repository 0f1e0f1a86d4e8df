"""Rankings as the terminal, JSON and the README show them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from crisisbench.benchmarks.spec import bundled_names
from crisisbench.core.errors import name_some
from crisisbench.core.examples import DataOrigin
from crisisbench.core.notices import facts_of, texts_of
from crisisbench.core.scores import INTERVAL_METHOD
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.core.tables import Block, Cell, Footnotes, Line, Number, Table
from crisisbench.reporting.ranking_table import (
    METHODS,
    STANDINGS,
    notes_on,
    ranking_table,
    reported_table,
)
from crisisbench.results.models import CUSTOM_ADDRESS, ModelResult, judge_notices
from crisisbench.results.ranking import Ranking, fragility, verdict
from crisisbench.store.published import Reported
from crisisbench.tasks.judges import judge_of
from crisisbench.tasks.notices import rebuilt_notes
from crisisbench.tasks.registry import task_of
from crisisbench.tasks.words import counted

_NOTHING_RANKED = "No run fits. `crisisbench eval` adds one."
_LEGEND = (
    "A row is the mean of a model's runs, ± their standard deviation; --runs shows each run. "
    "Brackets hold 95% intervals. A non-answer counts as wrong; an ungraded reply is in no figure. "
    f"{STANDINGS}"
)
_NO_MARK = "A model with no mark could not be tested, or needs more repeats for a test to decide."
_README_ROWS = 5
# The overview fits about one screen.
_MOST_ROWS, _MOST_COLUMNS, _MOST_WARNINGS, _MOST_NAMED = 15, 5, 5, 4


def whose(data: DataOrigin) -> str:
    """Return the words that follow a split's name, where the data is not the benchmark's own."""
    if data.custom:
        return ", from your own file"
    return ", from a copy that differs" if data.verified is False else ""


def _coarser(ranking: Ranking) -> str:
    """Return the words that follow the data's name, where it is not scored on its own labels."""
    data, asked = ranking.manifest.data, task_of(ranking.manifest).terms.asked
    if data.view:
        return f", view {data.view.name}{asked}"
    return f", types only{asked}" if data.taxonomy.types_only else asked


def place_of(ranking: Ranking) -> str:
    """Name a ranking briefly, as in "bhh validation, experts gold"."""
    data, judge = ranking.manifest.data, judge_of(ranking.manifest)
    judged = f", {task_of(ranking.manifest).terms.rated} graded by {judge}" if judge else ""
    return (
        f"{data.benchmark} {data.split}{whose(data)}, {data.gold} gold{_coarser(ranking)}{judged}"
    )


def _title(ranking: Ranking) -> str:
    data = ranking.manifest.data
    return f"{data.title}, {data.split}{whose(data)}{_coarser(ranking)}"


def filters_for(ranking: Ranking) -> str:
    """Return the flags that pick a ranking on the leaderboard."""
    data = ranking.manifest.data
    # A user's own benchmark is named by the path of its spec, which no run stores.
    flags = ["--benchmark", data.benchmark] if data.benchmark in bundled_names() else []
    view = ["--view", data.view.name] if data.view else []
    return shlex.join([*flags, "--split", data.split, "--gold", data.gold, *view])


def scored_on(ranking: Ranking) -> str:
    """Say what the models were scored on, and against whose labels."""
    manifest, scores = ranking.manifest, ranking.models[0].runs[0].scores
    return f"{task_of(manifest).terms.gold}: {manifest.data.gold_by}. {scores.scored_on}"


def warnings_on(ranking: Ranking) -> list[str]:
    """Return what a reader must know before trusting a ranking."""
    trust = texts_of(judge_notices(model.runs[0] for model in ranking.models), "note")
    return [*rebuilt_notes(ranking.manifest.data), *ranking.missing, *trust]


def background_on(ranking: Ranking, *, advise: bool = True) -> list[str]:
    runs = [run for model in ranking.models for run in model.runs]
    notes = []
    if len({run.manifest.method.parser for run in runs} - {None}) > 1:
        notes.append("Several parser versions read these replies.")
        if advise and task_of(ranking.manifest).run_type.HOLDS_LABELS:
            notes[0] += " Run `crisisbench reparse` to read them all with the current one."
    if older := [
        model.name
        for model in ranking.models
        if any(run.scores.interval_method < INTERVAL_METHOD for run in model.runs)
    ]:
        advice = " With the data at hand, run `crisisbench tables --new-intervals`."
        fact = f"The intervals of {name_some(older)} are an earlier release's, by another method."
        notes.append(fact + (advice if advise else ""))
    return [*notes, *sorted({run.credit for run in runs if run.credit})]


def best_reported(ranking: Ranking) -> tuple[str, Number] | None:
    """Return the name and figure of the paper's best row."""
    metric, reported = ranking.metric, ranking.reported
    rows = [row for row in (reported.rows if reported else ()) if metric.name in row.metrics]
    if not (reported and rows):
        return None
    best = min(rows, key=lambda row: metric.sort_key(row.metrics[metric.name]))
    return best.name, Number(best.metrics[metric.name], digits=reported.digits)


def ranking_object(ranking: Ranking) -> dict[str, object]:
    """Return what `--json` prints. Keys may be added, but none renamed or removed."""
    manifest, lead, reported = ranking.manifest, ranking.fragile_lead, ranking.reported
    data = manifest.data
    named = {"benchmark", "title", "split", "gold", "gold_by", "custom", "verified"}
    return {
        "data": {
            **{name: getattr(data, name) for name in sorted(named)},
            "signature": manifest.data_signature,
            "scoring": manifest.scoring_signature,
            "view": data.view and data.view.name,
        },
        "metric": ranking.metric.name,
        "columns": [metric.name for metric in ranking.columns],
        "verdict": ranking.verdict,
        "models": [_model_object(model, ranking.metric.name) for model in ranking.models],
        "fragile_lead": lead and {"examples": lead.examples, "labels": lead.labels},
        "untested_because": list(ranking.untested_because),
        "reported": reported and reported.model_dump(mode="json"),
        "warnings": warnings_on(ranking),
        "notes": background_on(ranking),
    }


def _model_object(model: ModelResult, metric: str) -> dict[str, object]:
    scores = model.scores([metric, *model.runs[0].scores.metric_names])
    return {
        "model": model.name,
        "track": model.track.name,
        "method": model.track.method,
        "prompt": model.prompt,
        "served_by": model.served_by,
        "runs": [run.manifest.id for run in model.runs],
        "rank": model.rank,
        "unranked": model.unranked,
        "standing": model.standing,
        "tied_with_best": model.rank == 1 or model.standing == "tied",
        "tie_test": None if model.p is None else "paired",
        "p": model.p,
        **scores,
        "non_answers": model.non_answers,
        **{name: (one := model.estimate(name)) and one.value for name in SPENDING_METRICS},
        "departures": facts_of(model.notices, "departure"),
        "warnings": facts_of(model.notices, "warning"),
        "made_gold": model.made_gold,
        "published": model.published,
        "calibration": model.calibration and model.calibration.model_dump(mode="json"),
    }


def readme_table(ranking: Ranking) -> Table:
    """Show the first few models, with a caption that lets the table stand alone."""
    footnotes = Footnotes()
    first = replace(ranking, models=ranking.models[:_README_ROWS]).renamed(
        lambda model: model.name + footnotes.marks(facts_of(model.notices, "warning"))
    )
    # Why a test is missing depends on the machine, and this table must be the same on all.
    table = ranking_table(replace(first, untested_because=()), "markdown")
    unmarked = any((one.rank or 0) > 1 and not one.standing for one in first.models)
    untested = _NO_MARK if unmarked else None
    caption = (
        f"The first {len(first.models)} of {counted(len(ranking.models), 'model')} on "
        f"{_title(ranking)}. {scored_on(ranking)} Brackets hold 95% intervals, and ± the standard "
        "deviation over a model's runs. Tied: a paired test cannot tell it apart from the best."
    )
    notes = [caption, untested, *warnings_on(ranking), fragility(ranking), *footnotes.lines()]
    return replace(table, notes=list(filter(None, notes)))


def ranking_blocks(rankings: Sequence[Ranking], reported: Sequence[Reported] = ()) -> list[Block]:
    """Show each ranking in full, then papers' figures for the splits that have no ranking."""
    blocks = [block for ranking in rankings for block in _full_blocks(ranking)]
    for figures in reported:
        heading = f"{figures.benchmark}, {figures.split}: no run on the benchmark's own files yet"
        blocks += [Line(heading, "bold underline"), "", reported_table(figures), ""]
    if rankings:
        blocks.append(Line(_LEGEND, "dim"))
    return blocks or [_NOTHING_RANKED]


def _full_blocks(ranking: Ranking) -> list[Block]:
    footnotes, judge = Footnotes(), judge_of(ranking.manifest)
    marked = ranking.renamed(
        lambda model: _own(model.name, model.published) + footnotes.marks(notes_on(model))
    )
    table = ranking_table(marked, reported=ranking.reported)
    warnings = {fact for model in ranking.models for fact in facts_of(model.notices, "warning")}
    return [
        Line(f"{_title(ranking)}: {ranking.manifest.data_signature}", "bold underline"),
        scored_on(ranking) + (f" Judge: {judge}." if judge else ""),
        "",
        *verdict(ranking),
        *(Line(warning, "yellow") for warning in warnings_on(ranking)),
        "",
        replace(table, notes=()),
        *(
            Line(line, "yellow" if text in warnings else "")
            for text, line in zip(footnotes.texts, footnotes.lines(), strict=True)
        ),
        *(Line(note, "dim") for note in (*table.notes, *background_on(ranking))),
        "",
    ]


def _own(name: str, published: bool) -> str:
    return name if published else f"{name} (yours)"


@dataclass
class _Row:
    """One model's line in the overview."""

    name: str
    track: str
    # Its result in each ranking that has it, by the ranking's column.
    results: dict[int, ModelResult] = field(default_factory=dict)
    tops_a_column: bool = False

    @property
    def published(self) -> bool:
        return all(model.published for model in self.results.values())

    @property
    def priority(self) -> tuple[bool, bool, float]:
        """Put each column's top score first, then the user's own models, then the next best."""
        rank = min(model.rank or float("inf") for model in self.results.values())
        return rank > 1 and not self.tops_a_column, self.published, rank


def overview_blocks(rankings: Sequence[Ranking], reported: Sequence[Reported]) -> list[Block]:
    """Show all rankings in one table of models by benchmarks."""
    papers = ", ".join(f"{figures.benchmark} {figures.split}" for figures in reported)
    only_papers = [f"Only a paper's figures so far: {papers}."] if papers else []
    if not rankings:
        return [_NOTHING_RANKED, *only_papers]
    first, (shown, others) = rankings[0], _columns(rankings)
    rows = _rows(shown)
    kept = sorted(rows, key=lambda row: row.priority)[:_MOST_ROWS]
    more = {"model": len(rows) - len(kept), "ranking": len(others)}
    left_out = " and ".join(counted(n, f"more {noun}") for noun, n in more.items() if n)
    if others:
        places = "; ".join(" ".join(_heading(ranking)) for ranking in others[:_MOST_NAMED])
        left_out += f" ({places}{'; ...' if len(others) > _MOST_NAMED else ''})"
    return [
        Line(place_of(first), "bold"),
        *verdict(first),
        *(Line(warning, "yellow") for warning in warnings_on(first)),
        "",
        *_overview_table(shown, [row for row in rows if row in kept]),
        *([f"Not shown: {left_out}."] if left_out else []),
        *only_papers,
        "",
        f"One ranking in full: crisisbench leaderboard {filters_for(first)}",
        "As a web page: crisisbench report. For scripts: --json",
    ]


def _columns(rankings: Sequence[Ranking]) -> tuple[list[Ranking], list[Ranking]]:
    """Split the rankings into those shown and the rest.

    A split's second gold or view gives way to other data, and so does data with only baselines.
    """
    manifests = [ranking.manifest for ranking in rankings]
    kinds = [(one.data.benchmark, one.data.split, task_of(one).terms.rated) for one in manifests]

    def priority(at: int) -> tuple[bool, bool]:
        return kinds.index(kinds[at]) < at, not (at == 0 or rankings[at].best)

    order = sorted(range(len(kinds)), key=priority)
    shown, others = sorted(order[:_MOST_COLUMNS]), sorted(order[_MOST_COLUMNS:])
    return [rankings[at] for at in shown], [rankings[at] for at in others]


def _rows(rankings: Sequence[Ranking]) -> list[_Row]:
    rows: list[_Row] = []
    for column, ranking in enumerate(rankings):
        for model in ranking.models:
            # Grades have no method of their own, so they join the model's row of labels.
            fitting = (
                row
                for row in rows
                if row.name.casefold() == model.name.casefold()
                and (row.track == model.track.name or model.track.name not in METHODS)
                and column not in row.results
            )
            if (row := next(fitting, None)) is None:
                rows.append(row := _Row(model.name, model.track.name))
            row.results[column] = model
            row.tops_a_column |= model is ranking.models[0]
    return rows


def _overview_table(rankings: Sequence[Ranking], rows: Sequence[_Row]) -> list[Block]:
    footnotes = Footnotes()
    headings = [
        "\n".join([*_heading(ranking), ranking.metric.title]).replace(", ", ",\n")
        for ranking in rankings
    ]
    cells: list[list[Cell]] = [
        [
            _own(row.name, row.published),
            row.track,
            *(
                _cell(row.results[column], ranking, footnotes) if column in row.results else None
                for column, ranking in enumerate(rankings)
            ),
        ]
        for row in rows
    ]
    if any(papers := list(map(best_reported, rankings))):
        cells.append(["The paper's best", "reported", *(one and str(one[1]) for one in papers)])
    reasons = dict.fromkeys(reason for ranking in rankings for reason in ranking.untested_because)
    untested = [f"Some gaps are undecided, because {'; '.join(reasons)}."] if reasons else []
    return [
        Table("", ["Model", "Method", *headings], cells),
        Line("* The best, or not told apart from it. Compare only within a column.", "dim"),
        *(Line(line, "yellow") for line in footnotes.lines()),
        *(Line(line, "dim") for line in (*untested, *dict.fromkeys(map(_gold_note, rankings)))),
    ]


def _heading(ranking: Ranking) -> list[str]:
    data = ranking.manifest.data
    gold = task_of(ranking.manifest).terms.rated or data.gold + _coarser(ranking)
    return [data.benchmark, data.split, gold]


def _gold_note(ranking: Ranking) -> str:
    data = ranking.manifest.data
    if judge := judge_of(ranking.manifest):
        low, high = ranking.metrics.ranks.scale
        rated = task_of(ranking.manifest).terms.rated
        return f"{data.benchmark} {data.split}, {rated}: graded {low:g} to {high:g} by {judge}."
    return f"{place_of(ranking)}: {data.gold_by}."


def _cell(model: ModelResult, ranking: Ranking, footnotes: Footnotes) -> str:
    mark = "*" if model.standing in ("best", "tied") else ""
    has_room = len(footnotes.texts) < _MOST_WARNINGS or model.made_gold
    warnings = [
        text if has_room or text in footnotes.texts else "It has a warning: see its ranking."
        for text in facts_of(model.notices, "warning")
    ]
    if model.served_by == CUSTOM_ADDRESS:
        warnings.append("A custom address answered, and not the service of the model's maker.")
    return f"{model.value(ranking.metric.name):.3f}{mark}{footnotes.marks(warnings)}"
