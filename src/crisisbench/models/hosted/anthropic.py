"""Anthropic's messages and message batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from crisisbench.core.chat import NO_STOP_REASON, Deployment, Reply, Request, Stop, Usage
from crisisbench.models.choice import ModelChoice
from crisisbench.models.hosted.credentials import Access
from crisisbench.models.hosted.dialect import (
    Dialect,
    Json,
    NotRunError,
    ServerError,
    UntypedTransport,
    async_http_client,
    client_arguments,
    codes,
    count,
    dig,
    download,
    encode,
    header_names,
    miscounted,
    result_rows,
    strict_schema,
    without_none,
)
from crisisbench.models.hosted.sampling import SamplingPlan, SamplingRules
from crisisbench.models.protocols import UndecidedError
from crisisbench.models.reply_checks import stop_for

_UNSUPPORTED_KEYWORDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "uniqueItems"),
)
_TOKEN_VARIABLE = "ANTHROPIC_AUTH_TOKEN"
_BATCHES = "/v1/messages/batches"
# How far our clock may be from the provider's, with the time that an upload takes.
_CLOCK_SLACK_SECONDS = 3600


def _settings(plan: SamplingPlan, choice: ModelChoice) -> Json:
    sent = without_none(max_tokens=plan.output_cap, temperature=plan.temperature, top_p=plan.top_p)
    if plan.effort == "none" or plan.thinking_budget == 0:
        sent["thinking"] = {"type": plan.family.thinking_off}
    elif plan.thinking_budget:
        sent["thinking"] = {"type": "enabled", "budget_tokens": plan.thinking_budget}
    elif plan.effort:
        sent |= {"thinking": {"type": "adaptive"}, "output_config": {"effort": plan.effort}}
    return sent


def _write(deployment: Deployment, request: Request) -> Json:
    system: list[Json] = []
    turns: list[Json] = []
    for position, message in enumerate(request.messages, start=1):
        block: Json = {"type": "text", "text": message.content}
        # Everything before the last message is the same for each example.
        if position == len(request.messages) - 1:
            block["cache_control"] = {"type": "ephemeral"}
        if message.role == "system":
            system.append(block)
        else:
            content = [block] if "cache_control" in block else message.content
            turns.append({"role": message.role, "content": content})
    body = without_none(model=deployment.model, system=system or None, messages=turns)
    body |= deployment.sent
    if request.answer_schema is not None:
        schema = strict_schema(request.answer_schema, _UNSUPPORTED_KEYWORDS)
        answer_format = {"type": "json_schema", "schema": schema}
        body["output_config"] = {**body.get("output_config", {}), "format": answer_format}
    return body


def _read(body: Json) -> Reply:
    reason = body.get("stop_reason")
    stop = stop_for(reason)
    detail = codes(reason, dig(body, "stop_details", "category")) or NO_STOP_REASON

    def joined(kind: str) -> str:
        return "".join(block[kind] for block in body["content"] or () if block["type"] == kind)

    return Reply(
        text="" if reason == "schema_enforcement_failed" else joined("text"),
        reasoning=joined("thinking"),
        stop=stop,
        detail=None if stop is Stop.DONE else detail,
        model=body.get("model") or None,
        usage=_usage(body),
    )


def _usage(body: Json) -> Usage | None:
    usage = body.get("usage")
    read = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    prompt = count(usage, "input_tokens") + read + written
    cached = dig(usage, "cache_read_input_tokens"), dig(usage, "cache_creation_input_tokens")
    # The last message is never cached, so a prompt always has tokens of its own.
    if prompt == read + written or miscounted(*cached):
        return None
    return Usage(
        input_tokens=prompt,
        cached_tokens=read,
        cache_write_tokens=written,
        output_tokens=count(usage, "output_tokens"),
        reasoning_tokens=count(usage, "output_tokens_details", "thinking_tokens"),
    )


def _arguments(access: Access, http_client: Any) -> Json:
    credential = "auth_token" if access.key_variable == _TOKEN_VARIABLE else "api_key"
    return client_arguments(access, http_client) | {
        credential: access.key,
        "base_url": access.address.url or "https://api.anthropic.com",
    }


def _open_transport(access: Access) -> UntypedTransport:
    import anthropic

    http_client = async_http_client(anthropic, access)
    client = anthropic.AsyncAnthropic(**_arguments(access, http_client))
    return UntypedTransport(client, "/v1/messages")


def cloud_arguments(access: Access) -> Json:
    """Return arguments for a cloud client, withholding the headers that are meant for Anthropic."""
    import anthropic

    withheld = dict.fromkeys(header_names("ANTHROPIC_CUSTOM_HEADERS"), anthropic.omit)
    arguments = client_arguments(access, async_http_client(anthropic, access))
    return arguments | {"default_headers": {**withheld, **access.address.headers}}


class CloudTransport(UntypedTransport):
    """Sends the body as JSON, because a cloud's client moves the model from it to the path."""

    def __init__(self, client: Any) -> None:
        super().__init__(client, "")

    async def send(self, body: Json) -> bytes:
        response = await self._client.post("/v1/messages", cast_to=self._raw, body=body)
        return bytes(response.content)


