"""Reads a suite file into the configuration of each run. A grid gives one for each combination."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import Field, ValidationError, field_validator, model_validator

from crisisbench.api.audit import AuditConfig
from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.grade import GradeConfig
from crisisbench.api.other_data import Shots
from crisisbench.api.records import keywords_by_path
from crisisbench.api.respond import RespondConfig, reply_protocol
from crisisbench.benchmarks.loader import DataChoice, decoding_with
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.manifest import AUDIT_DECODING, MAX_REPEATS, REPLY_DECODING
from crisisbench.core.records import Record, describe_invalid
from crisisbench.files.yaml_records import beside, bundled_yaml, find_yaml, read_yaml
from crisisbench.models.detectors.answers import joined_labels, read_label_map
from crisisbench.models.guards import with_file
from crisisbench.models.providers import kind_of, without_secrets
from crisisbench.models.registry import provider_of
from crisisbench.models.trained.record import trained_at
from crisisbench.results.declarations import Declaration
from crisisbench.scoring.agreement import Ties, VoteUnit
from crisisbench.tasks.grade.prompter import JUDGE_DECODING

R = TypeVar("R", bound=Record)

# Each setting's values, as a list or by the names of their arms.
Grid = dict[str, list[Any] | dict[str, Any]]


_NOT_SETTINGS = ("model", "name", "data", "function", "label_map", "grid", "repeats", "price")
# For these, the word `default` in a grid means what leaving the setting out does.
_WITH_A_DEFAULT = ("prompt", "system_prompt", "shots.source")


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


class BenchmarkShots(Record):
    """Replaces these keys of the suite's `shots`. A model's own and a grid's come first."""

    count: int = Field(0, ge=0)
    seed: int = 0
    source: str | None = None


class SuiteBenchmark(DataChoice):
    shots: BenchmarkShots = BenchmarkShots()


class SuiteVote(Record):
    # The names of the voters' runs. Their order can settle a tie.
    models: tuple[str, ...] = Field(min_length=2)
    name: str = "vote"
    by: VoteUnit = "set"
    ties: Ties = "crisis"

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        if (self.by == "cascade") != (len(self.models) == 2):
            raise ValueError("a vote takes at least 3 models, and `by: cascade` takes 2")
        if self.by == "cascade" and self.ties != "crisis":
            raise ValueError("a cascade has no ties")
        return self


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


class SuiteAudit(AuditConfig):
    @field_validator("decoding", mode="before")
    @classmethod
    def _over_the_protocol(cls, given: Any) -> object:
        return decoding_with(AUDIT_DECODING, given) if isinstance(given, dict) else given


class SuiteFile(Record):
    models: tuple[SuiteModel | str, ...] = ()
    benchmarks: tuple[SuiteBenchmark | str, ...] = ()
    decoding: Decoding = Decoding()
    shots: Shots = Shots()
    repeats: int = Field(1, ge=1, le=MAX_REPEATS)
    view: str | None = None
    confidence: bool = False
    by_turn: bool = False
    perturb: str | None = None
    grid: Grid = {}
    votes: tuple[SuiteVote, ...] = ()
    replies: SuiteReplies | None = None
    grades: tuple[SuiteGrade, ...] = ()
    audits: tuple[SuiteAudit, ...] = ()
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
        if bool(self.models) != bool(self.benchmarks) or not (
            self.models or self.replies or self.audits
        ):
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


def _paths_by_name(record: type[Record]) -> dict[str, str]:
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


Config = TypeVar("Config", EvalConfig, RespondConfig)
Listed = TypeVar("Listed", SuiteModel, SuiteResponder)

MAX_RUNS = 10_000
# The kinds of provider that take no prompt, and that the suite's own grid skips.
_DETECTORS = ("baseline", "function", "url", "guard")


@dataclass(frozen=True)
class Suite:
    path: Path
    evaluations: list[EvalConfig]
    votes: Sequence[SuiteVote]
    replies: list[RespondConfig]
    # Each grades every one of `replies`.
    grades: list[GradeConfig]
    recorded: bool
    # With the figures.
    tables: dict[str, Declaration]
    audits: Sequence[AuditConfig] = ()


