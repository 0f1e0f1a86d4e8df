"""Saves and loads runs. A folder is written once, whole, and again only if it is damaged."""

import codecs
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from itertools import zip_longest
from operator import attrgetter, not_
from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field, ValidationError
from pydantic_core import from_json

from crisisbench.core.chat import Reply
from crisisbench.core.errors import CrisisbenchError, InputError, name_some
from crisisbench.core.examples import Gold
from crisisbench.core.manifest import RUN_FORMAT, Manifest, Recipe
from crisisbench.core.records import (
    Record,
    Text,
    canonical_json,
    compact,
    describe_invalid,
    digest_of_list,
)
from crisisbench.core.runs import NO_TEXTS, BaseRun, Texts, digested_fields
from crisisbench.core.sequences import Keyed, Lazy, Spool
from crisisbench.files.disk import (
    cannot_read,
    home,
    remove_abandoned_drafts,
    staged,
    writable_home,
    write_text,
)
from crisisbench.store.upgrade import upgrade_manifest

R = TypeVar("R", bound=Record)
T = TypeVar("T")
RunT = TypeVar("RunT", bound=BaseRun)

MANIFEST = "manifest.json"
GOLD = "gold.jsonl"
REPLIES = "replies.jsonl"
CONVERSATIONS = "conversations.jsonl"
VERDICTS = "verdicts.jsonl"
RECIPE = "recipe.json"

REBUILD = "To rebuild the run, repeat the command that made it."
_MOST_GOLDS = 8
_checked_gold: dict[tuple[str, bytes], tuple[Gold, ...]] = {}


class _StoredReply(Record):
    id: str
    reply: Reply


class _StoredConversation(Record):
    id: str
    text: Text
    chat: bool = Field(False, exclude_if=not_)


def rows_file(run_type: type[BaseRun]) -> str:
    return f"{run_type.ROWS}.jsonl"


def save_run(run: BaseRun, texts: Texts = NO_TEXTS) -> Path:
    conversations = Lazy(
        lambda key: _StoredConversation(
            id=key, text=texts.conversations[key], chat=key in texts.chats
        ),
        sorted(texts.conversations),
    )
    files: dict[str, Sequence[Record]] = {
        rows_file(type(run)): run.rows,
        GOLD: run.gold,
        CONVERSATIONS: conversations,
        REPLIES: _stored(texts.replies),
        VERDICTS: _stored(texts.verdicts),
    }
    return _save(run.manifest, {name: rows for name, rows in files.items() if rows})


def save_recipe(folder: Path, recipe: Recipe) -> None:
    """Keep the recipe of the latest command that made this run, which knows where its files are."""
    remove_abandoned_drafts(folder)
    with suppress(InputError):
        if read_recipe(folder) == recipe:
            return
    with staged(folder / RECIPE) as draft:
        draft.write_text(recipe.model_dump_json(indent=2) + "\n", encoding="utf-8", newline="")


def read_recipe(folder: Path) -> Recipe | None:
    """Return None for a run that asked no model, or that was stored before runs had recipes."""
    if not (path := folder / RECIPE).exists():
        return None
    return validated(path, Recipe, read_json_object(path, advice=REBUILD), REBUILD)


def _stored(replies: Mapping[str, Reply]) -> Sequence[Record]:
    return Lazy(lambda key: _StoredReply(id=key, reply=replies[key]), sorted(replies))


def _save(manifest: Manifest, files: Mapping[str, Sequence[Record]]) -> Path:
    folder = writable_home("runs") / manifest.id
    writers: dict[str, Callable[[Path], None]] = {
        name: partial(write_records, rows=rows) for name, rows in files.items()
    }
    writers[MANIFEST] = partial(_write_manifest, manifest=manifest)
    if folder.exists():
        remove_abandoned_drafts(folder.parent)
        write_text(_repeated_file(manifest), manifest.created.isoformat())
        if not _is_intact(folder, manifest, files):
            for name, write in writers.items():
                with staged(folder / name) as draft:
                    write(draft)
        return folder
    try:
        with staged(folder) as draft:
            draft.mkdir()
            for name, write in writers.items():
                write(draft / name)
    except CrisisbenchError:
        # Another process may have stored the same run first.
        if not (folder / MANIFEST).exists():
            raise
    return folder


def last_made(manifest: Manifest) -> datetime:
    """Return when a command last gave this run, which may be long after it was first stored."""
    with suppress(OSError, ValueError, TypeError):
        again = datetime.fromisoformat(_repeated_file(manifest).read_text("ascii"))
        return max(again, manifest.created)
    return manifest.created


def _repeated_file(manifest: Manifest) -> Path:
    return home() / "repeated" / manifest.id


def _write_manifest(path: Path, manifest: Manifest) -> None:
    path.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8", newline="")


def _is_intact(folder: Path, manifest: Manifest, files: Mapping[str, Sequence[Record]]) -> bool:
    """Tell whether the folder holds this run, as stored at any time by any release."""
    try:
        stored, expected = (
            version.model_dump(
                mode="json", exclude={"created": True, "crisisbench": True, "data": {"identity"}}
            )
            for version in (read_manifest(folder), manifest)
        )
        return stored == expected and all(
            found == row
            for name, rows in files.items()
            for found, row in zip_longest(read_records(folder / name, type(rows[0])), rows)
        )
    except InputError:
        return False


