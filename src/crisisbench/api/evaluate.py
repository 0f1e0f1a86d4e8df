"""`eval` has a model label a split."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack, overload

from pydantic import Field, field_validator

from crisisbench.api import records
from crisisbench.api.calls import model_name, public
from crisisbench.api.execute import RunPlan, finished, start
from crisisbench.api.guards import (
    CHAT_ANSWERS,
    DETECTOR_ANSWERS,
    check_settings,
    default_view,
    guard_advice,
    guard_notes,
    nothing_read,
    require_guard_scores,
    suggest_guard,
)
from crisisbench.api.jobs import Answers, Job, other_models, repeated
from crisisbench.api.other_data import OperatingPoint, Shots, draw_shots
from crisisbench.api.prepare import (
    PreparedModel,
    default_prompt,
    prepare,
    prompt_settings,
    trained_on,
    training_notes,
    with_overlap,
)
from crisisbench.api.records import Settings
from crisisbench.benchmarks.loader import DataChoice, LoadedData, load_data
from crisisbench.benchmarks.perturbations import check_kind, perturb
from crisisbench.benchmarks.views import load_view
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import events
from crisisbench.core.examples import Dataset, Example
from crisisbench.core.manifest import DEFAULT_TASK, MAX_REPEATS, SHOTS_VERSION, Method, repeat_name
from crisisbench.core.projection import as_answered, project_dataset
from crisisbench.core.records import Record
from crisisbench.core.results import Result
from crisisbench.core.runs import BaseRun, Outcome, Texts
from crisisbench.core.views import View
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.detectors.answers import DetectorFunction, DetectorSettings
from crisisbench.models.guards import choose_guard
from crisisbench.models.protocols import AnyDetector, CallableDetector
from crisisbench.models.providers import without_secrets
from crisisbench.models.registry import choose_model
from crisisbench.models.routing import route_options
from crisisbench.reporting.previews import Preview, Subject
from crisisbench.runner.limits import GivenPrice, Limits
from crisisbench.settings.groups import EvalSettings
from crisisbench.store.assembly import account_for, assemble_run, check_name
from crisisbench.tasks.classify.prompter import ClassifyPrompter, usable_scores
from crisisbench.tasks.guards import GuardPrompter
from crisisbench.tasks.prompts import load_prompt


@overload
def evaluate(
    model: str | DetectorFunction,
    *,
    repeats: None = None,
    dry_run: Literal[False] = False,
    **settings: Unpack[EvalSettings],
) -> Result: ...
@overload
def evaluate(
    model: str | DetectorFunction,
    *,
    repeats: int,
    dry_run: Literal[False] = False,
    **settings: Unpack[EvalSettings],
) -> list[Result]: ...
@overload
def evaluate(
    model: str | DetectorFunction,
    *,
    repeats: int | None = None,
    dry_run: Literal[True],
    **settings: Unpack[EvalSettings],
) -> Preview: ...
@public
def evaluate(
    model: str | DetectorFunction,
    *,
    repeats: int | None = None,
    dry_run: bool = False,
    **settings: Unpack[EvalSettings],
) -> Any:
    """Run a model, or a function of the text, and store the run. `repeats` gives a list."""
    function = None if isinstance(model, str) else model
    count = 1 if repeats is None else repeats
    [execution] = start(
        eval_configs([model_name(model)], function, count, settings), settings, dry_run=dry_run
    )
    finished(execution)
    if dry_run:
        return execution.previews[0]
    return execution.results[0] if repeats is None else execution.results


def eval_configs(
    models: Sequence[str], function: DetectorFunction | None, repeats: int, settings: Settings
) -> list["EvalConfig"]:
    """Return the same evaluation for each model."""
    template = records.build(
        EvalConfig,
        settings,
        model=models[0],
        function=function,
        repeats=repeats,
        decoding=records.benchmark_decoding(settings),
        label_map=records.label_map(settings.get("label_map")),
        price=None,  # It is one of the limits here. Only a suite prices a model in its config.
    )
    if template.name is not None and len(set(models)) > 1:
        raise InputError("--name names one run. Leave it out when giving several models.")
    return [
        template.model_copy(update={"model": model, "options": options})
        for model, options in route_options(models, template.options, events().warn).items()
    ]


class EvalConfig(Record):
    """One model on one split."""

    model: str
    data: DataChoice = DataChoice()
    decoding: Decoding = Decoding()
    options: ModelOptions = ModelOptions()
    # A suite's price for this model.
    price: GivenPrice | None = None
    # A bundled prompt's name or a file, in place of the benchmark's own.
    prompt: str | None = None
    # Coarser labels to score on. The model is asked as it is without them.
    view: str | View | None = None
    # Where scores become alerts: see `OperatingPoint`.
    threshold: float | None = None
    recall: float | None = None
    tune_on: str | None = None
    # Ask a prompted model for the chance of any crisis too.
    confidence: bool = False
    # Ask after each user turn.
    by_turn: bool = False
    # The kind of altered copy to run on.
    perturb: str | None = None
    name: str | None = None
    repeats: int = Field(1, ge=1, le=MAX_REPEATS)
    shots: Shots = Shots()
    # For the user's own detector: its labels to the benchmark's.
    label_map: dict[str, str] = {}
    # The detector itself, in which case `model` is only its `python:` name.
    function: DetectorFunction | None = Field(None, exclude=True)

    @field_validator("prompt")
    @classmethod
    def _default_is_the_benchmarks(cls, prompt: str | None) -> str | None:
        return None if prompt == "default" else prompt

    @property
    def subject(self) -> Subject:
        # The URL of a detector can hold a key.
        return Subject(without_secrets(self.model), self.data.benchmark, self.data.split)

    @property
    def run_name(self) -> str:
        """Return the given name, or else the model's with any perturbation and by-turn mode."""
        stated = "confidence" if self.confidence else None
        parts = self.subject.model, self.perturb, stated, self._task if self.by_turn else None
        return "+".join(filter(None, parts)) if self.name is None else self.name

    @property
    def _task(self) -> str:
        if not self.by_turn:
            return DEFAULT_TASK
        from crisisbench.tasks.by_turn import BY_TURN

        return BY_TURN.name

    @property
    def operating_point(self) -> OperatingPoint:
        return OperatingPoint(self.threshold, self.recall, self.tune_on)

    def choices(self) -> list[ModelChoice]:
        given = self.model, self.decoding, self.options
        return [choose_guard(*given) or choose_model(*given)]

    def plan(self, limits: Limits) -> list[RunPlan]:
        """Plan a run for each repeat."""
        # Bad settings are refused before any download.
        [choice] = self.choices()
        check_kind(self.perturb)
        check_name(repeat_name(self.run_name, self.repeats - 1))
        point = self.operating_point
        data = load_data(self.data)
        dataset = perturb(data.selected, self.perturb) if self.perturb else data.selected
        guard, named = choice.guard, self.view
        if guard and named is None:
            named = default_view(guard)
        view = None if named is None else load_view(named, dataset.origin.taxonomy)
        scored = project_dataset(dataset, view)
        asked = _chats_by_turn(dataset, scored, limits) if self.by_turn else dataset.examples
        tuning = point.tuning_data(self.data, data, view, trained_on(choice), named_view=named)
        model = self._prepare(choice, data, view, limits)
        prompter, notes = self._prompter(model, data, view)
        self._check_scores(prompter, scored)
        method = prompter.method if prompter else Method(kind="detector")
        notes += training_notes(model.choice, method, has_curves=not self.by_turn)
        # Altering a row that was trained on does not make it new.
        deployment = with_overlap(model.model.deployment, model.choice, data.selected)

        def assemble(repeat: int, by_job: Sequence[Answers]) -> tuple[BaseRun, Texts]:
            from crisisbench.tasks.by_turn import turn_rows
            from crisisbench.tasks.registry import TASKS

            *tuned, answers = by_job
            if guard and view and point.given:
                require_guard_scores(guard, view.name, by_job)
            for part in by_job if method.confidence else ():
                own = dataset.origin.taxonomy
                part.rows = usable_scores(part.rows, own, required=self.confidence)
            rows, decided_by = point.apply(
                answers.rows,
                method,
                scored.origin.taxonomy,
                view,
                tuning,
                tuned[0].rows if tuned else (),
            )
            if self.by_turn:
                rows = [*turn_rows(asked, rows)]
            elif isinstance(model.model, CallableDetector):
                _warn_of_unparsed(answers, scored)
            remarks = (
                guard_notes(guard, view.name, asked, answers.replies) if guard and view else []
            )
            texts = Texts(replies=replace(answers, rows=rows).replies_by_key if prompter else {})
            run = assemble_run(
                TASKS[self._task].run_type,
                task=self._task,
                name=repeat_name(self.run_name, repeat),
                data=scored.origin,
                data_digest=dataset.digest,
                gold=scored.gold,
                rows=rows,
                texts=texts,
                spending=None if prompter else account_for(answers.replies).spending,
                method=decided_by,
                deployment=deployment,
                mismatched=other_models(deployment, answers.replies),
                repeat=repeat,
                notes=(*notes, *remarks),
            )
            return run, texts

        def check(by_job: Sequence[Answers]) -> CrisisbenchError | None:
            return _unreadable(choice, asked, by_job[-1], prompted=prompter is not None)

        def plan_of(repeat: int) -> RunPlan:
            items = repeated(asked, [repeat])
            job = Job(repeat_name(self.run_name, repeat), model, prompter, items)
            jobs = [replace(job, chats=len(dataset.examples)) if self.by_turn else job]
            if tuning:
                items = repeated(tuning.dataset.examples, [repeat])
                jobs.insert(0, Job(f"{job.name} on {tuning.name}", model, prompter, items))
            return RunPlan(self.subject, jobs, partial(assemble, repeat), check)

        return [plan_of(repeat) for repeat in range(self.repeats)]

    def _check_scores(self, prompter: object, scored: Dataset) -> None:
        name = self.subject.model
        if not isinstance(prompter, ClassifyPrompter):
            if self.confidence:
                events().warn(f"{name} takes no prompt, so --confidence has no effect on it.")
        elif self.operating_point.given and not prompter.method.confidence:
            raise InputError(
                f"{name} gives labels and no scores, so it takes no --threshold or --recall "
                "without --confidence."
            )
        elif self.confidence and scored.origin.taxonomy.none_label is None:
            raise InputError("--confidence needs a label for no crisis, which this data lacks.")

    def _prepare(
        self, choice: ModelChoice, data: LoadedData, view: View | None, limits: Limits
    ) -> PreparedModel:
        decoding = choice.decoding.with_default_context(data.spec.context)
        model = prepare(
            choice.model_copy(update={"decoding": decoding}),
            as_answered(data.split, view),
            detector=DetectorSettings(self.label_map, self.function, self.operating_point.given),
            prompt_settings=prompt_settings(decoding, data.spec.context, self.prompt, limits),
        )
        if self.label_map and "map" not in model.model.deployment.sent:
            events().warn(f"{self.subject.model} takes no --map, so it is run without.")
        return model

    def _prompter(
        self, model: PreparedModel, data: LoadedData, view: View | None
    ) -> tuple[ClassifyPrompter | GuardPrompter | None, tuple[str, ...]]:
        """Return the prompter, or None for a detector, and the run's notes on its method."""
        if (guard := model.choice.guard) and view:
            if self.shots.count or self.prompt:
                events().warn(
                    f"{self.subject.model} takes no prompt or shots, so it is run without."
                )
            check_settings(guard, self.decoding, self.operating_point.given)
            return GuardPrompter(guard, view, model.choice.decoding, model.chat.count_tokens), ()
        if isinstance(model.model, AnyDetector):
            if self.shots.count:
                events().warn(f"{self.subject.model} takes no prompt, so it is run without shots.")
            return None, model.model.notes
        prompter_with = partial(
            ClassifyPrompter,
            data.selected.origin.taxonomy,
            load_prompt(self.prompt or default_prompt(model.choice, data.spec)),
            model.choice.decoding,
            model.chat.count_tokens,
            shots_version=self.shots.version or SHOTS_VERSION,
            chats=any(example.speakers for example in data.selected.examples),
        )
        shots, notes = draw_shots(self.shots, self.data, data, prompter_with())
        prompter = prompter_with(shots=shots, confidence=self.confidence)
        prompter.keep_requested_scores()
        return prompter, notes


