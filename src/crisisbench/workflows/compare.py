"""Comparing runs: by example, over repeats, in groups, and as a gate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from crisisbench.catalog.lookup import stored_runs
from crisisbench.catalog.open_run import OpenRun, runs_on_one_view
from crisisbench.catalog.resolve import (
    other_repeats,
    refuse_repeated,
    repeats_of,
    resolve,
)
from crisisbench.catalog.scores import calibrations_of
from crisisbench.core.errors import InputError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.manifest import Manifest
from crisisbench.core.scores import Bootstrap
from crisisbench.scoring.contrasts import (
    Group,
    GroupContrasts,
    RunContrasts,
    contrast_groups,
    contrast_models,
    contrast_runs,
)
from crisisbench.scoring.gate import GateResult, Threshold, check_gate
from crisisbench.scoring.protocol import Scorer
from crisisbench.tasks.registry import shared_scorer

_LEVEL = 0.05


def compare_runs(
    references: Sequence[str],
    *,
    metrics: Sequence[str] | None = None,
    all_pairs: bool = False,
    resamples: int = 10_000,
    seed: int = 0,
    view: str | None = None,
    events: Events = SILENT,
) -> RunContrasts:
    """The first run minus each of the others, paired by example or by conversation."""
    opened = resolve(references, events=events)
    if len(opened) == 1 and opened[0].manifest.data.perturbation:
        opened.append(_clean_run_of(opened[0].manifest))
    if len(runs := runs_on_one_view([source.run for source in opened], view, events)) < 2:
        raise InputError("Give at least two runs to compare, or one with --repeats.")
    bootstrap = Bootstrap(resamples=resamples, seed=seed)
    found = contrast_runs(
        shared_scorer(runs), runs, metrics=metrics, all_pairs=all_pairs, bootstrap=bootstrap
    )
    _warn_of_unused_repeats(opened, events)
    return replace(found, calibrations=calibrations_of(opened, events))


def compare_repeats(
    references: Sequence[str],
    *,
    metrics: Sequence[str] | None = None,
    all_pairs: bool = False,
    view: str | None = None,
    resamples: int = 10_000,
    seed: int = 0,
    events: Events = SILENT,
) -> GroupContrasts:
    """Each reference stands for its model: the mean of its run's repeats."""
    if not references:
        raise InputError("Give a run of each model whose repeats are to be compared.")
    groups = [_model(opened, events) for opened in resolve(references, events=events)]
    groups = _on_one_view(groups, view, events)
    bootstrap = Bootstrap(resamples=resamples, seed=seed)
    return contrast_models(
        _scorer_of(groups), groups, metrics=metrics, all_pairs=all_pairs, bootstrap=bootstrap
    )


def compare_groups(
    references: Mapping[str, Sequence[str]],
    *,
    repeats: bool = False,
    metrics: Sequence[str] | None = None,
    all_pairs: bool = False,
    view: str | None = None,
    events: Events = SILENT,
) -> GroupContrasts:
    """Each reference gives its group one score: with `repeats`, the mean over its repeats."""
    if not references or not all(references.values()):
        raise InputError("Give at least one group, and at least one run in each.")
    everyone = [reference for members in references.values() for reference in members]
    opened = resolve(everyone, events=events)
    runs = (repeats_of(source, events=events) if repeats else (source.run,) for source in opened)
    groups = [
        Group(name, tuple(next(runs) for _ in members)) for name, members in references.items()
    ]
    for group in groups:
        models = {member[0].manifest.model_name for member in group.members}
        if 1 < len(models) < len(group.members):
            events.warn(
                f"The group {group.name} counts a model's repeats as further models, which "
                "overstates the evidence. List each model once, and add --repeats."
            )
    groups = _on_one_view(groups, view, events)
    found = contrast_groups(_scorer_of(groups), groups, metrics=metrics, all_pairs=all_pairs)
    return replace(found, calibrations=calibrations_of(opened, events))


