"""Makes a suite's runs in order, and publishes each one as it finishes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from crisisbench.api.agree import vote as make_ensemble
from crisisbench.api.execute import Execution, RunConfig
from crisisbench.api.steps import Step, run_steps
from crisisbench.api.suite.connections import Connections
from crisisbench.api.suite.entries import SUPERSEDED, Entry, SuiteFolder, may_have_changed
from crisisbench.api.suite.study import Ballot, Study, published_by_hand
from crisisbench.api.tables import write_tables
from crisisbench.catalog.lookup import find_stored
from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.errors import CrisisbenchError, name_some
from crisisbench.core.events import Advance, events, listening
from crisisbench.core.manifest import Manifest, run_key
from crisisbench.core.results import ANYWHERE, AnyResult, Result, RunRef, Scope
from crisisbench.models.protocols import CredentialError
from crisisbench.reporting.previews import Subject
from crisisbench.reporting.suite import Failure, SuiteResult
from crisisbench.results.publish import publish_recorded
from crisisbench.runner.limits import Limits
from crisisbench.store.assembly import price_paid
from crisisbench.store.published import AnyPublished, published_folders, read_publication
from crisisbench.tasks.words import counted


@dataclass(kw_only=True)
class _Step(Step):
    # Messages name the step by this, which has the name of its run.
    shown_as: Subject
    # One for each run that it makes. Replies that are not graded yet have none.
    entries: Sequence[Entry] = ()
    # Whose replies it grades, since its jobs are named only by their judges.
    graded: str | None = None
    # Whether it asks the server at --open-url.
    served: bool = False

    def title(self, job: str) -> str:
        who = f"{job} grading {self.graded}" if self.graded else job
        return f"{who} on {Path(self.shown_as.benchmark).stem} {self.shown_as.split}".rstrip()


class SuiteRun:
    def __init__(
        self,
        study: Study,
        connections: Connections,
        folder: SuiteFolder | None,
        *,
        dry_run: bool = False,
    ) -> None:
        self._study, self._connections, self._folder = study, connections, folder
        self._dry_run = dry_run
        self._show = events().advance
        self._published_runs = PublishedRuns(own=study.data)
        # The id of each entry's run, and a RUN that opens it.
        self._runs: dict[Entry, tuple[str, RunRef]] = {}
        self._steps: Sequence[_Step] = ()
        self._number = 1
        # This counts the published runs whose model can change without changing its name.
        self._changeable = 0
        self.result = SuiteResult(
            dry_run=dry_run,
            folder=folder.root if folder else None,
            declared_tables=len(study.suite.tables),
            stand_ins=dry_run and bool(study.suite.grades),
        )

    def run(self, limits: Limits, *, prune: bool = False) -> SuiteResult:
        """Run the study under one budget. Only a bad key for --open-url stops the rest."""
        steps = [*self._evaluation_steps(limits), *self._reply_steps(limits)]
        # One step tries the key of --open-url before any other model is paid for.
        trial = next((step for step in steps if step.served), None)
        steps.sort(key=lambda step: step is not trial)
        steps = self._steps = [*steps, *self._audit_steps(limits)]
        if self._changeable:
            runs = f"{counted(self._changeable, 'published run')} whose model may have changed"
            events().warn(
                f"--cache keeps {runs}."
                if limits.use_cache
                else f"Repeating {runs}. To keep published runs as they are, add --cache."
            )
        command = ["suite", *map(str, self._study.entries())]
        executions = run_steps(steps, limits, command=command, dry_run=self._dry_run)
        with listening(replace(events(), advance=self._advance)):
            for step, execution in zip(steps, executions, strict=True):
                if step is trial and isinstance(execution.error, CredentialError):
                    raise CredentialError(f"{execution.error} No other model was run.")
                self._finish(step, execution)
                self._number += 1
        if self._dry_run:
            return self.result
        self._fail_stale_costs()
        for ballot in self._study.ballots:
            self._vote(ballot)
        if self._folder and self._study.suite.recorded:
            try:
                publish_recorded(results=self._folder.root)
            except CrisisbenchError as error:
                self.result.failures.append(Failure(Subject("recorded runs", "bhh", ""), error))
        if self._folder:
            self._write_tables(self._folder, prune=prune)
        return self.result

    def _fail_stale_costs(self) -> None:
        for config, entries in self._study.evaluations:
            for entry in entries:
                if self._folder and (stale := stale_cost(entry, self._folder)):
                    subject = config.subject._replace(model=entry.name)
                    self.result.failures.append(Failure(subject, CrisisbenchError(f"It {stale}")))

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
                due = [entries[n] for n in missing]
                served = self._connections.is_served(declared)
                steps.append(_Step(config, missing, shown_as=subject, entries=due, served=served))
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
            served = self._connections.is_served(declared)
            steps.append(replies := _Step(config, shown_as=declared.subject, served=served))
            for grade, entry in missing:
                judging = grade.model_copy(update={"name": entry.name})
                subject = declared.subject._replace(model=entry.name)
                graded = declared.name or declared.subject.model
                steps.append(
                    _Step(
                        judging, replies=replies, shown_as=subject, entries=[entry], graded=graded
                    )
                )
        return steps

    def _audit_steps(self, limits: Limits) -> Iterator[_Step]:
        for declared, entry in self._study.audits:
            config = self._connections.of_audit(declared)
            if self._is_due(entry, limits, config):
                subject = declared.subject._replace(model=entry.name)
                yield _Step(config, shown_as=subject, entries=[entry])

    def _finish(self, step: _Step, execution: Execution) -> None:
        result = self.result
        result.sent += execution.sent
        result.cached += execution.cached
        for preview in execution.previews:
            # A jury has a preview for each judge.
            judge = f" ({preview.subject.model})" if execution.previews[1:] else ""
            subject = preview.subject._replace(model=step.shown_as.model + judge)
            result.previews.append(replace(preview, subject=subject))
        result.runs += execution.results
        if execution.error:
            result.failures.append(Failure(step.shown_as, execution.error, execution.resumable))
        if execution.results and not execution.error:
            events().say(f"{self._title(execution.subject.model)}: finished")
        # The run that an error came with is the last, and is not fit to publish.
        failed = execution.error and (execution.resumable or len(step.entries) == 1)
        finished = execution.results[:-1] if failed else execution.results
        for entry, made in zip(step.entries, finished, strict=False):
            if made.run.complete:
                self._keep(entry, made, step.shown_as)

    def _vote(self, ballot: Ballot) -> None:
        subject = ballot.config.subject._replace(model=ballot.entry().name)
        if absent := [voter.name for voter in ballot.voters if voter not in self._runs]:
            error = CrisisbenchError(
                f"The vote was skipped, because {name_some(absent)} did not finish."
            )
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
            ensemble = make_ensemble(
                *references, by=vote.by, ties=vote.ties, name=entry.name, repeat=ballot.repeat
            )
        except CrisisbenchError as error:
            self.result.failures.append(Failure(subject, error))
            return
        self.result.runs.append(ensemble)
        self.result.agreement[ensemble.run.manifest.id] = ensemble.vote.agreement
        self._keep(entry, ensemble, subject, scope)

    def _keep(
        self, entry: Entry, made: AnyResult, subject: Subject, scope: Scope = ANYWHERE
    ) -> None:
        run_id = made.run.manifest.id
        earlier = self._folder.current(entry) if self._folder else None
        stale = self._folder and self._folder.has_stale_cost(entry)
        if earlier and not stale and _same_answers(earlier.manifest, made.run.manifest):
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
        """Add a published run to the result, and return a RUN that opens it."""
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
        folder.made_by(self._study.suite.path)
        folder.write_lock()
        stale: list[Path] = []
        if tables := self._study.suite.tables:
            try:
                self.result.tables = write_tables(
                    results=folder.root, declarations=tables, own=self._study.data
                )
                stale = list(self.result.tables.stale)
            except CrisisbenchError as error:
                self.result.failures.append(Failure(Subject("tables", str(folder.root), ""), error))
            self._warn_of_trials(folder)
        if prune:
            for file in stale:
                folder.set_aside(file)
        elif left := [*extra, *stale]:
            events().warn(
                f"These are not part of the suite: {', '.join(map(str, left))}. They make --check "
                "fail, and the tables still include any runs among them. To move them to "
                f"{folder.root / SUPERSEDED}, add --prune."
            )

    def _warn_of_trials(self, folder: SuiteFolder) -> None:
        """Warn that the tables leave out runs on part of a split, where others cover all of it."""
        publications = map(read_publication, published_folders(folder.root))
        whole = {_table_key(run.run) for run in publications if run.examples == run.run.data.rows}
        for run in (*self.result.published, *self.result.reused):
            data = run.manifest.data
            if run.publication.examples < data.rows and _table_key(run.manifest) in whole:
                events().warn(
                    f"The tables of {data.benchmark} {data.split} leave out runs on part of the "
                    f"split, because {folder.root} has runs on the whole split."
                )

    def _advance(self, now: Advance) -> None:
        self._show(replace(now, name=self._title(now.name)))

    def _title(self, name: str) -> str:
        return f"[{self._number}/{len(self._steps)}] {self._steps[self._number - 1].title(name)}"


def _same_answers(published: Manifest, made: Manifest) -> bool:
    def content(run: Manifest) -> tuple[object, ...]:
        weights = run.deployment and (run.deployment.weights, run.deployment.adapter_weights)
        earlier = run.reused, run.resumed
        method = run.method_signature, price_paid(run)
        return run.predictions_digest, run.comparable_key, method, earlier, weights

    return content(published) == content(made) and not _repriced(published, made)


def _repriced(published: Manifest, made: Manifest) -> bool:
    """Tell whether the new run has a cost that was unknown, or another for the same tokens."""
    old, new = published.spending, made.spending
    if not old or not new or new.cost is None:
        return False
    return old.cost is None or (old.usage == new.usage and not math.isclose(old.cost, new.cost))


def _table_key(run: Manifest) -> tuple[str, ...]:
    return run.task, run.data.benchmark, run.data.split, run.data.gold


def stale_cost(entry: Entry, folder: SuiteFolder) -> str | None:
    if not folder.has_stale_cost(entry):
        return None
    return (
        "was published at a different price, so its cost is out of date. Either restore the price, "
        f"or move {folder.root / 'published' / str(folder.run_id(entry))} away and run the suite "
        "with --cache. That prices the cached replies again, and pays only for those that are not "
        "cached."
    )
