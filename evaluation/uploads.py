"""Files uploaded in the app. The workspace keeps those of which a run or a video is made."""

import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path, PurePath, PureWindowsPath
from typing import Protocol

from filelock import FileLock

from anvil.errors import AnvilError, one_line
from anvil.system.drafts import remove, write_whole
from anvil.video.stills import SUFFIXES
from evaluation.conversion.records import Conversion
from evaluation.records.job import Job
from evaluation.workspace import Workspace
from evaluation.workspace.ownership import UPLOAD, files_named

_FRAMES = "uploaded frames"
_PLACE = r"[/\\]uploads[/\\][0-9a-f]{16}[/\\](?:\d+[/\\])?"
_ANY_FOLDER = r"(?<![\w/\\<])(?:[A-Za-z]:)?[/\\][^\s<>]{0,300}?"


class Received(Protocol):
    """A file that a browser has sent, and that is in memory."""

    name: str

    def getvalue(self) -> bytes: ...


class Batch:
    """Files that were uploaded together, and the places that they get in the workspace."""

    def __init__(self, workspace: Workspace, files: Iterable[Received]) -> None:
        received, digest = list(files), hashlib.sha256()
        for file in received:
            digest.update(file.name.encode() + hashlib.sha256(file.getvalue()).digest())
        self.folder = workspace.folder / "uploads" / digest.hexdigest()[:16]
        self.files: dict[Path, Received] = {}
        for number, file in enumerate(received, 1):
            name = PureWindowsPath(file.name).name.lstrip(".") or "upload"
            is_frame = Path(name).suffix.lower() in SUFFIXES
            self.files[self.folder / (_FRAMES if is_frame else str(number)) / name] = file

    @property
    def sources(self) -> list[str]:
        """A path for each file, except that images together are one source."""
        paths = (path.parent if path.parent.name == _FRAMES else path for path in self.files)
        return list(dict.fromkeys(map(str, paths)))


@dataclass
class Upload:
    """A batch that is in the workspace."""

    id: str
    names: list[str] = field(default_factory=list)
    byte_count: int = 0
    created: float = 0
    users: dict[str, bool] = field(default_factory=dict)
    """Such as `run 3` or `video 1`, and whether each is running."""


@contextmanager
def on_trial(workspace: Workspace, batches: list[Batch]) -> Iterator[None]:
    """Put the files in their places for this block. Those that nothing uses by its end go again."""
    if not batches:
        yield
        return
    with _lock(workspace):
        new = [batch.folder for batch in batches if not batch.folder.exists()]
        try:
            for path, file in (item for batch in batches for item in batch.files.items()):
                if not path.exists():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    write_whole(path, file.getvalue())
            yield
        except AnvilError as error:
            raise AnvilError(by_name(one_line(error), str(workspace.folder))) from error
        finally:
            users = _users(workspace)
            for folder in new:
                if folder.name not in users:
                    remove(folder)


def by_name(text: str, folder: str) -> str:
    """The text with each upload's path cut down to the name that the user knows it by.

    `folder` is the workspace's. A pack's messages name the uploads of another one.
    """
    if not re.search(_PLACE, text):
        return text
    own = r"\s+".join(map(re.escape, folder.split()))  # messages have their spaces evened out
    return re.sub(_ANY_FOLDER + _PLACE, "", re.sub(own + _PLACE, "", text))


def list_uploads(workspace: Workspace) -> list[Upload]:
    """Newest first."""
    users = _users(workspace)
    uploads: dict[str, Upload] = {}
    for path, status in sorted(files_named(workspace.folder / "uploads", UPLOAD)):
        id = path.parents[1].name
        upload = uploads.setdefault(id, Upload(id, users=users.get(id, {})))
        upload.names.append(path.name)
        upload.byte_count += status.st_size
        upload.created = max(upload.created, status.st_mtime)
    return sorted(uploads.values(), key=lambda upload: -upload.created)


def remove_upload(workspace: Workspace, which: str) -> Upload:
    """`which` is its id, or one of its files' names. Its runs keep their scores and frames."""
    with _lock(workspace):
        found = [one for one in list_uploads(workspace) if which in (one.id, *one.names)]
        if not found:
            raise AnvilError(f"The workspace {workspace.folder} has no upload {which}.")
        if len(found) > 1:
            ids = ", ".join(one.id for one in found)
            raise AnvilError(f"Several uploads hold {which}. Name one of these: {ids}.")
        (upload,) = found
        if running := [user for user, is_running in upload.users.items() if is_running]:
            raise AnvilError(f"{upload.names[0]} is being read by {running[0]}. Cancel that first.")
        shutil.rmtree(workspace.folder / "uploads" / upload.id)
    return upload


def is_removed(workspace: Workspace, path: Path) -> bool:
    return path.is_relative_to(workspace.folder / "uploads") and not path.exists()


def check_not_removed(workspace: Workspace, job: Job) -> None:
    """Before a job is resumed or repeated."""
    for path in map(Path, job.input_paths):
        if is_removed(workspace, path):
            raise AnvilError(
                f"{job.label} cannot go on, because its upload ({path.name}) was removed. Upload "
                f"that again and start a new {job.noun}. Scores so far will be reused."
            )


def _users(workspace: Workspace) -> dict[str, dict[str, bool]]:
    """By the upload's id."""
    users: dict[str, dict[str, bool]] = {}
    for job in (*workspace.runs(), *workspace.jobs.all(Conversion)):
        # Not by the whole path, which may be another one on another machine.
        for parent, id in (p for path in job.input_paths for p in pairwise(PurePath(path).parts)):
            if parent == "uploads":
                users.setdefault(id, {})[job.label.lower()] = job.is_active
    return users


def _lock(workspace: Workspace) -> FileLock:
    workspace.database.check_writable()
    return FileLock(workspace.folder / "uploads.lock")
