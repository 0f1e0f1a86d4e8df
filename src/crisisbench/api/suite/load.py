"""Reads a suite file into the configuration of each run, and adds where its models run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.grade import GradeConfig
from crisisbench.api.respond import RespondConfig, reply_protocol
from crisisbench.api.suite.file import (
    Grid,
    SuiteFile,
    SuiteModel,
    SuiteReplies,
    SuiteResponder,
    SuiteVote,
    arms,
    differences,
)
from crisisbench.benchmarks.loader import DataChoice, decoding_with
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.events import Events
from crisisbench.core.manifest import REPLY_DECODING
from crisisbench.core.records import Record
from crisisbench.files.yaml_records import beside, bundled_yaml, find_yaml, read_yaml
from crisisbench.models.choice import ModelOptions
from crisisbench.models.detectors.answers import joined_labels, read_label_map
from crisisbench.models.guards import with_file
from crisisbench.models.providers import kind_of, without_secrets
from crisisbench.models.registry import has_presets, provider_of, resolve_name
from crisisbench.models.routing import route_options
from crisisbench.models.trained.record import trained_at
from crisisbench.results.declarations import Declaration

Config = TypeVar("Config", EvalConfig, RespondConfig)
Listed = TypeVar("Listed", SuiteModel, SuiteResponder)

MAX_RUNS = 10_000
# The kinds of provider that take no prompt, and that the suite's own grid skips.
_DETECTORS = ("baseline", "function", "url", "guard")


@dataclass(frozen=True)
class Suite:
    evaluations: list[EvalConfig]
    votes: Sequence[SuiteVote]
    replies: list[RespondConfig]
    # Each grades every one of `replies`.
    grades: list[GradeConfig]
    recorded: bool
    # With the figures.
    tables: dict[str, Declaration]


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
    for voter in (voter for vote in file.votes for voter in vote.models if voter not in names):
        raise InputError(f"{path}: votes: {unknown_choice('model', voter, names)}")
    grades = [
        GradeConfig(**dict(grade) | {"rubric": grade.rubric and path.parent / grade.rubric})
        for grade in file.grades
    ]
    return Suite(evaluations, file.votes, replies, grades, file.recorded, tables)


def name_of(config: EvalConfig | RespondConfig) -> str:
    if isinstance(config, EvalConfig):
        return config.run_name
    return without_secrets(config.model) if config.name is None else config.name


def takes_benchmark_prompt(config: EvalConfig) -> bool:
    """A detector takes no prompt, and a trained adapter brings its own."""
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


def _shared_grid(file: SuiteFile, model: SuiteModel | str) -> Grid:
    name = model if isinstance(model, str) else model.model
    return {} if kind_of(provider_of(name)) in _DETECTORS else file.grid


def _evaluations(file: SuiteFile, path: Path, limit: int | None) -> list[EvalConfig]:
    keys = ("decoding", "shots", "repeats", "view", "by_turn", "perturb")
    shared = {key: getattr(file, key) for key in keys}
    configs = []
    # Model by model, so that local weights load once.
    for given in file.models:
        own = SuiteModel(model=given) if isinstance(given, str) else given
        grid = _shared_grid(file, own)
        for arm in _arms(SuiteModel(**shared | {"grid": grid} | _given(own))):
            source = arm.shots.source
            fields = _given(arm, "grid", "map") | {
                "prompt": arm.prompt and beside(path, arm.prompt),
                "shots": arm.shots.model_copy(update={"source": source and beside(path, source)}),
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
            configs += [EvalConfig(**fields, data=_data(b, path, limit)) for b in file.benchmarks]
    return configs


def _replies(replies: SuiteReplies, path: Path, limit: int | None) -> list[RespondConfig]:
    shared = {"grid": replies.grid, "repeats": replies.repeats}
    configs = []
    for given in replies.models:
        own = SuiteResponder(model=given) if isinstance(given, str) else given
        for arm in _arms(SuiteResponder(**shared | _given(own))):
            prompt = arm.system_prompt and path.parent / arm.system_prompt
            fields = _given(arm, "grid") | {"system_prompt": prompt}
            for benchmark in replies.benchmarks:
                data = _data(benchmark, path, limit)
                decoding = _reply_decoding(arm.decoding, data.benchmark)
                configs.append(RespondConfig(**fields | {"decoding": decoding}, data=data))
    return configs


def _reply_decoding(given: Decoding, benchmark: str) -> Decoding:
    """Where the prompt has the protocol's room, a benchmark of chats may give it more."""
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
    """No run records a query or a header, so two such detectors would pass for repeats of one."""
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
    choice = DataChoice(benchmark=benchmark) if isinstance(benchmark, str) else benchmark
    return choice.model_copy(
        update={
            "benchmark": beside(suite, choice.benchmark),
            "data": choice.data and suite.parent / choice.data,
            "limit": limit or choice.limit,
        }
    )


class Connections:
    """A model with an address or key of its own in the file takes neither from the command."""

    def __init__(
        self, suite: Suite, options: ModelOptions, open_url: str | None, events: Events
    ) -> None:
        self._open_url = open_url
        configs: list[EvalConfig | RespondConfig] = [*suite.evaluations, *suite.replies]
        if open_url and not any(map(self._is_served, configs)):
            events.warn("--open-url has no effect: this suite has no vllm: or hf: model.")
        free = [c.model for c in configs if _is_free(c.options) and not self._is_served(c)]
        free += [judge for g in suite.grades if _is_free(g.options) for judge in g.judges]
        if options.preset and not any(map(has_presets, free)):
            events.warn("--preset has no effect: no model of this suite has presets.")
            options = options.model_copy(update={"preset": None})
        if not free and (options.base_url or options.api_key_env):
            raise InputError(
                "Each model of this suite has its own address or key. "
                "Leave out --base-url and --api-key-env."
            )
        self._routed = route_options(free, options, events.warn)

    def of_model(self, config: Config) -> Config:
        if not self._is_served(config):
            options = self._added(config.options, [config.model])
            return config.model_copy(update={"options": options})
        engine = config.options.engine
        given = engine.model_dump(exclude_defaults=True).keys()
        if changes := given - {"tensor_parallel_size", "batch_size"}:
            raise InputError(
                f"{config.model} sets {min(changes)}, which --open-url cannot pass to a server. "
                "List it as compatible:MODEL, with its base_url."
            )
        _, model, listing = resolve_name(config.model)
        template = listing.chat_template_kwargs if listing else {}
        served = ModelOptions(
            base_url=self._open_url,
            timeout=config.options.timeout,
            chat_template_kwargs=template | config.options.chat_template_kwargs,
        )
        name = config.name or config.model
        return config.model_copy(
            update={"model": f"compatible:{model}", "name": name, "options": served}
        )

    def of_judges(self, config: GradeConfig) -> GradeConfig:
        return config.model_copy(update={"options": self._added(config.options, config.judges)})

    def _is_served(self, config: EvalConfig | RespondConfig) -> bool:
        return bool(self._open_url) and kind_of(provider_of(config.model)) == "open"

    def _added(self, own: ModelOptions, models: Sequence[str]) -> ModelOptions:
        for model in models if _is_free(own) else ():
            own = own.model_copy(update=self._routed[model].model_dump(exclude_defaults=True))
        return own


def _is_free(options: ModelOptions) -> bool:
    return not (options.base_url or options.api_key_env)
