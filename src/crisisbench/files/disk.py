"""Finds crisisbench's folders, reads and writes files safely, and explains failures."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from crisisbench.core.errors import CrisisbenchError, InputError

_PACKAGE = Path(__file__).resolve().parent.parent


def bundled(*parts: str) -> Path:
    """Return a path under configs/ or results/, from the wheel or else from the checkout."""
    in_wheel = _PACKAGE / "bundled"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent.parent).joinpath(*parts)


def home() -> Path:
    return Path(os.environ.get("CRISISBENCH_HOME") or ".crisisbench").expanduser()


def writable_home(*parts: str) -> Path:
    """Create and return the home, or a folder in it. It holds posts, so it is kept private."""
    root = home()
    folder = root.joinpath(*parts)
    with writing(folder):
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (root / ".gitignore").exists():
            (root / ".gitignore").write_text("*\n", encoding="utf-8")
        folder.mkdir(parents=True, exist_ok=True)
    return folder


def data_dir() -> Path | None:
    configured = os.environ.get("CRISISBENCH_DATA_DIR")
    return Path(configured).expanduser() if configured else None


def cannot_read(path: Path, error: OSError, advice: str = "") -> InputError:
    return InputError(f"Cannot read {path}: {error.strerror or error}. {advice}".rstrip())


def cannot_write(path: Path, error: OSError) -> CrisisbenchError:
    advice = ", or set CRISISBENCH_HOME to another folder" if path.is_relative_to(home()) else ""
    return CrisisbenchError(
        f"Cannot write {path}: {error.strerror or error}. Check the free space and the folder's "
        f"permissions{advice}."
    )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into a message that `path` cannot be written."""
    try:
        yield
    except OSError as error:
        raise cannot_write(path, error) from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into a message that `path` cannot be read."""
    try:
        yield
    except OSError as error:
        raise cannot_read(path, error) from error


def read_text_file(path: Path) -> str:
    try:
        with reading(path):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def output_file(given: str | Path) -> Path:
    """Return the path of a file to write, and refuse a folder, even one that is yet to be made."""
    path = Path(given).expanduser()
    if str(given).endswith(("/", os.sep, "/.")) or path.is_dir():
        raise InputError(f"{given} is a folder. Give --out the name of a file in it.")
    return path


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


FOLDER_LOCK = ".crisisbench.lock"
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.partial(-lock)?")


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a free path beside `target`. What is made there becomes `target` on success.

    It first removes the drafts that killed commands left in that folder. A draft's lock tells a
    live one from an abandoned one.
    """
    from filelock import FileLock

    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        remove_abandoned_drafts(target.parent)
        with FileLock(_lock_of(draft)):
            yield draft
            draft.replace(target)
    except OSError as error:
        raise cannot_write(target, error) from error
    finally:
        _remove(draft)
        _remove(_lock_of(draft))


def write_text(target: Path, text: str) -> None:
    with staged(target) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_cached(target: Path, text: str) -> None:
    """Write a file that only saves time, and whose reader checks a checksum in it.

    It needs no draft, and a failure only makes the next command slower. It creates no home.
    """
    with suppress(OSError):
        target.parent.mkdir(exist_ok=True)
        target.write_text(text, encoding="utf-8", newline="")


def is_draft(path: Path) -> bool:
    return bool(_DRAFT.fullmatch(path.name))


def remove_abandoned_drafts(folder: Path) -> None:
    found = filter(is_draft, folder.glob(".*.partial*"))
    for draft in {path.with_suffix(".partial") for path in found}:
        from filelock import FileLock

        # A lock that is held raises Timeout, which is an OSError.
        with suppress(OSError), FileLock(_lock_of(draft), blocking=False):
            _remove(draft)
            _remove(_lock_of(draft))


@contextmanager
def locked(folder: Path, warn: Callable[[str], None], *, mode: int = 0o777) -> Iterator[None]:
    """Wait until no other command is writing in the folder, and keep them out.

    The system drops the lock of a killed command, and the next one clears its drafts away.
    """
    from filelock import FileLock, Timeout

    path, is_new = folder / FOLDER_LOCK, not folder.exists()
    with ExitStack() as stack:
        with writing(folder):
            folder.mkdir(mode, parents=True, exist_ok=True)
            lock = FileLock(path)
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                warn(f"Waiting for another command that is writing in {folder}.")
                stack.enter_context(lock)
        try:
            for inner in (folder, *folder.glob("[!.]*/")):
                remove_abandoned_drafts(inner)
            yield
        finally:
            # The folder is kept in git, so the lock's file must not stay.
            with suppress(OSError):
                path.unlink()
                if is_new:
                    folder.rmdir()


def _lock_of(draft: Path) -> Path:
    return draft.with_suffix(".partial-lock")


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
