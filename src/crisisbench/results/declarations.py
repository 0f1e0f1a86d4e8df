"""Declarations of tables: their keys, where they are found, and checking them before a run."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import yaml
from pydantic import Field, model_validator

from crisisbench.benchmarks.loader import LocalData
from crisisbench.core.errors import InputError, name_some, unknown_choice
from crisisbench.core.examples import DataOrigin
from crisisbench.core.records import Record
from crisisbench.core.scores import group_parts
from crisisbench.core.spending import SPENDING_METRICS
from crisisbench.files.disk import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.results.models import ARM_SEPARATOR
from crisisbench.tasks.audit import AUDIT
from crisisbench.tasks.by_turn import BY_TURN
from crisisbench.tasks.classify.task import CLASSIFY
from crisisbench.tasks.grade import GRADE
from crisisbench.tasks.protocol import Task
from crisisbench.tasks.registry import TASKS
from crisisbench.tasks.respond import RESPOND

# The gold of runs on a `--data` file.
CUSTOM_GOLD = "custom"
# Each kind of table, with the task whose runs it shows. None serves any task.
_KINDS: dict[str, Task[Any] | None] = {
    **dict.fromkeys(
        ("scores", "tuning", "labels", "ensembles", "agreement", "tradeoffs"), CLASSIFY
    ),
    **dict.fromkeys(("grades", "grades_by_category", "calibration"), GRADE),
    "by_turn": BY_TURN,
    "audits": AUDIT,
    "replies": RESPOND,
    **dict.fromkeys(("benchmarks", "ablation", "figure", "macros")),
}
_TESTABLE = ("scores", "tuning", "tradeoffs", "by_turn", "grades")
_KEPT_HEADING = "# The declarations that these tables were made from. Written by crisisbench.\n"


class DataSelection(Record):
    """Whose runs a table shows. By default, the benchmark's own split and gold."""

    benchmark: str | None = None
    split: str | None = None
    gold: str | None = None
    # The name of the view that they were published on.
    view: str | None = None


class BenchmarkColumn(DataSelection):
    metric: str | None = None
    title: str | None = None


class MacroValue(Record):
    """One model's score, or its lead over the model `minus`."""

    model: str
    metric: str
    minus: str | None = None


class Declaration(DataSelection):
    """A table, a figure or a file of macros. docs/tables.md describes each key."""

    # Earlier releases had two layouts of table. The key is accepted and has no effect.
    format: Literal[1, 2] | None = None
    title: str = ""
    kind: str = "scores"
    # By default, those that suit the kind.
    metrics: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    # By default macro F1, or among grades the mean.
    sort_by: str | None = None
    measure: Literal["precision", "recall", "f1"] = "f1"
    models: tuple[str, ...] = ()
    # The model that each other is tested against, in columns of differences and p-values.
    against: str | None = None
    # In place of the generated sentences after the title.
    caption: str | None = None
    notes: tuple[str, ...] = ()
    # What to print in place of a model's, an arm's, a label's or a metric's name.
    names: dict[str, str] = {}
    # Patterns of models, by the heading that they stand under.
    groups: dict[str, tuple[str, ...]] = {}
    # Labels by a name for them, which `recall:NAME` then averages over.
    label_groups: dict[str, Annotated[tuple[str, ...], Field(min_length=1)]] = {}
    repeats: Literal["pooled", "separate"] = "pooled"
    spread: Literal["sd", "interval", "none"] = "sd"
    digits: int | None = Field(None, ge=0, le=6)
    reported: bool = True
    label: str | None = Field(None, pattern=r"^[A-Za-z0-9:._-]+$")
    wide: bool | None = None
    columns: tuple[BenchmarkColumn, ...] = ()
    across: str | None = None
    prefix: str | None = Field(None, pattern=r"^[A-Za-z]+$")
    values: dict[Annotated[str, Field(pattern=r"^[A-Za-z]+$")], MacroValue] = {}

    @model_validator(mode="after")
    def _test_only_rows_of_models(self) -> Self:
        if self.against and self.kind not in _TESTABLE:
            raise ValueError(
                f"`against` applies only to these kinds of table: {', '.join(_TESTABLE)}"
            )
        return self

    @model_validator(mode="before")
    @classmethod
    def _spell_out_groups(cls, given: Any) -> Any:
        """Replace `recall:NAME` by the metric of that group's labels, and keep NAME for titles."""
        groups = given.get("label_groups") if isinstance(given, dict) else None
        if not isinstance(groups, dict) or not isinstance(given.get("names", {}), dict):
            return given
        joined = {
            name: "+".join(map(str, labels))
            for name, labels in groups.items()
            if isinstance(labels, list | tuple)
        }
        metrics = {f"recall:{name}": f"recall:{labels}" for name, labels in joined.items()}

        def spelled(value: Any) -> Any:
            if isinstance(value, dict):
                return {metrics.get(key, key): spelled(inner) for key, inner in value.items()}
            if isinstance(value, list | tuple):
                return list(map(spelled, value))
            return metrics.get(value, value) if isinstance(value, str) else value

        fields = spelled(given)
        titles = {labels: str(name) for name, labels in joined.items()}
        return fields | {"names": titles | fields.get("names", {})}

    def matches(self, *names: str) -> bool:
        """Tell whether `models` matches any of these."""
        return any_match(self.models, names)

    @property
    def metrics_named(self) -> list[str]:
        return [*(self.metrics or ()), *(value.metric for value in self.values.values())]

    @property
    def task(self) -> Task[Any]:
        """Return the task of its kind. For a kind that serves any, the first metric decides."""
        if self.kind not in _KINDS:
            raise unknown_choice("kind", self.kind, _KINDS)
        named = [name for name in self.metrics_named if name not in SPENDING_METRICS]
        # Graded replies have every metric of ungraded ones.
        tasks = (task for task in TASKS.values() if task is not RESPOND)
        knowing = (task for task in tasks if named and task.find_metric(named[0]))
        return _KINDS[self.kind] or next(knowing, CLASSIFY)

    def of_column(self, column: BenchmarkColumn) -> Self:
        """Return the declaration of one column of a table by benchmark."""
        keys = {k: getattr(column, k) or getattr(self, k) for k in DataSelection.model_fields}
        if column.metric:
            keys |= {"metrics": (column.metric,), "sort_by": None}
        return self.model_copy(update=keys)

    def display_name(self, name: str, ending: str = "") -> str:
        """Apply `names`, which may rename the whole, or the model and each part of its arm."""
        names = self.names
        parts = (names.get(part, part) for part in name.split(ARM_SEPARATOR))
        return names.get(name + ending) or (names.get(name) or ARM_SEPARATOR.join(parts)) + ending


