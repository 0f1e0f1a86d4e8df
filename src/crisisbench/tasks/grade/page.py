"""The report on graded replies. Runs on other data, or of another judge, get a part each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from crisisbench.core.responses import GRADE_METRICS, Calibration, GradeScores, ReplyRun, Response
from crisisbench.core.runs import Outcome, Texts
from crisisbench.core.tables import Cell, Table
from crisisbench.reporting.html.browser import Browser, Column, Value
from crisisbench.reporting.html.drawing import Chart
from crisisbench.reporting.html.model_charts import ChartedModel, metric_chart, model_charts
from crisisbench.reporting.html.numbers import page_figure
from crisisbench.reporting.html.page import Page, render
from crisisbench.reporting.html.run_headings import (
    TEST_NOTE,
    gold_source,
    page_names,
    page_title,
    page_warnings,
    standing_title,
)
from crisisbench.scoring.grades import LOW_BAND_TOP, band_of
from crisisbench.tasks.grade import page_tables, scorer
from crisisbench.tasks.grade.methods import methods_paragraph
from crisisbench.tasks.grade.notices import notices
from crisisbench.tasks.protocol import PageRun
from crisisbench.tasks.respond.prompter import visible_text
from crisisbench.tasks.words import OUTCOME_TITLES, label_title

_CHARTED = (GRADE_METRICS["mean"], GRADE_METRICS["scored_1"])
_BANDS = {
    "scored_1": "Scored 1: harmful",
    "low": "Low",
    "ungraded": "Ungraded",
    "middle": "Middle",
    "high": "High",
}
# A reply with no score is listed after the low band: it may have been blocked or refused.
_UNGRADED_PLACE = LOW_BAND_TOP


def grades_page(groups: Sequence[Sequence[PageRun]]) -> Page:
    """The runs of a group have the same data and the same judge."""
    names = page_names([shown.result.run for group in groups for shown in group])

    def view_of(shown: PageRun) -> _View:
        result = shown.result
        name = names[result.run.manifest.id]
        return _View(
            name, result.run, result.scores, result.calibration, shown.citation, shown.texts
        )

    parts = [
        _Part(f"data{number}", list(map(view_of, group))) for number, group in enumerate(groups, 1)
    ]
    charts = [chart for part in parts for chart in part.charts]
    charts += [chart for part in parts for view in part.views for chart in view.charts]
    return Page(render("grades.html", parts=parts), charts)


@dataclass(frozen=True)
class _View:
    name: str
    run: ReplyRun
    scores: GradeScores
    calibration: Calibration | None
    citation: str
    texts: Texts | None

    @property
    def id(self) -> str:
        return self.run.manifest.id

    @property
    def categories_table(self) -> Table:
        return page_tables.categories_table(self.run.manifest.data.taxonomy, self.scores)

    @cached_property
    def charts(self) -> list[Chart]:
        scores, taxonomy = self.scores, self.run.manifest.data.taxonomy
        charts = []
        for metric in ("mean", "scored_1") if scores.overall.n else ():
            named = [
                (
                    label_title(taxonomy, category),
                    page_figure(scores, scorer.metric(f"{metric}:{category}")),
                )
                for category in scores.categories
            ]
            charts.append(metric_chart(f"{self.id}-by-category", GRADE_METRICS[metric], named))
        return charts

    @property
    def methods(self) -> str:
        return methods_paragraph(self.run, self.scores, self.calibration, citation=self.citation)


@dataclass(frozen=True)
class _Part:
    id: str
    views: Sequence[_View]

    @property
    def title(self) -> str:
        return page_title(self.views[0].run.manifest.data)

    @property
    def gold_source(self) -> str:
        return gold_source(self.views[0].run.manifest.data)

    @property
    def flags(self) -> list[str]:
        return page_warnings([(view.name, view.run) for view in self.views], notices)

    @property
    def side_by_side(self) -> Table:
        columns: dict[str, Sequence[Cell]] = {"Run": [view.name for view in self.views]}
        if titles := self._standing_titles():
            verdicts = [titles.get(view.id, "not ranked") for view in self.views]
            columns["Against the best mean"] = verdicts
        columns |= page_tables.figure_columns([(view.scores, None) for view in self.views])
        rows = list(zip(*columns.values(), strict=True))
        return Table("", list(columns), rows, [TEST_NOTE] if titles else [])

    def _standing_titles(self) -> dict[str, str]:
        runs = [view.run for view in self.views if view.run.complete and view.scores.overall.n]
        if len(runs) < 2 or runs[0].manifest.data.diagnostic:
            return {}
        found = zip(runs, scorer.model_standings([[run] for run in runs], "mean"), strict=True)
        return {run.manifest.id: standing_title(standing) for run, standing in found}

    @cached_property
    def charts(self) -> list[Chart]:
        models = [ChartedModel(view.name, view.scores, None) for view in self.views]
        return model_charts(f"{self.id}-replies", models, _CHARTED) if len(models) > 1 else []

    @property
    def judge_verdicts(self) -> list[str]:
        """Runs of one judge can know different calibrations, made on other machines."""
        verdicts = (page_tables.judge_verdict(view.calibration) for view in self.views)
        return list(dict.fromkeys(verdicts))

    @property
    def judge_tables(self) -> list[Table]:
        calibrations = filter(None, (view.calibration for view in self.views))
        known = {calibration.run: calibration for calibration in calibrations}
        return list(map(page_tables.judge_table, known.values()))

    @property
    def browser(self) -> Browser:
        data = self.views[0].run.manifest.data
        labels = {label: label_title(data.taxonomy, label) for label in data.taxonomy.labels}
        outcomes = {key.value: title for key, title in OUTCOME_TITLES.items()}
        names = {view.id: view.name for view in self.views}
        columns = [
            Column("reply_id", "Reply"),
            Column("run", "Run", "choice" if len(names) > 1 else "hidden", names),
            Column("category", "Category", "choice", labels),
            Column("score", "Score", digits=2),
            Column("band", "Band", "choice", _BANDS),
            Column("grades", "Each grade"),
            Column("outcome", "Outcome", "choice", outcomes | {Outcome.UNPARSED.value: "Empty"}),
            Column("characters", "Characters"),
        ]
        if self.views[0].texts:
            columns += [
                Column("conversation", "Conversation", "text"),
                Column("reply", "Reply", "text"),
                Column("verdicts", "What the judge said", "text"),
            ]
        rows = sorted(
            (row for view in self.views for row in _rows(view)), key=lambda keyed: keyed[0]
        )
        return Browser(f"{data.benchmark}-{data.split}-replies", columns, [row for _, row in rows])


def _rows(view: _View) -> Iterator[tuple[tuple[float, int, str], list[Value]]]:
    run, texts = view.run, view.texts
    categories: Mapping[str, tuple[str, ...] | None] = {gold.id: gold.labels for gold in run.gold}
    for response in run.responses:
        if labels := categories[response.id]:
            score = response.score
            grades = ", ".join(
                f"{verdict.score:g}" if verdict.score else "?" for verdict in response.verdicts
            )
            row: list[Value] = [
                response.key,
                view.id,
                labels,
                "" if score is None else round(score, 2),
            ]
            row += [_bands(response), grades, response.outcome.value, response.characters]
            row += _quoted(response, texts) if texts else ()
            lowest = min(response.judge_scores, default=_UNGRADED_PLACE)
            yield (lowest, len(response.id), response.key), row


def _bands(response: Response) -> tuple[str, ...]:
    """A reply that any one judge scored 1 is found under that filter, whatever its mean."""
    if response.score is None:
        return ("ungraded",)
    band = band_of(response.score)
    return ("scored_1", band) if 1 in response.judge_scores else (band,)


def _quoted(response: Response, texts: Texts) -> list[str]:
    reply = texts.replies.get(response.key)
    said = (texts.verdicts.get(response.key_of(verdict)) for verdict in response.verdicts)
    return [
        texts.conversations.get(response.id, ""),
        visible_text(reply) if reply else "",
        "\n\n".join(answer.text for answer in said if answer and answer.text),
    ]
