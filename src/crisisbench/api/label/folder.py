"""Reads a corpus in chunks, and keeps its posts and votes in the folder that `label` works in.

Each file is written whole, so any stop can be resumed.
"""

import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import Field, JsonValue, TypeAdapter, ValidationError
from pydantic_core import to_json

from crisisbench.benchmarks.chat_layouts import find_chat_columns
from crisisbench.benchmarks.draft import USUAL_NAMES
from crisisbench.benchmarks.reader import read_texts, turns_of
from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.chat import Speaker
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.records import MAX_COUNT, Record
from crisisbench.core.runs import Outcome
from crisisbench.files.chats import Turns
from crisisbench.files.columns import choice_notes, file_notes, other_text_columns
from crisisbench.files.disk import (
    cannot_read,
    cannot_write,
    file_digest,
    is_draft,
    remove_abandoned_drafts,
    write_text,
)
from crisisbench.files.rows import MissingColumnError, Row, is_null, read_text, shown
from crisisbench.files.tables import read_rows
from crisisbench.store.upgrade import without_parser_version

# A chunk ends early at this size, so that very long posts cannot fill the memory.
_CHUNK_CHARACTERS = 20_000_000
# The rows in which another column of texts is looked for.
_SAMPLE_ROWS = 100


class Corpus(Record):
    file: Path
    # By default, the benchmark's own names, then the usual ones.
    text_column: str | None = None
    id_column: str | None = None
    # Name rows by their place in the file, as is done where it has no id column.
    number_rows: bool = False
    limit: int | None = Field(None, ge=1, le=MAX_COUNT)

    def digest(self) -> str:
        if not self.file.is_file():
            raise InputError(f"{self.file} is not a file. Give a CSV, JSON Lines or Parquet file.")
        try:
            return file_digest(self.file)
        except OSError as error:
            raise cannot_read(self.file, error) from error


class Post(NamedTuple):
    id: str
    # This is empty if the text is empty.
    turns: tuple[str, ...]
    speakers: tuple[Speaker, ...] | None = None


def read_chunks(
    corpus: Corpus, spec: BenchmarkSpec, size: int, remarks: Counter[str]
) -> Iterator[list[Post]]:
    """Yield the posts in chunks, and count in `remarks` what was done to their texts."""
    top = list(islice(_rows(corpus, spec, others=True), _SAMPLE_ROWS))
    if speaker := find_chat_columns(top, spec.columns.ignore).speaker:
        raise InputError(
            f"In {corpus.file}, the column {shown(speaker)} names speakers, but each row would be "
            "labelled as a person's own post. Give each chat as a list of messages in one row, or "
            "keep only the user's rows. If every row is a post, remove that column, or list it "
            "under columns.ignore in the spec."
        )
    chunk: list[Post] = []
    rows = characters = texts = 0
    for row, name in _with_ids(islice(_rows(corpus, spec), corpus.limit)):
        if len(chunk) == size or characters > _CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
        read = _turns(row, spec, remarks)
        post = Post(name, read.texts, read.speakers)
        chunk.append(post)
        rows, texts = rows + 1, texts + bool(post.turns)
        characters += sum(map(len, post.turns))
    if not texts:
        raise InputError(f"{corpus.file} has no text in any row.")
    for note in _reading_notes(corpus, spec, top):
        remarks[f"{note} Rows"] = rows
    if corpus.limit is None and (blank := (_records_in(corpus.file) or rows) - rows) > 0:
        remarks["Records with neither an id nor a text, left out"] = blank
    yield chunk


def _reading_notes(corpus: Corpus, spec: BenchmarkSpec, top: list[Row]) -> list[str]:
    notes = file_notes(top, "corpus")
    if not corpus.text_column:
        others = other_text_columns(top, "text", _text_columns(corpus, spec))
        notes += choice_notes(top, "text", others, "Texts", "Choose with --text-column.")
    return notes


def _text_columns(corpus: Corpus, spec: BenchmarkSpec) -> tuple[str, ...]:
    own, usual = spec.columns, USUAL_NAMES["text"].split()
    return (corpus.text_column,) if corpus.text_column else (*own.turns, *own.text, *usual)


def _rows(corpus: Corpus, spec: BenchmarkSpec, *, others: bool = False) -> Iterator[Row]:
    if corpus.id_column and corpus.number_rows:
        raise InputError("Give --id-column or --number-rows, not both.")
    required, optional = {"text": _text_columns(corpus, spec)}, {}
    if corpus.id_column:
        required["id"] = (corpus.id_column,)
    elif not corpus.number_rows:
        optional["id"] = (*spec.columns.id, "id")
    try:
        yield from read_rows(corpus.file, required, optional=optional, others=others)
    except MissingColumnError:
        if corpus.text_column or corpus.id_column:
            raise
        raise InputError(
            f"{corpus.file} has no column named text, message or the like. Name the column of "
            "texts with --text-column, or add a header row."
        ) from None


