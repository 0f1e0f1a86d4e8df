"""Finds the authors' `recorded:NAME` runs, and measures how far their raters agree."""

from collections.abc import Sequence
from functools import cached_property
from typing import cast

from crisisbench.benchmarks.loader import LocalData
from crisisbench.benchmarks.spec import BenchmarkSpec, load_spec
from crisisbench.core.audits import AuditRun
from crisisbench.core.errors import CrisisbenchError, unknown_choice
from crisisbench.core.manifest import DEFAULT_TASK, Manifest
from crisisbench.core.projection import project_prediction
from crisisbench.core.responses import Calibration, ReplyRun
from crisisbench.core.runs import BaseRun, Run, RunRow
from crisisbench.papers.bhh_replies import (
    RECORDED_SPLIT,
    RecordedReplies,
    load_recorded_run,
    recorded_calibrations,
)
from crisisbench.papers.recorded import PREFIX, RecordedRun, recorded_labels, recordings
from crisisbench.papers.vera import clinicians_audits
from crisisbench.scoring.agreement import agree, mean_kappa_against
from crisisbench.store.published import RaterGroup, RecordedAgreement, RecordedJudges
from crisisbench.tasks.audit.subjects import VERA

_REPLIES = "-replies"


class Release:
    """The released runs, each loaded once. A missing one raises DataUnavailableError."""

    def __init__(self, local: LocalData) -> None:
        self.local = local
        self.spec = load_spec(RECORDED_SPLIT[0])
        self._labels: dict[tuple[str | None, ...], list[RecordedRun]] = {}

    def labels(
        self, benchmark: str, split: str | None = None, gold: str | None = None
    ) -> list[RecordedRun]:
        key = (benchmark, split, gold)
        if key not in self._labels:
            self._labels[key] = recorded_labels(self.local, *key)
        return self._labels[key]

    def models(
        self, benchmark: str, split: str | None = None, gold: str | None = None
    ) -> list[Run]:
        return [run for run in self._runs(benchmark, split, gold) if run.manifest.recorded]

    def grades(self, split: str, model: str) -> ReplyRun:
        dataset = self.local.split(self.spec.name, split, self.replies.declared.gold)
        self._require(self.replies.graded_files(split, model), "graded replies")
        return load_recorded_run(self.replies, split, model, dataset=dataset)[0]

    @cached_property
    def judges(self) -> dict[str, Calibration]:
        declared = self.replies.declared
        self._require([*declared.experts.values(), *declared.judges.values()], "graded replies")
        return recorded_calibrations(recorded=self.replies)

    @property
    def experts(self) -> list[Run]:
        return [run for run in self._runs(*RECORDED_SPLIT) if not run.manifest.recorded]

    @cached_property
    def replies(self) -> RecordedReplies:
        return RecordedReplies.load()

    @cached_property
    def audits(self) -> list[AuditRun]:
        self.local.split(VERA, "test", "clinicians")  # Raises if the chats cannot be had.
        return clinicians_audits()

    def audit_of(self, manifest: Manifest) -> AuditRun:
        """Find the clinicians' ratings behind an audit that was published as aggregate scores."""
        for run in self.audits:
            if run.manifest.predictions_digest == manifest.predictions_digest:
                return run.model_copy(update={"manifest": manifest})
        raise CrisisbenchError(f"{manifest.id} is not one of the clinicians' audits.")

    def rows_of(self, manifest: Manifest) -> tuple[RunRow, ...] | None:
        """Find the rows of a recorded run that was published as aggregate scores."""
        assert manifest.deployment
        model, data, declared = manifest.deployment.model, manifest.data, self.replies.declared
        if manifest.grading is None:
            for run in self.models(data.benchmark, data.split, data.gold):
                if run.manifest.predictions_digest == manifest.predictions_digest:
                    return run.rows
            raise CrisisbenchError(f"{manifest.id} is not one of the authors' recorded runs.")
        if model in declared.models and data.split in declared.graded:
            graded = self.grades(data.split, model)
            if graded.manifest.predictions_digest == manifest.predictions_digest:
                return graded.rows
        # The authors' replies, graded anew or imported in part.
        return None

    def _runs(self, benchmark: str, split: str | None, gold: str | None = None) -> list[Run]:
        return [cast("Run", found.run) for found in self.labels(benchmark, split, gold)]

    def _require(self, files: list[str], what: str) -> None:
        self.local.require_files(self.spec, files, f"the {self.spec.name} authors' {what} are")


def find_recorded(
    references: Sequence[str],
    beside: Sequence[Manifest],
    *,
    split: str | None = None,
    gold: str | None = None,
) -> dict[str, RecordedRun]:
    """Open recorded labels or graded replies, on the split and gold of the runs beside them."""
    recorded = RecordedReplies.load()
    models = {model.casefold(): model for model in recorded.declared.models}
    reply_names = [f"{PREFIX}{model}{_REPLIES}" for model in models]
    names = {reference: _name_in(reference) for reference in references}
    owners = {
        name.casefold(): benchmark
        for benchmark, declared in recordings().items()
        for name in declared.splits[declared.default_split]
    }
    origins = [manifest.data for manifest in beside if not manifest.data.custom]
    of_replies = any(manifest.task != DEFAULT_TASK for manifest in beside) or any(
        name.endswith(_REPLIES) or (name in models and name not in owners)
        for name in names.values()
    )
    found = {}
    if of_replies:
        splits = [split or ""]
        splits += [origin.split for origin in origins if origin.benchmark == recorded.spec.name]
        split = next((name for name in splits if name in recorded.declared.graded), "validation")
        for reference, name in names.items():
            if (model := models.get(name.removesuffix(_REPLIES))) is None:
                raise unknown_choice("recorded run of replies", reference, reply_names)
            run, texts = load_recorded_run(recorded, split, model)
            file = recorded.fetch(recorded.graded_files(split, model)[0])
            found[reference] = RecordedRun(run, file, f"{PREFIX}{model}{_REPLIES}", texts)
        return found
    release = Release(LocalData(download=True))
    for reference, name in names.items():
        runs = {}
        if benchmark := owners.get(name.partition("#")[0]):
            where = (benchmark, recordings()[benchmark].default_split)
            golds = (data.gold for data in origins if (data.benchmark, data.split) == where)
            labels = release.labels(*where, gold or next(golds, None))
            runs = {one.run.manifest.name.casefold(): one for one in labels}
        if name not in runs:
            known = [PREFIX + other for other in owners | runs]
            raise unknown_choice("recorded run", reference, [*known, *reply_names])
        found[reference] = runs[name]
    return found


def on_recorded_data(references: Sequence[str], manifest: Manifest) -> bool:
    """Tell whether a run is on data that one of these recorded runs could be on."""
    declared = recordings().get(manifest.data.benchmark)
    if declared is None:
        return False
    names = {_name_in(reference).partition("#")[0] for reference in references}
    raters = {name.casefold() for name in declared.splits[declared.default_split]}
    return bool(
        manifest.judges or (names & raters and manifest.data.split == declared.default_split)
    )


def _name_in(reference: str) -> str:
    return reference.removeprefix(PREFIX).casefold()


def credit_for(manifest: Manifest, release: Release) -> str | None:
    if not manifest.recorded:
        return None
    spec = release.local.specs[manifest.data.benchmark]
    if manifest.audit:
        return (
            f"The chats and ratings are those that the authors released: {spec.citation} "
            f"Licence: {spec.licence}."
        )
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
    """Return the mean Cohen's kappa against bhh's experts, if the run labels the same rows."""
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
