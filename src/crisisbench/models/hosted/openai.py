"""OpenAI's chat completions and batches, and the servers that copy the first."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from crisisbench.core.chat import (
    LEAST_LOGPROB,
    NO_STOP_REASON,
    Deployment,
    Reply,
    Request,
    Stop,
    Token,
    Usage,
)
from crisisbench.models.choice import ModelChoice
from crisisbench.models.hosted.credentials import Access
from crisisbench.models.hosted.dialect import (
    Dialect,
    IncompleteResultsError,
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
    filtered_categories,
    header_names,
    miscounted,
    result_rows,
    strict_schema,
    without_none,
)
from crisisbench.models.hosted.sampling import SamplingPlan, SamplingRules
from crisisbench.models.reply_checks import stop_for

# The server gave up on the request, not the model.
_ABANDONED = ("error", "abort", "insufficient_system_resource")
_BATCH_ENDPOINT = "/v1/chat/completions"
# Azure's shortest expiry. The uploaded posts are deleted sooner, once the job is collected.
_UPLOAD_SECONDS = 14 * 24 * 3600
# Azure refuses a job until it has processed the upload.
_PROCESSING = ("pending", "running")
_PROCESSING_SECONDS = 1800
_ENDED = ("completed", "expired", "failed", "cancelled")
_NOT_RUN = ("batch_expired", "batch_cancelled")


def _settings(plan: SamplingPlan, choice: ModelChoice) -> Json:
    # Other makers' servers may reject `store`, and may ignore `max_completion_tokens`.
    from_openai = plan.maker == "openai"
    sent = without_none(temperature=plan.temperature, top_p=plan.top_p)
    sent["max_completion_tokens" if from_openai else "max_tokens"] = plan.output_cap
    if plan.effort and plan.family.effort == "switch":
        sent["thinking"] = {"type": "disabled" if plan.effort == "none" else "enabled"}
    if plan.effort and sent.get("thinking") != {"type": "disabled"}:
        sent["reasoning_effort"] = plan.effort
    if choice.options.chat_template_kwargs:
        sent["chat_template_kwargs"] = choice.options.chat_template_kwargs
    if choice.top_logprobs:
        sent |= {"logprobs": True, "top_logprobs": choice.top_logprobs}
    if from_openai:
        sent["store"] = False
    return sent


def _write(deployment: Deployment, request: Request) -> Json:
    messages = [{"role": message.role, "content": message.content} for message in request.messages]
    body: Json = {"model": deployment.model, "messages": messages, **deployment.sent}
    if request.answer_schema is not None:
        schema = strict_schema(request.answer_schema, ("uniqueItems",))
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "strict": True, "schema": schema},
        }
    return body


def _read(body: Json) -> Reply:
    choice = body["choices"][0]
    reason = choice.get("finish_reason")
    # A gateway may turn a reason that it does not know into "stop", and keep the first here.
    native = choice.get("native_finish_reason") or dig(
        choice, "provider_specific_fields", "native_finish_reason"
    )
    stop, detail = stop_for(reason), None
    if Stop.BLOCKED in (stop, stop_for(native)):
        categories = filtered_categories(choice.get("content_filter_results"))
        stop, detail = Stop.BLOCKED, f"reply: {codes(native or reason, *categories)}"
    elif choice.get("error") or reason in _ABANDONED:
        raise ServerError(None, choice.get("error") or {"code": reason})
    elif stop_for(native) is Stop.LENGTH:
        stop, detail = Stop.LENGTH, codes(reason, native)
    elif stop is not Stop.DONE:
        detail = codes(reason) or NO_STOP_REASON
    message = (choice.get("message") or {}) if stop is Stop.BLOCKED else choice["message"]
    text = _text(message.get("content"))
    # Some servers give no reason. JSON that is closed shows by itself that it was not cut off.
    if not reason and stop is Stop.OTHER and str(text).rstrip("` \n").endswith("}"):
        stop, detail = Stop.DONE, None
    if stop is not Stop.BLOCKED and (message.get("refusal") or native == "refusal"):
        stop, detail, text = Stop.REFUSAL, "refusal", message.get("refusal") or text
    reasoning = message.get("reasoning") or message.get("reasoning_content")
    return Reply(
        text=text,
        reasoning=reasoning if isinstance(reasoning, str) else "",
        stop=stop,
        detail=detail,
        model=body.get("model") or None,
        usage=_usage(body),
        logprobs=_logprobs(choice),
    )


def _logprobs(choice: Json) -> tuple[Token, ...]:
    """Return the token probabilities. If they are missing or malformed, the text still counts."""
    try:
        return tuple(map(_token, dig(choice, "logprobs", "content") or ()))
    except (LookupError, TypeError, AttributeError, ValueError):
        return ()


def _token(entry: Json) -> Token:
    listed = entry.get("top_logprobs") or []
    if all(other["token"] != entry["token"] for other in listed):
        listed = [*listed, entry]
    # Rounding can put a certain token just above 0. Anything higher is no log-probability.
    if not all(other["logprob"] < 1e-3 for other in listed):
        raise ValueError("not a log-probability")
    top = [(other["token"], max(other["logprob"], LEAST_LOGPROB)) for other in listed]
    own = max(entry["logprob"], LEAST_LOGPROB) if "logprob" in entry else None
    return Token(text=entry["token"], top=tuple(top), logprob=own)


def _text(content: Any) -> Any:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return "" if content is None else content


def _usage(body: Json) -> Usage | None:
    usage = body.get("usage")
    prompt, output = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    if not prompt or miscounted(dig(usage, "prompt_tokens_details", "cache_write_tokens")):
        return None
    reasoning = count(usage, "completion_tokens_details", "reasoning_tokens")
    # Grok and Gemini leave reasoning out of `completion_tokens`, but not out of the total.
    uncounted = max(count(usage, "total_tokens") - prompt - output, 0)
    if output and not uncounted and reasoning > output:
        uncounted = reasoning
    return Usage(
        input_tokens=prompt,
        cached_tokens=count(usage, "prompt_tokens_details", "cached_tokens")
        or count(usage, "prompt_cache_hit_tokens"),
        cache_write_tokens=count(usage, "prompt_tokens_details", "cache_write_tokens"),
        output_tokens=output + uncounted,
        reasoning_tokens=reasoning or uncounted,
    )


def withheld_headers() -> Json:
    """Omit the headers that the SDK reads from the environment, which are only for openai:."""
    import openai

    names = ["OpenAI-Organization", "OpenAI-Project", *header_names("OPENAI_CUSTOM_HEADERS")]
    return dict.fromkeys(names, openai.omit)


def _arguments(access: Access, http_client: Any) -> Json:
    arguments = client_arguments(access, http_client)
    # Given no key, the SDK would send the OpenAI key that it finds in the environment.
    key = access.key or "none"
    if access.deployment.provider != "openai":
        withheld = withheld_headers().items()
        arguments["default_headers"] = {
            **{name: omit for name, omit in withheld if name.lower() != "authorization"},
            "Authorization": f"Bearer {key}",
            **access.address.headers,
        }
    return arguments | {
        "api_key": key,
        "admin_api_key": "",
        "base_url": access.address.url or "https://api.openai.com/v1",
    }


def open_transport(access: Access, path: str = "/chat/completions") -> UntypedTransport:
    import openai

    client = openai.AsyncOpenAI(**_arguments(access, async_http_client(openai, access)))
    return UntypedTransport(client, path)


class _BatchApi:
    max_requests = 50_000
    max_bytes = 190_000_000

    def __init__(self, access: Access) -> None:
        import openai

        self._client = openai.OpenAI(**_arguments(access, openai.DefaultHttpxClient))
        # The upload that no job uses yet.
        self._unused: str | None = None

    def prepare(self, bodies: Mapping[str, Json], name: str) -> Callable[[], object]:
        self._unused = None
        lines = b"".join(
            encode({"custom_id": key, "method": "POST", "url": _BATCH_ENDPOINT, "body": body})
            + b"\n"
            for key, body in bodies.items()
        )
        upload = self._client.files.create(
            file=("crisisbench.jsonl", lines),
            purpose="batch",
            expires_after={"anchor": "created_at", "seconds": _UPLOAD_SECONDS},
        )
        file = self._unused = upload.id
        if not file:
            raise ValueError("the upload has no id")
        try:
            self._await_processing(file, upload.status)
        except Exception:
            self.discard()
            raise

        def create() -> object:
            job = self._client.batches.create(
                input_file_id=file,
                endpoint="/v1/chat/completions",
                completion_window="24h",
                metadata={"crisisbench": name},
            )
            self._unused = None
            return job.id

        return create

    def _await_processing(self, file: str, status: str) -> None:
        waited = 0.0
        while status in _PROCESSING and waited < _PROCESSING_SECONDS:
            pause = min(0.1 + waited / 2, 10)
            time.sleep(pause)
            waited += pause
            status = self._client.files.retrieve(file).status
        if status in (*_PROCESSING, "error"):
            raise ServerError(400, {"error": {"code": f"upload_not_processed.{status}"}})

    def discard(self) -> None:
        if self._unused:
            self._delete(self._unused)
        self._unused = None

    def _delete(self, file: str) -> None:
        # If this fails, the upload still expires.
        with suppress(Exception):
            self._client.files.delete(file)

    def find(self, name: str, keys: Sequence[str], started: float) -> str | None:
        jobs = self._client.batches.list(limit=100).data
        return next((job.id for job in jobs if dig(job.metadata, "crisisbench") == name), None)

    def failure(self, job: str) -> ServerError | None:
        batch = self._client.batches.retrieve(job)
        if batch.status != "failed":
            return None
        self._delete(batch.input_file_id)
        errors = batch.errors.data if batch.errors else None
        return ServerError(400, errors[0].to_dict()) if errors else ServerError(None, {})

    def ended(self, job: str) -> bool:
        return self._client.batches.retrieve(job).status in _ENDED

    def rows(self, job: str) -> Iterator[tuple[str, Json | ServerError]]:
        batch = self._client.batches.retrieve(job)
        counts = batch.request_counts.to_dict() if batch.request_counts else {}
        files = [
            (batch.output_file_id, count(counts, "completed")),
            (batch.error_file_id, count(counts, "failed")),
        ]
        has_files = any(file for file, _ in files)
        whole = batch.status in _ENDED and (has_files or batch.status != "completed")
        for file, expected in files:
            if not file:
                whole = whole and not (expected and batch.status != "failed")
                continue
            try:
                content = download(self._client, f"/files/{file}/content")
                for key, row in result_rows(content, expected):
                    yield key, _batch_answer(row)
            except IncompleteResultsError:
                whole = False
        if not whole:
            raise IncompleteResultsError
        self._delete(batch.input_file_id)


def _batch_answer(row: Json) -> Json | ServerError:
    status, body = dig(row, "response", "status_code"), dig(row, "response", "body")
    if status == 200 and isinstance(body, dict):
        return body
    if dig(row, "error", "code") in _NOT_RUN:
        return NotRunError(None, row)
    return ServerError(None if status == 200 else status, body or row)


OPENAI = Dialect(
    package="openai",
    sampling=SamplingRules("openai", other_makers=True),
    settings=_settings,
    write=_write,
    read=_read,
    usage=_usage,
    open_transport=open_transport,
    open_batch_api=_BatchApi,
)
COMPATIBLE = replace(
    OPENAI, sampling=SamplingRules("compatible", other_makers=True), open_batch_api=None
)
