"""The one number format of every page.

Whatever runs from 0 to 1, F1 included, is in per cent with one decimal. A grade has two decimals.
"""

from crisisbench.core.scores import Interval, Metric
from crisisbench.core.tables import Number, Percent
from crisisbench.render.intervals import RunOrModelScores, example_count, shown_figure, within_scale


def page_figure(
    scores: RunOrModelScores, metric: Metric, *, with_count: bool = False
) -> Number | None:
    """`with_count` adds "50 of 186", where the metric is a share of one run's examples."""
    figure = shown_figure(scores, metric)
    if figure is None:
        return None
    if with_count and (count := example_count(scores, metric.name)):
        return Percent(figure.value, figure.interval, count=count)
    return page_number(metric, figure.value, figure.interval)


def page_number(metric: Metric, value: float, interval: Interval | None = None) -> Number:
    """For a value that is in no scores, such as a paper's figure or a spread over repeats."""
    interval = interval and within_scale(interval, metric)
    return Percent(value, interval) if metric.scale == (0, 1) else Number(value, interval, 2)


def estimate_text(figure: Number) -> str:
    return _digits(figure, figure.value) + _unit(figure)


def interval_text(figure: Number) -> str:
    if figure.interval is None:
        return ""
    return "\N{EN DASH}".join(_digits(figure, end) for end in figure.interval) + _unit(figure)


def _digits(figure: Number, value: float) -> str:
    return f"{value * (100 if isinstance(figure, Percent) else 1):,.{figure.digits}f}"


def _unit(figure: Number) -> str:
    return "%" if isinstance(figure, Percent) else ""
