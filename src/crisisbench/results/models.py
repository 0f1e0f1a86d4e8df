"""A model's results over its repeats. Every ranking, comparison, table and page shows these."""

import statistics
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.scores import cached_scores, calibration_of, scores_of
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import SILENT, listening
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice
from crisisbench.core.responses import Calibration
from crisisbench.core.results import AnyResult, Result
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import (
    DEFAULT_BOOTSTRAP,
    INTERVAL_METHOD,
    BaseScores,
    Bootstrap,
    Estimate,
    Metric,
    Metrics,
)
from crisisbench.core.spending import PER_EXAMPLE, SPENDING_METRICS, spending_values
from crisisbench.core.tables import Number
from crisisbench.models.providers import provider_named
from crisisbench.models.registry import listing_of
from crisisbench.scoring.intervals import pooled_estimate
from crisisbench.scoring.pairing import ENOUGH_REPEATS
from crisisbench.tasks.judges import calibration_notice, judge_of
from crisisbench.tasks.tracks import Track, is_deterministic, track_of

# Stands between a model's name and each setting that sets it apart, as in `gpt-5, 5-shot`.
ARM_SEPARATOR = ", "
RECORDED_MARK = " (recorded)"
# Values of `ModelResult.served_by`, which can also be a cloud's name.
MAKER, CUSTOM_ADDRESS, LOCAL_WEIGHTS = "its maker", "custom address", "local weights"

Standing = Literal["best", "tied", "worse"]


class ScoredRun:
    """A stored, published or recorded run. Its rows and scores are read when first needed."""

    def __init__(
        self,
        run: OpenRun | AnyResult,
        bootstrap: Bootstrap = DEFAULT_BOOTSTRAP,
        *,
        complete: bool = False,
    ) -> None:
        """Pass `complete` if that is already known, which saves reading the rows."""
        self._bootstrap, self._known_complete = bootstrap, complete
        if isinstance(run, OpenRun):
            self.opened = run
        else:
            self.opened = OpenRun(
                run.run.manifest, run.source, run.folder, run.reference, lambda: run.run
            )
            self.scores, self.calibration = run.scores, run.calibration
        # Loading a published run adds this machine's facts, which must not change a ranking.
        self.manifest = self.opened.manifest

    @property
    def run(self) -> BaseRun:
        """Return the run with its rows. A published run needs its benchmark's data for this."""
        return self.opened.run

    @cached_property
    def scores(self) -> BaseScores:
        if published := self.opened.published:
            if published.scores.interval_method < INTERVAL_METHOD and not self.opened.as_published:
                with suppress(CrisisbenchError):
                    return self.opened.task.score(self.run, published.scores.bootstrap)
            return published.scores
        cached = cached_scores(self.manifest)
        if cached and cached.bootstrap == self._bootstrap:
            return cached
        return scores_of(self.run, self._bootstrap)

    @cached_property
    def metrics(self) -> Metrics:
        return self.opened.task.all_metrics(self.manifest)

    def estimate(self, metric: str) -> Estimate | None:
        """Return a score, a cost or a latency, or None where that is unknown.

        An incomplete run has no cost, because its missing replies would make it look cheap.
        """
        if metric not in SPENDING_METRICS:
            return self.scores.estimate(metric)
        value = spending_values(self.manifest).get(metric)
        if value is None or not self.complete:
            return None
        if value and metric in PER_EXAMPLE:
            if self.opened.task.run_type.HOLDS_REPEATS:
                return None
            published = self.opened.published
            value /= published.publication.examples if published else len(self.run.gold)
        return Estimate(value=value, interval=None)

    def require(self, metric: Metric) -> Estimate:
        """Return a metric's estimate, or raise, so that no check rests on a default of 0."""
        if metric.name not in SPENDING_METRICS:
            return self.scores.require(metric)
        if (estimate := self.estimate(metric.name)) is None:
            raise InputError(f"{self.manifest.id} has no {metric.name}. {metric.needs}")
        return estimate

    @property
    def result(self) -> AnyResult:
        opened = self.opened
        return Result(
            self.run,
            self.scores,
            opened.folder,
            self.calibration,
            source=opened.source,
            reference=opened.reference,
        )

    @cached_property
    def complete(self) -> bool:
        """Tell whether every request got a reply. Only such runs can be published."""
        return self._known_complete or self.opened.published is not None or self.run.complete

    @property
    def notices(self) -> Sequence[Notice]:
        """Return what a reader must know beside its scores."""
        return self.opened.notices

    @cached_property
    def calibration(self) -> Calibration | None:
        with listening(SILENT):
            return calibration_of(self.opened, download=False)

    @property
    def credit(self) -> str | None:
        """Return who made the labels, for a run that a paper's authors recorded."""
        return self.opened.published.publication.credit if self.opened.published else None


def judge_notices(runs: Iterable[ScoredRun]) -> list[Notice]:
    """Say once how far each judge can be trusted. Runs from other machines may know other tests."""
    judged = (run for run in runs if judge_of(run.manifest))
    return list(dict.fromkeys(calibration_notice(run.calibration, run.manifest) for run in judged))


