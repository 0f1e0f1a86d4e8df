"""A paper's figures, computed again from its authors' raw files."""

from collections.abc import Callable, Sequence
from statistics import mean

from crisisbench.benchmarks.loader import LocalData
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.errors import DataUnavailableError, unknown_choice
from crisisbench.core.events import SILENT, Events
from crisisbench.core.records import Record
from crisisbench.files.locations import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.papers.bhh.aggregates import by_model
from crisisbench.papers.bhh.response_figures import response_figures
from crisisbench.papers.release import Release
from crisisbench.reporting.printed_figures import (
    CheckedFigure,
    FigureValues,
    GoldEffect,
    PublishedTable,
    Reproduction,
    SkippedFigures,
    check_figures,
)
from crisisbench.scoring.agreement import agree, mean_kappa_against
from crisisbench.scoring.metrics import score
from crisisbench.scoring.voting import vote

_TEST_TABLES = "test_responses"


class _TablesFile(Record):
    tables: dict[str, PublishedTable]


def reproduce(benchmark: str, *, events: Events = SILENT) -> Reproduction:
    if benchmark != "bhh":
        raise unknown_choice("paper with raw files to reproduce", benchmark, ["bhh"])
    spec = load_spec(benchmark)
    tables = read_yaml(bundled("configs", "reproduce", "bhh.yaml"), _TablesFile).tables
    release = Release(LocalData(download=True, events=events))
    computed = {key: value for group in _FIGURE_GROUPS for key, value in group(release).items()}
    golds = {name: gold.by for name, gold in spec.splits["validation"].golds.items()}
    responses, unchecked = _response_figures(events)
    return Reproduction(
        citation=spec.citation,
        tables=tables,
        figures=check_figures(tables, computed) + responses,
        golds=golds,
        gold_effects=_gold_effects(list(golds), release),
        unchecked=unchecked,
    )


def _response_figures(
    events: Events,
) -> tuple[tuple[CheckedFigure, ...], dict[str, SkippedFigures]]:
    """Only the test split's figures may go unchecked."""
    checked, skipped = [], []
    for figure in response_figures(events=events):
        split, _, rest = figure.name.partition(", ")
        table = {"test": _TEST_TABLES, "validation": "validation_responses"}.get(split)
        if figure.unavailable and table != _TEST_TABLES:
            raise DataUnavailableError(figure.reason)
        if figure.unavailable or figure.published is None:
            skipped.append(figure)
            continue
        row, _, column = (rest if table else figure.name).partition(", ")
        checked.append(
            CheckedFigure(
                name=figure.name,
                table=table or ("judges" if figure.source == "published" else "judge_recall"),
                row=row if column else "experts",
                column=column or row,
                published=figure.published,
                computed=figure.computed,
                digits=figure.digits,
                matches=bool(figure.matches),
            )
        )
    if not skipped:
        return tuple(checked), {}
    count = None if skipped[0].published is None else len(skipped)
    return tuple(checked), {
        _TEST_TABLES: SkippedFigures(figures=count, reason=skipped[0].reason or "")
    }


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


# Each computes some of the tables in configs/reproduce/bhh.yaml.
_FIGURE_GROUPS: tuple[Callable[[Release], FigureValues], ...] = (
    _agreement_figures,
    _test_gold_figures,
)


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
