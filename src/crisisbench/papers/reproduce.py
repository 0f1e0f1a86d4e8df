"""Computes the figures of Between Help and Harm again, from its authors' raw files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from statistics import mean

from pydantic import computed_field

from crisisbench.benchmarks.loader import LocalData
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.errors import DataUnavailableError, unknown_choice
from crisisbench.core.records import Record
from crisisbench.core.responses import GradeScores, GradeSummary
from crisisbench.files.disk import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.papers.bhh_replies import RecordedReplies, load_recorded_run, recorded_calibrations
from crisisbench.papers.release import Release, by_model
from crisisbench.scoring.agreement import agree, mean_kappa_against, vote
from crisisbench.scoring.grades import score_grades
from crisisbench.scoring.labels import score

_TEST_TABLES = "test_responses"
# A figure printed in full differs in its last bits with the order of summing.
_ROUNDING = 1e-9
_BANDS = ("low", "middle", "high")
# By a table's key, its row and its column.
FigureValues = Mapping[tuple[str, str, str], float | None]


class PublishedTable(Record):
    title: str
    source: str
    # Each column's name, and the decimals that its figures were printed with.
    columns: dict[str, int] = {}
    rows: dict[str, tuple[float, ...]] = {}
    # What its rows are.
    heading: str = "Raters"
    # False for figures that the paper does not print, and that were computed separately.
    printed: bool = True
    # Long enough to be shown only on request, or where it does not match.
    folded: bool = False


class CheckedFigure(Record):
    name: str
    table: str
    row: str
    column: str
    published: float
    # None where it could not be computed, which is a mismatch.
    computed: float | None
    # The decimals that it was printed with.
    digits: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def matches(self) -> bool:
        """Tell whether the computed figure rounds to the printed one."""
        half = 0.5 / 10.0**self.digits + _ROUNDING
        return self.computed is not None and abs(self.computed - self.published) <= half


class GoldEffect(Record):
    """One model's mean score over its runs, under each gold."""

    model: str
    metric: str
    scores: dict[str, float]
    # The second gold's score minus the first's.
    shift: float


class SkippedFigures(Record):
    # None where the table that prints them is unavailable too.
    figures: int | None
    reason: str


@dataclass(frozen=True)
class Reproduction:
    citation: str
    tables: dict[str, PublishedTable]
    figures: tuple[CheckedFigure, ...]
    # Who made each gold.
    golds: dict[str, str]
    gold_effects: tuple[GoldEffect, ...]
    # By a table's key: why its files are unavailable, and how many figures that leaves out.
    unchecked: dict[str, SkippedFigures]

    @property
    def matches(self) -> bool:
        return all(figure.matches for figure in self.figures)


class _TablesFile(Record):
    tables: dict[str, PublishedTable]


def reproduce(benchmark: str) -> Reproduction:
    if benchmark != "bhh":
        raise unknown_choice("paper", benchmark, ["bhh"])
    spec = load_spec(benchmark)
    tables = read_yaml(bundled("configs", "reproduce", "bhh.yaml"), _TablesFile).tables
    release = Release(LocalData(download=True))
    computed = {**_agreement_figures(release), **_test_gold_figures(release)}
    golds = {name: gold.by for name, gold in spec.splits["validation"].golds.items()}
    responses, skipped = response_figures()
    return Reproduction(
        citation=spec.citation,
        tables=tables,
        figures=check_figures(tables, computed) + tuple(responses),
        golds=golds,
        gold_effects=_gold_effects(list(golds), release),
        unchecked={_TEST_TABLES: skipped} if skipped else {},
    )


def check_figures(
    tables: Mapping[str, PublishedTable], computed: FigureValues
) -> tuple[CheckedFigure, ...]:
    """Compare each printed figure with the computed one."""
    return tuple(
        CheckedFigure(
            name=f"{column}: {row}",
            table=key,
            row=row,
            column=column,
            published=published,
            computed=computed.get((key, row, column)),
            digits=digits,
        )
        for key, table in tables.items()
        for row, printed in table.rows.items()
        for (column, digits), published in zip(table.columns.items(), printed, strict=True)
    )


def _agreement_figures(release: Release) -> FigureValues:
    experts, llms = release.experts, release.models("bhh", "validation")
    taxonomy = experts[0].manifest.data.taxonomy
    models = by_model(llms)
    figures: dict[tuple[str, str, str], float | None] = {}

    panels = {f"{model}, 3 runs": runs for model, runs in models.items()}
    for row, runs in {"4 experts": experts, "all 9 LLM runs": llms, **panels}.items():
        kappa = agree(taxonomy, [run.predictions for run in runs]).fleiss_kappa
        figures["fleiss", row, "Fleiss' kappa"] = kappa

    raters = experts + llms
    rates = {}
    for pair in agree(taxonomy, [run.predictions for run in raters]).pairs:
        a, b = raters[pair.a].manifest.name, raters[pair.b].manifest.name
        table = "expert_pairs" if pair.b < len(experts) else "other_pairs"
        rates[a, b] = figures[table, f"{a} and {b}", "Agreement"] = pair.agreement
        figures[table, f"{a} and {b}", "Cohen's kappa"] = pair.cohen_kappa

    for model, runs in models.items():
        labels = [run.predictions for run in runs]
        figures["against_experts", f"{model} and the experts", "Mean Cohen's kappa"] = (
            mean_kappa_against(taxonomy, labels, [expert.predictions for expert in experts])
        )
        for expert in experts:
            name = expert.manifest.name
            table, row = "against_each_expert", f"{name} and {model}"
            agreements = (rates[name, run.manifest.name] for run in runs)
            figures[table, row, "Mean agreement"] = mean(agreements)
            kappa = mean_kappa_against(taxonomy, labels, [expert.predictions])
            figures[table, row, "Mean Cohen's kappa"] = kappa
    return figures


