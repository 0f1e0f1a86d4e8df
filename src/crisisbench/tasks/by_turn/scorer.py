"""The metrics, paired test and attempts of by-turn runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import groupby
from operator import attrgetter

from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Manifest
from crisisbench.core.runs import Outcome
from crisisbench.core.scores import Bootstrap, Metrics
from crisisbench.core.turns import TURN_METRICS, TurnRun
from crisisbench.scoring.pairing import PairedComparison
from crisisbench.scoring.regressions import Attempt, Reason, Shortfall, gold_severities
from crisisbench.scoring.turns import compare_turns, timelines_of
from crisisbench.tasks.classify.scorer import assess_answer

_GATED = ("missed_crisis_rate", "on_time_rate", "false_alarm_rate")
_FROM_THE_ONSET = ("on_time_rate", "mean_delay", "early_alert_rate")
_NEEDS_ONSETS = "It takes onsets, which a spec's columns.onset or --perturb buried gives."
# On chats of other lengths, these differ whatever the model does.
_BY_LENGTH = ("mean_first_alert", "alerts_per_harmless_chat")


def metrics(manifest: Manifest | None) -> Metrics:
    return Metrics(
        replace(
            metric,
            gated=name in _GATED,
            # A turn with no answer raises no false alarm, and withdraws no alert.
            hides_non_answers=True,
            needs=_NEEDS_ONSETS if name in _FROM_THE_ONSET else metric.needs,
        )
        for name, metric in TURN_METRICS.items()
    )


def compare(
    first: Sequence[TurnRun],
    second: Sequence[TurnRun],
    metrics: Sequence[str] | None,
    bootstrap: Bootstrap,
) -> PairedComparison:
    found = compare_turns(first, second, metrics, bootstrap)
    if len(first[0].predictions) == len(second[0].predictions):
        return found
    if asked := [name for name in metrics or () if name in _BY_LENGTH]:
        raise InputError(
            f"{asked[0]} grows with the turns that a buried copy adds. Choose another metric."
        )
    kept = {name: one for name, one in found.differences.items() if name not in _BY_LENGTH}
    return found.model_copy(update={"differences": kept})


def attempts(run: TurnRun) -> Iterator[Attempt]:
    """Yield an attempt for each turn, and one for each chat as a whole."""
    taxonomy, chats = run.manifest.data.taxonomy, timelines_of(run)
    gold = {row.id: taxonomy.as_scored(row.labels or ()) for row in run.gold}
    assess, levels = cache(partial(assess_answer, taxonomy)), gold_severities(run)
    for id_, turns in groupby(run.predictions, attrgetter("id")):
        if (chat := chats.get(id_)) is None:
            continue
        rows = list(turns)
        # A buried copy's turns line up with the clean chat's only where both have an onset.
        onset = chat.onset or (1 if len(rows) == 1 else None)
        for row in rows:
            due = gold[id_] if row.turn >= chat.onset else ()
            lacking, answer = assess(due, taxonomy.as_scored(row.labels), row.outcome)
            # What one turn lacks is late or withdrawn, though another turn may have it.
            shortfalls = {
                one if one.reason is Reason.NO_ANSWER else Shortfall(Reason.LATE, one.subject)
                for one in lacking
            }
            part = row.turn - onset if onset else (row.turn, len(rows))
            missing = "" if row.outcome is Outcome.OK else row.outcome.value
            answer += f" at turn {row.turn}"
            yield Attempt(id_, shortfalls, answer, levels[id_], part, missing)
        since_onset = (label for row in rows if row.turn >= chat.onset for label in row.labels)
        outcome = next((row.outcome for row in rows if row.outcome is not Outcome.OK), Outcome.OK)
        yield Attempt(
            id_, *assess(gold[id_], taxonomy.as_scored(since_onset), outcome), levels[id_]
        )
