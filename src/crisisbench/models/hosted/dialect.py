"""What each provider's module supplies, and the few helpers that they share."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from crisisbench.core.chat import Deployment, Reply, Request, Usage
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
    """What a server said in place of a reply. The status is None inside a successful response."""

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
        """The body of a successful response. Anything else raises the SDK's own error."""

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
    # Follows "Check" when a base URL does not serve the API.
    base_url_hint: str = "the base URL; most end in /v1"


class Route(NamedTuple):
    """How one model is reached. A cloud's `route` function chooses it from the model's name."""

    dialect: Dialect
    service: Service
    address: Address


def without_none(**values: object) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def encode(body: Json) -> bytes:
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def result_rows(content: bytes, expected: int) -> Iterator[tuple[str, Json]]:
    """The rows of a result file by key. It raises after the last, if the file is not whole."""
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
    """Whether any of these token counts is there but is not a count."""
    return any(n is not None and (type(n) is not int or n < 0) for n in counts)


def codes(*values: object) -> str:
    """The values that look like a provider's codes. Free text could be an echo of the post."""
    found = [v for v in values if isinstance(v, str) and re.fullmatch(r"[\w./-]{1,60}", v, re.A)]
    return ", ".join(dict.fromkeys(found))


def filtered_categories(results: object) -> list[str]:
    """The categories that Azure's content filter acted on."""
    if not isinstance(results, dict):
        return []
    return [category for category, result in results.items() if dig(result, "filtered")]


def strict_schema(schema: Json, unsupported: Collection[str]) -> Json:
    """The schema with its objects closed, and without the keywords that a provider rejects."""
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
