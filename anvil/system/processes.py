"""Starting a Python process that Ctrl-C in this one's terminal does not reach."""

import subprocess
import sys
from typing import IO

Stream = int | IO[bytes]


def start_python(
    *arguments: str, stdin: Stream, stdout: Stream, stderr: Stream
) -> "subprocess.Popen[bytes]":
    """Start this interpreter with these arguments, in a process group of its own."""
    flags = 0
    if sys.platform == "win32":
        # Windows ignores `start_new_session`, and ends a console's processes when it is closed.
        flags = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    # -P keeps the working folder off the module path, where a user's files could shadow ours.
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
        creationflags=flags,
    )
