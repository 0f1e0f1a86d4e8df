"""Reads predictions from a file that has labels, scores or both."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.examples import Dataset
from crisisbench.core.runs import CONFIDENCE_IN_LABEL, Outcome, Prediction, is_confidence_in_label
from crisisbench.core.taxonomy import Taxonomy
from crisisbench.core.views import ANY_CRISIS, NO_CRISIS
from crisisbench.files.columns import (
    LABELS,
    LabelColumn,
    choice_notes,
    column_of,
    file_notes,
    label_column,
    none_notes,
    other_label_columns,
    read_task_rows,
    refuse_corrections,
    refuse_nulls,
    words_of,
)
from crisisbench.files.rows import (
    MissingColumnError,
    Row,
    has_ids,
    is_null,
    other_texts,
    read_labels,
    read_text,
    shown,
    split_labels,
)
from crisisbench.files.tables import read_rows
from crisisbench.store.id_matching import IDS, match_rows, refuse_other_ids, with_failures
from crisisbench.store.score_columns import (
    SCORE_COLUMNS,
    Resolve,
    has_scores,
    is_score_column,
    read_scores,
    score_advice,
    score_fields,
)

_PREDICTIONS = (
    *("prediction", "predictions", "predicted", "pred", "preds", "y_pred"),
    *("predicted_label", "predicted_labels", "pred_label", "pred_labels"),
)
_OPTIONAL = {
    "outcome": ("outcome",),
    "inputs": ("inputs",),
    # `export` writes it.
    "signature": ("signature",),
    # The columns of Between Help and Harm's files, which tell their kinds apart.
    "corpus": ("dataset_id",),
    "corpus label": ("original_label",),
    "labelling": ("explanation", "all_labels"),
    "grading": ("evaluation",),
}
_VERDICT_WORDS = {"class", "verdict", "decision", "output", "result", "flag", "flagged"}
_ADVICE = "Name the column of predictions with --label-column."
_SIGNATURE = re.compile(r"data:([^/|]+/[^/|]+)/[^|]*?@[0-9a-f]+(?:\+([\w-]+)@[0-9a-f]+)?\|")


@dataclass(frozen=True)
class PredictionColumns:
    """The columns that the user named."""

    id: str | None = None
    labels: str | None = None
    # In place of `labels`: a column for each yes/no task.
    tasks: Mapping[str, str] = field(default_factory=dict)
    # The column of the score for any crisis, or a column for each label.
    scores: str | Mapping[str, str] | None = None


class ImportedPredictions(NamedTuple):
    predictions: list[Prediction]
    # How the file was read, wherever it could have been read another way.
    notes: list[str]
    by_position: bool
    # The kind of altered copy that an exported run was made on.
    perturbation: str | None


def read_prediction_file(
    path: Path,
    dataset: Dataset,
    whole: Dataset,
    named: PredictionColumns,
    *,
    id_columns: Sequence[str] = (),
    holds_gold: bool = False,
    translate: Resolve | None = None,
    wants_scores: bool = False,
    warn: Callable[[str], None] = lambda _: None,
) -> ImportedPredictions:
    """Read the predictions for `dataset` from a file that may cover more of the `whole` split.

    With `holds_gold`, the gold was read from this file too.
    """
    taxonomy, ids = dataset.origin.taxonomy, (*IDS, *id_columns)
    resolve = translate or partial(_own_label, taxonomy)
    rows = _read_rows(path, taxonomy, named, ids, resolve)
    if not rows:
        raise InputError(f"{path} has no rows.")
    rows = [_without_other_scores(row) for row in rows] if named.scores else rows
    rows = [_translated(row, translate) for row in rows] if translate else rows
    wanted = set(dataset.ids)
    if not has_ids(rows) and "inputs" in rows[0].cells:
        _check_kind(path, rows)
    if not named.id:
        refuse_other_ids(rows, whole, ids)
    notes, by_position = file_notes(rows, "file of predictions"), not has_ids(rows)
    rows, failures = with_failures(
        rows,
        emptied=("labels", "label"),
        holds_gold=holds_gold,
        is_readable=partial(_is_readable, taxonomy),
    )
    matched = match_rows(path, rows, dataset, whole, required=wanted, holds_gold=holds_gold)
    notes += failures
    scored = any(has_scores(row, resolve) for row in rows)
    if wants_scores and not scored:
        raise InputError(f"{path} has no scores to apply a threshold to. {score_advice(rows)}")
    labelled = any("labels" in row.cells for row in rows)
    if labelled and not (named.labels or named.tasks):
        # Beside scores that were asked for, the labels may well be the gold.
        is_gold = _gold_test(matched, whole)
        is_gold_beside = bool(named.scores) and is_gold(label_column([*matched.values()], taxonomy))
        labelled = not (wants_scores or is_gold_beside)
    asked = wants_scores or bool(named.scores)
    if labelled:
        predictions = [_prediction(name, row, taxonomy) for name, row in matched.items()]
        refuse_nulls([*matched.values()], taxonomy)
        notes += none_notes(rows, taxonomy, "predictions")
        predictions = _beside_labels(predictions, matched, resolve, taxonomy, asked, warn)
    else:
        if not asked:
            _refuse_unnamed_labels(path, matched, whole)
        predictions = [_scored(name, row, resolve) for name, row in matched.items()]
        _check_scores_against_labels(path, predictions, matched, whole, holds_gold=holds_gold)
        _check_scores_against_own_words(path, predictions, [*matched.values()], taxonomy)
    if labelled and not (named.labels or named.tasks):
        notes += _check_column(path, matched, whole, holds_gold=holds_gold)
    answered = any(prediction.outcome is Outcome.OK for prediction in predictions)
    if not answered and not any(read_text(row, "outcome") for row in rows):
        what = "label" if labelled else "score"
        raise InputError(f"{path} has no {what} on any row. Fill in its {what} column.")
    kept = [prediction for prediction in predictions if prediction.id in wanted]
    return ImportedPredictions(kept, notes, by_position, _perturbation(path, rows, dataset))


def _is_readable(taxonomy: Taxonomy, row: Row) -> bool:
    """Return whether a row's label, if it has one, is a real label and not an error's text."""
    try:
        read_labels(row, "labels", taxonomy)
    except InputError:
        return False
    return True


def _perturbation(path: Path, rows: Sequence[Row], dataset: Dataset) -> str | None:
    """Read from an exported run's signature which data its answers are about."""
    signatures = {str(row.cells.get("signature")) for row in rows}
    stated = {found.groups() for found in map(_SIGNATURE.match, signatures) if found}
    if not stated:
        return None
    (split, kind), *others = stated
    if others or split != f"{dataset.origin.benchmark}/{dataset.origin.split}":
        raise InputError(
            f"In {path}, the column 'signature' shows that some rows are not from "
            f"{dataset.origin.benchmark} {dataset.origin.split}, or that the rows mix different "
            "perturbations. Check --benchmark and --split, and export one run at a time."
        )
    return kind or None


