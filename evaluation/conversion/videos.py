"""The workspace's `videos`, with a folder for each that the app made or that is unfinished."""

from pathlib import Path

from anvil.system.drafts import remove_abandoned
from evaluation.conversion.records import Conversion
from evaluation.workspace import Workspace
from evaluation.workspace.ownership import VIDEO_FILE, VIDEO_JOURNAL, files_named

SIDES = BEFORE, AFTER = "before", "after"


def video_path(workspace: Workspace, id: int, side: str) -> Path:
    return workspace.folder / "videos" / str(id) / f"{side}.mp4"


def journal_path(workspace: Workspace, id: int, side: str) -> Path:
    return video_path(workspace, id, side).with_suffix(".journal")


def free_number(workspace: Workspace) -> int:
    """Above that of any folder there, which may be the user's own."""
    names = [path.name for path in (workspace.folder / "videos").glob("*")]
    return max((int(name) for name in names if name.isdecimal() and len(name) < 10), default=0) + 1


def delete_video(workspace: Workspace, conversion: Conversion) -> None:
    workspace.jobs.remove(conversion)
    ours = f"{conversion.id}/{VIDEO_FILE}|{VIDEO_JOURNAL}"
    for path, _ in files_named(workspace.folder / "videos", ours):
        path.unlink(missing_ok=True)
    remove_abandoned(video_path(workspace, conversion.id, AFTER).parent)
