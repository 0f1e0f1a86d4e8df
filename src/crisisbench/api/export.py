"""`export` writes runs' rows as one table with no text, or their scores as Every Eval Ever."""

import json
import math
import os
import re
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from crisisbench.api.calls import RunLike, public, references, view_name
from crisisbench.benchmarks.spec import bundled_names
from crisisbench.catalog.open_run import OpenRun, on_view
from crisisbench.catalog.resolve import locate, refuse_repeated, resolve, resolve_together
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import events
from crisisbench.core.manifest import DEFAULT_TASK, Manifest
from crisisbench.core.records import digest
from crisisbench.core.results import RunRef
from crisisbench.core.runs import BaseRun
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, BaseScores, Estimate, Metric
from crisisbench.core.tables import Output
from crisisbench.files.disk import output_file, staged, write_text
from crisisbench.models.providers import kind_of, provider_of_bare_name, same_model
from crisisbench.reporting.formats import escape_formulas
from crisisbench.results.allowlist import is_model_id, public_manifest
from crisisbench.results.comparison import require_comparable, require_complete
from crisisbench.results.models import ScoredRun, group_repeats
from crisisbench.scoring.doubtful import doubtful_gold
from crisisbench.settings.groups import RunArguments, RunSettings, ViewName
from crisisbench.settings.option import Option, PathLike
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.registry import scored_task, shared_task
from crisisbench.tasks.words import counted

if TYPE_CHECKING:
    import pandas

# Control characters, and those that reorder or break a line.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Beside a null, pandas would make these objects or floats.
_NULLABLE = {"correct": "boolean", "alert": "boolean", "onset": "Int64"}


@public
def to_frame(
    *runs: RunLike, view: PathLike | None = None, **settings: Unpack[RunSettings]
) -> "pandas.DataFrame":
    """Return a row for each example, turn or graded reply of each run, with no text."""
    if not runs:
        raise InputError("Give at least one run to export.")
    found = resolve(references(runs, settings))
    chosen = [on_view(opened, view_name(view)).run for opened in found]
    shared_task(chosen)
    refuse_repeated(chosen)
    for run in chosen:
        if not run.complete:
            events().warn(f"{run.manifest.id} is incomplete: some rows have the outcome error.")

    import pandas

    frame = pandas.DataFrame([row for run in chosen for row in _rows_of(run)])
    return frame.astype({name: kind for name, kind in _NULLABLE.items() if name in frame})


def export_command(
    runs: RunArguments,
    *,
    out: Annotated[
        PathLike,
        Option(
            "For the rows, give a .parquet or .csv file. For the scores in the Every Eval Ever "
            "format, give a folder or a .json file.",
            metavar="PATH",
        ),
    ],
    organization: Annotated[
        str | None,
        Option("Who ran the models, as the Every Eval Ever format records it.", metavar="NAME"),
    ] = None,
    doubtful: Annotated[
        bool, Option("Write only the examples on which most models agree against the gold.")
    ] = False,
    with_text: Annotated[bool, Option("With --doubtful, add each example's text.")] = False,
    view: ViewName = None,
    **settings: Unpack[RunSettings],
) -> Output:
    if with_text and not doubtful:
        raise InputError("--with-text needs --doubtful. No other export includes text.")
    path = Path(out).expanduser()
    folder = str(out).endswith(("/", os.sep)) or path.is_dir() or not path.suffix
    suffix, noun = path.suffix.casefold(), "row"
    if doubtful and not organization:
        if suffix not in (".csv", ".parquet"):
            raise InputError("--doubtful writes rows. Give --out a .csv or .parquet file.")
        frame = _doubts(references(runs, settings), view_name(view), with_text=with_text)
        rows = _write_frame(frame, output_file(out), private=with_text)
    elif doubtful:
        raise InputError("--organization does not apply to --doubtful. Leave it out.")
    elif suffix in (".json", ".jsonl") or (folder and suffix not in (".csv", ".parquet")):
        rows = export_aggregates(
            references(runs, settings),
            path,
            one_file=not folder,
            view=view_name(view),
            organization=organization,
        )
        noun = "record"
    elif organization:
        raise InputError(
            "--organization applies only to scores in the Every Eval Ever format. Give --out a "
            "folder or a .json file."
        )
    else:
        rows = _write_rows(runs, output_file(out), view=view, **settings)
    return Output({"out": str(path), "rows": rows}, [f"Wrote {counted(rows, noun)} to {path}."])


def _write_rows(runs: Sequence[RunLike], out: Path, **settings: Any) -> int:
    """Write the table of `to_frame` as Parquet or CSV, and return its number of rows."""
    kind = out.suffix.casefold()
    if kind not in (".parquet", ".csv") or out.is_dir():
        raise InputError(
            f"Cannot export to {out}. For rows, give --out a .parquet or .csv file. For scores, "
            "give it a folder or a .json file."
        )
    return _write_frame(to_frame(*runs, **settings), out)


