"""The model that the user chose, and the options for reaching or loading it."""

from operator import not_

from pydantic import Field, JsonValue, model_validator

from crisisbench.core.chat import Decoding
from crisisbench.core.records import Record
from crisisbench.models.guard_declaration import Guard


class EngineSettings(Record):
    """Settings for `vllm:` and `hf:`. None leaves a setting to the preset, then to the engine."""

    revision: str | None = None
    # A LoRA adapter's folder or hub id.
    lora: str | None = None
    dtype: str | None = None
    quantization: str | None = None
    tensor_parallel_size: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=1)
    # These are passed to the engine's constructor as they are.
    engine_args: dict[str, JsonValue] = {}


class ModelOptions(Record):
    # It may be given as a list of replicas. It is then the first, and `replicas` holds them all.
    base_url: str | None = None
    replicas: tuple[str, ...] = ()
    # The variable that holds the key, in place of the provider's usual one.
    api_key_env: str | None = None
    # At a gateway, the only provider that may answer.
    upstream: str | None = Field(None, exclude_if=lambda name: name is None)
    # For a detector's URL: by header, the variable that holds its value.
    header_env: dict[str, str] = Field({}, exclude_if=not_)
    timeout: float = Field(300.0, gt=0)
    # A hardware preset from configs/models.yaml.
    preset: str | None = None
    engine: EngineSettings = EngineSettings()
    # These are passed to the chat template of an open model, in process or served.
    chat_template_kwargs: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _read_replicas(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        urls, replicas = given.get("base_url"), given.get("replicas")
        if isinstance(urls, list | tuple):
            return given | {"base_url": urls[0] if urls else None, "replicas": urls}
        if isinstance(replicas, list | tuple) and replicas and urls not in replicas:
            raise ValueError("give the addresses of replicas as a list in base_url")
        return given

    @property
    def base_urls(self) -> tuple[str, ...]:
        """The addresses to send to. The replicas count only while `base_url` is one of them."""
        if self.base_url is None:
            return ()
        return self.replicas if self.base_url in self.replicas else (self.base_url,)


class ModelChoice(Record):
    """A name resolved to its provider, with the catalogue's preset folded into the options."""

    provider: str
    model: str
    decoding: Decoding = Decoding()
    options: ModelOptions = ModelOptions()
    # The guard that this model runs.
    guard: Guard | None = Field(None, exclude_if=not_)
    # How many alternatives to ask for at each token of a reply, where the provider can give them.
    top_logprobs: int = Field(0, exclude_if=not_)
