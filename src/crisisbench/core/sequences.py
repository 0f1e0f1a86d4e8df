"""Sequences that do not keep all their items in memory, for texts, requests and replies."""

import pickle
import tempfile
import threading
import weakref
from abc import abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import eq
from typing import IO, Any, TypeVar, overload

from crisisbench.core.errors import CrisisbenchError

T = TypeVar("T")
S = TypeVar("S")

# The first items stay as they are, so a split of the usual size needs no disk and no second build.
HELD = 2_500
# A `Lazy` that knows the size of its items holds no more than about this many characters.
HELD_CHARACTERS = 30_000_000
# A `Spool` reads this many bytes at a time, since most reading goes from one item to the next.
_READ_AHEAD = 16_384


class _Indexed(Sequence[T]):
    @abstractmethod
    def _item(self, position: int) -> T: ...

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        at = range(len(self))[index]
        return self._item(at) if isinstance(at, int) else Lazy(self._item, at)

    def __iter__(self) -> Iterator[T]:
        return map(self._item, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and all(map(eq, self, other))


class Lazy(_Indexed[T]):
    """A sequence that builds items on demand. It may build one twice, so `build` must be pure."""

    def __init__(
        self, build: Callable[[S], T], source: Sequence[S], size: Callable[[T], int] = lambda _: 0
    ) -> None:
        self._build, self._source, self._size = build, source, size
        self._room = HELD_CHARACTERS
        self._held: dict[int, T] = {}

    def __len__(self) -> int:
        return len(self._source)

    def _item(self, position: int) -> T:
        if position in self._held:
            return self._held[position]
        item = self._build(self._source[position])
        if position < HELD and self._room > 0:
            self._held[position] = item
            self._room -= self._size(item)
        return item


def _same(item: Any) -> Any:
    return item


class Spool(_Indexed[T]):
    """A list that keeps its later items in a temporary file with no name.

    `pack` and `unpack` convert an item to and from something that is quicker to pickle.
    """

    def __init__(
        self,
        items: Iterable[T] = (),
        *,
        pack: Callable[[T], Any] = _same,
        unpack: Callable[[Any], T] = _same,
    ) -> None:
        self._pack, self._unpack = pack, unpack
        self._held: list[T] = []
        self._starts, self._sizes = array("q"), array("q")
        self._file: IO[bytes] | None = None
        self._end = 0
        # The place in the file, and the bytes, of the latest read.
        self._block = 0, b""
        self._lock = threading.Lock()
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return len(self._held) + len(self._starts)

    def __iter__(self) -> Iterator[T]:
        return super().__iter__() if self._starts else iter(self._held)

    def append(self, item: T) -> None:
        if not self._starts and len(self._held) < HELD:
            self._held.append(item)
            return
        data = pickle.dumps(self._pack(item), pickle.HIGHEST_PROTOCOL)
        try:
            with self._lock:
                file = self._opened()
                file.seek(self._end)
                # With no buffer, a full disk is found here. It may first take a part of the data.
                rest = data
                while rest:
                    rest = rest[file.write(rest) :]
                self._starts.append(self._end)
                self._sizes.append(len(data))
                self._end += len(data)
        except OSError as error:
            raise CrisisbenchError(
                f"Cannot write a temporary file: {error.strerror or error}. Free some space, or "
                "set TMPDIR to another folder."
            ) from error

    def _item(self, position: int) -> T:
        if (spilled := position - len(self._held)) < 0:
            return self._held[position]
        start, size = self._starts[spilled], self._sizes[spilled]
        first, block = self._block
        if not first <= start <= first + len(block) - size:
            with self._lock:
                file = self._opened()
                file.seek(start)
                # A failed write may have left bytes past the end.
                ahead = min(_READ_AHEAD, self._end - start)
                first, block = self._block = start, file.read(max(size, ahead))
        return self._unpack(pickle.loads(block[start - first : start - first + size]))

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        return self._file


class Keyed(Mapping[str, T]):
    """A mapping from keys to the items of a sequence, which it does not copy."""

    def __init__(self, keys: Iterable[str], values: Sequence[T]) -> None:
        self._positions = dict(zip(keys, range(len(values)), strict=False))
        self._values = values

    def __getitem__(self, key: str) -> T:
        return self._values[self._positions[key]]

    def __contains__(self, key: object) -> bool:
        return key in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)
