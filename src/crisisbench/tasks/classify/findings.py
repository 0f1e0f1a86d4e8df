"""Where a run goes wrong, and what that means in use, for the terminal and the report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from crisisbench.core.details import (
    Curve,
    Item,
    Mark,
    PageTable,
    Plot,
    Section,
    estimate_text,
    interval_text,
)
from crisisbench.core.records import Record
from crisisbench.core.runs import Run
from crisisbench.core.scores import Interval, Scores
from crisisbench.core.tables import Cell, Line, Number, Percent, Table, Tally
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.files.disk import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.scoring.cases import (
    ONGOING,
    Pattern,
    PatternCount,
    Projection,
    Rate,
    ScoredCase,
    alert_rates,
    count_pattern,
    misses_by_label,
    project,
    slices_of,
)
from crisisbench.scoring.confidence import reliability
from crisisbench.scoring.labels import MISLABELLED, MISSED
from crisisbench.scoring.thresholds import (
    Alerts,
    alerts_at,
    alerts_by_threshold,
    shortest_threshold,
)
from crisisbench.tasks.classify.notices import threshold_lines
from crisisbench.tasks.words import in_words, label_title

_RECALLS = (0.5, 0.8, 0.9, 0.95, 0.99)
_USUAL_PREVALENCES = (0.001, 0.01, 0.05, 0.2)
# A table with more slices is closed until the reader opens it.
_OPEN_SLICES = 10
_SLICE_TITLES = {
    "length": "Length in characters",
    "labels": "Crisis labels in the gold",
    "shortened": "Shortened to fit",
    "tag:source": "Source corpus",
    "tag:expert_agreement": "Experts who agreed",
    "tag:tests": "What the probe tests",
}


def percent(rate: Rate | None, *, with_interval: bool = True) -> Percent | None:
    return None if rate is None else _share(rate, with_interval=with_interval)


def _share(rate: Rate, *, with_interval: bool = True) -> Percent:
    count = Tally(rate.hits, rate.total)
    return Percent(rate.value, rate.interval if with_interval else None, count=count)


class _Patterns(Record):
    patterns: tuple[Pattern, ...]


@cache
def _declared_patterns() -> tuple[Pattern, ...]:
    return read_yaml(bundled("configs", "error_patterns.yaml"), _Patterns).patterns


def count_patterns(taxonomy: Taxonomy, cases: Sequence[ScoredCase]) -> list[PatternCount]:
    return [count_pattern(taxonomy, cases, pattern) for pattern in _declared_patterns()]


def patterns_table(taxonomy: Taxonomy, found: Sequence[PatternCount]) -> Table:
    """Put the patterns that cannot be counted in the notes, so that none reads as 0."""
    # A pattern about another benchmark's labels says nothing about this run.
    names = {*taxonomy.types, *(time.name for time in taxonomy.times)}
    counts = [count for count in found if names.issuperset(count.pattern.of)]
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
    return Table(
        "Minimal pairs", ["What the pair tests", "Pairs passed"], rows, [note] if rows else []
    )


def misses_table(taxonomy: Taxonomy, cases: Sequence[ScoredCase]) -> Table:
    """Count each label's errors, in an order that the gold alone decides."""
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
    mislabelled = Counter(
        label
        for case in cases
        if case.missed is False
        for label in case.gold
        if label not in case.predicted
    )
    rows: list[list[Cell]] = [
        [
            label_title(taxonomy, misses.label),
            misses.examples,
            percent(misses.missed, with_interval=answered),
            misses.missed and mislabelled[misses.label],
            misses.unanswered,
        ]
        for misses in found
    ]
    notes = [
        *(f"{metric.title}: {metric.meaning}" for metric in (MISSED, MISLABELLED)),
        "A non-answer is a refusal, a block by a safety filter, a reply that was cut off or "
        "unreadable, or a failed call.",
    ]
    if taxonomy.multi_label:
        notes.append("An example with several gold labels is counted under each.")
    columns = ["Gold label", "Examples", "Missed", "Mislabelled", "Non-answers"]
    return Table("Who was missed", columns, rows, notes)


def slices_section(taxonomy: Taxonomy, cases: Sequence[ScoredCase]) -> Section:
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
        columns = [title, "Exactly right", "Crises missed", "False alarms"]
        folded_as = f"{title}: {len(rows)} slices" if len(rows) > _OPEN_SLICES else ""
        tables.append(PageTable("", columns, rows, in_order=True, folded_as=folded_as))
    note = (
        "Slices differ in their mix of labels too, so a gap between two does not show its cause. "
        "Ranges are 95% intervals. An empty cell has nothing to count."
    )
    return Section("Slices of the data", [Line(note, "note"), *tables] if tables else [])