def any_match(patterns: Sequence[str], names: Sequence[str]) -> bool:
    """Match in any case. A name such as `gpt-5 [short]` also matches itself."""
    return any(
        name.casefold() == pattern.casefold() or fnmatchcase(name.casefold(), pattern.casefold())
        for name in names
        for pattern in patterns
    )


# A folder of YAML files, or a suite's `tables`.
Declarations = Path | Mapping[str, Declaration] | None


class _Kept(Record):
    tables: dict[str, Declaration]


@dataclass(frozen=True)
class FoundDeclarations:
    by_name: Mapping[str, Declaration]
    # The text of the copy that the results folder keeps, so that a plain check needs no flag.
    kept: str | None = None
    folder: Path | None = None

    def place(self, name: str) -> str:
        return str(self.folder / f"{name}.yaml") if self.folder else f"tables.{name}"


def kept_path(results: Path) -> Path:
    return results / "tables" / "declarations.yaml"


def find_declarations(results: Path, given: Declarations) -> FoundDeclarations:
    """Return those given, else those that the results folder keeps, else the bundled ones."""
    if isinstance(given, Path):
        by_name = _read_folder(given)
        return FoundDeclarations(by_name, _kept_text(by_name), given)
    if given is None and kept_path(results).exists():
        given = read_yaml(kept_path(results), _Kept).tables
    if given is not None:
        _check_names(given)
        return FoundDeclarations(given, _kept_text(given))
    folder = bundled("configs", "tables")
    return FoundDeclarations(_read_folder(folder), folder=folder)


def _read_folder(folder: Path) -> dict[str, Declaration]:
    found = {path.stem: read_yaml(path, Declaration) for path in sorted(folder.glob("*.yaml"))}
    if not found:
        raise InputError(f"{folder} has no table declarations. Each must be a .yaml file.")
    return found


def _check_names(declarations: Mapping[str, Declaration]) -> None:
    """Refuse a name that could not be a file's name on every system."""
    seen = set()
    for name in declarations:
        if not name[:1].isalnum() or not all(c.isalnum() or c in "-_. " for c in name):
            raise InputError(
                f"A table cannot be named {name!r}. Use letters, digits, - and _, and start with "
                "a letter or digit."
            )
        if name.casefold() in seen:
            raise InputError(
                f"Two tables have names that differ only in case: {name!r}. Rename one."
            )
        seen.add(name.casefold())


def _kept_text(declarations: Mapping[str, Declaration]) -> str:
    tables = {
        name: declared.model_dump(mode="json", exclude_unset=True)
        for name, declared in declarations.items()
    }
    return _KEPT_HEADING + yaml.safe_dump({"tables": tables}, sort_keys=False, width=100)


