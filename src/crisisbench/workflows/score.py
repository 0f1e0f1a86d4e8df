"""Runs that ask no model: imported from a file, or read again from stored replies."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from crisisbench.benchmarks.loader import DataChoice, LoadedData, load_data
from crisisbench.benchmarks.perturbations import perturb
from crisisbench.benchmarks.views import load_view
from crisisbench.catalog.lookup import require_stored
from crisisbench.catalog.scores import keep
from crisisbench.core.errors import InputError
from crisisbench.core.events import SILENT, Events
from crisisbench.core.examples import Dataset
from crisisbench.core.manifest import Method
from crisisbench.core.projection import as_answered, project_dataset, project_prediction
from crisisbench.core.results import Result
from crisisbench.core.runs import Run, Texts
from crisisbench.models.detectors.answers import LabelMap
from crisisbench.models.reply_checks import checked
from crisisbench.store.assembly import assemble_run
from crisisbench.store.id_matching import BY_POSITION
from crisisbench.store.prediction_files import PredictionColumns, read_prediction_file
from crisisbench.tasks.classify.prompter import PARSER_VERSION, read_prediction
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.workflows.operating_point import NO_THRESHOLD, OperatingPoint, TuningData


def import_predictions(
    file: Path,
    data: DataChoice,
    *,
    name: str | None = None,
    id_column: str | None = None,
    label_column: str | Mapping[str, str] | None = None,
    score_column: str | Mapping[str, str] | None = None,
    view: str | None = None,
    label_map: Mapping[str, str] | None = None,
    point: OperatingPoint = NO_THRESHOLD,
    events: Events = SILENT,
) -> Result:
    """`label_column` is one column of the file, or one for each yes/no task."""
    if data.columns and data.data is None:
        raise InputError(
            "--column names the columns of the file given with --data. For those of the "
            "predictions, use --label-column and --id-column."
        )
    file, loaded = file.expanduser(), load_data(data, events=events)
    dataset = loaded.selected
    onto = None if view is None else load_view(view, dataset.origin.taxonomy)
    answered = as_answered(dataset, onto)
    mapped = LabelMap(answered.origin.taxonomy, label_map) if label_map else None
    ids = (data.columns["id"],) if "id" in data.columns else loaded.spec.columns.id
    if isinstance(label_column, Mapping):
        named = PredictionColumns(id_column, tasks=label_column, scores=score_column)
    else:
        named = PredictionColumns(id_column, label_column, scores=score_column)
    holds_gold = any(file.resolve() == path.resolve() for path in _gold_files(data, loaded))
    read = partial(
        read_prediction_file,
        id_columns=ids,
        translate=mapped.ours if mapped else None,
        wants_scores=point.given,
        warn=events.warn,
    )
    tuning, whole = point.tuning_data(data, loaded, onto, events, named_view=view), loaded.split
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
            PredictionColumns(id_column, scores=score_column),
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
        events.warn(BY_POSITION)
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
    """The file of predictions holds the scores of both splits."""
    if {row.id for row in split.examples} & {row.id for row in tuning.whole.examples}:
        raise InputError(
            f"The ids of {tuning.name} are also in the split under evaluation, so one file cannot "
            "hold both. Give --tune-on a file with each example's id, text, gold label and score."
        )
    return Dataset(origin=split.origin, examples=(*split.examples, *tuning.whole.examples))


def _gold_files(data: DataChoice, loaded: LoadedData) -> list[Path]:
    """Those of the user's own that the gold may have been read from."""
    origin, given = loaded.split.origin, data.data and data.data.expanduser()
    if given and given.is_file():
        return [given]
    split = loaded.spec.splits[origin.split]
    files = split.golds[origin.gold].files or (split.file,)
    return [(given or loaded.spec.folder) / file for file in files if file]


def reparse(reference: str, *, name: str | None = None) -> Result:
    """A child run, whose labels today's parser reads from the stored replies. It works offline."""
    opened = require_stored(reference)
    parent = opened.run_of(CLASSIFY)
    manifest, replies = parent.manifest, opened.texts().replies
    if replies and manifest.method.kind == "detector":
        raise InputError(
            f"{manifest.id} holds a guard's answers. Run its command again, which reads them from "
            "the cache."
        )
    if replies.keys() != {row.id for row in parent.predictions}:
        raise InputError(f"{manifest.id} does not hold a raw reply for each example to reparse.")
    if manifest.deployment:
        replies = {key: checked(reply, manifest.deployment) for key, reply in replies.items()}
    texts = Texts(replies=replies)
    run = assemble_run(
        Run,
        name=f"{manifest.name} reparsed" if name is None else name,
        data=manifest.data,
        data_digest=manifest.data_digest,
        gold=parent.gold,
        rows=(
            project_prediction(
                read_prediction(
                    manifest.data.own_taxonomy, row.id, replies[row.id], shortened=row.shortened
                ),
                manifest.data.view,
            )
            for row in parent.predictions
        ),
        method=manifest.method.model_copy(update={"parser": PARSER_VERSION}),
        deployment=manifest.deployment,
        reused=manifest.reused,
        texts=texts,
        mismatched=manifest.mismatched,
        repeat=manifest.repeat,
        parents=[manifest.id],
        notes=manifest.notes,
    )
    return keep(run, texts)
