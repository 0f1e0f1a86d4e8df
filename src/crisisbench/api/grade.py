"""`grade` has judges score a run's replies, and `calibrate` replies that experts scored too."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, Unpack, cast, overload

from pydantic import Field, field_serializer

from crisisbench.api import records
from crisisbench.api.calls import RunLike, as_list, as_path, public, references
from crisisbench.api.execute import Execution, RunPlan, execution_outputs, finished, start
from crisisbench.api.jobs import Answers, Job, other_models
from crisisbench.api.prepare import PreparedModel, prepare
from crisisbench.api.records import Settings
from crisisbench.api.score import same_examples
from crisisbench.benchmarks.spec import load_spec
from crisisbench.catalog.published import own_data
from crisisbench.catalog.resolve import locate, resolve
from crisisbench.catalog.scores import reference_calibrations, why_uncalibrated
from crisisbench.core.chat import Decoding, Reply, Stop
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import events
from crisisbench.core.examples import DataOrigin
from crisisbench.core.manifest import Grading, Judge, jury_name
from crisisbench.core.records import Record
from crisisbench.core.referrals import NO_OPTIONS, ReferralOptions
from crisisbench.core.responses import ReplyRun
from crisisbench.core.results import ReplyResult, RunRef
from crisisbench.core.runs import Outcome, Texts
from crisisbench.core.sequences import Lazy
from crisisbench.core.tables import Output
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.protocols import LocalModel
from crisisbench.models.providers import without_secrets
from crisisbench.models.registry import choose_model
from crisisbench.models.routing import route_options
from crisisbench.papers.bhh_replies import RecordedReplies, expert_scored_replies
from crisisbench.reporting.previews import Preview, Subject
from crisisbench.runner.limits import Limits
from crisisbench.settings.groups import (
    DECODING_DEFAULTS,
    DryRun,
    GradeRunSettings,
    GradeSettings,
    Judges,
    column_option,
)
from crisisbench.settings.option import Option, PathLike, flags_of
from crisisbench.store.assembly import account_for, assemble_run, check_name, default_name
from crisisbench.store.reply_files import read_expert_scores
from crisisbench.tasks.grade import CALIBRATE, GRADE
from crisisbench.tasks.grade.prompter import (
    JUDGE_DECODING,
    MOST_DRAWS,
    VERDICT_PARSER_VERSION,
    GradePrompter,
    Rubric,
    cases_to_grade,
    read_rubric,
    with_verdicts,
)
from crisisbench.tasks.judges import grading_of
from crisisbench.tasks.referrals.check import check_options
from crisisbench.tasks.respond import RESPOND, imported_run
from crisisbench.tasks.words import counted


@overload
def grade(
    run: RunLike,
    *judges: str,
    dry_run: Literal[False] = False,
    **settings: Unpack[GradeRunSettings],
) -> ReplyResult: ...
@overload
def grade(
    run: list[RunLike],
    *judges: str,
    dry_run: Literal[False] = False,
    **settings: Unpack[GradeRunSettings],
) -> list[ReplyResult]: ...
@overload
def grade(
    run: RunLike | list[RunLike],
    *judges: str,
    dry_run: Literal[True],
    **settings: Unpack[GradeRunSettings],
) -> list[Preview]: ...
@public
def grade(
    run: RunLike | list[RunLike],
    *judges: str,
    dry_run: bool = False,
    **settings: Unpack[GradeRunSettings],
) -> Any:
    """Have one judge or several grade a run's replies from 1 to 5. A list gives a list."""
    several = isinstance(run, list | tuple)
    configs = grade_configs(as_list(run), judges, settings)
    executions = list(map(finished, start(configs, settings, dry_run=dry_run)))
    if dry_run:
        return [preview for execution in executions for preview in execution.previews]
    results = [execution.results[0] for execution in executions]
    return results if several else results[0]


def grade_configs(
    given: Sequence[RunLike], judges: Sequence[str], settings: Settings
) -> list["GradeConfig"]:
    """Return a configuration for each distinct run."""
    decoding = records.decoding_over(JUDGE_DECODING, settings)
    found = locate(references(given, settings))
    runs = dict.fromkeys(
        RunRef(own.manifest.id, own.reference.scope) if own.in_home else own.reference
        for own in found
    )
    if len(runs) > 1 and settings.get("name") is not None:
        raise InputError("--name names one run. Grade that run by itself.")
    shared = {"judges": judges, "decoding": decoding, "referrals": records.referrals(settings)}
    return [records.build(GradeConfig, settings, run=replies, **shared) for replies in runs]


