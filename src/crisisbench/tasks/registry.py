"""The registry of tasks, and looking up a run's task."""

from collections.abc import Sequence
from typing import Any

from crisisbench.core.errors import InputError
from crisisbench.core.manifest import Manifest
from crisisbench.core.notices import Notice, texts_of
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import BaseScores
from crisisbench.tasks.audit import AUDIT
from crisisbench.tasks.by_turn import BY_TURN
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.grade import CALIBRATE, GRADE
from crisisbench.tasks.protocol import Task
from crisisbench.tasks.respond import RESPOND

# In the order in which their runs are listed.
_REGISTERED: tuple[Task[Any], ...] = (CLASSIFY, BY_TURN, RESPOND, GRADE, CALIBRATE, AUDIT)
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


def scored_task(manifest: Manifest) -> Task[Any]:
    """Return a run's task, or raise if its runs have no scores."""
    task = task_of(manifest)
    if not task.scored:
        raise InputError(f"{manifest.id} {task.terms.unscored}")
    return task


def shared_task(runs: Sequence[BaseRun]) -> Task[Any]:
    """Return the task of these runs, or raise unless they have the same one and it has scores."""
    first, *others = (run.manifest for run in runs)
    task = scored_task(first)
    for other in others:
        if scored_task(other) is not task:
            raise InputError(
                f"{first.id} holds {task.terms.contents} and {other.id} holds "
                f"{task_of(other).terms.contents}. Give runs of one kind."
            )
    return task


def scores_type_of(manifest: Manifest) -> type[BaseScores]:
    task = scored_task(manifest)
    run_type: type[BaseRun] = task.run_type
    return task.scores_type or run_type.SCORES_TYPE


def require_task(manifest: Manifest, *tasks: Task[Any]) -> None:
    if task_of(manifest) not in tasks:
        own, needed = task_of(manifest).terms, tasks[0].terms
        raise InputError(
            f"{manifest.id} holds {own.contents}, as from `{own.command}`. "
            f"This needs a run that holds {needed.contents}, as from `{needed.command}`."
        )
