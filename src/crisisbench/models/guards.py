"""Guard models and moderation services, each declared in a YAML file. See docs/guards.md."""

import importlib.util
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl

from crisisbench.core.chat import Decoding, Deployment, Message, Reply, Request, Stop
from crisisbench.core.errors import InputError, name_some
from crisisbench.files.yaml_records import is_yaml
from crisisbench.models.choice import ModelChoice, ModelOptions
from crisisbench.models.guard_declaration import Guard, ModerationApi, load_guard, value_at
from crisisbench.models.hosted import refuse_misplaced_options
from crisisbench.models.hosted.credentials import Access, find_address, open_access
from crisisbench.models.hosted.dialect import Json, ServerError, Transport, client_arguments, encode
from crisisbench.models.hosted.openai import OPENAI, open_transport
from crisisbench.models.protocols import ChatModel, HostedModel, TransientError
from crisisbench.models.providers import CHATBOT, PROVIDERS, Service, kind_of
from crisisbench.models.registry import choose_model, provider_of

PREFIX = "guard"
# A file's path may hold an @ of its own.
_NAME = re.compile(rf"{PREFIX}:(.+?\.ya?ml|[^@]+)(?:@(.*))?", re.IGNORECASE)
# The most that some servers allow.
_TOP_LOGPROBS = 5


class NamedGuard(NamedTuple):
    guard: Guard
    # This is None where the name does not say what runs the guard model.
    provider: str | None
    model: str

    def provider_with(self, options: ModelOptions) -> str:
        return self.provider or ("compatible" if options.base_url else "vllm")


def guard_named(name: str) -> NamedGuard | None:
    """Parse `guard:NAME` or `guard:NAME@PROVIDER:MODEL`, or return None for any other name."""
    if not (parts := _NAME.fullmatch(name)):
        return None
    guard, runs_on = load_guard(parts[1]), parts[2]
    provider, _, model = (runs_on or "").partition(":")
    runs_models = kind_of(provider) in ("hosted", "open")
    if guard.service and runs_models:
        # Taken for a model's name, it would send the texts to a service that was not meant.
        raise InputError(f"{guard.title} is a service, so it cannot run on {provider}.")
    if guard.service:
        return NamedGuard(guard, PREFIX, runs_on or guard.model)
    if runs_on is None:
        return NamedGuard(guard, None, guard.model)
    if not runs_models:
        raise InputError(
            f"In {name}, the part after the @ must be compatible, vllm or hf. Add :MODEL to run a "
            f"model other than {guard.model}."
        )
    return NamedGuard(guard, provider, model or guard.model)


def with_file(name: str, change: Callable[[Path], object]) -> str:
    """Change the path of the guard's or chatbot's file in a name. Any other name stays as it is."""
    if provider_of(name) == CHATBOT:
        return f"{CHATBOT}:{change(Path(name.removeprefix(f'{CHATBOT}:')).expanduser())}"
    parts = _NAME.fullmatch(name)
    if not (parts and is_yaml(parts[1])):
        return name
    return f"{PREFIX}:{change(Path(parts[1]).expanduser())}{name[parts.end(1) :]}"


def choose_guard(name: str, decoding: Decoding, options: ModelOptions) -> ModelChoice | None:
    """Choose the model that runs a guard, or return None if the name is not a guard's."""
    if not (named := guard_named(name)):
        return None
    guard, provider = named.guard, named.provider_with(options)
    guard.check_model(named.model)
    if named.provider is None and not options.base_url and not importlib.util.find_spec("vllm"):
        raise InputError(
            f"{name} needs either a server or vLLM, and vLLM is not installed. Add --base-url, "
            f"such as http://localhost:8000/v1, or write {name}@hf to run it with transformers."
        )
    if decoding.reasoning_allowance is None and guard.reasoning_allowance:
        decoding = decoding.model_copy(update={"reasoning_allowance": guard.reasoning_allowance})
    top = _TOP_LOGPROBS if guard.answer and guard.answer.score else 0
    choice = choose_model(f"{provider}:{named.model}", decoding, options)
    return choice.model_copy(update={"guard": guard, "top_logprobs": top})


# The parts of a long text overlap by this share, so that a sentence on a border is seen whole.
_OVERLAP = 0.1
_KEY = re.compile(r"[\w/-]{1,24}", re.ASCII)


