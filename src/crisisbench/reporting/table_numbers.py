"""Reads the numbers back out of a table's files, to check one that another version wrote.

Wording, marks and the order of rows may differ between versions. Each row's name and numbers
may not.
"""

import csv
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence

_NUMBER = re.compile(r"(?:(?<![\w.])-)?\d+(?:,\d{3})*(?:\.\d+)?(?:e-\d+)?")
_MACRO = re.compile(r"\\newcommand\{\\(\w+)\}\{(.*?)\}%")
# Lengths, commands and groups in LaTeX, and bold and escapes in Markdown.
_MARKUP = re.compile(r"\\(?:begin|end)\{tabular\}(?:\[.\]\{@\{\}.@\{\}\})?|-?[\d.]+pt|[${}*]")
_COMMAND = re.compile(r"\\[A-Za-z]*")
# Any caption may name the level of its intervals.
_LEVEL = "95"


def changed_numbers(stored: str, expected: str, suffix: str) -> list[str]:
    """List the rows that only one of two files has, and any other number that `stored` adds."""
    try:
        old, words = _read(stored, suffix)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, csv.Error):
        return ["It cannot be read as a table."]
    new, own_words = _read(expected, suffix)
    known = {_LEVEL, *_NUMBER.findall(own_words)}
    return [
        *(f"-{row}" for row in old - new),
        *(f"+{row}" for row in new - old),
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
        numbers = (" ".join(_NUMBER.findall(cell)) for cell in plain[first:])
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
