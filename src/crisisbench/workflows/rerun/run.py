"""Running the steps of a rerun: one model, each voter of a vote, or replies and their grades."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from crisisbench.benchmarks.spec import bundled_names, load_spec
from crisisbench.catalog.lookup import find_stored
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import PublishedRuns
from crisisbench.catalog.resolve import locate
from crisisbench.core.errors import InputError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.manifest import RECORDED, Manifest, run_key
from crisisbench.core.results import AnyResult, RunRef, Scope
from crisisbench.reporting.previews import Preview
from crisisbench.reporting.reruns import Rerun
from crisisbench.reporting.suite import STAND_IN_WORDS
from crisisbench.runner.limits import Limits
from crisisbench.tasks.grade.task import CALIBRATE
from crisisbench.tasks.prompts import is_bundled_prompt
from crisisbench.workflows.execute import Execution, RunConfig, end_command, execute
from crisisbench.workflows.grade import GradeConfig
from crisisbench.workflows.rerun.differences import compare_with
from crisisbench.workflows.rerun.recipes import judge_recipe, model_recipe
from crisisbench.workflows.rerun.steps import (
    LastRepeat,
    Step,
    flag_of,
    require_everything,
    require_same_shots,
)
from crisisbench.workflows.respond import RespondConfig
from crisisbench.workflows.stand_ins import on_stand_ins
from crisisbench.workflows.vote import vote_runs


@dataclass
class _Session:
    """The steps share one budget."""

    limits: Limits
    events: Events
    # The id of the run that is repeated.
    command: str
    executions: list[Execution] = field(default_factory=list)
    sent: int = 0
    cached: int = 0
    # By the id of the run that each repeats.
    results: dict[str, AnyResult] = field(default_factory=dict)

    def run(self, configs: Sequence[RunConfig]) -> list[AnyResult]:
        results = []
        for execution in self._execute(configs):
            self.executions.append(execution)
            if execution.error:
                if not execution.unfinished:
                    end_command(self.executions)
                raise execution.error
            self.sent, self.cached = self.sent + execution.sent, self.cached + execution.cached
            [result] = execution.results
            results.append(result)
        return results

    def preview(self, configs: Sequence[RunConfig]) -> list[Preview]:
        previews = []
        for execution in self._execute(configs, dry_run=True):
            if execution.error:
                raise execution.error
            previews += execution.previews
        return previews

    def _execute(self, configs: Sequence[RunConfig], dry_run: bool = False) -> Iterator[Execution]:
        return execute(
            configs, limits=self.limits, events=self.events, dry_run=dry_run, command=self.command
        )

    def count_cost_of(self, result: AnyResult) -> None:
        spending, budget = result.run.manifest.spending, self.limits.max_cost
        if self.sent and spending and budget is not None:
            left = max(0.0, budget - (spending.most_cost or 0.0))
            self.limits = self.limits.model_copy(update={"max_cost": left})


def rerun(
    reference: str,
    keywords: Mapping[str, Any],
    *,
    limits: Limits | None = None,
    events: Events = SILENT,
) -> Rerun:
    """`keywords` give what the run does not hold, or replace what it does."""
    opened, steps, given = _prepare(reference, keywords, events)
    session = _Session(limits or Limits(), events, opened.manifest.id)
    with TemporaryDirectory() as folder:
        if opened.manifest.grading:
            result = _grade(steps, given, Path(folder), session)
        else:
            pairs = zip(steps, given, strict=True)
            made = session.run([_config(*pair, Path(folder), session) for pair in pairs])
            session.results = dict(zip((s.source.manifest.id for s in steps), made, strict=True))
            result = _combined(opened, session)
    end_command(session.executions)
    voters = [
        (step.source, session.results[step.source.manifest.id])
        for step in steps
        if opened.manifest.method.kind == "vote"
    ]
    return replace(compare_with(opened, result, voters), sent=session.sent, cached=session.cached)


def preview_rerun(
    reference: str, keywords: Mapping[str, Any], *, limits: Limits, events: Events = SILENT
) -> list[Preview]:
    """What `rerun` would send. Replies that do not exist yet are priced on stand-ins."""
    opened, steps, given = _prepare(reference, keywords, events)
    session = _Session(limits, events, opened.manifest.id)
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        pairs = list(zip(steps, given, strict=True))
        configs = [
            _config(*pair, scratch, session) for pair in pairs if pair[0].kind is not GradeConfig
        ]
        if opened.manifest.grading:
            replies = None if configs else _replies_of(opened)
            grade = steps[-1].config(given[-1], scratch, run=replies)
            assert isinstance(grade, GradeConfig)
            written = configs[0] if configs else None
            if isinstance(written, RespondConfig):
                events.warn(f"The cost of grading assumes replies of {STAND_IN_WORDS} words.")
                grade = on_stand_ins(grade, written, limits, events)
            configs.append(grade)
        return session.preview(configs)


def _prepare(
    reference: str, keywords: Mapping[str, Any], events: Events
) -> tuple[OpenRun, list[Step], list[dict[str, Any]]]:
    """The run, its steps, and the settings that `keywords` give to each."""
    [opened] = locate([reference], events=events)
    if keywords.get("benchmark") == opened.manifest.data.benchmark not in bundled_names():
        # The name of the user's own benchmark says which run is meant, and is not its spec.
        keywords = {name: value for name, value in keywords.items() if name != "benchmark"}
    steps = list({(step.source.folder, step.kind): step for step in _steps(opened)}.values())
    alone = len(steps) == 1
    given = [step.given(keywords, alone=alone) for step in steps]
    missing = [line for step, own in zip(steps, given, strict=True) for line in step.missing(own)]
    require_everything(opened.manifest.id, missing)
    used = {step.keyword_of(path) for step, own in zip(steps, given, strict=True) for path in own}
    # A benchmark can also just say which run is meant.
    if unused := sorted(keywords.keys() - used - {"benchmark"}):
        several = "" if alone else " For a vote or grades, a flag gives only what is private."
        raise InputError(f"{opened.manifest.id} has no use for {flag_of(unused[0])}.{several}")
    return opened, steps, given


def _steps(opened: OpenRun) -> Iterator[Step]:
    manifest = opened.manifest
    if manifest.method.kind == "vote":
        for voter in _voters(opened):
            yield from _steps(voter)
    elif manifest.grading:
        if manifest.grading.parser is None:
            raise _made_elsewhere(manifest, "grades")
        if opened.published and not manifest.recorded:
            yield _model_step(opened, "replies")
        yield Step(opened, GradeConfig, judge_recipe(opened))
    else:
        yield _model_step(opened, opened.task.contents)


def _model_step(opened: OpenRun, contents: str) -> Step:
    manifest = opened.manifest
    if manifest.method.kind == "imported" or manifest.provider in (None, RECORDED):
        raise _made_elsewhere(manifest, contents)
    kind = RespondConfig if opened.task.holds_repeats else LastRepeat
    return Step(opened, kind, model_recipe(opened))


def _made_elsewhere(manifest: Manifest, contents: str) -> InputError:
    return InputError(
        f"{manifest.id} cannot be rerun: its {contents} were made elsewhere and imported, so "
        "nothing says how to ask for them again."
    )


def _voters(vote: OpenRun) -> Iterator[OpenRun]:
    results = (
        vote.folder.resolve().parent.parent if vote.published else vote.reference.scope.results
    )
    for key in map(run_key, vote.manifest.parents):
        if (voter := find_stored(key) or PublishedRuns().find(key, results=results)) is None:
            raise InputError(
                f"{vote.manifest.id} cannot be rerun without its voter {key}, which is neither "
                "stored nor published. Its author can publish it beside the vote."
            )
        yield voter


def _config(step: Step, given: Mapping[str, Any], scratch: Path, session: _Session) -> RunConfig:
    manifest = step.source.manifest
    if step.kind is RespondConfig:
        return step.config(given, scratch, name=None if manifest.grading else manifest.name)
    name = manifest.model_name if manifest.repeat else manifest.name
    config = step.config(given, scratch, name=name, repeats=manifest.repeat + 1)
    if (
        isinstance(config, LastRepeat)
        and config.prompt is None
        and is_bundled_prompt(manifest.method.prompt)
        and load_spec(config.data.benchmark).name == manifest.data.benchmark
    ):
        # The benchmark's default prompt may have changed since the run was made.
        config = config.model_copy(update={"prompt": manifest.method.prompt})
    if isinstance(config, LastRepeat) and config.shots.count and step.source.recipe is None:
        require_same_shots(config, manifest.method, config.plan(session.limits, SILENT)[0])
    return config


def _combined(opened: OpenRun, session: _Session) -> AnyResult:
    manifest = opened.manifest
    if manifest.method.kind != "vote":
        return session.results[manifest.id]
    voters = [_combined(voter, session).reference for voter in _voters(opened)]
    rule = manifest.voting.model_dump(include={"by", "ties"}) if manifest.voting else {}
    view = manifest.data.view.name if manifest.data.view else None
    return vote_runs(voters, name=manifest.name, view=view, events=session.events, **rule).result


def _grade(
    steps: Sequence[Step], given: Sequence[Mapping[str, Any]], scratch: Path, session: _Session
) -> AnyResult:
    """A stored run's own replies are graded again. A published one has none, so they are new."""
    opened = steps[-1].source
    if len(steps) > 1:
        [written] = session.run([_config(steps[0], given[0], scratch, session)])
        session.count_cost_of(written)
        replies: RunRef | None = written.reference
    else:
        replies = _replies_of(opened)
    config = steps[-1].config(given[-1], scratch, run=replies, name=opened.manifest.name)
    return session.run([config])[0]


def _replies_of(graded: OpenRun) -> RunRef | None:
    manifest = graded.manifest
    if graded.task is CALIBRATE:
        return None
    if manifest.deployment and manifest.recorded:
        recorded = f"{RECORDED}:{manifest.deployment.model}-replies"
        return RunRef(recorded, Scope(split=manifest.data.split))
    with suppress(InputError):
        if parent := find_stored(manifest.parents[0]):
            return parent.reference
    return RunRef(str(graded.folder))
