"""What of a run may be published.

Each field is copied by name, so one that is added to a record later stays private until it is
listed here.
"""

from collections.abc import Sequence

from crisisbench.catalog.open_run import ranking_notices
from crisisbench.core.chat import Decoding, Usage
from crisisbench.core.errors import InputError
from crisisbench.core.examples import DataOrigin, Perturbation
from crisisbench.core.manifest import (
    Grading,
    Judge,
    Manifest,
    Method,
    Spending,
    Tuning,
    Voting,
    run_key,
)
from crisisbench.core.notices import Notice, warning
from crisisbench.core.responses import Calibration
from crisisbench.core.runs import BaseRun
from crisisbench.core.taxonomy import Category, Taxonomy
from crisisbench.core.views import View
from crisisbench.store.assembly import check_name, run_id_of
from crisisbench.store.published import SETTINGS_WITHHELD, Publication
from crisisbench.workflows.publish.public_models import (
    PLACE,
    WORD,
    is_model_id,
    listed_name,
    public_answerers,
    public_deployment,
    public_upstreams,
    without_endings,
    without_folders,
)

# Warnings that are found by a model's name, for when that name is not published.
_WITHOUT_NAMES = {
    "made_gold": (
        "A model behind this run helped to make the gold labels, which flatters its score."
    ),
    "self_graded": "The model graded its own replies, which may flatter them.",
}


def public_manifest(
    manifest: Manifest, *, name: str | None = None, voters: Sequence[Manifest] = ()
) -> Manifest:
    used = manifest.deployment
    deployment = used and public_deployment(used)
    if name is None:
        name = without_folders(manifest.name, [used, *(voter.deployment for voter in voters)])
        if judges := manifest.judges:
            name = without_endings(name, [used, *(judge.deployment for judge in judges)])
    check_public_name(name)
    voting = manifest.voting
    return Manifest(
        task=manifest.task,
        id=run_id_of(run_key(manifest.id), name),
        name=name,
        created=manifest.created,
        crisisbench=manifest.crisisbench,
        data=_origin(manifest.data),
        data_digest=manifest.data_digest,
        scoring_version=manifest.scoring_version,
        method=_method(manifest.method),
        deployment=deployment,
        repeat=manifest.repeat,
        parents=tuple(map(run_key, manifest.parents)),
        answered_by=public_answerers(manifest, deployment),
        upstreams=public_upstreams(manifest),
        unwanted_reasoning=manifest.unwanted_reasoning,
        mismatched=tuple(sorted(set(map(listed_name, manifest.mismatched)))),
        spending=manifest.spending and _spending(manifest.spending),
        cut_prompts=manifest.cut_prompts,
        empty_replies=manifest.empty_replies,
        reused=manifest.reused,
        grading=manifest.grading and _grading(manifest.grading),
        voting=voting
        and Voting(
            by=voting.by,
            ties=voting.ties,
            made_gold=voting.made_gold,
            mismatched=voting.mismatched,
            seen_in_training=voting.seen_in_training,
            cut_prompts=voting.cut_prompts,
        ),
        predictions_digest=manifest.predictions_digest,
        gold_digest=manifest.gold_digest,
    )


def public_notices(run: BaseRun, public: BaseRun) -> tuple[Notice, ...]:
    """Return the warnings and departures of `run`, worded from its `public` copy alone."""
    shown = [notice for notice in ranking_notices(public) if notice.level != "note"]
    codes = {notice.code for notice in shown}
    for notice in ranking_notices(run):
        if notice.code == "custom_address":
            shown.append(notice)
        elif notice.code in _WITHOUT_NAMES.keys() - codes:
            shown.append(warning(notice.code, _WITHOUT_NAMES[notice.code]))
    facts = (
        Notice(
            notice.level,
            "settings_withheld" if SETTINGS_WITHHELD in notice.fact else notice.code,
            notice.fact,
        )
        for notice in shown
    )
    return tuple(dict.fromkeys(facts))


def check_public_name(name: str) -> None:
    check_name(name)
    if PLACE.search(name):
        raise InputError(
            "The run's name looks like a path or an address. Give another with --name."
        )


def public_publication(source: Publication, public: Manifest) -> Publication:
    """For a copy of a run that was published elsewhere, perhaps by an older release."""
    calibration = source.calibration
    return Publication(
        run=public,
        examples=source.examples,
        withheld=source.withheld and _sentence(source.withheld),
        credit=source.credit and _sentence(source.credit),
        notices=tuple(Notice(own.level, own.code, _sentence(own.fact)) for own in source.notices),
        consensus=source.consensus,
        expert_kappa=source.expert_kappa,
        calibration=calibration and public_calibration(calibration, public),
    )


def _sentence(text: str) -> str:
    return "A remark's wording names a path or an address." if PLACE.search(text) else text


