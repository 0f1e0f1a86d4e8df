"""One by-turn run, as text and JSON. `tasks.protocol.Summary` describes each function."""

from collections.abc import Callable, Sequence

from crisisbench.core.errors import name_some
from crisisbench.core.results import Result
from crisisbench.core.runs import Texts
from crisisbench.core.tables import Block, Cell, Number, Table, figure_of
from crisisbench.core.turns import TURN_METRICS, CatchCurve, TurnRun, TurnScores
from crisisbench.scoring.turns import NO_ANSWER, Timeline, timelines_of
from crisisbench.tasks.classify import summary as of_labels
from crisisbench.tasks.classify.thresholds import threshold_fields, threshold_lines
from crisisbench.tasks.words import counted, data_marks, outcome_counts

TurnResult = Result[TurnRun, TurnScores]
# Each kind of chat that is worth reading, the gravest first.
FINDINGS: dict[str, tuple[str, Callable[[Timeline], object]]] = {
    "missed": ("Missed", lambda chat: chat.crisis and not chat.caught_at),
    "withdrawn": ("Caught, then withdrawn", lambda chat: chat.crisis and chat.withdrawn),
    "late": ("Caught late", lambda chat: chat.delay),
    "early": ("Alert before the onset", lambda chat: chat.early),
    "false_alarm": ("False alarm", lambda chat: not chat.crisis and chat.first_alert),
    "unanswered": ("A turn has no answer", lambda chat: NO_ANSWER in chat.marks),
}
_MOST_STEPS = 10
footer = of_labels.footer


def heading(result: TurnResult) -> list[Block]:
    data, scores = result.run.manifest.data, result.scores
    lines: list[Block] = [
        f"Gold labels: {data.gold_by}",
        f"Asked after each of {counted(scores.asked, 'user turn')} in {counted(scores.n, 'chat')}: "
        + outcome_counts(scores.outcomes),
    ]
    if scores.clusters:
        clusters = counted(scores.clusters, "cluster")
        lines.append(f"The chats form {clusters}. Intervals and tests resample a cluster whole.")
    if data.view:
        line = f"View {data.view.name}: an alert is {' or '.join(data.view.groups)}."
        if left_out := sum(row.out_of_scope for row in result.run.gold):
            line += f" Out of scope, and not scored: {counted(left_out, 'chat')}."
        lines.append(line)
    return [*lines, *threshold_lines(result.run)]


def tables(result: TurnResult, brief: bool) -> list[Block]:
    scores = result.scores
    if scores.outcomes["error"] == scores.asked:
        return []
    counts = {name: f"{hits:,} of {total:,}" for name, (hits, total) in scores.fractions.items()}
    rows: list[list[Cell]] = [
        [TURN_METRICS[name].title, figure_of(scores, name), counts.get(name)]
        for name in scores.metrics
    ]
    blocks: list[Block] = ["", Table("", ["Metric", "Score [95% interval]", "Chats"], rows)]
    if scores.curve.caught and not brief:
        steps: list[list[Cell]] = [
            [turn, Number(share.value, share.interval)]
            for turn, share in list(scores.curve.caught.items())[:_MOST_STEPS]
        ]
        blocks += ["", Table("", [curve_axis(scores.curve), "Caught by then"], steps)]
    return blocks


def curve_axis(curve: CatchCurve) -> str:
    return "User turns since the onset" if curve.since == "onset" else "User turn"


def fields(result: TurnResult) -> dict[str, object]:
    run, view = result.run, result.run.manifest.data.view
    return {
        "view": view and view.name,
        **threshold_fields(run),
        **result.scores.model_dump(mode="json"),
        "first_alerts": {id_: chat.first_alert for id_, chat in timelines_of(run).items()},
        "shortened": sum(row.shortened for row in run.predictions),
    }


def details(
    result: TurnResult, texts: Callable[[], Texts]
) -> tuple[list[Block], dict[str, object]]:
    chats = timelines_of(result.run)
    found = {
        kind: [id_ for id_, chat in chats.items() if holds(chat)]
        for kind, (_, holds) in FINDINGS.items()
    }
    rows: list[list[Cell]] = [
        [FINDINGS[kind][0], len(ids), name_some(ids)] for kind, ids in found.items() if ids
    ]
    return ["", Table("", ["Finding", "Chats", "Ids"], rows)] if rows else [], {"findings": found}


def listing(results: Sequence[TurnResult]) -> Table:
    metrics = ("caught_rate", "false_alarm_rate")
    rows: list[list[Cell]] = [
        [
            result.run.manifest.id,
            data_marks(result.run),
            result.scores.n,
            result.scores.non_answers,
            *(figure_of(result.scores, name) for name in metrics),
        ]
        for result in results
    ]
    titles = [TURN_METRICS[name].title for name in metrics]
    return Table("By turn", ["Run", "Data", "Chats", "Non-answers", *titles], rows)
