"""The Gemini API's generateContent and batches."""

import json
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from crisisbench.core.chat import NO_STOP_REASON, Deployment, Reply, Request, Stop, Usage
from crisisbench.core.errors import InputError
from crisisbench.models.choice import ModelChoice
from crisisbench.models.hosted.credentials import Access
from crisisbench.models.hosted.dialect import (
    BATCH_HOOKS,
    MOST_CONNECTIONS,
    Dialect,
    IncompleteResultsError,
    Json,
    ServerError,
    codes,
    count,
    dig,
    limit_aiohttp_replies,
    limit_replies,
    miscounted,
    strict_schema,
    without_none,
)
from crisisbench.models.hosted.sampling import SamplingPlan, SamplingRules
from crisisbench.models.reply_checks import stop_for

_UNSUPPORTED_KEYWORDS = ("uniqueItems", "pattern", "minLength", "maxLength")
_ENDED = ("SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")
_VERTEX_VARIABLES = ("GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE")


def _settings(plan: SamplingPlan, choice: ModelChoice) -> Json:
    for variable in _VERTEX_VARIABLES:
        # Ignoring it would send the posts to a service that the user did not choose.
        if os.environ.get(variable, "").lower() in ("true", "1"):
            raise InputError(
                f"{variable} is set, but google: models use the Gemini API. Unset it, or name "
                f"the model as vertex:{choice.model}."
            )
    return generation_settings(plan, choice) | {"store": False}


def generation_settings(plan: SamplingPlan, choice: ModelChoice) -> Json:
    config = without_none(
        temperature=plan.temperature, topP=plan.top_p, maxOutputTokens=plan.output_cap
    )
    if plan.thinking_budget is not None:
        config["thinkingConfig"] = {"thinkingBudget": plan.thinking_budget}
    elif plan.effort == "none":
        config["thinkingConfig"] = {"thinkingBudget": 0}
    elif plan.effort:
        config["thinkingConfig"] = {"thinkingLevel": plan.effort.upper()}
    return {"generationConfig": config}


def _write(deployment: Deployment, request: Request) -> Json:
    system = [{"text": m.content} for m in request.messages if m.role == "system"]
    contents = [
        {"role": "user" if m.role == "user" else "model", "parts": [{"text": m.content}]}
        for m in request.messages
        if m.role != "system"
    ]
    body = without_none(systemInstruction={"parts": system} if system else None, contents=contents)
    body |= deployment.sent
    if request.answer_schema is not None:
        body["generationConfig"] = {
            **body["generationConfig"],
            "responseMimeType": "application/json",
            "responseJsonSchema": strict_schema(request.answer_schema, _UNSUPPORTED_KEYWORDS),
        }
    return body


def _read(body: Json) -> Reply:
    model, usage = body.get("modelVersion") or None, _usage(body)
    feedback = body.get("promptFeedback")
    if dig(feedback, "blockReason") and not body.get("candidates"):
        why = codes(dig(feedback, "blockReason"), *_blocked_categories(feedback))
        return Reply(stop=Stop.BLOCKED, detail=f"prompt: {why}", model=model, usage=usage)
    candidate = body["candidates"][0]
    reason = candidate.get("finishReason")
    if reason == "PUP_LIMITED_DISABLED":
        raise ServerError(None, {"code": reason})
    stop = stop_for(reason)
    detail = codes(reason, *_blocked_categories(candidate)) or NO_STOP_REASON
    parts = dig(candidate, "content", "parts") or []
    return Reply(
        text="".join(part.get("text", "") for part in parts if not part.get("thought")),
        reasoning="".join(part.get("text", "") for part in parts if part.get("thought")),
        stop=stop,
        detail={Stop.DONE: None, Stop.BLOCKED: f"reply: {detail}"}.get(stop, detail),
        model=model,
        usage=usage,
    )


def _blocked_categories(rated: object) -> list[object]:
    ratings = dig(rated, "safetyRatings") or []
    return [dig(rating, "category") for rating in ratings if dig(rating, "blocked")]


def _usage(body: Json) -> Usage | None:
    usage = body.get("usageMetadata")
    prompt, thoughts = count(usage, "promptTokenCount"), count(usage, "thoughtsTokenCount")
    if not prompt or miscounted(dig(usage, "thoughtsTokenCount")):
        return None
    output = count(usage, "candidatesTokenCount") + thoughts
    return Usage(
        input_tokens=prompt,
        cached_tokens=count(usage, "cachedContentTokenCount"),
        # The total shows a part that was left out.
        output_tokens=max(output, count(usage, "totalTokenCount") - prompt),
        reasoning_tokens=thoughts,
    )


