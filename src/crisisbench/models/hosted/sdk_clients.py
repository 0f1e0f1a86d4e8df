"""Client setup that the SDKs share."""

import os
from collections.abc import AsyncIterator
from contextlib import aclosing
from io import BytesIO
from typing import Any

from crisisbench.models.hosted.credentials import Access
from crisisbench.models.hosted.dialect import (
    CONNECT_SECONDS,
    KEEP_ALIVE_SECONDS,
    MOST_CONNECTIONS,
    Json,
    encode,
)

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
    """The headers that an SDK reads from a variable, one `Name: value` to a line."""
    lines = os.environ.get(variable, "").splitlines()
    return [line.partition(":")[0].strip() for line in lines if ":" in line]


def async_http_client(sdk: Any, access: Access) -> Any:
    return sdk.DefaultAioHttpClient if access.aiohttp_can_connect else sdk.DefaultAsyncHttpxClient


class UntypedTransport:
    """`client.post` skips the SDK's typed requests and replies, which cost most of its CPU."""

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