def _doubts(named: Sequence[RunRef], view: str | None, *, with_text: bool) -> "pandas.DataFrame":
    opened = resolve_together(named, view=view)
    runs = [one.run_of(CLASSIFY) for one in opened]
    refuse_repeated(runs)
    require_comparable(runs)
    require_complete(runs)
    by_id = {run.manifest.id: run for run in runs}
    models = [[by_id[one.manifest.id] for one in model.runs] for model in group_repeats(opened)]
    if len(models) < 2 or any(run.manifest.voting for run in runs):
        raise InputError(
            "--doubtful needs runs of at least two models, and none of them can be a vote."
        )

    import pandas

    rows = [
        (doubt.id, list(doubt.gold), list(doubt.suggested), doubt.agreeing, len(models))
        for doubt in doubtful_gold(models)
    ]
    frame = pandas.DataFrame(rows, columns=["id", "gold", "suggested", "agreeing", "models"])
    if with_text:
        from crisisbench.api.report import posts_of

        scope = named[0].scope
        posts = posts_of(runs[0], [*scope.benchmarks, *bundled_names()], scope.data)
        frame["text"] = [posts[row[0]] for row in rows]
        events().warn("The file holds people's posts. Do not publish or commit it.")
    return frame


def _write_frame(frame: "pandas.DataFrame", out: Path, *, private: bool = False) -> int:
    with staged(out) as draft:
        draft.touch(0o600 if private else 0o666)
        if out.suffix.casefold() == ".parquet":
            frame.to_parquet(draft, index=False)
        else:
            cells = frame.astype(object).map(_csv_cell)
            cells.to_csv(draft, index=False, lineterminator="\r\n")
    return len(frame)


def _rows_of(run: BaseRun) -> list[dict[str, object]]:
    manifest = run.manifest
    about: dict[str, object] = {
        "run": manifest.id,
        "name": manifest.name,
        "benchmark": manifest.data.benchmark,
        "split": manifest.data.split,
        "signature": manifest.signature,
    }
    return [about | row for row in run.exported_rows()]


def _csv_cell(cell: object) -> object:
    if isinstance(cell, list):
        cell = ",".join(cell)
    return _escaped(cell) if isinstance(cell, str) else cell


# Most cells repeat one of a few names and labels.
@lru_cache(maxsize=1024)
def _escaped(text: str) -> str:
    """Write control characters out, so that ids stay distinct and a terminal obeys none."""
    return escape_formulas(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], text))


SCHEMA_VERSION = "0.3.0"
_UNKNOWN = "unknown"
_HOSTED = {"deployment_type": "externally_managed", "model_availability": "closed_weights"}
_OPEN = {"deployment_type": "self_deployed", "model_availability": "open_weights"}
# The database takes no folder whose name it or Windows reserves.
_RESERVED = re.compile(r"(data|con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def export_aggregates(
    references: Sequence[RunRef],
    out: Path,
    *,
    one_file: bool,
    view: str | None,
    organization: str | None,
) -> int:
    """Write a file for each run, with only what `publish` would show, and return their number."""
    if one_file and (len(references) > 1 or out.suffix.casefold() != ".json"):
        raise InputError(
            "The Every Eval Ever format needs a separate .json file for each run's scores. Give "
            "--out a folder, or a .json file for one run."
        )
    found = zip(locate(references), references, strict=True)
    records = [_record(on_view(run, view or typed.view), organization) for run, typed in found]
    files = {out if one_file else out / _place(record): record for record in records}
    for path, record in files.items():
        write_text(path, json.dumps(record, indent=2) + "\n")
    return len(files)


def _place(record: dict[str, Any]) -> Path:
    """Return the record's path in the database. A run that is exported again replaces its file."""
    source = record["source_metadata"]["additional_details"]
    developer, _, model = record["model_info"]["id"].rpartition("/")
    folders = []
    for name in (source["benchmark"], developer, model):
        folder = re.sub(r"[^\w.+-]+", "-", name)[:80].strip(".-") or _UNKNOWN
        folders.append(f"_{folder}" if _RESERVED.fullmatch(folder) else folder)
    return Path("data", *folders, f"{uuid.UUID(digest(source)[:32], version=4)}.json")


