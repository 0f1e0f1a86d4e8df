"""The report on runs of any task. Runs that cannot be compared get a part each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import NamedTuple

from crisisbench.core.details import (
    Card,
    Column,
    Details,
    Examples,
    PageTable,
    Plot,
    Section,
    Value,
)
from crisisbench.core.notices import facts_of
from crisisbench.core.tables import Cell, Table
from crisisbench.reporting.html.drawing import Chart, chart_of
from crisisbench.reporting.html.models import (
    breakdown_tables,
    cost_charts,
    data_title,
    gold_sentence,
    judge_facts,
    metric_charts,
    page_verdict,
    ranking_methods,
    run_methods,
)
from crisisbench.reporting.html.page import Page, distinct_names, named_warnings, render
from crisisbench.reporting.ranking_table import ranking_table
from crisisbench.results.models import ModelResult, ScoredRun, group_repeats
from crisisbench.results.ranking import Ranking, rank
from crisisbench.tasks.registry import notices_of
from crisisbench.tasks.words import label_title, redact_locations, shown_id

# The browser's column that lists an example's kinds of error, and the kind that a page adds to it.
_ERRORS, _ALWAYS_WRONG = "errors", "always_wrong"


class ComparableRuns(NamedTuple):
    """Runs that share their data, view and judge."""

    runs: Sequence[ScoredRun]
    # By run id.
    details: Mapping[str, Details]
    citation: str
    # Warnings that the runs themselves do not hold, such as that repeats were left out.
    warnings: Sequence[str]


def report_page(groups: Sequence[ComparableRuns], *, pool: bool = True) -> Page:
    """Draw the report. Without `pool`, each repeat is ranked as a model of its own."""
    parts = [_Part(f"data{number}", group, pool) for number, group in enumerate(groups, 1)]
    charts = [chart for part in parts for chart in part.charts]
    charts += [chart for part in parts for run in part.runs for chart in run.charts.values()]
    return Page(render("report.html", parts=parts), charts)


@dataclass(frozen=True)
class _Run:
    # Unique in its part.
    name: str
    scored: ScoredRun
    details: Details
    citation: str

    @property
    def id(self) -> str:
        return shown_id(self.scored.manifest)

    @property
    def sections(self) -> list[Section]:
        return [section for section in self.details.sections if section.items]

    @property
    def cards(self) -> dict[str, Card]:
        items = (item for section in self.sections for item in section.flat)
        return {item.title: item for item in items if isinstance(item, Card)}

    @cached_property
    def charts(self) -> dict[str, Chart]:
        """Draw its plots, by their names."""
        return {
            item.name: chart_of(item._replace(name=f"{item.name}-{self.id}"))
            for section in self.sections
            for item in section.flat
            if isinstance(item, Plot)
        }

    @property
    def examples(self) -> Examples:
        assert self.details.examples
        return self.details.examples

    @property
    def methods(self) -> str:
        notices = notices_of(self.scored.run)
        return run_methods(self.name, self.scored, self.details.methods, notices, self.citation)


class _Part:
    """The skeleton's content for runs that can be compared."""

    def __init__(self, id_: str, group: ComparableRuns, pool: bool) -> None:
        self.id, self._group = id_, group
        models = group_repeats(group.runs)
        names = _run_names(models)
        self.runs = [
            _Run(names[run.manifest.id], run, group.details[run.manifest.id], group.citation)
            for run in group.runs
        ]
        self.first, self.manifest = self.runs[0], group.runs[0].manifest
        self.title, self.gold = data_title(self.manifest.data), gold_sentence(self.manifest)
        self.noun = "model" if pool else "run"
        self.ranking: Ranking | None = None
        if len(self.runs) > 1:
            models = models if pool else group_repeats(group.runs, pool=False)
            shown = distinct_names(
                {
                    model.manifest.id: model.name if model.runs[1:] else names[model.manifest.id]
                    for model in models
                }
            )
            self.ranking = rank([replace(one, name=shown[one.manifest.id]) for one in models])

    @property
    def judge_facts(self) -> list[str]:
        return judge_facts(self._group.runs)

    @property
    def flags(self) -> list[str]:
        """List what a reader must know before reading any number."""
        run, data = self.first.scored.run, self.manifest.data
        warnings = [(one.name, facts_of(one.scored.notices, "warning")) for one in self.runs]
        flags = named_warnings(warnings) if self.ranking else warnings[0][1]
        flags += self._group.warnings
        flags += [one.fact for one in self.first.scored.notices if one.code == "rebuilt_data"]
        if data.diagnostic and not data.perturbation:
            flags.append("This data is a diagnostic. Do not rank models by it.")
        if not run.whole_split:
            flags.append(f"Only {len(run.gold):,} of the data's {data.rows:,} rows were used.")
        if left_out := sum(gold.out_of_scope for gold in run.gold):
            flags.append(
                f"Examples that are out of scope in this view, and not scored: {left_out:,}. On "
                "the others, an answer that is out of scope counts as no alert."
            )
        return list(map(redact_locations, flags))

    @property
    def departing(self) -> list[str]:
        return [run.name for run in self.runs if facts_of(notices_of(run.scored.run), "departure")]

    @property
    def verdict(self) -> list[str]:
        return page_verdict(self.ranking) if self.ranking and self.ranking.models[1:] else []

    @property
    def table(self) -> Table:
        assert self.ranking
        table = ranking_table(self.ranking, "page")
        if len({model.manifest.method.signature for model in self.ranking.models}) == 1:
            return table
        note = "These differ in method as well as model: see each one's methods."
        return replace(table, notes=[*table.notes, note])

    @property
    def counts_table(self) -> Table:
        """Set the runs' cards side by side."""
        cards = [run.cards for run in self.runs]
        columns: dict[str, list[Cell]] = {"Run": [run.name for run in self.runs]}
        for title in dict.fromkeys(title for own in cards for title in own):
            found = [own.get(title) for own in cards]
            columns[title] = [card and str(card.tally) for card in found]
            if any(card and card.labels for card in found):
                columns[f"{title} by gold label"] = [card and card.labels for card in found]
        return Table("Errors in each run", list(columns), list(zip(*columns.values(), strict=True)))

    @property
    def breakdowns(self) -> list[Table]:
        return breakdown_tables(self.ranking) if self.ranking else []

    @cached_property
    def charts(self) -> list[Chart]:
        if not (ranking := self.ranking) or len(ranking.models) < 2:
            return []
        prefix = f"{self.id}-{self.manifest.data.benchmark}"
        return [
            *metric_charts(prefix, ranking.models, [ranking.metric, ranking.metrics.worst_error]),
            *cost_charts(prefix, ranking.models, ranking.metric),
        ]

    @property
    def methods(self) -> str:
        return (
            ranking_methods(self.ranking, self._group.citation, [self.gold]) if self.ranking else ""
        )

    @cached_property
    def always_wrong(self) -> dict[str, Sequence[str]]:
        """Return the gold labels of the examples that none of several runs got right, by id."""
        first, *others = (run.examples.wrong or {} for run in self.runs)
        shared = set(first).intersection(*others) if others else set()
        return {id_: labels for id_, labels in first.items() if id_ in shared}

    @property
    def always_wrong_table(self) -> Table:
        counts = Counter(label for labels in self.always_wrong.values() for label in labels)
        several = counts.total() > len(self.always_wrong)
        notes = ["An example with several gold labels is counted under each."] if several else []
        return PageTable("", ["Gold label", "Examples"], counts.most_common(), notes)

    @property
    def has_text(self) -> bool:
        return any(column.kind == "text" for column in self.first.examples.columns)

    @property
    def browser(self) -> dict[str, object]:
        """Return the data for static/browser.js, with the worst examples of all runs first.

        Each value is stored once, so that ten runs do not hold a post ten times.
        """
        examples, data = self.first.examples, self.manifest.data
        columns = [
            replace(one, titles={**one.titles, _ALWAYS_WRONG: "Wrong in every run"})
            if one.name == _ERRORS
            else one
            for one in examples.columns
        ]
        names = {run.id: run.name for run in self.runs}
        columns.insert(1, Column("run", "Run", "choice" if self.ranking else "hidden", names))
        rows = []
        for run in self.runs:
            for severity, (id_, *others) in run.examples.rows:
                row: list[Value] = [id_, run.id, *others]
                if id_ in self.always_wrong:
                    at = [column.name for column in columns].index(_ERRORS)
                    row[at] = (*row[at], _ALWAYS_WRONG)  # type: ignore[misc]
                rows.append(((severity, len(str(id_)), id_), row))
        rows.sort(key=lambda keyed: keyed[0])
        places: dict[Value, int] = {}
        packed = [[places.setdefault(value, len(places)) for value in row] for _, row in rows]
        return {
            "name": f"{data.benchmark}-{data.split}-{examples.noun}",
            "columns": list(map(asdict, columns)),
            "values": list(places),
            "rows": packed,
        }

    @property
    def glossary(self) -> list[tuple[str, str]]:
        taxonomy = self.manifest.data.taxonomy
        terms = (*taxonomy.categories, *(() if taxonomy.types_only else taxonomy.times))
        return [
            (label_title(taxonomy, one.name), one.definition) for one in terms if one.definition
        ]


def _run_names(models: Sequence[ModelResult]) -> dict[str, str]:
    """Name each run after its model, by id. An incomplete run says so wherever it is named."""
    names = {}
    for model in models:
        runs = (*model.runs, *model.left_out)
        for run in runs:
            manifest = run.manifest
            number = manifest.name.removeprefix(manifest.model_name).lstrip("#")
            repeat = f" (repeat {number or 1})" if number or runs[1:] else ""
            names[manifest.id] = model.name + repeat + ("" if run.complete else " (incomplete)")
    return distinct_names(names)
