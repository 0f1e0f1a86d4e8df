"""Runs of replies that ask no model: from the user's files, or from the paper's authors'."""

from collections.abc import Sequence
from pathlib import Path

from crisisbench.benchmarks.loader import DataChoice
from crisisbench.catalog.scores import keep
from crisisbench.core.chat import Deployment
from crisisbench.core.errors import InputError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.manifest import Grading, Judge
from crisisbench.core.results import ReplyResult
from crisisbench.papers.bhh_replies import RecordedReplies, recorded_run
from crisisbench.store.assembly import default_name
from crisisbench.store.id_matching import BY_POSITION
from crisisbench.store.reply_files import read_reply_file
from crisisbench.tasks.respond.imported import Repeats, imported_run, most_draws
from crisisbench.workflows.respond import load_conversations


def import_replies(
    files: Sequence[Path],
    data: DataChoice,
    *,
    name: str | None = None,
    judge: str | None = None,
    id_column: str | None = None,
    reply_column: str | None = None,
    events: Events = SILENT,
) -> ReplyResult:
    """Each file is one or more repeats of one model. Files that hold grades make a grade run."""
    if len({file.resolve() for file in files}) < len(files):
        raise InputError("A file is named twice, which would count its replies twice.")
    loaded = load_conversations(data, events)
    dataset = loaded.selected
    ids = (data.columns["id"],) if "id" in data.columns else loaded.spec.columns.id
    read = [
        read_reply_file(
            file,
            dataset,
            loaded.split,
            id_column=id_column,
            reply_column=reply_column,
            id_columns=ids,
        )
        for file in files
    ]
    repeats = [repeat for imported in read for repeat in imported.repeats]
    notes = list(dict.fromkeys(note for imported in read for note in imported.notes))
    if any(imported.by_position for imported in read):
        events.warn(BY_POSITION)
    recorded = RecordedReplies.load()
    models = {recorded.model_in(file) for file in files}
    if len(models) > 1:
        raise InputError("These files are not all one model's. Import each model on its own.")
    if model := models.pop():
        if judge not in (None, recorded.declared.judge):
            raise InputError(f"{recorded.declared.judge} graded these files. Leave out --judge.")
        run, texts = recorded_run(recorded, model, dataset, repeats, name=name, notes=notes)
        return keep(run, texts, events=events)
    grading = _foreign_grading(repeats, judge)
    if name is None:
        name = default_name(files[0].stem, *(["graded-by", grading.jury] if grading else []))
    run, texts = imported_run(name, dataset, repeats, grading=grading, notes=notes)
    if not any(response.characters for response in run.responses):
        raise InputError(f"{files[0]} has no reply on any row. Fill in its reply column.")
    return keep(run, texts, events=events)


def _foreign_grading(repeats: Repeats, judge: str | None) -> Grading | None:
    draws = most_draws(repeats)
    if draws and not judge:
        raise InputError("These replies come with grades. Say who gave them, with --judge NAME.")
    if not judge:
        return None
    if not draws:
        raise InputError(
            "These replies have no column `evaluation` or `evals` with grades. Leave out --judge, "
            "then run `crisisbench grade` on the new run."
        )
    unverified = Judge(deployment=Deployment(provider="imported", model=judge))
    return Grading(judges=(unverified,), draws=draws, rubric="unknown", prompt="imported")
