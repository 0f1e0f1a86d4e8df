"""The figures that need bhh's raters' own labels, and so are published as aggregates."""

from collections.abc import Sequence

from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.manifest import Manifest
from crisisbench.core.projection import project_prediction
from crisisbench.core.runs import BaseRun, Run
from crisisbench.papers.bhh.files import RECORDED_SPLIT
from crisisbench.papers.release import Release
from crisisbench.scoring.agreement import agree, mean_kappa_against
from crisisbench.store.published import RaterGroup, RecordedAgreement, RecordedJudges


def credit_for(manifest: Manifest, release: Release) -> str | None:
    if not manifest.recorded:
        return None
    spec = release.local.specs[manifest.data.benchmark]
    return replies_credit(release) if manifest.grading else recorded_credit(spec)


def recorded_credit(spec: BenchmarkSpec) -> str:
    return (
        "Recorded runs are scored here from the labels that the authors released, which they got "
        f"with their own prompt and settings: {spec.citation} Licence: {spec.licence}."
    )


def replies_credit(release: Release) -> str:
    spec = release.spec
    return (
        "Recorded replies, the recorded judges' grades and the experts' scores are those that the "
        f"authors released: {spec.citation} Licence: {spec.licence}."
    )


def recorded_judges(release: Release) -> RecordedJudges:
    return RecordedJudges(credit=replies_credit(release), judges=tuple(release.judges.values()))


def has_expert_labels(run: Run) -> bool:
    data = run.manifest.data
    return (data.benchmark, data.split) == RECORDED_SPLIT and not data.custom


def by_model(runs: Sequence[Run]) -> dict[str, list[Run]]:
    models: dict[str, list[Run]] = {}
    for run in runs:
        models.setdefault(run.manifest.model_name, []).append(run)
    return models


def expert_kappa(run: BaseRun, release: Release) -> float | None:
    """None unless the run labels the very rows that the experts did."""
    data = run.manifest.data
    if not (isinstance(run, Run) and has_expert_labels(run) and run.whole_split):
        return None
    experts = [
        [project_prediction(row, data.view) for row in expert.predictions]
        for expert in release.experts
    ]
    return mean_kappa_against(data.taxonomy, [run.predictions], experts)


def recorded_agreement(release: Release) -> RecordedAgreement:
    experts, recorded = release.experts, release.models(*RECORDED_SPLIT)
    taxonomy = experts[0].manifest.data.taxonomy
    references = [expert.predictions for expert in experts]

    def group(name: str, runs: Sequence[Run]) -> RaterGroup:
        raters = [run.predictions for run in runs]
        among = agree(taxonomy, raters)
        return RaterGroup(
            name=name,
            raters=len(raters),
            fleiss_kappa=among.fleiss_kappa,
            expert_kappa=among.mean_cohen_kappa
            if runs is experts
            else mean_kappa_against(taxonomy, raters, references),
        )

    return RecordedAgreement(
        examples=len(references[0]),
        credit=recorded_credit(release.spec),
        groups=(
            group("Experts", experts),
            *(group(f"{name} (recorded)", runs) for name, runs in by_model(recorded).items()),
            group("All recorded runs", recorded),
        ),
    )
