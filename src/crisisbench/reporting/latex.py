"""Tables and figures as LaTeX floats, in ASCII, with no package beyond LaTeX's recommended ones."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence

from crisisbench.core.tables import Cell, Number, Table, cell_text
from crisisbench.reporting.html.drawing import Dot, Drawing, Line, Shape, Text
from crisisbench.reporting.terminal import one_line

_SYMBOLS = {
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
    "±": r"$\pm$",
    "†": r"$\dagger$",
    "\u00d7": r"$\times$",
    "…": r"\ldots{}",
    "\u2013": r"\textendash{}",
    "—": r"\textemdash{}",
    "\u2018": "`{}",
    "\u2019": "'{}",
    "“": r"\textquotedblleft{}",
    "”": r"\textquotedblright{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "å": r"\aa{}",
    "ł": r"\l{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c\u0327", "`'^~\"vc", strict=True))
# In characters: where a heading and a name wrap, and what one column of a two-column page holds.
_HEADING_WIDTH, _NAME_WIDTH, _ONE_COLUMN = 11, 34, 56
_SHRINK_TO_WIDTH = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_SHRINK_TO_HEIGHT = (
    r"\resizebox*{!}{\ifdim\totalheight>.8\textheight.8\textheight\else\totalheight\fi}{%"
)


def escape(text: str) -> str:
    escaped = "".join(_SYMBOLS.get(each) or _in_ascii(each) for each in one_line(text))
    # Pairs that TeX would join into a dash or a quotation mark. A leading ( would trim a rule.
    return re.sub(r"^(?=\()|(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)", "{}", escaped)


def _in_ascii(character: str) -> str:
    if character.isascii():
        return character
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"


def table_float(table: Table, label: str, wide: bool | None) -> str:
    numeric = [table.is_numeric(column) for column in range(len(table.columns))]
    headings = [
        _heading(title, number, table) for title, number in zip(table.columns, numeric, strict=True)
    ]
    alignment = "".join("c" if number else "l" for number in numeric)
    is_wide = _width(table) > _ONE_COLUMN if wide is None else wide
    environment = "table*" if is_wide else "table"
    lines = [
        r"% Written by crisisbench. Needs \usepackage{booktabs,graphicx}.",
        *(f"% {escape(note)}" for note in table.notes),
        rf"\begin{{{environment}}}[tp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        _SHRINK_TO_HEIGHT,
        _SHRINK_TO_WIDTH,
        rf"\begin{{tabular}}{{@{{}}{alignment}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
        *_body(table),
        r"\bottomrule",
        r"\end{tabular}}}",
        *_caption(table.title, table.caption, label),
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"


def _caption(title: str, sentences: Sequence[str], label: str) -> list[str]:
    first = title if title.endswith((".", "?", "!")) else f"{title}."
    text = escape(" ".join([first, *sentences]))
    return [rf"\caption[{{{escape(title)}}}]{{{text}}}", rf"\label{{{label}}}"]


def _body(table: Table) -> Iterator[str]:
    groups = table.groups or [""] * len(table.rows)
    for index, (group, row) in enumerate(zip(groups, table.rows, strict=True)):
        if index == 0 or group != groups[index - 1]:
            yield r"\midrule"
            if group:
                yield rf"\multicolumn{{{len(row)}}}{{@{{}}l}}{{\textit{{{escape(group)}}}}} \\"
        yield " & ".join(map(_cell, row)) + r" \\"
        # A second line keeps a table with intervals as narrow as one without.
        intervals = [cell.shown_interval if isinstance(cell, Number) else None for cell in row]
        if any(intervals):
            below = (rf"{{\scriptsize {_signed(text)}}}" if text else "" for text in intervals)
            yield r"\noalign{\vskip-2.5pt}" + " & ".join(below) + r" \\[1pt]"


def _cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return _stacked(_wrapped(cell, _NAME_WIDTH), "l", "t")
    if not isinstance(cell, Number):
        return _signed(cell_text(cell)) or "--"
    value = _signed(cell.rounded(cell.value))
    if cell.standing == "best":
        value = rf"\textbf{{{value}}}"
    if cell.standing == "tied":
        # Without a width, so that the digits of a column stay in line.
        value += r"\rlap{$^\dagger$}"
    return rf"{value}\enspace{{\scriptsize$\pm${cell.shown_sd}}}" if cell.shown_sd else value


def _signed(numbers: str) -> str:
    return numbers.replace("-", "$-$").replace("%", r"\%").replace("<", "$<$")


def _wrapped(text: str, width: int) -> list[str]:
    # textwrap does not break at a no-break space, and escaping makes it a plain one again.
    return textwrap.wrap(text.replace(" %", "\xa0%"), width, break_long_words=False) or [""]


def _heading_lines(title: str, table: Table) -> list[str]:
    width = max(_HEADING_WIDTH, _ONE_COLUMN // len(table.columns))
    return _wrapped(title, width)


def _heading(title: str, numeric: bool, table: Table) -> str:
    if numeric and table.sideways:
        return rf"\rotatebox{{90}}{{{escape(title)}}}"
    return _stacked(_heading_lines(title, table), "c" if numeric else "l", "b")


def _stacked(lines: Sequence[str], alignment: str, anchor: str) -> str:
    text = r"\\".join(map(escape, lines))
    if len(lines) == 1:
        return text
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}{text}\end{{tabular}}"


def _width(table: Table) -> float:
    """Estimate the width in characters, as the paper's font is unknown."""

    def width(cell: Cell) -> float:
        if isinstance(cell, Number):
            beside, below = len(cell.shown_sd), len(cell.shown_interval)
            return max(len(cell.rounded(cell.value)) + beside + bool(beside), 0.8 * below)
        return max(map(len, _wrapped(cell_text(cell), _NAME_WIDTH)))

    headings = [
        0 if table.sideways else max(map(len, _heading_lines(title, table)))
        for title in table.columns
    ]
    return sum(
        2 + max([heading, *(width(row[column]) for row in table.rows)])
        for column, heading in enumerate(headings)
    )


