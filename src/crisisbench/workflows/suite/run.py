"""Running what a suite lacks, and publishing it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from crisisbench.api.table_folder import write_tables
from crisisbench.catalog.lookup import find_stored
from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.events import Advance, Events
from crisisbench.core.manifest import Manifest, run_key
from crisisbench.core.results import ANYWHERE, AnyResult, Result, RunRef, Scope
from crisisbench.models.choice import ModelChoice
from crisisbench.reporting.previews import Subject
from crisisbench.reporting.suite import Failure, SuiteResult
from crisisbench.runner.limits import GivenPrice, Limits
from crisisbench.store.published import AnyPublished, published_folders, read_publication
from crisisbench.tasks.words import counted
from crisisbench.workflows.evaluate import EvalConfig
from crisisbench.workflows.execute import Execution, RunConfig, RunPlan, end_command, execute
from crisisbench.workflows.grade import GradeConfig
from crisisbench.workflows.publish.runs import publish_recorded
from crisisbench.workflows.respond import RespondConfig
from crisisbench.workflows.stand_ins import on_stand_ins
from crisisbench.workflows.suite.adopt import published_by_hand
from crisisbench.workflows.suite.connections import Connections
from crisisbench.workflows.suite.entries import Entry, may_have_changed
from crisisbench.workflows.suite.folder import SUPERSEDED, SuiteFolder
from crisisbench.workflows.suite.study import Ballot, Study
from crisisbench.workflows.vote import vote_runs

_Plan = Callable[[Limits, Events], Sequence[RunPlan]]


@dataclass
class _Step:
    """A configuration that is planned when its turn comes, so that it can use earlier runs."""

    config: RunConfig
    subject: Subject
    planner: _Plan
    # One for each run that it makes. Replies that are not graded yet have none.
    entries: Sequence[Entry] = ()
    # Whose replies it grades, since its jobs are named only by their judges.
    graded: str | None = None
    # The step that wrote those replies.
    replies: "_Step | None" = None
    execution: Execution | None = None

    @property
    def prices(self) -> dict[str, GivenPrice]:
        return self.config.prices

    def title(self, job: str) -> str:
        who = f"{job} grading {self.graded}" if self.graded else job
        return f"{who} on {Path(self.subject.benchmark).stem} {self.subject.split}".rstrip()

    def choices(self, events: Events) -> list[ModelChoice]:
        return self.config.choices(events)

    def plan(self, limits: Limits, events: Events) -> Sequence[RunPlan]:
        return self.planner(limits, events)


class SuiteRun:
    def __init__(
        self,
        study: Study,
        connections: Connections,
        folder: SuiteFolder | None,
        events: Events,
        *,
        dry_run: bool = False,
    ) -> None:
        self._study, self._connections, self._folder = study, connections, folder
        self._dry_run = dry_run
        self._outer, self._events = events, replace(events, advance=self._advance)
        self._published_runs = PublishedRuns(own=study.data, events=events)
        # The id of each entry's run, and a RUN that opens it.
        self._runs: dict[Entry, tuple[str, RunRef]] = {}
        self._steps: Sequence[_Step] = ()
        self._number = 0
        self._reported = False
        # Published runs of a model that can change behind its name.
        self._changeable = 0
        self.result = SuiteResult(
            dry_run=dry_run,
            folder=folder.root if folder else None,
            declared_tables=len(study.suite.tables),
            stand_ins=dry_run and bool(study.suite.grades),
        )

    def run(self, limits: Limits, *, prune: bool = False) -> SuiteResult:
        """One budget covers all of it, and one failure does not stop the rest."""
        steps = self._steps = [*self._evaluation_steps(limits), *self._reply_steps(limits)]
        if self._changeable:
            runs = f"{counted(self._changeable, 'published run')} whose model may have changed"
            self._events.warn(
                f"--cache keeps {runs}."
                if limits.use_cache
                else f"Asking again for {runs}. --cache asks only for what the folder lacks."
            )
        command = ["suite", *map(str, self._study.entries())]
        executions = execute(
            steps, limits=limits, events=self._events, dry_run=self._dry_run, command=command
        )
        for number, step in enumerate(steps, 1):
            self._number, self._reported = number, False
            self._finish(step, next(executions))
        next(executions, None)  # Closes the runner.
        end_command([step.execution for step in steps if step.execution])
        if self._dry_run:
            return self.result
        for ballot in self._study.ballots:
            self._vote(ballot)
        if self._folder and self._study.suite.recorded:
            try:
                publish_recorded(results=self._folder.root, events=self._outer)
            except CrisisbenchError as error:
                self.result.failures.append(Failure(Subject("recorded runs", "bhh", ""), error))
        if self._folder:
            self._write_tables(self._folder, prune=prune)
        return self.result

    def _evaluation_steps(self, limits: Limits) -> list[_Step]:
        steps = []
        for declared, entries in self._study.evaluations:
            config = self._connections.of_model(declared)
            if self._folder and not self._dry_run:
                for entry, run_id in published_by_hand(config, entries, self._folder, limits):
                    self._folder.claim(entry, run_id)
            missing = [n for n, entry in enumerate(entries) if self._is_due(entry, limits, config)]
            if missing:
                subject = declared.subject._replace(model=entries[0].name)
                planner = partial(_plan_repeats, config, missing)
                steps.append(_Step(config, subject, planner, [entries[n] for n in missing]))
        return steps

    def _reply_steps(self, limits: Limits) -> list[_Step]:
        steps = []
        for declared, grades in self._study.replies:
            config = self._connections.of_model(declared)
            juries = [(self._connections.of_judges(grade), entry) for grade, entry in grades]
            missing = [
                (jury, entry) for jury, entry in juries if self._is_due(entry, limits, config, jury)
            ]
            if grades and not missing:
                continue
            if declared.name is None and config.name is not None:
                # A model's bare name belongs to its `eval` run.
                config = config.model_copy(update={"name": f"{config.name}-replies"})
            steps.append(
                replies := _Step(config, declared.subject, partial(_plan_repeats, config, [0]))
            )
            for grade, entry in missing:
                judging = grade.model_copy(update={"name": entry.name})
                planner = partial(self._plan_grade, judging, config, replies)
                subject = declared.subject._replace(model=entry.name)
                graded = declared.name or declared.subject.model
                steps.append(_Step(judging, subject, planner, [entry], graded, replies))
        return steps

    def _plan_grade(
        self, grade: GradeConfig, config: RespondConfig, step: _Step, limits: Limits, events: Events
    ) -> Sequence[RunPlan]:
        if self._dry_run:
            return on_stand_ins(grade, config, limits, events).plan(limits, events)
        results = step.execution.results if step.execution else []
        if not results or not results[0].run.complete:
            raise CrisisbenchError("Nothing was graded, since the replies are not finished.")
        grade = grade.model_copy(update={"run": results[0].run.manifest.id})
        return _plan_repeats(grade, [0], limits, events)

    def _finish(self, step: _Step, execution: Execution) -> None:
        result, step.execution = self.result, execution
        if execution.unfinished and step.replies and step.replies.execution:
            # New replies would waste the grades that were paid for.
            step.replies.execution.unfinished = True
        result.sent += execution.sent
        result.cached += execution.cached
        for preview in execution.previews:
            # A jury has a preview for each judge.
            judge = f" ({preview.subject.model})" if execution.previews[1:] else ""
            subject = preview.subject._replace(model=step.subject.model + judge)
            result.previews.append(replace(preview, subject=subject))
        result.runs += execution.results
        if execution.error:
            result.failures.append(Failure(step.subject, execution.error, execution.resumable))
        if execution.results and not self._reported:
            run = execution.results[0].run
            self._advance(Advance(run.manifest.name, len(run.gold), len(run.gold), spent=0.0))
        # The run that an error came with is the last, and is not fit to publish.
        failed = execution.error and (execution.resumable or len(step.entries) == 1)
        finished = execution.results[:-1] if failed else execution.results
        for entry, made in zip(step.entries, finished, strict=False):
            if made.run.complete:
                self._keep(entry, made, step.subject)

    def _vote(self, ballot: Ballot) -> None:
        subject = ballot.config.subject._replace(model=ballot.entry().name)
        if absent := [voter.name for voter in ballot.voters if voter not in self._runs]:
            error = CrisisbenchError(f"No vote was taken without {', '.join(absent)}.")
            self.result.failures.append(Failure(subject, error))
            return
        entry, vote = ballot.entry(lambda voter: self._runs[voter][0]), ballot.vote
        if self._reuse(entry):
            return
        # A published voter on the author's own data opens only with that data.
        data = ballot.config.data
        files = (data.data,) if data.data else ()
        scope = Scope(benchmarks=(data.benchmark,), data=files, columns=data.columns)
        references = [RunRef(self._runs[voter][1].name, scope) for voter in ballot.voters]
        try:
            ensemble = vote_runs(
                references, by=vote.by, ties=vote.ties, name=entry.name, repeat=ballot.repeat
            )
        except CrisisbenchError as error:
            self.result.failures.append(Failure(subject, error))
            return
        self.result.runs.append(ensemble.result)
        self.result.agreement[ensemble.result.run.manifest.id] = ensemble.vote.agreement
        self._keep(entry, ensemble.result, subject, scope)

    def _keep(
        self, entry: Entry, made: AnyResult, subject: Subject, scope: Scope = ANYWHERE
    ) -> None:
        run_id = made.run.manifest.id
        earlier = self._folder.current(entry) if self._folder else None
        if earlier and _same_answers(earlier.manifest, made.run.manifest):
            # Replacing it would change the folder for a new date and latency alone.
            self.result.reused.append(earlier)
            run_id = earlier.manifest.id
        elif self._folder:
            self.result.replaced += bool(self._folder.run_id(entry))
            try:
                published = self._folder.add(entry, RunRef(made.reference.name, scope))
            except CrisisbenchError as error:
                self.result.failures.append(Failure(subject, error))
                return
            run_id = published.manifest.id
            self.result.published.append(published)
        self._runs[entry] = run_id, made.reference

    def _is_due(self, entry: Entry, limits: Limits, *configs: RunConfig) -> bool:
        """Return whether the entry must be run. If not, its published run joins the result."""
        published = self._folder.current(entry) if self._folder else None
        if published and any(may_have_changed(config, published.manifest) for config in configs):
            self._changeable += 1
            if not limits.use_cache:
                return True
        return not self._reuse(entry)

    def _reuse(self, entry: Entry) -> bool:
        published = self._folder.current(entry) if self._folder else None
        if published is None:
            return False
        self.result.reused.append(published)
        if not self._dry_run:
            self._runs[entry] = published.manifest.id, self._list(published)
        return True

    def _list(self, published: AnyPublished) -> RunRef:
        """Adds a published run to the result, and gives a RUN that opens it."""
        # The stored run has rows that may not have been published.
        opened = find_stored(run_key(published.manifest.id))
        opened = opened or self._published_runs.open(published.folder)
        publication = published.publication
        with suppress(CrisisbenchError):
            result: Result[Any, Any] = Result(
                opened.run,
                published.scores,
                opened.folder,
                calibration=publication.calibration,
                source=opened.source,
                reference=opened.reference,
            )
            self.result.runs.append(result)
            if publication.consensus:
                self.result.agreement[result.run.manifest.id] = publication.consensus
            return opened.reference
        self.result.scores_only.append(published)
        return opened.reference

    def _write_tables(self, folder: SuiteFolder, *, prune: bool) -> None:
        extra = folder.unclaimed(self._study.entries(), recorded=self._study.suite.recorded)
        if prune:
            for path in extra:
                folder.set_aside(path)
            self.result.replaced += len(extra)
        folder.write_lock()
        stale: list[Path] = []
        if tables := self._study.suite.tables:
            try:
                self.result.tables = write_tables(results=folder.root, declarations=tables)
                stale = list(self.result.tables.stale)
            except CrisisbenchError as error:
                self.result.failures.append(Failure(Subject("tables", str(folder.root), ""), error))
            self._warn_of_trials(folder)
        if prune:
            for file in stale:
                folder.set_aside(file)
        elif left := [*extra, *stale]:
            self._events.warn(
                f"The suite does not make {', '.join(map(str, left))}. --check fails, and tables "
                f"keep an extra run, until --prune moves them to {folder.root / SUPERSEDED}."
            )

    def _warn_of_trials(self, folder: SuiteFolder) -> None:
        """A run on part of a split fills a table only where no run covers all of it."""
        publications = map(read_publication, published_folders(folder.root))
        whole = {_table_key(run.run) for run in publications if run.examples == run.run.data.rows}
        for run in (*self.result.published, *self.result.reused):
            data = run.manifest.data
            if run.publication.examples < data.rows and _table_key(run.manifest) in whole:
                self._events.warn(
                    f"The tables of {data.benchmark} {data.split} leave out the runs on part of "
                    f"it, since {folder.root} has runs on all of it."
                )

    def _advance(self, now: Advance) -> None:
        self._reported |= now.done > 0
        title = self._steps[self._number - 1].title(now.name)
        self._outer.advance(replace(now, name=f"[{self._number}/{len(self._steps)}] {title}"))


def _same_answers(published: Manifest, made: Manifest) -> bool:
    def content(run: Manifest) -> tuple[object, ...]:
        weights = run.deployment and (run.deployment.weights, run.deployment.adapter_weights)
        return run.predictions_digest, run.comparable_key, run.method_signature, run.reused, weights

    return content(published) == content(made)


def _table_key(run: Manifest) -> tuple[str, ...]:
    return run.task, run.data.benchmark, run.data.split, run.data.gold


def _plan_repeats(
    config: EvalConfig | RespondConfig | GradeConfig,
    repeats: Sequence[int],
    limits: Limits,
    events: Events,
) -> list[RunPlan]:
    plans = config.plan(limits, events)
    # Starts the clock for a baseline, which reports no progress of its own.
    first = plans[repeats[0]].jobs[0]
    events.advance(Advance(first.name, len(first.items), 0))
    return [replace(plans[repeat], config=config) for repeat in repeats]
