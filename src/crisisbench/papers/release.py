"""All that the benchmarks' authors released, as far as this machine has it."""

from functools import cached_property

from crisisbench.benchmarks.loader import LocalData
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.manifest import Manifest
from crisisbench.core.responses import Calibration, ReplyRun
from crisisbench.core.runs import Run, RunRow
from crisisbench.papers.bhh.calibrations import recorded_calibrations
from crisisbench.papers.bhh.files import RECORDED_SPLIT, RecordedReplies
from crisisbench.papers.bhh.replies import load_recorded_run
from crisisbench.papers.recorded import RecordedLabels, recorded_labels


class Release:
    """Loads each part once. One that is not available raises DataUnavailableError."""

    def __init__(self, local: LocalData) -> None:
        self.local = local
        self.spec = local.specs[RECORDED_SPLIT[0]]
        self._labels: dict[tuple[str | None, ...], list[RecordedLabels]] = {}

    def labels(
        self, benchmark: str, split: str | None = None, gold: str | None = None
    ) -> list[RecordedLabels]:
        key = (benchmark, split, gold)
        if key not in self._labels:
            self._labels[key] = recorded_labels(self.local, *key)
        return self._labels[key]

    def models(
        self, benchmark: str, split: str | None = None, gold: str | None = None
    ) -> list[Run]:
        return [run for run, _ in self.labels(benchmark, split, gold) if run.manifest.recorded]

    def grades(self, split: str, model: str) -> ReplyRun:
        dataset = self.local.split(self.spec.name, split, self.replies.declared.gold)
        self._require(self.replies.graded_files(split, model), "graded replies")
        events = self.local.events
        return load_recorded_run(self.replies, split, model, dataset=dataset, events=events)[0]

    @cached_property
    def judges(self) -> dict[str, Calibration]:
        declared = self.replies.declared
        self._require([*declared.experts.values(), *declared.judges.values()], "graded replies")
        return recorded_calibrations(recorded=self.replies, events=self.local.events)

    @property
    def experts(self) -> list[Run]:
        return [run for run, _ in self.labels(*RECORDED_SPLIT) if not run.manifest.recorded]

    @cached_property
    def replies(self) -> RecordedReplies:
        return RecordedReplies.load()

    def rows_of(self, manifest: Manifest) -> tuple[RunRow, ...] | None:
        """The rows of a recorded run that was published as aggregate scores."""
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

    def _require(self, files: list[str], what: str) -> None:
        self.local.require_files(self.spec, files, f"the {self.spec.name} authors' {what} are")
