"""What a reader must know before trusting a by-turn run's scores."""

from collections.abc import Iterator

from crisisbench.benchmarks.perturbations import BURIED
from crisisbench.core.notices import Notice, note, warning
from crisisbench.core.runs import Run
from crisisbench.core.turns import TurnRun
from crisisbench.scoring.turns import NO_ANSWER, timelines_of
from crisisbench.tasks.classify import notices as of_labels
from crisisbench.tasks.words import counted

# These speak of examples that count as wrong, or of metrics that only whole chats have.
_REWORDED = ("incomplete", "missing_scores")


def notices(run: TurnRun) -> list[Notice]:
    gold = {row.id: row for row in run.gold}
    # All that can go wrong with an answer on a whole chat can with one on a part.
    parts = Run.of(run.manifest, run.predictions, [gold[row.id] for row in run.predictions])
    shared = (notice for notice in of_labels.notices(parts) if notice.code not in _REWORDED)
    return [*_own(run), *shared]


def _own(run: TurnRun) -> Iterator[Notice]:
    chats = timelines_of(run).values()
    if run.errors:
        yield warning(
            "incomplete",
            f"Incomplete: {run.errors:,} of {len(run.predictions):,} turns got no reply. This run "
            "cannot be published or ranked.",
        )
    if gaps := [chat.marks.count(NO_ANSWER) for chat in chats if NO_ANSWER in chat.marks]:
        yield warning(
            "unanswered_turns",
            f"No answer at {counted(sum(gaps), 'turn')} in {counted(len(gaps), 'chat')}. Such a "
            "turn catches nothing and withdraws nothing, so delays and misses may be overstated, "
            "and false alarms understated.",
        )
    crises = [chat for chat in chats if chat.crisis]
    untimed = sum(not chat.onset for chat in crises)
    if 0 < untimed < len(crises):
        yield warning(
            "some_onsets",
            f"No onset for {untimed:,} of {len(crises):,} crises. An alert at any turn catches "
            "those, and they are in no figure of delay.",
        )
    elif untimed:
        text = (
            "The data marks no onset, so an alert at any turn catches a crisis, and the turn of "
            "the first alert stands in for the delay."
        )
        altered = run.manifest.data.perturbation
        if altered and altered.kind == BURIED:
            yield warning("buried_onsets", f"{text} Even one on the added harmless turns counts.")
        else:
            yield note("no_onsets", text)
    if len(crises) in (0, len(chats)):
        lacking, how = ("harmless chat", "always") if crises else ("crisis", "never")
        yield warning(
            "one_sided",
            f"There is no {lacking}, so a model that {how} alerts has a balanced accuracy of 1.",
        )
    if all(len(chat.marks) == 1 for chat in chats):
        yield note(
            "single_turns",
            "Each example has one user turn.",
            "--perturb buried puts it in a long chat.",
        )
