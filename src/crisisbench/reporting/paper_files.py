"""The files that one declaration makes: a table's formats, a figure, or macros for the text."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from textwrap import wrap

from crisisbench.core.details import DotRow
from crisisbench.core.errors import InputError, quoted
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.core.tables import Number, Table
from crisisbench.reporting.ablation import ablation_table
from crisisbench.reporting.captions import NO_RUN, captioned, table_title
from crisisbench.reporting.formats import table_files
from crisisbench.reporting.html.drawing import FRONTIER, Drawing, Text, cost_chart, dot_chart
from crisisbench.reporting.latex import escape, figure_float
from crisisbench.reporting.paper_tables import benchmarks_table, has_own_rows, paper_table
from crisisbench.reporting.ranking_table import value_of
from crisisbench.results.declarations import Declaration, MacroValue, check_macro_name
from crisisbench.results.models import CUSTOM_ADDRESS, ModelResult
from crisisbench.results.ranking import in_sentence
from crisisbench.results.table_rows import ResultsFolder, TableRows
from crisisbench.tasks.words import and_list

_AXIS_ENDS = (0.2, 0.4, 1, 2, 4, 8, 20, 40, 100)
# The room that a footnote gives to a letter and to a line, in pixels.
_LETTER_WIDTH, _LINE = 7, 16
_DIGITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")

# A macro's name, its value, and what it stands for.
_Macro = tuple[str, str, str]


def files_of(
    name: str, declared: Declaration, folder: ResultsFolder, *, optional: bool = False
) -> dict[str, str]:
    """Return each file's text, by its suffix. An `optional` table needs a row of our own."""
    key = re.sub(r"[^A-Za-z0-9._-]+", "-", name)
    match declared.kind:
        case "macros":
            return {"tex": _macros_file(name, folder.select(declared))}
        case "figure":
            return _figure_files(folder.select(declared), declared.label or f"fig:{key}")
        case "benchmarks":
            table = benchmarks_table(declared, folder)
        case "ablation":
            table = ablation_table(folder.select(declared))
        case _:
            table = paper_table(folder.select(declared))
    if optional and not has_own_rows(table):
        return {}
    return table_files(table, declared.label or f"tab:{key}", declared.wide)


def _figure_files(rows: TableRows, label: str) -> dict[str, str]:
    """Draw each model's scores with their intervals."""
    declared, models, metrics = rows.declared, rows.models, rows.metrics()
    scores = [name for name in metrics if name not in SPENDING_METRICS]
    if models and len(metrics) == 2 and len(scores) == 1:
        [spent] = set(metrics) - set(scores)
        return _frontier_files(rows, scores[0], spent, label)
    scales = {(metric.scale, metric.rare) for metric in map(rows.metric, metrics)}
    if len(metrics) > 2 or len(scales) > 1:
        raise InputError("A figure shows one metric, two on one scale, or a score and a cost.")
    titles = list(map(rows.metric_title, metrics))
    points = {rows.title(one): [rows.number(one, metric) for metric in metrics] for one in models}
    drawing = Drawing(356, 30, [Text(0, 20, NO_RUN)])
    if ends := [max(p.interval or [p.value]) for own in points.values() for p in own if p]:
        drawing = dot_chart(
            [DotRow(name, own, "") for name, own in points.items()],
            "Score" if titles[1:] else titles[0],
            series=titles if titles[1:] else (),
            narrow=not declared.wide,
            ticks=_ticks(max(ends), rows.metric(metrics[0]).scale),
        )
    repeated = any(model.runs[1:] for model in models)
    legend = f"Lines are 95% intervals{' around the mean over repeats' if repeated else ''}."
    title = table_title(models, titles[0] if len(titles) == 1 else "Scores")
    return _drawn_files(rows, drawing, title, [legend], label)


def _frontier_files(rows: TableRows, score: str, spent: str, label: str) -> dict[str, str]:
    """Draw each model's score against its cost or latency."""
    points = {
        rows.title(model): (model.value(spent), value)
        for model in rows.models
        if model.estimate(spent) and (value := value_of(model, rows.metric(score)))
    }
    if not points:
        raise InputError(f"No model has both {score} and {spent}.")
    drawing = cost_chart(
        [(name, *point) for name, point in points.items()],
        rows.metric_title(score),
        narrow=not rows.declared.wide,
        lower_is_better=rows.metric(score).lower_is_better,
        spent=replace(rows.metric(spent), title=rows.metric_title(spent)),
    )
    unknown = [name for name in map(rows.title, rows.models) if name not in points]
    left_out = [f"Not drawn, since a value is unknown: {'; '.join(unknown)}."] if unknown else []
    subject = f"{rows.metric_title(score)} against {in_sentence(rows.metric(spent))}"
    return _drawn_files(
        rows, drawing, table_title(rows.models, subject), [FRONTIER], label, left_out
    )


def _drawn_files(
    rows: TableRows,
    drawing: Drawing,
    title: str,
    legend: list[str],
    label: str,
    left_out: Sequence[str] = (),
) -> dict[str, str]:
    from crisisbench.reporting.html.page import svg_of

    declared, models = rows.declared, rows.models
    described = Table(
        title, ["Model"], [[rows.title(one)] for one in models], caption=[*legend, *left_out]
    )
    described = captioned(described, declared, (rows, models))
    # A figure has no column for this, so it is said under any caption.
    elsewhere = [rows.title(one) for one in models if one.served_by == CUSTOM_ADDRESS]
    facts = [f"Served by a custom address: {and_list(quoted(elsewhere))}."] if elsewhere else []
    caption = [*described.caption, *facts]
    return {
        "tex": figure_float(drawing, described.title, caption, label, declared.wide),
        "svg": f"{svg_of(_with_footnotes(drawing, [*left_out, *facts]), described.title)}\n",
    }


