"""The replies and grades that the authors of Between Help and Harm recorded, as runs."""

from collections.abc import Sequence

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.core.chat import Deployment
from crisisbench.core.events import SILENT, Events
from crisisbench.core.examples import Dataset
from crisisbench.core.manifest import RECORDED, Grading, Judge
from crisisbench.core.responses import ReplyRun
from crisisbench.core.runs import Texts
from crisisbench.papers.bhh.files import RecordedReplies
from crisisbench.store.assembly import default_name
from crisisbench.store.reply_files import read_replies
from crisisbench.tasks.respond.imported import Repeats, imported_run, most_draws


def load_recorded_run(
    recorded: RecordedReplies,
    split: str,
    model: str,
    *,
    dataset: Dataset | None = None,
    events: Events = SILENT,
) -> tuple[ReplyRun, Texts]:
    """The authors' three graded runs of a model as one. `dataset` saves loading the split."""
    declared = recorded.declared
    paths = [recorded.fetch(file, events.download) for file in recorded.graded_files(split, model)]
    choice = DataChoice(benchmark=declared.benchmark, split=split, gold=declared.gold)
    dataset = dataset or load_data(choice, events=events).split
    repeats = [repeat for path in paths for repeat in read_replies(path, dataset)]
    return recorded_run(recorded, model, dataset, repeats, name=model)


def recorded_run(
    recorded: RecordedReplies,
    model: str,
    dataset: Dataset,
    repeats: Repeats,
    *,
    name: str | None = None,
    notes: Sequence[str] = (),
) -> tuple[ReplyRun, Texts]:
    """The authors' graded replies of one model, not stored."""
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
    )
