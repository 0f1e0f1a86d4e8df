"""Builds records from a command's settings, by field name."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from crisisbench.api.calls import as_list
from crisisbench.benchmarks.loader import decoding_for, decoding_with
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError
from crisisbench.core.records import Record
from crisisbench.models.detectors.answers import joined_labels, read_label_map, spelled_label
from crisisbench.runner.limits import Limits
from crisisbench.runner.prices import Price
from crisisbench.settings.groups import LabelMaps, keywords_for

R = TypeVar("R", bound=Record)
Settings = Mapping[str, Any]


def build(record: type[R], settings: Settings, **fields: object) -> R:
    """Fill each field that is not in `fields` from the setting of its name, at any depth."""
    return record(**_fields(record, settings, fields))


def _fields(record: type[Record], settings: Settings, fixed: Settings) -> dict[str, Any]:
    fields, keywords = dict(fixed), keywords_for(record.__name__)
    for name, field in record.model_fields.items():
        if name in fields:
            continue
        kind, keyword = field.annotation, keywords.get(name, name)
        if isinstance(kind, type) and issubclass(kind, Record):
            if nested := _fields(kind, settings, {}):
                fields[name] = kind(**nested)
        elif keyword in settings:
            value = settings[keyword]
            fields[name] = str(value) if isinstance(value, Path) else value
    return fields


def keywords_by_path(record: type[Record], prefix: str = "") -> dict[str, str]:
    """Return the keyword for each of a record's settings, as in `{"shots.count": "shots"}`."""
    found: dict[str, str] = {}
    renamed = keywords_for(record.__name__)
    for name, field in record.model_fields.items():
        if isinstance(kind := field.annotation, type) and issubclass(kind, Record):
            found |= keywords_by_path(kind, f"{prefix}{name}.")
        else:
            found[prefix + name] = renamed.get(name, name)
    return found


def benchmark_decoding(settings: Settings) -> Decoding:
    """Return the given decoding settings, over the benchmark's own context."""
    return decoding_for(str(settings.get("benchmark", "cradle")), _fields(Decoding, settings, {}))


def decoding_over(protocol: Decoding, settings: Settings) -> Decoding:
    return decoding_with(protocol, _fields(Decoding, settings, {}))


def limits(settings: Settings) -> Limits:
    """`price` is one price, or a mapping by model in which "" stands for all the others."""
    price = settings.get("price")
    if not isinstance(price, Mapping) or price.keys() & Price.model_fields.keys():
        return build(Limits, settings, prices={})
    prices = dict(price)
    return build(Limits, settings, price=prices.pop("", None), prices=prices)


def label_map(given: LabelMaps) -> dict[str, str]:
    """Join the given label maps. A mapping's labels replace those of a file."""
    from_files: dict[str, str] = {}
    pairs: dict[str, str] = {}
    sources: list[Any] = [given] if isinstance(given, Mapping) else as_list(given or ())
    for source in sources:
        if isinstance(source, Mapping):
            # Spelled as the detector's answers are, so that an enum or 1.0 is found.
            for theirs, ours in source.items():
                pairs[spelled_label(theirs) or str(theirs)] = joined_labels(ours)
        elif isinstance(source, str | Path):
            for theirs, ours in read_label_map(Path(source)).items():
                if from_files.setdefault(theirs, ours) != ours:
                    raise InputError(f"The files of --map give {theirs!r} two meanings. Keep one.")
        else:
            raise InputError("`label_map` takes a mapping, or the path of a file.")
    return from_files | pairs
