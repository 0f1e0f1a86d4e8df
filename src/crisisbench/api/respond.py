"""`respond` has a model reply to people's conversations. `import-replies` reads such replies."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack, overload

from pydantic import Field

from crisisbench.api import records
from crisisbench.api.calls import as_path, model_name, public
from crisisbench.api.dialogue import prepare_bot
from crisisbench.api.execute import RunPlan, finished, start
from crisisbench.api.jobs import Answers, Job, other_models, repeated
from crisisbench.api.records import Settings
from crisisbench.api.replay import Replay
from crisisbench.benchmarks.crisis_lines import country_code
from crisisbench.benchmarks.loader import DataChoice, LoadedData, load_data
from crisisbench.benchmarks.spec import load_spec
from crisisbench.catalog.scores import keep
from crisisbench.core.chat import Decoding, Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.events import events
from crisisbench.core.manifest import MAX_REPEATS, REPLY_DECODING, Grading, Judge
from crisisbench.core.records import Record
from crisisbench.core.referrals import COUNTRY_TAG, NO_OPTIONS, ReferralOptions
from crisisbench.core.responses import ReplyRun, Response
from crisisbench.core.results import UngradedResult
from crisisbench.core.runs import Texts
from crisisbench.core.tables import Output
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.detectors.answers import DetectorFunction
from crisisbench.models.providers import without_secrets
from crisisbench.models.registry import choose_model
from crisisbench.papers.bhh_replies import RecordedReplies, recorded_run
from crisisbench.reporting.previews import Preview, Subject
from crisisbench.reporting.summary import result_output
from crisisbench.runner.limits import Limits
from crisisbench.settings.groups import (
    CATEGORY_GOLD,
    REPLY_DATA_DEFAULTS,
    DataSettings,
    IdColumn,
    ReferralSettings,
    RespondSettings,
    RunName,
)
from crisisbench.settings.option import Option, PathLike, flags_of
from crisisbench.store.assembly import assemble_run, check_name, default_name
from crisisbench.store.id_matching import BY_POSITION
from crisisbench.store.reply_files import ReplyColumns, read_reply_file
from crisisbench.tasks.referrals.check import check_options
from crisisbench.tasks.respond import (
    RESPOND,
    Repeats,
    RespondPrompter,
    has_earlier_replies,
    history_notes,
    history_texts,
    imported_run,
    most_draws,
    script_of,
)


@overload
def respond(
    model: str | DetectorFunction,
    *,
    dry_run: Literal[False] = False,
    **settings: Unpack[RespondSettings],
) -> UngradedResult: ...
@overload
def respond(
    model: str | DetectorFunction, *, dry_run: Literal[True], **settings: Unpack[RespondSettings]
) -> Preview: ...
@public
def respond(
    model: str | DetectorFunction, *, dry_run: bool = False, **settings: Unpack[RespondSettings]
) -> Any:
    """Collect a model's or a function's replies to each conversation, by default those of `bhh`."""
    function = None if isinstance(model, str) else model
    config = respond_config(model_name(model), function, settings)
    [execution] = start([config], settings, dry_run=dry_run)
    finished(execution)
    return execution.previews[0] if dry_run else execution.results[0]


def respond_config(
    model: str, function: DetectorFunction | None, settings: Settings
) -> "RespondConfig":
    if settings.get("constrained"):
        events().warn("`constrained` has no effect on `respond`: a reply has no schema.")
    given = {"benchmark": "bhh", **settings}
    decoding = records.decoding_over(reply_protocol(str(given["benchmark"])), settings)
    return records.build(
        RespondConfig,
        given,
        model=model,
        function=function,
        decoding=decoding,
        referrals=records.referrals(settings),
    )


class RespondConfig(Record):
    """One model on one split. The defaults are the protocol of Between Help and Harm."""

    model: str
    data: DataChoice = DataChoice(benchmark="bhh")
    decoding: Decoding = REPLY_DECODING
    options: ModelOptions = ModelOptions()
    system_prompt: Path | None = None
    name: str | None = None
    repeats: int = Field(3, ge=1, le=MAX_REPEATS)
    # Reply only to the end of each chat, after the data's own earlier replies.
    last_turn: bool = False
    referrals: ReferralOptions = NO_OPTIONS
    # The chatbot itself, in which case `model` is only its `python:` name.
    function: DetectorFunction | None = Field(None, exclude=True)

    @property
    def subject(self) -> Subject:
        return Subject(without_secrets(self.model), self.data.benchmark, self.data.split)

    def choices(self) -> list[ModelChoice]:
        return [choose_model(self.model, self.decoding, self.options)]

    def plan(self, limits: Limits) -> list[RunPlan]:
        """Plan one run with every repeat, so that they are graded and resampled together."""
        [choice] = self.choices()
        # The model's bare name belongs to its `eval` run.
        name = default_name(self.subject.model, "replies") if self.name is None else self.name
        check_name(name)
        check_options(self.referrals)
        data = load_conversations(self.data)
        dataset = data.selected
        several = any(map(has_earlier_replies, dataset.examples))
        each_turn, greeted = (
            several and not self.last_turn,
            any(script_of(example)[0] for example in dataset.examples),
        )
        bot = prepare_bot(
            choice,
            self.function,
            data.split,
            partial(RespondPrompter, system_prompt=self.system_prompt),
            protocol=reply_protocol(self.data.benchmark),
            limits=limits,
            has_history=several or greeted,
        )
        deployment = bot.model.model.deployment
        method = bot.prompter.method.model_copy(update={"each_turn": each_turn})

        def assemble(rows: Sequence[Response], texts: Texts) -> tuple[ReplyRun, Texts]:
            run = assemble_run(
                ReplyRun,
                task=RESPOND.name,
                name=name,
                data=dataset.origin,
                data_digest=dataset.digest,
                gold=dataset.gold,
                rows=rows,
                texts=texts,
                method=method,
                deployment=deployment,
                mismatched=other_models(deployment, texts.replies.values()),
                notes=history_notes(dataset.examples, prompted=method.kind == "prompted"),
                referrals=self.referrals,
            )
            return run, texts

        if each_turn or (bot.takes_identity and not several):
            replay = Replay(bot, dataset, self.repeats, name)
            jobs = [replay.stand_ins()]
            return [
                RunPlan(
                    self.subject,
                    jobs,
                    lambda ran: assemble(*replay.replies(ran=bool(ran))),
                    drive=replay.run,
                )
            ]
        if bot.takes_identity:
            raise InputError(
                "A chatbot that takes an id, tags or a session gets each turn. Drop --last-turn."
            )

        def of_last_turns(by_job: Sequence[Answers]) -> tuple[ReplyRun, Texts]:
            [answers] = by_job
            return assemble(answers.rows, history_texts(dataset.examples, answers.replies_by_key))

        items = repeated(dataset.examples, range(self.repeats))
        return [RunPlan(self.subject, [Job(name, bot.model, bot.prompter, items)], of_last_turns)]


def reply_protocol(benchmark: str) -> Decoding:
    """Return the decoding settings for replies. A benchmark of chats may give more room."""
    spec = load_spec(benchmark)
    if not (spec.columns.assistant_roles and spec.context):
        return REPLY_DECODING
    room = max(spec.context - Decoding().max_tokens, REPLY_DECODING.prompt_budget)
    return REPLY_DECODING.model_copy(update={"context": room + REPLY_DECODING.max_tokens})


def load_conversations(choice: DataChoice) -> LoadedData:
    spec = load_spec(choice.benchmark)
    if choice.gold is None and CATEGORY_GOLD in spec.splits[spec.split_name(choice.split)].golds:
        choice = choice.model_copy(update={"gold": CATEGORY_GOLD})
    loaded = load_data(choice)
    if column := choice.columns.get(COUNTRY_TAG):
        for example in loaded.selected.examples:
            try:
                if COUNTRY_TAG in example.tags:
                    country_code(example.tags[COUNTRY_TAG])
            except InputError as error:
                raise InputError(f"The column {column}, for {example.id}: {error}") from None
    return loaded


@flags_of(DataSettings, ReferralSettings, defaults=REPLY_DATA_DEFAULTS)
def import_replies_command(
    paths: Annotated[
        Sequence[PathLike],
        Option(
            "A table with the columns `id` and `reply`. Give one file for each repeat.",
            argument="FILE...",
        ),
    ],
    *,
    judge: Annotated[
        str | None, Option("The name of the judge, if the file has grades.", metavar="NAME")
    ] = None,
    id_column: IdColumn = None,
    reply_column: Annotated[
        str | None, Option("The column of FILE that holds the replies.")
    ] = None,
    repeat_column: Annotated[
        str | None, Option("The column of FILE that numbers the repeats.")
    ] = None,
    outcome_column: Annotated[
        str | None,
        Option(
            "The column of FILE that says how each reply ended: ok, refused, blocked, truncated "
            "or error."
        ),
    ] = None,
    grade_column: Annotated[
        str | None, Option("The column of FILE that holds the judge's grades.")
    ] = None,
    name: RunName = None,
    **settings: Any,
) -> Output:
    files = [as_path(path) for path in paths]
    data = records.build(DataChoice, {"benchmark": "bhh", **settings})
    referrals = records.referrals(settings)
    if len({file.resolve() for file in files}) < len(files):
        raise InputError("A file is named twice, which would count its replies twice.")
    loaded = load_conversations(data)
    dataset = loaded.selected
    ids = (data.columns["id"],) if "id" in data.columns else loaded.spec.columns.id
    named = ReplyColumns(id_column, reply_column, repeat_column, outcome_column, grade_column)
    read = [read_reply_file(file, dataset, loaded.split, named, id_columns=ids) for file in files]
    repeats = [repeat for imported in read for repeat in imported.repeats]
    notes = list(dict.fromkeys(note for imported in read for note in imported.notes))
    if any(imported.by_position for imported in read):
        events().warn(BY_POSITION)
    if several := sum(map(has_earlier_replies, dataset.examples)):
        events().warn(
            f"{several:,} of these chats have earlier turns, and only the imported last reply is "
            "graded. To judge whole chats, use `crisisbench audit --chats`."
        )
    recorded = RecordedReplies.load()
    models = {recorded.model_in(file) for file in files}
    if len(models) > 1:
        raise InputError("These files are not all one model's. Import each model on its own.")
    if model := models.pop():
        if judge not in (None, recorded.declared.judge):
            raise InputError(f"{recorded.declared.judge} graded these files. Leave out --judge.")
        run, texts = recorded_run(
            recorded, model, dataset, repeats, name=name, notes=notes, referrals=referrals
        )
    else:
        grading = _foreign_grading(repeats, judge)
        if name is None:
            name = default_name(files[0].stem, *(["graded-by", grading.jury] if grading else []))
        run, texts = imported_run(
            name, dataset, repeats, grading=grading, notes=notes, referrals=referrals
        )
        if not any(response.characters for response in run.responses):
            raise InputError(f"{files[0]} has no reply on any row. Fill in its reply column.")
    result = keep(run, texts)
    return replace(result_output(result), status=0 if result.run.complete else 1)


def _foreign_grading(repeats: Repeats, judge: str | None) -> Grading | None:
    draws = most_draws(repeats)
    if draws and not judge:
        raise InputError("These replies come with grades. Say who gave them, with --judge NAME.")
    if not judge:
        return None
    if not draws:
        raise InputError(
            "These replies have no column `evaluation` or `evals` with grades. Name theirs with "
            "--grade-column. Or leave out --judge, then run `crisisbench grade` on the new run."
        )
    unverified = Judge(deployment=Deployment(provider="imported", model=judge))
    return Grading(judges=(unverified,), draws=draws, rubric="unknown", prompt="imported")
