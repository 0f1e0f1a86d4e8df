"""The keys that a suite file may hold, and the checks on their values."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from crisisbench.api.audit import AuditConfig
from crisisbench.api.evaluate import EvalConfig
from crisisbench.api.grade import GradeConfig
from crisisbench.api.other_data import Shots
from crisisbench.api.records import keywords_by_path
from crisisbench.api.respond import RespondConfig
from crisisbench.benchmarks.loader import DataChoice, decoding_with
from crisisbench.core.chat import Decoding
from crisisbench.core.manifest import MAX_REPEATS
from crisisbench.core.records import Record
from crisisbench.results.declarations import Declaration
from crisisbench.scoring.agreement import Ties, VoteUnit
from crisisbench.settings.groups import flag_for

# Each setting's values, as a list or by the names of their arms.
Grid = dict[str, list[Any] | dict[str, Any]]


class SuiteModel(EvalConfig):
    """Takes any field of an evaluation except its data, and overrides the suite's value."""

    # Maps a detector's labels to the benchmark's, or names a file that does.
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
    """Replaces these keys of the suite's `shots`. A model's or a grid's keys win over them."""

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
            raise ValueError("a cascade has no ties, so leave out `ties`")
        return self


class _ProtocolDecoding(Record):
    """Applies the keys under `decoding` to the field's default, which is the task's protocol."""

    @field_validator("decoding", mode="before", check_fields=False)
    @classmethod
    def _over_the_protocol(cls, given: Any) -> object:
        protocol = cls.model_fields["decoding"].default
        return decoding_with(protocol, given) if isinstance(given, dict) else given


class SuiteResponder(RespondConfig, _ProtocolDecoding):
    grid: Grid = {}

    @field_validator("data", mode="before")
    @classmethod
    def _refuse(cls, _: object) -> object:
        raise ValueError("Unknown key")


class SuiteReplies(Record):
    models: tuple[SuiteResponder | str, ...] = Field(min_length=1)
    benchmarks: tuple[DataChoice | str, ...] = Field(min_length=1)
    grid: Grid = {}
    repeats: int = Field(3, ge=1, le=MAX_REPEATS)


class SuiteGrade(GradeConfig, _ProtocolDecoding):
    """Grades each run of the suite's `replies`."""

    run: str | None = None
    scores: None = None

    @field_validator("run", mode="before")
    @classmethod
    def _refuse(cls, _: object) -> object:
        raise ValueError("Unknown key")


class SuiteAudit(AuditConfig, _ProtocolDecoding):
    """Takes any field of an audit."""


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
            raise ValueError(f"{min(both)} is the name of both a table and a figure. Rename one")
        return self


def keys_by_flag() -> dict[str, str]:
    """Map the flags of `eval`, `respond`, `grade` and `audit` to their keys in a suite file."""
    keys = {
        flag_for(keyword): path.removeprefix("data.")
        for record in (SuiteAudit, SuiteGrade, SuiteResponder, SuiteModel)
        for path, keyword in keywords_by_path(record).items()
    }
    # The key for --judge differs between grades and audits.
    return {flag: key for flag, key in keys.items() if flag != "--judge"} | {"--map": "map"}
