"""The base class of every record, digests of content, and reproducible sums."""

import hashlib
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache, reduce
from itertools import islice
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

# The limit for a count of rows or tokens. A larger one would overflow further on.
MAX_COUNT = 10**9
_MOST_PROBLEMS = 100
_DEFAULT_NOT_MADE = "default_factory_not_called"
# In place of pydantic's messages that name a class or a Python type.
_PLAIN_MESSAGES = {
    "extra_forbidden": "Unknown key",
    "missing": "This key is required",
    "model_type": "Input should be keys with values",
    "dict_type": "Input should be keys with values",
    "tuple_type": "Input should be a list",
    "path_type": "Input should be a path",
}


class Record(BaseModel):
    # Inputs are hidden because a validation error would otherwise quote a post.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        allow_inf_nan=False,
        defer_build=True,
    )


R = TypeVar("R", bound=Record)


def compact(row: R) -> R:
    """Halve a row's memory by sharing its field set and labels with other rows.

    A run has one such row for each example. Sharing is safe because records are frozen.
    """
    object.__setattr__(row, "__pydantic_fields_set__", _shared_set(frozenset(row.model_fields_set)))
    if labels := vars(row).get("labels"):
        vars(row)["labels"] = _shared_labels(labels)
    return row


_shared_set = cache(set[str])
_shared_labels = lru_cache(maxsize=4096)(tuple[str, ...])


def without_lone_surrogates(text: str) -> str:
    """Replace half emojis, which JSON can carry but UTF-8 cannot."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _clean_text(value: object) -> object:
    return without_lone_surrogates(value) if isinstance(value, str) else value


# Text from a file or a server.
Text = Annotated[str, BeforeValidator(_clean_text)]


_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
_ITEMS_PER_PART = 256


def digest(value: object) -> str:
    """Return the SHA-256 of a JSON value, whatever the order of its keys."""
    return hashlib.sha256(canonical_json(value).encode()).hexdigest()


def digest_of_list(items: Iterable[str]) -> str:
    """Return the `digest` of a list, from the `canonical_json` of each item."""
    return digest_of_parts(["[", ",".join(items), "]"])


def digest_of_parts(parts: Iterable[str]) -> str:
    """Return the `digest` of a value, from the consecutive parts of its `canonical_json`."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.encode())
    return hashed.hexdigest()


def list_parts(items: Iterable[object]) -> Iterator[str]:
    """Yield a list's `canonical_json` in pieces, so that it is never whole in memory."""
    return _parts(items, list)


def dict_parts(sorted_items: Iterable[tuple[str, object]]) -> Iterator[str]:
    return _parts(sorted_items, dict)


def _parts(items: Iterable[Any], container: Callable[[Iterable[Any]], object]) -> Iterator[str]:
    brackets = canonical_json(container(()))
    yield brackets[0]
    rest, comma = iter(items), ""
    while some := container(islice(rest, _ITEMS_PER_PART)):
        yield comma + canonical_json(some)[1:-1]
        comma = ","
    yield brackets[1]


def canonical_json(value: object) -> str:
    return _CANONICAL.encode(value)


def describe_invalid(error: ValidationError, names: Mapping[str, str] | None = None) -> str:
    """Describe a validation error in one line, without the values that were given.

    `names` gives what the user calls a field, such as its flag.
    """
    # A default factory is skipped only because another field is invalid.
    found = [p for p in error.errors(include_input=False) if p["type"] != _DEFAULT_NOT_MADE]
    problems: dict[tuple[int | str, ...], ErrorDetails] = {}
    # Each member of a union reports a problem. The one whose type fitted says most.
    for problem in found[:_MOST_PROBLEMS]:
        place = _place(problem)
        if place not in problems or problems[place]["type"].endswith("_type"):
            problems[place] = problem
    lines = [
        _describe(place, problem, names or {})
        for place, problem in problems.items()
        if not any(other != place and other[: len(place)] == place for other in problems)
    ]
    return "; ".join(lines[:3])


def _place(problem: ErrorDetails) -> tuple[int | str, ...]:
    """Return a problem's keys and positions, without pydantic's names for a union's members."""
    types = {"str", "int", "float", "bool", *_subclass_names(Record)}
    parts = problem["loc"]
    ends_in_key = problem["type"] in ("missing", "extra_forbidden")
    return tuple(
        part
        for position, part in enumerate(parts, 1)
        if (ends_in_key and position == len(parts)) or not (part in types or "[" in str(part))
    )


def _subclass_names(base: type) -> set[str]:
    return {base.__name__}.union(*map(_subclass_names, base.__subclasses__()))


def _describe(place: tuple[int | str, ...], problem: ErrorDetails, names: Mapping[str, str]) -> str:
    message = _PLAIN_MESSAGES.get(problem["type"]) or problem["msg"].removeprefix("Value error, ")
    # A flag stands for its field however deep the record that holds it.
    start = next((position for position, part in enumerate(place) if part in names), 0)
    where = ""
    for part in place[start:]:
        if isinstance(part, int):
            where += f" (item {part + 1})"
        elif where:
            where += f".{part}" if where[0] != "-" and where[-1] != ")" else f" {part}"
        else:
            where = names.get(part, part)
    return f"{where.strip()}: {message}" if where else message


# Scores that are mathematically equal can differ by this much in their last bits.
ROUNDING = 1e-12


def ordered_sum(values: Iterable[float]) -> float:
    """Add from left to right. Use this for floats that reach a score or a run's id.

    The built-in `sum` did so until Python 3.12, and now rounds differently.
    """
    return reduce(operator.add, values, 0.0)
