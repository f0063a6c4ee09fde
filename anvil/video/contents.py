"""Reading a file that may vanish or change, without hashing all of it every time.

A process hashes a file once, and remembers a checksum for each block. A new size or date discards
that, but an old one proves nothing: every block is compared with its checksum before it is used.
"""

import hashlib
import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from anvil.errors import AnvilError

BLOCK_BYTES = 1 << 18
SAMPLED_BLOCKS = 64


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failure to read as this footage's own, so that other footage goes on."""
    try:
        yield
    except FileNotFoundError as error:
        raise AnvilError(f"{path}: no such file.") from error
    except OSError as error:
        raise AnvilError(f"{path}: cannot be read ({error.strerror}).") from error


def changed(path: Path) -> AnvilError:
    return AnvilError(f"{path}: it changed while it was being read.")


def size_of(path: Path) -> int:
    return stamp(path)[0]


def stamp(path: Path) -> tuple[int, ...]:
    """Return values that show a file has changed when they differ, and nothing when they do not."""
    with reading(path):
        status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ino


@lru_cache(maxsize=256)
def _memory(path: Path, *_stamp: int) -> dict[str, tuple[str, int, list[int]]]:
    return {}


class Contents:
    """A file's bytes as they were when it was opened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._memory = _memory(path, *stamp(path))
        if known := self._memory.get("hashes"):
            self.digest, self.size, self._sums = known
            step = -(-len(self._sums) // SAMPLED_BLOCKS) or 1
            self._is_proven = step == 1
            if self._holds(range(len(self._sums))[::-step]):
                return
        whole, self.size, self._sums = hashlib.sha256(), 0, []
        with reading(path), path.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                whole.update(block)
                self._sums.append(zlib.crc32(block))
                self.size += len(block)
        self.digest, self._is_proven = whole.hexdigest(), True
        self._memory["hashes"] = self.digest, self.size, self._sums

    def proven_digest(self) -> str:
        """Return the hash, after comparing every block if opening did not."""
        if not (self._is_proven or self._holds(range(len(self._sums)))):
            raise changed(self.path)
        self._is_proven = True
        return self.digest

    def block(self, file: io.BufferedReader, number: int) -> bytes | None:
        """Return that block of the open file, or None if it is no longer the same."""
        with reading(self.path):
            file.seek(number * BLOCK_BYTES)
            block = file.read(BLOCK_BYTES)
        if zlib.crc32(block) == self._sums[number]:
            return block
        self._memory.clear()
        return None

    def _holds(self, numbers: Iterable[int]) -> bool:
        with reading(self.path), self.path.open("rb") as file:
            return all(self.block(file, number) for number in numbers)


class CheckedFile:
    """Gives a demuxer only the bytes that were hashed.

    A fault ends the file and is kept for `check`, because FFmpeg takes a failed read for the end
    and patches up the frame that it was decoding.
    """

    def __init__(self, contents: Contents) -> None:
        self.name = str(contents.path)
        self._contents, self._position = contents, 0
        self._number, self._block = -1, b""
        self._fault: AnvilError | None = None

    def __enter__(self) -> "CheckedFile":
        with reading(self._contents.path):
            self._file = self._contents.path.open("rb")
        return self

    def __exit__(self, _kind: Any, error: BaseException | None, _trace: Any) -> None:
        self._file.close()
        if error is None or isinstance(error, Exception):
            self.check()  # the fault is the cause of whatever the decoder reported

    def check(self) -> None:
        if self._fault:
            raise self._fault

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = (0, self._position, self._contents.size)[whence] + offset
        if position >= 0:
            self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        if self._fault or self._position >= self._contents.size:
            return b""
        number, start = divmod(self._position, BLOCK_BYTES)
        if number != self._number:
            try:
                if (block := self._contents.block(self._file, number)) is None:
                    raise changed(self._contents.path)
            except AnvilError as error:
                self._fault = error
                return b""
            self._number, self._block = number, block
        data = self._block[start : start + size if size >= 0 else None]
        self._position += len(data)
        return data
