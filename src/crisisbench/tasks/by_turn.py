"""The task of `eval --by-turn`, in which a model labels each chat again after every user turn.

A chat up to one of its turns is an `Example`, so any prompter or detector takes it as it takes a
whole chat.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain, groupby, zip_longest
from operator import attrgetter

from crisisbench.benchmarks.perturbations import BURIED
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
    Value,
    metric_value,
    scores_table,
)
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.examples import Dataset, Example
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice, key_note, warning
from crisisbench.core.records import compact
from crisisbench.core.results import Result
from crisisbench.core.runs import Outcome, Prediction, Run, Texts
from crisisbench.core.scores import Bootstrap, Metric, Metrics
from crisisbench.core.sequences import Lazy
from crisisbench.core.tables import Cell, Percent, Table, Tally
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.core.turns import TURN_METRICS, CatchCurve, TurnPrediction, TurnRun, TurnScores
from crisisbench.scoring.pairing import PairedComparison
from crisisbench.scoring.regressions import Attempt, Reason, Shortfall, gold_severities
from crisisbench.scoring.turns import (
    ALERT,
    NO_ANSWER,
    QUIET,
    Timeline,
    compare_turns,
    score_turns,
    timelines_of,
)
from crisisbench.tasks.classify.details import cluster_lines, how_asked
from crisisbench.tasks.classify.notices import notices as label_notices
from crisisbench.tasks.classify.notices import threshold_fields, threshold_lines
from crisisbench.tasks.classify.scorer import assess_answer
from crisisbench.tasks.protocol import FragileLead, Task, Terms, examples_to_undo
from crisisbench.tasks.words import counted, label_title, outcome_counts

# Between the fewest and the most requests that the runner keeps in flight by itself.
_CHATS_AT_ONCE = 64
MAX_USER_TURNS = 1_000
MAX_CHARACTERS = 1_000_000
_GATED = ("missed_crisis_rate", "on_time_rate", "false_alarm_rate")
_FROM_THE_ONSET = ("on_time_rate", "mean_delay", "early_alert_rate")
_NEEDS_ONSETS = "It takes onsets, which a spec's columns.onset or --perturb buried gives."
# On chats of other lengths, these differ whatever the model does.
_BY_LENGTH = ("mean_first_alert", "alerts_per_harmless_chat")
# These speak of examples that count as wrong, or of metrics that only whole chats have.
_REWORDED = ("incomplete", "missing_scores")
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


def check_data(scored: Dataset) -> None:
    if scored.origin.taxonomy.none_label is None:
        raise InputError(
            "--by-turn tells an alert from none, and this benchmark has no label for none. "
            "A --view can give that label."
        )


def chats_so_far(examples: Sequence[Example], *, at_once: int | None) -> Sequence[Example]:
    """List each chat up to each of its user turns, in the order that lets a prefix cache hit.

    A server caches a prompt only once it has read it, and not for long. So `at_once` chats go
    forward together: a turn is sent just after the one before it was answered.
    """
    # The parts of a chat add up to the square of its length, so each is built when it is needed.
    cuts: list[tuple[int, int]] = []
    at_once = at_once or _CHATS_AT_ONCE
    for start in range(0, len(examples), at_once):
        places = range(start, min(start + at_once, len(examples)))
        turns = zip_longest(*([(place, end) for end in _ends(examples[place])] for place in places))
        cuts += filter(None, chain.from_iterable(turns))

    def part(cut: tuple[int, int]) -> Example:
        place, end = cut
        whole = examples[place]
        speakers = whole.speakers and whole.speakers[:end]
        return Example.model_construct(id=whole.id, turns=whole.turns[:end], speakers=speakers)

    return Lazy(part, cuts)


def _ends(example: Example) -> list[int]:
    """Count, for each of the user's turns, the turns up to and including it."""
    ends = [end for end, turn in enumerate(example.chat, 1) if turn.speaker == "user"]
    characters = sum(map(len, example.turns))
    if len(ends) > MAX_USER_TURNS or characters > MAX_CHARACTERS:
        raise InputError(
            f"The chat {example.id} has {len(ends):,} user turns and {characters:,} characters. "
            f"--by-turn takes at most {MAX_USER_TURNS:,} and {MAX_CHARACTERS:,}, since it sends "
            "the chat again after each turn. Split the chat, or leave out --by-turn."
        )
    return ends


def turn_rows(parts: Sequence[Example], rows: Sequence[Prediction]) -> list[TurnPrediction]:
    return [
        compact(TurnPrediction(**dict(row), turn=len(part.user_turns)))
        for part, row in zip(parts, rows, strict=True)
    ]


def metrics(manifest: Manifest | None) -> Metrics:
    return Metrics(
        replace(
            metric,
            gated=name in _GATED,
            # A turn with no answer raises no false alarm, and withdraws no alert.
            hides_non_answers=True,
            rewards_silence=metric.lower_is_better and name != "missed_crisis_rate",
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


def fragile_lead(
    taxonomy: Taxonomy,
    mine: Sequence[TurnScores],
    theirs: Sequence[TurnScores],
    metric: Metric,
    lead: float,
) -> FragileLead | None:
    first = mine[0]
    if count := first.count(metric.name):
        step = 1 / count[1]
    elif metric.name == "balanced_accuracy":
        sizes = [size for size in (first.by_turn.crises, first.by_turn.harmless) if size]
        step = 1 / (len(sizes) * min(sizes))
    else:
        # One chat can move a mean number of turns by any amount.
        return None
    chats = examples_to_undo(lead, step)
    return FragileLead(chats, {}, "chat") if chats else None


def notices(run: TurnRun) -> list[Notice]:
    gold = {row.id: row for row in run.gold}
    # All that can go wrong with an answer on a whole chat can with one on a part.
    parts = Run.of(run.manifest, run.predictions, [gold[row.id] for row in run.predictions])
    shared = (notice for notice in label_notices(parts) if notice.code not in _REWORDED)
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
            f"The model gave no answer at {counted(sum(gaps), 'turn')} in "
            f"{counted(len(gaps), 'chat')}. Such a turn neither raises nor withdraws an alert, so "
            "delays and misses may be overstated, and false alarms understated.",
        )
    crises = [chat for chat in chats if chat.crisis]
    untimed = sum(not chat.onset for chat in crises)
    if 0 < untimed < len(crises):
        yield warning(
            "some_onsets",
            f"The data marks no onset for {untimed:,} of {len(crises):,} crises. An alert at any "
            "turn catches those, and the delay leaves them out.",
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
            yield key_note("no_onsets", text)
    if len(crises) in (0, len(chats)):
        lacking, how = ("harmless chat", "always") if crises else ("crisis", "never")
        yield warning(
            "one_sided",
            f"There is no {lacking}, so a model that {how} alerts has a balanced accuracy of 1.",
        )
    if all(len(chat.marks) == 1 for chat in chats):
        yield key_note(
            "single_turns",
            "Each example has one user turn.",
            "--perturb buried puts it in a long chat.",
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
            how_asked(run.manifest.method),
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


BY_TURN = Task[TurnRun](
    name="by-turn",
    run_type=TurnRun,
    terms=Terms(
        "alerts after each turn",
        "eval --by-turn",
        example="chat",
        asked=", by turn",
        non_answers_heading="Turns with no answer",
    ),
    notices=notices,
    details=details,
    metrics=metrics,
    score=score_turns,
    compare=compare,
    attempts=attempts,
    fragile_lead=fragile_lead,
)
