"""The one exception that users are meant to read."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from anvil.messages import as_flags, as_text


class AnvilError(Exception):
    """A problem with the user's input or machine. Its message is one line that names the cause."""

    def __str__(self) -> str:
        return as_flags(super().__str__())


def unknown_name(kind: str, name: str, known: Iterable[str]) -> AnvilError:
    """The error for a name that is not on offer, with the nearest one that is."""
    names = list(known)
    by_lower = {one.lower(): one for one in names}
    nearest = get_close_matches(name.lower(), by_lower, n=1)
    hint = f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""
    return AnvilError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(names)}.")


@contextmanager
def blamed_on(path: Path, *also: type[Exception]) -> Iterator[None]:
    """Report a failure to write under the output's name, and not its draft's.

    `also` are a library's own errors, which have a `strerror` as `OSError` does.
    """
    caught: tuple[Any, ...] = OSError, *also
    try:
        yield
    except caught as error:
        raise AnvilError(f"{path}: cannot be written ({error.strerror}).") from error


def one_line(error: BaseException) -> str:
    """Any exception as a line fit for a table cell or a terminal.

    Use it, and not `str`, to pass a message on. See Note [Options in messages].
    """
    message = error.args[0] if isinstance(error, AnvilError) else str(error)
    text = " ".join(as_text(message).split())
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return (
            as_text(f"The disk is full: {error.filename}.")
            if error.filename
            else "The disk is full."
        )
    if isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES) and error.filename:
        return as_text(f"{error.filename}: {os.strerror(error.errno).lower()}.")
    return text if isinstance(error, AnvilError) else f"{type(error).__name__}: {text[:300]}"
