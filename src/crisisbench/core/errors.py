"""Errors meant for the user. A message names the cause and the fix, and never quotes a post."""

from collections.abc import Iterable
from difflib import get_close_matches


class CrisisbenchError(Exception):
    """The work failed, or a check did not hold."""

    exit_status = 1


class InputError(CrisisbenchError):
    """The user gave wrong options or bad input."""

    exit_status = 2


class DataUnavailableError(CrisisbenchError):
    """A benchmark's files are not on this machine and could not be downloaded.

    A copy that is here but is unusable has the exit status of bad input.
    """

    def __init__(self, message: str, *, exit_status: int = 1) -> None:
        super().__init__(message)
        self.exit_status = exit_status


class BudgetError(CrisisbenchError):
    """The work stopped to keep --max-cost."""


class UnsavedRepliesError(CrisisbenchError):
    """The work stopped, and replies that were paid for are not in the cache."""


class UnsavedRepliesInterrupt(KeyboardInterrupt):
    """The user pressed Ctrl-C after paid replies had failed to reach the cache."""


def quoted(names: Iterable[str]) -> list[str]:
    """Quote the names for a list if any holds a comma, as those of a grid's arms do."""
    listed = list(names)
    return [f'"{name}"' for name in listed] if any(", " in name for name in listed) else listed


def did_you_mean(given: str, choices: Iterable[str]) -> str:
    """Suggest the closest choice, in a sentence with a leading space. Empty if none is close."""
    closest = get_close_matches(given, list(choices), n=1)
    return f" Did you mean {quoted(closest)[0]}?" if closest else ""


def unknown_choice(kind: str, given: str, choices: Iterable[str], of: str = "") -> InputError:
    """Refuse a name that is not among the choices. `of` says what the choices belong to."""
    known = list(choices)
    problem = f"Unknown {kind} {given!r}{of and f' for {of}'}.{did_you_mean(given, known)}"
    return InputError(f"{problem} Choose from: {', '.join(quoted(known))}.")


def name_some(names: Iterable[str], most: int = 5, separator: str = ", ") -> str:
    """Join the first few names for a message, and count the rest."""
    listed = quoted(names) if separator == ", " else list(names)
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return separator.join(listed[:most]) + rest


# The exit status after Ctrl-C.
INTERRUPTED = 130


def resume_advice(*, use_cache: bool | None, after: BaseException | None = None) -> str:
    again = "without --no-cache" if use_cache is False else "again"
    lost = isinstance(after, UnsavedRepliesError | UnsavedRepliesInterrupt)
    kept = "" if lost else "Every reply so far is kept. "
    return f"{kept}Run the same command {again} to resume."
