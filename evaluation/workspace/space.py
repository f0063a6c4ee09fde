"""What takes room on the disk, and clearing the part of it that can be had again.

See Note [Only our files].
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from anvil.errors import AnvilError
from anvil.methods import NETWORKS
from anvil.system.cache import cache_folder, is_writable, read_entry
from anvil.system.downloads import receipt_of
from anvil.transcode.encoded import STREAMS
from evaluation.workspace import Workspace
from evaluation.workspace.frames import frames_in
from evaluation.workspace.leftovers import remove_leftovers
from evaluation.workspace.ownership import (
    KEY,
    SHORT_KEY,
    UNFINISHED_VIDEO,
    UPLOAD,
    VIDEO_JOB,
    files_named,
)

CLEAR, CLEAR_DOWNLOADS = "clear-cache", "clear-cache --downloads"
APP_PACKS = "packs/made-in-the-app"
"""A folder of their own, because a user may well keep a colleague's run-1.anvilpack in packs/."""
_RECEIVED = r"[0-9a-f]{64}(\.[^.]+)?"
Files = Iterable[tuple[Path, os.stat_result]]


@dataclass(frozen=True)
class Part:
    title: str
    folder: Path
    freed_by: str
    """The command or the page that frees it, if one does."""
    find: Callable[[Path], Files]
    """Lists our files in its folder."""

    def files(self) -> dict[Path, int]:
        """With their bytes."""
        return {path: status.st_size for path, status in self.find(self.folder)}

    def size(self) -> int:
        return sum(self.files().values())


def parts(workspace: Workspace) -> list[Part]:
    folder, frames = workspace.folder, workspace.frames
    models = "|".join([*NETWORKS, "alexnet", "vgg16-features"])
    weights = _named(rf"({models})-{KEY}\.(pt|bin)(\.part)?")
    return [
        Part("Scores", folder, "", _named(r"workspace\.sqlite(-\w+)?")),
        Part("Kept frames", frames.kept_folder, "delete", frames_in),
        Part("Uploads", folder / "uploads", "uploads --remove", _named(UPLOAD)),
        Part("Videos made in the app", folder / "videos", "the Watch page", _named(VIDEO_JOB)),
        Part("Unfinished videos", folder / "videos", f"{CLEAR} --videos", _named(UNFINISHED_VIDEO)),
        Part("Unfinished trainings", folder / "trainings", "", _named(f"{SHORT_KEY}/.+")),
        Part("Cached frames", frames.cache_folder, CLEAR, frames_in),
        Part("Packs made in the app", folder / APP_PACKS, CLEAR, _named(r"run-\d+\.anvilpack")),
        Part("Exported graphs", cache_folder("graphs"), CLEAR, _entries),
        Part("Graphs compiled for NPUs", cache_folder("compiled"), CLEAR, _entries),
        Part("Checks of translated graphs", cache_folder("translations"), CLEAR, _entries),
        Part("Ranges for INT8", cache_folder("ranges"), CLEAR, _entries),
        Part("Video indexes", cache_folder("indexes"), CLEAR, _entries),
        Part("Encoded inputs", cache_folder(STREAMS), CLEAR, _streams),
        Part("Files from a cluster", cache_folder("received"), CLEAR_DOWNLOADS, _named(_RECEIVED)),
        Part("Downloaded weights", cache_folder("weights"), CLEAR_DOWNLOADS, weights),
        Part("Downloaded footage", cache_folder("datasets"), CLEAR_DOWNLOADS, _footage),
    ]


def clear_cache(workspace: Workspace, downloads: bool = False) -> dict[str, int]:
    """The bytes freed, by the title of the part."""
    workspace.database.check_writable()
    if downloads and (running := [run.id for run in workspace.runs() if run.is_active]):
        raise AnvilError(f"Run {running[0]} is still running, and may be reading the downloads.")
    asked = (CLEAR, CLEAR_DOWNLOADS) if downloads else (CLEAR,)
    freed, read_only = {}, []
    for part in parts(workspace):
        if part.freed_by not in asked or not (files := part.files()):
            continue
        if not is_writable(part.folder):
            read_only.append(part.folder)
            continue
        for path in files:
            path.unlink(missing_ok=True)
        freed[part.title] = sum(files.values())
    freed["Unfinished files"] = remove_leftovers(workspace)
    if read_only:
        raise AnvilError(f"{read_only[0]} is read-only. What lies in other folders was cleared.")
    return freed


def _named(pattern: str) -> Callable[[Path], Files]:
    return partial(files_named, pattern=pattern)


def _entries(folder: Path) -> Files:
    """Other programs name files by a hash too, but ours also begin with their own checksum."""
    return (found for found in files_named(folder, KEY) if read_entry(found[0]) is not None)


def _streams(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for entry, status in _entries(folder):
        yield entry, status
        if (video := entry.with_suffix(".mp4")).exists():
            yield video, video.stat()


def _footage(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    yield from files_named(folder, r".+\.y4m-[0-9a-f]{8}/(whole\.y4m|\d+\.frame)(\.part)?")
    # An archive keeps its published name, as the user's own copy would.
    for path, status in files_named(folder, r".+\.zip(\.part)?"):
        if (receipt := receipt_of(path)).exists():
            yield from ((path, status), (receipt, receipt.stat()))
