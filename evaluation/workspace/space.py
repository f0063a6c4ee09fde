"""What takes room on the disk, and clearing the part of it that can be had again."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from anvil.cache import cache_folder
from anvil.errors import AnvilError
from evaluation.workspace import Workspace

CLEAR, CLEAR_DOWNLOADS = "clear-cache", "clear-cache --downloads"
PACKS = "packs"
# By name, because ANVIL_EVAL_CACHE may be a folder that also holds the user's own files.
_SHARED = {
    "graphs": ("Exported graphs", CLEAR),
    "compiled": ("Graphs compiled for NPUs", CLEAR),
    "ranges": ("Ranges for INT8", CLEAR),
    "indexes": ("Video indexes", CLEAR),
    "received": ("Files from a cluster", CLEAR_DOWNLOADS),
    "weights": ("Downloaded weights", CLEAR_DOWNLOADS),
    "datasets": ("Downloaded footage", CLEAR_DOWNLOADS),
}
_IN_USE = ".lock", ".tmp"
"""Another process may hold the one, or be about to rename the other."""


@dataclass(frozen=True)
class Part:
    title: str
    folder: Path
    freed_by: str
    """The command that frees it, if one does."""
    prefix: str = ""
    """How its files' names begin, if it is not the whole folder."""

    def files(self) -> Iterator[tuple[Path, int]]:
        """With their bytes. Links are not followed."""
        for folder, subfolders, names in os.walk(self.folder):
            if self.prefix:
                subfolders.clear()
            for path in (Path(folder, name) for name in names if name.startswith(self.prefix)):
                with suppress(FileNotFoundError):
                    yield path, path.lstat().st_size

    def size(self) -> int:
        return sum(size for _, size in self.files())


def parts(workspace: Workspace) -> list[Part]:
    folder, frames = workspace.folder, workspace.frames
    return [
        Part("Scores", folder, "", "workspace.sqlite"),
        Part("Kept frames", frames.kept_folder, "delete"),
        Part("Uploads", folder / "uploads", ""),
        Part("Doubled videos", folder / "videos", ""),
        Part("Unfinished trainings", folder / "trainings", ""),
        Part("Cached frames", frames.cache_folder, CLEAR),
        Part("Packs made in the app", folder / PACKS, CLEAR),
        *(Part(title, cache_folder(kind), by) for kind, (title, by) in _SHARED.items()),
    ]


def clear_cache(workspace: Workspace, downloads: bool = False) -> dict[str, int]:
    """The bytes freed, by the title of the part."""
    if downloads and (running := [run.id for run in workspace.runs() if run.state == "running"]):
        raise AnvilError(f"Run {running[0]} is still running, and may be reading the downloads.")
    freed = {}
    for part in parts(workspace):
        if part.freed_by == CLEAR or (downloads and part.freed_by == CLEAR_DOWNLOADS):
            files = {path: size for path, size in part.files() if path.suffix not in _IN_USE}
            for path in files:
                path.unlink(missing_ok=True)
            freed[part.title] = sum(files.values())
    return freed
