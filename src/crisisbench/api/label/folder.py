"""The folder that `label` works in. Each file is written whole, so any stop can be resumed."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import JsonValue, TypeAdapter, ValidationError

from crisisbench.api.label.corpus import Post
from crisisbench.core.errors import CrisisbenchError, InputError
from crisisbench.core.records import Record
from crisisbench.core.runs import Outcome
from crisisbench.files.disk import cannot_write, is_draft, remove_abandoned_drafts, write_text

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


# One voter's, lined up with a chunk's posts.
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
        was, now = _decisive(stored.made_from), _decisive(made_from)
        if was == now:
            return True
        if not any(self._work.glob("votes/*/*.json")) and not any(self.path.glob("*.jsonl")):
            return False
        changed = [name for name in was | now if was.get(name) != now.get(name)]
        raise InputError(
            f"{self.path} holds labels made another way. What differs from {_SETTINGS} there: "
            f"{', '.join(changed)}. {_USE_A_NEW_FOLDER} Cached replies are not paid for again."
        )

    @contextmanager
    def opened(self, made_from: dict[str, JsonValue]) -> Iterator[None]:
        from filelock import FileLock, Timeout

        self.check(made_from)
        settings = _Settings(made_from=made_from).model_dump_json(indent=2) + "\n"
        try:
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
                "command again: cached replies are not paid for twice."
            ) from None
        return [row for row in rows if row.turns], [row.id for row in rows if not row.turns]

    def votes(self, voter: int, chunk: int, size: int) -> ModelVotes:
        """A damaged file, as after a power cut, counts as missing, so its rows are sent again."""
        try:
            votes = _adapters()[1].validate_json(self._votes_file(voter, chunk).read_bytes())
        except (FileNotFoundError, ValidationError):
            votes = []
        return votes if len(votes) == size else [None] * size

    def store_votes(self, voter: int, chunk: int, votes: Sequence[ModelVote | None]) -> None:
        write_text(self._votes_file(voter, chunk), _adapters()[1].dump_json(list(votes)).decode())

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
                    f"{self.path} has format {version}, and this crisisbench reads format "
                    f"{_FORMAT}. Upgrade crisisbench. Or: {_USE_A_NEW_FOLDER}"
                )
            return _Settings.model_validate_json(stored)
        except (FileNotFoundError, ValidationError):
            raise foreign from None
        except OSError as error:
            raise cannot_write(self.path, error) from error


def _decisive(made_from: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """Leave out the parser's version, so that an upgrade does not discard the votes."""
    return {
        name: value | {"method": re.sub(r"/parser\d+", "", str(value["method"]))}
        if isinstance(value, dict) and "method" in value
        else value
        for name, value in made_from.items()
    }


class _Version(Record, extra="ignore"):
    format: int
