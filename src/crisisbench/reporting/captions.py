"""A paper's caption: how to read the numbers, then the facts that a reader must know."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from crisisbench.core.errors import InputError, name_some
from crisisbench.core.examples import DataOrigin
from crisisbench.core.notices import Notice
from crisisbench.core.tables import TIE_MARK, Number, Table
from crisisbench.reporting.ranking_table import source_columns
from crisisbench.results.declarations import Declaration
from crisisbench.results.models import ARM_SEPARATOR, ModelResult, judge_notices
from crisisbench.results.ranking import BASELINE
from crisisbench.results.table_rows import UNDECIDED, TableRows, publication_of
from crisisbench.tasks.judges import grading_of, judge_of
from crisisbench.tasks.registry import task_of
from crisisbench.tasks.words import and_list, counted

NO_RUN = "No run has been published for this table yet."
_MAX_NAMES = 3
# A caption has every warning, and these notices whatever their level.
_IN_CAPTION = ("seen_in_training", "custom_address", "rebuilt_data")
# These are stored as departures from the protocol, but are none.
_NO_DEPARTURE = ("vote", "settings_withheld", *_IN_CAPTION)

# How a caption sums up the other departures, by code.
_DEPARTURES = {"shortened": "Some posts were shortened to fit the input limit"}
_SETTINGS = "Some settings differ from the benchmark's standard ones"
# How a caption explains that a model has no mark, by the reason.
_UNMARKED = {
    "no score": "",
    BASELINE: "Baselines are shown for reference, and are never marked.",
    UNDECIDED: "For {names}, a score with no mark may still be tied with the best, because some "
    "tests could not be run or need more repeats.",
}

# A model, under the title that the table prints for it.
Titled = tuple[str, ModelResult]


def table_title(models: Sequence[ModelResult], subject: str) -> str:
    """Make up a title, for a declaration that has none."""
    if not models:
        return subject
    data = models[0].manifest.data
    return f"{subject} on {data.title}, {data.split} split"


def captioned(
    table: Table,
    declared: Declaration,
    *shown: tuple[TableRows, Sequence[ModelResult]],
    best: str = "The best",
) -> Table:
    """Add the declared title, the caption and the notes to a table of the `shown` models."""
    if len(set(table.columns)) < len(table.columns):
        twice = next(title for title in table.columns if table.columns.count(title) > 1)
        raise InputError(f"Two columns are titled {twice!r}. Give one another title.")
    titled = [(rows.title(model), model) for rows, models in shown for model in models]
    models = [model for _, model in titled]
    numbers = [cell for row in table.rows for cell in row if isinstance(cell, Number)]
    sentences = [
        "" if table.rows else NO_RUN,
        *table.caption,
        *_legend(numbers, best),
        _unmarked([rows for rows, _ in shown]) if any(n.standing for n in numbers) else "",
        *(fact for model in models for fact in _data_facts(model)),
        *([] if declared.kind == "agreement" else _scoring_facts(models)),
        *_model_facts(titled),
    ]
    # What the author's caption replaces is still on record, among the notes.
    generated = list(filter(None, sentences))
    sentences = [*(generated if declared.caption is None else [declared.caption]), *declared.notes]
    left_out = [
        f"Left out: {counted(rows.on_rebuilt, 'run')} on a rebuilt copy, which differs from the "
        "authors' file."
        for rows, _ in shown
        if rows.on_rebuilt
    ]
    notes = dict.fromkeys([*generated, *_details(titled), *left_out, *table.notes])
    return replace(
        table,
        title=declared.title or table.title,
        caption=list(dict.fromkeys(filter(None, sentences))),
        notes=[note for note in notes if note not in sentences],
    )


def with_sources(
    table: Table, models: Mapping[str, Sequence[ModelResult]], *, prompts: bool = True
) -> Table:
    """Add each model's prompt and service, as last columns or, under columns of models, rows."""
    if models and table.rows and models.keys() <= set(table.columns):
        found = source_columns([models.get(title, ()) for title in table.columns], prompts=prompts)
        lines = [[title, *cells[1:]] for title, cells in found.items()]
        groups = table.groups and [*table.groups, *["Source"] * len(lines)]
        return replace(table, rows=[*table.rows, *lines], groups=groups)
    found = source_columns([models.get(str(row[0]), ()) for row in table.rows], prompts=prompts)
    rows = [[*row, *own] for row, *own in zip(table.rows, *found.values(), strict=True)]
    return replace(table, columns=[*table.columns, *found], rows=rows)


def _legend(numbers: Sequence[Number], best: str) -> list[str]:
    repeats = sorted({number.runs or 1 for number in numbers} - {1})
    parts = []
    if repeats:
        count = f"{repeats[0]} to {repeats[-1]}" if repeats[1:] else str(repeats[0])
        some = any(number.runs == 1 for number in numbers)
        subject = "Where a model was run more than once, a score" if some else "Each score"
        sd = " ± standard deviation" if any(number.shown_sd for number in numbers) else ""
        parts.append(f"{subject} is the mean{sd} of {count} runs.")
    if any(number.shown_interval for number in numbers):
        parts.append("Brackets hold 95% confidence intervals.")
    if any(number.standing == "best" for number in numbers):
        parts.append(f"{best} score is in bold.")
    if any(number.standing == "tied" for number in numbers):
        parts.append(
            f"{TIE_MARK} marks a score that is not significantly different from it (paired test, "
            "p at least 0.05 after Holm's correction)."
        )
    return parts


