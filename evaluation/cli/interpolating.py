"""`interpolate`: progress while it lasts, then how each frame was made."""

import signal
from time import monotonic

import typer
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from evaluation.cli.terminal import err, out, plain, say
from evaluation.doubling.making import carry_out
from evaluation.doubling.records import Choices, Doubled
from evaluation.doubling.wording import progress_text, summary
from evaluation.sources import absolute
from evaluation.workspace import Workspace

_LOG_EVERY_SECONDS = 10


def double_video(source: str, output: str, choices: Choices, overwrite: bool) -> None:
    said, logged = 0, monotonic()

    def show(doubled: Doubled) -> None:
        nonlocal said, logged
        for notice in doubled.notices[said:]:
            say(err, f"Note: {notice}")
        said = len(doubled.notices)
        if err.is_terminal:
            row = Table.grid(padding=(0, 1))
            bar = ProgressBar(max(doubled.gaps, 1), doubled.done, width=20)
            row.add_row(bar, plain(progress_text(doubled)))
            live.update(row)
        elif monotonic() - logged > _LOG_EVERY_SECONDS:
            logged = monotonic()
            say(err, progress_text(doubled))

    # As Ctrl-C, so that the unfinished file is removed.
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with Live(console=err, transient=True, redirect_stdout=False) as live:
            paths = absolute(source), absolute(output)
            doubled = carry_out(*paths, choices, Workspace().folder, show, overwrite)
    except KeyboardInterrupt:
        say(err, f"Stopped. {output} was not written.")
        raise typer.Exit(130) from None
    finally:
        signal.signal(signal.SIGTERM, usual)
    for line in [f"Wrote {output}", *summary(doubled)]:
        say(out, line)
    if doubled.log:
        say(out, f"Timing log: {doubled.log}")
    for problem in doubled.problems:
        say(err, f"Error: {problem}", "red")
    if doubled.problems:
        raise typer.Exit(1)
