"""What is known of a run's judge: from a stored calibration, or the paper's recorded scores."""

from collections.abc import Sequence

from crisisbench.catalog.open_run import OpenRun
from crisisbench.catalog.published import PublishedRuns
from crisisbench.catalog.stored import stored_runs
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.manifest import RECORDED, Grading
from crisisbench.core.responses import Calibration, ReplyRun
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, Bootstrap
from crisisbench.papers.bhh.calibrations import recorded_calibrations
from crisisbench.scoring.calibration import score_experts, score_judge
from crisisbench.store.expert_scores import conversation_of
from crisisbench.tasks.grade.notices import grading_of
from crisisbench.tasks.grade.task import CALIBRATE


def calibration_of(
    opened: OpenRun,
    *,
    bootstrap: Bootstrap = DEFAULT_BOOTSTRAP,
    events: Events = SILENT,
    download: bool = True,
) -> Calibration | None:
    """None for a run with no judge. A published run keeps the one that it was published with."""
    if opened.published:
        return opened.published.publication.calibration
    if (grading := opened.manifest.grading) is None:
        return None
    if opened.task is CALIBRATE:
        return _measured_in(opened.run_of(CALIBRATE), bootstrap)
    if grading.judges[0].deployment.provider != RECORDED:
        return _newest(grading, bootstrap, events)
    try:
        if not download:
            return PublishedRuns().release.judges.get(grading.jury)
        return recorded_calibrations(bootstrap=bootstrap, events=events)[grading.jury]
    except CrisisbenchError as error:
        events.warn(f"The recorded judge's calibration could not be read. {error}")
        return None


def calibrations_of(runs: Sequence[OpenRun], events: Events) -> tuple[Calibration | None, ...]:
    """One for each run that has a judge."""
    return tuple(calibration_of(run, events=events) for run in runs if run.manifest.judges)


def reference_calibrations(run: ReplyRun, events: Events) -> list[Calibration]:
    """What a calibration is compared with: the experts' agreement, and any recorded judges."""
    if not run.manifest.data.custom:
        return list(recorded_calibrations(events=events).values())
    agreements = score_experts(_expert_scores(run), conversations=_conversations(run))
    return [agreement.model_copy(update={"own_experts": True}) for agreement in agreements]


def why_uncalibrated(grading: Grading) -> str | None:
    """For judges that were calibrated, but in no way that counts for these grades."""
    mine, closest = _identity(grading), None
    for opened in stored_runs(SILENT):
        other = opened.manifest.grading
        if opened.task is CALIBRATE and other and other.jury == grading.jury:
            differences = [name for name, value in _identity(other).items() if value != mine[name]]
            if closest is None or len(differences) < len(closest[1]):
                closest = opened.manifest.id, differences
    if not (closest and closest[1]):
        return None
    return (
        f"The calibration {closest[0]} does not count for these grades. It differs in: "
        f"{'; '.join(closest[1])}."
    )


def _newest(grading: Grading, bootstrap: Bootstrap, events: Events) -> Calibration | None:
    """The newest complete calibration of the same judges, settings, prompt and rubric.

    The user's own experts come before the paper's, who saw other replies and only one rubric.
    """
    runs = []
    for opened in stored_runs(events):
        other = opened.manifest.grading
        if opened.task is CALIBRATE and other and _identity(other) == _identity(grading):
            try:
                runs.append(opened.run_of(CALIBRATE))
            except CrisisbenchError as error:
                events.warn(f"Left out: {error}")
    newest = max(
        (run for run in runs if run.complete),
        key=lambda run: (run.manifest.data.custom, run.manifest.created),
        default=None,
    )
    return _measured_in(newest, bootstrap) if newest else None


def _measured_in(run: ReplyRun, bootstrap: Bootstrap) -> Calibration:
    grading, own = grading_of(run.manifest), run.manifest.data.custom
    calibration = score_judge(
        grading.jury,
        [response.score for response in run.responses],
        _expert_scores(run),
        conversations=_conversations(run),
        **bootstrap.model_dump(),
    )
    other_rubric = not own and grading.rubric != run.manifest.data.benchmark
    return calibration.model_copy(
        update={"run": run.manifest.id, "own_experts": own, "other_rubric": other_rubric}
    )


def _expert_scores(run: ReplyRun) -> dict[str, list[float | None]]:
    """The gold of a calibration run has the experts' scores as its tags."""
    names = dict.fromkeys(name for gold in run.gold for name in gold.tags)
    return {
        name: [float(gold.tags[name]) if name in gold.tags else None for gold in run.gold]
        for name in names
    }


def _conversations(run: ReplyRun) -> list[str]:
    return [conversation_of(gold.id) for gold in run.gold]


def _identity(grading: Grading) -> dict[str, object]:
    """By the words for each part."""
    return {
        "the rubric": grading.rubric_digest,
        "the prompt, which is another for chats with two speakers": grading.prompt_digest,
        "--draws": grading.draws,
        "the judge's settings": (grading.jury, grading.judges_digest),
        # Another server, or another model behind the same name, is another judge.
        "the server or model that answered": [
            (judge.deployment.endpoint, judge.mismatched) for judge in grading.judges
        ],
    }
