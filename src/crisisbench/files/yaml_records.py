"""Finds YAML files, and reads them into records."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, ClassVar, TypeVar, get_args

import yaml
from pydantic import ValidationError

from crisisbench.core.errors import InputError, did_you_mean, unknown_choice
from crisisbench.core.records import Record, describe_invalid
from crisisbench.files.disk import bundled, cannot_read
from crisisbench.files.rows import MAX_NESTING, MAX_YAML_BYTES, MAX_YAML_VALUES, too_large

R = TypeVar("R", bound=Record)

# The C loader is ten times as fast, and not every build of PyYAML has it.
_Safe: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Safe):  # type: ignore[misc]
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """Read each key as text, and refuse two equal keys, of which PyYAML keeps the last."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        self.flatten_mapping(node)
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                key.tag = self.DEFAULT_SCALAR_TAG
        return super().construct_mapping(node, deep)


class _TextLoader(_Loader):
    yaml_implicit_resolvers: ClassVar = {
        first: [(tag, form) for tag, form in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in _Safe.yaml_implicit_resolvers.items()
    }


def is_yaml(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


def bundled_yaml(folder: str) -> dict[str, Path]:
    """Return the files in a folder of configs/, by name."""
    return {path.stem: path for path in sorted(bundled("configs", folder).glob("*.yaml"))}


def find_yaml(kind: str, folder: str, name_or_path: str) -> Path:
    """Return the bundled file of that name, or else the path of the user's own."""
    shipped = bundled_yaml(folder)
    if name_or_path not in shipped and not is_yaml(name_or_path):
        raise unknown_choice(kind, name_or_path, [*shipped, "a YAML file"])
    return shipped.get(name_or_path) or Path(name_or_path).expanduser()


def beside(config: Path, name_or_path: str) -> str:
    """Resolve a path relative to the file that holds it. A bundled name, with no suffix, stays."""
    return str(config.parent / name_or_path) if Path(name_or_path).suffix else name_or_path


def read_mapping(path: Path, *, as_text: bool = False) -> dict[Any, Any]:
    """Read a YAML mapping. With `as_text`, labels such as `no` and `01` stay as written."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_YAML_BYTES + 1)
        if len(content) > MAX_YAML_BYTES:
            raise too_large(path, "the size of this YAML file", MAX_YAML_BYTES, "bytes")
        _check_size(content, path)
        document = yaml.load(content, _TextLoader if as_text else _Loader)
    except OSError as error:
        raise cannot_read(path, error) from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line} is not valid YAML: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not a YAML text file. Save it as UTF-8.") from error
    except ValueError as error:
        raise InputError(
            f"{path} has a value that looks like a date or a number, but is not a valid one. Put "
            "it in quotes."
        ) from error
    if not isinstance(document, dict):
        raise InputError(f"{path} must be YAML or JSON, with lines of `key: value`.")
    return document


@dataclass
class _Size:
    values: int = 0
    characters: int = 0
    levels: int = 0

    def add(self, part: "_Size") -> None:
        self.values += part.values
        self.characters += part.characters
        self.levels = max(self.levels, part.levels)


def _check_size(content: bytes, path: Path) -> None:
    """Measure the document before it is built. An alias counts as a copy of what it names."""
    anchored: dict[str | None, _Size] = {}
    unclosed: list[tuple[str | None, _Size]] = [(None, _Size())]
    for event in yaml.parse(content, _Safe):
        part = _Size()
        if isinstance(event, yaml.CollectionStartEvent):
            # An alias inside the collection that it names would nest without end.
            anchored[event.anchor] = _Size(levels=MAX_NESTING + 1)
            unclosed.append((event.anchor, _Size(values=1)))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, part = unclosed.pop()
            part.levels += 1
            anchored[anchor] = part
        elif isinstance(event, yaml.ScalarEvent):
            part = anchored[event.anchor] = _Size(1, len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            part = anchored.get(event.anchor, part)
        _, size = unclosed[-1]
        size.add(part)
        if len(unclosed) - 1 + size.levels > MAX_NESTING:
            raise too_large(path, "its nesting", MAX_NESTING, "levels")
        if size.values > MAX_YAML_VALUES:
            raise too_large(path, "its size with YAML aliases expanded", MAX_YAML_VALUES, "values")
        if size.characters > MAX_YAML_BYTES:
            raise too_large(path, "its size with YAML aliases expanded", MAX_YAML_BYTES, "bytes")


def read_yaml(path: Path, record: type[R], *, as_text: bool = False) -> R:
    """Read a record. Where it wants text, a word such as `no` or `1.10` stays as written."""
    document = read_mapping(path, as_text=as_text)
    try:
        return record.model_validate(document)
    except ValidationError as error:
        written = read_mapping(path, as_text=True)
        for problem in error.errors():
            if problem["type"] == "string_type" and isinstance(
                problem["input"], int | float | date
            ):
                _restore_text(document, written, problem["loc"])
    try:
        return record.model_validate(document)
    except ValidationError as error:
        unknown = (found["loc"] for found in error.errors() if found["type"] == "extra_forbidden")
        hint = _suggest_key(record, place) if (place := next(unknown, None)) else ""
        raise InputError(f"{path}: {describe_invalid(error)}.{hint}") from error


def _suggest_key(record: type[Record], place: Sequence[int | str]) -> str:
    """Suggest a key that is spelt like the unknown one, or the key that it belongs under."""
    *parents, key = map(str, place)
    keys = _keys_of(record)
    # A place also holds list positions and the names of a union's members, which are skipped.
    for parent in parents:
        keys = _keys_of(keys[parent]) if parent in keys else keys
    owner = next((name for name, kind in keys.items() if key in _keys_of(kind)), None)
    # A key such as `model` beside `models` is more likely misspelt than misplaced.
    if owner and not owner.startswith(key):
        return f" Does `{key}` belong under `{owner}`?"
    return did_you_mean(key, sorted(keys.keys() - {key}))


def _keys_of(kind: object) -> dict[str, object]:
    """Return the keys of the records in a type, each with its own type."""
    if isinstance(kind, type) and issubclass(kind, Record):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    return {name: own for member in get_args(kind) for name, own in _keys_of(member).items()}


def _restore_text(typed: Any, written: Any, place: Sequence[int | str]) -> None:
    """Copy one value from `written`. A place also names a union's members, which are skipped."""
    for part in place:
        in_list = isinstance(typed, list) and isinstance(part, int) and part < len(typed)
        if not (in_list or (isinstance(typed, dict) and part in typed)):
            continue
        if not isinstance(typed[part], dict | list):
            typed[part] = written[part]
            return
        typed, written = typed[part], written[part]
