"""The response task, as generic code sees it."""

from crisisbench.core.responses import ReplyRun
from crisisbench.tasks.protocol import Task
from crisisbench.tasks.respond.details import details
from crisisbench.tasks.respond.notices import notices

RESPOND = Task(
    name="respond",
    contents="replies",
    command="respond",
    run_type=ReplyRun,
    notices=notices,
    details=details,
    unscored="has no grades. Run `crisisbench grade` on it.",
    next_command="crisisbench grade {run} --judge MODEL",
    keeps_conversations=True,
    holds_repeats=True,
)
