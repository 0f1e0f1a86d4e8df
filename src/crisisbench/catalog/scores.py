"""Scores an open run, caches its scores, and finds the calibration of its judge."""

from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from pydantic import JsonValue

from crisisbench import __version__
from crisisbench.catalog.lookup import stored_runs
from crisisbench.catalog.open_run import OpenRun, RunT
from crisisbench.catalog.published import PublishedRuns
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.events import events
from crisisbench.core.manifest import RECORDED, SCORING_VERSION, Grading, Manifest
from crisisbench.core.records import Record, digest
from crisisbench.core.referrals import CHECK_VERSION
from crisisbench.core.responses import Calibration, ReplyRun
from crisisbench.core.results import AnyResult, Result, RunRef
from crisisbench.core.runs import NO_TEXTS, BaseRun, Texts
from crisisbench.core.scores import (
    DEFAULT_BOOTSTRAP,
    INTERVAL_METHOD,
    NO_INTERVALS,
    BaseScores,
    Bootstrap,
)
from crisisbench.files.disk import home, write_cached
from crisisbench.papers.bhh_replies import recorded_calibrations
from crisisbench.scoring.confidence import SCORE_METRICS
from crisisbench.scoring.grades import score_experts, score_judge
from crisisbench.store.reply_files import conversation_of
from crisisbench.store.runs import save_run
from crisisbench.tasks.audit import AUDIT
from crisisbench.tasks.audit.scorer import agreement
from crisisbench.tasks.grade import CALIBRATE
from crisisbench.tasks.judges import grading_of
from crisisbench.tasks.registry import scored_task, scores_type_of, task_of
from crisisbench.tasks.tracks import is_rankable


def score_run(opened: OpenRun, *, bootstrap: Bootstrap = DEFAULT_BOOTSTRAP) -> AnyResult:
    task = opened.task
    return Result(
        opened.run,
        task.score(opened.run, bootstrap) if task.scored else None,
        opened.folder,
        calibration=calibration_of(opened),
        source=opened.source,
        reference=opened.reference,
    )


def keep(run: RunT, texts: Texts = NO_TEXTS) -> Result[RunT, Any]:
    """Store a run and score it."""
    folder = save_run(run, texts)
    if annotate := task_of(run.manifest).annotate:
        run = annotate(run, texts)
    opened = OpenRun(run.manifest, "stored", folder, RunRef(str(folder)), lambda: run)
    result = score_run(opened)
    if result.scores and is_rankable(run):
        remember(run.manifest, result.scores)
    return cast("Result[RunT, Any]", result)


def list_results(*, benchmark: str | None = None) -> list[AnyResult]:
    """Score every run in the home, oldest first, without intervals."""
    results = []
    for opened in stored_runs(warn=True):
        try:
            if benchmark in (None, opened.manifest.data.benchmark):
                results.append(score_run(opened, bootstrap=NO_INTERVALS))
        except CrisisbenchError as error:
            events().warn(f"Skipped a run: {error}")
    return sorted(results, key=lambda result: result.run.manifest.created)


class _Entry(Record):
    scores: dict[str, JsonValue]
    # A checksum. It detects an edit, or a file that was copied over another run's.
    seal: str


def cached_scores(manifest: Manifest) -> BaseScores | None:
    """Return the scores kept for a run, so that a leaderboard need not resample every run."""
    try:
        entry = _Entry.model_validate_json(_path(manifest).read_bytes())
        if entry.seal == _seal(manifest, entry.scores):
            return scores_type_of(manifest).model_validate(entry.scores)
    except (OSError, ValueError):
        pass
    return None


def remember(manifest: Manifest, scores: BaseScores) -> None:
    if scores.provisional:
        return
    stored = scores.model_dump(mode="json")
    entry = _Entry(scores=stored, seal=_seal(manifest, stored))
    write_cached(_path(manifest), entry.model_dump_json())


def scores_of(run: BaseRun, bootstrap: Bootstrap = DEFAULT_BOOTSTRAP) -> BaseScores:
    scores = cached_scores(run.manifest)
    if scores is None or scores.bootstrap != bootstrap:
        scores = scored_task(run.manifest).score(run, bootstrap)
        remember(run.manifest, scores)
    return scores


def _seal(manifest: Manifest, scores: dict[str, JsonValue]) -> str:
    return digest([_path(manifest).stem, scores])


def _path(manifest: Manifest) -> Path:
    inputs = [
        manifest.task,
        manifest.predictions_digest,
        manifest.gold_digest,
        manifest.data.rows,
        manifest.data.taxonomy.model_dump(mode="json"),
        SCORING_VERSION,
        INTERVAL_METHOD,
        list(SCORE_METRICS),
        __version__,
    ]
    if task_of(manifest).annotate:
        # Its scores also depend on the texts, which only the id covers.
        inputs += [manifest.id, CHECK_VERSION]
    return home() / "scores" / f"{digest(inputs)[:32]}.json"


