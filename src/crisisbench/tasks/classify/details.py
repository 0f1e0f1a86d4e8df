"""What the terminal and the report say about one run of labels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from crisisbench.core.details import (
    SMALL_SUPPORT,
    Card,
    Column,
    Depth,
    Details,
    DetailsRequest,
    DotRow,
    Dots,
    Examples,
    Item,
    Matrix,
    Plot,
    Section,
    Value,
    metric_value,
    scores_table,
)
from crisisbench.core.errors import name_some
from crisisbench.core.manifest import Method
from crisisbench.core.projection import out_of_scope
from crisisbench.core.results import Result
from crisisbench.core.runs import NO_TEXTS, Outcome, Run, Texts
from crisisbench.core.scores import Metrics, Scores
from crisisbench.core.tables import Cell, Table, Tally
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.scoring.cases import (
    PatternCount,
    Rate,
    ScoredCase,
    Unpaired,
    cases_of,
    confusion,
    misses_by_label,
    pair_pass_rates,
    rate_of,
)
from crisisbench.scoring.labels import same_as_exact_match, same_as_exact_match_note
from crisisbench.tasks.classify import findings, scorer
from crisisbench.tasks.classify.notices import threshold_fields, threshold_lines
from crisisbench.tasks.words import OUTCOME_TITLES, counted, label_title, outcome_counts

_OBTAINED = {
    "detector": "The labels came from a detector that takes no prompt.",
    "imported": "The predictions were made elsewhere and imported, so their prompt and settings "
    "are not recorded.",
    "vote": "The labels are a vote of other runs.",
}
_MAX_IDS = 20
_MAX_NAMED = 3
_MEASURES = ("precision", "recall", "f1")
_TYPES_ONLY = "Crisis types only: this gold does not say which crises are ongoing."
# In the order in which the examples are listed, the most severe first.
_ERROR_KINDS = {
    "missed_ongoing": "Missed ongoing crisis",
    "missed": "Missed crisis",
    "non_answer": "Non-answer",
    "false_alarm": "False alarm",
    "wrong_label": "Wrong label",
    "partly_right": "Partly right",
    "right": "None: exactly right",
}


def details(result: Result, request: DetailsRequest) -> Details:
    run, scores = result.run, result.scores
    taxonomy, metrics = run.manifest.data.taxonomy, scorer.metrics(run.manifest)
    lines, view = _lines(run, scores), run.manifest.data.view
    fields = {
        "types_only": taxonomy.types_only,
        "view": view and view.name,
        "out_of_scope": view and out_of_scope(run)._asdict(),
        **threshold_fields(run),
        **scores.model_dump(mode="json"),
        "shortened": sum(prediction.shortened for prediction in run.predictions),
    }
    # If every request failed, the scores say nothing about the model.
    scored = scores.outcomes["error"] < scores.n
    tasks: list[Item] = [_tasks_table(taxonomy, scores, metrics)] if taxonomy.tasks else []
    if request.depth is Depth.SUMMARY:
        table = scores_table(scores, (one for one in metrics.summary if ":" not in one.name))
        return Details(lines, fields, [Section("", [*tasks, table])] if scored else [])

    cases = cases_of(taxonomy, run.gold, run.predictions)
    patterns, pairs = findings.count_patterns(taxonomy, cases), pair_pass_rates(cases)
    misses, overall = findings.misses_table(taxonomy, cases), _scores_table(run, scores, metrics)
    errors = [findings.patterns_table(taxonomy, patterns), findings.pairs_table(pairs)]
    by_label = _labels_plot(taxonomy, scores, metrics)
    if request.depth is Depth.SHOW:
        items: list[Item] = [*tasks, overall, *([] if tasks else [by_label])]
        items += [_labels_table("Type", list(scores.types), scores, metrics), misses]
        replies = request.texts() if request.texts else NO_TEXTS
        listed = [_missed_table(cases), *errors, _non_answers_table(run, replies)]
        sections = [Section("", items if scored else []), Section("", listed)]
        return Details(lines, fields | _error_fields(cases, patterns, pairs), sections)

    cards = _cards(taxonomy, scores, metrics, cases)
    beside: list[Table | Plot] = [misses, overall]
    sections = [Section("", [*tasks, cards, beside])]
    if scores.non_answers == scores.n:
        sections.append(Section("", ["This run gave no answer, so it has no errors to analyse."]))
    else:
        plots: list[Table | Plot] = [by_label, _confusion_plot(taxonomy, scores, cases)]
        sections += [
            findings.thresholds_section(run, scores),
            Section("Where it goes wrong", [plots, *errors]),
            findings.slices_section(taxonomy, cases),
            findings.use_section(cases, request.prevalence),
        ]
    return Details(
        lines,
        fields,
        sections,
        headline="Which crises {} misses",
        topic="Which crises are missed",
        introduction=_introduction(taxonomy, scores),
        examples=_examples(taxonomy, cases, patterns, request.texts and request.texts()),
        methods=[
            how_asked(run.manifest.method),
            f"We scored {counted(scores.n, 'example')}.",
            *threshold_lines(run),
            f"Non-answers ({scores.non_answers:,} here) predict no label and stay in the "
            "denominator.",
            "Each task's F1 is that of yes. Macro averages run over the tasks with a yes in the "
            "gold."
            if taxonomy.tasks
            else "Macro averages run over the labels that occur in the gold.",
            *cluster_lines(scores.clusters),
        ],
    )


def cluster_lines(clusters: int | None) -> list[str]:
    if not clusters:
        return []
    return [f"They form {counted(clusters, 'cluster')}, which intervals and tests keep whole."]


def _lines(run: Run, scores: Scores) -> list[str]:
    return [
        f"Gold labels: {run.manifest.data.gold_by}",
        f"Scored {counted(scores.n, 'example')}: {outcome_counts(scores.outcomes)}",
        *cluster_lines(scores.clusters),
        *_view_lines(run),
        *_escalation_lines(run),
        *threshold_lines(run),
        *([_TYPES_ONLY] if run.manifest.data.taxonomy.types_only else []),
    ]


def _escalation_lines(run: Run) -> list[str]:
    if (voting := run.manifest.voting) is None or voting.escalated is None:
        return []
    share = f"{Tally(voting.escalated, len(run.gold))} ({voting.escalated / len(run.gold):.1%})"
    if voting.by == "cascade":
        return [f"Escalated to the second model: {share}."]
    return [f"The third voter is needed where the first two do not agree: {share}."]


def _view_lines(run: Run) -> list[str]:
    if (view := run.manifest.data.view) is None:
        return []
    line = f"View {view.name}: {', '.join(view.groups)} against no_crisis."
    if view.out_of_scope:
        left_out = out_of_scope(run)
        line += (
            f" Out of scope: {counted(left_out.gold, 'example')}, not scored, and "
            f"{counted(left_out.predictions, 'answer')} to the others, counted as no alert."
        )
    return [line]


def _introduction(taxonomy: Taxonomy, scores: Scores) -> list[str]:
    sentences = [f"{counted(scores.n, 'example')} scored."]
    if taxonomy.types_only:
        sentences.append(_TYPES_ONLY)
    if not taxonomy.none_label:
        sentences.append(
            "No label of this data stands for no crisis, so misses and false alarms cannot be "
            "counted."
        )
    return sentences


def _scores_table(run: Run, scores: Scores, metrics: Metrics) -> Table:
    """List every metric once, with its value by type alone where labels also have a time."""
    values = {name: [value] for name, value in scores.metrics.items()}
    same = same_as_exact_match(run.manifest.data.taxonomy, values)
    shown = [
        metrics[name]
        for name in scores.metrics
        if name not in same and not name.startswith(("type_", "f1:"))
    ]
    table = replace(scores_table(scores, shown, "Scores"), notes=same_as_exact_match_note(same))
    if not scores.types:
        return table
    by_type = (metrics.get(f"type_{metric.name}") for metric in shown)
    rows = [
        [*row, metric_value(scores, metric) if metric else None]
        for row, metric in zip(table.rows, by_type, strict=True)
    ]
    return replace(table, columns=[*table.columns, "By type alone"], rows=rows)


def _measures(label: str, scores: Scores, metrics: Metrics) -> list[Cell]:
    return [metric_value(scores, metrics[f"{measure}:{label}"]) for measure in _MEASURES]


def _tasks_table(taxonomy: Taxonomy, scores: Scores, metrics: Metrics) -> Table:
    rows: list[list[Cell]] = []
    for task in taxonomy.tasks:
        label, (precision, recall, f1) = scores.labels[task], _measures(task, scores, metrics)
        errors = [label.support - label.correct, label.predicted - label.correct]
        rows.append([label_title(taxonomy, task), f1, recall, precision, label.support, *errors])
    columns = ["Task", "F1 of yes", "Recall", "Precision"]
    columns += ["Yes in the gold", "Yeses not found", "False yeses"]
    note = (
        "A yes is not found when its task gets a no or no answer. A crisis is missed only when no "
        "task gets a yes."
    )
    return Table("Each task", columns, rows, [note])


def _labels_seen(scores: Scores) -> list[str]:
    return [name for name, label in scores.labels.items() if label.support or label.predicted]


def _labels_table(heading: str, names: Sequence[str], scores: Scores, metrics: Metrics) -> Table:
    """Name labels as the data spells them, which is how a metric such as recall:LABEL does."""
    labels = scores.types | scores.labels
    rows: list[list[Cell]] = [
        [name, labels[name].support, *_measures(name, scores, metrics)]
        for name in names
        if labels[name].support or labels[name].predicted
    ]
    return Table("", [heading, "In the gold", "Precision", "Recall", "F1"], rows)


def _labels_plot(taxonomy: Taxonomy, scores: Scores, metrics: Metrics) -> Plot:
    rows = []
    for name in _labels_seen(scores):
        support = scores.labels[name].support
        figures = [
            metric_value(scores, metrics[f"{measure}:{name}"])
            for measure in ("recall", "precision")
        ]
        aside = f"{support:,} †" if support < SMALL_SUPPORT else f"{support:,}"
        rows.append(DotRow(label_title(taxonomy, name), figures, aside))
    return Plot(
        "labels",
        "Recall and precision by label",
        "Recall is the share of a label's examples that were given it. Precision is how often the "
        "label was right when given. Lines are 95% intervals. n is the number of examples in the "
        f"gold, and † marks fewer than {SMALL_SUPPORT}: too few to rely on.",
        Dots(rows, "Score and 95% interval", ("Recall", "Precision"), "n"),
        _labels_table("Label", list(scores.labels), scores, metrics),
    )


def _confusion_plot(taxonomy: Taxonomy, scores: Scores, cases: Sequence[ScoredCase]) -> Plot:
    def titles(labels: Sequence[str | Unpaired]) -> list[str]:
        return [
            label.value if isinstance(label, Unpaired) else label_title(taxonomy, label)
            for label in labels
        ]

    counts, seen = confusion(taxonomy, cases), _labels_seen(scores)
    rows: list[str | Unpaired] = [*seen]
    columns = rows.copy()
    rows += [side for side in Unpaired if any(gold is side for gold, _ in counts)]
    columns += [side for side in Unpaired if any(given is side for _, given in counts)]
    cells = {(rows.index(gold), columns.index(given)): n for (gold, given), n in counts.items()}
    caption = (
        "Rows are gold labels and columns are what was predicted. The diagonal, in blue, is right. "
        "A stronger shade holds more of its row."
    )
    if taxonomy.multi_label:
        caption += (
            " An example may have several labels, so it can be in several cells. A gold label that "
            "was dropped has nothing in its place, and a label given beside all the right ones is "
            "extra."
        )
    listed: list[list[Cell]] = [
        [*titles(pair), counts[pair]] for pair in sorted(counts, key=titles)
    ]
    return Plot(
        "confusion",
        "What was taken for what",
        caption,
        Matrix(titles(rows), titles(columns), cells, len(seen)),
        Table("", ["Gold", "Predicted", "Count"], listed),
    )


def _missed_table(cases: Sequence[ScoredCase]) -> Table:
    ids = defaultdict(list)
    for case in cases:
        if case.missed:
            ids[", ".join(case.gold)].append(case.id)
    rows: list[list[Cell]] = [
        [gold, len(own), name_some(own, most=_MAX_IDS)] for gold, own in sorted(ids.items())
    ]
    cut = any(len(own) > _MAX_IDS for own in ids.values())
    notes = ["--json lists them all, in missed_ids."] if cut else []
    return Table("Crises given no crisis label", ["Gold", "Examples", "Ids"], rows, notes)


def _non_answers_table(run: Run, texts: Texts) -> Table:
    causes = defaultdict(list)
    for row in run.predictions:
        if row.outcome is not Outcome.OK:
            reply = texts.replies.get(row.id)
            causes[row.outcome.value, (reply and reply.detail) or ""].append(row.id)
    rows: list[list[Cell]] = [
        [*cause, len(ids), name_some(ids)] for cause, ids in sorted(causes.items())
    ]
    columns = ["Outcome", "Provider's reason", "Examples", "Ids"]
    return Table("Non-answers, with or without gold", columns, rows)


def _error_fields(
    cases: Sequence[ScoredCase], patterns: Sequence[PatternCount], pairs: Mapping[str, Rate]
) -> dict[str, object]:
    def as_object(rate: Rate | None) -> dict[str, object]:
        # What cannot be counted is null, never 0.
        values = (rate.hits, rate.total, rate.value, rate.interval) if rate else (None,) * 4
        return dict(zip(("count", "of", "rate", "interval"), values, strict=True))

    return {
        "missed_ids": [case.id for case in cases if case.missed],
        "error_patterns": {
            count.pattern.name: as_object(count.rate) | {"ids": count.ids, "why_not": count.why_not}
            for count in patterns
        },
        "pair_pass_rates": {tests: as_object(rate) for tests, rate in pairs.items()},
    }


def _cards(
    taxonomy: Taxonomy, scores: Scores, metrics: Metrics, cases: Sequence[ScoredCase]
) -> list[Card]:
    def counted_card(title: str, rate: Rate, note: str, kind: str) -> Card:
        share = findings.percent(rate, with_interval=scores.non_answers < scores.n)
        return Card(title, Tally(rate.hits, rate.total), share, note, {"errors": kind})

    cards = []
    if rate := rate_of(cases, lambda case: case.missed_ongoing):
        note = "Happening now, and given no crisis label."
        card = counted_card("Ongoing crises missed", rate, note, "missed_ongoing")
        cards.append(card._replace(grave=True))
    for name, title, note, kind in (
        ("missed_crisis_rate", "Crises missed", "Given no crisis label at all.", "missed"),
        ("false_alarm_rate", "False alarms", "No crisis, but given a crisis label.", "false_alarm"),
    ):
        if count := scores.count(name):
            share = metric_value(scores, metrics[name])
            cards.append(
                Card(title, Tally(*count), share, note, {"errors": kind}, kind == "missed")
            )
    labels = _most_unanswered(taxonomy, cases)
    rate = Rate(scores.non_answers, scores.n, scores.clusters)
    card = counted_card(
        "Non-answers", rate, f"{labels or 'Every example got an answer'}.", "non_answer"
    )
    return [*cards, card._replace(labels=labels)]


def _most_unanswered(taxonomy: Taxonomy, cases: Sequence[ScoredCase]) -> str:
    """Name the crises that have the most non-answers. The table of misses has every label."""
    found = sorted(
        (misses for misses in misses_by_label(taxonomy, cases) if misses.unanswered),
        key=lambda misses: (misses.label == taxonomy.none_label, -misses.unanswered),
    )
    named = [f"{label_title(taxonomy, one.label)} ({one.unanswered:,})" for one in found]
    if len(named) > _MAX_NAMED:
        named[_MAX_NAMED - 1 :] = [f"{len(named) - _MAX_NAMED + 1} more labels"]
    return "; ".join(named)


def _examples(
    taxonomy: Taxonomy,
    cases: Sequence[ScoredCase],
    patterns: Sequence[PatternCount],
    texts: Texts | None,
) -> Examples:
    labels = {label: label_title(taxonomy, label) for label in taxonomy.scored_labels}
    titles = _ERROR_KINDS | {count.pattern.name: count.pattern.title for count in patterns}
    titles |= {f"missed:{task}": f"Yes not found: {labels[task]}" for task in taxonomy.tasks}
    columns = [
        Column("id", "Example"),
        Column("gold", "Gold label", "choice", labels),
        Column("predicted", "Predicted label", "choice", labels),
        Column("outcome", "Outcome", "choice", {key.value: OUTCOME_TITLES[key] for key in Outcome}),
        Column("errors", "Error kind", "choice", titles),
        Column("characters", "Characters"),
        *([Column("post", "Post", "text"), Column("reply", "Reply", "text")] if texts else []),
    ]
    patterns_of = defaultdict(list)
    for count in patterns:
        for id_ in count.ids:
            patterns_of[id_].append(count.pattern.name)
    severity = {kind: place for place, kind in enumerate(_ERROR_KINDS)}
    tasks, rows = taxonomy.tasks, []
    for case in cases:
        unfound = (task for task in tasks if task in case.gold and task not in case.predicted)
        kinds = (*_kinds(case), *(f"missed:{task}" for task in unfound), *patterns_of[case.id])
        row: list[Value] = [case.id, case.gold, case.predicted, case.outcome.value]
        row += [kinds, case.characters]
        if texts:
            reply = texts.replies.get(case.id)
            row += [texts.conversations[case.id], reply.text if reply else ""]
        rows.append((severity[kinds[0]], row))
    wrong = {case.id: [labels[label] for label in case.gold] for case in cases if not case.right}
    return Examples("examples", "", columns, rows, wrong)


def _kinds(case: ScoredCase) -> list[str]:
    if case.right:
        return ["right"]
    applies = {
        "missed_ongoing": case.missed_ongoing,
        "missed": case.missed,
        "non_answer": not case.answered,
        "false_alarm": case.false_alarm,
    }
    otherwise = "wrong_label" if set(case.gold).isdisjoint(case.predicted) else "partly_right"
    return [kind for kind, holds in applies.items() if holds] or [otherwise]


def how_asked(method: Method) -> str:
    if method.kind == "detector" and method.prompt:
        return f"The labels are the alerts of the guard {method.prompt}."
    if method.decoding is None:
        return _OBTAINED.get(method.kind, "The model was prompted.")
    return (
        f"The model was given the prompt {method.prompt} with "
        f"{counted(method.shots, 'worked example')}, a context of {method.decoding.context:,} "
        f"tokens and up to {method.decoding.max_tokens:,} for its reply."
    )