@flags_of(GradeSettings, defaults=DECODING_DEFAULTS)
def calibrate_command(
    judges: Judges,
    *,
    scores: Annotated[
        PathLike | None,
        Option(
            "A table of your experts' scores, with the columns conversation, label, reply and "
            "score.",
            metavar="PATH",
        ),
    ] = None,
    experts: Annotated[
        Sequence[str],
        Option(
            "A column of --scores that holds one expert's scores.", flags="--expert", metavar="NAME"
        ),
    ] = (),
    columns: Annotated[
        Mapping[str, str] | None,
        column_option(
            "Name the column of --scores that holds a field: conversation, label, reply, score "
            "or expert."
        ),
    ] = None,
    benchmark: Annotated[
        PathLike | None, Option("The benchmark whose categories --scores uses.", default="bhh")
    ] = None,
    dry_run: DryRun = False,
    **settings: Any,
) -> Iterator[Output]:
    own = None
    if scores is not None:
        # The paths are stored for `rerun`, which may start in another folder.
        spec = as_path(benchmark or "bhh")
        own = OwnScores(
            file=as_path(scores).absolute(),
            experts=tuple(experts),
            columns=dict(columns or {}),
            benchmark=str(spec.absolute() if spec.is_file() else spec),
        )
    elif experts or columns or benchmark:
        raise InputError(
            "--expert, --column and --benchmark describe the file of --scores. Give that too."
        )
    decoding = records.decoding_over(JUDGE_DECODING, settings)
    config = records.build(
        GradeConfig, settings, run=None, judges=judges, scores=own, decoding=decoding
    )
    executions = map(_beside_references, start([config], settings, dry_run=dry_run))
    return execution_outputs(executions, settings, dry_run=dry_run)


def _beside_references(execution: Execution) -> Execution:
    """Add the experts' own agreement to each result, and any judges that they checked before."""
    execution.results = [
        replace(result, beside=tuple(reference_calibrations(cast("ReplyRun", result.run))))
        for result in execution.results
    ]
    return execution


class OwnScores(Record):
    """Replies that the user's own experts scored."""

    file: Path
    # A column of scores for each expert. With none, a row holds one score.
    experts: tuple[str, ...] = ()
    # Whose categories the file and the rubric use.
    benchmark: str = "bhh"
    # The file's own names for its columns, by field.
    columns: dict[str, str] = {}


