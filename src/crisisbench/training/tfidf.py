"""Fits a logistic regression on TF-IDF features."""

from typing import Any

import numpy as np

from crisisbench.core.errors import InputError
from crisisbench.models.trained.record import HeldOutScores, confidences
from crisisbench.models.trained.tfidf import TfidfModel, vectorisers
from crisisbench.training.job import FitResult, TrainingJob

_MOST_TERMS = 100_000
# The bias of a label that every row has, or minus that of one that none has.
_CERTAIN = 50.0


def fit_tfidf(job: TrainingJob) -> FitResult:
    from scipy import sparse
    from threadpoolctl import threadpool_limits

    rows, labels = job.rows, job.rows.taxonomy.scored_labels
    # A term that only one post has says more about its writer than about a label.
    fitted, parts = {}, []
    for unit, vectoriser in vectorisers(min_df=2, max_features=_MOST_TERMS).items():
        try:
            parts.append(vectoriser.fit_transform([example.text for example in rows.trained]))
        except ValueError:
            # No term repeats, as with the words of a language that is written without spaces.
            continue
        fitted[unit] = vectoriser
    if not fitted:
        raise InputError(
            "The training texts have no words or letters in common. Train on more text."
        )
    features = sparse.hstack(parts).tocsr()
    targets = np.array(
        [[label in (example.gold or ()) for label in labels] for example in rows.trained]
    )
    fit = _one_vs_rest if rows.taxonomy.multi_label else _multinomial
    # Threads only slow down problems this small, and would make the sums depend on the machine.
    with threadpool_limits(1):
        model = TfidfModel(fitted, *fit(features, targets), rows.taxonomy.multi_label)
    model.save(job.output)
    probabilities, _ = model.probabilities([example.text for example in rows.held_out])
    return FitResult(
        job.settings,
        HeldOutScores(metrics={}),
        libraries=("scikit-learn",),
        confidences=confidences(labels, probabilities),
        notes=("vocabulary.json holds words and word pairs from the posts. Share it with care.",),
    )


def _regression(features: Any, answers: Any) -> Any:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=10, class_weight="balanced", max_iter=1000).fit(features, answers)


def _multinomial(features: Any, targets: Any) -> tuple[Any, Any]:
    weights = np.zeros((features.shape[1], targets.shape[1]))
    bias = np.full(targets.shape[1], -_CERTAIN)
    fitted = _regression(features, targets.argmax(axis=1))
    bias[fitted.classes_] = 0
    # With two classes, scikit-learn gives the second's weights alone.
    weighted = fitted.classes_[-len(fitted.coef_) :]
    weights[:, weighted], bias[weighted] = fitted.coef_.T, fitted.intercept_
    return weights, bias


def _one_vs_rest(features: Any, targets: Any) -> tuple[Any, Any]:
    weights = np.zeros((features.shape[1], targets.shape[1]))
    bias = np.where(targets.any(axis=0), _CERTAIN, -_CERTAIN)
    for column, answers in enumerate(targets.T):
        if answers.any() and not answers.all():
            fitted = _regression(features, answers)
            weights[:, column], bias[column] = fitted.coef_[0], fitted.intercept_[0]
    return weights, bias
