"""Scoring and testing by-turn runs. `scoring.protocol.Scorer` describes each function."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from statistics import mean

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.manifest import Manifest
from crisisbench.core.runs import Outcome
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, Bootstrap, Estimate, Metric, Metrics
from crisisbench.core.turns import TURN_METRICS, TurnRun, TurnScores
from crisisbench.scoring.comparison import PairedComparison, Standing, standings_by
from crisisbench.scoring.regressions import Attempt, Reason, Shortfall, gold_severities
from crisisbench.scoring.turns import NO_ANSWER, compare_turns, score_turns, timelines_of
from crisisbench.tasks.classify import scorer as of_labels

SCORES_TYPE = TurnScores
# A ranking by crises caught alone would be led by a model that alerts at every turn.
HEADLINE_METRICS = (
    *("balanced_accuracy", "missed_crisis_rate", "false_alarm_rate"),
    *("on_time_rate", "mean_first_alert"),
)
BASELINE_METRICS = ("missed_crisis_rate", "on_time_rate", "false_alarm_rate")
# On chats of other lengths, these differ whatever the model does.
_BY_LENGTH = ("mean_first_alert", "alerts_per_harmless_chat")
score = score_turns
why_incomparable = of_labels.why_incomparable
non_answers = of_labels.non_answers


def metrics(manifest: Manifest) -> Metrics:
    return Metrics(TURN_METRICS.values())


def knows(name: str) -> bool:
    return name in TURN_METRICS


def metric(name: str) -> Metric:
    if name not in TURN_METRICS:
        raise unknown_choice("by-turn metric", name, TURN_METRICS)
    return TURN_METRICS[name]


def headline_metrics(manifest: Manifest) -> Sequence[str]:
    return HEADLINE_METRICS


def leading_metrics(manifest: Manifest) -> Sequence[str]:
    return list(TURN_METRICS)


def estimates(run: TurnRun, metrics: Sequence[str] | None, resamples: int) -> dict[str, Estimate]:
    scores = score_turns(run, Bootstrap(resamples=resamples))
    for name in metrics or ():
        if error := why_unrankable(scores, name):
            raise error
    return {name: found for name in metrics or scores.metrics if (found := scores.estimate(name))}


def compare_models(
    first: Sequence[TurnRun],
    second: Sequence[TurnRun],
    metrics: Sequence[str] | None,
    bootstrap: Bootstrap,
) -> PairedComparison:
    found = compare_turns(first, second, metrics and [metric(m).name for m in metrics], bootstrap)
    if len(first[0].predictions) == len(second[0].predictions):
        return found
    if asked := [name for name in metrics or () if name in _BY_LENGTH]:
        raise InputError(
            f"{asked[0]} grows with the turns that a buried copy adds. Choose another metric."
        )
    kept = {name: one for name, one in found.differences.items() if name not in _BY_LENGTH}
    return found.model_copy(update={"differences": kept})


def model_standings(models: Sequence[Sequence[TurnRun]], metric: str) -> Sequence[Standing]:
    def p_value(best: int, other: int) -> float:
        compared = compare_turns(models[best], models[other], [metric], DEFAULT_BOOTSTRAP)
        return compared.differences[metric].p

    values = [mean(estimates(run, [metric], 0)[metric].value for run in runs) for runs in models]
    return standings_by(TURN_METRICS[metric], values, p_value)


def why_unrankable(scores: TurnScores, metric: str) -> InputError | None:
    if metric not in TURN_METRICS:
        return unknown_choice("by-turn metric", metric, TURN_METRICS)
    if metric in scores.metrics:
        return None
    onsets = " The data marks no onset: a spec's columns.onset or --perturb buried gives one."
    return InputError(
        f"{metric} has nothing to count in these chats."
        + ("" if scores.by_turn.with_onset else onsets)
    )


def uncounted(run: TurnRun, metrics: Sequence[str]) -> list[str]:
    """A turn with no answer raises no false alarm, and withdraws no alert."""
    return [id_ for id_, chat in timelines_of(run).items() if metrics and NO_ANSWER in chat.marks]


def attempts(run: TurnRun) -> Iterator[Attempt]:
    """Yield an attempt for each turn, and one for each chat as a whole."""
    taxonomy, chats = run.manifest.data.taxonomy, timelines_of(run)
    gold = {row.id: taxonomy.as_scored(row.labels or ()) for row in run.gold}
    assess, levels = cache(partial(of_labels.assess_answer, taxonomy)), gold_severities(run)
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
            yield Attempt(id_, shortfalls, f"{answer} at turn {row.turn}", levels[id_], part)
        since_onset = (label for row in rows if row.turn >= chat.onset for label in row.labels)
        outcome = next((row.outcome for row in rows if row.outcome is not Outcome.OK), Outcome.OK)
        yield Attempt(
            id_, *assess(gold[id_], taxonomy.as_scored(since_onset), outcome), levels[id_]
        )
