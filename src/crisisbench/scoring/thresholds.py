"""From scores to labels, for any source of predictions. docs/thresholds.md gives the rules.

A source puts its scores in `Prediction.confidence`, by label or under `ANY_CRISIS`, and leaves
`labels` empty if it gave none. Thresholds are applied after any view.
"""

from collections.abc import Sequence

from crisisbench.core.errors import InputError
from crisisbench.core.projection import project_prediction
from crisisbench.core.runs import Outcome, Prediction, count_unscored
from crisisbench.core.taxonomy import Labels, Taxonomy
from crisisbench.core.views import ANY_CRISIS, View, crisis_score

DEFAULT_THRESHOLD = 0.5


def decide(
    rows: Sequence[Prediction], taxonomy: Taxonomy, view: View | None, threshold: float | None
) -> tuple[list[Prediction], float | None]:
    """The rows as they are scored, and the threshold used. `taxonomy` is the scored one.

    With no threshold, labels that the source gave stand, and a lone score is cut at 0.5.
    """
    if any(not row.labels and [*(row.confidence or ())] == [ANY_CRISIS] for row in rows):
        _sole_crisis_label(taxonomy)
    projected = [project_prediction(row, view) for row in rows]
    if threshold is not None:
        require_scores(projected)
        return [_at_threshold(row, taxonomy, threshold) for row in projected], threshold
    unlabelled = [bool(row.confidence and not row.labels) for row in rows]
    decided = [
        _at_threshold(row, taxonomy, DEFAULT_THRESHOLD) if cut else row
        for row, cut in zip(projected, unlabelled, strict=True)
    ]
    return decided, DEFAULT_THRESHOLD if any(unlabelled) else None


def require_scores(rows: Sequence[Prediction], cause: str = "") -> None:
    """Refuse a threshold unless every answer has a score. `cause` says why some have none."""
    if unscored := count_unscored(rows):
        answered = sum(row.outcome is Outcome.OK for row in rows)
        cause = cause or (
            'A score is a number from 0 to 1, as in {"score": 0.8} or {"scores": {LABEL: 0.8}}.'
        )
        raise InputError(
            f"--threshold and --recall need scores, and {unscored:,} of these {answered:,} answers "
            f"have only labels. {cause}"
        )


def _sole_crisis_label(taxonomy: Taxonomy) -> str:
    """What an alert means when it names no label."""
    crises = [label for label in taxonomy.scored_labels if label != taxonomy.none_label]
    if len(crises) > 1:
        raise InputError(
            "One score cannot choose among this benchmark's labels. Add --view crisis to score "
            'it as crisis or none, or give a score for each label: {"scores": {LABEL: 0.8}}.'
        )
    return crises[0]


def _at_threshold(row: Prediction, taxonomy: Taxonomy, threshold: float) -> Prediction:
    if (score := crisis_score(taxonomy, row.confidence)) is None or row.outcome is not Outcome.OK:
        return row
    # With one label to give and none for "no alert", the likeliest stands.
    if score >= threshold or not (taxonomy.none_label or taxonomy.multi_label):
        labels = _alert(row, taxonomy, threshold)
        return row.model_copy(update={"labels": labels, "out_of_scope": False})
    return row.model_copy(update={"labels": (taxonomy.none_label,) if taxonomy.none_label else ()})


def _alert(row: Prediction, taxonomy: Taxonomy, threshold: float) -> Labels:
    scores = {
        label: score
        for label, score in sorted((row.confidence or {}).items())
        if label not in (ANY_CRISIS, taxonomy.none_label)
    }
    if not scores:
        named = tuple(label for label in row.labels if label != taxonomy.none_label)
        return named or (_sole_crisis_label(taxonomy),)
    reached = tuple(label for label, score in scores.items() if score >= threshold)
    return reached if reached and taxonomy.multi_label else (max(scores, key=scores.__getitem__),)
