"""Resolves `recorded:NAME` to a run that a benchmark's authors released."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from crisisbench.benchmarks.loader import LocalData
from crisisbench.core.errors import unknown_choice
from crisisbench.core.events import Events
from crisisbench.core.manifest import DEFAULT_TASK, Manifest
from crisisbench.core.runs import NO_TEXTS, BaseRun, Texts
from crisisbench.papers.bhh.files import RecordedReplies
from crisisbench.papers.bhh.replies import load_recorded_run
from crisisbench.papers.recorded import recordings
from crisisbench.papers.release import Release

PREFIX = "recorded:"
_REPLIES = "-replies"


class RecordedRun(NamedTuple):
    run: BaseRun
    # The authors' file, or the first of several.
    file: Path
    # The name that means this run, whichever other runs are given.
    reference: str
    texts: Texts = NO_TEXTS


def find_recorded(
    references: Sequence[str],
    beside: Sequence[Manifest],
    events: Events,
    *,
    split: str | None = None,
    gold: str | None = None,
) -> dict[str, RecordedRun]:
    """Labels or graded replies, on the split and gold of the runs beside them."""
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
            run, texts = load_recorded_run(recorded, split, model, events=events)
            file = recorded.fetch(recorded.graded_files(split, model)[0], events.download)
            found[reference] = RecordedRun(run, file, f"{PREFIX}{model}{_REPLIES}", texts)
        return found
    release = Release(LocalData(download=True, events=events))
    for reference, name in names.items():
        runs = {}
        if benchmark := owners.get(name.partition("#")[0]):
            where = (benchmark, recordings()[benchmark].default_split)
            golds = (data.gold for data in origins if (data.benchmark, data.split) == where)
            for labels, file in release.labels(*where, gold or next(golds, None)):
                own = labels.manifest.name
                runs[own.casefold()] = RecordedRun(labels, file, PREFIX + own)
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
