"""Files that are costly to make and safe to delete, shared by all workspaces."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

from filelock import FileLock
from platformdirs import user_cache_path

CHECKSUM_BYTES = 32


def cache_folder(kind: str) -> Path:
    folder = Path(os.environ.get("ANVIL_EVAL_CACHE") or user_cache_path("anvil-eval"), kind)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest_of(*parts: object) -> str:
    """A key for plain values: strings, numbers and tuples of them."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_whole(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def forget(kind: str, key: str) -> None:
    (cache_folder(kind) / key).unlink(missing_ok=True)


def cached(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    """The bytes kept under `key`. They are made, once, if they are absent or damaged."""
    path = cache_folder(kind) / key
    with FileLock(f"{path}.lock"):
        stored = path.read_bytes() if path.exists() else b""
        data = stored[CHECKSUM_BYTES:]
        if hashlib.sha256(data).digest() != stored[:CHECKSUM_BYTES]:
            data = make()
            write_whole(path, hashlib.sha256(data).digest() + data)
    return data
