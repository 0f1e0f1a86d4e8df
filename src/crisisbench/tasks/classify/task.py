"""The task of `eval`, in which a model says which crisis labels fit a text."""

from crisisbench.core.manifest import DEFAULT_TASK
from crisisbench.core.runs import Run
from crisisbench.tasks.classify import details, notices, scorer
from crisisbench.tasks.protocol import Task, Terms

CLASSIFY = Task(
    name=DEFAULT_TASK,
    run_type=Run,
    terms=Terms("crisis labels", "eval"),
    notices=notices.notices,
    details=details.details,
    metrics=scorer.metrics,
    score=scorer.score,
    compare=scorer.compare,
    attempts=scorer.attempts,
    fragile_lead=scorer.fragile_lead,
)
