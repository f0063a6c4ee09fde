"""Writing a timing log a row at a time, so that a stopped job keeps its rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, astuple, fields
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TextIO

import pandas as pd

from anvil.devices.base import Readings
from evaluation.outputs.tables import csv_bytes
from evaluation.profiling.timing.subject import Subject

_LONGEST_STEM = 80
PLANNED, IS_LAST = "planned_s", "is_last"
"""The columns by which the log of a test shows whether it reached its end, even after a kill."""


def logs_folder(workspace_folder: Path) -> Path:
    return workspace_folder / "timings"


def plain_stem(title: str) -> str:
    """Turn a title into a file name that needs no quoting in a shell or a URL."""
    return re.sub(r"[^a-z0-9]+", "-", title.lower())[:_LONGEST_STEM].strip("-") or "log"


def removal_mark(path: Path) -> Path:
    """Keeps a removed log's name from being used again, because its job still links to it."""
    return path.with_name(f".{path.name}.removed")


def new_log_path(workspace_folder: Path, title: str) -> Path:
    """Create an empty log file under a name that no other job has, and return its path."""
    folder = logs_folder(workspace_folder)
    folder.mkdir(parents=True, exist_ok=True)
    stem = plain_stem(title)
    for number in count(1):
        path = folder / (f"{stem}-{number}.csv" if number > 1 else f"{stem}.csv")
        if removal_mark(path).exists():
            continue
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path


class LogWriter:
    def __init__(
        self, path: Path, file: TextIO, stages: Sequence[str], texts: Mapping[str, str]
    ) -> None:
        self.path, self.rows = path, 0
        self._file, self._stages, self._marks_end = file, stages, PLANNED in texts
        one_line = {name: " ".join(text.split()) for name, text in texts.items()}
        names, self._texts = csv_bytes(pd.DataFrame([one_line])).decode().splitlines()
        numbers = [f"{name}_ms" for name in ("total", *stages)]
        numbers += [item.name for item in fields(Readings)]
        numbers += [IS_LAST] if self._marks_end else []
        print("timestamp", *numbers, names, sep=",", file=file, flush=True)

    def write(
        self,
        total_ms: float,
        stages_ms: Mapping[str, float | None] | None = None,
        readings: Readings | None = None,
        when: datetime | None = None,
        is_last: bool = False,
    ) -> None:
        """Add the row of a frame finished at `when`, by default now. Missing values stay empty."""
        stages = [(stages_ms or {}).get(name) for name in self._stages]
        numbers = [total_ms, *stages, *astuple(readings or Readings())]
        stamp = (when or datetime.now()).astimezone().isoformat(timespec="microseconds")
        cells = ["" if value is None else f"{value:.3f}" for value in numbers]
        cells += ["true" if is_last else ""] if self._marks_end else []
        print(stamp, *cells, self._texts, sep=",", file=self._file, flush=True)
        self.rows += 1


@contextmanager
def timing_log(
    workspace_folder: Path, title: str, subject: Subject, stages: Sequence[str] = (), **more: str
) -> Iterator[LogWriter]:
    """Open a new log in the workspace. It is removed again if it gets no rows.

    `stages` are named without `_ms`. `more` are further columns, constant over the file.
    """
    path = new_log_path(workspace_folder, title)
    is_phone = "" if subject.is_phone is None else str(subject.is_phone).lower()
    with path.open("w", encoding="utf-8", newline="") as file:
        log = LogWriter(path, file, stages, asdict(subject) | {"is_phone": is_phone} | more)
        try:
            yield log
        finally:
            if not log.rows:
                file.close()
                path.unlink(missing_ok=True)
