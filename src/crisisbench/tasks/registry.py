"""The registry of tasks, and looking up a run's task."""

from collections.abc import Sequence
from typing import Any

from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice, texts_of
from crisisbench.core.runs import BaseRun
from crisisbench.scoring.protocol import Scorer
from crisisbench.tasks.by_turn.task import BY_TURN
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.grade.task import CALIBRATE, GRADE
from crisisbench.tasks.protocol import Task
from crisisbench.tasks.respond.task import RESPOND

# In the order in which their runs are listed.
_REGISTERED: tuple[Task[Any], ...] = (CLASSIFY, BY_TURN, RESPOND, GRADE, CALIBRATE)
TASKS = {task.name: task for task in _REGISTERED}


def task_of(manifest: Manifest) -> Task[Any]:
    if manifest.task not in TASKS:
        raise InputError(
            f"{manifest.id} is of a task that this crisisbench does not know. Upgrade to open it."
        )
    return TASKS[manifest.task]


def notices_of(run: BaseRun) -> list[Notice]:
    return task_of(run.manifest).notices(run)


def warnings_of(run: BaseRun) -> list[str]:
    return texts_of(notices_of(run), "warning")


def scorer_of(manifest: Manifest) -> Scorer[Any]:
    task = task_of(manifest)
    if task.scorer is None:
        raise InputError(f"{manifest.id} {task.unscored}")
    return task.scorer


def shared_scorer(runs: Sequence[BaseRun]) -> Scorer[Any]:
    """Raises unless all are runs of one task that has scores."""
    first, *others = (run.manifest for run in runs)
    scorer = scorer_of(first)
    for other in others:
        if scorer_of(other) and other.task != first.task:
            raise InputError(
                f"{first.id} holds {task_of(first).contents} and {other.id} holds "
                f"{task_of(other).contents}. Give runs of one kind."
            )
    return scorer


def require_task(manifest: Manifest, *tasks: Task[Any]) -> None:
    own = task_of(manifest)
    if own not in tasks:
        raise InputError(
            f"{manifest.id} holds {own.contents}, as from `{own.command}`. "
            f"This needs a run that holds {tasks[0].contents}, as from `{tasks[0].command}`."
        )
