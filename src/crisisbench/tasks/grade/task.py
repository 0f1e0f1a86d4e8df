"""The grading tasks, as generic code sees them."""

from dataclasses import replace

from crisisbench.core.responses import ReplyRun
from crisisbench.tasks.grade import reporter, scorer
from crisisbench.tasks.grade.details import breakdowns, details
from crisisbench.tasks.grade.notices import notices
from crisisbench.tasks.protocol import Task

GRADE = Task(
    name="grade",
    contents="graded replies",
    command="grade",
    run_type=ReplyRun,
    notices=notices,
    details=details,
    breakdowns=breakdowns,
    scorer=scorer,
    reporter=reporter,
    keeps_conversations=True,
    holds_repeats=True,
    judged=True,
)
# Grades of replies that experts scored too. They measure the judge, not a model.
CALIBRATE = replace(
    GRADE,
    name="calibrate",
    contents="a judge's calibration",
    command="calibrate",
    scorer=None,
    reporter=None,
    unscored="is a judge's calibration, which `crisisbench show` opens. Give a run from `grade`.",
)
