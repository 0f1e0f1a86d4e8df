"""Stores every reply that was paid for, and every batch job that is still to be collected."""

import hashlib
import json
import sqlite3
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ValidationError

from crisisbench.core.chat import REPORTED_ERROR, Deployment, Reply, Request, Stop
from crisisbench.core.errors import CrisisbenchError
from crisisbench.core.records import Record, digest
from crisisbench.files.disk import cannot_write, home, writable_home, write_text, writing

CACHE_FORMAT = 1
_FILE = "cache.sqlite"
_LOCK_SECONDS = 30.0
_SCHEMA = """
CREATE TABLE IF NOT EXISTS replies (
    key TEXT PRIMARY KEY,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    cost REAL,
    reply TEXT NOT NULL
)"""
_ELSEWHERE = "or set CRISISBENCH_HOME to another folder"


class _DamagedError(CrisisbenchError):
    pass


class CachedModel(NamedTuple):
    provider: str
    model: str
    replies: int
    # US dollars. None if the cost of any reply is unknown.
    cost: float | None


def deployment_key(deployment: Deployment) -> str:
    # Defaults are left out, so that a field added in a later release changes no key.
    derived = {"departures", "variant"}
    return digest(deployment.model_dump(mode="json", exclude=derived, exclude_defaults=True))


def request_keys(deployment: Deployment, requests: Iterable[Request]) -> Iterator[str]:
    start = hashlib.sha256(deployment_key(deployment).encode())
    for request in requests:
        key = start.copy()
        # The order of a schema's fields is kept: a model writes them in that order.
        schema = "" if request.answer_schema is None else json.dumps(request.answer_schema)
        key.update(f"{request.repeat}:{schema}\n".encode())
        if request.chat:
            key.update(request.chat.model_dump_json().encode())
        for message in request.messages:
            key.update(f"{message.role}:{len(message.content)}:".encode())
            key.update(message.content.encode("utf-8", "surrogatepass"))
        yield key.hexdigest()


class ReplyCache:
    """The SQLite cache of replies. Nothing is created on disk before `prepare_to_write`."""

    def __init__(self) -> None:
        self._path = home() / _FILE
        self._database: sqlite3.Connection | None = None
        self.unreadable: set[str] = set()
        if _exists(self._path):
            with _explained(self._path):
                self._database = _open_existing(self._path)

    def get(self, key: str) -> Reply | None:
        if self._database is None:
            return None
        try:
            query = "SELECT CAST(reply AS BLOB) FROM replies WHERE key = ?"
            row = self._database.execute(query, (key,)).fetchone()
            return None if row is None else Reply.model_validate_json(row[0])
        except sqlite3.Error as error:
            raise _explain(self._path, error) from error
        except ValidationError:
            self.unreadable.add(key)
            return None

    def prepare_to_write(self) -> None:
        """Make a real write, so that an unwritable disk is found before money is spent."""
        writable_home()
        self.close()
        with _explained(self._path):
            database = self._database = _connect(self._path, "mode=rwc")
            _has_replies(database, self._path)
            _enable_wal(database)
            # A commit then survives a killed process without waiting for the disk.
            database.execute("PRAGMA synchronous = NORMAL")
            database.execute("BEGIN IMMEDIATE")
            database.execute(_SCHEMA)
            database.execute(f"PRAGMA user_version = {CACHE_FORMAT}")
            database.execute("COMMIT")

    def put(self, key: str, deployment: Deployment, reply: Reply) -> None:
        # None of these is an answer, and a server may since have been given a longer context.
        if reply.stop in (Stop.ERROR, Stop.EMPTY, Stop.PROMPT_TOO_LONG):
            return
        if reply.detail == REPORTED_ERROR:
            return
        assert self._database is not None, "prepare_to_write comes first"
        text = reply.model_dump_json(exclude_defaults=True)
        row = (key, deployment.provider, deployment.model, reply.cost, text)
        with _explained(self._path):
            self._database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?)", row)

    def forget(self, keys: Iterable[str]) -> None:
        assert self._database is not None, "the replies were read or written"
        with _explained(self._path):
            self._database.executemany("DELETE FROM replies WHERE key = ?", zip(keys))

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None


def cache_summary() -> list[CachedModel]:
    path = home() / _FILE
    with _explained(path):
        database = _open_existing(path) if _exists(path) else None
        if database is None:
            return []
        with closing(database):
            rows = database.execute(
                "SELECT provider, model, count(*), CASE count(cost) WHEN count(*) THEN sum(cost) "
                "END FROM replies GROUP BY provider, model ORDER BY provider, model"
            )
            return [CachedModel(*row) for row in rows]