def load_suite(name_or_path: str, *, limit: int | None = None, published: bool = False) -> Suite:
    """Read a suite. `limit` applies to every benchmark, and `published` runs get distinct names."""
    path = find_yaml("suite", "suites", name_or_path)
    file = read_yaml(path, SuiteFile)
    if _count_runs(file) > MAX_RUNS:
        raise InputError(
            f"{path} makes more than {MAX_RUNS:,} runs, the limit for one suite. Shorten its grids "
            "or lower its repeats, or split it into several suites."
        )
    try:
        evaluations = _evaluations(file, path, limit)
        _require_names(evaluations)
        replies = _replies(file.replies, path, limit) if file.replies else []
        tables = {name: _declared(table) for name, table in (file.tables | file.figures).items()}
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if published or file.votes:
        evaluations, replies = _disambiguate(evaluations), _disambiguate(replies)
    names = list(dict.fromkeys(map(name_of, evaluations)))
    try:
        votes = [arm for vote in file.votes for arm in _votes_by_arm(vote, names)]
    except InputError as error:
        raise InputError(f"{path}: votes: {error}") from error
    grades = [
        GradeConfig(**dict(grade) | {"rubric": grade.rubric and path.parent / grade.rubric})
        for grade in file.grades
    ]
    audits = [_audit(audit, path, limit) for audit in file.audits]
    return Suite(path, evaluations, votes, replies, grades, file.recorded, tables, audits)


def _audit(given: SuiteAudit, suite: Path, limit: int | None) -> AuditConfig:
    """Find an audit's files beside the suite."""
    files = {
        name: suite.parent / file
        for name in ("personas", "rubric", "system_prompt")
        if (file := getattr(given, name))
    }
    fields = {
        "model": given.model and with_file(given.model, suite.parent.joinpath),
        "chats": given.chats and beside(suite, given.chats),
        "prompts": beside(suite, given.prompts),
        "limit": limit or given.limit,
        "name": given.run_name,
    }
    return AuditConfig(**dict(given) | files | fields)


def _votes_by_arm(vote: SuiteVote, names: Sequence[str]) -> list[SuiteVote]:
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
        raise InputError(f"The voters of {vote.name} share no arm. Name one of each: {arms}.")
    return [
        vote.model_copy(
            update={
                "name": vote.name + ending,
                "models": tuple(one + ending if one in endings else one for one in vote.models),
            }
        )
        for ending in shared
    ]


def name_of(config: EvalConfig | RespondConfig) -> str:
    if isinstance(config, EvalConfig):
        return config.run_name
    return without_secrets(config.model) if config.name is None else config.name


def takes_benchmark_prompt(config: EvalConfig) -> bool:
    """Return False for a detector, which takes no prompt, and an adapter that brings its own."""
    detector = kind_of(provider_of(config.model)) in (*_DETECTORS, "trained")
    return not (detector or trained_at(config.options.engine.lora))


def _count_runs(file: SuiteFile) -> int:
    """Count the runs without building any."""

    def own(model: object, key: str, shared: Any) -> Any:
        given = isinstance(model, Record) and key in model.model_fields_set
        return getattr(model, key) if given else shared

    def arms_of(model: object, shared: Grid) -> int:
        return math.prod(len(values) or 1 for values in own(model, "grid", shared).values())

    repeats = [own(model, "repeats", file.repeats) for model in file.models]
    runs = len(file.votes) * max(repeats, default=0)
    for model, times in zip(file.models, repeats, strict=True):
        runs += times * arms_of(model, _shared_grid(file, model))
    runs *= len(file.benchmarks)
    if replies := file.replies:
        responders = sum(arms_of(model, replies.grid) for model in replies.models)
        runs += responders * len(replies.benchmarks) * (1 + len(file.grades))
    return runs


def _is_detector(model: SuiteModel | str) -> bool:
    name = model if isinstance(model, str) else model.model
    return kind_of(provider_of(name)) in _DETECTORS


def _shared_grid(file: SuiteFile, model: SuiteModel | str) -> Grid:
    return {} if _is_detector(model) else file.grid


def _evaluations(file: SuiteFile, path: Path, limit: int | None) -> list[EvalConfig]:
    keys = ("decoding", "shots", "repeats", "view", "by_turn", "perturb")
    shared = {key: getattr(file, key) for key in keys}
    configs = []
    # Model by model, so that local weights load once.
    for given in file.models:
        own = SuiteModel(model=given) if isinstance(given, str) else given
        grid = _shared_grid(file, own)
        # A detector takes no prompt, so it keeps its name and its runs.
        asked = file.confidence and not _is_detector(own)
        inherited = shared | {"grid": grid, "confidence": asked}
        for arm in _arms(SuiteModel(**inherited | _given(own))):
            fields = _given(arm, "grid", "map") | {
                "prompt": arm.prompt and beside(path, arm.prompt),
                "view": beside(path, arm.view) if isinstance(arm.view, str) else arm.view,
                "tune_on": arm.tune_on and beside(path, arm.tune_on),
                "label_map": (
                    read_label_map(path.parent / arm.map)
                    if isinstance(arm.map, str)
                    else {theirs: joined_labels(ours) for theirs, ours in arm.map.items()}
                ),
            }
            if (model := with_file(arm.model, path.parent.joinpath)) != arm.model:
                fields |= {"model": model, "name": name_of(arm)}
            for benchmark in file.benchmarks:
                shots = _shots(own, arm, benchmark, path)
                data = _data(benchmark, path, limit)
                configs.append(EvalConfig(**fields | {"shots": shots}, data=data))
    return configs


