"""Prepares a chosen model for a command. Nothing is sent or loaded yet."""

from collections.abc import Sequence
from dataclasses import dataclass

from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.errors import InputError
from crisisbench.core.events import Events
from crisisbench.core.examples import DataOrigin, Dataset
from crisisbench.models.choice import ModelChoice
from crisisbench.models.detectors.answers import DetectorSettings
from crisisbench.models.protocols import HostedModel, LocalModel, Model
from crisisbench.models.providers import without_secrets
from crisisbench.models.registry import prepare_model, retirement_warning
from crisisbench.workflows.unused_settings import warn_of_unused


@dataclass(frozen=True)
class PreparedModel:
    choice: ModelChoice
    model: Model

    @property
    def chat(self) -> HostedModel | LocalModel:
        if not isinstance(self.model, HostedModel | LocalModel):
            name = without_secrets(f"{self.choice.provider}:{self.choice.model}")
            raise InputError(
                f"{name} only gives labels. Choose a chat model, which can write a reply or a "
                "grade."
            )
        return self.model


def prepare(
    choice: ModelChoice,
    data: Dataset | DataOrigin | BenchmarkSpec,
    events: Events,
    *,
    detector: DetectorSettings | None = None,
    prompt_settings: Sequence[str] = (),
) -> PreparedModel:
    """`prompt_settings` names those that were given and that only a prompted model uses."""
    model = prepare_model(choice, _as_split(data), settings=detector)
    warn_of_unused(choice, model, events, prompt_settings=prompt_settings)
    if warning := retirement_warning(choice):
        events.warn(warning)
    return PreparedModel(choice, model)


def _as_split(data: Dataset | DataOrigin | BenchmarkSpec) -> Dataset:
    """A plugin's `prepare` takes a split, so a command that has none passes an empty one."""
    if isinstance(data, Dataset):
        return data
    if isinstance(data, BenchmarkSpec):
        data = DataOrigin(
            benchmark=data.name,
            title=data.title,
            split="corpus",
            gold="none",
            gold_by="none",
            taxonomy=data.taxonomy,
            rows=0,
            custom=True,
        )
    return Dataset(origin=data, examples=())
