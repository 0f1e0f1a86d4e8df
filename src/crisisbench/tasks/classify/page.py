"""The report on one or more runs. Runs on different data get a part each."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from crisisbench.core.examples import DataOrigin
from crisisbench.core.notices import texts_of
from crisisbench.core.runs import Texts
from crisisbench.core.tables import Cell, Table
from crisisbench.reporting.html.browser import Browser
from crisisbench.reporting.html.drawing import Chart
from crisisbench.reporting.html.model_charts import ChartedModel, model_charts
from crisisbench.reporting.html.page import Page, distinct_names, render
from crisisbench.reporting.html.run_headings import (
    gold_source,
    page_names,
    page_title,
    page_warnings,
)
from crisisbench.scoring.cases import wrong_in_all
from crisisbench.scoring.labels import label_metric
from crisisbench.tasks.classify import page_models
from crisisbench.tasks.classify.findings import UNDER_EACH
from crisisbench.tasks.classify.notices import notices
from crisisbench.tasks.classify.page_examples import examples_browser
from crisisbench.tasks.classify.page_models import ModelView
from crisisbench.tasks.classify.page_run import RunView
from crisisbench.tasks.classify.page_scores import score_metrics_table
from crisisbench.tasks.classify.scorer import DEFAULT_METRIC
from crisisbench.tasks.protocol import PageRun
from crisisbench.tasks.words import label_title

_CHARTED = (label_metric(DEFAULT_METRIC), label_metric("missed_crisis_rate"))


def runs_page(groups: Sequence[Sequence[PageRun]], prevalence: float | None) -> Page:
    names = page_names([shown.result.run for group in groups for shown in group])

    def view_of(shown: PageRun) -> RunView:
        run = shown.result.run
        return RunView(names[run.manifest.id], run, shown.result.scores, shown.citation, prevalence)

    def models_of(group: Sequence[PageRun]) -> list[ModelView]:
        by_model = defaultdict(list)
        for shown in group:
            by_model[shown.model].append(view_of(shown))
        return _named(list(by_model.values()))

    parts = [
        _Part(f"data{number}", models_of(group), _texts(group))
        for number, group in enumerate(groups, 1)
    ]
    charts = [chart for part in parts for chart in part.charts]
    for view in (view for part in parts for view in part.views if view.answered):
        charts += [view.labels_chart, view.confusion_chart]
        charts += view.of_scores.charts if view.of_scores else []
    return Page(render("runs.html", parts=parts), charts)


def _named(models: Sequence[Sequence[RunView]]) -> list[ModelView]:
    names = distinct_names(
        {
            first.run.manifest.id: first.run.manifest.model_name if others else first.name
            for first, *others in models
        }
    )
    return [ModelView(names[views[0].run.manifest.id], views) for views in models]


def _texts(group: Sequence[PageRun]) -> dict[str, Texts]:
    return {shown.result.run.manifest.id: shown.texts for shown in group if shown.texts}


@dataclass(frozen=True)
class _Part:
    id: str
    models: Sequence[ModelView]
    # By run id.
    texts: Mapping[str, Texts]

    @cached_property
    def views(self) -> list[RunView]:
        return [view for model in self.models for view in model.repeats]

    @property
    def repeated(self) -> bool:
        manifests = [view.run.manifest for view in self.views]
        return any(manifest.name != manifest.model_name for manifest in manifests)

    @property
    def single_runs(self) -> bool:
        """Whether some model has more than one row."""
        keys = {model.repeats[0].run.manifest.model_key for model in self.models}
        return len(keys) < len(self.models)

    @property
    def heading(self) -> str:
        return "Run" if self.single_runs else "Model"

    @property
    def data(self) -> DataOrigin:
        return self.views[0].run.manifest.data

    @property
    def title(self) -> str:
        return page_title(self.data)

    @property
    def gold_source(self) -> str:
        return gold_source(self.views[0].run.manifest.data)

    @property
    def flags(self) -> list[str]:
        return page_warnings([(view.name, view.run) for view in self.views], notices)

    @property
    def departing(self) -> list[str]:
        return [view.name for view in self.views if texts_of(notices(view.run), "departure")]

    @property
    def tasks_table(self) -> Table:
        return page_models.tasks_table(self.models, self.heading)

    @property
    def side_by_side(self) -> Table:
        return page_models.side_by_side(self.models, self.heading)

    @property
    def score_metrics_table(self) -> Table:
        return score_metrics_table(
            [(model.name, model.scores) for model in self.models], self.heading
        )

    @property
    def label_tables(self) -> list[Table]:
        return page_models.label_tables(self.models)

    @cached_property
    def charts(self) -> list[Chart]:
        if len(self.models) < 2:
            return []
        models = [ChartedModel(model.name, model.scores, model.cost) for model in self.models]
        return model_charts(f"{self.id}-{self.data.benchmark}", models, _CHARTED)

    @cached_property
    def always_wrong(self) -> set[str]:
        return wrong_in_all([view.cases for view in self.views]) if len(self.views) > 1 else set()

    @property
    def always_wrong_table(self) -> Table:
        taxonomy = self.data.taxonomy
        wrong = [case for case in self.views[0].cases if case.id in self.always_wrong]
        counts = Counter(label for case in wrong for label in case.gold)
        rows: list[list[Cell]] = [
            [label_title(taxonomy, label), count] for label, count in counts.most_common()
        ]
        return Table(
            "", ["Gold label", "Examples"], rows, [UNDER_EACH] if taxonomy.multi_label else []
        )

    @property
    def browser(self) -> Browser:
        name = f"{self.data.benchmark}-{self.data.split}-examples"
        return examples_browser(name, self.views, self.always_wrong, self.texts)

    @property
    def glossary(self) -> list[tuple[str, str]]:
        taxonomy = self.data.taxonomy
        terms = (*taxonomy.categories, *(() if taxonomy.types_only else taxonomy.times))
        return [(label_title(taxonomy, t.name), t.definition) for t in terms if t.definition]
