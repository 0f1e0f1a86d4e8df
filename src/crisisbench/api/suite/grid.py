"""A grid of settings: one arm for each combination, named by what differs."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.records import Record, describe_invalid

R = TypeVar("R", bound=Record)
# Each setting's values, as a list or by the names of their arms.
Grid = dict[str, list[Any] | dict[str, Any]]

_ALIASES = {"shots": "shots.count", "shots_seed": "shots.seed", "shots_from": "shots.source"}
_NOT_SETTINGS = ("model", "name", "data", "function", "label_map", "grid", "repeats", "price")


def arms(base: R, grid: Grid) -> Iterator[tuple[list[str], R]]:
    """Each combination, with a label for each setting that has several values."""
    axes = [_axis(type(base), setting, values) for setting, values in grid.items()]
    for combination in product(*axes):
        fields = base.model_dump(exclude_unset=True)
        for _, path, value in combination:
            _set(fields, path, value)
        if "shots" in fields and not fields["shots"].get("count"):
            # The zero-shot arm has no use for the others' source and seed.
            fields["shots"] = {}
        try:
            arm = type(base).model_validate(fields)
        except ValidationError as error:
            raise InputError(f"grid: {describe_invalid(error)}.") from error
        yield [label for label, _, _ in combination if label], arm


def differences(configs: Sequence[Record]) -> list[list[str]]:
    """For each, a label for every setting in which they are not all alike."""
    flat = [flatten(config.model_dump(mode="json")) for config in configs]
    paths = dict.fromkeys(path for settings in flat for path in settings)
    differing = [p for p in paths if any(other.get(p) != flat[0].get(p) for other in flat)]
    shown = [path for path in differing if not path.startswith(("repeats", "price", "name"))]
    shown = [path for path in shown if not is_connection(path)]
    return [[label_of(path, settings.get(path)) for path in shown] for settings in flat]


def is_connection(path: str) -> bool:
    """Whether a setting says only where or how fast a model runs, and so changes no reply."""
    return path.rpartition(".")[2] in (
        *("base_url", "replicas", "api_key_env", "timeout"),
        *("preset", "tensor_parallel_size", "batch_size"),
    )


def flatten(fields: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in fields.items():
        nested = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def label_of(path: str, value: object) -> str:
    setting = path.rpartition(".")[2].replace("_", " ")
    if path == "shots.count":
        return f"{value}-shot"
    if path in ("prompt", "system_prompt"):
        return f"default {setting}" if value is None else Path(str(value)).stem
    if path in ("shots.source", "options.engine.lora") and value:
        value = Path(str(value)).stem
    return f"{setting} {'default' if value is None else value}"


def _axis(
    record: type[Record], setting: str, values: list[Any] | dict[str, Any]
) -> list[tuple[str, str, Any]]:
    known = _settings_of(record)
    path = _ALIASES.get(setting) or known.get(setting)
    if path not in known.values():
        raise unknown_choice("grid setting", setting, [name for name in known if "." not in name])
    assert path
    if not values:
        raise InputError(f"grid: {setting} has no values.")
    if isinstance(values, dict):
        return [(label, path, value) for label, value in values.items()]
    labels = [label_of(path, value) for value in values]
    if len(set(labels)) < len(labels):
        raise InputError(
            f"grid: two values of {setting} would give their runs the same name. Remove one, or "
            "name each, as in {first: VALUE, second: VALUE}."
        )
    several = len(values) > 1
    return [(label if several else "", path, v) for label, v in zip(labels, values, strict=True)]


def _settings_of(record: type[Record], prefix: str = "") -> dict[str, str]:
    """Each setting's dotted path, by that path and by its last part."""
    known: dict[str, str] = {}
    for name, field in record.model_fields.items():
        if not prefix and name in _NOT_SETTINGS:
            continue
        kind = field.annotation
        if isinstance(kind, type) and issubclass(kind, Record):
            known = _settings_of(kind, f"{prefix}{name}.") | known
        else:
            known |= {name: prefix + name, prefix + name: prefix + name}
    return known


def _set(fields: dict[str, Any], path: str, value: object) -> None:
    *parents, last = path.split(".")
    for parent in parents:
        fields = fields.setdefault(parent, {})
    fields[last] = value
