"""Runs the configuration of a command that asks models, stores its runs and reports on them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Protocol

from crisisbench.api import records
from crisisbench.api.calls import warn_about_runs
from crisisbench.api.jobs import Answers, Job, answer, calls_of, not_asked
from crisisbench.api.prepare import limits_for, price_name, takes_a_price
from crisisbench.api.records import Settings, recipe_of
from crisisbench.core.chat import Request
from crisisbench.core.errors import (
    BudgetError,
    CrisisbenchError,
    InputError,
    name_some,
    quoted,
    resume_advice,
)
from crisisbench.core.events import SILENT, events, listening
from crisisbench.core.records import Record
from crisisbench.core.results import AnyResult
from crisisbench.core.runs import BaseRun, Texts
from crisisbench.core.sequences import Lazy
from crisisbench.core.tables import Block, Line, Output, error_line
from crisisbench.models.choice import ModelChoice
from crisisbench.models.protocols import CallableModel, HostedModel
from crisisbench.reporting.previews import Preview, Subject, preview_blocks, preview_object
from crisisbench.runner.cache import deployment_key
from crisisbench.runner.limits import Limits
from crisisbench.runner.prices import Price
from crisisbench.runner.reuse import Session
from crisisbench.runner.runner import Runner
from crisisbench.store.assembly import with_earlier_answers
from crisisbench.store.runs import save_recipe

# Only a finished run needs these, so they are imported while the first reply is awaited. They are
# listed from the bottom up, which keeps each step short.
_NEEDED_AFTERWARDS = (
    "numpy",
    "crisisbench.tasks.classify.task",
    "crisisbench.tasks.registry",
    "crisisbench.catalog.scores",
    "crisisbench.api.leaderboard",
    "crisisbench.reporting.summary",
    "crisisbench.api.placement",
    "numpy.random",
    "rich.console",
    "rich.table",
)


@dataclass(frozen=True)
class RunPlan:
    """The validated jobs of one run. Nothing has been sent."""

    subject: Subject
    jobs: Sequence[Job]
    assemble: Callable[[Sequence[Answers]], tuple[BaseRun, Texts]]
    # Finds a failure that running the same command again would not fix.
    check: Callable[[Sequence[Answers]], CrisisbenchError | None] = lambda _: None
    # What its recipe is made from, where that is not the `RunConfig` that planned it.
    config: Record | None = None
    # Asks for what depends on earlier replies, round by round. `jobs` then serve only a dry run.
    drive: Callable[[Runner], Answers] | None = None


class RunConfig(Protocol):
    """What a user asked for: the configuration of a command such as `eval`."""

    @property
    def subject(self) -> Subject: ...

    def choices(self) -> list[ModelChoice]: ...

    def plan(self, limits: Limits) -> Sequence[RunPlan]: ...


@dataclass
class Execution:
    """The outcome of one configuration: each run that got any reply, or else its previews."""

    subject: Subject
    dry_run: bool = False
    results: list[AnyResult] = field(default_factory=list)
    previews: list[Preview] = field(default_factory=list)
    sent: int = 0
    cached: int = 0
    error: CrisisbenchError | None = None
    # Replies are cached, and the same command would go on from them.
    resumable: bool = False
    # Some answer is missing or was not stored, so the same command resumes the session.
    unfinished: bool = False
    session: Session = field(default_factory=Session)


def start(
    configs: Sequence[RunConfig], settings: Settings, *, dry_run: bool
) -> Iterator[Execution]:
    """Run each configuration under the limits in `settings`, as its execution is asked for."""
    show_shots = settings.get("show_shots", False)
    if show_shots and not dry_run:
        raise InputError("--show-shots is for --dry-run.")
    limits = records.limits(settings)
    return execute(configs, limits=limits, dry_run=dry_run, show_shots=show_shots)


def finished(execution: Execution) -> Execution:
    """Raise the execution's error, or warn a Python caller about its runs."""
    if execution.error:
        raise execution.error
    warn_about_runs(execution.results)
    return execution


def execute(
    configs: Sequence[RunConfig],
    *,
    limits: Limits | None = None,
    dry_run: bool = False,
    show_shots: bool = False,
    command: object = None,
) -> Iterator[Execution]:
    """Run each configuration. They share one budget, and one's failure does not stop the others.

    `command` names the whole command, so that it can be resumed. By default its subjects do.
    """
    limits = _shared_limits(configs, limits or Limits())
    name = command or [config.subject for config in configs]
    # One token for the command, so that two configurations ask the same question once.
    token, executions = Session().token, []
    imports = [partial(import_module, module) for module in _NEEDED_AFTERWARDS]
    with Runner(limits, idle_work=imports) as runner:
        for config in configs:
            executions.append(execution := Execution(config.subject, dry_run))
            try:
                plans = config.plan(limits)
                runner.session = Session([name, _work_of(plans)], token)
                if dry_run:
                    execution.previews = _previews(plans, runner, show_shots)
                else:
                    execution.session = runner.session
                    _run(config, plans, execution, runner)
            except CrisisbenchError as error:
                execution.error = error
                if not execution.unfinished:
                    # Only a change to the model or the command can mend this, so ask again.
                    execution.session.finish()
            yield execution
    end_command(executions)


