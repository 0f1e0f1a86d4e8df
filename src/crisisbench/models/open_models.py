"""What a `vllm:` or `hf:` name holds: a chat model, a trained folder or a text classifier."""

from crisisbench.core.examples import Dataset
from crisisbench.models.choice import ModelChoice
from crisisbench.models.detectors.answers import DetectorSettings
from crisisbench.models.detectors.text_classifier import prepare_text_classifier
from crisisbench.models.local import prepare_local
from crisisbench.models.protocols import Model
from crisisbench.models.trained.loader import prepare_trained
from crisisbench.models.trained.record import trained_at


def prepare_open(choice: ModelChoice, split: Dataset, *_: object) -> Model:
    return prepare_trained(choice, split) if trained_at(choice.model) else prepare_local(choice)


def prepare_hf(choice: ModelChoice, split: Dataset, settings: DetectorSettings) -> Model:
    if trained_at(choice.model):
        return prepare_trained(choice, split)
    return prepare_text_classifier(choice, split.origin.taxonomy, settings) or prepare_local(choice)