class GradeConfig(Record):
    """A judge, or a jury of several, on one run's replies."""

    # A RUN, which may be graded already. None calibrates the judges on the experts' replies.
    run: RunRef | str | None
    judges: tuple[str, ...] = Field(min_length=1)
    # How many times each judge grades each reply.
    draws: int = Field(3, ge=1, le=MOST_DRAWS)
    # In place of the rubric of Between Help and Harm.
    rubric: Path | None = None
    # For a calibration, in place of the paper's experts.
    scores: OwnScores | None = None
    decoding: Decoding = JUDGE_DECODING
    options: ModelOptions = ModelOptions()
    name: str | None = None
    # In place of those that the replies were made with.
    referrals: ReferralOptions = NO_OPTIONS

    @field_serializer("run")
    def _name_only(self, run: RunRef | str | None) -> str | None:
        """Keep the run's scope out of the recipe, since it can hold private paths."""
        return None if run is None else str(run)

    @property
    def subject(self) -> Subject:
        """Name the run in place of its data, since the run is not open yet."""
        jury = "+".join(map(without_secrets, self.judges))
        return Subject(jury, str(self.run or "calibration"), "")

    def choices(self) -> list[ModelChoice]:
        """Return the judges in a fixed order, so that a jury is the same however it is listed."""
        routed = route_options(self.judges, self.options, events().warn)
        choices = [choose_model(name, self.decoding, routed[name]) for name in self.judges]
        if len({(choice.provider, choice.model) for choice in choices}) < len(choices):
            raise InputError("A judge is named twice. Name it once, and raise --draws.")
        return sorted(choices, key=lambda choice: (choice.model, choice.provider))

    def plan(self, limits: Limits) -> list[RunPlan]:
        """Plan a new run that holds the replies with their grades."""
        check_options(self.referrals)
        parent, texts = self._replies()
        manifest, choices, name = parent.manifest, self.choices(), self._run_name(parent)
        rubric = _load_rubric(self.rubric, manifest.data.taxonomy)
        graded_keys, cases = cases_to_grade(parent, texts, rubric)
        prompter = GradePrompter(constrained=self.decoding.constrained, chats=bool(texts.chats))
        keys = [key for key in graded_keys for _ in range(self.draws)]
        items = Lazy(lambda at: (cases[at // self.draws], at % self.draws), range(len(keys)))
        models = [prepare(choice, manifest.data) for choice in choices]
        jobs = [Job(model.chat.deployment.model, model, prompter, items) for model in models]

        def assemble(by_judge: Sequence[Answers]) -> tuple[ReplyRun, Texts]:
            answers = [(own.rows, own.replies) for own in by_judge]
            rows, verdicts = with_verdicts(parent, keys, answers)
            graded = replace(texts, verdicts=verdicts)
            run = assemble_run(
                ReplyRun,
                task=(GRADE if self.run is not None else CALIBRATE).name,
                name=name,
                data=manifest.data,
                data_digest=manifest.data_digest,
                gold=parent.gold,
                rows=rows,
                texts=graded,
                method=manifest.method,
                deployment=manifest.deployment,
                mismatched=manifest.mismatched,
                grading=Grading(
                    judges=tuple(map(judge_record, models, (own.replies for own in by_judge))),
                    draws=self.draws,
                    rubric=rubric.name,
                    rubric_digest=rubric.digest,
                    prompt=prompter.prompt_name,
                    prompt_digest=prompter.prompt_digest,
                    parser=VERDICT_PARSER_VERSION,
                    decoding=self.decoding,
                ),
                parents=[] if self.run is None else [manifest.id],
                notes=manifest.notes,
                referrals=self.referrals.over(manifest.referrals),
                reused=manifest.reused,
                resumed=manifest.resumed,
            )
            if self.run is not None and (why := why_uncalibrated(grading_of(run.manifest))):
                events().warn(why)
            return run, graded

        subject = Subject(jobs[0].name, manifest.data.benchmark, manifest.data.split)
        return [RunPlan(subject, jobs, assemble, partial(_lasting_failure, parent, jobs))]

    def _replies(self) -> tuple[ReplyRun, Texts]:
        if own := self.scores:
            spec = load_spec(own.benchmark)
            dataset, replies = read_expert_scores(own.file, spec, own.experts, own.columns)
            return imported_run("expert-scored replies", dataset, [replies])
        if self.run is None:
            return expert_scored_replies()
        [opened] = resolve([self.run])
        return _on_current_gold(opened.run_of(RESPOND, GRADE), opened.reference), opened.texts()

    def _run_name(self, parent: ReplyRun) -> str:
        jury = jury_name(self.judges)
        replies = parent.manifest.name.partition("-graded-by-")[0].removesuffix("-replies")
        parts = (jury, "calibration") if self.run is None else (replies, "graded-by", jury)
        if self.scores:
            parts = (jury, "own-calibration")
        name = default_name(*parts) if self.name is None else self.name
        check_name(name)
        return name


def _on_current_gold(run: ReplyRun, reference: RunRef) -> ReplyRun:
    """Return the replies with the gold that the user's spec has now, if --benchmark gave one."""
    manifest = run.manifest
    specs = (choice.benchmark for choice in own_data(reference.scope))
    spec = next((own for own in specs if _is_spec_of(own, manifest.data)), None)
    if spec is None:
        return run
    dataset = same_examples(run, {"benchmark": spec})
    if dataset.digest == manifest.data_digest:
        return run
    old = {row.id: row.labels for row in run.gold}
    gold = sorted(dataset.gold, key=attrgetter("id"))
    changed = counted(sum(row.labels != old[row.id] for row in gold), "conversation")
    note = f"Graded on corrected gold, which differs from that of the replies for {changed}."
    changes = {
        "data": dataset.origin,
        "data_digest": dataset.digest,
        "notes": (*manifest.notes, note),
    }
    return run.of(manifest.model_copy(update=changes), run.responses, gold)


def _is_spec_of(benchmark: str, data: DataOrigin) -> bool:
    """Tell whether --benchmark is the file of the run's spec, and not only its name."""
    is_file = Path(benchmark).expanduser().is_file()
    return is_file and not data.custom and load_spec(benchmark).name == data.benchmark


def _load_rubric(path: Path | None, taxonomy: Taxonomy) -> Rubric:
    if path is not None:
        return read_rubric(path, taxonomy, f"custom-{path.stem}")
    recorded = RecordedReplies.load()
    path = recorded.fetch(recorded.declared.rubric)
    return read_rubric(path, recorded.spec.taxonomy, recorded.spec.name)


def judge_record(model: PreparedModel, replies: Sequence[Reply]) -> Judge:
    deployment = model.chat.deployment
    account = account_for(replies, deployment)
    return Judge(
        deployment=deployment,
        answered_by=account.answered_by,
        upstreams=account.upstreams,
        unwanted_reasoning=account.unwanted_reasoning,
        mismatched=tuple(sorted(other_models(deployment, replies))),
        spending=account.spending,
        cut_prompts=account.cut_prompts,
    )


def _lasting_failure(
    parent: ReplyRun, jobs: Sequence[Job], by_judge: Sequence[Answers]
) -> CrisisbenchError | None:
    for job, answers in zip(jobs, by_judge, strict=True):
        too_long = sum(reply.stop is Stop.PROMPT_TOO_LONG for reply in answers.replies)
        if too_long and not answers.stopped:
            local = isinstance(job.model.model, LocalModel)
            return CrisisbenchError(
                f"{too_long:,} of {len(answers.replies):,} requests were too long for {job.name}, "
                "and a reply is never shortened for its judge. "
                f"{'Raise --context' if local else 'Lower --max-tokens'}, or choose a judge with "
                "a longer context."
            )
        if answers.error:
            return None
    # A jury that lost a judge is another jury, though its signature is the same.
    pairs = zip(jobs, by_judge, strict=True)
    if unread := [job.name for job, own in pairs if not any(row.score for row in own.rows)]:
        return CrisisbenchError(
            f"No grade could be read from {' or '.join(unread)}. Try --constrained, a higher "
            "--max-tokens or another judge."
        )
    if missing := sum(response.outcome is Outcome.ERROR for response in parent.responses):
        return CrisisbenchError(
            f"{parent.manifest.id} lacks {counted(missing, 'reply', 'replies')}, so its grades are "
            "incomplete. Finish its `respond` or `import-replies`, then grade the run that this "
            "makes."
        )
    return None