def _unmarked(selections: Sequence[TableRows]) -> str:
    """Name the models whose lack of a mark does not mean that they tested worse than the best."""
    reasons: dict[str, dict[str, None]] = {}
    for rows in selections:
        for why, titles in rows.unmarked.items():
            reasons.setdefault(why, {}).update(titles)
    other = "{names} could not be ranked on some scores ({why})."
    sentences = (
        _UNMARKED.get(why, other).format(names=_names(titles), why=why)
        for why, titles in reasons.items()
    )
    return " ".join(filter(None, sentences))


def _data_facts(model: ModelResult) -> Iterator[str]:
    data, examples = model.manifest.data, publication_of(model.runs[0]).examples
    split = _split_name(data)
    if examples != data.rows:
        yield f"Runs cover only {examples:,} of the {data.rows:,} rows in the {split}."
    if data.view:
        yield f"Labels of {data.title} are merged into those of the {data.view.name} view."
    if data.diagnostic:
        yield f"The {split} is a diagnostic, not meant for ranking."


def _scoring_facts(models: Sequence[ModelResult]) -> Iterator[str]:
    """Say who made the gold or the grades, and what became of non-answers."""
    judges = {model.manifest.comparable_key for model in models if judge_of(model.manifest)}
    for model in models:
        for trust in judge_notices(model.runs[:1]):
            # Clinicians are no judge model, and their notice names them.
            who = "" if trust.code == "clinicians" else f"{_judge_sentence(model)} "
            yield who + trust.fact
    if len(judges) > 1:
        yield "Grades compare only within one judge and rubric."
    labelling = [model for model in models if not judge_of(model.manifest)]
    # A labeller that has a row is named by its own notice.
    named = {model.manifest.data.gold_models for model in labelling if model.made_gold}
    for data in (model.manifest.data for model in labelling):
        if data.gold_models and data.gold_models not in named:
            who = and_list(data.gold_models)
            yield f"{who} helped to make the gold labels of the {_split_name(data)}."
    yield from (task_of(one.manifest).terms.non_answers_rule for one in models if one.non_answers)
    if any(model.manifest.recorded for model in labelling):
        yield "Recorded models were run by the benchmark's authors, with their own prompt."


def _judge_sentence(model: ModelResult) -> str:
    judge, jury = judge_of(model.manifest), grading_of(model.manifest).jury
    return f"The judge is {jury}{'' if judge == jury else ', whose grades were recorded earlier'}."


def _split_name(data: DataOrigin) -> str:
    return f"{data.split} split of {data.title}"


def _model_facts(titled: Sequence[Titled]) -> Iterator[str]:
    """Give one fact for each kind of warning. The notes have every model's own."""
    by_code: dict[str, dict[Notice, dict[str, None]]] = {}
    departing: dict[str, dict[str, None]] = {}
    for notice, titles in _titles_by_notice(titled).items():
        if notice.level == "warning" or notice.code in _IN_CAPTION:
            by_code.setdefault(notice.code, {})[notice] = titles
        elif notice.level == "departure" and notice.code not in _NO_DEPARTURE:
            departing.setdefault(_DEPARTURES.get(notice.code, _SETTINGS), {}).update(titles)
    for notices in by_code.values():
        (notice, titles), *others = notices.items()
        alike = dict.fromkeys(title for _, own in others for title in own if title not in titles)
        if notice.level == "note":
            # A note is about the data, and names it.
            yield from (each.fact for each in notices)
        else:
            likewise = f" Likewise for {_names(alike)}." if alike else ""
            yield f"{_names(titles)}: {notice.fact}{likewise}"
    yield from (f"{what} for {_names(titles)}." for what, titles in departing.items())


def _titles_by_notice(titled: Sequence[Titled]) -> dict[Notice, dict[str, None]]:
    found: dict[Notice, dict[str, None]] = {}
    for title, model in titled:
        for notice in model.notices:
            found.setdefault(notice, {})[title] = None
    return found


def _names(titles: Iterable[str]) -> str:
    """Join titles into a phrase. Many arms are named by their models, and many models counted."""
    names = list(titles)
    if len(names) <= _MAX_NAMES:
        return and_list(names, _separator(names))
    models = list(dict.fromkeys(name.partition(ARM_SEPARATOR)[0] for name in names))
    if len(models) == len(names):
        return name_some(models, _MAX_NAMES)
    return f"{len(names)} arms of {_names(models)}"


def _separator(titles: Iterable[str]) -> str:
    """Choose what goes between titles. The names of a grid's arms hold commas."""
    return " / " if any("," in title for title in titles) else ", "


def _details(titled: Sequence[Titled]) -> Iterator[str]:
    """Yield everything that was published about the runs."""
    for _, model in titled:
        data, gold = model.manifest.data, task_of(model.manifest).terms.gold
        yield f"{gold} in the {_split_name(data)}: {data.gold_by}."
    # A vote's rule is put in today's words, and not in those that were published with it.
    yield from (
        f"{name}: {one.manifest.voting.summary}" for name, one in titled if one.manifest.voting
    )
    for notice, titles in _titles_by_notice(titled).items():
        if notice.level != "note" and notice.code != "vote":
            yield f"{_separator(titles).join(titles)}: {notice.fact}"
    yield from sorted({run.credit or "" for _, model in titled for run in model.runs} - {""})
