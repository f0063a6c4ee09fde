"""Giving a file the content of a finished draft, and changing nothing else about it."""

import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def take_place_of(target: Path, draft: Path) -> None:
    """Rename the draft to the target, or copy it in to keep the target's owner and hard links."""
    if _can_stand_in(draft, target):
        with draft.open("rb+") as file:
            os.fsync(file.fileno())  # or a power cut could leave neither file
        try:
            draft.replace(target)
            return
        except OSError as error:
            if error.errno != errno.EBUSY:  # a container's mount of a single file
                raise
    with ThreadPoolExecutor(1) as thread:  # which Ctrl-C waits for, and so cannot stop halfway
        thread.submit(_copy_into, target, draft).result()


def _can_stand_in(draft: Path, target: Path) -> bool:
    if draft.parent != target.parent:
        return False
    if not target.exists():
        return True
    old, new = target.stat(), draft.stat()
    is_alike = (old.st_uid, old.st_gid, old.st_dev) == (new.st_uid, new.st_gid, new.st_dev)
    return is_alike and old.st_nlink == 1


def _copy_into(target: Path, draft: Path) -> None:
    """Copy the part past the old end first, so that a full disk leaves the old content intact."""
    old_size = target.stat().st_size
    with draft.open("rb") as source:
        try:
            with target.open("ab") as end:
                source.seek(old_size)
                shutil.copyfileobj(source, end)
        except OSError:
            os.truncate(target, old_size)
            raise
        with target.open("rb+") as whole:
            source.seek(0)
            shutil.copyfileobj(source, whole)
            whole.truncate()
