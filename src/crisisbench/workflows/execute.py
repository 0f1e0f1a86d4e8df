"""The one path from a command's configuration to stored runs, or to a dry run's preview."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Protocol

from crisisbench.catalog.results import keep
from crisisbench.core.chat import Request
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.records import Record
from crisisbench.core.results import AnyResult
from crisisbench.core.runs import BaseRun, Texts
from crisisbench.core.sequences import Lazy
from crisisbench.models.choice import ModelChoice
from crisisbench.models.protocols import CallableModel
from crisisbench.reporting.previews import Preview, Subject
from crisisbench.runner.limits import GivenPrice, Limits
from crisisbench.runner.runner import Runner
from crisisbench.store.runs import save_recipe
from crisisbench.workflows.jobs import Answers, Job, answer, not_asked
from crisisbench.workflows.recipes import recipe_of
from crisisbench.workflows.unused_settings import limits_for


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


class RunConfig(Protocol):
    """What a user asked for: the configuration of `eval`, `respond` or `grade`."""

    @property
    def subject(self) -> Subject: ...

    @property
    def prices(self) -> dict[str, GivenPrice]:
        """Those that came with the configuration, by the model's name."""

    def choices(self, events: Events) -> list[ModelChoice]: ...

    def plan(self, limits: Limits, events: Events) -> Sequence[RunPlan]: ...


@dataclass
class Execution:
    """The outcome of one configuration: each run that got any reply, or else its previews."""

    subject: Subject
    results: list[AnyResult] = field(default_factory=list)
    previews: "list[Preview]" = field(default_factory=list)
    sent: int = 0
    cached: int = 0
    error: CrisisbenchError | None = None
    # Replies are cached, and the same command would go on from them.
    resumable: bool = False


def execute(
    configs: Sequence[RunConfig],
    *,
    limits: Limits | None = None,
    events: Events = SILENT,
    dry_run: bool = False,
    show_shots: bool = False,
) -> Iterator[Execution]:
    """They share one budget, and the failure of one does not stop the others."""
    limits = _shared_limits(configs, limits or Limits(), events)
    with Runner(limits) as runner:
        for config in configs:
            execution = Execution(config.subject)
            try:
                plans = config.plan(limits, events)
                if dry_run:
                    execution.previews = _previews(plans, runner, show_shots)
                else:
                    _run(config, plans, execution, runner, events)
            except CrisisbenchError as error:
                execution.error = error
            yield execution


def _shared_limits(configs: Sequence[RunConfig], limits: Limits, events: Events) -> Limits:
    """One command's limits, checked against its models and holding their prices."""
    choices, prices = [], dict(limits.prices)
    for config in configs:
        for name, price in config.prices.items():
            if prices.setdefault(name, price) != price:
                raise InputError(f"{config.subject.model} is given two prices. Keep one.")
        # A model that cannot be chosen reports that when its turn comes.
        with suppress(InputError):
            choices += config.choices(SILENT)
    return limits_for(choices, limits.model_copy(update={"prices": prices}), events)


def _run(
    config: RunConfig,
    plans: Sequence[RunPlan],
    execution: Execution,
    runner: Runner,
    events: Events,
) -> None:
    for plan in plans:
        for job in plan.jobs[1:]:
            # Validate the later models before the first is paid for.
            if job.prompter:
                runner.check_limits(job.model.chat)
        answers: list[Answers] = []
        for job in plan.jobs:
            stopped = bool(answers) and answers[-1].stopped
            answers.append(not_asked(job) if stopped else answer(job, runner, events))
        execution.sent += sum(part.sent for part in answers)
        execution.cached += sum(part.cached for part in answers)
        if any(part.got_any for part in answers):
            run, texts = plan.assemble(answers)
            execution.results.append(keep(run, texts, events=events))
            if isinstance(source := plan.config or config, Record):
                save_recipe(execution.results[-1].folder, recipe_of(source, run.manifest))
            if error := plan.check(answers):
                raise error
        if error := next((part.error for part in answers if part.error), None):
            execution.resumable = bool(execution.results and plan.jobs[0].prompter)
            raise error


def _previews(plans: Sequence[RunPlan], runner: Runner, show_shots: bool) -> list[Preview]:
    """One for each model. The plans of one configuration differ only in their repeat."""
    previews, subject = [], plans[0].subject
    for jobs in zip(*(plan.jobs for plan in plans), strict=True):
        own = subject._replace(model=jobs[0].name) if len(plans[0].jobs) > 1 else subject
        previews.append(preview_jobs(own, jobs, runner, show_shots=show_shots))
    return previews


def preview_jobs(
    subject: Subject, jobs: Sequence[Job], runner: Runner, *, show_shots: bool = False
) -> Preview:
    """The jobs are one model's, and differ only in their repeat."""
    first, model = jobs[0], jobs[0].model
    asked = sum(not repeat for _, repeat in first.items)
    examples, turns = (first.chats, asked) if first.chats else (asked, None)
    if first.prompter is None:
        return Preview(subject, model.model.deployment, examples, turns=turns)
    if isinstance(model.model, CallableModel):
        return Preview(subject, model.model.deployment, examples, messages=first.prompter.sample())
    size = len(first.items)
    built = Lazy(
        lambda at: jobs[at // size].request(at % size),
        range(size * len(jobs)),
        lambda made: made[0].characters(),
    )
    return Preview(
        subject,
        model.model.deployment,
        examples,
        turns=turns,
        requested=model.choice.decoding,
        messages=first.prompter.sample(show_shots=show_shots),
        shortened=sum(shortened for request, shortened in built if not request.repeat),
        estimate=runner.estimate(model.chat, Lazy(itemgetter(0), built, Request.characters)),
    )