def _chats_by_turn(dataset: Dataset, scored: Dataset, limits: Limits) -> Sequence[Example]:
    from crisisbench.tasks.by_turn import chats_so_far, check_data

    check_data(scored)
    return chats_so_far(dataset.examples, at_once=limits.concurrency)


def _warn_of_unparsed(answers: Answers, scored: Dataset) -> None:
    has_gold = {row.id for row in scored.gold if row.labels is not None}
    unparsed = sum(row.outcome is Outcome.UNPARSED and row.id in has_gold for row in answers.rows)
    if unparsed and any(row.outcome is not Outcome.UNPARSED for row in answers.rows):
        events().warn(
            f"{unparsed:,} of {len(has_gold):,} answers are unparsed, and count as wrong. "
            + DETECTOR_ANSWERS
        )


def _unreadable(
    choice: ModelChoice, asked: Sequence[Example], answers: Answers, *, prompted: bool
) -> CrisisbenchError | None:
    rows, replies = answers.rows, answers.replies
    if any(row.outcome is Outcome.OK for row in rows):
        return None
    if choice.guard:
        advice = guard_advice(choice.guard, choice, replies)
        return nothing_read(asked, rows, replies, advice, whatever_the_cause=True)
    advice = (suggest_guard(choice, replies) or CHAT_ANSWERS) if prompted else DETECTOR_ANSWERS
    return nothing_read(asked, rows, replies, advice)
