"""Reaches models through Azure OpenAI, Amazon Bedrock and Google's Vertex AI."""

import os
import re
from dataclasses import replace
from typing import Any

from crisisbench.core.chat import Reply, Stop
from crisisbench.core.errors import InputError
from crisisbench.models.choice import ModelChoice
from crisisbench.models.hosted import google
from crisisbench.models.hosted.anthropic import ANTHROPIC, CloudTransport, cloud_arguments
from crisisbench.models.hosted.credentials import Access, find_address, find_region, first_set
from crisisbench.models.hosted.dialect import (
    Json,
    Route,
    ServerError,
    UntypedTransport,
    async_http_client,
    client_arguments,
)
from crisisbench.models.hosted.openai import OPENAI, withheld_headers
from crisisbench.models.hosted.sampling import SamplingRules
from crisisbench.models.protocols import FatalError
from crisisbench.models.providers import Service

# The SDK has no default. Earlier versions lack `store` or `reasoning_effort`.
_API_VERSION = "2025-04-01-preview"
_TOKEN_VARIABLE = "AZURE_OPENAI_AD_TOKEN"
# The portal shows addresses that go on to the API, or to one deployment.
_API_PATH = re.compile(r"(?<!/)/openai(/v1(/responses)?|/responses|/deployments/[^/]+)?$")


def route_azure(choice: ModelChoice, service: Service) -> Route:
    if not re.fullmatch(r"\w[\w.-]*", choice.model, re.ASCII):
        raise InputError("azure: takes a deployment's name, as in azure:my-deployment.")
    address = find_address(choice, service)
    return Route(_AZURE, service, replace(address, url=_API_PATH.sub("", str(address.url))))


def _open_transport(access: Access) -> UntypedTransport:
    import openai

    arguments = client_arguments(access, async_http_client(openai, access))
    arguments["default_headers"] = withheld_headers() | access.address.headers
    arguments["azure_ad_token" if access.key_variable == _TOKEN_VARIABLE else "api_key"] = (
        access.key
    )
    version = access.address.query.get("api-version") or os.environ.get("OPENAI_API_VERSION")
    client = openai.AsyncAzureOpenAI(
        azure_endpoint=access.url,
        azure_deployment=access.deployment.model,
        api_version=version or _API_VERSION,
        admin_api_key="",
        **arguments,
    )
    return UntypedTransport(client, "/chat/completions")


_AZURE = replace(
    OPENAI,
    open_transport=_open_transport,
    open_batch_api=None,
    base_url_hint="the base URL, which is the resource's endpoint, and OPENAI_API_VERSION",
)


_REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION")
_OTHER_MAKER = re.compile(
    r"(^|[./])(ai21|amazon|cohere|deepseek|google|meta|mistral|openai|qwen)\."
)
# Errors that AWS sends under another status than other providers do.
_STATUSES = {
    "UnrecognizedClientException": 401,
    "InvalidSignatureException": 401,
    "ExpiredTokenException": 401,
    "ModelErrorException": 502,
}


def route_bedrock(choice: ModelChoice, service: Service) -> Route:
    if _OTHER_MAKER.search(choice.model):
        raise InputError(
            "bedrock: runs only Claude. For another maker's model, use compatible: with Bedrock's "
            "OpenAI-style address."
        )
    if choice.model.startswith("claude-"):
        raise InputError(
            "bedrock: takes AWS's own id, as in bedrock:eu.anthropic.claude-sonnet-4-6."
        )
    return Route(_BEDROCK, service, find_address(choice, service))


def _read(body: Json) -> Reply:
    # A guardrail puts its own message in the reply's place, which must not be scored.
    if body.get("amazon-bedrock-guardrailAction") == "INTERVENED":
        return Reply(
            stop=Stop.BLOCKED,
            detail="guardrail_intervened",
            model=body.get("model") or None,
            usage=ANTHROPIC.usage(body),
        )
    return ANTHROPIC.read(body)


def _profile_region(access: Access) -> str | None:
    """Return the AWS profile's region. Missing credentials stop the run with a clear message."""
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise FatalError(
            'Signing in to AWS needs boto3. Run pip install ".[bedrock]" in the checkout, or set '
            "AWS_BEARER_TOKEN_BEDROCK."
        ) from None
    cause = ""
    try:
        session = boto3.Session()
        if (found := session.get_credentials()) and found.get_frozen_credentials():
            return str(session.region_name or "")
    except (BotoCoreError, ClientError) as error:
        cause = f" ({type(error).__name__})"
    raise FatalError(f"bedrock: found no usable AWS credentials{cause}. {access.sign_in}.")


