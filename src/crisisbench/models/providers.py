"""The table of built-in providers. Other code asks this table and never compares prefixes.

An entry names its code as "module:attribute", so reading the table imports no adapter.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Literal
from urllib.parse import urlsplit

from crisisbench.core.chat import Deployment

Kind = Literal[
    "hosted", "guard", "open", "trained", "baseline", "function", "url", "plugin", "unknown"
]


@dataclass(frozen=True)
class Service:
    """A hosted provider's host, and the variables that hold its address and key."""

    # None for a server that is known only by its address.
    name: str | None = None
    # The provider's own host. Requests go there unless a base URL is given.
    host: str | None = None
    url_variable: str | None = None
    # In the order that the SDK reads them.
    key_variables: tuple[str, ...] = ()
    # How to sign in, where the SDK finds an account's credentials if no key is set.
    sign_in: str | None = None
    # The variables that point the SDK to those credentials.
    sign_in_variables: tuple[str, ...] = ()
    # A cloud's domains, by which it is known when another prefix is given its address.
    domains: tuple[str, ...] = ()
    # Its limit on tokens a minute counts each request's whole output cap, used or not.
    counts_output_cap: bool = False


@dataclass(frozen=True)
class Provider:
    prefix: str
    kind: Kind
    # A function from (ModelChoice, Dataset, DetectorSettings) to a Model.
    prepare: str
    # A hosted provider's `Dialect`, a cloud's `route`, or the module of an in-process engine.
    adapter: str = ""
    # Matches the start of the model names that need no prefix.
    bare_names: str | None = None
    service: Service = field(default_factory=Service)
    # The provider's id in genai-prices.
    price_source: str | None = None
    # False where a model's name may be a path, an address or something else private.
    public_names: bool = False
    takes_template_args: bool = False
    # The packages of the optional extra that is named after the prefix.
    extra_packages: tuple[str, ...] = ()
    # In a cloud, matches the names that hold a maker's id, which is the pattern's one group.
    # Any other name is the account's own: it is private, and says nothing about the model.
    cloud_ids: str | None = None

    def model_id(self, name: str) -> str | None:
        """Return the part of a name that tells which model it is, if any part does."""
        if self.cloud_ids is None:
            return name
        found = re.fullmatch(self.cloud_ids, name)
        return found[1] if found else None

    @property
    def billed(self) -> bool:
        return self.kind in ("hosted", "guard", "plugin")

    @property
    def in_process(self) -> bool:
        """Whether we load the weights and run them ourselves."""
        return self.kind in ("open", "trained")

    @property
    def needs_base_url(self) -> bool:
        return self.kind == "hosted" and not (self.service.host or self.service.url_variable)


_hosted = partial(
    Provider,
    kind="hosted",
    prepare="crisisbench.models.replicas:prepare_replicated",
    public_names=True,
)
_open = partial(Provider, kind="open", public_names=True, takes_template_args=True)

# The provider of a YAML file that declares a chatbot's API. The file's name needs no prefix.
CHATBOT = "chatbot"