def end_command(executions: Sequence[Execution]) -> None:
    """Finish each session that has all its answers, unless the budget cut the command short.

    A model that keeps failing must not keep the other models' answers in use.
    """
    if not any(isinstance(execution.error, BudgetError) for execution in executions):
        for execution in executions:
            if not execution.unfinished:
                execution.session.finish()


def _work_of(plans: Sequence[RunPlan]) -> list[object]:
    """Describe what is asked, without the pace, timeout or budget, which a retry may change."""
    return [
        [
            plan.subject,
            job.name,
            len(job.items),
            deployment_key(job.model.model.deployment),
            [message.content for message in job.prompter.sample()] if job.prompter else None,
        ]
        for plan in plans
        for job in plan.jobs
    ]


def _shared_limits(configs: Sequence[RunConfig], limits: Limits) -> Limits:
    """Check the command's limits and prices against all of its models."""
    choices = []
    for config in configs:
        # A model that cannot be chosen reports that when its turn comes.
        with suppress(InputError), listening(SILENT):
            choices += config.choices()
    return limits_for(choices, limits)


def _run(config: RunConfig, plans: Sequence[RunPlan], execution: Execution, runner: Runner) -> None:
    for plan in plans:
        for job in plan.jobs[1:]:
            # Validate the later models before the first is paid for.
            if job.prompter:
                runner.check_limits(job.model.chat)
        answers = [plan.drive(runner)] if plan.drive else []
        for job in () if plan.drive else plan.jobs:
            stopped = bool(answers) and answers[-1].stopped
            answers.append(not_asked(job) if stopped else answer(job, runner))
        execution.sent += sum(part.sent for part in answers)
        execution.cached += sum(part.cached for part in answers)
        execution.unfinished = any(part.error for part in answers)
        if any(part.got_any for part in answers):
            from crisisbench.catalog.scores import keep

            run, texts = plan.assemble(answers)
            run = with_earlier_answers(
                run,
                texts,
                reused=sum(part.reused for part in answers),
                # A judge is not the model under test.
                resumed=sum(
                    part.resumed for part in answers if plan.drive or not run.manifest.judges
                ),
            )
            try:
                execution.results.append(keep(run, texts))
            except CrisisbenchError as failure:
                execution.unfinished |= not isinstance(failure, InputError)
                raise
            if isinstance(source := plan.config or config, Record):
                prices = {
                    price_name(job.model.choice): price.model_dump()
                    for job in plan.jobs
                    if (price := _price_of(job, runner.limits))
                }
                recipe = recipe_of(source, run.manifest).model_copy(update={"prices": prices})
                save_recipe(execution.results[-1].folder, recipe)
            if error := plan.check(answers):
                raise error
        if error := next((part.error for part in answers if part.error), None):
            execution.resumable = bool(execution.results and plan.jobs[0].prompter)
            raise error


def _price_of(job: Job, limits: Limits) -> Price | None:
    """Return the price that the user gave for the job's model."""
    price = limits.price_of(job.model.model.deployment)
    return price if price and takes_a_price(job.model.choice) else None


def _previews(plans: Sequence[RunPlan], runner: Runner, show_shots: bool) -> list[Preview]:
    """Return a preview for each model. A configuration's plans differ only in their repeat."""
    previews, subject = [], plans[0].subject
    for jobs in zip(*(plan.jobs for plan in plans), strict=True):
        own = subject._replace(model=jobs[0].name) if len(plans[0].jobs) > 1 else subject
        previews.append(preview_jobs(own, jobs, runner, show_shots=show_shots))
    return previews


