"""Ranking models: one ranking for each data set and gold, across all tracks."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from crisisbench.catalog.scores import calibration_of
from crisisbench.core.notices import facts_of, has_notice
from crisisbench.core.scores import Estimate, ModelScores
from crisisbench.reporting.boards import board_data
from crisisbench.reporting.rankings import RankedModel, Ranking
from crisisbench.reporting.verdict import verdict
from crisisbench.scoring.intervals import pooled_scores
from crisisbench.tasks.grade.tables import calibration_notes
from crisisbench.tasks.notices import rebuilt_notes
from crisisbench.tasks.ranking import FragileLead
from crisisbench.tasks.registry import reporter_of
from crisisbench.tasks.tracks import Track
from crisisbench.workflows.leaderboard.candidates import track_beside
from crisisbench.workflows.leaderboard.selection import RunGroup, ScoredRun
from crisisbench.workflows.leaderboard.ties import Place


class Model(NamedTuple):
    name: str
    track: Track
    runs: Sequence[ScoredRun]
    scores: ModelScores


def rankings_of(groups: Sequence[RunGroup], *, single_runs: bool = False) -> list[Ranking]:
    """Those on a benchmark's own data with gold that no model helped to make come first.

    Views of that data come last.
    """

    def order(ranking: Ranking) -> tuple[bool, ...]:
        data = ranking.manifest.data
        doubtful = data.custom or data.verified is False or bool(data.gold_models)
        return bool(data.view) and not data.custom, doubtful, not data.custom

    return sorted((_ranking(group, single_runs) for group in groups), key=order)


def models_of(group: RunGroup, *, single_runs: bool = False) -> list[Model]:
    """Best first."""
    repeats: dict[Hashable, list[ScoredRun]] = defaultdict(list)
    for run in sorted(group.runs, key=lambda run: (run.manifest.repeat, run.manifest.id)):
        repeats[run.manifest.id if single_runs else run.manifest.model_key].append(run)
    models = []
    for runs in repeats.values():
        first = runs[0].manifest
        names = [group.metric.name, *reporter_of(first).ranking.metric_names(runs[0].scores)]
        scores = pooled_scores([run.scores for run in runs], dict.fromkeys(names))
        name = first.name if single_runs else first.model_name
        models.append(Model(name, track_beside(first, group.manifest), runs, scores))
    return sorted(
        _with_distinct_names(models),
        key=lambda model: (
            group.metric.sort_key(model.scores.metrics[group.metric.name]),
            model.name,
        ),
    )


def _with_distinct_names(models: Sequence[Model]) -> list[Model]:
    """A shared name is followed by the track, the threshold or else a run's id."""

    def marks(model: Model) -> tuple[str, ...]:
        manifest = model.runs[0].manifest
        threshold = manifest.method.threshold
        point = "own labels" if threshold is None else f"threshold {threshold}"
        return model.track.name, point, manifest.id[:6]

    names = Counter(model.name for model in models)
    taken = Counter((model.name, mark) for model in models for mark in marks(model))

    def distinct(model: Model) -> str:
        if names[model.name] == 1:
            return model.name
        track, point, id_ = marks(model)
        mark = next((mark for mark in (track, point) if taken[model.name, mark] == 1), id_)
        return f"{model.name} ({mark})"

    return [model._replace(name=distinct(model)) for model in models]


def _ranking(group: RunGroup, single_runs: bool) -> Ranking:
    models, metric = models_of(group, single_runs=single_runs), group.metric.name
    places, reasons = group.tests.places(
        [[run.opened for run in model.runs] for model in models],
        [
            Estimate(value=scores.metrics[metric], interval=scores.intervals.get(metric))
            for scores in (model.scores for model in models)
        ],
    )
    if any(place.tie_test == "overlap" for place in places) and group.add_intervals():
        return _ranking(group, single_runs)
    ranked = tuple(map(_ranked_model, models, places))
    manifest = group.manifest
    warnings = rebuilt_notes(manifest.data)
    if group.lacks_finer_runs and manifest.data.view:
        warnings.append(
            f"Only the runs made on the view {manifest.data.view.name} are ranked here. Others "
            "have finer labels, and `crisisbench leaderboard --view` ranks them all together."
        )
    if manifest.judges:
        warnings += calibration_notes(model.calibration for model in ranked)
    ranking = Ranking(
        data=board_data(manifest),
        metric=metric,
        columns=group.columns(models[0].runs[0].scores),
        models=ranked,
        fragile_lead=_fragile_lead(group, ranked),
        untested_because=tuple(reasons),
        reported=group.reported,
        warnings=tuple(warnings),
        notes=(
            *reporter_of(manifest).board_notes([run.manifest for run in group.runs]),
            *sorted({run.credit for run in group.runs if run.credit}),
        ),
        manifest=manifest,
    )
    return ranking.model_copy(update={"verdict": " ".join(verdict(ranking))})


def _fragile_lead(group: RunGroup, models: Sequence[RankedModel]) -> FragileLead | None:
    if len(models) < 2 or models[1].rank == 1:
        return None
    first, second = models[:2]
    lead = abs(first.metrics[group.metric.name] - second.metrics[group.metric.name])
    words = reporter_of(group.manifest).ranking
    return words.fragile_lead(
        group.manifest.data.taxonomy, first.repeats, second.repeats, group.metric, lead
    )


def _ranked_model(model: Model, place: Place) -> RankedModel:
    runs = model.runs
    spent = (run.manifest.spending for run in runs)
    costs = [
        spending.most_cost for spending in spent if spending and spending.most_cost is not None
    ]
    return RankedModel(
        model=model.name,
        track=model.track.name,
        method=model.track.method,
        runs=tuple(run.manifest.id for run in runs),
        **place._asdict(),
        metrics=model.scores.metrics,
        sd=model.scores.sd,
        intervals=model.scores.intervals,
        non_answers=fmean(run.scores.non_answers for run in runs),
        cost=fmean(costs) if costs else None,
        departures=_each_once(facts_of(run.opened.notices, "departure") for run in runs),
        warnings=_each_once(facts_of(run.opened.notices, "warning") for run in runs),
        made_gold=any(has_notice(run.opened.notices, "made_gold") for run in runs),
        published=all(run.opened.published for run in runs),
        calibration=calibration_of(runs[0].opened, download=False),
        provider=runs[0].manifest.provider,
        repeats=tuple(run.scores for run in runs),
    )


def _each_once(texts: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text for own in texts for text in own))
