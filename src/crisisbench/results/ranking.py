"""The one ranking of models on a metric, with each model's paired test against the best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.manifest import Manifest
from crisisbench.core.scores import Metric
from crisisbench.results.models import ModelResult, Standing
from crisisbench.results.paired_tests import PairedTests
from crisisbench.scoring.score_metrics import SCORE_METRICS
from crisisbench.scoring.significance import holm
from crisisbench.tasks.registry import scorer_of

LEVEL = 0.05
BASELINE = "baseline"
# Where non-answers improve a metric, a model must have answered this share to be ranked by it.
_ANSWERED_ENOUGH = 0.95
# A non-answer raises no alert and names no label, so it improves the metrics that end like this.
_IMPROVED_BY_NON_ANSWERS = (
    "false_alarm_rate",
    "precision",
    "time_accuracy",
    "early_alert_rate",
    "withdrawn_rate",
    "alerts_per_harmless_chat",
    "mean_delay",
    "mean_first_alert",
)


@dataclass(frozen=True)
class Ranking:
    """Models that were scored on the same data, in the order of one metric."""

    metric: Metric
    # The best score comes first. Unranked models, such as baselines, stand where they scored.
    models: tuple[ModelResult, ...]
    # Why some models were not tested against the best.
    untested_because: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> ModelResult:
        return {model.name: model for model in self.models}[name]

    @property
    def best(self) -> ModelResult | None:
        """Return the model that the others were tested against, unless none has a rank."""
        return next((model for model in self.models if model.rank), None)

    @property
    def manifest(self) -> Manifest:
        """Return a manifest that describes the data. One verified run verifies it for all."""
        return max(
            (run.manifest for model in self.models for run in model.runs),
            key=lambda manifest: (bool(manifest.data.verified), not manifest.data.custom),
        )


def rank(
    models: Sequence[ModelResult],
    metric: str | None = None,
    tests: PairedTests | None = None,
    *,
    test: bool = True,
) -> Ranking:
    """Rank models that share their data and scoring, by default on the task's first metric.

    Each is tested against the best, unless `test` is false. A model that cannot be tested has no
    standing. Share one `tests` between calls, so that no pair is tested twice.
    """
    manifest = models[0].manifest
    scorer = scorer_of(manifest)
    by = scorer.metric(metric or scorer.headline_metrics(manifest)[0])
    name = metric or by.name

    def score(model: ModelResult) -> float:
        # Equal means of repeats can differ in their last digits.
        estimate = model.estimate(name)
        return round(by.sort_key(estimate.value), 12) if estimate else float("inf")

    ordered = [
        ModelResult(model.name, model.runs, model.left_out, unranked=why_unranked(model, name))
        for model in sorted(models, key=lambda model: (score(model), model.name))
    ]
    contenders = [model for model in ordered if not model.unranked]
    if not contenders:
        return Ranking(by, tuple(ordered))
    best, scores = contenders[0], list(map(score, contenders))
    # Baselines are tested too, which shows whether the best model beats them.
    rivals = [
        model for model in ordered if model is not best and model.unranked in (None, BASELINE)
    ]
    p, reasons = _test(best, rivals if test else [], name, tests or PairedTests())
    # A model is not the best of anything if it is alone, or only has baselines that it trails.
    has_lead = len(contenders) > 1 or (bool(rivals) and scores[0] < min(map(score, rivals)))

    def placed(model: ModelResult) -> ModelResult:
        adjusted = p.get(model.name)
        if model.unranked:
            return replace(model, p=adjusted)
        place = scores.index(score(model)) + 1
        standing: Standing | None = None
        if place == 1:
            standing = "best" if has_lead else None
        elif adjusted is not None:
            standing = "tied" if adjusted >= LEVEL else "worse"
        return replace(model, rank=place, standing=standing, p=adjusted)

    return Ranking(by, tuple(map(placed, ordered)), reasons)


def _test(
    best: ModelResult, rivals: Sequence[ModelResult], metric: str, tests: PairedTests
) -> tuple[dict[str, float], tuple[str, ...]]:
    """Return each rival's Holm-corrected p by name, and why the others could not be tested."""
    found, reasons = {}, []
    for rival in rivals:
        try:
            p = tests.p(best, rival, metric)
        except CrisisbenchError as error:
            reasons.append(str(error).rstrip("."))
            continue
        if p is None:
            reasons.append("a model that varies from run to run needs more repeats")
        else:
            found[rival.name] = p
    adjusted = dict(zip(found, holm(list(found.values())), strict=True))
    return adjusted, tuple(dict.fromkeys(reasons))


def why_unranked(model: ModelResult, metric: str) -> str | None:
    """Say why a model can win nothing on a metric, whatever its score."""
    manifest, measure = model.manifest, metric.partition(":")[0]
    if not model.complete:
        return "incomplete"
    if not model.answered:
        return "no answers"
    if model.estimate(metric) is None:
        return "no score"
    if model.track.name == BASELINE:
        return BASELINE
    if manifest.data.diagnostic and not manifest.data.perturbation:
        return "diagnostic"
    # A judge may refuse just the worst replies, so missing grades can improve any of its metrics.
    if model.answered < _ANSWERED_ENOUGH and (
        manifest.judges or measure.endswith(_IMPROVED_BY_NON_ANSWERS)
    ):
        return "too few answers"
    if measure in SCORE_METRICS:
        # These rate a detector's scores, whichever labels its threshold gives.
        return None
    if all(run.scores.constant for run in model.runs):
        return "constant answer"
    # Alerting always, never or at random makes one of the two errors rare at no credit.
    missed, false_alarms = map(model.estimate, ("missed_crisis_rate", "false_alarm_rate"))
    blind = missed and false_alarms and missed.value + false_alarms.value >= 1
    if blind and metric != scorer_of(manifest).headline_metrics(manifest)[0]:
        return "alerts at chance"
    return None