def figure_float(
    drawing: Drawing, title: str, caption: Sequence[str], label: str, wide: bool | None
) -> str:
    """Have LaTeX draw a figure, so that it has the paper's font and needs no PDF library."""
    environment = "figure*" if wide else "figure"
    lines = [
        r"% Written by crisisbench. Needs \usepackage{color,graphicx}.",
        rf"\begin{{{environment}}}[tp]",
        r"\centering\setlength{\unitlength}{.75pt}\small",
        _SHRINK_TO_HEIGHT,
        _SHRINK_TO_WIDTH,
        rf"\begin{{picture}}({drawing.width:.1f},{drawing.height:.1f})(0,{-drawing.height:.1f})",
        *map(_shape, drawing.shapes),
        r"\end{picture}}}",
        *_caption(title, caption, label),
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"


def _shape(shape: Shape) -> str:
    """Draw one shape of a chart: a level or upright line, a dot, or text."""
    channels = (int(shape.colour[start : start + 2], 16) / 255 for start in (1, 3, 5))
    colour = rf"\color[rgb]{{{','.join(f'{channel:.2f}' for channel in channels)}}}"
    match shape:
        case Line():
            x, y = (shape.x1 + shape.x2) / 2, (shape.y1 + shape.y2) / 2
            across = max(abs(shape.x2 - shape.x1), shape.width)
            down = max(abs(shape.y2 - shape.y1), shape.width)
            body = rf"\makebox(0,0){{\rule{{{across:.1f}\unitlength}}{{{down:.1f}\unitlength}}}}"
        case Dot():
            x, y, body = shape.x, shape.y, r"\circle*{7}"
            if shape.hollow:
                body = r"\put(0,0){\circle*{7}}\color[rgb]{1,1,1}\put(0,0){\circle*{4}}"
        case Text():
            side = {"start": "l", "middle": "c", "end": "r"}[shape.anchor]
            x, y, body = shape.x, shape.y, rf"\makebox[0pt][{side}]{{{escape(shape.text)}}}"
            if shape.turn:
                body = rf"\makebox[0pt][r]{{\rotatebox{{{shape.turn:g}}}{{{body}}}}}"
        case _:
            raise NotImplementedError(type(shape))
    return rf"\put({x:.1f},{-y:.1f}){{{colour}{body}}}"
