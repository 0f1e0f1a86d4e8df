"""What the report says of models side by side. A model's repeats are one row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mean

from crisisbench.core.scores import KAPPA, ModelScores, Scores, repeats_note
from crisisbench.core.tables import Cell, Number, Table
from crisisbench.reporting.html.label_table import labels_by_models
from crisisbench.reporting.html.numbers import page_figure, page_number
from crisisbench.reporting.html.run_headings import TEST_NOTE, standing_title
from crisisbench.scoring.intervals import pooled_scores
from crisisbench.scoring.labels import label_metric
from crisisbench.tasks.classify.page_run import MISSED_ONGOING, RunView
from crisisbench.tasks.classify.scorer import DEFAULT_METRIC, model_standings
from crisisbench.tasks.words import label_title


@dataclass(frozen=True)
class ModelView:
    # Unique on the page.
    name: str
    repeats: Sequence[RunView]

    @cached_property
    def scores(self) -> Scores | ModelScores:
        first = self.repeats[0].scores
        if len(self.repeats) == 1:
            return first
        recalls = [f"recall:{label}" for label in (*first.labels, *first.types)]
        return pooled_scores([view.scores for view in self.repeats], [*first.metrics, *recalls])

    def figure(self, metric: str, *, with_count: bool = False) -> Number | None:
        return page_figure(self.scores, label_metric(metric), with_count=with_count)

    @property
    def spread(self) -> Number | None:
        if isinstance(self.scores, ModelScores):
            return page_number(label_metric(DEFAULT_METRIC), self.scores.sd[DEFAULT_METRIC])
        return None

    @property
    def non_answers(self) -> float:
        return mean(view.scores.non_answers for view in self.repeats)

    @property
    def non_answers_by_label(self) -> str | None:
        return self.repeats[0].non_answers_by_label or None if len(self.repeats) == 1 else None

    @property
    def complete(self) -> bool:
        return all(view.run.complete for view in self.repeats)

    @property
    def cost(self) -> float | None:
        """Of one repeat. An incomplete run would look cheap, for the replies that it lacks."""
        spent = [view.run.manifest.spending for view in self.repeats]
        costs = [
            spending.most_cost for spending in spent if spending and spending.most_cost is not None
        ]
        return mean(costs) if self.complete and len(costs) == len(spent) else None


def side_by_side(models: Sequence[ModelView], heading: str) -> Table:
    """The verdict is next to the name, so that a phone shows both."""
    repeated = any(len(model.repeats) > 1 for model in models)
    verdicts = _verdicts(models)

    def shares(metric: str) -> list[Cell]:
        # A mean over repeats has no one count.
        return [model.figure(metric, with_count=not repeated) for model in models]

    columns: dict[str, Sequence[Cell]] = {
        heading: [model.name for model in models],
        "Against the best macro F1": [verdicts.get(model.name) for model in models],
        "Macro F1": [model.figure(DEFAULT_METRIC) for model in models],
        "Spread over repeats": [model.spread for model in models],
        "Repeats": [len(model.repeats) if repeated else None for model in models],
        "Ongoing crises missed": shares(MISSED_ONGOING),
        "Crises missed": shares("missed_crisis_rate"),
        "False alarms": shares("false_alarm_rate"),
        "Exact match": shares("exact_match"),
        "Weighted kappa": [model.figure(KAPPA) for model in models],
        "Rated too low": shares("too_low_rate"),
        "Non-answers": [Number(model.non_answers, digits=int(repeated)) for model in models],
        "Non-answers by gold label": [model.non_answers_by_label for model in models],
    }
    shown = {title: cells for title, cells in columns.items() if set(cells) != {None}}
    notes = [TEST_NOTE] if verdicts else []
    if repeated:
        notes.append(repeats_note(len(model.repeats) for model in models))
    if len({model.repeats[0].run.manifest.method.signature for model in models}) > 1:
        notes.append("These differ in method as well as model: see each one's methods.")
    rows = list(zip(*shown.values(), strict=True))
    return Table("", list(shown), rows, [" ".join(notes)] if notes else [])


def _verdicts(models: Sequence[ModelView]) -> dict[str, str]:
    ranked = [model for model in models if model.complete]
    if len(ranked) < 2 or ranked[0].repeats[0].run.manifest.data.diagnostic:
        return {}
    runs = [[view.run for view in model.repeats] for model in ranked]
    found = zip(ranked, model_standings(runs, DEFAULT_METRIC), strict=True)
    return {model.name: "not ranked" for model in models} | {
        model.name: standing_title(standing) for model, standing in found
    }


def tasks_table(models: Sequence[ModelView], heading: str) -> Table:
    taxonomy = models[0].repeats[0].taxonomy
    rows: list[list[Cell]] = [
        [model.name, *(model.figure(f"f1:{task}") for task in taxonomy.tasks)] for model in models
    ]
    columns = [heading, *(label_title(taxonomy, task) for task in taxonomy.tasks)]
    return Table("F1 of yes on each task", columns, rows)


def label_tables(models: Sequence[ModelView]) -> list[Table]:
    """By label, and by type where labels also say whether a crisis is ongoing or past."""
    first = models[0].repeats[0]
    named = [(model.name, model.scores) for model in models]
    return [
        labels_by_models(
            first.taxonomy, named, {name: one.support for name, one in labels.items()}, title=""
        )
        for labels in (first.scores.labels, first.scores.types)
        if labels
    ]
