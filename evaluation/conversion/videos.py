"""The videos that the app makes. Each has a folder in the workspace's `videos`."""

from pathlib import Path

from anvil.system.drafts import remove_abandoned
from evaluation.conversion.records import Conversion
from evaluation.workspace import Workspace
from evaluation.workspace.ownership import VIDEO_FILE, files_named

SIDES = BEFORE, AFTER = "before", "after"


def video_path(workspace: Workspace, id: int, side: str) -> Path:
    return workspace.folder / "videos" / str(id) / f"{side}.mp4"


def free_number(workspace: Workspace) -> int:
    """Above that of any folder there, which may be the user's own."""
    names = [path.name for path in (workspace.folder / "videos").glob("*")]
    return max((int(name) for name in names if name.isdecimal() and len(name) < 10), default=0) + 1


def delete_video(workspace: Workspace, conversion: Conversion) -> None:
    workspace.jobs.remove(conversion)
    for path, _ in files_named(workspace.folder / "videos", f"{conversion.id}/{VIDEO_FILE}"):
        path.unlink(missing_ok=True)
    remove_abandoned(video_path(workspace, conversion.id, AFTER).parent)
