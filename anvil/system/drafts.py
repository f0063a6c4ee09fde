"""Files and folders that are still being written.

Note [Drafts]: a process that is killed cannot tidy up after itself. So every draft is named after
the machine and the process that writes it. A later process can then tell that it is ours and that
nobody will finish it, and remove it.
"""

import atexit
import hashlib
import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import psutil

DRAFTS = ".anvil-eval-*.tmp"
_NAME = re.compile(r"\.anvil-eval-([0-9a-f]{8})-(\d{1,10})-[0-9a-f]{12}\.tmp")
_DAY_SECONDS = 24 * 60 * 60


def draft_in(folder: Path) -> Path:
    """Return a new and unique path for a draft in that folder."""
    return folder / f".anvil-eval-{_machine()}-{os.getpid()}-{uuid4().hex[:12]}.tmp"


def write_whole(path: Path, data: bytes) -> None:
    """Write one of our own files. Readers see the old file or the new one, never a part."""
    draft = draft_in(path.parent)
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def draft_folder(parent: Path, mode: int = 0o777) -> Iterator[Path]:
    """Create an empty folder, which is removed at the end unless it has been renamed."""
    remove_abandoned(parent)
    folder = draft_in(parent)
    try:
        folder.mkdir(mode, parents=True)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def scratch_folder() -> AbstractContextManager[Path]:
    """Create an empty, private folder among the system's temporary files."""
    return draft_folder(Path(tempfile.gettempdir()), 0o700)


@cache
def process_folder() -> Path:
    """Return a scratch folder that lasts as long as this process."""
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(scratch_folder())


def is_abandoned(path: Path) -> bool:
    """Whether it is a draft whose process has ended."""
    name = _NAME.fullmatch(path.name)
    if name is None:
        return False
    if name[1] == _machine():
        return not psutil.pid_exists(int(name[2]))
    # Another machine's processes cannot be seen, but no draft in use rests for a day.
    with suppress(FileNotFoundError):
        return time.time() - path.lstat().st_mtime > _DAY_SECONDS
    return False


def remove_abandoned(folder: Path, within: str = "") -> int:
    """Remove the abandoned drafts of a folder, or of its subfolders such as `*/`.

    Returns the bytes freed.
    """
    return sum(map(remove, filter(is_abandoned, list(folder.glob(within + DRAFTS)))))


def remove(path: Path) -> int:
    """Remove a file or a folder of our own, if it can be removed. Returns the bytes freed."""
    with suppress(OSError):  # another process has done it, or it is another account's
        if path.is_symlink() or not path.is_dir():
            size = path.lstat().st_size
            path.unlink()
        else:
            size = sum(file.lstat().st_size for file in path.rglob("*") if file.is_file())
            shutil.rmtree(path)
        return size
    return 0


@cache
def _machine() -> str:
    """Identify this machine or container. Containers may share a name but not process ids."""
    numbering = Path("/proc/self/ns/pid")
    identity = socket.gethostname(), numbering.exists() and os.readlink(numbering)
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:8]
