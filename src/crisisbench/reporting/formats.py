"""Writes tables as Markdown, CSV and JSON, and reads their numbers back out.

Whatever a name holds, it stays text. Reading back checks a table that another version wrote, whose
wording, marks and order of rows may differ, but whose names and numbers may not.
"""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from crisisbench.core.tables import Block, Cell, Number, Table, cell_text
from crisisbench.reporting.latex import table_float
from crisisbench.reporting.terminal import one_line

_JSON_FORMAT = 2
# An underscore inside a word marks nothing. The last three would be made into links.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")
# At the start of a paragraph.
_LIST_MARK = re.compile(r"\A(\d*)([-+]|[.)](?= ))")
# Some spreadsheets split a line at semicolons or tabs, not commas.
_FORMULA = re.compile(r"(^(?!-\d+\Z)|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_NUMBER = re.compile(r"(?:(?<![\w.])-)?\d+(?:,\d{3})*(?:\.\d+)?(?:e-\d+)?")
_MACRO = re.compile(r"\\newcommand\{\\(\w+)\}\{(.*?)\}%")
# Lengths, commands and groups in LaTeX, and bold and escapes in Markdown.
_MARKUP = re.compile(r"\\(?:begin|end)\{tabular\}(?:\[.\]\{@\{\}.@\{\}\})?|-?[\d.]+pt|[${}*]")
_COMMAND = re.compile(r"\\[A-Za-z]*")
# Any caption may name the level of its intervals.
_LEVEL = "95"
# Versions differ in which rows a caption's sentence is about, and so in these counts.
_ROWS_COUNTED = re.compile(r"\d+ (?:of the models|arms of|more\b)")
# They also differ in a figure's height, and in how many columns a group's heading spans.
_LAYOUT = re.compile(r' height="[\d.]+" viewBox="[\d. ]+"|\\multicolumn\{\d+\}')


def blocks_as_markdown(title: str, blocks: Sequence[Block]) -> str:
    """Turn what a command prints into one document."""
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


def table_files(table: Table, label: str, wide: bool | None) -> dict[str, str]:
    """Return the text of each file of a paper's table, by its suffix."""
    flat = _with_group_column(table)
    return {
        "md": as_markdown(flat),
        "csv": as_csv(flat),
        "json": _as_json(flat, table, label),
        "tex": table_float(table, label, wide),
    }


def _with_group_column(table: Table) -> Table:
    notes = [*filter(None, [" ".join(table.caption)]), *table.notes]
    if not table.groups:
        return Table(table.title, table.columns, table.rows, notes)
    rows = [[group, *row] for group, row in zip(table.groups, table.rows, strict=True)]
    return Table(table.title, ["Group", *table.columns], rows, notes)


def _parts(cell: Cell) -> dict[str, object]:
    """Split a cell into CSV columns, by the ending of each one's heading."""
    if not isinstance(cell, Number):
        return {"": spreadsheet_text(cell) if isinstance(cell, str) else cell}
    low, high = cell.interval or (None, None)
    return {"": cell.value, " sd": cell.sd, " low": low, " high": high}


def as_csv(table: Table) -> str:
    """Write unrounded numbers, with a column each for an sd and the ends of an interval."""
    rows = [[_parts(cell) for cell in row] for row in table.rows]
    columns = [
        (index, ending)
        for index in range(len(table.columns))
        for ending in ("", " sd", " low", " high")
        if not ending or any(row[index].get(ending) is not None for row in rows)
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(spreadsheet_text(table.columns[index] + ending) for index, ending in columns)
    writer.writerows([row[index].get(ending) for index, ending in columns] for row in rows)
    return text.getvalue()


def _as_json(flat: Table, table: Table, label: str) -> str:
    def value(cell: Cell) -> object:
        if not isinstance(cell, Number):
            return cell
        keys: Sequence[str] = ("sd", "runs", "standing") if cell.runs else ()
        return {key: getattr(cell, key) for key in ("value", "interval", *keys)}

    rows = [dict(zip(flat.columns, map(value, row), strict=True)) for row in flat.rows]
    for row, method in zip(rows, table.methods, strict=False):
        row["Method"] = method
    content = {
        "format": _JSON_FORMAT,
        "title": table.title,
        "label": label,
        "caption": " ".join(table.caption),
        "columns": list(flat.columns),
        "rows": rows,
        "notes": list(table.notes),
    }
    return json.dumps(content, indent=1, allow_nan=False) + "\n"


def _markdown_cell(cell: Cell) -> str:
    text = _markdown(cell) if isinstance(cell, str) else cell_text(cell)
    return f"**{text}**" if isinstance(cell, Number) and cell.standing == "best" else text


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda found: f"\\{found[0]}", one_line(text))


def escape_formulas(text: str) -> str:
    """Put a `'` wherever a spreadsheet would see a formula start."""
    return _FORMULA.sub("'", text)


def spreadsheet_text(text: str) -> str:
    return escape_formulas(one_line(text))


def changed_numbers(stored: str, expected: str, suffix: str) -> list[str]:
    """List the rows that only one of two files has, and any other number that `stored` adds."""
    try:
        old, words = _read(stored, suffix)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, csv.Error):
        return ["It cannot be read as a table."]
    new, own_words = _read(expected, suffix)
    words = _LAYOUT.sub("", _ROWS_COUNTED.sub("", words))
    known = {_LEVEL, *_NUMBER.findall(own_words)}
    removed, added = old - new, new - old
    # This version may end a row with more columns, such as the count of non-answers.
    kept = {row: longer for row in removed for longer in added if longer.startswith(f"{row} | ")}
    return [
        *(f"-{row}" for row in removed if row not in kept),
        *(f"+{row}" for row in added if row not in kept.values()),
        *(f"-{number}" for number in dict.fromkeys(_NUMBER.findall(words)) if number not in known),
    ]


