"""One share against another as a threshold moves, with a few points and their intervals."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from crisisbench.core.tables import Number
from crisisbench.render.html.charts import NARROW
from crisisbench.render.html.drawing import BLUE, VERMILION, Dot, Drawing, Line
from crisisbench.render.html.plot_area import PlotArea

_WIDE, _HEIGHT = 480, 280


class Mark(NamedTuple):
    x: Number
    y: Number
    filled: bool


def curve_chart(
    path: Sequence[tuple[float, float]],
    marks: Sequence[Mark],
    across: str,
    up: str,
    *,
    narrow: bool = False,
) -> Drawing:
    width = NARROW if narrow else _WIDE
    area = PlotArea(width - 18, _HEIGHT)
    x, y, shapes = area.x, area.y, area.axes(across, up)
    # Rounded, so that the drawing's size does not grow with the data.
    corners = dict.fromkeys((round(x(a)), round(y(b))) for a, b in path)
    shapes += [Line(*start, *end, BLUE, 1.5) for start, end in pairwise(corners)]
    for mark in marks:
        at_x, at_y, colour = x(mark.x.value), y(mark.y.value), VERMILION if mark.filled else BLUE
        if ends := mark.x.interval:
            shapes.append(Line(x(ends[0]), at_y, x(ends[1]), at_y, colour))
        if ends := mark.y.interval:
            shapes.append(Line(at_x, y(ends[0]), at_x, y(ends[1]), colour))
        shapes.append(Dot(at_x, at_y, colour, not mark.filled, 4 if mark.filled else 3))
    return Drawing(width, area.bottom + 48, shapes)
