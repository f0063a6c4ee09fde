"""Progress: a bar on a terminal, and a line now and then in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

import typer
from rich import progress

from evaluation.cli.terminal import err, plain, say
from evaluation.records.job import Job, Progress

_LOG_EVERY_SECONDS = 10
INTERRUPTED = 130
"""The exit status that shells give a command stopped by Ctrl-C."""


class Display:
    def __init__(self, bars: progress.Progress) -> None:
        self._bars, self._task = bars, bars.add_task("", total=1)
        self._logged = monotonic()
        self._said: set[str] = set()

    def say_once(self, line: str, style: str = "") -> None:
        if line not in self._said:
            self._said.add(line)
            say(err, line, style)

    def job(self, job: Job) -> None:
        """Its notices and problems appear as they arise."""
        for notice in job.notices:
            self.say_once(f"Note: {notice}")
        for problem in job.problems:
            self.say_once(f"Error: {problem}", "red")
        if job.is_active:
            self.progress(job.progress)

    def counter(self, activity: str) -> Callable[[int, int], None]:
        """For short work that is no job."""
        return lambda done, total: self.progress(
            Progress(done, total, "triplets", activity=activity)
        )

    def progress(self, now: Progress) -> None:
        lines = [plain(line).plain for line in (now.text(), now.activity) if line]
        self._bars.update(self._task, description="\n".join(lines), completed=now.share)
        if not self._bars.live.auto_refresh:
            self._bars.refresh()
        if not err.is_terminal and monotonic() - self._logged > _LOG_EVERY_SECONDS:
            self._logged = monotonic()
            say(err, " · ".join(lines))


@contextmanager
def display(if_stopped: str, has_thread: bool = True) -> Iterator[Display]:
    """`if_stopped` is what Ctrl-C prints. A thread that redraws the bar would disturb a timing."""
    columns = progress.BarColumn(20), progress.TextColumn("{task.description}", markup=False)
    bars = progress.Progress(
        *columns,
        console=err,
        auto_refresh=has_thread,
        transient=True,
        redirect_stdout=False,
        disable=not err.is_terminal,
    )
    try:
        with bars:
            yield Display(bars)
    except KeyboardInterrupt:
        say(err, f"Stopped. {if_stopped}")
        raise typer.Exit(INTERRUPTED) from None
