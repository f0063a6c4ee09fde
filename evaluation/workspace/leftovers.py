"""What killed processes have left behind, and its removal. See Note [Drafts]."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from anvil.system.cache import cache_folder, cache_root, writable_folder
from anvil.system.drafts import DRAFTS, is_abandoned, remove, remove_abandoned
from evaluation.workspace import Workspace
from evaluation.workspace.locks import is_locked, training_lock
from evaluation.workspace.ownership import SHORT_KEY, files_named
from evaluation.workspace.sizes import FrameUse

UNPACKING = ".unpacking-"
"""How the folder begins in which a pack is tried out. It is in use only under the upkeep lock."""
MOVED = "moved.txt"
"""In that folder: the keys of the frames that are being moved into the workspace."""
_POINTERS = "drafts"
_WITH_DRAFTS = (
    *("", "timings/", "timings/*/", "frames/??/", "kept/??/"),
    *("videos/*/", "trainings/*/", "uploads/*/*/", "packs/*/"),
)


@contextmanager
def findable(draft: Path) -> Iterator[None]:
    """Note in the cache where an output's draft is, since that may be any folder."""
    pointer = writable_folder(_POINTERS) / draft.name
    try:
        with suppress(OSError):  # a full cache must not stop an export to another disk
            pointer.write_bytes(os.fsencode(draft.parent))
        yield
    finally:
        pointer.unlink(missing_ok=True)


def remove_abandoned_outputs() -> int:
    freed = 0
    for pointer in filter(is_abandoned, list(cache_folder(_POINTERS).glob(DRAFTS))):
        with suppress(OSError):  # another process is doing the same
            freed += remove_abandoned(Path(os.fsdecode(pointer.read_bytes())))
        remove(pointer)
    return freed


def remove_abandoned_unpackings(workspace: Workspace) -> int:
    """Their folders, and the frames that came of them but got no run. Hold the upkeep lock."""
    freed = 0
    for folder in workspace.folder.glob(f"{UNPACKING}{'?' * 8}"):
        if (folder / MOVED).exists():
            moved, unused = (folder / MOVED).read_text().split(), FrameUse(workspace).unused()
            freed += sum(map(remove, unused.intersection(map(workspace.frames.kept_path, moved))))
        freed += remove(folder)
    return freed


def remove_leftovers(workspace: Workspace) -> int:
    """All of them, wherever they are. Returns the bytes freed."""
    freed = remove_abandoned_outputs() + remove_abandoned(Path(tempfile.gettempdir()))
    freed += remove_abandoned(cache_root(), "*/")
    for within in _WITH_DRAFTS:
        freed += remove_abandoned(workspace.folder, within)
    for tiles, _ in list(files_named(workspace.folder / "trainings", f"{SHORT_KEY}/tiles")):
        # One that has a checkpoint is not left over: the same command goes on with it.
        is_resumable = tiles.with_name("checkpoint.pt").exists()
        if not (is_resumable or is_locked(training_lock(tiles.parent))):
            freed += remove(tiles)
    with workspace.upkeep():
        return freed + remove_abandoned_unpackings(workspace)
