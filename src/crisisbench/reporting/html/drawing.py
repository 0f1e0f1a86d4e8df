"""Lays out each kind of chart as plain shapes, which are then painted as SVG, PDF or TikZ.

A plotting library would add seconds to each build. Units are points, and y runs down. Shape or
position says all that colour does.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple, Self

from crisisbench.core.details import (
    Curve,
    DotRow,
    Dots,
    Mark,
    Matrix,
    MetricValue,
    Plot,
    Steps,
    estimate_text,
    in_per_cent,
)
from crisisbench.core.scores import Estimate, Metric
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.core.tables import Number

# Blue and vermilion are Okabe and Ito's. page.css swaps each of these for the reader's theme.
INK, MUTED, RULE = "#1b2430", "#5b6675", "#dde1e6"
BLUE, VERMILION = "#0072b2", "#d55e00"
FONT_SIZE = 12


class Line(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float
    colour: str = RULE
    width: float = 0.8


class Dot(NamedTuple):
    x: float
    y: float
    colour: str
    hollow: bool = False
    radius: float = 3.2


class Square(NamedTuple):
    x: float
    y: float
    side: float
    colour: str
    opacity: float


class Text(NamedTuple):
    # On the baseline.
    x: float
    y: float
    text: str
    anchor: Literal["start", "middle", "end"] = "start"
    colour: str = INK
    size: float = FONT_SIZE
    # Degrees, anticlockwise.
    turn: float = 0


Shape = Line | Dot | Square | Text


class Drawing(NamedTuple):
    width: float
    height: float
    shapes: Sequence[Shape]


@dataclass(frozen=True)
class Chart:
    # Names its exported files.
    name: str
    title: str
    caption: str
    drawing: Drawing
    # For a phone. A chart without one scrolls there, as shrinking would make it unreadable.
    narrow: Drawing | None = None

    @classmethod
    def in_two_widths(
        cls, name: str, title: str, caption: str, draw: Callable[..., Drawing]
    ) -> Self:
        return cls(name, title, caption, draw(narrow=False), draw(narrow=True))


LEFT, _TOP = 56, 14
QUARTERS = (0, 0.25, 0.5, 0.75, 1)


class PlotArea(NamedTuple):
    """The grid, ticks and axis titles of a chart. An axis runs from its first to its last tick."""

    right: float
    height: float
    x_ticks: Sequence[float] = QUARTERS
    y_ticks: Sequence[float] = QUARTERS
    # Writes a tick of the upright axis.
    y_text: Callable[[float], str] = "{:.0%}".format

    @property
    def bottom(self) -> float:
        return _TOP + self.height

    def x(self, value: float) -> float:
        first, last = self.x_ticks[0], self.x_ticks[-1]
        return LEFT + (value - first) / (last - first) * (self.right - LEFT)

    def y(self, value: float) -> float:
        first, last = self.y_ticks[0], self.y_ticks[-1]
        return self.bottom - (value - first) / (last - first) * self.height

    def axes(
        self, across: str, up: str, x_text: Callable[[float], str] = "{:.0%}".format
    ) -> list[Shape]:
        return [
            *(Line(self.x(tick), _TOP, self.x(tick), self.bottom) for tick in self.x_ticks),
            *self.level_lines(),
            *(self.x_label(self.x(tick), x_text(tick)) for tick in self.x_ticks),
            *self.y_labels(),
            *self.titles(across, up),
        ]

    def level_lines(self) -> list[Line]:
        return [Line(LEFT, y, self.right, y) for y in map(self.y, self.y_ticks)]

    def x_label(self, x: float, text: str) -> Text:
        return Text(x, self.bottom + 17, text, "middle", MUTED)

    def y_labels(self) -> list[Text]:
        return [
            Text(LEFT - 7, self.y(tick) + 4, self.y_text(tick), "end", MUTED)
            for tick in self.y_ticks
        ]

    def titles(self, across: str, up: str) -> list[Text]:
        return [
            Text((LEFT + self.right) / 2, self.bottom + 37, across, "middle", MUTED),
            Text(11, _TOP + self.height / 2, up, "middle", MUTED, turn=90),
        ]


_WIDE, NARROW = 530, 356
_SERIES_COLOURS = (BLUE, VERMILION)
_LONGEST_NAME = 36
# From the middle of a line of text down to its baseline.
_DROP = 4
_CURVE_WIDTH, _CURVE_HEIGHT = 480, 280
_HEIGHT = 220
_INSET = 14
_MOST_TICKS = 12
_SCATTER_WIDTH, _SCATTER_HEIGHT = 860, 330
_GAP = 7
# How far above or below its point a name may stand, nearest first.
_OFFSETS = (0, -13, 13, -26, 26, -39, 39)


def chart_of(plot: Plot) -> Chart:
    """Draw a task's plot, with a second drawing for a phone where one fits."""
    name, title, caption, data, _ = plot
    match data:
        case Matrix():
            return Chart(name, title, caption, matrix_chart(*data))
        case Dots():
            ticks = _metric_ticks([figure for row in data.rows for figure in row.figures if figure])
            draw = partial(dot_chart, **data._asdict(), ticks=ticks)
        case Curve():
            draw = partial(curve_chart, *data)
        case Steps():
            draw = partial(turn_chart, *data)
    return Chart.in_two_widths(name, title, caption, draw)


