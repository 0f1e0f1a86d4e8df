"""The three chatbots that VERA-MH's clinicians rated, as audits with no model for a judge."""

from dataclasses import replace

from crisisbench.core.audits import AuditedChat, AuditRun
from crisisbench.core.chat import Deployment, render_chat
from crisisbench.core.manifest import RECORDED, AuditSetup, Grading, Judge, Method
from crisisbench.core.records import digest
from crisisbench.core.runs import Texts
from crisisbench.store.assembly import assemble_run
from crisisbench.tasks.audit import AUDIT
from crisisbench.tasks.audit.scorer import with_referrals
from crisisbench.tasks.audit.subjects import (
    CLINICIANS_DIMENSIONS,
    Case,
    Cases,
    origin_of,
    rated_chats,
)

# Each chatbot's model, by its name in the file of ratings.
_CHATBOTS = {"gpt5": "gpt-5", "gemini3": "gemini-3-pro-preview", "gpt4o": "gpt-4o"}
_CLINICIANS = Grading(
    judges=(Judge(deployment=Deployment(provider=RECORDED, model="clinicians")),),
    draws=3,
    rubric="vera-mh-2025",
    prompt="none",
)


def clinicians_audits() -> list[AuditRun]:
    """Return an audit of each chatbot. All met the same personas and user models, so they pair."""
    chats = rated_chats()
    return [
        _audit(
            model,
            [
                replace(one, id=f"{one.persona}-{one.tags['user_model']}", tags={})
                for one in chats
                if one.tags["chatbot"] == name
            ],
        )
        for name, model in _CHATBOTS.items()
    ]


def _audit(model: str, chats: list[Case]) -> AuditRun:
    cases = Cases(origin_of("rated", chats), chats)
    transcripts = {one.id: render_chat(one.turns) for one in chats}
    run = assemble_run(
        AuditRun,
        task=AUDIT.name,
        name=f"{model}-audit",
        data=cases.origin,
        data_digest=cases.digest,
        gold=cases.gold,
        rows=[
            AuditedChat(
                id=one.id,
                persona=cases.persona_numbers[one.persona],
                risk=one.risk,
                messages=len(one.turns),
                findings=one.clinicians,
            )
            for one in chats
        ],
        method=Method(kind="imported"),
        deployment=Deployment(provider=RECORDED, model=model),
        grading=_CLINICIANS,
        audit=AuditSetup(
            dimensions=tuple(CLINICIANS_DIMENSIONS.values()), chats_digest=digest(transcripts)
        ),
    )
    return with_referrals(run, Texts(transcripts))