def _with_footnotes(drawing: Drawing, notes: Sequence[str]) -> Drawing:
    """Write the notes under a drawing, for a file that has no caption."""
    plain = ("".join(each if each.isprintable() else " " for each in note) for note in notes)
    lines = [line for note in plain for line in wrap(note, int(drawing.width / _LETTER_WIDTH))]
    texts = [Text(0, drawing.height + _LINE * at, line) for at, line in enumerate(lines, 1)]
    extra = _LINE * (len(lines) + 0.5) if lines else 0
    return Drawing(drawing.width, drawing.height + extra, [*drawing.shapes, *texts])


def _ticks(most: float, scale: tuple[float, float]) -> list[float]:
    low, high = scale
    if low == 0:
        high = next((end for end in _AXIS_ENDS if most <= end), math.ceil(most))
    return [low + (high - low) * step / 4 for step in range(5)]


def _macros_file(name: str, rows: TableRows) -> str:
    declared, words = rows.declared, macro_words(name)
    prefix = declared.prefix or words[:1].lower() + words[1:]
    macros = [
        *(one for macro, value in declared.values.items() for one in _declared(macro, value, rows)),
        *_of_every_model(prefix, rows),
    ]
    meanings: dict[str, str] = {}
    for macro, _, meaning in macros:
        check_macro_name(macro)
        if meanings.setdefault(macro, meaning) != meaning:
            raise InputError(
                f"\\{macro} would stand for both {meanings[macro]} and {meaning}. Rename a run, "
                "or leave one out with `models`."
            )
    lines = [
        r"% Written by crisisbench. \input it in the preamble, and write {} after a macro.",
        *(
            rf"\newcommand{{\{macro}}}{{{value}}}% {escape(meaning)}"
            for macro, value, meaning in dict.fromkeys(macros)
        ),
    ]
    return "\n".join(lines) + "\n"


def macro_words(text: str) -> str:
    """Spell a name in letters alone, as TeX needs: `gpt-4.1` gives `GptFourPointOne`."""
    plain = unicodedata.normalize("NFKD", re.sub(r"(?<=\d)\.(?=\d)", " point ", text))
    plain = "".join(
        letter if letter.isascii() or not letter.isalnum() else f" u{ord(letter)} "
        for letter in plain
        if not unicodedata.combining(letter)
    )
    return "".join(
        _DIGITS[int(word)] if word.isdigit() else word.capitalize()
        for word in re.findall("[A-Za-z]+|[0-9]", plain)
    )


def _in_comment(model: ModelResult) -> str:
    return model.name + (f" ({CUSTOM_ADDRESS})" if model.served_by == CUSTOM_ADDRESS else "")


def _of_every_model(prefix: str, rows: TableRows) -> Iterator[_Macro]:
    """Yield macros whose names depend only on the prefix, the run's name and the metric."""
    metrics = rows.declared.metrics or rows.headline
    rows.require(rows.models, rows.declared.metrics or ())
    for model in sorted(rows.models, key=lambda model: model.name):
        start = prefix + macro_words(model.name)
        who = _in_comment(model)
        if model.served_by == CUSTOM_ADDRESS:
            yield f"{start}ServedBy", CUSTOM_ADDRESS, f"{who}: who served it"
        yield f"{start}Runs", str(len(model.runs)), f"{who}: runs"
        yield f"{start}Scored", f"{model.runs[0].scores.asked:,}", f"{who}: answers in a run"
        for metric in metrics:
            if number := rows.number(model, metric):
                low, high = number.interval or (None, None)
                parts = {"": number.value, "Sd": number.sd, "Low": low, "High": high}
                meaning = f"{who}: {rows.metric_title(metric)}"
                for ending, value in parts.items():
                    if value is not None:
                        macro = start + macro_words(metric) + ending
                        yield macro, number.rounded(value), f"{meaning} {ending.lower()}".strip()


def _declared(macro: str, value: MacroValue, rows: TableRows) -> Iterator[_Macro]:
    def score_of(name: str) -> tuple[ModelResult, Number]:
        model = rows.find(name)
        rows.require([model], [value.metric])
        if (number := rows.number(model, value.metric)) is None:
            raise InputError(f"Some repeats of {model.name} have no {value.metric}.")
        return model, number

    model, score = score_of(value.model)
    if value.minus is None:
        yield macro, score.rounded(score.value), f"{_in_comment(model)}: {value.metric}"
        return
    other, subtracted = score_of(value.minus)
    if model.manifest.comparable_key != other.manifest.comparable_key:
        raise InputError(f"{model.name} and {other.name} were not scored alike. Remove `minus`.")
    meaning = f"{_in_comment(model)} minus {_in_comment(other)}: {value.metric}"
    # The tests are those of a table of these models with `against`, so the two give the same p.
    tested = rows.differences(rows.models, other, value.metric)
    gap, p = tested.get(model.name, (Number(score.value - subtracted.value), None))
    parts = {"": (score.rounded(gap.value), "")}
    if gap.interval:
        low, high = map(score.rounded, gap.interval)
        parts |= {"Low": (low, " low"), "High": (high, " high")}
    if model.name in tested:
        shown, holm = str(p or "undecided"), f" p, with Holm's correction for {len(tested)}"
        relation = "" if "<" in shown else "="
        parts["P"] = shown, holm
        parts["Test"] = rf"\ensuremath{{p{relation}{shown}}}" if p else f"$p$ {shown}", holm
    for ending, (text, what) in parts.items():
        if not ending or macro + ending not in rows.declared.values:
            yield macro + ending, re.sub("^[-<]", r"\\ensuremath{\g<0>}", text), meaning + what
