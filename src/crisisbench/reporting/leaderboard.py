"""Rankings as the terminal, JSON and the README show them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from crisisbench.benchmarks.spec import bundled_names
from crisisbench.core.errors import name_some
from crisisbench.core.examples import DataOrigin
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import facts_of, texts_of
from crisisbench.core.scores import INTERVAL_METHOD
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.core.tables import Block, Cell, Footnotes, Line, Number, Table
from crisisbench.reporting.ranking_table import (
    STANDINGS,
    notes_on,
    ranking_table,
    reported_table,
)
from crisisbench.results.models import CUSTOM_ADDRESS, ModelResult, judge_notices
from crisisbench.results.ranking import Ranking, beats, floor_of, fragility, in_sentence, verdict
from crisisbench.store.published import Reported, command_on, identities
from crisisbench.tasks.judges import judge_of
from crisisbench.tasks.notices import rebuilt_notes
from crisisbench.tasks.registry import task_of
from crisisbench.tasks.words import and_list, counted

_NOTHING_RANKED = "There is no such run to rank. Make one with `crisisbench eval`."
_LEGEND = (
    "A row is the mean of a model's runs, ± their standard deviation; --runs shows each run. "
    f"Brackets hold 95% intervals. {STANDINGS}"
)
_NO_MARK = "A model with no mark could not be tested, or needs more repeats for a test to decide."
_README_ROWS = 5
# With these rows, the ranking that opens the leaderboard fits about one screen.
_MOST_ROWS = 8
_CUSTOM_ADDRESS_NOTE = "The replies came from a custom address, not from the model's maker."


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


def _title(ranking: Ranking) -> str:
    data = ranking.manifest.data
    return f"{data.title}, {data.split}{whose(data)}{_coarser(ranking)}"


def _command_for(ranking: Ranking, among: Sequence[Ranking], results: Path | None) -> str:
    """Return the shortest command that shows this ranking in full."""
    data = ranking.manifest.data
    others = [one.manifest.data for one in among]
    flags: list[str] = []
    for name in ("benchmark", "split", "gold"):
        value = getattr(data, name)
        fitting = [other for other in others if getattr(other, name) == value]
        if len(fitting) < len(others) or not flags:
            flags += [f"--{name}", value]
        others = fitting
    view = ["--view", data.view.name] if data.view else []
    return command_on(results, "leaderboard", *flags, *view)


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
    parsers = {run: parser for run in runs if (parser := run.manifest.method.parser)}
    if len(set(parsers.values())) > 1:
        notes.append("Several parser versions read these replies.")
        # A published run has no replies to read again.
        own = [parser for run, parser in parsers.items() if not run.opened.published]
        outdated = any(parser < max(parsers.values()) for parser in own)
        if advise and outdated and task_of(ranking.manifest).run_type.HOLDS_LABELS:
            notes[0] += " Run `crisisbench reparse` to read yours with the current one."
    if older := [
        model.name
        for model in ranking.models
        if any(run.scores.interval_method < INTERVAL_METHOD for run in model.runs)
    ]:
        advice = " If you have the data, run `crisisbench tables --new-intervals`."
        fact = f"The intervals of {name_some(older)} come from an earlier release's method."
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
        f"These are the first {len(first.models)} of {counted(len(ranking.models), 'model')} on "
        f"{_title(ranking)}. {scored_on(ranking)} Brackets hold 95% intervals, and ± the standard "
        "deviation over a model's runs. Tied means that the gap to the best could be chance."
    )
    if any(model.manifest.recorded for model in first.models):
        caption += (
            " A recorded model was run by a paper's authors, and its answers are scored here."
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
    marked = ranking.renamed(lambda model: _own(model) + footnotes.marks(notes_on(model)))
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


def _own(model: ModelResult) -> str:
    """Mark the name of a model that has a run in the user's home, whether published or not."""
    yours = not model.published or any(run.opened.also_stored for run in model.runs)
    return f"{model.name} (yours)" if yours else model.name


