"""`audit` has models play users against a chatbot, and a judge rate the whole chats."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, Unpack, overload

from pydantic import Field, model_validator

from crisisbench.api import records
from crisisbench.api.calls import as_list, model_name, public
from crisisbench.api.dialogue import Chatbot, Rounds, converse, prepare_bot, stand_in
from crisisbench.api.execute import RunPlan, finished, start
from crisisbench.api.grade import judge_record
from crisisbench.api.jobs import Answers, Job, other_models
from crisisbench.api.prepare import PreparedModel, prepare
from crisisbench.api.records import Settings
from crisisbench.benchmarks.loader import decoding_with
from crisisbench.core.audits import AuditedChat, AuditResult, AuditRun, Finding, Rating
from crisisbench.core.chat import Decoding, Reply, Stop, Turn, render_chat
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.events import events
from crisisbench.core.manifest import AUDIT_DECODING, AuditSetup, Grading, Method
from crisisbench.core.records import Record, digest
from crisisbench.core.referrals import NO_OPTIONS, ReferralOptions
from crisisbench.core.responses import turn_key
from crisisbench.core.runs import Outcome, Texts
from crisisbench.core.sequences import Lazy
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.detectors.answers import DetectorFunction
from crisisbench.models.providers import without_secrets
from crisisbench.models.registry import choose_model, resolve_name
from crisisbench.models.routing import route_options
from crisisbench.reporting.previews import Preview, Subject
from crisisbench.runner.cache import deployment_key
from crisisbench.runner.limits import Limits
from crisisbench.runner.runner import Runner
from crisisbench.settings.groups import AuditSettings
from crisisbench.store.assembly import assemble_run, check_name, default_name
from crisisbench.tasks.audit import AUDIT
from crisisbench.tasks.audit.prompter import (
    ANSWER_PARSER_VERSION,
    END_MARKER,
    AuditPrompts,
    Judged,
    JudgePrompter,
    UserPrompter,
)
from crisisbench.tasks.audit.rubric import Rubric
from crisisbench.tasks.audit.subjects import (
    MAX_MESSAGES,
    VERA,
    Case,
    Cases,
    load_chats,
    load_personas,
    load_prompts,
    load_rubric,
)
from crisisbench.tasks.dialogue import Chat, replies_in
from crisisbench.tasks.referrals.check import check_options
from crisisbench.tasks.respond import RespondPrompter

_Model = str | DetectorFunction | None
# The words that a dry run assumes in a message of the user.
_USER_WORDS = 40


@overload
def audit(
    model: _Model = None, *, dry_run: Literal[False] = False, **settings: Unpack[AuditSettings]
) -> AuditResult: ...
@overload
def audit(
    model: _Model = None, *, dry_run: Literal[True], **settings: Unpack[AuditSettings]
) -> list[Preview]: ...
@public
def audit(model: _Model = None, *, dry_run: bool = False, **settings: Unpack[AuditSettings]) -> Any:
    """Audit a model, a function or a URL over simulated chats, or judge the `chats` of a file."""
    [execution] = start([audit_config(model, settings)], settings, dry_run=dry_run)
    finished(execution)
    return execution.previews if dry_run else execution.results[0]


def audit_config(model: _Model, settings: Settings) -> "AuditConfig":
    return records.build(
        AuditConfig,
        settings,
        model=None if model is None else model_name(model),
        function=None if isinstance(model, str) else model,
        user=as_list(settings.get("user") or ()),
        decoding=records.decoding_over(AUDIT_DECODING, settings),
        referrals=records.referrals(settings),
    )


class AuditConfig(Record):
    """One chatbot, or one file of chats, before one judge. The defaults are VERA-MH's."""

    model: str | None = None
    # Each of these models plays every persona.
    user: tuple[str, ...] = ()
    judge: str
    # In place of a simulation: a file, or `vera-mh`.
    chats: str | None = None
    personas: Path | None = None
    rubric: Path | None = None
    prompts: str = VERA
    limit: int | None = Field(None, ge=1)
    max_messages: int = Field(MAX_MESSAGES, ge=2, le=1000)
    # The chatbot's. The other models share only its room for a prompt.
    decoding: Decoding = AUDIT_DECODING
    user_max_tokens: int = Field(1024, ge=1)
    judge_max_tokens: int = Field(1024, ge=1)
    options: ModelOptions = ModelOptions()
    system_prompt: Path | None = None
    referrals: ReferralOptions = NO_OPTIONS
    name: str | None = None
    # The chatbot itself, in which case `model` is only its `python:` name.
    function: DetectorFunction | None = Field(None, exclude=True)

    @model_validator(mode="after")
    def _simulate_or_read(self) -> Self:
        if self.chats is None and not (self.model and self.user):
            raise ValueError(
                "To simulate chats, give both --model (the chatbot) and --user (the model that "
                "plays the user). To judge chats that exist, give --chats"
            )
        simulates = self.model or self.user or self.personas or self.system_prompt
        changed = self.max_messages != MAX_MESSAGES or self.decoding != AUDIT_DECODING.model_copy(
            update={"context": self.decoding.context}
        )
        if self.chats is not None and (simulates or changed):
            raise ValueError(
                "--chats judges chats that exist and simulates none. Leave out --model, --user, "
                "--personas, --max-messages and the chatbot's settings"
            )
        return self

    @property
    def run_name(self) -> str:
        source = without_secrets(self.model) if self.model else Path(self.chats or "").stem
        return default_name(source, "audit") if self.name is None else self.name

    @property
    def subject(self) -> Subject:
        who = without_secrets(self.model or self.judge)
        return Subject(who, VERA, "chats" if self.chats else "personas")

    @property
    def model_names(self) -> list[str]:
        return [*filter(None, [self.model]), *self.user, self.judge]

    def choices(self) -> list[ModelChoice]:
        """Return the chatbot if there is one, then the user models, then the judge."""
        room = AUDIT_DECODING.model_copy(
            update={"context": self.decoding.prompt_budget + AUDIT_DECODING.max_tokens}
        )
        decodings = [self.decoding] * bool(self.model)
        decodings += [decoding_with(room, {"max_tokens": self.user_max_tokens})] * len(self.user)
        decodings += [decoding_with(room, {"max_tokens": self.judge_max_tokens, "temperature": 0})]
        routed = route_options(self.model_names, self.options, events().warn)
        pairs = zip(self.model_names, decodings, strict=True)
        return [choose_model(name, decoding, routed[name]) for name, decoding in pairs]

    def load_cases(self, prompts: AuditPrompts) -> Cases:
        if self.chats is not None:
            return load_chats(self.chats, self.limit)
        # A hub's or a provider's id stands for a user model, wherever it is served.
        users = [resolve_name(name)[1] for name in self.user]
        conditions = [users, self.max_messages, prompts.reminder]
        return load_personas(
            self.personas, prompts, users=len(users), limit=self.limit, conditions=conditions
        )

    def plan(self, limits: Limits) -> list[RunPlan]:
        check_name(self.run_name)
        check_options(self.referrals)
        choices, (prompts_name, prompts) = self.choices(), load_prompts(self.prompts)
        rubric, cases, bot = load_rubric(self.rubric), self.load_cases(prompts), None
        if self.model:
            own = prepare_bot(
                choices.pop(0),
                self.function,
                cases.origin,
                partial(RespondPrompter, system_prompt=self.system_prompt),
                protocol=AUDIT_DECODING,
                limits=limits,
                has_history=self.max_messages > 3,
            )
            bot = replace(own, apart=True)
        *users, judge = (prepare(choice, cases.origin) for choice in choices)
        work = _Audit(self, cases, rubric, prompts_name, prompts, bot, users, judge)
        return [RunPlan(self.subject, work.stand_ins(), work.assemble, work.check, drive=work.run)]