def resolve_data(
    declared: Declaration, origins: Sequence[tuple[str, DataOrigin]], local: LocalData
) -> tuple[str, str, str]:
    """Return the benchmark, split and gold, given the task and data of each run."""
    names = {data.benchmark for _, data in origins}
    published = [data for name, data in origins if name == declared.task.name]
    own_names = {data.benchmark for data in published}
    benchmark = declared.benchmark or _only("benchmark", own_names or {"cradle"})
    spec = local.specs.get(benchmark)
    if not spec and names and benchmark not in names:
        raise unknown_choice("benchmark", benchmark, sorted({*names, *local.specs}))
    if declared.task is AUDIT:
        # An audit is of personas or whole chats, and not of one of the spec's splits.
        spec = None
    published = [data for data in published if data.benchmark == benchmark]
    splits = {data.split for data in published}
    split = declared.split or _only("split", splits, default="test")
    split = spec.split_name(split) if spec else split
    golds = {data.gold for data in published if data.split == split}
    own = list(spec.splits[split].golds) if spec else []
    gold = declared.gold or _only("gold", golds, default=own[0] if own else "default")
    if spec and gold not in (*own, CUSTOM_GOLD):
        raise unknown_choice("gold", gold, own)
    return benchmark, split, gold


def _only(key: str, published: Collection[str], default: str | None = None) -> str:
    """Return the default, unless every published run has another value."""
    if default and (default in published or not published):
        return default
    if len(published) > 1:
        raise InputError(
            f"The table needs a `{key}`, because there are runs on several: "
            f"{name_some(sorted(published))}."
        )
    return next(iter(published))


class PlannedRun(NamedTuple):
    """What is known of a run before it is made."""

    name: str
    model: str
    task: str
    # With the labels of its view, if it has one.
    data: DataOrigin


def check_declarations(
    declarations: Mapping[str, Declaration], planned: Sequence[PlannedRun]
) -> None:
    """Raise for a name that the planned runs could not satisfy. With none, check the rest."""
    _check_names(declarations)
    for name, declared in declarations.items():
        try:
            for macro in declared.values:
                check_macro_name(macro)
            for own in list(map(declared.of_column, declared.columns)) or [declared]:
                _check_against(own, planned)
        except InputError as error:
            raise InputError(f"tables.{name}: {error}") from error


def _check_against(declared: Declaration, planned: Sequence[PlannedRun]) -> None:
    task = declared.task
    runs = [run for run in planned if run.task == task.name]
    if planned and (declared.columns or declared.kind != "benchmarks"):
        data = resolve_data(declared, [(run.task, run.data) for run in planned], LocalData())
        runs = [run for run in runs if (run.data.benchmark, run.data.split, run.data.gold) == data]
    runs = [run for run in runs if (run.data.view and run.data.view.name) == declared.view]
    for metric in filter(None, [*declared.metrics_named, declared.sort_by]):
        _check_metric(metric, task, runs)
    named = [name for value in declared.values.values() for name in (value.model, value.minus)]
    for model in filter(None, [*named, declared.against]) if planned else ():
        _check_model(model, declared, runs)


def _check_metric(metric: str, task: Task[Any], runs: Sequence[PlannedRun]) -> None:
    if not task.find_metric(metric):
        raise unknown_choice("metric", metric, task.metrics(None))
    taxonomies = [run.data.taxonomy for run in runs]
    labels = {label for taxonomy in taxonomies for label in (*taxonomy.labels, *taxonomy.types)}
    whole = metric.partition(":")[2] in labels
    for part in ([] if whole else group_parts(metric)) or [metric]:
        if labels and (label := part.partition(":")[2]) and label not in labels:
            raise unknown_choice("label", label, sorted(labels))


def _check_model(model: str, declared: Declaration, runs: Sequence[PlannedRun]) -> None:
    """Apply the rule of `TableRows.find` to the names that the rows will have."""
    titles = {run.name: declared.display_name(run.name) for run in runs}
    if model in (*titles, *titles.values()) or (
        declared.repeats == "separate" and model.rpartition("#")[0] in titles
    ):
        return
    found = {run.name for run in runs if model in (run.name.partition(ARM_SEPARATOR)[0], run.model)}
    if not found:
        raise unknown_choice("model", model, titles)
    if len(found) > 1 and not declared.models:
        raise InputError(
            f"{model!r} matches several rows: {'; '.join(sorted(found))}. Give one of these names."
        )


def check_macro_name(macro: str) -> None:
    if macro.startswith("end"):
        raise InputError(f'LaTeX reserves names that start with "end". Rename \\{macro}.')
    if macro in _latex_commands():
        raise InputError(
            f"LaTeX already defines \\{macro}. Choose another name, such as {macro}Score."
        )


@cache
def _latex_commands() -> set[str]:
    listed = bundled("configs", "latex_commands.txt").read_text("ascii")
    return set(re.sub("#.*", "", listed).split())