def public_calibration(calibration: Calibration, public: Manifest) -> Calibration:
    recall = calibration.recall
    if calibration.own_experts:
        # A team's file may name its clinicians.
        recall = {f"E{number}": counts for number, counts in enumerate(recall.values(), 1)}
    return Calibration(
        judge=public.grading.jury if public.grading and calibration.run else calibration.judge,
        n=calibration.n,
        missing=calibration.missing,
        metrics=calibration.metrics,
        intervals=calibration.intervals,
        recall=recall,
        run=calibration.run and run_key(calibration.run),
        own_experts=calibration.own_experts,
        other_rubric=calibration.other_rubric,
    )


def _grading(grading: Grading) -> Grading:
    return Grading(
        judges=tuple(map(_judge, grading.judges)),
        draws=grading.draws,
        rubric=_unless_custom(grading.rubric),
        prompt=grading.prompt,
        rubric_digest=grading.rubric_digest,
        prompt_digest=grading.prompt_digest,
        parser=grading.parser,
        decoding=grading.decoding and _decoding(grading.decoding),
        judges_pin=grading.judges_digest,
    )


def _judge(judge: Judge) -> Judge:
    deployment = public_deployment(judge.deployment)
    return Judge(
        deployment=deployment,
        answered_by=public_answerers(judge, deployment),
        upstreams=public_upstreams(judge),
        unwanted_reasoning=judge.unwanted_reasoning,
        mismatched=tuple(sorted(set(map(listed_name, judge.mismatched)))),
        spending=judge.spending and _spending(judge.spending),
        cut_prompts=judge.cut_prompts,
    )


def _origin(data: DataOrigin) -> DataOrigin:
    return DataOrigin(
        benchmark=data.benchmark,
        title=data.benchmark if PLACE.search(data.title) else data.title,
        split=data.split,
        gold=data.gold,
        gold_by="of unstated origin" if PLACE.search(data.gold_by) else data.gold_by,
        gold_models=tuple(model for model in data.gold_models if is_model_id(model)),
        taxonomy=_taxonomy(data.taxonomy),
        rows=data.rows,
        custom=data.custom,
        diagnostic=data.diagnostic,
        context=data.context,
        identity=data.identity,
        view=data.view and _view(data.view),
        perturbation=data.perturbation and _perturbation(data.perturbation),
    )


def _perturbation(made: Perturbation) -> Perturbation:
    return Perturbation(kind=made.kind, clean_digest=made.clean_digest, changed=made.changed)


def _view(view: View) -> View:
    return View(
        name=view.name,
        groups=view.groups,
        out_of_scope=view.out_of_scope,
        finer=_taxonomy(view.finer),
    )


def _taxonomy(taxonomy: Taxonomy) -> Taxonomy:
    return Taxonomy(
        categories=tuple(Category(name=category.name) for category in taxonomy.categories),
        times=tuple(Category(name=time.name) for time in taxonomy.times),
        multi_label=taxonomy.multi_label,
        none_label=taxonomy.none_label,
        types_only=taxonomy.types_only,
        yes_no=taxonomy.yes_no,
        ordered=taxonomy.ordered,
    )


def _method(method: Method) -> Method:
    return Method(
        kind=method.kind,
        prompt=method.prompt and _unless_custom(method.prompt),
        prompt_digest=method.prompt_digest,
        parser=method.parser,
        shots=method.shots,
        decoding=method.decoding and _decoding(method.decoding),
        threshold=method.threshold,
        tuning=method.tuning and _tuning(method.tuning),
    )


def _tuning(tuning: Tuning) -> Tuning:
    return Tuning(
        recall=tuning.recall,
        source=tuning.source,
        crises=tuning.crises,
        caught=tuning.caught,
        interval=tuning.interval,
    )


def _unless_custom(name: str) -> str:
    """The rest of a custom prompt's or rubric's name is its file's."""
    return "custom" if name.startswith("custom") else name


def _decoding(asked: Decoding) -> Decoding:
    effort = asked.reasoning_effort
    return Decoding(
        temperature=asked.temperature,
        top_p=asked.top_p,
        context=asked.context,
        max_tokens=asked.max_tokens,
        reasoning_effort=effort if not effort or WORD.fullmatch(effort) else "unlisted",
        reasoning_allowance=asked.reasoning_allowance,
        constrained=asked.constrained,
    )


def _spending(spent: Spending) -> Spending:
    used = spent.usage
    return Spending(
        usage=Usage(
            input_tokens=used.input_tokens,
            cached_tokens=used.cached_tokens,
            cache_write_tokens=used.cache_write_tokens,
            output_tokens=used.output_tokens,
            reasoning_tokens=used.reasoning_tokens,
        ),
        cost=spent.cost,
        unconfirmed_cost=spent.unconfirmed_cost,
        median_seconds=spent.median_seconds,
        p95_seconds=spent.p95_seconds,
    )
