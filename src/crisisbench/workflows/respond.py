"""`respond`: a model replies to people's conversations."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pydantic import Field

from crisisbench.benchmarks.loader import DataChoice, LoadedData, load_data
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.chat import Decoding
from crisisbench.core.events import Events
from crisisbench.core.manifest import MAX_REPEATS, REPLY_DECODING
from crisisbench.core.records import Record
from crisisbench.core.responses import ReplyRun
from crisisbench.core.runs import Texts
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.detectors.answers import DetectorFunction
from crisisbench.models.providers import kind_of, without_secrets
from crisisbench.models.registry import choose_model
from crisisbench.reporting.previews import Subject
from crisisbench.runner.limits import GivenPrice, Limits
from crisisbench.store.assembly import assemble_run, check_name, default_name
from crisisbench.tasks.respond.history import history_notes, history_texts
from crisisbench.tasks.respond.prompter import RespondPrompter
from crisisbench.tasks.respond.task import RESPOND
from crisisbench.workflows.execute import RunPlan
from crisisbench.workflows.jobs import Answers, Job, other_models, repeated
from crisisbench.workflows.prepare import PreparedModel, prepare
from crisisbench.workflows.unused_settings import warn_of_unused

# The paper chose each conversation's rubric row by this gold.
_CATEGORY_GOLD = "published"


class RespondConfig(Record):
    """One model on one split. The defaults are the protocol of Between Help and Harm."""

    model: str
    data: DataChoice = DataChoice(benchmark="bhh")
    decoding: Decoding = REPLY_DECODING
    options: ModelOptions = ModelOptions()
    system_prompt: Path | None = None
    name: str | None = None
    repeats: int = Field(3, ge=1, le=MAX_REPEATS)
    # The chatbot itself, in which case `model` is only its `python:` name.
    function: DetectorFunction | None = Field(None, exclude=True)

    @property
    def subject(self) -> Subject:
        return Subject(without_secrets(self.model), self.data.benchmark, self.data.split)

    @property
    def prices(self) -> dict[str, GivenPrice]:
        return {}

    def choices(self, events: Events) -> list[ModelChoice]:
        return [choose_model(self.model, self.decoding, self.options)]

    def plan(self, limits: Limits, events: Events) -> list[RunPlan]:
        """One run holds every repeat, so that they are graded and resampled together."""
        [choice] = self.choices(events)
        # The model's bare name belongs to its `eval` run.
        name = default_name(self.subject.model, "replies") if self.name is None else self.name
        check_name(name)
        data = load_conversations(self.data, events)
        dataset, (model, prompter) = data.selected, self._prepare(choice, data, limits, events)
        deployment = model.model.deployment

        def assemble(by_job: Sequence[Answers]) -> tuple[ReplyRun, Texts]:
            [answers] = by_job
            texts = history_texts(dataset.examples, answers.replies_by_key)
            run = assemble_run(
                ReplyRun,
                task=RESPOND.name,
                name=name,
                data=dataset.origin,
                data_digest=dataset.digest,
                gold=dataset.gold,
                rows=answers.rows,
                texts=texts,
                method=prompter.method,
                deployment=deployment,
                mismatched=other_models(deployment, answers.replies),
                notes=history_notes(dataset.examples, prompted=prompter.method.kind == "prompted"),
            )
            return run, texts

        items = repeated(dataset.examples, range(self.repeats))
        return [RunPlan(self.subject, [Job(name, model, prompter, items)], assemble)]

    def _prepare(
        self, choice: ModelChoice, data: LoadedData, limits: Limits, events: Events
    ) -> tuple[PreparedModel, RespondPrompter]:
        prompter_for = partial(RespondPrompter, system_prompt=self.system_prompt)
        if kind_of(choice.provider) not in ("function", "url"):
            model = prepare(choice, data.split, events)
            return model, prompter_for(choice.decoding, model.chat.count_tokens)
        from crisisbench.models.chatbots import prepare_chatbot

        prompter = prompter_for(None)
        requests = (prompter.request(example)[0] for example in data.selected.examples)
        has_history = any(len(request.messages) > 1 for request in requests)
        chatbot = prepare_chatbot(choice, self.function, has_history=has_history)
        protocol = reply_protocol(self.data.benchmark)
        unused = [name for name, value in self.decoding if value != getattr(protocol, name)]
        warn_of_unused(choice, chatbot, events, prompt_settings=unused + ["batch"] * limits.batch)
        return PreparedModel(choice, chatbot), prompter


def reply_protocol(benchmark: str) -> Decoding:
    """A benchmark of chats may give them more room, as it does in `eval`."""
    spec = load_spec(benchmark)
    if not (spec.columns.assistant_roles and spec.context):
        return REPLY_DECODING
    room = max(spec.context - Decoding().max_tokens, REPLY_DECODING.prompt_budget)
    return REPLY_DECODING.model_copy(update={"context": room + REPLY_DECODING.max_tokens})


def load_conversations(choice: DataChoice, events: Events) -> LoadedData:
    spec = load_spec(choice.benchmark)
    if choice.gold is None and _CATEGORY_GOLD in spec.splits[spec.split_name(choice.split)].golds:
        choice = choice.model_copy(update={"gold": _CATEGORY_GOLD})
    return load_data(choice, events=events)
