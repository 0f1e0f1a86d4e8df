"""`score` and `reparse` make runs that ask no model: from a file, or from an earlier run."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Unpack

from crisisbench.api import records
from crisisbench.api.calls import RunLike, as_path, public, reference, view_name, warn_about_runs
from crisisbench.api.other_data import OperatingPoint, TuningData
from crisisbench.api.placement import new_run_output
from crisisbench.benchmarks.loader import DataChoice, LoadedData, load_data
from crisisbench.benchmarks.perturbations import perturb
from crisisbench.benchmarks.spec import bundled_names
from crisisbench.benchmarks.views import load_view
from crisisbench.catalog.lookup import find_stored, require_stored
from crisisbench.catalog.open_run import run_on_view
from crisisbench.catalog.resolve import resolve
from crisisbench.catalog.scores import keep
from crisisbench.core.errors import InputError, name_some
from crisisbench.core.events import events
from crisisbench.core.examples import Dataset
from crisisbench.core.manifest import Method
from crisisbench.core.projection import as_answered, project_dataset
from crisisbench.core.results import Result
from crisisbench.core.runs import BaseRun, Run, Texts, rows_digest
from crisisbench.core.sequences import Keyed, Lazy
from crisisbench.core.tables import Output
from crisisbench.models.detectors.answers import LabelMap
from crisisbench.scoring.thresholds import decide
from crisisbench.settings import parsers
from crisisbench.settings.groups import (
    IdColumn,
    LabelMapOption,
    NameSettings,
    RunArgument,
    RunName,
    ScoreSettings,
    ViewName,
)
from crisisbench.settings.option import Option, PathLike, flags_of
from crisisbench.store.assembly import assemble_run, derive_run
from crisisbench.store.id_matching import BY_POSITION
from crisisbench.store.prediction_files import PredictionColumns, read_prediction_file
from crisisbench.store.upgrade import upgrade_reply
from crisisbench.tasks.classify.prompter import (
    PARSER_VERSION,
    read_prediction,
    usable_scores,
    with_score,
)
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.words import counted


@public
def score(
    file: Annotated[
        PathLike | None,
        Option(
            "A table of predictions, with a column `id` and a column `label` or `prediction`.",
            argument="FILE",
        ),
    ] = None,
    *,
    run: Annotated[
        RunLike | None,
        Option(
            "Score this stored run again instead of a FILE, on corrected gold labels or at "
            "another --threshold.",
            metavar="RUN",
        ),
    ] = None,
    name: RunName = None,
    id_column: IdColumn = None,
    label_column: Annotated[
        str | Mapping[str, str] | None,
        Option(
            "The column of FILE that holds the predictions. For yes/no tasks, repeat the flag as "
            "TASK=COLUMN.",
            parse=parsers.name_or_pairs,
        ),
    ] = None,
    score_column: Annotated[
        str | Mapping[str, str] | None,
        Option(
            "The column of FILE that holds risk scores. If each label has its own, repeat the "
            "flag as LABEL=COLUMN.",
            parse=parsers.name_or_pairs,
        ),
    ] = None,
    label_map: LabelMapOption = None,
    view: ViewName = None,
    **settings: Unpack[ScoreSettings],
) -> Result:
    """Score predictions made elsewhere, or an earlier `run` on corrected gold labels."""
    if (file is None) == (run is None):
        raise InputError("Give either a FILE of predictions, or --run.")
    if file and not as_path(file).exists() and find_stored(str(file)):
        raise InputError(
            f"{file} is a run, not a file. `crisisbench show` prints its scores. To score it on "
            "corrected gold labels, give it with --run."
        )
    tune_on = settings.get("tune_on")
    point = OperatingPoint(
        settings.get("threshold"), settings.get("recall"), None if tune_on is None else str(tune_on)
    )
    data, onto = records.build(DataChoice, settings), view_name(view)
    if file is not None:
        if isinstance(label_column, Mapping):
            named = PredictionColumns(id_column, tasks=label_column, scores=score_column)
        else:
            named = PredictionColumns(id_column, label_column, scores=score_column)
        labels = records.label_map(label_map)
        result = _import_predictions(as_path(file), data, name, named, onto, labels, point)
    elif point.tune_on:
        raise InputError(
            "--recall cannot be used with --run, because it needs scores on the tuning data too. "
            "Use it with `eval`, or with a FILE of scores."
        )
    elif id_column or label_column or score_column or label_map:
        raise InputError(
            "--id-column, --label-column, --score-column and --map are for a FILE, not --run."
        )
    else:
        assert run is not None
        result = _rescore(run, data.model_dump(exclude_unset=True), name, onto, point.threshold)
    warn_about_runs([result])
    return result


@flags_of(score)
def score_command(**settings: Any) -> Output:
    """\b
    Examples:
      crisisbench score predictions.csv --benchmark bhh --split validation
      crisisbench score --run my-detector --threshold 0.3
    """
    result = score(**settings)
    return replace(new_run_output(result), status=0 if result.run.complete else 1)


def _import_predictions(
    file: Path,
    data: DataChoice,
    name: str | None,
    named: PredictionColumns,
    view: str | None,
    label_map: Mapping[str, str],
    point: OperatingPoint,
) -> Result:
    """Store a file's predictions as a run. `named` has the columns that the user named."""
    if data.columns and data.data is None:
        raise InputError(
            "--column names the columns of the file given with --data. To name the columns of the "
            "predictions file, use --label-column and --id-column."
        )
    loaded = load_data(data)
    dataset = loaded.selected
    onto = None if view is None else load_view(view, dataset.origin.taxonomy)
    answered = as_answered(dataset, onto)
    mapped = LabelMap(answered.origin.taxonomy, label_map) if label_map else None
    ids = (data.columns["id"],) if "id" in data.columns else loaded.spec.columns.id
    holds_gold = any(file.resolve() == path.resolve() for path in _gold_files(data, loaded))
    read = partial(
        read_prediction_file,
        id_columns=ids,
        translate=mapped.ours if mapped else None,
        wants_scores=point.given,
        warn=events().warn,
    )
    tuning, whole = point.tuning_data(data, loaded, onto, named_view=view), loaded.split
    if tuning and tuning.file is None:
        whole = _with_tuning_split(whole, tuning)
    imported = read(file, answered, as_answered(whole, onto), named, holds_gold=holds_gold)
    if imported.perturbation:
        dataset = perturb(dataset, imported.perturbation)
    scored = project_dataset(dataset, onto)
    tuning_rows = []
    if tuning:
        among = as_answered(tuning.whole if tuning.file else whole, onto)
        wanted = as_answered(tuning.dataset, onto)
        tuning_rows = read(
            tuning.file or file,
            wanted,
            among,
            PredictionColumns(named.id, scores=named.scores),
            holds_gold=holds_gold or tuning.file is not None,
        ).predictions
    rows, method = point.apply(
        imported.predictions,
        Method(kind="imported"),
        scored.origin.taxonomy,
        onto,
        tuning,
        tuning_rows,
    )
    # The texts leave one reading, so this is not stored: a note would change the run's id.
    if imported.by_position:
        events().warn(BY_POSITION)
    run = assemble_run(
        Run,
        name=file.stem[:200] if name is None else name,
        data=scored.origin,
        data_digest=dataset.digest,
        gold=scored.gold,
        rows=rows,
        method=method,
        notes=imported.notes,
    )
    return keep(run)


