"""The scored runs of each data set and gold: what rankings and boards are both made from."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from crisisbench.benchmarks.loader import LocalData
from crisisbench.benchmarks.spec import load_spec
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.events import SILENT, Events
from crisisbench.core.manifest import DEFAULT_TASK, Manifest
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, BaseScores, Bootstrap
from crisisbench.store.published import Reported, reported_for
from crisisbench.tasks.registry import TASKS, reporter_of, scorer_of
from crisisbench.tasks.tracks import TRACKS
from crisisbench.tasks.words import counted
from crisisbench.workflows.leaderboard.candidates import gather, known_scores
from crisisbench.workflows.leaderboard.ties import PairedTests
from crisisbench.workflows.leaderboard.views import candidates_on


@dataclass
class ScoredRun:
    opened: OpenRun
    scores: BaseScores

    @property
    def manifest(self) -> Manifest:
        return self.opened.manifest

    @property
    def credit(self) -> str | None:
        return self.opened.published.publication.credit if self.opened.published else None


class RunGroup:
    """Runs whose scores can be compared."""

    def __init__(
        self, runs: Sequence[ScoredRun], metric: str | None, published: PublishedRuns | None
    ) -> None:
        """Without `published`, no rows are read and nothing is tested."""
        self.runs = runs
        # They share a digest, so one verified run verifies all.
        self.manifest = max(
            (run.manifest for run in runs),
            key=lambda manifest: (bool(manifest.data.verified), not manifest.data.custom),
        )
        self.scorer = scorer_of(self.manifest)
        self.metric = self.scorer.metric(_ranked_by(self.manifest, metric))
        self._published = published
        # Whether it is on a view, and runs on the same data's own labels were not projected to it.
        self.lacks_finer_runs = False

    @cached_property
    def tests(self) -> PairedTests:
        return PairedTests([run.opened for run in self.runs], self.metric.name, self._published)

    @cached_property
    def reported(self) -> Reported | None:
        return reported_beside(self.manifest)

    def add_intervals(self) -> bool:
        """To the runs that were scored without them. Returns whether there were any."""
        lacking = [run for run in self.runs if not run.scores.bootstrap.resamples]
        for run in lacking:
            run.scores = known_scores(run.opened)
        return bool(lacking)

    def columns(self, scores: BaseScores) -> tuple[str, ...]:
        """The metrics to show, with the one that ranks first."""
        others = (
            name
            for name in self.scorer.headline_metrics(self.manifest)
            if self.scorer.metric(name).title != self.metric.title and scores.estimate(name)
        )
        return self.metric.name, *others


def select(
    *,
    benchmark: str | None = None,
    split: str | None = None,
    gold: str | None = None,
    track: str | None = None,
    metric: str | None = None,
    view: str | None = None,
    results: Path | None = None,
    bootstrap: Bootstrap = DEFAULT_BOOTSTRAP,
    events: Events = SILENT,
) -> list[RunGroup]:
    """Of the published runs and the user's own. The filters default to all. It never downloads.

    A `metric` of grades leaves out the runs of labels, and the reverse.
    """
    published = PublishedRuns()
    benchmark, split = _resolve(published.local, benchmark, split, gold)
    if track is not None and track not in TRACKS:
        raise unknown_choice("track", track, TRACKS)

    tasks = _tasks_ranked_by(metric)
    if view is not None:
        tasks = [name for name in tasks if TASKS[name].takes_views] or [DEFAULT_TASK]

    def wanted(manifest: Manifest) -> bool:
        data = manifest.data
        filters = zip(
            (benchmark, split, gold, track),
            (data.benchmark, data.split, data.gold, reporter_of(manifest).track(manifest).name),
            strict=True,
        )
        fits = manifest.task in tasks
        return fits and not data.diagnostic and all(given in (None, own) for given, own in filters)

    candidates, unranked = gather(wanted, published, results=results, events=events)
    if unranked:
        events.warn(
            f"Not ranked, being incomplete or on part of a split: {counted(len(unranked), 'run')}."
        )
    if view is not None:
        candidates = candidates_on(view, candidates, events)
    groups = group_runs(candidates, metric, published, events, bootstrap)
    finer = {_place(opened.manifest) for opened in candidates if not opened.manifest.data.view}
    for group in groups:
        group.lacks_finer_runs = bool(group.manifest.data.view) and _place(group.manifest) in finer
    return groups


def _place(manifest: Manifest) -> tuple[str, ...]:
    return manifest.task, manifest.data.benchmark, manifest.data.split, manifest.data.gold


def group_runs(
    candidates: Sequence[OpenRun],
    metric: str | None = None,
    published: PublishedRuns | None = None,
    events: Events = SILENT,
    bootstrap: Bootstrap = DEFAULT_BOOTSTRAP,
) -> list[RunGroup]:
    """The one place where candidates become scored runs."""
    groups: dict[tuple[int, tuple[str, str]], list[ScoredRun]] = defaultdict(list)
    for run in _score(candidates, metric, events, bootstrap):
        groups[list(TASKS).index(run.manifest.task), run.manifest.comparable_key].append(run)
    return [RunGroup(groups[key], metric, published) for key in sorted(groups)]


def reported_beside(manifest: Manifest) -> Reported | None:
    """A paper's figures, if they are for this run's data and task."""
    data = manifest.data
    cited = not data.custom and not data.view and data.verified is not False
    reported = reported_for(data.benchmark, data.split) if cited else None
    return reported if reported and any(map(scorer_of(manifest).knows, reported.metrics)) else None


def reported_without_runs(
    shown: Iterable[Reported | None], *, benchmark: str | None = None, split: str | None = None
) -> list[Reported]:
    """Papers' figures for the chosen splits, less those that already stand in a ranking."""
    local, shown = LocalData(), list(shown)
    benchmark, split = _resolve(local, benchmark, split, None)
    found = (
        reported_for(name, split_name)
        for name, spec in local.specs.items()
        for split_name in spec.splits
        if benchmark in (None, name) and split in (None, split_name)
    )
    return [reported for reported in found if reported and reported not in shown]