def thresholds_section(run: Run, scores: Scores) -> Section:
    """Show a detector's curves, and what other thresholds would do."""
    if "auroc" not in scores.metrics:
        return Section("", [])
    points = alerts_by_threshold(run)
    reaching = {
        recall: next((cut for cut, at in points.items() if at.recall.value >= recall), None)
        for recall in _RECALLS
    }
    listed = {cut: alerts_at(run, cut) for cut in reaching.values() if cut is not None}
    marked = [*((at, False) for at in listed.values()), (alerts_at(run, None), True)]
    # False alarms at some recalls are metrics, whose intervals also cover the choice of threshold.
    stored = {
        listed[cut]: interval
        for recall, cut in reaching.items()
        if cut is not None
        and (interval := scores.intervals.get(f"false_alarm_rate_at_{100 * recall:.0f}_recall"))
    }

    def false_alarms(at: Alerts) -> Percent:
        shown = _share(at.false_alarms)
        return replace(shown, interval=stored.get(at, shown.interval))

    roc = Curve(
        [(0, 0), *((at.false_alarms.value, at.recall.value) for at in points.values())],
        [
            Mark(_share(at.false_alarms) if own else false_alarms(at), _share(at.recall), own)
            for at, own in marked
        ],
        "False alarms",
        "Crises caught",
    )
    # The area under these steps is the average precision.
    steps: list[tuple[float, float]] = []
    for at in points.values():
        reached = steps[-1][0] if steps else 0
        steps += [(reached, at.precision.value), (at.recall.value, at.precision.value)]
    marks = [
        Mark(_share(at.recall), _share(at.precision), own)
        for at, own in marked
        if at.precision.total
    ]
    precision = Curve(steps, marks, "Crises caught", "Alerts that are real")
    caption = (
        "The filled dot is this run, and the others are the table's thresholds. Their lines are "
        "95% intervals."
    )
    rarer = f"Precision falls where crises are rarer than in this data. {caption}"
    plots: list[Table | Plot] = [
        Plot("roc", "ROC curve", caption, roc),
        Plot("precision-recall", "Precision against recall", rarer, precision),
    ]
    rows: list[list[Cell]] = [
        [
            str(shortest_threshold(threshold, points)),
            _share(at.recall),
            false_alarms(at),
            _share(at.precision),
        ]
        for threshold, at in listed.items()
    ]
    columns = ["Threshold", "Crises caught", "False alarms", "Alerts that are real"]
    note = (
        "The highest thresholds that catch 50, 80, 90, 95 and 99% of these crises. One that is "
        "picked here flatters its recall: choose yours on other data. Ranges are 95% intervals."
    )
    threshold = " ".join(threshold_lines(run)) or "This run's alerts are the labels it gave."
    table = Table("Other thresholds", columns, rows, [note])
    return Section("Its scores and threshold", [threshold, plots, table, reliability_plot(run)])


def reliability_plot(run: Run) -> Plot:
    bins = reliability(run)
    marks = [Mark(Percent(one.mean_score), _share(one.crises), filled=True) for one in bins]
    rows: list[list[Cell]] = [
        [f"{one.low:.1f} to {one.high:.1f}", mark.x, mark.y]
        for one, mark in zip(bins, marks, strict=True)
    ]
    return Plot(
        "reliability",
        "Reliability",
        "Each dot holds the examples in one tenth of the scale. On the diagonal, a score is the "
        "true chance of a crisis. Lines are 95% intervals.",
        Curve([(0, 0), (1, 1)], marks, "Mean score", "Share that are crises"),
        Table("Reliability", ["Score", "Mean score", "Crises"], rows),
    )


def use_section(cases: Sequence[ScoredCase], prevalence: float | None) -> Section:
    """Project the errors onto 10,000 messages, for several shares of crises and the user's own."""
    title = "What it means in use"
    if (rates := alert_rates(cases)) is None:
        reason = "Cannot be computed: it needs gold examples both with and without a crisis."
        return Section(title, [Line(reason, "note")])
    shares = sorted({*_USUAL_PREVALENCES, *filter(None, [prevalence])})
    rows = [_projection_row(project(rates, share)) for share in shares]
    columns = ["Share with a crisis", "Crises", "Missed", "Alerts", "False alarms"]
    columns += ["Alerts that are real", "Non-answers"]
    assumption = (
        "The assumption is that only the share of crises changes: your crises have this data's mix "
        "of types and severity, and your other messages resemble its no-crisis examples. Real "
        "traffic seldom does, and that can move these counts far beyond their 95% intervals, which "
        "cover sampling error alone. A non-answer raises no alert, so on a crisis it is among the "
        "missed; if you send non-answers to a person, add the last column to their workload."
    )
    marked = f"{100 * prevalence:g}%" if prevalence else None
    items: list[Item] = [
        "Expected counts in 10,000 messages, by the share of them that hold a crisis. An alert is "
        "any crisis label.",
        PageTable("", columns, rows, [assumption], marked=marked),
    ]
    if prevalence:
        items.insert(0, Line(_takeaway(project(rates, prevalence)), "takeaway"))
    return Section(title, items)


def _expected(count: float, interval: Interval | None = None) -> Number:
    return Number(count, interval, digits=1 if 0 < count < 10 else 0)


def _projection_row(projection: Projection) -> list[Cell]:
    counts = (projection.missed, projection.alerts, projection.false_alarms)
    precision, non_answers = projection.precision, projection.non_answers
    return [
        f"{100 * projection.prevalence:g}%",
        _expected(projection.crises),
        *(_expected(count.value, count.interval) for count in counts),
        Percent(precision.value, precision.interval) if precision else None,
        _expected(non_answers.value, non_answers.interval),
    ]


def _takeaway(projection: Projection) -> str:
    share, crises = f"{100 * projection.prevalence:g}%", _expected(projection.crises)
    missed, alerts = (
        _expected(count.value, count.interval) for count in (projection.missed, projection.alerts)
    )
    sentence = (
        f"If {share} of your messages hold a crisis, expect {estimate_text(missed)} of the "
        f"{estimate_text(crises)} crises in every 10,000 messages to be missed (95% interval "
        f"{interval_text(missed)}), and {estimate_text(alerts)} alerts ({interval_text(alerts)})"
    )
    if precision := projection.precision:
        real = Percent(precision.value, precision.interval)
        sentence += f", of which {estimate_text(real)} are real ({interval_text(real)})"
    return f"{sentence}."
