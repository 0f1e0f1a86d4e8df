"""What each provider's module supplies, and the helpers that those modules share."""

import json
import os
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from io import BytesIO
from typing import Any, NamedTuple, Protocol

from crisisbench.core.chat import Deployment, Reply, Request, Usage
from crisisbench.core.errors import InputError
from crisisbench.models.choice import ModelChoice
from crisisbench.models.hosted.credentials import Access, Address
from crisisbench.models.hosted.sampling import SamplingPlan, SamplingRules
from crisisbench.models.providers import Service

Json = dict[str, Any]

CONNECT_SECONDS = 10.0
# The runner decides how many requests are in flight, so the pool must never be the limit.
MOST_CONNECTIONS = 10_000
KEEP_ALIVE_SECONDS = 15.0


class ServerError(Exception):
    """A server sent an error in place of a reply. The status is None if HTTP itself succeeded."""

    def __init__(
        self, status: int | None, body: object, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(status)
        self.status = status
        self.body = body
        self.headers = headers or {}


class NotRunError(ServerError):
    """A batch row that expired or was cancelled before its turn, so it was not billed."""


class IncompleteResultsError(Exception):
    """A job's results came back damaged, or with fewer rows than the job is said to have."""


class Transport(Protocol):
    async def send(self, body: Json) -> bytes | str:
        """Return the body of a successful response, or raise the SDK's own error."""

    async def close(self) -> None: ...


class BatchApi(Protocol):
    """A batch API over raw JSON bodies. `max_bytes` is a little under the real limit."""

    max_requests: int
    max_bytes: int

    def prepare(self, bodies: Mapping[str, Json], name: str) -> Callable[[], object]: ...

    def discard(self) -> None: ...

    def find(self, name: str, keys: Sequence[str], started: float) -> str | None: ...

    def failure(self, job: str) -> ServerError | None: ...

    def ended(self, job: str) -> bool: ...

    def rows(self, job: str) -> Iterator[tuple[str, Json | ServerError]]: ...


@dataclass(frozen=True)
class Dialect:
    """One API's request and response formats, with its quirks."""

    # The SDK's name on PyPI.
    package: str
    sampling: SamplingRules
    settings: Callable[[SamplingPlan, ModelChoice], Json]
    write: Callable[[Deployment, Request], Json]
    # May raise ServerError, or whatever a body of the wrong shape causes.
    read: Callable[[Json], Reply]
    # The token counts in a response of any shape.
    usage: Callable[[Json], Usage | None]
    # These two import the SDK.
    open_transport: Callable[[Access], Transport]
    open_batch_api: Callable[[Access], BatchApi] | None = None
    # This finishes the sentence "Check ..." when a base URL does not serve the API.
    base_url_hint: str = "the base URL; most end in /v1"


class Route(NamedTuple):
    """The dialect, service and address through which one model is reached."""

    dialect: Dialect
    service: Service
    address: Address


def without_none(**values: object) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def encode(body: Json) -> bytes:
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def result_rows(content: bytes, expected: int) -> Iterator[tuple[str, Json]]:
    """Yield a result file's rows by key, and then raise if the file is not whole."""
    lines = [line for line in content.splitlines() if line.strip()]
    found = 0
    for line in lines:
        try:
            row = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(key := dig(row, "custom_id"), str):
            found += 1
            yield key, row
    if found < max(len(lines), expected, 1):
        raise IncompleteResultsError


def dig(value: object, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def count(value: object, *path: str) -> int:
    number = dig(value, *path)
    return max(number, 0) if type(number) is int else 0


def miscounted(*counts: object) -> bool:
    """Return whether any of these token counts is there but is not a count."""
    return any(n is not None and (type(n) is not int or n < 0) for n in counts)


def codes(*values: object) -> str:
    """Join the values that look like a provider's codes. Free text could echo the post."""
    found = [v for v in values if isinstance(v, str) and re.fullmatch(r"[\w./-]{1,60}", v, re.A)]
    return ", ".join(dict.fromkeys(found))


def filtered_categories(results: object) -> list[str]:
    """Return the categories that Azure's content filter acted on."""
    if not isinstance(results, dict):
        return []
    return [category for category, result in results.items() if dig(result, "filtered")]


def strict_schema(schema: Json, unsupported: Collection[str]) -> Json:
    """Close a schema's objects, and drop the keywords that a provider rejects."""
    strict = {word: value for word, value in schema.items() if word not in unsupported}
    for word in ("properties", "$defs"):
        if word in strict:
            strict[word] = {n: strict_schema(s, unsupported) for n, s in strict[word].items()}
    if "items" in strict:
        strict["items"] = strict_schema(strict["items"], unsupported)
    if "anyOf" in strict:
        strict["anyOf"] = [strict_schema(option, unsupported) for option in strict["anyOf"]]
    if "properties" in strict:
        strict |= {"required": list(strict["properties"]), "additionalProperties": False}
    return strict


# A reply of 128,000 tokens fits, even with every character escaped.
_REPLY_BYTES = 4_000_000
_LOGPROB_BYTES = 200
# A batch job's results come as one response.
_BATCH_BYTES = 800_000_000


class OversizedError(Exception):
    """A response is past its limit, once it is unpacked."""

    def __init__(self, limit: int) -> None:
        super().__init__(f"a response of over {limit / 1e6:,.0f} MB")


def _reply_limit(access: Access) -> int:
    alternatives = access.deployment.sent.get("top_logprobs")
    per_token = _LOGPROB_BYTES * (alternatives + 1) if isinstance(alternatives, int) else 0
    return _REPLY_BYTES + per_token * access.deployment.output_cap


async def _limited(chunks: AsyncIterator[bytes], limit: int) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        if (size := size + len(chunk)) > limit:
            raise OversizedError(limit)
        yield chunk


def limit_replies(access: Access) -> Json:
    """Return httpx2's hooks that limit each response. The SDKs read a body whole, errors too."""
    limit = _reply_limit(access)

    async def read(response: Any) -> None:
        async with aclosing(response.aiter_bytes()) as chunks:
            response._content = b"".join([chunk async for chunk in _limited(chunks, limit)])

    return {"response": [read]}


def limit_aiohttp_replies(access: Access) -> Any:
    """Return the same limit as a middleware, for the SDK that uses aiohttp directly."""
    limit = _reply_limit(access)

    async def read(request: Any, send: Any) -> Any:
        response = await send(request)
        try:
            chunks = _limited(response.content.iter_any(), limit)
            response._body = b"".join([chunk async for chunk in chunks])
        except BaseException:
            response.close()
            raise
        return response

    return read


def _read_batch_response(response: Any) -> None:
    body = BytesIO()
    for chunk in response.iter_bytes():
        if body.tell() + len(chunk) > _BATCH_BYTES:
            raise OversizedError(_BATCH_BYTES)
        body.write(chunk)
    response._content = body.getvalue()


BATCH_HOOKS = {"response": [_read_batch_response]}


def client_arguments(access: Access, http_client: Any) -> Json:
    import httpx2

    limits = httpx2.Limits(max_connections=MOST_CONNECTIONS, keepalive_expiry=KEEP_ALIVE_SECONDS)
    hooks = limit_replies(access) if issubclass(http_client, httpx2.AsyncClient) else BATCH_HOOKS
    return {
        "default_query": access.address.query,
        "default_headers": access.address.headers,
        "max_retries": 0,
        "timeout": httpx2.Timeout(access.timeout, connect=min(CONNECT_SECONDS, access.timeout / 2)),
        # A redirect would carry the posts, and perhaps the key, to a host that nobody chose.
        "http_client": http_client(limits=limits, follow_redirects=False, event_hooks=hooks),
    }


def header_names(variable: str) -> list[str]:
    """Return the headers that an SDK reads from a variable, one `Name: value` to a line."""
    lines = os.environ.get(variable, "").splitlines()
    return [line.partition(":")[0].strip() for line in lines if ":" in line]


def async_http_client(sdk: Any, access: Access) -> Any:
    return sdk.DefaultAioHttpClient if access.aiohttp_can_connect else sdk.DefaultAsyncHttpxClient


class UntypedTransport:
    """Posts raw bytes, since the SDK's typed requests and replies cost most of its CPU time."""

    def __init__(self, client: Any, path: str) -> None:
        import httpx2

        self._client = client
        # Given a relative path, the SDK would join and parse the URL again for each request.
        self._url = str(client.base_url).rstrip("/") + path
        self._raw = httpx2.Response

    async def send(self, body: Json) -> bytes:
        response = await self._client.post(self._url, cast_to=self._raw, content=encode(body))
        return bytes(response.content)

    async def close(self) -> None:
        await self._client.close()


def download(client: Any, path: str) -> bytes:
    import httpx2

    options = {"headers": {"Accept": "application/binary"}}
    return bytes(client.get(path, cast_to=httpx2.Response, options=options).content)


_UPSTREAM_NAME = re.compile(r"\w[\w ./-]{0,39}", re.ASCII)


def with_routing(sent: Json, choice: ModelChoice, host: str | None) -> Json:
    """Add the settings that keep the posts from upstream providers that may train on them."""
    upstream = choice.options.upstream
    if upstream is not None and not _UPSTREAM_NAME.fullmatch(upstream):
        raise InputError("--upstream takes the gateway's name for one provider, such as deepinfra.")
    pin: Json = {"only": [upstream]} if upstream else {}
    domain = f".{host}".rstrip(".")
    if domain.endswith(".openrouter.ai"):
        # OpenRouter matches parameters by name, and lists its providers' caps as `max_tokens`.
        sent = {key.replace("max_completion_", "max_"): value for key, value in sent.items()}
        return sent | {"provider": {"require_parameters": True, "data_collection": "deny", **pin}}
    if domain == ".ai-gateway.vercel.sh":
        return sent | {"providerOptions": {"gateway": {"disallowPromptTraining": True, **pin}}}
    if upstream:
        raise InputError(
            "--upstream works only at the address of OpenRouter or of Vercel's AI Gateway. "
            f"Leave it out for {choice.provider}:{choice.model}."
        )
    return sent


def upstream_of(body: Json) -> str | None:
    """Return the provider that a gateway says has answered."""
    choices = body.get("choices")
    message = dig(choices[0], "message") if isinstance(choices, list) and choices else body
    routing = dig(message, "provider_metadata", "gateway", "routing")
    name = body.get("provider") or dig(routing, "finalProvider")
    return name if isinstance(name, str) and _UPSTREAM_NAME.fullmatch(name) else None
