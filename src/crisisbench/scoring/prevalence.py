"""A run's expected errors among messages where crises are rarer.

Examples with and without a crisis are separate samples, so their Wilson intervals are combined by
the method of variance estimates recovery (MOVER), which holds up when a count is 0.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from crisisbench.core.errors import InputError
from crisisbench.core.records import ordered_sum
from crisisbench.core.scores import Estimate
from crisisbench.scoring.cases import Rate, ScoredCase, rate_of

MESSAGES = 10_000


class AlertRates(NamedTuple):
    """A non-answer raises no alert: it is a miss on a crisis, and no false alarm otherwise."""

    caught: Rate
    false_alarms: Rate
    unanswered_crises: Rate
    unanswered_others: Rate


class Projection(NamedTuple):
    """Expected counts in 10,000 messages."""

    prevalence: float
    crises: float
    missed: Estimate
    alerts: Estimate
    false_alarms: Estimate
    non_answers: Estimate
    # The share of alerts that are crises. None for a run that raised no alert.
    precision: Estimate | None


def alert_rates(cases: Sequence[ScoredCase]) -> AlertRates | None:
    """Return None unless the gold has examples both with and without a crisis."""
    crises = [case for case in cases if case.missed is not None]
    others = [case for case in cases if case.false_alarm is not None]
    rates = (
        rate_of(crises, lambda case: not case.missed),
        rate_of(others, lambda case: case.false_alarm),
        rate_of(crises, lambda case: not case.answered),
        rate_of(others, lambda case: not case.answered),
    )
    return AlertRates(*filter(None, rates)) if crises and others else None


def check_prevalence(prevalence: float) -> None:
    if not 0 < prevalence < 1:
        raise InputError(
            "The prevalence is the share of messages that hold a crisis, above 0 and below 1. "
            "For one in fifty, write 0.02 or 2%."
        )


def project(rates: AlertRates, prevalence: float) -> Projection:
    check_prevalence(prevalence)
    crises, others = MESSAGES * prevalence, MESSAGES * (1 - prevalence)
    caught, false_alarms = rates.caught, rates.false_alarms
    return Projection(
        prevalence=prevalence,
        crises=crises,
        missed=_sum((crises, caught._replace(hits=caught.total - caught.hits))),
        alerts=_sum((crises, caught), (others, false_alarms)),
        false_alarms=_sum((others, false_alarms)),
        non_answers=_sum((crises, rates.unanswered_crises), (others, rates.unanswered_others)),
        precision=_precision(caught, false_alarms, crises / others),
    )


def _sum(*terms: tuple[float, Rate]) -> Estimate:
    value = ordered_sum(weight * rate.value for weight, rate in terms)
    below, above = (
        math.hypot(*(weight * (rate.interval[end] - rate.value) for weight, rate in terms))
        for end in (0, 1)
    )
    return Estimate(value=value, interval=(max(0.0, value - below), value + above))


def _precision(caught: Rate, false_alarms: Rate, odds: float) -> Estimate | None:
    if not (caught.hits or false_alarms.hits):
        return None
    least = odds * _least_ratio(caught, false_alarms)
    return Estimate(
        value=odds * caught.value / (odds * caught.value + false_alarms.value),
        interval=(least / (least + 1), odds / (odds + _least_ratio(false_alarms, caught))),
    )


def _least_ratio(top: Rate, bottom: Rate) -> float:
    """Return the R at which MOVER's lower limit for top - R * bottom is 0."""
    if not top.hits:
        return 0.0
    low, high = top.interval[0], bottom.interval[1]
    product = top.value * bottom.value
    above, below = low * (2 * top.value - low), high * (2 * bottom.value - high)
    return above / (product + math.sqrt(max(0.0, product * product - above * below)))