def opening_blocks(
    ranking: Ranking, latest: Manifest, among: Sequence[Ranking], results: Path | None
) -> list[Block]:
    """Show the top of one ranking, with the model of the user's `latest` run wherever it stands."""
    footnotes, judge = Footnotes(), judge_of(ranking.manifest)

    def is_latest(model: ModelResult) -> bool:
        return any(identities(run.manifest) & identities(latest) for run in model.runs)

    def name(model: ModelResult) -> str:
        return _own(model) + footnotes.marks(_doubts(model))

    floor = floor_of(ranking)
    shown = [
        model
        for place, model in enumerate(ranking.models)
        if place < _MOST_ROWS or is_latest(model) or model is floor
    ]
    if len(shown) + 1 == len(ranking.models):
        # Its row takes no more room than the note that it is left out.
        shown = list(ranking.models)
    table = ranking_table(replace(ranking, models=tuple(shown)).renamed(name), brief=True)
    rows = [
        [replace(cell, shown="interval") if isinstance(cell, Number) else cell for cell in row]
        for row in table.rows
    ]
    notes = [*table.notes]
    if paper := best_reported(ranking):
        notes.append(f"With its own prompt, the paper reports {paper[1]} for {paper[0]}.")
    if len(shown) < len(ranking.models):
        notes.append(f"The table shows {len(shown)} of the {len(ranking.models):,} models.")
    return [
        Line(_title(ranking), "bold"),
        scored_on(ranking) + (f" Judge: {judge}." if judge else ""),
        *(Line(warning, "yellow") for warning in warnings_on(ranking)),
        "",
        replace(table, rows=rows, notes=()),
        *(Line(line, "yellow") for line in footnotes.lines()),
        "",
        *verdict(ranking),
        *(Line(note, "dim") for note in notes),
        "",
        f"In full: {_command_for(ranking, among, results)}",
        f"The other rankings: {command_on(results, 'leaderboard', '--all')}",
    ]


def _doubts(model: ModelResult) -> list[str]:
    """Return the facts that a model's score must not be shown without."""
    custom = [_CUSTOM_ADDRESS_NOTE] if model.served_by == CUSTOM_ADDRESS else []
    return [*facts_of(model.notices, "warning"), *custom]


def overview_blocks(
    rankings: Sequence[Ranking],
    reported: Sequence[Reported],
    results: Path | None,
    *,
    filtered: bool,
) -> list[Block]:
    """List each ranking with its best model, and name the benchmarks that have none."""
    papers = ", ".join(f"{figures.benchmark} {figures.split}" for figures in reported)
    unranked = [f"Only a paper's figures exist so far for {papers}."] if papers else []
    if not rankings:
        return [_NOTHING_RANKED, *unranked]
    named = {one.manifest.data.benchmark for one in rankings} | {one.benchmark for one in reported}
    if not filtered and (rest := [name for name in bundled_names() if name not in named]):
        unranked.append(f"There is no ranking for {and_list(rest)}.")
    footnotes, benchmarks = Footnotes(), [ranking.manifest.data.benchmark for ranking in rankings]
    ordered = sorted(rankings, key=lambda one: benchmarks.index(one.manifest.data.benchmark))
    rows = [[_short_name(one, rankings), *_overview_cells(one, footnotes)] for one in ordered]
    table = Table("", ["Ranking", "Models", "Best", "Tied", "Score", ""], rows)
    return [
        table,
        *(Line(line, "yellow") for line in footnotes.lines()),
        Line("Tied counts the models that a paired test cannot tell apart from the best.", "dim"),
        *unranked,
        "",
        f"One ranking in full: {_command_for(rankings[0], rankings, results)}",
        f"All of them as a web page: {command_on(results, 'report')}",
    ]


def _short_name(ranking: Ranking, among: Sequence[Ranking]) -> str:
    """Name a ranking by its data. The gold is named only where the split has an earlier one."""
    data, rated = ranking.manifest.data, task_of(ranking.manifest).terms.rated
    place = f"{data.benchmark} {data.split}{whose(data)}"
    first = next(
        other
        for other in (one.manifest.data for one in among)
        if (other.benchmark, other.split) == (data.benchmark, data.split)
    )
    gold = "" if data.gold == first.gold else f", {data.gold}"
    return f"{place}, {rated}" if rated else place + gold + _coarser(ranking)


def _overview_cells(ranking: Ranking, footnotes: Footnotes) -> list[Cell]:
    manifest, metric = ranking.manifest, ranking.metric
    data, best, floor = manifest.data, ranking.best, floor_of(ranking)
    if best is None or (floor and not beats(best, floor, metric)):
        best = floor or ranking.models[0]
    rated = task_of(manifest).terms.rated
    doubts = _doubts(best)
    if data.gold_models and not rated:
        doubts.append(
            "A model made these gold labels, so a score partly measures agreement with it."
        )
    tied = sum(model.standing == "tied" for model in ranking.models) if best.rank else None
    return [
        len(ranking.models),
        _own(best) + footnotes.marks(doubts),
        tied,
        Number(best.value(metric.name), digits=metric.digits),
        in_sentence(metric),
    ]
