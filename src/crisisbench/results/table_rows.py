"""The models that a declaration takes from a results folder, with their names, order and marks."""

import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from crisisbench.benchmarks.loader import LocalData
from crisisbench.catalog.open_run import OpenRun
from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.manifest import Manifest
from crisisbench.core.referrals import REFERRAL_RATE
from crisisbench.core.scores import Metric
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.core.tables import Mark, Number, Probability
from crisisbench.results.declarations import (
    CUSTOM_GOLD,
    BenchmarkColumn,
    Declaration,
    any_match,
    resolve_data,
)
from crisisbench.results.models import (
    ARM_SEPARATOR,
    RECORDED_MARK,
    ModelResult,
    ScoredRun,
    disambiguate,
    group_repeats,
)
from crisisbench.results.paired_tests import Gap, PairedTests
from crisisbench.results.ranking import Ranking, rank
from crisisbench.store.published import (
    Publication,
    RecordedAgreement,
    RecordedJudges,
    Reported,
    agreement_path,
    judges_path,
    read_sealed,
    reported_for,
)
from crisisbench.tasks.judges import judge_of
from crisisbench.tasks.tracks import GRADED, TRACKS, ranking_exclusion
from crisisbench.tasks.words import label_title

OTHER_GROUP = "Other"
UNDECIDED = "undecided"
_PROMPTED_TRACKS = ("zero-shot", "few-shot", GRADED)
# The middle band of grades has no best: it also shrinks when replies fall into the low one.
_WITHOUT_A_BEST = "middle"


def publication_of(run: ScoredRun) -> Publication:
    assert run.opened.published
    return run.opened.published.publication


def model_id(model: ModelResult) -> str:
    """Return what the provider calls the model, or else the run's name."""
    used = model.manifest.deployment
    return used.model if used else model.manifest.model_name


class ResultsFolder:
    """The published runs that tables are made from."""

    def __init__(
        self, root: Path, runs: Sequence[OpenRun], tests: PairedTests, *, unranked: bool = False
    ) -> None:
        """With `unranked`, runs that no ranking takes may fill a table that would be empty."""
        self.root, self._tests, self._unranked = root, tests, unranked
        self._runs = [ScoredRun(run) for run in runs]
        # Loading a run's rows updates its manifest from this machine's data. Tests load copies,
        # so that a table's words are the same on any machine.
        self._copies = {run.manifest.id: ScoredRun(replace(run)) for run in runs}
        self._local = LocalData()

    def select(self, declared: Declaration) -> "TableRows":
        origins = [(run.manifest.task, run.manifest.data) for run in self._runs]
        benchmark, split, gold = resolve_data(declared, origins, self._local)
        found = [
            run
            for run in self._runs
            if ((data := run.manifest.data).benchmark, data.split) == (benchmark, split)
            and (data.gold, data.custom) == (gold, gold == CUSTOM_GOLD)
            and (data.view and data.view.name) == declared.view
            and run.manifest.task == declared.task.name
            # A table ranks its rows, and would pass an altered copy off as the benchmark.
            and not data.perturbation
        ]
        runs, on_rebuilt = _on_the_best_known_data(list(filter(_is_ranked, found)))
        if not runs and self._unranked:
            # A trial on part of a split, a diagnostic or another copy. The caption says so.
            most = max((publication_of(run).examples for run in found), default=0)
            runs = [run for run in found if publication_of(run).examples == most]
        signatures = {_shared_signature(run.manifest): run.manifest.id for run in runs}
        if len(signatures) > 1:
            differing = name_some(f"{run} has {key}" for key, run in signatures.items())
            raise InputError(
                "These runs differ in their data or scoring, so they cannot share a table: "
                f"{differing}. Remove the runs that do not belong."
            )
        cited = declared.reported and gold != CUSTOM_GOLD and not declared.view
        agreement = agreement_path(self.root, benchmark, split)
        judges = judges_path(self.root, benchmark, split)
        models = group_repeats(runs, pool=declared.repeats == "pooled")
        return TableRows(
            declared,
            self,
            list(map(_marked_if_recorded, models)),
            reported_for(benchmark, split, results=self.root) if cited else None,
            read_sealed(agreement, RecordedAgreement) if agreement.exists() else None,
            read_sealed(judges, RecordedJudges) if judges.exists() else None,
            on_rebuilt,
        )

    def columns(self, declared: Declaration) -> list[BenchmarkColumn]:
        """Return a column for each data set that has runs, and fits what the declaration names."""
        task = declared.task.name
        origins = (run.manifest.data for run in self._runs if run.manifest.task == task)
        return [
            BenchmarkColumn(benchmark=benchmark, split=split, gold=gold)
            for benchmark, split, gold in sorted({(d.benchmark, d.split, d.gold) for d in origins})
            if declared.benchmark in (None, benchmark)
            and declared.split in (None, split)
            and declared.gold in (None, gold)
        ]

    def rank(self, models: Sequence[ModelResult], metric: str) -> Ranking:
        return rank(list(map(self._copy, models)), metric, self._tests)

    def gaps(
        self, pairs: Sequence[tuple[ModelResult, ModelResult]], metric: str
    ) -> list[Gap | None]:
        return self._tests.gaps(
            [(self._copy(one), self._copy(other)) for one, other in pairs], metric
        )

    def _copy(self, model: ModelResult) -> ModelResult:
        return replace(model, runs=tuple(self._copies[run.manifest.id] for run in model.runs))


