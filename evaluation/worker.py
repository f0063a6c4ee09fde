"""Carrying out a run, a study, a doubling or a measurement in a process that outlives the app."""

import subprocess
import sys
import threading
from pathlib import Path
from typing import Literal

from anvil.system.processes import start_python
from evaluation.conversion.jobs import VideoJobs
from evaluation.profiling.latency import measure
from evaluation.profiling.records import Measurements
from evaluation.runs.runner import execute
from evaluation.studies.lab import conduct
from evaluation.workspace import Workspace


def detach(
    workspace: Workspace, kind: Literal["run", "study", "video", "latency"], id: int
) -> None:
    """Carry it out in a session of its own, which Ctrl-C on the app does not reach."""
    log_path = workspace.folder / "workers" / f"{kind}-{id}.log"
    log_path.parent.mkdir(exist_ok=True)
    arguments = "-m", __name__, str(workspace.folder), kind, str(id)
    with log_path.open("ab") as log:
        process = start_python(*arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie


def _work(folder: str, kind: str, id: str) -> None:
    workspace = Workspace(Path(folder))
    if kind == "run":
        execute(workspace, int(id))
    elif kind == "video":
        VideoJobs(workspace).carry_out(int(id))
    elif kind == "latency":
        store = Measurements(workspace)
        measure(store, store.get(int(id)))
    else:
        conduct(workspace, workspace.studies.get(int(id)))


if __name__ == "__main__":
    _work(*sys.argv[1:])
