"""Carrying out a measurement in a process of its own, where no page competes for its threads."""

import subprocess
import sys
import threading
from pathlib import Path

from evaluation.fit.measuring import measure
from evaluation.fit.records import Measurements
from evaluation.workspace import Workspace


def detach(workspace: Workspace, id: int) -> None:
    log_path = workspace.folder / "workers" / f"latency-{id}.log"
    log_path.parent.mkdir(exist_ok=True)
    command = [sys.executable, "-P", "-m", __name__, str(workspace.folder), str(id)]
    with log_path.open("ab") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    threading.Thread(target=process.wait, daemon=True).start()


if __name__ == "__main__":
    store = Measurements(Workspace(Path(sys.argv[1])))
    measure(store, store.get(int(sys.argv[2])))
