"""The user's own chatbot: a function or a URL that writes a reply. See docs/responses.md."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import partial

from crisisbench.core.chat import Reply, Request, Stop
from crisisbench.core.errors import InputError
from crisisbench.models.choice import ModelChoice
from crisisbench.models.detectors.answers import DetectorFunction
from crisisbench.models.detectors.function import Ask, function_model
from crisisbench.models.detectors.url import Post, text_without_echoes, url_model
from crisisbench.models.protocols import CallableModel, RejectedError
from crisisbench.models.providers import kind_of

# The keys `message` and `text` are left out, as they may hold an error or the user's own words.
_REPLY_KEYS = ("reply", "content")
_NO_REPLY = 'The chatbot gave no reply. Answer with a string or {"reply": "..."}, and no `error`.'


def prepare_chatbot(
    choice: ModelChoice, function: DetectorFunction | None, *, has_history: bool
) -> CallableModel:
    """Prepare a function or URL as a chatbot.

    `has_history` means some request has several turns.
    """
    if kind_of(choice.provider) == "url":
        return url_model(choice, _ask_url)
    ask_with = partial(_asker, choice.model, has_history)
    return function_model(choice, function, ask_with, CallableModel.NOUN)


def _asker(name: str, has_history: bool, function: DetectorFunction) -> Ask:
    try:
        signature = inspect.signature(function)
        names = list(signature.parameters)
        first = "messages" if names[:1] == ["messages"] else "text"
        named = ["messages"] if "messages" in names[1:] else []
        signature.bind(first, **dict.fromkeys(named))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must take `messages`, the text, or the text and `messages`: {error}."
        ) from None
    if has_history and "messages" not in names:
        raise InputError(
            f"{name} takes only the user's last message, so it would not see the earlier turns or "
            "the system prompt. Give it a parameter named `messages`."
        )

    def ask(call: Callable[..., object], request: Request) -> Reply:
        payload = _payload(request)
        text = _reply_in(call(payload[first], **{key: payload[key] for key in named}))
        return Reply(stop=Stop.ERROR, detail=_NO_REPLY) if text is None else Reply(text=text)

    return ask


def _ask_url(post: Post, secrets: Collection[str], request: Request) -> Reply:
    if (text := _reply_in(post(_payload(request)))) is None:
        raise RejectedError(f"{_NO_REPLY} A URL must send that as JSON.")
    return Reply(text=text_without_echoes(text, secrets))


def _payload(request: Request) -> dict[str, object]:
    messages = [message.model_dump() for message in request.messages]
    return {"text": request.messages[-1].content, "messages": messages}


def _reply_in(answer: object) -> str | None:
    """Return the reply's text, or None for anything else, which must not be graded as a reply."""
    if isinstance(answer, Mapping) and not answer.get("error"):
        answer = next((answer[key] for key in _REPLY_KEYS if key in answer), None)
    return answer if isinstance(answer, str) else None
