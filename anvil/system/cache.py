"""Files that are costly to make and safe to delete, shared by all workspaces.

A read-only cache is still read. What it lacks is kept in a scratch folder until the process ends.
"""

import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from platformdirs import user_cache_path
from pydantic import ConfigDict, TypeAdapter

from anvil.system.drafts import draft_in, process_folder, remove_abandoned, write_whole

CHECKSUM_BYTES = 32
T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def cache_root() -> Path:
    return Path(os.environ.get("ANVIL_EVAL_CACHE") or user_cache_path("anvil-eval")).expanduser()


def cache_folder(kind: str) -> Path:
    """Return the folder for this kind of file. It may not exist yet, and may be read-only."""
    return cache_root() / kind


def writable_folder(kind: str) -> Path:
    """Return the folder for new files of this kind, creating it if necessary."""
    folder = cache_folder(kind) if is_writable(cache_folder(kind)) else process_folder() / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cache_path(kind: str, name: str) -> Path:
    """Return the path of that file if it exists, or else a path where it can be written."""
    path = cache_folder(kind) / name
    return path if os.path.exists(path) else writable_folder(kind) / name


def is_writable(folder: Path) -> bool:
    """Whether files can be made in this folder, which need not exist yet."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if sys.platform == "win32":  # `os.access` calls every folder writable there
        try:
            (probe := draft_in(nearest)).touch()
        except OSError:
            return False
        probe.unlink()
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def digest_of(*parts: object) -> str:
    """Hash plain values, such as strings, numbers and tuples of them, into a key."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def forget(kind: str, key: str) -> None:
    (writable_folder(kind) / key).unlink(missing_ok=True)


def cached(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    """Return the bytes kept under `key`. They are made, once, if they are absent or damaged."""
    if (data := read_entry(cache_folder(kind) / key)) is not None:
        return data
    path = writable_folder(kind) / key
    with FileLock(f"{path}.lock"):
        if (data := read_entry(path)) is None:
            data = make()
            remove_abandoned(path.parent)
            write_whole(path, hashlib.sha256(data).digest() + data)
    return data


def cached_as(form: type[T], kind: str, key: str, make: Callable[[], T]) -> T:
    """Do as `cached` does for a value of the type `form`, which is stored as JSON."""
    exact = ConfigDict(ser_json_inf_nan="constants")  # by default, infinity is written as null
    data = cached(kind, key, lambda: TypeAdapter[Any](Any, config=exact).dump_json(make()))
    return _adapter(form).validate_json(data)


def read_entry(path: Path) -> bytes | None:
    """Return what `cached` put in this file, or None if it is absent, damaged or not ours."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    data = stored[CHECKSUM_BYTES:]
    return data if hashlib.sha256(data).digest() == stored[:CHECKSUM_BYTES] else None
