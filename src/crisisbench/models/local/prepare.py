"""Prepares an open model without loading its weights."""

import importlib.metadata
import importlib.util
import pkgutil
from typing import Protocol

from pydantic import JsonValue

from crisisbench.core.chat import Deployment
from crisisbench.core.errors import CrisisbenchError
from crisisbench.models.choice import ModelChoice
from crisisbench.models.local.plan import GenerationPlan, make_plan
from crisisbench.models.protocols import BulkEngine, LocalModel
from crisisbench.models.providers import PROVIDERS


class _EngineModule(Protocol):
    def packages(self, choice: ModelChoice) -> list[str]: ...

    def settings(self, choice: ModelChoice) -> dict[str, JsonValue]: ...

    def load(self, plan: GenerationPlan) -> BulkEngine: ...


def prepare_local(choice: ModelChoice) -> LocalModel:
    """Pins the weights and reads the tokenizer. The weights themselves wait for `load`."""
    engine: _EngineModule = pkgutil.resolve_name(PROVIDERS[choice.provider].adapter)
    packages = engine.packages(choice)
    if missing := [name for name in packages if importlib.util.find_spec(name) is None]:
        raise CrisisbenchError(
            f"{choice.provider}: models need {', '.join(missing)}. "
            f'Run pip install ".[{choice.provider}]" in the crisisbench checkout.'
        )
    engine_settings = engine.settings(choice)
    plan = make_plan(choice)
    deployment = Deployment(
        provider=choice.provider,
        model=choice.model,
        weights=plan.model.identity,
        adapter=plan.adapter.name if plan.adapter else None,
        adapter_weights=plan.adapter.identity if plan.adapter else None,
        sent={**plan.sent, **engine_settings, "engine_version": _version(packages[0])},
        output_cap=plan.output_cap,
        departures=plan.departures,
    )
    return LocalModel(
        deployment,
        load=lambda: engine.load(plan),
        count_tokens=lambda messages: len(plan.template.encode(messages) + plan.answer_header),
    )


def _version(package: str) -> str | None:
    """Read from the installed metadata, because importing an engine takes seconds."""
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        # Builds for other hardware are distributed under other names.
        builds = importlib.metadata.packages_distributions().get(package)
        return importlib.metadata.version(builds[0]) if builds else None
