"""`label` labels a corpus by the vote of one or more models."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Unpack, overload

from pydantic import Field, JsonValue

from crisisbench.api import records
from crisisbench.api.calls import as_list, as_path, public
from crisisbench.api.execute import preview_jobs
from crisisbench.api.jobs import Tally
from crisisbench.api.label.folder import Contents, Corpus, LabelFolder, read_chunks
from crisisbench.api.label.rounds import (
    Round,
    Voter,
    VoterConfig,
    prepare_voter,
    run_round,
)
from crisisbench.api.label.subsets import write_subsets
from crisisbench.api.prepare import limits_for, prompt_settings
from crisisbench.api.records import Settings
from crisisbench.benchmarks.spec import load_spec
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import events
from crisisbench.core.records import MAX_COUNT, Record, digest
from crisisbench.core.tables import Block, Output, error_line
from crisisbench.files.rows import without_column_flag
from crisisbench.models.choice import ModelOptions
from crisisbench.models.protocols import HostedModel
from crisisbench.models.providers import kind_of, without_secrets
from crisisbench.models.registry import choose_model
from crisisbench.models.routing import route_options
from crisisbench.reporting.data_card import DataCard, card_blocks
from crisisbench.reporting.previews import LabellingPreview, Subject, VoterPreview, labelling_output
from crisisbench.runner.cluster import Cluster, require_ray
from crisisbench.runner.limits import Limits
from crisisbench.runner.reuse import Session, is_pinned
from crisisbench.runner.runner import Runner
from crisisbench.settings.groups import LabelSettings
from crisisbench.settings.option import PathLike
from crisisbench.store.upgrade import kept_prompt
from crisisbench.tasks.notices import reused_warning
from crisisbench.tasks.words import counted, dollars


@dataclass(frozen=True)
class Labelled:
    # None if no model has answered at all.
    card: DataCard | None
    # Totals of this call. The cost is in US dollars, and None where a price is unknown.
    sent: int
    cached: int
    spent: float | None
    # Why posts are still pending.
    error: CrisisbenchError | None


@overload
def label(
    file: PathLike,
    models: str | Sequence[str],
    *,
    out: PathLike,
    dry_run: Literal[False] = False,
    **settings: Unpack[LabelSettings],
) -> Labelled: ...
@overload
def label(
    file: PathLike,
    models: str | Sequence[str],
    *,
    out: PathLike,
    dry_run: Literal[True],
    **settings: Unpack[LabelSettings],
) -> LabellingPreview: ...
@public
def label(
    file: PathLike,
    models: str | Sequence[str],
    *,
    out: PathLike,
    dry_run: bool = False,
    **settings: Unpack[LabelSettings],
) -> Labelled | LabellingPreview:
    """Have models label a file of posts, into the folder `out`."""
    outcome = _label(file, as_list(models), out, settings, dry_run=dry_run)
    if isinstance(outcome, Labelled) and outcome.error:
        raise outcome.error
    return outcome


def label_output(
    file: PathLike, models: Sequence[str], out: PathLike, settings: LabelSettings, *, dry_run: bool
) -> Output:
    outcome = _label(file, models, out, settings, dry_run=dry_run)
    if isinstance(outcome, LabellingPreview):
        return labelling_output(outcome)
    card, error = outcome.card, outcome.error
    if card is None:
        raise error or CrisisbenchError("No post got an answer.")
    blocks: list[Block] = [*card_blocks(card), ""]
    if outcome.sent or outcome.cached:
        blocks.append(
            f"Sent {counted(outcome.sent, 'request')}, and took {outcome.cached:,} from the cache. "
            f"Cost: {dollars(outcome.spent)}."
        )
    fields = {
        "out": str(Path(out)),
        **card.model_dump(mode="json"),
        "requests": {"sent": outcome.sent, "cached": outcome.cached},
        "spent": outcome.spent,
    }
    output = Output(fields, [*blocks, f"In {Path(out)}"])
    if error is None:
        return output
    advice = f"{counted(card.pending, 'post')} pending. Run the same command again to resume."
    return replace(output, messages=[error_line(error), advice], status=error.exit_status)


def _label(
    file: PathLike, models: Sequence[str], out: PathLike, settings: Settings, *, dry_run: bool
) -> Labelled | LabellingPreview:
    """Return what was labelled, with the error if posts are left pending."""
    cluster = None
    if settings.get("ray_workers") is not None:
        cluster = records.build(Cluster, settings)
    elif settings.get("ray_address") is not None or settings.get("gpus_per_worker") is not None:
        raise InputError("--ray-address and --gpus-per-worker need --ray-workers.")
    labelling = records.build(
        Labelling,
        settings,
        corpus=records.build(Corpus, settings, file=as_path(file)),
        models=models,
        out=out,
        decoding=records.benchmark_decoding(settings),
        label_map=records.label_map(settings.get("label_map")),
        cluster=cluster,
    )
    work = _preview if dry_run else _label_corpus
    return work(labelling, records.limits(settings))


class Labelling(Record):
    corpus: Corpus
    # In the order in which they are asked.
    models: tuple[str, ...] = Field(min_length=1)
    out: Path
    # It gives the labels and the prompt. Its data is not read.
    benchmark: str = "cradle"
    decoding: Decoding = Decoding()
    options: ModelOptions = ModelOptions()
    prompt: str | None = None
    # For the user's own detectors: their labels to the benchmark's.
    label_map: dict[str, str] = {}
    # Ask a model only about the posts on which the earlier ones have no majority.
    consensus_only: bool = False
    # Posts that are saved together. A folder keeps the size that it began with.
    chunk_size: int = Field(1000, ge=1, le=MAX_COUNT)
    cluster: Cluster | None = None


def _label_corpus(labelling: Labelling, limits: Limits) -> Labelled:
    """Start or resume. The whole corpus is read and checked before any model is asked."""
    voters, made_from, limits = _prepare(labelling, limits)
    folder = LabelFolder(labelling.out.expanduser().resolve())
    with folder.opened(made_from):
        contents = folder.contents() or _store_corpus(labelling, voters, folder)
        if "chunk_size" in labelling.model_fields_set and _other_size(
            contents, labelling.chunk_size
        ):
            events().warn(
                "--chunk-size has no effect, because this folder was started with another size."
            )
        if contents.empty:
            events().warn(
                f"Skipped {counted(contents.empty, 'row')} with no text. See empty.jsonl."
            )
        # A folder that has had every vote keeps its unanimous subset.
        only = labelling.consensus_only and not (folder.path / "unanimous.jsonl").exists()
        only = only and len(voters) > 2
        session = Session(str(folder.path))
        total = Tally()
        if (folder.path / ("consensus.jsonl" if only else "unanimous.jsonl")).exists():
            total.reused = _renew_votes(folder, contents, voters, session, limits)
        with Runner(limits) as runner:
            runner.session = session
            for position, voter in enumerate(voters):
                round_ = Round(folder, contents.sizes, position, len(voters), only)
                tally = run_round(round_, voter, runner, limits, labelling.cluster)
                if tally.error:
                    tally.error = _with_voter_name(voter, tally.error)
                total.add(tally)
                if total.stopped:
                    break
        card = write_subsets(
            folder,
            contents,
            voters,
            consensus_only=only,
            corpus=labelling.corpus.file.name,
            corpus_sha256=str(made_from["corpus"]),
        )
        if (card and card.complete) or isinstance(total.error, InputError):
            session.finish()
    if total.reused:
        events().warn(reused_warning(total.reused).text)
    unexplained = CrisisbenchError("Some posts got no answer.")
    error = None if card and card.complete else total.error or unexplained
    return Labelled(card, total.sent, total.cached, total.spent, error)


def _renew_votes(
    folder: LabelFolder,
    contents: Contents,
    voters: Sequence[Voter],
    session: Session,
    limits: Limits,
) -> int:
    """Drop a finished folder's votes by models that can change. Return how many --cache kept."""
    changeable = [place for place, voter in enumerate(voters) if not is_pinned(voter.deployment)]
    if limits.use_cache or not changeable:
        return len(changeable) * sum(contents.sizes)
    session.begin(resume=limits.use_cache is None)
    for place in () if session.resumed else changeable:
        folder.forget_votes(place)
    return 0


