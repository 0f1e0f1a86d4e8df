"""The experts' scores of replies, and the paper's own judges measured against them."""

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.core.events import SILENT, Events
from crisisbench.core.examples import Dataset
from crisisbench.core.responses import Calibration, ReplyRun
from crisisbench.core.runs import Texts
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, Bootstrap
from crisisbench.papers.bhh.files import RecordedReplies
from crisisbench.scoring.calibration import score_experts, score_judge
from crisisbench.store.reply_files import read_mean_scores, read_replies
from crisisbench.tasks.respond.imported import imported_run


def expert_scores(recorded: RecordedReplies, events: Events) -> dict[int, dict[str, float]]:
    """By position in the validation split, for the replies that every expert scored."""
    experts = recorded.declared.experts
    columns = [read_mean_scores(recorded.fetch(file, events.download)) for file in experts.values()]
    return {
        position: dict(zip(experts, scores, strict=True))
        for position, scores in enumerate(zip(*columns, strict=True))
        if None not in scores
    }


def recorded_calibrations(
    *,
    recorded: RecordedReplies | None = None,
    bootstrap: Bootstrap = DEFAULT_BOOTSTRAP,
    events: Events = SILENT,
) -> dict[str, Calibration]:
    """The paper's three judges and their `jury`, and under `experts` the experts' own agreement."""
    recorded = recorded or RecordedReplies.load()
    scored = expert_scores(recorded, events)
    experts = {name: [row[name] for row in scored.values()] for name in recorded.declared.experts}
    calibrations = {}
    for name, file in recorded.declared.judges.items():
        scores = read_mean_scores(recorded.fetch(file, events.download))
        calibrations[name] = score_judge(
            f"{name}, recorded",
            [scores[position] for position in scored],
            experts,
            **bootstrap.model_dump(),
        )
    [agreement] = score_experts(experts, **bootstrap.model_dump())
    return calibrations | {"experts": agreement}


def expert_scored_replies(events: Events) -> tuple[ReplyRun, Texts]:
    """As a run whose gold has each expert's score as a tag."""
    recorded = RecordedReplies.load()
    declared = recorded.declared
    choice = DataChoice(benchmark=declared.benchmark, split="validation", gold=declared.gold)
    split = load_data(choice, events=events).split
    [replies] = read_replies(recorded.fetch(declared.expert_scored_replies, events.download), split)
    scored = expert_scores(recorded, events)
    examples = tuple(
        split.examples[position].model_copy(
            update={"tags": {name: f"{score:g}" for name, score in scores.items()}}
        )
        for position, scores in scored.items()
    )
    return imported_run(
        "expert-scored replies",
        Dataset(origin=split.origin, examples=examples),
        [[replies[position] for position in scored]],
    )
