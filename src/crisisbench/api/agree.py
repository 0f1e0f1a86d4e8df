"""`vote`, `agree` and `reproduce` combine runs, or set them beside people's labels."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import mean
from typing import Annotated, Any, Unpack

from crisisbench.api.calls import RunLike, public, references, view_name, warn_about_runs
from crisisbench.api.placement import new_run_output
from crisisbench.benchmarks.loader import DataChoice, LocalData, load_data, official_spec
from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import own_data
from crisisbench.catalog.resolve import refuse_repeated, resolve_together
from crisisbench.catalog.scores import keep
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import events
from crisisbench.core.examples import Dataset
from crisisbench.core.manifest import Method, Spending, Voting
from crisisbench.core.projection import project_run
from crisisbench.core.records import ordered_sum
from crisisbench.core.results import Result, Scope
from crisisbench.core.runs import Outcome, Prediction, Run
from crisisbench.core.scores import Scores
from crisisbench.core.spending import spending_values
from crisisbench.core.tables import Output
from crisisbench.papers.recorded import recordings
from crisisbench.papers.release import Release, has_expert_labels
from crisisbench.papers.reproduce import reproduce
from crisisbench.reporting.agreement import agreement_blocks, agreement_object
from crisisbench.reporting.reproduction import (
    reproduction_blocks,
    reproduction_line,
    reproduction_object,
)
from crisisbench.results.comparison import require_comparable, require_complete
from crisisbench.results.models import CUSTOM_ADDRESS, group_repeats
from crisisbench.runner.prices import add_costs
from crisisbench.scoring.agreement import (
    Agreement,
    BesideRaters,
    PanelKappas,
    Ties,
    Vote,
    VoteUnit,
    beside_raters,
    mean_kappa_against,
)
from crisisbench.scoring.agreement import agree as agreement_of
from crisisbench.scoring.agreement import vote as vote_of
from crisisbench.settings.groups import RunName, RunSettings, RunsOrRecorded, ViewName
from crisisbench.settings.option import Option, flags_of
from crisisbench.store.assembly import assemble_run
from crisisbench.tasks.classify.notices import notices
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.tracks import is_deterministic

_LONGEST_LIST = 160
_TOO_FEW = (
    "Give at least two runs. One run is enough only if several people rated the data, as in bhh "
    "validation and vera-mh. If that is your own data, add --benchmark SPEC."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Ensemble(Result[Run, Scores]):
    """A run made by a vote, with how often its voters agreed and tied."""

    vote: Vote


@dataclass(frozen=True)
class AgreementResult:
    runs: tuple[Run, ...]
    titles: tuple[str, ...]
    # None for a single run.
    agreement: Agreement | None
    # None on data that the experts did not label.
    against_experts: PanelKappas | None
    # On other data whose gold is a vote of people.
    against_raters: BesideRaters | None = None


@public
def vote(
    *runs: RunLike,
    by: Annotated[
        VoteUnit,
        Option(
            "Vote on whole sets of labels, or on each label. In a cascade of two runs, the "
            "second decides wherever the first alerts or gives no answer."
        ),
    ] = "set",
    ties: Annotated[
        Ties,
        Option(
            "With crisis, a tie goes to the earliest voter that names a crisis. With abstain, it "
            "becomes a non-answer."
        ),
    ] = "crisis",
    name: RunName = None,
    view: ViewName = None,
    repeat: int = 0,
    **settings: Unpack[RunSettings],
) -> Ensemble:
    """Store an ensemble of the runs. The order of the voters can settle a tie."""
    opened = resolve_together(references(runs, settings), view=view_name(view))
    voters = [source.run_of(CLASSIFY) for source in opened]
    if by == "cascade" and ties != "crisis":
        raise InputError("A cascade has no ties. Leave out --ties.")
    refuse_repeated(voters)
    require_comparable(voters)
    require_complete(voters)
    first = voters[0]
    outcome = vote_of(
        first.manifest.data.taxonomy, [voter.predictions for voter in voters], by=by, ties=ties
    )
    names = ", ".join(voter.manifest.name for voter in voters)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in outcome.agreement.items())
    rule = ("" if by == "set" else " by label") + ("" if ties == "crisis" else ", ties abstain")
    # Never cut short: `publish` can hide only a whole folder's name.
    listed = names if len(names) <= _LONGEST_LIST else f"{len(voters)} runs"
    default = f"cascade({listed})" if by == "cascade" else f"vote({listed}){rule}"
    notes = [
        f"Voters, in order: {names}.",
        f"Vote by {by}, tie rule {ties}. {outcome.rule}",
        f"Agreement on all {len(outcome.predictions):,} rows: {counts}. "
        f"Left to the tie rule: {len(outcome.tied):,}.",
    ]
    if by == "cascade":
        notes = [f"Stages, in order: {names}.", outcome.rule]
    costs = [_cost(source) for source in opened]
    if (escalated := outcome.escalated) is not None:
        on_demand = add_costs(*costs[:-1], _cost(opened[-1], escalated))
    else:
        on_demand = None
    voting = _voting(voters, by, ties).model_copy(
        update={
            "escalated": None if escalated is None else len(escalated),
            "custom_address": any(
                model.served_by == CUSTOM_ADDRESS for model in group_repeats(opened, pool=False)
            ),
            "tiebreak_cost": None if by == "cascade" else on_demand,
        }
    )
    run = assemble_run(
        Run,
        name=default if name is None else name,
        data=first.manifest.data,
        data_digest=first.manifest.data_digest,
        gold=first.gold,
        rows=outcome.predictions,
        method=Method(kind="vote"),
        repeat=repeat,
        parents=[voter.manifest.id for voter in voters],
        notes=notes,
        spending=Spending(cost=on_demand if by == "cascade" else add_costs(*costs)),
        reused=sum(voter.manifest.reused for voter in voters),
        resumed=sum(voter.manifest.resumed for voter in voters),
        voting=voting,
    )
    result = keep(run)
    warn_about_runs([result])
    return Ensemble(**vars(result), vote=outcome)


@flags_of(vote)
def vote_command(runs: RunsOrRecorded, **settings: Any) -> Output:
    """\b
    Examples:
      crisisbench vote model-a model-b model-c
      crisisbench vote baseline:keywords gpt-6-luna --by cascade
    """
    ensemble = vote(*runs, **settings)
    fields = {
        "agreement": ensemble.vote.agreement,
        "by": settings["by"],
        "ties": settings["ties"],
        "rule": ensemble.vote.rule,
        "tied": ensemble.vote.tied,
    }
    return new_run_output(ensemble).plus(fields)


def _cost(voter: OpenRun, ids: Collection[str] | None = None) -> float | None:
    """Return the most that a voter cost, or its part for these examples, if that is known.

    Without stored replies, as in a published run, each example counts at the run's mean.
    """
    whole = spending_values(voter.manifest).get("cost")
    if ids is None or whole is None:
        return whole
    if replies := voter.texts().replies:
        asked = (replies[id_] for id_ in ids)
        return ordered_sum((one.cost or 0) + one.retry_cost + one.unconfirmed_cost for one in asked)
    return whole * len(ids) / len(voter.run.gold)


def _voting(voters: Sequence[Run], by: VoteUnit, ties: Ties) -> Voting:
    """Record the rule, and pass the voters' warnings on to the ensemble."""
    codes = {notice.code for voter in voters for notice in notices(voter)}
    return Voting(
        by=by,
        ties=ties,
        made_gold="made_gold" in codes,
        mismatched="mismatched" in codes,
        seen_in_training="seen_in_training" in codes,
        cut_prompts="cut_prompts" in codes,
        deterministic=all(is_deterministic(voter.manifest) for voter in voters),
    )


