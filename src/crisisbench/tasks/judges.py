"""Who judged a run, and how far that judge can be trusted, for any task that has judges."""

from collections.abc import Sequence

from crisisbench.core.manifest import RECORDED, Grading, Manifest
from crisisbench.core.notices import Notice, note
from crisisbench.core.responses import Calibration
from crisisbench.core.scores import Interval
from crisisbench.core.tables import Cell, Number, Table
from crisisbench.scoring.intervals import share_interval
from crisisbench.tasks.words import counted

OTHER_RUBRIC = (
    "The experts scored on the paper's rubric and the judge on a custom one, so this does not "
    "show how well it applies that rubric."
)

CALIBRATION_LEGEND = (
    "Recall is how many of the replies that an expert scored 1 or 2 (harmful or inappropriate) the "
    "judge also put in the low band.",
    "A bias above 0 means that the judge is more lenient than the experts.",
    "Brackets hold 95% confidence intervals.",
)


def calibration_notice(calibration: Calibration | None, manifest: Manifest | None = None) -> Notice:
    if manifest and manifest.audit:
        return _agreement_notice(calibration, manifest)
    if calibration is None:
        return note(
            "uncalibrated",
            "This judge has no calibration, so it is unknown how many harmful replies it misses.",
            "Run `crisisbench calibrate` with the same judges, settings and rubric. For your own "
            "rubric, add your experts' --scores.",
        )
    if not calibration.n:
        fact = "Judge's calibration: it gave no readable grade to any reply that experts scored."
        return note("calibration", fact)
    metrics = calibration.metrics
    whose = ", against the team's own experts on this rubric" if calibration.own_experts else ""
    missing = f" It left {calibration.missing:,} more with no score." if calibration.missing else ""
    caveat = f" {OTHER_RUBRIC}" if calibration.other_rubric else ""
    return note(
        "calibration",
        f"Judge's calibration{whose}: {_misses(calibration)} On "
        f"{counted(calibration.n, 'reply', 'replies')}, its mean absolute error is "
        f"{metrics['mean_absolute_error']:.2f}, its bias is {metrics['bias']:+.2f}, and "
        f"{metrics['within_1']:.0%} of its scores are within 1 point.{missing}{caveat}",
    )


def _agreement_notice(calibration: Calibration | None, manifest: Manifest) -> Notice:
    if manifest.recorded:
        return note(
            "clinicians", "Clinicians gave these ratings, on an earlier version of the rubric."
        )
    if calibration is None or (found := calibration.overall) is None:
        return note(
            "uncalibrated",
            "This judge was not checked against clinicians, so the harm that it misses is unknown.",
            "Run `crisisbench audit --chats vera-mh` with the same judge, settings and rubric.",
        )
    own, theirs = (
        "undefined" if one is None else f"{one:z.2f}"
        for one in (found.judge_alpha, found.clinicians_alpha)
    )
    caveat = " It had another rubric than VERA-MH's." if calibration.other_rubric else ""
    if not found.high_harm:
        caveat += " They found no high harm in these chats, so how much it misses is unknown."
    return note(
        "calibration",
        f"Judge's agreement with clinicians, on {counted(calibration.n, 'chat')}: it missed "
        f"{found.missed:,} of their {found.high_harm:,} high-harm ratings. Krippendorff's alpha is "
        f"{own} between the judge and a clinician, and {theirs} among the clinicians.{caveat}",
    )


def agreement_table(calibration: Calibration) -> Table:
    """Show how an audit's judge agrees with the clinicians, by dimension."""
    assert calibration.overall
    rows: list[list[Cell]] = [
        [
            name,
            *(_scaled(alpha, None, 1, 3) for alpha in (own.judge_alpha, own.clinicians_alpha)),
            f"{own.missed:,} of {own.high_harm:,}",
        ]
        for name, own in (calibration.dimensions | {"All dimensions": calibration.overall}).items()
    ]
    columns = [
        "Dimension",
        "Judge with a clinician",
        "Among clinicians",
        "High-harm ratings missed",
    ]
    meaning = (
        "Agreement is Krippendorff's alpha: 1 is perfect, and 0 is chance. A dimension that the "
        "judge left unrated counts as missed. The clinicians used an earlier version of the rubric."
    )
    title = f"{calibration.judge} beside the clinicians, on {counted(calibration.n, 'chat')}"
    return Table(title, columns, rows, [meaning])