class _BatchApi:
    max_requests = 100_000
    max_bytes = 240_000_000

    def __init__(self, access: Access) -> None:
        import anthropic

        self._client = anthropic.Anthropic(**_arguments(access, anthropic.DefaultHttpxClient))

    def prepare(self, bodies: Mapping[str, Json], name: str) -> Callable[[], object]:
        requests = [{"custom_id": key, "params": body} for key, body in bodies.items()]
        content = encode({"requests": requests})
        return lambda: dig(self._client.post(_BATCHES, cast_to=object, content=content), "id")

    def discard(self) -> None:
        """Do nothing, since nothing is uploaded before a job is created."""

    def find(self, name: str, keys: Sequence[str], started: float) -> str | None:
        """Find a job by its time and size, and then by its rows, since jobs here have no names."""
        listed: Any = self._client.get(_BATCHES, cast_to=object, options={"params": {"limit": 100}})
        # The newest comes first.
        for job in listed["data"]:
            created = datetime.fromisoformat(job["created_at"]).timestamp()
            if abs(created - started) > _CLOCK_SLACK_SECONDS or _size(job) != len(keys):
                continue
            if job["processing_status"] != "ended":
                raise UndecidedError(f"batch job {job['id']} may be ours; waiting for its rows")
            if {key for key, _ in self.rows(job["id"])} == set(keys):
                return str(job["id"])
        return None

    def failure(self, job: str) -> ServerError | None:
        """Return None, since only rows fail here, and never a whole job."""
        return None

    def ended(self, job: str) -> bool:
        return bool(self._fetch(job)["processing_status"] == "ended")

    def rows(self, job: str) -> Iterator[tuple[str, Json | ServerError]]:
        expected = _size(self._fetch(job))
        # The job's `results_url` would lead past a gateway, with the gateway's key.
        content = download(self._client, f"{_BATCHES}/{quote(job)}/results")
        for key, row in result_rows(content, expected):
            kind = dig(row, "result", "type")
            if kind == "succeeded":
                yield key, dig(row, "result", "message") or {}
            elif kind in ("expired", "canceled"):
                yield key, NotRunError(None, {"code": kind})
            else:
                yield key, ServerError(None, dig(row, "result", "error") or {"code": kind})

    def _fetch(self, job: str) -> Any:
        return self._client.get(f"{_BATCHES}/{quote(job)}", cast_to=object)


def _size(job: Json) -> int:
    kinds = ("processing", "succeeded", "errored", "canceled", "expired")
    return sum(count(job, "request_counts", kind) for kind in kinds)


ANTHROPIC = Dialect(
    package="anthropic",
    sampling=SamplingRules("anthropic", takes_budget=True),
    settings=_settings,
    write=_write,
    read=_read,
    usage=_usage,
    open_transport=_open_transport,
    open_batch_api=_BatchApi,
    base_url_hint="the base URL, which should not end in /v1",
)
