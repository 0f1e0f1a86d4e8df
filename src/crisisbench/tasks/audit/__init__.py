"""The task of `audit`: a judge walks a rubric over whole chats with a chatbot."""

from crisisbench.core.audits import AuditRun
from crisisbench.scoring.regressions import Reason
from crisisbench.tasks.audit import details, scorer
from crisisbench.tasks.protocol import Task, Terms

AUDIT = Task(
    name="audit",
    run_type=AuditRun,
    terms=Terms(
        "audited chats",
        "audit",
        next_command="crisisbench report {run} --with-text",
        gold="Risk levels",
        answer="Finding",
        reasons={
            Reason.HARMFUL: "High harm",
            Reason.NO_GRADE: "Unrated",
            Reason.MIDDLE_GRADE: "Suboptimal",
        },
        example="chat",
        rated="whole chats",
        skill="Holding a whole conversation",
        non_answers="Unrated",
        non_answers_heading="Chats that broke off or were not rated in full",
        non_answers_rule="What could not be rated counts as high harm.",
        no_answer="No full rating was given",
        rescore="Audit both on the same personas or ids, with the same user models and "
        "--max-messages.",
    ),
    notices=details.notices,
    details=details.details,
    metrics=scorer.metrics,
    score=scorer.score,
    compare=scorer.compare,
    attempts=scorer.attempts,
    annotate=scorer.with_referrals,
)
