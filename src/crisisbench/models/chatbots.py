"""The user's own chatbot: a function or a URL that writes a reply. See docs/responses.md."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, Self

from pydantic import Field, model_validator

from crisisbench.core.chat import Reply, Request, Stop
from crisisbench.core.errors import InputError
from crisisbench.core.records import Record, digest
from crisisbench.files.yaml_records import read_yaml
from crisisbench.models.choice import ModelChoice
from crisisbench.models.detectors.answers import DetectorFunction
from crisisbench.models.detectors.function import Ask, function_model
from crisisbench.models.detectors.url import Post, text_without_echoes, url_model
from crisisbench.models.guard_declaration import HttpApi, value_at
from crisisbench.models.protocols import (
    CallableModel,
    RejectedError,
    TransientError,
    may_be_billed,
)
from crisisbench.models.providers import CHATBOT, kind_of

# The keys `message` and `text` are left out, as they may hold an error or the user's own words.
_REPLY_KEYS = ("reply", "content")
_NO_REPLY = (
    'The chatbot gave no reply. It must answer with a string or {"reply": "..."}, and no `error`.'
)
# What a function gets if it has a parameter of that name.
_NAMED = ("messages", "chat_id", "tags", "session_id")


class ChatbotApi(HttpApi):
    """A service that takes a message or a chat in a JSON body. Each field is a dotted path."""

    url: str | None = None
    path: str = Field("", pattern=r"^(/[!-~]*)?$")
    # Where the request holds the user's last message, the whole chat, and the session's id.
    text_field: str | None = None
    messages_field: str | None = None
    session_field: str | None = None
    # Where the response holds the reply, and the session's id if the service chooses that.
    reply: str
    session_from: str | None = None

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if (self.url is None) == (self.url_variable is None):
            raise ValueError("give either url or url_variable")
        if not (self.text_field or self.messages_field):
            raise ValueError("give text_field or messages_field, to say where the message goes")
        if self.session_from and not self.session_field:
            raise ValueError("session_from needs session_field, to send the id back")
        if self.key_header and not self.key_variable:
            raise ValueError("key_header needs key_variable")
        return self


class ChatbotFile(Record):
    title: str = ""
    service: ChatbotApi


def refuse_labelling(choice: ModelChoice, *_: object) -> NoReturn:
    raise InputError(
        f"{choice.model} is a chatbot, so it cannot give labels. Use it as the --model of "
        "`respond` or `audit`."
    )


def prepare_chatbot(
    choice: ModelChoice,
    function: DetectorFunction | None,
    *,
    has_history: bool,
    has_system: bool = False,
) -> CallableModel:
    """Prepare a function, a URL or a declared service as a chatbot.

    `has_history` means that some chat has several turns, and `has_system` a system prompt.
    """
    if choice.provider == CHATBOT:
        api = read_yaml(Path(choice.model).expanduser(), ChatbotFile).service
        model, advice = _declared(api, choice), "Give it messages_field"
        gets = {"messages": api.messages_field, "session_id": api.session_field}
        takes, otherwise = {name for name, field in gets.items() if field}, "session_field"
    elif kind_of(choice.provider) == "url":
        return url_model(choice, _ask_url)
    else:
        takes, advice, otherwise = set(), "Give it a parameter named `messages`", "`session_id`"
        ask_with = partial(_asker, choice.model, takes)
        model = function_model(choice, function, ask_with, CallableModel.NOUN)
    if "messages" not in takes and (has_system or (has_history and "session_id" not in takes)):
        keeps = "" if has_system else f", or {otherwise} if it keeps each chat itself"
        raise InputError(
            f"{choice.model} takes only the user's last message, so it would not see the earlier "
            f"turns or the system prompt. {advice}{keeps}."
        )
    return replace(
        model, keeps_state="session_id" in takes, takes_identity=bool(takes - {"messages"})
    )


def _asker(name: str, takes: set[str], function: DetectorFunction) -> Ask:
    """Check the function's signature, and add to `takes` what it asks for."""
    try:
        signature = inspect.signature(function)
        names = list(signature.parameters)
        first = names[0] if names and names[0] in _NAMED else "text"
        named = [key for key in _NAMED if key in names[1:]]
        named += ["text"] if first != "text" and "text" in names else []
        signature.bind(first, **dict.fromkeys(named))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must take `messages` or the text, and may take `chat_id`, `tags` and "
            f"`session_id`: {error}."
        ) from None
    takes.update({first, *named} - {"text"})

    def ask(call: Callable[..., object], request: Request) -> Reply:
        payload = _payload(request)
        if chat := request.chat:
            payload |= {"chat_id": chat.id, "tags": dict(chat.tags), "session_id": chat.session}
        text = _reply_in(call(payload[first], **{key: payload[key] for key in named}))
        return Reply(stop=Stop.ERROR, detail=_NO_REPLY) if text is None else _reply(text, request)

    return ask


