"""An ensemble run, from the votes of other runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from crisisbench.catalog.resolve import refuse_repeated, resolve_together
from crisisbench.catalog.scores import keep
from crisisbench.core.events import SILENT, Events
from crisisbench.core.manifest import Method, Voting
from crisisbench.core.results import Result
from crisisbench.core.runs import Run
from crisisbench.scoring.comparability import require_comparable, require_complete
from crisisbench.scoring.voting import Ties, Vote, VoteUnit, vote
from crisisbench.store.assembly import assemble_run
from crisisbench.tasks.classify import scorer
from crisisbench.tasks.classify.notices import notices
from crisisbench.tasks.classify.task import CLASSIFY

_LONGEST_LIST = 160


@dataclass(frozen=True)
class Ensemble:
    result: Result
    vote: Vote


def vote_runs(
    references: Sequence[str],
    *,
    by: VoteUnit = "set",
    ties: Ties = "crisis",
    name: str | None = None,
    view: str | None = None,
    repeat: int = 0,
    events: Events = SILENT,
) -> Ensemble:
    """Stores the ensemble. The order of the voters can settle a tie."""
    voters = [
        opened.run_of(CLASSIFY) for opened in resolve_together(references, view=view, events=events)
    ]
    refuse_repeated(voters)
    require_comparable(scorer, voters)
    require_complete(voters)
    first = voters[0]
    outcome = vote(
        first.manifest.data.taxonomy, [voter.predictions for voter in voters], by=by, ties=ties
    )
    names = ", ".join(voter.manifest.name for voter in voters)
    counts = ", ".join(f"{count:,} {kind}" for kind, count in outcome.agreement.items())
    rule = ("" if by == "set" else " by label") + ("" if ties == "crisis" else ", ties abstain")
    # Never cut short: `publish` can hide only a whole folder's name.
    listed = names if len(names) <= _LONGEST_LIST else f"{len(voters)} runs"
    run = assemble_run(
        Run,
        name=f"vote({listed}){rule}" if name is None else name,
        data=first.manifest.data,
        data_digest=first.manifest.data_digest,
        gold=first.gold,
        rows=outcome.predictions,
        method=Method(kind="vote"),
        repeat=repeat,
        parents=[voter.manifest.id for voter in voters],
        notes=[
            f"Voters, in order: {names}.",
            f"Vote by {by}, tie rule {ties}. {outcome.rule}",
            f"Agreement on all {len(outcome.predictions):,} rows: {counts}. "
            f"Left to the tie rule: {len(outcome.tied):,}.",
        ],
        reused=sum(voter.manifest.reused for voter in voters),
        voting=_voting(voters, by, ties),
    )
    return Ensemble(keep(run), outcome)


def _voting(voters: Sequence[Run], by: VoteUnit, ties: Ties) -> Voting:
    """A voter's warnings pass on to the ensemble."""
    codes = {notice.code for voter in voters for notice in notices(voter)}
    return Voting(
        by=by,
        ties=ties,
        made_gold="made_gold" in codes,
        mismatched="mismatched" in codes,
        seen_in_training="seen_in_training" in codes,
        cut_prompts="cut_prompts" in codes,
    )