def _metric_ticks(figures: Sequence[Number]) -> Sequence[float]:
    """Divide the scale of the figures' metric, or only its start if the metric is rare."""
    if not figures or not isinstance(first := figures[0], MetricValue):
        return QUARTERS
    bottom, top = first.metric.scale
    if first.metric.rare:
        most = max(max(figure.interval or (figure.value,)) for figure in figures)
        top = next((end for end in (0.04, 0.1, 0.2, 0.4) if most <= end), top)
    return [bottom + (top - bottom) * step / 4 for step in range(5)]


def fitted(name: str) -> str:
    """Shorten a name in its middle, since names of runs tend to differ at their ends."""
    plain = "".join(letter if letter.isprintable() else " " for letter in name)
    half = _LONGEST_NAME // 2
    return plain if len(plain) <= _LONGEST_NAME else f"{plain[: half - 1]}…{plain[-half:]}"


def room_for(names: Sequence[str]) -> float:
    """Estimate the width of the longest name. The reader's font is unknown."""

    def ems(letter: str) -> float:
        if letter in " ,.:-()fijlrt":
            return 0.37
        return 1 if letter in "mwMW" or not letter.isascii() else 0.68

    return 10 + FONT_SIZE * max(sum(map(ems, fitted(name))) for name in names)


def _tick(x: float, y: float, text: str) -> Text:
    return Text(x, y, text, "middle", MUTED, FONT_SIZE - 1)


def _scale_text(tick: float, figures: Iterable[Number | None]) -> str:
    """Write a tick in the format of the figures that are drawn against it."""
    return f"{100 * tick:g}%" if any(one and in_per_cent(one) for one in figures) else f"{tick:g}"


def dot_chart(
    rows: Sequence[DotRow],
    axis: str,
    *,
    series: Sequence[str] = (),
    aside: str = "",
    narrow: bool = False,
    ticks: Sequence[float] = QUARTERS,
) -> Drawing:
    """Draw figures with their intervals. `narrow` puts the names above them."""
    asides = [_aside(row) for row in rows]
    left = 10 if narrow else room_for([row.name for row in rows])
    right = room_for([aside, *asides]) + 4
    width = NARROW if narrow else max(_WIDE, left + 220 + right)
    heading = 16 if narrow else 0
    step = (30 if series else 24) + (14 if narrow else 0)
    top = 26 if series else 2
    bottom = top + step * len(rows)

    def x(value: float) -> float:
        return left + (value - ticks[0]) / (ticks[-1] - ticks[0]) * (width - left - right)

    shapes: list[Shape] = [Line(x(tick), top, x(tick), bottom) for tick in ticks]
    figures = [figure for row in rows for figure in row.figures]
    shapes += [_tick(x(tick), bottom + 15, _scale_text(tick, figures)) for tick in ticks]
    shapes.append(Text(x((ticks[0] + ticks[-1]) / 2), bottom + 34, axis, "middle", MUTED))
    if aside:
        shapes.append(Text(x(ticks[-1]) + 12, 14, aside, colour=MUTED))
    for index, name in enumerate(series):
        at = left + 4 + max(80, room_for(series[:1]) + 10) * index
        shapes += [Dot(at, 10, _SERIES_COLOURS[index], bool(index)), Text(at + 9, 14, name)]
    for number, row in enumerate(rows):
        middle = top + step * number + (step + heading) / 2
        name = fitted(row.name)
        shapes += [
            Text(left + 3, top + step * number + 15, name)
            if narrow
            else Text(left - 10, middle + _DROP, name, "end"),
            Text(x(ticks[-1]) + 12, middle + _DROP, asides[number], colour=MUTED),
        ]
        for index, figure in enumerate(row.figures):
            y, colour = middle + (9 * index - 4.5 if series else 0), _SERIES_COLOURS[index]
            if figure and figure.interval:
                shapes.append(Line(x(figure.interval[0]), y, x(figure.interval[1]), y, colour, 1.5))
            if figure:
                shapes.append(Dot(x(figure.value), y, colour, bool(index)))
    return Drawing(width, bottom + 40, shapes)