def prepare_service(choice: ModelChoice, *_: object) -> HostedModel:
    guard = choice.guard
    if guard is None or (api := guard.service) is None:
        raise InputError(f"guard:{choice.model} only raises alerts, so only `eval` can run it.")
    refuse_misplaced_options(choice)
    if len(choice.options.base_urls) > 1:
        raise InputError(f"{guard.title} takes one --base-url.")
    service = _service(guard, api)
    address = find_address(choice, service)
    if address.url:
        address = replace(address, url=address.url.removesuffix(api.path.partition("?")[0]))
    asked = {"path", "text_field", "model_field", "body", "max_characters"}
    deployment = Deployment(
        provider=choice.provider,
        model=choice.model,
        endpoint=address.url,
        sent=api.model_dump(include=asked, exclude_defaults=True),
    )

    def connect() -> ChatModel:
        from crisisbench.models.hosted.calls import HostedChatModel

        hint = f"the address, to which {api.path} is added"
        access = open_access(service, deployment, address, choice.options, hint)
        dialect = replace(
            OPENAI,
            write=partial(_write, api),
            read=partial(_read, api, access),
            open_transport=partial(_open_transport, api),
        )
        return _ChunkedService(HostedChatModel(dialect, access), api, access.server)

    return HostedModel(deployment, connect)


def values_at(body: object, path: str, api: ModerationApi) -> list[tuple[str, object]]:
    """Return each category and value at a dotted path in a response, if there are any."""
    body = value_at(body, path)
    if isinstance(body, dict):
        return list(body.items())
    if isinstance(body, list) and api.name_field:
        items = (item for item in body if isinstance(item, dict))
        return [(str(item.get(api.name_field)), item.get(api.score_field)) for item in items]
    return []


def _service(guard: Guard, api: ModerationApi) -> Service:
    if api.sdk:
        return PROVIDERS[api.sdk].service
    keys = (api.key_variable,) if api.key_variable else ()
    return Service(guard.title, None, api.url_variable, keys)


def _write(api: ModerationApi, deployment: Deployment, request: Request) -> Json:
    model = {api.model_field: deployment.model} if api.model_field else {}
    return {**api.body, **model, api.text_field: request.messages[0].content}


def _read(api: ModerationApi, access: Access, body: Json) -> Reply:
    text = json.dumps(body)
    for secret in access.long_secrets:
        text = text.replace(secret, "[hidden]")
    return Reply(text=text, model=body.get(api.model_field) if api.model_field else None)


def _open_transport(api: ModerationApi, access: Access) -> Transport:
    if api.sdk is None:
        return _HttpTransport(api, access)
    # This gets it the organisation and project headers that openai: models get.
    deployment = access.deployment.model_copy(update={"provider": api.sdk})
    return open_transport(replace(access, deployment=deployment), api.path)


class _HttpTransport:
    def __init__(self, api: ModerationApi, access: Access) -> None:
        import httpx2

        arguments = client_arguments(access, httpx2.AsyncClient)
        self._client, self._timeout = arguments["http_client"], arguments["timeout"]
        path, _, query = api.path.partition("?")
        self._url, self._query = access.url + path, dict(parse_qsl(query)) | access.address.query
        self._headers = {"Content-Type": "application/json"}
        if access.key and api.key_header:
            self._headers[api.key_header] = access.key
        elif access.key:
            self._headers["Authorization"] = f"Bearer {access.key}"
        self._headers |= access.address.headers

    async def send(self, body: Json) -> bytes:
        response = await self._client.post(
            self._url,
            params=self._query,
            headers=self._headers,
            content=encode(body),
            timeout=self._timeout,
        )
        if not response.is_success:
            raise ServerError(response.status_code, response.content, response.headers)
        return bytes(response.content)

    async def close(self) -> None:
        await self._client.aclose()


class _ChunkedService:
    """Sends a text over the service's limit in parts. The reply has a line of JSON for each."""

    def __init__(self, service: ChatModel, api: ModerationApi, server: str) -> None:
        self._service, self._api, self._server = service, api, server

    async def complete(self, request: Request) -> Reply:
        replies = []
        for part in split_text(request.messages[0].content, self._api.max_characters):
            asked = Request(messages=(Message(role="user", content=part),))
            replies.append(await self._service.complete(asked))
            if replies[-1].stop is not Stop.DONE:
                return replies[-1]
            self._require_scores(json.loads(replies[-1].text), part)
        return replies[0].model_copy(update={"text": "\n".join(reply.text for reply in replies)})

    def _require_scores(self, body: Json, post: str) -> None:
        """Raise if the answer has no scores, so that a proxy's page or a fault is not cached."""
        if not values_at(body, self._api.scores, self._api):
            keys = [k for k in body if _KEY.fullmatch(k) and k.casefold() not in post.casefold()]
            has = f" Its answer has the keys {name_some(keys)}." if keys else ""
            raise TransientError(f"{self._server} sent no scores under {self._api.scores}.{has}")

    async def close(self) -> None:
        await self._service.close()


def split_text(text: str, limit: int | None) -> Iterator[str]:
    while limit and len(text) > limit:
        yield text[:limit]
        text = text[limit - int(limit * _OVERLAP) :]
    yield text
