"""Finding a results folder's declarations: those given, those it keeps, or the bundled ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from crisisbench.core.errors import InputError
from crisisbench.core.records import Record
from crisisbench.files.locations import bundled
from crisisbench.files.yaml_records import read_yaml
from crisisbench.tasks.declarations import Declaration

# A folder of YAML files, or a suite's `tables`.
Declarations = Path | Mapping[str, Declaration] | None

_KEPT_HEADING = "# The declarations that these tables were made from. Written by crisisbench.\n"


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
        raise InputError(f"{folder} holds no table declaration, which is a .yaml file.")
    return found


def _check_names(declarations: Mapping[str, Declaration]) -> None:
    """Each becomes a file's name, on any system."""
    seen = set()
    for name in declarations:
        if not name[:1].isalnum() or not all(c.isalnum() or c in "-_. " for c in name):
            raise InputError(
                f"A table cannot be named {name!r}. Use letters, digits, - and _, and start with "
                "a letter or digit."
            )
        if name.casefold() in seen:
            raise InputError(f"Two tables are named {name!r}, apart from case. Rename one.")
        seen.add(name.casefold())


def _kept_text(declarations: Mapping[str, Declaration]) -> str:
    tables = {
        name: declared.model_dump(mode="json", exclude_unset=True)
        for name, declared in declarations.items()
    }
    return _KEPT_HEADING + yaml.safe_dump({"tables": tables}, sort_keys=False, width=100)
