"""Precision-recall curves as tables."""

from collections.abc import Mapping

from crisisbench.core.tables import Cell, Number, Table
from crisisbench.scoring.confidence import Curve

_RECALLS = (0.5, 0.8, 0.9, 0.95)
_DIGITS = 6


def curves_table(title: str, curves: Mapping[str, Curve]) -> Table:
    """A few points of each curve."""
    rows: list[list[Cell]] = []
    for label, curve in curves.items():
        points = [curve.at_recall(recall) for recall in _RECALLS]
        precisions = [Number(point.precision, digits=2) if point else None for point in points]
        rows.append([label, curve.support, Number(curve.average_precision), *precisions])
    columns = [
        "Label",
        "Gold",
        "Average precision",
        *(f"P at R {recall:.2f}" for recall in _RECALLS),
    ]
    note = "P at R: the precision at the highest threshold that reaches that recall."
    return Table(title, columns, rows, notes=[note])


def points_table(curves: Mapping[str, Curve]) -> Table:
    """Every point of each curve."""
    columns = ["threshold", "precision", "recall"]
    rows: list[list[Cell]] = [
        [label, *(Number(getattr(point, column), digits=_DIGITS) for column in columns)]
        for label, curve in curves.items()
        for point in curve.points
    ]
    return Table("", ["label", *columns], rows)


def curves_object(curves: Mapping[str, Curve]) -> dict[str, object]:
    return {label: curve.model_dump(mode="json") for label, curve in curves.items()}
