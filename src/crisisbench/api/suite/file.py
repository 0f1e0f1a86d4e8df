"""The keys of a suite file, and its grids: one arm for each combination of settings."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import Field, ValidationError, field_validator, model_validator

from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.grade import GradeConfig
from crisisbench.api.records import keywords_by_path
from crisisbench.api.respond import RespondConfig
from crisisbench.api.shots import Shots
from crisisbench.benchmarks.loader import DataChoice, decoding_with
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.manifest import MAX_REPEATS, REPLY_DECODING
from crisisbench.core.records import Record, describe_invalid
from crisisbench.results.declarations import Declaration
from crisisbench.scoring.voting import Ties, VoteUnit
from crisisbench.tasks.grade.prompter import JUDGE_DECODING

R = TypeVar("R", bound=Record)

# Each setting's values, as a list or by the names of their arms.
Grid = dict[str, list[Any] | dict[str, Any]]


_NOT_SETTINGS = ("model", "name", "data", "function", "label_map", "grid", "repeats", "price")


class SuiteModel(EvalConfig):
    """Takes any field of an evaluation but its data, in place of the suite's."""

    # A detector's labels to the benchmark's, or a file of them.
    map: dict[str, str | list[str]] | str = {}
    grid: Grid = {}

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {
            key: value
            for key, value in given.items()
            if value is not None or key not in cls.model_fields
        }

    @field_validator("data", "function", "label_map", mode="before")
    @classmethod
    def _refuse(cls, _: object) -> object:
        raise ValueError("Unknown key")


class SuiteVote(Record):
    # The names of the voters' runs. Their order can settle a tie.
    models: tuple[str, ...] = Field(min_length=3)
    name: str = "vote"
    by: VoteUnit = "set"
    ties: Ties = "crisis"


class SuiteResponder(RespondConfig):
    grid: Grid = {}

    @field_validator("decoding", mode="before")
    @classmethod
    def _over_the_protocol(cls, given: Any) -> object:
        return decoding_with(REPLY_DECODING, given) if isinstance(given, dict) else given

    @field_validator("data", mode="before")
    @classmethod
    def _refuse(cls, _: object) -> object:
        raise ValueError("Unknown key")


class SuiteReplies(Record):
    models: tuple[SuiteResponder | str, ...] = Field(min_length=1)
    benchmarks: tuple[DataChoice | str, ...] = Field(min_length=1)
    grid: Grid = {}
    repeats: int = Field(3, ge=1, le=MAX_REPEATS)


class SuiteGrade(GradeConfig):
    """Grades each run of the suite's `replies`."""

    run: str | None = None
    scores: None = None

    @field_validator("decoding", mode="before")
    @classmethod
    def _over_the_protocol(cls, given: Any) -> object:
        return decoding_with(JUDGE_DECODING, given) if isinstance(given, dict) else given

    @field_validator("run", mode="before")
    @classmethod
    def _refuse(cls, _: object) -> object:
        raise ValueError("Unknown key")


class SuiteFile(Record):
    models: tuple[SuiteModel | str, ...] = ()
    benchmarks: tuple[DataChoice | str, ...] = ()
    decoding: Decoding = Decoding()
    shots: Shots = Shots()
    repeats: int = Field(1, ge=1, le=MAX_REPEATS)
    view: str | None = None
    by_turn: bool = False
    perturb: str | None = None
    grid: Grid = {}
    votes: tuple[SuiteVote, ...] = ()
    replies: SuiteReplies | None = None
    grades: tuple[SuiteGrade, ...] = ()
    # Whether the runs that bhh's authors recorded are published too.
    recorded: bool = False
    # A declaration, or the name of a bundled one.
    tables: dict[str, Declaration | str] = {}
    figures: dict[str, Declaration | str] = {}

    @field_validator("figures", mode="before")
    @classmethod
    def _default_to_a_figure(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {
            name: {"kind": "figure"} | keys if isinstance(keys, dict) else keys
            for name, keys in given.items()
        }

    @model_validator(mode="after")
    def _need_something_to_run(self) -> Self:
        if bool(self.models) != bool(self.benchmarks) or not (self.models or self.replies):
            missing = "benchmarks" if self.models else "models"
            raise ValueError(f"{missing}: list at least one")
        if self.grades and not self.replies:
            raise ValueError("grades: there are no `replies` to grade")
        if both := self.tables.keys() & self.figures.keys():
            raise ValueError(f"{min(both)} names both a table and a figure")
        return self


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
    known = _paths_by_name(record)
    if (path := known.get(setting)) is None:
        raise unknown_choice("grid setting", setting, [name for name in known if "." not in name])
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


def _paths_by_name(record: type[Record]) -> dict[str, str]:
    """A grid names a setting by its dotted path, the last part of that, or its keyword."""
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