def _is_ranked(run: ScoredRun) -> bool:
    return not ranking_exclusion(run.manifest, examples=publication_of(run).examples)


def _shared_signature(manifest: Manifest) -> str:
    """Return what a table's runs must share. It names each row's judge, so that may differ."""
    scoring = "" if judge_of(manifest) else f"|{manifest.scoring_signature}"
    return manifest.data_signature + scoring


def _on_the_best_known_data(runs: Sequence[ScoredRun]) -> tuple[list[ScoredRun], int]:
    """Keep the runs on the benchmark's own data, else on a rebuilt copy, else on an unknown one.

    Also return how many runs on a rebuilt copy this leaves out.
    """
    digests = (
        {run.manifest.data_digest for run in runs if run.manifest.data.identity == identity}
        for identity in ("own", "rebuilt", None)
    )
    best = next(filter(None, digests), set())
    usable = [run for run in runs if run.manifest.data.verified is not False]
    others = [run.manifest.data for run in usable if run.manifest.data_digest not in best]
    chosen = [run for run in usable if run.manifest.data_digest in best]
    return chosen, sum(data.identity == "rebuilt" for data in others)


def _marked_if_recorded(model: ModelResult) -> ModelResult:
    """Always mark a recorded run, so that its macros keep their names when a namesake arrives."""
    if model.manifest.recorded and RECORDED_MARK not in model.name:
        return replace(model, name=model.name + RECORDED_MARK)
    return model


