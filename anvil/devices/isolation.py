"""Calling a vendor's library in another process.

Their native code prints to the terminal, keeps settings for the life of the process, and may crash
or hang. Here its output goes to a log, and the worst it can do is to raise an `AnvilError`.
"""

import os
import pickle
import pkgutil
import re
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections import defaultdict
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any

from anvil.errors import AnvilError, one_line
from anvil.messages import option
from anvil.system.cancellation import CancelledError, interruptible
from anvil.system.processes import start_python

_LOG_BYTES = 1 << 20


class LibraryError(AnvilError):
    """The library raised an exception. Often only its `log` has the reason."""

    def __init__(self, message: str, log: str) -> None:
        super().__init__(message)
        self.log = log


class Isolated:
    """A process that ends with this object, or with its parent."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (lives as long as the process)
        self._process = start_python(
            "-c",
            f"import {__name__} as m; m.serve()",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self.close = weakref.finalize(self, _end, self._process, self._log)

    def call(self, function: str, *arguments: object, timeout_s: float) -> Any:
        """`function` is `module:name`, so that only the other process imports it."""
        process = self._process
        assert process.stdin
        assert process.stdout
        self._log.truncate(0)
        alarm = threading.Timer(timeout_s, process.send_signal, [signal.SIGALRM])
        alarm.daemon = True
        alarm.start()
        try:
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
            result, failure = interruptible(partial(pickle.load, process.stdout))
        except (CancelledError, KeyboardInterrupt):
            process.kill()
            raise
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise AnvilError(f"{self._title} {self._fate(timeout_s)}") from error
        finally:
            alarm.cancel()
        if failure:
            raise LibraryError(f"{self._title} failed. {failure}", self._logged())
        return result

    def _fate(self, timeout_s: float) -> str:
        status = self._process.wait()
        if status == -signal.SIGALRM:
            return f"gave no answer in {timeout_s:.0f} s, and was stopped."
        if status == -signal.SIGKILL:
            return f"was killed, probably for lack of memory. Try a smaller {option('crop')}."
        cause = signal.strsignal(-status) if status < 0 else f"status {status}"
        return f"crashed ({cause}). {last_lines(self._logged())}"

    def _logged(self) -> str:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - _LOG_BYTES, 0))
        return re.sub(r"\x1b\[[\d;]*m", "", self._log.read().decode(errors="replace"))


_idle: dict[str, SimpleQueue[Isolated]] = defaultdict(SimpleQueue)
_taking = threading.Lock()


def call_pooled(title: str, function: str, *arguments: object, timeout_s: float) -> Any:
    """In a process that later calls of the same title reuse. Threads each get their own."""
    with _taking:
        process = Isolated(title) if _idle[title].empty() else _idle[title].get()
    try:
        result = process.call(function, *arguments, timeout_s=timeout_s)
    except BaseException:
        process.close()
        raise
    _idle[title].put(process)
    return result


def last_lines(log: str, count: int = 3) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()][-count:]
    return f"Its last words: {' | '.join(lines)[-400:]}" if lines else "It said nothing."


def _end(process: "subprocess.Popen[bytes]", log: Any) -> None:
    process.kill()
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout)):
        with suppress(OSError):  # what was left to send has no reader
            pipe.close()
    log.close()


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # the parent is gone, so even a call in progress is of no use

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, arguments = requests.get()
        answer: tuple[Any, str | None]
        try:
            answer = pkgutil.resolve_name(function)(*arguments), None
        except Exception as error:
            answer = None, one_line(error)
        pickle.dump(answer, answers)
        answers.flush()
