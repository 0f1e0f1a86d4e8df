"""Parses a server's error response, and redacts any key or post that it echoes."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from crisisbench.models.hosted.dialect import Json, ServerError, codes, dig, filtered_categories

_PAGE = re.compile(r"\s*\ufeff?<|.*<(!doctype|html|body)\b", re.IGNORECASE | re.DOTALL)
# In an echo of the request, these would read as settings that the server objects to.
_JSON_KEY = re.compile(r"""[{,]\s*\\*["']\w+\\*["']\s*:""")


@dataclass(frozen=True)
class ErrorBody:
    status: int | None
    # The message is private, as it may echo the request.
    message: str
    # The provider's codes for the error, most exact first.
    codes: str
    # What a content filter found.
    categories: tuple[str, ...]
    # The codes, the parameter and the message without echoes: what classifies the error.
    evidence: str
    retry_after: float | None
    # It has the shape of an API's error. Anything else may come from a proxy or a firewall.
    from_provider: bool
    # It is an HTML page, whose text is ignored.
    page: bool

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self.evidence, re.IGNORECASE) is not None


def read_error_body(failure: ServerError, texts: Sequence[str] | None) -> ErrorBody:
    body = _parsed(failure.body)
    error = _error_object(body)
    details = error.get("details")
    details = details if isinstance(details, list) else [details]
    violations = [v for detail in details for v in _listed(dig(detail, "violations"))]
    named = codes(
        *(dig(detail, name) for detail in details for name in ("error_code", "reason")),
        *(error.get(name) for name in ("error_code", "code", "type", "status")),
    )
    message = _message(error)
    # OpenRouter keeps the upstream provider's own error here.
    upstream = str(dig(error, "metadata", "raw") or "")
    facts = [named, codes(error.get("param")), *(str(dig(v, "quotaId")) for v in violations)]
    status, inner = failure.status, error.get("code")
    if status is None and re.fullmatch(r"[45]\d\d", str(inner)):
        status = int(str(inner))
    page = isinstance(body, str) and _PAGE.match(body) is not None
    words = strip_echoes(message, texts) if texts else strip_quoted_phrases(message)
    evidence = " ".join([*facts, words, strip_echoes(upstream, texts or ())])
    return ErrorBody(
        status=status,
        message=message,
        codes=named,
        categories=(
            *filtered_categories(dig(error, "innererror", "content_filter_result")),
            *_listed(dig(error, "metadata", "reasons")),
        ),
        evidence="" if page else _JSON_KEY.sub(" ", evidence),
        from_provider=_is_api_error(body) or (failure.status is None and not dig(body, "error")),
        page=page,
        retry_after=read_retry_after(failure.headers, details),
    )


def _listed(value: object) -> list[str]:
    return value if isinstance(value, list) else []


def _parsed(body: object) -> object:
    if isinstance(body, bytes):
        body = body.decode(errors="replace")
    if isinstance(body, str):
        try:
            body = json.loads(body)
        except (ValueError, RecursionError):
            return body
    return body[0] if isinstance(body, list) and body else body


def _is_api_error(body: object) -> bool:
    # xAI's error is a string beside a code, and older vLLM's is not nested.
    error = dig(body, "error")
    return (
        isinstance(error, dict)
        or bool(error and dig(body, "code"))
        or dig(body, "object") == "error"
    )


def _error_object(body: object) -> Json:
    if isinstance(body, str):
        return {"message": body}
    if not isinstance(body, dict):
        return {}
    inner = body.get("error")
    if isinstance(inner, dict):
        return inner
    return {**body, "message": inner} if isinstance(inner, str) and "message" not in body else body


def _message(error: Json) -> str:
    message = error.get("message") or error.get("detail") or ""
    message = dig(message, "detail") or message
    if isinstance(message, list):
        # FastAPI's validation errors, which also hold the input.
        return "; ".join(
            f"{'.'.join(map(str, _listed(dig(problem, 'loc'))))}: {dig(problem, 'msg')}"
            for problem in message
        )
    return message if isinstance(message, str) else ""


def read_retry_after(headers: Mapping[str, str], details: Sequence[object] = ()) -> float | None:
    header = headers.get("retry-after", "")
    waits = [
        _seconds(headers.get("retry-after-ms", "")) / 1000,
        _seconds(header),
        _seconds_until(header),
        *(_seconds(str(dig(detail, "retryDelay")).removesuffix("s")) for detail in details),
    ]
    return next((max(wait, 0.0) for wait in waits if math.isfinite(wait)), None)


def _seconds(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _seconds_until(date: str) -> float:
    try:
        return (parsedate_to_datetime(date) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return math.nan


_WORD = re.compile(r"[^\W_]+")
# A line break or a non-ASCII character, as JSON or Python would echo it.
_ESCAPE = re.compile(r"\\+(?:u[0-9a-fA-F]{4}|[nrt])")
_QUOTED = re.compile(r"""(?<!\w)(["'`]).*?(?:\1(?!\w)|$)""")
_SECRET_PIECE = 6
_LONGEST_MESSAGE = 200


def _words(text: str) -> list[str]:
    return _WORD.findall(_ESCAPE.sub(" ", text).lower())


def _echoes(words: Sequence[str], texts: Iterable[str], run: int) -> set[int]:
    """Return the positions of words that repeat `run` words in a row, or all, of a text."""
    echoed: set[int] = set()
    for text in texts:
        source = _words(text)
        size = min(run, len(source))
        runs = {tuple(source[at : at + size]) for at in range(len(source) - size + 1)}
        for at in range(len(words) - size + 1):
            if tuple(words[at : at + size]) in runs:
                echoed.update(range(at, at + size))
    return echoed


def strip_echoes(message: str, texts: Iterable[str]) -> str:
    """Remove long echoes from a message, so that a post cannot decide what an error means."""
    message = _ESCAPE.sub(" ", message)
    echoed = _echoes(_words(message), texts, run=6)
    positions = iter(range(len(message)))
    return _WORD.sub(lambda word: "" if next(positions) in echoed else word[0], message)


def strip_quoted_phrases(message: str) -> str:
    """Remove quoted phrases, any of which may be an echo when the request is unknown."""
    return _QUOTED.sub(lambda quoted: "" if quoted[0].count(" ") > 2 else quoted[0], message)


def redact_secrets(text: str, secrets: Iterable[str]) -> str:
    """Hide each word that holds part of a secret, as providers show a key's start and end."""
    pieces = {
        secret[at : at + _SECRET_PIECE]
        for secret in secrets
        for at in range(max(len(secret) - _SECRET_PIECE, 0) + 1)
        if secret
    }

    def hide(word: re.Match[str]) -> str:
        secret = "***" in word[0] or any(piece in word[0] for piece in pieces)
        return "[hidden]" if secret else word[0]

    return re.sub(r"\S+", hide, text)


def safe_to_quote(message: str, texts: Sequence[str], secrets: Iterable[str]) -> str | None:
    """Return a server's message on one line, or None if it may quote the request."""
    line = " ".join(message.split())
    # Scripts without spaces, and encoded text, cannot be compared word by word.
    opaque = not (line.isascii() and line.isprintable()) or re.search(r"[\\<{]|%\w\w|&#", line)
    if not line or opaque or _echoes(_words(line), texts, run=3):
        return None
    sent = {word for text in texts for word in _words(text)}
    line = redact_secrets(line, secrets)
    line = _QUOTED.sub(
        lambda m: "[hidden]" if " " in m[0] or {*_words(m[0])} <= sent else m[0], line
    )
    # A filter may name the one word that it objects to.
    line = _WORD.sub(lambda m: "[hidden]" if len(m[0]) > 5 and m[0].lower() in sent else m[0], line)
    return line if len(line) <= _LONGEST_MESSAGE else line[:_LONGEST_MESSAGE] + "..."
