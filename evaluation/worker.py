"""Starting runs: here and now, or in a process that outlives the app."""

import subprocess
import sys
import threading
from pathlib import Path

from evaluation.provenance import provenance
from evaluation.runner import execute
from evaluation.workspace import Workspace
from evaluation.workspace.records import Plan


def store(workspace: Workspace, plan: Plan) -> int:
    return workspace.add_run(plan, provenance())


def detach(workspace: Workspace, run_id: int) -> None:
    """Carry out a stored run in a session of its own, which Ctrl-C on the app does not reach."""
    log_path = workspace.folder / "workers" / f"{run_id}.log"
    log_path.parent.mkdir(exist_ok=True)
    # -P keeps the working folder off the module path, where a user's files could shadow ours.
    command = [sys.executable, "-P", "-m", __name__, str(workspace.folder), str(run_id)]
    with log_path.open("ab") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie


if __name__ == "__main__":
    execute(Workspace(Path(sys.argv[1])), int(sys.argv[2]))