def _record(opened: OpenRun, organization: str | None) -> dict[str, object]:
    task = scored_task(opened.manifest)
    if not opened.published and not opened.run.complete:
        raise CrisisbenchError(
            f"{opened.manifest.id} is incomplete, so its scores cannot be exported."
        )
    published = opened.published
    scores = ScoredRun(opened).scores if published else task.score(opened.run, DEFAULT_BOOTSTRAP)
    manifest = opened.manifest if published else public_manifest(opened.manifest)
    metrics = task.metrics(manifest)
    names = dict.fromkeys(
        [*(one.name for one in metrics.headline), *getattr(scores, "metrics", ())]
    )
    now, model = datetime.now(UTC).timestamp(), _model(manifest)
    return {
        "schema_version": SCHEMA_VERSION,
        "evaluation_id": f"{manifest.data.benchmark}-{manifest.id}/{model['id']}/{now}",
        "evaluation_timestamp": manifest.created.isoformat(),
        "retrieved_timestamp": str(now),
        "source_metadata": {
            "source_name": "crisisbench",
            "source_type": "evaluation_run",
            "source_organization_name": organization or _UNKNOWN,
            "evaluator_relationship": "other",
            "additional_details": {
                "run": manifest.id,
                "benchmark": manifest.data.benchmark,
                "signature": manifest.signature,
            },
        },
        "eval_library": {"name": "crisisbench", "version": manifest.crisisbench},
        "model_info": model,
        "evaluation_results": [
            _result(manifest, scores, metrics[name], estimate)
            for name in names
            if (estimate := scores.estimate(name))
        ],
    }


def _model(manifest: Manifest) -> dict[str, object]:
    """Describe the model that answered, which may not be the one that was asked for."""
    used, name = manifest.deployment, manifest.name
    model = used.model if used else manifest.model_name
    details = dict.fromkeys(_HOSTED, _UNKNOWN)
    asked: dict[str, str] = {}
    if manifest.mismatched:
        first, *others = manifest.answered_by
        asked = {"requested_model": model}
        name = f"{' and '.join(manifest.answered_by)}, in place of {name}"
        one_model = is_model_id(first) and all(same_model(first, other) for other in others)
        model = first if one_model else f"{_UNKNOWN}/{_UNKNOWN}"
    if used and kind_of(used.provider) == "hosted" and (maker := provider_of_bare_name(model)):
        model, details = f"{maker.prefix}/{model}", _HOSTED
    elif used and kind_of(used.provider) == "open":
        # Weights in a folder need not be public.
        in_folder = (used.weights or "").startswith("sha256:")
        details = _OPEN | {"model_availability": _UNKNOWN} if in_folder else _OPEN
        asked |= {"adapter": used.adapter} if used.adapter else {}
    counts = {"answered_by": manifest.answered_by, "upstreams": manifest.upstreams}
    answered = {key: json.dumps(replies) for key, replies in counts.items() if replies}
    return {"name": name, "id": model, "additional_details": details | asked | answered}


def _generation(manifest: Manifest) -> dict[str, object]:
    """Describe the settings that were sent. One that was left to the provider is null."""
    used = manifest.deployment
    arguments: dict[str, object] = {}
    details = {"method": manifest.method_signature}
    if used and used.output_cap:
        arguments = {
            "temperature": used.setting("temperature"),
            "top_p": used.setting("top_p", "topP"),
            "max_tokens": used.output_cap,
        }
        details["sent"] = json.dumps(used.sent)
    if manifest.model_departures:
        details["departures"] = " ".join(manifest.model_departures)
    if manifest.unwanted_reasoning:
        arguments["reasoning"] = True
    return {"generation_args": arguments, "additional_details": details}


def _result(
    manifest: Manifest, scores: BaseScores, metric: Metric, estimate: Estimate
) -> dict[str, object]:
    data = manifest.data
    name = "/".join([data.benchmark, data.split, *([data.view.name] if data.view else [])])
    name += f"+{data.perturbation.kind}" if data.perturbation else ""
    name += "" if manifest.task == DEFAULT_TASK or manifest.judges else f"+{manifest.task}"
    score: dict[str, object] = {
        "score": estimate.value,
        "details": {"scored": str(scores.asked), "non_answers": str(scores.non_answers)},
    }
    if estimate.interval:
        lower, upper = estimate.interval
        interval = {"lower": lower, "upper": upper, "confidence_level": 0.95}
        score["uncertainty"] = {"confidence_interval": interval}
    return {
        "evaluation_result_id": f"{name}/{metric.name}",
        "evaluation_name": name,
        "source_data": {
            "dataset_name": data.title,
            "source_type": "other",
            "additional_details": {"data": manifest.data_signature, "gold_by": data.gold_by},
        },
        "metric_config": {
            "metric_id": f"crisisbench.{metric.name}",
            "metric_name": metric.title,
            "lower_is_better": metric.lower_is_better,
            "score_type": "continuous",
            "min_score": metric.scale[0],
            "max_score": "Infinity" if math.isinf(metric.scale[1]) else metric.scale[1],
            "additional_details": {"scoring": manifest.scoring_signature},
        },
        "score_details": score,
        "generation_config": _generation(manifest),
    }