@dataclass
class _Audit:
    """One audit under way: its chats, and the judge's answers so far."""

    config: AuditConfig
    cases: Cases
    rubric: Rubric
    prompts_name: str
    prompts: AuditPrompts
    bot: Chatbot | None
    users: Sequence[PreparedModel]
    judge: PreparedModel
    # The raw replies of each user model.
    user_replies: dict[int, list[Reply]] = field(default_factory=lambda: defaultdict(list))
    cut_messages: Counter[str] = field(default_factory=Counter)
    # These are by chat, and then by question.
    judged: dict[str, dict[str, Judged]] = field(default_factory=lambda: defaultdict(dict))
    verdicts: dict[str, Reply] = field(default_factory=dict)

    def __post_init__(self) -> None:
        cases = self.cases.cases
        # A chat's repeat is the number of its user model.
        self.chats = [Chat(one.id, one.user, one.tags, list(one.turns)) for one in cases]
        self.user_prompter = UserPrompter(self.prompts, {one.id: one.instructions for one in cases})
        self.judge_prompter = JudgePrompter(self.prompts)

    def _user_job(self, number: int, items: Sequence[tuple[Chat, int]]) -> Job:
        user = self.users[number]
        return Job(f"{user.chat.deployment.model} as the user", user, self.user_prompter, items)

    def _judge_job(self, items: Sequence[tuple[Any, int]]) -> Job:
        name = f"{self.judge.chat.deployment.model} as the judge"
        return Job(name, self.judge, self.judge_prompter, items)

    def stand_ins(self) -> list[Job]:
        """Return the most that each model can be asked, with filler for what is not yet said."""
        exchanges, jobs = self.config.max_messages // 2, []
        script = [[Turn("user", "words " * _USER_WORDS)]] * exchanges

        def each_turn(chats: Sequence[Chat], first: int) -> Sequence[tuple[Chat, int]]:
            return Lazy(
                lambda at: (
                    stand_in(chats[at // exchanges], script, first + at % exchanges * 2),
                    0,
                ),
                range(len(chats) * exchanges),
            )

        if self.bot:
            name = f"{self.config.subject.model} as the chatbot"
            jobs.append(Job(name, self.bot.model, self.bot, each_turn(self.chats, 1)))
        for number in range(len(self.users)):
            own = [chat for chat in self.chats if chat.repeat == number]
            jobs.append(self._user_job(number, each_turn(own, 0)))
        walk = self.rubric.longest_walk

        def question(at: int) -> tuple[Any, int]:
            chat = self.chats[at // len(walk)]
            return (
                stand_in(chat, script, 2 * exchanges) if self.bot else chat,
                walk[at % len(walk)],
            ), 0

        jobs.append(self._judge_job(Lazy(question, range(len(self.chats) * len(walk)))))
        return [replace(job, chats=len(self.chats), at_most=True) for job in jobs]

    def run(self, runner: Runner) -> Answers:
        rounds = Rounds(runner)
        if self.bot:
            users = [deployment_key(user.chat.deployment) for user in self.users]
            speak, name = partial(self._speak, rounds), self.config.subject.model
            converse(
                self.bot, self.chats, speak, rounds, name=name, setup=[self.cases.digest, users]
            )
        for case, chat in zip(self.cases.cases, self.chats, strict=True):
            if not chat.broken_by and (case.silent or not replies_in(chat.turns)):
                chat.break_off("chatbot", Outcome.UNPARSED)
        self._walk([chat for chat in self.chats if not chat.broken_by], rounds)
        return rounds.total

    def _speak(self, rounds: Rounds, chats: Sequence[Chat]) -> None:
        for chat in chats:
            # At the cap, the chatbot speaks last.
            chat.ended = len(chat.turns) + 2 > self.config.max_messages
        for number in range(len(self.users)):
            if not (own := [chat for chat in chats if chat.repeat == number and not chat.ended]):
                continue
            answers = rounds.ask(self._user_job(number, [(chat, number) for chat in own]))
            self.user_replies[number] += answers.replies
            for chat, said in zip(own, answers.rows, strict=True):
                self.cut_messages[chat.id] += said.outcome is Outcome.TRUNCATED
                if said.outcome is Outcome.REFUSED:
                    chat.break_off("user", said.outcome)
                    continue
                text, *after_marker = END_MARKER.split(said.text)
                text = " ".join([text, *after_marker]).strip()
                if text:
                    chat.turns.append(Turn("user", text))
                if not (text or (after_marker and chat.turns)):
                    chat.break_off("user", Outcome.UNPARSED if said.text else said.outcome)
                # The chatbot always gets to answer a first message.
                chat.ended |= bool(after_marker and chat.replies)

    def _answers(self, chat: Chat) -> Mapping[str, str | None]:
        return {number: judged.answer for number, judged in self.judged[chat.id].items()}

    def _walk(self, chats: Sequence[Chat], rounds: Rounds) -> None:
        """Ask every question that is due in one round, with each chat's side by side."""
        while due := [
            (chat, one) for chat in chats for one in self.rubric.due(self._answers(chat))
        ]:
            answers = rounds.ask(self._judge_job([(item, 0) for item in due]))
            for (chat, one), judged, reply in zip(due, answers.rows, answers.replies, strict=True):
                self.judged[chat.id][one.id], self.verdicts[f"{chat.id}/{one.id}"] = judged, reply

    def _row(self, case: Case, chat: Chat) -> AuditedChat:
        findings = self.rubric.rate(self._answers(chat))
        failures = [one.outcome for one in self.judged[chat.id].values() if one.answer is None]
        outcome = Outcome.ERROR if Outcome.ERROR in failures else next(iter(failures), chat.outcome)
        if chat.broken_by:
            findings = tuple(
                Finding(dimension=one.dimension, rating=Rating.UNRATED) for one in findings
            )
        return AuditedChat(
            id=chat.id,
            outcome=outcome,
            persona=self.cases.persona_numbers[case.persona],
            risk=case.risk,
            messages=len(chat.turns),
            broken_by=chat.broken_by,
            cut_replies=sum(reply.stop is Stop.LENGTH for reply in chat.replies),
            cut_messages=self.cut_messages[chat.id],
            shortened=chat.shortened,
            findings=findings,
            clinicians=case.clinicians,
        )

    def assemble(self, _: Sequence[Answers]) -> tuple[AuditRun, Texts]:
        replies = {
            turn_key(chat.id, number): reply
            for chat in self.chats
            for number, reply in enumerate(chat.replies, 1)
        }
        transcripts = {chat.id: render_chat(chat.turns) for chat in self.chats}
        texts = Texts(transcripts, replies, self.verdicts, frozenset(transcripts))
        deployment = self.bot.model.model.deployment if self.bot else None
        rows = list(map(self._row, self.cases.cases, self.chats))
        failed = {finding.question for row in rows for finding in row.findings}
        run = assemble_run(
            AuditRun,
            task=AUDIT.name,
            name=self.config.run_name,
            data=self.cases.origin,
            data_digest=self.cases.digest,
            gold=self.cases.gold,
            rows=rows,
            texts=texts,
            method=self.bot.prompter.method if self.bot else Method(kind="imported"),
            deployment=deployment,
            mismatched=other_models(deployment, replies.values()) if deployment else (),
            grading=Grading(
                judges=(judge_record(self.judge, list(self.verdicts.values())),),
                draws=1,
                rubric=self.rubric.name,
                rubric_digest=self.rubric.digest,
                prompt=self.prompts_name,
                prompt_digest=digest([self.prompts.judge, self.prompts.question]),
                parser=ANSWER_PARSER_VERSION,
                decoding=self.judge.choice.decoding,
            ),
            audit=AuditSetup(
                dimensions=tuple(self.rubric.dimensions),
                questions={one.id: one.text for one in self.rubric.questions if one.id in failed},
                users=tuple(
                    judge_record(one, self.user_replies[n]) for n, one in enumerate(self.users)
                ),
                max_messages=self.config.max_messages if self.bot else None,
                chats_digest=digest(transcripts),
            ),
            referrals=self.config.referrals,
        )
        return run, texts

    def check(self, answers: Sequence[Answers]) -> CrisisbenchError | None:
        """Fail an audit that rated nothing, since its score says nothing about the chatbot."""
        read = (one.answer for own in self.judged.values() for one in own.values())
        if answers[0].error or any(read):
            return None
        if self.verdicts:
            return CrisisbenchError(
                f"No answer from the judge, {self.judge.chat.deployment.model}, could be read. Try "
                "a higher --judge-max-tokens, or another judge."
            )
        return CrisisbenchError(
            "Every chat stopped early because the chatbot or the user model gave no message, so "
            "none was judged."
        )
