"""Aggregate scores in the Every Eval Ever format: github.com/evaleval/every_eval_ever."""

import json
import math
import re
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from crisisbench.catalog.open_run import OpenRun, on_view
from crisisbench.catalog.resolve import locate
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.events import Events
from crisisbench.core.manifest import DEFAULT_TASK, Manifest
from crisisbench.core.records import digest
from crisisbench.core.results import RunRef
from crisisbench.core.scores import DEFAULT_BOOTSTRAP, BaseScores, Estimate, Metric
from crisisbench.files.disk import write_text
from crisisbench.models.providers import kind_of, provider_of_bare_name, same_model
from crisisbench.results.allowlist import is_model_id, public_manifest
from crisisbench.results.models import ScoredRun
from crisisbench.tasks.registry import scored_task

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
    events: Events,
) -> int:
    """Write a file for each run, with only what `publish` would show, and return their number."""
    if one_file and (len(references) > 1 or out.suffix.casefold() != ".json"):
        raise InputError(
            "Every Eval Ever keeps each run in a .json file of its own, and reads .jsonl as rows "
            "for single examples. Give --out a folder, or a .json file for one run."
        )
    found = zip(locate(references, events=events), references, strict=True)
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