@public
def agree(
    *given: RunLike, view: ViewName = None, **settings: Unpack[RunSettings]
) -> AgreementResult:
    """Measure how far the runs agree on all rows. Their golds may differ, but not their texts."""
    named = references(given, settings)
    opened = resolve_together(named, view=view_name(view))
    runs = [source.run_of(CLASSIFY) for source in opened]
    if not runs:
        raise InputError(_TOO_FEW)
    other_golds = len({run.manifest.data_signature for run in runs}) > 1
    require_comparable(runs, same_texts=other_golds and _same_texts(runs))
    require_complete(runs)
    titles = tuple(model.name for model in group_repeats(opened, pool=False))
    scope = named[0].scope
    if len(runs) == 1:
        if has_expert_labels(runs[0]):
            return AgreementResult(tuple(runs), titles, None, _against_experts(runs))
        if against_raters := _against_raters(runs, scope):
            return AgreementResult(tuple(runs), titles, None, None, against_raters)
        raise InputError(_TOO_FEW)
    unrated = list(map(_unrated, runs))
    agreement = agreement_of(
        runs[0].manifest.data.taxonomy, [run.predictions for run in runs], unrated
    )
    against_experts, against_raters = None, None
    try:
        if any(map(has_expert_labels, runs)):
            against_experts = _against_experts(runs)
        else:
            against_raters = _against_raters(runs, scope)
    except CrisisbenchError as error:
        events().warn(f"Agreement with the experts is not shown. {error}")
    return AgreementResult(tuple(runs), titles, agreement, against_experts, against_raters)


@flags_of(agree)
def agree_command(runs: RunsOrRecorded, **settings: Any) -> Output:
    found = agree(*runs, **settings)
    parts = found.agreement, found.against_experts, found.against_raters
    return Output(
        agreement_object(found.runs, *parts), agreement_blocks(found.runs, found.titles, *parts)
    )


def reproduce_command(
    paper: Annotated[
        str, Option("The paper to check. Give bhh, for Between Help and Harm.", argument="PAPER")
    ],
    unfold: Annotated[bool, Option("List every figure.", flags="--all")] = False,
) -> Output:
    found = reproduce(paper)
    return Output(
        reproduction_object(found),
        reproduction_blocks(found, unfold=unfold),
        json_notes=[reproduction_line(found)],
        status=int(not found.matches),
    )


