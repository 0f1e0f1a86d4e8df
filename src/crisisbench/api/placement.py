"""Says where a run that was just made stands on the leaderboard."""

from collections.abc import Iterator
from contextlib import suppress
from statistics import fmean

from crisisbench.api.leaderboard import gather, with_metric
from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.errors import DataUnavailableError
from crisisbench.core.events import SILENT, listening
from crisisbench.core.manifest import Manifest
from crisisbench.core.results import AnyResult
from crisisbench.core.runs import BaseRun
from crisisbench.core.tables import Output
from crisisbench.models.providers import same_model
from crisisbench.papers.release import expert_kappa
from crisisbench.reporting.leaderboard import best_reported
from crisisbench.reporting.summary import result_output
from crisisbench.results.leaderboard import rankings_of
from crisisbench.results.models import ModelResult, ScoredRun
from crisisbench.results.paired_tests import PairedTests
from crisisbench.results.ranking import Ranking, beats, floor_of, in_sentence
from crisisbench.store.published import identities
from crisisbench.tasks.registry import task_of
from crisisbench.tasks.respond import RESPOND
from crisisbench.tasks.tracks import is_rankable


def new_run_output(result: AnyResult) -> Output:
    """Return the summary of a run that was just made, with its place on the leaderboard."""
    return result_output(result, place=placement(result))


def placement(result: AnyResult) -> str | None:
    """Say where a new run's model stands. This follows every `eval`, so it tests nothing."""
    try:
        return _find_place(result)
    except Exception:  # The run is stored and scored, whatever is wrong with the others.
        return "Leaderboard: the run could not be placed. `crisisbench leaderboard` says why."


def _find_place(result: AnyResult) -> str | None:
    manifest = result.run.manifest
    if result.scores is None or task_of(manifest) is RESPOND or not is_rankable(result.run):
        return None
    if result.scores.estimate(task_of(manifest).metrics(manifest).ranks.name) is None:
        return None

    def wanted(other: Manifest) -> bool:
        finer = bool(manifest.data.view) and other.data_signature == manifest.data_signature
        return finer or other.comparable_key == manifest.comparable_key

    def is_itself(run: ScoredRun) -> bool:
        return bool(identities(run.manifest) & identities(manifest))

    with listening(SILENT):
        runs = with_metric(gather(wanted, just_made=result), None)
    if not any(map(is_itself, runs)):
        runs.append(ScoredRun(result))
    ranking, model = next(
        (ranking, model)
        for ranking in rankings_of(runs, PairedTests(), test=False)
        if ranking.manifest.comparable_key == manifest.comparable_key
        for model in ranking.models
        if any(map(is_itself, model.runs))
    )
    return " ".join(_placement(ranking, model, result.run))


def _placement(ranking: Ranking, own: ModelResult, run: BaseRun) -> Iterator[str]:
    metric, ranked = ranking.metric, [model for model in ranking.models if model.rank]

    def scored(model: ModelResult) -> str:
        return f"{model.name} ({model.value(metric.name):.{metric.digits}f})"

    by, mean = f"by {in_sentence(metric)}", f" over {len(own.runs)} runs" if own.runs[1:] else ""
    if own.unranked:
        place = f"has no rank ({own.unranked})"
    else:
        place = (
            f"ranks {own.rank} of {len(ranked)} {by}{mean}"
            if ranked[1:]
            else "is the only model so far"
        )
        if (floor := floor_of(ranking)) and not beats(own, floor, metric):
            place += f", and does not beat {scored(floor)}"
    yield f"Leaderboard: {own.name} {place}."
    figure = _papers_figure(ranking, own)
    rival = next((model for model in ranked if model is not own), None)
    # A model with no rank needs only one score to be read against.
    if rival and not (own.unranked and figure):
        flattered = ", which helped to make the gold" if rival.made_gold else ""
        which = "Next" if own is ranking.best else f"The best {by}" if own.unranked else "The best"
        yield f"{which} is {scored(rival)}{flattered}."
    with suppress(DataUnavailableError):
        if len(own.runs) == 1 and (kappa := expert_kappa(run, PublishedRuns().release)) is not None:
            yield f"This run's kappa against the experts, the paper's measure, is {kappa:.3f}."
            if recorded := _recorded_kappas(run.manifest, ranking):
                yield f"The paper's own runs of this model have {fmean(recorded):.3f}."
    if not figure and (best := best_reported(ranking)):
        figure = f"{best[1]} at best"
    if figure:
        yield f"With its own prompt, the paper reports {figure}."


def _papers_figure(ranking: Ranking, own: ModelResult) -> str | None:
    """Give the paper's figure for this very model, on one metric."""
    reported, metric = ranking.reported, ranking.metric
    if reported is None:
        return None
    for row in reported.rows:
        shared = [name for name in (metric.name, *row.metrics) if name in row.metrics]
        if _is_run_of(own.manifest, row.model) and own.estimate(shared[0]):
            named = shared[0] == metric.name and not own.unranked
            title = "" if named else f"{in_sentence(own.metrics[shared[0]])} "
            return f"{title}{row.metrics[shared[0]]:.{reported.digits}f} for {row.name}"
    return None


def _is_run_of(manifest: Manifest, model: str | None) -> bool:
    """Tell whether this very model answered, and not a tuned copy or a provider's substitute."""
    used = manifest.deployment
    if not (used and model) or used.adapter or manifest.mismatched:
        return False
    return same_model(model, used.model)


def _recorded_kappas(manifest: Manifest, ranking: Ranking) -> list[float]:
    return [
        kappa
        for model in ranking.models
        for run in model.runs
        if run.manifest.recorded and run.manifest.deployment and run.opened.published
        if _is_run_of(manifest, run.manifest.deployment.model)
        if (kappa := run.opened.published.publication.expert_kappa) is not None
    ]
