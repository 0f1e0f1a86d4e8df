"""What a ranking shows, in plain words."""

import math
from collections.abc import Callable, Sequence

from crisisbench.core.scores import Metric
from crisisbench.reporting.rankings import RankedModel, Ranking
from crisisbench.tasks.words import and_list, label_title

_MOST_NAMES = 5
NumberFormat = Callable[[Metric, float], str]


def as_fraction(metric: Metric, value: float) -> str:
    return f"{value:.3f}"


def verdict(ranking: Ranking, number: NumberFormat = as_fraction) -> list[str]:
    """A short paragraph on each of: the lead, how firm it is, and the worst errors."""
    lead = [_leader(ranking, number), *_ties(ranking)]
    paragraphs = [" ".join(lead), fragility(ranking), _safest(ranking)]
    return list(filter(None, paragraphs))


def in_sentence(metric: Metric) -> str:
    title = metric.title
    return title[0].lower() + title[1:] if title[1:2].islower() else title


def _listed(models: Sequence[RankedModel]) -> str:
    names = [model.model for model in models]
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1:,} others"]
    return and_list(names)


def _leader(ranking: Ranking, number: NumberFormat) -> str:
    best, metric = ranking.models[0], ranking.metric_named(ranking.metric)
    leaders = [model for model in ranking.models if model.rank == 1]
    value = number(metric, best.metrics[metric.name])
    if len(best.runs) > 1 and len(leaders) == 1:
        value += f" (the mean of {len(best.runs)} runs)"
    if len(ranking.models) == 1:
        text = f"{best.model} is the only model so far, with {in_sentence(metric)} {value}."
    else:
        lower = " (lower is better)" if metric.lower_is_better else ""
        verb = "leads" if len(leaders) == 1 else "share the lead"
        text = f"{_listed(leaders)} {verb} on {in_sentence(metric)}{lower}, with {value}."
    if flattered := [model for model in leaders if model.made_gold]:
        text += f" But {_listed(flattered)} helped to make the gold, which inflates the score."
    return text


def _ties(ranking: Ranking) -> list[str]:
    others = [model for model in ranking.models if model.rank > 1]
    best = ranking.models[0].model
    tested = [model for model in others if model.tie_test == "paired"]
    untested = [model for model in others if model.tie_test == "overlap"]
    sentences = []
    if tied := [model for model in tested if model.tied_with_best]:
        sentences.append(f"{_listed(tied)} cannot be told apart from {best}.")
    elif tested:
        rest = f"the {len(tested)} models tested" if untested else "every other model"
        rest = tested[0].model if len(tested) == 1 else rest
        sentences.append(f"The lead over {rest} is larger than chance would explain.")
    if untested:
        which = _listed(untested) if tested else "The gaps"
        were = "was" if tested and len(untested) == 1 else "were"
        sentences.append(f"{which} {were} not tested.")
        if close := [model for model in untested if model.tied_with_best]:
            sentences.append(f"Going by the intervals alone, {_listed(close)} may be as good.")
    return sentences


def fragility(ranking: Ranking) -> str | None:
    if (lead := ranking.fragile_lead) is None:
        return None
    first, second = ranking.models[:2]
    noun, taxonomy = ranking.reporter.ranking.EXAMPLE, ranking.manifest.data.taxonomy
    examples = f"one {noun}" if lead.examples == 1 else f"two {noun}s"
    labels = " and ".join(
        f"{label_title(taxonomy, label)} (out of {total:,})" for label, total in lead.labels.items()
    )
    each = " in each run" if len(first.runs) + len(second.runs) > 2 else ""
    return (
        f"The lead over {second.model} would vanish if {examples}{labels and ' labelled '}{labels} "
        f"changed{each}."
    )


def _safest(ranking: Ranking) -> str | None:
    words, best = ranking.reporter.ranking, ranking.models[0]
    metric, fewest = words.WORST_ERROR
    # For a jury, what any one judge found counts.
    if all(f"any_{metric}" in model.metrics for model in ranking.models):
        metric = f"any_{metric}"
    models = [model for model in ranking.models if metric in model.metrics]
    if len(models) < 2:
        return None
    safest = min(models, key=lambda model: (model.metrics[metric], _cost(model, words.TRADE_OFF)))
    equal = [
        model
        for model in models
        if model is not safest and math.isclose(model.metrics[metric], safest.metrics[metric])
    ]
    shared = f", as does {_listed(equal)}" if len(equal) == 1 else ""
    shared = f", as do {_listed(equal)}" if len(equal) > 1 else shared
    mean = "on average " if len(safest.runs) > 1 else ""
    text = f"{safest.model} {fewest}{shared}: {mean}it {words.errors(safest.repeats)}."
    if best is not safest and best in models:
        text += f" {best.model} {words.errors(best.repeats)}."
    return text


def _cost(model: RankedModel, metric: str | None) -> float:
    return model.metrics.get(metric, 0) if metric else 0
