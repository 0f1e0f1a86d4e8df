"""Maps examples and runs onto a view's labels, without asking any model."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from crisisbench.core.errors import InputError
from crisisbench.core.examples import DataOrigin, Dataset, Example, Gold
from crisisbench.core.records import compact
from crisisbench.core.runs import Outcome, Prediction, Run, rows_digest
from crisisbench.core.sequences import Lazy
from crisisbench.core.taxonomy import Labels
from crisisbench.core.turns import TurnRun
from crisisbench.core.views import NO_CRISIS, View

LabelRun = TypeVar("LabelRun", Run, TurnRun)


class OutOfScope(NamedTuple):
    # Examples that are not scored.
    gold: int
    # Answers to scored examples that count as no alert.
    predictions: int


def out_of_scope(run: Run) -> OutOfScope:
    pairs = zip(run.gold, run.predictions, strict=True)
    return OutOfScope(
        sum(gold.out_of_scope for gold in run.gold),
        sum(row.out_of_scope for gold, row in pairs if gold.labels is not None),
    )


def project_origin(origin: DataOrigin, view: View) -> DataOrigin:
    return origin.model_copy(update={"taxonomy": view.taxonomy, "view": view})


def project_dataset(dataset: Dataset, view: View | None) -> Dataset:
    """Map the gold onto the view. An example that is out of scope stays, with no gold."""
    if view is None:
        return dataset

    def project(example: Example) -> Example:
        own = example.own_gold
        return example.model_copy(update={"gold": _project_gold(own, view), "finer": own})

    examples = Lazy(project, dataset.examples)
    _require_scored((example.gold for example in examples), view)
    return Dataset(origin=project_origin(dataset.origin, view), examples=examples)


def as_answered(dataset: Dataset, view: View | None) -> Dataset:
    """Return the data for a detector or a file, which may also answer in the view's labels."""
    if view is None:
        return dataset
    origin = dataset.origin.model_copy(update={"taxonomy": view.answers})
    return Dataset(origin=origin, examples=dataset.examples)


def project_prediction(prediction: Prediction, view: View | None) -> Prediction:
    """Map a prediction onto the view. One that is wholly out of scope counts as no alert."""
    if view is None:
        return prediction
    changes: dict[str, object] = {}
    if prediction.confidence is not None:
        changes["confidence"] = view.project_scores(prediction.confidence) or None
    if prediction.outcome is Outcome.OK:
        labels = view.project(prediction.labels)
        left_out = labels is None or (prediction.out_of_scope and labels == (NO_CRISIS,))
        changes |= {"labels": labels or (NO_CRISIS,), "out_of_scope": left_out}
    return compact(prediction.model_copy(update=changes))


def project_run(run: LabelRun, view: View) -> LabelRun:
    """Map a run onto the view. The result keeps the id of the run that it came from."""
    manifest = run.manifest
    step = _from_view(manifest.data.view, view, manifest.id) if manifest.data.view else view
    predictions = tuple(project_prediction(row, step) for row in run.predictions)
    gold = tuple(_project_row(row, view) for row in run.gold)
    _require_scored((row.labels for row in gold), view)
    changes = {
        "data": project_origin(manifest.data, view),
        "predictions_digest": rows_digest(predictions),
        "gold_digest": rows_digest(gold),
    }
    return run.of(manifest.model_copy(update=changes), predictions, gold)


def _from_view(source: View, target: View, run_id: str) -> View:
    """Map one view's labels onto another's, which may only merge them or leave them out."""
    becomes: dict[str | None, str | None] = {None: None, NO_CRISIS: NO_CRISIS}
    for label in source.finer.scored_labels:
        group = target.group_of(label)
        if becomes.setdefault(source.group_of(label), group) != group:
            raise InputError(
                f"{run_id} was made on the view {source.name}, which does not tell apart what "
                f"the view {target.name} does. Run its command again with that --view, or none."
            )
    groups = {
        group: tuple(label for label in source.groups if becomes[label] == group)
        for group in target.groups
    }
    left_out = tuple(label for label in source.groups if becomes[label] is None)
    return View(name=target.name, groups=groups, out_of_scope=left_out, finer=source.taxonomy)


def _project_row(row: Gold, view: View) -> Gold:
    own = row.own_labels
    return row.model_copy(update={"labels": _project_gold(own, view), "finer": own})


def _project_gold(labels: Labels | None, view: View) -> Labels | None:
    return None if labels is None else view.project(labels)


def _require_scored(golds: Iterable[Labels | None], view: View) -> None:
    if all(labels is None for labels in golds):
        raise InputError(
            f"The view {view.name} leaves none of these examples to score. Take more examples."
        )
