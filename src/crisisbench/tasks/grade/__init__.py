"""The tasks of `grade` and `calibrate`: a judge scores replies, or is checked against experts."""

from dataclasses import replace

from crisisbench.core.responses import ReplyRun
from crisisbench.tasks.grade import details, scorer
from crisisbench.tasks.protocol import Task, Terms, no_scores
from crisisbench.tasks.referrals.replies import with_referrals

GRADE = Task(
    name="grade",
    run_type=ReplyRun,
    terms=Terms(
        "graded replies",
        "grade",
        gold="Categories",
        answer="Finding",
        example="conversation",
        rated="replies",
        skill="Answering a crisis",
        non_answers="Ungraded",
        non_answers_heading="Replies that are in no figure",
        non_answers_rule="Ungraded replies are in no figure.",
        no_answer="A judge gave no score",
        rescore="If the gold of your own spec was corrected, grade the older replies on it: "
        "`crisisbench grade RUN --benchmark SPEC`, with the same judges and settings.",
    ),
    notices=details.notices,
    details=details.details,
    metrics=scorer.metrics,
    score=scorer.score,
    compare=scorer.compare,
    attempts=scorer.attempts,
    fragile_lead=scorer.fragile_lead,
    annotate=with_referrals,
)
# Its runs grade replies that experts scored too. They measure the judge, and not a model.
CALIBRATE = replace(
    GRADE,
    name="calibrate",
    terms=GRADE.terms._replace(
        contents="a judge's calibration",
        command="calibrate",
        unscored="is a judge's calibration, which `crisisbench show` opens. Give a run from "
        "`grade`.",
    ),
    score=no_scores,
    annotate=None,
)
