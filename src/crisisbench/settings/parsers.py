"""Parsers turn a flag's text into its keyword's value. Each takes the flag first, for errors."""

import json
import math
from collections.abc import Sequence
from typing import Any

from crisisbench.core.errors import InputError


def number_or_none(_flag: str, text: str) -> str | None:
    """Return None for `none`, or else the text. The record reads the number and checks it."""
    return None if text.casefold() == "none" else text


class Percentage(float):
    """A limit that was written with %, and so must not be taken for a score or a count."""


def fraction(flag: str, text: str) -> float:
    number = text.strip()
    try:
        # By exponent, since 0.1 / 100 need not be the float that 0.001 is.
        return float(f"{number[:-1].strip()}e-2" if number.endswith("%") else number)
    except ValueError:
        raise InputError(f"{flag} takes a share, such as 0.02 or 2%.") from None


def name_pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        key, _, value = (part.strip() for part in text.partition("="))
        if not (key and value):
            raise InputError(f"{flag} takes two names with = between them, not {text!r}.")
        if pairs.setdefault(key, value) != value:
            raise InputError(f"{flag} gives {key!r} two meanings. Keep one.")
    return pairs


def secret_pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    """Read name pairs, and quote none in an error, since one may be a mistyped secret."""
    try:
        return name_pairs(flag, texts)
    except InputError:
        raise InputError(
            f"{flag} takes HEADER=VARIABLE, such as X-Api-Key=GUARD_KEY, once for each header."
        ) from None


def name_or_pairs(flag: str, texts: Sequence[str]) -> str | dict[str, str]:
    return texts[0] if len(texts) == 1 and "=" not in texts[0] else name_pairs(flag, texts)


def files_and_pairs(flag: str, texts: Sequence[str]) -> list[str | dict[str, str]]:
    files = [text for text in texts if "=" not in text]
    return [*files, name_pairs(flag, [text for text in texts if "=" in text])]


def key_values(flag: str, texts: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise InputError(f"{flag} takes KEY=VALUE.")
        try:
            # Python's True, as the engines' own docs write it, must not become a string.
            parsed = json.loads({"True": "true", "False": "false"}.get(value, value))
        except (ValueError, RecursionError):
            parsed = value
        if values.setdefault(key, parsed) != parsed:
            raise InputError(f"{flag} gives {key} two values. Keep one.")
    return values


def prices(flag: str, texts: Sequence[str]) -> dict[str, str]:
    """Return the prices by model. A price that names no model is under the empty name."""
    by_model: dict[str, str] = {}
    for text in texts:
        model, _, rates = (part.strip() for part in text.rpartition("="))
        if by_model.setdefault(model, rates) != rates:
            which = f"for {model}" if model else "with no MODEL="
            raise InputError(f"{flag} is given twice {which}. Keep one.")
    return by_model


def thresholds(flag: str, texts: Sequence[str]) -> list[tuple[str, float]]:
    pairs = []
    for text in texts:
        metric, _, number = text.rpartition("=")
        try:
            limit = fraction(flag, number)
        except InputError:
            limit = math.nan
        if not (metric and math.isfinite(limit)):
            example = "macro_f1=0.8" if flag == "--min" else "missed_crisis_rate=0.05"
            raise InputError(f"{flag} takes METRIC=NUMBER, such as {example}, not {text!r}.")
        pairs.append((metric.strip(), Percentage(limit) if "%" in number else limit))
    return pairs


def run_groups(flag: str, texts: Sequence[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for text in texts:
        name, _, listed = text.partition("=")
        members = [member.strip() for member in listed.split(",")]
        if not (name and all(members)):
            raise InputError(f"{flag} takes NAME=RUN,RUN, such as open=gemma-3-12b,llama-4-scout.")
        groups.setdefault(name, []).extend(members)
    return groups
