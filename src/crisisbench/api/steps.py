"""Runs the steps of `suite` and `rerun` in order, under one budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pydantic import InstanceOf

from crisisbench.api.audit import AuditConfig
from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.execute import Execution, RunPlan, execute
from crisisbench.api.grade import GradeConfig
from crisisbench.api.jobs import Answers
from crisisbench.api.respond import RespondConfig
from crisisbench.core.chat import Reply
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import Advance, events
from crisisbench.core.responses import ReplyRun
from crisisbench.core.runs import BaseRun, Texts
from crisisbench.models.choice import ModelChoice
from crisisbench.reporting.previews import Subject
from crisisbench.reporting.suite import STAND_IN_WORDS
from crisisbench.runner.limits import Limits
from crisisbench.tasks.respond import read_response


@dataclass
class Step:
    """A configuration that is planned when its turn comes, so that it can use an earlier run."""

    config: EvalConfig | RespondConfig | GradeConfig | AuditConfig
    # Which of the configuration's runs to make. Only an evaluation has more than one.
    repeats: Sequence[int] = (0,)
    # For a grade: the earlier step that writes the replies.
    replies: "Step | None" = None
    # This is None until the step has run.
    execution: Execution | None = None

    @property
    def subject(self) -> Subject:
        return self.config.subject

    def choices(self) -> list[ModelChoice]:
        return self.config.choices()

    def plan(self, limits: Limits) -> list[RunPlan]:
        config = self._on_replies(self.replies, limits) if self.replies else self.config
        plans = config.plan(limits)
        # This starts the clock for a baseline, which reports no progress of its own.
        first = plans[self.repeats[0]].jobs[0]
        events().advance(Advance(first.name, len(first.items), 0))
        return [replace(plans[repeat], config=config) for repeat in self.repeats]

    def _on_replies(self, step: "Step", limits: Limits) -> GradeConfig:
        assert isinstance(self.config, GradeConfig)
        assert step.execution
        if step.execution.dry_run:
            return _StandInGrade(**dict(self.config), stand_ins=_stand_ins(step, limits))
        results = step.execution.results
        if not results or not results[0].run.complete:
            raise CrisisbenchError("Nothing was graded, since the replies are not finished.")
        return self.config.model_copy(update={"run": results[0].run.manifest.id})


def run_steps(
    steps: Sequence[Step], limits: Limits, *, command: object, dry_run: bool
) -> Iterator[Execution]:
    """Yield each step's execution as it ends."""
    prices = dict(limits.prices)
    for config in (step.config for step in steps if isinstance(step.config, EvalConfig)):
        if config.price and prices.setdefault(config.model, config.price) != config.price:
            raise InputError(f"{config.subject.model} is given two prices. Keep one.")
    limits = limits.model_copy(update={"prices": prices})
    executions = execute(steps, limits=limits, dry_run=dry_run, command=command)
    for step, execution in zip(steps, executions, strict=True):
        step.execution = execution
        if execution.unfinished and step.replies and step.replies.execution:
            # New replies would waste the grades that were paid for.
            step.replies.execution.unfinished = True
        yield execution


class _StandInGrade(GradeConfig):
    stand_ins: tuple[InstanceOf[BaseRun], InstanceOf[Texts]]

    def _replies(self) -> tuple[ReplyRun, Texts]:
        run, texts = self.stand_ins
        assert isinstance(run, ReplyRun)
        return run, texts


def _stand_ins(replies: Step, limits: Limits) -> tuple[BaseRun, Texts]:
    """Return a run of filler replies, on which a dry run prices the grading. It is not stored."""
    [plan] = replies.config.plan(limits)
    if plan.drive:
        return plan.assemble([])
    items = plan.jobs[0].items
    # Each is different, since equal requests are sent once.
    filler = [Reply(text=f"{n} {'words ' * STAND_IN_WORDS}") for n in range(len(items))]
    rows = [
        read_response(example.id, repeat, reply)
        for (example, repeat), reply in zip(items, filler, strict=True)
    ]
    return plan.assemble([Answers(rows, filler)])
