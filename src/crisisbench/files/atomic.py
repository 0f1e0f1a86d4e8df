"""Atomic writes, and a lock for a folder."""

import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from crisisbench.files.locations import cannot_write, writing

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