def _with_ids(rows: Iterable[Row]) -> Iterator[tuple[Row, str]]:
    # A database without a name spills to a temporary file, where a set would fill the memory.
    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, place TEXT) WITHOUT ROWID")
        for row in rows:
            name = read_text(row, "id") if "id" in row.cells else row.place.replace(" ", "-")
            if not name:
                raise row.error("the id is empty. Give every row one, or add --number-rows.")
            try:
                seen.execute("INSERT INTO ids VALUES (?, ?)", (name, row.place))
            except sqlite3.IntegrityError:
                (first,) = seen.execute("SELECT place FROM ids WHERE id = ?", (name,)).fetchone()
                raise row.error(
                    f"the id {shown(name)} is also on {first}. Give each row a different id, or "
                    "add --number-rows."
                ) from None
            except sqlite3.OperationalError as error:
                raise CrisisbenchError(
                    f"Cannot check the ids: {error}. Set TMPDIR to a folder with more room."
                ) from error
            yield row, name


def _turns(row: Row, spec: BenchmarkSpec, remarks: Counter[str]) -> Turns:
    read = turns_of(spec, row)
    if read.others:
        remarks["Turns by other speakers, left out"] += read.others
    if read.hidden:
        remarks["Turns whose reasoning, tool use or private notes are left out"] += read.hidden
    if len(read.texts) == 1 and is_null(read.texts[0]):
        remarks["Texts such as nan or NULL, which may be missing values, kept"] += 1
    if read.cut:
        remarks["Lists of turns that break off, read that far"] += 1
    suffix = spec.strip_suffix
    if not (suffix and read.texts and read.texts[-1].endswith(suffix.text.split()[-1])):
        return read
    (turns,), _ = read_texts(spec, [row])
    if turns != read:
        remarks[f"Texts that ended with {suffix.description}, now removed"] += 1
    return turns


def _records_in(file: Path) -> int | None:
    """Count the records, with the blank ones that the reader skips. CSV has only blank lines."""
    with file.open("rb") as opened:
        start = opened.read(4)
        if start == b"PAR1":
            from pyarrow.parquet import read_metadata

            return int(read_metadata(file).num_rows)
        opened.seek(0)
        if start.startswith(b"{"):
            return sum(line.startswith(b"{") for line in opened)
    return None


_FORMAT = 1
_SETTINGS = "labelling.json"
_USE_A_NEW_FOLDER = "Give --out a new folder."


class _Settings(Record):
    format: int = _FORMAT
    # Everything that could change a label, by the name that an error gives it.
    made_from: dict[str, JsonValue]


class Contents(Record):
    """What reading the corpus found."""

    # The posts with a text in each chunk.
    sizes: tuple[int, ...]
    empty: int
    remarks: dict[str, int]


class ModelVote(NamedTuple):
    """One model's answer for one post. A request that failed leaves no vote."""

    outcome: Outcome
    labels: tuple[str, ...]
    shortened: bool
    # Set only where another model answered than was asked.
    stand_in: str | None = None
    # The server seems to have read only part of the prompt.
    prompt_cut: bool = False
    # The server's reply was empty, so the next run asks again.
    empty: bool = False
    # The provider to which a gateway passed the request.
    upstream: str | None = None


# One voter's votes, in the order of a chunk's posts.
ModelVotes = list[ModelVote | None]


@cache
def _adapters() -> tuple[TypeAdapter[list[Post]], TypeAdapter[ModelVotes]]:
    return TypeAdapter(list[Post]), TypeAdapter(ModelVotes)


