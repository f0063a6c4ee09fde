"""The lock files by which workers show that they are alive. A lock ends with its process."""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout, lock_descriptor

WORKERS = "workers"
"""The workspace's folder for these locks, and for the workers' logs."""


def is_locked(path: Path) -> bool:
    if os.access(path, os.W_OK):  # NFS gives this kind of lock only to a writer
        try:
            with FileLock(path).acquire(timeout=0.05, poll_interval=0.01):  # or it is being tested
                return False
        except Timeout:
            return True
    with suppress(OSError), path.open("rb") as file:
        return not lock_descriptor(file.fileno(), blocking=False)
    return False


def training_lock(folder: Path) -> Path:
    """The lock of a folder in `trainings`, which all trainings of one output file share."""
    return folder.parents[1] / WORKERS / f"training-{folder.name}.lock"
