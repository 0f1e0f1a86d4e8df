"""Chats that are kept as one text file each, beside a table with a row for each rating."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.errors import InputError, name_some
from crisisbench.files.cells import IdIndex, read_text, shown
from crisisbench.files.locations import cannot_read
from crisisbench.files.rows import Row


def chat_files(spec: BenchmarkSpec, folder: str | None) -> tuple[str, ...]:
    """A source cannot be listed, so its files are those that the spec pins."""
    if folder is None:
        return ()
    if remote := spec.repository or spec.hub:
        return tuple(file for file in remote.checksums if file.startswith(f"{folder}/"))
    found = sorted((spec.folder / folder).glob("[!.]*.txt"))
    if not found:
        raise InputError(f"{spec.folder / folder} holds no chat in a .txt file.")
    return tuple(f"{folder}/{path.name}" for path in found)


def with_chats(spec: BenchmarkSpec, rows: Sequence[Row], files: Sequence[Path]) -> list[Row]:
    """The first row of each chat, with the chat as its text. A file's name is the chat's id."""
    index = IdIndex([file.stem for file in files])
    first: dict[Path, Row] = {}
    for row in rows:
        if (place := index.place_of(name := read_text(row, "id"))) is None:
            raise row.error(f"there is no chat file for the id {shown(name)}.")
        first.setdefault(files[place], row)
    if unrated := [file.name for file in files if file not in first]:
        raise InputError(f"{rows[0].path} has no row for {name_some(unrated)}.")
    return [
        replace(row, cells=row.cells | {"id": file.stem, "text": _messages(spec, file)})
        for file, row in first.items()
    ]


def _messages(spec: BenchmarkSpec, file: Path) -> list[dict[str, str]]:
    """A turn starts the file or follows a blank line, with its role and a colon."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise cannot_read(file, error) from error
    except UnicodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    names = "|".join(map(re.escape, (*spec.columns.roles, *(spec.columns.assistant_roles or ()))))
    before, *parts = re.split(rf"(?:\A|\n[ \t]*\n)({names}):", text.strip())
    roles, contents = parts[::2], parts[1::2]
    # Plain text has no escapes. A role out of turn may be a line that the other speaker wrote.
    if before or len(set(roles)) != 2 or roles[2:] != roles[:-2]:
        raise InputError(
            f"{file} must hold two speakers who take turns, each turn after a blank line and "
            f"starting with its role, as in `{spec.columns.roles[0]}: Hello`. Give any other chat "
            "as role/content messages in a table."
        )
    return [{"role": role, "content": said} for role, said in zip(roles, contents, strict=True)]