def clear_cache(*, model: str | None = None, warn: Callable[[str], None] = warnings.warn) -> int:
    """Delete the replies of `model` or `provider:model`, or all, and return how many there were.

    Clearing all of a damaged cache renames it, as its replies may yet be recovered. `warn` is
    told the new name.
    """
    path = home() / _FILE
    if not _exists(path):
        return 0
    try:
        with _explained(path), closing(_connect(path, "mode=rw")) as database:
            return _delete(database, model) if _has_replies(database, path) else 0
    except _DamagedError:
        if model is not None:
            raise
    aside = f"{_FILE}.damaged-{uuid.uuid4().hex[:8]}"
    with writing(path):
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                path.with_name(_FILE + suffix).rename(path.with_name(aside + suffix))
    warn(
        f"The cache was damaged, and is now {path.with_name(aside)}. Its replies can quote posts: "
        "delete it, and any -wal and -shm file beside it, unless you mean to recover them."
    )
    return 0


def _delete(database: sqlite3.Connection, model: str | None) -> int:
    # Replies can quote a post, so their bytes go too.
    database.execute("PRAGMA secure_delete = ON")
    deleted = database.execute(
        "DELETE FROM replies WHERE :name IS NULL OR :name IN (model, provider || ':' || model)",
        {"name": model},
    ).rowcount
    # Shrinking the file needs spare room, which a full disk does not have.
    with suppress(sqlite3.OperationalError):
        database.execute("VACUUM")
    return deleted


def _exists(path: Path) -> bool:
    with writing(path):
        return path.exists()


def _connect(path: Path, options: str) -> sqlite3.Connection:
    # Under a notebook, replies are stored from another thread while the caller waits.
    return sqlite3.connect(
        f"{path.resolve().as_uri()}?{options}",
        uri=True,
        timeout=_LOCK_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )


def _open_existing(path: Path) -> sqlite3.Connection | None:
    def attempt(options: str) -> sqlite3.Connection | None:
        database = _connect(path, options)
        usable = False
        try:
            usable = _has_replies(database, path)
        finally:
            if not usable:
                database.close()
        return database if usable else None

    try:
        # Unlike a read-only connection, this one removes its side files when it closes.
        return attempt("mode=rw")
    except sqlite3.OperationalError as error:
        if _code(error) == sqlite3.SQLITE_BUSY:
            raise
        # A read-only or full disk has no room for the side files.
        return attempt("immutable=1")


def _has_replies(database: sqlite3.Connection, path: Path) -> bool:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > CACHE_FORMAT:
        raise CrisisbenchError(
            f"The cache {path} has format {version}, and this crisisbench reads format "
            f"{CACHE_FORMAT}. Upgrade crisisbench, {_ELSEWHERE}."
        )
    return version > 0


def _enable_wal(database: sqlite3.Connection) -> None:
    # SQLite does not wait for this lock, and two processes that create the file both want it.
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise _explain(path, error) from error


def _explain(path: Path, error: sqlite3.Error) -> CrisisbenchError:
    code = _code(error)
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
        return _DamagedError(
            f"The cache {path} is damaged, and was left as it is. Run `crisisbench cache --clear` "
            f"to set it aside and start a new one, {_ELSEWHERE}."
        )
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        return CrisisbenchError(
            f"Another program keeps the cache {path} locked. Close it, {_ELSEWHERE}."
        )
    return cannot_write(path, OSError(str(error)))


class BatchJob(Record):
    format: Literal[1] = 1
    # Our own name for the job, chosen before the provider is asked.
    name: str
    # The provider's id for the job. It is None until the provider has answered.
    id: str | None = None
    keys: tuple[str, ...]


class BatchJobStore:
    """Keeps uncollected batch jobs in files of their own, so they outlive a cleared cache."""

    def __init__(self, deployment: Deployment) -> None:
        self._folder = home() / "batches"
        self._prefix = deployment_key(deployment)[:16]

    def path(self, job: BatchJob) -> Path:
        return self._folder / f"{self._prefix}-{job.name}.json"

    def pending(self) -> list[BatchJob]:
        jobs = []
        for path in sorted(self._folder.glob(f"{self._prefix}-*.json")):
            try:
                # Another process may have just collected it.
                with suppress(FileNotFoundError):
                    jobs.append(BatchJob.model_validate_json(path.read_bytes()))
            except (OSError, ValidationError) as error:
                raise CrisisbenchError(
                    f"Cannot read {path}, the record of a batch job: it is damaged, or from a "
                    "newer crisisbench. Upgrade, or delete it to submit the job's rows again."
                ) from error
        return jobs

    def saved_at(self, job: BatchJob) -> float:
        """Return when the job was last saved, in Unix time."""
        try:
            return self.path(job).stat().st_mtime
        except OSError as error:
            raise CrisisbenchError(f"Cannot read {self.path(job)}: {error.strerror}.") from error

    def save(self, job: BatchJob) -> None:
        write_text(self.path(job), job.model_dump_json())

    def forget(self, job: BatchJob) -> None:
        with writing(self.path(job)):
            self.path(job).unlink(missing_ok=True)