def gate(
    reference: str,
    thresholds: Sequence[Threshold] = (),
    *,
    on_interval: bool = False,
    baseline: str | None = None,
    metrics: Sequence[str] = (),
    level: float = _LEVEL,
    view: str | None = None,
    repeats: bool = False,
    allow_new_misses: bool = False,
    events: Events = SILENT,
) -> GateResult:
    references = [reference] if baseline is None else [reference, baseline]
    opened = resolve(references, events=events)
    # A run of grades holds all of its repeats itself.
    repeats = repeats and not opened[0].task.holds_repeats
    if repeats:
        _refuse_one_model(opened)
    every_repeat = repeats or _names_repeats(reference, opened, events)
    models = _on_one_view(
        [_model(source, events, repeats=every_repeat) for source in opened], view, events
    )
    # The runs that were named, each among its repeats.
    run, *other = (
        next(run for run in model.runs if run.manifest.id == source.manifest.id)
        for model, source in zip(models, opened, strict=True)
    )
    result = check_gate(
        shared_scorer([run, *other]),
        run,
        thresholds,
        on_interval=on_interval,
        baseline=other[0] if other else None,
        metrics=metrics,
        level=level,
        repeats=models[0].runs,
        baseline_repeats=models[1].runs if other else (),
        pooled=repeats,
        allow_new_misses=allow_new_misses,
    )
    if not every_repeat:
        _warn_of_unused_repeats(opened, events)
    if on_interval and not thresholds:
        events.warn("--on-interval has no effect without --min or --max.")
    if baseline is None and level != _LEVEL:
        events.warn("--level has no effect without --baseline.")
    for check in result.thresholds:
        if check.backwards:
            meant = "max" if check.bound == "min" else "min"
            events.warn(
                f"--{check.bound} {check.metric} favours worse runs. Did you mean --{meant}?"
            )
    return replace(result, calibrations=calibrations_of(opened, events))


def _clean_run_of(altered: Manifest) -> OpenRun:
    """The newest complete run in the home that differs from it only in the perturbation.

    One with all its labels will do for a run on a view, which it is then projected onto.
    """

    def made(manifest: Manifest) -> tuple[object, ...]:
        how = manifest.task, manifest.method, manifest.deployment, manifest.repeat
        return manifest.clean_signature, *how

    def finer(opened: OpenRun) -> bool:
        return bool(altered.data.view) and not opened.manifest.data.view

    found = [
        opened
        for opened in stored_runs(SILENT)
        if made(opened.manifest) == made(altered)
        and opened.manifest.deployment
        and not opened.manifest.data.perturbation
        and (opened.manifest.scoring_signature == altered.scoring_signature or finer(opened))
        and opened.run.complete
    ]
    if not found:
        raise InputError(
            f"{altered.id} has no clean run to be paired with. Run its command again without "
            "--perturb, or give the other run too."
        )
    return max(found, key=lambda opened: (not finer(opened), opened.manifest.created))


def _model(opened: OpenRun, events: Events, *, repeats: bool = True) -> Group:
    runs = repeats_of(opened, events=events) if repeats else (opened.run,)
    return Group(opened.manifest.model_name, tuple((run,) for run in runs))


def _on_one_view(groups: Sequence[Group], view: str | None, events: Events) -> list[Group]:
    runs = iter(runs_on_one_view([run for group in groups for run in group.runs], view, events))
    return [
        Group(group.name, tuple(tuple(next(runs) for _ in member) for member in group.members))
        for group in groups
    ]


def _place_and_model(opened: OpenRun) -> tuple[Path, tuple[str, ...]]:
    """Equal for runs that have the same repeats."""
    return opened.folder.resolve().parent, opened.manifest.model_key


def _names_repeats(reference: str, opened: Sequence[OpenRun], events: Events) -> bool:
    """Whether the run is given by the name of several repeats, and the baseline is none of them."""
    run = opened[0]
    apart = len(set(map(_place_and_model, opened))) == len(opened)
    return (
        apart
        and str(reference) == run.manifest.model_name
        and bool(other_repeats(run, events=events))
    )


def _refuse_one_model(opened: Sequence[OpenRun]) -> None:
    if len(set(map(_place_and_model, opened))) < len(opened):
        raise InputError(
            "The run and its baseline are repeats of one model, which would be tested against "
            "itself. Leave out --repeats, or keep the baseline's repeats in a folder of their own."
        )


def _warn_of_unused_repeats(opened: Sequence[OpenRun], events: Events) -> None:
    given = Counter(map(_place_and_model, opened))
    unused = [
        f"{source.manifest.name} is 1 of {len(names) + 1} repeats"
        for source in opened
        # Whoever sets two repeats against each other knows of them.
        if given[_place_and_model(source)] == 1
        and (names := {other.manifest.name for other in other_repeats(source, events=events)})
    ]
    if unused:
        events.warn(f"{'; '.join(unused)}. The others are not used. Add --repeats to use them.")


def _scorer_of(groups: Sequence[Group]) -> Scorer[Any]:
    runs = [run for group in groups for run in group.runs]
    refuse_repeated(runs)
    return shared_scorer(runs)