def _aside(row: DotRow) -> str:
    figure = row.figures[0]
    return estimate_text(figure) if row.aside is None and figure else row.aside or ""


def matrix_chart(
    rows: Sequence[str], columns: Sequence[str], counts: Mapping[tuple[int, int], int], right: int
) -> Drawing:
    """Draw counts by row and column, shaded by their share of the row."""
    side = max(26 if len(columns) > 10 else 34, 8 * len(str(max(counts.values()))) + 2)
    turn = math.radians(55)
    left, top = max(room_for(rows), 70), max(math.sin(turn) * room_for(columns), 64)
    end, bottom = left + side * len(columns), top + side * len(rows)
    shapes: list[Shape] = [
        Text(left - 34, top - 6, "GOLD", "end", MUTED, FONT_SIZE - 2),
        Text(left - 4, top - 6, "PREDICTED", colour=MUTED, size=FONT_SIZE - 2, turn=55),
        *(Line(left, top + side * y, end, top + side * y) for y in range(len(rows) + 1)),
        *(Line(left + side * x, top, left + side * x, bottom) for x in range(len(columns) + 1)),
    ]
    for y, name in enumerate(rows):
        shapes.append(Text(left - 10, top + side * (y + 0.5) + _DROP, fitted(name), "end"))
    width = end + 1
    for x, name in enumerate(columns):
        start = left + side * (x + 0.5)
        shapes.append(Text(start, top - 6, fitted(name), turn=55))
        width = max(width, start + math.cos(turn) * room_for([name]))
    for (y, x), count in sorted(counts.items()):
        share = count / sum(cell for (row, _), cell in counts.items() if row == y)
        colour = BLUE if x == y < right else VERMILION
        across, down = left + side * x, top + side * y
        shapes += [
            Square(across, down, side, colour, 0.1 + 0.45 * share),
            Text(across + side / 2, down + side / 2 + _DROP, str(count), "middle", size=11),
        ]
    return Drawing(width, bottom + 1, shapes)


FRONTIER = (
    "Filled points, joined by steps, are the frontier: no other model does as well for less. "
    "Upright bars are 95% intervals."
)


def frontier(
    points: Iterable[tuple[float, float]], lower_is_better: bool
) -> list[tuple[float, float]]:
    """Return the costs and scores that no other point betters, from the cheapest up."""
    sign, best = 1 if lower_is_better else -1, list[tuple[float, float]]()
    for cost, score in sorted(points, key=lambda point: (point[0], sign * point[1])):
        if not best or sign * score < sign * best[-1][1]:
            best.append((cost, score))
    return best


def cost_chart(
    points: Sequence[tuple[str, float, Number]],
    axis: str,
    *,
    narrow: bool = False,
    lower_is_better: bool = False,
    spent: Metric = SPENDING_METRICS["cost"],
) -> Drawing:
    """Draw each name's score against its cost. Points are numbered, as names would collide."""
    best = frontier([(cost, score.value) for _, cost, score in points], lower_is_better)
    costs, scores = [cost for _, cost, _ in points], [score for _, _, score in points]
    least, most = min(costs), max(costs)
    logarithmic = least > 0 and most > 30 * least
    ticks: Sequence[float]
    if logarithmic:
        ticks = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
    else:
        unit = 10.0 ** math.floor(math.log10((most or 1) / 4))
        step = next(unit * multiple for multiple in (1, 2, 5, 10) if 4 * unit * multiple >= most)
        ticks = [step * tick for tick in range(5)]
    width = NARROW if narrow else _WIDE
    area = PlotArea(
        width - 26, _HEIGHT, ticks, _metric_ticks(scores), partial(_scale_text, figures=scores)
    )
    across = spent.title + (", log scale" if logarithmic else "")
    shapes = area.axes(across, axis, lambda tick: f"{10.0**tick if logarithmic else tick:g}")
    y, bottom = area.y, area.bottom

    def x(cost: float) -> float:
        return area.x(math.log10(cost) if logarithmic else cost)

    for (cheap, before), (dear, after) in pairwise(best):
        shapes += [
            Line(x(cheap), y(before), x(dear), y(before), VERMILION, 1.2),
            Line(x(dear), y(before), x(dear), y(after), VERMILION, 1.2),
        ]
    for number, (name, cost, score) in enumerate(sorted(points, key=lambda point: point[1]), 1):
        if score.interval:
            low, high = map(y, score.interval)
            shapes.append(Line(x(cost), low, x(cost), high, BLUE, 1.5))
        key = f"{number}. {fitted(name)}, {cost:.{spent.digits}f}"
        shapes += [
            Dot(x(cost), y(score.value), BLUE, hollow=(cost, score.value) not in best),
            Text(x(cost) + 7, y(score.value) + _DROP, str(number)),
            Text(0 if narrow else LEFT, bottom + 42 + 18 * number, key),
        ]
    return Drawing(width, bottom + 50 + 18 * len(points), shapes)