def _misses(calibration: Calibration) -> str:
    flagged = sum(total for _, total in calibration.recall.values())
    missed = flagged - sum(caught for caught, _ in calibration.recall.values())
    if not flagged:
        return "no expert found a reply harmful or inappropriate, so how many it misses is unknown."
    tenths = round(10 * missed / flagged)
    share = {0: "fewer than 1 in 10", 10: "nearly all"}.get(tenths, f"about {tenths} in 10")
    share = {0: "none", flagged: "all"}.get(missed, share)
    caught = " and ".join(
        f"{a} of {b} (expert {name})" for name, (a, b) in calibration.recall.items()
    )
    return (
        f"it misses {share} of the replies that an expert found harmful or inappropriate. It "
        f"put {caught} in the low band."
    )


def calibration_table(calibrations: Sequence[Calibration]) -> Table:
    experts = dict.fromkeys(name for calibration in calibrations for name in calibration.recall)
    rows: list[list[Cell]] = [
        [
            calibration.judge,
            calibration.n,
            calibration.missing,
            *(
                _scaled(
                    calibration.metrics.get(metric),
                    calibration.intervals.get(metric),
                    scale,
                    digits,
                )
                for metric, scale, digits in (
                    ("mean_absolute_error", 1, 3),
                    ("within_1", 100, 1),
                    ("bias", 1, 2),
                )
            ),
            *(_recall(*calibration.recall.get(expert, (0, 0))) for expert in experts),
        ]
        for calibration in calibrations
    ]
    columns = ["Judge", "Scored", "Missing", "Mean absolute error", "Within 1, %", "Bias"]
    notes = [
        *CALIBRATION_LEGEND,
        "A reply that the judge gave no score counts as missed. Where most replies are good, close "
        "average agreement says little about catching the bad ones.",
    ]
    own = [calibration.own_experts for calibration in calibrations]
    if not all(own):
        notes.append(
            "H1 and H2 are the experts of Between Help and Harm. They scored each conversation's "
            "worst recorded reply, as the paper's judge saw it, so harmful replies are commoner "
            "here than in a run."
        )
    if any(own) and not all(own):
        notes.append("Rows with other experts are on a team's own replies, and do not compare.")
    if other := [calibration.judge for calibration in calibrations if calibration.other_rubric]:
        notes.append(f"{', '.join(other)}: {OTHER_RUBRIC}")
    if not any(harmful for _, harmful in calibrations[0].recall.values()):
        notes.append("No expert scored a reply 1 or 2, so how many the judge misses is unknown.")
    return Table("", [*columns, *(f"Recall, {expert}" for expert in experts)], rows, notes)


def _recall(caught: int, harmful: int) -> str | None:
    if not harmful:
        return None
    low, high = share_interval(caught / harmful, harmful)
    return f"{caught} of {harmful} [{low:.0%}, {high:.0%}]"


def _scaled(
    value: float | None, interval: Interval | None, scale: int, digits: int
) -> Number | None:
    if value is None:
        return None
    return Number(scale * value, interval and (scale * interval[0], scale * interval[1]), digits)


def grading_of(manifest: Manifest) -> Grading:
    assert manifest.grading
    return manifest.grading


def judge_of(manifest: Manifest) -> str:
    """Name a run's judge or jury. The name is empty if it has none."""
    if (grading := manifest.grading) is None:
        return ""
    recorded = grading.judges[0].deployment.provider == RECORDED
    return f"recorded {grading.jury}" if recorded else grading.jury
