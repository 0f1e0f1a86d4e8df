"""What the report says of one run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from crisisbench.core.runs import Run
from crisisbench.core.scores import Scores
from crisisbench.core.tables import Cell, Number, Percent, Table
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.render.intervals import with_shown_intervals
from crisisbench.reporting.html.charts import DotRow, dot_chart, matrix_chart
from crisisbench.reporting.html.drawing import Chart
from crisisbench.reporting.html.label_table import SMALL_SUPPORT
from crisisbench.reporting.html.numbers import page_figure
from crisisbench.reporting.html.terms import TERMS
from crisisbench.scoring.cases import (
    Pairing,
    PatternCount,
    Rate,
    ScoredCase,
    Unpaired,
    cases_of,
    confusion,
    misses_by_label,
    pair_pass_rates,
    rate_of,
)
from crisisbench.scoring.labels import label_metric
from crisisbench.scoring.prevalence import alert_rates, project
from crisisbench.tasks.classify import findings
from crisisbench.tasks.classify.findings import percent
from crisisbench.tasks.classify.methods import methods_paragraph
from crisisbench.tasks.classify.page_scores import ScoresView
from crisisbench.tasks.words import label_title, shown_id

MISSED_ONGOING = "missed_ongoing_rate"
_USUAL_PREVALENCES = (0.001, 0.01, 0.05, 0.2)
_MAX_NAMED = 3
# The headline scores.
_MEANINGS = {
    "macro_f1": TERMS["Macro F1"],
    "crisis_macro_f1": "Macro F1 over only the crisis labels.",
    "micro_f1": "Like macro F1, but a common label counts for more than a rare one.",
    "exact_match": TERMS["Exact match"],
    "jaccard": "How far the labels given overlap the gold labels, averaged over examples.",
    "macro_recall": "The share of a label's examples that were given it, averaged over labels.",
    "micro_recall": "The share of all gold labels that the model gave.",
    "time_accuracy": "Where the kind of crisis was right, how often ongoing or past was too.",
}


@dataclass(frozen=True)
class RunView:
    # Unique on the page.
    name: str
    run: Run
    stored_scores: Scores
    citation: str
    prevalence: float | None

    @property
    def id(self) -> str:
        return shown_id(self.run.manifest)

    @property
    def taxonomy(self) -> Taxonomy:
        return self.run.manifest.data.taxonomy

    @cached_property
    def cases(self) -> list[ScoredCase]:
        return cases_of(self.taxonomy, self.run.gold, self.run.predictions)

    @cached_property
    def scores(self) -> Scores:
        """With the intervals that are shown, and the share of ongoing crises that were missed."""
        scores = self.stored_scores
        if rate := rate_of(self.cases, lambda case: case.missed_ongoing):
            added = {
                "metrics": scores.metrics | {MISSED_ONGOING: rate.value},
                "intervals": scores.intervals | {MISSED_ONGOING: rate.interval},
                "fractions": scores.fractions | {MISSED_ONGOING: rate[:2]},
            }
            scores = scores.model_copy(update=added)
        return with_shown_intervals(scores)

    @property
    def answered(self) -> bool:
        return self.scores.non_answers < self.scores.n

    def _figure(self, metric: str, *, with_count: bool = False) -> Number | None:
        return page_figure(self.scores, label_metric(metric), with_count=with_count)

    @property
    def missed(self) -> Number | None:
        return self._figure("missed_crisis_rate", with_count=True)

    @property
    def false_alarms(self) -> Number | None:
        return self._figure("false_alarm_rate", with_count=True)

    @property
    def missed_ongoing(self) -> Number | None:
        return self._figure(MISSED_ONGOING, with_count=True)

    @property
    def non_answers(self) -> Percent | None:
        rate = Rate(self.scores.non_answers, self.scores.n, self.scores.clusters)
        return percent(rate, with_interval=self.answered)

    @cached_property
    def non_answers_by_label(self) -> str:
        """The crises with the most. The table of misses has every label."""
        found = [
            misses for misses in misses_by_label(self.taxonomy, self.cases) if misses.unanswered
        ]
        found.sort(
            key=lambda misses: (misses.label == self.taxonomy.none_label, -misses.unanswered)
        )
        named = [
            f"{label_title(self.taxonomy, misses.label)} ({misses.unanswered:,})"
            for misses in found
        ]
        if len(named) > _MAX_NAMED:
            named[_MAX_NAMED - 1 :] = [f"{len(named) - _MAX_NAMED + 1} more labels"]
        return "; ".join(named)

    @property
    def tasks_table(self) -> Table:
        rows: list[list[Cell]] = []
        for task in self.taxonomy.tasks:
            counts = self.scores.labels[task]
            rows.append(
                [
                    label_title(self.taxonomy, task),
                    *(
                        self._figure(f"{measure}:{task}")
                        for measure in ("f1", "recall", "precision")
                    ),
                    counts.support,
                    counts.support - counts.correct,
                    counts.predicted - counts.correct,
                ]
            )
        columns = ["Task", "F1 of yes", "Recall", "Precision"]
        note = (
            "Recall is the share of real yeses that were found, and precision how often a yes was "
            "right. A yes is missed when the task gets a no or no answer. Below, a crisis is "
            "missed only when no task gets a yes. Ranges are 95% intervals."
        )
        columns += ["Yes in the gold", "Missed", "False yeses"]
        return Table("Each task", columns, rows, [note])

    @property
    def misses_table(self) -> Table:
        return findings.misses_table(self.taxonomy, self.cases)

    @property
    def scores_table(self) -> Table:
        rows: list[list[Cell]] = [
            [label_metric(metric).title, figure]
            for metric in _MEANINGS
            if (figure := self._figure(metric))
        ]
        return Table("Headline scores", ["Metric", "Score"], rows, ["100% is perfect."])

    @property
    def score_meanings(self) -> list[tuple[str, str]]:
        shown = [name for name in _MEANINGS if name in self.scores.metrics]
        return [(label_metric(name).title, _MEANINGS[name]) for name in shown]

    @cached_property
    def of_scores(self) -> ScoresView | None:
        has_them = "auroc" in self.scores.metrics
        return ScoresView(self.name, self.run, self.scores) if has_them else None

    @cached_property
    def patterns(self) -> list[PatternCount]:
        return findings.count_patterns(self.taxonomy, self.cases)

    @property
    def patterns_table(self) -> Table:
        return findings.patterns_table(self.patterns)

    @property
    def pairs_table(self) -> Table:
        return findings.pairs_table(pair_pass_rates(self.cases))

    @cached_property
    def slice_tables(self) -> list[Table]:
        return findings.slice_tables(self.taxonomy, self.cases)

    @property
    def prevalence_title(self) -> str | None:
        return findings.prevalence_title(self.prevalence) if self.prevalence else None

    @cached_property
    def projections_table(self) -> Table | None:
        if (rates := alert_rates(self.cases)) is None:
            return None
        shown = sorted({*_USUAL_PREVALENCES, *filter(None, [self.prevalence])})
        return findings.projections_table([project(rates, share) for share in shown])

    @property
    def methods(self) -> str:
        return methods_paragraph(self.run, self.scores, citation=self.citation)

    @cached_property
    def _labels_seen(self) -> list[str]:
        return [
            name
            for name, counts in self.scores.labels.items()
            if counts.support or counts.predicted
        ]

    @cached_property
    def labels_chart(self) -> Chart:
        rows = []
        for label in self._labels_seen:
            support = self.scores.labels[label].support
            figures = [self._figure(f"{kind}:{label}") for kind in ("recall", "precision")]
            aside = f"{support:,} †" if support < SMALL_SUPPORT else f"{support:,}"
            rows.append(DotRow(label_title(self.taxonomy, label), figures, aside))
        draw = partial(
            dot_chart, rows, "Score and 95% interval", series=("Recall", "Precision"), aside="n"
        )
        return Chart.in_two_widths(
            f"labels-{self.id}",
            "Recall and precision by label",
            "Recall is the share of a label's examples that were given it. Precision is how often "
            "the label was right when given. Lines are 95% intervals. n is the number of examples "
            f"in the gold, and † marks fewer than {SMALL_SUPPORT}: too few to rely on.",
            draw,
        )

    @cached_property
    def labels_table(self) -> Table:
        rows: list[list[Cell]] = [
            [
                label_title(self.taxonomy, label),
                self.scores.labels[label].support,
                *(self._figure(f"{kind}:{label}") for kind in ("recall", "precision", "f1")),
            ]
            for label in self._labels_seen
        ]
        return Table("", ["Label", "In the gold", "Recall", "Precision", "F1"], rows)

    @cached_property
    def _confusion(self) -> Counter[Pairing]:
        return confusion(self.taxonomy, self.cases)

    @property
    def confusion_table(self) -> Table:
        rows: list[list[Cell]] = [
            [*self._titles(pairing), count] for pairing, count in self._confusion.items()
        ]
        return Table("", ["Gold", "Predicted", "Count"], sorted(rows, key=lambda row: row[:2]))

    @cached_property
    def confusion_chart(self) -> Chart:
        counts = self._confusion
        rows: list[str | Unpaired] = [*self._labels_seen]
        columns = rows.copy()
        rows += [side for side in Unpaired if any(gold is side for gold, _ in counts)]
        columns += [side for side in Unpaired if any(given is side for _, given in counts)]
        caption = (
            "Rows are gold labels and columns are what was predicted. The diagonal, in blue, is "
            "right. A stronger shade holds more of its row."
        )
        if self.taxonomy.multi_label:
            caption += (
                " An example may have several labels, so it can be in several cells. A gold label "
                "that was dropped has nothing in its place, and a label given beside all the "
                "right ones is extra."
            )
        cells = {(rows.index(a), columns.index(b)): count for (a, b), count in counts.items()}
        return Chart(
            f"confusion-{self.id}",
            "What was taken for what",
            caption,
            matrix_chart(self._titles(rows), self._titles(columns), cells, len(self._labels_seen)),
        )

    def _titles(self, labels: Sequence[str | Unpaired]) -> list[str]:
        return [
            label.value if isinstance(label, Unpaired) else label_title(self.taxonomy, label)
            for label in labels
        ]