def _check_scores_against_labels(
    path: Path,
    predictions: Sequence[Prediction],
    matched: Mapping[str, Row],
    whole: Dataset,
    *,
    holds_gold: bool,
) -> None:
    """Refuse scores that the unread labels beside them show to be confidence, not risk."""
    taxonomy, is_gold = whole.origin.taxonomy, _gold_test(matched, whole)
    rows = [replace(row, cells={"labels": row.cells.get("labels")}) for row in matched.values()]
    columns = other_label_columns(rows, taxonomy)
    if taken := rows[0].layout.columns.get("labels"):
        columns[taken] = label_column(rows, taxonomy)
    lowest = min(
        (row.confidence.get(ANY_CRISIS, 1) for row in predictions if row.confidence), default=0
    )
    for name, column in columns.items():
        # The likeliest of n labels has a probability of at least 1 / n.
        could_be_confidence = lowest >= 1 / max(2, len(set(filter(None, column))))
        is_own = (name == taken or _says_predicted(name)) and not is_gold(column)
        if not (is_own or could_be_confidence) or (holds_gold and is_gold(column)):
            continue
        labelled = [
            row.model_copy(update={"labels": tuple(labels or ())})
            for row, labels in zip(predictions, column, strict=True)
        ]
        if is_confidence_in_label(labelled, taxonomy.none_label or NO_CRISIS):
            raise _confidence_error(path, name)
        unscored = [row for row in labelled if row.labels and row.outcome is Outcome.UNPARSED]
        if is_own and unscored:
            raise matched[unscored[0].id].error(
                f"this row has a label in {shown(name)} but no score. A threshold needs a score "
                "for every answer. Fill in the score, or clear the label if the call failed."
            )


