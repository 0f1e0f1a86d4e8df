"""Finds a model's weights, pins their version, and explains failures to load them."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.records import digest
from crisisbench.files.disk import file_digest, home, writable_home, write_text
from crisisbench.models.protocols import FatalError, UnknownModelError

_SMALL_FILES = ("*.json", "*.jinja", "*.txt", "*.model", "*.tiktoken", "*.py")
_WEIGHT_FORMATS = ("*.safetensors", "*model*.bin")
# Repositories often hold the same weights again in other formats.
_OTHER_COPIES = ("*/*", "consolidated*", "params.json")
_SLOW_TO_HASH = 32 * 2**20


@dataclass(frozen=True)
class Checkpoint:
    name: str
    # For a hub model, the commit's folder in the hub cache.
    folder: Path
    identity: str
    on_hub: bool

    def read_config(self, file: str) -> dict[str, Any]:
        """Return the JSON object in that file, or an empty one if there is no such file."""
        try:
            config = json.loads((self.folder / file).read_bytes())
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, RecursionError) as error:
            raise InputError(f"Cannot read {file} of {self.name}: {summarise(error)}") from error
        if not isinstance(config, dict):
            raise InputError(f"Cannot read {file} of {self.name}: it is not a JSON object.")
        return config

    def fetch_weights(self) -> str:
        """Download the weights if need be, and return their folder."""
        for pattern in _WEIGHT_FORMATS:
            if self.on_hub:
                first_time = not any(self.folder.glob(pattern))
                _download(self.name, self.identity, [pattern], show_progress=first_time)
            if any(self.folder.glob(pattern)):
                return str(self.folder)
        raise InputError(f"{self.name} has no weights in safetensors or PyTorch format.")


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    folder = Path(name).expanduser()
    if folder.is_dir():
        if revision is not None:
            raise InputError(f"{name} is a folder, which has no revisions. Leave out --revision.")
        return Checkpoint(name, folder.resolve(), _folder_digest(folder), on_hub=False)
    if folder.exists() or name.startswith((".", "/", "~")) or name.count("/") > 1:
        raise InputError(f"{name} is not a folder. Give a folder, or a hub id such as owner/name.")
    snapshot = _download(name, revision, _SMALL_FILES, show_progress=False)
    return Checkpoint(name, snapshot, identity=snapshot.name, on_hub=True)


def _download(
    name: str, revision: str | None, patterns: Sequence[str], *, show_progress: bool
) -> Path:
    """Download files from the hub. Offline, its client answers from its cache."""
    from huggingface_hub import snapshot_download, utils

    hide_progress = not show_progress and not utils.are_progress_bars_disabled()
    if hide_progress:
        utils.disable_progress_bars()
    try:
        return Path(
            snapshot_download(
                name,
                revision=revision,
                allow_patterns=list(patterns),
                ignore_patterns=list(_OTHER_COPIES),
            )
        )
    except Exception as error:
        raise _explain_download(error, name, revision) from error
    finally:
        if hide_progress:
            utils.enable_progress_bars()


def _explain_download(error: Exception, name: str, revision: str | None) -> CrisisbenchError:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return FatalError(
            f"{name} is gated. Accept its terms on its Hugging Face page, then set HF_TOKEN."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return InputError(f"{name} has no revision {revision!r}. Give a branch, tag or commit.")
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return UnknownModelError(
            f"{name} is neither a folder nor on the Hugging Face hub. "
            "Check the spelling, or set HF_TOKEN if it is private."
        )
    return FatalError(
        f"Cannot download {name}, and the hub cache has no full copy: "
        f"{summarise(error.__cause__ or error)} "
        "Check the name, the network and HF_HUB_OFFLINE, or give a folder."
    )


def _folder_digest(folder: Path) -> str:
    """Digest a folder's files. Subfolders are left out, since the engines do not read them."""
    try:
        files = [path for path in folder.iterdir() if path.is_file() and path.name[0] != "."]
        return "sha256:" + digest({path.name: _remembered_digest(path) for path in files})
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or folder}: {error.strerror}.") from error


def _remembered_digest(path: Path) -> str:
    """Digest a file. A large one is hashed again only when its size or times have changed."""
    stat = path.stat()
    if stat.st_size < _SLOW_TO_HASH:
        return file_digest(path)
    stamp = digest([str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    with suppress(OSError):
        return (home() / "digests" / stamp).read_text(encoding="utf-8")
    found = file_digest(path)
    write_text(writable_home("digests") / stamp, found)
    return found


_SIGNS_OF_FULL_MEMORY = (
    "out of memory",
    "allocate memory",
    "free memory",
    "available memory",
    "kv cache memory",
)
_STDOUT, _STDERR = 1, 2


@contextmanager
def explain_failures(
    failure: str, *, to_save_memory: str = "Choose a smaller model."
) -> Iterator[None]:
    """Keep an engine's output off stdout, and turn its exceptions into messages.

    `failure` opens the message, as in "vLLM could not start". Never yield inside this block.
    """
    try:
        with _stdout_to_stderr():
            yield
    except CrisisbenchError:
        raise
    except Exception as error:
        said = str(error).lower()
        if isinstance(error, MemoryError) or any(sign in said for sign in _SIGNS_OF_FULL_MEMORY):
            raise FatalError(
                f"{failure}: not enough memory. {to_save_memory} ({summarise(error)})"
            ) from error
        raise FatalError(f"{failure}: {summarise(error)}") from error


def summarise(error: BaseException, most: int = 400) -> str:
    """Shorten a library's message to one line that ends a sentence."""
    line = " ".join(str(error).split()) or type(error).__name__
    return line[:most] + "..." if len(line) > most else line.rstrip(".") + "."


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Redirect stdout, and its file descriptor too, for native code and child processes."""
    sys.stdout.flush()
    original = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, _STDOUT)
        os.close(original)
