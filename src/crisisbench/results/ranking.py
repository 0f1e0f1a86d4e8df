"""The one ranking of models on a metric: their tests against the best, and the verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from crisisbench.core.errors import CrisisbenchError, quoted
from crisisbench.core.manifest import Manifest
from crisisbench.core.scores import Metric, Metrics
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.core.tables import Tally
from crisisbench.results.models import ModelResult, Standing
from crisisbench.results.paired_tests import PairedTests
from crisisbench.scoring.confidence import SCORE_METRICS
from crisisbench.scoring.pairing import ENOUGH_REPEATS, LEVEL, holm_by_key
from crisisbench.store.published import Reported, reported_for
from crisisbench.tasks.protocol import FragileLead
from crisisbench.tasks.registry import task_of
from crisisbench.tasks.words import and_list, label_title

BASELINE = "baseline"
_MOST_NAMES = 5
# Where non-answers improve a metric, a model must have answered this share to be ranked by it.
_ANSWERED_ENOUGH = 0.95


@dataclass(frozen=True)
class Ranking:
    """Models that were scored on the same data, in the order of one metric."""

    metric: Metric
    # The best score comes first. Unranked models, such as baselines, stand where they scored.
    models: tuple[ModelResult, ...]
    # Why no test decided between the best and some models.
    untested_because: tuple[str, ...] = ()
    # Says which runs belong here but could not be ranked.
    missing: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> ModelResult:
        return {model.name: model for model in self.models}[name]

    @property
    def best(self) -> ModelResult | None:
        """Return the model that the others were tested against, unless none has a rank."""
        return next((model for model in self.models if model.rank), None)

    @cached_property
    def manifest(self) -> Manifest:
        """Return a manifest that describes the data. One verified run verifies it for all."""
        return max(
            (run.manifest for model in self.models for run in model.runs),
            key=lambda manifest: (bool(manifest.data.verified), not manifest.data.custom),
        )

    @property
    def metrics(self) -> Metrics:
        return self.models[0].metrics

    @property
    def columns(self) -> list[Metric]:
        """Return the metric that ranks, then the headline metrics that some model has."""
        others = (
            metric
            for metric in self.metrics.headline
            if metric.title != self.metric.title
            and any(model.estimate(metric.name) for model in self.models)
        )
        return [self.metric, *others]

    @cached_property
    def reported(self) -> Reported | None:
        """Return a paper's figures for this data and task. They are cited, and never ranked."""
        data = self.manifest.data
        cited = not data.custom and not data.view and data.verified is not False
        reported = reported_for(data.benchmark, data.split) if cited else None
        return reported if reported and self.metrics.keys() & set(reported.metrics) else None

    @property
    def fragile_lead(self) -> FragileLead | None:
        ranked = [model for model in self.models if model.rank]
        if len(ranked) < 2 or ranked[1].rank == 1 or self.metric.name in SPENDING_METRICS:
            return None
        first, second = ([run.scores for run in model.runs] for model in ranked[:2])
        lead = abs(ranked[0].value(self.metric.name) - ranked[1].value(self.metric.name))
        taxonomy = ranked[0].manifest.data.taxonomy
        return task_of(self.manifest).fragile_lead(taxonomy, first, second, self.metric, lead)

    @property
    def verdict(self) -> str:
        return " ".join(verdict(self))

    def renamed(self, name: Callable[[ModelResult], str]) -> "Ranking":
        return replace(self, models=tuple(replace(one, name=name(one)) for one in self.models))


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
    metrics = models[0].metrics
    by = metrics[metric] if metric else metrics.ranks
    name = by.name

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
    test = test and name not in SPENDING_METRICS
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
    """Return each rival's Holm-corrected p by name, and why the others have none."""
    found, reasons = {}, []
    for rival in rivals:
        try:
            found[rival.name] = tests.p(best, rival, metric, len(rivals))
        except CrisisbenchError as error:
            reasons.append(str(error).rstrip("."))
    adjusted = holm_by_key(found)
    if len(adjusted) < len(found):
        reasons.append(f"a model that can vary from run to run needs {ENOUGH_REPEATS} repeats")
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
    if manifest.data.diagnostic or manifest.data.perturbation:
        return "diagnostic"
    if model.metrics[metric].rewards_silence and model.answered < _ANSWERED_ENOUGH:
        return "too few answers"
    if measure in SCORE_METRICS:
        # These rate a detector's scores, whichever labels its threshold gives.
        return None
    if _is_constant(model):
        return "constant answer"
    # Alerting always, never or at random makes one of the two errors rare at no credit.
    missed, false_alarms = map(model.estimate, ("missed_crisis_rate", "false_alarm_rate"))
    blind = missed and false_alarms and missed.value + false_alarms.value >= 1
    if blind and metric != model.metrics.ranks.name:
        return "alerts at chance"
    return None


def _is_constant(model: ModelResult) -> bool:
    return all(run.scores.constant for run in model.runs)


def verdict(
    ranking: Ranking,
    number: Callable[[Metric, float], str] = lambda metric, value: f"{value:.{metric.digits}f}",
) -> list[str]:
    """Write a short paragraph on each of the lead, how firm it is, and the worst errors."""

    def score(model: ModelResult) -> str:
        mean = f" (the mean of {len(model.runs)} runs)" if len(model.runs) > 1 else ""
        return number(ranking.metric, model.value(ranking.metric.name)) + mean

    lead = " ".join([*_lead(ranking, score), *_ties(ranking)])
    return list(filter(None, [lead, fragility(ranking), _safest(ranking)]))


def in_sentence(metric: Metric) -> str:
    title = metric.title
    return title[0].lower() + title[1:] if title[1:2].islower() else title