def _check_scores_against_own_words(
    path: Path, predictions: Sequence[Prediction], rows: Sequence[Row], taxonomy: Taxonomy
) -> None:
    """Refuse scores that are confidence in a detector's own two labels, such as `LABEL_1`.

    Their meaning is unknown. But a risk score would be low for one of them, or would separate them.
    """
    columns = {
        name: cells
        for name, cells in other_texts(rows).items()
        if _says_predicted(name) or _VERDICT_WORDS.intersection(words_of(name))
    }
    if taken := rows[0].layout.columns.get("labels"):
        columns[taken] = [str(row.cells.get("labels")) for row in rows]
    for name, cells in columns.items():
        scores: dict[str, list[float]] = {}
        for row, cell in zip(predictions, cells, strict=True):
            if not is_null(cell) and row.confidence and ANY_CRISIS in row.confidence:
                scores.setdefault(cell, []).append(row.confidence[ANY_CRISIS])
        if len(scores) != 2 or all(map(taxonomy.resolve, scores)):
            continue
        lower, upper = sorted(scores.values(), key=min)
        if min(lower) >= 0.5 and max(lower) >= min(upper):
            raise _confidence_error(path, name)


def _confidence_error(path: Path, column: str) -> InputError:
    return InputError(
        f"In {path}, the scores look like confidence in the label in {shown(column)}, but they "
        "must be the risk of a crisis. Give a score that is high for a crisis, or a score:LABEL "
        "column for each label. If the labels did not come from this detector, remove their column."
    )


def _without_other_scores(row: Row) -> Row:
    others = {name: cell for name, cell in row.others.items() if not is_score_column(name)}
    return replace(row, others=others)


def _own_label(taxonomy: Taxonomy, spelled: str) -> tuple[str, ...] | None:
    return (label,) if (label := taxonomy.resolve(spelled)) else None


def _refuse_unnamed_labels(path: Path, matched: Mapping[str, Row], whole: Dataset) -> None:
    """Refuse to use the scores where a column of labels could be the predictions."""
    taxonomy, golds = whole.origin.taxonomy, {row.id: row.gold for row in whole.examples}
    calm = {taxonomy.none_label, NO_CRISIS}
    rows = [replace(row, cells={"labels": None}) for row in matched.values()]
    for name, column in other_label_columns(rows, taxonomy).items():
        pairs = zip(column, map(golds.get, matched), strict=True)
        if any(gold and (set(ours or ()) <= calm) != (set(gold) <= calm) for ours, gold in pairs):
            raise InputError(
                f"In {path}, the predictions could be either the scores or the labels in "
                f"{shown(name)}. To use the scores, give --threshold. To use the labels, name "
                "their column with --label-column."
            )


def _scored(name: str, row: Row, resolve: Resolve) -> Prediction:
    if (outcome := _stated_outcome(row)) is not Outcome.OK:
        return Prediction(id=name, outcome=outcome)
    scores = read_scores(row, resolve)
    return Prediction(id=name, outcome=outcome if scores else Outcome.UNPARSED, confidence=scores)