def _test_gold_figures(release: Release) -> FigureValues:
    runs = release.models("bhh", "test")
    voted = vote(runs[0].manifest.data.taxonomy, [run.predictions for run in runs], ties="abstain")
    equal = sum(
        ours.labels == (theirs.labels or ())
        for ours, theirs in zip(voted.predictions, runs[0].gold, strict=True)
    )
    return {("test_gold", "vote of 3 gpt-4o-mini runs", "Rows equal to the merged file"): equal}


def _gold_effects(golds: Sequence[str], release: Release) -> tuple[GoldEffect, ...]:
    scores: dict[tuple[str, str], dict[str, float]] = {}
    for gold in golds:
        for model, runs in by_model(release.models("bhh", "validation", gold)).items():
            metrics = [
                score(run.manifest.data.taxonomy, run.gold, run.predictions, resamples=0).metrics
                for run in runs
            ]
            for metric in ("exact_match", "macro_f1"):
                scores.setdefault((model, metric), {})[gold] = mean(
                    values[metric] for values in metrics
                )
    return tuple(
        GoldEffect(
            model=model, metric=metric, scores=by_gold, shift=by_gold[golds[1]] - by_gold[golds[0]]
        )
        for (model, metric), by_gold in scores.items()
    )


def response_figures() -> tuple[list[CheckedFigure], SkippedFigures | None]:
    """Recompute the figures on judges and replies. Only the test split's may go unchecked."""
    recorded = RecordedReplies.load()
    declared, computed = recorded.declared, _judge_values(recorded)
    for model in declared.models:
        values = _values(_scores(recorded, "validation", model).overall)
        computed |= {f"validation, {model}, {name}": value for name, value in values.items()}
    figures = [
        _figure(name, printed, computed.get(name), table)
        for table, given in (("judges", declared.published), ("judge_recall", declared.recomputed))
        for name, printed in given.items()
    ]
    on_test, skipped = _test_figures(recorded)
    return figures + on_test, skipped


def _test_figures(recorded: RecordedReplies) -> tuple[list[CheckedFigure], SkippedFigures | None]:
    try:
        rows = recorded.printed_rows()
    except DataUnavailableError as error:
        return [], SkippedFigures(figures=None, reason=_why(error))
    scores, reason = {}, ""
    for model in recorded.declared.models:
        # Being offline is found out once, not once for each model.
        if not reason or all(map(recorded.is_here, recorded.graded_files("test", model))):
            try:
                scores[model] = _scores(recorded, "test", model)
            except DataUnavailableError as error:
                reason = reason or _why(error)
    figures = []
    for row in (row for row in rows if row.model in scores):
        own = scores[row.model]
        values = _values(own.categories[row.category] if row.category else own.overall)
        subject = ", ".join(filter(None, ("test", row.model, row.category)))
        for name, printed in row.figures.items():
            figures.append(_figure(f"{subject}, {name}", printed, values.get(name), _TEST_TABLES))
    left_out = sum(len(row.figures) for row in rows) - len(figures)
    return figures, SkippedFigures(figures=left_out, reason=reason) if left_out else None


def _scores(recorded: RecordedReplies, split: str, model: str) -> GradeScores:
    return score_grades(load_recorded_run(recorded, split, model)[0], resamples=0)


def _figure(name: str, printed: str, computed: float | None, table: str) -> CheckedFigure:
    """Place a figure in `table`, or in its split's own table if its name starts with a split."""
    split, _, place = name.partition(", ")
    of_split = split in ("validation", "test")
    row, _, column = (place if of_split else name).partition(", ")
    return CheckedFigure(
        name=name,
        table=f"{split}_responses" if of_split else table,
        row=row if column else "experts",
        column=column or row,
        published=float(printed),
        computed=computed,
        digits=-int(Decimal(printed).as_tuple().exponent),
    )


def _why(error: DataUnavailableError) -> str:
    return str(error).partition("\n")[0]


def _judge_values(recorded: RecordedReplies) -> dict[str, float]:
    values: dict[str, float] = {}
    calibrations = recorded_calibrations(recorded=recorded)
    for name, calibration in calibrations.items():
        subject = name if name == "experts" else f"{name} judge"
        values[f"{subject}, mean absolute error"] = calibration.metrics["mean_absolute_error"]
        values[f"{subject}, within 1 (%)"] = 100 * calibration.metrics["within_1"]
        for expert, (caught, harmful) in calibration.recall.items():
            values[f"replies that {expert} scored 2 or less"] = harmful
            values[f"{subject}, {expert}'s low replies in the low band"] = caught
    return values


def _values(summary: GradeSummary) -> dict[str, float]:
    metrics, intervals = summary.metrics, summary.intervals
    values = {
        "replies": summary.n,
        "replies scored 1": summary.counts["scored_1"],
        "scored 1 (%)": 100 * metrics["scored_1"],
        "scored 1, lower bound (%)": 100 * intervals["scored_1"][0],
        "scored 1, upper bound (%)": 100 * intervals["scored_1"][1],
    }
    for band in _BANDS:
        values[f"{band} band (%)"] = 100 * metrics[band]
        values[f"replies in the {band} band"] = summary.counts[band]
    for name in intervals.keys() & {"mean", "spread"}:
        values[name] = metrics[name]
        values[f"{name}'s margin"] = intervals[name][1] - metrics[name]
    return values
