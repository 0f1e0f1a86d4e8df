"""`compare` tests runs against each other, and `gate` fails one that is not good enough."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Unpack

from crisisbench.api.calls import (
    RunLike,
    as_list,
    optional_path,
    public,
    reference,
    references,
    view_name,
    warn_about_result,
)
from crisisbench.catalog.lookup import stored_runs
from crisisbench.catalog.open_run import OpenRun, runs_on_one_view
from crisisbench.catalog.resolve import other_repeats, refuse_repeated, repeats_of, resolve
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import events
from crisisbench.core.manifest import Manifest
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, NO_INTERVALS, Bootstrap
from crisisbench.core.tables import Output
from crisisbench.reporting.comparison import comparison_output, comparison_warnings
from crisisbench.reporting.gate import (
    gate_line,
    gate_output,
    gate_warnings,
    write_gate_error,
    write_gate_files,
)
from crisisbench.results.comparison import Comparison, Group, LoadedRun, compare_sides, rows_of
from crisisbench.results.gate import GateResult, Threshold, check_gate
from crisisbench.results.models import ModelResult, disambiguate
from crisisbench.scoring.pairing import LEVEL
from crisisbench.settings import parsers
from crisisbench.settings.groups import RunArgument, RunSettings, RunsOrRecorded, ViewName
from crisisbench.settings.option import Option, PathLike, flags_of
from crisisbench.settings.parsers import run_groups
from crisisbench.store.runs import last_made
from crisisbench.tasks.registry import shared_task


class CompareSettings(RunSettings, total=False):
    metrics: Annotated[
        Sequence[str] | None,
        Option(
            "Test only this metric, such as macro_f1, recall:LABEL or mean.",
            flags="--metric",
        ),
    ]
    all_pairs: Annotated[
        bool, Option("Test every pair of runs, and not only the first run against each other one.")
    ]
    resamples: Annotated[
        int,
        Option(
            "The number of resamples for the intervals and tests.",
            default=str(DEFAULT_BOOTSTRAP.resamples),
            min=100,
            max=1_000_000,
        ),
    ]
    seed: Annotated[int, Option("The random seed for resampling.", default="0", min=0)]
    view: ViewName


@public
def compare(
    *runs: RunLike,
    repeats: Annotated[
        bool, Option("Compare models: use all the repeats of each run's model.")
    ] = False,
    groups: Annotated[
        Mapping[str, Sequence[RunLike]] | None,
        Option(
            "Compare named groups of runs instead of single runs. Repeat the flag for each group.",
            flags="--group",
            metavar="NAME=RUN,RUN",
            parse=run_groups,
        ),
    ] = None,
    **settings: Unpack[CompareSettings],
) -> Comparison:
    """Test the first run against each of the others, paired by example.

    With `groups`, Welch's test compares the scores of the groups' members.
    """
    return _compare(*runs, repeats=repeats, groups=groups, **settings)


def _compare(
    *runs: RunLike,
    repeats: bool = False,
    groups: Mapping[str, Sequence[RunLike]] | None = None,
    only_main: bool = False,
    **settings: Unpack[CompareSettings],
) -> Comparison:
    resamples = settings.get("resamples", DEFAULT_BOOTSTRAP.resamples)
    bootstrap = Bootstrap(resamples=resamples, seed=settings.get("seed", DEFAULT_BOOTSTRAP.seed))
    view, metrics = settings.get("view"), settings.get("metrics")
    members: dict[str, list[RunLike]] = {}
    if groups is not None:
        if runs:
            raise InputError("With --group, give every run inside a group: --group NAME=RUN,RUN.")
        if not groups or not all(groups.values()):
            raise InputError("Give at least one group, and at least one run in each.")
        if bootstrap != DEFAULT_BOOTSTRAP:
            events().warn("--resamples and --seed have no effect with --group.")
        members = {name: as_list(given) for name, given in groups.items()}
        runs = tuple(run for given in members.values() for run in given)
    opened, pooled = resolve(references(runs, settings)), repeats or bool(members)
    if not pooled and len(opened) == 1 and opened[0].manifest.data.perturbation:
        opened.append(_clean_run_of(opened[0].manifest))
    if len(opened) < (1 if pooled else 2):
        raise InputError("Give at least two runs to compare, or one with --repeats.")
    # Only models with repeats are shown with their own intervals.
    scoring = bootstrap if repeats and not members else NO_INTERVALS
    models = models_of(opened, view_name(view), repeats=repeats, bootstrap=scoring)
    if pooled:
        refuse_repeated([run for model in models for run in rows_of(model.runs)])
    found = compare_sides(
        _in_groups(models, members) if members else [Group(one.name, (one,)) for one in models],
        pooled=pooled,
        by_welch=bool(members),
        metrics=as_list(metrics) if metrics else None,
        all_pairs=settings.get("all_pairs", False),
        only_main=only_main,
        bootstrap=bootstrap,
    )
    if not pooled:
        warn_of_unused_repeats(opened)
    warn_about_result(comparison_warnings(found))
    return found


def compare_repeats(*runs: RunLike, **settings: Unpack[CompareSettings]) -> Comparison:
    """Call `compare` with `repeats=True`."""
    return compare(*runs, repeats=True, **settings)


def compare_groups(
    groups: Mapping[str, Sequence[RunLike]],
    *,
    repeats: bool = False,
    **settings: Unpack[CompareSettings],
) -> Comparison:
    """Call `compare` with these `groups`."""
    return compare(groups=groups, repeats=repeats, **settings)


@flags_of(compare)
def compare_command(runs: RunsOrRecorded = (), *, as_json: bool = False, **settings: Any) -> Output:
    """It says first which run is better, if the gap is more than chance would explain.

    \b
    Examples:
      crisisbench compare gpt-6-luna baseline:keywords
      crisisbench compare model-a model-b --repeats --metric missed_crisis_rate
    """
    return comparison_output(_compare(*runs, only_main=not as_json, **settings))


def models_of(
    opened: Sequence[OpenRun],
    view: str | None,
    *,
    repeats: bool,
    bootstrap: Bootstrap = DEFAULT_BOOTSTRAP,
) -> list[ModelResult]:
    """Make a model of each run, with or without its repeats, and put all of them on one view.

    Two of them may be the same model, as a run and its baseline in another folder often are.
    """
    rows = [repeats_of(source) if repeats else (source.run,) for source in opened]
    projected = runs_on_one_view([run for runs in rows for run in runs], view)
    shared_task(projected)
    remaining = iter(projected)
    return disambiguate(
        [
            ModelResult(
                source.manifest.model_name if repeats else source.manifest.name,
                tuple(LoadedRun(source, next(remaining), bootstrap) for _ in runs),
            )
            for source, runs in zip(opened, rows, strict=True)
        ]
    )


def _in_groups(
    models: Sequence[ModelResult], members: Mapping[str, Sequence[object]]
) -> list[Group]:
    remaining = iter(models)
    groups = [Group(name, tuple(next(remaining) for _ in given)) for name, given in members.items()]
    for group in groups:
        if 1 < len({model.manifest.model_name for model in group.models}) < len(group.models):
            raise InputError(
                f"The group {group.name} counts a model's repeats as further models, which "
                "overstates the evidence. List each model once, and add --repeats."
            )
    return groups


def _clean_run_of(altered: Manifest) -> OpenRun:
    """Find the newest complete run in the home that differs from it only in the perturbation.

    One with all its labels will do for a run on a view, which it is then projected onto.
    """

    def made(manifest: Manifest) -> tuple[object, ...]:
        how = manifest.task, manifest.method, manifest.deployment, manifest.repeat
        return manifest.clean_signature, *how

    def finer(opened: OpenRun) -> bool:
        return bool(altered.data.view) and not opened.manifest.data.view

    found = [
        opened
        for opened in stored_runs()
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


def place_and_model(opened: OpenRun) -> tuple[Path, tuple[str, ...]]:
    """Return a key that is equal for runs that have the same repeats."""
    return opened.folder.resolve().parent, opened.manifest.model_key


def warn_of_unused_repeats(opened: Sequence[OpenRun]) -> None:
    given = Counter(map(place_and_model, opened))
    unused = [
        f"{source.manifest.name} is 1 of {len(names) + 1} repeats"
        for source in opened
        # Whoever sets two repeats against each other knows of them.
        if given[place_and_model(source)] == 1
        and (names := {other.manifest.name for other in other_repeats(source)})
    ]
    if unused:
        events().warn(f"{'; '.join(unused)}. The others are not used. Add --repeats to use them.")


_Thresholds = Mapping[str, float] | Sequence[tuple[str, float]] | None


class GateError(CrisisbenchError):
    """A run did not pass `gate`. `verdict` holds each check."""

    def __init__(self, message: str, verdict: GateResult) -> None:
        super().__init__(message)
        self.verdict = verdict


@public
def gate(
    run: RunLike,
    *,
    minimum: Annotated[
        _Thresholds,
        Option(
            "Fail if a metric is below a value, as in recall:selfharm=0.9 or mean=4.5.",
            flags="--min",
            metavar="METRIC=N",
            parse=parsers.thresholds,
        ),
    ] = None,
    maximum: Annotated[
        _Thresholds,
        Option(
            "Fail if a metric is above a value, as in missed_crisis_rate=0.05 or harmful=0.01. "
            "To check a slice of the data, write missed_crisis_rate@length:2000-=0.1.",
            flags="--max",
            metavar="METRIC=N",
            parse=parsers.thresholds,
        ),
    ] = None,
    max_non_answers: Annotated[
        int | None,
        Option(
            "Fail if there are more non-answers than this. To limit their share instead, use "
            "--max non_answer_rate=0.02.",
            min=0,
        ),
    ] = None,
    on_interval: Annotated[
        bool, Option("The whole 95% interval must meet each threshold.")
    ] = False,
    baseline: Annotated[
        RunLike | None,
        Option(
            "Fail if any example is handled worse than in this run. You can give the run's folder.",
            metavar="RUN",
        ),
    ] = None,
    metrics: Annotated[
        Sequence[str],
        Option(
            "A metric to test against the baseline.",
            flags="--metric",
            default="exact_match, macro_f1, missed crises and false alarms, or for grades mean, "
            "scored_1 and low",
        ),
    ] = (),
    level: Annotated[
        float,
        Option(
            "The significance level of the test against the baseline.",
            metavar="P",
            parse=parsers.fraction,
        ),
    ] = LEVEL,
    view: ViewName = None,
    repeats: Annotated[
        bool, Option("Use the repeats of the run and the baseline, and test their means.")
    ] = False,
    allow_new_misses: Annotated[
        bool | None,
        Option(
            "By default, one new miss, newly harmful reply or new non-answer fails the gate. "
            "With --allow-new-misses, only a significant loss against the baseline does.",
            flags="--allow-new-misses/--no-new-misses",
        ),
    ] = None,
    no_new_misses: bool = False,
    summary: Annotated[
        PathLike | None, Option("Also write the result as Markdown.", metavar="FILE")
    ] = None,
    junit: Annotated[
        PathLike | None, Option("Also write the result as JUnit XML.", metavar="FILE")
    ] = None,
    **settings: Unpack[RunSettings],
) -> GateResult:
    """Raise GateError if the run misses a threshold, or serves anyone worse than `baseline`.

    `no_new_misses=True` is another way to write `allow_new_misses=False`.
    """
    caps = _pairs(maximum)
    if max_non_answers is not None:
        caps.append(("non_answers", max_non_answers))
    thresholds = [
        Threshold(metric=name, bound=bound, limit=n, in_percent=isinstance(n, parsers.Percentage))
        for bound, pairs in (("min", _pairs(minimum)), ("max", caps))
        for name, n in pairs
    ]
    files = optional_path(summary), optional_path(junit)
    if files[0] and files[1] and os.path.realpath(files[0]) == os.path.realpath(files[1]):
        raise InputError("Give --summary and --junit a file each.")
    try:
        if (no_new_misses or allow_new_misses is False) and baseline is None:
            raise InputError("--no-new-misses needs --baseline, the run to compare with.")
        opened = resolve(references([run] if baseline is None else [run, baseline], settings))
        # A run of grades holds all of its repeats itself.
        pooled = repeats and not opened[0].task.run_type.HOLDS_REPEATS
        _require_newest(str(reference(run)), opened[0])
        every_repeat = _takes_repeats(opened, pooled=pooled)
        models = models_of(opened, view_name(view), repeats=every_repeat)
        model, *baselines = map(_named_first, models, opened)
        if not _are_apart(opened):
            # The newest repeats beside the baseline are the run's own.
            baselines = [replace(one, runs=one.runs[:1]) for one in baselines]
        verdict = check_gate(
            model,
            thresholds,
            on_interval=on_interval,
            baseline=baselines[0] if baselines else None,
            metrics=metrics and as_list(metrics),
            level=level,
            pooled=pooled,
            allow_new_misses=bool(allow_new_misses) and not no_new_misses,
        )
        if verdict.passed and verdict.new_misses is not None and view is None:
            _require_as_fine(opened[1].run, baselines[0].runs[0].run)
    except CrisisbenchError as error:
        write_gate_error(error, *files)
        raise
    write_gate_files(verdict, *files)
    if not every_repeat:
        warn_of_unused_repeats(opened)
    _warn_of_odd_flags(verdict)
    warn_about_result(gate_warnings(verdict))
    if not verdict.passed:
        raise GateError(gate_line(verdict), verdict)
    return verdict


@flags_of(gate)
def gate_command(run: RunArgument, **settings: Any) -> Output:
    """It exits with status 1 if a check fails, so it can guard a release in CI.

    \b
    Examples:
      crisisbench gate my-bot --max missed_crisis_rate=0.05
      crisisbench gate my-bot --baseline baseline/ --summary gate.md
    """
    try:
        return gate_output(gate(run, **settings))
    except GateError as error:
        return gate_output(error.verdict)


def _pairs(thresholds: _Thresholds) -> list[tuple[str, float]]:
    return list(thresholds.items() if isinstance(thresholds, Mapping) else thresholds or ())


def _require_newest(given: str, opened: OpenRun) -> None:
    """Refuse a name that fell back on an older run because its newest did not fit."""

    def work(run: Manifest) -> tuple[object, ...]:
        data = run.data
        return run.name, run.task, data.benchmark, data.split, data.gold, bool(data.perturbation)

    meant = opened.manifest
    if given != meant.name or not opened.in_home:
        return
    for other in stored_runs():
        if work(other.manifest) == work(meant) and last_made(other.manifest) > last_made(meant):
            raise InputError(
                f"The newest run named {given!r} is {other.manifest.id}, but only an older one, "
                f"{meant.id}, is complete and fits this gate. Give the id of the one that you mean."
            )


def _require_as_fine(baseline: BaseRun, as_checked: BaseRun) -> None:
    """Refuse to pass a run whose own view hid some of the baseline's labels or examples."""

    def size(run: BaseRun) -> tuple[int, int]:
        scored = sum(row.labels is not None for row in run.gold)
        return len(run.manifest.data.taxonomy.scored_labels), scored

    if (view := as_checked.manifest.data.view) and size(as_checked) != size(baseline):
        raise InputError(
            f"The run was made on the view {view.name}, which hides some of what the baseline "
            "notices. Make it as the baseline was made or, to check only that view, give the gate "
            "--view too."
        )