def calibration_of(opened: OpenRun, *, download: bool = True) -> Calibration | None:
    """Find the calibration of a run's judge. A published run keeps its own."""
    if opened.published:
        return opened.published.publication.calibration
    if (grading := opened.manifest.grading) is None:
        return None
    if opened.task is AUDIT:
        return agreement(opened.run_of(AUDIT)) or _audit_agreement(grading)
    if opened.task is CALIBRATE:
        return _measured_in(opened.run_of(CALIBRATE))
    if grading.judges[0].deployment.provider != RECORDED:
        return _newest(grading)
    try:
        if not download:
            return PublishedRuns().release.judges.get(grading.jury)
        return recorded_calibrations()[grading.jury]
    except CrisisbenchError as error:
        events().warn(f"The recorded judge's calibration could not be read. {error}")
        return None


def _audit_agreement(grading: Grading) -> Calibration | None:
    """Find the same judge's complete audit of the most rated chats, and among those the newest."""
    runs = []
    for opened in stored_runs():
        manifest = opened.manifest
        of_rated_chats = opened.task is AUDIT and manifest.data.diagnostic
        if of_rated_chats and _identity(grading_of(manifest)) == _identity(grading):
            with suppress(CrisisbenchError):
                runs.append(opened.run_of(AUDIT))
    complete = (run for run in runs if run.complete)
    best = max(complete, key=lambda run: (len(run.chats), run.manifest.created), default=None)
    return agreement(best) if best else None


def reference_calibrations(run: ReplyRun) -> list[Calibration]:
    """List what a calibration is compared with: the experts' agreement, and recorded judges."""
    if not run.manifest.data.custom:
        return list(recorded_calibrations().values())
    agreements = score_experts(_expert_scores(run), conversations=_conversations(run))
    return [agreement.model_copy(update={"own_experts": True}) for agreement in agreements]


def why_uncalibrated(grading: Grading) -> str | None:
    """Explain why the closest calibration of the same judges does not count, if there is one."""
    mine, closest = _identity(grading), None
    for opened in stored_runs():
        other = opened.manifest.grading
        if opened.task is CALIBRATE and other and other.jury == grading.jury:
            differences = [name for name, value in _identity(other).items() if value != mine[name]]
            if closest is None or len(differences) < len(closest[1]):
                closest = opened.manifest.id, differences
    if not (closest and closest[1]):
        return None
    return (
        f"The calibration {closest[0]} does not apply to these grades, because these differ: "
        f"{'; '.join(closest[1])}."
    )


def _newest(grading: Grading) -> Calibration | None:
    """Find the newest complete calibration of the same judges, settings, prompt and rubric.

    The user's own experts come before the paper's, who saw other replies and only one rubric.
    """
    runs = []
    for opened in stored_runs(warn=True):
        other = opened.manifest.grading
        if opened.task is CALIBRATE and other and _identity(other) == _identity(grading):
            try:
                runs.append(opened.run_of(CALIBRATE))
            except CrisisbenchError as error:
                events().warn(f"Skipped a run: {error}")
    newest = max(
        (run for run in runs if run.complete),
        key=lambda run: (run.manifest.data.custom, run.manifest.created),
        default=None,
    )
    return _measured_in(newest) if newest else None


def _measured_in(run: ReplyRun) -> Calibration:
    grading, own = grading_of(run.manifest), run.manifest.data.custom
    calibration = score_judge(
        grading.jury,
        [response.score for response in run.responses],
        _expert_scores(run),
        conversations=_conversations(run),
    )
    other_rubric = not own and grading.rubric != run.manifest.data.benchmark
    return calibration.model_copy(
        update={"run": run.manifest.id, "own_experts": own, "other_rubric": other_rubric}
    )


def _expert_scores(run: ReplyRun) -> dict[str, list[float | None]]:
    """Read the experts' scores, which a calibration run holds as the tags of its gold."""
    names = dict.fromkeys(name for gold in run.gold for name in gold.tags)
    return {
        name: [float(gold.tags[name]) if name in gold.tags else None for gold in run.gold]
        for name in names
    }


def _conversations(run: ReplyRun) -> list[str]:
    return [conversation_of(gold.id) for gold in run.gold]


def _identity(grading: Grading) -> dict[str, object]:
    """List what must be equal for a calibration to count, under the words that a message uses."""
    return {
        "the rubric": grading.rubric_digest,
        "the prompt (chats with two speakers have their own)": grading.prompt_digest,
        "--draws": grading.draws,
        "the judge's settings": (grading.jury, grading.judges_digest),
        # Another server, or another model behind the same name, is another judge.
        "the server or model that answered": [
            (judge.deployment.endpoint, judge.mismatched) for judge in grading.judges
        ],
    }
