"""A chart as plain shapes, which templates/drawing.svg and pdf.py both paint.

A plotting library would add seconds to each build. Units are points, and y runs down.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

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
