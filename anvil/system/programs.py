"""Running somebody else's program, so that a crash or a hang is an `AnvilError` at worst."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from anvil.errors import AnvilError
from anvil.system.cancellation import POLL_SECONDS, check_cancelled

PATIENCE = "ANVIL_EVAL_TOOL_SECONDS"
_DEFAULT_SECONDS = 300
_TAIL_BYTES, _TAIL_LINES, _TAIL_LENGTH = 8192, 4, 500


def patience_seconds() -> float:
    text = os.environ.get(PATIENCE) or str(_DEFAULT_SECONDS)
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise AnvilError(f"{PATIENCE} is '{text}'; it must be a number of seconds above 0.")


def run_program(words: list[str], folder: str, outputs: Path) -> str:
    """Run it in `folder` without a shell, and return a sentence with the end of what it printed.

    It counts as hung once it has written nothing into `outputs` for `patience_seconds`. However
    this call ends, the program and its children have ended too.
    """
    patience = patience_seconds()
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                words,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            raise AnvilError(f"{error.filename} cannot be run ({error.strerror}).") from error
        try:
            status = _wait(process, outputs, patience)
        finally:
            _kill(process)
        log.seek(max(log.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        said = _ending(log.read().decode(errors="replace"))
    if status is None:
        raise AnvilError(
            f"It wrote no frame for {patience:g} s, and was stopped; {PATIENCE} sets that limit. "
            f"{said}"
        )
    if status < 0:
        raise AnvilError(f"It was ended by a signal ({signal.strsignal(-status)}). {said}")
    if status:
        raise AnvilError(f"It ended with status {status}. {said}")
    return said


def _wait(process: "subprocess.Popen[bytes]", outputs: Path, patience: float) -> int | None:
    """Its exit status, or None if it hangs."""
    deadline, newest = time.monotonic() + patience, None
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(POLL_SECONDS)
        check_cancelled()
        if time.monotonic() > deadline:
            before, newest = newest, _last_write(outputs)
            if newest is None or newest == before:
                return None
            deadline = time.monotonic() + patience - max(time.time() - newest, 0)


def _last_write(folder: Path) -> float | None:
    times = []
    for path in folder.rglob("*"):
        with suppress(OSError):  # the program has just renamed it
            times.append(path.stat().st_mtime)
    return max(times, default=None)


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """The group holds orphans, and the tree holds children that have left the group."""
    children = []
    if process.returncode is None:
        with suppress(psutil.Error):
            children = psutil.Process(process.pid).children(recursive=True)
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    for child in children:
        with suppress(psutil.Error):
            child.kill()
    process.wait()


def _ending(log: str) -> str:
    plain = re.sub(r"\x1b\[[\d;?]*[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f]", "", log)
    lines = [line.strip() for line in plain.splitlines() if line.strip()][-_TAIL_LINES:]
    if not lines:
        return "It printed nothing."
    return f"Its output ends: {' | '.join(lines)[-_TAIL_LENGTH:]}"
