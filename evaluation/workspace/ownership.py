"""Which files are ours.

Note [Only our files]: a workspace or the cache may be a folder that also holds the user's files,
even in subfolders called `frames` or `weights`. So no folder is ever emptied. A file counts as ours
only if its name is one that we give, and whatever is cleared has a hash in its name.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from evaluation.workspace.database import DATABASE
from evaluation.workspace.migrations import MARKER

KEY, SHORT_KEY = "[0-9a-f]{32}", "[0-9a-f]{16}"
FRAME = rf"[0-9a-f]{{2}}/{KEY}(-first|-truth|-last)?(-{KEY})?\.png"
UPLOAD = rf"{SHORT_KEY}/(\d+|uploaded frames)/.+"
VIDEO_FILE = r"(before|after)\.mp4"
VIDEO_JOURNAL = r"(before|after)\.journal"
VIDEO_JOB, UNFINISHED_VIDEO = rf"\d+/{VIDEO_FILE}", rf"\d+/{VIDEO_JOURNAL}"
_RESERVED = (
    r"workspace\.(json|sqlite(-\w+)?)|locations\.json|(workspace|upkeep|sample|uploads)\.lock"
)
_STORED = "|".join(
    [
        f"(frames|kept)/{FRAME}",
        f"(uploads|trainings)/{SHORT_KEY}/.+",
        f"videos/({VIDEO_JOB}|{UNFINISHED_VIDEO})",
        r"workers/.+\.(lock|log)",
        "timings/.+",
    ]
)


def files_named(folder: Path, pattern: str) -> Iterator[tuple[Path, os.stat_result]]:
    """The files below a folder whose paths match a regular expression, one level at a time.

    Links are neither followed nor listed.
    """
    level, _, deeper = pattern.partition("/")
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in [entry for entry in entries if re.fullmatch(level, entry.name)]:
            with suppress(FileNotFoundError):  # another process may be removing files
                if deeper and entry.is_dir(follow_symlinks=False):
                    yield from files_named(Path(entry), deeper)
                elif not deeper and entry.is_file(follow_symlinks=False):
                    yield Path(entry), entry.stat()


def owning_workspace(path: Path) -> Path | None:
    """The workspace that this is a file of, or that keeps this name for one."""
    pattern = f"{_RESERVED}|{_STORED}" if path.exists() else _RESERVED
    for folder in path.parents:
        is_ours = re.fullmatch(pattern, path.relative_to(folder).as_posix(), re.IGNORECASE)
        if is_ours and (folder / MARKER).exists() and (folder / DATABASE).exists():
            return folder
    return None