def load_run(folder: Path, manifest: Manifest, run_type: type[RunT]) -> RunT:
    parse = partial(_shared_row if run_type.HOLDS_LABELS else _parsed_row, run_type.ROW_TYPE)
    rows = _unchanged(folder / rows_file(run_type), parse, manifest.predictions_digest)
    gold = _gold(folder / GOLD, manifest.gold_digest)
    taxonomy = manifest.data.taxonomy
    used = set[str]().union(*{getattr(row, "labels", None) or () for row in (*rows, *gold)})
    if unknown := used.difference(taxonomy.labels, taxonomy.scored_labels):
        raise InputError(
            f"{folder / MANIFEST} is damaged: it lacks the run's label "
            f"{name_some(sorted(unknown))}. {REBUILD}"
        )
    return run_type.of(upgrade_manifest(manifest, gold), rows, gold)


def _gold(path: Path, expected: str) -> tuple[Gold, ...]:
    """Parse and check a gold file only once, since all runs on one split have the same."""
    try:
        key = expected, hashlib.sha256(path.read_bytes()).digest()
    except OSError as error:
        raise cannot_read(path, error) from error
    if (gold := _checked_gold.get(key)) is None:
        if len(_checked_gold) >= _MOST_GOLDS:
            _checked_gold.clear()
        gold = _checked_gold[key] = _unchanged(path, partial(_parsed_row, Gold), expected)
    return gold


def _unchanged(path: Path, parse: Callable[[bytes], tuple[R, str]], expected: str) -> tuple[R, ...]:
    parsed = list(_parse_lines(path, parse))
    if digest_of_list(fields for _, fields in parsed) != expected:
        raise CrisisbenchError(
            f"{path} was changed after the run was stored, so it cannot be scored. {REBUILD}"
        )
    return tuple(row for row, _ in parsed)


def _parsed_row(record: type[Record], line: bytes) -> tuple[Any, str]:
    row = compact(record.model_validate_json(line))
    return row, canonical_json(digested_fields(row))


# Runs of labels on one split share most of their lines, so each distinct one is parsed once.
_shared_row = lru_cache(maxsize=1 << 16)(_parsed_row)


def load_texts(folder: Path) -> Texts:
    """Load the private part of a run. What its task does not keep is empty."""
    path = folder / CONVERSATIONS
    conversations = Spool(read_records(path, _StoredConversation) if path.exists() else ())
    return Texts(
        Keyed((row.id for row in conversations), Lazy(attrgetter("text"), conversations)),
        _replies_in(folder / REPLIES),
        _replies_in(folder / VERDICTS),
        frozenset(row.id for row in conversations if row.chat),
    )


def _replies_in(path: Path) -> Mapping[str, Reply]:
    rows = Spool(read_records(path, _StoredReply) if path.exists() else ())
    return Keyed((row.id for row in rows), Lazy(attrgetter("reply"), rows))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    return _parsed_manifest(path, _read_bytes(path, REBUILD))


@lru_cache(maxsize=4096)
def _parsed_manifest(path: Path, content: bytes) -> Manifest:
    """Parse a manifest only once, since looking up each name reads all of them."""
    folder, stored = path.parent, _json_object(path, content, REBUILD)
    if "published_format" in stored:
        raise InputError(
            f"{folder} is a published run, so it has no replies. Give a run that was made on this "
            "machine."
        )
    refuse_newer(folder, stored.get("format"), RUN_FORMAT)
    manifest = validated(path, Manifest, stored, REBUILD)
    if manifest.created.tzinfo is None:
        raise InputError(f"{path} is damaged: `created` has no time zone. {REBUILD}")
    return manifest


def refuse_newer(path: Path, version: object, newest: int) -> None:
    if isinstance(version, int) and version > newest:
        raise InputError(
            f"{path} was written by a newer crisisbench, in format {version}. This version reads "
            f"formats up to {newest}. Upgrade crisisbench to open it."
        )


def read_json_object(path: Path, *, advice: str) -> dict[str, Any]:
    return _json_object(path, _read_bytes(path, advice), advice)


def _read_bytes(path: Path, advice: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise cannot_read(path, error, advice) from error


def _json_object(path: Path, text: bytes, advice: str) -> dict[str, Any]:
    try:
        # Unlike the json module, this limits nesting in the same way on every Python.
        content = from_json(text.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise InputError(f"{path} is damaged: it is not JSON. {advice}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it is not a JSON object. {advice}")
    return content


def validated(path: Path, record: type[R], content: object, advice: str) -> R:
    """Build the record from a file's content, or say that the file is damaged."""
    try:
        return record.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {describe_invalid(error)}. {advice}") from error


def write_records(path: Path, rows: Iterable[Record]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(row.model_dump_json(exclude_none=True) + "\n" for row in rows)


def read_records(path: Path, record: type[R]) -> Iterator[R]:
    return _parse_lines(path, record.model_validate_json)


def _parse_lines(path: Path, parse: Callable[[bytes], T]) -> Iterator[T]:
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield parse(line)
                except ValidationError as error:
                    problem = describe_invalid(error)
                    raise InputError(f"{path}, line {number} is damaged: {problem}.") from error
    except OSError as error:
        raise cannot_read(path, error) from error


def run_folders() -> list[Path]:
    return sorted(home().glob("runs/[!.]*/"))
