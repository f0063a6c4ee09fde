"""`interpolate`: progress while it lasts, then how each frame was made."""

import typer

from evaluation.cli.progress import display
from evaluation.cli.terminal import err, out, say
from evaluation.conversion.convert import carry_out
from evaluation.conversion.records import Choices, Doubled
from evaluation.conversion.wording import progress_text, summary
from evaluation.sources import absolute
from evaluation.workspace import Workspace


def double_video(source: str, output: str, choices: Choices, overwrite: bool) -> None:
    def show(doubled: Doubled) -> None:
        for notice in doubled.notices:
            shown.say_once(f"Note: {notice}")
        shown.show(progress_text(doubled), doubled.done, doubled.gaps)

    try:
        with display() as shown:
            paths = absolute(source), absolute(output)
            doubled = carry_out(*paths, choices, Workspace().folder, show, overwrite)
    except KeyboardInterrupt:
        say(err, f"Stopped. {output} was not written.")
        raise typer.Exit(130) from None
    for line in [f"Wrote {output}", *summary(doubled)]:
        say(out, line)
    if doubled.log:
        say(out, f"Timing log: {doubled.log}")
    for problem in doubled.problems:
        say(err, f"Error: {problem}", "red")
    if doubled.problems:
        raise typer.Exit(1)
