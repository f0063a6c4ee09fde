"""Progress: a bar on a terminal, and a line now and then in a log."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from rich import progress

from evaluation.cli.terminal import err, plain, say

_LOG_EVERY_SECONDS = 10


class Display:
    def __init__(self, bars: progress.Progress) -> None:
        self._bars, self._task = bars, bars.add_task("")
        self._logged = monotonic()
        self._said: set[str] = set()

    def say_once(self, line: str, style: str = "") -> None:
        if line not in self._said:
            self._said.add(line)
            say(err, line, style)

    def show(self, text: str, done: int, total: int, detail: str = "") -> None:
        lines = "\n".join(plain(line).plain for line in (text, detail) if line)
        self._bars.update(self._task, description=lines, completed=done, total=max(total, 1))
        if not err.is_terminal and monotonic() - self._logged > _LOG_EVERY_SECONDS:
            self._logged = monotonic()
            say(err, " · ".join(filter(None, [text, detail])))

    def count(self, activity: str, done: int, total: int) -> None:
        self.show(f"{activity}: {done:,} of {total:,}" if total else activity, done, total)


@contextmanager
def display(with_estimate: bool = False) -> Iterator[Display]:
    """`with_estimate` for steps of equal cost, whose caller does not reckon the time left."""
    columns = [progress.BarColumn(20), progress.TextColumn("{task.description}", markup=False)]
    columns += [progress.TimeRemainingColumn()] * with_estimate
    with progress.Progress(
        *columns, console=err, transient=True, redirect_stdout=False, disable=not err.is_terminal
    ) as bars:
        yield Display(bars)