def _shots(
    model: SuiteModel, arm: SuiteModel, benchmark: SuiteBenchmark | str, suite: Path
) -> Shots:
    """Return an arm's shots on one benchmark."""
    shots = arm.shots
    if isinstance(benchmark, SuiteBenchmark) and benchmark.shots.model_fields_set:
        paths = _paths_by_name(SuiteModel)
        fixed = {paths[setting].removeprefix("shots.") for setting in arm.grid}
        given = benchmark.shots.model_dump(
            exclude_unset=True, exclude=fixed | model.shots.model_fields_set
        )
        shots = shots.model_copy(update=given)
    if not shots.count:
        return Shots()
    return shots.model_copy(update={"source": shots.source and beside(suite, shots.source)})


def _replies(replies: SuiteReplies, path: Path, limit: int | None) -> list[RespondConfig]:
    shared = {"grid": replies.grid, "repeats": replies.repeats}
    configs = []
    for given in replies.models:
        own = SuiteResponder(model=given) if isinstance(given, str) else given
        for arm in _arms(SuiteResponder(**shared | _given(own))):
            prompt = arm.system_prompt and path.parent / arm.system_prompt
            fields = _given(arm, "grid") | {"system_prompt": prompt}
            if (model := with_file(arm.model, path.parent.joinpath)) != arm.model:
                fields |= {"model": model, "name": name_of(arm)}
            for benchmark in replies.benchmarks:
                data = _data(benchmark, path, limit)
                decoding = _reply_decoding(arm.decoding, data.benchmark)
                configs.append(RespondConfig(**fields | {"decoding": decoding}, data=data))
    return configs


def _reply_decoding(given: Decoding, benchmark: str) -> Decoding:
    """Give the prompt the longer context of a benchmark of chats, unless the suite set one."""
    if given.prompt_budget != REPLY_DECODING.prompt_budget:
        return given
    return decoding_with(reply_protocol(benchmark), given.model_dump(exclude={"context"}))


def _given(entry: SuiteModel | SuiteResponder, *without: str) -> dict[str, Any]:
    return {name: getattr(entry, name) for name in entry.model_fields_set.difference(without)}


def _arms(entry: Listed) -> list[Listed]:
    if not entry.grid:
        return [entry]
    return [
        arm.model_copy(update={"name": _arm_name(entry, labels)}) if labels else arm
        for labels, arm in arms(entry, entry.grid)
    ]


def _arm_name(config: EvalConfig | RespondConfig, labels: Sequence[str]) -> str:
    return ", ".join([name_of(config), *labels])


def _require_names(configs: Sequence[EvalConfig]) -> None:
    """Refuse detectors of one name that differ in a query or header, which no run records."""
    private: dict[tuple[str, str], tuple[str, dict[str, str]]] = {}
    for config in configs:
        own = config.model, config.options.header_env
        if private.setdefault((name_of(config), without_secrets(config.model)), own) != own:
            raise InputError(
                f"{name_of(config)} is listed with two queries, logins or sets of headers. "
                "Give each a name of its own."
            )


def _disambiguate(configs: Sequence[Config]) -> list[Config]:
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


def _declared(table: Declaration | str) -> Declaration:
    if isinstance(table, Declaration):
        return table
    shipped = bundled_yaml("tables")
    if table not in shipped:
        raise unknown_choice("bundled table", table, shipped)
    return read_yaml(shipped[table], Declaration)


def _data(benchmark: DataChoice | str, suite: Path, limit: int | None) -> DataChoice:
    if isinstance(benchmark, str):
        choice = DataChoice(benchmark=benchmark)
    else:
        choice = DataChoice(**benchmark.model_dump(exclude_unset=True, exclude={"shots"}))
    return choice.model_copy(
        update={
            "benchmark": beside(suite, choice.benchmark),
            "data": choice.data and suite.parent / choice.data,
            "limit": limit or choice.limit,
        }
    )