def _with_tuning_split(split: Dataset, tuning: TuningData) -> Dataset:
    """Join the two splits, since the file of predictions holds the scores of both."""
    if {row.id for row in split.examples} & {row.id for row in tuning.whole.examples}:
        raise InputError(
            f"The ids of {tuning.name} are also in the split being evaluated, so one file cannot "
            "hold both. Give --tune-on a file with each example's id, text, gold label and score."
        )
    return Dataset(origin=split.origin, examples=(*split.examples, *tuning.whole.examples))


def _gold_files(data: DataChoice, loaded: LoadedData) -> list[Path]:
    """Return the user's own files that the gold may have been read from."""
    origin, given = loaded.split.origin, data.data and data.data.expanduser()
    if given and given.is_file():
        return [given]
    split = loaded.spec.splits[origin.split]
    files = split.golds[origin.gold].files or (split.file,)
    return [(given or loaded.spec.folder) / file for file in files if file]


def _rescore(
    given: RunLike,
    data: Mapping[str, Any],
    name: str | None,
    view: str | None,
    threshold: float | None,
) -> Result:
    """Score a run again, as a new run. `data` holds the given fields of a `DataChoice`."""
    [opened] = resolve([reference(given)])
    parent = opened.run_of(CLASSIFY)
    if view is not None:
        parent = run_on_view(parent, view)
    if threshold is not None:
        parent = _at_threshold(parent, threshold)
    manifest, texts = parent.manifest, opened.texts()
    if threshold is not None and not data:
        return keep(derive_run(parent, texts, name or manifest.name, parent.gold), texts)
    dataset = project_dataset(same_examples(parent, data), manifest.data.view)
    old = {row.id: row.own_labels for row in parent.gold}
    changed = sum(example.own_gold != old[example.id] for example in dataset.examples)
    if not changed:
        events().warn("No gold label differs from the run's own.")
    repeat = manifest.name.removeprefix(manifest.model_name)
    note = f"Scored again on other gold, which differs for {counted(changed, 'example')}."
    run = derive_run(
        parent,
        texts,
        f"{manifest.model_name[:180]} rescored{repeat}" if name is None else name,
        dataset.gold,
        data=dataset.origin,
        data_digest=dataset.digest,
        # A vote's parents are its voters.
        parents=manifest.parents if manifest.voting else (manifest.id,),
        notes=(*manifest.notes, note),
    )
    return keep(run, texts)


