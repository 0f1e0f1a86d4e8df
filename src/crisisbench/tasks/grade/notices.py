"""What a reader must know before trusting grades."""

from collections import Counter
from collections.abc import Iterator

from crisisbench.core.manifest import Grading, Manifest
from crisisbench.core.notices import Notice, departure, note, warning
from crisisbench.core.responses import ReplyRun
from crisisbench.core.runs import Outcome
from crisisbench.models.providers import same_model
from crisisbench.store.published import UNNAMED
from crisisbench.store.upgrade import departure_notice
from crisisbench.tasks.notices import cap_advice
from crisisbench.tasks.respond.notices import count_replies, reply_notices, setting_departures
from crisisbench.tasks.words import counted


def grading_of(manifest: Manifest) -> Grading:
    assert manifest.grading
    return manifest.grading


def self_graders(manifest: Manifest) -> list[str]:
    """List the judges that also wrote the replies. Two unnamed models need not be the same."""
    author = manifest.deployment
    if author is None or author.model == UNNAMED:
        return []
    judges = (judge.deployment.model for judge in manifest.judges)
    return [name for name in judges if same_model(author.model, name)]


def notices(run: ReplyRun) -> list[Notice]:
    grading = grading_of(run.manifest)
    gradable = {gold.id for gold in run.gold if gold.labels}
    found = reply_notices(run, [response for response in run.responses if response.id in gradable])
    found += [*_grade_warnings(run, grading), *_judge_warnings(run.manifest, grading)]
    found += _departures(grading)
    if grading.prompt_digest:
        text = f"The judge's prompt, {grading.prompt}, is not the paper's own."
        found.append(note("own_prompt", text))
    return found


def _grade_warnings(run: ReplyRun, grading: Grading) -> Iterator[Notice]:
    verdicts = Counter(verdict.outcome for row in run.responses for verdict in row.verdicts)
    if missing := verdicts.total() - verdicts[Outcome.OK] - verdicts[Outcome.ERROR]:
        lost = sum(bool(row.verdicts) and row.score is None for row in run.responses)
        risk = " A judge may balk at just the worst replies." if lost else ""
        yield warning(
            "missing_grades",
            f"Missing grades: {missing:,} of {verdicts.total():,}, which leaves "
            f"{count_replies(lost)} with no score.{risk}",
        )
    scored_by = (
        {verdict.judge for verdict in row.verdicts if verdict.score} for row in run.responses
    )
    if partly := sum(0 < len(judges) < len(grading.judges) for judges in scored_by):
        yield warning(
            "partial_jury",
            f"Scored by only part of the jury: {count_replies(partly)}. Judges differ in "
            "leniency, so this moves the figures.",
        )
    if cut := verdicts[Outcome.TRUNCATED]:
        yield warning(
            "judge_truncated",
            f"The judge hit its output cap {counted(cut, 'time')}.",
            cap_advice(*run.manifest.judges),
        )


def _judge_warnings(manifest: Manifest, grading: Grading) -> Iterator[Notice]:
    for judge in grading.judges:
        if judge.mismatched:
            others = ", ".join(judge.mismatched)
            text = f"Judge mismatch: {others} answered for {judge.deployment.model}."
            yield warning("judge_mismatched", text)
    for name in self_graders(manifest):
        yield warning("self_graded", f"{name} graded its own replies, which may flatter them.")
    if grading.draws > 1 and grading.decoding and grading.decoding.temperature == 0:
        text = "At temperature 0 the draws repeat one another, so the spread says little."
        yield warning("identical_draws", text)


def _departures(grading: Grading) -> Iterator[Notice]:
    if grading.decoding is None:
        return
    names = {"temperature", "top_p", "reasoning_effort", "constrained"}
    chosen = grading.decoding.model_dump(include=names, exclude_none=True)
    yield from setting_departures(
        "judge", {name: value for name, value in chosen.items() if value is not False}
    )
    for judge in grading.judges:
        for text in judge.deployment.departures:
            yield departure(departure_notice(text).code, f"Judge {judge.deployment.model}: {text}")
