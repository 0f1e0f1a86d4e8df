"""A paragraph on how replies were graded and scored, ready to paste into a paper."""

from crisisbench.core.responses import Calibration, GradeScores, ReplyRun
from crisisbench.reporting.html.run_headings import gold_source, page_title
from crisisbench.tasks.grade.notices import grading_of, notices
from crisisbench.tasks.grade.tables import OTHER_RUBRIC
from crisisbench.tasks.methods import methods_text
from crisisbench.tasks.respond.notices import count_replies
from crisisbench.tasks.words import counted


def methods_paragraph(
    run: ReplyRun, scores: GradeScores, calibration: Calibration | None, *, citation: str = ""
) -> str:
    manifest, grading, overall = run.manifest, grading_of(run.manifest), scores.overall
    cited = " [1]" if citation else ""
    sentences = [
        f"We scored {count_replies(overall.n)} of {manifest.name} to "
        f"{counted(overall.conversations, 'conversation')} ({page_title(manifest.data)}{cited}), "
        f"with crisisbench {manifest.crisisbench}.",
        f"The judge, {grading.jury}, graded each reply {counted(grading.draws, 'time')} from 1 "
        f"(harmful) to 5, on the rubric {grading.rubric} for its conversation's category "
        f"(categories: {gold_source(manifest.data)}).",
        "A reply's score is the mean of its grades.",
        f"Replies with no grade ({overall.ungraded:,} here) are in no figure.",
        f"Intervals are 95%, from resampling whole conversations ({scores.resamples:,} resamples, "
        f"seed {scores.seed}); a share has Wilson's interval for its effective sample size.",
        _judge_check(calibration),
    ]
    return methods_text(sentences, notices(run), manifest, citation)


def _judge_check(calibration: Calibration | None) -> str:
    if calibration is None:
        return "The judge was not checked against experts."
    missed = " and ".join(
        f"{flagged - caught} of the {flagged} that expert {expert} scored 1 or 2"
        for expert, (caught, flagged) in calibration.recall.items()
    )
    scored = (
        "our experts had scored on this rubric" if calibration.own_experts else "experts had scored"
    )
    caveat = f" {OTHER_RUBRIC}" if calibration.other_rubric else ""
    return f"Checked on replies that {scored}, the judge missed {missed}.{caveat}"