def _preview(labelling: Labelling, limits: Limits) -> LabellingPreview:
    """Check the corpus and the folder, and count what would be sent. Write nothing."""
    voters, made_from, limits = _prepare(labelling, limits)
    LabelFolder(labelling.out.expanduser()).check(made_from)
    preview = LabellingPreview([])
    for position, voter in enumerate(voters):
        late = labelling.consensus_only and position > len(voters) // 2
        preview.voters.append(VoterPreview(voter.config.name, late, voter.deployment.provider))
    spec = voters[0].config.spec
    with Runner(limits) as runner:
        for chunk in read_chunks(labelling.corpus, spec, labelling.chunk_size, preview.remarks):
            posts = [post for post in chunk if post.turns]
            preview.rows += len(posts)
            preview.empty += len(chunk) - len(posts)
            for voter, total in zip(voters, preview.voters, strict=True):
                subject = Subject(total.name, spec.name, "corpus")
                part = preview_jobs(subject, [voter.job(posts)], runner)
                total.messages = part.messages
                if total.estimate and part.estimate:
                    total.estimate += part.estimate
                else:
                    total.estimate = part.estimate
    return preview


def _prepare(
    labelling: Labelling, limits: Limits
) -> tuple[list[Voter], dict[str, JsonValue], Limits]:
    """Return the voters, all that their labels depend on, and the limits with their prices."""
    if labelling.cluster:
        require_ray()
    corpus, spec = labelling.corpus, load_spec(labelling.benchmark)
    decoding = labelling.decoding.with_default_context(spec.context)
    routed = route_options(labelling.models, labelling.options, events().warn)
    choices = [choose_model(name, decoding, routed[name]) for name in labelling.models]
    limits = limits_for(choices, limits)
    given = prompt_settings(labelling.decoding, spec.context, labelling.prompt, limits)
    made_from: dict[str, JsonValue] = {
        "corpus": corpus.digest(),
        "columns and limit": corpus.model_dump(
            mode="json", exclude={"file"}, exclude_defaults=True
        ),
        "benchmark": spec.name,
        "taxonomy": digest(
            spec.model_dump(
                mode="json",
                include={"taxonomy", "columns", "strip_suffix"},
                exclude={"taxonomy": {"ordered"}},
                exclude_defaults=True,
            )
        ),
    }
    folder = LabelFolder(labelling.out.expanduser())
    voters: list[Voter] = []
    for position, (name, choice) in enumerate(zip(labelling.models, choices, strict=True)):
        prompt = labelling.prompt or kept_prompt(folder.method_of(position), spec)
        config = VoterConfig(without_secrets(name), choice, spec, prompt, labelling.label_map)
        voter = prepare_voter(config, given)
        if _identity_without_path(voter) in map(_identity_without_path, voters):
            raise InputError(
                f"{config.name} is given twice, and would vote twice. Give each model once."
            )
        voters.append(voter)
        made_from[f"model {position + 1}"] = voter.identity
        _check_limits(voter, labelling, limits)
    if labelling.label_map and not any("map" in voter.deployment.sent for voter in voters):
        events().warn("--map has no effect, because none of these models uses it.")
    if labelling.consensus_only and len(voters) < 3:
        events().warn("--consensus-only has no effect with fewer than three models.")
    if labelling.cluster and all(isinstance(voter.prepared.model, HostedModel) for voter in voters):
        raise InputError(
            "--ray-workers is for open models and detectors, but every model here is hosted. Leave "
            "it out. To use several servers, repeat --base-url."
        )
    return voters, made_from, limits