@dataclass(frozen=True)
class ModelResult:
    """The runs that differ only in their repeat. A single run is a model with one repeat."""

    # It is unique among the models that were grouped together and share their data.
    name: str
    runs: tuple[ScoredRun, ...]
    # Incomplete repeats, which are in no figure. If none is complete, `runs` holds them instead.
    left_out: tuple[ScoredRun, ...] = ()

    # `results.ranking.rank` fills in the rest, for one metric. Equal scores share a rank.
    rank: int | None = None
    # Why it has no rank and can win nothing, such as "baseline" or "no answers".
    unranked: str | None = None
    # None where it is unranked, has no rival, or no test against the best could decide.
    standing: Standing | None = None
    # From the paired test against the best, after Holm's correction.
    p: float | None = None

    @property
    def manifest(self) -> Manifest:
        """Return the first repeat's manifest, which has the data and method of them all."""
        return self.runs[0].manifest

    @property
    def metrics(self) -> Metrics:
        return self.runs[0].metrics

    @property
    def track(self) -> Track:
        return track_of(self.manifest)

    @property
    def complete(self) -> bool:
        """Tell whether its figures come from complete runs."""
        return self.runs[0].complete

    @property
    def published(self) -> bool:
        return all(run.opened.published for run in self.runs)

    def estimate(self, metric: str) -> Estimate | None:
        """Return the mean of a metric such as `recall:self_harm`, if every repeat has it.

        Its interval covers both the choice of examples and the variation between repeats.
        """
        scores = [run.scores for run in self.runs]
        estimates = [estimate for run in self.runs if (estimate := run.estimate(metric))]
        if len(estimates) < len(scores):
            return None
        # Published scores can hold a metric that this release does not know.
        scale = self.metrics[metric].scale if metric in self.metrics else (0, 1)
        pooled = pooled_estimate(estimates, scale)
        values = [estimate.value for estimate in estimates]
        counts = [count for repeat in scores if (count := repeat.count(metric))]
        means = [statistics.fmean(side) for side in zip(*counts, strict=True)]
        return Estimate(
            value=pooled.value,
            # Without answers, there is no sample for an interval to describe.
            interval=pooled.interval if self.answered else None,
            sd=statistics.stdev(values) if len(values) > 1 else None,
            count=(means[0], means[1]) if len(counts) == len(scores) else None,
        )

    def value(self, metric: str) -> float:
        """Return the mean of a metric that the model is known to have."""
        estimate = self.estimate(metric)
        assert estimate, metric
        return estimate.value

    def number(self, metric: str) -> Number | None:
        """Return a metric's estimate as a table's cell."""
        estimate = self.estimate(metric)
        digits = self.metrics[metric].digits if metric in self.metrics else 3
        return (
            Number(estimate.value, estimate.interval, digits, sd=estimate.sd) if estimate else None
        )

    def scores(self, metrics: Iterable[str] | None = None) -> dict[str, object]:
        """Return these metrics, or else all of them, in the form that JSON output has."""
        names = self.runs[0].scores.metric_names if metrics is None else metrics
        found = {name: estimate for name in names if (estimate := self.estimate(name))}
        return {
            "repeats": len(self.runs),
            "metrics": {name: one.value for name, one in found.items()},
            "sd": {name: one.sd for name, one in found.items() if one.sd is not None},
            "intervals": {name: list(one.interval) for name, one in found.items() if one.interval},
        }

    @property
    def non_answers(self) -> float:
        """Return the mean number in one repeat."""
        return statistics.fmean(run.scores.non_answers for run in self.runs)

    @property
    def answered(self) -> float:
        """Return the share of the scored requests that got an answer."""
        asked = statistics.fmean(run.scores.asked for run in self.runs)
        return 1 - self.non_answers / asked if asked else 0.0

    @property
    def cost(self) -> float | None:
        """Return the US dollars that one repeat cost at most, if that is known."""
        estimate = self.estimate("cost")
        return estimate.value if estimate else None

    @property
    def notices(self) -> list[Notice]:
        return list(dict.fromkeys(notice for run in self.runs for notice in run.notices))

    @property
    def prompt(self) -> str | None:
        """Return its prompt's name. A user's own is known by a digest, which covers any shots."""
        method = self.manifest.method
        if method.kind != "prompted" or not method.prompt:
            return None
        if not method.prompt.startswith("custom"):
            return method.prompt
        return f"custom {(method.prompt_digest or '')[:6]}".strip()

    @property
    def served_by(self) -> str | None:
        """Say whose service answered. A rule or an imported file has none."""
        in_a_vote = self.manifest.voting and self.manifest.voting.custom_address
        if in_a_vote or any(notice.code == "custom_address" for notice in self.notices):
            return CUSTOM_ADDRESS
        if (used := self.manifest.deployment) is None:
            return None
        provider = provider_named(used.provider)
        if provider.needs_base_url:
            listed = listing_of(used.provider, used.model)
            return MAKER if listed and listed.base_url else CUSTOM_ADDRESS
        if provider.kind == "hosted":
            return provider.service.name if provider.cloud_ids else MAKER
        return LOCAL_WEIGHTS if provider.kind == "open" else None

    @property
    def made_gold(self) -> bool:
        """Tell whether it helped to make the gold labels, which flatters its scores."""
        return any(notice.code == "made_gold" for notice in self.notices)

    @property
    def calibration(self) -> Calibration | None:
        """Return its judge's calibration, for graded replies."""
        return self.runs[0].calibration