def _beside_labels(
    predictions: list[Prediction],
    matched: Mapping[str, Row],
    resolve: Resolve,
    taxonomy: Taxonomy,
    wants_scores: bool,
    warn: Callable[[str], None],
) -> list[Prediction]:
    """Add each row's scores to its labels. Unusable scores only warn, unless asked for."""
    try:
        scored = [
            row.model_copy(update={"confidence": read_scores(matched[row.id], resolve)})
            if row.outcome is Outcome.OK and row.labels
            else row
            for row in predictions
        ]
    except InputError as error:
        if wants_scores:
            raise
        warn(f"The file's scores are ignored, and only its labels are used. {error}")
        return predictions
    if is_confidence_in_label(scored, taxonomy.none_label or NO_CRISIS):
        if wants_scores:
            raise InputError(CONFIDENCE_IN_LABEL)
        warn(CONFIDENCE_IN_LABEL)
        return predictions
    return scored


def _translated(row: Row, translate: Resolve) -> Row:
    fields = row.cells.keys() & {"labels", "label"}
    cells = {name: _translated_labels(row.cells[name], translate) for name in fields}
    return replace(row, cells=row.cells | cells)


def _translated_labels(cell: object, translate: Resolve) -> list[object]:
    """Apply --map to a cell. An unknown label stays, and a non-answer empties the cell."""
    items = cell if isinstance(cell, list) else [cell]
    if isinstance(cell, str) and translate(cell) is None:
        items = [*split_labels(cell)] or items
    labels: list[object] = []
    for item in items:
        found = None if item is None else translate(str(item))
        if found == ():
            return []
        labels += found or [item]
    return labels


def _optional_columns(
    path: Path, named: PredictionColumns, ids: Sequence[str]
) -> dict[str, Sequence[str]]:
    """List the columns to read beside the labels. The file must have those that the user named."""
    required = {"id": (named.id,)} if named.id else {}
    usual: dict[str, Sequence[str]] = {**_OPTIONAL, "id": ids}
    scores = score_fields(named.scores) if named.scores else {}
    if required or scores:
        next(read_rows(path, {**required, **scores}), None)
    return usual | required | (scores or SCORE_COLUMNS)


def _read_rows(
    path: Path, taxonomy: Taxonomy, named: PredictionColumns, ids: Sequence[str], resolve: Resolve
) -> list[Row]:
    """Read the rows, preferring a column of labels, since tasks' columns beside it are the gold."""
    optional = _optional_columns(path, named, ids)
    for task in named.tasks.keys() - set(taxonomy.tasks):
        raise unknown_choice("yes/no task", task, taxonomy.tasks)
    if named.tasks:
        columns = {task: (name,) for task, name in named.tasks.items()}
        if missing := [task for task in taxonomy.tasks if task not in columns]:
            raise InputError(f"Give --label-column TASK=NAME for {name_some(missing)} too.")
        return list(read_task_rows(path, taxonomy, columns, optional))
    if named.labels:
        return list(read_rows(path, {"labels": (named.labels,)}, optional=optional, others=True))
    try:
        required = {"labels": (*LABELS, *_PREDICTIONS)}
        return list(
            read_rows(path, required, optional=optional | {"label": ("label",)}, others=True)
        )
    except MissingColumnError:
        if taxonomy.yes_no:
            with suppress(MissingColumnError):
                return list(read_task_rows(path, taxonomy, {}, optional))
        rows = list(read_rows(path, {}, optional=optional, others=True))
        if any(has_scores(row, resolve) for row in rows):
            return rows
        if not taxonomy.yes_no:
            raise MissingColumnError(
                f"{path} has no column named label, labels or prediction. {_ADVICE} "
                f"{score_advice(rows)}"
            ) from None
    return list(read_task_rows(path, taxonomy, {}, optional))


