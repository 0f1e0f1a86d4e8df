"""Finds the bundled files, the user's home and local data, and words file errors."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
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
        f"Cannot write {path}: {error.strerror or error}. Free some space or allow writing{advice}."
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
