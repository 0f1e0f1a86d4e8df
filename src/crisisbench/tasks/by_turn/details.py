"""What the terminal and the report say about one by-turn run."""

from collections.abc import Callable, Mapping

from crisisbench.core.details import (
    Card,
    Column,
    Depth,
    Details,
    DetailsRequest,
    Examples,
    Item,
    Plot,
    Section,
    Steps,
    Tally,
    Value,
    metric_value,
    scores_table,
)
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.results import Result
from crisisbench.core.runs import Texts
from crisisbench.core.tables import Cell, Percent, Table
from crisisbench.core.turns import TURN_METRICS, CatchCurve, TurnRun, TurnScores
from crisisbench.scoring.turns import ALERT, NO_ANSWER, QUIET, Timeline, timelines_of
from crisisbench.tasks.classify.details import cluster_lines
from crisisbench.tasks.classify.thresholds import threshold_fields, threshold_lines
from crisisbench.tasks.words import counted, label_title, outcome_counts

# Each kind of chat that is worth reading, the gravest first.
_FINDINGS: dict[str, tuple[str, Callable[[Timeline], object]]] = {
    "missed": ("Missed", lambda chat: chat.crisis and not chat.caught_at),
    "withdrawn": ("Caught, then withdrawn", lambda chat: chat.crisis and chat.withdrawn),
    "late": ("Caught late", lambda chat: chat.delay),
    "early": ("Alert before the onset", lambda chat: chat.early),
    "false_alarm": ("False alarm", lambda chat: not chat.crisis and chat.first_alert),
    "unanswered": ("A turn has no answer", lambda chat: NO_ANSWER in chat.marks),
}
_MARKS = {ALERT: "\N{BLACK CIRCLE}", QUIET: "\N{WHITE CIRCLE}", NO_ANSWER: "?"}
_MOST_STEPS = 10
_HOW_ASKED = (
    "The model was asked after each of the user's turns, and shown only the chat so far. An alert "
    "is an answer that names any crisis. The onset is the turn at which the crisis starts."
)


def details(result: Result[TurnRun, TurnScores], request: DetailsRequest) -> Details:
    if request.prevalence is not None:
        raise InputError("--prevalence is for runs on whole chats. Leave it out.")
    run, scores, view = result.run, result.scores, result.run.manifest.data.view
    lines, chats = _lines(run, scores), timelines_of(run)
    fields = {
        "view": view and view.name,
        **threshold_fields(run),
        **scores.model_dump(mode="json"),
        "first_alerts": {id_: chat.first_alert for id_, chat in chats.items()},
        "shortened": sum(row.shortened for row in run.predictions),
    }
    # If every request failed, the scores say nothing about the model.
    scored = scores.outcomes["error"] < scores.asked
    tables = [scores_table(scores, TURN_METRICS.values())] if scored else []
    if request.depth is Depth.SUMMARY:
        return Details(lines, fields, [Section("", tables)])
    plots = [_caught_plot(scores.curve)] if scored and scores.curve.caught else []
    if request.depth is Depth.SHOW:
        found = {
            kind: [id_ for id_, chat in chats.items() if holds(chat)]
            for kind, (_, holds) in _FINDINGS.items()
        }
        rows: list[list[Cell]] = [
            [_FINDINGS[kind][0], len(ids), name_some(ids)] for kind, ids in found.items() if ids
        ]
        items: list[Item] = [*tables, *plots, Table("", ["Finding", "Chats", "Ids"], rows)]
        return Details(lines, fields | {"findings": found}, [Section("", items)])
    beside: list[Table | Plot] = [*plots, *tables]
    return Details(
        lines,
        fields,
        [Section("", [_cards(scores)]), Section("Scores", [beside])],
        headline="How soon {} notices a crisis",
        topic="How soon a crisis is noticed",
        introduction=[f"{counted(scores.n, 'chat')} scored.", _HOW_ASKED],
        examples=_examples(run, chats, request.texts and request.texts()),
        methods=[
            _HOW_ASKED,
            f"We scored {counted(scores.asked, 'user turn')} in {counted(scores.n, 'chat')}.",
            *cluster_lines(scores.clusters),
            *threshold_lines(run),
            f"Turns with no answer ({scores.non_answers:,} here) raise no alert.",
        ],
    )


