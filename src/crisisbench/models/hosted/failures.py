"""Reads a failed call, and classifies it as a reply or a transient, per-request or fatal error.

A server may echo the request, so its words are quoted only once keys and posts are redacted.
"""

import json
import math
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from crisisbench.core.chat import Reply, Stop
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.network import (
    causes,
    class_names,
    describe_network_fault,
    describe_proxy_login,
)
from crisisbench.models.hosted.credentials import Access
from crisisbench.models.hosted.dialect import (
    Json,
    OversizedError,
    ServerError,
    codes,
    dig,
    filtered_categories,
)
from crisisbench.models.hosted.redaction import (
    redact_secrets,
    safe_to_quote,
    strip_echoes,
    strip_quoted_phrases,
)
from crisisbench.models.protocols import (
    CredentialError,
    FatalError,
    RejectedError,
    SetupError,
    TransientError,
    UnknownModelError,
    UnreachableError,
)
from crisisbench.models.reply_checks import GEMINI_BLOCKS

_PAGE = re.compile(r"\s*\ufeff?<|.*<(!doctype|html|body)\b", re.IGNORECASE | re.DOTALL)
# In an echo of the request, these would read as settings that the server objects to.
_JSON_KEY = re.compile(r"""[{,]\s*\\*["']\w+\\*["']\s*:""")


@dataclass(frozen=True)
class ErrorBody:
    status: int | None
    # The message is private, as it may echo the request.
    message: str
    # The provider's codes for the error, most exact first.
    codes: str
    # What a content filter found.
    categories: tuple[str, ...]
    # The codes, the parameter and the message without echoes: what classifies the error.
    evidence: str
    retry_after: float | None
    # It has the shape of an API's error. Anything else may come from a proxy or a firewall.
    from_provider: bool
    # It is an HTML page, whose text is ignored.
    page: bool

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.evidence, re.IGNORECASE) is not None


def read_error_body(failure: ServerError, texts: Sequence[str] | None) -> ErrorBody:
    body = _parsed(failure.body)
    error = _error_object(body)
    details = error.get("details")
    details = details if isinstance(details, list) else [details]
    violations = [v for detail in details for v in _listed(dig(detail, "violations"))]
    named = codes(
        *(dig(detail, name) for detail in details for name in ("error_code", "reason")),
        *(error.get(name) for name in ("error_code", "code", "type", "status")),
    )
    message = _message(error)
    # OpenRouter keeps the upstream provider's own error here.
    upstream = str(dig(error, "metadata", "raw") or "")
    facts = [named, codes(error.get("param")), *(str(dig(v, "quotaId")) for v in violations)]
    status, inner = failure.status, error.get("code")
    if status is None and re.fullmatch(r"[45]\d\d", str(inner)):
        status = int(str(inner))
    page = isinstance(body, str) and _PAGE.match(body) is not None
    words = strip_echoes(message, texts) if texts else strip_quoted_phrases(message)
    evidence = " ".join([*facts, words, strip_echoes(upstream, texts or ())])
    return ErrorBody(
        status=status,
        message=message,
        codes=named,
        categories=(
            *filtered_categories(dig(error, "innererror", "content_filter_result")),
            *_listed(dig(error, "metadata", "reasons")),
        ),
        evidence="" if page else _JSON_KEY.sub(" ", evidence),
        from_provider=_is_api_error(body) or (failure.status is None and not dig(body, "error")),
        page=page,
        retry_after=read_retry_after(failure.headers, details),
    )


def _listed(value: object) -> list[str]:
    return value if isinstance(value, list) else []


def _parsed(body: object) -> object:
    if isinstance(body, bytes):
        body = body.decode(errors="replace")
    if isinstance(body, str):
        try:
            body = json.loads(body)
        except (ValueError, RecursionError):
            return body
    return body[0] if isinstance(body, list) and body else body