def group_repeats(
    runs: Iterable[OpenRun | AnyResult | ScoredRun],
    *,
    pool: bool = True,
) -> list[ModelResult]:
    """Group runs into models with distinct names, in the order in which they first appear.

    Without `pool`, each run is a model of its own.
    """
    groups: dict[Hashable, dict[str, ScoredRun]] = {}
    for run in runs:
        scored = run if isinstance(run, ScoredRun) else ScoredRun(run)
        key = _repeats_key(scored.manifest, groups) if pool else len(groups)
        groups.setdefault(key, {})[scored.manifest.id] = scored
    models = []
    for group in groups.values():
        repeats = sorted(group.values(), key=lambda run: (run.manifest.repeat, run.manifest.id))
        kept = [run for run in repeats if run.complete] or repeats
        name = kept[0].manifest.model_name if pool else kept[0].manifest.name
        left_out = tuple(run for run in repeats if run not in kept)
        models.append(ModelResult(name, tuple(kept), left_out))
    return disambiguate(models)


def _repeats_key(
    manifest: Manifest, groups: Mapping[Hashable, Mapping[str, ScoredRun]]
) -> Hashable:
    """Return the key that a run shares with its repeats.

    A repeat that was added after an upgrade joins those that an older parser read. The same
    replies read by another parser are no further repeat, and so make another model.
    """
    method = manifest.method.model_copy(update={"parser": None})
    key = manifest.model_copy(update={"method": method}).model_key, manifest.comparable_key
    reread = any(
        run.manifest.name == manifest.name and run.manifest.method.parser != manifest.method.parser
        for run in groups.get(key, {}).values()
    )
    return (manifest.model_key, manifest.comparable_key) if reread else key


def sides_to_test(*sides: Sequence[ScoredRun]) -> list[list[ScoredRun]]:
    """Return each side's runs for a paired test.

    Against a model with repeats, a deterministic model gets the copies that repeating it would
    give. Otherwise the test would take it to vary as the other does, and ask for its repeats.
    """

    def never_varies(runs: Sequence[ScoredRun]) -> bool:
        answers = {run.manifest.predictions_digest for run in runs}
        return len(answers) == 1 and is_deterministic(runs[0].manifest)

    repeated = any(len(runs) > 1 for runs in sides)
    return [
        [runs[0]] * ENOUGH_REPEATS if repeated and never_varies(runs) else list(runs)
        for runs in sides
    ]


def disambiguate(models: Sequence[ModelResult]) -> list[ModelResult]:
    """Tell apart models that have the same name and data.

    It marks a recorded run, then adds the settings that differ, and as a last resort a run's id.
    """

    def key(model: ModelResult) -> tuple[str, ...]:
        return model.name, model.manifest.task, model.manifest.clean_signature

    def mark_recorded(model: ModelResult, namesakes: Sequence[ModelResult]) -> str:
        mixed = not all(other.manifest.recorded for other in namesakes)
        return RECORDED_MARK if model.manifest.recorded and mixed else ""

    def differing_settings(model: ModelResult, namesakes: Sequence[ModelResult]) -> str:
        others = [settings_of(other.manifest) for other in namesakes]
        return "".join(
            ARM_SEPARATOR + text
            for name, text in settings_of(model.manifest).items()
            if text and any(other.get(name, text) != text for other in others)
        )

    def run_id(model: ModelResult, namesakes: Sequence[ModelResult]) -> str:
        return f" ({model.manifest.id[:6]})"

    for suffix in (mark_recorded, differing_settings, run_id):
        taken = Counter(map(key, models))
        shared = [model for model in models if taken[key(model)] > 1]
        models = [
            replace(model, name=model.name + suffix(model, namesakes))
            if (namesakes := [other for other in shared if key(other) == key(model)])
            else model
            for model in models
        ]
    return list(models)


def settings_of(manifest: Manifest) -> dict[str, str]:
    """Describe each setting that may set a run apart from other runs of its model."""
    method, data = manifest.method, manifest.data
    decoding: Mapping[str, object] = dict(method.decoding or {})
    asked = {"prompt": f"{method.prompt} prompt", "shots": f"{method.shots}-shot"}
    return {
        "kind": "" if method.kind == "prompted" else method.kind,
        **(asked if method.prompt else {}),
        **{
            name: f"{name.replace('_', ' ')} {'default' if value is None else value}".lower()
            for name, value in decoding.items()
        },
        "confidence": "with confidence" if method.confidence else "",
        "threshold": "own labels" if method.threshold is None else f"threshold {method.threshold}",
        "judge": f"graded by {manifest.grading.jury}" if manifest.grading else "",
        "view": f"{data.view.name} view" if data.view else "",
        "copy": f"{data.perturbation.kind} copy" if data.perturbation else "",
    }