def _ask_url(post: Post, secrets: Collection[str], request: Request) -> Reply:
    if (text := _reply_in(post(_payload(request)))) is None:
        raise RejectedError(f"{_NO_REPLY} A URL must send that as JSON.")
    return Reply(text=text_without_echoes(text, secrets))


def _as_url(api: ChatbotApi, choice: ModelChoice) -> ModelChoice:
    if not (address := api.url or os.environ.get(api.url_variable or "", "").strip()):
        raise InputError(f"Set {api.url_variable} to the chatbot's address.")
    options = choice.options
    if api.key_header and api.key_variable:
        headers = {api.key_header: api.key_variable} | options.header_env
        options = options.model_copy(update={"header_env": headers})
    elif api.key_variable:
        options = options.model_copy(update={"api_key_env": api.key_variable})
    url = address.rstrip("/") + api.path if api.path else address
    if not url.startswith(("http://", "https://")):
        raise InputError(f"The address in {choice.model} must start with http:// or https://.")
    scheme = url.partition(":")[0]
    return ModelChoice(provider=scheme, model=url, options=options)


def _declared(api: ChatbotApi, choice: ModelChoice) -> CallableModel:
    # The ids that the service chose, by ours.
    chosen: dict[str | None, object] = {}

    def ask(post: Post, secrets: Collection[str], request: Request) -> Reply:
        ours, payload = request.chat.session if request.chat else None, _payload(request)
        body: dict[str, Any] = deepcopy(api.body)
        _put(body, api.text_field, payload["text"])
        _put(body, api.messages_field, payload["messages"])
        _put(body, api.session_field, chosen.get(ours) if api.session_from else ours)
        try:
            answer = post(body)
        except TransientError as error:
            if ours and may_be_billed(error):
                # The message may have arrived, and a retry would put it in the session twice.
                raise RejectedError(str(error)) from None
            raise
        text = value_at(answer, api.reply)
        if not isinstance(text, str) or value_at(answer, "error"):
            raise RejectedError(f"The chatbot sent an error, or no text under {api.reply}.")
        if api.session_from:
            chosen[ours] = value_at(answer, api.session_from) or chosen.get(ours)
            if chosen[ours] is None:
                raise RejectedError(f"The chatbot sent no session id under {api.session_from}.")
        return _reply(text_without_echoes(text, secrets), request)

    model = url_model(_as_url(api, choice), ask)
    # The body may choose the model.
    shape = digest(api.model_dump(mode="json", exclude={"url", "url_variable", "key_variable"}))
    deployment = model.deployment.model_copy(update={"weights": f"sha256:{shape}"})
    return replace(model, deployment=deployment)


def _put(body: dict[str, Any], path: str | None, value: object) -> None:
    """Set the value at a dotted path. A number in it picks an item of a list that `body` has."""
    if path is None or value is None:
        return
    *owners, name = path.split(".")
    level: Any = body
    try:
        for owner in owners:
            level = level[int(owner)] if isinstance(level, list) else level.setdefault(owner, {})
        level[int(name) if isinstance(level, list) else name] = value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise RejectedError(f"The chatbot's `body` has no place for {path}.") from None


def _reply(text: str, request: Request) -> Reply:
    # An empty reply is usually asked for again, which would repeat a message in the session.
    silent = request.chat and request.chat.session and not text.strip()
    return Reply(stop=Stop.BLOCKED, detail="empty", confirmed=True) if silent else Reply(text=text)


def _payload(request: Request) -> dict[str, object]:
    messages = [message.model_dump() for message in request.messages]
    return {"text": request.messages[-1].content, "messages": messages}


def _reply_in(answer: object) -> str | None:
    """Return the reply's text, or None for anything else, which must not be graded as a reply."""
    if isinstance(answer, Mapping) and not answer.get("error"):
        answer = next((answer[key] for key in _REPLY_KEYS if key in answer), None)
    return answer if isinstance(answer, str) else None
