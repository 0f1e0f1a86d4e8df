"""Expands a grid into its arms, one for each combination of settings, and names them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.records import keywords_by_path
from crisisbench.api.respond import RespondConfig
from crisisbench.api.suite.schema import Grid, SuiteModel, SuiteResponder, SuiteVote
from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.records import Record, describe_invalid
from crisisbench.models.providers import without_secrets

R = TypeVar("R", bound=Record)
Config = TypeVar("Config", EvalConfig, RespondConfig)
Listed = TypeVar("Listed", SuiteModel, SuiteResponder)

_NOT_SETTINGS = ("model", "name", "data", "function", "label_map", "grid", "repeats", "price")
# For these, the word `default` in a grid means what leaving the setting out does.
_WITH_A_DEFAULT = ("prompt", "system_prompt", "shots.source")


def arms(base: R, grid: Grid) -> Iterator[tuple[list[str], R]]:
    """Yield each combination, with a label for each setting that has several values."""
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
    """Return each configuration's labels for the settings in which they differ."""
    flat = [flatten(config.model_dump(mode="json")) for config in configs]
    paths = dict.fromkeys(path for settings in flat for path in settings)
    differing = [p for p in paths if any(other.get(p) != flat[0].get(p) for other in flat)]
    shown = [path for path in differing if not path.startswith(("repeats", "price", "name"))]
    shown = [path for path in shown if not is_connection(path)]
    return [[label_of(path, settings.get(path)) for path in shown] for settings in flat]


def is_connection(path: str) -> bool:
    """Return whether a setting says only where or how fast a model runs."""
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
    known = paths_by_name(record)
    if (path := known.get(setting)) is None:
        raise unknown_choice("grid setting", setting, [name for name in known if "." not in name])
    if not values:
        raise InputError(f"grid: {setting} has no values.")

    def meant(value: object) -> object:
        return None if value == "default" and path in _WITH_A_DEFAULT else value

    if isinstance(values, dict):
        return [(label, path, meant(value)) for label, value in values.items()]
    values = list(map(meant, values))
    labels = [label_of(path, value) for value in values]
    if len(set(labels)) < len(labels):
        raise InputError(
            f"grid: two values of {setting} would give their runs the same name. Remove one, or "
            "name each, as in {first: VALUE, second: VALUE}."
        )
    several = len(values) > 1
    return [(label if several else "", path, v) for label, v in zip(labels, values, strict=True)]


def paths_by_name(record: type[Record]) -> dict[str, str]:
    """Map each name of a setting to its path. A grid may use the path, its end or the keyword."""
    known: dict[str, str] = {}
    for path, keyword in keywords_by_path(record).items():
        if path.partition(".")[0] not in _NOT_SETTINGS:
            known = {path.rpartition(".")[2]: path, keyword: path} | known | {path: path}
    return known


def _set(fields: dict[str, Any], path: str, value: object) -> None:
    *parents, last = path.split(".")
    for parent in parents:
        fields = fields.setdefault(parent, {})
    fields[last] = value


def name_of(config: EvalConfig | RespondConfig) -> str:
    if isinstance(config, EvalConfig):
        return config.run_name
    return without_secrets(config.model) if config.name is None else config.name


def named_arms(entry: Listed) -> list[Listed]:
    if not entry.grid:
        return [entry]
    return [
        arm.model_copy(update={"name": _arm_name(entry, labels)}) if labels else arm
        for labels, arm in arms(entry, entry.grid)
    ]


def _arm_name(config: EvalConfig | RespondConfig, labels: Sequence[str]) -> str:
    return ", ".join([name_of(config), *labels])


def disambiguate(configs: Sequence[Config]) -> list[Config]:
    """Name entries that would share a name by what differs between them."""
    named = list(configs)
    alike: dict[tuple[str, str], list[int]] = {}
    for position, config in enumerate(configs):
        alike.setdefault((name_of(config), config.data.model_dump_json()), []).append(position)
    for positions in alike.values():
        group = [configs[position] for position in positions]
        for position, config, labels in zip(positions, group, differences(group), strict=True):
            if labels:
                named[position] = config.model_copy(update={"name": _arm_name(config, labels)})
    return named


def votes_by_arm(vote: SuiteVote, names: Sequence[str]) -> list[SuiteVote]:
    """Take a vote in each arm that its voters share. A voter that is one run joins every one."""
    endings = {
        voter: [name.removeprefix(voter) for name in names if name.startswith(f"{voter}, ")]
        for voter in vote.models
        if voter not in names
    }
    if not endings:
        return [vote]
    for voter in (voter for voter, own in endings.items() if not own):
        raise unknown_choice("model", voter, names)
    first, *others = endings.values()
    if not (shared := [ending for ending in first if all(ending in own for own in others)]):
        arms = name_some(voter + ending for voter, own in endings.items() for ending in own)
        raise InputError(
            f"The models in {vote.name} have no grid settings in common. List one run of each "
            f"model by its full name: {arms}."
        )
    return [
        vote.model_copy(
            update={
                "name": vote.name + ending,
                "models": tuple(one + ending if one in endings else one for one in vote.models),
            }
        )
        for ending in shared
    ]
