"""`score --run`: an earlier run's answers, on corrected gold or at another threshold."""

from collections.abc import Mapping
from typing import Any

from crisisbench.benchmarks.loader import DataChoice, load_data
from crisisbench.benchmarks.perturbations import perturb
from crisisbench.benchmarks.spec import bundled_names
from crisisbench.catalog.open_run import run_on_view
from crisisbench.catalog.resolve import resolve
from crisisbench.catalog.scores import keep
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.events import SILENT, Events
from crisisbench.core.examples import Dataset
from crisisbench.core.projection import project_dataset
from crisisbench.core.results import Result
from crisisbench.core.runs import BaseRun, Run, rows_digest
from crisisbench.scoring.thresholds import decide
from crisisbench.store.assembly import derive_run, rename_run
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.words import counted


def rescore(
    reference: str,
    data: Mapping[str, Any],
    *,
    name: str | None = None,
    view: str | None = None,
    threshold: float | None = None,
    events: Events = SILENT,
) -> Result:
    """A child run. `data` holds the fields of a `DataChoice` that the user gave."""
    [opened] = resolve([reference], events=events)
    parent = opened.run_of(CLASSIFY)
    if view is not None:
        parent = run_on_view(parent, view)
    if threshold is not None:
        parent = _at_threshold(parent, threshold)
    manifest, texts = parent.manifest, opened.texts()
    if threshold is not None and not data:
        return keep(rename_run(parent, texts, name=name or manifest.name), texts, events=events)
    dataset = project_dataset(same_examples(parent, data, events), manifest.data.view)
    old = {row.id: row.own_labels for row in parent.gold}
    changed = sum(example.own_gold != old[example.id] for example in dataset.examples)
    if not changed:
        events.warn("No gold label differs from the run's own.")
    repeat = manifest.name.removeprefix(manifest.model_name)
    note = f"Scored again on other gold, which differs for {counted(changed, 'example')}."
    run = derive_run(
        parent,
        texts,
        name=f"{manifest.model_name[:180]} rescored{repeat}" if name is None else name,
        data=dataset,
        notes=[note],
    )
    return keep(run, texts, events=events)


def _at_threshold(run: Run, threshold: float) -> Run:
    manifest = run.manifest
    rows, _ = decide(run.predictions, manifest.data.taxonomy, None, threshold)
    changes = {
        "method": manifest.method.model_copy(update={"threshold": threshold, "tuning": None}),
        "predictions_digest": rows_digest(tuple(rows)),
    }
    return Run.of(manifest.model_copy(update=changes), rows, run.gold)


def same_examples(run: BaseRun, given: Mapping[str, Any], events: Events) -> Dataset:
    """The run's examples in the new data, which must have the same texts and label set."""
    manifest, origin = run.manifest, run.manifest.data
    if given.get("limit") or given.get("ids"):
        raise InputError("--run scores the run's own examples. Leave out --limit and --id.")
    if "benchmark" not in given and origin.benchmark not in bundled_names():
        raise InputError(f"Give the YAML spec of {origin.benchmark} with --benchmark.")
    if origin.custom and not given.keys() & {"data", "benchmark"}:
        raise InputError(f"{manifest.id} was made with --data. Give the corrected file with it.")
    own: dict[str, Any] = {"benchmark": origin.benchmark, "split": origin.split}
    if not (origin.custom or given.get("data")):
        own["gold"] = origin.gold
    choice = DataChoice(**own | dict(given))
    split = load_data(choice, events=events).split
    ids = [row.id for row in run.gold]
    if missing := set(ids) - {example.id for example in split.examples}:
        raise InputError(
            f"The new data lacks the run's examples {name_some(sorted(missing))}. To leave an "
            "example out, keep its row and clear its label."
        )
    dataset = split.select(ids=ids)
    if origin.perturbation:
        dataset = perturb(dataset, origin.perturbation.kind)
    if not dataset.has_texts_of(run.gold, manifest.data_digest):
        lengths = {row.id: row.characters for row in run.gold}
        edited = [row.id for row in dataset.gold if row.characters != lengths[row.id]]
        which = f", such as {name_some(edited)}" if edited else ""
        raise InputError(
            f"Some texts differ from those that {manifest.id} answered{which}. Only gold labels "
            "may change. Restore the texts, or run the model again."
        )
    mine, new = origin.own_taxonomy, dataset.origin.taxonomy
    if len({(frozenset(t.scored_labels), t.multi_label, t.none_label) for t in (mine, new)}) > 1:
        raise InputError(
            f"The new data has another label set than {manifest.id}. Run the model again."
        )
    return dataset