_TABLE = (
    _hosted(
        "openai",
        adapter="crisisbench.models.hosted.openai:OPENAI",
        bare_names=r"gpt-(?!oss)|chatgpt-|o\d+(-|$)|ft:gpt-",
        service=Service("OpenAI", "api.openai.com", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)),
        price_source="openai",
    ),
    _hosted(
        "anthropic",
        adapter="crisisbench.models.hosted.anthropic:ANTHROPIC",
        bare_names="claude-",
        service=Service(
            "Anthropic",
            "api.anthropic.com",
            "ANTHROPIC_BASE_URL",
            ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ),
        price_source="anthropic",
    ),
    _hosted(
        "google",
        adapter="crisisbench.models.hosted.google:GOOGLE",
        bare_names="gemini-",
        service=Service(
            "The Gemini API",
            "generativelanguage.googleapis.com",
            "GOOGLE_GEMINI_BASE_URL",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        ),
        price_source="google",
    ),
    _hosted(
        "azure",
        adapter="crisisbench.models.hosted.clouds:route_azure",
        service=Service(
            "Azure OpenAI",
            url_variable="AZURE_OPENAI_ENDPOINT",
            key_variables=("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY"),
            domains=("azure.com", "azure.us", "azure.cn", "api.cognitive.microsoft.com"),
            counts_output_cap=True,
        ),
        # Matches nothing: a deployment may be named after a model that it does not serve.
        cloud_ids="((?!))",
    ),
    _hosted(
        "bedrock",
        adapter="crisisbench.models.hosted.clouds:route_bedrock",
        service=Service(
            "Amazon Bedrock",
            "amazonaws.com",
            "ANTHROPIC_BEDROCK_BASE_URL",
            ("AWS_BEARER_TOKEN_BEDROCK",),
            "Set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            "sign in to an AWS profile",
            ("AWS_ACCESS_KEY_ID", "AWS_PROFILE"),
        ),
        price_source="aws",
        extra_packages=("boto3",),
        cloud_ids=r"(?:arn:.*:(?:foundation-model|inference-profile)/)?"
        r"((?:[a-z-]+\.)?anthropic\.claude-[\w.:-]+)",
    ),
    _hosted(
        "vertex",
        adapter="crisisbench.models.hosted.clouds:route_vertex",
        service=Service(
            "Vertex AI",
            "aiplatform.googleapis.com",
            "GOOGLE_VERTEX_BASE_URL",
            ("CLOUDSDK_AUTH_ACCESS_TOKEN",),
            "Run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS "
            "or CLOUDSDK_AUTH_ACCESS_TOKEN",
            ("GOOGLE_APPLICATION_CREDENTIALS",),
            domains=("aiplatform.googleapis.com",),
        ),
        price_source="google",
        cloud_ids=r"(?:(?:(?:.*/)?publishers/google/)?models/|google/)?((?:gemini|claude)-[\w.@-]+)",
    ),
    _hosted(
        "compatible",
        adapter="crisisbench.models.hosted.openai:COMPATIBLE",
        takes_template_args=True,
    ),
    _open(
        "vllm",
        prepare="crisisbench.models.trained.loader:prepare_open",
        adapter="crisisbench.models.local.vllm",
        extra_packages=("vllm",),
    ),
    _open(
        "hf",
        prepare="crisisbench.models.detectors.text_classifier:prepare_hf",
        adapter="crisisbench.models.local.hf",
        extra_packages=("torch", "transformers", "accelerate", "peft", "llguidance"),
    ),
    Provider(
        "baseline", "baseline", "crisisbench.models.baselines:prepare_baseline", public_names=True
    ),
    Provider("trained", "trained", "crisisbench.models.trained.loader:prepare_trained"),
    # A moderation service. A guard model runs on the provider that `choose_guard` chooses.
    Provider("guard", "guard", "crisisbench.models.guards:prepare_service", public_names=True),
    Provider("python", "function", "crisisbench.models.detectors.function:prepare_function"),
    Provider(CHATBOT, "url", "crisisbench.models.chatbots:refuse_labelling"),
    Provider("http", "url", "crisisbench.models.detectors.url:prepare_url"),
    Provider("https", "url", "crisisbench.models.detectors.url:prepare_url"),
)
PROVIDERS = {provider.prefix: provider for provider in _TABLE}


def provider_named(prefix: str) -> Provider:
    """Return a prefix's provider. One that is not built in counts as a plugin."""
    if prefix in PROVIDERS:
        return PROVIDERS[prefix]
    kind: Kind = "plugin" if prefix else "unknown"
    return Provider(prefix, kind, "crisisbench.models.registry:prepare_plugin")


def cloud_of(deployment: Deployment) -> Provider | None:
    """Return the cloud that serves a deployment, known by the prefix or else by the address."""
    provider = provider_named(deployment.provider)
    if provider.cloud_ids:
        return provider
    host = urlsplit(deployment.endpoint or "").hostname or ""
    for cloud in PROVIDERS.values():
        # Vertex AI joins its region to the domain with a hyphen.
        if any(re.search(rf"(^|[.-]){re.escape(name)}$", host) for name in cloud.service.domains):
            return cloud
    return None


def kind_of(prefix: str) -> Kind:
    return provider_named(prefix).kind


def provider_of_bare_name(name: str) -> Provider | None:
    for provider in PROVIDERS.values():
        if provider.bare_names and re.match(provider.bare_names, name):
            return provider
    return None


_SNAPSHOT = re.compile(r"[-@:](\d{4}-\d{2}-\d{2}|\d{8}|[01]\d[0-3]\d|00\d|latest)$")
# Bedrock puts a region and the maker before Claude's name, and both clouds add a version.
_CLOUD_CLAUDE = re.compile(
    r"(?:(?:[a-z-]+\.)?anthropic\.)?(claude-.+?)(?:-v\d+(?::\w+)*)?(?:@(\d{8}))?"
)
_URL = re.compile(r"((?:https?:)?https?:/*)(?:[^?#]*@)?([^?#]*).*", re.DOTALL | re.IGNORECASE)


@lru_cache(maxsize=64)
def same_model(asked: str, answered: str) -> bool:
    """Return whether two names are one model. A dated snapshot matches only its undated name."""
    (asked_name, asked_snapshot), (name, snapshot) = _split(asked), _split(answered)
    dated = {asked_snapshot, snapshot} - {None, "latest"}
    return asked_name == name and len(dated) < 2


def makers_name(model: str) -> str:
    """Strip a cloud's region, maker and version from a Claude model's id."""
    claude = _CLOUD_CLAUDE.fullmatch(model)
    return "-".join(filter(None, claude.groups())) if claude else model


def _split(model: str) -> tuple[str, str | None]:
    # Gateways and Gemini put an owner or "models/" in front.
    name = makers_name(model.casefold().rstrip("/").rpartition("/")[2])
    if snapshot := _SNAPSHOT.search(name):
        return name[: snapshot.start()], snapshot[1].replace("-", "")
    return name, None


def without_secrets(name: str) -> str:
    """Return a model's name as it may be shown and stored, without a URL's login and query."""
    url = _URL.fullmatch(name)
    return url[1] + url[2] if url else name
