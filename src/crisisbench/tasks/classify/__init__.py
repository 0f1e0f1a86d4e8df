"""The task of `eval`, in which a model says which crisis labels fit a text."""

from crisisbench.core.manifest import DEFAULT_TASK
from crisisbench.core.runs import Run
from crisisbench.core.scores import Scores
from crisisbench.tasks.classify import scorer
from crisisbench.tasks.classify.details import breakdowns, details
from crisisbench.tasks.classify.notices import notices
from crisisbench.tasks.protocol import Task

CLASSIFY = Task(
    name=DEFAULT_TASK,
    contents="crisis labels",
    command="eval",
    run_type=Run,
    notices=notices,
    details=details,
    breakdowns=breakdowns,
    scores_type=Scores,
    metrics=scorer.metrics,
    score=scorer.score,
    compare=scorer.compare,
    attempts=scorer.attempts,
    takes_views=True,
)