def _identity_without_path(voter: Voter) -> dict[str, JsonValue]:
    """Identify a voter without its folder's path, so that a copy counts as the same model."""
    path = "model" if kind_of(voter.deployment.provider) == "trained" else "adapter"
    return voter.identity | {path: None}


def _check_limits(voter: Voter, labelling: Labelling, limits: Limits) -> None:
    """Validate a voter's limits before any voter is paid for."""
    if voter.prompter:
        Runner(limits).check_limits(voter.prepared.chat)
    backend = voter.deployment.sent.get("distributed_executor_backend")
    if labelling.cluster and backend == "ray":
        raise InputError(
            "--ray-workers puts a whole model on each worker, and vLLM's Ray back end spreads one "
            "model over several. Use one of the two."
        )


def _other_size(contents: Contents, chunk_size: int) -> bool:
    """Return whether the folder has another chunk size. A chunk omits rows with no text."""
    largest = max(contents.sizes, default=0)
    return largest > chunk_size or (
        len(contents.sizes) > 1 and largest + contents.empty < chunk_size
    )


@without_column_flag()
def _store_corpus(labelling: Labelling, voters: Sequence[Voter], folder: LabelFolder) -> Contents:
    remarks: Counter[str] = Counter()
    spec = voters[0].config.spec
    chunks = read_chunks(labelling.corpus, spec, labelling.chunk_size, remarks)
    return folder.store_posts(chunks, remarks)


def _with_voter_name(voter: Voter, error: CrisisbenchError) -> CrisisbenchError:
    kind = InputError if isinstance(error, InputError) else CrisisbenchError
    return kind(f"{voter.config.name}: {error}")
