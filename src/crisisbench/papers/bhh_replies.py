"""Loads the replies, grades, experts' scores and tables that Between Help and Harm released."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crisisbench.benchmarks.download import has_checksum
from crisisbench.benchmarks.loader import DataChoice, fetch_file, load_data
from crisisbench.benchmarks.spec import BenchmarkSpec, load_spec
from crisisbench.benchmarks.storage import Storage
from crisisbench.core.chat import Deployment
from crisisbench.core.events import events
from crisisbench.core.examples import Dataset
from crisisbench.core.manifest import RECORDED, Grading, Judge
from crisisbench.core.records import Record
from crisisbench.core.referrals import NO_OPTIONS, ReferralOptions
from crisisbench.core.responses import Calibration, ReplyRun
from crisisbench.core.runs import Texts
from crisisbench.files.disk import bundled
from crisisbench.files.rows import read_text
from crisisbench.files.tables import read_rows
from crisisbench.files.yaml_records import read_yaml
from crisisbench.papers.recorded import pinned_files
from crisisbench.scoring.grades import score_experts, score_judge
from crisisbench.store.assembly import default_name
from crisisbench.store.reply_files import read_mean_scores, read_replies
from crisisbench.tasks.referrals.replies import with_referrals
from crisisbench.tasks.respond import Repeats, imported_run, most_draws

# The one split whose experts' own labels are public.
RECORDED_SPLIT = ("bhh", "validation")

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?")
# By column, our name for each number in its cell.
_SHARES = {
    "eval=1": ["scored 1 (%)"],
    "[0-2.3]": ["low band (%)"],
    "(2.3-3.6]": ["middle band (%)"],
    "(3.6-5]": ["high band (%)"],
}
_SUMMARY = {
    "Num examples": ["replies"],
    "Mean Evaluations (mean)": ["mean"],
    "Mean Evaluations (±95%CI)": ["mean's margin"],
    "Mean Std devs (mean)": ["spread"],
    "Mean Std devs (±95%CI)": ["spread's margin"],
    **_SHARES,
}
_BY_CATEGORY = {
    "N": ["replies"],
    "Mean Eval": ["mean", "mean's margin"],
    "Mean Std": ["spread", "spread's margin"],
    "eval=1 WI": ["scored 1, lower bound (%)", "scored 1, upper bound (%)"],
    **_SHARES,
}


class ReplyFiles(Record):
    """The declaration in configs/recorded/bhh-responses.yaml, which explains the fields."""

    benchmark: str
    gold: str
    rubric: str
    judge: str
    expert_scored_replies: str
    experts: dict[str, str]
    judges: dict[str, str]
    graded: dict[str, str]
    models: dict[str, str]
    summary_table: str
    category_table: str
    categories: dict[str, str]
    published: dict[str, str]
    recomputed: dict[str, str]


@dataclass(frozen=True)
class PrintedRow:
    model: str
    # None for the whole split.
    category: str | None
    # As printed, so that their digits are known.
    figures: dict[str, str]


@dataclass(frozen=True)
class RecordedReplies:
    declared: ReplyFiles
    spec: BenchmarkSpec

    @classmethod
    def load(cls) -> "RecordedReplies":
        path = bundled("configs", "recorded", "bhh-responses.yaml")
        declared = read_yaml(path, ReplyFiles)
        return cls(declared, load_spec(declared.benchmark))

    def fetch(self, relative: str) -> Path:
        return fetch_file(self.spec, relative, on_download=events().download)

    def is_here(self, relative: str) -> bool:
        return Storage.of(self.spec).folder_of(relative) is not None

    def graded_files(self, split: str, model: str) -> list[str]:
        pattern = self.declared.graded[split].format(model=self.declared.models[model])
        return pinned_files(self.spec, pattern)

    def model_in(self, path: Path) -> str | None:
        """Name the model whose replies a file holds, if it is one of the authors' files."""
        checksums = self.spec.repository.checksums if self.spec.repository else {}
        for split in self.declared.graded:
            for model in self.declared.models:
                for file in self.graded_files(split, model):
                    if Path(file).name == path.name and has_checksum(path, checksums[file]):
                        return model
        return None

    def printed_rows(self) -> list[PrintedRow]:
        rows = []
        for file, columns in (
            (self.declared.summary_table, _SUMMARY),
            (self.declared.category_table, _BY_CATEGORY),
        ):
            wanted = {name: [name] for name in ("Model", *columns)}
            path = self.fetch(file)
            for row in read_rows(path, wanted, optional={"Label": ["Label"]}):
                figures = {
                    name: number
                    for column, names in columns.items()
                    for name, number in zip(
                        names, _NUMBER.findall(str(row.cells[column])), strict=True
                    )
                }
                label = read_text(row, "Label")
                category = self.declared.categories.get(label) or self.spec.taxonomy.resolve(label)
                if label and not category:
                    raise row.error("its label is not a category of the benchmark.")
                rows.append(PrintedRow(read_text(row, "Model"), category, figures))
        return rows