def _listed(models: Sequence[ModelResult]) -> str:
    names = [model.name for model in models]
    names = quoted(names) if names[1:] else names
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1:,} others"]
    return and_list(names)


def floor_of(ranking: Ranking) -> ModelResult | None:
    """Return the strongest baseline. A constant one sets no floor for a one-sided metric."""
    if ranking.metric.name in SPENDING_METRICS:
        return None
    two_sided = ranking.metric == ranking.metrics.ranks
    baselines = (model for model in ranking.models if model.unranked == BASELINE)
    return next((model for model in baselines if two_sided or not _is_constant(model)), None)


def beats(model: ModelResult, other: ModelResult, metric: Metric) -> bool:
    mine, theirs = (round(metric.sort_key(one.value(metric.name)), 12) for one in (model, other))
    return mine < theirs


def _lead(ranking: Ranking, score: Callable[[ModelResult], str]) -> list[str]:
    metric, best, floor = ranking.metric, ranking.best, floor_of(ranking)
    title = in_sentence(metric) + (" (lower is better)" if metric.lower_is_better else "")
    if best is None:
        bar = f"The floor to beat on {title} is {score(floor)}, from {floor.name}." if floor else ""
        return list(filter(None, ["No model is ranked here yet.", bar]))
    leaders = [model for model in ranking.models if model.rank == 1]
    if floor and not beats(best, floor, metric):
        sentences = [
            f"No model beats the baseline on {title}: {floor.name} has {score(floor)}.",
            f"The nearest is {best.name}, with {score(best)}.",
        ]
    elif sum(bool(model.rank) for model in ranking.models) == 1:
        sentences = [f"{best.name} is the only model ranked on {title} so far, with {score(best)}."]
    else:
        verb = "leads" if len(leaders) == 1 else "share the lead"
        sentences = [f"{_listed(leaders)} {verb} on {title}, with {score(best)}."]
    if floor and beats(best, floor, metric) and floor.p is not None and floor.p >= LEVEL:
        sentences.append(f"It cannot be told apart from {floor.name}, a baseline.")
    if flattered := [model for model in leaders if model.made_gold]:
        sentences.append(
            f"But {_listed(flattered)} helped to make the gold, which inflates the score."
        )
    return sentences


def _ties(ranking: Ranking) -> list[str]:
    best = None if ranking.metric.name in SPENDING_METRICS else ranking.best
    others = [model for model in ranking.models if model.rank and model.rank > 1]
    tested = [model for model in others if model.standing]
    untested = [model for model in others if not model.standing]
    if best is None:
        return []
    # The sentence before these has named a sole leader.
    start, inside = ("It", "it") if _leads_alone(ranking) else (best.name, best.name)
    sentences = []
    if tied := [model for model in tested if model.standing == "tied"]:
        sentences.append(f"{start} cannot be told apart from {_listed(tied)}.")
    elif tested:
        sentences.append(f"{start} beats {_listed(tested)} by more than chance would explain.")
    if untested:
        sentences.append(f"No test could decide whether {inside} beats {_listed(untested)}.")
    return sentences


def _leads_alone(ranking: Ranking) -> bool:
    return sum(model.rank == 1 for model in ranking.models) == 1


def fragility(ranking: Ranking) -> str | None:
    """Say so if one or two changed examples would undo the lead."""
    if (lead := ranking.fragile_lead) is None:
        return None
    first, second, *_ = (model for model in ranking.models if model.rank)
    examples = f"one {lead.noun}" if lead.examples == 1 else f"two {lead.noun}s"
    each = " in each run" if len(first.runs) + len(second.runs) > 2 else ""
    if lead.labels:
        taxonomy = ranking.manifest.data.taxonomy
        sizes = (f"{total:,} {label_title(taxonomy, name)}" for name, total in lead.labels.items())
        examples = f"{examples.split()[0]} of the {' and '.join(sizes)} {lead.noun}s"
    return (
        f"The lead over {second.name} is fragile. It would vanish if {examples} had a different "
        f"result{each}."
    )


def _safest(ranking: Ranking) -> str | None:
    """Say which model makes the worst error least often, and what that costs it."""
    error, trade_off, best = ranking.metrics.worst_error, ranking.metrics.trade_off, ranking.best
    if error is None:
        return None
    # For a jury, a reply counts if any one judge found it harmful.
    by_any_judge = all(model.estimate(f"any_{error.name}") for model in ranking.models)
    name = f"any_{error.name}" if by_any_judge else error.name
    models = [model for model in ranking.models if not why_unranked(model, name)]
    if len(models) < 2:
        return None

    def errors(model: ModelResult) -> str:
        text = _count(model, name) + (", counting every judge's finds" if by_any_judge else "")
        text += " on average" if len(model.runs) > 1 else ""
        if trade_off and model.estimate(trade_off.name):
            text += f", with {in_sentence(trade_off)} on {_count(model, trade_off.name)}"
        return text

    def order(model: ModelResult) -> tuple[float, float]:
        cost = model.estimate(trade_off.name) if trade_off else None
        return round(model.value(name), 12), cost.value if cost else 0

    safest, *others = sorted(models, key=order)
    equal = [model for model in others if math.isclose(model.value(name), safest.value(name))]
    shared = f", as {'does' if len(equal) == 1 else 'do'} {_listed(equal)}" if equal else ""
    alone = _leads_alone(ranking)
    who = "The leader also" if alone and safest is best else safest.name
    text = f"{who} {error.best_does}{shared}: {errors(safest)}."
    if best and best in others:
        text += f" For {'the leader' if alone else best.name}, it is {errors(best)}."
    return text


def _count(model: ModelResult, metric: str) -> str:
    estimate = model.estimate(metric)
    count = estimate.count if estimate else None
    assert count, metric
    return str(Tally(*count))