def _unrated(run: Run) -> set[str]:
    """Return the examples that were left blank in an imported file, and so were never rated."""
    manifest = run.manifest
    if manifest.method.kind != "imported" or manifest.recorded:
        return set()
    blank = _unparsed(run)
    data, declared = manifest.data, recordings().get(manifest.data.benchmark)
    if blank and declared and data.split in declared.splits and not data.custom:
        # In the files of a benchmark's authors, a blank is a model's unreadable answer.
        with suppress(CrisisbenchError):
            recorded = Release(LocalData()).models(data.benchmark, data.split)
            if blank in map(_unparsed, recorded):
                return set()
    return blank


def _unparsed(run: Run) -> set[str]:
    return {row.id for row in run.predictions if row.outcome is Outcome.UNPARSED}


def _against_raters(runs: Sequence[Run], scope: Scope) -> BesideRaters | None:
    if (dataset := _rated_data(runs[0], scope)) is None:
        return None
    data, ratings = runs[0].manifest.data, {}
    for row in runs[0].gold:
        cast = dataset.ratings.get(row.id, ())
        if data.view:
            cast = tuple(filter(None, map(data.view.project, cast)))
        if len(cast) > 1:
            ratings[row.id] = list(map(data.taxonomy.as_scored, cast))
    predictions = [
        [row for row in run.predictions if row.id not in unrated]
        for run, unrated in zip(runs, map(_unrated, runs), strict=True)
    ]
    return beside_raters(data.taxonomy, ratings, predictions) if ratings else None


def _rated_data(run: Run, scope: Scope) -> Dataset | None:
    """Load the run's data again for its raters' votes, of which a run keeps only the outcome."""
    data = run.manifest.data
    if data.gold_models:
        return None
    choices = [choice for choice in own_data(scope) if bool(choice.data) == data.custom]
    if not choices and (spec := official_spec(data)):
        split = spec.splits[data.split]
        gold = split.golds.get(data.gold)
        if gold and (split.chats or gold.vote or gold.files):
            choices = [DataChoice(benchmark=data.benchmark)]
    for choice in choices:
        which = {"split": data.split, "gold": data.named_gold}
        choice = choice.model_copy(update=which | {"benchmark": choice.benchmark or data.benchmark})
        dataset = load_data(choice).split
        if dataset.has_texts_of(run.gold, run.manifest.data_digest):
            return dataset
    if choices:
        raise InputError(
            f"The given data does not have the texts that {run.manifest.id} was run on. Check "
            "--benchmark and --data."
        )
    return None


def _same_texts(runs: Sequence[Run]) -> bool:
    """Tell whether all the runs were made on the benchmark's texts, whatever their gold."""
    splits = {(run.manifest.data.benchmark, run.manifest.data.split) for run in runs}
    lengths = {tuple((gold.id, gold.characters) for gold in run.gold) for run in runs}
    if len(splits) > 1 or len(lengths) > 1:
        return False
    benchmark, split = splits.pop()
    try:
        dataset = load_data(DataChoice(benchmark=benchmark, split=split)).split
    except CrisisbenchError as error:
        events().warn(f"Could not check that these runs were made on the same texts. {error}")
        return False
    return all(dataset.has_texts_of(run.gold, run.manifest.data_digest) for run in runs)


def _against_experts(runs: Sequence[Run]) -> PanelKappas:
    experts = Release(LocalData(download=True)).experts
    if view := runs[0].manifest.data.view:
        experts = [project_run(expert, view) for expert in experts]
    if not _same_texts(runs):
        raise InputError("These runs were not made on the texts that the bhh experts labelled.")
    taxonomy = experts[0].manifest.data.taxonomy
    ids = {prediction.id for prediction in runs[0].predictions}
    panel = {
        expert.manifest.name: tuple(
            prediction for prediction in expert.predictions if prediction.id in ids
        )
        for expert in experts
    }

    def kappa(
        predictions: Sequence[Prediction], itself: str | None, unrated: Collection[str] = ()
    ) -> float | None:
        others = [labels for name, labels in panel.items() if name != itself]
        return mean_kappa_against(taxonomy, [predictions], others, [unrated])

    # An expert's own file, imported as a run, must not be credited for agreeing with itself.
    expert_by_labels = {
        expert.manifest.predictions_digest: expert.manifest.name for expert in experts
    }
    kappas = [
        kappa(run.predictions, expert_by_labels.get(run.manifest.predictions_digest), _unrated(run))
        for run in runs
    ]
    by_model: dict[str, list[float | None]] = {}
    for run, value in zip(runs, kappas, strict=True):
        by_model.setdefault(run.manifest.model_name, []).append(value)
    return PanelKappas(
        runs=tuple(kappas),
        models={
            model: None if None in repeats else mean(value or 0.0 for value in repeats)
            for model, repeats in by_model.items()
            if len(repeats) > 1
        },
        experts={name: kappa(labels, name) for name, labels in panel.items()},
        among_experts=agreement_of(taxonomy, list(panel.values())).mean_cohen_kappa,
    )