class _Transport(CloudTransport):
    def __init__(self, access: Access) -> None:
        import anthropic

        region = find_region(_REGION_VARIABLES, None if access.key else _profile_region(access))
        client = anthropic.AsyncAnthropicBedrock(
            aws_region=region,
            api_key=access.key,
            base_url=access.address.url or f"https://bedrock-runtime.{region}.amazonaws.com",
            **cloud_arguments(access),
        )
        # The SDK would take a variable that is set but empty for a key.
        client.api_key = access.key
        super().__init__(client)

    async def send(self, body: Json) -> bytes:
        import anthropic

        try:
            return await super().send(body)
        except anthropic.APIStatusError as error:
            raise _with_code(error) from None


def _with_code(error: Any) -> Exception:
    """Move the error's code from AWS's header into the body, where other providers put it."""
    headers, body = error.response.headers, error.body
    code = headers.get("x-amzn-errortype", "").partition(":")[0]
    if not code or not isinstance(body, dict):
        return ServerError(error.status_code, error.response.content, headers)
    fields = {"code": code, "message": body.get("message") or body.get("Message")}
    return ServerError(_STATUSES.get(code, error.status_code), {"error": fields}, headers)


_BEDROCK = replace(ANTHROPIC, read=_read, open_transport=_Transport, open_batch_api=None)


_PROJECT, _LOCATION = "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"
_EXPRESS_KEY = "GOOGLE_API_KEY"
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def route_vertex(choice: ModelChoice, service: Service) -> Route:
    if choice.model.startswith("claude-"):
        service = replace(service, url_variable="ANTHROPIC_VERTEX_BASE_URL")
        return Route(_CLAUDE, service, find_address(choice, service))
    if "/claude-" in choice.model:
        raise InputError("Name a Claude model by its id alone, as in vertex:claude-sonnet-4-6.")
    # The key may be a personal one, and is served anywhere. Any sign of an account rules it out.
    if not first_set((_PROJECT, _LOCATION, *service.sign_in_variables)):
        service = replace(service, key_variables=(*service.key_variables, _EXPRESS_KEY))
    return Route(_GEMINI, service, find_address(choice, service))


def _sign_in(access: Access, project_variables: tuple[str, ...]) -> tuple[Any, str]:
    """Return Google's credentials and project, so that missing ones stop the run at once."""
    from google import auth
    from google.auth.transport.requests import Request
    from google.oauth2.credentials import Credentials

    project = first_set(project_variables)
    if access.key:
        credentials, default_project = Credentials(access.key), None
    else:
        try:
            credentials, default_project = auth.default(scopes=_SCOPES)
            if not credentials.valid:
                credentials.refresh(Request())
        except auth.exceptions.GoogleAuthError as error:
            raise FatalError(
                f"vertex: found no usable Google Cloud credentials ({type(error).__name__}). "
                f"{access.sign_in}."
            ) from None
    if not (project := project or default_project):
        raise FatalError(f"vertex: needs a project. Set {' or '.join(project_variables)}.")
    return credentials, project


def _open_gemini(access: Access) -> google.Transport:
    name = access.deployment.model.removeprefix("google/").removeprefix("models/")
    model = name if "/" in name else f"publishers/google/models/{name}"
    if access.key_variable == _EXPRESS_KEY:
        return google.Transport(google.Client(access, model, vertexai=True, api_key=access.key))
    location = find_region((_LOCATION,))
    credentials, project = _sign_in(access, (_PROJECT,))
    client = google.Client(
        access, model, vertexai=True, credentials=credentials, project=project, location=location
    )
    return google.Transport(client)


def _open_claude(access: Access) -> CloudTransport:
    import anthropic

    region = find_region(("CLOUD_ML_REGION", _LOCATION))
    credentials, project = _sign_in(access, ("ANTHROPIC_VERTEX_PROJECT_ID", _PROJECT))
    client = anthropic.AsyncAnthropicVertex(
        region=region,
        project_id=project,
        credentials=credentials,
        base_url=access.address.url,
        **cloud_arguments(access),
    )
    return CloudTransport(client)


_GEMINI = replace(
    google.GOOGLE,
    # The Gemini API's rerouting of older models does not apply here.
    sampling=SamplingRules("google", takes_budget=True),
    settings=google.generation_settings,
    open_transport=_open_gemini,
    open_batch_api=None,
)
_CLAUDE = replace(
    ANTHROPIC,
    open_transport=_open_claude,
    open_batch_api=None,
    base_url_hint="the base URL, which should end in /v1",
)
