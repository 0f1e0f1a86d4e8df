"""The tasks of `grade` and `calibrate`: a judge scores replies, or is checked against experts."""

from dataclasses import replace

from crisisbench.core.responses import GradeScores, ReplyRun
from crisisbench.tasks.grade import scorer
from crisisbench.tasks.grade.details import breakdowns, details, notices
from crisisbench.tasks.protocol import Task, Terms

GRADE = Task(
    name="grade",
    contents="graded replies",
    command="grade",
    run_type=ReplyRun,
    notices=notices,
    details=details,
    breakdowns=breakdowns,
    scores_type=GradeScores,
    metrics=scorer.metrics,
    score=scorer.score,
    compare=scorer.compare,
    attempts=scorer.attempts,
    terms=Terms("Categories", "conversation", "Ungraded", "Replies that are in no figure"),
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
    scores_type=None,
    unscored="is a judge's calibration, which `crisisbench show` opens. Give a run from `grade`.",
)