def _tasks_ranked_by(metric: str | None) -> list[str]:
    if metric is None:
        return list(TASKS)
    names = [name for name, task in TASKS.items() if task.scorer and task.scorer.knows(metric)]
    # The default task refuses an unknown metric, once it has scores to suggest others from.
    return names or [DEFAULT_TASK]


def _resolve(
    local: LocalData, benchmark: str | None, split: str | None, gold: str | None
) -> tuple[str | None, str | None]:
    if benchmark is None:
        return None, split
    spec = local.specs.get(benchmark) or load_spec(benchmark)
    if spec.diagnostic:
        raise InputError(
            f"{spec.name} is a diagnostic, and has no leaderboard. Use `crisisbench show RUN`."
        )
    split = None if split is None else spec.split_name(split)
    golds = {
        gold_name
        for name in spec.splits
        if split in (None, name)
        for gold_name in spec.splits[name].golds
    }
    if gold not in (None, "custom", *golds):
        raise unknown_choice(f"gold of {spec.name}", str(gold), sorted(golds))
    return spec.name, split


def _ranked_by(manifest: Manifest, metric: str | None) -> str:
    return metric or scorer_of(manifest).headline_metrics(manifest)[0]


def _score(
    candidates: Sequence[OpenRun], metric: str | None, events: Events, bootstrap: Bootstrap
) -> list[ScoredRun]:
    # Resampling releases the GIL. The outer limit outlasts each thread's own.
    with threadpool_limits(1), ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        all_scores = list(pool.map(partial(known_scores, bootstrap=bootstrap), candidates))
    scored, errors = [], []
    for candidate, scores in zip(candidates, all_scores, strict=True):
        ranked_by = _ranked_by(candidate.manifest, metric)
        if error := scorer_of(candidate.manifest).why_unrankable(scores, ranked_by):
            errors.append(error)
        else:
            scored.append(ScoredRun(candidate, scores))
    if metric and errors and not scored:
        raise errors[0]
    if errors:
        events.warn(f"Not ranked, having no {metric or 'score'}: {counted(len(errors), 'run')}.")
    return scored
