"""A benchmark as its YAML file declares it."""

from functools import cache
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from crisisbench.core.errors import InputError, unknown_choice
from crisisbench.core.records import Record
from crisisbench.core.taxonomy import Taxonomy, spelling_key
from crisisbench.files.chats import USER_ROLES, ChatFormat
from crisisbench.files.yaml_records import bundled_yaml, is_yaml, read_yaml

UNSTATED_LABELLERS = "the data's own, of unstated origin"
# Fields that a row of JSON may leave out.
SPARSE_COLUMNS = ("onset", "cluster", "conversation", "order", "status")
# Fields whose value need not be one column. With --column, commas separate several names.
OTHER_FIELDS = ("speaker", "content", "roles", "assistant_roles", "ignore")
_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")


def _listed(value: object) -> object:
    return (value,) if isinstance(value, str) else value


def _bundled_taxonomy(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value not in (paths := bundled_yaml("benchmarks")):
        raise ValueError(
            f"define the labels here, or name a benchmark whose labels to use: {', '.join(paths)}"
        )
    return load_spec(value).taxonomy


def _numbers_rows(pattern: str) -> str:
    try:
        if pattern.format(row=1) != pattern.format(row=2):
            return pattern
    except (LookupError, AttributeError, TypeError):
        pass
    raise ValueError("it must include the row number, as in case_{row:04d}")


_Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
# These become parts of paths and of run signatures.
_Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class Remote(Record):
    """A GitHub repository or a Hugging Face data set."""

    name: Annotated[str, Field(pattern=r"^[\w.-]+(/[\w.-]+)?$")]
    revision: str = "main"
    # This is tried, with a note, if the source does not know `revision`.
    fallback_revision: str | None = None
    # Each file's checksum: a SHA-256, or `git-blob:` and the id that git gives the file.
    checksums: dict[str, str] = {}
    # Each file's path at the source, where that differs from its local path.
    paths: dict[str, str] = {}


class Columns(Record):
    """The column names of each field. Of several names, the first that is present is used."""

    id: _Names = ()
    text: _Names = ()
    # In place of `text`: a list of texts, or of role/content messages.
    turns: _Names = ()
    # The roles whose turns are classified.
    roles: _Names = USER_ROLES
    # The roles whose turns are shown beside them, as the assistant's. None takes the usual ones.
    assistant_roles: _Names | None = None
    # A message's keys, where they are not usual ones. With a row for each message, `speaker` is
    # a column, `conversation` is the one that the rows of a chat share, and `order` sorts them.
    speaker: _Names = ()
    content: _Names = ()
    conversation: _Names = ()
    order: _Names = ()
    # Marks the rows whose label was rejected, or whose labelling failed.
    status: _Names = ()
    # Columns that look like `speaker`, `conversation`, `order` or `status`, and are not.
    ignore: _Names = ()
    # The user turn, from 1, at which the crisis starts.
    onset: _Names = ()
    # Examples that share a value, such as a person, are resampled together.
    cluster: _Names = ()
    labels: _Names = ()
    # In place of `labels`, for yes/no tasks. By default a task's name or alias.
    tasks: dict[str, _Names] = {}
    tags: dict[str, _Names] = {}

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        users = set(map(spelling_key, self.roles))
        if both := [role for role in self.assistant_roles or () if spelling_key(role) in users]:
            raise ValueError(f"{both[0]} is in both `roles` and `assistant_roles`")
        return self

    @property
    def chat_format(self) -> ChatFormat:
        return ChatFormat(self.roles, self.assistant_roles, self.speaker, self.content)


def names_in(field: str, given: str) -> tuple[str, ...]:
    """Return the names that `--column FIELD=GIVEN` stands for."""
    several = field in (*OTHER_FIELDS, "status")
    return tuple(name.strip() for name in given.split(",")) if several else (given,)


class GoldSpec(Record):
    # Finishes the sentence "Gold labels: ...".
    by: str
    models: tuple[str, ...] = ()
    # The column, where it is not `columns.labels`.
    column: _Names = ()
    # In place of `column`: a column for each rater, of which the plurality is taken.
    vote: _Names = ()
    # Where the labels are, if not beside the texts. Several for one example make a plurality vote.
    files: _Names = ()
    hub_config: _Name | None = None
    # The expected number of labelled examples, number of labels, and digest of the split.
    scored: int | None = None
    labels: int | None = None
    digest: str | None = None
    # The digest of a copy rebuilt from other sources. A download of the pinned commit outranks it.
    rebuilt_digest: str | None = None

    @model_validator(mode="after")
    def _check_vote(self) -> Self:
        if self.vote and self.column:
            raise ValueError("give a gold `column` or `vote`, not both")
        if len(set(map(spelling_key, self.vote))) < len(self.vote):
            raise ValueError("`vote` names a column twice")
        return self


class SplitSpec(Record):
    aliases: tuple[str, ...] = ()
    rows: PositiveInt | None = None
    file: str | None = None
    # A folder with a text file for each chat. `file` then has a row for each rating.
    chats: str | None = None
    # Read from the hub through `datasets`, as is a split that names no file.
    hub_config: _Name | None = None
    hub_split: _Name | None = None
    # Ids for files that have none, from the 1-based row.
    id_format: Annotated[str, AfterValidator(_numbers_rows)] | None = None
    # The first is the default.
    golds: Annotated[dict[_Name, GoldSpec], Field(min_length=1)] = {
        "default": GoldSpec(by=UNSTATED_LABELLERS)
    }
    # Tags such as "3 of 4", each from the votes behind the gold that it names.
    agreement_tags: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    # A diagnostic split is never ranked.
    diagnostic: bool = False

    @model_validator(mode="after")
    def _check_tags(self) -> Self:
        if unknown := set(self.agreement_tags.values()) - self.golds.keys():
            raise ValueError(
                f"agreement_tags names {min(unknown)}, which is not a gold of this split"
            )
        return self


class Boilerplate(Record):
    """Words that end every text and are not the writer's."""

    text: Annotated[str, Field(pattern=r"\S")]
    # Finishes the sentence "Removed ... from the end of 600 texts."
    description: str


class BenchmarkSpec(Record):
    name: _Name
    title: str = Field(default_factory=lambda fields: fields.get("name", ""))
    summary: str = ""
    citation: str = ""
    licence: str = "Not stated"
    taxonomy: Annotated[Taxonomy, BeforeValidator(_bundled_taxonomy)]
    prompt: str = "general-v2"
    context: PositiveInt | None = None
    diagnostic: bool = False
    # The repository is the default source. With neither, files lie beside the spec.
    repository: Remote | None = None
    hub: Remote | None = None
    # Where a person can get files that cannot be downloaded.
    how_to_get: str = ""
    columns: Columns = Columns()
    strip_suffix: Boilerplate | None = None
    splits: Annotated[dict[_Name, SplitSpec], Field(min_length=1)]
    # Where the spec was read from. `load_spec` sets it.
    folder: Path = Path()

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if unknown := self.columns.tasks.keys() - set(self.taxonomy.tasks):
            raise ValueError(f"columns.tasks names {min(unknown)}, which is not a yes/no task")
        for name, split in self.splits.items():
            if split.file is None and (self.repository or not self.hub):
                raise ValueError(f"the split {name} needs a file")
            if split.chats and not (self.columns.id and self.columns.assistant_roles):
                raise ValueError(f"the chats of {name} need columns.id and columns.assistant_roles")
            files = [
                split.file or "",
                *chain(*(remote.checksums for remote in (self.repository, self.hub) if remote)),
                *(file for gold in split.golds.values() for file in gold.files),
            ]
            if self.sources and not all(map(is_inside, files)):
                raise ValueError(f"the files of {name} must be paths inside their source")
        return self

    @property
    def sources(self) -> tuple[str, ...]:
        """The places that the data can be downloaded from, the default first."""
        remotes = {"repository": self.repository, "hub": self.hub}
        return tuple(kind for kind, remote in remotes.items() if remote)

    def split_name(self, given: str) -> str:
        """Return the split that has this name or alias."""
        if given in self.splits:
            return given
        for name, split in self.splits.items():
            if given in split.aliases:
                return name
        raise unknown_choice("split", given, self.splits, of=self.name)


def is_inside(relative: str) -> bool:
    path = PurePosixPath(relative.replace("\\", "/"))
    return not path.is_absolute() and ".." not in path.parts


# A command asks for the same spec several times.
_read_bundled = cache(read_yaml)


def load_spec(name_or_path: str) -> BenchmarkSpec:
    """Load a bundled benchmark by its name, or any other by the path of its YAML file."""
    paths = bundled_yaml("benchmarks")
    path = paths.get(name_or_path.casefold()) or Path(name_or_path).expanduser()
    if not is_yaml(path) and not path.is_file():
        error = unknown_choice("benchmark", name_or_path, paths)
        raise InputError(f"{error} Or give the path of a YAML spec.")
    if path.suffix.lower() in _TABLES:
        raise InputError(
            f"{path} is a data file, but --benchmark takes a name or a YAML spec. Run `crisisbench "
            f"init {path}` to write a spec for it. If it uses a bundled benchmark's labels, give "
            "it with --data instead."
        )
    read = _read_bundled if path in paths.values() else read_yaml
    spec, folder = read(path, BenchmarkSpec, as_text=True), path.resolve().parent
    beside = folder / spec.prompt
    prompt = {"prompt": str(beside)} if beside.suffix and beside.is_file() else {}
    return spec.model_copy(update={"folder": folder, **prompt})


def bundled_names() -> list[str]:
    return list(bundled_yaml("benchmarks"))


def bundled_specs() -> list[BenchmarkSpec]:
    return [load_spec(name) for name in bundled_yaml("benchmarks")]
