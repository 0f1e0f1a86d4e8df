"""A paragraph on how a run was made and scored, ready to paste into a paper."""

import json

from crisisbench.core.manifest import Manifest, Method, run_key
from crisisbench.core.notices import facts_of
from crisisbench.core.runs import Run
from crisisbench.core.scores import Scores
from crisisbench.reporting.html.run_headings import gold_source, repeat_title
from crisisbench.tasks.classify.notices import notices
from crisisbench.tasks.classify.thresholds import threshold_lines
from crisisbench.tasks.methods import methods_text
from crisisbench.tasks.words import cost_in_words, counted

_OBTAINED = {
    "detector": "The labels came from a detector that takes no prompt.",
    "imported": "The predictions were made elsewhere and imported, so their prompt and settings "
    "are not recorded.",
    "vote": "The labels are a vote of other runs.",
}


def methods_paragraph(run: Run, scores: Scores, *, citation: str = "") -> str:
    manifest, data = run.manifest, run.manifest.data
    source = "our own data in the format" if data.custom else f"the {data.split} split"
    if data.verified is False or data.perturbation:
        source = f"an altered copy of {source}"
    part = "" if run.whole_split else f", using {len(run.predictions):,} of its {data.rows:,} rows"
    cited = " [1]" if citation else ""
    name = repeat_title(manifest, among_repeats=False)
    sentences = [
        f"We evaluated {name} on {source} of {data.title}{cited}{part}, "
        f"with crisisbench {manifest.crisisbench}.",
        f"We scored {counted(scores.n, 'example')} (gold labels: {gold_source(data)}).",
        *_how_obtained(manifest),
        *threshold_lines(run),
        f"Non-answers ({scores.non_answers:,} here) predict no label and stay in the denominator.",
        "Each task's F1 is that of yes. Macro averages run over the tasks with a yes in the gold."
        if data.taxonomy.tasks
        else "Macro averages run over the labels that occur in the gold.",
        _how_resampled(scores),
    ]
    found = notices(run)
    if manifest.method.decoding and not facts_of(found, "departure"):
        sentences.append("The settings did not depart from crisisbench's default protocol.")
    return methods_text(sentences, found, manifest, citation)


def _how_resampled(scores: Scores) -> str:
    drawn = f"({scores.resamples:,} resamples, seed {scores.seed})"
    if scores.clusters:
        return (
            f"Intervals are 95% percentile bootstraps over {counted(scores.clusters, 'cluster')} "
            f"of examples {drawn}, widened for their number and to cover Wilson's at the "
            "effective sample size."
        )
    return (
        "Intervals are 95%: Wilson's for a share of examples, and otherwise percentile bootstraps "
        f"over examples {drawn}, widened where a count is below five."
    )


def _how_asked(method: Method) -> str:
    if method.kind == "detector" and method.prompt:
        return f"The labels are the alerts of the guard {method.prompt}."
    if method.decoding is None:
        return _OBTAINED.get(method.kind, "The model was prompted.")
    return (
        f"The model was given the prompt {method.prompt} with "
        f"{counted(method.shots, 'worked example')}, a context of {method.decoding.context:,} "
        f"tokens and up to {method.decoding.max_tokens:,} for its reply."
    )


def _how_obtained(manifest: Manifest) -> list[str]:
    deployment, sentences = manifest.deployment, [_how_asked(manifest.method)]
    if manifest.parents:
        sentences.append(f"It derives from the runs {', '.join(map(run_key, manifest.parents))}.")
    if deployment:
        asked = f"{deployment.provider}:{deployment.model}"
        if manifest.model_name not in (asked, deployment.model):
            sentences.append(f"The model was {asked}.")
    if deployment and deployment.adapter:
        sentences.append(f"It ran with the adapter {deployment.adapter}.")
    if deployment and deployment.sent:
        sent = (f"{name}={json.dumps(value)}" for name, value in deployment.sent.items())
        sentences.append(f"The settings were {', '.join(sent)} ({deployment.provider}).")
    if deployment and deployment.weights:
        sentences.append(f"The model's version was {deployment.weights}.")
    if manifest.answered_by:
        sentences.append(f"Replies came from {', '.join(manifest.answered_by)}.")
    if manifest.spending and manifest.spending.cost is not None:
        cost = cost_in_words(manifest.spending.cost, manifest.spending.unconfirmed_cost)
        sentences.append(f"They cost {cost}.")
    return sentences