def preview_jobs(
    subject: Subject, jobs: Sequence[Job], runner: Runner, *, show_shots: bool = False
) -> Preview:
    """Return what one model would be sent. Its jobs differ only in their repeat."""
    first, model = jobs[0], jobs[0].model
    asked = sum(not repeat for _, repeat in first.items)
    examples, turns = (first.chats, asked) if first.chats else (asked, None)
    size, deployment = len(first.items), model.model.deployment
    estimate = None
    if isinstance(model.model, CallableModel) and _price_of(first, runner.limits):
        calls = list(map(calls_of, jobs))
        requests = Lazy(
            lambda at: calls[at // size][at % size], range(size * len(jobs)), Request.characters
        )
        estimate = runner.estimate(model.model, requests)
    if isinstance(model.model, CallableModel):
        _warn_of_missing_key(model.model)
    if first.prompter is None:
        return Preview(subject, deployment, examples, turns=turns, estimate=estimate)
    if isinstance(model.model, CallableModel):
        messages = first.prompter.sample()
        return Preview(subject, deployment, examples, messages=messages, estimate=estimate)
    shortened: set[int] = set()

    def build(position: int) -> Request:
        request, cut = jobs[position // size].request(position % size)
        if cut and not request.repeat:
            shortened.add(position)
        return request

    estimate = runner.estimate(model.chat, Lazy(build, range(size * len(jobs)), Request.characters))
    if isinstance(model.model, HostedModel) and estimate.requests:
        _warn_of_missing_key(model.model)
    return Preview(
        subject,
        model.model.deployment,
        examples,
        turns=None if first.at_most else turns,
        at_most=first.at_most,
        requested=model.choice.decoding,
        messages=first.prompter.sample(show_shots=show_shots),
        shortened=len(shortened),
        estimate=estimate,
    )


def _warn_of_missing_key(model: HostedModel | CallableModel) -> None:
    """Only warn, since a dry run needs no key."""
    try:
        model.check_access()
    except CrisisbenchError as error:
        events().warn(f"The real run would stop. {error}")


def execution_outputs(
    executions: Iterable[Execution],
    settings: Settings,
    *,
    dry_run: bool,
    as_list: bool = False,
    repeated: bool = False,
    by_run: bool = False,
) -> Iterator[Output]:
    """Yield the output in parts. `as_list` is for several models, or several runs to grade."""
    if dry_run:
        yield _previews_output(list(executions), as_list=as_list)
        return
    ended: list[Execution] = []
    for execution in executions:
        # These are imported after the first run, so that its requests do not wait for them.
        from crisisbench.api.placement import placement
        from crisisbench.reporting.summary import new_runs_blocks
        from crisisbench.results.models import group_repeats

        ended.append(execution)
        if as_list:
            yield Output(
                {},
                [
                    f"Finished {result.run.manifest.id}"
                    for result in execution.results
                    if result.run.complete
                ],
            )
        elif results := execution.results:
            place = None if execution.error else placement(results[0])
            blocks = new_runs_blocks(
                group_repeats(results), by_run=by_run, place=place, cached=execution.cached
            )
            yield Output({}, blocks, [place] if place else [])
        if error := execution.error:
            subject = execution.subject
            which = f"{subject.model} on {subject.benchmark}: " if as_list else ""
            again = any(str(earlier.error) == str(error) for earlier in ended[:-1])
            messages: list[Block] = [error_line(f"{which}{'As above.' if again else error}")]
            if execution.resumable:
                messages.append(resume_advice(use_cache=settings.get("use_cache"), after=error))
            yield Output({}, [], messages=messages)
    yield _final_output(ended, as_list=as_list, repeated=repeated, by_run=by_run)


def failure_lines(failures: Iterable[tuple[Subject, CrisisbenchError]]) -> list[Line]:
    """Give each error once, with the runs that it stopped."""
    stopped: dict[str, dict[str, None]] = {}
    for subject, error in failures:
        stopped.setdefault(str(error), {})[f"{subject.model} on {subject.benchmark}"] = None
    return [error_line(f"{name_some(runs, 3, '; ')}: {error}") for error, runs in stopped.items()]


def did_not_finish(subjects: Iterable[Subject]) -> Line:
    models = dict.fromkeys(subject.model for subject in subjects)
    return Line(f"Did not finish: {', '.join(quoted(models))}.", "red")


def _previews_output(executions: Sequence[Execution], *, as_list: bool) -> Output:
    failed = [(execution.subject, execution.error) for execution in executions if execution.error]
    if failed and not as_list:
        raise failed[0][1]
    errors = failure_lines(failed)
    previews = [preview for execution in executions for preview in execution.previews]
    objects = [preview_object(preview) for preview in previews]
    listed = {"previews": objects, "failures": _failures(executions)}
    return Output(
        listed if as_list or len(previews) > 1 else objects[0],
        preview_blocks(previews),
        messages=errors,
        status=1 if errors else 0,
    )


def _final_output(
    ended: Sequence[Execution], *, as_list: bool, repeated: bool, by_run: bool
) -> Output:
    from crisisbench.reporting.caveats import json_notes
    from crisisbench.reporting.summary import model_object, new_runs_blocks, run_object
    from crisisbench.results.models import ScoredRun, group_repeats

    results = [result for execution in ended for result in execution.results]
    runs = list(map(run_object, results))
    fields: dict[str, object] = dict(runs[0]) if runs and not as_list else {}
    blocks: list[Block] = []
    messages: list[Block] = []
    if as_list or repeated:
        models = group_repeats(results)
        fields |= {"runs": runs, "models": list(map(model_object, models))}
        if as_list and models:
            blocks = ["", *new_runs_blocks(models, by_run=by_run)]
        if failed := [execution.subject for execution in ended if execution.error]:
            messages.append(did_not_finish(failed))
    if as_list:
        fields["failures"] = _failures(ended)
    fields["requests"] = {
        "sent": sum(execution.sent for execution in ended),
        "cached": sum(execution.cached for execution in ended),
    }
    return Output(
        fields if runs or as_list else {},
        blocks,
        json_notes=json_notes(list(map(ScoredRun, results))),
        messages=messages,
        status=min((done.error.exit_status for done in ended if done.error), default=0),
    )


def _failures(executions: Sequence[Execution]) -> list[dict[str, str]]:
    return [
        execution.subject._asdict() | {"error": str(execution.error)}
        for execution in executions
        if execution.error
    ]
