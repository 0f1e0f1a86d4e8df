"""Removes keys and users' texts from a server's error before it is shown."""

import re
from collections.abc import Iterable, Sequence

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