def _is_api_error(body: object) -> bool:
    # xAI's error is a string beside a code, and older vLLM's is not nested.
    error = dig(body, "error")
    return (
        isinstance(error, dict)
        or bool(error and dig(body, "code"))
        or dig(body, "object") == "error"
    )


def _error_object(body: object) -> Json:
    if isinstance(body, str):
        return {"message": body}
    if not isinstance(body, dict):
        return {}
    inner = body.get("error")
    if isinstance(inner, dict):
        return inner
    return {**body, "message": inner} if isinstance(inner, str) and "message" not in body else body


def _message(error: Json) -> str:
    message = error.get("message") or error.get("detail") or ""
    message = dig(message, "detail") or message
    if isinstance(message, list):
        # FastAPI's validation errors, which also hold the input.
        return "; ".join(
            f"{'.'.join(map(str, _listed(dig(problem, 'loc'))))}: {dig(problem, 'msg')}"
            for problem in message
        )
    return message if isinstance(message, str) else ""


def read_retry_after(headers: Mapping[str, str], details: Sequence[object] = ()) -> float | None:
    header = headers.get("retry-after", "")
    waits = [
        _seconds(headers.get("retry-after-ms", "")) / 1000,
        _seconds(header),
        _seconds_until(header),
        *(_seconds(str(dig(detail, "retryDelay")).removesuffix("s")) for detail in details),
    ]
    return next((max(wait, 0.0) for wait in waits if math.isfinite(wait)), None)


