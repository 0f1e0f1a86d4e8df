"""`http:` and `https:` name a detector behind a URL. docs/detectors.md gives the contract."""

import codecs
import hashlib
import json
import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from urllib.parse import urlsplit

import httpx2
from socksio import SOCKSError

from crisisbench.core.chat import Deployment, Reply, Request
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.examples import Dataset
from crisisbench.core.network import describe_network_fault, describe_proxy_login
from crisisbench.core.records import digest
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.detectors.answers import (
    DetectorSettings,
    LabelMap,
    as_detector,
    payload_of,
    reply_with,
)
from crisisbench.models.hosted.failures import read_retry_after
from crisisbench.models.protocols import (
    CallableDetector,
    CallableModel,
    FatalError,
    RejectedError,
    SetupError,
    TransientError,
    UnreachableError,
)
from crisisbench.models.providers import without_secrets
from crisisbench.models.reply_checks import SHORTEST_KEY

_NAME = re.compile(r"[A-Za-z0-9_.-]+")


def check_headers(options: ModelOptions, *, has_login: bool) -> None:
    names = [name.lower() for name in options.header_env]
    # No message repeats what was typed, since it may be a value given by mistake.
    if not all(map(_NAME.fullmatch, names)):
        raise InputError("--header-env takes HEADER=VARIABLE, such as X-Api-Key=GUARD_KEY.")
    if {"content-length", "transfer-encoding"} & {*names}:
        raise InputError("--header-env cannot set Content-Length or Transfer-Encoding.")
    if options.api_key_env or has_login:
        names.append("authorization")
    if len(set(names)) < len(names):
        raise InputError(
            "--header-env sets a header twice. --api-key-env and a login in the URL each set "
            "Authorization."
        )


def read_headers(options: ModelOptions) -> dict[str, str]:
    headers = {
        name: _value(variable, "--header-env", "each header's value")
        for name, variable in options.header_env.items()
    }
    if options.api_key_env is not None:
        key = _value(options.api_key_env, "--api-key-env", "the key")
        headers["Authorization"] = f"Bearer {key}"
    return headers