def _at_threshold(run: Run, threshold: float) -> Run:
    manifest = run.manifest
    rows, _ = decide(run.predictions, manifest.data.taxonomy, None, threshold)
    changes = {
        "method": manifest.method.model_copy(update={"threshold": threshold, "tuning": None}),
        "predictions_digest": rows_digest(tuple(rows)),
    }
    return Run.of(manifest.model_copy(update=changes), rows, run.gold)


def same_examples(run: BaseRun, given: Mapping[str, Any]) -> Dataset:
    """Return the run's examples from the new data, which must keep their texts and label set."""
    manifest, origin = run.manifest, run.manifest.data
    if given.get("limit") or given.get("ids"):
        raise InputError("--run scores the run's own examples. Leave out --limit and --id.")
    if "benchmark" not in given and origin.benchmark not in bundled_names():
        raise InputError(f"Give the YAML spec of {origin.benchmark} with --benchmark.")
    if origin.custom and not given.keys() & {"data", "benchmark"}:
        raise InputError(
            f"{manifest.id} was made on your own file. Give the corrected file with --data."
        )
    own: dict[str, Any] = {"benchmark": origin.benchmark, "split": origin.split}
    if not (origin.custom or given.get("data")):
        own["gold"] = origin.gold
    choice = DataChoice(**own | dict(given))
    split = load_data(choice).split
    ids = [row.id for row in run.gold]
    if missing := set(ids) - set(split.ids):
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
            f"The new data has a different label set from {manifest.id}. Run the model again."
        )
    return dataset


def reparse_command(
    run: RunArgument, *, name: RunName = None, **settings: Unpack[NameSettings]
) -> Output:
    opened = require_stored(reference(run, settings))
    parent = opened.run_of(CLASSIFY)
    manifest, replies = parent.manifest, opened.texts().replies
    if replies and manifest.method.kind == "detector":
        raise InputError(
            f"{manifest.id} holds a guard's answers, which `reparse` cannot read. To read them "
            "again, repeat the command that made the run, with --cache."
        )
    if replies.keys() != {row.id for row in parent.predictions}:
        raise InputError(
            f"{manifest.id} does not store a model's reply for every example, so it cannot be "
            "reparsed. Only runs of prompted models store replies."
        )
    if used := manifest.deployment:
        stored = replies
        replies = Keyed(stored, Lazy(lambda key: upgrade_reply(stored[key], used), list(stored)))
    texts = Texts(replies=replies)
    data, method = manifest.data, manifest.method
    rows = [
        read_prediction(data.own_taxonomy, row.id, replies[row.id], shortened=row.shortened)
        for row in parent.predictions
    ]
    if method.confidence:
        scored = [with_score(row, replies[row.id]) for row in rows]
        rows = usable_scores(scored, data.own_taxonomy, required=False)
    child = assemble_run(
        Run,
        name=f"{manifest.name} reparsed" if name is None else name,
        data=manifest.data,
        data_digest=manifest.data_digest,
        gold=parent.gold,
        rows=decide(rows, data.taxonomy, data.view, method.threshold)[0],
        method=manifest.method.model_copy(update={"parser": PARSER_VERSION}),
        deployment=manifest.deployment,
        reused=manifest.reused,
        resumed=manifest.resumed,
        texts=texts,
        mismatched=manifest.mismatched,
        repeat=manifest.repeat,
        parents=[manifest.id],
        notes=manifest.notes,
    )
    return new_run_output(keep(child, texts))