def _gold_test(matched: Mapping[str, Row], whole: Dataset) -> Callable[[LabelColumn], bool]:
    """Make a test of whether a column of these rows equals the gold wherever there is one."""
    as_scored = whole.origin.taxonomy.as_scored
    golds = {example.id: example.gold for example in whole.examples}
    return lambda column: all(
        labels is not None and as_scored(labels) == as_scored(gold)
        for name, labels in zip(matched, column, strict=True)
        if (gold := golds[name]) is not None
    )


def _check_column(
    path: Path, matched: Mapping[str, Row], whole: Dataset, *, holds_gold: bool
) -> list[str]:
    """Refuse a column that looks like the gold, or that has a rival named as the predictions."""
    taxonomy, rows, is_gold = whole.origin.taxonomy, [*matched.values()], _gold_test(matched, whole)
    taken, others = column_of(rows, "labels"), other_label_columns(rows, taxonomy)
    perfect = is_gold(label_column(rows, taxonomy))
    predicted = [name for name in rows[0].others if _says_predicted(name)]
    alternatives = [name for name, column in others.items() if not is_gold(column)]
    if "labels" not in rows[0].layout.columns:
        # A column of yes and no is not one of labels, so only its name can tell.
        alternatives += predicted
    if (
        competing := (predicted or alternatives)
        if perfect
        else [name for name in others if _says_predicted(name)]
    ):
        copy = ", where they equal the gold on every row," if perfect else ""
        raise InputError(
            f"In {path}, the predictions could be in {taken}{copy} or in "
            f"{name_some(map(shown, competing))}. {_ADVICE}"
        )
    if perfect and holds_gold:
        raise InputError(
            f"{path} is the file of gold labels, and {taken} holds them. Give a file of "
            "predictions. If this file has predictions too, name their column with --label-column."
        )
    if perfect and len(set(filter(None, label_column(rows, taxonomy)))) > 1:
        return [f"Every prediction equals the gold. Check that no copy of it is in {taken}."]
    refuse_corrections(rows, "labels", alternatives, _ADVICE)
    return choice_notes(rows, "labels", alternatives, "Predictions", _ADVICE)


def _says_predicted(column: str) -> bool:
    return any(word in ("pred", "preds") or word.startswith("predict") for word in words_of(column))


def _check_kind(path: Path, rows: list[Row]) -> None:
    """Refuse the two kinds of the bhh authors' files whose `label` is no prediction."""
    if "grading" in rows[0].cells or "answer" in rows[0].others:
        raise InputError(
            f"{path} holds graded replies, and its labels are copies of the gold. "
            "Give a file of predicted labels."
        )
    as_sampled = all("corpus" in row.cells and "labelling" not in row.cells for row in rows)
    if as_sampled and 2 * sum(not row.cells["labels"] for row in rows) > len(rows):
        raise InputError(
            f"{path} is an unlabelled sample: most labels are empty, and any others come from "
            "the source corpora. Give a file of predicted labels."
        )


def _stated_outcome(row: Row) -> Outcome:
    stated = read_text(row, "outcome").casefold()
    if stated and stated not in list(Outcome):
        raise row.error(f"unknown outcome {shown(stated)}. Choose from: {', '.join(Outcome)}.")
    return Outcome(stated or Outcome.OK)


def _prediction(name: str, row: Row, taxonomy: Taxonomy) -> Prediction:
    labels = read_labels(row, "labels", taxonomy)
    if "label" in row.cells and read_labels(row, "label", taxonomy) != labels:
        raise row.error(
            "the columns `label` and `labels` disagree. Keep only the one that holds the "
            "predictions."
        )
    outcome = _stated_outcome(row)
    if outcome is not Outcome.OK:
        if labels:
            raise row.error(f"it has a label, but its outcome is {outcome}. Clear one of them.")
        return Prediction(id=name, outcome=outcome)
    if labels is None:
        return Prediction(id=name, outcome=Outcome.UNPARSED)
    return Prediction(id=name, labels=taxonomy.normalise(labels))
