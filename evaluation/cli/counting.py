"""Progress through a known number of things."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich import progress

from evaluation.cli.terminal import err, say

_LOG_EVERY_SECONDS = 10


@contextmanager
def counting() -> Iterator[Callable[[str, int, int], None]]:
    """Takes an activity, what is done and the total. A bar on a terminal, and lines in a log."""
    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    bars = progress.Progress(
        "{task.description}", *columns, console=err, transient=True, disable=not err.is_terminal
    )
    task, logged = bars.add_task(""), monotonic()

    def show(activity: str, done: int, total: int) -> None:
        nonlocal logged
        if activity != bars.tasks[0].description:
            bars.reset(task, description=activity, completed=done)
        bars.update(task, completed=done, total=total)
        if total and not err.is_terminal and monotonic() - logged > _LOG_EVERY_SECONDS:
            logged = monotonic()
            say(err, f"{activity}: {done:,} of {total:,}")

    with bars:
        yield show
