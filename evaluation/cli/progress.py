"""Progress: a bar on a terminal, and a line now and then in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from typer import Exit

from evaluation.cli.terminal import console, plain, tell
from evaluation.records.job import Job, Progress

_LOG_EVERY_SECONDS = 10
INTERRUPTED = 130
"""The exit status that shells give a command stopped by Ctrl-C."""


class Display:
    def __init__(self, has_thread: bool) -> None:
        from rich import progress

        columns = progress.BarColumn(20), progress.TextColumn("{task.description}", markup=False)
        self.bars = progress.Progress(
            *columns,
            console=console(),
            auto_refresh=has_thread,
            transient=True,
            redirect_stdout=False,
            disable=not console().is_terminal,
        )
        self._task = self.bars.add_task("", total=1)
        self._logged = monotonic()
        self._told: set[str] = set()

    def tell_once(self, line: str, style: str = "") -> None:
        if line not in self._told:
            self._told.add(line)
            tell(line, style=style)

    def job(self, job: Job) -> None:
        """Show the job's progress, and its notices and problems as they arise."""
        for notice in job.notices:
            self.tell_once(f"Note: {notice}")
        for problem in job.problems:
            self.tell_once(f"Error: {problem}", "red")
        if job.is_active:
            self._show(job.progress_text, job.progress.activity, job.share_done)

    def counter(self, activity: str) -> Callable[[int, int], None]:
        """Return a callback that counts triplets, for short work that is not a job."""
        return lambda done, of: self.progress(Progress(done, of, "triplets", activity=activity))

    def progress(self, now: Progress) -> None:
        self._show(now.text(), now.activity, now.share)

    def _show(self, text: str, activity: str, share: float | None) -> None:
        lines = [plain(line).plain for line in (text, activity) if line]
        self.bars.tasks[0].total = None if share is None else 1  # without one, the bar pulses
        self.bars.update(self._task, description="\n".join(lines), completed=share or 0)
        if not self.bars.live.auto_refresh:
            self.bars.refresh()
        if not console().is_terminal and monotonic() - self._logged > _LOG_EVERY_SECONDS:
            self._logged = monotonic()
            tell(" · ".join(lines))


@contextmanager
def display(if_stopped: str, has_thread: bool = True) -> Iterator[Display]:
    """Show progress during the block. After Ctrl-C, print `if_stopped` and exit.

    Turn `has_thread` off while timing, which a thread that redraws the bar would disturb.
    """
    shown = Display(has_thread)
    try:
        with shown.bars:
            yield shown
    except KeyboardInterrupt:
        tell(f"Stopped. {if_stopped}")
        raise Exit(INTERRUPTED) from None