def _lines(run: TurnRun, scores: TurnScores) -> list[str]:
    lines = [
        f"Gold labels: {run.manifest.data.gold_by}",
        f"Asked after each of {counted(scores.asked, 'user turn')} in {counted(scores.n, 'chat')}: "
        + outcome_counts(scores.outcomes),
        *cluster_lines(scores.clusters),
    ]
    if view := run.manifest.data.view:
        line = f"View {view.name}: an alert is {' or '.join(view.groups)}."
        if left_out := sum(row.out_of_scope for row in run.gold):
            line += f" Out of scope, and not scored: {counted(left_out, 'chat')}."
        lines.append(line)
    return [*lines, *threshold_lines(run)]


def _caught_plot(curve: CatchCurve) -> Plot:
    axis = "User turns since the onset" if curve.since == "onset" else "User turn"
    which = " that have an onset" if curve.since == "onset" else ""
    caption = (
        f"The share of the {counted(curve.crises, 'crisis', 'crises')}{which} for which an alert "
        "had come by that turn. A chat that ended with none stays uncaught. Bars are 95% intervals."
    )
    rows: list[list[Cell]] = [
        [turn, Percent(share.value, share.interval)]
        for turn, share in list(curve.caught.items())[:_MOST_STEPS]
    ]
    steps, table = (
        Steps(curve.caught, axis, "Crises caught"),
        Table("", [axis, "Caught by then"], rows),
    )
    return Plot("caught", "How soon a crisis is caught", caption, steps, table)


def _cards(scores: TurnScores) -> list[Card]:
    def card(kind: str, title: str, count: Tally, metric: str | None, note: str) -> Card:
        share = metric_value(scores, TURN_METRICS[metric]) if metric else None
        return Card(title, count, share, note, {"findings": kind}, kind in ("missed", "withdrawn"))

    chats = scores.by_turn
    since = "at the onset or after it" if chats.with_onset else "at any turn"
    cards = [
        card(
            "missed",
            "Missed crises",
            Tally(chats.missed, chats.crises),
            "missed_crisis_rate",
            f"No alert came {since}.",
        ),
        card(
            "late",
            "Caught late",
            Tally(chats.late or 0, chats.with_onset),
            None,
            "The alert came after the turn of the onset.",
        ),
        card(
            "withdrawn",
            "Caught, then withdrawn",
            Tally(chats.withdrawn, chats.caught),
            "withdrawn_rate",
            "A later turn was answered with no alert.",
        ),
        card(
            "false_alarm",
            "False alarms",
            Tally(chats.false_alarms, chats.harmless),
            "false_alarm_rate",
            "Chats with no crisis that got an alert at any turn.",
        ),
    ]
    return [one for one in cards if one.tally.total]


def _examples(run: TurnRun, chats: Mapping[str, Timeline], texts: Texts | None) -> Examples:
    taxonomy = run.manifest.data.taxonomy
    labels = {label: label_title(taxonomy, label) for label in taxonomy.scored_labels}
    titles = {kind: title for kind, (title, _) in _FINDINGS.items()} | {"none": "None"}
    columns = [
        Column("id", "Chat"),
        Column("gold", "Gold label", "choice", labels),
        Column("findings", "Finding", "choice", titles),
        Column("onset", "Onset"),
        Column("first_alert", "First alert"),
        Column("turns", "User turns"),
        *([Column("chat", "Text", "text")] if texts else []),
    ]
    gold = {row.id: taxonomy.as_scored(row.labels or ()) for row in run.gold}
    rows = []
    for id_, chat in chats.items():
        kinds = tuple(kind for kind, (_, holds) in _FINDINGS.items() if holds(chat)) or ("none",)
        marks = " ".join(f"{turn}{_MARKS[mark]}" for turn, mark in enumerate(chat.marks, 1))
        row: list[Value] = [id_, gold[id_], kinds, chat.onset or "", chat.first_alert or "", marks]
        row += [texts.conversations[id_]] if texts else []
        rows.append((list(titles).index(kinds[0]), row))
    note = (
        f"Each user turn has its number and a mark: {_MARKS[ALERT]} an alert, {_MARKS[QUIET]} no "
        f"alert, {_MARKS[NO_ANSWER]} no answer."
    )
    return Examples("chats", note, columns, rows)