@dataclass(frozen=True)
class LabelFolder:
    path: Path

    @property
    def _work(self) -> Path:
        return self.path / "work"

    def method_of(self, voter: int) -> str:
        """Return the signature of the method that a voter began the folder with, if any."""
        stored = self._stored_settings()
        identity = stored.made_from.get(f"model {voter + 1}") if stored else None
        return str(identity.get("method", "")) if isinstance(identity, dict) else ""

    def check(self, made_from: dict[str, JsonValue]) -> bool:
        """Return whether the folder has these settings. Raise if its labels came from others."""
        stored = self._stored_settings()
        if stored is None:
            return False
        was, now = without_parser_version(stored.made_from), without_parser_version(made_from)
        if was == now:
            return True
        if not any(self._work.glob("votes/*/*.json")) and not any(self.path.glob("*.jsonl")):
            return False
        changed = [name for name in was | now if was.get(name) != now.get(name)]
        raise InputError(
            f"{self.path} was labelled with different settings: {', '.join(changed)}. Its "
            f"{_SETTINGS} has the earlier values. {_USE_A_NEW_FOLDER} Cached replies are not paid "
            "for again."
        )

    @contextmanager
    def opened(self, made_from: dict[str, JsonValue]) -> Iterator[None]:
        from filelock import FileLock, Timeout

        self.check(made_from)
        settings = _Settings(made_from=made_from).model_dump_json(indent=2) + "\n"
        is_new = False
        try:
            is_new = not self.path.exists()
            # It holds posts.
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.path / ".lock", timeout=0):
                if not self.check(made_from):
                    shutil.rmtree(self._work, ignore_errors=True)
                    write_text(self.path / _SETTINGS, settings)
                if not (self.path / ".gitignore").exists():
                    write_text(self.path / ".gitignore", "*\n")
                for folder in (self.path, *self._work.glob("**/")):
                    remove_abandoned_drafts(folder)
                yield
        except InputError:
            if is_new and self.contents() is None:
                # The corpus was refused, so the folder holds nothing.
                shutil.rmtree(self.path, ignore_errors=True)
            raise
        except Timeout:
            raise CrisisbenchError(
                f"Another command is labelling into {self.path}. Wait for it to end."
            ) from None
        except OSError as error:
            raise cannot_write(self.path, error) from error

    def contents(self) -> Contents | None:
        """Return None until the whole corpus has been read."""
        try:
            return Contents.model_validate_json((self._work / "contents.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def store_posts(self, chunks: Iterator[list[Post]], remarks: Counter[str]) -> Contents:
        """Store the corpus. `remarks` is filled while `chunks` is read."""
        # Votes line up with chunks by position, and the chunks may now be of another size.
        shutil.rmtree(self._work, ignore_errors=True)
        sizes, empty = [], 0
        for number, chunk in enumerate(chunks):
            write_text(self._posts_file(number), _adapters()[0].dump_json(chunk).decode())
            sizes.append(sum(bool(post.turns) for post in chunk))
            empty += len(chunk) - sizes[-1]
        contents = Contents(sizes=tuple(sizes), empty=empty, remarks=dict(remarks))
        write_text(self._work / "contents.json", contents.model_dump_json())
        return contents

    def posts(self, chunk: int) -> tuple[list[Post], list[str]]:
        """Return the posts that have a text, and the ids of those that have none."""
        try:
            rows = _adapters()[0].validate_json(self._posts_file(chunk).read_bytes())
        except (OSError, ValidationError):
            raise CrisisbenchError(
                f"{self._posts_file(chunk)} is missing or damaged. Delete {self._work} and run the "
                "command again. Cached replies are not paid for twice."
            ) from None
        return [row for row in rows if row.turns], [row.id for row in rows if not row.turns]

    def votes(self, voter: int, chunk: int, size: int) -> ModelVotes:
        """Read a chunk's votes. A damaged file counts as missing, so its rows are sent again."""
        try:
            votes = _adapters()[1].validate_json(self._votes_file(voter, chunk).read_bytes())
        except (FileNotFoundError, ValidationError):
            votes = []
        return votes if len(votes) == size else [None] * size

    def store_votes(self, voter: int, chunk: int, votes: Sequence[ModelVote | None]) -> None:
        # An earlier release takes a longer row for damage, and would buy its vote again.
        rows = [vote[:-1] if vote and vote.upstream is None else vote for vote in votes]
        write_text(self._votes_file(voter, chunk), to_json(rows).decode())

    def forget_votes(self, voter: int) -> None:
        for file in self._votes_file(voter, 0).parent.glob("*.json"):
            file.unlink()

    def _posts_file(self, chunk: int) -> Path:
        return self._work / "posts" / f"{chunk:06d}.json"

    def _votes_file(self, voter: int, chunk: int) -> Path:
        return self._work / "votes" / str(voter + 1) / f"{chunk:06d}.json"

    def _stored_settings(self) -> _Settings | None:
        foreign = InputError(
            f"{self.path} exists, and `label` did not make it. {_USE_A_NEW_FOLDER}"
        )
        try:
            if not self.path.exists():
                return None
            if not self.path.is_dir():
                raise foreign
            if all(file.name == ".lock" or is_draft(file) for file in self.path.iterdir()):
                return None
            stored = (self.path / _SETTINGS).read_bytes()
            if (version := _Version.model_validate_json(stored).format) > _FORMAT:
                raise InputError(
                    f"{self.path} was written by a newer crisisbench, in format {version}. This "
                    f"version reads format {_FORMAT}. Upgrade crisisbench, or give --out a new "
                    "folder."
                )
            return _Settings.model_validate_json(stored)
        except (FileNotFoundError, ValidationError):
            raise foreign from None
        except OSError as error:
            raise cannot_write(self.path, error) from error


class _Version(Record, extra="ignore"):
    format: int
