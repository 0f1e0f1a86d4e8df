"""What a task says about one run, as plain data that the terminal and the pages both show."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from typing import Literal, NamedTuple

from crisisbench.core.runs import Texts
from crisisbench.core.scores import BaseScores, Estimate, Metric
from crisisbench.core.tables import Cell, Line, Number, Percent, Table, Tally

# With fewer examples, the interval of a share near one half spans over 0.4.
SMALL_SUPPORT = 20


class Depth(IntEnum):
    """How much is asked for. A task works out no more than that."""

    # What a command prints about a new run.
    SUMMARY = 1
    SHOW = 2
    PAGE = 3


class DetailsRequest(NamedTuple):
    depth: Depth = Depth.SUMMARY
    # Loads the posts and replies. For a page, it is None unless the user asked for them.
    texts: Callable[[], Texts] | None = None
    # The share of the user's own messages that hold a crisis.
    prevalence: float | None = None


@dataclass(frozen=True, kw_only=True)
class MetricValue(Number):
    """A number that knows its metric, so that a page can format and explain it."""

    metric: Metric


def metric_value(scores: BaseScores, metric: Metric) -> MetricValue | None:
    """Return a metric as it was scored, or None if the run has nothing to count for it."""
    if (estimate := scores.estimate(metric.name)) is None:
        return None
    # Without answers, there is no sample for an interval to describe.
    interval = estimate.interval if scores.has_answers else None
    return MetricValue(estimate.value, interval, metric.digits, metric=metric)


def in_per_cent(number: Number) -> bool:
    """Tell whether a page shows it in per cent, as it does all that runs from 0 to 1."""
    if isinstance(number, MetricValue):
        return number.metric.scale == (0, 1)
    return isinstance(number, Percent)


def estimate_text(number: Number) -> str:
    """Format a number's value for a page."""
    return _page_text(number, [number.value])


def interval_text(number: Number) -> str:
    return _page_text(number, number.interval) if number.interval else ""


def _page_text(number: Number, values: Iterable[float]) -> str:
    if in_per_cent(number):
        return "\N{EN DASH}".join(f"{100 * value:z,.1f}" for value in values) + "%"
    digits = max(number.metric.digits - 1, 1) if isinstance(number, MetricValue) else number.digits
    return "\N{EN DASH}".join(f"{value:z,.{digits}f}" for value in values)


def scores_table(scores: BaseScores, metrics: Iterable[Metric], title: str = "") -> Table:
    """Return a row for each of these metrics that the run has."""
    rows: list[list[Cell]] = [
        [metric.title, value, (count := scores.count(metric.name)) and str(Tally(*count))]
        for metric in metrics
        if (value := metric_value(scores, metric))
    ]
    return Table(title, ["Metric", "Score [95% interval]", "Count"], rows)


@dataclass(frozen=True)
class PageTable(Table):
    """A table with hints for a page."""

    _: KW_ONLY
    # Its first column sorts as the rows were given, and not by the alphabet.
    in_order: bool = False
    # The first cell of a row to stress.
    marked: str | None = None
    # If given, the table is closed until the reader clicks these words.
    folded_as: str = ""


class Card(NamedTuple):
    """One kind of error, counted in large type."""

    title: str
    tally: Tally
    share: Number | None
    note: str
    # The filters that list these examples in the browser.
    filters: Mapping[str, str]
    # These errors can do harm.
    grave: bool = False
    # The gold labels that have the most of them.
    labels: str = ""


class DotRow(NamedTuple):
    name: str
    # One for each series.
    figures: Sequence[Number | None]
    # Printed to the right. By default, the first figure.
    aside: str | None = None


class Dots(NamedTuple):
    """Figures with their intervals, in rows, for one series or two."""

    rows: Sequence[DotRow]
    axis: str
    series: Sequence[str] = ()
    # Heads what is printed to the right.
    aside: str = ""


class Matrix(NamedTuple):
    """Counts by row and column. The first `right` cells of the diagonal are right answers."""

    rows: Sequence[str]
    columns: Sequence[str]
    counts: Mapping[tuple[int, int], int]
    right: int


class Mark(NamedTuple):
    x: Number
    y: Number
    filled: bool


class Curve(NamedTuple):
    """One share against another as a threshold moves, with a few marked points."""

    path: Sequence[tuple[float, float]]
    marks: Sequence[Mark]
    across: str
    up: str


class Steps(NamedTuple):
    """A share against a count of turns."""

    shares: Mapping[int, Estimate]
    across: str
    up: str


class Plot(NamedTuple):
    """The data of a chart. A terminal prints its table in its place."""

    # Names its exported files, with the run's id.
    name: str
    title: str
    caption: str
    data: Dots | Matrix | Curve | Steps
    table: Table | None = None


def metric_plot(name: str, metric: Metric, rows: Sequence[DotRow]) -> Plot:
    """Plot one metric, with a row for each model or category."""
    better = "Lower" if metric.lower_is_better else "Higher"
    caption = f"{better} is better. Lines are 95% intervals."
    return Plot(name, metric.title, caption, Dots(rows, f"{metric.title}, 95% interval"))


# A string is a paragraph, and a Line one of the style "takeaway" or "note". A page sets the members
# of a list side by side.
Item = str | Line | Table | Plot | list[Card] | list[Table | Plot]


class Section(NamedTuple):
    # A terminal prints only the items.
    title: str
    items: Sequence[Item]

    @property
    def flat(self) -> list[str | Line | Table | Plot | Card]:
        """Return the items one after another."""
        groups = (item if isinstance(item, list) else [item] for item in self.items)
        return [member for group in groups for member in group]


@dataclass(frozen=True)
class Column:
    """A column of the browser of examples."""

    # Heads the column in the CSV, and names it in a card's filters.
    name: str
    title: str
    # `choice` has a filter. `text` is a post or reply, and stays behind the content warning.
    # `hidden` is only exported.
    kind: Literal["plain", "choice", "text", "hidden"] = "plain"
    # How values are shown. The CSV has the values themselves.
    titles: Mapping[str, str] = field(default_factory=dict)
    # The decimals that its numbers are shown with.
    digits: int = 0


Value = str | int | float | tuple[str, ...]


class Examples(NamedTuple):
    """A run's rows for the browser. The first column is the id."""

    # Such as "replies". It names the section and the exported file.
    noun: str
    note: str
    columns: Sequence[Column]
    # Each row follows its severity. The lowest is listed first.
    rows: Sequence[tuple[float, Sequence[Value]]]
    # The gold labels of each example that was not exactly right, in words, by id.
    wrong: Mapping[str, Sequence[str]] | None = None


@dataclass(frozen=True)
class Details:
    # The terminal's lines on what was scored.
    lines: Sequence[str]
    # The task's keys of the run object.
    fields: Mapping[str, object]
    sections: Sequence[Section] = ()
    _: KW_ONLY
    # The rest is for a page. Its title for one model, with {} for the name, and for several.
    headline: str = ""
    topic: str = ""
    # These sentences are on the data, and the same for comparable runs.
    introduction: Sequence[str] = ()
    examples: Examples | None = None
    # Sentences on how the run was scored.
    methods: Sequence[str] = ()
