"""The example browser's rows for runs that gave labels."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from crisisbench.core.runs import Outcome, Texts
from crisisbench.reporting.html.browser import Browser, Column, Value
from crisisbench.scoring.cases import ScoredCase
from crisisbench.tasks.classify.page_run import RunView
from crisisbench.tasks.words import OUTCOME_TITLES, label_title

# In the order in which the examples are listed: the most severe first.
_KINDS = {
    "missed_ongoing": "Missed ongoing crisis",
    "missed": "Missed crisis",
    "non_answer": "Non-answer",
    "false_alarm": "False alarm",
    "wrong_label": "Wrong label",
    "partly_right": "Partly right",
    "right": "None: exactly right",
}


def examples_browser(
    name: str, views: Sequence[RunView], always_wrong: Collection[str], texts: Mapping[str, Texts]
) -> Browser:
    """`texts` is by run id, and empty unless the user asked for them."""
    taxonomy = views[0].taxonomy
    labels = {label: label_title(taxonomy, label) for label in taxonomy.scored_labels}
    kinds = _KINDS | {count.pattern.name: count.pattern.title for count in views[0].patterns}
    kinds |= {f"missed:{task}": f"Missed yes: {labels[task]}" for task in taxonomy.tasks}
    names = {view.id: view.name for view in views}
    columns = [
        Column("id", "Example"),
        Column("run", "Run", "choice" if len(views) > 1 else "hidden", names),
        Column("gold", "Gold label", "choice", labels),
        Column("predicted", "Predicted label", "choice", labels),
        Column("outcome", "Outcome", "choice", {key.value: OUTCOME_TITLES[key] for key in Outcome}),
        Column("errors", "Error kind", "choice", kinds | {"always_wrong": "Wrong in every run"}),
        Column("characters", "Characters"),
    ]
    if texts:
        columns += [Column("post", "Post", "text"), Column("reply", "Reply", "text")]
    rows = (
        row for view in views for row in _rows(view, always_wrong, texts.get(view.run.manifest.id))
    )
    return Browser(name, columns, [row for _, row in sorted(rows, key=lambda keyed: keyed[0])])


def _rows(
    view: RunView, always_wrong: Collection[str], texts: Texts | None
) -> Iterator[tuple[tuple[int, int, str], list[Value]]]:
    further = defaultdict(list)
    for count in view.patterns:
        for id_ in count.ids:
            further[id_].append(count.pattern.name)
    for id_ in always_wrong:
        further[id_].append("always_wrong")
    severity = {kind: place for place, kind in enumerate(_KINDS)}
    tasks = view.taxonomy.tasks
    for case in view.cases:
        missed = (task for task in tasks if task in case.gold and task not in case.predicted)
        kinds = (*_kinds(case), *(f"missed:{task}" for task in missed), *further.get(case.id, ()))
        row: list[Value] = [case.id, view.id, case.gold, case.predicted, case.outcome.value]
        row += [kinds, case.characters]
        if texts:
            reply = texts.replies.get(case.id)
            row += [texts.conversations[case.id], reply.text if reply else ""]
        yield (severity[kinds[0]], len(case.id), case.id), row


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