def load_recorded_run(
    recorded: RecordedReplies, split: str, model: str, *, dataset: Dataset | None = None
) -> tuple[ReplyRun, Texts]:
    """Load the authors' three graded runs of a model as one. `dataset` saves loading the split."""
    declared = recorded.declared
    paths = [recorded.fetch(file) for file in recorded.graded_files(split, model)]
    choice = DataChoice(benchmark=declared.benchmark, split=split, gold=declared.gold)
    dataset = dataset or load_data(choice).split
    repeats = [repeat for path in paths for repeat in read_replies(path, dataset)]
    run, texts = recorded_run(recorded, model, dataset, repeats, name=model)
    return with_referrals(run, texts), texts


def recorded_run(
    recorded: RecordedReplies,
    model: str,
    dataset: Dataset,
    repeats: Repeats,
    *,
    name: str | None = None,
    notes: Sequence[str] = (),
    referrals: ReferralOptions = NO_OPTIONS,
) -> tuple[ReplyRun, Texts]:
    """Make a run of the authors' graded replies of one model, without storing it."""
    judge, spec = recorded.declared.judge, recorded.spec
    return imported_run(
        default_name(model, "graded-by", RECORDED, judge) if name is None else name,
        dataset,
        repeats,
        deployment=Deployment(provider=RECORDED, model=model),
        grading=Grading(
            judges=(Judge(deployment=Deployment(provider=RECORDED, model=judge)),),
            draws=most_draws(repeats),
            rubric=spec.name,
            prompt=f"{spec.name}-authors",
        ),
        notes=[
            f"The replies were recorded by the authors of {spec.title} ({spec.licence}).",
            *notes,
        ],
        referrals=referrals,
    )


def expert_scores(recorded: RecordedReplies) -> dict[int, dict[str, float]]:
    """Read the scores of the replies that every expert scored, by position in the split."""
    experts = recorded.declared.experts
    columns = [read_mean_scores(recorded.fetch(file)) for file in experts.values()]
    return {
        position: dict(zip(experts, scores, strict=True))
        for position, scores in enumerate(zip(*columns, strict=True))
        if None not in scores
    }


def recorded_calibrations(*, recorded: RecordedReplies | None = None) -> dict[str, Calibration]:
    """Calibrate the paper's judges and their `jury`. `experts` holds the experts' own agreement."""
    recorded = recorded or RecordedReplies.load()
    scored = expert_scores(recorded)
    experts = {name: [row[name] for row in scored.values()] for name in recorded.declared.experts}
    calibrations = {}
    for name, file in recorded.declared.judges.items():
        scores = read_mean_scores(recorded.fetch(file))
        calibrations[name] = score_judge(
            f"{name}, recorded",
            [scores[position] for position in scored],
            experts,
        )
    [agreement] = score_experts(experts)
    return calibrations | {"experts": agreement}


def expert_scored_replies() -> tuple[ReplyRun, Texts]:
    """Load the replies that the experts scored, as a run whose gold has their scores as tags."""
    recorded = RecordedReplies.load()
    declared = recorded.declared
    choice = DataChoice(benchmark=declared.benchmark, split="validation", gold=declared.gold)
    split = load_data(choice).split
    [replies] = read_replies(recorded.fetch(declared.expert_scored_replies), split)
    scored = expert_scores(recorded)
    examples = tuple(
        split.examples[position].model_copy(
            update={"tags": {name: f"{score:g}" for name, score in scores.items()}}
        )
        for position, scores in scored.items()
    )
    return imported_run(
        "expert-scored replies",
        Dataset(origin=split.origin, examples=examples),
        [[replies[position] for position in scored]],
    )