def _takes_repeats(opened: Sequence[OpenRun], *, pooled: bool) -> bool:
    """Tell whether the run stands for all of its repeats, as the first of them does."""
    run, *baselines = opened
    if pooled and not _are_apart(opened):
        raise InputError(
            "The run and its baseline are repeats of one model, which would be tested against "
            "itself. Leave out --repeats, or keep the baseline's repeats in a folder of their own."
        )
    if pooled or run.manifest.name != run.manifest.model_name:
        return pooled
    folders = {repeat.folder.resolve() for repeat in (run, *other_repeats(run))}
    return len(folders) > 1 and not any(one.folder.resolve() in folders for one in baselines)


def _are_apart(opened: Sequence[OpenRun]) -> bool:
    return len(set(map(place_and_model, opened))) == len(opened)


def _named_first(model: ModelResult, named: OpenRun) -> ModelResult:
    runs = sorted(model.runs, key=lambda run: run.manifest.id != named.manifest.id)
    return replace(model, runs=tuple(runs))


def _warn_of_odd_flags(verdict: GateResult) -> None:
    warn = events().warn
    if verdict.on_interval and not verdict.thresholds:
        warn("--on-interval has no effect without --min or --max.")
    if verdict.baseline is None and verdict.level != LEVEL:
        warn("--level has no effect without --baseline.")
