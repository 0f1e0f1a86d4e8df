"""Loads a suite file into the configuration of each run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crisisbench.api.audit import AuditConfig
from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.grade import GradeConfig
from crisisbench.api.other_data import Shots
from crisisbench.api.respond import RespondConfig, reply_protocol
from crisisbench.api.suite.grid import (
    disambiguate,
    name_of,
    named_arms,
    paths_by_name,
    votes_by_arm,
)
from crisisbench.api.suite.schema import (
    Grid,
    SuiteAudit,
    SuiteBenchmark,
    SuiteFile,
    SuiteModel,
    SuiteReplies,
    SuiteResponder,
    SuiteVote,
)
from crisisbench.benchmarks.loader import DataChoice, decoding_with
from crisisbench.core.chat import Decoding
from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.manifest import REPLY_DECODING
from crisisbench.core.records import Record
from crisisbench.files.yaml_records import beside, bundled_yaml, find_yaml, read_yaml
from crisisbench.models.detectors.answers import joined_labels, read_label_map
from crisisbench.models.guards import with_file
from crisisbench.models.providers import kind_of, without_secrets
from crisisbench.models.registry import provider_of
from crisisbench.models.trained.record import trained_at
from crisisbench.results.declarations import Declaration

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
    # This includes the figures.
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
        evaluations, replies = disambiguate(evaluations), disambiguate(replies)
    names = list(dict.fromkeys(map(name_of, evaluations)))
    try:
        votes = [arm for vote in file.votes for arm in votes_by_arm(vote, names)]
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
    # The runs are ordered by model, so that local weights load once.
    for given in file.models:
        own = SuiteModel(model=given) if isinstance(given, str) else given
        grid = _shared_grid(file, own)
        # A detector takes no prompt, so it keeps its name and its runs.
        asked = file.confidence and not _is_detector(own)
        inherited = shared | {"grid": grid, "confidence": asked}
        for arm in named_arms(SuiteModel(**inherited | _given(own))):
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
        paths = paths_by_name(SuiteModel)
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
        for arm in named_arms(SuiteResponder(**shared | _given(own))):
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


def _require_names(configs: Sequence[EvalConfig]) -> None:
    """Refuse detectors of one name that differ in a query or header, which no run records."""
    private: dict[tuple[str, str], tuple[str, dict[str, str]]] = {}
    for config in configs:
        own = config.model, config.options.header_env
        if private.setdefault((name_of(config), without_secrets(config.model)), own) != own:
            raise InputError(
                f"{name_of(config)} is listed twice, with a different URL query, login or headers. "
                "Give each entry a different `name`."
            )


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
