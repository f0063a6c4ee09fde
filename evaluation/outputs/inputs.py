"""The files that runs have read, which no output may replace."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evaluation.workspace import Workspace
from evaluation.workspace.database import DATABASE


def is_among(target: Path, inputs: Iterable[str | Path]) -> bool:
    """Whether one of these paths leads to that very file or folder, by whatever links."""
    status = target.stat()
    for item in inputs:
        with suppress(OSError, ValueError):  # it is gone, or it is a name such as `sample`
            if os.path.samestat(status, os.stat(os.path.expanduser(item))):
                return True
    return False


def lies_in(target: Path, folders: Iterable[str | Path]) -> bool:
    return any(is_among(parent, folders) for parent in target.parents)


def run_reading(target: Path, workspace_folder: Path, is_footage: bool) -> int | None:
    """The newest stored run that has this file as its footage, weights or calibration.

    An imported result does not count: its frames are kept, and its maker may want to renew it.
    """
    if not (workspace_folder / DATABASE).exists():
        return None
    workspace = Workspace(workspace_folder)
    for run in workspace.runs():
        request = replace(run.request, imports=[])
        # The rest are names, such as `blend`, or all that a pack tells of a file.
        named = [path for path in request.input_paths if os.path.isabs(path)]
        if is_among(target, [*named, *workspace.footage_paths(run.id)]):
            return run.id
        if is_footage and request.calibrate in named and lies_in(target, [request.calibrate]):
            return run.id
    return None
