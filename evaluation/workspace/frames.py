"""Lossless frames, by key: a capped cache, and beside it those that cannot be made again."""

import io
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import PIL.Image

from anvil.errors import AnvilError
from anvil.images import Image, decode_image, encode_png
from anvil.motion.pair import Pair
from anvil.system.drafts import remove_abandoned, write_whole
from evaluation.workspace.ownership import FRAME, files_named

DEFAULT_CAP_MB = 4000
SOURCE_FRAMES = "first", "truth", "last"
ENDS = "first", "last"
_SLACK = 0.1
"""The share of the cap that is freed at a time, so that the folder is not listed at every frame."""


class FrameStore:
    def __init__(self, folder: Path, is_read_only: bool = False) -> None:
        self._is_read_only = is_read_only
        self.cache_folder, self.kept_folder = folder / "frames", folder / "kept"
        cap = os.environ.get("ANVIL_EVAL_FRAME_CACHE_MB") or str(DEFAULT_CAP_MB)
        if not cap.isdecimal():
            raise AnvilError(f"ANVIL_EVAL_FRAME_CACHE_MB is '{cap}', not a whole number.")
        self._cap_bytes = int(cap) * 1_000_000
        self._room = 0.0

    def has(self, key: str) -> bool:
        return any(path.exists() for path in self._paths(key))

    def is_kept(self, key: str) -> bool:
        return self._paths(key)[1].exists()

    def keep_ends(self, key: str, passed: Pair, clean: Pair) -> None:
        """Keep the inputs that a candidate passes through, unless they are the clean ones.

        `key` is that of the span's first score. See Note [Passed-through frames].
        """
        images = passed.first, passed.last
        if not all(map(np.array_equal, images, (clean.first, clean.last))):
            for end, image in zip(ENDS, images, strict=True):
                if not self.is_kept(end_key(key, end)):
                    self.put(end_key(key, end), image, keep=True)

    def png(self, key: str) -> bytes | None:
        """The stored file, or None if it is absent or damaged."""
        for path in self._paths(key):
            with suppress(OSError, SyntaxError):
                data = path.read_bytes()
                PIL.Image.open(io.BytesIO(data), formats=["PNG"]).verify()
                with suppress(OSError):
                    os.utime(path)  # eviction takes the least recently used
                return data
        return None

    def image(self, key: str) -> Image | None:
        return decode_image(self.png(key) or b"")

    def put(self, key: str, image: Image, keep: bool = False) -> bytes:
        return self.put_png(key, encode_png(image), keep)

    def put_png(self, key: str, data: bytes, keep: bool = False) -> bytes:
        if self._is_read_only:
            return data
        path = self._paths(key)[keep]
        if not keep:
            self._room -= len(data)
            if self._room < 0:
                self._evict(len(data))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, data)
        return data

    def files(self) -> dict[str, list[tuple[Path, int]]]:
        """Every stored file with its bytes, under the score's key or the triplet's hash."""
        found: dict[str, list[tuple[Path, int]]] = {}
        for folder in (self.cache_folder, self.kept_folder):
            for path, status in frames_in(folder):
                found.setdefault(path.stem.partition("-")[0], []).append((path, status.st_size))
        return found

    def kept_path(self, key: str) -> Path:
        """With its folder made."""
        path = self._paths(key)[1]
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _paths(self, key: str) -> tuple[Path, Path]:
        name = f"{key[:2]}/{key}.png"
        return self.cache_folder / name, self.kept_folder / name

    def _evict(self, incoming: int) -> None:
        remove_abandoned(self.cache_folder, "??/")
        files = [(s.st_mtime, s.st_size, path) for path, s in frames_in(self.cache_folder)]
        used = incoming + sum(size for _, size, _ in files)
        for _, size, path in sorted(files):
            if used <= self._cap_bytes * (1 - _SLACK):
                break
            path.unlink(missing_ok=True)
            used -= size
        self._room = self._cap_bytes * _SLACK


def frames_in(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Our frames there, and none of the user's. See Note [Only our files]."""
    return (found for found in files_named(folder, FRAME) if _is_in_its_place(found[0]))


def _is_in_its_place(path: Path) -> bool:
    return path.name.startswith(path.parent.name)


def source_key(pixels: str, which: str = "truth") -> str:
    """The key of one of a triplet's own frames, from the hash of the triplet's pixels."""
    return f"{pixels}-{which}"


def end_key(key: str, end: str) -> str:
    """The key of an input as a candidate passes it through, from that of the span's first score."""
    return f"{key}-{end}"
