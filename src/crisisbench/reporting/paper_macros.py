"""Numbers for a paper's running text, as LaTeX macros."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from crisisbench.core.errors import InputError
from crisisbench.core.tables import Number
from crisisbench.files.locations import bundled
from crisisbench.reporting.latex import escape
from crisisbench.reporting.paper_grids import Selection
from crisisbench.tasks.declarations import Declaration, MacroValue
from crisisbench.tasks.table_rows import ModelRow, find_row

_DIGITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")

# A macro's name, its value, and what it stands for.
_Macro = tuple[str, str, str]


def macros_file(name: str, declared: Declaration, selection: Selection) -> str:
    words = macro_words(name)
    prefix = declared.prefix or words[:1].lower() + words[1:]
    macros = [
        *(_declared(macro, value, selection) for macro, value in declared.values.items()),
        *_of_every_model(prefix, declared, selection),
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


def check_macro_name(macro: str) -> None:
    if macro.startswith("end"):
        raise InputError(f"LaTeX keeps names such as \\{macro} for itself. Change its start.")
    if macro in _latex_commands():
        raise InputError(
            f"LaTeX already defines \\{macro}. Choose another name, such as {macro}Score."
        )


@cache
def _latex_commands() -> set[str]:
    listed = bundled("configs", "latex_commands.txt").read_text("ascii")
    return set(re.sub("#.*", "", listed).split())


def macro_words(text: str) -> str:
    """In letters alone, as TeX needs: `gpt-4.1` gives `GptFourPointOne`."""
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


def _of_every_model(prefix: str, declared: Declaration, selection: Selection) -> Iterator[_Macro]:
    """A name depends only on the prefix, the run's name and the metric, never on other runs."""
    for row in sorted(selection.rows, key=lambda row: row.name):
        start = prefix + macro_words(row.name)
        yield f"{start}Runs", str(len(row.runs)), f"{row.name}: runs"
        yield f"{start}Scored", f"{row.runs[0].scores.asked:,}", f"{row.name}: answers in a run"
        headline = selection.build.scorer.headline_metrics(row.manifest)
        for metric in declared.metrics or headline:
            if score := selection.build.score(row, metric):
                low, high = score.interval or (None, None)
                parts = {"": score.value, "Sd": score.sd, "Low": low, "High": high}
                meaning = f"{row.name}: {selection.build.metric_title(metric, [row])}"
                for ending, value in parts.items():
                    if value is not None:
                        macro = start + macro_words(metric) + ending
                        yield macro, score.rounded(value), f"{meaning} {ending.lower()}".strip()


def _declared(macro: str, value: MacroValue, selection: Selection) -> _Macro:
    def score_of(model: str) -> tuple[ModelRow, Number]:
        row = find_row(selection.rows, model)
        selection.build.require([row], [value.metric])
        if (score := selection.build.score(row, value.metric)) is None:
            raise InputError(f"Some repeats of {row.name} have no {value.metric}.")
        return row, score

    row, score = score_of(value.model)
    if value.minus is None:
        return macro, score.rounded(score.value), f"{row.name}: {value.metric}"
    other, subtracted = score_of(value.minus)
    if row.manifest.comparable_key != other.manifest.comparable_key:
        raise InputError(f"{row.name} and {other.name} were not scored alike. Remove `minus`.")
    lead = score.rounded(score.value - subtracted.value).replace("-", r"\ensuremath{-}")
    return macro, lead, f"{row.name} minus {other.name}: {value.metric}"