def _value(variable: str, flag: str, what: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise FatalError(
            f"The environment variable named by {flag} is empty or not set. Give the name of a "
            f"variable that holds {what}, not the value itself."
        )
    if not (value.isascii() and value.isprintable()):
        raise FatalError(
            f"{variable} holds a character that is not allowed in an HTTP header. Copy its value "
            "again."
        )
    return value


def headers_digest(options: ModelOptions, salt: str) -> list[str]:
    """Digest the headers, which may choose the model."""
    values = [os.environ.get(variable, "").strip() for variable in options.header_env.values()]
    return [_slow_digest(values, salt)] if values else []


def _slow_digest(secrets: object, salt: str) -> str:
    """Digest secrets. The hash is slow, since they may be short enough to guess."""
    return hashlib.scrypt(json.dumps(secrets).encode(), salt=salt.encode(), n=2**14, r=8, p=1).hex()


def without_echoes(answer: object, values: Collection[str], labels: LabelMap) -> object:
    """Hide header values that a server echoes, since its answer is cached. Labels are kept."""
    if isinstance(answer, dict):
        return {
            without_echoes(key, values, labels): without_echoes(item, values, labels)
            for key, item in answer.items()
        }
    if isinstance(answer, list):
        return [without_echoes(item, values, labels) for item in answer]
    if isinstance(answer, str | int) and any(part in str(answer) for part in _secrets(values)):
        return "[hidden]" if labels.ours(str(answer)) is None else answer
    return answer


def text_without_echoes(text: str, values: Collection[str]) -> str:
    """Hide header values in a chatbot's reply, and keep the rest to be graded."""
    for part in _secrets(values):
        text = text.replace(part, "[hidden]")
    return text


def _secrets(values: Collection[str]) -> list[str]:
    """Return each value and its parts, since a token can come back without its scheme."""
    parts = (part for value in values for part in (value, *re.split(r"[\s;=,]", value)))
    return [part for part in parts if len(part) >= SHORTEST_KEY]


_DEFAULT_CONCURRENCY = 8
_CONNECT_SECONDS = 10.0
_MAX_BYTES = 1_000_000
_GIVE_A_KEY = "Name the variable that holds its key with --api-key-env or --header-env."

# One attempt: from the body to send, to the response's JSON. None where that cannot be read.
Post = Callable[[object], object]
# Makes the attempt for a request, given the values of the headers, which it must hide.
Ask = Callable[[Post, Collection[str], Request], Reply]


def prepare_url(
    choice: ModelChoice, split: Dataset, settings: DetectorSettings
) -> CallableDetector:
    labels = LabelMap(split.origin.taxonomy, settings.label_map)

    def ask(post: Post, secrets: Collection[str], request: Request) -> Reply:
        answer = post(payload_of(request))
        try:
            return reply_with(without_echoes(answer, secrets, labels))
        except RecursionError:
            return reply_with(None)

    model, url = url_model(choice, ask), _address(choice)
    public, headers = without_secrets(url), choice.options.header_env
    if url != public or headers:
        values = {name.lower(): os.environ.get(headers[name], "").strip() for name in headers}
        variant = _slow_digest([url, sorted(values.items())], salt=public)[:8]
        model = replace(model, deployment=model.deployment.model_copy(update={"variant": variant}))
    return as_detector(model, labels, settings)


def url_model(choice: ModelChoice, ask: Ask) -> CallableModel:
    url, timeout = _address(choice), choice.options.timeout
    check_headers(choice.options, has_login=bool(httpx2.URL(url).userinfo))
    public = without_secrets(url)

    @contextmanager
    def connect() -> Iterator[Callable[[Request], Reply]]:
        headers = read_headers(choice.options)
        try:
            client = httpx2.Client(
                headers=headers,
                timeout=httpx2.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
                limits=httpx2.Limits(max_connections=None),
                follow_redirects=False,
            )
        except (OSError, ValueError, httpx2.InvalidURL) as error:
            fault = describe_network_fault(error, url)
            raise FatalError(fault or f"Cannot connect to {public}.") from None
        with client:
            yield partial(ask, partial(_post, client, url, timeout), headers.values())

    options = choice.options.model_dump(mode="json", exclude={"timeout"})
    return CallableModel(
        deployment=url_deployment(choice),
        connect=connect,
        concurrency=_DEFAULT_CONCURRENCY,
        check_access=partial(read_headers, choice.options),
        # The query, options and headers are private, and may choose the model.
        identity=digest([url, options, *headers_digest(choice.options, salt=public)]),
    )


def url_deployment(choice: ModelChoice) -> Deployment:
    public = without_secrets(_address(choice))
    return Deployment(
        provider=choice.provider, model=public.removeprefix(f"{choice.provider}:"), endpoint=public
    )


def _address(choice: ModelChoice) -> str:
    """Return the whole URL. The prefix may be its scheme, or may stand before a whole URL."""
    whole = choice.model.startswith(("http://", "https://"))
    url = choice.model if whole else f"{choice.provider}:{choice.model}"
    try:
        parts = urlsplit(url)
        usable = bool(httpx2.URL(url).host and (parts.hostname or "").encode("idna"))
        usable = usable and parts.port != 0
    except (ValueError, httpx2.InvalidURL):
        usable = False
    if not usable:
        # It may hold a password, so the message does not repeat it.
        raise InputError("Give the whole URL, such as http://localhost:8000/classify.")
    return url


def _post(client: httpx2.Client, url: str, timeout: float, payload: object) -> object:
    """POST a payload. Errors never quote the response, which may echo the post or the key."""
    public, deadline = without_secrets(url), time.monotonic() + timeout
    late = TransientError(
        f"{public} did not answer within {timeout:g} seconds. To wait longer, raise --timeout."
    )
    body = b""
    try:
        with client.stream("POST", url, json=payload) as response:
            if not response.is_success:
                raise _failure(response, public)
            for chunk in response.iter_bytes():
                if len(body := body + chunk) > _MAX_BYTES:
                    raise RejectedError(f"{public} answered with over 1 MB, which is the limit.")
                if time.monotonic() > deadline:
                    raise late
    except httpx2.TimeoutException:
        raise late from None
    except (httpx2.HTTPError, SOCKSError) as error:
        kind = UnreachableError if isinstance(error, httpx2.ConnectError) else TransientError
        raise kind(
            describe_network_fault(error, url)
            or f"No reply from {public} ({type(error).__name__}). Check that it is running."
        ) from None
    return _read(body, public)


def _read(body: bytes, public: str) -> object:
    start = body.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
    if start in (b"", b"<"):
        sent = "a web page, as a proxy or firewall does" if start else "an empty body"
        raise TransientError(f"{public} answered with {sent}.")
    try:
        return json.loads(body, object_pairs_hook=_one_value_per_key)
    except (ValueError, RecursionError):
        return None


def _one_value_per_key(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields = dict(pairs)
    if any(fields[key] is not value and fields[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return fields


def _failure(response: httpx2.Response, public: str) -> CrisisbenchError:
    status = response.status_code
    answered = f"{public} answered HTTP {status}."
    if status == 407:
        return FatalError(describe_proxy_login(public))
    if status in (401, 403) and "html" in response.headers.get("content-type", ""):
        return SetupError(answered, "It sent a web page: check any proxy or firewall on the way.")
    if status == 401:
        return FatalError(f"{answered} {_GIVE_A_KEY}")
    if status == 403:
        return SetupError(answered, _GIVE_A_KEY)
    if status in (404, 405) or status < 400:
        return SetupError(
            answered, "Give the exact URL that accepts POST requests. Redirects are not followed."
        )
    if status in (408, 429) or status >= 500:
        wait = read_retry_after(response.headers)
        return TransientError(answered, rate_limited=status == 429, retry_after=wait)
    return RejectedError(answered)
