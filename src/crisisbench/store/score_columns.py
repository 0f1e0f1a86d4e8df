"""Finds and reads the columns of scores in a file of predictions."""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal

from crisisbench.core.errors import name_some
from crisisbench.core.views import ANY_CRISIS, as_score
from crisisbench.files.rows import (
    Row,
    is_blank,
    is_null,
    other_texts,
    shown,
)

SCORE_COLUMNS = {"score": ("score", "probability", "risk_score"), "scores": ("scores",)}
_OF_A_LABEL = re.compile(r"\s*scores?[:._ ](.+)", re.IGNORECASE)
# From a file's label to the benchmark's: None where it is unknown, and nothing for no answer.
Resolve = Callable[[str], tuple[str, ...] | None]


def score_fields(named: str | Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """List the columns that `--score-column` names: one for any crisis, or one for each label."""
    if isinstance(named, str):
        return {"score": (named,)}
    return {f"score:{label}": (column,) for label, column in named.items()}


def score_advice(rows: Sequence[Row]) -> str:
    """Say how to name the scores, and which columns could hold them."""
    could = [
        name
        for name, cells in other_texts(rows).items()
        if (scores := {_as_score(cell) for cell in cells if not is_null(cell)}) - {0, 1}
        and None not in scores
    ]
    found = f" Numbers from 0 to 1 are in {name_some(map(shown, could))}." if could else ""
    return (
        "Scores must be in a column named score, probability, risk_score or score:LABEL, or in one "
        f"that you name with --score-column.{found}"
    )


def has_scores(row: Row, resolve: Resolve) -> bool:
    named = (_OF_A_LABEL.fullmatch(name) for name in (*row.cells, *row.others))
    return bool(row.cells.keys() & SCORE_COLUMNS) or any(n and resolve(n[1]) for n in named)


def read_scores(row: Row, resolve: Resolve) -> dict[str, float] | None:
    """Read a row's scores. Return None if any is empty, as it is for a call that failed."""
    cells = dict(_by_label(row))
    for name, cell in {**row.others, **row.cells}.items():
        if (named := _OF_A_LABEL.fullmatch(name)) and (name in row.cells or resolve(named[1])):
            cells[named[1]] = cell
    scores: dict[str, float] = {}
    for spelled, cell in cells.items():
        if (labels := resolve(spelled)) is None:
            raise row.error(
                f"this row has a score for {shown(spelled)}, which is not a label of this "
                "benchmark. Map it to one with --map THEIRS=OURS."
            )
        if (score := _score(row, cell)) is None:
            return None
        scores |= {label: max(score, scores.get(label, score)) for label in labels}
    if (score := _score(row, row.cells.get("score"))) is not None:
        scores[ANY_CRISIS] = score
    return scores or None


def _by_label(row: Row) -> Mapping[str, object]:
    cell = row.cells.get("scores")
    if _is_empty(cell):
        return {}
    if isinstance(cell, str):
        # Reads JSON's objects of numbers too, and what pandas writes.
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            cell = ast.literal_eval(cell.strip())
    if not isinstance(cell, Mapping):
        raise row.error('the scores must be an object, such as {"self_harm": 0.8}.')
    return {str(label): score for label, score in cell.items()}


def _is_empty(cell: object) -> bool:
    return is_blank(cell) or is_null(str(cell).strip())


def is_score_column(name: str) -> bool:
    return bool(_OF_A_LABEL.fullmatch(name))


def _score(row: Row, cell: object) -> float | None:
    if _is_empty(cell):
        return None
    if (score := _as_score(str(cell))) is not None:
        return score
    raise row.error(
        f"the score {shown(str(cell))} is not a number from 0 to 1. Rescale the scores, and leave "
        "the cell empty where a call failed."
    )


def _as_score(text: str) -> float | None:
    # A spreadsheet may write a decimal comma, or a percentage.
    number, percent, rest = text.replace(",", ".").partition("%")
    try:
        value = float(Decimal(number) / 100 if percent else number)
    except (ValueError, ArithmeticError):
        return None
    return None if rest.strip() else as_score(value)