class Client:
    """Wraps the SDK's untyped request path, which the SDK does not export."""

    def __init__(self, access: Access, model: str, **account: Any) -> None:
        import httpx2
        from google import genai

        limits = httpx2.Limits(max_connections=MOST_CONNECTIONS)
        self.http = (
            None
            if access.aiohttp_can_connect
            else httpx2.AsyncClient(limits=limits, event_hooks=limit_replies(access))
        )
        options = genai.types.HttpOptions(
            base_url=access.address.url,
            headers=access.address.headers or None,
            timeout=math.ceil(access.timeout * 1000),
            # Without this the SDK sends a request again after a reset, and may pay twice.
            retry_options=genai.types.HttpRetryOptions(attempts=1),
            client_args={"follow_redirects": False, "event_hooks": BATCH_HOOKS},
            async_client_args={
                "allow_redirects": False,
                "middlewares": (limit_aiohttp_replies(access),),
            },
            httpx_async_client=self.http,
        )
        self.sdk = genai.Client(http_options=options, **account)
        self.api: Any = self.sdk._api_client
        self.model = model
        self._query = f"?{urlencode(access.address.query)}" if access.address.query else ""

    def path(self, resource: str, method: str = "") -> str:
        return f"{quote(resource)}{method}{self._query}"


def _open_client(access: Access) -> Client:
    name = access.deployment.model
    model = name if name.startswith(("models/", "tunedModels/")) else f"models/{name}"
    return Client(access, model, vertexai=False, api_key=access.key)


class Transport:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._path = self._client.path(self._client.model, ":generateContent")

    async def send(self, body: Json) -> str:
        response = await self._client.api.async_request("post", self._path, body)
        return str(response.body)

    async def close(self) -> None:
        await self._client.sdk.aio.aclose()
        self._client.sdk.close()
        if self._client.http:
            await self._client.http.aclose()


class _BatchApi:
    max_requests = 50_000
    # The rows go inline, in one request of at most 20 MB.
    max_bytes = 18_000_000

    def __init__(self, access: Access) -> None:
        self._client = _open_client(access)

    def prepare(self, bodies: Mapping[str, Json], name: str) -> Callable[[], object]:
        requests = [{"request": body, "metadata": {"key": key}} for key, body in bodies.items()]
        batch = {
            "displayName": f"crisisbench-{name}",
            "inputConfig": {"requests": {"requests": requests}},
        }
        path = self._client.path(self._client.model, ":batchGenerateContent")
        return lambda: self._call("post", path, {"batch": batch})["name"]

    def discard(self) -> None:
        """Do nothing, since nothing is uploaded before a job is created."""

    def find(self, name: str, keys: Sequence[str], started: float) -> str | None:
        path = self._client.path("batches")
        listed = self._call("get", f"{path}{'&' if '?' in path else '?'}pageSize=100", {})
        for job in listed.get("operations", []):
            if dig(job, "metadata", "displayName") == f"crisisbench-{name}":
                return str(job["name"])
        return None

    def failure(self, job: str) -> ServerError | None:
        state = self._fetch(job)
        if _phase(state) in ("CANCELLED", "EXPIRED"):
            return None
        error = state.get("error") or dig(state, "metadata", "error")
        if not error and _phase(state) != "FAILED":
            return None
        # A job's error has a gRPC code, where 8 is RESOURCE_EXHAUSTED.
        status = 429 if dig(error, "code") == 8 else None
        return ServerError(status, {"error": {"status": "BATCH_STATE_FAILED", **(error or {})}})

    def ended(self, job: str) -> bool:
        state = self._fetch(job)
        return bool(state.get("done")) or _phase(state) in _ENDED

    def rows(self, job: str) -> Iterator[tuple[str, Json | ServerError]]:
        state = self._fetch(job)
        output = dig(state, "metadata", "output") or state.get("response")
        found = 0
        for row in dig(output, "inlinedResponses", "inlinedResponses") or []:
            key = dig(row, "metadata", "key")
            if isinstance(key, str):
                found += 1
                yield key, dig(row, "response") or ServerError(None, row)
        cut_off = state.get("error") or _phase(state) in ("FAILED", "CANCELLED", "EXPIRED")
        expected = int(dig(state, "metadata", "batchStats", "requestCount") or 1)
        if found < expected and not cut_off:
            raise IncompleteResultsError

    def _fetch(self, job: str) -> Any:
        return self._call("get", self._client.path(job), {})

    def _call(self, method: str, path: str, body: Json) -> Any:
        return json.loads(self._client.api.request(method, path, body).body)


def _phase(job: Json) -> str:
    """Return the last word of a job's state, such as SUCCEEDED."""
    return str(dig(job, "metadata", "state")).rpartition("_")[2]


GOOGLE = Dialect(
    package="google-genai",
    sampling=SamplingRules("google", takes_budget=True, always_own_service=True),
    settings=_settings,
    write=_write,
    read=_read,
    usage=_usage,
    open_transport=lambda access: Transport(_open_client(access)),
    open_batch_api=_BatchApi,
    base_url_hint="the base URL, which should not end in /v1",
)