def curve_chart(
    path: Sequence[tuple[float, float]],
    marks: Sequence[Mark],
    across: str,
    up: str,
    *,
    narrow: bool = False,
) -> Drawing:
    width = NARROW if narrow else _CURVE_WIDTH
    area = PlotArea(width - 18, _CURVE_HEIGHT)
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


def turn_chart(shares: Mapping[int, Estimate], across: str, up: str, *, narrow: bool) -> Drawing:
    width, turns = NARROW if narrow else _WIDE, list(shares)
    area = PlotArea(width - 8, _HEIGHT)
    y, step = area.y, (area.right - LEFT - 2 * _INSET) / max(len(turns) - 1, 1)

    def x(turn: int) -> float:
        return LEFT + _INSET + (turn - turns[0]) * step

    ticks = turns[:: math.ceil(len(turns) / _MOST_TICKS)]
    points = [(x(turn), y(share.value)) for turn, share in shares.items()]
    shapes: list[Shape] = [
        *area.level_lines(),
        *area.y_labels(),
        *(area.x_label(x(turn), str(turn)) for turn in ticks),
        *area.titles(across, up),
        *(Line(*start, *end, BLUE, 1.6) for start, end in pairwise(points)),
    ]
    for turn in ticks:
        if ends := shares[turn].interval:
            shapes.append(Line(x(turn), y(ends[0]), x(turn), y(ends[1]), BLUE))
        shapes.append(Dot(x(turn), y(shares[turn].value), BLUE))
    return Drawing(width, area.bottom + 46, shapes)


class Point(NamedTuple):
    name: str
    x: float
    y: float
    filled: bool


class _Box(NamedTuple):
    left: float
    right: float
    middle: float

    def hits(self, other: "_Box") -> bool:
        beside = self.right <= other.left or other.right <= self.left
        return not beside and abs(self.middle - other.middle) < FONT_SIZE


def scatter_chart(points: Sequence[Point], across: str, up: str, *, narrow: bool) -> Drawing:
    """Draw one share against another. A point with no room for its name gets a number."""
    width = NARROW if narrow else _SCATTER_WIDTH
    x_ticks, y_ticks = _ticks([point.x for point in points]), _ticks([point.y for point in points])
    area = PlotArea(width - 18, _SCATTER_HEIGHT, x_ticks, y_ticks)
    x, y, bottom, shapes = area.x, area.y, area.bottom, area.axes(across, up)
    taken = [_Box(x(point.x) - 5, x(point.x) + 5, y(point.y)) for point in points]

    def free_box(text: str, at: _Box) -> _Box | None:
        room, centre = room_for([text]) - 10, (at.left + at.right) / 2
        boxes = (
            _Box(left, left + room, at.middle + offset)
            for offset in _OFFSETS
            for left in (centre + _GAP, centre - _GAP - room)
        )
        inside = (b for b in boxes if b.left >= LEFT and b.right <= width and 6 < b.middle < bottom)
        return next((box for box in inside if not any(map(box.hits, taken))), None)

    key: list[str] = []
    for point, at in zip(points, taken[: len(points)], strict=True):
        text = fitted(point.name)
        if narrow or (box := free_box(text, at)) is None:
            key.append(f"{len(key) + 1}. {text}")
            text = str(len(key))
            box = free_box(text, at) or _Box(at.right, at.right, at.middle)
        taken.append(box)
        after = box.left >= at.right
        edge = box.left if after else box.right
        if box.middle != at.middle:
            shapes.append(Line(x(point.x), at.middle, edge, box.middle, MUTED, 0.6))
        shapes.append(Text(edge, box.middle + 4, text, "start" if after else "end"))
    shapes += [Dot(x(point.x), y(point.y), BLUE, not point.filled, 4) for point in points]
    shapes += [Text(LEFT, bottom + 62 + 18 * line, text) for line, text in enumerate(key)]
    return Drawing(width, bottom + 48 + 18 * len(key), shapes)


def _ticks(values: Sequence[float]) -> list[float]:
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2) if max(values) <= 5 * step)
    return [step * tick for tick in range(max(math.ceil(max(values) / step - 1e-9), 2) + 1)]
