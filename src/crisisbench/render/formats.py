"""A table as Markdown, CSV, JSON or LaTeX. Whatever a name holds, it stays text."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence

from crisisbench.core.tables import Block, Cell, Number, Table, cell_text
from crisisbench.render.paper import Score
from crisisbench.render.terminal import printable

_TABLE_FORMAT = 1
# An underscore inside a word marks nothing. The last three would be made into links.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")
# At the start of a paragraph.
_LIST_MARK = re.compile(r"\A(\d*)([-+]|[.)](?= ))")
# Some spreadsheets split a line at semicolons or tabs, not commas.
_FORMULA = re.compile(r"(^(?!-\d+\Z)|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}
_LATEX_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c\u0327", "`'^~\"vc", strict=True))


def blocks_as_markdown(title: str, blocks: Sequence[Block]) -> str:
    """What a command prints, as one document."""
    parts = [f"## {_markdown(title)}\n"]
    for block in filter(None, blocks):
        if isinstance(block, Table):
            parts.append(as_markdown(block, heading="###"))
        else:
            text = _markdown(block if isinstance(block, str) else block.text)
            parts.append(_LIST_MARK.sub(r"\1\\\2", text) + "\n")
    return "\n".join(parts)


def as_markdown(table: Table, *, heading: str = "#") -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = ["---:" if table.is_numeric(column) else "---" for column in range(len(table.columns))]
    lines = [
        *([f"{heading} {_markdown(table.title)}", ""] if table.title else []),
        line([_markdown(title) for title in table.columns]),
        line(rule),
        *(line(list(map(_markdown_cell, row))) for row in table.rows),
    ]
    if table.notes:
        lines += ["", *(f"- {_markdown(note)}" for note in table.notes)]
    return "\n".join(lines) + "\n"


def as_csv(table: Table) -> str:
    """Numbers are unrounded, and an interval takes two columns of its own. It has no notes."""
    spread = [
        any(isinstance(cell := row[column], Number) and cell.interval for row in table.rows)
        for column in range(len(table.columns))
    ]
    header = [
        f"{title}{end}"
        for title, wide in zip(table.columns, spread, strict=True)
        for end in (("", " low", " high") if wide else ("",))
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(spreadsheet_text, header))
    for row in table.rows:
        cells: list[object] = []
        for cell, wide in zip(row, spread, strict=True):
            interval = cell.interval if isinstance(cell, Number) else None
            value = cell.value if isinstance(cell, Number) else cell
            cells.append(spreadsheet_text(value) if isinstance(value, str) else value)
            cells += (interval or (None, None)) if wide else ()
        writer.writerow(cells)
    return text.getvalue()


def as_json(table: Table) -> str:
    def value(cell: Cell) -> object:
        return (
            {"value": cell.value, "interval": cell.interval} if isinstance(cell, Number) else cell
        )

    content = {
        "format": _TABLE_FORMAT,
        "title": table.title,
        "columns": list(table.columns),
        "rows": [dict(zip(table.columns, map(value, row), strict=True)) for row in table.rows],
        "notes": list(table.notes),
    }
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def as_latex(table: Table) -> str:
    """A float to \\input, in ASCII, so that any engine and font can set it."""
    alignment = "".join(
        "r" if table.is_numeric(column) else "l" for column in range(len(table.columns))
    )
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{latex_text(table.title)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(map(latex_text, table.columns)) + r" \\",
        r"\midrule",
        *(" & ".join(_texts(row, latex_text)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip\footnotesize\raggedright",
        *(rf"{latex_text(note)}\par" for note in table.notes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


# Table format 1, by file suffix. paper_formats.py has the current format.
FORMATS: dict[str, Callable[[Table], str]] = {
    "md": as_markdown,
    "csv": as_csv,
    "json": as_json,
    "tex": as_latex,
}


def _texts(row: Sequence[Cell], escape: Callable[[str], str]) -> list[str]:
    return [escape(cell) if isinstance(cell, str) else cell_text(cell) for cell in row]


def _markdown_cell(cell: Cell) -> str:
    text = _markdown(cell) if isinstance(cell, str) else cell_text(cell)
    return f"**{text}**" if isinstance(cell, Score) and cell.standing == "best" else text


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda found: f"\\{found[0]}", _one_line(text))


def escape_formulas(text: str) -> str:
    """With a `'` wherever a spreadsheet would see a formula start."""
    return _FORMULA.sub("'", text)


def spreadsheet_text(text: str) -> str:
    return escape_formulas(_one_line(text))


def latex_text(text: str, symbols: Mapping[str, str] | None = None) -> str:
    """`symbols` gives the LaTeX for further characters."""
    escaped = "".join((symbols or {}).get(c) or _latex_character(c) for c in _one_line(text))
    # Pairs that TeX would join into a dash or a quotation mark. A leading ( would trim a rule.
    return re.sub(r"^(?=\()|(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)", "{}", escaped)


def _latex_character(character: str) -> str:
    if character.isascii():
        return _LATEX.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _LATEX_ACCENTS:
        return f"\\{_LATEX_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
