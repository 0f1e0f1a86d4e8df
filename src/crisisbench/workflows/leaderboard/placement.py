"""Where a new run's model lands in its ranking. It follows every `eval`, so it tests nothing."""

from contextlib import suppress
from statistics import fmean

from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.errors import DataUnavailableError
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import has_notice
from crisisbench.core.results import AnyResult
from crisisbench.core.scores import NO_INTERVALS
from crisisbench.models.providers import same_model
from crisisbench.papers.release import expert_kappa
from crisisbench.reporting.boards import board_data
from crisisbench.reporting.ranking_tables import best_reported
from crisisbench.reporting.verdict import in_sentence
from crisisbench.store.published import Reported, identities
from crisisbench.tasks.registry import reporter_of, scorer_of
from crisisbench.tasks.tracks import is_rankable
from crisisbench.workflows.leaderboard.candidates import gather, known_scores
from crisisbench.workflows.leaderboard.rankings import Model, models_of
from crisisbench.workflows.leaderboard.selection import RunGroup, ScoredRun
from crisisbench.workflows.leaderboard.ties import ranks_of


def placement(result: AnyResult) -> str | None:
    """One line, or None for a run that is not ranked."""
    if result.scores is None or not is_rankable(result.run):
        return None
    group = _group_with(result)
    if group is None:
        return None
    models, metric = models_of(group), group.metric
    values = [model.scores.metrics[metric.name] for model in models]
    itself = identities(result.run.manifest)
    position = next(
        position
        for position, model in enumerate(models)
        if any(identities(run.manifest) & itself for run in model.runs)
    )
    own, data = models[position], board_data(result.run.manifest)
    rank = f"ranks {ranks_of(values)[position]} of {len(models)}"
    mean = f", the mean of {len(own.runs)} runs" if len(own.runs) > 1 else ""
    view = f", view {coarser.name}" if (coarser := result.run.manifest.data.view) else ""
    view += reporter_of(result.run.manifest).TERMS.asked
    sentences = [
        f"Leaderboard: {own.name} {rank if len(models) > 1 else 'is the only model so far'} on "
        f"{data.benchmark} {data.split}{data.whose} ({data.gold} gold{view}), with "
        f"{in_sentence(metric)} {values[position]:.3f}{mean}."
    ]
    if len(own.runs) == 1 and (kappa := _expert_kappa(result)) is not None:
        sentences.append(f"Its kappa against the experts, the paper's measure, is {kappa:.3f}.")
        if recorded := _recorded_kappas(result.run.manifest, group):
            sentences.append(f"The paper's own runs of this model have {fmean(recorded):.3f}.")
    if len(models) > 1:
        rival = 0 if position else 1
        made_gold = any(has_notice(run.opened.notices, "made_gold") for run in models[rival].runs)
        sentences.append(
            f"{'The best' if position else 'Next'} is {models[rival].name}, {values[rival]:.3f}"
            f"{', which helped to make the gold' if made_gold else ''}."
        )
    sentences += _beside_reported(own, group.reported)
    if paper := best_reported(group.reported, metric):
        sentences.append(f"The paper's best, with its own prompt, is {paper[0]}, {paper[1]}.")
    if coarser:
        sentences.append(f"`crisisbench leaderboard {data.filters}` adds runs with finer labels.")
    elif len(models) > 1:
        sentences.append(f"`crisisbench leaderboard {data.filters}` tests the gaps.")
    return " ".join(sentences)


def _is_run_of(manifest: Manifest, model: str | None) -> bool:
    """Tell whether this very model answered, and not a tuned copy or a provider's substitute."""
    used = manifest.deployment
    if not (used and model) or used.adapter or manifest.mismatched:
        return False
    return same_model(model, used.model)


def _beside_reported(own: Model, reported: Reported | None) -> list[str]:
    """Put each figure that the paper reports for this model beside ours."""
    manifest = own.runs[0].manifest
    for row in reported.rows if reported else ():
        if reported and _is_run_of(manifest, row.model):
            figures = ", ".join(
                f"{in_sentence(scorer_of(manifest).metric(name))} "
                f"{value:.{reported.digits}f} (here {own.scores.metrics[name]:.3f})"
                for name, value in row.metrics.items()
                if name in own.scores.metrics
            )
            return [f"The paper reports {row.name}, with its own prompt, at {figures}."]
    return []


def _recorded_kappas(manifest: Manifest, group: RunGroup) -> list[float]:
    return [
        kappa
        for run in group.runs
        if run.manifest.recorded and run.manifest.deployment and run.opened.published
        if _is_run_of(manifest, run.manifest.deployment.model)
        if (kappa := run.opened.published.publication.expert_kappa) is not None
    ]


def _expert_kappa(result: AnyResult) -> float | None:
    with suppress(DataUnavailableError):
        return expert_kappa(result.run, PublishedRuns().release)
    return None


def _group_with(result: AnyResult) -> RunGroup | None:
    manifest = result.run.manifest
    others, _ = gather(
        lambda other: other.comparable_key == manifest.comparable_key, PublishedRuns(), quick=True
    )
    runs = [ScoredRun(opened, known_scores(opened, NO_INTERVALS)) for opened in others]
    if not any(identities(run.manifest) & identities(manifest) for run in runs):
        opened = OpenRun(manifest, "stored", result.folder, result.reference, lambda: result.run)
        runs.append(ScoredRun(opened, result.scores))
    metric = scorer_of(manifest).headline_metrics(manifest)[0]
    if result.scores.estimate(metric) is None:
        return None
    return RunGroup([run for run in runs if run.scores.estimate(metric)], None, None)
