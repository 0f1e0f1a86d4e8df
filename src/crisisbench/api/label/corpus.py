"""An unlabelled corpus, read a chunk at a time."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from crisisbench.benchmarks.chat_layouts import find_chat_columns
from crisisbench.benchmarks.reader import read_texts, turns_of
from crisisbench.benchmarks.spec import BenchmarkSpec
from crisisbench.core.chat import Speaker
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.records import MAX_COUNT, Record
from crisisbench.files.chats import Turns
from crisisbench.files.columns import choice_notes, file_notes, other_text_columns
from crisisbench.files.disk import cannot_read, file_digest
from crisisbench.files.rows import MissingColumnError, Row, is_null, read_text, shown
from crisisbench.files.tables import read_rows

# Ends a chunk early, so that very long posts do not unbound the memory.
_CHUNK_CHARACTERS = 20_000_000
# The rows in which another column of texts is looked for.
_SAMPLE_ROWS = 100


class Corpus(Record):
    file: Path
    # By default, the benchmark's own names, then `text` and `id`.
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
    # None at all where the text is empty.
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
            "labelled as a person's own post. Give each chat as a list of messages in one row, "
            "keep only the user's rows, or list the column under columns.ignore in the spec."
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
        raise InputError(f"{corpus.file} has no row with a text.")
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
    own = spec.columns
    return (corpus.text_column,) if corpus.text_column else (*own.turns, *own.text, "text")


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
    except MissingColumnError as error:
        if corpus.text_column or corpus.id_column:
            raise
        raise InputError(f"{error} Or name the column with --text-column.") from None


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
                    f"the id {shown(name)} is also on {first}. Keep one, or add --number-rows."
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
        remarks["Turns whose reasoning, tool calls or tool results are left out"] += read.hidden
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
