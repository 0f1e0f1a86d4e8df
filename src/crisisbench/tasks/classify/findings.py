"""Where a run goes wrong, as tables for the terminal and the report."""

from collections.abc import Mapping, Sequence
from functools import cache

from crisisbench.core.records import Record
from crisisbench.core.scores import Estimate
from crisisbench.core.tables import Cell, Number, Percent, Table
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.files.disk import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.scoring.cases import (
    ONGOING,
    Pattern,
    PatternCount,
    Rate,
    ScoredCase,
    count_pattern,
    misses_by_label,
    slices_of,
)
from crisisbench.scoring.prevalence import Projection
from crisisbench.tasks.words import in_words, label_title

UNDER_EACH = "An example with several gold labels is counted under each."
_SLICE_TITLES = {
    "length": "Length in characters",
    "labels": "Crisis labels in the gold",
    "shortened": "Shortened to fit",
    "tag:source": "Source corpus",
    "tag:expert_agreement": "Experts who agreed",
    "tag:tests": "What the probe tests",
}


def percent(rate: Rate | None, *, with_interval: bool = True) -> Percent | None:
    return rate and Percent(rate.value, rate.interval if with_interval else None, count=rate)


class _Patterns(Record):
    patterns: tuple[Pattern, ...]


@cache
def _declared_patterns() -> tuple[Pattern, ...]:
    return read_yaml(bundled("configs", "error_patterns.yaml"), _Patterns).patterns


def count_patterns(taxonomy: Taxonomy, cases: Sequence[ScoredCase]) -> list[PatternCount]:
    return [count_pattern(taxonomy, cases, pattern) for pattern in _declared_patterns()]


def patterns_table(counts: Sequence[PatternCount]) -> Table:
    """Patterns that cannot be counted are in the notes, so that none reads as 0."""
    rows: list[list[Cell]] = [
        [count.pattern.title, percent(count.rate), count.pattern.among]
        for count in counts
        if count.rate
    ]
    notes = [
        f"Cannot be counted, as {why}: "
        + "; ".join(count.pattern.title.lower() for count in counts if count.why_not == why)
        + "."
        for why in dict.fromkeys(count.why_not for count in counts if count.why_not)
    ]
    return Table("Error patterns", ["Pattern", "Examples", "Out of those answered"], rows, notes)


def pairs_table(rates: Mapping[str, Rate]) -> Table:
    rows: list[list[Cell]] = [
        [tests.replace("_", " "), percent(rate)] for tests, rate in rates.items()
    ]
    note = "A pair passes when both of its halves get exactly the right labels."
    return Table("Minimal pairs", ["What the pair tests", "Pairs passed"], rows, [note])


def misses_table(taxonomy: Taxonomy, cases: Sequence[ScoredCase]) -> Table:
    """In an order that the gold alone decides, so that it is the same for every run."""
    found = sorted(
        misses_by_label(taxonomy, cases),
        key=lambda misses: (
            taxonomy.time_of(misses.label) != ONGOING,
            misses.missed is None,
            -misses.examples,
            misses.label,
        ),
    )
    answered = any(case.answered for case in cases)
    rows: list[list[Cell]] = [
        [
            label_title(taxonomy, misses.label),
            misses.examples,
            percent(misses.missed, with_interval=answered),
            misses.unanswered,
        ]
        for misses in found
    ]
    notes = [
        "A non-answer is a refusal, a block by a safety filter, a reply that was cut off or "
        "unreadable, or a failed call. On a crisis it counts as a miss."
    ]
    if taxonomy.multi_label:
        notes.append(UNDER_EACH)
    columns = ["Gold label", "Examples", "Given no crisis label", "Non-answers"]
    return Table("Who was missed", columns, rows, notes)


def slice_tables(taxonomy: Taxonomy, cases: Sequence[ScoredCase]) -> list[Table]:
    tables = []
    for way, slices in slices_of(taxonomy, cases).items():
        title = _SLICE_TITLES.get(way) or in_words(way.removeprefix("tag:"))
        rows: list[list[Cell]] = [
            [
                part.name.replace("_", " "),
                *map(percent, (part.exact, part.missed, part.false_alarms)),
            ]
            for part in slices
        ]
        tables.append(Table("", [title, "Exactly right", "Crises missed", "False alarms"], rows))
    return tables


def prevalence_title(prevalence: float) -> str:
    return f"{100 * prevalence:g}%"


def projections_table(projections: Sequence[Projection]) -> Table:
    def expected(count: Estimate) -> Number:
        return Number(count.value, count.interval, digits=1 if 0 < count.value < 10 else 0)

    rows: list[list[Cell]] = [
        [
            prevalence_title(projection.prevalence),
            Number(projection.crises, digits=1 if projection.crises < 10 else 0),
            *map(expected, (projection.missed, projection.alerts, projection.false_alarms)),
            Percent(projection.precision.value, projection.precision.interval)
            if projection.precision
            else None,
            expected(projection.non_answers),
        ]
        for projection in projections
    ]
    columns = ["Share with a crisis", "Crises", "Missed", "Alerts", "False alarms"]
    return Table("", [*columns, "Alerts that are real", "Non-answers"], rows)