def _read(text: str, suffix: str) -> tuple[Counter[str], str]:
    """Split a file into its rows of numbers, each with its name, and all its other text."""
    rows: Counter[str] = Counter()
    words: list[str] = []
    name = ""
    for cells in _lines(text, suffix):
        plain = [_COMMAND.sub(" ", _MARKUP.sub("", cell)).strip() for cell in cells]
        first = next((at for at, cell in enumerate(plain) if at and _is_numeric(cell)), None)
        if first is None:
            words += cells
            continue
        # In LaTeX, intervals are on a line of their own, under the row that they belong to.
        name = next((cell for cell in reversed(plain[:first]) if cell.strip("-")), name)
        # Versions differ in the columns of text that follow the numbers.
        last = max(at for at, cell in enumerate(plain) if _is_numeric(cell)) + 1
        words += cells[last:]
        numbers = (" ".join(_NUMBER.findall(cell)) for cell in plain[first:last])
        rows[" | ".join([name, *numbers])] += 1
    return rows, "\n".join(words)


def _is_numeric(cell: str) -> bool:
    rest, numbers = _NUMBER.subn("", cell.replace(" of ", " "))
    return bool(numbers) and not any(map(str.isalpha, rest))


def _lines(text: str, suffix: str) -> Iterator[Sequence[str]]:
    """Yield each line as its cells. A line outside a table is one cell."""
    if suffix == ".json":
        content = json.loads(text)
        for row in content.pop("rows"):
            yield [_json_cell(cell) for key, cell in row.items() if key != "Method"]
        yield [json.dumps(content, ensure_ascii=False)]
    elif suffix == ".csv":
        yield from csv.reader(text.splitlines())
    else:
        border = r"(?<!\\)&" if suffix == ".tex" else r"(?<!\\)\|"
        for line in text.splitlines():
            macro = _MACRO.match(line)
            yield macro.groups() if macro else re.split(border, line)


def _json_cell(cell: object) -> str:
    if isinstance(cell, dict):
        parts = [cell["value"], *(cell["interval"] or ()), cell.get("sd"), cell.get("runs")]
        return " ".join(str(part) for part in parts if part is not None)
    return "" if cell is None else str(cell)