@dataclass(frozen=True)
class TableRows:
    """What a results folder holds for one declaration, and the cells that this gives."""

    declared: Declaration
    folder: ResultsFolder
    published: Sequence[ModelResult]
    reported: Reported | None
    agreement: RecordedAgreement | None
    judges: RecordedJudges | None
    # How many runs were left out because they are on a rebuilt copy of the data.
    on_rebuilt: int
    # For the caption, `marked` adds the title of each model that was not compared, by reason.
    unmarked: dict[str, dict[str, None]] = field(default_factory=dict)

    @cached_property
    def all_models(self) -> list[ModelResult]:
        """Return every model, with the best first in each track, whatever `models` says."""
        if not self.published:
            return []
        metric = self.declared.sort_by or self.default_metric
        self.require(self.published, [metric])

        def order(model: ModelResult) -> tuple[object, ...]:
            found = model.estimate(metric)
            value = (0, self.metric(metric).sort_key(found.value)) if found else (1, 0)
            # A declared group is sorted as a whole, across tracks.
            track = -1 if self.group(model) in self.declared.groups else model.track.order[0]
            return track, model.manifest.comparable_key, value, model.name

        return sorted(self.published, key=order)

    @cached_property
    def models(self) -> list[ModelResult]:
        """Return those that the declaration asks for, in the order of their groups."""
        declared = self.declared
        models = [
            model
            for model in self.all_models
            if not declared.models or declared.matches(*self.aliases(model))
        ]
        order = list(dict.fromkeys([*declared.groups, *map(self.group, models)]))
        return sorted(models, key=lambda model: order.index(self.group(model)))

    def find(self, name: str) -> ModelResult:
        found = [model for model in self.models if name in (model.name, self.title(model))]
        found = found or [model for model in self.models if name in self.aliases(model)]
        if not found:
            raise unknown_choice("model", name, [model.name for model in self.models])
        if len(found) > 1:
            raise InputError(
                f"{name!r} matches several rows: {'; '.join(m.name for m in found)}. Give one of "
                "these names."
            )
        return found[0]

    @cached_property
    def _titles(self) -> dict[str, str]:
        def renamed(model: ModelResult) -> ModelResult:
            pooled = self.declared.repeats == "pooled"
            own = model.manifest.model_name if pooled else model.manifest.name
            return replace(
                model, name=self.declared.display_name(own, model.name.removeprefix(own))
            )

        titled = disambiguate(list(map(renamed, self.published)))
        return {model.name: new.name for model, new in zip(self.published, titled, strict=True)}

    def title(self, model: ModelResult) -> str:
        """Return a model's name as it is printed, which is unique in the table."""
        return self._titles[model.name]

    def aliases(self, model: ModelResult) -> tuple[str, ...]:
        """Return the names that a declaration's patterns are matched against."""
        base = model.name.partition(ARM_SEPARATOR)[0]
        return model.name, self.title(model), model.manifest.model_name, base, model_id(model)

    def group(self, model: ModelResult) -> str:
        for heading, patterns in self.declared.groups.items():
            if any_match(patterns, self.aliases(model)):
                return heading
        if self.declared.groups and model.track.name in _PROMPTED_TRACKS:
            return OTHER_GROUP
        return TRACKS[model.track.name]

    def metric(self, name: str) -> Metric:
        return self.declared.task.find_metric(name) or self.declared.task.metrics(None)[name]

    @property
    def headline(self) -> list[str]:
        """Return the metrics of a ranking on this data. There are none without a run."""
        if not self.published:
            return []
        return [metric.name for metric in self.published[0].metrics.headline]

    @property
    def default_metric(self) -> str:
        shown = self.declared.metrics or self.headline
        return self.headline[0] if self.headline[0] in shown else shown[0]

    def metrics(self, default: Sequence[str] | None = None) -> Sequence[str]:
        """Return the declared metrics, else `default`, else the one that ranks."""
        metrics = self.declared.metrics or (self.headline[:1] if default is None else default)
        self.require(self.models, metrics)
        return metrics

    def require(self, models: Sequence[ModelResult], metrics: Sequence[str]) -> None:
        """Refuse a misspelt metric, which would otherwise give an empty column."""
        runs = [run for model in models for run in model.runs]
        # Grades that an earlier release published have no referral rate, and show a blank.
        for metric in (name for name in metrics if name != REFERRAL_RATE):
            if runs and not any(run.estimate(metric) for run in runs):
                runs[0].require(models[0].metrics[metric])

    def metric_title(self, name: str) -> str:
        if name in self.declared.names:
            return self.declared.names[name]
        overall, _, label = name.partition(":")
        metric = self.metric(overall)
        title = f"{metric.title}: {self.label_title(label)}" if label else metric.title
        return f"{title}, %" if _in_percent(metric) else title

    def label_title(self, label: str) -> str:
        models = self.published
        title = label_title(models[0].manifest.data.taxonomy, label) if models else label
        return self.declared.names.get(label, title)

    def number(self, model: ModelResult, metric: str, *, digits: int = 3) -> Number | None:
        if (estimate := model.estimate(metric)) is None:
            return None
        digits = SPENDING_METRICS[metric].digits if metric in SPENDING_METRICS else digits
        scale, digits = (100, 1) if _in_percent(self.metric(metric)) else (1, digits)
        ends, sd = estimate.interval, estimate.sd
        return Number(
            scale * estimate.value,
            ends and (scale * ends[0], scale * ends[1]),
            digits if self.declared.digits is None else self.declared.digits,
            sd=None if sd is None else scale * sd,
            runs=len(model.runs),
            shown=self.declared.spread,
        )

    def differences(
        self, models: Sequence[ModelResult], reference: ModelResult, metric: str, *, digits: int = 3
    ) -> dict[str, tuple[Number, Probability | None]]:
        """Return each tested model's score minus the reference's, and its corrected p, by name."""
        if (own := self.number(reference, metric, digits=digits)) is None:
            return {}
        scale = 100 if _in_percent(self.metric(metric)) else 1
        others = [one for one in models if one.name != reference.name and one.estimate(metric)]
        gaps = self.folder.gaps([(model, reference) for model in others], metric)
        found = {}
        for model, gap in zip(others, gaps, strict=True):
            if gap:
                ends = gap.interval and (scale * gap.interval[0], scale * gap.interval[1])
                p = None if gap.p is None else Probability(gap.p)
                found[model.name] = Number(scale * gap.delta, ends, own.digits), p
        return found

    def mean_of(self, values: Sequence[float], digits: int = 1) -> Number:
        """Pool a count or a kappa, which is stored beside each repeat's scores."""
        sd = statistics.stdev(values) if len(values) > 1 else None
        mean = float(statistics.mean(values))
        return Number(mean, None, digits, sd=sd, runs=len(values), shown=self.declared.spread)

    def marked(
        self, models: Sequence[ModelResult], metric: str, *, digits: int = 3
    ) -> list[Number | None]:
        """Return each model's number, marked against the best of those that were scored alike."""
        rivals: dict[Hashable, list[ModelResult]] = {}
        for model in models:
            rivals.setdefault(model.manifest.comparable_key, []).append(model)
        marks: dict[str, Mark] = {}
        if metric.partition(":")[0] != _WITHOUT_A_BEST:
            for alike in rivals.values():
                marks |= self._marks(self.folder.rank(alike, metric))
        numbers = [self.number(model, metric, digits=digits) for model in models]
        return [
            number and replace(number, standing=marks.get(model.name))
            for model, number in zip(models, numbers, strict=True)
        ]

    def _marks(self, ranking: Ranking) -> dict[str, Mark]:
        """Mark the best and its ties. With no paired test there is no mark, not even bold."""
        others = [model for model in ranking.models if model.rank != 1]
        if ranking.best is None or not any(model.p is not None for model in others):
            return {}
        marks: dict[str, Mark] = {}
        for model in ranking.models:
            if model.standing is None and model.rank != 1:
                why = model.unranked or UNDECIDED
                self.unmarked.setdefault(why, {})[self.title(model)] = None
            elif model.standing and model.standing != "worse":
                marks[model.name] = model.standing
        return marks


def _in_percent(metric: Metric) -> bool:
    return metric.rare and metric.scale == (0, 1)
