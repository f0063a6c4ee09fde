"""The conditions under which a user's code runs in our process."""

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from anvil.errors import AnvilError, one_line
from anvil.system.usercode.references import is_library

_TURN = threading.RLock()


class UserCodeError(AnvilError):
    """The user's code raised an exception, which is this one's cause."""


@contextmanager
def running(title: str) -> Iterator[None]:
    """Run a user's code as if it were a script without arguments.

    Research code keeps state in globals and attributes, so one thread at a time may be here. What
    it prints goes to standard error. Any exception, or an exit, becomes an `AnvilError`.
    """
    with _TURN:
        arguments, stdout = sys.argv, sys.stdout
        diverted: Any = _Diverted(stdout)
        sys.argv, sys.stdout = [title], diverted
        try:
            yield
        except (AnvilError, MemoryError):
            raise
        except SystemExit as error:
            raise UserCodeError(
                f"{title} called sys.exit({error.code!r:.100}){_where(error)}. Put what belongs "
                "to a script under `if __name__ == '__main__':`."
            ) from error
        except Exception as error:
            cause = one_line(error).rstrip(".")
            raise UserCodeError(f"{title} failed{_where(error)}. {cause}.") from error
        finally:
            sys.argv = arguments
            if sys.stdout is diverted:
                sys.stdout = stdout


class _Diverted:
    """Standard output for other threads, and standard error for the one that made it."""

    def __init__(self, stdout: TextIO) -> None:
        self._stdout, self._thread = stdout, threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr if threading.get_ident() == self._thread else self._stdout, name)


def _where(error: BaseException) -> str:
    """The last line of the user's own that it passed through, in place of a traceback."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if (path := Path(frame.filename)).is_file() and not is_library(path):
            return f" at line {frame.lineno} of {path.name}"
    return ""