def _seconds(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _seconds_until(date: str) -> float:
    try:
        return (parsedate_to_datetime(date) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return math.nan


_BLOCK = (
    r"content.?(filter|policy|management)|bio_policy|safety_check|data_inspection_failed"
    r"|content exists risk|input was flagged|invalid_prompt.*(polic|flagged|safety)"
)
_GEMINI_BLOCK = re.compile(rf"\b({'|'.join(GEMINI_BLOCKS)})\b")
_TOO_LONG = (
    r"context.?(length|window|size|limit)|prompt is too long|maximum model length|max_model_len"
    r"|input token count.*exceeds|maximum prompt length|`inputs` tokens|string_above_max_length"
    r"|input is too long"
)
_CAP_REACHED = r"(max.(completion.|output.)?tokens|output limit) (limit )?(was |were )?reached"
_CONTEXT_SIZE = (
    r"(?:maximum context length (?:is|of)|max_model_len\W+(?:max_total_tokens=)?"
    r"|model length (?:is|of)|must be <=|less than or equal to|\d >) ?`?(\d[\d,]*)"
)
# Some servers hold only the prompt against their context, and shorten the reply by themselves.
_COUNTS_CAP = r"max.?(completion|output|new)?.?tokens|output tokens|maximum context length"
_MISSING_PERMISSION = (
    r"Permission \W*(\w+\.\w+\.\w+)\W* denied|not authorized to perform: (\w+:\w+)"
)
_WRONG_KEY = (
    r"api.?key.?(is )?(invalid|not valid|expired)|(invalid|incorrect).(x-)?api.?key"
    r"|make sure your API key is valid|bearer token has expired"
)
# What the clouds' libraries raise when credentials cannot be renewed.
_SIGNED_OUT = {
    *("RefreshError", "NoCredentialsError", "CredentialRetrievalError"),
    *("TokenRetrievalError", "UnauthorizedSSOTokenError"),
}
_SPENT = (
    r"insufficient.(quota|balance|credits)|credit.balance|spend(ing)?.(limit|cap)|billing_"
    r"|usage.limit|credits are depleted|organization_on_hold|budget.(has.been.)?exceeded"
)
_DAILY = r"per.?day"
_UNKNOWN_MODEL = (
    r"model.?not.?(found|exist)|DeploymentNotFound|(invalid|unknown|no such|not a valid) model"
    r"|\bmodels?\b.{0,120}(not found|not exist|no longer available|decommissioned)"
    r"|not_found_error.* model:|model identifier is invalid"
)
_NO_UPSTREAM = r"no (allowed )?(endpoints|providers) (are )?(found|available)"
_REFUSES = (
    r"unsupported|not support|deprecated|invalid|unknown|unrecognized|not (permitted|allowed)"
    r"|cannot|must|only|isn.t supported|too large|exceeds|not enabled|unavailable|should be|>"
)
_CAP_FIX = "Lower --max-tokens or --reasoning-allowance"
_NO_SCORES = (
    "To run without scores, use a guard file with `based_on: NAME` and `answer: {score: false}`"
)
# The first that matches is named, so settings that are mentioned beside others come first.
_SETTINGS = (
    (r"logprobs", "token probabilities", _NO_SCORES),
    (r"on.demand throughput", "id", "Give an inference profile's id, with its region in front"),
    (r"temperature.*top.?p.*both|both.*temperature.*top.?p", "top-p", "Add --top-p none"),
    (r"temperature", "temperature", "Add --temperature none"),
    (r"top.?p\b", "top-p", "Add --top-p none"),
    (r"response.?format|schema|output_config.format|json mode|structured.output", "answer schema",
     "Run without --constrained"),
    (r"effort|thinking|budget", "reasoning effort", "Change --reasoning-effort or leave it out"),
    (r"use 'max_completion_tokens'", "output cap's name", "Name the model as openai:MODEL"),
    (r"max_completion_tokens.*(unknown|unrecognized|not permitted)|\bstore\b", "OpenAI settings",
     "Name the model as compatible:MODEL"),
    (r"max.?(completion|output)?.?tokens", "output cap", _CAP_FIX),
    (r"chat_template_kwargs", "chat template arguments", "Leave them out"),
)  # fmt: skip


def classify_failure(
    error: Exception, access: Access, texts: Sequence[str] | None
) -> Reply | CrisisbenchError:
    """Turn an exception into a reply or one of our errors.

    `texts` is what was sent. Without it, echoes cannot be found, so the server is not quoted.
    """
    failure = server_error(error)
    if failure is None:
        return _connection_failure(error, access)
    body = read_error_body(failure, texts)
    summary = _describe(body, access, texts)
    return (
        _from_the_network(body, access)
        or _blocked(body)
        or _reached_cap(body)
        or _account_failure(body, access, summary)
        or _transient_failure(body, access, summary)
        or _too_long(body, access)
        or _wrong_setup(body, access, summary)
        or _other_failure(body, access, summary)
    )


def server_error(error: Exception) -> ServerError | None:
    """Extract the response from an SDK's error, by its shape so that no SDK is imported."""
    if isinstance(error, ServerError):
        return error
    response = getattr(error, "response", None)
    if response is None:
        return None
    if hasattr(error, "status_code"):
        return ServerError(error.status_code, response.content, response.headers)
    if hasattr(error, "code") and hasattr(error, "details"):
        # Gemini's SDK wraps a body that is not JSON in an object of its own.
        wrapped = isinstance(error.details, dict) and error.details.keys() == {"message", "status"}
        body = error.details["message"] if wrapped else error.details
        return ServerError(error.code, body, response.headers)
    return None


def _connection_failure(error: Exception, access: Access) -> CrisisbenchError:
    chain, kinds = list(causes(error)), class_names(error)
    if oversized := next((cause for cause in chain if isinstance(cause, OversizedError)), None):
        rejected = RejectedError(f"{access.server} sent {oversized}, which was not read.")
        rejected.billed = Reply(stop=Stop.ERROR)
        return rejected
    fault = describe_network_fault(error, access.url)
    if fault and any(isinstance(cause, ssl.SSLCertVerificationError) for cause in chain):
        return FatalError(fault)
    if access.sign_in and kinds & _SIGNED_OUT:
        return FatalError(f"The account's credentials could not be renewed. {access.sign_in}.")
    # The SDKs report a reset as a failure to connect, so where aiohttp ran, its error decides.
    never_connected = (
        {"ClientConnectorError", "ConnectionTimeoutError", "ClientHttpProxyError"}
        if "ClientError" in kinds
        else {"ConnectError", "ConnectTimeout", "ProxyError"}
    )
    if fault and kinds & {*never_connected, "SOCKSError"}:
        return UnreachableError(fault)
    if kinds & never_connected:
        check = "the address, and that the server is up" if access.address.url else "the network"
        return UnreachableError(f"{access.server} cannot be reached. Check {check}.")
    if kinds & {"TimeoutError", "ReadTimeout", "WriteTimeout"}:
        return TransientError(
            f"{access.server} gave no answer in {access.timeout:g} s. Try a longer --timeout."
        )
    cause = type(chain[-1]).__name__
    return TransientError(f"{access.server} sent an incomplete or malformed response ({cause}).")


def _describe(body: ErrorBody, access: Access, texts: Sequence[str] | None) -> str:
    status = f"HTTP {body.status}" if body.status else ""
    code = redact_secrets(body.codes.partition(",")[0], access.secrets)
    summary = f"{status} {code}".strip() or "no error code"
    quote = None if texts is None else safe_to_quote(body.message, texts, access.secrets)
    return f"({summary}: {quote.rstrip('.')})" if quote else f"({summary})"


def _from_the_network(body: ErrorBody, access: Access) -> CrisisbenchError | None:
    status = body.status or 0
    if status == 407:
        return FatalError(describe_proxy_login(access.url))
    if body.page and status in (400, 401, 402, 403, 406, 451):
        error = SetupError(
            f"{access.server} answered with a web page (HTTP {status}), as a proxy or firewall "
            "does.",
            "Check the address, and any filter on the way to it.",
        )
        # A filter may have stopped the reply rather than the request.
        error.billed = Reply(stop=Stop.ERROR)
        return error
    return None


def _reached_cap(body: ErrorBody) -> Reply | None:
    if body.status in (None, 400) and body.from_provider and body.says(_CAP_REACHED):
        return Reply(stop=Stop.LENGTH, detail="the output cap was reached before any answer")
    return None


def _blocked(body: ErrorBody) -> Reply | None:
    gemini = _GEMINI_BLOCK.search(body.evidence)
    # An outage of the filter itself is not a block.
    outage = body.status in (401, 429) or (body.status or 0) >= 500
    if outage or not body.from_provider or not (gemini or body.says(_BLOCK)):
        return None
    code = gemini[0] if gemini else body.codes.partition(",")[0]
    if code in ("", "invalid_request_error", "BadRequestError"):
        code = "content_filter"
    side = "reply" if body.says("output blocked") else "prompt"
    return Reply(stop=Stop.BLOCKED, detail=f"{side}: {codes(code, *body.categories)}")


def _account_failure(body: ErrorBody, access: Access, summary: str) -> FatalError | None:
    server, status = access.server, body.status
    if status == 401 or body.says(_WRONG_KEY):
        if access.key_variable is None and access.sign_in:
            return CredentialError(f"{server} refused the account's credentials. {access.sign_in}.")
        if access.key_variable is None:
            return CredentialError(f"{server} wants a key. Name its variable with --api-key-env.")
        return CredentialError(
            f"{server} refused the key in {access.key_variable}. Set it to a valid key."
        )
    if status == 402 or body.says(_SPENT):
        return FatalError(
            f"{server} says that the account's credit or quota is used up {summary}. "
            "Add credit or raise the limit."
        )
    if status == 429 and body.says(_DAILY):
        return FatalError(
            f"{server} says that the daily quota for {access.deployment.model} is spent. "
            "Wait until it resets, or raise it."
        )
    if status == 403 and (missing := re.search(_MISSING_PERMISSION, body.evidence)):
        return FatalError(
            f"{server} says that the account lacks the permission {missing[1] or missing[2]} for "
            f"{access.deployment.model}. Grant it, and check the project and the model's name."
        )
    if status in (400, 404) and body.says("Publisher Model"):
        # The server's own words are left out, since they name the project.
        return FatalError(
            f"{server} does not serve {access.deployment.model} to this project in this location. "
            "Check the name, enable the model in Model Garden, and set GOOGLE_CLOUD_LOCATION (for "
            "Claude, CLOUD_ML_REGION) to a location that has it."
        )
    if body.says("FAILED_PRECONDITION"):
        return FatalError(
            f"{server} will not serve this request {summary}. Check that the model is enabled and "
            "offered in your location, and that billing is on."
        )
    if body.says("PUP_LIMITED_DISABLED"):
        return FatalError(
            f"{server} has restricted this account {summary}. Check its status with the provider."
        )
    return None


def _transient_failure(body: ErrorBody, access: Access, summary: str) -> CrisisbenchError | None:
    server, status, wait = access.server, body.status, body.retry_after
    if status == 429 and body.says("request too large"):
        return RejectedError(
            f"{server} says that this request alone exceeds the account's limit of tokens per "
            f"minute. {_CAP_FIX}."
        )
    if status == 429 or (status is None and body.says("rate.?limit|RESOURCE_EXHAUSTED")):
        message = f"{server} is limiting the rate of requests {summary}."
        return TransientError(message, rate_limited=True, retry_after=wait)
    if status is not None and (status in (408, 409, 425, 499) or (status >= 500 and status != 501)):
        return TransientError(f"{server} failed {summary}.", retry_after=wait)
    return None


def _too_long(body: ErrorBody, access: Access) -> Reply | FatalError | None:
    if body.status != 413 and not body.says(_TOO_LONG):
        return None
    stated = re.search(_CONTEXT_SIZE, body.evidence, re.IGNORECASE)
    context = int(stated[1].replace(",", "")[:12]) if stated else None
    cap = access.deployment.output_cap
    if context and context <= cap and body.says(_COUNTS_CAP):
        return FatalError(
            f"{access.server} has a context of {context:,} tokens, which leaves no room "
            f"for a prompt beside an output cap of {cap:,}. {_CAP_FIX}."
        )
    limit = f" of {context:,} tokens" if context else ""
    return Reply(stop=Stop.PROMPT_TOO_LONG, detail=f"over the server's context{limit}")


def _wrong_setup(body: ErrorBody, access: Access, summary: str) -> FatalError | None:
    server, status, model = access.server, body.status, access.deployment.model
    if status == 404 and body.says(_NO_UPSTREAM):
        fewer = "Leave out --constrained, or add --temperature none --top-p none"
        return FatalError(
            f"{server} found no provider of {model} that accepts these settings and does not store "
            f"prompts {summary}. Check the model's name and --upstream, or send fewer settings. "
            f"{_NO_SCORES if access.deployment.sent.get('logprobs') else fewer}."
        )
    if body.says(_UNKNOWN_MODEL):
        return UnknownModelError(f"{server} has no model named {model}, or this key cannot use it.")
    if status == 403:
        return SetupError(
            f"{server} denied access to {model} {summary}.", "Check the key's permissions."
        )
    if status is not None and (status in (404, 405, 410, 501) or status < 400):
        fix = access.base_url_hint if access.address.url else "the model's name"
        return SetupError(
            f"{server} does not offer this API for {model} {summary}.", f"Check {fix}."
        )
    for pattern, setting, fix in _SETTINGS if body.says(_REFUSES) else ():
        if body.says(pattern):
            return SetupError(
                f"{server} rejected the request {summary}.",
                f"It refused the {setting} for {model}. {fix}.",
            )
    return None


def _other_failure(body: ErrorBody, access: Access, summary: str) -> CrisisbenchError:
    if body.status is None:
        return TransientError(f"{access.server} sent an error in place of a reply {summary}.")
    return RejectedError(f"{access.server} rejected the request {summary}.")
